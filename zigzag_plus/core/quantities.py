"""How people type numbers: the units of each kind of quantity, and commas as in `1,280` or `0,3`.

The readers and the JSON Schemas both follow the tables of units. A comma needs care, as it also separates the items of
a list.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import prod

# By regular expression, what a part of a unit multiplies by. A unit is one choice from each part of a form.
_Part = Mapping[str, int | Fraction]

NUMBER = r"(?:[0-9][0-9_]{0,40}(?:\.[0-9_]{0,40})?|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,2})?"
_WITH_UNIT = re.compile(rf"\s*([-+]?{NUMBER})\s*([^\s0-9.,_].{{0,40}}?)\s*")

_THOUSANDS = r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?"
_UNIT = r"(\s*[^\s0-9.,].*)?"


@dataclass(frozen=True, eq=False)
class Quantity:
    """A kind of quantity and its spellings. `unit` is that of a bare number; `hint` says what else may be written."""

    noun: str
    unit: str
    hint: str
    forms: tuple[tuple[_Part, ...], ...]

    @property
    def pattern(self) -> str:
        """A regular expression for all of its units."""
        return "|".join("".join(f"(?:{'|'.join(part)})" for part in form) for form in self.forms)

    def amount(self, typed: object) -> Fraction | None:
        """How much of `unit` a text such as `1.5 GHz` is; None unless it has one of this quantity's units."""
        if (split := split_unit(typed)) is None:
            return None
        number, unit = split
        for form in self.forms:
            if match := re.fullmatch("".join(f"({'|'.join(part)})" for part in form), unit):
                parts = zip(form, match.groups(), strict=True)
                factors = (next(part[key] for key in part if re.fullmatch(key, text)) for part, text in parts)
                return Fraction(number * prod(factors))
        return None


def split_unit(typed: object) -> tuple[Fraction, str] | None:
    """The number and the unit, if this is a number with something after it."""
    if not isinstance(typed, str) or re.fullmatch(rf"\s*[-+]?({NUMBER}|0[xX][0-9a-fA-F]+)\s*", typed):
        return None
    match = _WITH_UNIT.fullmatch(typed)
    return (Fraction(match[1].replace("_", "")), match[2]) if match else None


def in_any_case(pattern: str) -> str:
    """Make a pattern ignore case, as JSON Schema has no flag for it. No letter may be in a class or an escape."""
    return re.sub("[A-Za-z]", lambda letter: f"[{letter[0].upper()}{letter[0].lower()}]", pattern)


def _metric(base: str, *prefixes: str) -> _Part:
    """Each prefix in units of the prefix `base`. Letter case is free, as no quantity has both milli and mega."""
    powers = {"f": -15, "p": -12, "n": -9, "u": -6, "m": -3, "c": -2, "": 0, "k": 3, "M": 6, "G": 9, "T": 12}
    # Micro has a sign of its own beside the Greek letter.
    spelt = {prefix: "[Uu\u00b5\u03bc]" if prefix == "u" else in_any_case(prefix) for prefix in prefixes}
    return {spelt[prefix]: Fraction(10) ** (powers[prefix] - powers[base]) for prefix in prefixes}


def _word(pattern: str) -> _Part:
    return {in_any_case(pattern): 1}


def _binary(infix: str) -> _Part:
    return {in_any_case(prefix + infix): 1024**power for power, prefix in enumerate("KMGT", start=1)}


_PER = " ?/ ?"
_BIT, _BYTE = in_any_case("bits?"), f"B|{in_any_case('bytes?')}"
_DATA = {f"b|-?{_BIT}": 1, _BYTE: 8}
# After a prefix, people write `b` for bits and bytes alike. They do not so in `kib`, where no letter is a capital.
_MUCH_DATA = {_BIT: 1, _BYTE: 8}
_SIZES = ((_DATA,), (_binary("i?"), _MUCH_DATA), ({f"{each}i": 1024**n for n, each in enumerate("kmgt", 1)}, {"b": 8}))
_JOULES = _metric("p", "f", "p", "n", "u", "m", ""), _word("J")
_A_SECOND = {in_any_case(f"{_PER}s(?:ec)?|ps"): Fraction(1, 8 * 10**9)}

