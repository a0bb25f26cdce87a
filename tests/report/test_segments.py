"""How the terminal and the page show segments, prefetching, the search space and the floor."""

import csv
import io
import re
from dataclasses import replace

import pytest

from tests.onnx_models import parse
from tests.pinned_segments import CHIP, fused_attention, fused_convolutions, pin, prefetching_products, repeated
from tests.report.test_figures import figures_of
from tests.report.test_reports import Terminal, printed
from tests.sweep.sweep_cases import gemm
from zigzag_plus import run
from zigzag_plus.network.fusion.chain_finder import MOST_STEPS
from zigzag_plus.report import quality, summary
from zigzag_plus.report.breakdown import Breakdown
from zigzag_plus.report.loop_nest import loop_nest
from zigzag_plus.report.run_files import layers_csv
from zigzag_plus.report.run_page import run_page
from zigzag_plus.report.segments import manner, segment_nest
from zigzag_plus.report.terminal import layers_named, print_result
from zigzag_plus.results.segments import Floor, ResourceLoad


def nest_of(result):
    return "\n".join(segment_nest(Breakdown(result), result.segments[0]))


def test_the_table_numbers_the_fused_layers_and_fits_80_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    result = fused_convolutions()
    output = printed(result, Terminal())
    assert max(map(len, output.splitlines())) <= 80
    for row in (r"Layer +Seg +MACs", r"first +1 +590 k", r"add +1 +epilogue", r"second +1 +1.18 M", r"pool +streamed"):
        assert re.search(f"^{row}", output, re.MULTILINE)
    line = "  1  first to second: OY in 9 tiles of 4, halos kept; 1 epilogue; overlapped; limited by "
    assert line in printed(result, io.StringIO())
    assert "Only as tiles: 1 tensor\n" in output


def test_a_row_buffer_has_its_slots_and_its_halo():
    """A row is 8 x 32 bytes, a tile has 4 of them, and a 3x3 window needs 2 again."""
    assert nest_of(fused_convolutions()) == (
        "[sram] holds a: 576 B\n"
        "[sram] holds b: 1.12 KiB\n"
        "for OY in range(9):  # tiles of 4, halos kept\n"
        "  [sram] holds q: 1 KiB + 512 B of halos\n"
        "  [sram] holds x: 2 KiB in 2 slots + 512 B of halos\n"
        "  first(OY=4)\n"
        "  add(R2=4)  # epilogue of the layer above\n"
        "  second(OY=4)"
    )


def test_an_online_softmax_keeps_its_statistics_outside_its_loop():
    result = fused_attention()
    assert (
        "  [sram] holds att/probabilities: 512 B of softmax statistics\n"
        "  for C in range(8):  # tiles of 32, online softmax\n"
        "    [sram] holds att/logits: 2 KiB\n"
    ) in nest_of(result)
    # The mask leaves 2 + 4 + 6 + 8 of the 32 tiles.
    assert f"{20 * 64 * 32 * 32:,} on the array, for {256 * 256 * 32:,} in the model" in run_page(result)
    assert "att/logits, only as tiles in sram" in run_page(result)
    assert "; not overlapped; limited mainly by " in manner(Breakdown(result), result.segments[0])


def test_a_nested_loop_encloses_only_its_layers():
    model = parse("""net (float[64,64] x, float[64,64] u, float[64,256] v, float[256,64] w) => (float[64,64] y) {
        [a] p = MatMul(x, u) [b] q = MatMul(p, v) [c] y = MatMul(q, w) }""")
    result = run(model, CHIP, pin("ac", ("D", 16), ("C", 64), overlap=False, holds=dict.fromkeys("xuvwy", "once")))
    assert nest_of(result).endswith(
        "  [sram] holds y: 4 KiB\n"
        "  a(D=16)\n"
        "  for C in range(4):  # tiles of 64, summed\n"
        "    [sram] holds q: 1 KiB\n"
        "    b(D=16, K=64)\n"
        "    c(D=16, C=64)"
    )


def test_a_fused_layers_own_nest_covers_one_tile():
    result = fused_attention()
    lines, trips = loop_nest(result.layer("att/scores"), result.hardware), {}
    assert lines[0] == "# one tile: D=64 of 256, K=32 of 256"
    for rank, count in re.findall(r"for (\w+) in range\((\d+)\):", "\n".join(lines)):
        trips[rank] = trips.get(rank, 1) * int(count)
    assert trips == {"D": 64, "K": 32, "C": 32}


