"""Finds the storage levels and the mappings that are best for the whole network, with a bound.

Energy and latency add up over the steps, so each is one weighted sum to solve. Their product does not. But its least
value lies on the convex hull of all plans, where some weighted sum is least too, so the planner solves several.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf, isclose
from typing import NamedTuple

from zigzag_plus.mapping.mapping import Mapping as LoopTree
from zigzag_plus.network.bounds import layerwise_bound, least_product
from zigzag_plus.network.fusion.space import FusionRules, FusionSpace
from zigzag_plus.network.objective import ObjectiveWeights
from zigzag_plus.network.placement.alone import (
    layer_by_layer,
    rough_answers,
    solved_again,
    starts_roughly,
    unbeaten_alone,
)
from zigzag_plus.network.placement.levels import candidate_levels, with_roomy_on_chip
from zigzag_plus.network.placement.option_costs import with_top_levels
from zigzag_plus.network.placement.weighted_sum import (
    EXACT,
    NoPlacementError,
    WeightedOptimum,
    WeightedSumSolver,
    effort_for,
)
from zigzag_plus.network.plan import Placement
from zigzag_plus.network.prefetch import Remapping, Route, route_of, with_prefetches
from zigzag_plus.network.schedule import Levels, Schedule
from zigzag_plus.network.segments import Candidates, MappedSegment, SegmentOption, Segments
from zigzag_plus.search.mapper import Mapper
from zigzag_plus.search.problem import LOWERED, Objective, Problem, Solution

MOST_WEIGHTED_SUMS = 24
# The relative weight of the figure that only breaks ties.
_TIEBREAK = 1e-10
# The gap that the searches leave in a weighted sum is at least doubled in the product, and no other weights close it.
_GAP_IN_PRODUCT = 2.5
_MOST_INHERITED_GAP = 0.005
# Weights that are off by this share cost the product and its bound about 1%.
_NEAR_ENOUGH = 0.18
# With fusion, other weights get so many budgets if they may close a gap of this size.
_WIDE_GAP, _WIDE_BUDGETS = 0.025, 12


@dataclass(frozen=True)
class NetworkPlan:
    """The segments, where every tensor is kept, and what every step then costs."""

    chosen: Placement
    alone: Placement
    """For comparison: each layer at its own best, with its tensors on top."""
    lower_bound: float
    """No plan that was allowed has a lower objective."""


@dataclass(frozen=True)
class Freedoms:
    """What a plan may do. Unless it is `enabled`, every layer runs alone."""

    enabled: bool
    keep_weights: bool = False
    fusion: FusionRules | None = None
    """None forbids fusion."""
    prefetch: bool = False


class _Outcome(NamedTuple):
    """The placements that one solver has found, and its bound on them before any prefetching."""

    placements: list[Placement]
    bound: float
    solver: WeightedSumSolver | None = None


def plan_network(
    schedule: Schedule,
    solutions: Mapping[str, Solution],
    pinned: Levels,
    objective: Objective,
    mapper: Mapper,
    freedoms: Freedoms,
    *,
    are_rough: bool = False,
) -> NetworkPlan:
    """Improve on the `solutions` that the layers have alone. Raises `NoPlacementError` if the pins do not fit.

    That they `are_rough` changes no mapping, but only the layers' own gaps and the placement to compare with.
    It first plans without fusion, so that the plan with it is never worse.
    """
    lowered = [name for name, solution in solutions.items() if LOWERED in solution.notes]
    levels = partial(candidate_levels, schedule, pinned, keep_weights=freedoms.keep_weights, excluded=lowered)
    candidates = levels() if freedoms.enabled else {}
    route = route_of(schedule.accelerator) if freedoms.prefetch and solutions else None
    thorough = effort_for(schedule) is EXACT
    space = freedoms.fusion and FusionSpace(schedule, freedoms.fusion, pinned, lowered, thorough=thorough)
    segments = Segments(schedule, candidates, mapper)
    rough, problems = None, [step.problem for step in schedule.steps if step.problem]
    if problems and candidates and starts_roughly(pinned, objective):
        first = solutions if are_rough else solved_again(schedule, solutions, rough_answers(mapper, problems))
        rough = layer_by_layer(segments, candidates, first)
        # Without a product, all rests on how the searches break ties, which rough ones do not.
        rough = rough if rough.product else None
    if problems and are_rough and not rough:
        solutions = solved_again(schedule, solutions, mapper.solve_all(problems))
    alone = layer_by_layer(segments, candidates, solutions)
    bound = 0.0 if candidates else layerwise_bound(schedule, alone.mapped, objective)
    if not freedoms.enabled:
        return NetworkPlan(alone, alone, bound)

    # With every tensor on top, only a product can still gain, by trading energy for time between the layers.
    may_trade = objective == "edp" and alone.product > bound * (1 + effort_for(schedule).product_gap)
    outcomes = []
    if space and space.is_pinned:
        pass
    elif candidates or may_trade or route:
        solver = WeightedSumSolver(segments, candidates, rough or alone, objective, deepens=bool(rough))
        bound = max(bound, _minimise(solver, rough or alone, objective, bound))
        if (best := solver.best) is None:
            raise NoPlacementError(solver.infeasible_step())
        if rough and (unbeaten := unbeaten_alone(schedule, mapper, rough, solver.optima, best.product)):
            alone = unbeaten
            best = alone if alone.product <= best.product else best
        outcomes.append(_Outcome([best, *solver.placements], bound, solver))
    else:
        outcomes.append(_Outcome([alone], bound))
    if space and not space.is_empty:
        earlier = outcomes[0].solver if outcomes else None
        wider = levels(swappable=space.swappable)
        wider = wider if thorough or space.is_pinned else with_roomy_on_chip(schedule, wider, candidates)
        outcomes.append(_fused(space, wider, mapper, rough or alone, objective, earlier, deepens=bool(rough)))
    return _best_plan(schedule, outcomes, alone, objective, route)


def _fused(
    space: FusionSpace,
    candidates: Candidates,
    mapper: Mapper,
    alone: Placement,
    objective: Objective,
    earlier: WeightedSumSolver | None,
    *,
    deepens: bool,
) -> _Outcome:
    """Plans with fusion. It reuses the weights of the `earlier` solver where it can, and so that one's searches."""
    schedule = space.schedule
    heights = {memory.name: height for height, memory in enumerate(schedule.accelerator.memories)}
    innermost = dict(candidates)
    for loop in sorted(space.loop_weights, key=lambda loop: -heights[loop.memory]):
        for name in loop.room:
            known = innermost.get(name, (None,))
            innermost[name] = (
                known if heights.get(known[0] or "", inf) < heights[loop.memory] else (loop.memory, *known)
            )
    segments = Segments(schedule, innermost, mapper, space.variants)
    solver = WeightedSumSolver(segments, candidates, alone, objective, deepens=deepens, space=space)
    tried = [optimum.costs.weights for optimum in earlier.optima if not optimum.costs.weights.rough] if earlier else []
    bound = _minimise(solver, alone, objective, 0.0, tried)
    if solver.best is None and (space.is_pinned or not earlier):
        raise NoPlacementError(solver.infeasible_step())
    return _Outcome(solver.placements, bound, solver)


