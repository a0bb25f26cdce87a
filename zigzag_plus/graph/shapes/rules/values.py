"""Computes the contents of small outputs, on which later shapes can depend.

The operators of everyday shape arithmetic are computed here, on numbers and symbolic dimensions alike; an element that
is not known is None. Any other operator goes to ONNX's reference evaluator, which is slow to import and to run.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import onnx_ir as ir

from zigzag_plus.graph import constants
from zigzag_plus.graph.constants import Array
from zigzag_plus.graph.dims import (
    Dim,
    all_fixed,
    floor_div,
    is_equal,
    is_expression,
    is_less,
    is_negative,
    is_unwieldy,
    least,
    most,
    sympy,
)
from zigzag_plus.graph.nodes import VIEWS
from zigzag_plus.graph.shapes.infos import Info, TensorInfo, fixed_shape, fixed_value
from zigzag_plus.graph.shapes.rules.call import RuleCall, ShapeError, TooLittleKnownError, schema_in, standalone_proto
from zigzag_plus.graph.shapes.rules.elementwise import reduced_axes
from zigzag_plus.graph.shapes.rules.indexing import as_range, slices

# Products with a multiple of 1/256 are exact in floating point, at the sizes that tensors have.
_FINEST_FRACTION = 256

_Shape = tuple[int, ...]
_Function = Callable[..., Any]

# An element that decides the result, whatever the other is.
_DECISIVE = {"And": False, "Or": True}
_REDUCTIONS = {"ReduceMax": "Max", "ReduceMin": "Min", "ReduceProd": "Mul", "ReduceSum": "Add"}
# Operators that only move elements, and which of their inputs hold these.
_MOVED_INPUTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("GatherND", "Split", "Tile"), (0,)),
    **dict.fromkeys(("Pad", "ScatterElements", "ScatterND"), (0, 2)),
}
_PARTLY_KNOWN = (ir.DataType.INT64, ir.DataType.INT32, ir.DataType.BOOL)
_FAILURES = (ArithmeticError, IndexError, TypeError, ValueError, ShapeError, TooLittleKnownError)


def exact(element: Dim) -> Dim:
    """A float as a fraction, or None if a runtime's rounding could differ from exact arithmetic on it."""
    if not isinstance(element, float):
        return element
    if not (element * _FINEST_FRACTION).is_integer():
        return None
    return int(element) if element.is_integer() else sympy.Rational(element)


def floor_of(element: Dim) -> Dim:
    return element if isinstance(element, int) else sympy.floor(element)


def from_elements(elements: Sequence[Dim], shape: tuple[int, ...], dtype: ir.DataType) -> Array | None:
    """An array of the tensor's type if every element is a number, and of objects if not."""
    plain = [int(element) if is_expression(element) and element.is_Integer else element for element in elements]
    plain = [None if is_unwieldy(element) else element for element in plain]
    if all(isinstance(element, int | float) or (is_expression(element) and element.is_Rational) for element in plain):
        try:
            return np.array(plain, dtype.numpy()).reshape(shape)
        except OverflowError:
            return None
    if all(element is None for element in plain):
        return None
    return np.array(plain, object).reshape(shape)


def _truncated(element: Dim) -> Dim:
    if isinstance(element, int) or element.is_integer:
        return int(element) if isinstance(element, bool) else element
    if is_negative(element) is False:
        return sympy.floor(element)
    return sympy.floor(most(element, 0)) - sympy.floor(most(-element, 0))


def _whole_quotient(a: Dim, b: Dim) -> Dim:
    """Divide as integer `Div` does, rounding towards zero."""
    if is_negative(a) is False and is_negative(b) is False:
        return floor_div(a, b)
    return _truncated(sympy.sympify(a) / b)


def _negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _folded(function: _Function) -> _Function:
    return lambda *operands: reduce(function, operands)


# Each operator on arrays of numbers, and on single elements that may be symbolic.
_ELEMENTWISE: dict[str, tuple[_Function | None, _Function | None]] = {
    "Abs": (np.abs, lambda a: most(a, -a)),
    "Add": (np.add, operator.add),
    "And": (np.logical_and, lambda a, b: a and b),
    "Ceil": (np.ceil, lambda a: -floor_of(-a)),
    "Equal": (np.equal, is_equal),
    "Floor": (np.floor, floor_of),
    "Greater": (np.greater, lambda a, b: is_less(b, a)),
    "GreaterOrEqual": (np.greater_equal, lambda a, b: _negated(is_less(a, b))),
    "Less": (np.less, is_less),
    "LessOrEqual": (np.less_equal, lambda a, b: _negated(is_less(b, a))),
    "Max": (_folded(np.maximum), _folded(most)),
    "Min": (_folded(np.minimum), _folded(least)),
    "Mul": (np.multiply, operator.mul),
    "Neg": (np.negative, operator.neg),
    "Not": (np.logical_not, operator.not_),
    "Or": (np.logical_or, lambda a, b: a or b),
    "Pow": (None, lambda a, b: a**b if isinstance(b, int) and 0 <= b <= 8 else None),
    "Relu": (None, lambda a: most(a, 0)),
    "Sqrt": (np.sqrt, None),
    "Sub": (np.subtract, operator.sub),
    "Sum": (None, _folded(operator.add)),
}