def test_a_segments_nest_comes_once_before_the_mappings_of_its_layers():
    result, file = fused_convolutions(), io.StringIO()
    print_result(result, layers_named(result, ["first", "add", "second"]), file)
    headings = re.findall(r"^(?:Segment|Mapping) .*", file.getvalue(), re.MULTILINE)
    assert headings == ["Segment 1, in which first runs", "Mapping of first", "Mapping of second"]


def test_the_csv_ends_with_the_segment():
    heading, *rows = csv.reader(io.StringIO(layers_csv(fused_convolutions())))
    assert (heading[-1], [row[-1] for row in rows]) == ("segment", ["1", "1", "1", "2"])


@pytest.mark.parametrize(
    ("options", "compiler", "space"),
    [
        ({}, {}, "{segments}; any prefetching of weights"),
        ({"fusion": False}, {}, "any prefetching of weights; no fusion"),
        ({}, {"fusion": False}, "any prefetching of weights; no fusion"),
        ({}, {"prefetch": False}, "{segments}; no prefetching"),
        ({"memory_plan": False}, {}, "no fusion or prefetching"),
    ],
)
def test_the_search_space_has_only_what_was_in_effect(options, compiler, space):
    segments = (
        f"segments of up to {MOST_STEPS} consecutive layers in the model's order, each with a shortlist of tilings"
    )
    output = printed(run([gemm()], CHIP | {"compiler": compiler}, **options), io.StringIO())
    assert f"Search space: round tile sizes within a layer; {space.format(segments=segments)} (as far" in output


def test_the_distance_from_the_floor():
    result = fused_attention()
    totals = replace(result.totals, energy_pj=1500.0, latency_cycles=3000.0)
    changed = result.model_copy(update={"totals": totals, "floor": Floor(1000.0, 1000.0, 4 * 256 * 32)})
    assert quality.floor(Breakdown(changed)) == (
        "1 nJ (the result is 50% above), 1,000 cycles (3 times as much), 32 KiB of DRAM traffic (at the floor)"
    )
    assert "Floor" not in printed(result.model_copy(update={"floor": None}), io.StringIO())


def test_what_was_prefetched_is_said_and_drawn():
    """The second layer has 128 x 256 weights, and the port moves 4 in a cycle."""
    result = prefetching_products()
    assert "Prefetched: 32 KiB of weights, which saves 8,192 cycles" in printed(result, io.StringIO())
    assert "Prefetched" not in printed(fused_attention(), io.StringIO())
    lanes = {trace["name"]: trace for trace in figures_of(run_page(result))["timeline"][0]["data"]}
    assert lanes["prefetching"]["hovertext"] == ["loads 32 KiB ahead", "finds 32 KiB on chip"]
    assert lanes["prefetching"]["customdata"] == ["s1", "s2"]


def test_a_bar_of_the_timeline_is_as_high_as_its_busy_share():
    result = fused_convolutions()
    lanes = {trace["name"]: trace for trace in figures_of(run_page(result))["timeline"][0]["data"]}
    cycles = [segment.latency_cycles for segment in result.segments]
    assert lanes["segments"]["x"] == pytest.approx([0, cycles[0] / 1000])
    assert lanes["segments"]["width"] == pytest.approx([each / 1000 for each in cycles])
    busy = (590_000 + 1_180_000) / 64 / cycles[0]
    assert lanes["array"]["y"][0] / lanes["segments"]["y"][0] == pytest.approx(busy, rel=0.01)


@pytest.mark.parametrize(("busy", "is_blamed"), [(30_000, True), (10_100, False)])
def test_a_port_that_far_outlasts_the_array_sets_the_pace_of_its_segment(busy, is_blamed):
    result = fused_convolutions()
    loads = ResourceLoad("array", 10_000), ResourceLoad("dram.rw_port_1", busy)
    first = replace(result.segments[0], bottleneck="dram.rw_port_1", resources=loads)
    changed = result.model_copy(update={"segments": (first, *result.segments[1:])})
    assert summary.bottleneck(Breakdown(changed)).startswith("port dram.rw_port_1 sets the pace") == is_blamed


def test_equal_segments_are_listed_once_and_a_screen_lists_only_the_costliest_of_many_others():
    many = repeated(fused_convolutions(), 40)
    assert re.findall(r"\(x 40\): OY in \d+ tiles|OY in", printed(many, io.StringIO())) == ["(x 40): OY in 9 tiles"]
    layers = tuple(replace(layer, macs=at) for at, layer in enumerate(many.layers))
    unlike = many.model_copy(update={"layers": layers})
    on_screen, piped = printed(unlike, Terminal()), printed(unlike, io.StringIO())
    assert [each.count("OY in 9 tiles") for each in (on_screen, piped)] == [30, 40]
    assert "The 30 costliest of 40." in on_screen
