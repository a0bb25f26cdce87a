"""The sum from a few lengths is within 1% of that over all, for the shapes that a cost can have."""

from math import ceil
from random import Random
from types import SimpleNamespace

import pytest

from zigzag_plus.llm.interpolation import costed_lengths, weights_of


def estimate(curve, lengths, knees=(), fixed=0.0):
    def cost_at(length):
        cost = curve(length)
        return SimpleNamespace(energy_pj=1.0, latency_cycles=cost, attention_share=1 - fixed / cost)

    costs = costed_lengths(lengths, cost_at, knees)
    weighted = zip(weights_of(list(costs)), costs.values(), strict=True)
    return sum(weight * cost.latency_cycles for weight, cost in weighted), list(costs)


def curves(random, lengths, fixed):
    knee, width, noise = random.choice(lengths), random.choice([8, 14, 32, 64]), [random.random() for _ in range(997)]
    return {
        "spills off the chip": lambda length: fixed + length * (1 if length < knee else 3),
        "fills a window": lambda length: fixed + min(length, knee),
        "pads to the array": lambda length: fixed + width * ceil(length / width),
        "is searched unevenly": lambda length: fixed + length * (1 + 0.05 * noise[length % 997]),
    }


@pytest.mark.parametrize("seed", range(40))
def test_sums_are_within_one_percent(seed):
    random = Random(seed)
    first = random.choice([1, 16, 100, 512, 4096])
    lengths, fixed = range(first, first + random.choice([20, 129, 1025, 2000])), random.choice([10, 300, 10_000])
    for name, curve in curves(random, lengths, fixed).items():
        assert estimate(curve, lengths, fixed=fixed)[0] == pytest.approx(sum(map(curve, lengths)), rel=0.01), name


def test_a_line_takes_three_lengths_and_is_exact():
    total, costed = estimate(lambda length: 10**6 + length, range(100, 5000), fixed=10**6)
    assert (total, len(costed)) == (sum(range(10**6 + 100, 10**6 + 5000)), 3)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_short_range_is_costed_whole(count):
    lengths = range(7, 7 + count)
    assert estimate(lambda length: length**3, lengths) == (sum(length**3 for length in lengths), list(lengths))


def test_a_known_knee_is_costed():
    total, costed = estimate(lambda length: 9000 + min(length, 300), range(1, 999), [300, 5000], fixed=9000)
    assert 300 in costed
    assert total == sum(9000 + min(length, 300) for length in range(1, 999))


def test_all_curves_share_one_ladder():
    lengths = range(1, 2000)
    straight = estimate(lambda length: 10**6 + length, lengths, fixed=10**6)[1]
    assert set(straight) < set(estimate(lambda length: 1 + length**2, lengths)[1])
