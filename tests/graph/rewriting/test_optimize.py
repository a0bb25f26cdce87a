import pickle
from collections import Counter

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import TensorProto, numpy_helper

from tests.onnx_models import parse
from tests.rewritable_models import RandomGraph, assert_same_outputs
from zigzag_plus import ZigzagPlusError
from zigzag_plus.graph import NewNode, Pattern, Replacement, default_patterns, optimize, register_pattern, replay

SEEDS = range(25)
CONV = "g (float[1, 2, 4, 4] x) => (float[?, ?, ?, ?] y"
WEIGHTS = "float[2, 2, 1, 1] w = {1, 2, 3, 4}, float[2] s = {2, 3}, float[2] m = {1, -1}"


def types(model):
    return [node.op_type for node in model.graph.node]


def feeds_for(model, **sizes):
    numbers, stored = np.random.default_rng(0), {tensor.name for tensor in model.graph.initializer}
    shapes = {
        value.name: [sizes.get(dim.dim_param, dim.dim_value or 3) for dim in value.type.tensor_type.shape.dim]
        for value in model.graph.input
        if value.name not in stored
    }
    return {name: numbers.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}


def test_random_graphs_keep_their_outputs_and_replay_to_the_same_bytes():
    used = Counter()
    for seed in SEEDS:
        graph = RandomGraph(seed)
        before = graph.model.SerializeToString()
        optimized, records = optimize(graph.model)
        assert graph.model.SerializeToString() == before
        onnx.checker.check_model(optimized, full_check=True)
        for feeds in graph.feeds:
            assert_same_outputs(graph.model, optimized, feeds)
        assert replay(graph.model, records).SerializeToString() == optimized.SerializeToString(), seed
        assert optimize(optimized)[1] == [], seed
        used.update((record.pattern, bool(record.graph_path)) for record in records)
    assert set(used) == {(pattern.name, nested) for pattern in default_patterns() for nested in (False, True)}


def test_each_step_on_the_way_is_a_model_with_the_same_outputs():
    graph = RandomGraph(1, steps=8)
    records = pickle.loads(pickle.dumps(optimize(graph.model)[1]))
    assert len(records) > 10
    for done in range(0, len(records), 3):
        assert_same_outputs(graph.model, replay(graph.model, records[:done]), graph.feeds[0])


@pytest.mark.parametrize("seed", range(8))
def test_absent_weights_are_rewritten_alike_and_stay_absent(seed):
    model = RandomGraph(seed).model
    expected = types(optimize(model)[0])
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT and tensor.dims:
            tensor.ClearField("raw_data")
            if seed % 2:
                tensor.data_location = TensorProto.EXTERNAL
                tensor.external_data.add(key="location", value="nowhere.bin")
    optimized, records = optimize(model)
    assert types(optimized) == expected
    assert replay(model, records).SerializeToString() == optimized.SerializeToString()
    # Zeros made up for what is absent would pass for weights.
    stored = [numpy_helper.to_array(t) for t in optimized.graph.initializer if t.raw_data and len(t.dims) > 1]
    assert all(array.any() for array in stored)


def test_weights_that_were_deleted_from_the_file_are_still_read():
    model = parse(f"{CONV}) <{WEIGHTS}> {{ i = Identity(w) p = Pad <pads=[0,0,1,1,0,0,1,1]> (x) y = Conv(p, i) }}", 10)
    del model.graph.initializer[:]
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("w", TensorProto.FLOAT, [2, 2, 1, 1]))
    optimized, records = optimize(model)
    assert [list(node.input) for node in optimized.graph.node] == [["x", "w"]]
    assert replay(model, records) == optimized


@pytest.mark.parametrize("relative", [False, True])
def test_external_weights_that_are_there_are_folded(tmp_path, monkeypatch, relative):
    monkeypatch.chdir(tmp_path)
    model = parse(f"{CONV}) <{WEIGHTS}> {{ c = Conv(x, w) y = BatchNormalization(c, s, m, m, s) }}")
    ir.save(ir.from_proto(model), tmp_path / "m.onnx", external_data="m.bin", size_threshold_bytes=0)
    optimized, _ = optimize(ir.load("m.onnx" if relative else tmp_path / "m.onnx"))
    assert [node.op_type for node in optimized.graph] == ["Conv"]
    assert_same_outputs(model, ir.to_proto(optimized), feeds_for(model))


