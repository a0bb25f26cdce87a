"""Refuses a model whose subgraphs are nested too deep for the code that recurses into them."""

from collections.abc import Iterable, Iterator
from typing import Any

import onnx
import onnx_ir as ir

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.graph.nodes import DEEPEST_NESTING, subgraphs


def check_nesting(source: onnx.ModelProto | ir.Model, label: str) -> None:
    """Level by level, before anything that recurses."""
    level: list[Any]
    if isinstance(source, ir.Model):
        level = [source.graph, *source.functions.values()]
    else:
        level = [source.graph.node, *(function.node for function in source.functions)]
    for _ in range(DEEPEST_NESTING + 1):
        level = [inner for nodes in level for node in nodes for inner in _node_lists_in(node)]
    if level:
        raise too_deep(label)


def _node_lists_in(node: onnx.NodeProto | ir.Node) -> Iterator[Iterable[onnx.NodeProto | ir.Node]]:
    if isinstance(node, ir.Node):
        yield from subgraphs(node)
        return
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g.node
        yield from (graph.node for graph in attribute.graphs)


def too_deep(label: object) -> ZigzagPlusError:
    return ZigzagPlusError(
        f"{label}: its subgraphs are nested more than {DEEPEST_NESTING} deep, which is the limit. "
        "Put the If and Loop nodes one after the other, or cost a part of the model."
    )
