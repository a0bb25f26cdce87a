"""The attention operators of ONNX Runtime's domain `com.microsoft`, over padded batches and over packed tokens."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from zigzag_plus.graph.nodes import attribute_value
from zigzag_plus.workload.lowering.attention import (
    FULL_CACHE,
    Attention,
    Heads,
    Span,
    head_size,
    heads_of,
    lengths_in,
    soft_cap_ops,
    stacked,
    touched,
    under_mask,
    under_padding,
    with_past,
)
from zigzag_plus.workload.lowering.masks import HIDDEN_AT
from zigzag_plus.workload.lowering.matrix_product import matmul_einsum
from zigzag_plus.workload.lowering.operands import Call, InvalidNodeError, LoweringError, shape_of
from zigzag_plus.workload.lowering.parts import Part, StreamedPart, counted_as, main_product
from zigzag_plus.workload.tensors import Tensor

_EVEN = "the lengths of its sequences are not known, and are taken to be equal. Give `{name}` with --input-value"
_MOST_SEQUENCES = 2**16


def lower_multi_head_attention(
    call: Call, *, bias_at: int = 3, masks: tuple[int, int] = (4, 5), past_at: int = 6
) -> list[Part]:
    """MultiHeadAttention and its kin. `masks` are the positions of the padding mask and of the bias of the scores."""
    attention = Attention(call, _multi_heads(call))
    attention.add_bias(bias_at)
    new = attention.key.length
    key, value = with_past(call, past_at, attention.key), with_past(call, past_at + 1, attention.value)
    if call.has(past_at) and call.has(past_at + 2):
        length, attention.caveat = _length_in_buffer(call, past_at + 2, new, capacity=key.length - new)
        key, value = replace(key, length=length), replace(value, length=length)
    attention.use_cache((past_at, past_at + 1), (1, 2), key, value)
    _set_masks(attention, new, masks[0])
    return attention.attend(masks, () if call.is_wanted(3) else _spans(call, attention.query, key.length, masks))


def _set_masks(attention: Attention, new: int, padding_at: int) -> None:
    """Under `unidirectional` the last query sees all keys, as long as it has a `new` one of its own."""
    call, queries = attention.call, attention.query.length
    attention.padding = call.input(padding_at)
    hidden_by = attribute_value(call.node, "mask_filter_value", HIDDEN_AT)
    attention.hides = isinstance(hidden_by, int | float) and hidden_by <= HIDDEN_AT
    if call.integer("unidirectional", 0) and new >= queries:
        attention.causal_shift = attention.key.length - queries


def _spans(call: Call, query: Heads, length: int, masks: Sequence[int]) -> Sequence[Span]:
    """The keys that the masks leave. `unidirectional` hides none, as the runtime lets the last query see them all."""
    spans = under_padding([Span(query.length, range(length))], call.input(masks[0]), query.batch)
    return under_mask(spans, call.input(masks[1]), query.batch) if masks[1:] else spans


def _multi_heads(call: Call) -> list[Heads]:
    """All three may be packed in the first input, or keys and values in the second."""
    if len(call.input_shape(0, 3, 5)) == 5:
        return stacked([_packed_heads(call, 0)] * 3, "BLHTS")
    query = heads_of(call, 0, "num_heads")
    if not call.has(1):
        return stacked([replace(query, size=head_size(query.size, 3))] * 3, "BLTHS")
    if len(call.input_shape(1, may_be_empty=True)) == 5:
        return [query, *stacked([_packed_heads(call, 1)] * 2, "BLHTS")]
    return [query, heads_of(call, 1, "num_heads"), heads_of(call, 2, "num_heads")]


def _packed_heads(call: Call, position: int) -> Heads:
    batch, length, count, _, size = call.input_shape(position, 5)
    return Heads(batch, count, length, size, call.inputs[position])


def lower_group_query_attention(call: Call) -> list[Part]:
    attention = Attention(call, _grouped_heads(call))
    length, attention.caveat = _attended_length(call, attention.key.length)
    attention.normalize(scales_at=14)
    attention.rotate(7, 8)
    shows_raw_scores = call.is_wanted(3) and call.integer("qk_output", 0) == 1
    spans = () if shows_raw_scores else _grouped_spans(call, attention.query, length)
    if call.integer("sliding_window_cache", 0):
        length = min(length, call.input_shape(3, 4)[2] + max(attention.key.length - 1, 0))
    key, value = _cached(call, 3, attention.key, length), _cached(call, 4, attention.value, length)
    attention.use_cache((3, 4), (1, 2), key, value)
    return attention.attend([10], spans, soft_cap_ops(call))


def _grouped_spans(call: Call, query: Heads, length: int) -> Sequence[Span]:
    """The keys that each sequence attends to. Each has its own length, and a chunk of queries may end in padding."""
    totals = [last + 1 for last in lengths_in(call, 5, query.batch) or [length - 1]]
    counts = lengths_in(call, 16, query.batch) or [query.length]
    is_causal, spans = call.integer("causal", 1), []
    for at in range(max(len(totals), len(counts))):
        total, count = totals[at % len(totals)], min(counts[at % len(counts)], query.length)
        count = min(count, total) if is_causal else count
        spans.append(Span(count, range(total), total - count, _keys_before(call), 0 if is_causal else None))
    return spans


def _keys_before(call: Call) -> int | None:
    """How many earlier keys a query sees. `local_window_size` counts its own position too."""
    window = call.integer("local_window_size", -1)
    return window - 1 if window > 0 else None


def _grouped_heads(call: Call) -> tuple[Heads, Heads, Heads]:
    if call.has(1):
        return heads_of(call, 0, "num_heads"), heads_of(call, 1, "kv_num_heads"), heads_of(call, 2, "kv_num_heads")
    batch, length, width = call.input_shape(0, 3)
    count, shared = (call.integer(name, least=1) for name in ("num_heads", "kv_num_heads"))
    query = Heads(batch, count, length, head_size(width, count + 2 * shared), call.inputs[0])
    query, key, value = stacked([query, *[replace(query, count=shared)] * 2], "BLTHS")
    # The query heads that share a key are neighbours here, which a stack cannot express.
    return query if shared in (1, count) else replace(query, layout="BLPS"), key, value


def _attended_length(call: Call, new: int) -> tuple[int, str]:
    """The cache may be a buffer with room to spare, so the inputs that give the length come before its shape."""
    past, total_input = call.input(3), call.input(6)
    most = new if past is None else new + shape_of(past, 4, may_be_empty=True)[2]
    last_position, total = (max(call.known(at) or (), default=None) for at in (5, 6))
    length = total if last_position is None else last_position + 1
    if length is None:
        name = "total_sequence_length" if total_input is None else total_input.name
        return most, "" if most == new else FULL_CACHE.format(length=most, name=name)
    if length < new and last_position is None:
        raise InvalidNodeError(f"its total length, {length}, is less than its {new} new positions")
    if length > most and not call.integer("sliding_window_cache", 0):
        return length, (
            f"its total length, {length}, is costed, but its cache and new positions make only {most}. "
            "Bind the total to their sum"
        )
    return max(length, new), ""


def _cached(call: Call, position: int, new: Heads, length: int) -> Heads:
    """The products read the cache, which may be quantized, with two elements to a byte."""
    cache, bits = call.input(position), call.integer("kv_cache_bit_width", 0, least=0)
    if not bits:
        with_past(call, position, new)  # rejects a cache of another shape
    return replace(new, length=length, tensor=cache or new.tensor, bits=bits or None)


def lower_projected_attention(
    call: Call, *, past_at: int = 4, filled_at: int | None = 6, masks: Sequence[int] = (3, 5)
) -> list[Part]:
    """Attention and its relatives, which start with the projection to queries, keys and values."""
    batch, length, _ = call.input_shape(0, 3)
    attention, attended = _projected(call, batch, length), length
    if call.has(past_at):
        cached = call.input_shape(past_at, 5, may_be_empty=True)[3]
        attended += cached
        if call.integer("past_present_share_buffer", 0):
            if filled_at is None or not call.has(filled_at):
                raise InvalidNodeError("it shares its cache's buffer, and lacks `past_sequence_length`")
            attended, attention.caveat = _length_in_buffer(call, filled_at, length, capacity=cached)
    attention.rotate()
    key, value = replace(attention.key, length=attended), replace(attention.value, length=attended)
    attention.use_cache([past_at], (1, 1), key, value)
    _set_masks(attention, length, masks[0])
    return attention.attend(masks, _spans(call, attention.query, attended, masks))


def _projected(call: Call, batch: int, length: int) -> Attention:
    """An attention whose queries, keys and values are the product of the first two inputs."""
    source, weights = call.input_shape(0), call.input_shape(1, 2)
    count, width = call.integer("num_heads", least=1), weights[1]
    widths = call.integers("qkv_hidden_sizes", [width // 3] * 3, least=1)
    if sum(widths) != width:
        raise InvalidNodeError(f"queries, keys and values of {widths} do not make up its {width} columns")
    projection = replace(main_product(call, matmul_einsum(source, weights), label="qkv", weighted=True), result=None)
    heads = [Heads(batch, count, length, head_size(own, count), held_in=projection.tensor("O")) for own in widths]
    return Attention(call, stacked(heads, "BLTHS"), projection.in_order("OIW"))


def _length_in_buffer(call: Call, filled_at: int, new: int, *, capacity: int) -> tuple[int, str]:
    if (filled := call.known(filled_at)) is None:
        return capacity, FULL_CACHE.format(length=capacity, name=call.given(filled_at)[0].name)
    if not 0 <= (past := max(filled)) <= capacity - new:
        raise InvalidNodeError(f"{past} past and {new} new positions do not suit a cache of {capacity}")
    return past + new, ""


def lower_packed_attention(call: Call) -> list[Part]:
    attention = _projected(call, 1, call.input_shape(0, 2)[0])
    counts, attention.caveat = _lengths(call, 4, attention.query.length)
    return _attend_packed(attention, [Span(count, range(count)) for count in counts], masks=[5])


def lower_packed_multi_head_attention(call: Call) -> list[Part]:
    count, shape = call.integer("num_heads", least=1), call.input_shape(0, 2, 4)
    if len(shape) == 4:
        attention = Attention(call, [Heads(1, count, shape[0], shape[3], call.inputs[0])] * 3)
    else:
        attention = Attention(call, [_token_heads(call, position, count) for position in range(3)])
    attention.add_bias(3)
    counts, attention.caveat = _lengths(call, 5, shape[0])
    return _attend_packed(attention, [Span(count, range(count)) for count in counts], masks=[6])


def lower_paged_attention(call: Call) -> list[Part]:
    """A `LATENT` cache has no values of its own: they are the first channels of its keys."""
    count, shared = (call.integer(name, least=1) for name in ("num_heads", "kv_num_heads"))
    if call.has(1):
        query, key = _token_heads(call, 0, count), _token_heads(call, 1, shared)
    else:
        query = replace(_token_heads(call, 0, count + 2 * shared), count=count)
        key = replace(query, count=shared)
    value = _token_heads(call, 2, shared) if call.has(2) else key
    attention = Attention(call, (query, key, value))
    counts, attention.caveat = _lengths(call, 5, query.length)
    capacity = call.input_shape(3, 4)[1] * call.input_shape(7, 2)[1]
    if (pasts := lengths_in(call, 6, len(counts))) is None:
        pasts = [max(0, capacity - new) for new in counts]
        attention.caveat = FULL_CACHE.format(length=capacity, name=getattr(call.inputs[6], "name", "past_seqlens"))
    right = 0 if call.integer("is_causal", 1) else None
    pairs = zip(counts, pasts * (len(counts) // len(pasts)), strict=True)
    spans = [Span(new, range(past + new), past, _keys_before(call), right) for new, past in pairs]
    attention.normalize(scales_at=12)
    attention.rotate(8, 9)
    new = [attention.key, value] if call.has(4) else [attention.key]
    cached = [_in_cache(call, side, heads) for side, heads in enumerate(new)]
    reads = [*touched(new), *((pages, 0) for pages in call.given(3, 4))]
    attention.parts.append(StreamedPart("cache", "Concat", reads, touched(cached), appends=True))
    attention.key = cached[0]
    attention.value = replace(cached[-1], size=call.integer("v_head_size", 0, least=0) or value.size)
    return _attend_packed(attention, spans)


def _in_cache(call: Call, side: int, new: Heads) -> Heads:
    """The new keys (`side` 0) or values (1) as the cache holds them, which may be two to a byte."""
    is_halved = "4" in call.text(f"{'kv'[side]}_cache_dtype", "").replace("e4m3", "")
    updated = [value for value in call.outputs[1 + side : 2 + side] if value.name]
    cache = Tensor(("keys", "values")[side], (new.elements,)) if not updated else updated[0]
    return replace(new, tensor=call.inputs[3 + side], bits=4 if is_halved else None, held_in=cache)


def _token_heads(call: Call, position: int, count: int) -> Heads:
    tokens, width = call.input_shape(position, 2)
    return Heads(1, count, tokens, head_size(width, count), call.inputs[position])


def _lengths(call: Call, position: int, tokens: int) -> tuple[list[int], str]:
    """From the input that has their running sums, and what had to be assumed."""
    batch, (sums,) = call.input_shape(position, 1)[0] - 1, call.given(position)
    if not 1 <= batch <= _MOST_SEQUENCES:
        raise LoweringError(f"`{sums.name}` lists {batch:,} sequences, and 1 to {_MOST_SEQUENCES:,} are costed")
    if (ends := call.known(position)) is None:
        each, more = divmod(tokens, batch)
        return [each + (at < more) for at in range(batch)], _EVEN.format(name=sums.name) if batch > 1 else ""
    if ends != sorted(ends) or not 0 < ends[-1] - ends[0] <= tokens:
        raise InvalidNodeError(f"the running sums in `{sums.name}` do not suit its {tokens} tokens")
    return [end - start for start, end in pairwise(ends)], ""


def _attend_packed(attention: Attention, spans: Sequence[Span], masks: Sequence[int] = ()) -> list[Part]:
    """There is no padding to count: the model's count is that of each sequence's own queries and keys."""
    query, key, value = (
        replace(each, batch=len(spans), layout="") for each in (attention.query, attention.key, attention.value)
    )
    packed = Attention(attention.call, (query, key, value))
    packed.caveat = attention.caveat
    scores = query.count * sum(span.queries * len(span.keys) for span in spans)
    return [*attention.parts, *counted_as(packed.attend(masks, spans), scores * (key.size + value.size))]
