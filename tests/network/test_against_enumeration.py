import random

import pytest

from tests.oracles.placements import all_totals, replay
from tests.small_networks import UNFUSED, random_chip, random_network, run_and_see
from zigzag_plus.network.placement import trellis

VALUES = {"energy": lambda e, _: e, "latency": lambda _, t: t, "edp": lambda e, t: e * t}


def check(seed, *, branching=False, keep_weights=False, exact=True, leaked_pj=0):
    rng = random.Random(seed)
    chip, workload = random_chip(rng), random_network(rng, 3 if keep_weights else 5, branching=branching)
    chip |= {"clock_mhz": 1000, "leakage_mw": leaked_pj}
    roles = ("activation", "weight") if keep_weights else ("activation",)
    movable = [name for name, tensor in workload.tensors.items() if tensor.role in roles]
    totals = None
    for objective, value in VALUES.items():
        options = {"objective": objective, "keep_weights": keep_weights, "jobs": 1}
        result, seen = run_and_see(workload, chip, **options, **UNFUSED)
        totals = totals or all_totals(workload, seen.accelerator, seen.problems, movable)
        best = min(value(energy + leaked_pj * latency, latency) for energy, latency in totals)
        found = value(result.totals.total_energy_pj, result.totals.latency_cycles)
        replay(workload, result)
        assert result.search.lower_bound <= best * (1 + 1e-9) <= found * (1 + 2e-9), objective
        if exact:
            assert found == pytest.approx(best, rel=1e-9), objective
            # The worst path may be another in each figure, which no single blend sees.
            assert result.search.gap < 1e-6 or (branching and objective == "edp"), objective
        fused, _ = run_and_see(workload, chip, **options)
        assert fused.search.lower_bound <= best * (1 + 1e-9), objective
        assert value(fused.totals.total_energy_pj, fused.totals.latency_cycles) <= found * (1 + 1e-9), objective


@pytest.mark.parametrize("seed", range(12))
def test_the_plan_is_the_best_of_all_placements_and_mappings(seed):
    check(seed)


@pytest.mark.parametrize("seed", range(100, 106))
def test_with_branches(seed):
    check(seed, branching=True)


@pytest.mark.parametrize("seed", range(200, 206))
def test_with_weights_that_may_stay(seed):
    check(seed, keep_weights=True)


@pytest.mark.parametrize("seed", range(300, 306))
def test_with_leakage(seed):
    check(seed, leaked_pj=[3, 100][seed % 2])


@pytest.mark.parametrize("seed", range(4))
def test_a_thinned_trellis_still_gives_a_true_plan_and_bound(seed, monkeypatch):
    monkeypatch.setattr(trellis, "MOST_WIDTH", 2)
    check(seed, exact=False)
