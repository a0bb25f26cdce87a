import random
from dataclasses import replace
from math import prod

import pytest

from tests.oracles import plain_model
from tests.oracles.random_cases import random_accelerator, random_layer, random_mapping
from tests.small_problems import product_layer, two_level_accelerator
from tests.solving import solve, solve_all
from zigzag_plus.hardware.reader import load_accelerator
from zigzag_plus.mapping.constraints import Constraints, OrderedLoop
from zigzag_plus.search import branch_and_bound, budget
from zigzag_plus.search.mapper import PROCESS_CACHE
from zigzag_plus.search.problem import NoMappingError, Problem
from zigzag_plus.workload.einsum import Einsum, Operand, Window
from zigzag_plus.workload.layer import Layer, Precision

UNUSED = (("D1", ()),)


def solved(layer, accelerator=None, **constraints):
    return solve(Problem(layer, accelerator or two_level_accelerator(), Constraints(**constraints)))


def convolution_3d():
    sizes = {"B": 4, "K": 128, "C": 64, "OZ": 16, "OY": 56, "OX": 56, "FZ": 3, "FY": 3, "FX": 3}
    windows = [Window(f"I{axis}", f"O{axis}", f"F{axis}", 1, 1, sizes[f"O{axis}"]) for axis in "ZYX"]
    operands = (
        Operand("O", ("B", "K", "OZ", "OY", "OX")),
        Operand("W", ("K", "C", "FZ", "FY", "FX")),
        Operand("I", ("B", "C", *windows)),
    )
    return Layer(Einsum(tuple(sizes.items()), operands), Precision())


@pytest.fixture
def uncached():
    PROCESS_CACHE.clear()
    yield
    PROCESS_CACHE.clear()


def test_results_depend_neither_on_jobs_nor_on_what_was_solved_before(uncached):
    accelerator = load_accelerator("eyeriss_like")[0]
    layers = [product_layer(*sizes) for sizes in [(384, 64, 96), (7, 1000, 512), (56, 56, 56), (128, 30, 18)]]
    problems = [Problem(layer, accelerator, objective=goal) for layer in layers for goal in ("latency", "edp")]
    first = solve_all(problems, jobs=1)
    PROCESS_CACHE.clear()
    assert solve_all(problems[::-1], jobs=3) == first


def test_a_given_factor_is_lowered_to_its_loop_and_its_axis():
    accelerator = two_level_accelerator(axes=(("D1", 4), ("D2", 8)))
    solution = solved(
        product_layer(3, 16, 2), accelerator, spatial=(("D1", (("C", 32),)), ("D2", (("D", 8), ("K", 2))))
    )
    assert solution.mapping.flat.to_dict()["spatial"] == {"D1": {"C": 4}, "D2": {"D": 3, "K": 2}}
    assert not solution.notes


def test_a_given_factor_is_lowered_further_only_if_nothing_fits():
    # Each lane needs a sum of 16 bits and a weight of 8, beside one input.
    accelerator = two_level_accelerator(buffer_bits=60, dram_width=256)
    solution = solve(Problem(product_layer(1, 8, 4), accelerator, Constraints((("D1", (("K", 4),)),)), "latency"))
    assert solution.mapping.flat.to_dict()["spatial"] == {"D1": {"K": 2}}
    assert "lowered" in solution.notes[0]


def test_mixed_fills_an_axis_that_no_single_loop_can():
    layer = product_layer(2, 1, 2)
    assert solved(layer).cost.spatial_utilization == 0.5
    assert solved(layer, mixed=True).mapping.flat.to_dict()["spatial"] == {"D1": {"D": 2, "K": 2}}


def test_even_cuts_all_operands_of_a_memory_at_one_place():
    layer = product_layer(32, 16, 32)
    uneven, even = solved(layer), solved(layer, even=True)
    assert len({cuts for _, cuts in even.mapping.flat.cuts}) == 1
    assert len({cuts for _, cuts in uneven.mapping.flat.cuts}) > 1


def test_a_fixed_order_with_open_sizes_is_kept():
    order = ["K", "D", "C"]
    solution = solved(product_layer(12, 16, 8), spatial=UNUSED, ordering=tuple(map(OrderedLoop, order)))
    loops = [loop for loop, _ in solution.mapping.flat.temporal]
    assert loops == sorted(loops, key=order.index)
    assert prod(size for _, size in solution.mapping.flat.temporal) == 12 * 16 * 8


def test_given_sizes_decide_an_open_axis():
    ordering = (OrderedLoop("C", 4), OrderedLoop("D", 6), OrderedLoop("K", 5))
    assert solved(product_layer(6, 12, 5), ordering=ordering).mapping.flat.to_dict()["spatial"] == {"D1": {"C": 3}}


def test_an_operand_never_goes_above_its_top_level():
    problem = Problem(product_layer(4, 8, 2), two_level_accelerator(), top_levels=(("I", "buffer"),))
    solution = solve(problem)
    assert {flow.operand for flow in solution.cost.traffic if flow.memory == "dram"} == {"O", "W"}
    assert len(dict(solution.mapping.flat.cuts)["I"]) == 1


