"""Fetching, printing and checking ONNX's backend test cases, and building their models anew."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from zigzag_plus import ZigzagPlusError
from zigzag_plus.graph import backend_cases
from zigzag_plus.graph.backend_cases import get_test_case
from zigzag_plus.graph.building.builder import GraphBuilder
from zigzag_plus.graph.compact import compact_text

NAMES = [
    "test_gemm_all_attributes",
    "test_identity_opt",
    "test_if_seq",
    "test_loop11",
    "test_scan9_sum",
    "test_sequence_model1",
    "test_softmax_example_expanded",
    "test_string_concat",
    "test_top_k",
]


def rebuilt(model):
    g = GraphBuilder({opset.domain: opset.version for opset in model.opset_import})
    stored = [g.init(tensor) for tensor in model.graph.initializer]
    for value in model.graph.input:
        if value.name not in stored:
            g.inp(value.name, value.type)
    for node in model.graph.node:
        g.make_node(node.op_type, node.input, node.output, attributes={item.name: item for item in node.attribute})
    for value in model.graph.output:
        g.out(value.name, value.type)
    return g.to_onnx()


@pytest.mark.parametrize("name", NAMES)
def test_a_case_passes_as_it_is_and_when_built_anew(name):
    case = get_test_case(name)
    onnx.checker.check_model(model := rebuilt(case.model), full_check=True)
    for each in (case.model, model):
        case.check(ReferenceEvaluator(each).run(None, case.inputs))
        assert all(f"= {node.op_type}(" in compact_text(each) for node in each.graph.node)


def test_an_optional_that_a_loop_unwraps():
    onnx.checker.check_model(rebuilt(get_test_case("test_loop16_seq_none").model), full_check=True)


def test_a_wrong_result_is_refused():
    case = get_test_case("test_relu")
    right = case.expected["y"]
    case.check({"y": right * np.float32(1.0001)})
    for outputs, message in (
        ([right + 1], r"`y` differs in 60 of 60 elements: at \[0, 0, 0\]"),
        ([right * np.nan], "differs"),
        ([right[None]], r"is float32\[1, 3, 4, 5\]"),
        ([right.astype(float)], "is float64"),
        ({}, "is absent"),
        ([], "an entry for each"),
    ):
        with pytest.raises(ZigzagPlusError, match=message):
            case.check(outputs)


def test_a_case_is_a_copy_and_leaves_the_global_generator_alone():
    before = np.random.get_state()[1:3]  # noqa: NPY002
    get_test_case("test_sign").inputs["x"][:] = 0
    assert get_test_case("test_sign").inputs["x"].any()
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


def test_an_unknown_name():
    with pytest.raises(ZigzagPlusError, match=r"no backend test case `test_rleu`.*`test_relu`"):
        get_test_case("test_rleu")


def test_compact_text(tmp_path):
    g = GraphBuilder({"com.example": 2}, name="net")
    x = g.inp("x\x1b\n", TensorProto.FLOAT, ["n", 4])
    then, otherwise = g.subgraph(), g.subgraph()
    then.out(then.op.Clip(x, None, 0.1, name="clip", outputs="low"))
    otherwise.out(otherwise.op.Gemm(x, g.weight("w", [4, 4]), alpha=0.1, name="fc"))
    either = g.op.If(g.inp("c", bool, []), then_branch=then, else_branch=otherwise, name="either")
    g.out(g.op.Mine(either, domain="com.example", name="y", mode="a", sizes=list(range(9))))
    assert compact_text(g).splitlines() == [
        "net (opset 23, com.example 2)",
        r"  input x\x1b\n: float[n, 4]",
        "  input c: bool[]",
        "  init w: float[4, 4]",
        "  either: float[n, 4] = If(c)",
        "    then_branch:",
        "      init constant_0: float[] = 0.1",
        r"      low: float[n, 4] = Clip(x\x1b\n, None, constant_0)  # clip",
        "      output low",
        "    else_branch:",
        r"      fc: float[n, 4] = Gemm(x\x1b\n, w, alpha=0.1)",
        "      output fc",
        "  y = com.example.Mine(either, mode='a', sizes=[0, 1, 2, 3, 4, 5, 6, 7, ... 9 in all])",
        "  output y",
    ]
    onnx.save(g.to_onnx(), tmp_path / "net.onnx")
    assert compact_text(tmp_path / "net.onnx") == compact_text(g)
    with pytest.raises(ZigzagPlusError, match="not a model"):
        compact_text(3)


def test_a_misspelt_name_makes_only_the_cases_that_could_have_it(monkeypatch):
    imported, import_quietly = [], backend_cases._import_quietly
    monkeypatch.setattr(backend_cases, "_import_quietly", lambda name: imported.append(name) or import_quietly(name))
    with pytest.raises(ZigzagPlusError, match="Did you mean `test_resize_upsample_scales_cubic`"):
        get_test_case("test_rezize_upsample_scales_cubic")
    assert len(imported) < 5
    assert get_test_case("test_cast_FLOAT_to_DOUBLE").expected["output"].dtype == np.float64
