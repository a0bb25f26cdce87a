import random

import pytest

from tests.network import test_against_enumeration as enumerated
from tests.small_networks import random_chip


def timed_chip(rng):
    chip, own = random_chip(rng), random.Random(rng.random())
    for memory in list(chip["memories"].values())[1:]:
        memory["block_transfers"] = own.random() < 0.7
        memory["setup_cycles"] = own.choice([0, 3, 20])
        memory["overlap"] = own.choice([1, 0.5, 0])
    chip["operational_array"]["min_row_cycles"] = own.choice([0, 1.5, 4])
    return chip | {"layer_overhead_cycles": own.choice([0, 30])}


@pytest.mark.parametrize("seed", range(4))
def test_the_plan_is_still_the_best_of_all(seed, monkeypatch):
    monkeypatch.setattr(enumerated, "random_chip", timed_chip)
    enumerated.check(seed)
