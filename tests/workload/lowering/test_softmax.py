"""Which steps are epilogues and online softmaxes."""

import pytest

from tests.operator_models import RUNTIME, lower, ones, operator
from tests.workload.lowering.checker import lowered

INPUTS = "float[2,4,8] x, float[2,4,8] z, float[2,1,1] heads, float[4,1] column, float[8] row, bool[4,8] keep"
CONSTANTS = "<float zero = {0}, float two = {2}, int64[1] last = {-1}, int64[1] middle = {1}, int8 code = {0}>"
PIECES = "m = ReduceMax(x, last) s = Sub(x, m) e = Exp(s) t = ReduceSum(e, last)"


def streamed(body, outputs="y"):
    declared = ", ".join(f"float[?,?,?] {name}" for name in outputs)
    workload, _ = lowered(f"net ({INPUTS}) => ({declared}) {CONSTANTS} {{ {body} }}")
    return [node for node in workload.nodes if node.kind == "streamed"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Softmax(x)", True),
        ("y = Softmax <axis = 1> (x)", True),
        ("a = Div(x, two) t = Tanh(a) w = Where(keep, t, two) b = Add(w, z) y = Softmax(b)", True),
        ("p = Softmax(x) n = IsNaN(p) y = Where(n, zero, p)", True),
        ("p = Softmax(x) d = Dropout(p) h = Cast <to = 10> (d) f = Cast <to = 1> (h) y = Mul(heads, f)", True),
        (f"{PIECES} y = Div(e, t)", True),
        (f"{PIECES} r = Reciprocal(t) y = Mul(e, r)", True),
        (f"{PIECES} y = Div(s, t)", False),
        (f"{PIECES} l = Log(t) y = Sub(s, l)", False),
        ("m = ReduceMax(x, last) s = Sub(z, m) e = Exp(s) t = ReduceSum(e, last) y = Div(e, t)", False),
        ("y = LogSoftmax(x)", False),
        ("y = Hardmax(x)", False),
        ("y = LayerNormalization(x, row)", False),
        ("p = Softmax(x) y = Softmax(p)", False),
        ("p = Softmax(x) y = Tanh(p)", False),
        ("p = Softmax(x) y = Mul(p, p)", False),
        ("p = Softmax(x) y = Add(p, z)", False),
        ("p = Softmax(x) y = Div(two, p)", False),
        ("p = Softmax(x) y = Where(keep, p, two)", False),
        ("p = Softmax(x) q = QuantizeLinear(p, two, code) y = DequantizeLinear(q, two, code)", False),
    ],
)
def test_an_online_softmax(body, expected):
    assert any(step.is_softmax for step in streamed(body)) == expected


def test_a_softmax_that_also_writes_its_scores_is_not_online():
    (step,) = streamed("s = Add(x, z) y = Softmax(s)", outputs="sy")
    assert not step.is_softmax
    for outputs in (1, 4):
        nodes, _, _ = lower(operator("Attention", *[ones(1, 2, 4, 8)] * 3, opset=23, outputs=outputs))
        assert nodes["node/softmax"].is_softmax == (outputs == 1)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = Add(x, z) y = Relu(a)", True),
        ("a = Mul(x, heads) b = Sum(a, z, row) y = Clip(b, zero, two)", True),
        ("a = Add(x, z) y = Sigmoid(a)", False),
        ("y = Mul(x, x)", False),
        ("y = Add(heads, column)", False),
        ("a = Add(x, z) y = ReduceSum(a, last)", False),
        ("t = Transpose(x) y = Relu(t)", False),
    ],
)
def test_an_epilogue(body, expected):
    assert [step.is_epilogue for step in streamed(body)] == [expected]


def test_an_epilogue_has_one_result():
    assert [step.is_epilogue for step in streamed("a = Add(x, z) y = Relu(a)", outputs="ay")] == [False]


def test_the_sums_of_fused_and_quantized_operators_are_epilogues():
    image, codes, scale = ones(1, 4, 5, 5), ones(4, 5, dtype="u1"), ones()
    model = operator("FusedConv", image, ones(4, 4, 1, 1), None, image, domain=RUNTIME, activation="Relu")
    assert [name for name, node in lower(model)[0].items() if node.is_epilogue] == ["node/add"]
    model = operator("QLinearAdd", codes, scale, None, codes, scale, None, scale, domain=RUNTIME)
    assert lower(model)[0]["node"].is_epilogue


def test_the_steps_of_an_attention_follow_one_another():
    workload, _ = lowered("""net (float[2,4,8] q, float[2,8,4] k, float[2,8,4] x, float[8,8] w, bool[4,4] keep)
        => (float[?,?,?] y, float[?,?,?] peak) <float zero = {0}, float low = {-1e9}> {
        [scores] s = MatMul(q, k) [mask] m = Where(keep, zero, low) [turn] t = Transpose <perm = [0, 2, 1]> (x)
        a = Add(s, m) [softmax] p = Softmax(a) [values] v = MatMul(t, w) [context] y = MatMul(p, v)
        [later] peak = Relu(q) }""")
    names = [node.name for node in workload.nodes if node.einsum]
    assert names == ["mask", "turn", "values", "scores", "softmax", "context", "later"]


def test_interleaved_heads_run_one_after_the_other():
    workload, _ = lowered("""net (float[4,8] q, float[8,4] k, float[8,4] l, float[4,8] v)
        => (float[?,?] y, float[?,?] z) {
        [s1] a = MatMul(q, k) [s2] b = MatMul(q, l) [p1] c = Softmax(a) [p2] d = Softmax(b)
        [c1] y = MatMul(c, v) [c2] z = MatMul(d, v) }""")
    assert [node.name for node in workload.nodes] == ["s1", "p1", "c1", "s2", "p2", "c2"]


def test_no_step_moves_out_of_an_arm():
    workload, _ = lowered("""net (float[4,8] q, float[8,4] k, float[4,8] x, bool flag) => (float[?,?] y) {
        [scores] s = MatMul(q, k) [softmax] p = Softmax(s)
        v = If(flag) <then_branch = a () => (float[4,8] r) { [relu] r = Relu(x) },
                      else_branch = b () => (float[4,8] n) { [neg] n = Neg(x) }>
        [context] y = MatMul(p, v) }""")
    assert [node.name for node in workload.nodes if node.einsum] == ["scores", "softmax", "relu", "neg", "context"]
