"""Which nodes of the user's model a node came from."""

import onnx_ir as ir

_ORIGINS = "zigzag_plus.origins"


def origins_of(node: ir.Node) -> tuple[str, ...]:
    """Empty for a node that stands for itself alone, under its own name."""
    return tuple(node.meta.get(_ORIGINS, ()))
