"""ONNX's reference evaluator for one node, which is restated where that evaluator departs from the specification."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

_SOFTMAX_ON_ONE_AXIS = 13
_BATCH_NORM_STATES_TRAINING = 14
_OLDEST_DEQUANTIZE_KERNEL = 19


def evaluator_for(node: onnx.NodeProto, opsets: Mapping[str, int], new_ops: Sequence[Any] = ()) -> ReferenceEvaluator:
    """A node with a kernel in `new_ops` stays as it is."""
    nodes, versions = [node], dict(opsets)
    has_kernel = any((kernel.op_domain, kernel.__name__) == (node.domain, node.op_type) for kernel in new_ops)
    if not node.domain and not has_kernel:
        nodes, versions[""] = _restated(node, opsets.get("", 0))
    # Given a bare node, it applies the newest opset. With no inputs declared, it takes their types from the data.
    graph = onnx.GraphProto(node=nodes, output=[onnx.ValueInfoProto(name=name) for name in node.output if name])
    return ReferenceEvaluator(graph, opsets=versions, new_ops=list(new_ops))


def _restated(node: onnx.NodeProto, opset: int) -> tuple[list[onnx.NodeProto], int]:
    if node.op_type in ("Softmax", "LogSoftmax", "Hardmax") and opset < _SOFTMAX_ON_ONE_AXIS:
        return _over_trailing_axes(node), 14
    if node.op_type == "BatchNormalization" and len(node.output) == 1 and opset < _BATCH_NORM_STATES_TRAINING:
        # The older kernels take the default `momentum` for a sign of training.
        kept = [attribute for attribute in node.attribute if attribute.name == "epsilon"]
        return [onnx.NodeProto(op_type=node.op_type, input=node.input, output=node.output, attribute=kept)], 15
    if node.op_type == "Scatter":
        renamed = onnx.NodeProto(
            op_type="ScatterElements", input=node.input, output=node.output, attribute=node.attribute
        )
        return [renamed], 11
    if node.op_type == "DequantizeLinear":
        return [node], max(opset, _OLDEST_DEQUANTIZE_KERNEL)
    return [node], opset


def _over_trailing_axes(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """These operators once took all axes from `axis` on as one, and by default from the second."""
    axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 1)
    shape, rows, result = (f"{node.input[0]}/{part}" for part in ("shape", "rows", "result"))
    return [
        helper.make_node("Shape", node.input, [shape]),
        helper.make_node("Flatten", node.input, [rows], axis=axis),
        helper.make_node(node.op_type, [rows], [result], axis=1),
        helper.make_node("Reshape", [result, shape], node.output, allowzero=1),
    ]
