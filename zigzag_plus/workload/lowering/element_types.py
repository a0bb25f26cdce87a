"""The widths that a model's element types give to a product's operands."""

from typing import NamedTuple

import onnx_ir as ir

from zigzag_plus.graph.nodes import is_standard
from zigzag_plus.workload.lowering.parts import Product

Bits = tuple[tuple[str, int], ...]

_INTEGER_SUM_BITS = 32
_WIDEST_QUANTIZED_INTEGER = 16
_WIDEST_QUANTIZED_FLOAT = 8
# Exporters put a few of these at most between a product and its quantization; the limit keeps the walks linear.
_MOST_STEPS = 16
# These pass on the values of their first input, so a quantized tensor stays one.
_KEEP_VALUES = frozenset(
    (
        *("Cast", "Identity", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose"),
        *("Expand", "Gather", "MaxPool", "Pad", "Relu", "Slice", "Split", "Tile"),
    )
)
# These run on a product's sums, or only relabel them, before they are quantized. So does the Add of a bias.
_BEFORE_QUANTIZING = frozenset(
    ("BatchNormalization", "Clip", "Relu", "Cast", "Identity", "Flatten", "Reshape", "Squeeze", "Unsqueeze")
)


class _Width(NamedTuple):
    bits: int | None
    quantized: bool


def type_bits(node: ir.Node, product: Product) -> tuple[Bits, Bits]:
    """The widths of all types as they are, and those of the quantized ones with the model's sums under `O`."""
    working = next((value.dtype for value in (*node.outputs, *node.inputs) if value and value.dtype), None)
    inner = _width(working)
    widths = {
        "W": _Width(product.right_bits, True) if product.right_bits else _stored(product.right) or inner,
        "I": _Width(product.left_bits, True) if product.left_bits else _stored(product.left) or inner,
        "O": _Width(_sum_bits(product, inner), False),
        "O_final": inner if product.result is None else _finished(product.result) or _width(product.result.dtype),
    }
    typed = {key: width.bits for key, width in widths.items() if width.bits}
    quantized = [key for key, width in widths.items() if width.quantized]
    kept = [*quantized, "O"] if quantized else []
    return tuple(typed.items()), tuple((key, bits) for key, bits in typed.items() if key in kept)


def _width(dtype: ir.DataType | None) -> _Width:
    if dtype is None or not (dtype.is_integer() or dtype.is_floating_point()):
        return _Width(None, False)
    widest = _WIDEST_QUANTIZED_INTEGER if dtype.is_integer() else _WIDEST_QUANTIZED_FLOAT
    return _Width(dtype.bitwidth, dtype.bitwidth <= widest)


def _sum_bits(product: Product, working: _Width) -> int | None:
    """Operators that multiply quantized tensors sum in 32 bits. Others sum in the type that they work in."""
    if product.left_bits or working.quantized or (product.left and _width(product.left.dtype).quantized):
        return _INTEGER_SUM_BITS
    return working.bits


def _stored(value: ir.Value | None) -> _Width | None:
    """The width of an operand before its DequantizeLinear, if it has one, else its own."""
    if value is None:
        return None
    source = value
    for _ in range(_MOST_STEPS):
        producer = source.producer()
        if producer is None or not producer.inputs or (first := producer.inputs[0]) is None:
            break
        if _is(producer, "DequantizeLinear"):
            bits = _width(first.dtype).bits
            return _Width(bits, bits is not None)
        if not is_standard(producer) or producer.op_type not in _KEEP_VALUES:
            break
        source = first
    return _width(value.dtype)


def _finished(value: ir.Value) -> _Width | None:
    """The width to which a result is quantized, if nothing reads it unquantized."""
    for _ in range(_MOST_STEPS):
        readers = [node for node in value.consumers() if node.op_type not in ("Shape", "Size")]
        if value.is_graph_output() or not readers or not all(reader.outputs for reader in readers):
            return None
        if all(_is(reader, "QuantizeLinear") for reader in readers):
            return max((_width(reader.outputs[0].dtype) for reader in readers), key=lambda width: width.bits or 0)
        reader = readers[0]
        if len(readers) > 1 or not is_standard(reader):
            return None
        if reader.op_type not in _BEFORE_QUANTIZING and not _adds_bias(reader):
            return None
        value = reader.outputs[0]
    return None


def _adds_bias(node: ir.Node) -> bool:
    return node.op_type == "Add" and any(value is not None and _is_constant(value) for value in node.inputs)


def _is_constant(value: ir.Value) -> bool:
    producer = value.producer()
    if producer is not None and _is(producer, "DequantizeLinear") and producer.inputs and producer.inputs[0]:
        value, producer = producer.inputs[0], producer.inputs[0].producer()
    return value.is_initializer() if producer is None else producer.op_type == "Constant"


def _is(node: ir.Node, op_type: str) -> bool:
    """ONNX Runtime has its own QuantizeLinear and DequantizeLinear, for types that ONNX's once lacked."""
    return node.op_type == op_type and (is_standard(node) or node.domain == "com.microsoft")
