import onnx_ir as ir
import pytest
from onnx import helper

import zigzag_plus.graph
from tests.onnx_models import parse, shaped
from zigzag_plus import ZigzagPlusError
from zigzag_plus.graph import ShapesContext, TensorInfo, register_shape_rule

FLOAT = ir.DataType.FLOAT


def inferred(text, anchored=False, **options):
    context, model = ShapesContext(**options), ir.from_proto(parse(text))
    context.infer_model(model, anchored=anchored)
    return context, model


def shape(context, name):
    return [str(dim) for dim in context[name].shape]


def test_each_public_name_resolves():
    assert all(callable(getattr(zigzag_plus.graph, name)) for name in zigzag_plus.graph.__all__)


def test_a_node_is_inferred_in_the_opset_of_the_context():
    for opset, expected in ((13, None), (18, (1,))):
        context = ShapesContext({"ai.onnx": opset})
        context["x"] = TensorInfo(FLOAT, [7])
        assert context.infer_node(helper.make_node("Split", ["x"], ["a", "b", "c"]))[2].shape == expected
        assert bool(context.failures) == (expected is None)


def test_a_node_whose_input_is_not_set_is_refused():
    with pytest.raises(ZigzagPlusError, match="its input `x`"):
        ShapesContext().infer_node(helper.make_node("Relu", ["x"], ["y"]))


def test_a_graph_takes_its_inputs_from_the_context_first():
    context = ShapesContext()
    context["x"] = TensorInfo(FLOAT, ["2*n", 3])
    context.infer_graph(ir.from_proto(parse("g (float[?,?] x) => (float[?,?] y) { y = Flatten<axis = 0>(x) }")).graph)
    assert (shape(context, "y"), list(context), "z" in context) == (["1", "6*n"], ["x", "y"], False)


def test_the_model_changes_only_on_writing_back():
    context, model = inferred("g (float[n,3] x) => (float[?,?] y) { y = Concat<axis = 0>(x, x) }")
    assert model.graph.outputs[0].shape == [None, None]
    context.write_back()
    assert model.graph.outputs[0].shape.evaluate({"n": 4}) == [8, 3]


def test_equalities_are_recorded_and_used():
    context, _ = inferred("""g (float[m,k] a, float[j,n] b) => (float[?,?] y) {
        p = MatMul(a, b) t = Transpose(b) column = ReduceSum<keepdims = 1>(t) y = Add(a, t)
    }""")
    assert [tuple(map(str, pair)) for pair in context.constraints.equalities] == [("j", "k")]
    assert shape(context, "y") in (["Max(m, n)", "j"], ["Max(m, n)", "k"])
    assert (context.constraints.add_equal("k", "j"), context.constraints.add_equal("k", "i")) == (False, True)
    assert context.constraints.are_equal("i", "j")


def test_a_size_that_depends_on_data_has_a_bound():
    context, _ = inferred("g (float[4,5] x) => (int64[?] y) { found = NonZero(x) y = Unique(found) }")
    count = context["found"].shape[1]
    assert context.constraints.upper_bound(count) == 20
    assert context.constraints.is_less_equal(context["y"].shape[0], 2 * count)
    assert not context.constraints.is_less_equal(count, 19)


def test_an_inequality_makes_a_slice_plain():
    model = ir.from_proto(
        parse("""g (float[512] table, float[n] x) => (float[?] y) <int64[1] zero = {0}> {
            end = Shape(x) y = Slice(table, zero, end)
        }""")
    )
    plain, told = ShapesContext(), ShapesContext()
    told.constraints.add_less_equal("n", 512)
    for context in (plain, told):
        context.infer_model(model)
    assert (shape(plain, "y"), shape(told, "y")) == (["Min(512, n)"], ["n"])


