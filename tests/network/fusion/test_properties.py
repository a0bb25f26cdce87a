"""What must hold for every schedule, on seeded models and chips. `FUSION_SEEDS=200` tries more of them."""

import json
import os
import random

import pytest
import yaml

import zigzag_plus
from tests.oracles.fusable_graphs import any_chip, any_model
from zigzag_plus.report.run_files import mapping_yaml

SEEDS = range(int(os.environ.get("FUSION_FIRST_SEED", "0")), int(os.environ.get("FUSION_SEEDS", "10")))
VALUES = {"energy": lambda e, _: e, "latency": lambda _, t: t, "edp": lambda e, t: e * t}


def figures(result):
    return result.totals.total_energy_pj or result.totals.energy_pj, result.totals.latency_cycles


def case(seed):
    rng, chip = random.Random(seed), any_chip(seed)
    if rng.random() < 0.3:
        chip["memories"]["dram"] |= {"setup_cycles": rng.choice([0, 8]), "overlap": rng.choice([0, 0.5, 1])}
        chip |= {"layer_overhead_cycles": rng.choice([0, 20]), "clock_mhz": 1000, "leakage_mw": rng.choice([0, 20])}
    options = {"objective": rng.choice(list(VALUES)), "keep_weights": rng.random() < 0.15, "jobs": 1}
    return any_model(seed), chip, options | {"precision": rng.choice([None, "W=4,I=8,O=24"])}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_schedule_is_no_worse_than_unfused_above_its_floor_and_reproduced(seed, tmp_path):
    model, chip, options = case(seed)
    value = VALUES[options["objective"]]
    result = zigzag_plus.run(model, chip, **options)
    for without in ({"fusion": False}, {"prefetch": False}):
        other = zigzag_plus.run(model, chip, **options | without)
        assert value(*figures(result)) <= value(*figures(other)) * (1 + 1e-9), without

    floor, totals, plan = result.floor, result.totals, result.memory_plan
    assert floor.energy_pj <= totals.energy_pj * (1 + 1e-9)
    assert floor.latency_cycles <= totals.latency_cycles
    assert floor.dram_traffic_bytes <= plan.dram_traffic_bytes * (1 + 1e-9)
    assert result.search.lower_bound <= value(*figures(result)) * (1 + 1e-9)
    assert all(max(fill.used_bytes) <= fill.size_bytes for fill in plan.fill)
    assert [name for segment in result.segments for name in segment.layers] == [each.name for each in result.costed]
    for segment in result.segments:
        assert all(load.busy_cycles <= segment.latency_cycles * (1 + 1e-6) for load in segment.resources), segment

    (tmp_path / "result.json").write_text(json.dumps(result.to_dict()))
    assert zigzag_plus.Result.load(tmp_path) == result
    again = zigzag_plus.run(model, chip, yaml.safe_load(mapping_yaml(result)), **options)
    assert figures(again) == pytest.approx(figures(result), rel=1e-9)
    assert again.memory_plan.dram_traffic_bytes == pytest.approx(plan.dram_traffic_bytes, rel=1e-9)
    assert again.diagnostics == result.diagnostics


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_the_bound_with_prefetching_holds_for_the_plans_of_other_objectives(seed):
    model, chip, options = case(seed)
    results = {
        objective: zigzag_plus.run(model, chip, **options | {"objective": objective, "fusion": False})
        for objective in VALUES
    }
    for objective, value in VALUES.items():
        least = min(value(*figures(result)) for result in results.values())
        assert results[objective].search.lower_bound <= least * (1 + 1e-9), objective
