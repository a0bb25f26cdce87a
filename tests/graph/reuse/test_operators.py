import onnx_ir as ir
import pytest

from tests.onnx_models import parse, shaped
from zigzag_plus.graph.reuse.operators import overwritable_inputs, viewed_input

INPUTS = "float[2, 1, 3] a, float[2, 1, 3] b, float[3] row, float[2, 0, 3] empty, bool[2, 1, 3] mask, bool flag"
STORED = """int64[1] zero = {0}, int64[1] end = {99}, int64[1] back = {-1}, int64[1] start = {-99}, int64[1] one = {1},
    float half = {0.5}, bool no = {0}, int64[6] nothing = {0, 0, 0, 0, 0, 0}, int64[6] shift = {0, 0, 1, 0, 0, -1},
    int64[3] more = {2, 2, 3}, float[3, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}"""


def node_of(text):
    model, _ = shaped(parse(f"g ({INPUTS}) => (y) <{STORED}> {{ y = {text} }}"))
    return model.graph[-1]


@pytest.mark.parametrize(
    ("text", "viewed"),
    [
        ("Reshape(a, back)", 0),
        ("Flatten(a)", 0),
        ("Dropout(a)", 0),
        ("Dropout(a, half, no)", 0),
        ("Dropout(a, half, flag)", None),
        ("Cast<to = 1>(a)", 0),
        ("Cast<to = 6>(a)", None),
        ("Transpose<perm = [1, 0, 2]>(a)", 0),
        ("Transpose<perm = [2, 1, 0]>(a)", None),
        ("Transpose<perm = 1>(a)", None),
        ("Transpose(a)", None),
        ("Slice(a, zero, end)", 0),
        ("Slice(a, one, end)", None),
        ("Slice(a, back, start, zero, back)", None),
        ("Pad(a, nothing)", 0),
        ("Pad(a, shift)", None),
        ("Expand(a, one)", 0),
        ("Expand(a, more)", None),
        ("Concat<axis = 1>(empty, a)", 1),
        ("Concat<axis = 1>(a, b)", None),
        ("Relu(a)", None),
        ("custom.Identity(a)", None),
    ],
)
def test_views(text, viewed):
    assert viewed_input(node_of(text), 0) == viewed


@pytest.mark.parametrize(
    ("text", "positions"),
    [
        ("Relu(a)", (0,)),
        ("Add(a, b)", (0, 1)),
        ("Sub(row, a)", (1,)),
        ("Where(mask, a, row)", (1,)),
        ("Greater(a, b)", (0, 1)),
        ("Cast<to = 10>(a)", (0,)),
        ("Cast<to = 11>(a)", ()),
        ("Softmax(a)", (0,)),
        ("LayerNormalization(a, row)", (0,)),
        ("LayerNormalization(row, row)", ()),
        ("MatMul(a, w)", ()),
        ("Transpose(a)", ()),
        ("LRN<size = 3>(a)", ()),
        ("custom.Relu(a)", ()),
    ],
)
def test_work_in_place(text, positions):
    assert overwritable_inputs(node_of(text), 0) == positions


def test_sizes_with_no_name_are_not_taken_to_be_equal():
    a, b, y = (ir.val(name, ir.DataType.FLOAT, [None, 3]) for name in "aby")
    assert overwritable_inputs(ir.Node("", "Add", [a, b], outputs=[y]), 0) == ()
