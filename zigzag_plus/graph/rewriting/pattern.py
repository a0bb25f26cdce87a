"""What a pattern is, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import onnx_ir as ir

from zigzag_plus.graph.rewriting.context import RewriteContext


@dataclass(frozen=True)
class NewNode:
    """A node to add. An output is one of a matched node, which this node now makes, or a fresh `onnx_ir.Value()`.

    It takes the name, the place and the stated precision of the matched node that it `replaces`. If no new node names
    one, the last replaces the first that was matched. `opset` is imported if the model does not know the `domain`.
    """

    op_type: str
    inputs: Sequence[ir.Value | None]
    outputs: Sequence[ir.Value]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    domain: str = ""
    opset: int = 1
    replaces: ir.Node | None = None


@dataclass(frozen=True)
class Replacement:
    """The `matched` nodes go, the `added` ones come, and whatever reads a key of `forwarded` then reads its value.

    It is passed over if the nodes are not all in one graph and branch, or if a value that is still needed would go.
    """

    matched: Sequence[ir.Node]
    added: Sequence[NewNode] = ()
    forwarded: Mapping[ir.Value, ir.Value] = field(default_factory=dict)


class Pattern(ABC):
    """`match` is offered each node of the `domain` whose type is in `op_types`, or with none of those every node."""

    op_types: tuple[str, ...] = ()
    domain: str = ""

    @property
    def name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        return f"{self.name}()"

    @abstractmethod
    def match(self, node: ir.Node, context: RewriteContext) -> Replacement | None:
        """Say what to put in the place of `node` and its neighbours, or None. It must not edit the model itself."""
