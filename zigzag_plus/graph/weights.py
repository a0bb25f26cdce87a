"""Finds a model's weights, and the nodes that use them."""

from collections.abc import Collection
from math import prod

import onnx_ir as ir

from zigzag_plus.graph.branches import is_merge
from zigzag_plus.graph.nodes import fed_inputs, is_standard, static_shape, subgraphs, values_read

# These hold shapes, indices and masks.
_NOT_WEIGHTS = (ir.DataType.INT64, ir.DataType.BOOL, ir.DataType.STRING)


def weights_by_node(graph: ir.Graph) -> dict[ir.Node, list[ir.Value]]:
    """The stored tensors that each node applies to an activation, also through a Transpose or a DequantizeLinear."""
    varying = set(fed_inputs(graph))
    behind: dict[ir.Value, list[ir.Value]] = {}
    found: dict[ir.Node, list[ir.Value]] = {}
    for node in graph:
        read = list(values_read(node))
        stored = list(dict.fromkeys(weight for value in read for weight in behind.get(value, _own(value))))
        if is_standard(node) and node.op_type in ("Shape", "Size"):
            stored = []
        if varying.intersection(read) or list(subgraphs(node)):
            varying.update(node.outputs)
            behind |= {value: [] for value in node.outputs}
            # It reads all that its loop does, and applies none of it.
            found[node] = [] if is_merge(node) and node.op_type == "LoopInput" else stored
        else:
            behind |= {value: stored or _own(value) for value in node.outputs}
    return found


def size_of(weights: Collection[ir.Value]) -> tuple[int, int]:
    """Elements, and bytes in the model's own types."""
    sizes = [(prod(static_shape(value) or (0,)), value.dtype.bitwidth) for value in weights if value.dtype]
    return sum(count for count, _ in sizes), sum(-(-count * bits // 8) for count, bits in sizes)


def _own(value: ir.Value) -> list[ir.Value]:
    """The value itself, if it is a weight. Models that are shared without theirs fill them with ConstantOfShape."""
    node = value.producer()
    is_stored = value.is_initializer() if node is None else node.op_type in ("Constant", "ConstantOfShape")
    return [value] if is_stored and static_shape(value) and value.dtype not in (None, *_NOT_WEIGHTS) else []
