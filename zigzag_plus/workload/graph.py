"""The workload graph: every node of a model, with a loop nest where it has one. It is small and picklable."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import networkx as nx

from zigzag_plus.core.branch import Branch
from zigzag_plus.workload.layer import LoopNest

_CONVOLUTIONS = ("ConvTranspose", "ConvInteger", "QLinearConv", "FusedConv", "DeformConv", "CausalConvWithState")
_MATRIX_PRODUCTS = (
    *("MatMul", "MatMulInteger", "QLinearMatMul", "MatMulNBits", "FusedMatMul", "Einsum", "LSTM", "GRU", "RNN"),
    *("Attention", "MultiHeadAttention", "GroupQueryAttention", "DynamicQuantizeMatMul", "MatMulIntegerToFloat"),
    *("DynamicQuantizeLSTM", "FusedMatMulActivation", "MatMulBnb4", "MatMulInteger16", "QAttention", "TransposeMatMul"),
)
# The operator types whose mapping entries also apply to a layer, best first.
_ALSO_MAPPED_AS = (
    dict.fromkeys(_CONVOLUTIONS, ("Conv",))
    | dict.fromkeys(_MATRIX_PRODUCTS, ("MatMul", "Gemm"))
    | dict.fromkeys(("Gemm", "FusedGemm", "GemmFastGelu", "QGemm"), ("Gemm", "MatMul"))
)


@dataclass(frozen=True)
class WorkloadNode:
    """A node with no `nest` is not costed: `reason` says why, and `holds_macs` whether it may do multiply-accumulates.

    A `free` node needs no nest, as it does no work: it is a merge node.

    `stated_bits` pairs those of `W`, `I`, `O` and `O_final` that the model states with their precision. `typed_bits`
    has the widths of the model's tensor types, and `quantized_bits` those of its quantized types alone.
    The node runs `repeats` times, one after another, whenever the arm `branch` is taken; `nest` is one such run.
    `given_name` is the model's name for a node that had to be renamed because another has the same.
    """

    name: str
    op_type: str
    nest: LoopNest | None = None
    stated_bits: tuple[tuple[str, int], ...] = ()
    reason: str = ""
    holds_macs: bool = False
    given_name: str | None = None
    branch: int = 0
    repeats: int = 1
    typed_bits: tuple[tuple[str, int], ...] = ()
    quantized_bits: tuple[tuple[str, int], ...] = ()
    free: bool = False

    @property
    def entry_names(self) -> tuple[str, ...]:
        """The mapping entries that apply when none has the node's name, best first."""
        names = (self.given_name, self.op_type, *_ALSO_MAPPED_AS.get(self.op_type, ()))
        return tuple(dict.fromkeys(name for name in names if name))


@dataclass(frozen=True)
class Workload:
    """`graph` is keyed by name, in the model's order, and has an edge from each producer to each consumer."""

    graph: "nx.DiGraph[str]"
    branches: tuple[Branch, ...] = ()

    @classmethod
    def build(
        cls, nodes: Sequence[WorkloadNode], edges: Iterable[tuple[int, int]], branches: Iterable[Branch] = ()
    ) -> "Workload":
        """`edges` are pairs of positions in `nodes`. Names are made unique."""
        named = _with_unique_names(nodes)
        graph: nx.DiGraph[str] = nx.DiGraph()
        graph.add_nodes_from((node.name, {"node": node}) for node in named)
        graph.add_edges_from((named[producer].name, named[consumer].name) for producer, consumer in edges)
        return cls(graph, tuple(branches))

    @property
    def nodes(self) -> list[WorkloadNode]:
        return [self.node(name) for name in self.graph]

    def node(self, name: str) -> WorkloadNode:
        node: WorkloadNode = self.graph.nodes[name]["node"]
        return node


def _with_unique_names(nodes: Sequence[WorkloadNode]) -> list[WorkloadNode]:
    """A mapping entry is found by name, so no layer may share one, or have one that stands for other layers too."""
    reserved = {"default", *(name for node in nodes for name in node.entry_names)}
    taken = reserved | {node.name for node in nodes}
    last_number: dict[str, int] = {}
    named = []
    for node in nodes:
        if node.name not in reserved and node.name not in last_number:
            last_number[node.name] = 1
            named.append(node)
            continue
        number = last_number.get(node.name, 0) + 1
        while f"{node.name}#{number}" in taken:
            number += 1
        last_number[node.name] = number
        given_name = None if node.name in reserved else node.name
        named.append(replace(node, name=f"{node.name}#{number}", given_name=given_name))
    return named
