"""Layers whose sizes have few divisors must cost about what their round neighbours do."""

import random
from dataclasses import replace

import pytest

from tests.oracles.random_cases import random_accelerator, random_layer
from tests.small_problems import convolution_layer, product_layer
from tests.solving import solve
from zigzag_plus.hardware.reader import load_accelerator
from zigzag_plus.mapping.constraints import Constraints, OrderedLoop
from zigzag_plus.search.problem import NoMappingError, Problem
from zigzag_plus.search.solver import cost_under

# The bound holds for round tile sizes. The larger layer's best mapping may have others, which are found without proof.
OTHER_SIZES = 1.01


def on(name, layer, objective, **fields):
    return Problem(layer, load_accelerator(name)[0], objective=objective, **fields)


@pytest.mark.parametrize(
    ("name", "odd", "round_"),
    [
        ("tpu_like", (8191, 4096, 4096), (8192, 4096, 4096)),
        ("gemmini", (1009, 1009, 1009), (1024, 1024, 1024)),
        ("edge_npu", (577, 1024, 4096), (580, 1024, 4096)),
        ("tpu_like", (1024, 768, 50257), (1024, 768, 50304)),
    ],
)
@pytest.mark.parametrize("objective", ["energy", "latency", "edp"])
def test_a_prime_size_costs_no_more_than_the_next_round_one(name, odd, round_, objective):
    smaller, larger = (on(name, product_layer(*sizes), objective) for sizes in (odd, round_))
    assert smaller.value_of(solve(smaller).cost) <= 1.001 * larger.value_of(solve(larger).cost)


def shrunk_pair(rng):
    """A layer of a realistic size, and the same with one loop shorter."""
    if rng.random() < 0.65:
        kinds = (lambda: rng.randint(2, 200), lambda: 2 ** rng.randint(3, 12), lambda: rng.randint(100, 3000))
        make, sizes = product_layer, [rng.choice(kinds)() for _ in range(3)]
    else:
        choices = (16, 32, 64, 96), (3, 16, 64), (7, 14, 28), (1, 3, 5)
        make, sizes = convolution_layer, [rng.choice(choice) for choice in choices]
    shorter, at = list(sizes), rng.randrange(len(sizes))
    shorter[at] = max(1, sizes[at] - rng.choice([1, 1, 2, 3, rng.randint(1, sizes[at])]))
    return make(*sizes), make(*shorter)


@pytest.mark.parametrize("name", ["tpu_like", "edge_npu", "gemm_core", "eyeriss_like"])
@pytest.mark.parametrize("objective", ["energy", "latency"])
def test_shrinking_a_loop_never_raises_the_best_figure_beyond_the_gap(name, objective):
    rng = random.Random(f"{name} {objective}")
    for _ in range(4 if name == "eyeriss_like" else 20):
        larger, smaller = (on(name, layer, objective) for layer in shrunk_pair(rng))
        assert solve(smaller).lower_bound <= OTHER_SIZES * larger.value_of(solve(larger).cost)


def test_a_shorter_loop_still_lies_on_two_whole_axes():
    larger, smaller = (on("edge_npu", convolution_layer(filters, 3, 7, 5), "latency") for filters in (64, 61))
    assert solve(smaller).cost.latency_cycles <= solve(larger).cost.latency_cycles


def test_a_tile_that_only_just_fits_twice_is_found_for_a_prime_number_of_passes():
    larger, smaller = (on("gemmini", product_layer(rows, 983, 148), "latency") for rows in (2609, 2608))
    carried = cost_under(smaller, solve(larger).mapping.flat)
    assert solve(smaller).cost.latency_cycles <= 1.001 * carried.latency_cycles


@pytest.mark.parametrize("seed", range(3))
def test_other_sizes_never_lose_against_those_that_divide(seed):
    rng, compared = random.Random(seed), 0
    while compared < 25:
        problem = Problem(random_layer(rng, 10), random_accelerator(rng, 4, 3), objective=rng.choice(["energy", "edp"]))
        try:
            dividing = solve(replace(problem, constraints=Constraints(dividing=True)))
        except NoMappingError:
            continue
        assert solve(problem).lower_bound <= problem.value_of(dividing.cost) * (1 + 1e-9)
        compared += 1


@pytest.mark.parametrize(
    ("name", "sizes", "loop"), [("gemm_core", (49, 630, 960), "D"), ("edge_npu", (128, 196, 96), "C")]
)
def test_no_given_tile_beats_the_search_where_a_loop_has_no_divisor_of_two(name, sizes, loop):
    problem = on(name, product_layer(*sizes), "edp")
    for tile in (2, 4, 7):
        ordering = (OrderedLoop(), OrderedLoop(loop, tile), OrderedLoop())
        given = solve(replace(problem, constraints=Constraints(ordering=ordering)))
        assert solve(problem).lower_bound <= 1.001 * problem.value_of(given.cost)
