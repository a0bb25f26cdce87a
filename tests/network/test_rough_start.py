"""A plan for EDP starts from rough solutions, shares searches between twins, and deepens those that matter."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.small_networks import UNFUSED, random_chip, random_network, run_and_see
from zigzag_plus import Pipeline, Stage, run
from zigzag_plus.network.deepening import Attempt, Deepener, Depth
from zigzag_plus.network.placement import alone, planner
from zigzag_plus.network.segments import Segments
from zigzag_plus.pipeline.inner_keys import OPTIONS, SCHEDULE
from zigzag_plus.search.mapper import Mapper, MappingCache
from zigzag_plus.search.problem import Solution


class TotalsOnly(Stage):
    needs = provides = (OPTIONS,)

    def run(self, context):
        context[OPTIONS] = replace(context[OPTIONS], totals_only=True)


class SeeSchedule(Stage):
    needs = (SCHEDULE,)

    def run(self, context):
        self.schedule = context[SCHEDULE]


@pytest.fixture(scope="module")
def schedule():
    seen = SeeSchedule()
    Pipeline.default().insert_after("reuse", seen).run("resnet18", "tpu_like", "weight_stationary", memory_plan=False)
    return seen.schedule


def product(result):
    return result.totals.energy_pj * result.totals.latency_cycles


def test_totals_need_no_full_search_and_equal_those_of_a_run(searches):
    inputs = "resnet18", "tpu_like", "weight_stationary"
    quick = Pipeline.default().insert_before("map", TotalsOnly()).run(*inputs)
    assert all(problem.step_budget for problem in searches)
    whole = run(*inputs)
    assert (quick.totals, quick.search) == (whole.totals, whole.search)


@pytest.mark.parametrize("seed", range(6))
def test_a_plan_that_finds_nothing_falls_back_on_the_layers_own_best(seed, monkeypatch):
    rng = random.Random(seed)
    chip, workload = random_chip(rng), random_network(rng, 4)
    minimise = planner.minimise

    def in_vain(solving, start, *rest):
        bound = minimise(solving, start, *rest)
        solving.best = replace(start, energy_pj=2 * start.energy_pj)
        solving.placements.clear()
        return bound

    monkeypatch.setattr(planner, "minimise", in_vain)
    monkeypatch.setattr(alone, "_ROUGH_STEPS", 3000)
    on, off = (run_and_see(workload, chip, memory_plan=plan, jobs=1, **UNFUSED)[0] for plan in (True, False))
    assert product(on) == product(off)


def test_twins_share_a_search_and_get_what_their_own_would_give(schedule, searches):
    problem = replace(schedule.steps[-3].problem or schedule.steps[0].problem, objective="energy", cycle_pj=100.0)
    fused = problem.layer.fused
    twin = replace(problem, layer=replace(problem.layer, fused=replace(fused, ops=fused.ops + 10**6)))
    with Mapper(1, MappingCache()) as mapper:
        _, shared = Segments(schedule, {}, mapper).solve([problem, twin])
        assert searches == [problem]
        own = mapper.solve(twin)
    assert twin.value_of(shared.cost) == pytest.approx(twin.value_of(own.cost), rel=own.gap + 1e-9)
    assert shared.lower_bound == pytest.approx(own.lower_bound, rel=own.gap + 1e-9)


@pytest.mark.parametrize(
    ("total", "all_steps", "budgets"), [(1, 10**6, [400, 1600]), (1, 1000, [400]), (10**30, 10**6, [])]
)
def test_deepening_keeps_to_its_limits_and_to_the_better_bound(schedule, total, all_steps, budgets):
    problem = replace(schedule.steps[0].problem, objective="energy")
    best, asked = Mapper(1).solve(problem), []
    value = problem.value_of(best.cost)

    def bounded(share):
        return Solution.bounded(best.mapping, best.cost, value, share * value, ())

    def solve(problems):
        asked.extend(each.step_budget for each in problems)
        segments.search_steps += asked[-1]
        return [bounded(0.25)]

    segments = SimpleNamespace(search_steps=0, solve=solve)
    attempt = Attempt(1, replace(problem, step_budget=100), bounded(0.5))
    Deepener(segments, Depth(0.02, 0.01, 2000, all_steps), total).deepen([attempt])
    assert asked == budgets
    assert attempt.answer.lower_bound == 0.5 * value
