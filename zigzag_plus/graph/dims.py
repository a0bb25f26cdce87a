"""Arithmetic on dimensions, each an integer or a SymPy expression. Integers never touch SymPy, which is slow."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import onnx_ir as ir

from zigzag_plus.core.deferred import DeferredModule

# A model of fixed sizes never needs it, and its import would be a sixth of a run.
sympy: Any = DeferredModule("sympy")

# `int | sympy.Expr`; SymPy has no type annotations.
Dim: TypeAlias = Any

# Exporters write these for a dimension with no name; two of them need not be equal.
ANONYMOUS = ("", "?", "None", "-1")
_CACHED = 4096
# Expressions can double in length with each node.
_LONGEST_EXPRESSION = 1000


def symbol(name: str) -> Dim:
    """A dimension of an input. As in `onnx_ir`, expressions are simplified for sizes from 1."""
    plain = re.sub(r"[^\w.]", "_", name)
    return sympy.Symbol(plain if re.match(r"[^\W\d]", plain) else f"_{plain}", integer=True, positive=True)


def unknown_symbol(number: int) -> Dim:
    """A size that does not follow from the inputs' shapes, and that can be 0."""
    return sympy.Symbol(f"unknown_{number}", integer=True, nonnegative=True)


def is_expression(value: object) -> bool:
    """Whether it is one of SymPy's, without importing that."""
    return hasattr(value, "free_symbols") and isinstance(value, sympy.Expr)


def is_unknown(dim: Dim) -> bool:
    """Whether the size stays open even when every dimension of the inputs is bound."""
    return dim is None or (not isinstance(dim, int) and any(not part.is_positive for part in dim.free_symbols))


def symbols_in(dims: Iterable[Dim]) -> set[Dim]:
    return {part for dim in dims for part in getattr(dim, "free_symbols", ())}


def unknowns_in(dims: Iterable[Dim]) -> list[Dim]:
    return sorted((part for part in symbols_in(dims) if not part.is_positive), key=written)


def stated_dim(dim: int | ir.SymbolicDim) -> int | str | None:
    """A dimension as a file states it: a size, a name, or neither. Some converters write -1 for an open one."""
    if isinstance(dim, int):
        return None if dim < 0 else dim
    return None if dim.value in ANONYMOUS else dim.value


def as_dim(given: object) -> Dim:
    """Convert an integer, an expression, its text or an `ir.SymbolicDim`. None for a dimension with no name."""
    if type(given) is int or given is None:
        return given
    if isinstance(given, ir.SymbolicDim):
        return as_dim(given.value)
    if isinstance(given, str):
        return None if given in ANONYMOUS else _parse(given)
    if is_expression(given) and not given.is_Integer:  # type: ignore[attr-defined]
        return given
    return int(given)  # type: ignore[call-overload]


@lru_cache(_CACHED)
def _parse(text: str) -> Dim:
    if numbered := re.fullmatch(r"unknown_(\d+)", text):
        return unknown_symbol(int(numbered[1]))
    if text.isidentifier():
        return symbol(text)
    try:
        # `onnx_ir` has a parser that runs no code, unlike SymPy's, but gives no public access to its result.
        expression = ir.SymbolicDim(text)._expr
    except (ArithmeticError, ValueError, TypeError, RecursionError):
        return symbol(text)
    assert expression is not None
    ours = {part: _parse(part.name) for part in expression.free_symbols if part.name != text}
    return as_dim(expression.xreplace(ours))


@lru_cache(_CACHED, typed=True)
def written(dim: Dim) -> str:
    return str(dim)


def is_unwieldy(dim: Dim) -> bool:
    return is_expression(dim) and len(written(dim)) > _LONGEST_EXPRESSION


def to_ir(dim: Dim) -> int | ir.SymbolicDim:
    return dim if isinstance(dim, int) else ir.SymbolicDim(None if dim is None else written(dim))


def all_fixed(dims: Iterable[Dim]) -> bool:
    return all(isinstance(dim, int) for dim in dims)


