"""ONNX Runtime's own operators, which its optimizers and quantizers put into models."""

import onnx_ir as ir

from zigzag_plus.graph.dims import Dim, exact_div, floor_div, most
from zigzag_plus.graph.shapes.infos import Info, TensorInfo
from zigzag_plus.graph.shapes.rules import elementwise, products, windows
from zigzag_plus.graph.shapes.rules.call import Call, Rule, ShapeError, axis_in, each
from zigzag_plus.graph.shapes.rules.elementwise import same_shape
from zigzag_plus.graph.shapes.rules.layout import concatenated
from zigzag_plus.graph.shapes.rules.products import by_heads, multiplied


def _packed_matmul(call: Call) -> TensorInfo:
    return call.like(multiplied(call, call.shape(), [call.required("K"), call.required("N")]))


def _bnb4_matmul(call: Call) -> TensorInfo:
    weights = [call.required("K"), call.required("N")]
    return call.like(multiplied(call, call.shape(), weights if call.attribute("transB", 1) else weights[::-1]))


def _fused_matmul(call: Call) -> TensorInfo:
    sides = []
    for position, side in enumerate("AB"):
        shape = call.shape(position)
        if call.attribute(f"transBatch{side}") and len(shape) > 2:
            shape = [*shape[1:-1], shape[0], shape[-1]]
        if call.attribute(f"trans{side}") and len(shape) > 1:
            shape = [*shape[:-2], shape[-1], shape[-2]]
        sides.append(shape)
    return call.like(multiplied(call, *sides))


def _product_like(position: int) -> Rule:
    return lambda call: call.like(multiplied(call, call.shape(), call.shape(1)), position)


def _quantized_gemm(call: Call) -> TensorInfo:
    return TensorInfo(call.dtype(8) if call.has(8) else ir.DataType.FLOAT, products.gemm(call, 3))


def _channels_last_conv(call: Call) -> TensorInfo:
    filters, *kernel, channels = call.shape(1)
    return call.like(windows.convolved(call, [filters, channels, *kernel], last=True))


def _multi_head_attention(call: Call) -> list[Info]:
    heads, query = call.required("num_heads"), call.shape(0, 3, 5)
    batch, queries = query[:2]
    if len(query) == 5:
        keys, key_size, value_size = queries, query[4], query[4]
    elif len(key := call.shape(1, 3, 4, 5)) == 5:
        keys, key_size, value_size = key[1], key[4], key[4]
    else:
        (_, _, keys, key_size), value_size = by_heads(key, heads), by_heads(call.shape(2, 3, 4), heads)[3]
    stored = total = keys + call.shape(6, 4)[2] if call.has(6) else keys
    if call.has(6) and call.has(8):
        # The cache is a buffer of a fixed size, and this input says how much of it is filled.
        stored, filled = call.shape(6)[2], call.scalar(8)
        total = None if filled is None else filled + keys
    return [
        call.like([batch, queries, heads * value_size]),
        call.like([batch, heads, stored, key_size]),
        call.like([batch, heads, stored, value_size]),
        call.like([batch, heads, queries, total]),
    ]


def _group_query_attention(call: Call) -> list[Info]:
    heads, shared_heads = call.required("num_heads"), call.required("kv_num_heads")
    batch, _, queries, size = by_heads(call.shape(0, 3), heads if call.has(1) else heads + 2 * shared_heads)
    past = call.shape(3, 4) if call.has(3) else [batch, shared_heads, 0, size]
    total = call.scalar(6) if call.has(6) else None
    if total is None:
        total = past[2] + (call.shape(1, 3)[1] if call.has(1) else queries)
    # A cache that is longer than the sequence is a buffer, which is written in place.
    stored = past[2] if call.attribute("sliding_window_cache") else most(total, past[2])
    present = call.like([batch, shared_heads, stored, past[3]], 3 if call.has(3) else 0)
    return [call.like([batch, queries, heads * size]), present, present, call.like([batch, heads, queries, total])]


def _projecting_attention(call: Call, past_at: int, typed_as: int) -> list[Info]:
    """`Attention` and `QAttention`, which hold the weights that make their queries, keys and values."""
    (batch, queries, hidden), (taken, made) = call.shape(0, 3), call.shape(1, 2)
    call.equal(hidden, taken, "its input's hidden size and that which its weights take")
    heads = call.required("num_heads")
    _, key_hidden, value_hidden = call.attribute("qkv_hidden_sizes") or [exact_div(made, 3)] * 3
    past = call.shape(past_at, 5)[3] if call.has(past_at) else 0
    stored = past if call.attribute("past_present_share_buffer") else past + queries
    return [
        call.like([batch, queries, value_hidden], typed_as),
        call.like([2, batch, heads, stored, exact_div(key_hidden, heads)], typed_as),
    ]


def _skip_normalization(call: Call) -> list[Info]:
    statistic = TensorInfo(ir.DataType.FLOAT, [*call.shape()[:-1], 1])
    return [same_shape(call), statistic, statistic, same_shape(call)]


