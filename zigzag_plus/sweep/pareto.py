"""The points that no other beats in all of three figures."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import groupby

Figures = tuple[float, float, float]


def front(ordered: Iterable[tuple[Figures, int]]) -> Iterator[int]:
    """`ordered` pairs figures with a number, and is sorted by the figures. Equal points are on the front together.

    Only an earlier point can beat one, and then only one on the staircase of the best in the last two figures.
    """
    seconds: list[float] = []  # rising
    thirds: list[float] = []  # falling
    for (_, second, third), equals in groupby(ordered, key=lambda each: each[0]):
        below = bisect_right(seconds, second)
        if below and thirds[below - 1] <= third:
            continue
        start = end = bisect_left(seconds, second)
        while end < len(thirds) and thirds[end] >= third:
            end += 1
        seconds[start:end], thirds[start:end] = [second], [third]
        yield from (number for _, number in equals)
