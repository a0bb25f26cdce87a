"""A sweep's designs as the search sees them: as vectors of features, with neighbours."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import product
from math import exp, log, prod
from random import Random

import numpy as np

from zigzag_plus.sweep.guided.hypervolume import Array
from zigzag_plus.sweep.spec import Parameter
from zigzag_plus.sweep.values import Value, number_of

# For each group of parameters, which of its values a design has.
Digits = tuple[int, ...]

# A space of up to so many designs is scored whole, and a larger one by so many candidates.
POOL = 2048
_MOST_CATEGORIES = 24
_MOST_SAMPLED_VALUES = 65


class Space:
    """Encodes designs and proposes candidates.

    The groups that set a size of the model are not searched over. Each combination of their values is a `scope`,
    with a front of its own.
    """

    def __init__(self, groups: Sequence[Sequence[Parameter]]) -> None:
        self.counts = [group[0].values.count for group in groups]
        self._encodings = [_Encoding(group) for group in groups]
        self._splitting = [at for at, group in enumerate(groups) if any(each.kind == "binding" for each in group)]
        self._searched = [at for at, count in enumerate(self.counts) if at not in self._splitting and count > 1]
        self.scopes = list(product(*(range(self.counts[at]) for at in self._splitting)))

    @property
    def dimensions(self) -> int:
        return len(self._searched)

    def scope_of(self, design: Digits) -> Digits:
        return tuple(design[at] for at in self._splitting)

    def features(self, designs: Sequence[Digits]) -> Array:
        """A row for each design, with columns from 0 to 1."""
        rows = [
            [x for each, at in zip(self._encodings, design, strict=True) for x in each.of(at)] for design in designs
        ]
        return np.array([row or [0.0] for row in rows])

    def candidates(
        self, scope: Digits, good: Sequence[Digits], taken: Collection[Digits], chance: Random
    ) -> list[Digits]:
        """Designs of a scope that are not `taken`: all of them, or else random ones and neighbours of `good` ones."""
        ranges = [range(count) for count in self.counts]
        for at, digit in zip(self._splitting, scope, strict=True):
            ranges[at] = range(digit, digit + 1)
        if prod(map(len, ranges)) <= POOL:
            return [design for design in product(*ranges) if design not in taken]
        near = POOL * 2 // 3 if good else 0
        drawn = [self._neighbour(chance.choice(good), chance) for _ in range(near)]
        drawn += [tuple(_drawn(each, chance) for each in ranges) for _ in range(POOL - near)]
        return [design for design in dict.fromkeys(drawn) if design not in taken]

    def _neighbour(self, design: Digits, chance: Random) -> Digits:
        """Move up to three digits, each by a step whose logarithm is uniform."""
        digits = list(design)
        for at in chance.sample(self._searched, min(chance.randint(1, 3), len(self._searched))):
            step = int(exp(chance.random() * log(self.counts[at]))) * chance.choice((-1, 1))
            digits[at] = min(max(digits[at] + step, 0), self.counts[at] - 1)
        return tuple(digits)


def _drawn(digits: range, chance: Random) -> int:
    """A random digit. Figures change fastest at the small values of a long range, so those are drawn more often."""
    if len(digits) > _MOST_SAMPLED_VALUES and chance.random() < 0.3:
        return int(exp(chance.random() * log(len(digits)))) - 1
    return chance.choice(digits)


class _Encoding:
    """The features of one group's values: the logarithms of their numbers, or else one column for each value."""

    def __init__(self, group: Sequence[Parameter]) -> None:
        count = group[0].values.count
        spread = {round(at * (count - 1) / (_MOST_SAMPLED_VALUES - 1)) for at in range(_MOST_SAMPLED_VALUES)}
        is_stepped = all(each.values.is_stepped for each in group)
        seen = sorted({*spread, *range(min(count, _MOST_SAMPLED_VALUES))}) if is_stepped else range(count)
        self._count = count
        self._numeric = [each for each in group if _has_numbers(each, seen)]
        self._is_categorical = len(self._numeric) < len(group) and count > 1
        numbers = np.array([self._numbers(at) for at in seen], float)
        # A 0 or a negative number lies one step of the smallest positive one away.
        least, smallest = numbers.min(axis=0), np.where(numbers > 0, numbers, np.inf).min(axis=0)
        self._shift = np.where(least > 0, 0.0, np.where(np.isfinite(smallest), smallest, 1.0) - least)
        logarithms = np.log(numbers + self._shift)
        self._low, self._span = logarithms.min(axis=0), np.ptp(logarithms, axis=0)
        scaled = np.round((logarithms - self._low) / np.where(self._span > 0, self._span, 1.0), 9)
        distinct = {scaled[:, at].tobytes(): at for at in range(scaled.shape[1]) if self._span[at] > 0}
        self._columns = list(distinct.values())
        self.of = cache(self._of)

    def _numbers(self, index: int) -> list[float]:
        return [number for each in self._numeric for number in _numbers(each.values.at(index), each.unit) or ()]

    def _of(self, index: int) -> list[float]:
        numbers = np.log(np.array(self._numbers(index), float) + self._shift) - self._low
        features = [float(numbers[at] / self._span[at]) for at in self._columns]
        if not self._is_categorical:
            return features
        if self._count == 2 or self._count > _MOST_CATEGORIES:
            return [*features, index / (self._count - 1)]
        return [*features, *(float(index == at) for at in range(self._count))]


def _has_numbers(parameter: Parameter, indices: Sequence[int]) -> bool:
    """Whether all its values are numbers, or lists of as many numbers. Which file is chosen is no number."""
    lengths = {len(_numbers(parameter.values.at(at), parameter.unit) or ()) for at in indices}
    return parameter.kind != "base" and len(lengths) == 1 and 0 not in lengths


def _numbers(value: Value, unit: str | None) -> list[float] | None:
    numbers = [number_of(item, unit) for item in _items(value.plain)]
    return None if None in numbers else numbers


def _items(plain: object) -> Iterator[object]:
    if isinstance(plain, dict):
        plain = [plain[key] for key in sorted(plain)]
    if isinstance(plain, list):
        for item in plain:
            yield from _items(item)
    else:
        yield plain
