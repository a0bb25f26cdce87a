import pytest

from tests.onnx_models import parse
from zigzag_plus import ZigzagPlusError, run

PICKED = parse("""net (float[10000,8] x, bool[10000] keep, float[8,4] w) => (float[?,4] y) {
    rows = Compress<axis = 0>(x, keep)
    y = MatMul(rows, w) }""")


def test_the_warning_names_the_option_that_completes_the_totals():
    partial = run(PICKED, "tpu_like")
    assert partial.totals.partial
    assert any("--input-shape rows=" in found.message for found in partial.diagnostics)
    whole = run(PICKED, "tpu_like", input_shapes={"rows": [30, 8]})
    assert (whole.totals.partial, whole.totals.macs) == (False, 30 * 8 * 4)
    assert "SHAPE003" in [found.code for found in whole.diagnostics]


@pytest.mark.parametrize("shape", [[30, 9], [30]])
def test_a_known_size_is_not_overruled(shape):
    with pytest.raises(ZigzagPlusError, match="its shape is Nx8"):
        run(PICKED, "tpu_like", input_shapes={"rows": shape})
