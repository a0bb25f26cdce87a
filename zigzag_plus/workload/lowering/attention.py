"""Scaled dot-product attention: two products around a softmax. Keys that no query sees are left out."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from zigzag_plus.graph.constants import Array
from zigzag_plus.graph.decoders.hints import MASKED_WINDOW
from zigzag_plus.graph.nodes import attribute_value, static_shape, subgraphs
from zigzag_plus.workload.einsum import Einsum, Operand, Window
from zigzag_plus.workload.lowering.diagonals import Line
from zigzag_plus.workload.lowering.masks import HIDDEN_AT, Scores, Term
from zigzag_plus.workload.lowering.operands import Call, InvalidNodeError, LoweringError, content_of, shape_of
from zigzag_plus.workload.lowering.parts import (
    Part,
    PartAccess,
    PartTensor,
    Product,
    StreamedPart,
    counted_as,
    in_groups,
    part_shape,
)
from zigzag_plus.workload.lowering.streamed.indexing import ranks_of
from zigzag_plus.workload.lowering.streamed.movement import ROTARY_OPS
from zigzag_plus.workload.lowering.streamed.reductions import RMS_NORM_OPS, SOFTMAX_OPS
from zigzag_plus.workload.lowering.streamed.rules import may_hold_macs
from zigzag_plus.workload.tensors import FIXED, IRREGULAR, Shape, Tensor, View, ViewAxis, along, shifted_axis

# A block of queries is this much shorter than its window, so it computes at most a quarter more than its band.
_BLOCKS_PER_WINDOW = 8
FULL_CACHE = (
    "the filled length of its cache is not known, so it is taken to hold all {length} positions. "
    "Give `{name}` with --input-value to cost fewer"
)


@dataclass(frozen=True)
class Span:
    """What one sequence of the batch attends to, out of the `keys`, whose positions are in order.

    Its queries stand at the positions from `start` on. Each sees `left` keys before its own and `right` behind it, or
    all where that is None. Unless it `has_band`, a window only masks the scores, as causality does.
    """

    queries: int
    keys: Sequence[int]
    start: int = 0
    left: int | None = None
    right: int | None = None
    has_band: bool = True

    def between(self, first: int, end: int) -> "Span":
        return replace(self, keys=self.keys[bisect_left(self.keys, first) : bisect_left(self.keys, end)])


class Band(NamedTuple):
    """The scores that are computed: `blocks` of `queries` by `keys`, which overlap and have `reached` keys in all."""

    queries: int
    keys: int
    blocks: int
    reached: int

    @property
    def scores(self) -> int:
        return self.blocks * self.queries * self.keys


def bands_of(spans: Sequence[Span], batch: int) -> Counter[Band]:
    """The bands of scores that are computed, with how many sequences have each.

    A single span holds for the whole batch.
    """
    bands = in_groups((band for span in spans if (band := _band(span))), key=lambda band: band.scores)
    # With nothing to attend to, a layer must still write the result.
    bands = bands or Counter([Band(1, 1, 1, 1)])
    return Counter({band: count * batch // len(spans) for band, count in bands.items()})


def _cropped(span: Span) -> Span:
    """Without the queries at either end that see no key, and the keys that no query sees."""
    if not span.keys:
        return span
    first, end = span.start, span.start + span.queries
    if span.right is not None:
        first = max(first, span.keys[0] - span.right)
    if span.left is not None:
        end = min(end, span.keys[-1] + span.left + 1)
    lowest = span.keys[0] if span.left is None else first - span.left
    seen = span.between(lowest, span.keys[-1] + 1 if span.right is None else end + span.right)
    return replace(seen, queries=end - first, start=first)


def _band(span: Span) -> Band | None:
    span = _cropped(span)
    if span.queries <= 0 or not (reached := len(span.keys)):
        return None
    whole = Band(span.queries, reached, 1, reached)
    if span.left is None or span.right is None or not span.has_band:
        return whole
    window = span.left + span.right + 1
    # Powers of two, and keys in whole blocks, give loops that arrays and memories divide.
    rows = 1 << max(0, (window // _BLOCKS_PER_WINDOW).bit_length() - 1)
    sliding = Band(rows, -(-(rows + window - 1) // rows) * rows, -(-whole.queries // rows), reached)
    return sliding if sliding.scores < whole.scores else whole


def lengths_in(call: Call, position: int, batch: int) -> list[int] | None:
    """One for each sequence, if they are known."""
    lengths = call.known(position)
    if lengths is not None and len(lengths) not in (1, batch):
        raise InvalidNodeError(f"`{call.given(position)[0].name}` has {len(lengths)} lengths for a batch of {batch}")
    return lengths


def under_mask(spans: Sequence[Span], mask: ir.Value | None, batch: int) -> Sequence[Span]:
    """The spans without the keys that a mask hides. It is true, or adds a finite number, where a query sees a key."""
    length = (static_shape(mask) or (1,))[-1]
    if mask is None or length == 1:
        return spans
    content = content_of(mask)
    if content is None or content.ndim > 4:
        return [span.between(0, length) for span in spans]
    is_seen = content if content.dtype == bool else content.astype(np.float64) > HIDDEN_AT
    return _among(spans, is_seen.reshape((1,) * (4 - content.ndim) + content.shape), batch)


def under_padding(spans: Sequence[Span], mask: ir.Value | None, batch: int) -> Sequence[Span]:
    """ONNX Runtime's mask: 0 for each key that is padding, or a list of where each sequence ends, and may start."""
    if mask is None or (content := content_of(mask)) is None or not content.size:
        return spans
    if content.ndim > 1:
        return _among(spans, content > 0, batch)
    listed = content.ravel().tolist()
    if len(listed) not in (batch, 2 * batch, 3 * batch + 2):
        raise InvalidNodeError(f"`{mask.name}` has {len(listed)} entries for a batch of {batch}")
    starts = listed[batch:] if len(listed) == 2 * batch else [0] * batch
    return [spans[at % len(spans)].between(starts[at], listed[at]) for at in range(batch)]


