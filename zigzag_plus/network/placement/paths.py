"""Shortest paths through a graph whose edges each cover some consecutive steps of a schedule."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from math import fsum, inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zigzag_plus.network.schedule import Schedule

# From a node to a later one, by the option with that number.
Edge = tuple[int, int, int]
# The number of each step's option. A segment has its option at its first step, and `COVERED` at the others.
Path = tuple[int, ...]
COVERED = 0
# With `If` nodes a total is the worst of several sums. Up to so many paths are all tried.
_MOST_ENUMERATED = 512
_REWEIGHTINGS = 4
# An arm that is off the worst path still gets its best plan.
_LEAST_RUNS = 1e-6


class BestPath(NamedTuple):
    """The best path that was found, if any is finite. Without `If` nodes, its total is the bound."""

    path: Path | None
    total: float
    lower_bound: float


class PathFinder:
    """`edges` has those that start at each step, and `lengths` the number of steps that each option covers."""

    def __init__(
        self,
        schedule: Schedule,
        edges: Sequence[Sequence[Edge]],
        lengths: Sequence[int],
        starts: Sequence[int],
        ends: Sequence[int],
    ) -> None:
        self._schedule, self.edges, self.lengths, self._starts, self._ends = schedule, edges, lengths, starts, ends
        table = np.fromiter(chain.from_iterable(chain.from_iterable(edges)), np.intp).reshape(-1, 3)
        firsts = np.repeat(np.arange(len(edges)), [len(own) for own in edges])
        stops = firsts + np.array(lengths, np.intp)[table[:, 2]]
        order = np.lexsort((table[:, 1], stops))
        (self._sources, targets, self._options), self._firsts = np.ascontiguousarray(table[order].T), firsts[order]
        self._nodes = max(int(targets.max(initial=0)), *starts) + 1
        # The edges into one node follow one another, and so do the nodes behind one step.
        heads = np.flatnonzero(np.diff(targets, prepend=-1))
        self._into = dict(zip(targets[heads].tolist(), pairwise([*heads.tolist(), len(targets)]), strict=True))
        self._stages = []
        for own in np.split(heads, np.flatnonzero(np.diff(stops[order][heads])) + 1) if len(heads) else ():
            span = slice(own[0], self._into[targets[own[-1]]][1])
            self._stages.append((span, self._sources[span], own - own[0], targets[own]))

    def best_path(self, costs: Sequence[float], at_steps: Mapping[int, Sequence[float]] | None = None) -> BestPath:
        """The path with the least total, given the cost of one run under each of the `options`.

        `at_steps` has other costs for the options that start at some steps.
        """
        schedule = self._schedule
        tables = (
            [at_steps.get(step, costs) for step in range(len(self.edges))] if at_steps else [costs] * len(self.edges)
        )

        def figures(path: Path) -> list[float]:
            return [table[number] for table, number in zip(tables, path, strict=True)]

        if schedule.branches and self._path_count <= _MOST_ENUMERATED:
            possible = [path for path in self._paths if inf not in figures(path)]
            # The sum breaks ties, for the sake of the arms that do not count.
            path = min(possible, key=lambda path: (schedule.total(figures(path)), sum(figures(path))), default=None)
            total = inf if path is None else schedule.total(figures(path))
            return BestPath(path, total, total)
        runs = [float(step.node.repeats) for step in schedule.steps]
        weights = np.array(costs)[self._options]
        for table in {id(each): each for each in tables if each is not costs}.values():
            is_own = np.array([each is table for each in tables])[self._firsts]
            weights[is_own] = np.array(table)[self._options[is_own]]
        best = self._shortest(weights, [count or _LEAST_RUNS for count in runs])
        if best is None:
            return BestPath(None, inf, inf)
        path, total = best, schedule.total(figures(best))
        bound = 0.0 if schedule.branches else total
        # Fictitious play: weigh the arms by how often they were the worst so far, and find the best answer to that.
        for turn in range(_REWEIGHTINGS if schedule.branches else 0):
            worst = schedule.expected_runs(figures(path))
            runs = [(turn * mean + latest) / (turn + 1) for mean, latest in zip(runs, worst, strict=True)]
            # Any mix of arms costs no more than the worst of them, so the least total under it is a bound.
            exact = self._shortest(weights, [max(count, 1e-30) for count in runs]) or path
            bound = max(bound, fsum(count * cost for count, cost in zip(runs, figures(exact), strict=True)))
            path = self._shortest(weights, [max(count, _LEAST_RUNS) for count in runs]) or path
            if schedule.total(figures(path)) < total:
                best, total = path, schedule.total(figures(path))
            if total <= bound * (1 + 1e-9):
                break
        return BestPath(best, total, bound)

    def _shortest(self, weights: NDArray[np.float64], runs: Sequence[float]) -> Path | None:
        """The Viterbi algorithm. Each edge's weight counts as often as its step `runs`, which is above 0."""
        reach, totals = np.full(self._nodes, inf), weights * np.array(runs)[self._firsts]
        reach[self._starts] = 0.0
        for span, sources, heads, targets in self._stages:
            own = totals[span]
            own += reach[sources]
            reach[targets] = np.minimum.reduceat(own, heads)
        if not self._ends or reach[node := self._ends[int(reach[self._ends].argmin())]] == inf:
            return None
        path: list[int] = []
        while len(path) < len(self.edges):
            first, end = self._into[node]
            edge = first + int(totals[first:end].argmin()) if end - first > 1 else first
            node, option = self._sources.item(edge), self._options.item(edge)
            path += [*[COVERED] * (self.lengths[option] - 1), option]
        return tuple(reversed(path))

    @cached_property
    def _path_count(self) -> int:
        counts = [0] * self._nodes
        for node in self._starts:
            counts[node] = 1
        for source, target, _ in chain.from_iterable(self.edges):
            counts[target] += counts[source]
        return sum(counts[node] for node in self._ends)

    @cached_property
    def _paths(self) -> list[Path]:
        tails: dict[int, list[Path]] = {node: [()] for node in self._ends}
        for source, target, option in chain.from_iterable(reversed(self.edges)):
            own = (option, *[COVERED] * (self.lengths[option] - 1))
            tails.setdefault(source, []).extend(own + tail for tail in tails.get(target, ()))
        return [path for node in self._starts for path in tails.get(node, ())]
