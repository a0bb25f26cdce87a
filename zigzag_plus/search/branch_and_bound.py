"""The outer loop of one search: it shares the work between spatial mappings, and decides when to stop.

Work is counted in steps, never in time, so that results do not depend on the machine.
"""

import heapq
from dataclasses import dataclass, field
from math import inf, isnan

import numpy as np

from zigzag_plus.cost.encoding import Encoding
from zigzag_plus.cost.kernels.records import Array, Record, fill
from zigzag_plus.search.kernels import spatial
from zigzag_plus.search.kernels.records import TIE
from zigzag_plus.search.kernels.temporal import NODES_PER_SHARE, search_temporal
from zigzag_plus.search.ordering import order_automaton
from zigzag_plus.search.outer_bound import least_outer_energy
from zigzag_plus.search.problem import Problem
from zigzag_plus.search.space import allow_unrollings, new_search
from zigzag_plus.search.workspace import MAX_POINTS, WORKSPACE

# Rows of (steps, gap): until so many steps, any larger gap is worth closing. The search ends with the last row.
GapSchedule = tuple[tuple[int, float], ...]
GAP_SCHEDULE: GapSchedule = (
    (2_000_000, 0),
    (4_000_000, 0.0009),
    (6_000_000, 0.004),
    (10_000_000, 0.009),
    (15_000_000, 0.019),
)
ENERGY_SCHEDULE: GapSchedule = ((200_000_000, 0.0),)
MIXED_ENERGY_SCHEDULE: GapSchedule = ((60_000_000, 0.0),)
ROUGH_SCHEDULE: GapSchedule = ((50_000, 0.03), (200_000, 0.08))
# Mappings that only tie with the best are explored for this long.
TIE_STEPS = 100_000
# The steps of the first search under a spatial mapping, and how they grow each time that it is taken up again.
FIRST_STEPS = 3_000
GROWTH = 4
# The bounds of sets of spatial mappings may be loose, so a single one is tried at least once in so many steps.
MOST_STEPS_BETWEEN_LEAVES = 160_000
# The walk through the spatial mappings hands back after so many steps.
PAUSE_STEPS = 10_000
# A search that still tries new spatial mappings after so many steps computes the outer bound.
OUTER_BOUND_AFTER = 100_000
# One run of the energy filter takes at most this part of the steps that are left.
FILTER_SHARE = 16


@dataclass(order=True)
class _Unfinished:
    """A spatial mapping whose search ran out of steps. The lowest `turn` goes next."""

    turn: int
    bound: float
    serial: int
    steps: int = field(compare=False)
    shares: int = field(compare=False)
    factors: Array = field(compare=False)
    least: tuple[float, float] = field(compare=False)
    best: Record = field(compare=False)