def _on_numbers(op_type: str, dtype: ir.DataType, arrays: Sequence[Array]) -> Any:
    """The result of an elementwise operator with an output of this type, or None to leave it to ONNX."""
    if op_type in ("Cast", "CastLike"):
        is_plain = dtype == ir.DataType.BOOL or (dtype.numpy().kind in "iuf" and dtype.bitwidth >= 16)
        return arrays[0] if is_plain else None
    if op_type == "Div":
        a, b = arrays
        if b.dtype.kind in "iu" and not b.all():
            raise ZeroDivisionError
        return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b
    function = _ELEMENTWISE.get(op_type, (None, None))[0]
    return function and function(*arrays)


def _on_elements(op_type: str, dtype: ir.DataType, fmod: bool) -> _Function | None:
    """What an elementwise operator with an output of this type does to known elements."""
    if op_type in ("Cast", "CastLike"):
        if dtype == ir.DataType.BOOL:
            return lambda a: _negated(is_equal(a, 0))
        if dtype in (ir.DataType.FLOAT, ir.DataType.DOUBLE):
            return lambda a: int(a) if isinstance(a, bool) else a
        # Narrower types can overflow or round.
        return _truncated if dtype in (ir.DataType.INT32, ir.DataType.INT64) else None
    if op_type == "Div":
        return (lambda a, b: sympy.sympify(a) / b if b != 0 else None) if dtype.is_floating_point() else _whole_quotient
    if op_type == "Mod":
        return (lambda a, b: a - b * _whole_quotient(a, b)) if fmod else lambda a, b: a - b * floor_div(a, b)
    return _ELEMENTWISE.get(op_type, (None, None))[1]


def _apply(function: _Function, arrays: Sequence[Array], decisive: bool | None = None) -> Array:
    """Apply a function by element. The result is not known where an operand is not, unless the other is `decisive`."""

    def on_row(*elements: Dim) -> Dim:
        row = [exact(element) for element in elements]
        return function(*row) if None not in row else decisive if decisive in row else None

    return np.asarray(np.frompyfunc(on_row, len(arrays), 1)(*arrays), object)


def with_values(call: RuleCall, outputs: list[Info]) -> list[Info]:
    """The outputs of a standard operator, with their contents where these can be found."""
    tensors = [info for info in call.inputs if isinstance(info, TensorInfo)]
    first = outputs[0]
    if not isinstance(first, TensorInfo) or first.value is not None or not any(t.value is not None for t in tensors):
        return outputs
    shape = fixed_shape(first)
    if first.dtype is None or first.dtype == ir.DataType.STRING or not constants.is_small(shape or ()):
        return outputs
    try:
        with np.errstate(all="ignore"):
            direct = None if shape is None else _direct(call, shape, first.dtype)
            arrays = [np.asarray(direct)] if direct is not None else _evaluated(call, shape is not None)
            return [_filled(info, array) for info, array in zip(outputs, arrays, strict=False)] + outputs[len(arrays) :]
    except _FAILURES:
        return outputs


def _filled(info: Info, array: Array) -> Info:
    if not isinstance(info, TensorInfo) or info.dtype is None or fixed_shape(info) not in (None, array.shape):
        return info
    if array.dtype == object:
        value = from_elements(array.ravel().tolist(), array.shape, info.dtype)
    else:
        value = array.astype(info.dtype.numpy(), copy=False)
    return TensorInfo(info.dtype, array.shape, value, info.minimum, info.maximum)


def _content(call: RuleCall, position: int) -> Array:
    """An input's content, with None for each element that is not known: a part of a shape can be known alone."""
    tensor = call.tensor(position)
    if tensor.value is not None:
        return tensor.value
    shape = fixed_shape(tensor)
    if shape is None or len(shape) > 1 or not constants.is_small(shape) or tensor.dtype not in _PARTLY_KNOWN:
        raise TooLittleKnownError
    return np.full(shape, None, object)