def _best_plan(
    schedule: Schedule, outcomes: Sequence[_Outcome], alone: Placement, objective: Objective, route: Route | None
) -> NetworkPlan:
    """Times each placement with its prefetches, and takes the best."""
    timed = [each for outcome in outcomes for each in _timed(schedule, outcome, alone, objective, route)]
    best = min(timed, key=lambda placement: placement.rank(objective))
    bounds = [_bound(outcome, objective, route) for outcome in outcomes]
    return NetworkPlan(best, alone, min(bounds))


def _timed(
    schedule: Schedule, outcome: _Outcome, alone: Placement, objective: Objective, route: Route | None
) -> list[Placement]:
    """Its placements with their prefetches. Where those move the tangent of the product far, it solves that one too."""
    solver, timed = outcome.solver, list[Placement]()

    def add(placement: Placement) -> None:
        if solver and placement is not alone:
            placement = _with_own_gaps(schedule, placement, alone, solver.optima, objective)
        timed.append(with_prefetches(schedule, placement, route) if route else placement)
        if route and solver and (remapping := _remapping(schedule, solver, objective)):
            timed.append(with_prefetches(schedule, placement, route, remapping))

    for placement in {id(each): each for each in outcome.placements}.values():
        add(placement)
    if (
        route
        and solver
        and objective == "edp"
        and timed
        and (best := min(timed, key=lambda each: each.product)).product
    ):
        weights = _tangent(best.energy_pj, best.latency_cycles)
        gained = min(each.latency_cycles for each in outcome.placements) > best.latency_cycles * (1 + _NEAR_ENOUGH / 2)
        if gained and (other := solver.solve(weights).placement):
            add(other)
    return timed