SIZE = Quantity("a size", "bits", "Write a number of bits, or a size such as `64 B`, `512 KB` or `2 MiB`.", _SIZES)
PRECISION = Quantity("a width", "bits", "Write a number of bits, such as `8` or `8 bits`.", ((_DATA,),))
WIDTH = Quantity(
    "a bandwidth",
    "bits",
    "Write the bits of a cycle, such as `512` or `64 B`, or a rate such as `25.6 GB/s`.",
    tuple((*form, _word(f"(?:{_PER}cycle)?")) for form in _SIZES),
)
RATE = Quantity(
    "a rate",
    "GB/s",
    "Write it like `25.6 GB/s`.",
    (
        (_metric("", "", "k", "M", "G", "T"), _MUCH_DATA, _A_SECOND),
        (_binary("i"), _MUCH_DATA, _A_SECOND),
        ({"": 1, "[Kk]": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}, {"b": 1}, _A_SECOND),
    ),
)
ENERGY = Quantity(
    "an energy",
    "pJ",
    "Write it in pJ, or with a unit such as fJ, pJ or nJ.",
    ((*_JOULES, _word(f"(?:{_PER}(?:MAC|access))?")),),
)
BIT_ENERGY = Quantity(
    "an energy a bit",
    "pJ/bit",
    "Write it like `10 pJ/bit`.",
    ((*_JOULES, {_PER: 1}, {key: Fraction(1, bits) for key, bits in _DATA.items()}),),
)
POWER = Quantity(
    "a power",
    "mW",
    "Write it in mW, or with a unit such as uW, mW or W.",
    ((_metric("m", "p", "n", "u", "m", "", "k"), _word("W")),),
)
AREA = Quantity(
    "an area",
    "mm²",
    "Write it in mm², or with a unit such as um2, mm2 or mm².",
    (({key: side**2 for key, side in _metric("m", "n", "u", "m", "c").items()}, _word(r"m(?:\^?2|²)")),),
)
FREQUENCY = Quantity(
    "a frequency",
    "MHz",
    "Write it in MHz, or with a unit such as MHz or GHz.",
    ((_metric("M", "", "k", "M", "G"), _word("Hz")),),
)
LENGTH = Quantity("a length", "nm", "Write it in nm, such as `22 nm`.", ((_metric("n", "n", "u"), _word("m")),))
CYCLES = Quantity("a time", "cycles", "Write it in cycles, or as a time such as `40 ns`.", ((_word("cycles?"),),))
TIME = Quantity("a time", "ns", "Write it like `40 ns`.", ((_metric("n", "p", "n", "u", "m", ""), _word("s")),))
EVENTS = Quantity(
    "a rate",
    "1/s",
    "Write how many there are in a second, such as `30`, `30 fps` or `30/s`.",
    (
        (_word("fps|(?:(?:frames?|inferences?|tok(?:ens?)?|requests?) ?)?(?:/ ?s(?:ec)?|(?:per|a) second)"),),
        (_metric("", "", "k"), _word("Hz")),
    ),
)
SHARE = Quantity("a share", "parts of 1", "Write it like `0.5` or `50%`.", (({"%": Fraction(1, 100)},),))


def comma_hint(typed: object) -> str:
    """What to do about the comma in a number of this text; empty if it has none."""
    match = re.search(r"[0-9][0-9.]*(,[0-9][0-9.]*)+", typed[:200]) if isinstance(typed, str) else None
    if match is None:
        return ""
    number = match[0]
    plain = number.replace(".", "").replace(",", ".")
    meant = number.replace(",", "") if re.fullmatch(_THOUSANDS, number) else plain
    return f"If `{number}` is one number, write it without a comma" + f", as {meant}" * (meant.count(".") < 2) + "."


def is_one_number(run: list[str], *, among_spaces: bool) -> bool:
    """Whether items of a list that only commas stand between, as in `1,024`, are surely meant as one number.

    `among_spaces` tells that other commas of the list have a space after them.
    """
    text = ",".join(run)
    has_one_unit = split_unit(run[-1]) and all(re.fullmatch(NUMBER, item) for item in run[:-1])
    if has_one_unit or re.search("[0-9],0[0-9]", text):
        return True
    return among_spaces and bool(re.fullmatch(_THOUSANDS + _UNIT, text))


def may_be_one_number(run: list[str], *, among_spaces: bool) -> bool:
    """Whether a run such as that of `[0,3]` reads as well as one number, where that need not be whole."""
    likely = r"[-+]?(0,[0-9]*[1-9]([eE].*)?|[1-9](,[0-9]{3})+(\.[0-9]+)?|.*[0-9]{3},[1-9],[0-9]{3}(,.*)?)"
    return (among_spaces and len(run) == 2) or bool(re.fullmatch(likely, ",".join(run)))


def split_sizes(text: str) -> list[str]:
    """The sizes of `1x3x224` or `1,3,224`. One with a comma of its own, as in `1x1,280` or `1, 1,280`, stays whole."""
    return text.split("x") if "x" in text else split_list(text)


def split_list(text: str) -> list[str]:
    """The items between commas, but for the commas that are surely within a number."""
    runs = [run.strip().split(",") for run in re.split(r"\s,|,\s", text)]
    joined = [[",".join(run)] if run[1:] and is_one_number(run, among_spaces=len(runs) > 1) else run for run in runs]
    return [item for run in joined for item in run]
