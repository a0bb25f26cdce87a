"""The least energy times latency that lower bounds on blends of the two leave possible."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple


class Limit(NamedTuple):
    """No plan has `energy * pJ + latency * cycles` below `bound`."""

    energy: float
    latency: float
    bound: float


def least_product(limits: Sequence[Limit]) -> tuple[float, tuple[int, int]]:
    """It lies at a corner of the region that is left, where the two limits with these numbers meet.

    One limit must be on the energy alone, and one on the latency.
    """
    corners = []
    for (first, one), (second, other) in combinations(enumerate(limits), 2):
        if determinant := one.energy * other.latency - other.energy * one.latency:
            energy = (one.bound * other.latency - other.bound * one.latency) / determinant
            latency = (one.energy * other.bound - other.energy * one.bound) / determinant
            if all(limit.energy * energy + limit.latency * latency >= limit.bound * (1 - 1e-7) for limit in limits):
                corners.append((max(energy * latency, 0.0), (first, second)))
    return min(corners, default=(0.0, (0, 1)))
