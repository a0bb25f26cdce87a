"""Arithmetic on the elements of small tensors that hold symbolic dimensions. An element that is not known is None."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import onnx_ir as ir
import sympy  # type: ignore[import-untyped, unused-ignore]

from zigzag_plus.graph.constants import Array
from zigzag_plus.graph.dims import Dim, floor_div, is_equal, is_less, is_negative, is_unwieldy, least, most

# Products with a multiple of 1/256 are exact in floating point, at the sizes that tensors have.
_FINEST_FRACTION = 256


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
    plain = [int(element) if isinstance(element, sympy.Integer) else element for element in elements]
    plain = [None if is_unwieldy(element) else element for element in plain]
    if all(isinstance(element, int | float | sympy.Rational) for element in plain):
        try:
            return np.array(plain, dtype.numpy()).reshape(shape)
        except OverflowError:
            return None
    if all(element is None for element in plain):
        return None
    array = np.empty(len(plain), object)
    array[:] = plain
    return array.reshape(shape)


def _truncated(element: Dim) -> Dim:
    if isinstance(element, int) or element.is_integer:
        return int(element) if isinstance(element, bool) else element
    if is_negative(element) is False:
        return sympy.floor(element)
    return sympy.floor(most(element, 0)) - sympy.floor(most(-element, 0))


def _whole_quotient(a: Dim, b: Dim) -> Dim:
    """Integer `Div` rounds towards zero."""
    if is_negative(a) is False and is_negative(b) is False:
        return floor_div(a, b)
    return _truncated(sympy.sympify(a) / b)


def _negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _folded(function: Callable[[Dim, Dim], Dim]) -> Callable[..., Dim]:
    return lambda *elements: reduce(function, elements)


_OPERATIONS: dict[str, Callable[..., Dim]] = {
    "Abs": lambda a: most(a, -a),
    "Add": operator.add,
    "And": lambda a, b: a and b,
    "Ceil": lambda a: -floor_of(-a),
    "Equal": is_equal,
    "Floor": floor_of,
    "Greater": lambda a, b: is_less(b, a),
    "GreaterOrEqual": lambda a, b: _negated(is_less(a, b)),
    "Less": is_less,
    "LessOrEqual": lambda a, b: _negated(is_less(b, a)),
    "Max": _folded(most),
    "Min": _folded(least),
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": operator.not_,
    "Or": lambda a, b: a or b,
    "Pow": lambda a, b: a**b if isinstance(b, int) and 0 <= b <= 8 else None,
    "Relu": lambda a: most(a, 0),
    "Sub": operator.sub,
    "Sum": _folded(operator.add),
}


def operation(op_type: str, dtype: ir.DataType, fmod: bool = False) -> Callable[..., Dim] | None:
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
    return _OPERATIONS.get(op_type)


def apply(function: Callable[..., Dim], arrays: Sequence[Array], decisive: bool | None = None) -> list[Dim]:
    """One `decisive` element, as false is for `And`, gives the result even if the other is not known."""
    columns = [map(exact, array.ravel().tolist()) for array in np.broadcast_arrays(*arrays)]
    return [
        (decisive if decisive in row else None) if None in row else function(*row) for row in zip(*columns, strict=True)
    ]