@pytest.mark.parametrize(
    ("text", "opset", "expected"),
    [
        (f"{CONV}) <{WEIGHTS}> {{ c = Conv(x, w) y = BatchNormalization(c, s, m, m, s) }}", 9, "Conv"),
        (f"{CONV}, float[1,2,4,4] c) <{WEIGHTS}> {{ c = Conv(x, w) y = BatchNormalization(c, s, m, m, s) }}", 21, None),
        (
            f"{CONV}) <{WEIGHTS}> {{ c = Conv(x, w) y, a, b = BatchNormalization <training_mode=1> (c, s, m, m, s) }}",
            21,
            None,
        ),
        (f"{CONV}) <{WEIGHTS}> {{ p = Pad <pads = [0, 0, 1, 2, 0, 0, 3, 0]> (x) y = Conv(p, w) }}", 10, "Conv"),
        (f"{CONV}) <{WEIGHTS}> {{ p = Pad <pads = [0,0,1,1,0,0,1,1], value = 1.0> (x) y = Conv(p, w) }}", 10, None),
        (
            f'{CONV}) <{WEIGHTS}, int64[2] n = {{1,2}}, int64[1] a = {{-2}}> {{ p = Pad(x, n, "", a) y = Conv(p, w) }}',
            18,
            "Conv",
        ),
        (f"{CONV}) <{WEIGHTS}, int64[8] n = {{0,0,-1,0,0,0,1,0}}> {{ p = Pad(x, n) y = Conv(p, w) }}", 18, None),
        (
            "g (float[N, 3] x, float[3, 2] w, float[N, 2] b) => (float[N, 2] y) { p = MatMul(x, w) y = Add(b, p) }",
            21,
            "Gemm",
        ),
        (
            "g (float[1, 3] x, float[3, 2] w, float[5, 2] b) => (float[5, 2] y) { p = MatMul(x, w) y = Add(p, b) }",
            21,
            None,
        ),
        (
            "g (float[?, 3] x, float[3, 2] w, float[?, 2] b) => (float[?, 2] y) { p = MatMul(x, w) y = Add(p, b) }",
            21,
            None,
        ),
        ("g (float[2, 2] x) => (float[2, 2] y) { p = MatMul(x, x) y = Add(p, p) }", 21, None),
        ("g (float[2, 2] x) => (float[2, 2] y) { p = MatMul(x, x) b = Relu(x) y = Add(p, b) }", 21, "Relu Gemm"),
        ("g (float[2] x) => (float[2] y) { y = Identity(x) }", 21, None),
        (
            "g (float[2] x) => (float[2] y, float[2] z) { a = Relu(x) y = Identity(a) z = Identity(a) }",
            21,
            "Relu Identity",
        ),
        ("g (float[2] x) => (float[2] y, bool[2] k) { a = Relu(x) y, k = Dropout(a) }", 21, None),
        ("g (float[2, 3] x) => (float[2, 3] y) { a = Transpose(x) b = Transpose(a) y = Relu(b) }", 21, "Relu"),
        (
            "g (float[N, 2, 3] x) => (float[N, 6] y) <int64[1] a = {1}> { u = Unsqueeze(x, a) y = Flatten(u) }",
            21,
            "Reshape",
        ),
        ("g (float[N, M] x) => (float[N, M] y) <int64[1] a = {1}> { u = Unsqueeze(x, a) y = Flatten(u) }", 21, None),
        ("g (float[N, 2] x) => (float[N, 2] y) { s = Shape(x) c = ConstantOfShape(s) y = Add(x, c) }", 21, None),
        (
            "g (float[64, 64] x) => (float[64, 64] y) { s = Shape(x) c = ConstantOfShape(s) y = Add(x, c) }",
            21,
            "ConstantOfShape Add",
        ),
        ("g (float[2] x) => (float[2] y) <int8[2] q = {1, 2}> { w = Cast <to = 1> (q) y = Add(x, w) }", 21, None),
        ("g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { n = Neg(w) y = Add(x, n) }", 21, None),
    ],
)
def test_what_is_rewritten_and_what_must_stay(text, opset, expected):
    model = parse(text, opset)
    optimized, _ = optimize(model)
    assert types(optimized) == (expected.split() if expected else types(model))
    assert (optimized.graph.input, optimized.graph.output) == (model.graph.input, model.graph.output)
    assert_same_outputs(model, optimized, feeds_for(model))


