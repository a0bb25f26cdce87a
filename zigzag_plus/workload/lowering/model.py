"""Lowers a whole model, whose shapes are inferred and whose branches are unrolled, to a workload graph."""

from collections.abc import Sequence

import onnx_ir as ir

from zigzag_plus.core.errors import Diagnostic
from zigzag_plus.core.text import some
from zigzag_plus.graph.branches import MERGE, branch_of, branches_of, is_merge, repeats_of
from zigzag_plus.graph.journal.recording import record_change
from zigzag_plus.graph.loops import flatten_loops
from zigzag_plus.graph.nodes import fed_inputs, own_name, values_read
from zigzag_plus.graph.provenance import reads_as
from zigzag_plus.graph.rewriting.pattern import RewriteContext
from zigzag_plus.graph.rewriting.registry import default_patterns
from zigzag_plus.graph.rewriting.rewriter import rewrite
from zigzag_plus.workload.graph import Workload
from zigzag_plus.workload.lowering.assembly import assemble
from zigzag_plus.workload.lowering.custom import registered_lowering
from zigzag_plus.workload.lowering.drafts import NodeDraft, TensorDrafts
from zigzag_plus.workload.lowering.eliminated import Eliminated, with_eliminated
from zigzag_plus.workload.lowering.fusion import fuse, mark_epilogues
from zigzag_plus.workload.lowering.operands import BUILT_IN
from zigzag_plus.workload.lowering.quantizers import annotated_bits, code_bits
from zigzag_plus.workload.lowering.softmax import mark_softmaxes
from zigzag_plus.workload.lowering.steps import NodeLowerer, Notes
from zigzag_plus.workload.lowering.streamed.rules import BROADCASTS, known_type, may_hold_macs
from zigzag_plus.workload.node import WorkloadNode


def lower_model(model: ir.Model, label: str) -> tuple[Workload, list[Diagnostic]]:
    """The workload of a model without loops, and the notes about it.

    Every node that the model was loaded with is in it: with its work, as eliminated, or with the reason why its work
    is not known. A node of several parts gives a chain of workload nodes, named `node/part`.
    """
    reads = {node: list(dict.fromkeys(values_read(node))) for node in model.graph}
    needed, buffers, notes = _needed_values(model.graph, reads), TensorDrafts(model.graph), Notes(label)
    steps: list[NodeDraft] = []
    parts: dict[ir.Node | None, list[NodeDraft]] = {}
    eliminated: list[tuple[Eliminated, NodeDraft]] = []
    region, scope, dead = 0, None, []
    for position, node in enumerate(with_eliminated(model)):
        if isinstance(node, Eliminated):
            steps.append(_eliminated_step(node, len(steps), region))
            eliminated.append((node, steps[-1]))
            continue
        after = [parts[source][-1] for value in reads[node] if (source := value.producer()) in parts]
        if node.outputs:
            own_scope = branch_of(node), repeats_of(node), is_merge(node) and node.op_type != MERGE
            region, scope = region + (own_scope != scope), own_scope
        name, results = own_name(node, position), [value for value in node.outputs if value in needed]
        parts[node] = NodeLowerer(node, name, reads[node], results, buffers, notes).steps()
        for step in parts[node]:
            step.position, step.region, step.after = len(steps), region, after
            steps.append(step)
            after = [step]
        if reads_as(node) != node.op_type == parts[node][0].node.op_type:
            parts[node][0].written_as = reads_as(node)
        if not results and may_hold_macs(node):
            dead.append((name, reads_as(node)))
    for gone, step in eliminated:
        step.folded_into = parts[gone.fused_into][0] if gone.fused_into in parts else None
    for value in model.graph.outputs:
        buffers.mark_output(value)
    fuse(steps)
    mark_epilogues(steps)
    mark_softmaxes(steps, buffers)
    fed = [buffers[value] for value in fed_inputs(model.graph)]
    removed = [gone.loaded for gone, _ in eliminated if gone.fused_into is None]
    removed_layers = [(each.name, each.op_type) for each in removed if (each.domain, each.op_type) in BUILT_IN]
    warnings = [_dead_layers(layers, label) for layers in (dead, removed_layers) if layers]
    return assemble(steps, branches_of(model), fed), [*notes.diagnostics(), *warnings]


def _dead_layers(layers: Sequence[tuple[str, str]], label: str) -> Diagnostic:
    """The warning about layers that no output depends on, given the name and the operator of each."""
    message = (
        f"no output of the model depends on {some([f'`{name}` ({op_type})' for name, op_type in layers], 3)}, so that "
        "work is left out of the totals. To have such a layer costed, make its result an output."
    )
    return Diagnostic("OP008", "warning", label, message)


def _eliminated_step(node: Eliminated, position: int, region: int) -> NodeDraft:
    """The step of a removed node. It gets its operator after all names are chosen, as no entry can mean it."""
    name, origins = node.loaded.name, node.loaded.origins or (node.loaded.name,)
    row = WorkloadNode(name, "", branch=node.branch, repeats=node.repeats, origins=origins, free=True)
    return NodeDraft(row, "free", position=position, region=region, written_as=node.loaded.op_type)


def _needed_values(graph: ir.Graph, reads: dict[ir.Node, list[ir.Value]]) -> set[ir.Value]:
    """Those on which an output depends."""
    needed = set(graph.outputs)
    for node in reversed(graph):
        if not needed.isdisjoint(node.outputs):
            needed.update(reads[node])
    return needed


def lower_unrolled(model: ir.Model, label: str) -> tuple[Workload, list[Diagnostic]]:
    """Flattens the loops of `model` in place, and lowers it."""
    loops = [(node, node.op_type) for node in model.graph.all_nodes() if node.op_type in ("Loop", "Scan")]
    flatten_loops(model)
    for node, op_type in loops:
        if node.op_type != op_type:
            record_change(node, "flatten", f"the body of this {op_type} is now in the main graph")
    return lower_model(model, label)


def rewrite_for_costing(model: ir.Model) -> None:
    """Applies the default patterns, within what keeps the figures right: no node with MACs is folded away."""
    rewrite(
        model,
        default_patterns(),
        RewriteContext(model, costing=True),
        is_off_limits=_is_off_limits,
        must_stay=_must_stay,
    )


def _must_stay(node: ir.Node) -> bool:
    """Folded, an expanded bias would pass for a table of weights. Integers are folded, as sizes are made of them."""
    expands = known_type(node) in BROADCASTS and any(
        value.dtype is not None and value.dtype.is_floating_point() for value in node.outputs
    )
    return expands or may_hold_macs(node) or _tells_width(node)


def _tells_width(node: ir.Node) -> bool:
    """Folded, the weights that it rounds or clips would have only the width of their type."""
    makers = [node, *node.successors()] if node.op_type in ("Floor", "Round") else [node]
    return any(maker.op_type == "Clip" and any(map(code_bits, maker.outputs)) for maker in makers)


def _is_off_limits(node: ir.Node) -> bool:
    """A node without a shape is reported as not costed, and one with a lowering of the user's is costed by that.

    A tensor that a rewrite makes anew would lose the type that FINN has annotated it with.
    """
    if any(value is not None and annotated_bits(value) for value in (*node.inputs, *node.outputs)):
        return True
    is_unshaped = any(value.shape is None and value.uses() for value in node.outputs) or all(
        value.shape is None for value in node.outputs
    )
    return is_unshaped or registered_lowering(node.domain, node.op_type, "") is not None
