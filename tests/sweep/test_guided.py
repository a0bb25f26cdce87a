"""The guided search: its hypervolume against counting, its choices on a known landscape, and whole sweeps."""

import itertools
import random
from math import log

import numpy as np
import pytest

from tests.sweep.sweep_cases import ARRAY, SIZE, Log, gemm, points_of, small
from zigzag_plus import Pipeline, Stage, ZigzagPlusError, keys, read_sweep, run_sweep
from zigzag_plus.report.sweep_answers import answers_in_words
from zigzag_plus.report.sweep_view import SweepView
from zigzag_plus.sweep.front_end import FrontEndCache
from zigzag_plus.sweep.guided.hypervolume import expected_gain, non_dominated
from zigzag_plus.sweep.guided.observations import Observation, observed
from zigzag_plus.sweep.guided.optimiser import OBJECTIVES, Incumbents, Optimiser
from zigzag_plus.sweep.guided.screening import floor_row
from zigzag_plus.sweep.guided.source import round_turns
from zigzag_plus.sweep.guided.space import Space
from zigzag_plus.sweep.points import points_of_design
from zigzag_plus.sweep.reader import load_sweep

SIDES = [1, 2, 4, 8]
GRID = {f"{ARRAY}.D1": SIDES, f"{ARRAY}.D2": SIDES, SIZE: ["1 KiB", "8 KiB", "64 KiB"]}


def dominated_cells(points, side):
    cells = np.array(list(itertools.product(range(side), repeat=3)))
    return int((cells[:, None] >= np.reshape(points, (1, -1, 3))).all(axis=2).any(axis=1).sum())


def test_a_certain_gain_against_counting_cells():
    chance = random.Random(0)
    for _ in range(200):
        front, new = (np.array([[chance.randrange(8) for _ in range(3)] for _ in range(n)], float) for n in (12, 4))
        front = front[: chance.randrange(13)]
        expected = [dominated_cells([*front, each], 7) - dominated_cells(front, 7) for each in new]
        for given in (front, non_dominated(front)):
            assert expected_gain(new, np.zeros_like(new), given, np.full(3, 7.0)) == pytest.approx(expected, abs=1e-6)


def test_an_uncertain_gain_against_sampling():
    chance = np.random.default_rng(0)
    front, mean, deviation = chance.random((9, 3)), np.array([[0.3, 0.5, 0.2]]), np.array([[0.1, 0.3, 0.2]])
    drawn = chance.normal(mean, deviation, (40_000, 3))
    sampled = expected_gain(drawn, np.zeros_like(drawn), front, np.ones(3)).mean()
    assert expected_gain(mean, deviation, front, np.ones(3))[0] == pytest.approx(sampled, rel=0.02)


def landscape(digits, most_latency=None):
    """A chip that is bound by its array or by its traffic, which its buffer lowers."""
    rows, columns, size = (8 + digits[0], 8 + digits[1], 1 + digits[2])
    traffic = 1 + 20 / size**0.5
    figures = (
        traffic + 0.2 * size**0.5 + 30 / rows,
        max(2000 / (rows * columns), traffic / 8),
        rows * columns / 500 + size / 20,
    )
    costs = dict(zip(OBJECTIVES, map(log, figures), strict=True))
    margins = {"latency": log(figures[1] / most_latency)} if most_latency else {}
    return Observation(costs | {"frugality": costs["energy"]}, margins, list(costs.values()))


def chosen_on_landscape(budget, most_latency=None):
    parameters = {f"{ARRAY}.D1": {"from": 8, "to": 107}, f"{ARRAY}.D2": {"from": 8, "to": 107}}
    space = Space(load_sweep(small(parameters | {SIZE: {"from": "1 KiB", "to": "100 KiB", "step": "1 KiB"}})).groups)

    def screen(digits):
        area = landscape(digits).costs["area"]
        return Observation({"area": area}, {}, [-9, -9, area])

    optimiser, rounds = Optimiser(space, screen, has_limits=bool(most_latency)), [[]]
    for turns in itertools.takewhile(lambda turns: turns.start < budget, round_turns()):
        ran = {digits: landscape(digits, most_latency) for each in rounds[:-1] for digits in each}
        rounds.append(optimiser.choose(ran, rounds[-1], turns, random.Random(turns.start)))
    return [landscape(digits, most_latency) for each in rounds for digits in each]


def test_a_few_designs_of_a_million_come_near_the_smallest_that_meets_a_limit():
    # The traffic needs a buffer of 9, and the array 2,000 multipliers.
    least = 2000 / 500 + 9 / 20
    found = min(each.costs["area"] for each in chosen_on_landscape(50, most_latency=1) if not each.margin)
    assert least <= np.exp(found) < 1.05 * least


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("guided")


@pytest.fixture(scope="module")
def grid(folder):
    return points_of(small(GRID), folder)


def figures(points):
    return {point.point: (point.energy_pj, point.latency_cycles, point.area) for point in points}


def test_a_search_lists_what_it_ran_and_a_larger_budget_keeps_that(folder, grid):
    results = [run_sweep(small(GRID, search=search), folder, jobs=1) for search in (9, 12, {"budget": 9, "seed": 1})]
    first, more, other = (figures(result.points()) for result in results)
    assert (len(first), len(more), len(other)) == (9, 12, 9)
    assert first.items() < more.items() < figures(grid).items()
    assert first != other
    summary = results[1].summary()
    assert (summary.complete, summary.counts.total, summary.inputs.search) == (True, 12, {"budget": 12, "seed": 0})


