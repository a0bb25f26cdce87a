"""The values of one parameter: a list or a range, each checked as its key would be in its own file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from zigzag_plus.core.document import Document
from zigzag_plus.core.fields import Cost, shown
from zigzag_plus.core.spelling import suggest
from zigzag_plus.core.units import parse_bits
from zigzag_plus.core.yaml_tree import Place

MAX_RANGE = 10**9
MAX_FACTOR_RANGE = 1000
_RANGE_KEYS = ("from", "to", "step", "factor")
_UNITS = (("GiB", 2**33), ("MiB", 2**23), ("KiB", 2**13), ("B", 8))
_RANGE_FORM = "Write a list of values, or a range like {from: 16, to: 64, step: 16} or {from: 16, to: 64, factor: 2}."

# Takes a value as it is typed, and gives plain data or raises ValueError.
Parser = Callable[[Any], Any]


class Value(NamedTuple):
    """`shown` is for the results, and keeps a size's unit. `plain` is what the run gets."""

    shown: Any
    plain: Any


@dataclass(frozen=True)
class Values:
    """A range in steps is never written out, so its length costs nothing."""

    count: int
    at: Callable[[int], Value]
    is_stepped: bool = False

    def __iter__(self) -> Iterator[Value]:
        return map(self.at, range(self.count))


def parser_of(annotation: Any) -> Parser:
    adapter: TypeAdapter[Any] = TypeAdapter(annotation)

    def parse(value: object) -> Any:
        try:
            return adapter.dump_python(adapter.validate_python(value), exclude_unset=True, exclude_none=True)
        except ValidationError as failure:
            problem = failure.errors(include_url=False)[0]
            if problem["type"] == "value_error":
                raise ValueError(str(problem["ctx"]["error"])) from None
            if problem["type"] in ("missing", "extra_forbidden"):
                cause = "is missing. Add it" if problem["type"] == "missing" else "is not a key here. Remove it"
                raise ValueError(f"`{problem['loc'][-1]}` {cause}.") from None
            raise ValueError(f"{shown(problem['input'])} is not valid. {problem['msg']}.") from None

    return parse


def read_values(document: Document, place: Place, given: object, parse: Callable[[Any], Value]) -> Values | None:
    """None if there is a mistake, which is recorded."""
    if isinstance(given, dict):
        try:
            return _range(given, parse)
        except ValueError as mistake:
            document.error(place, str(mistake))
            return None
    if given is None or given == []:
        document.error(place, f"no values. {_RANGE_FORM}")
        return None
    items, values = given if isinstance(given, list) else [given], []
    for index, item in enumerate(items):
        try:
            values.append(parse(item))
        except ValueError as mistake:
            document.error((*place, index), str(mistake))
    return Values(len(values), values.__getitem__) if len(values) == len(items) else None


def typed_value(typed: object, plain: object) -> Value:
    keeps_unit = _has_unit(typed) and isinstance(plain, int) and not isinstance(plain, bool)
    return Value(typed if keeps_unit else plain, plain)


def label_of(value: object) -> str:
    """A shown value in a few characters: `32x32`, `W=4,I=8`."""
    if isinstance(value, list) and value and all(type(item) is int for item in value):
        return "x".join(map(str, value))
    if isinstance(value, list):
        return f"[{', '.join(map(label_of, value))}]"
    if isinstance(value, dict):
        return ",".join(f"{key}={label_of(item)}" for key, item in value.items()) or "none"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def size_text(bits: int) -> str:
    """Exact, unlike `format_bits`."""
    return next((f"{bits // size} {unit}" for unit, size in _UNITS if bits % size == 0), f"{bits} bits")


def _has_unit(typed: object) -> bool:
    return isinstance(typed, str) and typed[-1:].isalpha() and not typed.lower().startswith("0x")


def _range(given: dict[str, Any], parse: Callable[[Any], Value]) -> Values:
    if unknown := [key for key in given if key not in _RANGE_KEYS]:
        mend = suggest(unknown[0], _RANGE_KEYS) if given.keys() & set(_RANGE_KEYS) else _RANGE_FORM
        raise ValueError(f"`{unknown[0]}` is not a key of a range. {mend}")
    if "from" not in given or "to" not in given or ("step" in given and "factor" in given):
        raise ValueError(f"a range has `from`, `to`, and either `step` or `factor`. {_RANGE_FORM}")
    ends = [parse(given[key]).plain for key in ("from", "to")]
    if not all(type(end) in (int, float) for end in ends):
        raise ValueError("only a single number can run through a range. List the values, or name one item, as sizes.0.")
    first, last = (Fraction(str(end)) for end in ends)
    if first > last:
        raise ValueError(f"the range falls from {shown(given['from'])} to {shown(given['to'])}. Swap the two.")
    is_whole, is_size = type(ends[0]) is int, _has_unit(given["from"]) or _has_unit(given["to"])

    def value(number: Fraction) -> Value:
        plain = round(number) if is_whole else float(number)
        return Value(size_text(int(plain)) if is_size else plain, plain)

    if "factor" in given:
        values = list(dict.fromkeys(map(value, _powers(first, last, _amount(given["factor"], is_size=False)))))
        return Values(len(values), values.__getitem__)
    if is_size and ("step" not in given or not _has_unit(given["step"])):
        raise ValueError("a range of sizes needs a `factor`, or a `step` with a unit, such as 256 KiB.")
    step = _amount(given.get("step", 1), is_size=is_size)
    if step <= 0 or (is_whole and step.denominator != 1):
        raise ValueError(f"the step is {shown(given['step'])}. Give a {'whole ' * is_whole}number above 0.")
    if (count := (last - first) // step + 1) > MAX_RANGE:
        raise ValueError(f"the range has more than {MAX_RANGE:,} values. Take a larger step.")
    return Values(count, lambda index: value(first + index * step), is_stepped=True)


def _amount(typed: object, *, is_size: bool) -> Fraction:
    return Fraction(parse_bits(str(typed)) if is_size else str(parser_of(Cost)(typed)))


def _powers(first: Fraction, last: Fraction, factor: Fraction) -> list[Fraction]:
    if factor <= 1 or first <= 0:
        raise ValueError("this range never grows. Give a `factor` above 1, and start above 0.")
    powers = [first]
    while powers[-1] * factor <= last:
        powers.append(powers[-1] * factor)
        if len(powers) > MAX_FACTOR_RANGE:
            raise ValueError(f"the range has more than {MAX_FACTOR_RANGE:,} values. Take a larger factor.")
    return powers