def _among(spans: Sequence[Span], is_seen: Array, batch: int) -> Sequence[Span]:
    """The first axis is the batch, and the last the keys."""
    if len(is_seen) not in (1, batch) or not is_seen.size:
        return spans
    seen = [np.flatnonzero(own.reshape(-1, own.shape[-1]).any(axis=0)).tolist() for own in is_seen]
    pairs = ((spans[at % len(spans)], seen[at % len(seen)]) for at in range(max(len(spans), len(seen))))
    # A mask that hides every key leaves a softmax over all of them.
    return [replace(span, keys=[key for key in keys if key in span.keys] or span.keys) for span, keys in pairs]


@dataclass(frozen=True)
class Heads:
    """The queries, keys or values of an attention. `tensor` is None for those computed inside the node.

    `held_in` is where an earlier part of the node has put them. `layout` is the order of the axes there, if it is
    known: batch, heads, length and size are `B`, `H`, `L` and `S`. Where queries, keys and values share a tensor, they
    lie along `T`, and `stack` has where these start and its size. `H` then counts the heads of the keys, and the query
    heads that share one lie along `T` too. Along `P`, the query heads are followed by those of the keys and values.
    """

    batch: int
    count: int
    length: int
    size: int
    tensor: ir.Value | None = None
    bits: int | None = None
    held_in: PartTensor | None = None
    layout: str = ""
    stack: tuple[int, int] = (0, 1)

    @property
    def shape(self) -> Shape:
        return self.batch, self.count, self.length, self.size

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def holder(self) -> PartTensor:
        holder = self.held_in or self.tensor
        assert holder is not None
        return holder


