"""What runs as one, and what it then reads and writes."""

import pytest

from tests.workload.lowering.checker import kinds, lowered, ops, touched, traffic

X = "float[4,16] x"
CONSTANTS = """<float[16,16] w = ["location": "absent"], float[16] g = ["location": "absent"],
    float[16] b = ["location": "absent"], float one = {1}, float half = {0.5}, float two = {2}, int64[1] last = {-1},
    int64[2] square = {8, 8}, int64[2] wide = {4, 16}, int8 zero = {0}, int8[16,16] codes = ["location": "absent"]>"""
GELU = "d = Div(h, two) e = Erf(d) a = Add(e, one) m = Mul(h, half) y = Mul(m, a)"
WHOLE_AND_PIECES = {
    "gelu": ("y = Gelu(h)", GELU),
    "swish": ("y = Swish(h)", "s = Sigmoid(h) y = Mul(h, s)"),
    "hard swish": ("y = HardSwish(h)", "a = Add(h, two) c = Clip(a, half, two) m = Mul(h, c) y = Div(m, two)"),
    "softmax": (
        "y = Softmax(h)",
        "m = ReduceMax(h, last) s = Sub(h, m) e = Exp(s) t = ReduceSum(e, last) y = Div(e, t)",
    ),
    "layer norm": (
        "y = LayerNormalization(h, g, b)",
        """m = ReduceMean(h, last) c = Sub(h, m) p = Pow(c, two) v = ReduceMean(p, last) e = Add(v, half) s = Sqrt(e)
        n = Div(c, s) k = Mul(n, g) y = Add(k, b)""",
    ),
    "rms norm": (
        "y = RMSNormalization(h, g)",
        """p = Pow(h, two) v = ReduceMean(p, last) e = Add(v, half) s = Sqrt(e) r = Reciprocal(s) n = Mul(h, r)
        y = Mul(g, n)""",
    ),
}


def workload(body, inputs=X, outputs="float[?,?] y"):
    return lowered(f"net ({inputs}) => ({outputs}) {CONSTANTS} {{ {body} }}", opset=24)[0]


@pytest.mark.parametrize("source", ["h = Identity(x)", "h = MatMul(x, w)", "h = Add(x, x)"])
@pytest.mark.parametrize("name", WHOLE_AND_PIECES)
def test_an_operator_costs_the_same_whole_or_in_pieces(name, source):
    whole, pieces = (workload(f"{source} {body}") for body in WHOLE_AND_PIECES[name])
    assert traffic(pieces) == traffic(whole)
    assert 0 <= ops(pieces) - ops(whole) <= 3 * 4  # what is done once a row
    for each in (whole, pieces):
        passes = [node for node in each.nodes if node.kind == "streamed"]
        assert len(passes) == ("MatMul" not in source or name in ("softmax", "layer norm", "rms norm"))
        assert all(node.may_overwrite for node in passes)


def test_a_bias_and_an_activation_fuse_through_views():
    found = workload(f"[mm] p = MatMul(x, w) [bias] q = Add(p, b) [view] h = Reshape(q, square) {GELU}")
    layer = found.node("mm")
    assert list(kinds(found).values()) == ["mapped", "mm", "free", *["mm"] * 5]
    assert (touched(layer.reads), touched(layer.writes)) == ({"x": 64, "w": 256, "b": 16}, {"y": 64})
    assert (layer.ops, layer.origins[:2]) == (6 * 64, ("mm", "bias"))


def test_a_bias_fuses_where_weights_are_graph_inputs():
    found = workload("[mm] p = MatMul(x, v) [bias] y = Add(p, c)", f"{X}, float[16,16] v, float[16] c")
    assert kinds(found) == {"mm": "mapped", "bias": "mm"}


def test_fusion_stops_at_a_value_that_is_needed_elsewhere():
    found = workload(
        "[mm] p = MatMul(x, w) [relu] r = Relu(p) [exp] e = Exp(r) [next] n = MatMul(r, w) [add] y = Add(e, n)"
    )
    assert kinds(found) == {"mm": "mapped", "relu": "mm", "exp": "add", "next": "mapped", "add": "streamed"}
    assert touched(found.node("add").reads) == {"r": 64, "n": 64}


def test_an_output_is_written_though_the_chain_goes_on():
    found = workload("[mm] p = MatMul(x, w) [relu] y = Relu(p)", outputs="float[?,?] y, float[?,?] p")
    assert kinds(found) == {"mm": "mapped", "relu": "streamed"}


def test_a_residual_add_and_its_relu_are_one_pass_in_place():
    found = workload("[mm] p = MatMul(x, w) [add] s = Add(p, x) [relu] y = Relu(s)")
    add = found.node("add")
    assert kinds(found) == {"mm": "mapped", "add": "streamed", "relu": "add"}
    assert (touched(add.reads), touched(add.writes), add.ops) == ({"p": 64, "x": 64}, {"y": 64}, 128)
    assert add.may_overwrite == (("y", "p"), ("y", "x"))