def _bound(outcome: _Outcome, objective: Objective, route: Route | None) -> float:
    if not (route and outcome.solver):
        return outcome.bound
    planes = outcome.solver.bounds_with_prefetches(route)
    return min(outcome.bound, least_product(planes)[0] if objective == "edp" and len(planes) > 1 else planes[0].least)


def _remapping(schedule: Schedule, solver: WeightedSumSolver, objective: Objective) -> Remapping | None:
    """Offers a layer the mapping that would be best if its weights were on chip."""
    from zigzag_plus.search.solver import cost_under  # imports Numba

    weights = solver.optima[-1].costs.weights
    if weights.rough or not weights.value(0.0, 1.0):
        return None

    def other_for(problem: Problem, own: MappedSegment) -> MappedSegment | None:
        if own.solution is None or problem.constraints.ordering or problem.constraints.cuts:
            return None
        found = solver.relaxations(weights).of_layer(replace(problem, top_levels=(), reserved_bits=())).solution
        flat = with_top_levels(found.mapping.flat, problem) if found and found.notes == own.solution.notes else None
        if flat is None or (cost := cost_under(problem, flat)) is None:
            return None
        mapping = LoopTree.of(flat, problem.layer.einsum.ranks, problem.accelerator.memories)
        value = schedule.value_of(objective, cost)
        solution = Solution.bounded(mapping, cost, value, own.solution.lower_bound, own.solution.notes)
        return MappedSegment(cost, solution, own.network_gap)

    return other_for, weights.tied_value


def _minimise(
    solver: WeightedSumSolver,
    alone: Placement,
    objective: Objective,
    known_bound: float,
    tried: Sequence[ObjectiveWeights] = (),
) -> float:
    """Leave the best placement in the solver, and return a bound on the objective. Weights that were `tried` are cheap."""
    energy, latency = alone.energy_pj, alone.latency_cycles
    if objective == "edp" and energy and latency:
        return _minimise_product(solver, alone, known_bound, tried)
    if objective == "energy":
        tiebreak = 0.0, _TIEBREAK * (energy or 1.0) / (latency or 1.0)
        return solver.solve(ObjectiveWeights(1.0, 0.0, tiebreak)).bound.least
    # Where the product is 0 whatever is done, the fastest plan is taken.
    fastest = solver.solve(ObjectiveWeights(0.0, 1.0, (_TIEBREAK * latency / (energy or 1.0), 0.0)))
    return fastest.bound.least if objective == "latency" else 0.0


