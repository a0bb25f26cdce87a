"""Finds the placement and the mappings that are best for the whole network, with a bound."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, isclose, sqrt

from zigzag_plus.network.residency.homes import Choices, NoPlacementError, haul, uses_by_tensor
from zigzag_plus.network.residency.options import Option, Outcome, Placement, tasks_of
from zigzag_plus.network.residency.pricing import Price, Pricing, Workshop
from zigzag_plus.network.residency.product_bound import Limit, least_product
from zigzag_plus.network.residency.refinement import cheapest, refine
from zigzag_plus.network.residency.trellis import Trellis
from zigzag_plus.network.residency.weights import least_weight_energy, weight_placements
from zigzag_plus.network.routes import Home
from zigzag_plus.network.schedule import Schedule, Step
from zigzag_plus.search.problem import Objective, Solution
from zigzag_plus.search.solver import Spread


@dataclass(frozen=True)
class Effort:
    """The search steps for improving a plan, and for one layer, if the layers alone took few; the gaps that will do."""

    steps: int
    layer_steps: int
    placement_gap: float
    product_gap: float


SMALL_NETWORK = 12
EXACT = Effort(8_000_000, 1_000_000, 1e-12, 1e-9)
USUAL = Effort(3_000_000, 400_000, 0.001, 0.01)
ROUGH_GAP = 0.05
# A first placement often crowds some layer, and the next few mend that.
LEAST_ROUNDS = 4
MOST_PRICES = 24
_TRACE = 1e-10


@dataclass(frozen=True)
class _Probe:
    pricing: Pricing
    placement: Placement | None
    limit: Limit


class Planner:
    """`first` has each layer's own best, with only the tensors that have no other choice on chip."""

    def __init__(
        self, schedule: Schedule, choices: Choices, first: Mapping[str, Solution], objective: Objective, spread: Spread
    ) -> None:
        self._schedule, self._choices, self._objective = schedule, choices, objective
        tasks, self._task_of = tasks_of(schedule, choices)
        self._workshop = Workshop(schedule.accelerator, tasks, spread)
        self._effort = EXACT if len(schedule.steps) <= SMALL_NETWORK else USUAL
        self.alone = self._layer_by_layer(first)
        searches = {step.problem: first[step.node.name].steps for step in schedule.steps if step.problem}
        self._allowance = max(self._effort.steps, sum(searches.values()))
        self._probes: list[_Probe] = []
        is_allowed = all(None in homes for homes in choices.values())
        self._best = self.alone if is_allowed else None

    def bound_alone(self) -> float:
        """What the layers' own bounds prove if no tensor has a choice. For EDP, by Cauchy and Schwarz."""
        bounds = [
            outcome.solution.lower_bound
            if outcome.solution
            else self._value(outcome.cost.energy_pj, outcome.cost.latency_cycles)
            for outcome in self.alone.outcomes
        ]
        if self._objective == "edp":
            return self._schedule.total([sqrt(bound) for bound in bounds]) ** 2
        return self._schedule.total(bounds)

    def plan(self) -> tuple[Placement, float]:
        """The best placement, and a bound on the objective of all."""
        known = 0.0 if self._choices else self.bound_alone()
        if not self._choices and (self._objective != "edp" or self._closes(known)):
            return self.alone, known
        self._lay_out()
        energy, latency = self.alone.energy_pj, self.alone.latency_cycles
        if self._objective == "edp" and energy and latency:
            bound = self._least_product(known)
        elif self._objective == "energy":
            bound = self._probe(Price(1.0, 0.0, (0.0, _TRACE * (energy or 1.0) / (latency or 1.0)))).limit.bound
        else:
            bound = self._probe(Price(0.0, 1.0, (_TRACE * latency / (energy or 1.0), 0.0))).limit.bound
            bound = bound if self._objective == "latency" else 0.0
        if self._best is None:
            raise NoPlacementError(self._crowded_step())
        return self._with_own_bounds(self._best), max(known, bound)

    def _value(self, energy: float, latency: float) -> float:
        return {"energy": energy, "latency": latency, "edp": energy * latency}[self._objective]

    def _closes(self, bound: float) -> bool:
        best = self._best
        return best is not None and self._value(best.energy_pj, best.latency_cycles) <= bound * (
            1 + self._effort.product_gap
        )

    def _layer_by_layer(self, first: Mapping[str, Solution]) -> Placement:
        options, outcomes = [], []
        for step, task in zip(self._schedule.steps, self._task_of, strict=True):
            if step.problem:
                solution = first[step.node.name]
                homes = tuple(self._choices.get(use.tensor, (None,))[-1] for use in step.uses)
                options.append(Option(task, homes))
                outcomes.append(Outcome(solution.cost, solution))
                self._workshop.remember(task, solution.mapping)
                self._workshop.notes[task] = solution.notes
                self._workshop.patience[task] = max(self._effort.layer_steps, solution.steps)
            else:
                options.append(Option(task, (None,) * len(step.uses)))
                outcomes.append(Outcome(self._workshop.stream(options[-1])))
        return Placement.of(self._schedule, options, outcomes)

    def _lay_out(self) -> None:
        uses, accelerator = uses_by_tensor(self._schedule), self._schedule.accelerator
        gains: dict[tuple[str, Home], float] = {
            (name, home): sum(
                step.node.repeats * (move.energy_pj + sum(move.cycles.values()))
                for step, use in uses[name]
                for move in [haul(accelerator, use, use.bits, home, None)]
            )
            for name, homes in self._choices.items()
            for home in homes
        }
        starts, has_all_starts = weight_placements(self._schedule, self._choices, gains)
        self._trellis = Trellis(self._schedule, self._choices, self._task_of, starts, gains)
        if self._trellis.blocked:
            raise NoPlacementError(self._trellis.blocked)
        self._complete = self._trellis.complete and has_all_starts
        self._least_rounds = LEAST_ROUNDS + len(starts) - 1

    def _probe(self, price: Price) -> _Probe:
        """Plan at one price, and keep the plan if it is the best for the objective."""
        gap = ROUGH_GAP if price.rough else self._effort.placement_gap
        pricing = Pricing(self._workshop, price, gap)
        limit = self._workshop.steps + (0 if price.rough else self._allowance)
        least_rounds = 1 if price.rough else self._least_rounds

        def may_go_on(rounds: int) -> bool:
            return rounds < least_rounds or self._workshop.steps < limit

        placement = refine(self._schedule, self._trellis, pricing, gap, may_go_on)
        if placement and (self._best is None or self._ranked(placement) < self._ranked(self._best)):
            self._best = placement
        self._probes.append(_Probe(pricing, placement, Limit(price.energy, price.latency, self._bound(pricing))))
        return self._probes[-1]

    def _ranked(self, placement: Placement) -> tuple[float, float, float]:
        energy, latency = placement.energy_pj, placement.latency_cycles
        everything = sum(self._value(one.cost.energy_pj, one.cost.latency_cycles) for one in placement.outcomes)
        return self._value(energy, latency), latency if self._objective == "energy" else energy, everything

    def _bound(self, pricing: Pricing) -> float:
        if self._complete:
            bounds = [pricing.outlook(option)[1] for option in self._trellis.options]
            return cheapest(self._schedule, self._trellis, bounds)[2]
        least = [pricing.least(task) for task in self._task_of]
        fetches = least_weight_energy(self._schedule, self._choices, self._schedule.shares(least))
        return self._schedule.total(least) + pricing.price.energy * fetches

    def _least_product(self, known: float) -> float:
        """The least product lies on the convex hull of all plans' totals, where some blend is least too."""
        least_energy = self._probe(Price(1.0, 0.0, rough=True)).limit.bound
        least_latency = self._probe(Price(0.0, 1.0, rough=True)).limit.bound
        if least_energy == inf:
            return known
        alone = self.alone
        price: Price | None = _balanced(least_energy or alone.energy_pj, least_latency or alone.latency_cycles)
        spent = self._workshop.steps
        while price:
            before = self._workshop.steps
            self._probe(price)
            bound, corner = least_product([probe.limit for probe in self._probes])
            known = max(known, bound)
            is_affordable = 2 * self._workshop.steps - before - spent <= self._allowance
            if self._closes(known) or not is_affordable or len(self._probes) >= MOST_PRICES:
                break
            price = self._next_price([self._probes[number] for number in corner])
        return known

    def _next_price(self, corner: Sequence[_Probe]) -> Price | None:
        """That at which the best plan is balanced; else what can cut off the corner that sets the bound."""
        prices = [_balanced(self._best.energy_pj, self._best.latency_cycles)] if self._best else []
        ends = [probe.placement for probe in corner if probe.placement]
        if self._effort is EXACT and len(ends) == 2:
            prices += [replace(probe.pricing.price, rough=False) for probe in corner]
            energy, latency = ends[0].energy_pj - ends[1].energy_pj, ends[1].latency_cycles - ends[0].latency_cycles
            prices += [Price(1.0, energy / latency)] if energy * latency > 0 else []
        tried = [probe.pricing.price for probe in self._probes if not probe.pricing.price.rough]
        alike = 10 * self._effort.product_gap
        for price in prices:
            if not any(
                price.energy == old.energy and isclose(price.latency, old.latency, rel_tol=alike) for old in tried
            ):
                return price
        return None

    def _with_own_bounds(self, placement: Placement) -> Placement:
        """Each layer's bound in the objective's own terms, whatever blend its mapping was found for."""
        if placement is self.alone:
            return placement
        outcomes = []
        bounded: dict[Option, Outcome] = {}
        steps = zip(placement.options, placement.outcomes, self.alone.options, self.alone.outcomes, strict=True)
        for option, outcome, first, alone in steps:
            if option not in bounded and outcome.solution and alone.solution:
                limits = [probe.limit._replace(bound=probe.pricing.outlook(option)[1]) for probe in self._probes]
                bound = least_product(limits)[0] if len(limits) > 1 else limits[0].bound
                if option.homes == first.homes and all(bits >= 0 for _, bits in option.reserved):
                    bound = max(bound, alone.solution.lower_bound)
                value = self._value(outcome.cost.energy_pj, outcome.cost.latency_cycles)
                found = outcome.solution
                own = Solution.bounded(found.mapping, found.cost, value, bound, found.notes)
                bounded[option] = Outcome(found.cost, own, found.gap if self._objective == "edp" else None)
            outcomes.append(bounded.get(option, outcome))
        return replace(placement, outcomes=tuple(outcomes))

    def _crowded_step(self) -> Step:
        pricing, options = self._probes[-1].pricing, self._trellis.options
        steps = zip(self._schedule.steps, self._trellis.edges, strict=True)
        dead = (step for step, edges in steps if all(pricing.outlook(options[edge[2]])[0] == inf for edge in edges))
        return next(dead, self._schedule.steps[0])


def _balanced(energy: float, latency: float) -> Price:
    """At these totals, the blend falls and rises as the product does."""
    return Price(1.0, energy / latency)
