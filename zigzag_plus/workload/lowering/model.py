"""Lowers a whole model, whose shapes are inferred, to a workload graph."""

from collections.abc import Callable

import onnx_ir as ir

from zigzag_plus.core.diagnostics import Diagnostic
from zigzag_plus.graph.nodes import fed_inputs, is_standard, node_names, subgraphs, values_read
from zigzag_plus.workload.graph import Workload, WorkloadNode
from zigzag_plus.workload.layer import LoopNest
from zigzag_plus.workload.lowering.convolution import lower_conv
from zigzag_plus.workload.lowering.matrix_product import lower_gemm, lower_matmul
from zigzag_plus.workload.lowering.operands import LoweringError
from zigzag_plus.workload.lowering.stated_precision import stated_bits
from zigzag_plus.workload.lowering.uncosted import may_hold_macs
from zigzag_plus.workload.schema import MAX_MACS

_LOWERINGS: dict[str, Callable[[ir.Node], LoopNest]] = {"Conv": lower_conv, "Gemm": lower_gemm, "MatMul": lower_matmul}


def lower_model(model: ir.Model, label: str) -> tuple[Workload, list[Diagnostic]]:
    """Every node of the main graph is in the workload, with a loop nest or with the reason why it has none."""
    names = node_names(model.graph)
    positions = {node: position for position, node in enumerate(names)}
    activations = set(fed_inputs(model.graph))
    nodes, edges, weights_on_the_left = [], [], []
    for node, name in names.items():
        read = list(values_read(node))
        if activations.intersection(read):
            activations.update(node.outputs)
        edges += [(positions[source], positions[node]) for value in read if (source := value.producer()) in positions]
        varies = [value in activations for value in node.inputs[:2]]
        nodes.append(_lower(node, name, all(varies), label))
        if nodes[-1].nest is not None and varies == [False, True]:
            weights_on_the_left.append(name)
    return Workload.build(nodes, edges), _note_swapped_operands(weights_on_the_left, label)


def _lower(node: ir.Node, name: str, two_activations: bool, label: str) -> WorkloadNode:
    op_type = str(node.op_type)
    if not is_standard(node):
        return WorkloadNode(name, op_type, reason=f"operators of `{node.domain}` are not costed", holds_macs=True)
    if op_type not in _LOWERINGS:
        reason = "subgraphs are not costed" if any(subgraphs(node)) else "this operator is not costed"
        return WorkloadNode(name, op_type, reason=reason, holds_macs=may_hold_macs(node))
    try:
        nest = _LOWERINGS[op_type](node)
        if nest.macs > MAX_MACS:
            raise LoweringError(f"its {nest.macs:.3g} MACs are more than the limit for one layer, {MAX_MACS:.3g}")
    except LoweringError as error:
        return WorkloadNode(name, op_type, reason=str(error), holds_macs=True)
    no_weights = two_activations and op_type != "Conv"
    stated = stated_bits(node, multiplies_activations=no_weights, location=f"{label}: node `{name}`")
    return WorkloadNode(name, op_type, nest, stated)


def _note_swapped_operands(names: list[str], label: str) -> list[Diagnostic]:
    if not names:
        return []
    others = f" and {len(names) - 1} more" if len(names) > 1 else ""
    message = (
        f"in `{names[0]}`{others} the first input is the constant one. It is still operand I, with I's memories and "
        "precision; swap I and W in the mapping entry's `memory_operand_links` to keep it in the weights' memories."
    )
    return [Diagnostic("OP003", "info", label, message)]
