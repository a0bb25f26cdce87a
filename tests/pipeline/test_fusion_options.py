"""`fusion`, `prefetch` and an accelerator's `compiler` reach the stages, the results and the stored files."""

import json
import shutil
import sqlite3
from contextlib import closing
from itertools import product
from pathlib import Path

import pytest
import yaml

from tests.sweep.sweep_cases import Log, gemm, points_of, small, written
from zigzag_plus import Pipeline, Result, ZigzagPlusError, read_sweep, run, run_sweep
from zigzag_plus.core.examples import resolve
from zigzag_plus.hardware.description import describe
from zigzag_plus.hardware.reader import current_accelerator, load_accelerator
from zigzag_plus.report.description import description_lines
from zigzag_plus.report.sweep_files import accelerator_yaml
from zigzag_plus.search.mapper import as_searched
from zigzag_plus.sweep.front_end import FrontEndCache
from zigzag_plus.sweep.points import points_of_design
from zigzag_plus.sweep.reader import load_sweep
from zigzag_plus.sweep.result import load_sweep_document

TPU = yaml.safe_load(resolve("tpu_like", "hardware").read_text())
RELEASED = Path(__file__).parents[1] / "released"
PAIRS = list(product([True, False], repeat=2))


def both(options):
    return options["fusion"], options["prefetch"]


def abilities(accelerator):
    return accelerator.fuses, accelerator.prefetches


def planned_points(parameters, count, **others):
    sweep = load_sweep(small(parameters, **others))
    front_end = FrontEndCache(sweep, Pipeline.default())
    return [point for design in range(count) for point in points_of_design(sweep, front_end, design)]


@pytest.mark.parametrize(
    ("given", "recorded"),
    [
        ({}, (True, True)),
        ({"fusion": False}, (False, True)),
        ({"prefetch": False}, (True, False)),
        ({"memory_plan": False}, (True, True)),
    ],
)
def test_a_result_records_the_options_as_given(given, recorded):
    assert both(run([gemm()], "tpu_like", **given).inputs.to_dict()) == recorded


@pytest.mark.parametrize("name", ["fusion", "prefetch"])
def test_text_is_no_truth_value(name):
    with pytest.raises(ZigzagPlusError, match=f"{name}: 'off' is not a truth value"):
        run([gemm()], "tpu_like", **{name: "off"})


def test_swept_options_reach_the_jobs_and_their_fingerprints():
    points = planned_points({"fusion": ["on", "off"], "prefetch": [True, False]}, 4)
    assert [both(vars(point.job.options)) for point in points] == PAIRS
    assert len({point.key for point in points}) == 4


def test_a_point_gives_its_options_to_run_and_to_the_command():
    result = run_sweep(small({"fusion": ["on", "off"]}, prefetch="off"), jobs=1)
    assert [both(result.run_arguments(point)) for point in (0, 1)] == [(True, False), (False, False)]
    commands = [accelerator_yaml(result, point).splitlines()[1].partition("MODEL ")[2] for point in (0, 1)]
    assert commands == ["--prefetch off", "--fusion off --prefetch off"]
    (shared,) = result.summary().inputs.models.values()
    assert ("fusion" in shared, shared["prefetch"]) == (False, False)


def test_a_sweep_reuses_only_the_points_with_its_own_options(tmp_path):
    log, counts = Log(tmp_path / "log"), []
    for options in ({"fusion": False}, {}, {"prefetch": False}, {"fusion": False}):
        points_of(small({"clock_mhz": [100]}, **options), tmp_path / "out", pipeline=log.pipeline())
        counts.append(len(log.lines()))
    assert counts == [1, 2, 3, 3]


def test_a_released_store_is_without_fusion_until_its_points_are_computed_anew(tmp_path, monkeypatch):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    old = read_sweep("swept")
    assert both(old.run_arguments(2)) == (False, False)
    assert "--fusion off --prefetch off" in accelerator_yaml(old, 2)
    with closing(sqlite3.connect("swept/sweep.sqlite")) as store, store:
        store.execute("UPDATE outcomes SET figures = json_set(figures, '$.macs', 1)")
        store.execute("UPDATE points SET row = json_set(row, '$.macs', 1)")
    new = run_sweep("sweep.yaml", "swept", jobs=1)
    assert both(new.run_arguments(2)) == (True, True)
    assert [point.macs for point in new.points()] == [point.macs for point in old.points()]


def test_stored_inputs_that_lack_the_options_load_without_them(tmp_path):
    result = run([gemm()], "tpu_like").to_dict()
    sweep = run_sweep(written(tmp_path, small({"clock_mhz": [100]})), jobs=1).to_dict()
    for options in (result["inputs"], sweep["inputs"]["models"]["net"]):
        del options["fusion"], options["prefetch"]
    (tmp_path / "result.json").write_text(json.dumps(result))
    (tmp_path / "sweep.json").write_text(json.dumps(sweep))
    assert both(Result.load(tmp_path).inputs.to_dict()) == (False, False)
    assert both(load_sweep_document(tmp_path / "sweep.json").inputs.models["net"]) == (False, False)


@pytest.mark.parametrize(
    ("compiler", "expected", "lines"),
    [
        (None, (True, True), []),
        ({"fusion": False}, (False, True), ["Compiler: no fusion"]),
        ({"fusion": "on", "prefetch": "off"}, (True, False), ["Compiler: no prefetch"]),
        ({"fusion": False, "prefetch": False}, (False, False), ["Compiler: no fusion, no prefetch"]),
    ],
)
def test_a_file_states_what_its_compiler_can_do(compiler, expected, lines):
    chip = TPU | {"compiler": compiler}
    accelerator, described = load_accelerator(chip)[0], describe(chip)
    assert abilities(accelerator) == both(described["compiler"]) == expected
    assert [line for line in description_lines(described) if line.startswith("Compiler")] == lines
    assert load_accelerator(current_accelerator(chip)[0])[0] == accelerator
    assert as_searched(accelerator) == as_searched(load_accelerator(TPU)[0])


@pytest.mark.parametrize(
    ("compiler", "message"), [({"fusion": "maybe"}, "truth value"), ({"fusoin": False}, "fusion"), (False, "compiler")]
)
def test_a_mistake_in_the_compiler_is_named(compiler, message):
    with pytest.raises(ZigzagPlusError, match=message):
        load_accelerator(TPU | {"compiler": compiler})


@pytest.mark.parametrize(
    "parameters",
    [
        {"compiler.fusion": [True, False], "compiler.prefetch": [True, False]},
        {"compiler": [{"fusion": fusion, "prefetch": prefetch} for fusion, prefetch in PAIRS]},
    ],
)
def test_swept_compilers_are_jobs_of_their_own_that_share_searches(parameters):
    points = planned_points(parameters, 4)
    assert [abilities(point.job.accelerator) for point in points] == PAIRS
    assert (len({point.key for point in points}), len({point.search_group for point in points})) == (4, 1)


@pytest.mark.parametrize(("name", "can"), [("eyeriss", False), ("gemmini", False), ("eyeriss_like", True)])
def test_chips_that_were_measured_layer_by_layer_do_neither(name, can):
    assert abilities(load_accelerator(name)[0]) == (can, can)
