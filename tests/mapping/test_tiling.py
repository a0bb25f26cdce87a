"""Mapping files whose sizes do not divide their loops, from the file to the reports and back."""

import random
import re
from math import prod

import pytest

import zigzag_plus
from tests.oracles.enumeration import splits
from tests.small_problems import product_layer, two_level_accelerator
from tests.solving import solve
from zigzag_plus.compat import get_hardware_performance_zigzag
from zigzag_plus.lint import lint
from zigzag_plus.mapping.constraints import Constraints, OrderedLoop
from zigzag_plus.mapping.tiling import well_formed
from zigzag_plus.report.loop_nest import loop_nest
from zigzag_plus.report.run_files import write_folder
from zigzag_plus.search.problem import Problem
from zigzag_plus.search.solver import cost_under, pinned_mapping_fits

ON_THE_ARRAY = {"D1": ["K, 32"], "D2": ["C, 32"]}


def product(rows, columns=128, summed=64):
    sizes = {"loop_dims": ["D", "C", "K"], "loop_sizes": [rows, summed, columns]}
    sizes["operand_precision"] = {"W": 8, "I": 8, "O": 32, "O_final": 8}
    return [{"id": 0, "name": "product", "operator_type": "Gemm", "equation": "O[d][k]+=W[c][k]*I[d][c]", **sizes}]


def entry(*ordering, pinned=False, spatial=ON_THE_ARRAY):
    """With `pinned`, the buffer holds all but the last loop, and the registers only the first."""
    count = len(ordering)
    cuts = {"memory_cuts": {"O": [1, count - 1, count], "W": [1, count], "I": [count - 1, count]}} if pinned else {}
    return [{"name": "default", "spatial_mapping": spatial, "temporal_ordering": list(ordering), **cuts}]


ROWS_IN_TILES = entry(["D", 64], ["C", 2], ["K", 4], ["D", 16], ["D", 8], pinned=True)


def loops_of(layers, mapping):
    result = zigzag_plus.run(layers, "tpu_like", mapping)
    return [line.strip() for line in loop_nest(result.mapped[0], result.hardware) if line.lstrip().startswith("for")]


def test_sizes_are_left_alone_only_if_they_are_well_formed():
    rng = random.Random(0)
    for _ in range(2000):
        sizes, passes = [rng.randint(1, 5) for _ in range(rng.randint(1, 3))], rng.randint(1, 20)
        mended = well_formed(sizes, passes)
        assert tuple(size for size in mended if size > 1) in splits(passes)
        assert (mended == sizes) == (tuple(size for size in sizes if size > 1) in splits(passes))


def test_one_row_less_saves_that_row():
    odd, round_ = (zigzag_plus.run(product(rows), "tpu_like", ROWS_IN_TILES).mapped[0] for rows in (8191, 8192))
    assert odd.latency.compute_cycles == 8191 * 2 * 4
    assert odd.memory_fill[:-1] == round_.memory_fill[:-1]
    assert odd.energy_pj == pytest.approx(round_.energy_pj, rel=1 / 8191)
    assert odd.energy_pj < round_.energy_pj
    assert sum(flow.elements for flow in odd.traffic if (flow.memory, flow.operand) == ("dram", "I")) == 8191 * 64


def test_the_written_files_give_the_same_figures(tmp_path):
    result = zigzag_plus.run(product(8000), "tpu_like", ROWS_IN_TILES)
    write_folder(result, tmp_path)
    again = zigzag_plus.run(product(8000), "tpu_like", tmp_path / "mapping.yaml")
    assert again.mapped == result.mapped == zigzag_plus.Result.load(tmp_path / "result.json").mapped
    assert "# tiles of 1,024, the last of 832" in (tmp_path / "report.html").read_text()


