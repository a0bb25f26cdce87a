import csv
import io
import re
from dataclasses import fields, replace
from math import prod

import pytest
import yaml

from tests.branching_models import Nest
from tests.onnx_models import product_chain
from zigzag_plus import ZigzagPlusError, run
from zigzag_plus.core.examples import resolve
from zigzag_plus.core.text import format_energy
from zigzag_plus.report import text
from zigzag_plus.report.breakdown import Breakdown
from zigzag_plus.report.loop_nest import loop_nest
from zigzag_plus.report.run_files import layers_csv, mapping_yaml
from zigzag_plus.report.run_page import run_page
from zigzag_plus.report.terminal import layers_named, print_result
from zigzag_plus.results import Latency
from zigzag_plus.results.records import CAUSES
from zigzag_plus.workload.layer import Precision

NAMES = ["[bold red]x[/]", "\x1b[2Ja\nb", "<script>alert(1)</script>", "=1+1", "/encoder/layer.0/attention" * 4]


@pytest.fixture(scope="module")
def result():
    return run(product_chain(NAMES), "tpu_like", fusion=False, prefetch=False)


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
        figures = (format_energy(layer.energy_pj), text.cycles(layer.latency_cycles))
        memory = layer.bottleneck.split(".")[0]
        assert re.search(".*".join(map(re.escape, (*figures, memory))), output)


def test_long_ports_fold_so_that_the_table_fits_80_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    hardware = yaml.safe_load(resolve("tpu_like", "hardware").read_text())
    slow = hardware["memories"].pop("dram")
    slow["ports"][0] |= {"name": "the_only_port_it_has", "bandwidth_min": 1, "bandwidth_max": 1}
    hardware["memories"]["far_away_main_memory"] = slow
    result = run(product_chain(NAMES), hardware)
    lines = printed(result, Terminal()).splitlines()
    assert max(map(len, lines)) <= 80
    for ending in ("  far_away_main_memory", "  .the_only_port_it_has"):
        assert sum(line.endswith(ending) for line in lines) == len(NAMES)


def test_names_stay_text_and_whole_in_a_pipe(result):
    output = printed(result, io.StringIO())
    assert "\x1b" not in output
    for name in (NAMES[0], r"\x1b[2Ja\nb", NAMES[-1]):
        assert name in output


def test_csv_has_exact_figures_and_no_formula(result):
    rows = list(csv.DictReader(io.StringIO(layers_csv(result))))
    assert rows[3]["name"] == "'=1+1"
    for row, layer in zip(rows, result.mapped, strict=True):
        assert float(row["energy_pj"]) == layer.energy_pj
        parts = [float(value) for column, value in row.items() if column.endswith("_energy_pj")]
        assert sum(parts) == pytest.approx(layer.energy_pj)


def test_the_csv_has_the_macs_that_the_array_does():
    result = run("early_exit", "tpu_like")
    heading, *rows = csv.reader(io.StringIO(layers_csv(result)))
    assert heading[-2] == "executed_macs"
    assert [int(row[-2]) for row in rows] == [layer.executed_macs for layer in result.layers]


def test_each_memory_stands_above_the_loops_under_its_cut():
    result = run("early_exit", "eyeriss_like", objective="energy")
    for layer in result.mapped:
        lines, mapping = loop_nest(layer, result.hardware), layer.mapping
        for operand, cuts in mapping.cuts.items():
            for memory, cut in zip(result.hardware.levels(mapping.links[operand]), cuts, strict=False):
                (at,) = [i for i, line in enumerate(lines) if f"[{memory.name}] holds {operand}:" in line]
                below = re.findall(r"^ *for \w+ in range\((\d+)\)", "\n".join(lines[at:]), re.MULTILINE)
                assert prod(map(int, below)) == prod(size for _, size in mapping.temporal[:cut])


def figures_text(row):
    return f"{format_energy(row['energy_pj'])}, {row['latency_cycles']:,.0f} cycles, {row['macs']:,.0f} MACs"


@pytest.mark.parametrize(("odds", "kind"), [(None, "worst case"), ({"if4": 0.25}, "expected")])
def test_every_report_shows_branches_and_repeats(odds, kind):
    model = Nest(1, loops=True).model
    result = run(model, "tpu_like", branch_prob=odds)
    plain, output = result.to_dict(), printed(result, io.StringIO())
    assert re.search(r"Layer +(Seg +)?Branch +Runs +MACs", output)
    assert f"Total ({kind}): {figures_text(plain['totals'])}" in output
    for path in ("best", "worst"):
        assert f"{path.title()} path: {figures_text(plain['paths'][path])}" in output
    for branch in plain["branches"]:
        assert re.search(rf"{branch['id']} +{branch['parent']} +{branch['if']} +{branch['arm']}", output)
    sums = Breakdown(result)
    assert sum([*sums.memory_energy.values(), *sums.compute_energy.values()]) == pytest.approx(result.totals.energy_pj)
    for cycles in (sums.cycles_by_cause, sums.cycles_by_bottleneck):
        assert sum(cycles.values()) == pytest.approx(result.totals.latency_cycles)
    columns = ("name", "kind", "branch", "repeats")
    assert [[row[key] for key in columns] for row in csv.DictReader(io.StringIO(layers_csv(result)))] == [
        [str(layer[key]) for key in columns] for layer in plain["layers"]
    ]


