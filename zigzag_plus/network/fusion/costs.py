"""What each way to run a chain costs in one weighted sum, evaluated lazily.

An option starts with a bound from its chain's compulsory traffic. When a shortest path uses it, it gets a shortlist of
tilings with bounds of their own, and then those are costed, one at a time.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import Literal

from zigzag_plus.network.fusion.chains import Chain, FusedOption
from zigzag_plus.network.fusion.estimates import Relaxations
from zigzag_plus.network.fusion.evaluation import FusedSegment, evaluate
from zigzag_plus.network.fusion.first_bounds import FirstBounds
from zigzag_plus.network.fusion.layout import Layout
from zigzag_plus.network.fusion.shortlist import Breadth, Candidate, Shortlister
from zigzag_plus.network.fusion.tile_sizes import is_tiny
from zigzag_plus.network.fusion.tiles import TileCosts
from zigzag_plus.network.objective import Estimate

# What it takes to cost one step of a tiling, besides the searches, in the search's steps.
_STEPS_PER_TILED_STEP = 15_000
# What an option that is not costed counts as: what is likely, the same for listed ones alone, what is possible, or
# as ruled out.
Hope = Literal["likely", "listed", "possible", "costed"]
# A cost that is this much above an estimate is still as estimated.
_MISESTIMATE = 0.03
# The estimates of tiny tiles are poor, as rounding decides much of their cost.
TINY = Breadth(64, 1.0, sizes=4, keeps_ties=True)


@dataclass
class _Progress:
    waiting: list[Candidate]
    reserves: list[Candidate]
    """They are costed only if the others turn out far worse than estimated."""
    least_energy: float
    best: FusedSegment | None = None
    score: float = inf
    bound: float = inf
    """Of the tilings that are costed."""


class FusedCosts:
    """The estimates and the costs of all `FusedOption`s under one set of weights."""

    def __init__(self, relaxations: Relaxations, tiles: TileCosts, breadth: Breadth, tolerance: float) -> None:
        self._relaxations, self._tiles, self._breadth, self._tolerance = relaxations, tiles, breadth, tolerance
        self._weights, self._segments = relaxations.weights, relaxations.segments
        self.first_bounds = FirstBounds(relaxations)
        self._listers: dict[Chain, Shortlister] = {}
        self._progress: dict[FusedOption, _Progress] = {}
        self._losses: dict[Chain, float] = {}
        """For each chain, the least that an option's estimate has been above its first bound."""

    def estimate(self, option: FusedOption, hope: Hope) -> Estimate:
        if (progress := self._progress.get(option)) is None:
            if option.chain not in self._listers or not self._listers[option.chain].has_sheets(option.levels):
                bound = self.first_bounds.of(option).best
                loss = {"possible": 0.0, "likely": self._losses.get(option.chain, 0.0)}.get(hope, inf)
                return Estimate(bound + loss, bound)
            progress = self._listed(option)
        bound = min([progress.bound, *(each.bound for each in progress.waiting)])
        hoped = (each.bound if hope == "possible" else each.estimate for each in progress.waiting if hope != "costed")
        return Estimate(min([progress.score, *hoped]), bound)

    def best(self, option: FusedOption) -> FusedSegment | None:
        return progress.best if (progress := self._progress.get(option)) else None

    def score(self, option: FusedOption) -> float:
        return progress.score if (progress := self._progress.get(option)) else inf

    def least_energy(self, option: FusedOption) -> float:
        """A bound on the energy of its listed tilings, times that figure's weight."""
        return progress.least_energy if (progress := self._progress.get(option)) else 0.0

    def is_listed(self, option: FusedOption) -> bool:
        return option in self._progress

    def is_settled(self, option: FusedOption) -> bool:
        return option in self._progress and not self._progress[option].waiting

    def refine(self, options: Iterable[FusedOption]) -> None:
        """Lists the tilings of each option or, if they are listed, costs the most promising one."""
        for option in dict.fromkeys(options):
            if (progress := self._progress.get(option)) is None:
                self._listed(option)
            elif progress.waiting:
                self._cost(option, progress, progress.waiting.pop(0))
                limit = progress.score / (1 + self._tolerance)
                progress.bound = min(
                    [progress.bound, *(each.bound for each in progress.waiting if each.bound >= limit)]
                )
                progress.waiting = [each for each in progress.waiting if each.bound < limit]
                margin = self._tolerance if is_tiny(option.chain) else self._breadth.margin + _MISESTIMATE
                if (
                    not progress.waiting
                    and progress.reserves
                    and progress.reserves[0].estimate * (1 + margin) < progress.score
                ):
                    progress.waiting.append(progress.reserves.pop(0))

    def _cost(self, option: FusedOption, progress: _Progress, candidate: Candidate) -> None:
        layout = Layout(option.chain, candidate.tiling, dict(zip(option.chain.stored, option.levels, strict=True)))
        self._segments.search_steps += _STEPS_PER_TILED_STEP * len(option.chain.steps)
        if segment := evaluate(layout, dict(option.reserved_bits), self._relaxations.segments, self._tiles):
            weights, figures = self._weights, (segment.energy_pj, segment.latency_cycles)
            value = weights.value(*figures)
            progress.bound = min(progress.bound, value, max(value - segment.doubt, candidate.bound))
            if weights.tied_value(*figures) < progress.score:
                progress.best, progress.score = segment, weights.tied_value(*figures)

    def _listed(self, option: FusedOption) -> _Progress:
        chain, first = option.chain, self.first_bounds.of(option).best
        if chain not in self._listers:
            self._listers[chain] = Shortlister(chain, self._relaxations)
        breadth = TINY if is_tiny(chain) else self._breadth
        found = self._listers[chain].listed(option, breadth, first * (1 + self._tolerance))
        if found:
            self._losses[chain] = min(self._losses.get(chain, inf), max(found[0].estimate - first, 0.0))
        found = [each._replace(bound=max(each.bound, first)) for each in found]
        count = sum(each.estimate <= found[0].estimate * (1 + breadth.margin) for each in found[: breadth.most])
        least_energy = min((each.least_energy for each in found[:count]), default=inf)
        progress = self._progress[option] = _Progress(found[:count], found[count:], least_energy)
        return progress
