"""Solve one problem, or many on threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from math import inf, prod

from zigzag_plus.cost.breakdown import LayerCost
from zigzag_plus.cost.encoding import Encoding
from zigzag_plus.cost.evaluation import evaluate
from zigzag_plus.mapping.mapping import Mapping
from zigzag_plus.search import refusals
from zigzag_plus.search.compilation import load_kernels
from zigzag_plus.search.driver import Driver
from zigzag_plus.search.kernels.records import TIE
from zigzag_plus.search.problem import NoMappingError, Problem, Solution
from zigzag_plus.search.readout import best_mapping
from zigzag_plus.search.space import given_unrolling

# Each thread has a workspace of its own, and a network has few distinct layers.
MOST_DEFAULT_JOBS = 8


def solve_all(
    problems: Sequence[Problem],
    *,
    jobs: int | None = None,
    on_solved: Callable[[Problem], None] | None = None,
    on_compile: Callable[[], None] | None = None,
) -> dict[Problem, Solution]:
    """Solve each distinct problem once. Results, and the first refusal, do not depend on `jobs`."""
    distinct, solutions = list(dict.fromkeys(problems)), {}
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    load_kernels(on_compile)
    with ThreadPoolExecutor(jobs or min(cores, MOST_DEFAULT_JOBS)) as pool:
        try:
            for problem, solution in zip(distinct, pool.map(solve, distinct), strict=True):
                solutions[problem] = solution
                if on_solved:
                    on_solved(problem)
        finally:
            pool.shutdown(cancel_futures=True)
    return solutions


@lru_cache(maxsize=4096)
def solve(problem: Problem) -> Solution:
    """The best mapping that the search finds, with the bound that it proves. Raises `NoMappingError`."""
    encoding = _encode(problem)
    refusals.check_given_sizes(problem)
    mapping, bound, notes = _pinned_mapping(encoding, problem), None, tuple[str, ...]()
    if mapping is None:
        refusals.check_least_room(encoding, problem)
        mapping, bound, notes = _search(encoding, problem)
    cost = evaluate(encoding, mapping)
    if refusal := refusals.overflow(problem, cost):
        raise refusal
    value = objective_value(problem, cost)
    if bound is None or value <= bound * (1 + 4 * TIE):
        return Solution(mapping, cost, value, 0.0, notes)
    return Solution(mapping, cost, bound, value / max(bound, TIE) - 1, notes)


def objective_value(problem: Problem, cost: LayerCost) -> float:
    if problem.objective == "edp":
        return cost.energy_pj * cost.latency_cycles
    return cost.energy_pj if problem.objective == "energy" else cost.latency_cycles


def _encode(problem: Problem) -> Encoding:
    links = problem.constraints.links
    return Encoding(problem.layer, problem.accelerator, links, problem.top_levels, problem.reserved_bits)


def _pinned_mapping(encoding: Encoding, problem: Problem) -> Mapping | None:
    """The one mapping that the constraints allow, if they spell it out whole."""
    constraints, given = problem.constraints, dict(given_unrolling(problem))
    temporal = tuple((entry.loop, entry.size) for entry in constraints.ordering if entry.loop and entry.size)
    if len(given) < len(encoding.axes) or len(constraints.cuts) < 3 or len(temporal) < len(constraints.ordering):
        return None
    for loop, size in problem.layer.nest.loops:
        if loop not in dict(temporal) and prod(dict(loops).get(loop, 1) for loops in given.values()) < size:
            return None
    cuts = tuple((name, (*cuts[: len(encoding.levels[name]) - 1], len(temporal))) for name, cuts in constraints.cuts)
    return Mapping(tuple((axis, given[axis]) for axis in encoding.axes), temporal, cuts, constraints.links)


def _search(encoding: Encoding, problem: Problem) -> tuple[Mapping, float, tuple[str, ...]]:
    driver = Driver(encoding, problem)
    bound = driver.run(lowering=False)
    notes: tuple[str, ...] = ()
    if bound == inf and any(loops for _, loops in given_unrolling(problem)):
        bound = driver.run(lowering=True)
        notes = ("no mapping fits with the given spatial factors, so they were lowered",)
    if not driver.found:
        raise _explain(encoding, problem) if bound == inf else refusals.out_of_steps(problem)
    return best_mapping(encoding, problem.constraints, driver.search), bound, notes


def _explain(encoding: Encoding, problem: Problem) -> NoMappingError:
    """Find a mapping with the constraints kept and memories unlimited, shrink its tiles, and see what it overfills."""
    constraints = problem.constraints
    if not any(entry.size for entry in constraints.ordering):
        constraints = replace(constraints, spatial=tuple((axis, ()) for axis in encoding.axes))
    unlimited = tuple((name, -(1 << 62)) for name in encoding.memories)
    roomy = replace(problem, constraints=constraints, objective="energy", reserved_bits=unlimited)
    driver = Driver(_encode(roomy), roomy)
    driver.run(lowering=False)
    if not driver.found:
        return refusals.impossible_order(problem)
    mapping = best_mapping(driver.encoding, constraints, driver.search)
    least_cuts = tuple(
        (name, cuts if name in dict(constraints.cuts) else (*[0] * (len(cuts) - 1), cuts[-1]))
        for name, cuts in mapping.cuts
    )
    causes = (
        refusals.overflow(problem, evaluate(encoding, tried)) for tried in (replace(mapping, cuts=least_cuts), mapping)
    )
    return next(filter(None, causes), refusals.out_of_steps(problem))
