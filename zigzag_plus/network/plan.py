"""Where every tensor stays and what every step costs, with the plan on or off."""

from collections.abc import Mapping
from dataclasses import dataclass

from zigzag_plus.network.residency.homes import open_choices
from zigzag_plus.network.residency.options import Placement
from zigzag_plus.network.routes import Home
from zigzag_plus.network.schedule import Schedule
from zigzag_plus.search.problem import LOWERED, Objective, Solution


@dataclass(frozen=True)
class NetworkPlan:
    """`alone` has each layer at its own best. `homes` lists the tensors that are on chip."""

    chosen: Placement
    alone: Placement
    homes: Mapping[str, str]
    lower_bound: float


def plan_network(
    schedule: Schedule,
    first: Mapping[str, Solution],
    pinned: Mapping[str, Home],
    objective: Objective,
    *,
    enabled: bool,
    keep_weights: bool,
    jobs: int | None,
) -> NetworkPlan:
    """`first` has the solution of each mapped layer on its own. Raises `NoPlacementError` if the pins do not fit."""
    # These import Numba.
    from zigzag_plus.network.residency.planner import plan_residency
    from zigzag_plus.search.solver import search_threads

    choices = {}
    if enabled:
        lowered = [name for name, solution in first.items() if LOWERED in solution.notes]
        choices = open_choices(schedule, keep_weights=keep_weights, settled=lowered)
        choices = {name: homes for name, homes in choices.items() if name not in pinned}
        choices |= {name: (home,) for name, home in pinned.items() if home}
    with search_threads(jobs) as spread:
        chosen, alone, bound = plan_residency(schedule, choices, first, objective, spread, enabled=enabled)
    homes = {
        use.tensor: home
        for step, option in zip(schedule.steps, chosen.options, strict=True)
        for use, home in zip(step.uses, option.homes, strict=True)
        if home
    }
    return NetworkPlan(chosen, alone, homes, bound)
