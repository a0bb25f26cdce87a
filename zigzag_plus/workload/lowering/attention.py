"""Scaled dot-product attention: two products around a softmax. Masked positions count, as padding does."""

from dataclasses import dataclass

import onnx_ir as ir

from zigzag_plus.workload.layer import LoopNest, Operand
from zigzag_plus.workload.lowering.operands import (
    LoweringError,
    Shape,
    int_attribute,
    optional_input,
    output_of,
    shape_of,
)
from zigzag_plus.workload.lowering.parts import Part, Product, Remainder


@dataclass(frozen=True)
class Heads:
    """The queries, keys or values of an attention. `tensor` is None for those computed inside the node."""

    batch: int
    count: int
    length: int
    size: int
    tensor: ir.Value | None = None
    bits: int | None = None

    @property
    def shape(self) -> Shape:
        return self.batch, self.count, self.length, self.size


def lower_attention(node: ir.Node) -> list[Part]:
    """ONNX's own operator."""
    query = heads_of(node, 0, "q_num_heads")
    key, value = (heads_of(node, position, "kv_num_heads") for position in (1, 2))
    cache = cache_update(node, 4)
    return [*cache, *attend(node, query, with_past(node, 4, key), with_past(node, 5, value))]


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
    return Heads(batch, count, length + new.length, size, new.tensor)


def cache_update(node: ir.Node, position: int) -> list[Part]:
    return [] if optional_input(node, position) is None else [Remainder("cache", "Concat")]


def attend(node: ir.Node, query: Heads, key: Heads, value: Heads, caveat: str = "") -> list[Part]:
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
    return [
        Product(scores, query.tensor, key.tensor, label="scores", right_bits=key.bits, caveat=caveat),
        Remainder("softmax", "Softmax"),
        Product(context, None, value.tensor, output_of(node), label="context", right_bits=value.bits),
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
