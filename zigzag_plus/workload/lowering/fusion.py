"""Operator fusion: decides which steps run as one, so that what passes between them is no tensor."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from zigzag_plus.workload.lowering.composition import share_ranks, translate, translated
from zigzag_plus.workload.lowering.drafts import NodeDraft, Row, TensorDraft, each_buffer_once
from zigzag_plus.workload.lowering.quantizers import WIDEST_QUANTIZED
from zigzag_plus.workload.lowering.streamed.elementwise import CONVERSIONS, ROUNDINGS
from zigzag_plus.workload.lowering.streamed.indexing import ranks_of

_BIASED_FUNCTIONS = ("BiasGelu", "FastGelu")
# Each is a sum or a product, with or without conversions around it.
_FUSED_FINISHES = ("QLinearAdd", "QLinearMul", "RequantizedAdd", "BiasAdd", "MulInteger")
_COSTED = ("mapped", "elementwise", "rows", "pass")
Users = defaultdict[TensorDraft, list[NodeDraft]]


def fuse(steps: Sequence[NodeDraft]) -> None:
    """Sets each fused step's `host`, and moves its accesses and operations there."""
    _fuse_conversions(steps, "widens", into=_COSTED)
    _fuse_into_producers(steps)
    _fuse_conversions(steps, "narrows", into=("mapped",))
    _join_passes(steps)


def mark_epilogues(steps: Sequence[NodeDraft]) -> None:
    """Sets `is_epilogue` on the fused steps that the layer before them could do, were their other inputs at hand."""
    for step in steps:
        if step.host or step.form != "elementwise" or step.row or len(step.writes) != 1:
            continue
        is_broadcast = max((use.elements for use in step.reads), default=0) != step.writes[0].elements
        members = (step, *step.fused)
        if not is_broadcast and all(each.finishes or each.node.op_type in _FUSED_FINISHES for each in members):
            step.node = replace(step.node, is_epilogue=True)


def _users(steps: Iterable[NodeDraft], accesses: str) -> Users:
    users: Users = defaultdict(list)
    for step in steps:
        for buffer in {use.buffer for use in getattr(step, accesses)}:
            users[buffer].append(step)
    return users


