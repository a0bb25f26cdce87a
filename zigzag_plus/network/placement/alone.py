"""The layers' own solutions, with their tensors on top: what a plan starts from, and must not be worse than.

A layer's own best EDP is the dearest of its searches, and a plan seldom keeps that mapping. So a plan for EDP starts
from rough solutions, and asks for the best ones only until it is proved to beat them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import sqrt

from zigzag_plus.network.bounds import layerwise_bound, least_product
from zigzag_plus.network.placement.weighted_sum import WeightedOptimum
from zigzag_plus.network.plan import Placement
from zigzag_plus.network.schedule import Levels, Schedule
from zigzag_plus.network.segments import Candidates, MappedSegment, SegmentOption, Segments, without_untimed_ops
from zigzag_plus.search.mapper import Mapper
from zigzag_plus.search.problem import Answer, Objective, Problem, Solution

_ROUGH_STEPS = 30_000


def starts_roughly(pinned: Levels, objective: Objective) -> bool:
    """Whether a plan starts from rough solutions."""
    return objective == "edp" and not any(pinned.values())


def rough_answers(
    mapper: Mapper, problems: Sequence[Problem], on_compile: Callable[[], None] | None = None
) -> Iterator[tuple[Problem, Answer]]:
    """Each distinct problem with a quick solution. Where there is none, the full search finds one or says why."""
    from zigzag_plus.search.solver import cost_under  # imports Numba

    twins: dict[Problem, list[Problem]] = {}
    for problem in dict.fromkeys(problems):
        twins.setdefault(replace(without_untimed_ops(problem), rough=True, step_budget=_ROUGH_STEPS), []).append(
            problem
        )
    for rough, found in mapper.solve_all(list(twins), on_compile):
        for problem in twins[rough]:
            if isinstance(found, Solution) and (cost := cost_under(problem, found.mapping.flat)):
                # The operations that were left out only add energy, so the bound holds.
                value = problem.value_of(cost)
                yield problem, Solution.bounded(found.mapping, cost, value, found.lower_bound, found.notes)
            else:
                yield problem, mapper.solve(problem)


def solved_again(
    schedule: Schedule, solutions: Mapping[str, Solution], answers: Iterable[tuple[Problem, Answer]]
) -> dict[str, Solution]:
    """The layers' solutions, with those of the `answers` in their place."""
    found = {problem: answer for problem, answer in answers if isinstance(answer, Solution)}
    layers = ((step.node.name, step.problem) for step in schedule.steps if step.problem)
    return {name: found.get(problem, solutions[name]) for name, problem in layers}


def layer_by_layer(segments: Segments, candidates: Candidates, solutions: Mapping[str, Solution]) -> Placement:
    """The placement in which only pinned tensors are on chip."""
    options, mapped = [], []
    for step, segment in zip(segments.schedule.steps, segments.of_step, strict=True):
        if step.problem:
            solution = solutions[step.node.name]
            levels = tuple(candidates.get(access.tensor, (None,))[-1] for access in step.accesses)
            options.append(SegmentOption(segment, levels))
            mapped.append(MappedSegment(solution.cost, solution))
        else:
            options.append(SegmentOption(segment, (None,) * len(step.accesses)))
            mapped.append(MappedSegment(segments.streamed_cost(options[-1])))
    return Placement.of(segments.schedule, options, mapped)


def unbeaten_alone(
    schedule: Schedule, mapper: Mapper, rough: Placement, optima: Sequence[WeightedOptimum], product: float
) -> Placement | None:
    """The layers at their own best EDP; or None, as soon as it is proved that those have no lower `product`."""
    bounds = [[optimum.costs.singles.estimate(option).lower_bound for option in rough.options] for optimum in optima]
    if _least_product(optima, map(schedule.total, bounds)) >= product:
        return None
    mapped, doubts = list(rough.mapped), dict[Problem, float]()
    for number, step in enumerate(schedule.steps):
        if step.problem and (found := mapped[number].solution):
            bound = max(found.lower_bound, _least_product(optima, [each[number] for each in bounds]))
            mapped[number] = MappedSegment(found.cost, replace(found, lower_bound=bound))
            doubt = step.node.repeats * (sqrt(step.problem.value_of(found.cost)) - sqrt(bound))
            doubts[step.problem] = doubts.get(step.problem, 0.0) + doubt
    for problem in sorted(doubts, key=doubts.__getitem__, reverse=True):
        if layerwise_bound(schedule, mapped, "edp") >= product:
            return None
        if isinstance(best := mapper.solve(problem), Solution):
            pairs = zip(schedule.steps, mapped, strict=True)
            mapped = [MappedSegment(best.cost, best) if step.problem == problem else each for step, each in pairs]
    return Placement.of(schedule, rough.options, mapped)


def _least_product(optima: Sequence[WeightedOptimum], least_sums: Iterable[float]) -> float:
    pairs = zip(optima, least_sums, strict=True)
    return least_product([optimum.bound._replace(least=least) for optimum, least in pairs])[0]
