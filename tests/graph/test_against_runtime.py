"""Seeded random nodes: the inferred shapes are those that ONNX Runtime gives, with fixed and with symbolic inputs."""

import random

import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from zigzag_plus.graph import ShapesContext, TensorInfo
from zigzag_plus.graph.dims import as_dim, substitute

DRAWS = 40
RUNTIME = "com.microsoft"
OPTIONS = onnxruntime.SessionOptions()
OPTIONS.log_severity_level, OPTIONS.intra_op_num_threads = 4, 1
OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL


def ints(values):
    return np.array(values, np.int64)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def sizes(rng, count, low=1, high=6):
    return [rng.randint(low, high) for _ in range(count)]


def model_of(nodes, inputs, outputs, constants, opset=21):
    graph = helper.make_graph(
        nodes,
        "net",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), None)
            for name, a in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(RUNTIME, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def node(op_type, *inputs, outputs=1, opset=21, **attributes):
    """An input is a list (the shape of a fed tensor), a tuple (an array to feed), an array (a constant) or None."""
    named = {f"x{position}": given for position, given in enumerate(inputs) if given is not None}
    fed = {name: ones(*g) if isinstance(g, list) else g[0] for name, g in named.items() if isinstance(g, list | tuple)}
    constants = {name: np.asarray(given) for name, given in named.items() if name not in fed}
    names, results = (
        ["" if given is None else f"x{i}" for i, given in enumerate(inputs)],
        [f"y{i}" for i in range(outputs)],
    )
    return model_of([helper.make_node(op_type, names, results, **attributes)], fed, results, constants, opset), fed


def executed(model, fed):
    """None if the runtime refuses what was drawn."""
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), OPTIONS).run(None, fed)
    except Exception:  # noqa: BLE001  # its errors have no common base
        return None


def inferred(model, fed, symbolic):
    """The outputs' infos, and the size of each symbol."""
    context, bound, model = ShapesContext(), {}, ir.from_proto(model)
    for name, array in fed.items():
        named = {f"{name}_{axis}": size for axis, size in enumerate(array.shape)}
        bound |= named
        context[name] = TensorInfo(
            ir.tensor(array).dtype, [dim if symbolic and size else size for dim, size in named.items()]
        )
    context.infer_model(model)
    assert context.failures == {}
    return [context[value] for value in model.graph.outputs], bound


def bound_shape(info, bound):
    """Through the text of each dimension, which is what a model holds."""
    return tuple(substitute(as_dim(dim if isinstance(dim, int) else str(dim)), bound) for dim in info.shape)


def window(rng, rank, dilated=True):
    kernel, padding = sizes(rng, rank, 1, 4), rng.choice(["NOTSET"] * 3 + ["VALID", "SAME_UPPER", "SAME_LOWER"])
    attributes = {"kernel_shape": kernel, "strides": sizes(rng, rank, 1, 4), "auto_pad": padding}
    if padding == "NOTSET":
        attributes["pads"] = [rng.randrange(size) for size in kernel * 2]
    if dilated and not padding.startswith("SAME"):
        attributes["dilations"] = sizes(rng, rank, 1, 2)
    return attributes


def conv(rng):
    rank, group = rng.randint(1, 3), rng.randint(1, 3)
    attributes, operator = window(rng, rank), rng.choice([{}, {"domain": RUNTIME, "activation": "Relu"}])
    kernel = attributes["kernel_shape"] if rng.random() < 0.5 else attributes.pop("kernel_shape")
    image = [2, 2 * group, *sizes(rng, rank, 7, 12)]
    return node(
        "FusedConv" if operator else "Conv", image, [3 * group, 2, *kernel], group=group, **attributes, **operator
    )


def conv_transpose(rng):
    rank, group = rng.randint(1, 3), rng.randint(1, 2)
    attributes, image = window(rng, rank), sizes(rng, rank, 4, 7)
    attributes["output_padding"] = [rng.randrange(stride) for stride in attributes["strides"]]
    if rng.random() < 0.2:
        attributes["output_shape"] = [
            (size - 1) * step + 1 for size, step in zip(image, attributes["strides"], strict=True)
        ]
    return node(
        "ConvTranspose", [1, 2 * group, *image], [2 * group, 3, *attributes["kernel_shape"]], group=group, **attributes
    )


