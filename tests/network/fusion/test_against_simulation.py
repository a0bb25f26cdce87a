"""A segment's latency is within 5% of a simulation of its tiles and transfers as events."""

import pytest

from tests.oracles.fused_cases import QUICK_PINS, features, pinned, searched, seeds
from tests.oracles.tiled_simulation import Task, finish_time, simulate

FEATURES = {
    *("overlap", "no overlap", "stages", "prefetch", "epilogue", "streamed", "weights per tile", "lines further out"),
    *("sums", "sums in some layers", "online softmax", "skipped tiles", "recomputed halos"),
    *("overhead", "setup", "blocking transfers"),
}
# Sums that are read back, a short last tile, stages around short tiles, and a port that loads and streams at once.
HARD_PINS = (6, 22, 78, 97)
# Their busiest resource changes along the way, which docs/reference/segment-formulas.md gives as a limit.
UNEVEN_PINS = (277, 315)


def check(case):
    for segment, cycles in zip(case.result.segments, simulate(case), strict=True):
        assert segment.latency_cycles == pytest.approx(cycles, rel=0.05), segment.layers


@pytest.mark.parametrize("seed", seeds([1, 5, 9, 17]))
def test_a_searched_schedule_takes_its_time(seed):
    check(searched(seed))


@pytest.mark.parametrize("seed", seeds([*QUICK_PINS, *HARD_PINS]))
def test_a_pinned_schedule_takes_its_time(seed):
    check(pinned(seed))


@pytest.mark.xfail(reason="the work between a segment's ends is taken to be spread evenly", raises=AssertionError)
@pytest.mark.parametrize("seed", UNEVEN_PINS)
def test_an_uneven_schedule_takes_its_time(seed):
    check(pinned(seed))


def test_the_pins_have_every_feature():
    assert not FEATURES.difference(*(features(pinned(seed)) for seed in QUICK_PINS))


def test_tasks_share_a_port_and_wait_for_one_another():
    tile, load = Task(10, {"port": 5}, (0, 0, 0)), Task(10, {"port": 10}, (0, 1, -2))
    # The load has half of the port for 10 cycles, and all of it for 5.
    assert finish_time([tile, load, Task(3, {}, (0, 1, 0), [tile, load])]) == pytest.approx(18)