def floor_div(a: Dim, b: Dim) -> Dim:
    return a // b if isinstance(a, int) and isinstance(b, int) else a if b == 1 else _floor_div(a, b)


@lru_cache(_CACHED)
def _floor_div(a: Dim, b: Dim) -> Dim:
    if b == 0:
        raise ZeroDivisionError("a size is divided by zero")
    if isinstance(b, int) and b > 0:
        # Each stride of a network would otherwise add a level: floor(floor(x) / b) is floor(x / b).
        offset, rest = a.as_coeff_Add()
        a = rest.args[0] + offset if isinstance(rest, sympy.floor) and offset.is_Integer else a
    quotient = a / b if isinstance(b, int) else sympy.cancel(sympy.sympify(a) / b)
    return as_dim(sympy.floor(quotient))


def ceil_div(a: Dim, b: Dim) -> Dim:
    """Divide by a positive `b`, rounding up. It is written with `floor`, as `onnx_ir` cannot parse `ceiling`."""
    return floor_div(a + b - 1, b)


def exact_div(a: Dim, b: Dim) -> Dim:
    """Divide where the model is only valid if `b` divides `a`."""
    return a // b if isinstance(a, int) and isinstance(b, int) else _exact_div(a, b)


@lru_cache(_CACHED)
def _exact_div(a: Dim, b: Dim) -> Dim:
    quotient = sympy.sympify(a) / b
    return as_dim(quotient) if quotient.is_integer else _floor_div(a, b)


def least(a: Dim, b: Dim) -> Dim:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else _extreme(sympy.Min, a, b)


def most(a: Dim, b: Dim) -> Dim:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else _extreme(sympy.Max, a, b)


@lru_cache(_CACHED)
def _extreme(choose: Any, a: Dim, b: Dim) -> Dim:
    difference = sympy.sympify(a - b)
    if difference.is_nonnegative or difference.is_nonpositive:
        return as_dim(a if bool(difference.is_nonnegative) == (choose is sympy.Max) else b)
    return as_dim(choose(a, b))


def is_negative(dim: Dim) -> bool | None:
    """Whether a dimension is below 0; None where that depends on the sizes."""
    return dim < 0 if isinstance(dim, int) else dim.is_negative  # type: ignore[no-any-return, unused-ignore]


def is_less(a: Dim, b: Dim) -> bool | None:
    """Whether `a < b`; None where that depends on the sizes. Here a size can be 0, as models test for empty caches."""
    return is_negative(from_zero(as_dim(a - b)))


def is_equal(a: Dim, b: Dim) -> bool | None:
    difference = from_zero(as_dim(a - b))
    return difference == 0 if isinstance(difference, int) else difference.is_zero  # type: ignore[no-any-return, unused-ignore]


@lru_cache(_CACHED)
def from_zero(dim: Dim) -> Dim:
    """The same expression, of sizes that can be 0."""
    if isinstance(dim, int):
        return dim
    loose = {part: sympy.Symbol(part.name, integer=True, nonnegative=True) for part in dim.free_symbols}
    return as_dim(dim.xreplace(loose))


def substitute(dim: Dim, sizes: Mapping[str, int]) -> Dim:
    if dim is None or isinstance(dim, int):
        return dim
    known = {part: sympy.Integer(sizes[part.name]) for part in dim.free_symbols if part.name in sizes}
    return as_dim(dim.xreplace(known))


def with_sizes(stated: Dim, sizes: Mapping[str, int]) -> Dim:
    """A stated dimension with the sizes put in. A size for its whole text goes before those for the names in it."""
    return substitute(as_dim(sizes.get(stated, stated)), sizes)


def names_in(text: str) -> list[str]:
    """The names in a stated dimension: its own, or those in an expression such as `past + sequence`."""
    dim = as_dim(text)
    return [text] if isinstance(dim, sympy.Symbol) else sorted(part.name for part in symbols_in([dim]))
