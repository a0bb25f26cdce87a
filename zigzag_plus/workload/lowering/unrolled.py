"""The last step of the model's half, which a run and the linter share."""

import onnx_ir as ir

from zigzag_plus.core.diagnostics import Diagnostic
from zigzag_plus.graph.journal.recording import record_change
from zigzag_plus.graph.loops import flatten_loops
from zigzag_plus.workload.graph import Workload
from zigzag_plus.workload.lowering.vanished import lower_with_vanished


def lower_unrolled(model: ir.Model, label: str) -> tuple[Workload, list[Diagnostic]]:
    """Flatten the loops of `model` in place, and give a row to each node that it was loaded with."""
    loops = [(node, node.op_type) for node in model.graph.all_nodes() if node.op_type in ("Loop", "Scan")]
    flatten_loops(model)
    for node, op_type in loops:
        if node.op_type != op_type:
            record_change(node, "flatten", f"the body of this {op_type} is now in the main graph")
    return lower_with_vanished(model, label)
