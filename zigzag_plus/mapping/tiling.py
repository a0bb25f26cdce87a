"""How temporal sizes cut a loop into tiles, of which the last may be shorter."""

from collections.abc import Sequence
from math import prod

from zigzag_plus.hardware.accelerator import Unrolling


def ways_unrolled(spatial: Unrolling, loop: str) -> int:
    """The product of a loop's factors on all axes."""
    return prod(factor for _, factors in spatial for name, factor in factors if name == loop)


def tile_count(length: int, tile: int) -> int:
    """How many tiles cover a length."""
    return -(-length // tile)


def last_tile(length: int, tile: int) -> int:
    """What the full tiles before the last one leave of a length."""
    return (length - 1) % tile + 1


def well_formed(sizes: Sequence[int], passes: int) -> list[int]:
    """A loop's sizes, innermost first, changed as little as makes them cover its passes with no idle outer iteration.

    A size of 1 is no loop, so the outermost size is the last one above 1.
    """
    outermost = max((at for at, size in enumerate(sizes) if size > 1), default=len(sizes) - 1)
    fitted = []
    for at, size in enumerate(sizes):
        fitted.append(passes if at == outermost else min(size, passes))
        passes = tile_count(passes, fitted[-1])
    return fitted
