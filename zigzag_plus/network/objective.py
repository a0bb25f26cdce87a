"""The weighted sums of energy and latency through which a network's objective is minimised."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from zigzag_plus.cost.cost import Cost
from zigzag_plus.search.problem import Problem

# A rough search gets so many times fewer steps.
_ROUGH_DIVISOR = 12


@dataclass(frozen=True)
class ObjectiveWeights:
    """A weighted sum of energy and latency. Unlike their product, it adds up over the steps of a network."""

    energy: float
    latency: float
    tiebreak: tuple[float, float] = (0.0, 0.0)
    """Tiny weights that are added to those two when plans are compared, and that no bound includes."""
    rough: bool = False
    """Whether a quick bound will do."""
    static_pj: float = 0.0
    """The leakage of a cycle, which counts as energy."""

    def value(self, energy_pj: float, latency_cycles: float) -> float:
        return self.energy * (energy_pj + self.static_pj * latency_cycles) + self.latency * latency_cycles

    def score(self, cost: Cost) -> float:
        """The weighted sum, with ties broken."""
        return self.tied_value(cost.energy_pj, cost.latency_cycles)

    def tied_value(self, energy_pj: float, latency_cycles: float) -> float:
        energy = energy_pj + self.static_pj * latency_cycles
        return (self.energy + self.tiebreak[0]) * energy + (self.latency + self.tiebreak[1]) * latency_cycles

    def applied_to(self, problem: Problem, step_budget: int) -> Problem:
        """The problem of minimising this sum for a layer."""
        rough, budget = self.rough, step_budget // (_ROUGH_DIVISOR if self.rough else 1)
        if self.energy:
            cycle_pj = self.latency / self.energy
            return replace(problem, objective="energy", cycle_pj=cycle_pj, rough=rough, step_budget=budget)
        return replace(problem, objective="latency", rough=rough, step_budget=budget)


class Estimate(NamedTuple):
    """What is known of an option."""

    score: float
    """Its score if it has been evaluated, and else the best that can be expected."""
    lower_bound: float
    """No mapping under it has a lower weighted sum."""
