"""Checks that a workload is consistent, as it must be after a user's stage has changed it."""

from collections.abc import Iterable, Iterator, Mapping
from math import prod
from numbers import Real
from typing import TYPE_CHECKING

from zigzag_plus.core.branch import Branch
from zigzag_plus.workload.einsum import Einsum, exceeded_limits
from zigzag_plus.workload.node import WorkloadNode
from zigzag_plus.workload.tensors import FIXED, Access, Tensor, ViewAxis, shifted_axis

if TYPE_CHECKING:
    import networkx as nx

_USE_RESIZE = "To change a rank together with its tensors, use `Workload.resize`"


def inconsistencies(
    graph: "nx.DiGraph[str]", tensors: Mapping[str, Tensor], branches: Iterable[Branch]
) -> Iterator[str]:
    """A sentence for each mistake. Take only the first: the later checks rely on the earlier ones."""
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor) or tensor.name != name:
            yield f"`tensors` holds something else than a Tensor named `{name}` under that name."
        if not isinstance(tensor.shape, tuple) or not all(_is_whole(size, 0) for size in tensor.shape):
            yield f"the shape of `{name}` is {tensor.shape!r}. Give a tuple of whole numbers."
        if not _is_whole(tensor.type_bits, 0) or not (isinstance(tensor.scale_bits, Real) and tensor.scale_bits >= 0):
            yield f"`{name}` has wrong `type_bits` or `scale_bits`. Give 0 or more, and a whole number for the type."
    written = {name for name, tensor in tensors.items() if tensor.role in ("input", "weight")}
    arms, earlier = {0, *(branch.id for branch in branches)}, set()
    for name, attributes in graph.nodes.items():
        node = attributes.get("node")
        if not isinstance(node, WorkloadNode) or node.name != name:
            yield f"the graph's node `{name}` needs a WorkloadNode of that name as its attribute `node`."
            return
        if late := [producer for producer in graph.pred[name] if producer not in earlier]:
            yield f"`{name}` comes before its producer `{late[0]}`. Keep the nodes in the order in which they run."
        if node.fused_into is not None and node.fused_into not in graph:
            yield f"`{name}` is fused into `{node.fused_into}`, which is not in the graph. Remove both."
        if node.branch not in arms or not _is_whole(node.repeats, 0):
            yield f"`{name}` has `branch` {node.branch!r} and `repeats` {node.repeats!r}, one of which cannot be."
        yield from (f"`{name}` {problem}." for problem in _of_node(node, tensors, written))
        earlier.add(name)
        written.update(access.tensor for access in node.writes)
    for name in tensors:
        if tensors[name].role == "output" and name not in written:
            yield f"no node writes the output `{name}`. Remove it from `tensors`, or keep the node that wrote it."


def _of_node(node: WorkloadNode, tensors: Mapping[str, Tensor], written: set[str]) -> Iterator[str]:
    accesses = (*node.reads, *node.writes)
    yield from (f"uses `{each.tensor}`, which is not in `tensors`" for each in accesses if each.tensor not in tensors)
    yield from (
        f"reads `{read.tensor}`, which no earlier node writes" for read in node.reads if read.tensor not in written
    )
    for result, source in node.may_overwrite:
        if not {result, source} <= {access.tensor for access in accesses}:
            yield f"may write `{result}` over `{source}`, but does not use both"
    for field in ("stated_bits", "typed_bits", "quantized_bits"):
        if not _are_widths(widths := getattr(node, field)):
            yield f'has the `{field}` {widths!r}. Give pairs of W, I, O or O_final and bits, such as (("W", 4),)'
    if node.einsum is None:
        if node.streamed or node.operations or any(access.operand for access in accesses):
            yield "has work to do, and no einsum"
        return
    yield from _of_einsum(node, node.einsum)
    for access in accesses:
        yield from _of_access(access, tensors[access.tensor], node.einsum, is_layer=not node.streamed)
    for rank, size in node.einsum.ranks if node.streamed else ():
        # A padded or concatenated tensor is shorter than the rank, but the one on the other side is not.
        extents = [axis.extent for access in accesses for axis in access.view or () if axis.rank == rank]
        if extents and 1 < size > max(extents) and all(access.view is not None for access in accesses):
            yield f"has {rank} = {size}, and no tensor that is as long. {_USE_RESIZE}"


def _of_einsum(node: WorkloadNode, einsum: Einsum) -> Iterator[str]:
    sizes, names = einsum.sizes, [operand.name for operand in einsum.operands]
    for rank, size in einsum.ranks:
        if not _is_whole(size, 0 if node.streamed else 1):
            yield f"has {rank} = {size!r}. Give a whole number from 1 up"
    if not all(_is_whole(each, 0) for each, _ in (*node.operations, *node.timed_operations)):
        yield "has a count of operations that is no whole number from 0 up"
    used = [rank for operand in einsum.operands for rank in operand.ranks]
    used += [rank for _, ranks in (*node.operations, *node.timed_operations) for rank in ranks or ()]
    yield from (f"uses the rank {rank}, which its einsum lacks" for rank in (*used, *einsum.row) if rank not in sizes)
    for access in (*node.reads, *node.writes):
        if access.operand and access.operand not in names:
            yield f"uses `{access.tensor}` as the operand {access.operand}, which its einsum lacks"
    if not node.streamed:
        if names not in (["O", "W", "I"], ["O", "I", "W"]):
            yield f"is a layer with the operands {names}. Give it O, and then W and I"
        yield from (f"is too large: {limit}" for limit in exceeded_limits(einsum))


def _of_access(access: Access, tensor: Tensor, einsum: Einsum, *, is_layer: bool) -> Iterator[str]:
    mismatch = f"has an einsum that does not match `{tensor.name}` of the shape {list(tensor.shape)}. {_USE_RESIZE}"
    if access.view is None and access.counted is None:
        yield f"has neither a view of `{tensor.name}` nor a count of its elements"
    if is_layer and access.operand:
        elements = einsum.elements(einsum.operand(access.operand))
        if access.elements not in (elements, min(elements, tensor.elements)):
            yield mismatch
    if access.view is None:
        return
    if prod([axis.size for axis in access.view]) != tensor.elements:
        yield mismatch
    sizes, by_rank = einsum.sizes, dict[str, list[ViewAxis]]()
    for axis in access.view:
        if axis.rank in sizes:
            by_rank.setdefault(axis.rank, []).append(axis)
        elif axis.is_affine and axis.rank != FIXED and axis.rank not in einsum.windows:
            yield mismatch
    for rank, axes in by_rank.items():
        if is_layer and max(axis.extent * axis.divisor for axis in axes) != sizes[rank]:
            yield mismatch
        if not is_layer and not all(_runs_along(axis, sizes[rank]) for axis in axes):
            yield mismatch


def _runs_along(axis: ViewAxis, length: int) -> bool:
    """Whether a rank of this length gives the axis its extent."""
    steps, rest = divmod(length, axis.divisor)
    return not rest and axis.extent == shifted_axis(axis.rank, steps, axis.size, axis.offset, axis.step).extent


def _are_widths(widths: object) -> bool:
    """An operand of 0 bits is absent, as the weights of a pooling are."""
    return isinstance(widths, tuple) and all(
        isinstance(pair, tuple) and len(pair) == 2 and pair[0] in ("W", "I", "O", "O_final") and _is_whole(pair[1], 0)
        for pair in widths
    )


def _is_whole(number: object, least: int) -> bool:
    return type(number) is int and number >= least
