import runpy
from math import sqrt
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.known_cases import read_cases
from zigzag_plus.calibration.calibration import errors_of
from zigzag_plus.core.examples import resolve
from zigzag_plus.hardware.estimates import estimate_memory
from zigzag_plus.hardware.reader import load_accelerator

GEMMINI = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/gemmini.py"))
EYERISS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/eyeriss.py"))


def test_eyeriss_follows_its_stated_rules():
    accelerator, warnings = load_accelerator("eyeriss")
    assert warnings == []
    for memory in accelerator.memories:
        (width,) = {port.bandwidth_max for port in memory.ports}
        on_chip = memory.name != "dram"
        per_bit = 10 / 64 * sqrt(min(memory.size / 8192, 128) / 8) if on_chip else 10
        assert memory.r_cost == memory.w_cost == pytest.approx(per_bit * width, rel=0.01)
        area = estimate_memory(memory.size, width, 45).area
        assert memory.area == (pytest.approx(area, rel=0.01) if on_chip else None)


def test_gemmini_follows_its_rtl_with_the_memory_plan_on_or_off(shared_data):
    cases = read_cases(shared_data / "gemmini-rtl.jsonl")
    modelled = [GEMMINI["modelled"](case) for case in cases]
    errors = errors_of(modelled, [case["rtl_cycles"] for case in cases])
    assert errors.mean < 0.15
    assert errors.rank_correlation > 0.99
    assert [GEMMINI["modelled"](case, memory_plan=True) for case in cases] == modelled


def test_alexnet_has_its_known_work():
    layers = yaml.safe_load(resolve("alexnet_convolutions", "inputs").read_text())
    per_image = [np.prod(layer["loop_sizes"]) // 4 for layer in layers]
    assert per_image == [105_415_200, 223_948_800, 149_520_384, 112_140_288, 74_760_192]


def test_eyeriss_is_near_its_silicon():
    modelled, silicon = EYERISS["modelled"](), EYERISS["SILICON"]
    # conv1's 55 rows take 8 passes of 7.
    assert modelled["active multipliers"] == pytest.approx([154 * 55 / 56, 135, 156, 156, 156])
    for figure, most in (("latency, ms", 0.2), ("buffer traffic, MB", 0.4), ("DRAM traffic, MB", 0.2)):
        assert errors_of(modelled[figure], silicon[figure]).mean < most, figure