def _direct(call: RuleCall, shape: _Shape, dtype: ir.DataType) -> Any:
    """The first output, or None if this module cannot compute it."""
    op_type = call.node.op_type
    if op_type in _MOVES:
        return _MOVES[op_type](call, shape)
    if "broadcast" in call.attributes:
        return None
    count = 1 if op_type == "CastLike" or op_type in _REDUCTIONS else len(call.inputs)
    arrays = [_content(call, position) for position in range(count) if call.has(position)]
    if all(array.dtype != object for array in arrays):
        return _on_numbers(op_type, dtype, arrays)
    function = _on_elements(_REDUCTIONS.get(op_type, op_type), dtype, bool(call.attribute("fmod")))
    if function is None:
        return None
    if op_type not in _REDUCTIONS:
        return _apply(function, arrays, _DECISIVE.get(op_type))
    axes = reduced_axes(call)
    rows = np.moveaxis(arrays[0], axes, range(len(axes))).reshape(-1, int(np.prod(shape)))
    return reduce(lambda a, b: _apply(function, [a, b]), rows).reshape(shape)


def _fixed(call: RuleCall, position: int) -> Array:
    if (value := fixed_value(call.tensor(position))) is None:
        raise TooLittleKnownError
    return value


def _slice(call: RuleCall, _: _Shape) -> Array:
    array = _content(call, 0)
    for axis, *cut in slices(call):
        if not all_fixed(cut):
            raise TooLittleKnownError
        array = np.take(array, np.array(as_range(array.shape[axis], *cut), np.int64), axis)
    return array


def _where(call: RuleCall, _: _Shape) -> Array:
    condition, chosen, other = (_content(call, position) for position in range(3))
    if condition.dtype != object:
        return np.where(condition, chosen, other)
    choose = np.frompyfunc(lambda test, a, b: a if test or a == b else None if test is None else b, 3, 1)
    return np.asarray(choose(condition, chosen, other), object)


def _range(call: RuleCall, shape: _Shape) -> Array:
    start, delta = _content(call, 0).reshape(1), _content(call, 2).reshape(1)
    return start + np.arange(shape[0]).astype(np.result_type(start, delta)) * delta  # type: ignore[no-any-return]


def _constant_of_shape(call: RuleCall, shape: _Shape) -> Array:
    fill = constants.read_small(call.attribute("value")) if "value" in call.attributes else np.zeros(1)
    if fill is None:
        raise TooLittleKnownError
    return np.broadcast_to(fill.reshape(()), shape)


def _gather(call: RuleCall, shape: _Shape) -> Array:
    # A flat list of indices, since NumPy unwraps the element that a scalar index gives.
    return np.take(_content(call, 0), _fixed(call, 1).ravel(), call.attribute("axis", 0)).reshape(shape)


def _gather_elements(call: RuleCall, shape: _Shape) -> Array:
    index = list(np.indices(shape))
    index[call.attribute("axis", 0)] = _fixed(call, 1)
    return np.asarray(_content(call, 0)[tuple(index)])


def _concat(call: RuleCall, _: _Shape) -> Array:
    return np.concatenate([_content(call, position) for position in range(len(call.inputs))], call.attribute("axis", 1))


_MOVES: dict[str, Callable[[RuleCall, _Shape], Any]] = {
    **dict.fromkeys(VIEWS, lambda call, shape: _content(call, 0).reshape(shape)),
    "Concat": _concat,
    "ConstantOfShape": _constant_of_shape,
    "Expand": lambda call, shape: np.broadcast_to(_content(call, 0), shape),
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "Range": _range,
    "Slice": _slice,
    "Transpose": lambda call, _: _content(call, 0).transpose(call.attribute("perm") or None),
    "Where": _where,
}


def _evaluated(call: RuleCall, is_small: bool) -> list[Array]:
    """Compute outputs with ONNX's evaluator. Symbols that are only moved pass through it as positions in a list."""
    op_type, given = call.node.op_type, [position for position in range(len(call.inputs)) if call.has(position)]
    # The sizes of these depend on their small input's content, and are bounded by its size.
    if not is_small and op_type not in ("Compress", "NonZero", "Unique"):
        return []
    moved: Sequence[int] = ()
    if any(fixed_value(call.inputs[position]) is None for position in given):
        if op_type not in _MOVED_INPUTS or call.attribute("reduction", "none") != "none":
            return []
        moved = _MOVED_INPUTS[op_type]
    elements: list[object] = [0]  # what Pad fills with by default
    inputs = {}
    for position in given:
        array = _content(call, position) if position in moved else _fixed(call, position)
        if position in moved:
            elements += array.ravel().tolist()
            array = np.arange(len(elements) - array.size, len(elements)).reshape(array.shape)
        inputs[f"input{position}"] = array
    schema = schema_in(call.node, call.scope.opsets)
    if schema is None or (moved and call.attribute("value")):
        return []
    arrays = constants.evaluate(standalone_proto(call, schema), inputs, call.opset) or []
    if moved:
        return [np.array(elements, object)[array.ravel()].reshape(array.shape) for array in arrays]
    return arrays
