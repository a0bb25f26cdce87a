"""The worked studies, in a file of their own as they take long."""

import pytest
import yaml

import zigzag_plus
from tests.cli.conftest import command  # noqa: F401
from tests.docs.manual import ROOT, blocks, check_session
from zigzag_plus.sweep.grid import Grid
from zigzag_plus.sweep.reader import load_sweep

CAMERA, FINER, PHONE = blocks("studies.md", "yaml")


def file_of(name):
    return (ROOT / "sweeps" / f"{name}.yaml").read_text(encoding="utf-8")


def test_the_studies_print_what_is_shown_and_their_failures_are_as_told(command):  # noqa: F811
    check_session("studies.md", command)
    camera, phone = (list(zigzag_plus.read_sweep(name).points()) for name in ("camera", "phone"))
    broken = [[each.limit for each in point.broken_limits] for point in (*camera, *phone)]
    assert broken[:4] == [["rate"], ["rate"], ["power"], []]
    assert broken[4:] == [["first_token", "tokens_per_second"], ["first_token"], ["tokens_per_second"], []]
    told = camera[1].latency_seconds, camera[2].power_w, phone[1].first_token_seconds, phone[2].tokens_per_second
    assert told == pytest.approx((0.07, 1.1, 0.27, 12.8e9 / 240e6), rel=0.07)


def test_the_excerpts_are_those_of_the_files_and_the_finer_sweep_is_valid():
    assert CAMERA in file_of("camera")
    assert PHONE in file_of("phone")
    finer = load_sweep(yaml.safe_load(file_of("camera")) | yaml.safe_load(FINER) | {"search": None})
    assert round(Grid(finer).point_count, -3) == 18_000


def test_a_buffer_that_large_frames_crowd_still_gains_from_fusion():
    """Here most segments cost far more than their first estimates, and the search runs out of steps among them."""
    chip = yaml.safe_load(file_of("camera"))["accelerator"]
    chip["operational_array"]["sizes"], chip["memories"]["buffer"]["size"] = [96, 32], "512 KiB"
    chip["memories"]["lpddr"] |= {"r_cost": "10 pJ/bit", "w_cost": "10 pJ/bit"}
    fused, unfused = (
        zigzag_plus.run("resnet18", chip, input_shapes={"image": [1, 3, 720, 1280]}, fusion=fusion).totals
        for fusion in (True, False)
    )
    assert fused.total_energy_pj < 0.8 * unfused.total_energy_pj
    assert fused.latency_cycles <= unfused.latency_cycles