def _fuse_conversions(steps: Sequence[NodeDraft], direction: str, *, into: Sequence[str]) -> None:
    """Readers convert as they load, so that a quantized tensor is stored as such."""
    readers = _users(steps, "reads")
    for step in steps:
        if step.converts != direction or step.host or len(step.writes) != 1 or not step.reads:
            continue
        (source, *scales), result = step.reads, step.writes[0].buffer
        users = readers[result]
        if result.is_needed_whole or not users or source.elements != result.elements:
            continue
        if any(user.form not in into or user.region != step.region for user in users):
            continue
        loaded = sum(use.elements * user.node.repeats for user in users for use in user.reads if use.buffer is result)
        seen = next(use.view for use in users[0].reads if use.buffer is result)
        scales = [use._replace(view=translated(use.view, step.writes[0].view, seen)) for use in scales]
        for user in users:
            user.reads = [use._replace(buffer=source.buffer) if use.buffer is result else use for use in user.reads]
            if result in user.in_place:
                user.in_place.add(source.buffer)
        users[0].reads += scales
        # Only what is loaded is converted, and a reader that runs many times converts a share each time.
        runs = step.node.repeats * source.elements
        ops = -(-step.ops * min(loaded, runs) // max(users[0].node.repeats * source.elements, 1))
        users[0].conversion_ops += ops
        step.op_counts = [(ops, seen)]
        users[0].take(step)


def _fuse_into_producers(steps: Sequence[NodeDraft]) -> None:
    """Epilogue fusion: a layer or a pass does the elementwise steps behind it as it writes its results."""
    readers, writers = _users(steps, "reads"), _users(steps, "writes")
    for host in steps:
        if host.host or host.form not in ("mapped", "pass") or len(host.writes) != 1:
            continue
        made = host.writes[0].buffer
        if writers[made][-1] is not host or not (stages := _epilogue(host, made, readers, writers)):
            continue
        host.timed_ops = _timed_ops(stages)
        followers = [step for stage in stages for step in stage]
        result = followers[-1].writes[0].buffer
        for step in followers:
            translate(step, step.writes[0].view, host.writes[0].view)
        for side in each_buffer_once(use for step in followers for use in step.reads):
            if maker := _scale_maker(side.buffer, host, readers, writers):
                translate(maker, maker.writes[0].view, side.view)
                followers.append(maker)
        inside = {made, *(step.writes[0].buffer for step in followers)}
        known = {use.buffer for use in host.reads} | inside
        host.reads += each_buffer_once(use for step in followers for use in step.reads if use.buffer not in known)
        for writer in writers[made]:
            writer.writes = [use._replace(buffer=result) if use.buffer is made else use for use in writer.writes]
            _requantize(writer, result)
        writers[result] = writers[made]
        ops = sum(step.ops for step in followers)
        for step in followers:
            host.take(step)
        _share_ops(host, ops, writers[result])


def _epilogue(host: NodeDraft, made: TensorDraft, readers: Users, writers: Users) -> list[list[NodeDraft]]:
    """The most elementwise steps that turn `made` into one other tensor, with nothing between needed elsewhere.

    They come in stages, each from one tensor to the next: a single step, or a function in pieces such as a GELU.
    """

    def is_at_hand(buffer: TensorDraft) -> bool:
        return _is_setting(buffer, host, readers, writers) or _scale_maker(buffer, host, readers, writers) is not None

    unread = {made: len(readers[made])}
    waiting = {step.position: step for step in readers[made]}
    queue = sorted(waiting)
    followers: list[NodeDraft] = []
    stages: list[list[NodeDraft]] = []
    alive, last = 1, made
    while queue and not last.is_needed_whole:
        step = waiting[heapq.heappop(queue)]
        buffers = {use.buffer for use in step.reads}
        if (
            (step.form, step.region, step.node.repeats) != ("elementwise", host.region, host.node.repeats)
            or [use.elements for use in step.writes] != [made.elements]
            or not all(buffer in unread or is_at_hand(buffer) or _is_thresholds(buffer, step) for buffer in buffers)
        ):
            break
        followers.append(step)
        for buffer in buffers & unread.keys():
            unread[buffer] -= 1
            alive -= not unread[buffer]
        last = step.writes[0].buffer
        unread[last] = len(readers[last])
        alive += 1
        if alive == 1:
            stages.append(followers)
            followers = []
        for reader in readers[last]:
            if reader.position not in waiting:
                waiting[reader.position] = reader
                heapq.heappush(queue, reader.position)
    return stages


def _timed_ops(stages: list[list[NodeDraft]]) -> int:
    """Those that are no part of a layer's way out.

    A factor or a term of one number behind a function is a piece of that function, unless the result is then rounded.
    """
    ops = pieces = 0
    for stage in stages:
        first = stage[0]
        if stage[1:] or not first.finishes:
            ops, pieces = ops + pieces + sum(map(_function_ops, stage)), 0
        elif first.node.op_type in ROUNDINGS:
            pieces = 0
        elif ops and first.finishes == "affine" and len(first.reads) == 1:
            pieces += _function_ops(first)
    return ops + pieces


def _function_ops(step: NodeDraft) -> int:
    """Without the conversions between the pieces of a quantized function, and without a bias that it adds first."""
    if step.node.op_type in CONVERSIONS:
        return 0
    has_bias = step.node.op_type in _BIASED_FUNCTIONS and len(step.reads) > 1
    return step.ops - step.conversion_ops - has_bias * step.writes[0].elements


def _share_ops(host: NodeDraft, ops: int, writers: Sequence[NodeDraft]) -> None:
    """Where several layers each make a part of the result, each finishes its own part."""
    whole, timed_ops = sum(writer.writes[0].elements for writer in writers), host.timed_ops
    for writer in writers:
        if writer is not host and writer.form == host.form == "mapped" and writer.node.repeats == host.node.repeats:
            own, own_timed = (count * writer.writes[0].elements // whole for count in (ops, timed_ops))
            for layer, sign in ((writer, 1), (host, -1)):
                layer.op_counts.append((sign * own, layer.writes[0].view))
                layer.timed_ops += sign * own_timed


def _is_setting(buffer: TensorDraft, host: NodeDraft, readers: Users, writers: Users) -> bool:
    """A constant, a bias that is a graph input, or a number found at run time, once it is there.

    These travel with a layer's weights, so it takes none that is larger than a bias.
    """
    if host.node.einsum and buffer.elements > host.node.einsum.largest_bias:
        return False
    is_broadcast = buffer.elements < host.writes[0].buffer.elements
    if buffer.role == "weight" or (buffer.is_fed_vector and (is_broadcast or len(readers[buffer]) == 1)):
        return True
    return buffer.elements == 1 and is_broadcast and all(step.position < host.position for step in writers[buffer])


def _is_thresholds(buffer: TensorDraft, step: NodeDraft) -> bool:
    """These are several for each channel, and are compared with the sums on their way out all the same."""
    return buffer.role == "weight" and step.node.op_type == "MultiThreshold"


def _scale_maker(buffer: TensorDraft, host: NodeDraft, readers: Users, writers: Users) -> NodeDraft | None:
    """The step that makes `buffer` of settings alone, for one reader, as the scales of a dynamic quantization are."""
    if len(writers[buffer]) != 1 or len(readers[buffer]) != 1 or buffer.is_needed_whole:
        return None
    (maker,) = writers[buffer]
    is_alike = (maker.form, maker.region, maker.node.repeats) == ("elementwise", host.region, host.node.repeats)
    is_made = is_alike and not maker.host and len(maker.writes) == 1 and buffer.elements <= host.writes[0].elements
    return maker if is_made and all(_is_setting(use.buffer, host, readers, writers) for use in maker.reads) else None


def _requantize(step: NodeDraft, result: TensorDraft) -> None:
    """A layer whose results are cast or quantized before they are stored has their width."""
    node = step.node
    if node.einsum is None or not result.type_bits:
        return
    typed, quantized = dict(node.typed_bits), dict(node.quantized_bits)
    if result.keeps_type and result.type_bits <= WIDEST_QUANTIZED:
        typed["O_final"] = result.type_bits
        quantized |= {key: typed[key] for key in ("O_final", "O") if key in typed}
    elif "O_final" not in quantized:
        typed["O_final"] = result.type_bits
    step.node = replace(node, typed_bits=tuple(typed.items()), quantized_bits=tuple(quantized.items()))


@dataclass(eq=False, slots=True)
class _Pass:
    """Steps that will run as one, where the last stood. So it is open to more only until another step reads from it."""

    members: list[NodeDraft]
    span: int
    row: Row
    is_open: bool = True


def _join_passes(steps: Sequence[NodeDraft]) -> None:
    """Joins neighbouring elementwise steps and reductions into one pass over memory, greedily in their order."""
    making: dict[TensorDraft, NodeDraft] = {}
    pass_of: dict[NodeDraft, _Pass] = {}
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
    readers = _users(steps, "reads")
    for each in dict.fromkeys(pass_of.values()):
        if len(each.members) > 1:
            _run_as_one(each, readers)


def _can_join(source: _Pass, own: _Pass, step: NodeDraft) -> bool:
    first = source.members[0]
    return (
        source.is_open
        and (first.region, first.node.repeats) == (step.region, step.node.repeats)
        and source.span >= own.span
        and (source.row is None or own.row is None or source.row == own.row)
    )


def _joined(one: _Pass, other: _Pass, pass_of: dict[NodeDraft, _Pass]) -> _Pass:
    large, small = (one, other) if len(one.members) >= len(other.members) else (other, one)
    large.members += small.members
    large.span, large.row = max(one.span, other.span), other.row if one.row is None else one.row
    pass_of.update(dict.fromkeys(small.members, large))
    return large


def _run_as_one(joined: _Pass, readers: Users) -> None:
    members = sorted(joined.members, key=lambda step: step.position)
    inside = set(members)
    if (space := share_ranks(members)) is None:
        space = ranks_of((joined.span,)), ()
        for step in members:
            translate(step, None, None)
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
    host.ranks, host.row_ranks = space
    host.in_place = set().union(*(step.in_place for step in members))
    for step in members:
        if step is not host:
            host.take(step)
    host.reads, host.writes = reads, writes


def _revisits(members: list[NodeDraft], span: int) -> bool:
    """Whether a member applies what was reduced to elements that the pass has met before."""
    met: set[TensorDraft] = set()
    reduced: set[TensorDraft] = set()
    for step in members:
        read = {use.buffer for use in step.reads}
        if step.revisits or (read & reduced and (read & met) - reduced):
            return True
        met.update(use.buffer for use in (*step.reads, *step.writes) if use.elements == span)
        if step.form == "rows" or read & reduced:
            reduced.update(use.buffer for use in step.writes)
    return False


def _prominence(step: NodeDraft) -> tuple[bool, bool]:
    """A pass is named after its first norm, softmax or reduction, else after the first node where tensors meet."""
    return step.form == "rows", len({use.buffer for use in step.reads if use.buffer.role != "weight"}) > 1
