"""Quantities as people read and type them."""

import re
from fractions import Fraction

_ENERGY_UNITS = ("pJ", "nJ", "µJ", "mJ", "J")
_BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")
_COUNT_UNITS = ("", "k", "M", "G", "T", "P")
_BITS_IN = {"": 1, "b": 1, "bit": 1, "bits": 1, "B": 8, "byte": 8, "bytes": 8} | {
    f"{prefix}i{unit}": 1024**power * bits
    for power, prefix in enumerate("KMGT", start=1)
    for unit, bits in (("B", 8), ("bit", 1))
}
SIZE_MEND = "Write a number of bits, or a size such as `64 B` or `2 MiB`."
_SIZE = re.compile(r"\s*([0-9]{1,30}(?:\.[0-9]{1,30})?(?:[eE]\+?[0-9]{1,2})?)\s*([A-Za-z]*)\s*")


def format_energy(pj: float) -> str:
    """`1.82 mJ`."""
    return _scaled(pj, 1000, _ENERGY_UNITS)


def format_bits(bits: float) -> str:
    """`2 MiB`, or `12 bits` for a small amount that is not whole bytes."""
    if bits < 1024 and bits % 8:
        return "1 bit" if bits == 1 else f"{bits:.4g} bits"
    return _scaled(bits / 8, 1024, _BYTE_UNITS)


def format_count(n: float) -> str:
    """`1.81 G`."""
    return _scaled(n, 1000, _COUNT_UNITS)


def parse_bits(text: str) -> int:
    """The bits in a size such as `2 MiB` or `64 B`; a bare number is bits. Raises `ValueError` with the mend."""
    match = _SIZE.fullmatch(re.sub("(?<=[0-9])_(?=[0-9])", "", text))
    if not match:
        raise ValueError(f"`{text[:60]}` is not a size. {SIZE_MEND}")
    number, unit = match.groups()
    # Letter case is free, except where it tells bits from bytes: b and B, Mib and MiB.
    if len(unit) > 2 and not re.fullmatch("[KMGT]ib", unit):
        unit = next((known for known in _BITS_IN if unit.lower() in (known.lower(), f"{known.lower()}s")), unit)
    if unit not in _BITS_IN:
        # People write KB and Mb for powers of 1000 and of 1024, and for bits and bytes, alike.
        raise ValueError(f"the unit of `{text}` is unknown or ambiguous. Use bits, B, KiB, MiB, GiB, Kibit or Mibit.")
    bits = Fraction(number) * _BITS_IN[unit]
    if bits.denominator != 1:
        raise ValueError(f"`{text}` is not a whole number of bits. Round it.")
    return int(bits)


def _scaled(value: float, step: int, units: tuple[str, ...]) -> str:
    """Three significant digits, in the largest unit that leaves at least 1."""
    power = 0
    while abs(value) >= step - 0.5 and power < len(units) - 1:
        value /= step
        power += 1
    digits = f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{digits} {units[power]}".rstrip()
