"""Real exports and single operators, untouched, against their known MACs and operand sizes."""

import json
import re
from math import prod
from pathlib import Path

import pytest

from zigzag_plus import ZigzagPlusError, run

_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def cases(folder):
    """Read as the tests are collected, so that each case is a test of its own."""
    listing = _DATA / folder / "cases.jsonl"
    found = map(json.loads, listing.read_text().splitlines()) if listing.exists() else ()
    return [pytest.param(f"{folder}/{case['file']}", case, id=case["file"]) for case in found]


def costed(path, case, **options):
    # Which mapping is best plays no part here, and with these axes the search is short.
    mapping = [{"name": "default", "spatial_mapping": {"D1": ["K, 32"], "D2": ["C, 32"]}}]
    binding = (case["dims"], case.get("input_shapes"), case.get("input_values"))
    return run(path, "tpu_like", mapping, "energy", *binding, **options)


def operand_elements(workload):
    sizes = dict(zip(workload["loop_dims"], workload["loop_sizes"], strict=True))
    sizes |= zip(workload.get("pr_loop_dims", ()), workload.get("pr_loop_sizes", ()), strict=True)
    return {
        operand: prod(sizes[index.upper()] for index in re.findall(r"\w+", indices))
        for operand, indices in re.findall(r"([OWI])((?:\[\w*\])*)", workload["equation"])
    }


@pytest.mark.parametrize(("file", "case"), cases("operators") + cases("models"))
def test_exact_macs_and_operands(shared_data, file, case):
    result = costed(shared_data / file, case).to_dict()
    missing = [layer["name"] for layer in result["layers"] if layer.get("may_hold_macs")]
    if "macs_at_least" in case:
        assert result["totals"]["macs"] >= case["macs_at_least"]
        assert result["totals"]["partial"]
        (warning,) = [found["message"] for found in result["diagnostics"] if found["code"] == "OP002"]
        assert missing[0] in warning
        assert "data" in warning
        with pytest.raises(ZigzagPlusError, match=re.escape(missing[0])):
            costed(shared_data / file, case, strict=True)
        return
    assert (result["totals"]["macs"], missing) == (case["macs"], [])
    if "best_path_macs" in case:
        assert result["paths"]["best"]["macs"] == case["best_path_macs"]
    if "operand_elements" in case:
        (layer,) = [layer for layer in result["layers"] if layer["kind"] == "mapped"]
        assert operand_elements(layer["workload"]) == case["operand_elements"]
