"""Seeded small float models with real weights, and chips so small that their layers are worth fusing."""

import random
from math import prod

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 23
HIDDEN = -1e9
_FLOWS = {"I1": ("tl", "fh"), "I2": ("tl", "fh"), "O": ("tl", "fh", "fl", "th")}


class Net:
    """Collects nodes. A node `conv3` writes the tensor `conv3_out`, whose shape is in `shapes`."""

    def __init__(self, seed):
        self.rng, self._values = random.Random(seed), np.random.default_rng(seed)
        self.shapes, self._nodes, self._inputs, self._constants = {}, [], [], []

    def input(self, *shape):
        name = f"x{len(self._inputs)}"
        self._inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        self.shapes[name] = shape
        return name

    def constant(self, values):
        name = f"w{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values), name))
        self.shapes[name] = np.shape(values)
        return name

    def weights(self, *shape, fan_in=1):
        return self.constant((self._values.normal(size=shape) / fan_in**0.5).astype(np.float32))

    def node(self, op, *inputs, **attributes):
        name = f"{op.lower()}{len(self._nodes)}"
        output = f"{name}_out"
        self._nodes.append(helper.make_node(op, inputs, [output], name, **attributes))
        (found,) = onnx.shape_inference.infer_shapes(self._model([output]), strict_mode=True).graph.output
        self.shapes[output] = tuple(dim.dim_value for dim in found.type.tensor_type.shape.dim)
        return output

    def model(self, *outputs):
        return self._model(dict.fromkeys(outputs))

    def _model(self, outputs):
        infos = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, self.shapes.get(name)) for name in outputs]
        graph = helper.make_graph(self._nodes, "net", self._inputs, infos, self._constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", OPSET)])

    def conv(self, x, filters, kernel=1, group=1, **attributes):
        channels, rank = self.shapes[x][1] // group, len(self.shapes[x]) - 2
        kernel = [kernel] * rank if isinstance(kernel, int) else kernel
        weights = self.weights(filters, channels, *kernel, fan_in=channels * prod(kernel))
        bias = [self.weights(filters)] if self.rng.random() < 0.3 else []
        return self.node("Conv", x, weights, *bias, group=group, **attributes)

    def same_conv(self, x, filters, kernel=3, stride=1, dilation=1, group=1):
        rank, pad = len(self.shapes[x]) - 2, dilation * (kernel // 2)
        sizes = {"strides": [stride] * rank, "dilations": [dilation] * rank, "pads": [pad] * 2 * rank}
        return self.conv(x, filters, kernel, group, **sizes)

    def linear(self, x, width):
        y = self.node("MatMul", x, self.weights(self.shapes[x][-1], width, fan_in=self.shapes[x][-1]))
        return self.node("Add", y, self.weights(width)) if self.rng.random() < 0.25 else y

    def activation(self, x):
        op = self.rng.choice(["Relu", "Relu", "Tanh", "Sigmoid", None])
        return self.node(op, x) if op else x

    def norm(self, x):
        op = self.rng.choice(["LayerNormalization", "RMSNormalization"])
        return self.node(op, x, self.weights(self.shapes[x][-1]), axis=-1)

    def reshape(self, x, *shape):
        return self.node("Reshape", x, self.constant(np.array(shape, np.int64)))


def convolutions(seed, blocks=None):
    """A chain of `blocks` convolutions, poolings and blocks with branches, in 1D or 2D."""
    net = Net(seed)
    rng = net.rng
    image = [rng.randint(40, 90)] if rng.random() < 0.2 else [rng.randint(12, 26), rng.randint(10, 24)]
    x, outputs = net.input(rng.choice([1, 1, 1, 2, 3]), rng.choice([2, 3, 4, 8]), *image), []
    kinds = [_any_conv] * 5 + [_pooling, _pooling, _residual, _residual, _joined, _inverted_residual, _upsampled]
    for number in range(blocks or rng.randint(2, 4)):
        x = (rng.choice(kinds) if number else rng.choice([_any_conv, _residual, _inverted_residual]))(net, x)
        outputs += [x] * (rng.random() < 0.08)
    return net.model(*outputs, x)


def _window(net, x, *, is_pooling=False):
    """A kernel that fits, with its attributes."""
    rng, image = net.rng, net.shapes[x][2:]
    kernel = [rng.choice([2, 3] if is_pooling else [1, 2, 3, 3, 3, 5]) if size > 4 else 1 for size in image]
    strides = [rng.choice([1, 2, 2] if is_pooling else [1, 1, 1, 2, 2, 3]) if size > 9 else 1 for size in image]
    dilations = [rng.choice([1, 1, 2]) if size > 10 and not is_pooling else 1 for size in image]
    reach = [dilation * (taps - 1) for taps, dilation in zip(kernel, dilations, strict=True)]
    padding = rng.choice(["even", "even", "none", "causal", "any", "SAME_UPPER", "SAME_LOWER"])
    if padding.startswith("SAME") and all(map(int.__ge__, kernel, strides)):
        return kernel, {"strides": strides, "auto_pad": padding}
    pads = {
        "none": [0] * 2 * len(image),
        "causal": reach + [0] * len(image),
        "any": [rng.randint(0, each) for each in reach * 2],
    }.get(padding, [each // 2 for each in reach * 2])
    return kernel, {"strides": strides, "pads": pads} | ({} if is_pooling else {"dilations": dilations})


def _any_conv(net, x):
    channels, (kernel, attributes) = net.shapes[x][1], _window(net, x)
    group = net.rng.choice([1, 1, 1, channels, 2 - channels % 2])
    filters = group * net.rng.choice([1, 1, 2]) if group == channels else net.rng.choice([4, 6, 8, 12])
    return net.activation(net.conv(x, filters, kernel, group, **attributes))


def _pooling(net, x):
    kernel, attributes = _window(net, x, is_pooling=True)
    return net.node(net.rng.choice(["MaxPool", "AveragePool"]), x, kernel_shape=kernel, **attributes)


def _residual(net, x):
    rng, has_projection = net.rng, net.rng.random() < 0.5
    filters, stride = (rng.choice([4, 8]), rng.choice([1, 2])) if has_projection else (net.shapes[x][1], 1)
    is_early = rng.random() < 0.5
    skip = net.same_conv(x, filters, 1, stride) if has_projection and is_early else x
    y = net.activation(net.same_conv(x, rng.choice([4, 8]), 3, stride))
    y = net.same_conv(y, filters, rng.choice([1, 3, 3]), dilation=rng.choice([1, 1, 2]))
    skip = net.same_conv(x, filters, 1, stride) if has_projection and not is_early else skip
    return net.activation(net.node("Add", y, skip))


def _joined(net, x):
    rng = net.rng
    branches = [net.activation(net.same_conv(x, rng.choice([2, 4]), kernel)) for kernel in rng.sample([1, 3, 5], 2)]
    joined = net.node("Concat", *branches, *[x] * (rng.random() < 0.3), axis=1)
    return net.same_conv(joined, rng.choice([4, 8]), rng.choice([1, 3]))


def _inverted_residual(net, x):
    channels, stride = net.shapes[x][1], net.rng.choice([1, 1, 2])
    wide = min(channels * net.rng.choice([3, 4, 6]), 36)
    y = net.activation(net.conv(x, wide))
    y = net.conv(net.activation(net.same_conv(y, wide, 3, stride, group=wide)), channels)
    return net.node("Add", x, y) if stride == 1 else y


def _upsampled(net, x):
    _, channels, *image = net.shapes[x]
    if prod(image) > 300:
        return _any_conv(net, x)
    kernel, stride, pad = net.rng.choice([(2, 2, 0), (2, 2, 0), (4, 2, 1), (3, 1, 1), (3, 2, 1), (4, 2, 0)])
    weights = net.weights(channels, 4, *[kernel] * len(image), fan_in=channels * kernel)
    y = net.node("ConvTranspose", x, weights, strides=[stride] * len(image), pads=[pad] * 2 * len(image))
    return net.same_conv(net.activation(y), 4, net.rng.choice([1, 3]))


def products(seed, layers=None):
    """A chain of matrix products."""
    net = Net(seed)
    rng = net.rng
    x = net.input(*rng.choice([(), (), (2,), (3,)]), rng.randint(20, 70), rng.choice([8, 12, 16]))
    for _ in range(layers or rng.randint(2, 4)):
        x = net.activation(net.linear(x, rng.choice([8, 12, 20, 32, 50, 64])))
    return net.model(x)


def feed_forward(seed):
    """A transformer's feed-forward block, which may have a norm, a gate and a residual."""
    net = Net(seed)
    rng = net.rng
    width, hidden = rng.choice([8, 12, 16]), rng.choice([32, 44, 64, 96])
    x = net.input(rng.choice([1, 1, 2]), rng.randint(20, 64), width)
    normed = net.norm(x) if rng.random() < 0.7 else x
    y = net.linear(normed, hidden)
    y = net.node("Mul", y, net.node("Sigmoid", y)) if rng.random() < 0.5 else net.activation(y)
    y = net.node("Mul", y, net.linear(normed, hidden)) if rng.random() < 0.6 else y
    y = net.linear(y, width)
    y = net.node("Add", x, y) if rng.random() < 0.7 else y
    return net.model(net.norm(y) if rng.random() < 0.3 else y)


def attention(seed, *, as_operator=None):
    """Attention in pieces or as one operator. It may have projections, grouped heads, a causal mask or a window."""
    net = Net(seed)
    rng = net.rng
    as_operator = rng.random() < 0.5 if as_operator is None else as_operator
    batch, shared, group = rng.choice([1, 1, 2]), rng.choice([1, 2, 3]), rng.choice([1, 1, 2])
    size, length, mask = rng.choice([4, 8]), rng.randint(24, 56), rng.choice([None, "causal", "causal", "window"])
    counts, is_projected = (shared * group, shared, shared), rng.random() < 0.5
    if is_projected:
        x = net.input(batch, length, rng.choice([8, 16]))
        split = [net.reshape(net.linear(x, count * size), batch, length, count, size) for count in counts]
        heads = [net.node("Transpose", each, perm=[0, 2, 1, 3]) for each in split]
    else:
        lengths = length, *[length if mask else rng.randint(24, 56)] * 2
        heads = [net.input(batch, count, own, size) for count, own in zip(counts, lengths, strict=True)]
    behind = np.subtract.outer(np.arange(length), np.arange(length))
    is_seen = (behind >= 0) & (behind <= (rng.randint(3, 16) if mask == "window" else length))
    added = np.where(is_seen, 0, HIDDEN).astype(np.float32)
    if not as_operator:
        y = _attention_in_pieces(net, *heads, net.constant(added) if mask else None)
    elif mask == "causal" and rng.random() < 0.7:
        y = net.node("Attention", *heads, is_causal=1)
    else:
        y = net.node("Attention", *heads, *([net.constant(added)] if mask else []))
    if is_projected:
        y = net.reshape(net.node("Transpose", y, perm=[0, 2, 1, 3]), batch, length, counts[0] * size)
        y = net.linear(y, net.shapes[x][-1])
        y = net.node("Add", x, y) if rng.random() < 0.5 else y
    return net.model(y)


def _attention_in_pieces(net, query, key, value, mask):
    shape, (batch, shared, keys, size) = net.shapes[query], net.shapes[key]
    if shape[1] > shared:
        query = net.reshape(query, batch, shared, shape[1] // shared, *shape[2:])
        key, value = (net.reshape(each, batch, shared, 1, keys, size) for each in (key, value))
    *outer, rows, columns = range(len(net.shapes[key]))
    scores = net.node("MatMul", query, net.node("Transpose", key, perm=[*outer, columns, rows]))
    scores = net.node("Mul", scores, net.constant(np.float32(size**-0.5))) if net.rng.random() < 0.7 else scores
    scores = net.node("Add", scores, mask) if mask else scores
    y = net.node("MatMul", net.node("Softmax", scores, axis=-1), value)
    return net.reshape(y, *shape) if shape[1] > shared else y


FAMILIES = (convolutions, attention, convolutions, feed_forward, convolutions, attention, products)


def any_model(seed):
    return FAMILIES[seed % len(FAMILIES)](seed)


def chip(buffer_bytes=2048, *, outer_bytes=0, weight_bytes=0, vector_lanes=0, dram_bits=16, registers=True, **keys):
    """A 4x4 array under a `buffer`, and a `dram` with one port of `dram_bits`.

    `outer_bytes` adds a second buffer for activations, and `weight_bytes` gives the weights a memory of their own.
    """
    memories = {}
    if registers:
        memories["weight_register"] = _memory(4, 0.02, 8, ["I2"], served=[])
        memories["accumulator"] = _memory(32, 0.05, 64, ["O"], served=["D2"])
    if weight_bytes:
        memories["weights"] = _memory(weight_bytes, 4, 128, ["I2"])
    memories["buffer"] = _memory(buffer_bytes, 4, 256, ["I1", "O"] if weight_bytes else ["I1", "I2", "O"])
    if outer_bytes:
        memories["outer"] = _memory(outer_bytes, 8, 64, ["I1", "O"])
    memories["dram"] = _memory(2**27, 10 * dram_bits, dram_bits, ["I1", "I2", "O"], is_top=True)
    array = {"dimensions": ["D1", "D2"], "sizes": [4, 4], "unit_energy": 0.3, "input_precision": [8, 8]}
    unit = {"vector_unit": {"lanes": vector_lanes, "unit_energy": 0.4}} if vector_lanes else {}
    return {"name": "chip", "memories": memories, "operational_array": array, **unit, **keys}


def any_chip(seed):
    rng = random.Random(f"chip {seed}")
    return chip(
        rng.choice([1024, 2048, 3072, 6144]),
        outer_bytes=rng.choice([0, 0, 2048, 4096]),
        weight_bytes=rng.choice([0, 0, 512, 2048]),
        vector_lanes=rng.choice([0, 4, 16]),
        dram_bits=rng.choice([8, 16, 128]),
        registers=rng.random() < 0.7,
    )


def _memory(size_bytes, cost, width, operands, served=("D1", "D2"), *, is_top=False):
    flows = [(operand, way) for operand in operands for way in _FLOWS[operand] if not is_top or way in ("tl", "fl")]
    kinds = {"read_write": _FLOWS["O"]} if is_top else {"read": ("tl", "th"), "write": ("fh", "fl")}
    ports = [
        {"name": kind, "type": kind, "bandwidth_min": 8, "bandwidth_max": width}
        | {"allocation": [f"{operand}, {way}" for operand, way in flows if way in ways]}
        for kind, ways in kinds.items()
    ]
    costs = {"size": 8 * size_bytes, "r_cost": cost, "w_cost": cost}
    return costs | {"operands": operands, "served_dimensions": list(served), "ports": ports}