def pool(rng):
    rank, op_type = rng.randint(1, 3), rng.choice(["MaxPool", "AveragePool", "LpPool"])
    image = [2, 3, *sizes(rng, rank, 7, 12)]
    return node(op_type, image, opset=rng.choice([19, 22]), ceil_mode=rng.randint(0, 1), **window(rng, rank))


def resize(rng):
    image = [1, 2, *sizes(rng, 2, 4, 12)]
    if rng.random() < 0.6:
        return node("Resize", image, None, np.float32([1, 1, *rng.choices([0.5, 0.75, 1.5, 2, 3], k=2)]))
    return node("Resize", image, None, None, ints(sizes(rng, 2, 2, 20)), axes=[3, 2])


def inexact_resize(rng):
    image = [1, 2, *rng.choices([7, 10, 20, 30, 33], k=2)]
    if rng.random() < 0.6:
        return node("Resize", image, None, np.float32([1, 1, *rng.choices([0.3, 0.6, 0.7, 0.9, 1 / 3, 1.1], k=2)]))
    policy = rng.choice(["not_larger", "not_smaller"])
    return node("Resize", image, None, None, ints(sizes(rng, 2, 9, 20)), axes=[2, 3], keep_aspect_ratio_policy=policy)


def cut(rng):
    steps = rng.choices([1, 1, 2, 3, -1, -2], k=2)
    ends = [rng.choice([rng.randint(-8, 8), 2**63 - 1, -(2**63)]) for _ in steps]
    return node(
        "Slice", sizes(rng, 3), ints(sizes(rng, 2, -8, 8)), ints(ends), ints(rng.sample([0, -2, 2], 2)), ints(steps)
    )


def pad(rng):
    axes = rng.sample([0, 1, -1], rng.randint(1, 3))
    return node("Pad", sizes(rng, 3, 3), ints(sizes(rng, 2 * len(axes), -1, 3)), None, ints(axes))


def rearrangement(rng):
    shape = sizes(rng, 4)
    return rng.choice(
        [
            node("Reshape", shape, ints(rng.choice([[0, -1], [-1, shape[3]], [0, 0, -1, 1], [-1]]))),
            node("Flatten", shape, axis=rng.randint(-4, 4)),
            node("Transpose", shape, perm=rng.sample(range(4), 4)),
            node("Unsqueeze", shape, ints(rng.sample(range(-6, 0), 2))),
            node("Squeeze", [1, *shape, 1], ints(rng.sample([0, -1], rng.randint(1, 2)))),
            node("Tile", shape, ints(sizes(rng, 4, 0, 3))),
            node("Expand", shape, ints([3, *(rng.choice([1, size]) for size in shape)])),
            node("DepthToSpace", [shape[0], 4 * shape[1], *shape[2:]], blocksize=2),
            node("SpaceToDepth", [*shape[:2], 3 * shape[2], 3 * shape[3]], blocksize=3),
            node("Concat", shape, [*shape[:3], 2], shape, axis=-1),
            node("Split", [*shape, rng.randint(5, 12)], outputs=3, axis=-1, num_outputs=3),
        ]
    )


def selection(rng):
    shape, keep = sizes(rng, 4, 2), rng.randint(0, 1)
    return rng.choice(
        [
            node("Gather", shape, np.zeros(sizes(rng, rng.randint(0, 2)), np.int64), axis=rng.randint(-4, 3)),
            node("GatherND", shape, np.zeros([shape[0], 3, rng.randint(1, 3)], np.int64), batch_dims=keep),
            node("TopK", shape, ints([2]), outputs=2, axis=rng.randint(-4, 3)),
            node("ArgMax", shape, axis=rng.randint(-4, 3), keepdims=keep),
            node("ReduceSum", shape, ints(rng.sample(range(-4, 0), rng.randint(0, 3))), keepdims=keep),
            node("ReduceMean", shape, opset=13, axes=rng.sample(range(4), 2), keepdims=keep),
            node("OneHot", (ones(*shape, dtype=np.int64),), ints(5), np.float32([0, 1]), axis=rng.randint(-5, 4)),
            node("LayerNormalization", shape, shape[2:], outputs=3, axis=2),
            node("STFT", [2, rng.randint(20, 60), 1], ints(rng.randint(1, 9)), ones(rng.randint(4, 9)), onesided=keep),
        ]
    )


