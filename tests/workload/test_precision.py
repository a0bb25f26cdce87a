from dataclasses import asdict

import pytest

from tests.onnx_models import parse
from zigzag_plus import ZigzagPlusError, run
from zigzag_plus.report.folder import write_folder
from zigzag_plus.workload.graph import WorkloadNode
from zigzag_plus.workload.precision import precision_of

IN_ORDER = {"option": 1, "mapping": 2, "model": 3, "quantized": 4, "accelerator": 5, "default": 8}
QUANTIZED = (("W", 4), ("I", 8), ("O", 32))
MODEL = """g (float[8,16] x, int4[16,4] w, float[4,4] v) => (float[?,?] y) <float s = {1}> {
    d = DequantizeLinear(w, s)  [first] a = MatMul(x, d)  [second] y = MatMul(a, v)
}"""


@pytest.mark.parametrize("winner", IN_ORDER)
def test_the_first_source_wins(winner):
    bits = {source: {"W": width} if width >= IN_ORDER[winner] else {} for source, width in IN_ORDER.items()}
    stated, quantized = (tuple(bits[source].items()) for source in ("model", "quantized"))
    node = WorkloadNode("n", "Conv", stated_bits=stated, quantized_bits=quantized, typed_bits=(("W", 32),))
    chosen = precision_of(node, option=bits["option"], entry=bits["mapping"], accelerator=bits["accelerator"])
    assert asdict(chosen.precision) == {"W": IN_ORDER[winner], "I": 8, "O": 16, "O_final": 8}
    assert (chosen.source["W"], chosen.source["I"]) == (winner, "default")


def test_wider_sums_are_noted_unless_someone_set_them():
    node = WorkloadNode("n", "Conv", quantized_bits=QUANTIZED)
    default, given = (precision_of(node, option=option, entry={}, accelerator={}) for option in ({}, {"O": 20}))
    assert (default.precision.O, given.precision.O, given.notes) == (16, 20, ())
    assert ["32 bits" in note for note in default.notes] == [True]


def test_the_models_types_come_first_on_request():
    node = WorkloadNode("n", "Conv", stated_bits=(("W", 2),), typed_bits=QUANTIZED, quantized_bits=QUANTIZED)
    chosen = precision_of(node, option="model", entry={"I": 3}, accelerator={})
    assert asdict(chosen.precision) == {"W": 4, "I": 8, "O": 32, "O_final": 8}
    assert ["no type for O_final" in note for note in chosen.notes] == [True]


def test_an_entrys_widths_apply_and_are_written_back(tmp_path):
    result = run(parse(MODEL), "tpu_like", [{"name": "MatMul", "operand_precision": {"I": 4, "O": 12}}])
    layers = result.to_dict()["layers"]
    assert layers[1]["workload"]["operand_precision"] == {"W": 4, "I": 4, "O": 12, "O_final": 8}
    assert layers[1]["precision_source"] == {"W": "quantized", "I": "mapping", "O": "mapping", "O_final": "default"}
    write_folder(result, tmp_path)
    again = run(parse(MODEL), "tpu_like", tmp_path / "mapping.yaml").to_dict()
    assert again["totals"] == result.to_dict()["totals"]
    assert [layer.get("workload") for layer in again["layers"]] == [layer.get("workload") for layer in layers]


@pytest.mark.parametrize("bits", [{"W": 0}, {"X": 8}, {"O": 1.5}, 8])
def test_wrong_widths_in_an_entry_are_refused(bits):
    with pytest.raises(ZigzagPlusError, match="operand_precision"):
        run(parse(MODEL), "tpu_like", [{"name": "default", "operand_precision": bits}])
