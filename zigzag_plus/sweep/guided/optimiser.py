"""Chooses the next designs, by their expected gain in hypervolume times their chance of meeting the limits."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import log_ndtr
from threadpoolctl import threadpool_limits

from zigzag_plus.sweep.guided.hypervolume import Array, expected_gain, expected_improvement, non_dominated
from zigzag_plus.sweep.guided.observations import Observation
from zigzag_plus.sweep.guided.space import Digits, Space
from zigzag_plus.sweep.guided.surrogate import Surrogate

OBJECTIVES = ("energy", "latency", "area")
# The aims that score hypervolume: within the front that is known, and within the one that is predicted, whose ends may
# lie further out.
_FRONT, _WIDE_FRONT = "front", "wide front"
# What one round screens at most.
_MOST_SCREENED = 200
# How many designs are screened for one that is within the limits, before the nearest miss will do.
_PATIENCE = 12
# The reference point lies beyond the front's worst figures by this share of its extent, and at least by this much.
_REFERENCE_SHARE, _LEAST_REFERENCE = 0.15, 0.1
# An extreme that is expected to improve by less than this share gives its turn to the front.
_NO_GAIN = 1e-4
# Until a design has run, the neighbours of so many that came nearest to passing the screening are tried.
_MOST_NEAREST = 8
_EVEN_ODDS = np.log(0.5)


class Optimiser:
    """Keeps the `floors` of the designs that were screened, and the surrogates.

    `screen` builds a design and gives its exact area and the floor under its other figures. That takes a small part of
    the time of a run.
    """

    def __init__(self, space: Space, screen: Callable[[Digits], Observation], *, has_limits: bool) -> None:
        self.space, self._screen = space, screen
        # With limits, every second design aims at one of the two that answer them.
        self.extremes = ("area", "frugality") if has_limits else ()
        self._aims = (_WIDE_FRONT, "area", _FRONT, "frugality") if has_limits else (_WIDE_FRONT, _FRONT)
        self.floors: dict[Digits, Observation] = {}
        self._surrogates: dict[str, Surrogate] = {}

    def choose(
        self, ran: Mapping[Digits, Observation], pending: Sequence[Digits], turns: range, chance: Random
    ) -> list[Digits]:
        """Up to one design for each turn. The scopes take turns, and each one's aims do."""
        scopes, chosen = self.space.scopes, list[Digits]()
        aims: dict[Digits, list[str]] = {}
        for turn in turns:
            aims.setdefault(scopes[turn % len(scopes)], []).append(self._aims[turn // len(scopes) % len(self._aims)])
        # The sums of several threads differ in their last digits, and the workers need the cores.
        with threadpool_limits(1):
            for scope, its_aims in aims.items():
                chosen += _Batch(self, scope, ran, [*pending, *chosen], chance).picks(its_aims)
        return chosen

    def screened(self, design: Digits) -> Observation:
        if design not in self.floors:
            self.floors[design] = self._screen(design)
        return self.floors[design]

    def predict(self, name: str, known: Mapping[Digits, float], wanted: Array) -> tuple[Array, Array]:
        surrogate = self._surrogates.setdefault(name, Surrogate())
        return surrogate.predict(self.space.features(list(known)), list(known.values()), wanted)


class Incumbents:
    """The designs of one scope that have run, against which a floor rules a design out."""

    def __init__(self, ran: Mapping[Digits, Observation]) -> None:
        costed = {design: each for design, each in ran.items() if not each.is_hopeless}
        # By how much the nearest design misses the limits: 0 once one meets them.
        self.miss = min((each.margin for each in costed.values()), default=np.inf)
        self.best = {design: each for design, each in costed.items() if each.margin <= self.miss}
        self._costs = np.array([each.by_model for each in self.best.values()])

    def to_improve(self, extremes: Sequence[str]) -> list[Digits]:
        """The designs whose neighbours are worth trying: the front, and as often the best in the extremes."""
        figures = {design: _objectives(each) for design, each in self.best.items()}
        on_front = set(map(tuple, non_dominated(np.array(list(figures.values())).reshape(-1, 3)).tolist()))
        front = [design for design, own in figures.items() if own in on_front]
        ends = [min(self.best, key=lambda design: self.best[design].costs.get(aim, 0.0)) for aim in extremes if front]
        return front + ends * (1 + len(front) // 2)

    def rule_out(self, floor: Observation) -> bool:
        """Whether a design with this floor can be neither on a front, nor an answer, nor the nearest miss."""
        if floor.is_hopeless or floor.least_margin > self.miss:
            return True
        if self.miss:
            return False
        return bool(((self._costs <= floor.by_model).all(axis=1) & (self._costs < floor.by_model).any(axis=1)).any())


class _Batch:
    """Picks designs in one scope from one fit. A design that is under way counts as having its predicted figures."""

    def __init__(
        self,
        optimiser: Optimiser,
        scope: Digits,
        ran: Mapping[Digits, Observation],
        pending: Sequence[Digits],
        chance: Random,
    ) -> None:
        space = optimiser.space
        self._optimiser, self._ran = optimiser, ran
        own = {design: each for design, each in ran.items() if space.scope_of(design) == scope}
        self._incumbents = Incumbents(own)
        self._front = np.array([_objectives(each) for each in self._incumbents.best.values()]).reshape(-1, 3)
        floors = {design: each for design, each in optimiser.floors.items() if space.scope_of(design) == scope}
        nearest = sorted(floors, key=lambda design: _screening_margin(floors[design]))[:_MOST_NEAREST]
        good = self._incumbents.to_improve(optimiser.extremes) or nearest
        taken = {*ran, *pending, *(design for design, floor in floors.items() if self._incumbents.rule_out(floor))}
        under_way = [design for design in pending if space.scope_of(design) == scope]
        self._designs = [*under_way, *space.candidates(scope, good, taken, chance)]
        self._is_open = np.arange(len(self._designs)) >= len(under_way)
        self._features = space.features(self._designs)
        self._visited = space.features([*own, *under_way])
        self._noise = np.array([chance.random() for _ in self._designs])
        self._is_modelled = sum(not each.is_hopeless for each in ran.values()) >= first_designs(space)
        self._screenings = 0
        # A user's stage may run another chip than the one that was screened.
        self._knows_areas = all(
            each.costs.get("area") == optimiser.floors[at].costs.get("area") for at, each in ran.items()
        )

    def picks(self, aims: Sequence[str]) -> Iterator[Digits]:
        if not self._is_open.any():
            return
        self._fit()
        for at in np.flatnonzero(~self._is_open):
            self._believe(at)
        for aim in aims:
            if (picked := self._pick(aim)) is None:
                return
            self._is_open[picked] = False
            self._believe(picked)
            yield self._designs[picked]

    def _fit(self) -> None:
        """Predict each candidate's costs, and its chances of passing the screening and of meeting the limits."""
        optimiser, features, miss = self._optimiser, self._features, self._incumbents.miss
        self._log_passes, self._log_meets = np.zeros(len(features)), np.zeros(len(features))
        margins = {design: _screening_margin(floor) for design, floor in optimiser.floors.items()}
        allowed = miss if miss < np.inf else 0.0
        if any(margin > allowed for margin in margins.values()):
            mean, deviation = optimiser.predict("screening", margins, features)
            self._log_passes = log_ndtr((allowed - mean) / deviation)
        self._mean: dict[str, Array] = {}
        self._deviation: dict[str, Array] = {}
        if self._is_modelled:
            costed = {design: each for design, each in self._ran.items() if not each.is_hopeless}
            for name in dict.fromkeys((*OBJECTIVES, *optimiser.extremes)):
                is_screened = name == "area" and self._knows_areas
                source = optimiser.floors if is_screened else costed
                known = {design: each.costs[name] for design, each in source.items() if name in each.costs}
                self._mean[name], self._deviation[name] = optimiser.predict(
                    "size" if is_screened else name, known, features
                )
            for name in next(iter(costed.values())).margins:
                known = {design: each.margins[name] for design, each in costed.items()}
                mean, deviation = optimiser.predict(name, known, features)
                self._log_meets += log_ndtr((allowed - mean) / deviation)
        if any(each.is_hopeless for each in self._ran.values()):
            known = {design: each.is_hopeless - 0.5 for design, each in self._ran.items()}
            mean, deviation = optimiser.predict("hopeless", known, features)
            self._log_meets += log_ndtr(-mean / deviation)
        self._least = {
            aim: min((each.costs.get(aim, 0.0) for each in self._incumbents.best.values()), default=np.inf)
            for aim in optimiser.extremes
        }
        for at, design in enumerate(self._designs):
            if design in optimiser.floors:
                self._take_floor(at)

    def _take_floor(self, at: int) -> None:
        """Correct the predictions for a design that has passed the screening."""
        floor = self._optimiser.floors[self._designs[at]]
        self._log_passes[at] = 0.0
        for name in self._mean.keys() & floor.costs.keys():
            if name != "area":
                self._mean[name][at] = max(self._mean[name][at], floor.costs[name])
            elif self._knows_areas:
                self._mean[name][at], self._deviation[name][at] = floor.costs[name], 0.0

    def _believe(self, at: int | np.intp) -> None:
        self._visited = np.vstack([self._visited.reshape(-1, self._features.shape[1]), self._features[at]])
        if self._is_modelled and self._log_meets[at] > _EVEN_ODDS:
            self._front = np.vstack([self._front, [self._mean[name][at] for name in OBJECTIVES]])
            self._least = {aim: min(least, self._mean[aim][at]) for aim, least in self._least.items()}

    def _pick(self, aim: str) -> int | None:
        """Screen the candidates from the best down, until one is still the best once its floor is known."""
        scores = np.full(len(self._designs), -np.inf)
        candidates = np.flatnonzero(self._is_open)
        self._front = non_dominated(self._front)
        scores[candidates] = self._scores(aim, candidates)
        if aim in self._least and self._is_modelled and not self._incumbents.miss and scores.max() < np.log(_NO_GAIN):
            return self._pick(_FRONT)
        passed, misses = set[int](), dict[int, float]()
        while scores.max() > -np.inf and len(misses) < _PATIENCE:
            at = int(scores.argmax())
            if at in passed or len(passed) >= _PATIENCE // 3:
                return max(passed, key=lambda each: scores[each])
            self._screenings += self._designs[at] not in self._optimiser.floors
            if self._screenings > _MOST_SCREENED:
                break
            floor, scores[at] = self._optimiser.screened(self._designs[at]), -np.inf
            if self._incumbents.rule_out(floor):
                self._is_open[at] = False
            elif floor.margin and not self._is_modelled:
                misses[at] = floor.margin
            else:
                passed.add(at)
                self._take_floor(at)
                scores[at] = self._scores(aim, np.array([at]))[0]
        if passed:
            return max(passed, key=lambda each: scores[each])
        return min(misses, key=misses.__getitem__, default=None)

    def _scores(self, aim: str, rows: NDArray[np.intp]) -> Array:
        """The logarithm of what these candidates are expected to gain."""
        if not self._is_modelled:
            gain = self._distances(rows) * (1 + self._noise[rows])
        elif self._incumbents.miss:
            gain = np.sqrt(self._distances(rows))
        elif aim in self._least:
            gain = expected_improvement(self._mean[aim][rows], self._deviation[aim][rows], self._least[aim])
        else:
            mean, deviation = (_columns(each) for each in (self._mean, self._deviation))
            ends = self._front
            if aim == _WIDE_FRONT:
                ends = np.vstack(
                    [ends, non_dominated(np.vstack([ends, mean[self._log_passes + self._log_meets > _EVEN_ODDS]]))]
                )
            reference = ends.max(axis=0) + np.maximum(_REFERENCE_SHARE * np.ptp(ends, axis=0), _LEAST_REFERENCE)
            gain = expected_gain(mean[rows], deviation[rows], self._front, reference)
        # Where nothing is left to gain, chance decides.
        gain = gain + 1e-12 * (1 + self._noise[rows])
        return np.asarray(np.log(gain) + self._log_passes[rows] + self._log_meets[rows])

    def _distances(self, rows: NDArray[np.intp]) -> Array:
        """How far each is from the nearest design that was chosen."""
        if not len(self._visited):
            return np.ones(len(rows))
        return np.asarray(cdist(self._features[rows], self._visited).min(axis=1))


def first_designs(space: Space) -> int:
    """How many designs are spread over the space before any is chosen by the surrogates."""
    return min(2 * space.dimensions + 1, 16)


def _columns(by_name: Mapping[str, Array]) -> Array:
    return np.array([by_name[name] for name in OBJECTIVES]).T


def _objectives(observation: Observation) -> tuple[float, ...]:
    return tuple(observation.costs.get(name, 0.0) for name in OBJECTIVES)


def _screening_margin(floor: Observation) -> float:
    """How far a design is from passing the screening, for a surrogate to learn. Far within counts as near."""
    return max([-0.5, *floor.margins.values()]) if floor.margins or not floor.is_hopeless else 0.5
