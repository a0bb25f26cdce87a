"""Plans the network at one price after another, and keeps the plan that is best for the objective."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from zigzag_plus.network.residency.effort import effort_for
from zigzag_plus.network.residency.evictions import least_eviction_energy
from zigzag_plus.network.residency.homes import Choices, NoPlacementError, haul, uses_by_tensor
from zigzag_plus.network.residency.options import Placement
from zigzag_plus.network.residency.pricing import Price, Pricing
from zigzag_plus.network.residency.product_bound import Limit
from zigzag_plus.network.residency.refinement import cheapest, refine
from zigzag_plus.network.residency.trellis import Trellis
from zigzag_plus.network.residency.weights import weight_placements
from zigzag_plus.network.residency.workshop import Workshop
from zigzag_plus.network.routes import Home
from zigzag_plus.network.schedule import Schedule, Step
from zigzag_plus.search.problem import Objective, value_of

ROUGH_GAP = 0.05
# A first placement often crowds some layer, and the next few mend that.
LEAST_ROUNDS = 4


@dataclass(frozen=True)
class Probe:
    """The best placement that was found at a price, and the `limit` that no placement beats there."""

    pricing: Pricing
    placement: Placement | None
    limit: Limit


class Prober:
    """`allowance` has the search steps for improving one plan. Raises `NoPlacementError` if the pins do not fit."""

    def __init__(
        self,
        schedule: Schedule,
        choices: Choices,
        task_of: Sequence[int],
        workshop: Workshop,
        alone: Placement,
        objective: Objective,
    ) -> None:
        self._schedule, self._choices, self._task_of, self._objective = schedule, choices, task_of, objective
        self.workshop, self.effort = workshop, effort_for(schedule)
        pairs = zip(schedule.steps, alone.outcomes, strict=True)
        searches = {step.problem: outcome.solution.steps for step, outcome in pairs if outcome.solution}
        self.allowance = max(self.effort.steps, sum(searches.values()))
        self.probes: list[Probe] = []
        self.best = alone if all(None in homes for homes in choices.values()) else None
        gains = _gains(schedule, choices)
        starts, has_all_starts = weight_placements(schedule, choices, gains)
        self._trellis = Trellis(schedule, choices, task_of, starts, gains)
        if self._trellis.blocked:
            raise NoPlacementError(self._trellis.blocked)
        self._complete = self._trellis.complete and has_all_starts
        self._least_rounds = LEAST_ROUNDS + len(starts) - 1

    def probe(self, price: Price) -> Probe:
        gap = ROUGH_GAP if price.rough else self.effort.placement_gap
        pricing = Pricing(self.workshop, price, gap)
        limit = self.workshop.steps + (0 if price.rough else self.allowance)
        least_rounds = 1 if price.rough else self._least_rounds

        def may_go_on(rounds: int) -> bool:
            return rounds < least_rounds or self.workshop.steps < limit

        placement = refine(self._schedule, self._trellis, pricing, gap, may_go_on)
        if placement and (self.best is None or self._ranked(placement) < self._ranked(self.best)):
            self.best = placement
        self.probes.append(Probe(pricing, placement, Limit(price.energy, price.latency, self._bound(pricing))))
        return self.probes[-1]

    def crowded_step(self) -> Step:
        """Where no plan was found, the first step that has no mapping under any placement."""
        pricing, options = self.probes[-1].pricing, self._trellis.options
        steps = zip(self._schedule.steps, self._trellis.edges, strict=True)
        dead = (step for step, edges in steps if all(pricing.outlook(options[edge[2]])[0] == inf for edge in edges))
        return next(dead, self._schedule.steps[0])

    def _ranked(self, placement: Placement) -> tuple[float, float, float]:
        objective, energy, latency = self._objective, placement.energy_pj, placement.latency_cycles
        everything = sum(value_of(objective, one.cost.energy_pj, one.cost.latency_cycles) for one in placement.outcomes)
        return value_of(objective, energy, latency), latency if objective == "energy" else energy, everything

    def _bound(self, pricing: Pricing) -> float:
        if self._complete:
            bounds = [pricing.outlook(option)[1] for option in self._trellis.options]
            return cheapest(self._schedule, self._trellis, bounds)[2]
        least = [pricing.least(task) for task in self._task_of]
        moves = least_eviction_energy(self._schedule, self._choices, self._schedule.shares(least))
        return self._schedule.total(least) + pricing.price.energy * moves


def _gains(schedule: Schedule, choices: Choices) -> dict[tuple[str, Home], float]:
    """Roughly what each home saves. It only orders the placements that are kept where there are too many."""
    uses = uses_by_tensor(schedule)
    return {
        (name, home): sum(
            step.node.repeats * (move.energy_pj + sum(move.cycles.values()))
            for step, use in uses[name]
            for move in [haul(schedule.accelerator, use, use.bits, home, None)]
        )
        for name, homes in choices.items()
        for home in homes
    }
