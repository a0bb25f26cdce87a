"""Helps to word messages: lists of names, quantities with their units, and suggestions for a misspelt name."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import groupby, islice

_ENERGY_UNITS = ("pJ", "nJ", "µJ", "mJ", "J")
_BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")
_COUNT_UNITS = ("", "k", "M", "G", "T", "P")

_MOST_SUGGESTED = 16


def some(items: Collection[str], most: int, separator: str = ", ") -> str:
    """List the first few items, as in `a, b and 3 more`."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return separator.join(islice(items, most)) + more


def some_names(names: Collection[str], most: int = 8) -> str:
    return some([f"`{name}`" for name in names], most)


def printable(text: str) -> str:
    """The text with control characters written out, so that a name can neither steer a terminal nor break a line."""
    return text if text.isprintable() else "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def format_energy(pj: float, digits: int = 3) -> str:
    """An energy in a fitting unit, such as `1.82 mJ`."""
    return _scaled(pj, 1000, _ENERGY_UNITS, digits)


def format_time(seconds: float, digits: int = 3) -> str:
    """A time in a fitting unit, such as `4.78 ms`."""
    return _scaled(seconds * 1e12, 1000, ("ps", "ns", "µs", "ms", "s"), digits)


def format_power(watts: float, digits: int = 3) -> str:
    """A power in a fitting unit, such as `382 mW`."""
    return _scaled(watts * 1e9, 1000, ("nW", "µW", "mW", "W"), digits)


def format_area(mm2: float) -> str:
    return _scaled(mm2, 1000, ("mm²",))


def format_bits(bits: float) -> str:
    """A size in a fitting unit, such as `2 MiB`, or `12 bits` for a small one that is not whole bytes."""
    if bits < 1024 and bits % 8:
        return "1 bit" if bits == 1 else f"{bits:.4g} bits"
    return _scaled(bits / 8, 1024, _BYTE_UNITS)


def format_count(n: float) -> str:
    """A count with a metric prefix, such as `1.81 G`."""
    return _scaled(n, 1000, _COUNT_UNITS)


def _scaled(value: float, step: int, units: tuple[str, ...], digits: int = 3) -> str:
    """So many significant digits, in the largest unit that leaves at least 1."""
    power = 0
    while abs(value) >= step - 0.5 * 10 ** (3 - digits) and power < len(units) - 1:
        value /= step
        power += 1
    number = f"{value:.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"
    return f"{number} {units[power]}".rstrip()


def nearest(name: str, known: Iterable[str]) -> list[str]:
    """Up to two known names that `name` may be a misspelling of, likeliest first."""
    spelled = {option.lower(): option for option in known}
    if name.lower() in spelled:
        return [spelled[name.lower()]]
    close = get_close_matches(name[:200].lower(), spelled, n=2, cutoff=0.7)
    # A doubled letter is too much of a short name, such as `KK`, for the ratio to forgive.
    undoubled = "".join(letter for letter, _ in groupby(name[:200].lower()))
    return [spelled[option] for option in close or ([undoubled] if undoubled in spelled else [])]


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names nearest to `name`, or with all of them if none is near."""
    options = list(known)
    if near := nearest(name, options):
        return f"Did you mean {' or '.join(f'`{option}`' for option in near)}?"
    if not options:
        return "Remove it."
    return f"Use one of: {', '.join(options[:_MOST_SUGGESTED])}{', ...' if len(options) > _MOST_SUGGESTED else '.'}"


def edit_distance(typed: str, name: str) -> int:
    """How many letters must be added, dropped, changed or swapped with a neighbour to make `typed` into `name`."""
    from rapidfuzz.distance import OSA  # 20 ms to import, which only a file with an unknown name pays

    return OSA.distance(typed, name)
