import pytest

from tests.onnx_models import one_node, shaped
from zigzag_plus import ZigzagPlusError


def bound(*shapes, dims=None, input_shapes=None):
    model, notes = shaped(one_node("Sum", *shapes), dims, input_shapes)
    return [list(value.shape) for value in model.graph.inputs], [note.code for note in notes]


@pytest.mark.parametrize("batch", ["N", "batch_size", "unk__12", None, -1, 0])
def test_an_open_batch_becomes_one_with_a_note(batch):
    assert bound([batch, 4]) == ([[1, 4]], ["BIND001"])


def test_the_batch_need_not_come_first():
    assert bound(["steps", "batch", 4], dims={"steps": 9}) == ([[9, 1, 4]], ["BIND001"])


def test_a_shape_binds_its_names_in_other_inputs():
    assert bound(["N", "S"], ["N", "S"], input_shapes={"x0": [2, 7]}) == ([[2, 7], [2, 7]], [])


def test_an_expression_follows_from_its_names():
    assert bound([1, "past + new"], dims={"past": 5, "new": 2}) == ([[1, 7]], [])


def test_a_fixed_size_is_replaced_with_a_note():
    assert bound([1, 4], input_shapes={"x0": [8, 4]}) == ([[8, 4]], ["BIND002"])


@pytest.mark.parametrize(
    ("shapes", "options", "expected"),
    [
        ([["batch", "height", "width"]], {}, "--dim height=N --dim width=N"),
        ([["sequence", 4]], {}, "--dim sequence=N"),
        ([["M", "batch"]], {}, "--dim M=N"),
        ([["M", "M"]], {}, "--dim M=N"),
        ([[1, None, 4]], {}, "--input-shape x0=1xNx4"),
        ([None], {}, "--input-shape x0="),
        ([["batch", 4], [None, 4]], {"dims": {"batch": 8}}, "--input-shape x1=Nx4"),
        ([["batch", 4]], {"dims": {"bacth": 8}}, "Did you mean `batch`"),
        ([[1, 4]], {"dims": {"batch": 8}}, "use --input-shape"),
        ([[1, 4]], {"input_shapes": {"x00": [1, 4]}}, "Did you mean `x0`"),
        ([[1, 4]], {"input_shapes": {"x0": [4]}}, "2 dimensions 1x4, but 1"),
        ([["N", 4]], {"dims": {"N": 2}, "input_shapes": {"x0": [3, 4]}}, "given as 2, and as 3"),
    ],
)
def test_refusals_name_the_mend(shapes, options, expected):
    with pytest.raises(ZigzagPlusError, match=f"net.onnx.*{expected}"):
        bound(*shapes, **options)
