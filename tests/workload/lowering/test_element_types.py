import pytest

from tests.onnx_models import parse, workload_of

FLOATS = {"W": 32, "I": 32, "O": 32, "O_final": 32}


def widths(body, x="float", w="float", outputs="float[?,?] y"):
    """Those of the model's only layer: as they are, and the quantized ones."""
    constants = "<float s = {1}, uint16 z = {0}, float[1] bias = {1}>"
    model = parse(f"g ({x}[2,2] x, {w}[2,2] w) => ({outputs}) {constants} {{ {body} }}")
    (layer,) = [node for node in workload_of(model).nodes if node.nest]
    return dict(layer.typed_bits), dict(layer.quantized_bits)


@pytest.mark.parametrize(("dtype", "bits"), [("float16", 16), ("bfloat16", 16), ("double", 64), ("int32", 32)])
def test_plain_types_are_not_quantized(dtype, bits):
    assert widths("y = MatMul(x, w)", dtype, dtype) == (dict.fromkeys(FLOATS, bits), {})


def test_integer_sums_are_no_quantized_output():
    assert widths("y = MatMulInteger(x, w)", "uint8", "int8") == (FLOATS | {"W": 8, "I": 8}, {"W": 8, "I": 8, "O": 32})


@pytest.mark.parametrize(("dtype", "bits"), [("int4", 4), ("int8", 8), ("float8e4m3fn", 8), ("int16", 16)])
def test_weights_behind_a_dequantization_and_a_transpose(dtype, bits):
    body = "d = DequantizeLinear(w, s)  t = Transpose(d)  y = MatMul(x, t)"
    assert widths(body, w=dtype) == (FLOATS | {"W": bits}, {"W": bits, "O": 32})


def test_arithmetic_ends_a_quantized_type():
    assert widths("d = DequantizeLinear(w, s)  e = Exp(d)  y = MatMul(x, e)", w="int8") == (FLOATS, {})


@pytest.mark.parametrize(
    ("after", "outputs", "bits"),
    [
        ("y = QuantizeLinear(p, s)", "uint8[?,?] y", 8),
        ("b = Add(bias, p)  r = Relu(b)  y = QuantizeLinear(r, s, z)", "uint16[?,?] y", 16),
        ("b = Add(p, x)  y = QuantizeLinear(b, s)", "uint8[?,?] y", None),
        ("y = QuantizeLinear(p, s)  e = Exp(p)", "uint8[?,?] y, float[?,?] e", None),
        ("y = QuantizeLinear(p, s)", "uint8[?,?] y, float[?,?] p", None),
    ],
)
def test_an_output_is_quantized_if_nothing_reads_it_otherwise(after, outputs, bits):
    typed, quantized = widths(f"p = MatMul(x, w)  {after}", outputs=outputs)
    assert (typed["O_final"], quantized.get("O_final")) == (bits or 32, bits)