def test_reserved_bits_act_as_a_smaller_memory():
    layer = product_layer(32, 16, 32)
    reserved = solve(Problem(layer, two_level_accelerator(1024), reserved_bits=(("buffer", 768),)))
    smaller = solve(Problem(layer, two_level_accelerator(256)))
    assert (reserved.mapping, reserved.lower_bound) == (smaller.mapping, smaller.lower_bound)
    assert reserved.cost.memory_fill[0].used_bits == smaller.cost.memory_fill[0].used_bits + 768


@pytest.mark.parametrize(
    ("accelerator", "constraints", "message"),
    [
        (two_level_accelerator(dram_bits=400), {}, "memory dram needs at least 448 bits .* has 400 bits"),
        (two_level_accelerator(buffer_bits=30), {"spatial": UNUSED}, "memory buffer needs 32 bits .* has 30 bits"),
        (
            two_level_accelerator(buffer_bits=200),
            {"ordering": (OrderedLoop(),), "cuts": (("I", (1, 1)),)},
            "memory buffer needs 280 bits .* has 200 bits",
        ),
        (None, {"spatial": UNUSED, "ordering": (OrderedLoop("C", 3),)}, "multiply to 3, but .* takes 8 passes"),
        (None, {"ordering": (OrderedLoop("C", 5),)}, "no unrolling on the array leaves the sizes"),
    ],
)
def test_a_refusal_gives_its_cause(accelerator, constraints, message):
    with pytest.raises(NoMappingError, match=message):
        solved(product_layer(4, 8, 2), accelerator, **constraints)


@pytest.mark.parametrize("objective", ["energy", "latency", "edp"])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (2**31 - 1, 3, 1), (64, 64, 64)])
@pytest.mark.parametrize("energy", [0.0, 1.0])
def test_extreme_sizes_and_free_hardware_have_finite_answers(objective, sizes, energy):
    problem = Problem(product_layer(*sizes), two_level_accelerator(energy=energy), objective=objective)
    solution = solve(problem)
    expected = plain_model.score(problem.layer, problem.accelerator, solution.mapping.flat)
    assert (solution.cost.energy_pj, solution.cost.latency_cycles) == pytest.approx((expected.energy, expected.latency))
    assert 0 <= solution.gap < 0.1


@pytest.mark.parametrize("name", ["tpu_like", "eyeriss_like", "edge_npu", "gemm_core"])
@pytest.mark.parametrize("layer", [convolution_3d(), product_layer(4096, 4096, 11008)], ids=["3d", "product"])
def test_large_layers_come_close_to_their_bound(name, layer):
    assert solve(Problem(layer, load_accelerator(name)[0])).gap <= 0.02


@pytest.mark.parametrize("limit", ["steps", "points"])
def test_a_search_that_is_cut_short_still_gives_a_true_bound(monkeypatch, uncached, limit):
    rng, problems = random.Random(limit), []
    while len(problems) < 40:
        layer, accelerator = random_layer(rng, 10), random_accelerator(rng, 4, 3)
        if plain_model.score(layer, accelerator, random_mapping(rng, layer, accelerator)).fits:
            problems.append(Problem(layer, accelerator, objective=rng.choice(["latency", "edp"])))
    thorough = solve_all(problems)
    PROCESS_CACHE.clear()
    limits = {"steps": (budget, "GAP_SCHEDULE", ((1, 0.05),)), "points": (branch_and_bound, "MAX_POINTS", 16)}
    monkeypatch.setattr(*limits[limit])
    hasty = solve_all(problems)
    assert any(solution.gap > 0 for solution in hasty.values())
    for problem in problems:
        assert hasty[problem].lower_bound <= problem.value_of(thorough[problem].cost) * (1 + 1e-9)


def test_swapped_operand_links_swap_the_memories():
    accelerator = load_accelerator("tpu_like")[0]
    problem = Problem(product_layer(64, 64, 64), accelerator)
    swapped = replace(problem, constraints=Constraints(links=(("O", "O"), ("W", "I1"), ("I", "I2"))))
    registers = accelerator.levels("I2")[0].name
    held = [[tile.operand for tile in solve(p).cost.tiles if tile.memory == registers] for p in (problem, swapped)]
    assert held == [["W"], ["I"]]


def test_mixed_fills_the_rows_that_three_channels_leave_idle():
    sizes = {"K": 64, "C": 3, "OY": 112, "OX": 112, "FY": 7, "FX": 7}
    windows = [Window(f"I{axis}", f"O{axis}", f"F{axis}", 2, 1, 224) for axis in "YX"]
    operands = Operand("O", ("K", "OY", "OX")), Operand("W", ("K", "C", "FY", "FX")), Operand("I", ("C", *windows))
    layer, accelerator = Layer(Einsum(tuple(sizes.items()), operands), Precision()), load_accelerator("tpu_like")[0]
    by_hand = solved(layer, accelerator, spatial=(("D1", (("K", 32),)), ("D2", (("C", 3), ("FY", 7)))))
    solution = solved(layer, accelerator, mixed=True)
    assert solution.cost.energy_pj * solution.cost.latency_cycles <= by_hand.lower_bound
    assert solution.gap < 0.05
