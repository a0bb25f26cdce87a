"""Only long searches ask for the bound on the outer links, so it is checked by itself and forced into short ones."""

import random
from contextlib import suppress
from dataclasses import replace

import pytest

from tests.oracles.random_cases import random_accelerator, random_layer, random_mapping, with_timing
from tests.search.test_against_enumeration import check_against_enumeration, random_problem
from tests.solving import solve
from zigzag_plus.cost.encoding import Encoding
from zigzag_plus.hardware.reader import load_accelerator
from zigzag_plus.mapping.constraints import Constraints
from zigzag_plus.mapping.mapping import DEFAULT_LINKS
from zigzag_plus.search import branch_and_bound
from zigzag_plus.search.outer_bound import least_outer_energy
from zigzag_plus.search.problem import NoMappingError, Problem
from zigzag_plus.search.solver import cost_under
from zigzag_plus.search.space import new_search
from zigzag_plus.search.workspace import WORKSPACE
from zigzag_plus.workload.entry import layer_from_entry


def bound_and_least_seen(problem, mappings, steps):
    encoding = Encoding(problem.layer, problem.accelerator, DEFAULT_LINKS)
    search = new_search(encoding, problem)
    search["tiling"]["most_steps"], search["visit"] = steps, WORKSPACE.visits
    bound, _ = least_outer_energy(encoding, search)
    WORKSPACE.visits = int(search["visit"])
    outer = search["rules"]["outer"][encoding.model["flows"]["low"]]
    names = {(f.memory.name, f.operand, f.direction) for f, own in zip(encoding.flows, outer, strict=False) if own}
    costs = filter(None, (cost_under(problem, mapping) for mapping in mappings))
    spent = (sum(t.energy_pj for t in cost.traffic if (t.memory, t.operand, t.direction) in names) for cost in costs)
    return bound, min(spent, default=None)


def check_bound(rng):
    """Whether the bound was within 10% of a real mapping."""
    layer, accelerator = random_layer(rng, 9), random_accelerator(rng, 4, 3)
    axes = tuple(axis for axis, _ in accelerator.array.axes)
    shared = rng.randrange(len(accelerator.memories))
    memories = [replace(m, served_dimensions=axes) if at >= shared else m for at, m in enumerate(accelerator.memories)]
    accelerator = replace(accelerator, memories=tuple(memories))
    if rng.random() < 0.3:
        accelerator = with_timing(rng, accelerator)
    mappings = [random_mapping(rng, layer, accelerator) for _ in range(3)]
    for spatial in ((), mappings[0].spatial):
        with suppress(NoMappingError):
            mappings.append(solve(Problem(layer, accelerator, Constraints(spatial), "energy", rough=True)).mapping.flat)
    bound, least = bound_and_least_seen(Problem(layer, accelerator), mappings, rng.choice([1_000, 200_000]))
    assert least is None or bound <= least * (1 + 1e-12)
    return bool(least and bound > 0.9 * least)


# The last seed starts with a strided window that moves in blocks, for which uneven tiles are not the cheapest.
@pytest.mark.parametrize("seed", [0, 1, 2, 1009])
def test_no_mapping_spends_less_above_the_array(seed):
    rng = random.Random(seed)
    assert sum(check_bound(rng) for _ in range(50)) >= 3


def product(*sizes):
    entry = {"operator_type": "Gemm", "equation": "O[d][k]+=I[d][c]*W[c][k]", "loop_dims": ["D", "C", "K"]}
    precision = {"W": 8, "I": 8, "O": 16, "O_final": 8}
    return layer_from_entry(entry | {"loop_sizes": list(sizes), "operand_precision": precision})


def test_the_bound_sees_what_a_small_buffer_costs():
    problem = Problem(product(1024, 1024, 1024), load_accelerator("eyeriss_like")[0], objective="energy")
    bound, spent = bound_and_least_seen(problem, [solve(problem).mapping.flat], 1_000_000)
    each_element_once = 3 * 1024**2 * 8 * (1280 + 80) / 128
    assert 2.5 * each_element_once < bound <= spent


def test_the_least_energy_of_a_very_large_product_is_proved():
    assert solve(Problem(product(4096, 4096, 11008), load_accelerator("eyeriss_like")[0], objective="energy")).gap == 0


@pytest.mark.parametrize("kind", ["open", "mixed", "ordering", "cuts"])
def test_the_search_stays_exact_with_the_bound(kind, monkeypatch):
    monkeypatch.setattr(branch_and_bound, "OUTER_BOUND_AFTER", 0)
    rng, feasible = random.Random(f"outer {kind}"), 0
    while feasible < 8:
        feasible += check_against_enumeration(random_problem(rng, kind, macro=rng.random() < 0.2))