def counting(rng):
    if rng.random() < 0.5:
        return node("Range", *map(ints, [*sizes(rng, 2, -9, 9), rng.choice([1, 2, 3, -1, -2])]))
    return node("Range", *(np.float32(tenths / 10) for tenths in [*sizes(rng, 2, 0, 30), rng.randint(1, 3)]))


def product(rng):
    batch, (rows, inner, columns) = sizes(rng, 3, 2, 3), sizes(rng, 3)
    left, right = ([rng.choice([1, size]) for size in batch[rng.randint(0, 3) :]] for _ in "AB")
    flips = {"transA": rng.randint(0, 1), "transB": rng.randint(0, 1)}
    a, b = [rows, inner][:: 1 - 2 * flips["transA"]], [inner, columns][:: 1 - 2 * flips["transB"]]
    return rng.choice(
        [
            node(
                "MatMul", rng.choice([[*left, rows, inner], [inner]]), rng.choice([[*right, inner, columns], [inner]])
            ),
            node("Add", [*left, rows], [*right, 1]),
            node("Gemm", a, b, **flips),
            node("FusedGemm", a, b, domain=RUNTIME, activation="Relu", **flips),
            node("FusedMatMul", left + a, right + b, domain=RUNTIME, **flips),
            node("FusedMatMul", [a[0], *batch, a[1]], batch + b, domain=RUNTIME, transBatchA=1, **flips),
            node("Einsum", [*batch, rows, inner], [*batch, inner, columns], equation="...ki,...ia"),
            node("Einsum", [rows, rows, inner], [inner, columns], equation="iij, jk -> ki"),
        ]
    )


def recurrent(rng):
    (op_type, gates), (steps, batch, width, hidden) = rng.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)]), sizes(rng, 4)
    direction, count = rng.choice([("forward", 1), ("reverse", 1), ("bidirectional", 2)])
    weights = [count, gates * hidden, width], [count, gates * hidden, hidden]
    return node(op_type, [steps, batch, width], *weights, outputs=2, hidden_size=hidden, direction=direction)


def attention(rng):
    (batch, new, past, shared, group), size = sizes(rng, 5, 1, 3), 8
    heads, cache, flat = shared * group, [batch, shared, past, size], [batch, new, shared * size]
    query, counts = [batch, new, heads * size], {"kv_num_heads": shared}
    lengths = np.full(1, past + new - 1, np.int32), np.int32(past + new)
    grouped = {"domain": RUNTIME, "outputs": 3, "num_heads": heads, **counts}
    own = {"domain": RUNTIME, "num_heads": shared}
    return rng.choice(
        [
            node("Attention", query, flat, flat, None, cache, cache, outputs=4, opset=23, q_num_heads=heads, **counts),
            node("Attention", [batch, heads, new, size], cache, [*cache[:3], 4], opset=23),
            node(
                "GroupQueryAttention",
                [1, *query[1:]],
                *[[1, *flat[1:]]] * 2,
                *[[1, *cache[1:]]] * 2,
                *lengths,
                **grouped,
            ),
            node(
                "GroupQueryAttention",
                [1, new, (heads + 2 * shared) * size],
                None,
                None,
                *[[1, shared, 9, size]] * 2,
                *lengths,
                **grouped,
            ),
            node("MultiHeadAttention", flat, flat, flat, None, None, None, cache, cache, outputs=3, **own),
            node("MultiHeadAttention", flat, [batch, past, flat[2]], [batch, past, 2 * flat[2]], **own),
            node("MultiHeadAttention", flat, cache, cache, **own),
            node("Attention", [batch, new, 5], [5, 3 * flat[2]], [3 * flat[2]], None, [2, *cache], outputs=2, **own),
            node(
                "Attention",
                [batch, new, 5],
                [5, 4 * shared],
                [4 * shared],
                qkv_hidden_sizes=[shared, shared, 2 * shared],
                **own,
            ),
        ]
    )


