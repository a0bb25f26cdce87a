"""On tiny chains, no cut into segments and no tiling beats the plan. `FUSION_SEEDS=60` tries more of them."""

import os
import random

import pytest

from tests.oracles.fusable_graphs import chip
from tests.oracles.tilings import least_total, run_with_schedule, tiny_chain

# These have few tilings, and cover the three kinds of chain under both objectives.
SEEDS = range(int(os.environ["FUSION_SEEDS"])) if "FUSION_SEEDS" in os.environ else (1, 11, 14, 21, 22)


@pytest.mark.parametrize("seed", SEEDS)
def test_enumeration_finds_nothing_better(seed):
    rng, objective = random.Random(seed), ("energy", "latency")[seed // 3 % 2]
    size, lanes, width = rng.choice([24, 32, 48]), rng.choice([0, 4]), rng.choice([8, 32])
    accelerator = chip(size, vector_lanes=lanes, dram_bits=width, registers=rng.random() < 0.5)
    options = {"objective": objective, "prefetch": False, "jobs": 1, "precision": "W=8,I=8,O=16,O_final=8"}
    result, schedule = run_with_schedule(tiny_chain(seed), accelerator, **options)
    least, tilings = least_total(schedule, objective)
    assert tilings > 100
    found = result.totals.energy_pj if objective == "energy" else result.totals.latency_cycles
    assert result.search.lower_bound <= found <= least * (1 + 1e-9)