class Attention:
    """Collects the parts of an attention, while its queries, keys and values pass through them.

    `caveat` says what had to be assumed about the lengths. Query `q` sees no key behind `q + causal_shift`, and
    `padding` is 0 where a query does not see a key; these scores are computed all the same. Unless it `hides`
    them, it only lowers them.
    """

    def __init__(self, call: Call, heads: Iterable[Heads], *parts: Part) -> None:
        self.call, self.parts, self.caveat = call, list(parts), ""
        self.query, self.key, self.value = heads
        self.causal_shift: int | None = None
        self.padding: ir.Value | None = None
        self.hides = True

    def add_bias(self, position: int) -> None:
        if bias := self.call.given(position):
            self.query, self.key, self.value = self._pass("bias", "Add", 1, [self.query, self.key, self.value], bias)

    def normalize(self, scales_at: int) -> None:
        if scales := self.call.given(scales_at, scales_at + 1):
            self.query, self.key = self._pass("norm", "RMSNormalization", RMS_NORM_OPS, [self.query, self.key], scales)

    def rotate(self, *tables_at: int) -> None:
        if self.call.integer("do_rotary", 0):
            rows = self.query.batch * self.query.length * self.query.size // 2
            angles = [(table, rows) for table in self.call.given(*tables_at)]
            self.query, self.key = self._pass("rotary", "RotaryEmbedding", ROTARY_OPS, [self.query, self.key], angles)

    def _pass(self, label: str, op: str, each: int, heads: list[Heads], others: Sequence[PartAccess]) -> list[Heads]:
        """Adds a pass of `each` operations per element over these heads, and returns them as it leaves them."""
        result = Tensor(f"after_{label}", (sum(one.elements for one in heads),))
        self.parts.append(StreamedPart(label, op, [*touched(heads), *others], [result], each * result.elements))
        return stacked([replace(one, held_in=result) for one in heads], "BLHTS")

    def use_cache(self, past_at: Sequence[int], present_at: Sequence[int], key: Heads, value: Heads) -> None:
        """Attends to this `key` and `value` instead. The new entries are appended in place, if they are kept."""
        new, pasts, outputs = (self.key, self.value), self.call.given(*past_at), self.call.outputs
        if pasts or any(map(self.call.is_wanted, present_at)):
            presents = [outputs[at] if at < len(outputs) and outputs[at].name else None for at in present_at]
            key, value = whole = [
                replace(heads, held_in=present or Tensor(label, heads.shape, type_bits=heads.bits or 0), layout="BHLS")
                for heads, present, label in zip((key, value), presents, ("keys", "values"), strict=True)
            ]
            if key.holder is value.holder:
                key, value = stacked(whole, "TBHLS")
            writes = touched(replace(added, held_in=kept.holder) for added, kept in zip(new, whole, strict=True))
            reads = [*touched(new), *((past, 0) for past in pasts)]
            part = StreamedPart("cache", "Concat", reads, writes, appends=bool(pasts))
            self.parts.append(_with_cache_views(part, new, whole, pasts))
        self.key, self.value = key, value

    def attend(
        self, masks: Sequence[int] = (), spans: Sequence[Span] = (), ops_each: int = 0, *, is_softmax: bool = True
    ) -> list[Part]:
        """The parts so far, and then the two products with the softmax between them.

        `masks` are the positions of the inputs that are added to the scores, on each of which `ops_each` more
        operations are done. Without `spans`, all keys are attended to. Sequences that attend to as many keys share
        their layers. The model's count is that of all queries and keys. `is_softmax` is as in `WorkloadNode`.
        """
        query, key, value, result = self.query, self.key, self.value, self.call.result
        _check_heads(query, key, value)
        bands = bands_of(spans or [Span(query.length, range(key.length))], query.batch)
        # Keys that the model is given, and that are more than its queries, are a cache that something else has filled.
        is_fed = key.tensor is not None and key.tensor.is_graph_input()
        is_fed_cache = is_fed and key.length > query.length
        # What a window or a causal mask leaves out is not proportional to the lengths.
        is_windowed = any(span.left is not None or span.right is not None for span in spans)
        layout = {4: "BHLS", 3: "BLHS"}.get(len(static_shape(result) or ()), "")
        output = Heads(query.batch, query.count, query.length, value.size, result, layout=layout)
        by_band = defaultdict(list)
        for span in spans or [Span(query.length, range(key.length))]:
            by_band[_band(span)].append(span)
        # Sequences that are costed at the size of a longer one have no place of their own in its scores.
        is_plain = by_band.keys() - {None} == bands.keys()
        parts: list[Part] = []
        for number, (band, batch) in enumerate(bands.items(), start=1):
            own = str(number) if len(bands) > 1 else ""
            shape = (batch, query.count, band.blocks * band.queries, band.keys)
            logits, weights = Tensor(f"logits{own}", shape), Tensor(f"probabilities{own}", shape)
            own_spans = by_band[band] if is_plain else []
            scores = _viewing(_product(batch, band, query, key, "K"), own_spans, I=query, W=key)
            scores = replace(
                scores.holding(I=query.holder, O=logits),
                left=query.tensor,
                label=f"scores{own}",
                caveat=self.caveat,
                reads_cache=is_fed_cache,
                fixed_ranks=("D", "K") if is_windowed or is_fed else (),
            )
            added = [(mask, logits.elements) for mask in self.call.given(*masks)]
            ops = (SOFTMAX_OPS + len(added) + ops_each) * logits.elements
            context = _product(batch, band, query, value, "C").holding(I=weights)
            context = _viewing(context, own_spans, W=value, O=output)
            softmax = StreamedPart(f"softmax{own}", "Softmax", [logits, *added], [weights], ops, "rows")
            masked = [self._scores(span, masks) for span in own_spans if band.blocks == 1 and self.hides]
            parts += [
                scores.with_ops(1),
                replace(softmax, is_softmax=is_softmax, scores=masked),
                replace(context, result=result, label=f"context{own}", reads_cache=is_fed_cache),
            ]
        return [*self.parts, *counted_as(parts, prod(query.shape[:3]) * key.length * (key.size + value.size))]

    def _scores(self, span: Span, masks: Sequence[int]) -> Scores:
        """What hides scores of one sequence, counted from the first query and the first key that are computed."""
        seen = _cropped(span)
        if seen.keys[-1] - seen.keys[0] >= len(seen.keys):
            return Scores(seen.queries, len(seen.keys))  # keys are left out in between, which bends the diagonals
        skipped, own = seen.start - span.start, seen.start - seen.keys[0]
        # In a cache that is not as full as was assumed, the window lies further back.
        first = None if span.left is None or self.caveat else own - span.left
        last = None if span.right is None else own + span.right
        if self.causal_shift is not None:
            last = self.causal_shift + skipped - seen.keys[0]
        terms = []
        for mask in self.call.given(*masks):
            rank, is_padding = len(static_shape(mask) or ()), mask is self.padding
            # ONNX Runtime's padding has a list of lengths in one axis, and no queries in two.
            if not is_padding or rank > 1:
                queries = None if is_padding and rank == 2 else Line(-2, skipped)
                terms.append(
                    Term(mask, (queries, Line(-1, seen.keys[0])), is_padding or mask.dtype == ir.DataType.BOOL)
                )
        return Scores(seen.queries, len(seen.keys), first, last, tuple(terms))


