"""What a user's stage adds to a layer is shown under its own name, and every breakdown still sums to the totals."""

import csv
import io
import json
import re

import pytest

from tests.onnx_models import parse
from tests.report.test_figures import UNITS, figures_of, sum_of_bars
from tests.report.test_reports import printed
from tests.results.test_results import schema_mistakes
from zigzag_plus import Result, run
from zigzag_plus.report.run_files import layers_csv
from zigzag_plus.report.run_page import run_page

MODEL = "net (float[8,8] x) => (float[8,8] y) { p = MatMul(x, x) y = Softmax(p) }"
# For the mapped and the streamed layer. Some names are ours too, and one is markup.
ENERGY = [{"<b>noc\x1b": 4e6, "mac": 700.0}, {"<b>noc\x1b": 2e6, "leakage": 50.0}]
CYCLES = [{"<b>noc\x1b": 9e5, "stall": 30.0}, {"compute": 11.0}]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    document = run(parse(MODEL), "tpu_like", fusion=False, prefetch=False).to_dict()
    for layer, segment, energy, cycles in zip(document["layers"], document["segments"], ENERGY, CYCLES, strict=True):
        assert not {"added_pj", "added_cycles"} & {*layer["energy"], *layer["latency"]}
        layer["energy"]["added_pj"], layer["latency"]["added_cycles"] = energy, cycles
        for row in (layer, segment, document["totals"]):
            row["energy_pj"] += sum(energy.values())
            row["latency_cycles"] += sum(cycles.values())
    path = tmp_path_factory.mktemp("added") / "result.json"
    path.write_text(json.dumps(document))
    loaded = Result.load(path)
    assert (loaded.to_dict(), schema_mistakes(document)) == (document, [])
    return loaded


def test_the_terminal(result):
    output = printed(result, io.StringIO())
    assert r"Added by stages: <b>noc\x1b: 6 µJ (>99%) and 900,000 cycles (>99%); mac: 700 pJ (<1%);" in output
    assert r"<b>noc\x1b (added) takes >99% of the cycles; <b>noc\x1b (added) takes the most energy" in output


def test_the_csv(result):
    rows = list(csv.DictReader(io.StringIO(layers_csv(result))))
    assert [(row["added_mac_energy_pj"], row["added_stall_cycles"]) for row in rows] == [
        ("700.0", "30.0"),
        ("0.0",) * 2,
    ]
    for row in rows:
        for total, ending in (("energy_pj", "_energy_pj"), ("latency_cycles", "_cycles")):
            parts = [float(value) for column, value in row.items() if column.endswith(ending) and column != total]
            assert sum(parts) == pytest.approx(float(row[total]), rel=1e-12)


def test_the_page(result):
    page = run_page(result)
    figures, totals = figures_of(page), result.totals
    assert ("<b>noc" in page, "Energy of mac (added)" in page, "30 stall (added)" in page) == (False, True, True)
    for name in ("energy-by-memory", "energy-by-operator"):
        assert sum_of_bars(figures[name][0]) == pytest.approx(totals.energy_pj, rel=1e-12)
    for name in ("latency-by-cause", "latency-by-bottleneck"):
        assert sum_of_bars(figures[name][0]) == pytest.approx(totals.latency_cycles, rel=1e-12)
    for name, figure in (("energy-by-layer", "energy_pj"), ("latency-by-layer", "latency_cycles")):
        (plot,) = figures[name]
        unit = UNITS[re.search(r"\((.*)\)", plot["layout"]["yaxis"]["title"]["text"])[1]]
        bars = {trace["name"]: trace["y"] for trace in plot["data"] if trace["type"] == "bar"}
        assert r"&lt;b&gt;noc\x1b (added)" in bars
        heights = [unit * sum(stack) for stack in zip(*bars.values(), strict=True)]
        assert heights == pytest.approx([getattr(layer, figure) for layer in result.costed], rel=1e-12)
    assert "Stages add 6 µJ" in json.dumps(figures["memory-hierarchy"], ensure_ascii=False)