def test_the_name_of_an_if_stays_text():
    model = Nest(0).model
    next(node for node in model.graph.node if node.op_type == "If").name = "<script>\x1b[2J"
    result = run(model, "tpu_like")
    assert "<script>\\x1b" not in run_page(result)
    assert r"<script>\x1b[2J" in printed(result, io.StringIO())


def test_rounding_claims_neither_an_optimum_nor_a_full_array():
    assert [text.gap(value) for value in (0, 1e-7, 0.0123)] == ["0", "<0.01%", "1.23%"]
    assert [text.percent(share) for share in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "<1%", "50%", ">99%", "100%"]


def test_streamed_layers_are_rows_and_the_summary_has_the_results_figures():
    result = run("early_exit", "tpu_like")
    plain, output = result.to_dict(), printed(result, io.StringIO())
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(layers_csv(result)))}
    for layer in plain["layers"]:
        row = rows[layer["name"]]
        assert row["fused_into"] == layer.get("fused_into", "")
        if layer["kind"] in ("mapped", "streamed"):
            gap = text.gap(layer["search"]["network_gap"]) if layer["kind"] == "mapped" else ""
            ending = f"{gap} +{layer['bottleneck']}" if layer["latency_cycles"] else "0"
            assert re.search(rf"^{layer['name']} .* {ending}$", output, re.MULTILINE)
            for total, parts in (("energy_pj", "_energy_pj"), ("latency_cycles", "_cycles")):
                found = [float(value) for column, value in row.items() if column.endswith(parts) and column != total]
                assert sum(found) == pytest.approx(layer[total])
    assert f"Kept on chip: {len(result.memory_plan.on_chip)} tensors in {result.hardware.memories[-2].name}" in output
    assert f"DRAM traffic: {text.size(result.memory_plan.dram_traffic_bytes)}; the plan saves" in output
    assert f"{sum(layer.kind == 'fused' for layer in result.layers)} fused" in output
    assert f"{result.totals.tops_per_w:.3g} TOP/s/W" in output


def test_a_name_without_a_mapping_leads_to_those_with_one():
    result = run("resnet18", "tpu_like", memory_plan=False)
    with pytest.raises(ZigzagPlusError, match=r"Did you mean `layer1\.0\.conv2` or `layer1\.1\.conv2` or "):
        layers_named(result, ["conv2"])
    other = next(layer for layer in result.layers if layer.kind != "mapped")
    with pytest.raises(ZigzagPlusError, match=f"That node is {other.kind}, and has no loop nest"):
        layers_named(result, [other.name])


def test_a_starved_array_blames_the_port_and_an_area_says_what_it_lacks():
    hardware = yaml.safe_load(resolve("tpu_like", "hardware").read_text())
    hardware["memories"]["dram"]["ports"][0] |= {"bandwidth_min": 1, "bandwidth_max": 1}
    del hardware["clock_mhz"], hardware["operational_array"]["unit_area"]
    output = printed(run(product_chain("ab"), hardware), io.StringIO())
    assert "port dram.rw_port_1 sets the pace for 100% of the cycles, with <1% of the multipliers at work;" in output
    assert "; dram takes the most energy" in output
    assert ("no area is stated for multipliers" in output, "TOP/s" in output) == (True, False)


def test_a_long_table_is_cut_on_a_screen_only(result):
    layers = tuple(replace(result.layers[at % 5], name=f"layer{at}", macs=at) for at in range(100))
    sums = {figure: 20 * getattr(result.totals, figure) for figure in ("energy_pj", "latency_cycles")}
    long = result.model_copy(update={"layers": layers, "totals": replace(result.totals, **sums)})
    on_screen, piped = printed(long, Terminal()), printed(long, io.StringIO())
    assert [len(re.findall(r"^layer\d+ ", each, re.MULTILINE)) for each in (on_screen, piped)] == [30, 100]
    assert ("The 30 costliest of 100 rows" in on_screen, "layer99 " in on_screen) == (True, True)
    assert re.search(r"^\(all others\) +x 70 ", on_screen, re.MULTILINE)
    assert re.search(r"^MatMul +100 .* 100% +100%$", piped, re.MULTILINE)


def test_every_cause_of_latency_is_known_and_a_large_overhead_is_blamed():
    assert set(CAUSES) == {field.name for field in fields(Latency)} - {"added_cycles"}
    hardware = yaml.safe_load(resolve("tpu_like", "hardware").read_text()) | {"layer_overhead_cycles": 10**8}
    result = run("early_exit", hardware)
    assert "fixed overhead takes >99% of the cycles" in printed(result, io.StringIO())
    for row in csv.DictReader(io.StringIO(layers_csv(result))):
        if row["kind"] in ("mapped", "streamed"):
            assert float(row["overhead_cycles"]) == 10**8
            assert sum(float(row[cause]) for cause in CAUSES) == float(row["latency_cycles"])


def test_a_pinned_mapping_is_printed_as_the_searched_one_was():
    entry = {"id": 0, "name": "p", "operator_type": "Gemm", "equation": "O[d][k]+=I[d][c]*W[c][k]"}
    model = [entry | {"loop_dims": ["D", "C", "K"], "loop_sizes": [64, 64, 64], "operand_precision": vars(Precision())}]
    searched = run(model, "tpu_like")
    pinned = run(model, "tpu_like", yaml.safe_load(mapping_yaml(searched)))
    assert loop_nest(pinned.mapped[0], pinned.hardware) == loop_nest(searched.mapped[0], searched.hardware)
