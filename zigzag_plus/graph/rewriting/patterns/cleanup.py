"""Nodes that do nothing, and nodes whose work nobody uses."""

import onnx_ir as ir

from zigzag_plus.graph.nodes import optional_input
from zigzag_plus.graph.rewriting.context import RewriteContext
from zigzag_plus.graph.rewriting.pattern import Pattern, Replacement
from zigzag_plus.graph.rewriting.patterns.reading import RESHAPES, is_needed, paddings, permutation, same_size

# Before it, Dropout trains unless `is_test` is set.
_DROPOUT_INFERS = 7


class RemoveDeadNode(Pattern):
    """A node of whose outputs none is read. A graph that declares no outputs is left alone."""

    def match(self, node: ir.Node, context: RewriteContext) -> Replacement | None:
        if any(map(is_needed, node.outputs)) or node.graph is None or not node.graph.outputs:
            return None
        return Replacement([node])


class RemoveIdentity(Pattern):
    """Identity, and any of these operators where it gives back its first input."""

    op_types = ("Identity", "Dropout", "Cast", "Concat", "Expand", "Pad", "Transpose", *RESHAPES)

    def match(self, node: ir.Node, context: RewriteContext) -> Replacement | None:
        source = optional_input(node, 0)
        if source is None or not _does_nothing(node, source, context):
            return None
        return Replacement([node], forwarded={node.outputs[0]: source})


def _does_nothing(node: ir.Node, source: ir.Value, context: RewriteContext) -> bool:
    result = node.outputs[0]
    match node.op_type:
        case "Identity" | "Concat":
            return len(node.inputs) == 1
        case "Dropout":
            training = context.content(optional_input(node, 2))
            is_off = optional_input(node, 2) is None or (training is not None and not training.any())
            return is_off and context.opset >= _DROPOUT_INFERS
        case "Cast":
            return source.dtype is not None and source.dtype == result.dtype
        case "Pad":
            pads = paddings(node, context, None if source.shape is None else len(source.shape))
            return pads is not None and not any(pads)
        case "Transpose":
            return (perm := permutation(node)) is not None and perm == sorted(perm)
    if source.shape is None or result.shape is None or len(source.shape) != len(result.shape):
        return False
    return all(map(same_size, source.shape, result.shape))
