"""Finds the placement with the least weighted sum of energy and latency, by lazy shortest paths."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from zigzag_plus.cost.cost import Cost
from zigzag_plus.network.bounds import HalfPlane, least_spill_energy
from zigzag_plus.network.placement.deepening import PLACED, RELAXED, THOROUGH, Depth
from zigzag_plus.network.placement.option_costs import ObjectiveWeights, OptionCosts
from zigzag_plus.network.placement.trellis import Path, Trellis
from zigzag_plus.network.schedule import Schedule, Step
from zigzag_plus.network.segments import Candidates, MappedSegment, SegmentOption, Segments
from zigzag_plus.network.timeline import Timeline
from zigzag_plus.search.problem import Objective, value_of


@dataclass(frozen=True)
class Effort:
    """How long a plan is improved, and how near to the best it must be."""

    steps: int
    """The least budget of search steps for improving a plan. It is raised to what the layers took alone."""
    layer_steps: int
    """The least budget for one search of one layer."""
    placement_gap: float
    """The gap in a weighted sum that will do."""
    product_gap: float
    """The gap in the energy-delay product that will do."""
    depths: tuple[Depth, Depth]
    """When searches are repeated: those of relaxed problems, and those of options."""


SMALL_NETWORK = 12
EXACT = Effort(8_000_000, 1_000_000, 1e-12, 1e-9, (THOROUGH, THOROUGH))
USUAL = Effort(3_000_000, 400_000, 0.001, 0.01, (RELAXED, PLACED))
ROUGH_GAP = 0.05
# A first placement often leaves some layer too little room, and the next few correct that.
LEAST_ROUNDS = 4
MOST_ROUNDS = 400


def effort_for(schedule: Schedule) -> Effort:
    return EXACT if len(schedule.steps) <= SMALL_NETWORK else USUAL


@dataclass(frozen=True)
class Placement:
    """An option for each step, with what the step then costs, and the network's totals."""

    options: tuple[SegmentOption, ...]
    mapped: tuple[MappedSegment, ...]
    energy_pj: float
    """It includes the leakage."""
    latency_cycles: float

    @classmethod
    def of(cls, schedule: Schedule, options: Sequence[SegmentOption], mapped: Sequence[MappedSegment]) -> "Placement":
        energy = schedule.total([schedule.value_of("energy", each.cost) for each in mapped])
        pairs = zip(schedule.steps, mapped, strict=True)
        timeline = Timeline(schedule, [each.cost.latency_cycles * step.node.repeats for step, each in pairs])
        return cls(tuple(options), tuple(mapped), energy, timeline.latency())

    @property
    def product(self) -> float:
        return self.energy_pj * self.latency_cycles

    def costs_of_all_runs(self, schedule: Schedule) -> list[Cost]:
        return [each.cost.repeated(step.node.repeats) for step, each in zip(schedule.steps, self.mapped, strict=True)]


@dataclass(frozen=True)
class WeightedOptimum:
    """The best placement that was found under one set of weights, and the bound that holds for all placements."""

    costs: OptionCosts
    placement: Placement | None
    bound: HalfPlane

    @property
    def gap(self) -> float:
        """The placement's weighted sum over the bound, less 1. It is 0 if either is missing."""
        if self.placement is None or not self.bound.least:
            return 0.0
        value = self.bound.energy * self.placement.energy_pj + self.bound.latency * self.placement.latency_cycles
        return max(value / self.bound.least - 1, 0.0)


class NoPlacementError(Exception):
    """The levels that were pinned leave no room at `step`."""

    def __init__(self, step: Step) -> None:
        super().__init__(step.node.name)
        self.step = step


