"""The trace that Perfetto opens."""

import json
from itertools import pairwise

import pytest

from tests.branching_models import Nest
from tests.pinned_segments import CHIP, fused_convolutions, prefetching_products
from tests.sweep.sweep_cases import gemm
from zigzag_plus import run
from zigzag_plus.report.trace import trace_json


def tracks_of(result):
    """The events by the name of their track or counter."""
    events = json.loads(trace_json(result))["traceEvents"]
    names = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    tracks = {}
    for each in events:
        if each["ph"] != "M":
            tracks.setdefault(each["name"] if each["ph"] == "C" else names[each["tid"]], []).append(each)
    return tracks


def test_slices_are_in_microseconds_by_the_clock():
    result = fused_convolutions()
    tracks = tracks_of(result)
    assert [each["name"] for each in tracks["segments"]] == ["1: first to second", "2: pool"]
    for event, segment in zip(tracks["segments"], result.segments, strict=True):
        expected = segment.start_cycle / 500, segment.latency_cycles / 500
        assert (event["ts"], event["dur"]) == pytest.approx(expected, abs=1e-3)
    assert [(each["name"], each["args"]["is_share_of_fused_segment"]) for each in tracks["layers"]] == [
        *(("first", True), ("add", True), ("second", True), ("pool", False))
    ]
    assert [(each["name"], each["dur"]) for each in tracks["vector_unit"]][-1] == ("100% busy", 16 * 32 * 32 / 8 / 500)
    assert [each["args"]["busy_cycles"] for each in tracks["array"]] == [(589_824 + 1_179_648) / 64]


def test_a_fused_segment_has_its_peak_fill_throughout():
    result = fused_convolutions()
    tracks, (*fused, alone) = tracks_of(result), result.memory_plan.fill[0].used_bytes
    pool = tracks["segments"][1]
    assert [each["args"]["bytes"] for each in tracks["fill of sram"]] == [max(fused), alone, 0]
    assert [each["ts"] for each in tracks["fill of sram"]] == pytest.approx([0, pool["ts"], pool["ts"] + pool["dur"]])


def test_without_a_clock_a_cycle_is_a_microsecond():
    result = run([gemm()], {key: value for key, value in CHIP.items() if key != "clock_mhz"})
    assert tracks_of(result)["layers"][0]["dur"] == pytest.approx(result.totals.latency_cycles, abs=1e-3)
    assert json.loads(trace_json(result))["otherData"]["time"] == "no clock: one microsecond stands for one cycle"


def test_prefetching_is_on_the_segment_that_loads():
    (event,) = tracks_of(prefetching_products())["prefetching"]
    assert (event["name"], event["ts"], event["args"]) == ("32 KiB ahead", 0, {"segment": 1, "bytes": 32768})


@pytest.mark.parametrize("odds", [None, {"if4": 0.25}])
def test_no_slices_overlap_though_arms_do_and_the_clock_is_odd(odds):
    result = run(Nest(1, loops=True).model, CHIP | {"clock_mhz": 1733}, branch_prob=odds)
    tracks = tracks_of(result)
    assert len(tracks["layers"]) == len(result.costed)
    for events in tracks.values():
        for first, second in pairwise(events):
            assert round(1000 * first["ts"]) + round(1000 * first.get("dur", 0)) <= round(1000 * second["ts"])
    assert "only one runs" in json.loads(trace_json(result))["otherData"]["branches"]
