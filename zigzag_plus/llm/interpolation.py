"""Sums a cost over a range of cache lengths from a few of them, by the adaptive trapezoidal rule.

The lengths come from a ladder that depends on the range alone: each gap is cut at the same share of its width. How far
the cost at a cut lies off the straight line tells which gap to cut next, and when to stop.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from math import ceil, hypot
from typing import NamedTuple

from zigzag_plus.llm.passes import PassCost

# The estimated error of a sum, as a share of it. It is well below the 1% that is promised, as it is only an estimate.
TOLERANCE = 0.001
# An array's width gives the cost a sawtooth, and exact halves of a round range would all fall on the same tooth.
_CUT = 5**-0.5
# A line through few lengths can fit by chance. If attention is all of the cost, there are at least so many gaps: for a
# long cache, and for a short one, whose padding to the array's width is a notable part of it.
_LEAST_GAPS, _LEAST_GAPS_IF_SHORT, _SHORT = 10, 28, 256


class _Gap(NamedTuple):
    """The lengths between two that are costed."""

    first: int
    last: int
    off_line: tuple[float, ...] = ()
    """How far each figure lay off the line at the cut that made this gap, if one did."""
    deviation: tuple[float, ...] = ()
    """How far each is expected to lie off the line inside it."""

    @property
    def inside(self) -> int:
        return self.last - self.first - 1


def costed_lengths(
    lengths: range, cost_at: Callable[[int], PassCost], knees: Iterable[int] = ()
) -> dict[int, PassCost]:
    """The costs from which `weights_of` gives the sum over all `lengths`. The slope is known to change at `knees`."""
    ends = {lengths[0], lengths[-1], *(knee for knee in knees if knee in lengths)}
    costs = {length: cost_at(length) for length in sorted(ends)}
    gaps = [_Gap(*ends) for ends in pairwise(costs)]
    while (gap := _next_gap(gaps, costs)) is not None:
        cut = gap.first + max(round((gap.last - gap.first) * _CUT), 1)
        costs[cut], along = cost_at(cut), (cut - gap.first) / (gap.last - gap.first)
        points = zip(*(_figures(costs[length]) for length in (gap.first, cut, gap.last)), strict=True)
        off_line = tuple(abs(found - low - along * (high - low)) for low, found, high in points)
        # One cut that happens to lie on the line does not clear a gap that was rough at the cut before.
        deviation = tuple(max(now, before / 2) for now, before in zip(off_line, gap.off_line or off_line, strict=True))
        gaps.remove(gap)
        gaps += [_Gap(gap.first, cut, off_line, deviation), _Gap(cut, gap.last, off_line, deviation)]
    return dict(sorted(costs.items()))


def weights_of(lengths: Sequence[int]) -> list[float]:
    """For each of these ascending lengths, how many steps it counts for, if those between lie on straight lines."""
    weights = [1.0] * len(lengths)
    for position, (first, last) in enumerate(pairwise(lengths)):
        weights[position] += (last - first - 1) / 2
        weights[position + 1] += (last - first - 1) / 2
    return weights


def _figures(cost: PassCost) -> tuple[float, float]:
    return cost.energy_pj, cost.latency_cycles


def _least_gaps(costs: dict[int, PassCost]) -> int:
    shortness = _SHORT / max((min(costs) + max(costs)) / 2, _SHORT)
    share = max(cost.attention_share for cost in costs.values())
    return ceil(share * (_LEAST_GAPS + shortness * (_LEAST_GAPS_IF_SHORT - _LEAST_GAPS)))


def _next_gap(gaps: Sequence[_Gap], costs: dict[int, PassCost]) -> _Gap | None:
    """The gap to cut next, or None if the sums are known well enough."""
    if not (open_gaps := [gap for gap in gaps if gap.inside]):
        return None
    if untried := [gap for gap in open_gaps if not gap.deviation]:
        return untried[0]
    if len(gaps) < _least_gaps(costs):
        return max(open_gaps, key=lambda gap: gap.inside)
    lengths = sorted(costs)
    weighted = [(weight, _figures(costs[length])) for weight, length in zip(weights_of(lengths), lengths, strict=True)]
    for figure in range(len(weighted[0][1])):
        errors = [gap.inside * gap.deviation[figure] / 2 for gap in open_gaps]
        # The errors of different gaps have either sign, and add as noise does.
        if hypot(*errors) > TOLERANCE * sum(weight * figures[figure] for weight, figures in weighted):
            return open_gaps[errors.index(max(errors))]
    return None