def runtime_layer(rng):
    shape, own = [*sizes(rng, 2), 16], {"domain": RUNTIME}
    tokens, table = (ones(*shape[:2], dtype=np.int32),), ones(9, 16)
    return rng.choice(
        [
            node(rng.choice(["Gelu", "FastGelu", "QuickGelu"]), shape, **own),
            node("ExpandDims", shape, np.int32(rng.randint(-4, 3)), **own),
            node("BiasGelu", shape, [16], **own),
            node("SimplifiedLayerNormalization", shape, [16], axis=-1),
            node("SkipLayerNormalization", shape, shape, [16], [16], **own),
            node("SkipSimplifiedLayerNormalization", shape, shape, [16], **own),
            node("EmbedLayerNormalization", tokens, tokens, table, table, table, [16], [16], tokens, outputs=3, **own),
            node("RotaryEmbedding", shape, ints([0]), ones(9, 4), ones(9, 4), **own),
        ]
    )


def quantized(rng):
    (rows, columns), own, scale, zero = sizes(rng, 2), {"domain": RUNTIME}, np.float32(1), np.uint8(0)
    left, right, steps = (ones(rows, 32, dtype=np.uint8),), ones(32, columns, dtype=np.uint8), (scale, zero)
    image, last = (ones(1, 6, 7, 6, dtype=np.uint8),), rng.randint(0, 1)
    packed = ones(columns, 2, 8, dtype=np.uint8), ones(columns, 2)
    return rng.choice(
        [
            node("MatMulNBits", [2, rows, 32], *packed, K=32, N=columns, bits=4, block_size=16, **own),
            node(
                "GatherBlockQuantized",
                ones(9, 16, dtype=np.uint8),
                (ones(rows, 2, dtype=np.int64),),
                ones(9, 2),
                block_size=16,
                **own,
            ),
            node("DynamicQuantizeMatMul", [2, rows, 32], right, *steps, **own),
            node("MatMulIntegerToFloat", left, right, scale, scale, **own),
            node("MatMulInteger", left, right),
            node("QGemm", left, *steps, right, *steps, None, *steps[: 2 * last], **own),
            node("QLinearMatMul", left, *steps, right, *steps, *steps),
            node(
                rng.choice(["QLinearAdd", "QLinearMul"]),
                left,
                *steps,
                ones(2, 1, 1, dtype=np.uint8),
                *steps,
                *steps,
                **own,
            ),
            node("NhwcMaxPool", image, **window(rng, 2, False), **own),
            node("QLinearSigmoid", left, *steps, *steps, **own),
            node("QLinearConcat", *steps, left, *steps, left, *steps, axis=last, **own),
            node("QLinearGlobalAveragePool", image, *steps, *steps, channels_last=last, **own),
            node("QLinearAveragePool", image, *steps, *steps, channels_last=last, **window(rng, 2, False), **own),
            node(
                "QLinearConv",
                image,
                *steps,
                ones(4, 6, 2, 3, dtype=np.uint8),
                *steps,
                *steps,
                channels_last=last,
                **own,
            ),
            node("ConvInteger", image, ones(4, 6, 2, 3, dtype=np.uint8), strides=[2, 1]),
        ]
    )


def packed_layer(rng):
    (batch, length, hidden), own, scale = sizes(rng, 3), {"domain": RUNTIME}, np.float32(1)
    (direction, count), flipped = rng.choice([("forward", 1), ("bidirectional", 2)]), rng.randint(0, 1)

    def small(*shape):
        return ones(*shape, dtype=np.uint8)

    cell = small(count, 3, 4 * hidden), small(count, hidden, 4 * hidden), *[None] * 5, *(ones(count), small(count)) * 2
    projection = (small(batch, length, 8),), small(8, 24), ones(24), scale, scale, None, None, None
    blocks = {"K": 32, "N": 16, "block_size": 16, "quant_type": 1, "transB": flipped}
    experts, gated = {"k": 2, **own}, {"activation_type": "swiglu", "swiglu_fusion": 1, "expert_weight_bits": 4}
    packed_experts = small(4, 64, 8), ones(4, 64), None, small(4, 16, 16), ones(4, 16)
    return rng.choice(
        [
            node("MatMulBnb4", [length, 32 if flipped else 16], small(256), ones(32), **blocks, **own),
            node("QAttention", *projection, [2, batch, 2, hidden, 4], outputs=2, num_heads=2, unidirectional=1, **own),
            node(
                "DynamicQuantizeLSTM",
                [length, batch, 3],
                *cell,
                outputs=3,
                hidden_size=hidden,
                direction=direction,
                **own,
            ),
            node("MoE", [batch, length, 16], [batch * length, 4], ones(4, 32, 16), None, ones(4, 16, 32), **experts),
            node("QMoE", [length, 16], [length, 4], *packed_experts, **gated, **experts),
        ]
    )


