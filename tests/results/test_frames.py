"""`to_pandas`, and what a notebook shows."""

import io
import re
import sys
from functools import cache
from pathlib import Path

import pytest

from tests.onnx_models import parse, product_chain
from tests.pinned_segments import CHIP, fused_convolutions, repeated
from zigzag_plus import Result, ZigzagPlusError, diff, run, run_sweep
from zigzag_plus.core.text import format_energy
from zigzag_plus.report.run_files import layers_csv
from zigzag_plus.report.sweep_files import sweep_csv

pandas = pytest.importorskip("pandas")
formatters = pytest.importorskip("IPython.core.formatters")

RELEASED = Path(__file__).parents[1] / "released"
SCRIPT = "<script>alert(1)</script>"


@cache
def partial_and_leaking():
    model = parse("""net (float[4,8] x, float[8,8] w) => (float[4,8] y) {
        [product] p = MatMul(x, w) [clamp] q = Relu(p) [odd] y = my.domain.Odd(q) }""")
    model.opset_import.add(domain="my.domain", version=1)
    return run(model, CHIP | {"leakage_mw": 5})


@cache
def swept():
    parameters = {"memories.sram.size": ["64 KiB", "1 MiB"], "clock_mhz": [250.5], "mixed": [False]}
    parameters["operational_array.sizes"] = [[8, 8]]
    sweep = {"name": SCRIPT, "models": ["small_cnn"], "accelerator": CHIP, "parameters": parameters, "fusion": False}
    return run_sweep(sweep | {"limits": {"on_chip_memory": "512 KiB"}}, jobs=1)


def assert_agrees_with(frame, text, left_out=()):
    stored = pandas.read_csv(io.StringIO(text), dtype=dict(frame.dtypes))
    columns = [name for name in stored if name not in left_out]
    pandas.testing.assert_frame_equal(frame[columns], stored[columns], rtol=1e-12)


@pytest.mark.parametrize("make", [fused_convolutions, partial_and_leaking, lambda: Result.load(RELEASED / "branches")])
def test_the_layers_are_those_of_the_csv(make):
    frame = make().to_pandas()
    assert_agrees_with(frame, layers_csv(make()))
    assert ",".join(frame) == layers_csv(make()).splitlines()[0]
    kinds = {name: str(frame[name].dtype) for name in ("name", "branch", "macs", "segment", "gap")}
    assert kinds == {"name": "string", "branch": "int64", "macs": "Int64", "segment": "Int64", "gap": "float64"}


def test_the_columns_add_up_and_an_unsupported_node_has_no_figures():
    result = partial_and_leaking()
    frame = result.to_pandas().set_index("name")
    assert frame.total_energy_pj.sum() == pytest.approx(result.totals.total_energy_pj)
    assert frame.loc["odd", ["macs", "energy_pj"]].isna().all()


def test_the_traffic_and_the_segments_agree_with_the_result():
    result = fused_convolutions()
    traffic, segments = result.to_pandas("traffic"), result.to_pandas("segments")
    assert list(traffic) == ["layer", "op_type", "branch", "segment", *result.mapped[0].traffic[0].to_dict(), "bytes"]
    by_memory = traffic.groupby("memory")[["bytes", "energy_pj"]].sum()
    assert by_memory.loc["dram", "bytes"] == pytest.approx(result.memory_plan.dram_traffic_bytes)
    assert by_memory.loc["sram", "energy_pj"] == pytest.approx(result.to_pandas().memory_sram_energy_pj.sum())
    assert segments[["first_layer", "last_layer", "layers"]].to_numpy().tolist()[0] == ["first", "second", 3]
    assert segments.latency_cycles.sum() == pytest.approx(result.totals.latency_cycles)
    empty = Result.load(RELEASED / "plain").to_pandas("segments")
    assert (len(empty), dict(empty.dtypes)) == (0, dict(segments.dtypes))


def test_a_sweep_has_a_column_for_each_parameter():
    points, designs = swept().to_pandas(), swept().to_pandas("designs")
    for frame in (points, designs):
        assert frame["memories.sram.size"].tolist() == [2**19, 2**23]
        assert frame[["clock_mhz", "mixed", "operational_array.sizes"]].iloc[1].tolist() == [250.5, False, "8x8"]
        assert (frame.status.tolist(), frame.pareto.dtype) == (["ok", "infeasible"], bool)
    assert "object" not in map(str, points.dtypes)
    assert_agrees_with(points, "".join(sweep_csv(swept())), left_out=["area_caveats"])


def test_an_unknown_table_and_a_missing_pandas_are_explained(monkeypatch):
    for result, typed, meant in ((fused_convolutions(), "trafic", "traffic"), (swept(), "design", "designs")):
        with pytest.raises(ZigzagPlusError, match=f"Did you mean `{meant}`"):
            result.to_pandas(typed)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ZigzagPlusError, match="`pip install pandas`"):
        fused_convolutions().to_pandas()


def shown(thing):
    formats, _ = formatters.DisplayFormatter().format(thing)
    assert formats["text/plain"] == repr(thing)
    assert len(repr(thing)) < 200
    assert not re.search("<script|<style|color", formats["text/html"])
    return formats["text/html"]


def test_a_notebook_shows_the_totals_and_the_warnings_with_names_as_text():
    result = partial_and_leaking()
    html = shown(result)
    assert all(words in html for words in (format_energy(result.totals.total_energy_pj), "partial", "Warning: "))
    assert "&lt;script&gt;" in shown(run(product_chain([SCRIPT]), CHIP))
    html = shown(swept())
    assert ("&lt;script&gt;" in html, "64 KiB" in html, "1 feasible, 1 infeasible" in html) == (True, True, True)


def test_a_huge_result_takes_no_more_room_in_a_notebook():
    huge = repeated(fused_convolutions(), 250)
    assert "10 costliest of 1,000 layers" in shown(huge)
    assert (len(shown(huge)) < 8_000, len(shown(diff(fused_convolutions(), huge))) < 40_000) == (True, True)
