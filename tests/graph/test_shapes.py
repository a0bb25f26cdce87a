import numpy as np
import onnxruntime
import pytest

from tests.onnx_models import one_node, parse, shaped
from zigzag_plus.graph.nodes import static_shape
from zigzag_plus.graph.shapes import why_unknown


def output_shapes(model, **binding):
    return [static_shape(value) for value in shaped(model, **binding)[0].graph.outputs]


@pytest.mark.parametrize(("opset", "unsqueeze"), [(11, "Unsqueeze<axes = [0]>(n)"), (21, "Unsqueeze(n, axes)")])
def test_shape_arithmetic_is_followed(opset, unsqueeze):
    text = f"""g (float[N,6,4] x) => (float[?,?] y) <int64 zero = {{0}}, int64[1] axes = {{0}}> {{
        s = Shape(x)
        n = Gather(s, zero)
        rows = {unsqueeze}
        rest = Constant<value = int64[1] {{-1}}>()
        target = Concat<axis = 0>(rows, rest)
        y = Reshape(x, target)
    }}"""
    assert output_shapes(parse(text, opset), dims={"N": 3}) == [(3, 24)]


def test_stale_stored_shapes_are_replaced():
    model = parse("g (float[1,4] x) => (float[1,4] y) <float[1,4] a> { a = Relu(x) y = Relu(a) }")
    assert output_shapes(model, input_shapes={"x": [8, 4]}) == [(8, 4)]


def test_a_fixed_reshape_does_not_undo_a_new_batch():
    model = parse("g (float[1,2,2] x) => (float[1,4] y) <int64[2] s = {1, 4}> { a = Reshape(x, s) y = Relu(a) }")
    output = shaped(model, input_shapes={"x": [8, 2, 2]})[0].graph.outputs[0]
    assert static_shape(output) is None
    assert "`Op0` (Reshape)" in why_unknown(output)


def test_one_failure_spares_the_rest():
    model = parse("g (float[2,3] x) => (float[?,?] y, float[?,?] z) { y = MatMul(x, x) z = Transpose(x) }")
    assert output_shapes(model) == [None, (3, 2)]


def test_a_stored_shape_stands_in_for_a_missing_rule_only_while_it_can_be_right():
    text = "g (float[{0},4] x) => (float[?,?] y) <float[{1},4] a, float[{2},9] b> {{ a = Relu(x) b = custom.F(a) y = Relu(b) }}"  # noqa: E501
    model, notes = shaped(parse(text.format(1, 1, 1)))
    assert (static_shape(model.graph.outputs[0]), [note.code for note in notes]) == ((1, 9), ["SHAPE001"])
    assert output_shapes(parse(text.format("N", "N", "N")), dims={"N": 3}) == [(3, 9)]
    assert output_shapes(parse(text.format("N", "N", 1)), dims={"N": 3}) == [None]
    assert output_shapes(parse(text.format(8, 1, 1))) == [None]


def test_a_size_that_depends_on_data_is_not_taken_from_the_file():
    assert output_shapes(parse("g (float[2,3] x) => (int64[2,5] y) { y = NonZero(x) }")) == [None]


def test_a_stripped_constant_is_not_read_as_zeros():
    model = parse("g (float[2,6] x) => (float[?,?] y) <int64[2] s = {3, 4}> { y = Reshape(x, s) }")
    model.graph.initializer[0].ClearField("int64_data")
    assert output_shapes(model) == [None]


@pytest.mark.parametrize(
    ("condition", "other", "expected"),
    [("c", "Relu", (2, 3)), ("c", "Transpose", None), ("no", "Transpose", (3, 2))],
)
def test_an_if_has_the_shape_of_the_arms_that_can_run(condition, other, expected):
    model = parse(f"""g (float[2,3] x, bool c) => (float[?,?] y) <bool no = {{0}}> {{
        y = If<then_branch = t () => (float[?,?] a) {{ a = Relu(x) }},
               else_branch = e () => (float[?,?] b) {{ b = {other}(x) }}>({condition})
    }}""")
    assert output_shapes(model) == [expected]


def test_an_operator_defined_by_a_function_has_a_shape():
    assert output_shapes(one_node("GreaterOrEqual", [2, 1], [3], opset=13)) == [(2, 3)]


@pytest.mark.parametrize("size", range(4, 9))
def test_ceil_mode_pooling_agrees_with_onnx_runtime(size):
    shape = [1, 1, size, size]
    model = one_node("MaxPool", shape, opset=12, kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    (output,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x0": np.ones(shape, np.float32)})
    assert output_shapes(model) == [output.shape]
