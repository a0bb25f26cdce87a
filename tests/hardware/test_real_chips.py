import runpy
from math import sqrt
from pathlib import Path

import numpy as np
import pytest
import yaml

import zigzag_plus
from tests.known_cases import read_cases
from zigzag_plus.core.examples import resolve
from zigzag_plus.hardware.estimates import estimate_memory
from zigzag_plus.hardware.reader import load_accelerator

EYERISS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/eyeriss.py"))


def mean_error(modelled, measured):
    return np.abs(np.divide(modelled, measured) - 1).mean()


def ranks(values):
    """Equal values share their mean rank."""
    ordered = np.sort(values)
    return np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")


def gemmini_cycles(case):
    gemmini = yaml.safe_load(resolve("gemmini", "hardware").read_text())
    for memory in ("accumulator", "scratchpad"):
        gemmini["memories"][memory]["size"] = case[f"{memory}_bits"]
    mapping = case["mapping"]
    pinned = {
        "name": "default",
        "spatial_mapping": {axis: [list(loop) for loop in loops.items()] for axis, loops in mapping["spatial"].items()},
        "temporal_ordering": mapping["temporal"],
        "memory_cuts": mapping["cuts"],
    }
    result = zigzag_plus.run([{"id": 0, **case["layer"]}], gemmini, [pinned], memory_plan=False)
    return result.to_dict()["totals"]["latency_cycles"]


@pytest.mark.parametrize("name", ["gemmini", "eyeriss"])
def test_the_files_follow_their_stated_rules(name):
    accelerator, warnings = load_accelerator(name)
    assert warnings == []
    for memory in accelerator.memories:
        (width,) = {port.bandwidth_max for port in memory.ports}
        on_chip = memory.name != "dram"
        per_bit = 10 / 64 * sqrt(min(memory.size / 8192, 128) / 8) if on_chip else 10
        assert memory.r_cost == memory.w_cost == pytest.approx(per_bit * width, rel=0.01)
        area = estimate_memory(memory.size, width, 45).area
        assert memory.area == (pytest.approx(area, rel=0.01) if on_chip else None)


def test_gemmini_follows_its_rtl(shared_data):
    cases = read_cases(shared_data / "gemmini-rtl.jsonl")
    modelled, measured = [gemmini_cycles(case) for case in cases], [case["rtl_cycles"] for case in cases]
    assert mean_error(modelled, measured) < 0.27
    assert np.corrcoef(ranks(modelled), ranks(measured))[0, 1] > 0.965


def test_alexnet_has_its_known_work():
    layers = yaml.safe_load(resolve("alexnet_convolutions", "inputs").read_text())
    per_image = [np.prod(layer["loop_sizes"]) // 4 for layer in layers]
    assert per_image == [105_415_200, 223_948_800, 149_520_384, 112_140_288, 74_760_192]


def test_eyeriss_is_near_its_silicon():
    modelled, silicon = EYERISS["modelled"](), EYERISS["SILICON"]
    # conv1's 55 rows take 8 passes of 7.
    assert modelled["active multipliers"] == pytest.approx([154 * 55 / 56, 135, 156, 156, 156])
    for figure, most in (("latency, ms", 0.2), ("buffer traffic, MB", 0.4), ("DRAM traffic, MB", 0.15)):
        assert mean_error(modelled[figure], silicon[figure]) < most, figure