def test_a_solution_costs_the_same_under_its_own_mapping():
    ordering = OrderedLoop("D", 3), OrderedLoop("C", 4), OrderedLoop("D", 3), OrderedLoop("C", 2)
    cuts = ("O", (2, 4)), ("W", (3, 4)), ("I", (2, 4))
    pinned = Constraints((("D1", (("K", 2),)),), ordering=ordering, cuts=cuts)
    problem = Problem(product_layer(7, 5, 2), two_level_accelerator(), pinned)
    solution = solve(problem)
    assert solution.mapping.flat.temporal == (("D", 3), ("C", 4), ("D", 3), ("C", 2))
    assert cost_under(problem, solution.mapping.flat) == solution.cost
    assert pinned_mapping_fits(problem) is True
    assert pinned_mapping_fits(Problem(product_layer(5, 5, 2), two_level_accelerator(), pinned)) is None


@pytest.mark.parametrize(
    "mapping",
    [
        pytest.param(entry(["D", 60], ["C", 2], ["K", 4], ["D", 4]), id="no cuts"),
        pytest.param(entry(["D", 60], ["C", 2], ["K", 4], ["D", "*"]), id="an open size"),
        pytest.param(entry(["D", 60], ["C", 2], "*"), id="a wildcard"),
        pytest.param(entry(["D", 60], ["C", 2], "*", ["D", 4]), id="a wildcard between all the sizes"),
        pytest.param(entry(["D", 60], ["C", 2], ["D", "*"], ["D", 4], "*"), id="an open size with nothing left"),
        pytest.param(entry(["D", 60], ["C", 2], ["D", 4], spatial={"D2": ["C, 32"]}), id="an open axis"),
    ],
)
def test_the_search_fills_in_around_a_size_that_does_not_divide(mapping):
    (layer,) = zigzag_plus.run(product(197), "tpu_like", mapping).mapped
    assert prod(size for _, size in layer.mapping.temporal[: layer.mapping.temporal.index(("C", 2))]) == 60
    assert layer.latency.compute_cycles == 197 * 2 * 4


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([64, 3], "multiply to 192, but a loop of 197, unrolled by 1, takes 197 passes, so some are left out"),
        ([64, 3], "Change them from [64, 3] to [64, 4]"),
        ([64, 5], "iterations with nothing to do. Change them from [64, 5] to [64, 4]"),
        ([256], "Change them from [256] to [197]"),
        ([256, 2], "Change them from [256, 2] to [197, 1]"),
        ([256, "*"], "Change them from [256] to [197]"),
        ([64, "*", 3], "which no tile cuts into 3. Change its outermost size to 2 or 4"),
        (["*", 30], "which no tile cuts into 30. Change its outermost size to 29 or 33"),
        ([64, "*", 5], "Change them from [64, 5] to [64, 4]"),
    ],
)
def test_run_and_lint_refuse_sizes_that_are_not_well_formed(rows, message):
    mapping = entry(["C", 2], ["K", 4], *(["D", size] for size in rows))
    with pytest.raises(zigzag_plus.ZigzagPlusError, match=re.escape(message)):
        zigzag_plus.run(product(197), "tpu_like", mapping)
    findings = lint(product(197), accelerator="tpu_like", mapping=mapping).findings
    assert [message in finding.message for finding in findings if finding.code == "MAP015"] == [True]


@pytest.mark.parametrize(
    ("rows", "outer", "middle", "inner"),
    [
        (8192, "", "", ""),
        (
            8191,
            "  # tiles of 1,024, the last of 1,023",
            "  # tiles of 64, the very last of 63",
            "  # range(63) in the last tile of D",
        ),
        (8000, "  # tiles of 1,024, the last of 832", "  # range(13) in the last tile of D", ""),
        (
            7169,
            "  # tiles of 1,024, the last of 1",
            "  # range(1) in the last tile of D; tiles of 64, the very last of 1",
            "  # range(1) in the last tile of D",
        ),
    ],
)
def test_the_loop_nest_says_where_a_loop_ends_early(rows, outer, middle, inner):
    assert loops_of(product(rows), ROWS_IN_TILES) == [
        f"for D in range(8):{outer}",
        f"for D in range(16):{middle}",
        "for K in range(4):",
        "for C in range(2):",
        f"for D in range(64):{inner}",
    ]


