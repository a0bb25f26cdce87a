"""Says what the totals leave out."""

from collections import Counter
from collections.abc import Iterable, Sequence

from zigzag_plus.core.diagnostics import Diagnostic
from zigzag_plus.workload.graph import WorkloadNode

_MOST_NAMED = 3


def count_by_operator(op_types: Iterable[str]) -> str:
    """`17 Relu, 8 Add`, the most frequent first."""
    return ", ".join(f"{count} {op_type}" for op_type, count in Counter(op_types).most_common())


def partial_totals_warning(nodes: Sequence[WorkloadNode], label: str) -> Diagnostic | None:
    """One warning for all nodes that are not costed, if there are any."""
    left_out = [node for node in nodes if node.nest is None]
    if not left_out:
        return None
    share = f"{len(left_out)} of {len(nodes)} nodes {'is' if len(left_out) == 1 else 'are'} not costed"
    with_macs = [node for node in left_out if node.holds_macs]
    if not with_macs:
        operators = count_by_operator(node.op_type for node in left_out)
        return Diagnostic("OP001", "warning", label, f"the totals are partial: {share} ({operators}).")
    first_of_reason: dict[str, WorkloadNode] = {}
    for node in with_macs:
        first_of_reason.setdefault(node.reason, node)
    examples = " ".join(
        f"`{node.name}` ({node.op_type}): {node.reason}." for node in list(first_of_reason.values())[:_MOST_NAMED]
    )
    message = (
        f"the totals are partial and may be far too low: {share}, and {len(with_macs)} of them may hold MACs "
        f"({count_by_operator(node.op_type for node in with_macs)}). {examples}"
    )
    return Diagnostic("OP002", "warning", label, message)
