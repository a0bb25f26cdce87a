import csv
import io
import re
from math import prod

import pytest

from tests.onnx_models import product_chain
from zigzag_plus import run
from zigzag_plus.core.units import format_energy
from zigzag_plus.report import text
from zigzag_plus.report.html import report_html
from zigzag_plus.report.layers_csv import layers_csv
from zigzag_plus.report.loop_nest import loop_nest
from zigzag_plus.report.terminal import print_result

NAMES = ["[bold red]x[/]", "\x1b[2Ja\nb", "<script>alert(1)</script>", "=1+1", "/encoder/layer.0/attention" * 4]


@pytest.fixture(scope="module")
def result():
    return run(product_chain(NAMES), "tpu_like")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def printed(result, file):
    print_result(result, [], file)
    return re.sub(r"\x1b\[[0-9;]*m", "", file.getvalue())


@pytest.mark.parametrize("columns", [30, 80, 120])
def test_no_figure_is_cut_at_any_width(result, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("TERM", "xterm")
    output = printed(result, Terminal())
    assert max(map(len, output.splitlines())) <= max(columns, 80)
    for layer in result.mapped:
        figures = (format_energy(layer.cost.energy_pj), text.cycles(layer.cost.latency_cycles), layer.cost.bottleneck)
        assert re.search(".*".join(map(re.escape, figures)), output)


def test_names_stay_text_and_whole_in_a_pipe(result):
    output = printed(result, io.StringIO())
    assert "\x1b" not in output
    for name in (NAMES[0], r"\x1b[2Ja\nb", NAMES[-1]):
        assert name in output


def test_names_stay_text_in_html(result):
    page = report_html(result)
    assert "&lt;script&gt;" in page
    assert not re.search("<script|\x1b|https?:", page)


def test_csv_has_exact_figures_and_no_formula(result):
    rows = list(csv.DictReader(io.StringIO(layers_csv(result))))
    assert rows[3]["name"] == "'=1+1"
    for row, layer in zip(rows, result.mapped, strict=True):
        assert float(row["energy_pj"]) == layer.cost.energy_pj
        parts = [float(value) for column, value in row.items() if column.endswith("_energy_pj")]
        assert sum(parts) == pytest.approx(layer.cost.energy_pj)


def test_each_memory_stands_above_the_loops_under_its_cut():
    result = run("resnet18", "eyeriss_like", objective="energy")
    for layer in result.mapped:
        lines, mapping = loop_nest(layer, result.hardware), layer.solution.mapping
        for operand, cuts in mapping.cuts:
            for memory, cut in zip(result.hardware.levels(dict(mapping.links)[operand]), cuts, strict=True):
                (at,) = [i for i, line in enumerate(lines) if f"[{memory.name}] holds {operand}:" in line]
                below = re.findall(r"^ *for \w+ in range\((\d+)\)", "\n".join(lines[at:]), re.MULTILINE)
                assert prod(map(int, below)) == prod(size for _, size in mapping.temporal[:cut])


def test_rounding_claims_neither_an_optimum_nor_a_full_array():
    assert [text.gap(value) for value in (0, 1e-7, 0.0123)] == ["0", "<0.01%", "1.23%"]
    assert [text.percent(share) for share in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "<1%", "50%", ">99%", "100%"]
