"""Joins neighbouring steps without MACs into one pass over memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from zigzag_plus.workload.lowering.steps import (
    Buffer,
    Row,
    Step,
    Users,
    each_buffer_once,
    users_by_buffer,
)


@dataclass(eq=False, slots=True)
class _Pass:
    """It stays open to more members until another step reads from it, so that it can run where its last one stood."""

    members: list[Step]
    span: int
    row: Row
    is_open: bool = True


def join_passes(steps: Sequence[Step]) -> None:
    making: dict[Buffer, Step] = {}
    pass_of: dict[Step, _Pass] = {}
    for step in steps:
        if step.host:
            continue
        sources = dict.fromkeys(pass_of[making[use.buffer]] for use in step.reads if use.buffer in making)
        own = None
        if step.form in ("elementwise", "rows"):
            own = pass_of[step] = _Pass([step], step.span, step.row)
            making.update((use.buffer, step) for use in step.writes)
        # The widest first: a step on the sums of rows belongs with the rows.
        for source in sorted(sources, key=lambda each: -each.span):
            if own is not None and _can_join(source, own, step):
                own = _joined(source, own, pass_of)
            else:
                source.is_open = False
    readers = users_by_buffer(steps, "reads")
    for each in dict.fromkeys(pass_of.values()):
        if len(each.members) > 1:
            _run_as_one(each, readers)


def _can_join(source: _Pass, own: _Pass, step: Step) -> bool:
    first = source.members[0]
    return (
        source.is_open
        and (first.stretch, first.node.repeats) == (step.stretch, step.node.repeats)
        and source.span >= own.span
        and (source.row is None or own.row is None or source.row == own.row)
    )


def _joined(one: _Pass, other: _Pass, pass_of: dict[Step, _Pass]) -> _Pass:
    large, small = (one, other) if len(one.members) >= len(other.members) else (other, one)
    large.members += small.members
    large.span, large.row = max(one.span, other.span), other.row if one.row is None else one.row
    pass_of.update(dict.fromkeys(small.members, large))
    return large


def _run_as_one(joined: _Pass, readers: Users) -> None:
    members = sorted(joined.members, key=lambda step: step.position)
    inside = set(members)
    made = [use for step in members for use in step.writes]
    buffers = {use.buffer for use in made}
    reads = each_buffer_once(use for step in members for use in step.reads if use.buffer not in buffers)
    writes = [
        use
        for use in made
        if use.buffer.is_needed_whole or not readers[use.buffer] or not inside.issuperset(readers[use.buffer])
    ]
    host = max(members, key=_prominence)
    host.row, host.revisits = joined.row, _revisits(members, joined.span)
    host.in_place = set().union(*(step.in_place for step in members))
    for step in members:
        if step is not host:
            host.take(step)
    host.reads, host.writes = reads, writes


def _revisits(members: list[Step], span: int) -> bool:
    """Whether a member applies what was reduced to elements that the pass has met before."""
    met: set[Buffer] = set()
    reduced: set[Buffer] = set()
    for step in members:
        read = {use.buffer for use in step.reads}
        if step.revisits or (read & reduced and (read & met) - reduced):
            return True
        met.update(use.buffer for use in (*step.reads, *step.writes) if use.elements == span)
        if step.form == "rows" or read & reduced:
            reduced.update(use.buffer for use in step.writes)
    return False


def _prominence(step: Step) -> tuple[bool, bool]:
    """A pass is named after its first norm, softmax or reduction, else after the first node where tensors meet."""
    return step.form == "rows", len({use.buffer for use in step.reads if use.buffer.role != "weight"}) > 1
