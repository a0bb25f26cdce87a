"""Searches again, with more steps, where a layer's gap is a notable part of the whole network's weighted sum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

from zigzag_plus.network.segments import Segments, without_untimed_ops
from zigzag_plus.search.problem import Answer, Problem, Solution

_GROWTH = 4


class Depth(NamedTuple):
    """When a search is worth repeating."""

    gap: float
    """Its own gap must be above this."""
    share: float
    """Over all its runs, so much of the network's sum must be in doubt."""
    most_steps: int
    """No search gets more."""
    all_steps: int
    """Nor do all repeats together."""


# For relaxed problems, on which all estimates rest; for those of a small network; for single options; for tiles; for
# rough bounds.
RELAXED = Depth(0.02, 0.003, 6_400_000, 40_000_000)
THOROUGH = Depth(0.005, 0.002, 16_000_000, 40_000_000)
PLACED = Depth(0.05, 0.01, 1_600_000, 10_000_000)
TILED = Depth(0.015, 0.002, 1_600_000, 8_000_000)
ROUGH = Depth(0.08, 0.02, 350_000, 2_000_000)
NEVER = Depth(0.0, 0.0, 0, 0)


@dataclass
class Attempt:
    """A problem with its best answer so far. `known` is the objective of a mapping found by other means."""

    runs: int
    """How often its layer runs in the network."""
    problem: Problem
    answer: Answer
    known: float = inf

    @property
    def doubt(self) -> float:
        """By how much a further search could lower the objective or raise its bound."""
        own = self.problem.value_of(self.answer.cost) if isinstance(self.answer, Solution) else inf
        return 0.0 if self.answer.lower_bound == inf else min(own, self.known) - self.answer.lower_bound

    def improve(self, problem: Problem, answer: Answer) -> None:
        """Keep the better mapping and the better bound."""
        old, self.problem = self.answer, problem
        if not isinstance(old, Solution):
            self.answer = answer
        elif isinstance(answer, Solution):
            best = min(answer, old, key=lambda solution: problem.value_of(solution.cost))
            value, bound = problem.value_of(best.cost), max(old.lower_bound, answer.lower_bound)
            self.answer = Solution.bounded(best.mapping, best.cost, value, bound, best.notes, answer.steps)


class Deepener:
    """Spends one allowance of steps on the attempts that leave most doubt. `total` is about the network's sum."""

    def __init__(self, segments: Segments, depth: Depth, total: float) -> None:
        self._segments, self._depth, self._total = segments, depth, total
        self._steps_left = depth.all_steps

    def deepen(self, attempts: Sequence[Attempt]) -> None:
        while chosen := self._next(attempts):
            problems = [replace(each.problem, step_budget=_next_budget(each)) for each in chosen]
            steps_before = self._segments.search_steps
            for attempt, problem, answer in zip(chosen, problems, self._segments.solve(problems), strict=True):
                attempt.improve(problem, answer)
            self._steps_left -= self._segments.search_steps - steps_before

    def _next(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        """Those worth repeating that the allowance has room for. Twins go together, as they share a search."""
        depth = self._depth
        groups: dict[Problem, list[Attempt]] = {}
        for each in attempts:
            is_open = each.doubt > depth.gap * each.answer.lower_bound
            if is_open and each.runs and _next_budget(each) <= depth.most_steps:
                groups.setdefault(without_untimed_ops(each.problem), []).append(each)
        doubts = [(sum(each.doubt * each.runs for each in twins), twins) for twins in groups.values()]
        chosen, left = [], self._steps_left
        for doubt, twins in sorted(doubts, key=lambda pair: -pair[0] / _next_budget(pair[1][0])):
            if doubt > depth.share * self._total and _next_budget(twins[0]) <= left:
                chosen += twins
                left -= _next_budget(twins[0])
        return chosen


def _next_budget(attempt: Attempt) -> int:
    assert attempt.problem.step_budget is not None
    return _GROWTH * attempt.problem.step_budget