def lower_attention(call: Call) -> list[Part]:
    """ONNX's own operator."""
    query, key = heads_of(call, 0, "q_num_heads"), heads_of(call, 1, "kv_num_heads")
    attention = Attention(call, (query, key, heads_of(call, 2, "kv_num_heads")))
    attention.use_cache((4, 5), (1, 2), with_past(call, 4, key), with_past(call, 5, attention.value))
    total = attention.key.length
    past = total - key.length
    left, right = (call.integer(f"{side}_window_size", -1, least=-1) for side in ("left", "right"))
    right = 0 if call.integer("is_causal", 0) else right
    span = Span(query.length, range(total), past, None if left < 0 else left, None if right < 0 else right)
    span = replace(span, has_band=MASKED_WINDOW not in call.node.metadata_props)
    spans = [span]
    if lengths := lengths_in(call, 6, query.batch):
        spans = [replace(span, start=past or length - query.length).between(0, length) for length in lengths]
    elif (filled := call.input(6)) is not None:
        spans = [replace(span, start=past or max(0, total - query.length))]
        attention.caveat = FULL_CACHE.format(length=total, name=filled.name)
    shows_raw_scores = call.is_wanted(3) and call.integer("qk_matmul_output_mode", 0) < 2
    seen = () if shows_raw_scores else under_mask(spans, call.input(3), query.batch)
    return attention.attend([3], seen, soft_cap_ops(call))


def soft_cap_ops(call: Call) -> int:
    """The operations of `cap * tanh(score / cap)` on each score, if the node has a cap."""
    return 3 if attribute_value(call.node, "softcap", 0) else 0


