"""The ways in which a loop or a recurrent cell can hold its weights on chip over its iterations."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

from zigzag_plus.cost.transfers import weight_memories
from zigzag_plus.hardware.accelerator import Memory
from zigzag_plus.network.schedule import Schedule

# Weights that are copied whole take at most these shares of a memory. The rest serves the tiles that pass through it.
_SHARES = (1.0, 0.75, 0.5)


@dataclass(frozen=True, eq=False)
class LoopWeights:
    """Weights that are fetched into a `memory` once, and stay there during these `steps`."""

    steps: range
    memory: str
    room: Mapping[str, int]
    """The bits that each takes of one copy of the memory. That is less than its size if it is spread over them."""


def loop_weights(schedule: Schedule, excluded: Collection[str]) -> Iterator[LoopWeights]:
    """For each run of steps that repeat, a few sets of weights that fit a memory. None has an `excluded` one."""
    accelerator = schedule.accelerator
    positions = groupby(enumerate(schedule.steps), key=lambda pair: (pair[1].node.repeats > 1, pair[1].node.branch))
    for (repeats, _), pairs in positions:
        own = [position for position, _ in pairs]
        steps = range(own[0], own[-1] + 1)
        if not repeats or not (reads := _read_again(schedule, steps, excluded)):
            continue
        for memory in weight_memories(accelerator) or accelerator.levels("I2")[:-1]:
            rooms = [
                dict(room) for room in dict.fromkeys(tuple(room.items()) for room in _packings(schedule, memory, reads))
            ]
            yield from (LoopWeights(steps, memory.name, room) for room in rooms if room)


def _read_again(schedule: Schedule, steps: range, excluded: Collection[str]) -> dict[str, tuple[float, bool]]:
    """How often each weight is read in all, most first, and whether no two layers read one element of it."""
    reads: dict[str, tuple[float, int]] = {}
    barred = set(excluded)
    for step in schedule.steps[steps.start : steps.stop]:
        for access in step.accesses:
            tensor = schedule.tensors[access.tensor]
            is_constant = tensor.role == "weight" or (tensor.role == "input" and step.node.input_kinds[0] == "W")
            if not (step.problem and access.memory_operand == "I2" and is_constant) or tensor.stays_on_top:
                barred.add(access.tensor)
            times, elements = reads.get(access.tensor, (0.0, 0))
            share = access.elements / max(tensor.elements, 1)
            reads[access.tensor] = times + share * step.node.repeats, elements + access.elements
    names = sorted(
        (name for name in reads if name not in barred and reads[name][0] > 1), key=lambda name: -reads[name][0]
    )
    return {name: (reads[name][0], reads[name][1] <= schedule.tensors[name].elements) for name in names}


def _packings(schedule: Schedule, memory: Memory, reads: Mapping[str, tuple[float, bool]]) -> Iterator[dict[str, int]]:
    sizes = {
        name: schedule.sizes[name] for name in sorted(reads, key=lambda name: (-reads[name][0], -schedule.sizes[name]))
    }
    for share in _SHARES:
        left, room = share * memory.size, {}
        for name, size in sizes.items():
            if size <= left:
                room[name], left = size, left - size
        yield room
    total, usable = sum(sizes.values()), memory.size if memory.operands == ("I2",) else memory.size // 2
    if memory.size < total <= usable * schedule.accelerator.copies(memory) and all(
        apart for _, apart in reads.values()
    ):
        yield {name: usable * size // total for name, size in sizes.items()}