class WeightedSumSolver:
    """Solves the network for one set of weights after another, and keeps the placement that is `best` in the objective.

    It takes the shortest path under optimistic estimates and evaluates the options on it, which raises their costs. It
    repeats that until the best evaluated path is about as short as the shortest estimated one. It `deepens` its
    searches where the solutions in `alone` are rough, and so do not tell how many steps each layer needs.
    """

    def __init__(
        self, segments: Segments, candidates: Candidates, alone: Placement, objective: Objective, *, deepens: bool
    ) -> None:
        self._deepens = deepens
        self.segments, self._candidates, self._objective = segments, candidates, objective
        self._schedule = schedule = segments.schedule
        self.effort = effort_for(schedule)
        pairs = zip(segments.of_step, alone.mapped, strict=True)
        self._alone = {segment: mapped.solution for segment, mapped in pairs if mapped.solution}
        for segment, solution in self._alone.items():
            segments.add_warm_start(segment, solution)
        searches = {segments.distinct[segment].problem: solution.steps for segment, solution in self._alone.items()}
        self.step_budget = max(self.effort.steps, sum(searches.values()))
        """The search steps for one weighted sum."""
        self.optima: list[WeightedOptimum] = []
        self.best = alone if all(None in levels for levels in candidates.values()) else None
        self._trellis = Trellis(schedule, candidates, segments.of_step)
        if self._trellis.blocked:
            raise NoPlacementError(self._trellis.blocked)

    def solve(self, weights: ObjectiveWeights) -> WeightedOptimum:
        tolerance = ROUGH_GAP if weights.rough else self.effort.placement_gap
        depths = self.effort.depths if self._deepens else None
        costs = OptionCosts(self.segments, self._alone, weights, tolerance, self.effort.layer_steps, depths)
        placement = None
        # Rough searches of single options hardly raise the bound. Only a small network has a use for their placement.
        is_bound_enough = weights.rough and self._deepens and self.effort is not EXACT
        if not is_bound_enough and (path := self._lazy_shortest_path(costs, tolerance)) is not None:
            options = [self._trellis.options[number] for number in path]
            mapped = [each for option in options if (each := costs.evaluated[option])]
            placement = Placement.of(self._schedule, options, mapped)
            if self.best is None or self._sort_key(placement) < self._sort_key(self.best):
                self.best = placement
        bound = HalfPlane(weights.energy, weights.latency, self._lower_bound(costs))
        self.optima.append(WeightedOptimum(costs, placement, bound))
        return self.optima[-1]

    def infeasible_step(self) -> Step:
        """Where no placement was found: the first step that has no mapping under any of its options."""
        scores = [self.optima[-1].costs.estimate(option).score for option in self._trellis.options]
        steps = zip(self._schedule.steps, self._trellis.edges, strict=True)
        infeasible = (step for step, edges in steps if all(scores[option] == inf for _, _, option in edges))
        return next(infeasible, self._schedule.steps[0])

    def _lazy_shortest_path(self, costs: OptionCosts, tolerance: float) -> Path | None:
        """The best evaluated path. The search goes past its budget until some placement is known to fit."""
        trellis, rough = self._trellis, costs.weights.rough
        step_limit = self.segments.search_steps + (0 if rough else self.step_budget)
        least_rounds = 1 if rough else LEAST_ROUNDS + len(trellis.weight_placements) - 1
        best, best_total = None, inf
        for rounds in range(MOST_ROUNDS):
            scores = [costs.estimate(option).score for option in trellis.options]
            optimistic, optimistic_total, _ = trellis.best_path(scores)
            if rounds:
                pairs = zip(trellis.options, scores, strict=True)
                best, best_total, _ = trellis.best_path([s if each in costs.evaluated else inf for each, s in pairs])
            if optimistic is None or best_total <= optimistic_total * (1 + tolerance):
                break
            if best is not None and rounds >= least_rounds and self.segments.search_steps >= step_limit:
                break
            wanted = [trellis.options[number] for number in optimistic]
            if rounds and all(option in costs.evaluated for option in wanted):
                return optimistic if optimistic_total < best_total else best
            costs.evaluate(wanted)
        return best

    def _sort_key(self, placement: Placement) -> tuple[float, float, float]:
        """Ranks by the objective. Ties go to the other figure, and then to the arms that the totals leave out."""
        objective, energy, latency = self._objective, placement.energy_pj, placement.latency_cycles
        own = sum(value_of(objective, each.cost.energy_pj, each.cost.latency_cycles) for each in placement.mapped)
        return value_of(objective, energy, latency), latency if objective == "energy" else energy, own

    def _lower_bound(self, costs: OptionCosts) -> float:
        schedule, trellis = self._schedule, self._trellis
        if trellis.complete:
            return trellis.best_path([costs.estimate(option).lower_bound for option in trellis.options]).lower_bound
        least = [costs.segment_bound(segment) for segment in self.segments.of_step]
        spilled = least_spill_energy(schedule, self._candidates, schedule.expected_runs(least))
        return schedule.total(least) + costs.weights.energy * spilled
