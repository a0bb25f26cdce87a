"""Holds the probabilities that a user gives against the model's `If` nodes."""

from collections.abc import Mapping

from zigzag_plus.core.diagnostics import Diagnostic
from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.spelling import suggest
from zigzag_plus.core.text import some_names
from zigzag_plus.workload.graph import Workload


def review_probabilities(workload: Workload, probabilities: Mapping[str, float], label: str) -> list[Diagnostic]:
    """Refuses a name that is no `If`, and tells where the expectation is not what it may seem."""
    if not probabilities:
        return []
    open_ifs = dict.fromkeys(branch.if_name for branch in workload.branches)
    merges = {node.name for node in workload.nodes if node.free and node.op_type == "Merge"}
    findings = []
    for name in probabilities:
        if name in open_ifs:
            continue
        if name not in merges:
            mend = suggest(name, open_ifs) if open_ifs else "No `If` of this model has two live arms; leave it out."
            raise ZigzagPlusError(f"{label}: --branch-prob: no costed `If` node is called `{name}`. {mend}")
        message = f"the condition of `{name}` is constant once the model is bound, so its probability has no effect."
        findings.append(Diagnostic("BRANCH002", "warning", label, message))
    with_work = {node.branch for node in workload.nodes if node.kind in ("mapped", "streamed")}
    for branch in reversed(workload.branches):
        if branch.id in with_work:
            with_work.add(branch.parent)
    lacking = [b.if_name for b in workload.branches if b.id in with_work and b.if_name not in probabilities]
    if lacking:
        message = (
            f"no probability is given for {some_names(list(dict.fromkeys(lacking)))}, where the costlier arm is "
            f"counted. Add --branch-prob {lacking[0]}=P."
        )
        findings.append(Diagnostic("BRANCH001", "warning", label, message))
    return findings