def test_with_budget_to_spare_it_finds_the_front_and_the_answer_and_floors_save_runs(folder, grid):
    limits = {"latency": sorted(point.latency_cycles for point in grid)[16], "on_chip_memory": "70 KiB"}
    whole = run_sweep(small(GRID, limits=limits), folder, jobs=1)
    searched = run_sweep(small(GRID, limits=limits, search=1000), folder, jobs=1)
    fronts = [{point.point for point in each.points() if point.pareto} for each in (whole, searched)]
    assert (fronts[0], whole.answers[0].points) == (fronts[1], searched.answers[0].points)
    summary = searched.summary()
    assert summary.complete
    assert summary.counts.finished + summary.counts.ruled_out == 48 > 2 * summary.counts.finished
    assert run_sweep(small(GRID, limits=limits, search=1000), folder, jobs=1).to_dict() == searched.to_dict()


def test_under_a_limit_that_none_meets_it_finds_the_nearest_miss(folder, grid):
    whole, searched = (
        run_sweep(small(GRID, limits={"latency": 5}, search=each), folder, jobs=1) for each in (None, 16)
    )
    nearest = [grid[each.answers[0].nearest_miss].latency_cycles for each in (whole, searched)]
    assert nearest[0] == nearest[1]


def test_where_every_design_is_too_large_the_nearest_is_listed():
    (point,) = points_of(small(GRID, limits={"area": 1e-6}, search=10))
    assert (point.point, point.status, point.broken_limits[0].limit) == (0, "infeasible", "area")


def test_each_size_of_a_model_gets_its_share_and_a_design_has_all_models():
    sweep = small({"dims.batch": [1, 2], "memories.dram.size": ["1 B", "2 B", "3 B"]}, search=4)
    space = Space(load_sweep(sweep | {"models": ["resnet18"]}).groups)
    optimiser = Optimiser(space, lambda digits: Observation({}, {}, [0.0]), has_limits=False)
    assert sorted(digits[0] for digits in optimiser.choose({}, [], range(4), random.Random(0))) == [0, 0, 1, 1]
    models = [{"model": [gemm(rows)], "name": f"m{rows}"} for rows in (2, 4)]
    result = run_sweep(small(GRID, search=3) | {"models": models}, jobs=1)
    assert [len(design.points) for design in result.designs()] == [2, 2, 2]


def test_the_answer_for_one_of_several_models_says_that_the_search_did_not_aim_at_it():
    models = [{"model": [gemm()], "name": "easy"}, {"model": [gemm()], "name": "hard", "limits": {"latency": 1}}]
    answers = answers_in_words(SweepView(run_sweep(small(GRID, search=1, models=models), jobs=1).document()))
    assert ["aimed at all models" in " ".join(each.remarks) for each in answers] == [False, True, True]


def test_values_of_any_kind_become_distinct_features():
    parameters = {
        "accelerator": ["tpu_like", "edge_npu", "gemm_core"],
        "memories.dram.setup_cycles": [0, 10, 1000],
        "precision": [{"W": 4}, "model", None],
        "fusion": [True, False],
        "memories.dram.ports.*.bandwidth_max": [64, "12 GB/s"],
        "leakage_mw": {"from": 0, "to": 10**8},
    }
    space = Space(load_sweep({"models": ["small_cnn"], "parameters": parameters}).groups)
    designs = space.candidates((), [], (), random.Random(0))
    features = space.features(designs)
    assert (len(np.unique(features, axis=0)), features.min(), features.max() <= 1) == (len(designs), 0, True)


class FailsOnce(Stage):
    needs = (keys.RESULT,)

    def __init__(self, log):
        self.log = log

    def run(self, context):
        if len(self.log.lines()) == 7:
            raise RuntimeError("the disk was full")


def test_a_search_is_the_same_when_resumed_and_on_several_workers(tmp_path):
    sweep, log = small(GRID, search={"budget": 12, "seed": 2}), Log(tmp_path / "log")
    pipeline = log.pipeline().insert_after("Log", FailsOnce(log))
    with pytest.raises(ZigzagPlusError, match="the disk was full"):
        run_sweep(sweep, tmp_path / "out", pipeline=pipeline, jobs=1)
    assert not read_sweep(tmp_path / "out").summary().complete
    resumed = points_of(sweep, tmp_path / "out", pipeline=pipeline)
    assert (len(resumed), len(log.lines())) == (12, 13)
    assert points_of(sweep, pipeline=pipeline, jobs=2) == resumed


@pytest.mark.parametrize("options", [{}, {"keep_weights": True}, {"memory_plan": False}, {"precision": {"W": 4}}])
def test_a_floor_is_under_the_figures(options):
    file = small({ARRAY: [[2, 4], [32, 32]], "leakage_mw": [0, 50]}, rate=1000, **options)
    sweep = load_sweep(file)
    front_end = FrontEndCache(sweep, Pipeline.default())
    for point in points_of(file):
        floor = floor_row(next(points_of_design(sweep, front_end, point.design)))
        for figure in ("total_energy_pj", "latency_seconds", "power_w"):
            assert 0.02 * point[figure] < floor[figure] <= point[figure] * (1 + 1e-9)
        assert floor["area"] == point.area


def test_a_floor_does_not_rule_out_a_design_that_draws_less_power_by_missing_its_rate():
    file = small({ARRAY: [[8, 4]], SIZE: ["64 B"]}, rate=1e9, limits={"power": "1 mW"})
    sweep, (point,) = load_sweep(file), points_of(file)
    floor = floor_row(next(points_of_design(sweep, FrontEndCache(sweep, Pipeline.default()), 0)))
    assert floor["power_w"] > point.power_w
    assert not Incumbents({(0, 0): observed(sweep, [point])}).rule_out(observed(sweep, [floor], are_floors=True))
