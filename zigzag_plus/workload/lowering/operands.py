"""What every lowering asks of a node."""

import onnx_ir as ir

from zigzag_plus.graph.nodes import static_shape
from zigzag_plus.graph.shapes import why_unknown


class LoweringError(Exception):
    """Why a node of a supported operator has no loop nest."""


def operand_shapes(node: ir.Node) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
    """The shapes of the first two inputs and of the output."""
    values = [value for value in (*node.inputs[:2], *node.outputs[:1]) if value is not None]
    if len(values) < 3:
        raise LoweringError("it lacks an input or its output")
    shapes = []
    for value in values:
        shape = static_shape(value)
        if shape is None:
            raise LoweringError(f"its shapes are unknown, as {why_unknown(value)}")
        if 0 in shape:
            raise LoweringError(f"`{value.name}` is empty, with the shape {list(shape)}")
        shapes.append(shape)
    return shapes[0], shapes[1], shapes[2]
