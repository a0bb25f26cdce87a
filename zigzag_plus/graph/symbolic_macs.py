"""The MACs of a node whose sizes are symbols, which has no loop nest to count them in."""

import re
from collections.abc import Callable
from functools import partial
from math import prod

import onnx_ir as ir

from zigzag_plus.graph.dims import Dim, as_dim
from zigzag_plus.graph.nodes import optional_input, plain_domain
from zigzag_plus.graph.shapes.annotations import known_value


class _NoFormulaError(Exception):
    pass


def symbolic_macs(node: ir.Node) -> Dim | None:
    """None where a dimension has not even a name, or the operator has no formula here."""
    formula = _FORMULAS.get((plain_domain(node.domain), node.op_type))
    try:
        return None if formula is None else as_dim(formula(node))
    except (_NoFormulaError, IndexError, TypeError):
        return None


def _shape(value: ir.Value | None) -> list[Dim]:
    dims = [None] if value is None or value.shape is None else [as_dim(dim) for dim in value.shape]
    if any(dim is None for dim in dims):
        raise _NoFormulaError
    return dims


def _conv(node: ir.Node, weights_at: int = 1) -> Dim:
    return prod(_shape(node.outputs[0])) * prod(_shape(node.inputs[weights_at])[1:])


def _conv_transpose(node: ir.Node) -> Dim:
    return prod(_shape(node.inputs[0])) * prod(_shape(node.inputs[1])[1:])


def _matrix_product(node: ir.Node) -> Dim:
    left, reduced = _shape(node.inputs[0]), -1
    if len(left) > 1 and node.attributes.get_int("transA"):
        reduced = 0 if node.attributes.get_int("transBatchA") else -2
    return prod(_shape(node.outputs[0])) * left[reduced]


def _einsum(node: ir.Node) -> Dim:
    """Two operands at a time, from left to right."""
    inputs, arrow, output = str(node.attributes.get_string("equation", "")).replace(" ", "").partition("->")
    operands = []
    for term, value in zip(inputs.split(","), node.inputs, strict=False):
        shape, (before, _, after) = _shape(value), term.partition("...")
        indices = [*before, *map(str, range(len(shape) - len(before) - len(after), 0, -1)), *after]
        operands.append({index: size for index, size in zip(indices, shape, strict=False) if size != 1})
    kept = set(output) if arrow else {letter for letter in re.findall(r"\w", inputs) if inputs.count(letter) == 1}
    if not arrow or "..." in output:
        kept |= {index for operand in operands for index in operand if index.isdigit()}
    macs, left = 0, operands[0]
    for step, right in enumerate(operands[1:], start=2):
        macs += prod((left | right).values())
        left = {index: size for index, size in (left | right).items() if index in kept.union(*operands[step:])}
    return macs


def _recurrent(node: ir.Node) -> Dim:
    source, weights, recurrence = map(_shape, node.inputs[:3])
    return prod(source[:2]) * (prod(weights) + prod(recurrence))


def _past_length(node: ir.Node, position: int) -> Dim:
    past = optional_input(node, position)
    return 0 if past is None else _shape(past)[-2]


def _attention(node: ir.Node, past_at: int, buffer_at: int | None = None) -> Dim:
    query, key = _shape(node.inputs[0]), _shape(node.inputs[1])
    if len(key) not in (3, 4) or (buffer_at is not None and optional_input(node, buffer_at) is not None):
        raise _NoFormulaError
    return (prod(query) + prod(_shape(node.outputs[0]))) * (key[-2] + _past_length(node, past_at))


def _group_query_attention(node: ir.Node) -> Dim:
    if any(value is not None and known_value(value) is not None for value in node.inputs[5:7]):
        raise _NoFormulaError
    new = _shape(node.inputs[0] if optional_input(node, 1) is None else node.inputs[1])[1]
    return 2 * prod(_shape(node.outputs[0])) * (new + _past_length(node, 3))


def _projected_attention(node: ir.Node, past_at: int) -> Dim:
    if node.attributes.get_int("past_present_share_buffer"):
        raise _NoFormulaError
    (*rows, features), width = _shape(node.inputs[0]), _shape(node.inputs[1])[1]
    widths = node.attributes.get_ints("qkv_hidden_sizes") or [width // 3] * 3
    return prod(rows) * (features * width + (rows[1] + _past_length(node, past_at)) * (widths[0] + widths[2]))


_RUNTIME_PRODUCTS = (
    *("DynamicQuantizeMatMul", "FusedGemm", "FusedMatMul", "FusedMatMulActivation", "GemmFastGelu", "MatMulBnb4"),
    *("MatMulInteger16", "MatMulIntegerToFloat", "MatMulNBits", "QGemm", "TransposeMatMul"),
)
_FORMULAS: dict[tuple[str, str], Callable[[ir.Node], Dim]] = {
    **{("", name): _matrix_product for name in ("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul")},
    **{("", name): _recurrent for name in ("GRU", "LSTM", "RNN")},
    **{("com.microsoft", name): _matrix_product for name in _RUNTIME_PRODUCTS},
    ("", "Attention"): partial(_attention, past_at=4),
    ("", "Conv"): _conv,
    ("", "ConvInteger"): _conv,
    ("", "ConvTranspose"): _conv_transpose,
    ("", "Einsum"): _einsum,
    ("", "QLinearConv"): partial(_conv, weights_at=3),
    ("com.microsoft", "Attention"): partial(_projected_attention, past_at=4),
    ("com.microsoft", "DynamicQuantizeLSTM"): _recurrent,
    ("com.microsoft", "FusedConv"): _conv,
    ("com.microsoft", "GroupQueryAttention"): _group_query_attention,
    ("com.microsoft", "MultiHeadAttention"): partial(_attention, past_at=6, buffer_at=8),
    ("com.microsoft", "QAttention"): partial(_projected_attention, past_at=8),
    ("com.microsoft", "QLinearConv"): partial(_conv, weights_at=3),
}
