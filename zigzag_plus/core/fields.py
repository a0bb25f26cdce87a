"""The kinds of value that input files hold. Each takes a file's text or a Python value, and explains a refusal."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import partial
from numbers import Integral, Real
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict

from zigzag_plus.core.spelling import suggest
from zigzag_plus.core.units import SIZE_MEND, parse_bits

MAX_LOOP_SIZE = 2**31
_MAX_BITS = 2**60
_MAX_COST = 1e15


class Section(BaseModel):
    """A block of keys. An unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def optional_keys(section: type[Section]) -> dict[str, object]:
    """Each with None, as `Document.salvage` takes the keys that it may drop."""
    return dict.fromkeys(key for key, info in section.model_fields.items() if not info.is_required())


def shown(value: object) -> str:
    """A value as a message quotes it."""
    if value is None or (isinstance(value, str) and not value):
        return "an empty value"
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a block of keys"
    if isinstance(value, int) and value.bit_length() > 200:
        return "a huge number"
    text = str(value)
    return f"`{text[:60]}...`" if len(text) > 60 else f"`{text}`"


def _number(value: object) -> Decimal:
    number = Decimal("nan")
    if isinstance(value, str):
        with suppress(InvalidOperation):
            number = Decimal(int(value, 16)) if re.fullmatch("0[xX][0-9a-fA-F]{1,20}", value) else Decimal(value)
    elif isinstance(value, Real) and not isinstance(value, bool):
        number = Decimal(int(value)) if isinstance(value, Integral) else Decimal(float(value))
    if not number.is_finite():
        raise ValueError(f"{shown(value)} is not a finite number. Write one like 16, 0.25 or 1e6, without a unit.")
    return number


def parse_whole(value: object, least: int, most: int) -> int:
    number = _number(value)
    if not least <= number <= most:
        raise ValueError(f"{shown(value)} is out of range. Write a whole number from {least} to {most:,}.")
    if number != int(number):
        raise ValueError(f"{shown(value)} is not a whole number. Round it.")
    return int(number)


def whole(least: int, most: int) -> BeforeValidator:
    return BeforeValidator(partial(parse_whole, least=least, most=most))


def _bits(value: object) -> int:
    has_unit = isinstance(value, str) and value[-1:].isalpha() and not value.lower().startswith("0x")
    try:
        bits = parse_bits(str(value)) if has_unit else _number(value)
    except ValueError:
        if has_unit:
            raise
        raise ValueError(f"{shown(value)} is not a size. {SIZE_MEND}") from None
    if bits < 1:
        raise ValueError(f"{shown(value)} is out of range. Write at least 1 bit.")
    return parse_whole(bits if has_unit else value, 1, _MAX_BITS)


def _cost(value: object) -> float:
    number = _number(value)
    if not 0 <= number <= _MAX_COST:
        raise ValueError(f"{shown(value)} is out of range. Write a number from 0 to {_MAX_COST:g}.")
    return math.fabs(number)


def _text(value: object) -> str:
    if isinstance(value, int) and value.bit_length() <= 64:
        return str(value)
    if not isinstance(value, str) or not value:
        raise ValueError(f"{shown(value)} is not a name. Write some text, in quotes if it has special characters.")
    return value


def parse_name(value: object, pattern: str, expected: str) -> str:
    """`value` in upper case, which must match `pattern`."""
    if not isinstance(value, str) or not re.fullmatch(pattern, value.strip().upper()):
        raise ValueError(f"{shown(value)} is not {expected}.")
    return value.strip().upper()


def parse_loop(value: object) -> str:
    return parse_name(value, "[A-Z][A-Z0-9_]*", "a loop. Write a name such as K or OX")


def parse_choice(value: object, options: tuple[str, ...], mend: str = "") -> str:
    """The option that `value` spells, in any letter case."""
    text = value.strip() if isinstance(value, str) else ""
    for option in options:
        if option.lower() == text.lower():
            return option
    raise ValueError(f"{shown(value)} is not known here. {mend or suggest(text, options)}")


def choice(*options: str, mend: str = "") -> BeforeValidator:
    return BeforeValidator(partial(parse_choice, options=options, mend=mend))


def split_pair(value: object, example: str) -> tuple[object, object]:
    """The two halves of `a, b`, `[a, b]` or `{a: b}`."""
    parts = value
    if isinstance(value, str):
        parts = [part.strip() for part in value.split(",")]
    elif isinstance(value, dict) and len(value) == 1:
        parts = list(*value.items())
    if not isinstance(parts, list) or len(parts) != 2:
        typed = value[0] if isinstance(value, list) and len(value) == 1 else value
        raise ValueError(f"{shown(typed)} is not a pair. Write it like `{example}`.")
    return parts[0], parts[1]


def _as_pairs(value: object) -> object:
    """YAML reads `[K, 32]` as two items where one pair is meant."""
    if isinstance(value, dict):
        return [list(item) for item in value.items()]
    if isinstance(value, list) and not any(isinstance(item, list | dict) or "," in shown(item) for item in value):
        return [value[start : start + 2] for start in range(0, len(value), 2)]
    return [value] if isinstance(value, str) else value


def _as_list(value: object) -> object:
    """`I1, I2` is a list without its brackets, but `1,024` may be one number."""
    if isinstance(value, str) and not re.search("[0-9],[0-9]{3}", value):
        return [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, str | Real) else value


def distinct(key: Callable[[Any], object] = lambda item: item) -> Callable[[list[Any]], list[Any]]:
    """A check that no two items of a list have the same key."""

    def check(items: list[Any]) -> list[Any]:
        seen = set()
        for item in items:
            if key(item) in seen:
                raise ValueError(f"`{key(item)}` is listed twice. Keep one.")
            seen.add(key(item))
        return items

    return check


Bits = Annotated[int, BeforeValidator(_bits)]
Cost = Annotated[float, BeforeValidator(_cost)]
Text = Annotated[str, BeforeValidator(_text)]
Loop = Annotated[str, BeforeValidator(parse_loop)]
# Annotations of a list: its brackets may be left out; a list of pairs may be typed flat.
ONE_OR_MORE = BeforeValidator(_as_list)
PAIRS = BeforeValidator(_as_pairs)

# What each parser takes, as JSON Schema. Many YAML loaders leave `1e6` as text.
_DIGITS = r"[0-9_]*\.?[0-9_]+([eE][-+]?[0-9]+)?"
NUMBER_AS_TEXT = {"type": "string", "pattern": f"^{_DIGITS}$"}
ACCEPTED: dict[Callable[..., Any], dict[str, Any]] = {
    _bits: {
        "anyOf": [
            {"type": "integer", "minimum": 1, "maximum": _MAX_BITS},
            {"type": "string", "pattern": f"^{_DIGITS} *(([KMGTkmgt][iI])?[bB][A-Za-z]*)?$"},
        ]
    },
    _cost: {"anyOf": [{"type": "number", "minimum": 0, "maximum": _MAX_COST}, NUMBER_AS_TEXT]},
    _text: {"type": ["string", "number"], "minLength": 1},
    parse_loop: {"type": "string", "pattern": "^[A-Za-z][A-Za-z0-9_]*$"},
}
