"""Scaled dot-product attention: two products around a softmax. Masked positions count, as padding does."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod

import onnx_ir as ir

from zigzag_plus.graph.nodes import optional_input, subgraphs
from zigzag_plus.workload.layer import LoopNest, Operand
from zigzag_plus.workload.lowering.operands import LoweringError, Shape, input_shape, int_attribute, output_of, shape_of
from zigzag_plus.workload.lowering.parts import Holder, Inner, Part, Product, Remainder, Touch
from zigzag_plus.workload.lowering.streamed.reductions import SOFTMAX_OPS
from zigzag_plus.workload.lowering.uncosted import may_hold_macs


@dataclass(frozen=True)
class Heads:
    """The queries, keys or values of an attention. `tensor` is None for those computed inside the node.

    `held_in` is where an earlier part of the node has put them.
    """

    batch: int
    count: int
    length: int
    size: int
    tensor: ir.Value | None = None
    bits: int | None = None
    held_in: Holder | None = None

    @property
    def shape(self) -> Shape:
        return self.batch, self.count, self.length, self.size

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def holder(self) -> Holder:
        holder = self.held_in or self.tensor
        assert holder is not None
        return holder


def lower_attention(node: ir.Node) -> list[Part]:
    """ONNX's own operator."""
    query = heads_of(node, 0, "q_num_heads")
    key, value = (heads_of(node, position, "kv_num_heads") for position in (1, 2))
    attended = with_past(node, 4, key), with_past(node, 5, value)
    cache, key, value = through_cache(node, (4, 5), (1, 2), (key, value), attended)
    return [*cache, *attend(node, query, key, value, masks=(3,))]


def lower_flex_attention(node: ir.Node) -> list[Part]:
    """Each node of the subgraphs that modify the scores is one operation on each of them."""
    modifiers = [inner for graph in subgraphs(node) for inner in graph.all_nodes() if inner.op_type != "Constant"]
    if any(map(may_hold_macs, modifiers)):
        raise LoweringError("its subgraphs may hold MACs, and are not costed")
    for position in range(3):
        input_shape(node, position, 4)
    query, key, value = (heads_of(node, position, "") for position in range(3))
    scores, softmax, context = attend(node, query, key, value, masks=())
    return [scores, replace(softmax, ops=softmax.ops // SOFTMAX_OPS * (SOFTMAX_OPS + len(modifiers))), context]


def heads_of(node: ir.Node, position: int, count_attribute: str) -> Heads:
    """From an input of (batch, heads, length, size) or (batch, length, heads * size)."""
    tensor = optional_input(node, position)
    shape = shape_of(tensor, ranks=(3, 4), may_be_empty=True)
    if len(shape) == 4:
        return Heads(shape[0], shape[1], shape[2], shape[3], tensor)
    count = int_attribute(node, count_attribute, least=1)
    return Heads(shape[0], count, shape[1], head_size(shape[2], count), tensor)


def head_size(width: int, count: int) -> int:
    if width % count:
        raise LoweringError(f"it is invalid: a width of {width} does not divide into {count} heads")
    return width // count


def with_past(node: ir.Node, position: int, new: Heads) -> Heads:
    """The new keys or values behind those of the cache, if that input is given."""
    tensor = optional_input(node, position)
    if tensor is None:
        return new
    batch, count, length, size = shape_of(tensor, ranks=(4,), may_be_empty=True)
    if (batch, count, size) != (new.batch, new.count, new.size):
        raise LoweringError(
            f"it is invalid: the cache `{tensor.name}` of {[batch, count, length, size]} does not suit "
            f"new entries of {list(new.shape)}"
        )
    return replace(new, length=length + new.length)


def through_cache(
    node: ir.Node, past_at: Sequence[int], present_at: Sequence[int], new: Sequence[Heads], attended: Sequence[Heads]
) -> tuple[list[Part], Heads, Heads]:
    """The part that appends the new keys and values to a cache in place, if there is one, and those attended to."""
    pasts = [past for at in past_at if (past := optional_input(node, at)) is not None]
    presents = [node.outputs[at] if at < len(node.outputs) and node.outputs[at].name else None for at in present_at]
    if not pasts and not any(present and (present.is_graph_output() or present.uses()) for present in presents):
        return [], attended[0], attended[1]
    key, value = (
        replace(heads, held_in=present or Inner(label, heads.elements, heads.bits))
        for heads, present, label in zip(attended, presents, ("keys", "values"), strict=True)
    )
    writes = _summed((whole.holder, added.elements) for whole, added in zip((key, value), new, strict=True))
    reads = (*touched(new), *((past, 0) for past in pasts))
    return [Remainder("cache", "Concat", reads, writes, appends=bool(pasts))], key, value


def touched(heads: Iterable[Heads]) -> tuple[Touch, ...]:
    return _summed((each.holder, each.elements) for each in heads)


def _summed(touches: Iterable[tuple[Holder, int]]) -> tuple[Touch, ...]:
    """Queries, keys and values may be packed in one tensor."""
    counts: dict[Holder, int] = {}
    for holder, elements in touches:
        counts[holder] = counts.get(holder, 0) + elements
    return tuple(counts.items())


def attend(
    node: ir.Node, query: Heads, key: Heads, value: Heads, caveat: str = "", *, masks: Sequence[int]
) -> list[Part]:
    """`masks` are the positions of the inputs that are added to the scores."""
    shapes = f"queries of {list(query.shape)}, keys of {list(key.shape)} and values of {list(value.shape)}"
    if 0 in (*query.shape, *key.shape, *value.shape):
        raise LoweringError(f"an operand is empty: it has {shapes}")
    if (
        key.shape[:3] != value.shape[:3]
        or (query.batch, query.size) != (key.batch, key.size)
        or query.count % key.count
    ):
        raise LoweringError(f"it is invalid: {shapes} do not suit one another")
    scores = _nest(query, key, reduced=query.size, columns=key.length)
    context = _nest(query, value, reduced=value.length, columns=value.size)
    count = query.batch * query.count * query.length * key.length
    logits, weights = Inner("logits", count), Inner("probabilities", count)
    added = [(mask, count) for at in masks if (mask := optional_input(node, at)) is not None]
    first = Product(scores, query.tensor, key.tensor, label="scores", right_bits=key.bits, caveat=caveat)
    second = Product(context, None, value.tensor, output_of(node), label="context", right_bits=value.bits)
    ops = (SOFTMAX_OPS + len(added)) * count
    return [
        first.holding(I=query.holder, W=key.holder, O=logits).with_ops(1),
        Remainder("softmax", "Softmax", ((logits, None), *added), ((weights, None),), ops, "rows"),
        second.holding(I=weights, W=value.holder),
    ]


def _nest(query: Heads, shared: Heads, *, reduced: int, columns: int) -> LoopNest:
    """`H` runs over the heads of the keys and values, and `G` over the query heads that share each."""
    group = {"G": query.count // shared.count} if query.count > shared.count else {}
    return LoopNest(
        loops=(
            ("C", reduced),
            ("D", query.length),
            ("K", columns),
            ("B", query.batch),
            ("H", shared.count),
            *group.items(),
        ),
        operands=(
            Operand("O", ("B", "H", *group, "D", "K")),
            Operand("I", ("B", "H", *group, "D", "C")),
            Operand("W", ("B", "H", "C", "K")),
        ),
    )
