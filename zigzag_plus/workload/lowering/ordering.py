"""Puts fused steps in the order in which they run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from zigzag_plus.workload.lowering.drafts import NodeDraft, TensorDraft

Users = Mapping[TensorDraft, list[NodeDraft]]


def in_order(steps: Sequence[NodeDraft]) -> list[NodeDraft]:
    """The model's order, but that the steps of each attention follow one another."""
    order = _as_due(steps)
    place = {step: number for number, step in enumerate(order)}
    readers: Users = defaultdict(list)
    writers: Users = defaultdict(list)
    for step in order:
        for users, uses in ((readers, step.reads), (writers, step.writes)):
            for use in uses:
                users[use.buffer].append(step)
    for softmax in [step for step in order if step.node.is_softmax]:
        firsts = _products_before(softmax, writers)
        seconds = [step for step in readers[softmax.writes[0].buffer] if step.form == "mapped"]
        if not firsts or not seconds:
            continue
        start, end = max(map(place.__getitem__, firsts)), min(map(place.__getitem__, seconds))
        if all(step.region == softmax.region for step in order[start : end + 1]):
            order[start:end] = _independent_first(order[start:end])
            place.update(zip(order[start:end], range(start, end), strict=True))
    return order


def _as_due(steps: Sequence[NodeDraft]) -> list[NodeDraft]:
    """A pass runs where its last member stood, when all that it reads is there. What costs nothing waits for it."""
    due: dict[NodeDraft, int] = {}
    for step in steps:
        if step.host or (step.form == "free"):
            due[step] = max([step.position, *(due[source] for source in step.after)])
        elif step.form in ("elementwise", "rows"):
            due[step] = max(member.position for member in (step, *step.fused))
        else:
            due[step] = step.position
    return sorted(steps, key=due.__getitem__)


def _products_before(softmax: NodeDraft, writers: Users) -> list[NodeDraft]:
    """The layers whose results reach a softmax at its own size, through elementwise steps alone."""
    waiting, met = [softmax], {softmax}
    while waiting:
        for use in waiting.pop().reads:
            sources = set(writers[use.buffer]) - met if use.elements == softmax.span else set()
            met |= sources
            waiting += [step for step in sources if step.form == "elementwise"]
    return [step for step in met if step.form == "mapped"]


def _independent_first(steps: Sequence[NodeDraft]) -> list[NodeDraft]:
    """These steps, with those that need not wait for the first one before it."""
    behind: set[NodeDraft] = set()
    read: set[TensorDraft] = set()
    written: set[TensorDraft] = set()
    for step in steps:
        reads, writes = ({use.buffer for use in uses} for uses in (step.reads, step.writes))
        if not behind or not behind.isdisjoint(step.after) or (reads | writes) & written or writes & read:
            behind.add(step)
            read |= reads
            written |= writes
    return sorted(steps, key=behind.__contains__)