class BranchAndBound:
    """Searches one problem. Afterwards `search["best"]` holds its mapping, if it `found` one."""

    def __init__(self, encoding: Encoding, problem: Problem) -> None:
        self.encoding, self.problem, self.model = encoding, problem, encoding.model
        self.search = new_search(encoding, problem)
        self.lattice = WORKSPACE.lattice(*order_automaton(encoding, problem.constraints))
        WORKSPACE.visits += 1
        fill(self.search, phase_count=len(self.lattice.phases), pruned_bound=inf, first_visit=WORKSPACE.visits)
        self.unfinished: list[_Unfinished] = []
        self.steps = 0
        constraints = problem.constraints
        is_free = not (constraints.ordering or constraints.even or constraints.dividing or problem.rough)
        self.covers_all_sizes = problem.objective == "energy" and not problem.pj_per_cycle and is_free
        fill(self.search["tiling"], all_sizes=self.covers_all_sizes, only_divisors=constraints.dividing)
        self.needs_outer_bound = problem.objective != "latency"

    @property
    def found(self) -> bool:
        return bool(self.search["best"]["value"] < inf)

    def run(self, *, lowering: bool) -> float:
        """Search, starting from the best mapping so far, and return the bound that was proved.

        With `lowering`, spatial factors may be less than the given ones.
        """
        schedule = mixed_schedule = ROUGH_SCHEDULE if self.problem.rough else GAP_SCHEDULE
        if self.problem.objective == "energy" and not (self.problem.pj_per_cycle or self.problem.rough):
            schedule, mixed_schedule = ENERGY_SCHEDULE, MIXED_ENERGY_SCHEDULE
        bound = self._run_space(schedule, mixed=False, lowering=lowering)
        # Starting from the best with one loop per axis, the far larger mixed space can only improve on it.
        if self.problem.constraints.mixed and len(self.problem.constraints.spatial) < len(self.encoding.axes):
            bound = self._run_space(mixed_schedule, mixed=True, lowering=lowering)
        return bound

    def _run_space(self, schedule: GapSchedule, *, mixed: bool, lowering: bool) -> float:
        search, boxes = self.search, WORKSPACE.boxes
        share = min(1.0, (self.problem.step_budget or inf) / schedule[-1][0])
        schedule = tuple((round(share * steps), tolerance) for steps, tolerance in schedule)
        allow_unrollings(self.encoding, self.problem, search, mixed=mixed, lowering=lowering)
        fill(
            search,
            steps=0,
            visit=WORKSPACE.visits,
            steps_between_leaves=min(MOST_STEPS_BETWEEN_LEAVES, schedule[-1][0] // 20),
        )
        try:
            self._share_work(schedule)
        finally:
            WORKSPACE.visits = int(search["visit"])
        self.steps += int(search["steps"])
        untried = np.concatenate(
            [boxes.open["item"][: search["open_boxes"]], boxes.leaves["item"][: search["leaf_boxes"]]]
        )
        bounds = [search["best"]["value"], search["pruned_bound"], boxes.boxes["value"][untried].min(initial=inf)]
        return float(min(*bounds, *(unfinished.bound for unfinished in self.unfinished)))

    def _share_work(self, schedule: GapSchedule) -> None:
        """Spend equally on new spatial mappings and on going deeper under those that were tried."""
        search, untried, balance = self.search, True, 0
        until_found = ((10 * self.problem.step_budget, 0.0),) if self.problem.step_budget else ENERGY_SCHEDULE
        while untried or self.unfinished:
            before = int(search["steps"])
            rows = [row for row in (schedule if self.found else until_found) if before < row[0]]
            if not rows:
                return
            limit = rows[-1][0]
            fill(search, tolerance=rows[0][1], breaking_ties=before < TIE_STEPS and not self.problem.rough)
            if self.unfinished and (balance > 0 or not untried):
                self._go_deeper(heapq.heappop(self.unfinished), limit - before)
                balance -= int(search["steps"]) - before
            elif self.needs_outer_bound and self.found and before >= OUTER_BOUND_AFTER:
                self._bound_outer_levels(limit - before)
            else:
                untried = self._try_next_unrolling(limit - before)
                balance += int(search["steps"]) - before

    def _bound_outer_levels(self, steps_left: int) -> None:
        """Find what all spatial mappings must spend above the array, and start on them again with that bound."""
        search, self.needs_outer_bound = self.search, False
        search["outer_energy"], steps = least_outer_energy(self.encoding, search, steps_left / FILTER_SHARE)
        search["steps"] += steps
        if search["outer_energy"]:
            fill(search, box_count=0, open_boxes=0, leaf_boxes=0)
            self._try_next_unrolling(steps_left)

    def _try_next_unrolling(self, steps_left: int) -> bool:
        pause_at = int(self.search["steps"]) + min(PAUSE_STEPS, (self.problem.step_budget or 4 * PAUSE_STEPS) // 4)
        self.search["resumed"] = False
        fill(self.search["tiling"], effort=1, most_steps=steps_left / FILTER_SHARE)
        status = spatial.next_unrolling(self.model, self.search, WORKSPACE.boxes, pause_at)
        if status == spatial.FOUND:
            fill(self.search["local_best"], value=inf, tiebreak=inf)
            self._search_under_unrolling(FIRST_STEPS, 0.0)
        return status in (spatial.FOUND, spatial.PAUSED)

    def _go_deeper(self, unfinished: _Unfinished, steps_left: int) -> None:
        search = self.search
        margin = 1 - TIE if search["breaking_ties"] else 1 + TIE + search["tolerance"]
        if unfinished.bound * margin >= search["best"]["value"]:
            search["pruned_bound"] = min(search["pruned_bound"], unfinished.bound)
            return
        self.model["factors"], search["resumed"] = unfinished.factors, True
        steps = min(unfinished.steps * GROWTH, steps_left // (3 * unfinished.shares) + 2 * FIRST_STEPS)
        fill(search["tiling"], effort=unfinished.steps * GROWTH / FIRST_STEPS, most_steps=steps_left / FILTER_SHARE)
        if spatial.next_unrolling(self.model, search, WORKSPACE.boxes, 0) == spatial.FOUND:
            search["least_energy"] = max(search["least_energy"], unfinished.least[0])
            search["least_latency"], search["local_best"] = unfinished.least[1], unfinished.best
            self._search_under_unrolling(steps, unfinished.bound)

    def _search_under_unrolling(self, steps: int, known_bound: float) -> None:
        search, bound, points = self.search, np.nan, MAX_POINTS
        # A lattice that overflows the workspace is tried again with fewer points.
        while isnan(bound) and points:
            search["most_points"] = points
            bound = search_temporal(self.model, search, self.lattice, WORKSPACE.frontier, steps)
            points //= 4
        if self.covers_all_sizes and search["tiling"]["cut_short"]:
            bound = min(bound, float(search["compulsory_energy"] + search["tiling"]["excess"]))
        if isnan(bound):
            search["pruned_bound"] = min(search["pruned_bound"], search["least_value"])
        elif bound < inf:
            leads = search["local_best"]["value"] <= search["best"]["value"] * (1 + TIE)
            unfinished = _Unfinished(
                turn=steps * (1 if leads else GROWTH),
                bound=max(bound, known_bound),
                serial=int(search["steps"]),
                steps=steps,
                shares=1 + int(search["node_count"]) // NODES_PER_SHARE,
                factors=self.model["factors"].copy(),
                least=(float(search["least_energy"]), float(search["least_latency"])),
                best=search["local_best"].copy(),
            )
            heapq.heappush(self.unfinished, unfinished)
