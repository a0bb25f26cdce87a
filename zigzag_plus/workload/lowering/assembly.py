"""Makes the workload of fused steps."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from math import prod
from operator import attrgetter
from typing import Any

from zigzag_plus.core.branch import Branch
from zigzag_plus.workload.einsum import Einsum, Operand, Window
from zigzag_plus.workload.graph import Workload, with_unique_names
from zigzag_plus.workload.lowering.composition import translate
from zigzag_plus.workload.lowering.drafts import AccessDraft, NodeDraft, TensorDraft
from zigzag_plus.workload.lowering.ordering import in_order
from zigzag_plus.workload.lowering.streamed.indexing import ranks_of
from zigzag_plus.workload.lowering.streamed.work import Ranks
from zigzag_plus.workload.node import Operations, WorkloadNode
from zigzag_plus.workload.tensors import Access, Tensor, View, view_of

# Gives one object for all the equal ones in a network's blocks, which shortens a workload's pickle and its digest.
_shared: Callable[[Any], Any] = lru_cache(4096)(lambda value: value)
_ALL_BUT_NAME = attrgetter(*(field.name for field in fields(Tensor)[1:]))


def assemble(steps: Sequence[NodeDraft], branches: Iterable[Branch], inputs: Iterable[TensorDraft]) -> Workload:
    """The workload of these steps. The model's `inputs` take room even if no step reads them."""
    order = in_order(steps)
    place = {step: number for number, step in enumerate(order)}
    _mark_caches(order)
    tensors = _Tensors()
    nodes = with_unique_names([_node(step, tensors) for step in order])
    for number, step in enumerate(order):
        host = step.host or (step.folded_into and (step.folded_into.host or step.folded_into))
        if host and host.form != "free":
            nodes[number] = replace(nodes[number], free=False, fused_into=nodes[place[host]].name)
        if step.written_as:
            nodes[number] = replace(nodes[number], op_type=step.written_as)
    for buffer in inputs:
        tensors[buffer]
    # An edge leads backwards only from what is known before the model runs, such as the shape of a tensor.
    edges = [(place[source], place[step]) for step in order for source in step.after if place[source] < place[step]]
    return Workload.build(nodes, edges, branches, tensors.by_name)


def _mark_caches(steps: Sequence[NodeDraft]) -> None:
    """Finds the KV caches that no step appends to."""
    # A prefill has no past to add to. Its cache is the keys and values that it both multiplies by and hands out.
    handed_out: dict[TensorDraft, TensorDraft] = {}
    for step in steps:
        sources = _copied(step)
        if len(sources) == 1 and (source := handed_out.get(sources[0], sources[0])).role == "output":
            handed_out |= {use.buffer: source for use in step.writes if use.buffer.role != "output"}
        elif step.form == "mapped" and not step.weighted:
            factor = handed_out.get(step.reads[1].buffer, step.reads[1].buffer)
            factor.is_cache |= factor.role == "output"
    # Exports repeat, transpose and scale a cache before they multiply by it. What they make is that cache still.
    for step in steps:
        if (sources := _copied(step)) and all(buffer.is_cache for buffer in sources):
            for use in step.writes:
                use.buffer.is_cache = True


def _copied(step: NodeDraft) -> list[TensorDraft]:
    """The activations that a step repeats, transposes or scales."""
    reads = step.reads if step.form in ("elementwise", "pass") else ()
    return [use.buffer for use in reads if use.buffer.role != "weight" and use.elements > 1]


class _Tensors:
    """Freezes each draft when it is first asked for, under a name that no other tensor has."""

    def __init__(self) -> None:
        self.by_name: dict[str, Tensor] = {}
        self._by_draft: dict[TensorDraft, Tensor] = {}

    def __getitem__(self, draft: TensorDraft) -> Tensor:
        while draft.merged is not None:
            draft = draft.merged
        if draft not in self._by_draft:
            name = draft.name if draft.name not in self.by_name else f"{draft.name}#{len(self.by_name)}"
            while name in self.by_name:
                name += "#"
            self._by_draft[draft] = self.by_name[name] = Tensor(name, *_ALL_BUT_NAME(draft))
        return self._by_draft[draft]

    def accesses(self, uses: Iterable[AccessDraft], letter: str) -> tuple[Access, ...]:
        """Freezes accesses. With a `letter`, those with a view become a streamed step's operands `I0`, `I1`, ..."""
        accesses = []
        for number, (draft, elements, operand, seen) in enumerate(uses):
            tensor = self[draft]
            view = _shared(view_of(tensor, seen))
            name = f"{letter}{number}" if letter and view is not None else operand
            accesses.append(Access.of(tensor.name, elements, view, name))
        return tuple(accesses)


