"""Limits on a run's figures, the power at a rate, and the designs that answer them."""

import io
import json
import random

import pytest
import yaml

from tests.sweep.sweep_cases import ARRAY, SIZE, gemm, points_of, small
from zigzag_plus import ZigzagPlusError, run, run_sweep
from zigzag_plus.core.examples import resolve
from zigzag_plus.report.sweep_terminal import print_sweep
from zigzag_plus.sweep.answers import answers_of
from zigzag_plus.sweep.reader import load_sweep
from zigzag_plus.sweep.result import load_sweep_document

GRID = {ARRAY: [[1, 1], [2, 4], [8, 16]], SIZE: ["1 KiB", "64 KiB"]}


def chip(**keys):
    data = yaml.safe_load(resolve("tpu_like", "hardware").read_text()) | keys
    data["operational_array"]["unit_leakage_mw"] = 0.01
    return {key: value for key, value in data.items() if value is not None}


def printed(result):
    file = io.StringIO()
    print_sweep(result, None, file)
    return file.getvalue()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The sweeps here share their searches through one store."""
    return tmp_path_factory.mktemp("limits")


@pytest.fixture(scope="module")
def unlimited(folder):
    return points_of(small(GRID, accelerator=chip()), folder)


@pytest.mark.parametrize(
    ("key", "figure", "typed"),
    [
        ("latency", "latency_cycles", "{:.0f}"),
        ("latency", "latency_seconds", "{:.15f} s"),
        ("energy", "total_energy_pj", "{} pJ"),
        ("power", "power_w", "{:.15f} W"),
    ],
)
def test_a_point_beyond_a_limit_is_infeasible_and_keeps_its_figures(folder, unlimited, key, figure, typed):
    bound = sorted(point[figure] for point in unlimited)[2]
    points = points_of(small(GRID, accelerator=chip(), limits={key: typed.format(bound)}), folder)
    assert [point.status == "ok" for point in points] == [point[figure] <= bound for point in unlimited]
    assert [point[figure] for point in points] == [point[figure] for point in unlimited]
    for point in (point for point in points if point.status != "ok"):
        (broken,) = point.broken_limits
        assert (broken.limit, broken.value, broken.bound) == (key, point[figure], pytest.approx(bound))
        assert (f"`{key}` is " in point.reason, point.pareto) == (True, False)


def test_the_power_at_a_rate_counts_the_leakage_while_idle(folder, unlimited):
    result = run_sweep(small(GRID, accelerator=chip(), rate="1e6 fps"), folder, jobs=1)
    statuses = set()
    for point, before in zip(result.points(), unlimited, strict=True):
        alone = run([gemm()], result.accelerator(point.point)).totals
        multipliers = point.parameters[ARRAY][0] * point.parameters[ARRAY][1]
        keeps_up = alone.latency_seconds <= 1e-6
        expected = alone.energy_pj * 1e-12 * 1e6 + multipliers * 0.01e-3 if keeps_up else alone.power_w
        assert (point.power_w, point.running_power_w) == pytest.approx((expected, before.power_w))
        assert point.total_energy_pj == before.total_energy_pj
        assert [each.limit for each in point.broken_limits] == ([] if keeps_up else ["rate"])
        statuses.add(point.status)
    assert statuses == {"ok", "infeasible"}


def test_at_a_low_rate_the_most_frugal_design_is_the_one_that_leaks_least(folder, unlimited):
    (busy,) = run_sweep(small(GRID, accelerator=chip(), limits={"area": 100}), folder, jobs=1).answers
    result = run_sweep(small(GRID, accelerator=chip(), rate=30, rank_by="power"), folder, jobs=1)
    assert busy.most_frugal == min(unlimited, key=lambda point: point.total_energy_pj).point > 1
    assert (result.answers[0].most_frugal, result.summary().pareto_figures[0]) == (0, "power_w")
    assert "Smallest and most frugal: point 0," in printed(result)


def test_the_reports_open_on_the_smallest_and_the_most_frugal(folder, unlimited):
    cycles = sorted(point.latency_cycles for point in unlimited)[3]
    result = run_sweep(small(GRID, accelerator=chip(), limits={"latency": cycles}), folder, jobs=1)
    meeting = [point for point in unlimited if point.latency_cycles <= cycles]
    smallest, frugal = (min(meeting, key=lambda point: point[key]).point for key in ("area", "total_energy_pj"))
    assert [(each.meeting, each.points) for each in result.answers] == [(4, [smallest, frugal])]
    lines = printed(result).splitlines()
    assert lines[3] == "4 designs meet the limits."
    assert lines[4].startswith(f"  Smallest: point {smallest}, ")
    page = (folder / "report.html").read_text()
    assert page.index("<h3>Smallest</h3>") < page.index("<h3>Most frugal</h3>") < page.index('<h2 id="front">')
    assert load_sweep_document(folder / "sweep.json") == result.document()


def test_where_none_meets_the_limits_the_nearest_miss_names_its_limit(folder, unlimited):
    limits = {"latency": 10, "multipliers": 8}
    result = run_sweep(small(GRID, accelerator=chip(), limits=limits), folder, jobs=1)
    nearest = min(unlimited[:4], key=lambda point: point.latency_cycles)
    assert [(each.meeting, each.points) for each in result.answers] == [(0, [nearest.point])]
    sentence = f"is {nearest.latency_cycles:,.0f} cycles, above the limit of 10 cycles."
    assert sentence in printed(result)
    assert "objective: latency" in printed(result)
    assert sentence in (folder / "report.html").read_text().partition('<h2 id="front">')[0]


def test_each_model_may_have_its_own_limits_and_rate(tmp_path):
    models = [
        {"model": [gemm()], "name": "slow", "limits": {"latency": None}, "rate": 10},
        {"model": [gemm()], "name": "fast"},
    ]
    sweep = small({ARRAY: [[1, 1], [8, 16]]}, limits={"latency": "1 us"}, rate=1000) | {"models": models}
    result = run_sweep(sweep, tmp_path, jobs=1)
    points = list(result.points())
    assert [point.status for point in points] == ["ok", "infeasible", "ok", "ok"]
    assert points[3].power_w == pytest.approx(100 * points[2].power_w)
    assert [(each.model, each.smallest) for each in result.answers] == [(None, 2), ("slow", 0), ("fast", 3)]
    assert (
        "10 inferences a second for slow; 1000 inferences a second for fast; latency at most 1 µs for fast"
        in printed(result)
    )
    assert json.loads((tmp_path / "sweep.json").read_text())["inputs"]["limits"] == {"latency_seconds": {"max": 1e-6}}


def test_the_answers_against_sorting():
    chance = random.Random(3)
    for _ in range(100):
        rows = []
        for number in range(chance.randint(1, 12)):
            latency, area, energy = chance.randint(3, 12), chance.randint(1, 4), chance.randint(1, 4)
            broken = [{"limit": "latency", "figure": "latency_cycles", "value": latency, "bound": 4}] * (latency > 4)
            figures = {"latency_cycles": latency, "latency_seconds": None, "area": area, "energy_pj": energy}
            heading = {"point": number, "design": number, "model": "m", "parameters": {}}
            rows.append(heading | figures | {"status": "infeasible" if broken else "ok", "broken_limits": broken})
        (answer,) = answers_of(rows, ["m"], [])
        good = [row for row in rows if row["status"] == "ok"]
        orders = [("area", "energy_pj", "latency_cycles"), ("energy_pj", "area", "latency_cycles")]
        best = [min(good or rows, key=lambda row: [row[key] for key in keys]) for keys in orders * bool(good)]
        best = best or [min(rows, key=lambda row: (row["latency_cycles"], row["area"]))]
        assert answer.points == [row["point"] for row in best]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"limits": {"power": 1}}, "power.*has no unit. Write `1 W` or `1 mW`"),
        ({"limits": {"latency": 0.033}}, "no whole number of cycles.*33 ms"),
        ({"limits": {"latency": "33,3 ms"}}, "without a comma, as 33.3"),
        ({"limits": {"latency": "-3 ms"}}, "out of range"),
        ({"limits": {"energy": "3 ms"}}, "is not an energy"),
        ({"limits": {"area": {"min": 2, "max": 1}}}, "`min` is above `max`"),
        ({"limits": {"tokens_per_second": 20}}, "no model generates tokens"),
        ({"limits": {"power": "1 horse"}}, "not a power. Write it with a unit"),
        ({"limits": {"rate": 30}}, "Move it out of `limits`"),
        ({"rate": 0}, "rate.*out of range"),
        ({"rate": "30 ms"}, "is not a rate"),
        ({"rate": 30, "accelerator": chip(clock_mhz=None)}, "rate.*this needs a clock"),
        ({"limits": {"power": "1 W"}, "accelerator": chip(clock_mhz=None)}, "power.*this needs a clock"),
        ({"rank_by": ["energy", "power"]}, "share an axis"),
        ({"rank_by": "first_token"}, "needs every model to generate"),
        ({"search": 5, "sample": 5}, "chooses the designs itself"),
        ({"search": {"budget": 10**5}}, "1 to 10,000"),
    ],
)
def test_a_limit_that_is_unclear_or_cannot_be_judged_is_refused(keys, message):
    with pytest.raises(ZigzagPlusError, match=message):
        load_sweep(small(GRID) | keys)


@pytest.mark.parametrize("typed", [30, "30", "30 fps", "30 FPS", "30/s", "30 Hz", "0.03 kHz", "30 frames per second"])
def test_a_rate_as_people_type_it(typed):
    sweep = load_sweep(small(GRID, rate=typed))
    assert (sweep.rate, [each.code for each in sweep.diagnostics]) == (30, ["SWEEP013"])


DRAM = "memories.dram.ports.*.bandwidth_max"
ENERGY = "operational_array.unit_energy"


@pytest.mark.parametrize(
    ("parameters", "others", "free"),
    [
        ({"clock_mhz": [250, 500], SIZE: ["1 KiB", "2 KiB"]}, {}, ["clock_mhz"]),
        ({DRAM: [64, 256], ARRAY: [[2, 8], [8, 2]]}, {}, [DRAM]),
        ({DRAM: ["4 GB/s", "16 GB/s"]}, {}, [DRAM]),
        ({"memories.sram_2MB.ports.*.bandwidth_max": [64, 256], f"{ARRAY}.D1": [2, 4]}, {}, []),
        ({SIZE: ["1 KiB", "2 KiB"]}, {"rescale": False}, [SIZE]),
        ({"precision.W": [4, 8], "objective": ["energy", "latency"]}, {}, ["precision.W"]),
        ({ENERGY: [0.1, 0.2]}, {}, [ENERGY]),
        ({"compiler.fusion": [True, False]}, {}, []),
        ({"clock_mhz": [250, 500], ENERGY: [0.1, 0.2]}, {"together": ["clock_mhz", ENERGY]}, []),
        ({DRAM: [64, 256], "memories.dram.area": [1, 4]}, {"together": [DRAM, "memories.dram.area"]}, []),
        ({"clock_mhz": [250], "memories.dram.latency": [1, 2]}, {}, []),
    ],
)
def test_a_parameter_is_free_if_nothing_pays_for_its_best_value(parameters, others, free):
    sweep = load_sweep(small(parameters, **others))
    warned = [each.message.split("`")[1] for each in sweep.diagnostics if each.code == "SWEEP012"]
    assert list(sweep.free) == warned == free


def test_the_reports_name_a_free_parameter(tmp_path):
    result = run_sweep(small({"clock_mhz": [250, 500]}), tmp_path, jobs=1)
    assert "`clock_mhz` is free" in printed(result)
    assert "<code>clock_mhz</code> is free" in (tmp_path / "report.html").read_text().partition('<h2 id="front">')[0]


@pytest.mark.parametrize("is_estimated", [True, False])
def test_a_memory_leaks_in_proportion_to_its_swept_size(is_estimated):
    file = chip()
    file["memories"]["sram_2MB"] |= {"leakage_mw": 40, "auto_cost_extraction": is_estimated}
    result = run_sweep(small({SIZE: ["1 MiB"]}, accelerator=file, limits={"multipliers": 1}), jobs=1)
    assert result.accelerator(0)["memories"]["sram_2MB"]["leakage_mw"] == 20


def test_a_point_without_the_figure_that_is_ranked_is_infeasible(tmp_path):
    sweep = small({"clock_mhz": [None, 500]})
    assert [point.status for point in points_of(sweep, tmp_path)] == ["ok", "ok"]
    without, clocked = points_of(sweep | {"rank_by": "power"}, tmp_path)
    assert (without.reason, clocked.pareto) == ("It has no clock, so it cannot be ranked by `power`.", True)


def test_over_models_with_different_rates_the_most_frugal_design_has_the_least_mean_power(folder):
    models = [{"model": [gemm()], "name": "often", "rate": 1e5}, {"model": [gemm()], "name": "seldom", "rate": 1}]
    parameters = {ENERGY: [1, 2], "leakage_mw": [1e-3, 0]}
    result = run_sweep(small(parameters, together=list(parameters), models=models), folder, jobs=1)
    # The first design saves 1,024 pJ 100,001 times a second, and leaks 1 µW.
    points, designs = list(result.points()), list(result.designs())
    assert [design.power_w for design in designs] == [(a.power_w + b.power_w) / 2 for a, b in (points[:2], points[2:])]
    assert designs[1].power_w - designs[0].power_w == pytest.approx(1024e-12 * 100_001 / 2 - 1e-6)
    assert [each.most_frugal for each in result.answers] == [0, 0, 3]
