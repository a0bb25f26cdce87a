"""Turns the numbers that a user gives for an input into a tensor of that input's type and shape."""

from collections.abc import Sequence
from math import prod

import numpy as np
import onnx_ir as ir

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.graph.constants import Array

_MOST_ELEMENTS = 2**24


def typed_numbers(value: ir.Value, given: object, label: str) -> Array:
    """The numbers in the input's type, which must hold them exactly unless it is a floating-point one."""
    place = f"{label}: --input-value: input `{value.name}`"
    try:
        numbers = np.asarray(given)
    except ValueError:
        numbers = np.asarray(None)
    if numbers.dtype.kind not in "biuf":
        raise ZigzagPlusError(f"{place} is given {given!r:.60}. Give a number, or a list of numbers.")
    if value.dtype in (None, ir.DataType.UNDEFINED):
        return numbers
    if value.dtype == ir.DataType.STRING:
        raise ZigzagPlusError(f"{place} holds text. Give values only for inputs that hold numbers.")
    assert value.dtype is not None
    with np.errstate(all="ignore"):
        typed = numbers.astype(value.dtype.numpy())
    if not value.dtype.is_floating_point() and (lost := numbers[typed != numbers]).size:
        wanted = "0 or 1" if value.dtype == ir.DataType.BOOL else "whole numbers in that type's range"
        raise ZigzagPlusError(f"{place} is of type {value.dtype.name.lower()}, and cannot be {lost[0]}. Give {wanted}.")
    return typed


def implied_shape(numbers: Array, sizes: Sequence[int | None] | None) -> list[int] | None:
    """The shape that the count of the numbers gives an input with open sizes, if there is just one such shape."""
    if sizes is None:
        return list(numbers.shape)
    if None not in sizes:
        return None
    if numbers.ndim == len(sizes) > 1:
        return list(numbers.shape)
    fixed = prod(size for size in sizes if size is not None)
    # One number fills any shape, so it says nothing of the sizes of a matrix.
    if sizes.count(None) > 1 or not fixed or numbers.size % fixed or (numbers.size == 1 and len(sizes) > 1):
        return None
    return [numbers.size // fixed if size is None else size for size in sizes]


def shaped_numbers(name: str, numbers: Array, shape: tuple[int, ...] | None, label: str) -> Array:
    """One number fills the input; more are its elements, row by row."""
    place = f"{label}: --input-value: input `{name}`"
    if shape is None:
        raise ZigzagPlusError(f"{place} has a size that is open. Give it with --dim or --input-shape.")
    if numbers.size == prod(shape) and (numbers.ndim <= 1 or numbers.shape == shape):
        return numbers.reshape(shape)
    if numbers.size != 1:
        raise ZigzagPlusError(
            f"{place} has the shape {list(shape)}, but the values given have the shape {list(numbers.shape)}. "
            f"Give {prod(shape)} of them, or one for all."
        )
    if prod(shape) > _MOST_ELEMENTS:
        raise ZigzagPlusError(f"{place} has {prod(shape)} elements, too many to decide a size. Leave the option out.")
    return np.broadcast_to(numbers.reshape(()), shape)
