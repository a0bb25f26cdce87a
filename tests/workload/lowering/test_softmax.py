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
