"""Seeded graphs with views, fan-out, casts, branches and loops, and weights for models that have none."""

import random
from math import prod

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

SHAPES = ((4, 6), (6, 4), (24, 1), (1, 24))


def runtime_session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def with_random_weights(path):
    model, rng = onnx.load(path, load_external_data=False), np.random.default_rng(0)

    def fill(graph):
        for tensor in graph.initializer:
            fill_tensor(tensor)
        for attribute in (attribute for node in graph.node for attribute in node.attribute):
            fill_tensor(attribute.t)
            fill(attribute.g)

    def fill_tensor(tensor):
        if tensor.data_location == TensorProto.EXTERNAL:
            shape, dtype = tuple(tensor.dims), helper.tensor_dtype_to_np_dtype(tensor.data_type)
            if len(shape) > 1:
                content = rng.standard_normal(shape, np.float32) * (shape[0] / prod(shape)) ** 0.5
            else:
                content = rng.uniform(0.1, 0.5, shape)
            tensor.CopyFrom(numpy_helper.from_array(content.astype(dtype), tensor.name))

    fill(model.graph)
    return model


def _tensor(name, shape=None, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


class RandomGraph:
    """Reads `x`, `u` and the conditions `c0` to `c2`."""

    def __init__(self, seed):
        self.rng, self.count, self.shapes, self.weights = random.Random(seed), 0, {"x": (4, 6), "u": (4, 6)}, []
        nodes, seen = self.block(["x", "u"], self.rng.randint(8, 18), 0)
        outputs = list(dict.fromkeys([seen[-1], *self.rng.sample(seen[2:], 2)]))
        inputs = [
            _tensor("x", (4, 6)),
            _tensor("u", (4, 6)),
            *(_tensor(f"c{n}", (), TensorProto.BOOL) for n in range(3)),
        ]
        graph = helper.make_graph(nodes, "random", inputs, [_tensor(name) for name in outputs], self.weights)
        self.model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)

    def name(self, shape=None):
        self.count += 1
        self.shapes[f"t{self.count}"] = shape
        return f"t{self.count}"

    def stored(self, content):
        self.weights.append(numpy_helper.from_array(np.asarray(content), self.name(np.shape(content))))
        return self.weights[-1].name

    def noise(self, *shape):
        return self.stored(np.random.default_rng(self.count).uniform(-0.5, 0.5, shape).astype(np.float32))

    def block(self, outer, length, depth):
        nodes, seen, rng = [], list(outer), self.rng

        def op(op_type, *inputs, shape=None, **attributes):
            made = self.name(shape or self.shapes[inputs[0]])
            nodes.append(helper.make_node(op_type, inputs, [made], **attributes))
            return made

        def pick(shape=None):
            name = rng.choice(seen[-3:] if rng.random() < 0.75 else seen)
            return name if shape in (None, self.shapes[name]) else op("Reshape", name, self.stored(shape), shape=shape)

        for _ in range(length):
            first = pick()
            shape = rows, columns = self.shapes[first]
            match rng.randrange(13 if depth < 2 else 10):
                case 0 | 1:
                    made = op(rng.choice(("Relu", "Tanh", "Neg", "Sigmoid", "Softmax")), first)
                case 2 | 3:
                    made = op(rng.choice(("Add", "Sub", "Max")), first, pick(shape))
                case 4:
                    made = op(rng.choice(("Identity", "Dropout")), pick(rng.choice(SHAPES)))
                case 5:
                    made = op("Transpose", first, shape=(columns, rows))
                case 6:
                    made = op("MatMul", first, self.noise(columns, columns))
                case 7:
                    wide = op("Cast", first, to=rng.choice((TensorProto.DOUBLE, TensorProto.FLOAT)))
                    made = op("Cast", op("Abs", wide), to=TensorProto.FLOAT)
                case 8:
                    mean = op("ReduceMean", first, self.stored([1]), shape=(rows, 1))
                    is_above = op("Greater", pick(shape), self.noise(1))
                    made = op("Where", is_above, op("Sub", mean, first, shape=shape), first)
                case 9:
                    halves = [self.name(shape), self.name(shape)]
                    nodes.append(
                        helper.make_node("Split", [op("Concat", first, pick(shape), axis=0)], halves, num_outputs=2)
                    )
                    seen.append(halves[0])
                    made = halves[1]
                case 10 | 11:
                    results = [self.name(shape) for _ in range(rng.randint(1, 2))]
                    arms = {f"{arm}_branch": self.body(seen, [], results, depth) for arm in ("then", "else")}
                    nodes.append(helper.make_node("If", [f"c{rng.randrange(3)}"], results, **arms))
                    seen += results[:-1]
                    made = results[-1]
                case _:
                    made, given = self.name(shape), [self.name(), self.name(), self.name(shape)]
                    body = self.body([*seen, given[2]], given, [made], depth)
                    nodes.append(helper.make_node("Loop", [self.stored(3), "", first], [made], body=body))
            seen.append(made)
        return nodes, seen

    def body(self, outer, given, like, depth):
        nodes, seen = self.block(outer, self.rng.randint(0, 4), depth + 1)
        inputs, outputs = [], []
        if given:
            inputs = [_tensor(given[0], (), TensorProto.INT64), _tensor(given[1], (), TensorProto.BOOL)]
            inputs.append(_tensor(given[2], self.shapes[given[2]]))
            outputs.append(_tensor(self.name(), (), TensorProto.BOOL))
            nodes.append(helper.make_node("Identity", [given[1]], [outputs[0].name]))
        for shape in (self.shapes[name] for name in like):
            source = self.noise(*shape) if self.rng.random() < 0.1 else self.rng.choice(seen[-3:])
            outputs.append(_tensor(self.name(shape), shape))
            nodes.append(helper.make_node("Reshape", [source, self.stored(shape)], [outputs[-1].name]))
        return helper.make_graph(nodes, f"body{self.name()}", inputs, outputs)
