"""Gaps and work on the accelerators that make a search hard: many levels, many axes, and timing keys."""

from dataclasses import replace

import pytest

from tests.small_problems import convolution_layer, product_layer
from tests.solving import solve
from zigzag_plus.hardware.reader import load_accelerator
from zigzag_plus.mapping.constraints import Constraints
from zigzag_plus.search import branch_and_bound, space
from zigzag_plus.search.problem import Problem
from zigzag_plus.search.solver import search
from zigzag_plus.workload.layer import Precision


def five_levels():
    rows = [
        ("rf", "64 B", 64, 0.8, []),
        ("l1", "8 KiB", 256, 40, ["D1"]),
        ("l2", "256 KiB", 1024, 500, ["D1", "D2"]),
        ("l3", "8 MiB", 512, 900, ["D1", "D2"]),
        ("dram", "256 GiB", 256, 2560, ["D1", "D2"]),
    ]
    common = {"bandwidth_min": 8, "operands": ["I1", "I2", "O"]}
    memories = {
        name: common | {"size": size, "bandwidth": width, "r_cost": cost, "w_cost": cost, "served_dimensions": axes}
        for name, size, width, cost, axes in rows
    }
    array = {"dimensions": ["D1", "D2"], "sizes": [32, 32], "unit_energy": 0.3}
    return load_accelerator({"operational_array": array, "memories": memories})[0]


def with_16_bit_sums(layer):
    return replace(layer, precision=Precision(W=8, I=8, O=16, O_final=8))


def test_a_large_product_on_five_levels_is_close_to_its_bound():
    assert solve(Problem(with_16_bit_sums(product_layer(131072, 4096, 128256)), five_levels())).gap < 0.05


def test_boxes_bound_the_energy_where_thousands_of_spatial_mappings_are_nearly_as_good():
    layer = with_16_bit_sums(product_layer(4096, 4096, 11008))
    assert solve(Problem(layer, five_levels(), objective="energy", step_budget=30_000_000)).gap < 0.12


@pytest.mark.parametrize("name", ["tpu_like", "edge_npu", "gemm_core"])
def test_several_loops_on_an_axis_leave_a_small_gap(name):
    problem = Problem(convolution_layer(64, 56, 28, 3), load_accelerator(name)[0], Constraints(mixed=True))
    assert solve(problem).gap < 0.02


@pytest.mark.parametrize("keys", [{"setup_cycles": 100}, {"overlap": 0.7}, {"block_transfers": True}])
@pytest.mark.parametrize("row_cycles", [0, 4])
def test_a_fully_connected_layer_leaves_a_small_gap_under_timing_keys(keys, row_cycles):
    chip = load_accelerator("edge_npu")[0]
    chip = chip.with_core(array=replace(chip.array, min_row_cycles=row_cycles))
    chip = replace(chip, memories=(*chip.memories[:-1], replace(chip.memories[-1], **keys)))
    assert solve(Problem(product_layer(1, 512, 1000), chip)).gap < 0.005


@pytest.mark.parametrize("budget", [400_000, 2_000_000])
@pytest.mark.parametrize("objective", ["energy", "edp"])
@pytest.mark.parametrize("sizes", [(1024, 768, 50257), (131072, 4096, 128256), (2**31 - 1, 3, 1)])
def test_a_search_keeps_to_its_budget(sizes, objective, budget):
    problem = Problem(product_layer(*sizes), five_levels(), objective=objective, step_budget=budget)
    # The first lattice is searched whatever it takes.
    assert solve(problem).steps < 1.5 * budget + 500_000


def test_mirrored_spatial_mappings_are_skipped_without_loss(monkeypatch):
    problem = Problem(convolution_layer(32, 16, 28, 3), load_accelerator("eyeriss_like")[0])
    monkeypatch.setattr(branch_and_bound, "TIE_STEPS", 0)
    skipping = search(problem)
    monkeypatch.setattr(space, "_mirror", lambda einsum: range(len(einsum.ranks)))
    trying = search(problem)
    assert skipping.gap == trying.gap == 0
    assert skipping.lower_bound == pytest.approx(trying.lower_bound, rel=1e-9)
    assert skipping.steps < trying.steps


def test_windows_that_differ_are_no_mirror_images():
    square = convolution_layer(8, 8, 14, 3).einsum
    names = [name for name, _ in square.ranks]
    assert [names[at] for at in space._mirror(square)] == ["K", "C", "OX", "OY", "FX", "FY"]
    taller = replace(square, ranks=tuple((name, size + (name == "FY")) for name, size in square.ranks))
    *others, inputs = square.operands
    strided = replace(inputs, projection=(*inputs.projection[:-1], replace(inputs.projection[-1], stride=2)))
    for einsum in (taller, replace(square, operands=(*others, strided))):
        assert space._mirror(einsum) == list(range(6))
