"""The time that a segment takes, from what its steps and transfers take of the array, the vector unit and the ports."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Task(NamedTuple):
    """All tiles of a step, or all transfers of a buffer, in cycles."""

    cycles: float
    first: float
    last: float
    """Those of its first and its last tile."""
    ports: Mapping[str, float]
    """How long it keeps each port busy."""
    on_vector_unit: bool = False
    vector_cycles: float = 0.0
    """What a layer takes of the vector unit meanwhile."""
    blocking: float = 0.0
    """The part of a transfer during which nothing can be computed."""


def pipelined_cycles(
    steps: Sequence[Task], loads: Sequence[Sequence[Task]], stores: Sequence[Sequence[Task]]
) -> tuple[float, str]:
    """The time of the busiest resource with one fill and one drain, and that resource's name.

    Each step waits for its `loads`, and is followed by its `stores`.
    """
    moves = [task for tasks in (*loads, *stores) for task in tasks]
    fill = _waiting([step.first for step in steps], [sum(task.first for task in tasks) for tasks in loads])
    last_stores = [sum(task.last for task in tasks) for tasks in stores]
    drain = _waiting([step.last for step in reversed(steps)], last_stores[::-1])
    blocked = sum(task.blocking * (1 - task.first / task.cycles) for task in moves if task.cycles)
    times = {}
    for name, on_vector_unit in (("array", False), ("vector_unit", True)):
        if own := [number for number, step in enumerate(steps) if step.on_vector_unit == on_vector_unit]:
            busy = sum(steps[number].cycles for number in own)
            busy += sum(step.vector_cycles for step in steps) if on_vector_unit else 0.0
            before, behind = (
                sum(step.first for step in steps[: own[0]]),
                sum(step.last for step in steps[own[-1] + 1 :]),
            )
            times[name] = fill + before + busy + blocked + behind + drain
    for port in dict.fromkeys(port for task in (*steps, *moves) for port in task.ports):
        times[port] = sum(task.ports.get(port, 0.0) for task in (*steps, *moves))
        if any(port in task.ports for task in moves):
            # While the last tile is computed, the port has only the stores of the tile before left to do.
            idle = sum(step.last * (1 - step.ports.get(port, 0.0) / step.cycles) for step in steps if step.cycles)
            earlier = (task for tasks in stores for task in tasks if port in task.ports and task.last < task.cycles)
            times[port] += max(idle - sum(task.last for task in earlier), 0.0)
    busiest = max(times, key=times.__getitem__)
    return min(times[busiest], sum(task.cycles for task in (*steps, *moves))), busiest


def _waiting(work: Sequence[float], transfers: Sequence[float]) -> float:
    """How long steps in a row wait in all, if each needs its own transfer and those follow one another."""
    arrived = done = waited = 0.0
    for cycles, transfer in zip(work, transfers, strict=True):
        arrived += transfer
        waited += max(arrived - done, 0.0)
        done = max(done, arrived) + cycles
    return waited
