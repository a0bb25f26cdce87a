import io
import json
import re
from dataclasses import replace
from functools import cache
from math import fsum

import pytest

from tests.cli.conftest import command  # noqa: F401
from tests.pinned_segments import fused_convolutions, repeated
from tests.report.test_reports import Terminal, printed
from zigzag_plus.report.breakdown import Breakdown
from zigzag_plus.report.folded import Folded
from zigzag_plus.report.repeats import fold
from zigzag_plus.report.terminal import print_result


@cache
def with_a_slow_first_block():
    """Twenty blocks, of which the first is not fused, and has a layer that waits for DRAM."""
    result = repeated(fused_convolutions(), 20)
    first, *others = result.layers
    slow = replace(first, latency_cycles=2 * first.latency_cycles, bottleneck="dram.rw_port_1")
    slow = replace(slow, array=replace(first.array, utilization=first.array.utilization / 2))
    totals = replace(result.totals, latency_cycles=result.totals.latency_cycles + first.latency_cycles)
    alone = replace(result.segments[0], layers=(first.name,), loops=(), epilogues=())
    return result.model_copy(
        update={"layers": (slow, *others), "totals": totals, "segments": (alone, *result.segments[1:])}
    )


def test_the_rows_add_up_to_the_totals_although_the_blocks_differ():
    result = with_a_slow_first_block()
    folded = Folded(Breakdown(result), fold(result.costed))
    rows = [folded.cells(row) for row in folded.rows]
    assert [row["Layer"].text for row in rows] == [f"{name}{{0..19}}" for name in ("first", "add", "second", "pool")]
    assert fsum(row["Cycles"].value for row in rows) == pytest.approx(result.totals.latency_cycles)
    assert fsum(row["Energy"].value for row in rows) == pytest.approx(result.totals.energy_pj)
    usual = result.layer("first1")
    assert rows[0]["Use"].value == pytest.approx(usual.array.utilization * 20 / 21)
    assert [rows[0][heading].text for heading in ("Seg", "Bottleneck")] == ["3*", f"{usual.bottleneck}*"]


@pytest.mark.parametrize("columns", [60, 120])
def test_a_screen_of_any_width_says_that_a_row_is_a_sum(monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    output = printed(with_a_slow_first_block(), Terminal())
    table = output.partition("Block x 20; each row is the sum over its instances:\n")[2].partition("80 layers in 4")[0]
    assert (table.count("x 20"), "*: true of only some" in output) == (4, True)
    assert "first{1..19} to second{1..19} (x 19): OY" in output


def test_all_layers_are_shown_on_request_even_on_a_screen():
    file = Terminal()
    print_result(with_a_slow_first_block(), [], file, all_layers=True)
    output = file.getvalue()
    assert (len(re.findall(r"^pool\d+ ", output, re.MULTILINE)), output.count("OY in 9 tiles")) == (20, 19)
    assert "Sum of" not in output


def test_a_short_table_is_not_folded():
    assert "{" not in printed(repeated(fused_convolutions(), 15), io.StringIO())


def test_the_command_folds_the_table_and_not_the_files(command, tmp_path):  # noqa: F811
    layer = {"operator_type": "Gemm", "equation": "O[d][k]+=W[c][k]*I[d][c]", "loop_dims": ["D", "C", "K"]}
    layer["operand_precision"] = {"W": 8, "I": 8, "O": 16, "O_final": 8}
    layers = [layer | {"id": at, "name": f"n{at}", "loop_sizes": [4, 8, 8]} for at in range(64)]
    (tmp_path / "net.yaml").write_text(json.dumps(layers))
    arguments = "run", str(tmp_path / "net.yaml"), "--accelerator", "tpu_like", "--memory-plan", "off"
    assert re.search(r"^n\{0\.\.63} +x 64 ", command(*arguments)[1], re.MULTILINE)
    output = command(*arguments, "--show-all-layers", "--out", str(tmp_path))[1]
    for text in (output, (tmp_path / "layers.csv").read_text()):
        assert len(re.findall(r"^n\d+\b", text, re.MULTILINE)) == 64