def test_weights_that_an_old_file_must_list_as_inputs_are_constants():
    model = parse("g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { n = Neg(w) y = Add(x, n) }", 8)
    model.ir_version = 3
    optimized, _ = optimize(model)
    onnx.checker.check_model(optimized)
    assert (types(optimized), [value.name for value in optimized.graph.input]) == (["Add"], ["x"])
    assert_same_outputs(model, optimized, feeds_for(model))


@pytest.mark.parametrize(
    "node",
    [
        "BatchNormalization(c)",
        "BatchNormalization <epsilon = 1> (c, s, m, m, w)",
        "Transpose <perm = [9, 0]> (c)",
        "Transpose <perm = 1.0> (c)",
        'Reshape(c, "")',
        "Pad(c, w, w, w)",
        "Add(c)",
        "Identity()",
        "Conv(c)",
    ],
)
def test_a_damaged_node_is_left_as_it_is(node):
    model = parse(f"{CONV}) <{WEIGHTS}> {{ c = Conv(x, w) d = {node} y = custom.Op(c, d) }}")
    assert types(optimize(model)[0]) == types(model)


def test_a_record_in_one_line_and_in_full():
    model = parse(f"""g (float[1, 2, 4, 4] x, bool go) => (float[1, 2, 4, 4] z) <{WEIGHTS}> {{
        [exit] z = If (go) <
            then_branch = a () => (float[1, 2, 4, 4] y) {{
                [conv] c = Conv(x, w) [norm] y = BatchNormalization(c, s, m, m, s)
            }},
            else_branch = b () => (float[1, 2, 4, 4] e) {{ i = Identity(x) e = Relu(i) }}>
    }}""")
    records = {record.pattern: record for record in optimize(model)[1]}
    assert (
        repr(records["FoldBatchNorm"]) == "LocalRewriting(FoldBatchNorm at <root>/exit.then_branch: 2 matched, 1 added)"
    )
    assert str(records["FoldBatchNorm"]).splitlines()[:-2] == [
        "FoldBatchNorm at <root>/exit.then_branch",
        "  matched nodes:",
        "    conv: Conv(x, w) -> c",
        "    norm: BatchNormalization(c, s, m, m, s) -> y",
        "  added nodes, at the position of conv:",
        "    conv: Conv(x, conv/weights, conv/bias) -> y",
        "  added initializers:",
        "    conv/weights: FLOAT[2,2,1,1]",
        "    conv/bias: FLOAT[2]",
        "  removed initializers:",
        *("    w", "    s", "    m"),
        "  timings:",
    ]
    assert "  value renames:\n    i -> x\n" in str(records["RemoveIdentity"])


def test_records_do_not_fit_another_model_or_another_order():
    model = RandomGraph(2).model
    records = optimize(model)[1]
    for other, wrong in ((RandomGraph(3).model, records), (model, records[::-1]), (model, records[:1] * 2)):
        with pytest.raises(ZigzagPlusError, match="does not fit"):
            replay(other, wrong)


class SplitSub(Pattern):
    op_types = ("Sub",)

    def match(self, node, context):
        negated = ir.Value()
        nodes = [NewNode("Neg", node.inputs[1:], [negated]), NewNode("Add", [node.inputs[0], negated], node.outputs)]
        return Replacement([node], nodes)


SUB = "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { [minus] y = Sub(x, w) }"


def test_a_pattern_of_ones_own_works_with_the_others_and_replays():
    model = parse(SUB)
    optimized, records = optimize(model, [SplitSub(), "FoldConstants"])
    assert [(node.name, node.op_type) for node in optimized.graph.node] == [("minus", "Add")]
    assert_same_outputs(model, optimized, feeds_for(model))
    assert replay(model, records) == optimized


