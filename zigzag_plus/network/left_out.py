"""Says what the totals leave out."""

from collections import Counter
from collections.abc import Iterable, Sequence

from zigzag_plus.core.diagnostics import Diagnostic
from zigzag_plus.core.text import some_names
from zigzag_plus.workload.graph import Workload, WorkloadNode

_MOST_REASONS = 3


def count_by_operator(op_types: Iterable[str]) -> str:
    """`17 Relu, 8 Add`, the most frequent first."""
    return ", ".join(f"{count} {op_type}" for op_type, count in Counter(op_types).most_common())


def partial_totals_warning(nodes: Sequence[WorkloadNode], label: str) -> Diagnostic | None:
    """One warning for all nodes that are not costed, if there are any."""
    left_out = [node for node in nodes if node.kind == "unsupported"]
    if not left_out:
        return None
    share = f"{len(left_out)} of {len(nodes)} nodes {'is' if len(left_out) == 1 else 'are'} not costed"
    with_macs = [node for node in left_out if node.holds_macs]
    if not with_macs:
        operators = count_by_operator(node.op_type for node in left_out)
        return Diagnostic("OP001", "warning", label, f"the totals are partial: {share} ({operators}).")
    by_reason: dict[str, list[WorkloadNode]] = {}
    for node in with_macs:
        by_reason.setdefault(node.reason, []).append(node)
    groups = list(by_reason.items())
    examples = " ".join(
        f"{some_names([node.name for node in group])} ({', '.join(dict.fromkeys(node.op_type for node in group))}): "
        f"{reason}."
        for reason, group in groups[:_MOST_REASONS]
    )
    if others := [node.name for _, group in groups[_MOST_REASONS:] for node in group]:
        examples += f" For other reasons: {some_names(others)}."
    message = (
        f"the totals are partial and may be far too low: {share}, and {len(with_macs)} of them may hold MACs "
        f"({count_by_operator(node.op_type for node in with_macs)}). {examples}"
    )
    return Diagnostic("OP002", "warning", label, message)


def short_source_warning(workload: Workload, label: str) -> Diagnostic | None:
    """For the layers of a workload file that read more than their source writes."""
    short = [
        (node.name, access, tensor)
        for node in workload.nodes
        for access in node.reads
        if (tensor := workload.tensors[access.tensor]).stays_on_top and 0 < tensor.elements < access.elements
    ]
    if not short:
        return None
    (name, access, tensor), more = short[0], f" (and {len(short) - 1} more likewise)" if short[1:] else ""
    message = (
        f"`{name}` reads {access.elements:,} elements of `{tensor.name}`, which has {tensor.elements:,}{more}. "
        "Whatever makes the rest is not costed, so that tensor stays in the top memory. "
        "Check the `loop_sizes` and the `operand_source`."
    )
    return Diagnostic("PLAN004", "info", label, message)
