"""Lowers a whole model, whose shapes are inferred and whose branches are unrolled, to a workload graph."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import onnx_ir as ir

from zigzag_plus.core.diagnostics import Diagnostic, Severity
from zigzag_plus.core.fields import MAX_LOOP_SIZE
from zigzag_plus.graph.branches import branch_of, branches_of, is_merge, repeats_of
from zigzag_plus.graph.nodes import fed_inputs, is_standard, node_names, values_read
from zigzag_plus.workload.graph import Workload, WorkloadNode
from zigzag_plus.workload.layer import LoopNest
from zigzag_plus.workload.lowering.builtin import LOWERINGS
from zigzag_plus.workload.lowering.custom import registered_lowering
from zigzag_plus.workload.lowering.element_types import type_bits
from zigzag_plus.workload.lowering.operands import LoweringError
from zigzag_plus.workload.lowering.parts import Product, Remainder
from zigzag_plus.workload.lowering.stated_precision import stated_bits
from zigzag_plus.workload.lowering.uncosted import NO_MACS_REASON, may_hold_macs, why_uncosted
from zigzag_plus.workload.schema import MAX_MACS, MAX_STRIDE

_SWAPPED_OPERANDS = (
    "the first input is the constant one. It is still operand I, with I's memories and precision; "
    "swap I and W in the mapping entry's `memory_operand_links` to keep it in the weights' memories"
)


def lower_model(model: ir.Model, label: str) -> tuple[Workload, list[Diagnostic]]:
    """Every node of the main graph is in the workload, with loop nests or with the reason why it has none.

    A node of several parts gives a chain of workload nodes, named `node/part`.
    """
    lowerer = _Lowerer(model.graph, label)
    nodes: list[WorkloadNode] = []
    edges: list[tuple[int, int]] = []
    last_part: dict[ir.Node | None, int] = {}
    for node, name in node_names(model.graph).items():
        read = list(values_read(node))
        if lowerer.activations.intersection(read):
            lowerer.activations.update(node.outputs)
        first, branch, repeats = len(nodes), branch_of(node), repeats_of(node)
        nodes += [replace(part, branch=branch, repeats=part.repeats * repeats) for part in lowerer.lower(node, name)]
        edges += [(last_part[source], first) for value in read if (source := value.producer()) in last_part]
        edges += pairwise(range(first, len(nodes)))
        last_part[node] = len(nodes) - 1
    return Workload.build(nodes, edges, branches_of(model)), list(lowerer.diagnostics())


class _Lowerer:
    def __init__(self, graph: ir.Graph, label: str) -> None:
        self.label = label
        self.activations = set(fed_inputs(graph))
        self.nodes_by_finding: dict[tuple[str, Severity, str], dict[str, None]] = {}

    def lower(self, node: ir.Node, name: str) -> list[WorkloadNode]:
        op_type, domain = str(node.op_type), "" if is_standard(node) else node.domain
        if is_merge(node):
            return [WorkloadNode(name, op_type, free=True)]
        lowering = registered_lowering(domain, op_type, self._place(name)) or LOWERINGS.get(domain, {}).get(op_type)
        if lowering is None:
            return [WorkloadNode(name, op_type, reason=why_uncosted(node), holds_macs=may_hold_macs(node))]
        try:
            parts = lowering(node)
            for part in parts:
                if isinstance(part, Product):
                    _check_limits(part.nest)
        except LoweringError as error:
            return [WorkloadNode(name, op_type, reason=str(error), holds_macs=True)]
        return [
            self._layer(node, name, part) if isinstance(part, Product) else _remainder(node, name, part)
            for part in parts
        ] or [WorkloadNode(name, op_type, reason=NO_MACS_REASON)]

    def _layer(self, node: ir.Node, name: str, product: Product) -> WorkloadNode:
        varies = [value is None or value in self.activations for value in (product.left, product.right)]
        if varies == [False, True]:
            self.nodes_by_finding.setdefault(("OP003", "info", _SWAPPED_OPERANDS), {})[name] = None
        if product.caveat:
            self.nodes_by_finding.setdefault(("OP004", "warning", product.caveat), {})[name] = None
        no_weights = all(varies) and not product.weighted
        stated = stated_bits(node, multiplies_activations=no_weights, location=self._place(name))
        typed, quantized = type_bits(node, product)
        return WorkloadNode(
            f"{name}/{product.label}" if product.label else name,
            str(node.op_type),
            product.nest,
            tuple(dict((*product.stated_bits, *stated)).items()),
            given_name=name if product.label else None,
            repeats=product.repeats,
            typed_bits=typed,
            quantized_bits=quantized,
        )

    def _place(self, name: str) -> str:
        return f"{self.label}: node `{name}`"

    def diagnostics(self) -> Iterator[Diagnostic]:
        for (code, severity, message), (first, *others) in self.nodes_by_finding.items():
            more = f" and {len(others)} more" if others else ""
            yield Diagnostic(code, severity, self.label, f"in `{first}`{more} {message}.")


def _remainder(node: ir.Node, name: str, part: Remainder) -> WorkloadNode:
    reason = f"this part of {node.op_type} has no MACs, and is not costed"
    return WorkloadNode(f"{name}/{part.label}", part.op_type, reason=reason, repeats=part.repeats)


def _check_limits(nest: LoopNest) -> None:
    """Those of a workload entry, which are the cost model's."""
    if nest.macs > MAX_MACS:
        raise LoweringError(f"it has more MACs than the limit for one layer, {MAX_MACS:.3g}")
    for loop, size in nest.loops:
        if size > MAX_LOOP_SIZE:
            raise LoweringError(f"its loop {loop} of {size:,} is longer than the limit, {MAX_LOOP_SIZE:,}")
    for window in (window for operand in nest.operands for window in operand.windows):
        if max(window.stride, window.dilation) > MAX_STRIDE or window.size > MAX_MACS:
            raise LoweringError(f"the stride, dilation or size of its axis {window.name} is above the limit")
