"""A result and a sweep say what was run."""

import json
from importlib.metadata import version

import numpy as np

from tests.made_up_sweep import page_of
from tests.onnx_models import parse
from tests.sweep.sweep_cases import small
from zigzag_plus import run, run_sweep
from zigzag_plus.report.run_files import result_json
from zigzag_plus.report.run_page import run_page

MODEL = parse("""net (float[batch,length,16] x, float[16,8] w, float[2] bias, float[2000] wide) => (float[?,?,8] y) {
    y = MatMul(x, w) }""")
SHAPES = {"w": [16, 8], "bias": [2], "wide": [2000]}


def test_a_result_has_what_was_given_and_what_was_taken_and_can_be_run_again():
    given = {"dims": {"length": 5}, "input_values": {"bias": [1.5, 2]}, "mapping": "weight_stationary", "even": True}
    result = run(MODEL, "tpu_like", precision="W=4", jobs=1, **given)
    document = result.to_dict()
    inputs = dict(document["inputs"])
    assert inputs.items() >= (given | {"precision": {"W": 4}, "objective": "edp", "memory_plan": True}).items()
    assert inputs.pop("version") == version("zigzag-plus")
    assert inputs.pop("bound") == {"dims": {"length": 5, "batch": 1}, "input_shapes": {"x": [1, 5, 16], **SHAPES}}
    assert run(MODEL, "tpu_like", jobs=2, **inputs).to_dict() == document
    page = run_page(result)
    for words in ("length = 5, batch = 1 (not given)", "x: 1x5x16", "W=4", "weight_stationary", "even = true"):
        assert words in page


def test_values_and_entries_from_python_become_json():
    entries = [{"name": "default", "spatial_mapping": {"D1": ["K, 8"]}}]
    values = {"bias": np.array([np.inf, 1], np.float32), "wide": np.zeros(2000)}
    result = run(MODEL, "tpu_like", entries, dims={"length": 2}, input_values=values)
    inputs = json.loads(result_json(result))["inputs"]
    assert (inputs["mapping"], inputs["input_values"]["bias"]) == (entries, ["inf", 1])
    assert inputs["input_values"]["wide"].startswith("2000 values, SHA-256 ")
    assert "a list of 1 item" in run_page(result)


def test_a_sweep_has_what_all_points_of_a_model_share():
    parameters = {"dims.length": [2, 3], "precision.W": [4], "objective": ["energy"]}
    others = {
        "sample": 2,
        "limits": {"on_chip_memory": "8 MiB"},
        "precision": "I=4,W=2",
        "mapping": "weight_stationary",
    }
    document = run_sweep(small(parameters, models=[{"model": MODEL, "name": "net"}], **others), jobs=1).to_dict()
    inputs = document["inputs"]
    assert (inputs["sample"], inputs["limits"]) == ({"count": 2, "seed": 0}, {"on_chip_memory": {"max": 2**26}})
    of_model = inputs["models"]["net"]
    assert of_model["bound"] == {"dims": {"batch": 1}, "input_shapes": SHAPES}
    assert (of_model["precision"], of_model["mapping"], "objective" in of_model) == (
        {"I": 4},
        "weight_stationary",
        False,
    )
    page = page_of(document)
    assert all(
        words in page for words in ("batch = 1 (not given)", "on chip memory at most 8 MiB", "2 designs, seed 0")
    )