def _node(step: NodeDraft, tensors: _Tensors) -> WorkloadNode:
    if step.host or (step.form == "free" and not step.reads and not step.writes):
        return step.node
    members = sorted((step, *step.fused), key=lambda member: (member is not step, member.position))
    is_streamed, einsum = step.form in ("elementwise", "rows", "pass"), step.node.einsum
    held = prod(length for length, _ in step.row) if step.row and step.revisits else 0
    if held and held != prod(size for rank, size in step.ranks if rank in step.row_ranks):
        # Its ranks do not show its row, so it is left with only the number of rows and their length.
        translate(step, None, None)
        step.ranks, step.row_ranks = ranks_of((step.span // held, held)), ("R1",)
    reads, writes = tensors.accesses(step.reads, "I" * is_streamed), tensors.accesses(step.writes, "O" * is_streamed)
    if is_streamed:
        views = tuple((access.operand, access.view) for access in (*writes, *reads) if access.view is not None)
        einsum = _streamed_einsum(step.ranks, step.windows, step.row_ranks, views)
    operations, timed_operations = _operations(step, einsum) if einsum else ((), ())
    return replace(
        step.node,
        einsum=_shared(einsum),
        streamed=is_streamed,
        operations=operations,
        timed_operations=timed_operations,
        holds_row=bool(held),
        input_kinds=_input_kinds(step) if step.form == "mapped" else step.node.input_kinds,
        reads=tuple(dict.fromkeys(reads)) if step.form == "free" else reads,
        writes=writes,
        may_overwrite=tuple((tensors[written].name, tensors[read].name) for written, read in _overwrites(step)),
        origins=tuple(dict.fromkeys(origin for member in members for origin in member.node.origins)),
    )


@lru_cache(1024)
def _streamed_einsum(
    ranks: Ranks, windows: tuple[Window, ...], row: tuple[str, ...], views: tuple[tuple[str, View], ...]
) -> Einsum:
    """The einsum of a streamed step, from the view of each operand."""
    indices: dict[str, str | Window] = {rank: rank for rank, _ in ranks} | {window.name: window for window in windows}
    operands = (
        Operand(name, tuple(indices[axis.rank] for axis in view if axis.rank in indices)) for name, view in views
    )
    return Einsum(ranks, tuple(operands), row)


def _operations(step: NodeDraft, einsum: Einsum) -> tuple[tuple[Operations, ...], tuple[Operations, ...]]:
    """A step's operations, and those that take time, as multiples of its ranks."""
    if not step.ops and not step.timed_ops:
        return (), ()
    sizes, result = einsum.sizes, step.writes[0].view if step.writes else None

    def ranks_along(view: View | None) -> tuple[str, ...] | None:
        if step.form == "mapped" and view == result:
            return einsum.operands[0].ranks
        axes = [axis for axis in view or () if axis.rank in sizes]
        is_whole = view is not None and all(axis.extent == sizes[axis.rank] for axis in axes)
        return tuple(axis.rank for axis in axes) if is_whole else None

    def as_multiples(counts: Iterable[tuple[int, View | None]]) -> tuple[Operations, ...]:
        totals = Counter[tuple[str, ...] | None]()
        for count, view in counts:
            totals[ranks_along(view)] += count
        found = []
        for ranks, count in totals.items():
            points = prod([sizes[rank] for rank in ranks or ()])
            found.append(Operations(count // points, ranks) if points and not count % points else Operations(count))
        return tuple(_shared(each) for each in found if each.each)

    return as_multiples(step.op_counts), as_multiples([(step.timed_ops, result)])


def _input_kinds(step: NodeDraft) -> tuple[str, str]:
    """What a layer's `W` and its `I` hold."""
    assert step.node.einsum is not None
    inputs, weights = (use.buffer for use in step.reads[:2])
    kinds = ["W" if buffer.role == "weight" else "KV" if buffer.is_cache else "I" for buffer in (weights, inputs)]
    loops = {operand.name: set(operand.ranks) for operand in step.node.einsum.operands}
    # Some exports have their weights as inputs: a matrix in a Gemm, under a whole batch, or the only quantized factor.
    is_dense_layer = loops["W"] == {"C", "K"} and (
        step.node.op_type.endswith("Gemm") or len(loops["I"]) > 2 or weights.keeps_type > inputs.keeps_type
    )
    if step.weighted or (is_dense_layer and weights.role == "input" and kinds == ["I", "I"]):
        kinds[0] = "W"
    return kinds[0], kinds[1]


def _overwrites(step: NodeDraft) -> list[tuple[TensorDraft, TensorDraft]]:
    """The inputs that a step may write over.

    Whole tensors that fill it, each offered once. A broadcast one is read again.
    """
    if not step.in_place:
        return []
    span = step.span
    reads, writes = (
        [use.buffer for use in uses if use.elements == use.buffer.elements == span]
        for uses in (step.reads, step.writes)
    )
    reads = [buffer for buffer in dict.fromkeys(reads) if buffer in step.in_place and buffer.role != "weight"]
    return [(writes[0], read) for read in reads] if len(writes) == 1 else list(zip(writes, reads, strict=False))