def test_registering_a_pattern_and_switching_one_off():
    before = default_patterns()
    try:
        register_pattern(SplitSub())
        register_pattern("FoldConstants", active=False)
        assert types(optimize(parse(SUB))[0]) == ["Neg", "Add"]
    finally:
        register_pattern("SplitSub", active=False)
        register_pattern("FoldConstants")
    assert default_patterns() == before


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (lambda node: 1 / 0, "failed with ZeroDivisionError"),
        (lambda node: True, "returned a bool"),
        (lambda node: Replacement([]), "must hold the node"),
        (lambda node: Replacement([node], [NewNode("Neg", [ir.Value()], node.outputs)]), "nothing makes"),
        (lambda node: Replacement([node], [NewNode("Neg", node.inputs[:1], node.inputs[:1])]), "must be fresh"),
        (lambda node: Replacement([node], [NewNode("Sub", node.inputs, node.outputs)]), "its own result"),
    ],
)
def test_a_faulty_pattern_is_named(answer, expected):
    faulty = type("Faulty", (Pattern,), {"match": lambda self, node, context: answer(node)})()
    with pytest.raises(ZigzagPlusError, match=f"`Faulty`, at node `minus`.*{expected}"):
        optimize(parse(SUB), [faulty])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["m.onnx"], "not a model"),
        ([parse(SUB), ["FoldPads"]], "Did you mean `FoldPad`"),
        ([parse(SUB), [SplitSub]], "instance"),
    ],
)
def test_wrong_arguments_are_refused(arguments, expected):
    with pytest.raises(ZigzagPlusError, match=expected):
        optimize(*arguments)


@pytest.mark.parametrize("operator", ["Softmax", "Softmax<axis = 0>", "LogSoftmax", "Hardmax"])
def test_an_old_softmax_of_constants_takes_the_trailing_axes_as_one(operator):
    model = parse(
        "g (float[2, 1, 2] x) => (float[2, 1, 2] y) <float[2, 1, 2] w = {1, 2, 5, 3}> "
        f"{{ s = {operator}(w) n = Neg(s) y = Add(n, x) }}"
    )
    model.opset_import[0].version = 11
    optimized, _ = optimize(model)
    assert types(optimized) == ["Add"]
    assert_same_outputs(model, optimized, feeds_for(model))


@pytest.mark.parametrize(
    ("weight", "scale", "mean", "variance", "folds"),
    [(3, 2, 1, 1, True), (300, 2, 0, 0, False), (1, 2, 300, 0, False), (0.01, 0.01, 0, 60000, False)],
)
def test_a_batch_norm_stays_if_float16_cannot_hold_the_folded_values(weight, scale, mean, variance, folds):
    model = parse(
        "g (float16[1, 1, 2, 2] x) => (float16[1, 1, 2, 2] y) { c = Conv(x, w) y = BatchNormalization(c, s, s, m, v) }"
    )
    stored = {"w": [[[[weight]]]], "s": [scale], "m": [mean], "v": [variance]}
    model.graph.initializer.extend(numpy_helper.from_array(np.float16(each), name) for name, each in stored.items())
    assert (types(optimize(model)[0]) == ["Conv"]) == folds


@pytest.mark.parametrize("size", ["n = Shape(x) k = Min(n, one)", "last = Slice(x, back, end) k = Shape(last)"])
def test_an_open_size_may_be_zero(size):
    constants = "int64[1] one = {1}, int64[1] back = {-1}, int64[1] end = {9223372036854775807}"
    model = parse(f"g (float[N] x) => (int64[1] y) <{constants}> {{ {size} y = Neg(k) }}")
    for length in (0, 3):
        assert_same_outputs(model, optimize(model)[0], feeds_for(model, N=length))


def test_a_shape_without_a_type_is_no_cause_for_a_log_line(caplog):
    model = parse("g (float[4] x) => (y) <int64[2] s = {2, 2}> { a = custom.Op(x) b = Reshape(a, s) y = Neg(b) }")
    assert (types(optimize(model)[0]), caplog.records) == (["Op", "Reshape", "Neg"], [])
