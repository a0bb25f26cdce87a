"""Numbers the designs of a sweep and samples them, without ever writing the grid out."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from math import prod

from zigzag_plus.sweep.spec import Sweep


class Grid:
    """The designs of a sweep, by their numbers.

    A design's number is mixed-radix, with a digit for each group of parameters and the file's first as the highest.
    """

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self._counts = [group[0].values.count for group in sweep.groups]
        self._size = prod(self._counts)
        most = sweep.sample.count if sweep.sample else sweep.search.budget if sweep.search else self._size
        self._sampled = min(self._size, most)
        self.point_count = self._sampled * len(sweep.models)
        self._file_order = range(len(sweep.groups))

    def designs(self) -> Iterator[int]:
        """The designs to run. Parameters that change the search vary slowest, so that neighbours can share searches."""
        groups, sample = self._sweep.groups, self._sweep.sample
        run_order = sorted(self._file_order, key=lambda at: not any(each.changes_search for each in groups[at]))
        positions: Iterable[int] = range(self._size)
        if sample and self._sampled < self._size:
            drawn = _draw(self._size, self._sampled, sample.seed)
            positions = sorted(self._renumbered(design, self._file_order, run_order) for design in drawn)
        return (self._renumbered(position, run_order, self._file_order) for position in positions)

    def indices(self, design: int) -> list[int]:
        """For each parameter, which of its values the design has."""
        digits = self._digits(design, self._file_order)
        found = {each.name: digits[at] for at, group in enumerate(self._sweep.groups) for each in group}
        return [found[each.name] for each in self._sweep.parameters]

    def digits(self, design: int) -> tuple[int, ...]:
        """For each group of parameters, which of its values the design has."""
        digits = self._digits(design, self._file_order)
        return tuple(digits[at] for at in self._file_order)

    def number(self, digits: Sequence[int]) -> int:
        return sum(digit * prod(self._counts[at + 1 :]) for at, digit in enumerate(digits))

    def _digits(self, number: int, order: Sequence[int]) -> dict[int, int]:
        digits = {}
        for group in reversed(order):
            number, digits[group] = divmod(number, self._counts[group])
        return digits

    def _renumbered(self, number: int, old: Sequence[int], new: Sequence[int]) -> int:
        digits, number = self._digits(number, old), 0
        for group in new:
            number = number * self._counts[group] + digits[group]
        return number


def _draw(size: int, count: int, seed: int) -> Iterator[int]:
    """Sample without repeats by a partial Fisher-Yates shuffle, so that a larger sample contains a smaller one.

    The random numbers are hashes, which are the same in every version of Python.
    """
    moved: dict[int, int] = {}
    for position in range(count):
        random = int.from_bytes(blake2b(f"{seed}:{position}".encode(), digest_size=16).digest())
        chosen = position + random % (size - position)
        yield moved.get(chosen, chosen)
        moved[chosen] = moved.pop(position, position)