def _embed_normalization(call: Call, typed_as: int = 2) -> list[Info]:
    batch, length = call.shape(0, 2)
    embedded = call.like([batch, length, call.shape(2, 2)[1]], typed_as)
    return [embedded, TensorInfo(ir.DataType.INT32, [batch]), embedded]


def _gather_block_quantized(call: Call) -> TensorInfo:
    shape: list[Dim] = call.shape()
    axis = axis_in(call.attribute("gather_axis", 0), len(shape))
    if call.dtype() == ir.DataType.UINT8:
        if axis == len(shape) - 1 and call.attribute("bits", 4) != 8:
            raise ShapeError("it gathers along the axis that is packed into bytes")
        shape[-1] *= 8 // call.attribute("bits", 4)
    return call.like([*shape[:axis], *call.shape(1), *shape[axis + 1 :]], 2)


def _quantized_concat(call: Call) -> TensorInfo:
    shapes = [call.shape(position) for position in range(2, len(call.inputs), 3)]
    return call.like(concatenated(call, shapes, call.required("axis")), 1)


def _quantized_mean(call: Call) -> TensorInfo:
    rank = len(call.shape())
    return elementwise.reduced(call, [axis_in(axis, rank) for axis in call.required("axes")], call.dtype())


def _expand_dims(call: Call) -> TensorInfo:
    shape, (axis,) = call.shape(), call.integers(1) or []
    shape.insert(axis_in(axis, len(shape) + 1), 1)
    return call.like(shape)


def _quantize(call: Call) -> TensorInfo:
    return TensorInfo(call.dtype(2) if call.has(2) else ir.DataType.UINT8, call.tensor(0).shape)


DOMAIN = "com.microsoft"
RULES: dict[str, Rule] = {
    **each(
        "BiasAdd BiasGelu BiasSoftmax FastGelu Gelu GroupNorm MoE QLinearLeakyRelu QLinearSigmoid QLinearSoftmax QMoE "
        "QuickGelu RotaryEmbedding Trilu",
        same_shape,
    ),
    **each("DynamicQuantizeMatMul GemmFastGelu", _product_like(0)),
    **each("FusedMatMul FusedMatMulActivation TransposeMatMul", _fused_matmul),
    **each("QLinearAdd QLinearMul", lambda call: call.like(call.broadcast(call.shape(), call.shape(3)))),
    **each("SkipLayerNormalization SkipSimplifiedLayerNormalization", _skip_normalization),
    "Attention": lambda call: _projecting_attention(call, past_at=4, typed_as=0),
    "BiasDropout": lambda call: [same_shape(call), TensorInfo(ir.DataType.BOOL, call.shape())],
    "BiasSplitGelu": lambda call: call.like([*call.shape()[:-1], floor_div(call.shape()[-1], 2)]),
    "DequantizeLinear": lambda call: call.like(call.tensor(0).shape, 1),
    "DynamicQuantizeLSTM": lambda call: products.recurrent(call, hidden_axis=1),
    "EmbedLayerNormalization": _embed_normalization,
    "ExpandDims": _expand_dims,
    "FusedConv": windows.RULES["Conv"],
    "FusedGemm": products.RULES["Gemm"],
    "GatherBlockQuantized": _gather_block_quantized,
    "GemmaRotaryEmbedding": lambda call: [call.like(call.shape(position), position) for position in (1, 3)],
    "GroupQueryAttention": _group_query_attention,
    "MatMulBnb4": _bnb4_matmul,
    "MatMulInteger16": products.RULES["MatMulInteger"],
    "MatMulIntegerToFloat": _product_like(2),
    "MatMulNBits": _packed_matmul,
    "MultiHeadAttention": _multi_head_attention,
    "NhwcConv": _channels_last_conv,
    "NhwcMaxPool": lambda call: windows.pool(call, channels_last=True),
    "QAttention": lambda call: _projecting_attention(call, past_at=8, typed_as=2),
    "QEmbedLayerNormalization": lambda call: _embed_normalization(call, typed_as=8),
    "QGemm": _quantized_gemm,
    "QLinearAveragePool": windows.pool,
    "QLinearConcat": _quantized_concat,
    "QLinearConv": windows.RULES["QLinearConv"],
    "QLinearGlobalAveragePool": windows.global_pool,
    "QLinearReduceMean": _quantized_mean,
    "QLinearWhere": lambda call: call.like(call.broadcast(call.shape(), call.shape(1), call.shape(4)), 1),
    "QuantizeLinear": _quantize,
    "SimplifiedLayerNormalization": elementwise.normalization,
    "SkipGroupNorm": lambda call: [same_shape(call)] * 2,
}
# The runtime puts this one into ONNX's domain.
STANDARD_DOMAIN_RULES: dict[str, Rule] = {"SimplifiedLayerNormalization": elementwise.normalization}
