"""Places buffers in one arena, so that no two overlap while both are held."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

_WIDEST_ELEMENT_BYTES = 8
# The pieces placed in all tries together, which keeps the largest graphs to a try or two.
_MOST_PLACEMENTS = 20_000
_MOST_TRIES = 24


class Piece(NamedTuple):
    """A buffer needs `size` bytes from the step `start` until before `stop`."""

    start: int
    stop: int
    size: int


_ORDERS: tuple[Callable[[Sequence[Piece]], float], ...] = (
    lambda pieces: -max(piece.size for piece in pieces),
    lambda pieces: -sum(piece.size * (piece.stop - piece.start) for piece in pieces),
    lambda pieces: -sum(piece.stop - piece.start for piece in pieces),
    lambda pieces: min(piece.start for piece in pieces),
)


def pack(buffers: Mapping[str, Sequence[Piece]], least_bytes: int) -> tuple[dict[str, int], int]:
    """The offset of each buffer, and the size of the arena, which cannot be under `least_bytes`.

    The best packing is NP-hard to find. This puts each buffer as low as it goes, in a few orders; then it takes the
    best order, and again and again moves the buffer that ends highest to the front.
    """
    tries = min(_MOST_TRIES, _MOST_PLACEMENTS // max(1, sum(map(len, buffers.values()))))
    best: tuple[dict[str, int], int] | None = None
    latest: dict[str, int] = {}
    for attempt in range(max(2, tries)):
        if attempt < len(_ORDERS):
            ranks = {name: _ORDERS[attempt](pieces) for name, pieces in buffers.items()}
            order = sorted(ranks, key=ranks.__getitem__)
        else:
            latest = best[0] if best and attempt == len(_ORDERS) else latest
            ends = _ends(buffers, latest)
            highest = max(ends, key=ends.__getitem__)
            order = [highest, *(name for name in latest if name != highest)]
        latest = _first_fit(buffers, order)
        size = max(_ends(buffers, latest).values(), default=0)
        if best is None or size < best[1]:
            best = latest, size
        if size <= least_bytes:
            break
    assert best is not None
    return best


def _ends(buffers: Mapping[str, Sequence[Piece]], offsets: Mapping[str, int]) -> dict[str, int]:
    return {name: offset + max(piece.size for piece in buffers[name]) for name, offset in offsets.items()}


def _first_fit(buffers: Mapping[str, Sequence[Piece]], order: Sequence[str]) -> dict[str, int]:
    count = sum(map(len, buffers.values()))
    total = sum(piece.size + _WIDEST_ELEMENT_BYTES for pieces in buffers.values() for piece in pieces)
    starts, stops = np.empty((2, count), np.int32)
    lows, highs = np.empty((2, count), np.int64 if total < 2**62 else object)
    offsets, placed = {}, 0
    for name in order:
        pieces = [piece for piece in buffers[name] if piece.size]
        # An element's width divides the size, so this aligns every type without knowing it.
        alignment = min(_WIDEST_ELEMENT_BYTES, max((piece.size & -piece.size for piece in pieces), default=1))
        # Each piece in the way rules out the offsets between two limits.
        below, above = [lows[:0]], [highs[:0]]
        for piece in pieces:
            in_the_way = np.flatnonzero((starts[:placed] < piece.stop) & (stops[:placed] > piece.start))
            below.append(lows[in_the_way] - piece.size)
            above.append(highs[in_the_way])
        limits = np.concatenate(below)
        rising = np.argsort(limits)
        candidates = np.maximum.accumulate(np.concatenate([[0], np.concatenate(above)[rising]]))
        candidates = -(-candidates // alignment) * alignment
        offset = offsets[name] = int(candidates[np.append(candidates[:-1] <= limits[rising], True).argmax()])
        for piece in pieces:
            starts[placed], stops[placed] = piece.start, piece.stop
            lows[placed], highs[placed] = offset, offset + piece.size
            placed += 1
    return offsets
