"""The least energy that the tensors which cannot all be on chip must cost, for when not all placements are listed."""

from collections.abc import Iterable, Sequence

from zigzag_plus.network.residency.homes import Choices, haul, least_bits
from zigzag_plus.network.routes import Home
from zigzag_plus.network.schedule import Schedule, Step, Use
from zigzag_plus.network.streaming import Stream, stream_cost


def least_eviction_energy(schedule: Schedule, choices: Choices, shares: Sequence[float]) -> float:
    """In pJ, over what the steps cost with every tensor in its nearest home. Each step counts by its share.

    The weights are one fractional knapsack, and so are the activations alive at each step. What one knapsack charges
    for a tensor is taken off its price, so that their sum is still a bound.
    """
    prices = dict.fromkeys(choices, 0.0)
    for step, share in zip(schedule.steps, shares, strict=True):
        for use in step.uses:
            if use.tensor in choices:
                prices[use.tensor] += share * _energy_on_top(schedule, step, use, choices[use.tensor][0])
    crowds = [[name for name in choices if schedule.tensors[name].role == "weight"]]
    for step in schedule.steps:
        in_place = {written for written, _ in step.overwrites}
        crowds.append([name for name in step.alive if name in choices and name not in in_place])
    crowds.sort(key=lambda crowd: -sum(schedule.sizes[name] for name in crowd))
    return sum(_charge(schedule, crowd, _room(schedule, choices, crowd), prices) for crowd in crowds)


def _energy_on_top(schedule: Schedule, step: Step, use: Use, nearest: Home) -> float:
    if step.problem:
        return haul(schedule.accelerator, use, least_bits(step.problem, use), nearest, None).energy_pj
    near, far = (Stream(use.operand, use.elements, use.bits, home) for home in (nearest, None))
    costs = [stream_cost(schedule.accelerator, 0, [stream]).energy_pj for stream in (near, far)]
    return max(costs[1] - costs[0], 0.0)


def _room(schedule: Schedule, choices: Choices, crowd: Iterable[str]) -> int:
    homes = {home for name in crowd for home in choices[name]}
    return sum(memory.size for memory in schedule.accelerator.memories if memory.name in homes)


def _charge(schedule: Schedule, crowd: Sequence[str], room: int, prices: dict[str, float]) -> float:
    """Every bit on chip pays a rent: the price per bit of the best tensor that finds no room. Lowers `prices`."""
    sizes = {name: schedule.sizes[name] for name in crowd if schedule.sizes[name]}
    left = room
    for name in sorted(sizes, key=lambda name: -prices[name] / sizes[name]):
        if (left := left - sizes[name]) < 0:
            rent = prices[name] / sizes[name]
            paid = {name: min(prices[name], rent * size) for name, size in sizes.items()}
            prices.update({name: prices[name] - paid[name] for name in paid})
            return max(sum(paid.values()) - rent * room, 0.0)
    return 0.0