def _minimise_product(
    solver: WeightedSumSolver, alone: Placement, bound: float, tried: Sequence[ObjectiveWeights]
) -> float:
    """Solve weighted sums, until their half-planes prove the best plan good enough or the steps run out."""
    least_energy = solver.solve(ObjectiveWeights(1.0, 0.0, rough=True)).bound.least
    least_latency = solver.solve(ObjectiveWeights(0.0, 1.0, rough=True)).bound.least
    if least_energy == inf:
        return bound
    weights: ObjectiveWeights | None = _tangent(least_energy or alone.energy_pj, least_latency or alone.latency_cycles)
    weights = next(
        (old for old in reversed(tried) if weights and isclose(old.latency, weights.latency, rel_tol=_NEAR_ENOUGH)),
        weights,
    )
    segments = solver.segments
    steps_at_start = segments.search_steps
    while weights:
        steps_before = segments.search_steps
        solver.solve(weights)
        product, corner = least_product([optimum.bound for optimum in solver.optima])
        bound, best = max(bound, product), solver.best
        accepted = max(solver.effort.product_gap, min(_GAP_IN_PRODUCT * solver.optima[-1].gap, _MOST_INHERITED_GAP))
        if best is not None and best.product <= bound * (1 + accepted):
            break
        steps_after_another = segments.search_steps + (segments.search_steps - steps_before)
        is_wide = (
            solver.fuses and best is not None and best.product > bound * (1 + _WIDE_GAP + 2 * solver.optima[-1].gap)
        )
        if (
            steps_after_another - steps_at_start > solver.step_budget * (_WIDE_BUDGETS if is_wide else 1)
            or len(solver.optima) >= MOST_WEIGHTED_SUMS
        ):
            break
        weights = _next_weights(solver, [solver.optima[number] for number in corner])
    return bound


def _next_weights(solver: WeightedSumSolver, corner: Sequence[WeightedOptimum]) -> ObjectiveWeights | None:
    """The weights to try next, if any are new.

    They are the tangent at the best plan or, for a small network, weights that may cut off the corner of the bound.
    """
    wanted = [_tangent(solver.best.energy_pj, solver.best.latency_cycles)] if solver.best else []
    ends = [optimum.placement for optimum in corner if optimum.placement]
    if solver.effort is EXACT and len(ends) == 2:
        wanted += [replace(optimum.costs.weights, rough=False) for optimum in corner]
        energy, latency = ends[0].energy_pj - ends[1].energy_pj, ends[1].latency_cycles - ends[0].latency_cycles
        wanted += [ObjectiveWeights(1.0, energy / latency)] if energy * latency > 0 else []
    tried = [optimum.costs.weights for optimum in solver.optima if not optimum.costs.weights.rough]
    alike = 10 * solver.effort.product_gap
    for new in wanted:
        if not any(new.energy == old.energy and isclose(new.latency, old.latency, rel_tol=alike) for old in tried):
            return new
    return None


def _tangent(energy: float, latency: float) -> ObjectiveWeights:
    """The weighted sum that, near these totals, rises and falls as their product does."""
    return ObjectiveWeights(1.0, energy / latency)


def _with_own_gaps(
    schedule: Schedule, chosen: Placement, alone: Placement, optima: Sequence[WeightedOptimum], objective: Objective
) -> Placement:
    """Give each layer its bound and gap in the objective, and not in the weighted sum that it was mapped for."""
    bounded: dict[SegmentOption, MappedSegment] = {}
    steps = zip(chosen.options, chosen.mapped, alone.options, alone.mapped, strict=True)
    for option, mapped, option_alone, mapped_alone in steps:
        if (
            option in bounded
            or mapped.solution is None
            or mapped_alone.solution is None
            or mapped.work
            or mapped.is_held
        ):
            continue
        planes = [
            optimum.bound._replace(least=optimum.costs.singles.estimate(option).lower_bound) for optimum in optima
        ]
        bound = least_product(planes)[0] if len(planes) > 1 else planes[0].least
        is_usual = mapped.solution.mapping.leaf.links == mapped_alone.solution.mapping.leaf.links
        if is_usual and option.levels == option_alone.levels and all(bits >= 0 for _, bits in option.reserved_bits):
            bound = max(bound, mapped_alone.solution.lower_bound)
        found = mapped.solution
        own = Solution.bounded(found.mapping, found.cost, schedule.value_of(objective, found.cost), bound, found.notes)
        bounded[option] = MappedSegment(found.cost, own, found.gap if objective == "edp" else None)
    pairs = zip(chosen.options, chosen.mapped, strict=True)
    return replace(
        chosen, mapped=tuple(mapped if mapped.is_held else bounded.get(option, mapped) for option, mapped in pairs)
    )