FAMILIES = [
    *(conv, conv_transpose, pool, resize, inexact_resize, cut, pad, rearrangement, selection, counting),
    *(product, recurrent, attention, runtime_layer, quantized, packed_layer),
]


@pytest.mark.parametrize("family", FAMILIES)
def test_shapes_and_types_are_those_of_onnx_runtime(family):
    rng, compared = random.Random(family.__name__), 0
    for _ in range(DRAWS):
        model, fed = family(rng)
        if (outputs := executed(model, fed)) is None:
            continue
        compared += 1
        # A scale that floating point cannot hold gives no exact expression.
        for symbolic in (False,) if family is inexact_resize else (False, True):
            infos, bound = inferred(model, fed, symbolic)
            found = [(bound_shape(info, bound), info.dtype.numpy()) for info in infos]
            assert found == [(array.shape, array.dtype) for array in outputs], (model.graph.node[0], bound)
    assert compared > 0.7 * DRAWS


def test_a_pooling_window_may_overhang_by_less_than_its_stride():
    model, fed = node("MaxPool", [1, 1, 2], kernel_shape=[3], strides=[2])
    assert inferred(model, fed, False)[0][0].shape == executed(model, fed)[0].shape == (1, 1, 1)


def arithmetic(rng):
    """A random computation on the shape of `x`, with every step as an output, and a slice that the last steps set."""
    nodes, vectors = [helper.make_node("Shape", ["x"], ["shape"])], ["shape"]
    constants = {"one": ints([1]), "two": ints([2]), "zero": ints([0]), "pads": ints([1, -1])}

    def add(op_type, *inputs, **attributes):
        nodes.append(helper.make_node(op_type, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(array):
        constants[name := f"c{len(constants)}"] = array
        return name

    def scaled(vector):
        factor = constant(np.float32(rng.choice([0.5, 1.5, 3])))
        result = add(rng.choice(["Mul", "Div"]), add("Cast", vector, to=1), factor)
        return add("Cast", add(rng.choice(["Floor", "Ceil", "Identity"]), result), to=7)

    steps = [
        lambda a, b: add(rng.choice(["Add", "Sub", "Mul", "Min", "Max"]), a, b),
        lambda a, _: add(rng.choice(["Sub", "Div", "Mod"]), a, constant(ints(sizes(rng, 3, 2, 5)))),
        lambda a, _: add("Gather", a, constant(ints(sizes(rng, 3, -3, 2)))),
        lambda a, b: add(
            "Slice", add("Concat", a, b, axis=0), constant(ints([-2])), "one", "zero", constant(ints([-1]))
        ),
        lambda a, b: add("Where", add("Equal", "shape", constant(ints([-1, -1, -1]))), a, b),
        lambda a, _: add("Expand", add(rng.choice(["ReduceSum", "ReduceMax"]), a), constant(ints([3]))),
        lambda a, _: add("Pad", a, "pads"),
        lambda a, b: add("ScatterND", a, constant(ints([[1]])), add("Gather", b, "two")),
        lambda a, _: scaled(a),
    ]
    vectors += (rng.choice(steps)(vectors[-1], rng.choice(vectors)) for _ in range(3))
    sliced = add("Slice", "x", vectors[-1], vectors[-2])
    fed = {"x": ones(*sizes(rng, 3, 1, 9))}
    return model_of(nodes, fed, [*vectors, sliced], constants), fed


@pytest.mark.parametrize("symbolic", [False, True])
def test_values_carried_as_shapes_are_those_of_onnx_runtime(symbolic):
    rng = random.Random(0)
    for _ in range(DRAWS // 2 if symbolic else DRAWS):
        model, fed = arithmetic(rng)
        *vectors, sliced = executed(model, fed)
        (*infos, last), bound = inferred(model, fed, symbolic)
        for info, vector in zip(infos, vectors, strict=True):
            assert bound_shape(TensorInfo(None, info.value.tolist()), bound) == tuple(vector), model.graph.node
        assert bound_shape(last, bound) == sliced.shape, model.graph.node