def test_bounds_on_values_bound_sizes_and_decide_comparisons():
    context, _ = inferred("""g (float[10] x) => (int64[?] y) <int64 zero = {0}, int64 one = {1}> {
        best = ArgMax<keepdims = 0>(x) end = Add(best, one) y = Range(zero, end, one)
        sure = Greater(end, zero) open = Greater(end, one)
        narrow = Cast<to = 3>(end) negated = Neg(end) wraps = Cast<to = 2>(negated)
    }""")
    assert [(context[name].minimum, context[name].maximum) for name in ("narrow", "wraps")] == [(1, 10), (None, None)]
    assert context.constraints.upper_bound(context["y"].shape[0]) == 10
    assert (context["sure"].value, context["open"].value) == (True, None)


def test_one_side_can_decide_a_condition():
    context, _ = inferred("g (bool c) => (bool y, bool z) <bool no = {0}> { y = And(c, no) z = Or(c, no) }")
    assert (context["y"].value, context["z"].value) == (False, None)


def test_a_test_for_an_empty_axis_is_left_open():
    context, _ = inferred("g (float[past] x) => (bool y) <int64 zero = {0}> { n = Size(x) y = Equal(n, zero) }")
    assert context["y"].value is None


BRANCHING = """g (float[n,k] x, float[j,4] w, bool c) => (float[?,?] y) {
    [choice] y = If<then_branch = t () => (float[?,?] a) { a = MatMul(x, w) },
                    else_branch = e () => (float[?,?] a) { a = Relu(x) }>(c)
}"""


def test_each_arm_has_a_context_and_constraints_of_its_own():
    context, model = inferred(BRANCHING)
    then, other = context.child("choice", "then_branch"), context.child(model.graph[0], "else_branch")
    assert (shape(then, "a"), shape(other, "a"), shape(then, "x")) == (["n", "4"], ["n", "k"], ["n", "k"])
    assert [each.constraints.are_equal("j", "k") for each in (then, other, context)] == [True, False, False]
    assert "a" not in context
    assert "arms that give different sizes" in context["y"].cause
    with pytest.raises(KeyError, match="body"):
        context.child("choice", "body")


def test_events_are_recorded_only_on_request():
    assert inferred(BRANCHING)[0].events == []
    events = inferred(BRANCHING, record_events=True)[0].events
    in_arm = [(event.action, event.subject) for event in events if event.path == (("choice", "then_branch"),)]
    assert in_arm == [("node", "Op0 (MatMul)"), ("equal", "k == j"), ("add", "a")]


def test_anchoring_fills_what_is_open_and_overrides_nothing():
    text = """g (float[2,3] x) => (int64[2,found] y, float[9,9] z, float[?] w) <float[5] a> {
        y = NonZero(x) z = Relu(x) a = custom.F(x) w = Relu(a)
    }"""
    context = inferred(text, anchored=True)[0]
    assert [shape(context, name) for name in "yzw"] == [["2", "found"], ["2", "3"], ["5"]]
    assert context.constraints.upper_bound("found") == 6
    assert inferred(text)[0]["w"].shape is None


CUSTOM = "g (float[2,3] x) => (float[?,?] y, float[?,?] z) { a = custom.F(x) y = Relu(a) z = Relu(x) }"


def test_a_rule_that_fails_spares_the_rest():
    context = ShapesContext()
    context.set_rule("custom", "F", lambda context, node: 1 / 0)
    context.infer_model(ir.from_proto(parse(CUSTOM)))
    assert (context["y"].shape, context["z"].shape) == (None, (2, 3))
    assert ["ZeroDivisionError" in cause for cause in context.failures.values()] == [True]


def test_a_registered_rule_holds_in_the_pipeline_until_it_is_removed():
    register_shape_rule("custom", "F", lambda context, node: TensorInfo(FLOAT, context[node.inputs[0]].shape[::-1]))
    try:
        assert shaped(parse(CUSTOM))[0].graph.outputs[0].shape == [3, 2]
    finally:
        register_shape_rule("custom", "F", None)
    assert shaped(parse(CUSTOM))[0].graph.outputs[0].shape is None
