"""Small questions about nodes and values."""

from collections.abc import Iterator

import onnx_ir as ir

# Subgraphs within subgraphs. Protobuf reads no file that is nested deeper.
DEEPEST_NESTING = 31
_POSITION = "zigzag_plus.position"


def is_standard(node: ir.Node) -> bool:
    """Whether the operator is ONNX's own, and not one of the same name from another domain."""
    return node.domain in ("", "ai.onnx")


def static_shape(value: ir.Value | None) -> tuple[int, ...] | None:
    """The shape, if every dimension of it is known."""
    if value is None or value.shape is None:
        return None
    sizes = tuple(dim for dim in value.shape if isinstance(dim, int) and dim >= 0)
    return sizes if len(sizes) == len(value.shape) else None


def subgraphs(node: ir.Node) -> Iterator[ir.Graph]:
    for attribute in node.attributes.values():
        if attribute.is_ref():
            continue
        if attribute.type == ir.AttributeType.GRAPH:
            yield attribute.as_graph()
        elif attribute.type == ir.AttributeType.GRAPHS:
            yield from attribute.as_graphs()


def values_read(node: ir.Node) -> Iterator[ir.Value]:
    """The node's inputs, and those of the nodes in its subgraphs."""
    yield from (value for value in node.inputs if value is not None)
    for graph in subgraphs(node):
        for inner in graph:
            yield from values_read(inner)


def fed_inputs(graph: ir.Graph) -> list[ir.Value]:
    """The inputs that a caller must feed. Old exporters list the weights as inputs too."""
    return [value for value in graph.inputs if value.name not in graph.initializers]


def node_names(graph: ir.Graph) -> dict[ir.Node, str]:
    """An unnamed node is called after its position, as in ZigZag, so that mapping files written for it apply."""
    return {node: own_name(node, position) for position, node in enumerate(graph)}


def own_name(node: ir.Node, position: int) -> str:
    return str(node.name or f"Op{node.meta.get(_POSITION, position)}")


def remember_positions(top: ir.Graph) -> None:
    """So that an unnamed node keeps its name when others are sorted, added or removed."""
    for graph in (top, *top.subgraphs()):
        for position, node in enumerate(graph):
            if not node.name:
                node.meta.setdefault(_POSITION, position)


def plain_domain(domain: str) -> str:
    """ONNX's own domain has two names."""
    return "" if domain == "ai.onnx" else domain


def optional_input(node: ir.Node, position: int) -> ir.Value | None:
    return node.inputs[position] if position < len(node.inputs) else None
