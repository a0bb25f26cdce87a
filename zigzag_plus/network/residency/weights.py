"""The sets of weights that are tried for staying on chip for good."""

from collections.abc import Mapping
from itertools import product
from math import prod

from zigzag_plus.network.residency.homes import Choices
from zigzag_plus.network.routes import Home
from zigzag_plus.network.schedule import Schedule

MOST_PLACEMENTS = 64
# Of each memory: what is left serves the tiles of the other weights, and any activations that it holds.
SHARES = (1.0, 0.97, 0.9, 0.75, 0.5, 0.25, 0.0)


def weight_placements(
    schedule: Schedule, choices: Choices, gains: Mapping[tuple[str, Home], float]
) -> tuple[list[dict[str, Home]], bool]:
    """All placements if they are few, else those that fill shares of the memories; and whether they are all."""
    weights = {name: homes for name, homes in choices.items() if schedule.tensors[name].role == "weight"}
    if prod(map(len, weights.values())) <= MOST_PLACEMENTS:
        return [dict(zip(weights, homes, strict=True)) for homes in product(*weights.values())], True

    def rank(name: str) -> tuple[bool, float, int]:
        size = schedule.sizes[name]
        # Rounded, so that of the weights that are read equally often the largest are packed first.
        return None in weights[name], -float(f"{gains[name, weights[name][0]] / max(size, 1):.2g}"), -size

    placements: list[dict[str, Home]] = []
    for share in SHARES:
        room = {memory.name: share * memory.size for memory in schedule.accelerator.memories}
        placement: dict[str, Home] = {}
        for name in sorted(weights, key=rank):
            fitting = (home for home in weights[name] if home and schedule.sizes[name] <= room[home])
            if home := placement.setdefault(name, next(fitting, weights[name][-1])):
                room[home] -= schedule.sizes[name]
        if placement not in placements:
            placements.append(placement)
    return placements, False
