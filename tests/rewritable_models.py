"""Seeded random graphs, thick with what the patterns match and with near misses, and their outputs in ONNX Runtime."""

import random
from itertools import count
from math import prod

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


def outputs_of(model, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    # The oracle must not apply the same rewrites.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))


def assert_same_outputs(model, rewritten, feeds):
    expected, found = outputs_of(model, feeds), outputs_of(rewritten, feeds)
    assert list(found) == list(expected)
    for name, array in expected.items():
        assert (found[name].shape, found[name].dtype) == (array.shape, array.dtype)
        np.testing.assert_allclose(found[name], array, rtol=1e-4, atol=1e-5 * max(1, np.abs(array).max(initial=0)))


def _declared(name, shape=None, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


class RandomGraph:
    """A tensor is a pair of a name and a shape. Some nodes have no name, some results are dead, some read twice."""

    def __init__(self, seed, steps=14):
        self.random, self.numbers, self.serial = random.Random(seed), np.random.default_rng(seed), count()
        self.opset = self.random.choice((11, 13, 15, 18, 21))
        self.nodes, self.weights = [], []
        shape = (2, 4, 5, 6)
        made = self._block([("x", shape)], steps, depth=0)
        outputs = dict([*self.random.sample(made, 2), made[-1]])
        inputs = [_declared("x", shape), _declared("go", [], TensorProto.BOOL)]
        graph = helper.make_graph(self.nodes, "random", inputs, [_declared(*each) for each in outputs.items()])
        graph.initializer.extend(self.weights)
        self.model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)
        self.feeds = [{"x": self._floats(shape), "go": np.array(go)} for go in (True, False)]

    def _block(self, visible, steps, depth):
        made = []
        for _ in range(steps):
            pool = visible + made
            source = pool[-1] if self.random.random() < 0.8 else self.random.choice(pool)
            kinds = [self._copy, self._transposes, self._reshapes, self._product, self._scale, self._like]
            kinds += [self._conv] * 3 if len(source[1]) in (3, 4) and prod(source[1]) < 2000 else []
            kinds += [lambda each: self._if(each, depth), lambda each: self._loop(each, depth)] if depth < 2 else []
            made += self.random.choice(kinds)(source)
        return made

    def _node(self, op_type, *inputs, **attributes):
        number = next(self.serial)
        name = f"n{number}" if self.random.random() < 0.7 else None
        self.nodes.append(helper.make_node(op_type, inputs, [f"v{number}"], name, **attributes))
        return f"v{number}"

    def _floats(self, shape, low=-1):
        return np.asarray(self.numbers.uniform(low, 1, shape), np.float32)

    def _constant(self, array):
        array = np.asarray(array, np.int64) if isinstance(array, list | tuple | int) else array
        if self.random.random() < 0.25:
            return self._node("Constant", value=numpy_helper.from_array(array))
        self.weights.append(numpy_helper.from_array(array, f"w{next(self.serial)}"))
        return self._node("Identity", self.weights[-1].name) if self.random.random() < 0.1 else self.weights[-1].name

    def _copy(self, source):
        name, shape = source
        op_type, inputs, attributes = self.random.choice(
            [
                ("Identity", [], {}),
                ("Dropout", [], {}),
                ("Relu", [], {}),
                ("Cast", [], {"to": TensorProto.FLOAT}),
                ("Concat", [], {"axis": 0}),
                ("Expand", [shape], {}),
                ("Pad", [[0] * 2 * len(shape)], {}),
            ]
        )
        return [(self._node(op_type, name, *map(self._constant, inputs), **attributes), shape)]

    def _transposes(self, source):
        made = []
        for _ in range(self.random.randint(1, 3)):
            name, shape = source
            perm = self.random.choice([None, self.random.sample(range(len(shape)), len(shape))])
            source = self._node("Transpose", name, perm=perm), tuple(shape[i] for i in perm) if perm else shape[::-1]
            made.append(source)
        return made

    def _reshapes(self, source):
        made = []
        for _ in range(self.random.randint(1, 3)):
            name, shape = source
            axis = self.random.randint(1, len(shape))
            flat = prod(shape[:axis]), prod(shape[axis:])
            if self.random.random() < 0.3:
                source = self._node("Flatten", name, axis=axis), flat
            else:
                target = self.random.choice([flat, (-1, 1, flat[1]), (0, -1), (0, 1, -1, 1), (1, flat[0], -1, 1)])
                result = np.empty(shape).reshape([shape[0] if size == 0 else size for size in target]).shape
                source = self._node("Reshape", name, self._constant(target)), result
            made.append(source)
        return made

    def _product(self, source):
        name, shape = source
        columns = self.random.choice((3, 3, 1200 // shape[-1] + 1)) if prod(shape[:-1]) < 30 else 2
        if self.random.random() < 0.5:
            weights = self._node("Transpose", self._constant(self._floats((columns, shape[-1])) / shape[-1]))
        else:
            weights = self._constant(self._floats((shape[-1], columns)) / shape[-1])
        result = (*shape[:-1], columns)
        product = self._node("MatMul", name, weights)
        bias_shape = self.random.choice([(), (columns,), (1, columns), (shape[-2], 1), result, (1, *result)[-4:]])
        operands = self.random.sample([product, self._constant(self._floats(bias_shape))], 2)
        return [(product, result), (self._node("Add", *operands), np.broadcast_shapes(result, bias_shape))]

    def _scale(self, source):
        name, shape = source
        root = self._node("Sqrt", self._constant(self._floats(shape[-1:], 0.1)))
        return [(self._node("Mul", name, self._node("Sub", root, self._constant(self._floats(())))), shape)]

    def _like(self, source):
        name, shape = source
        first = self._node("Gather", self._node("Shape", name), self._constant([0]))
        target = self._node("Concat", self._constant([-1]), first, axis=0)
        return [(self._node("Reshape", name, target), (prod(shape[1:]), shape[0]))]

    def _conv(self, source):
        (name, shape), choice, made = source, self.random.choice, []
        axes = len(shape) - 2
        if self.random.random() < 0.6:
            pads = [
                size for _ in range(2) for size in (0, choice((0, 0, 0, 0, 1)), *(choice((0, 1, 2)) for _ in shape[2:]))
            ]
            filler = choice([[], [], [np.float32(0)], [np.float32(0.5)]])
            mode = choice(("constant",) * 4 + ("edge",))
            name = self._node("Pad", name, self._constant(pads), *map(self._constant, filler), mode=mode)
            shape = tuple(size + pads[axis] + pads[len(shape) + axis] for axis, size in enumerate(shape))
            made.append((name, shape))
        groups, kernel = choice((1, 2)) if shape[1] % 2 == 0 else 1, [choice((1, min(2, size))) for size in shape[2:]]
        channels, sizes = 2 * groups, [size - taps + 1 for size, taps in zip(shape[2:], kernel, strict=True)]
        op_type, filters, attributes = "Conv", (channels, shape[1] // groups, *kernel), {}
        match choice(("plain", "pads", "VALID", "SAME_UPPER", "transposed")):
            case "pads":
                attributes, sizes = {"pads": [1] * axes + [0] * axes}, [size + 1 for size in sizes]
            case "VALID":
                attributes = {"auto_pad": "VALID"}
            case "SAME_UPPER":
                attributes, sizes = {"auto_pad": "SAME_UPPER"}, shape[2:]
            case "transposed":
                op_type, filters = "ConvTranspose", (shape[1], 2, *kernel)
                sizes = [size + taps - 1 for size, taps in zip(shape[2:], kernel, strict=True)]
        inputs = [self._floats(filters) / shape[1], *choice([[], [self._floats((channels,))]])]
        name = self._node(op_type, name, *map(self._constant, inputs), group=groups, **attributes)
        made.append((name, shape := (shape[0], channels, *sizes)))
        for _ in range(choice((0, 1, 1, 2))):
            vectors = [self._constant(self._floats((channels,), low)) for low in (-1, -1, -1, 0.3)]
            name = self._node("BatchNormalization", name, *vectors, epsilon=choice((None, 0.1)))
            made.append((name, shape))
        return made

    def _body(self, source, depth):
        """Nodes that end in a tensor of the shape of `source`, their weights, and that tensor's name."""
        around, self.nodes, self.weights = (self.nodes, self.weights), [], []
        name = source[0]
        if made := self._block([source], self.random.randint(0, 3), depth + 1):
            name = self._node("Add", name, self._node("ReduceMean", made[-1][0], keepdims=0))
        result = self._node("Identity", name)
        own, (self.nodes, self.weights) = (self.nodes, self.weights), around
        return *own, result

    def _if(self, source, depth):
        arms = {}
        for arm in ("then_branch", "else_branch"):
            nodes, weights, result = self._body(source, depth)
            arms[arm] = helper.make_graph(nodes, arm, [], [_declared(result)], weights)
        return [(self._node("If", "go", **arms), source[1])]

    def _loop(self, source, depth):
        step, on, state, more = (f"{name}{next(self.serial)}" for name in ("step", "on", "state", "more"))
        nodes, weights, result = self._body((state, source[1]), depth)
        inputs = [
            _declared(step, [], TensorProto.INT64),
            _declared(on, [], TensorProto.BOOL),
            _declared(state, source[1]),
        ]
        outputs = [_declared(more, [], TensorProto.BOOL), _declared(result)]
        body = helper.make_graph([*nodes, helper.make_node("Identity", [on], [more])], "body", inputs, outputs, weights)
        return [(self._node("Loop", self._constant(2), "", source[0], body=body), source[1])]