def test_a_pass_never_waits_for_itself():
    found = workload("[first] r = Relu(x) [mm] p = MatMul(r, w) [second] y = Add(r, p)")
    assert kinds(found) == {"first": "streamed", "mm": "mapped", "second": "streamed"}


def test_rows_along_different_axes_are_two_passes():
    found = workload("[rows] s = Softmax(x) [columns] y = Softmax<axis = 0>(s)")
    assert kinds(found) == {"rows": "streamed", "columns": "streamed"}


def test_a_broadcast_input_is_read_once_and_never_overwritten():
    (node,) = workload("y = Mul(x, s)", f"{X}, float[4,1] s").nodes
    assert (touched(node.reads), node.may_overwrite) == ({"x": 64, "s": 4}, (("y", "x"),))


def test_quantized_tensors_are_stored_as_such():
    found = workload("""
        [dw] v = DequantizeLinear(codes, half) [first] p = MatMul(x, v) [act] s = Sigmoid(p)
        [q] q = QuantizeLinear(s, half, zero) [dq] d = DequantizeLinear(q, half, zero)
        [second] r = MatMul(d, v) [add] y = Add(r, d)""")
    fused = {"act": "first", "q": "first", "dq": "second"}
    assert kinds(found) == {"dw": "free", "first": "mapped", "second": "mapped", "add": "streamed", **fused}
    assert touched(found.node("add").reads) == {"r": 64, "q": 64}
    assert [(found.tensors[name].type_bits, found.tensors[name].keeps_type) for name in "qvr"] == [
        (8, True),
        (8, True),
        (32, False),
    ]
    assert dict(found.node("first").quantized_bits)["O_final"] == 8


def test_scales_that_are_found_at_run_time_fuse():
    found = workload("""
        [find] q, s, z = DynamicQuantizeLinear(x) [mm] p = MatMulInteger(q, codes, z) [cast] f = Cast<to = 1>(p)
        [scales] t = Mul(s, g) [scale] y = Mul(f, t)""")
    assert kinds(found) == {"find": "streamed", "mm": "mapped", "cast": "mm", "scales": "mm", "scale": "mm"}
    assert [(access.tensor, access.elements) for access in found.node("find").reads] == [("x", 64)] * 2


def test_a_cast_before_a_layer_is_no_pass():
    found = workload(
        "[cast] h = Cast<to = 10>(x) [also] v = Cast<to = 10>(w) [mm] y = MatMul(h, v)", outputs="float16[?,?] y"
    )
    assert kinds(found) == {"cast": "mm", "also": "free", "mm": "mapped"}
    assert touched(found.node("mm").reads) == {"x": 64, "v": 256}


def test_shapes_constants_views_and_dead_nodes_are_free():
    found = workload("""
        s = Shape(x) t = Transpose(w) u = MatMul(t, t) k = CastLike(one, x) dead = MatMul(x, w) v = Reshape(x, s)
        [mm] p = MatMul(v, u) [scale] y = Mul(p, k)""")
    assert list(kinds(found).values()) == [*["free"] * 6, "mapped", "mm"]
    assert {name: tensor.role for name, tensor in found.tensors.items()} == {"x": "input", "u": "weight", "y": "output"}


def test_products_that_do_not_run_are_noted():
    _, (constant, dead) = lowered(
        f"net ({X}) => (y) {CONSTANTS} {{ [dead] d = MatMul(x, w) [square] u = MatMul(w, w) y = MatMul(x, u) }}"
    )
    assert (constant.code, "`square`" in constant.message) == ("OP007", True)
    assert (dead.code, dead.severity, "`dead` (MatMul)," in dead.message) == ("OP008", "warning", True)


def test_a_tensor_that_is_both_operands_has_two_accesses():
    (node,) = workload("y = MatMul(x, x)", "float[4,4] x").nodes
    assert [(access.tensor, access.operand) for access in node.reads] == [("x", "I"), ("x", "W")]


def test_a_residual_inside_gemm_costs_what_an_add_does():
    inside, apart = workload("y = Gemm(x, w, x)"), workload("p = MatMul(x, w) y = Add(p, x)")
    assert (traffic(inside), ops(inside)) == (traffic(apart), ops(apart))


def test_every_phase_of_a_transposed_convolution_writes_the_fused_result():
    found = workload(
        "t = ConvTranspose<strides = [2]>(x, k) y = Relu(t)", "float[1,2,5] x, float[2,2,3] k", "float[?,?,?] y"
    )
    assert [list(touched(node.writes)) for node in found.nodes] == [["y"], ["y"], []]
