"""Random nests of If and Loop, whose last output counts the MACs that were really executed."""

import random

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

WIDTH = 4
_ROWS = ["batch", WIDTH]


def _float(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


class Nest:
    """Each If has an input of its own as its condition. Sibling subgraphs use the same names."""

    def __init__(self, seed, most_ifs=5, loops=False):
        self.random, self.most_ifs, self.loops, self.ifs = random.Random(seed), most_ifs, loops, []
        nodes, weights, (y, count) = self._block(["x"], "zero", "", 0)
        weights.append(numpy_helper.from_array(np.float32(0), "zero"))
        conditions = [helper.make_tensor_value_info(f"go_{name}", TensorProto.BOOL, []) for name in self.ifs]
        graph = helper.make_graph(
            nodes, "nest", [_float("x", _ROWS), *conditions], [_float(y, _ROWS), _float(count, [])], weights
        )
        self.model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)

    def _block(self, visible, count, prefix, depth):
        nodes, weights, visible = [], [], list(visible)
        for step in range(self.random.randint(2, 4) if depth == 0 else self.random.randint(0, 3)):
            name, draw = f"{prefix}{step}", self.random.random()
            outputs = [f"y{name}", f"n{name}"]
            if draw < 0.55 and len(self.ifs) < self.most_ifs and depth < 3:
                nodes.append(self._if(visible, count, name, depth, outputs))
            elif draw < 0.75 and self.loops and depth < 3:
                weights.append(numpy_helper.from_array(np.int64(self.random.randint(0, 3)), f"trips{name}"))
                nodes.append(self._loop(visible, count, name, depth, outputs))
            else:
                self._products(visible, count, name, nodes, weights)
            visible.append(outputs[0])
            count = outputs[1]
        results = [f"y{prefix}out", f"n{prefix}out"]
        nodes += [helper.make_node("Identity", [a], [b]) for a, b in zip((visible[-1], count), results, strict=True)]
        return nodes, weights, results

    def _products(self, visible, count, name, nodes, weights):
        inner = self.random.randint(1, 9)
        numbers = np.random.default_rng(self.random.randrange(2**32))
        for key, shape in ((f"u{name}", (WIDTH, inner)), (f"v{name}", (inner, WIDTH))):
            weights.append(numpy_helper.from_array(numbers.uniform(-0.5, 0.5, shape).astype(np.float32), key))
        weights.append(numpy_helper.from_array(np.float32(2 * WIDTH * inner), f"macs{name}"))
        nodes += [
            helper.make_node("MatMul", [self.random.choice(visible), f"u{name}"], [f"h{name}"], f"up{name}"),
            helper.make_node("MatMul", [f"h{name}", f"v{name}"], [f"p{name}"]),
            # So that an output depends on every product: a dead one is not costed.
            helper.make_node("Add", [f"p{name}", visible[-1]], [f"y{name}"]),
            helper.make_node("Add", [count, f"macs{name}"], [f"n{name}"]),
        ]

    def _if(self, visible, count, name, depth, outputs):
        if_name = f"if{len(self.ifs)}"
        self.ifs.append(if_name)
        arms = {}
        for arm in ("then_branch", "else_branch"):
            nodes, weights, (y, total) = self._block(visible, count, f"{name}_", depth + 1)
            arms[arm] = helper.make_graph(nodes, arm, [], [_float(y, None), _float(total, [])], weights)
        return helper.make_node("If", [f"go_{if_name}"], outputs, if_name, **arms)

    def _loop(self, visible, count, name, depth, outputs):
        nodes, weights, (y, total) = self._block([*visible, f"state{name}"], f"sum{name}", f"{name}_", depth + 1)
        nodes.append(helper.make_node("Identity", [f"on{name}"], [f"more{name}"]))
        inputs = [helper.make_tensor_value_info(f"i{name}", TensorProto.INT64, [])]
        inputs += [helper.make_tensor_value_info(f"on{name}", TensorProto.BOOL, [])]
        inputs += [_float(f"state{name}", _ROWS), _float(f"sum{name}", [])]
        results = [helper.make_tensor_value_info(f"more{name}", TensorProto.BOOL, []), _float(y, _ROWS)]
        body = helper.make_graph(nodes, "body", inputs, [*results, _float(total, [])], weights)
        return helper.make_node("Loop", [f"trips{name}", "", visible[-1], count], outputs, body=body)

    def execute(self, runtime, choices):
        feeds = {f"go_{name}": np.array(choice) for name, choice in zip(self.ifs, choices, strict=True)}
        return runtime.run(None, feeds | {"x": np.linspace(-1, 1, WIDTH, dtype=np.float32)[None]})


def runtime_for(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)