def lower_flex_attention(call: Call) -> list[Part]:
    """Lower FlexAttention. Each node of the subgraphs that modify the scores is one operation on each of them."""
    modifiers = [inner for graph in subgraphs(call.node) for inner in graph.all_nodes() if inner.op_type != "Constant"]
    if any(map(may_hold_macs, modifiers)):
        raise LoweringError("its subgraphs may hold MACs, and are not costed")
    for position in range(3):
        call.input_shape(position, 4)
    attention = Attention(call, [heads_of(call, position, "") for position in range(3)])
    return attention.attend(ops_each=len(modifiers), is_softmax="prob_mod" not in call.node.attributes)


def heads_of(call: Call, position: int, count_attribute: str) -> Heads:
    """From an input of (batch, heads, length, size) or (batch, length, heads * size)."""
    tensor, shape = call.input(position), call.input_shape(position, 3, 4, may_be_empty=True)
    if len(shape) == 4:
        return Heads(shape[0], shape[1], shape[2], shape[3], tensor, layout="BHLS")
    count = call.integer(count_attribute, least=1)
    return Heads(shape[0], count, shape[1], head_size(shape[2], count), tensor, layout="BLHS")


def stacked(heads: Sequence[Heads], layout: str) -> list[Heads]:
    """Heads that lie one behind the other in one tensor. They have this layout if they differ only in their number."""
    shared = heads[-1].count
    if not shared or any(
        (*one.shape[::2], one.size, one.count % shared) != (*heads[0].shape[::2], heads[0].size, 0) for one in heads
    ):
        return [replace(one, layout="") for one in heads]
    *starts, total = accumulate((one.count // shared for one in heads), initial=0)
    return [replace(one, layout=layout, stack=(start, total)) for one, start in zip(heads, starts, strict=True)]


def head_size(width: int, count: int) -> int:
    if width % count:
        raise InvalidNodeError(f"a width of {width} does not divide into {count} heads")
    return width // count


def with_past(call: Call, position: int, new: Heads) -> Heads:
    """The new keys or values behind those of the cache, if that input is given."""
    if (tensor := call.input(position)) is None:
        return new
    batch, count, length, size = shape_of(tensor, 4, may_be_empty=True)
    if (batch, count, size) != (new.batch, new.count, new.size):
        raise InvalidNodeError(
            f"the cache `{tensor.name}` of {[batch, count, length, size]} does not suit "
            f"new entries of {list(new.shape)}"
        )
    return replace(new, length=length + new.length)


def _with_cache_views(
    part: StreamedPart, new: Sequence[Heads], whole: Sequence[Heads], pasts: Sequence[ir.Value]
) -> StreamedPart:
    """The ranks are the axes of the new entries, if keys and values have one shape. They land behind the past ones."""
    if new[0].shape != new[1].shape or any(len(heads.layout) != 4 for heads in new):
        return part
    ranks = dict(zip("BHLS", ranks_of(new[0].shape), strict=True))
    start, (rank, length) = whole[0].length - new[0].length, ranks["L"]

    def in_cache(size: int) -> View:
        return (*along([ranks["B"], ranks["H"]]), shifted_axis(rank, length, size, start), *along([ranks["S"]]))

    views = {heads.holder: along(ranks[axis] for axis in heads.layout) for heads in new}
    views |= {heads.holder: in_cache(heads.length) for heads in whole} | dict.fromkeys(pasts, in_cache(start))
    return replace(part, ranks=tuple(ranks.values()), views=views)


def touched(heads: Iterable[Heads]) -> list[PartAccess]:
    """Queries, keys and values may be packed in one tensor."""
    counts = Counter[PartTensor]()
    for each in heads:
        counts[each.holder] += each.elements
    return list(counts.items())


def _check_heads(query: Heads, key: Heads, value: Heads) -> None:
    shapes = f"queries of {list(query.shape)}, keys of {list(key.shape)} and values of {list(value.shape)}"
    if 0 in (*query.shape, *key.shape, *value.shape):
        raise LoweringError(f"an operand is empty: it has {shapes}")
    suits_keys = (query.batch, query.size) == (key.batch, key.size) and not query.count % key.count
    if not suits_keys or key.shape[:3] != value.shape[:3]:
        raise InvalidNodeError(f"{shapes} do not suit one another")


def _product(batch: int, band: Band, query: Heads, shared: Heads, positions: str) -> Product:
    """One product of an attention, whose `W` is the `shared` keys or values, with the view of its scores.

    `H` runs over the heads of the keys and values, and `G` over the query heads that share each.
    `positions` is the rank of the keys. `N` runs over the blocks of a band, each a step further along them.
    """
    group = {"G": query.count // shared.count} if query.count > shared.count else {}
    blocks = {"N": band.blocks} if band.blocks > 1 else {}
    sizes = {"C": shared.size, "D": band.queries, "K": shared.size} | {positions: band.keys}
    keys = Window("P", "N", positions, band.queries, 1, band.reached) if blocks else positions
    einsum = Einsum(
        ranks=(*sizes.items(), ("B", batch), ("H", shared.count), *group.items(), *blocks.items()),
        operands=(
            Operand("O", ("B", "H", *group, *blocks, "D", "K")),
            Operand("I", ("B", "H", *group, *blocks, "D", "C")),
            Operand("W", ("B", "H", *(keys if rank == positions else rank for rank in "CK"))),
        ),
    )
    product = Product(einsum, right=shared.tensor, right_bits=shared.bits).holding(W=shared.holder)
    return product.in_order("O" if positions == "K" else "I")


def _viewing(product: Product, spans: Sequence[Span], **operands: Heads) -> Product:
    """The product with views of these operands, where their layout is known and all its sequences start alike."""
    einsum, views = product.einsum, dict(product.views)
    sizes, seen = einsum.sizes, [_cropped(span) for span in spans]
    for name, heads in operands.items():
        stored = _stored_length(heads)
        if name == "W":
            rank, width = "KC" if "I" in operands else "CK"
            length = (
                _keys_axis(einsum, rank, seen, stored) if all(span.keys[-1] < heads.length for span in seen) else None
            )
        else:
            width = "C" if name == "I" else "K"
            length = _queries_axis(
                sizes, {own.start - span.start for own, span in zip(seen, spans, strict=True)}, stored
            )
        if length is None or not heads.layout or sizes["B"] != heads.batch or heads.length > stored:
            continue
        group = along([("G", sizes.get("G", 1))] if name != "W" else [])
        axes = {axis: along([(own, sizes[own])]) for axis, own in (("B", "B"), ("H", "H"), ("S", width))}
        if "T" in heads.layout:
            first, total = heads.stack
            axes["T"] = (ViewAxis("G", total, sizes["G"], first) if group else ViewAxis(FIXED, total, 1, first),)
        elif "P" in heads.layout:
            axes["P"] = (ViewAxis(IRREGULAR, heads.stack[1] * sizes["H"], heads.count),)
        else:
            axes["H"] += group
        views[name] = tuple(each for axis in heads.layout for each in (axes | {"L": length})[axis])
    return replace(product, views=views)


def _stored_length(heads: Heads) -> int:
    """The positions in their tensor. A cache may have room to spare."""
    shape = (part_shape(heads.holder) or ()) if heads.layout.endswith("HLS") else ()
    return shape[-2] if len(shape) == len(heads.layout) > 0 and shape[-1] == heads.size else heads.length


def _queries_axis(sizes: Mapping[str, int], starts: set[int], stored: int) -> View | None:
    if sizes["D"] * sizes.get("N", 1) == stored and starts <= {0}:
        return along((rank, sizes.get(rank, 1)) for rank in "ND")
    if len(starts) != 1 or "N" in sizes or min(starts) + sizes["D"] > stored:
        return None
    return (shifted_axis("D", sizes["D"], stored, min(starts)),)


def _keys_axis(einsum: Einsum, rank: str, spans: Sequence[Span], stored: int) -> View | None:
    length, window = einsum.sizes[rank], einsum.windows.get("P")
    if window is None and length == stored:
        return along([(rank, length)])
    if any(span.keys[-1] - span.keys[0] >= len(span.keys) for span in spans):
        return None
    starts = {span.start - (span.left or 0) if window else span.keys[0] for span in spans}
    # What a block spans beyond the keys that are read must be padding, and no other part of the tensor.
    if len(starts) != 1 or (window and window.size != stored and window.padding(einsum.sizes["N"], length)):
        return None
    if window:
        return (ViewAxis(window.name, stored, window.extent(einsum.sizes["N"], length), min(starts)),)
    return (shifted_axis(rank, length, stored, min(starts)),)
