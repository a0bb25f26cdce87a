"""Finds the tandem repeats of a sequence: the stretches in which the same few items come again and again."""

import heapq
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple


class Stretch(NamedTuple):
    """From `start` up to `stop`, each item equals the one `period` before it. The last period may be cut short."""

    start: int
    stop: int
    period: int

    @property
    def whole_periods(self) -> int:
        return (self.stop - self.start) // self.period

    @property
    def repeated(self) -> int:
        """The items of all whole periods but the first."""
        return (self.whole_periods - 1) * self.period


def tandem_repeats(items: Iterable[Hashable], least_repeated: int) -> list[Stretch]:
    """Stretches that do not overlap, in order. Of two that would, the one that repeats more items keeps them."""
    codes: dict[Hashable, int] = {}
    # Slices of a string are compared at the speed of C.
    text = "".join(chr(codes.setdefault(item, len(codes))) for item in items)
    queue = [(-each.repeated, each.period, each) for each in _maximal_stretches(text)]
    heapq.heapify(queue)
    taken, chosen = bytearray(len(text)), []
    while queue and queue[0][2].repeated >= max(1, least_repeated):
        start, stop, period = stretch = heapq.heappop(queue)[2]
        if taken.find(1, start, stop) < 0:
            taken[start:stop] = b"\1" * (stop - start)
            chosen.append(stretch)
        else:
            for rest in _free_parts(taken, stretch):
                heapq.heappush(queue, (-rest.repeated, period, rest))
    return sorted(chosen)


def _free_parts(taken: bytearray, stretch: Stretch) -> Iterator[Stretch]:
    stop = stretch.start
    while (start := taken.find(0, stop, stretch.stop)) >= 0:
        stop = taken.find(1, start, stretch.stop)
        stop = stretch.stop if stop < 0 else stop
        yield Stretch(start, stop, stretch.period)


def _maximal_stretches(text: str) -> Iterable[Stretch]:
    """Each with its shortest period. One of two periods holds a multiple of its period, so only those are probed."""
    found: dict[tuple[int, int], Stretch] = {}
    size, mirrored = len(text), text[::-1]
    for period in range(1, size // 2 + 1):
        stop = 0
        for at in range(0, size - period, period):
            if at + period >= stop and text[at] == text[at + period]:
                start = at - _common_length(mirrored, size - at - period, size - at)
                stop = at + period + _common_length(text, at, at + period)
                if stop - start >= 2 * period:
                    found.setdefault((start, stop), Stretch(start, stop, period))
    return found.values()


def _common_length(text: str, first: int, second: int) -> int:
    """For how many items the text reads the same from `first` as from the later `second`, by galloping search."""
    length, step = 0, 1
    while step:
        piece = text[second + length : second + length + step]
        if len(piece) == step and text.startswith(piece, first + length):
            length, step = length + step, step * 2
        else:
            step //= 2
    return length