def test_neighbouring_loops_are_joined_without_their_idle_iterations():
    mapping = entry(["C", 2], ["K", 4], ["D", 4], ["D", 2], ["D", 1], pinned=True)
    assert loops_of(product(5), mapping)[:2] == ["for D in range(1):", "for D in range(5):"]


def test_tiles_count_indices_and_idle_multipliers_make_no_shorter_tile():
    mapping = entry(["K", 2], ["C", 2], ["D", 4], ["K", 2], pinned=True)
    assert loops_of(product(4, 100), mapping)[::3] == ["for K in range(2):", "for K in range(2):"]
    assert loops_of(product(4, 90), mapping)[::3] == [
        "for K in range(2):  # tiles of 64, the last of 26",
        "for K in range(2):  # range(1) in the last tile of K",
    ]


def test_zigzags_cycle_counts_leave_out_the_skipped_iterations():
    ((cme, _),) = get_hardware_performance_zigzag(product(8000), "tpu_like", ROWS_IN_TILES)[2][0][1]
    assert (cme.temporal_mapping.total_cycle, cme.cycles_per_op) == (8000 * 2 * 4, 1)
    assert cme.ideal_cycle == cme.ideal_temporal_cycle


def test_zigzags_api_searches_only_tiles_that_divide():
    layers, mapping = product(8191, 4096, 4096), [{"name": "default", "spatial_mapping": ON_THE_ARRAY}]
    ((cme, _),) = get_hardware_performance_zigzag(layers, "tpu_like", mapping, "energy")[2][0][1]
    loops = [loop for level in cme.temporal_mapping.mapping_dic_origin["O"] for loop in level]
    assert [size for loop, size in loops if loop == "D"] == [8191]
    assert zigzag_plus.run(layers, "tpu_like", mapping, "energy").totals.energy_pj < cme.energy_total


@pytest.mark.parametrize(
    ("ordering", "factors"), [([], (16, 4)), ([["K", "*"], "*"], (16, 4)), ([["K", 2], "*"], (16, 3))]
)
def test_given_factors_cover_an_odd_loop_unless_it_has_temporal_sizes(ordering, factors):
    mapping = entry(*ordering, spatial={"D1": ["K, 16"], "D2": ["K, 32"]})
    (layer,) = zigzag_plus.run(product(4, 61), "tpu_like", mapping).mapped
    assert layer.mapping.spatial == {"D1": {"K": factors[0]}, "D2": {"K": factors[1]}}


def test_a_mapping_that_covers_an_odd_loop_on_two_axes_is_read_back(tmp_path):
    layers, given = product(64, 1021), entry(spatial={"D1": ["K, 32"], "D2": ["K, 32"]})
    found = zigzag_plus.run(layers, "tpu_like", given, "latency", memory_plan=False)
    assert prod(axis["K"] for axis in found.mapped[0].mapping.spatial.values()) > 1021
    write_folder(found, tmp_path)
    again = zigzag_plus.run(layers, "tpu_like", tmp_path / "mapping.yaml", "latency", memory_plan=False)
    assert (again.mapped[0].mapping, again.totals) == (found.mapped[0].mapping, found.totals)


def test_zigzags_api_keeps_a_pinned_mapping_whose_factors_exceed_their_loop(tmp_path):
    layers, given = product(64, 61), entry(spatial={"D1": ["K, 16"], "D2": ["K, 4"]})
    found = zigzag_plus.run(layers, "tpu_like", given, memory_plan=False)
    write_folder(found, tmp_path)
    energy, latency, _ = get_hardware_performance_zigzag(layers, "tpu_like", str(tmp_path / "mapping.yaml"))
    assert (energy, latency) == (found.totals.energy_pj, found.totals.latency_cycles)
