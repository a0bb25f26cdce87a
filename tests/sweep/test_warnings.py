"""What would mislead in a sweep is said, in the sweep's own terms."""

import csv
import io
import re
from copy import deepcopy

import pytest
import yaml

from tests.sweep.sweep_cases import SIZE, gemm, points_of, small
from tests.sweep.test_points import TPU, sized_model, unbeaten
from zigzag_plus import ZigzagPlusError, run_sweep
from zigzag_plus.report.sweep_terminal import print_sweep
from zigzag_plus.sweep.reader import load_sweep

BUFFER = SIZE.removesuffix(".size")
NAME = BUFFER.removeprefix("memories.")


def with_buffer(**keys):
    file = deepcopy(TPU)
    file["memories"][NAME] |= keys
    return file


def codes(diagnostics):
    """Free parameters have tests of their own."""
    warned = [each.code for each in diagnostics if each.code.startswith("SWEEP") and each.severity == "warning"]
    return [code for code in warned if code != "SWEEP012"]


@pytest.mark.parametrize(
    ("parameters", "file", "caveat", "points"),
    [
        ({f"{BUFFER}.area": [None, 1]}, TPU, f"no area is stated for {NAME}", [True, False]),
        ({"vector_unit": [None, {"lanes": 4, "unit_energy": 1}]}, TPU, "for vector_unit", [False, True]),
        ({"operational_array.unit_area": [1e-4, 2e-4]}, with_buffer(area=0), "stated as 0", [True, True]),
        ({SIZE: ["1 MiB", "2 MiB"]}, with_buffer(area=0), "stated as 0", [True, True]),
    ],
)
def test_an_incomplete_area_is_told_once_and_in_every_form(tmp_path, parameters, file, caveat, points):
    result = run_sweep(small(parameters, accelerator=file), tmp_path, jobs=1)
    document, screen = result.to_dict(), io.StringIO()
    print_sweep(result, tmp_path, screen)
    rows = csv.DictReader((tmp_path / "points.csv").read_text().splitlines())
    assert codes(result.diagnostics) == ["SWEEP001"]
    assert [bool(point["area_caveats"]) for point in document["points"]] == points
    assert [caveat in row["area_caveats"] for row in rows] == points
    assert caveat in document["area_caveats"][0]
    assert caveat in screen.getvalue()
    assert caveat in (tmp_path / "report.html").read_text().partition("Areas are incomplete:")[2][:100]


def test_a_swept_area_that_fills_the_gap_needs_no_warning():
    result = run_sweep(small({f"{BUFFER}.area": [1, 2]}, accelerator=with_buffer(area=0)), jobs=1)
    assert (codes(result.diagnostics), result.to_dict()["area_caveats"]) == ([], [])


def test_variants_of_one_name_with_and_without_an_area_and_a_clock():
    bare = with_buffer(r_cost=1)
    del bare["clock_mhz"], bare["operational_array"]["unit_area"]
    for memory in bare["memories"].values():
        memory.pop("area", None)
    files = [TPU, bare, bare | {"technology_nm": 45}, with_buffer(r_cost=999)]
    result = run_sweep({"models": [{"model": [gemm()]}], "parameters": {"accelerator": files}}, jobs=1)
    points = list(result.points())
    assert len({point["parameters"]["accelerator"] for point in points}) == 4
    figures = [(point["energy_pj"], point["latency_cycles"], point["area"] or float("inf")) for point in points]
    assert [point["pareto"] for point in points] == unbeaten(figures) == [True, True, True, False]
    assert codes(result.diagnostics)[-1] == "SWEEP009"
    assert "larger than any" in result.diagnostics[0].message


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({f"{BUFFER}.latency": [1, 9]}, ["SWEEP008"]),
        ({f"{BUFFER}.r_cost": [1, 9]}, ["SWEEP008"]),
        ({f"{BUFFER}.r_cost": [1, 9], f"{BUFFER}.auto_cost_extraction": [True, False]}, []),
        ({SIZE: ["1 MiB"]}, []),
        ({SIZE: ["1 MiB"], f"{BUFFER}.auto_cost_extraction": [True, False]}, ["SWEEP002"]),
    ],
)
def test_a_parameter_that_changes_nothing(parameters, expected):
    file = with_buffer(auto_cost_extraction=True, r_cost=0, w_cost=0)
    assert codes(load_sweep(small(parameters, accelerator=file)).diagnostics) == expected


@pytest.mark.parametrize("key", ["bandwidth", "bandwidth_max", "width", "r_bw"])
def test_the_width_of_a_memory_leads_to_all_its_ports(key):
    with pytest.raises(ZigzagPlusError, match=rf"Did you mean `{BUFFER}\.ports\.\*\.bandwidth_max`"):
        load_sweep(small({f"{BUFFER}.{key}": [64]}))


def test_an_open_size_is_mended_in_the_sweep_file_and_leaves_no_folder(tmp_path):
    with pytest.raises(ZigzagPlusError, match=r"`columns`.*In a sweep, write the model as \{model: M, dims: "):
        points_of(small({}, models=[{"model": open_model()}]), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def open_model():
    model = sized_model()
    model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "columns"
    return model


def test_a_row_names_its_own_mapping_file(tmp_path):
    files = [tmp_path / name for name in ("one.yaml", "two.yaml")]
    for file in files:
        file.write_text(yaml.safe_dump([{"name": "default", "spatial_mapping": {"D7": ["K, 2"]}}]))
    reasons = [point["reason"] for point in points_of(small({"mapping": list(map(str, files))}))]
    assert [reason.partition("[0]")[0] for reason in reasons] == list(map(str, files))


def test_the_terminal_has_a_table_for_each_size(tmp_path):
    result = run_sweep(small({"dims.sequence": {"from": 1, "to": 9}}, models=[{"model": sized_model()}]), jobs=1)
    print_sweep(result, tmp_path, screen := io.StringIO())
    assert re.findall(r"Pareto front of \w+, dims.sequence = (\d)", screen.getvalue()) == list("12345678")
    assert "1 more size" in screen.getvalue()
