"""Loads the weights of later layers while the top memory's port is idle, into room that is free until they are used.

What has been loaded ahead is a level in a bucket: idle time fills it up to the free room, and a layer that would wait
for its weights draws from it. A second pass, backwards, then starts each load as late as it can.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from zigzag_plus.cost.cost import Cost, port_cycles
from zigzag_plus.cost.transfers import weight_memories
from zigzag_plus.hardware.accelerator import Accelerator, Memory
from zigzag_plus.mapping.mapping import FlatMapping
from zigzag_plus.network.plan import Fused, Placement, Prefetch
from zigzag_plus.network.schedule import Schedule
from zigzag_plus.network.segments import MappedSegment
from zigzag_plus.search.problem import Problem

# Gives a layer another mapping to consider, and tells which of two outcomes, as pJ and cycles, is the better.
Remapping = tuple[Callable[[Problem, MappedSegment], MappedSegment | None], Callable[[float, float], float]]
_ROUNDING = 1e-9
# As shares of a layer's latency: the least gain from a prefetch and from another mapping, and a wait that is slight.
_WORTH_LOADING, _WORTH_REMAPPING, _SLIGHT_WAIT = 1e-4, 1e-3, 0.05


class Route(NamedTuple):
    """The way of prefetched weights: from the top memory into the one below it."""

    memory: Memory
    cycles_per_bit: dict[str, float]
    """By port."""
    overlap: float

    @property
    def gain_per_bit(self) -> float:
        return self.overlap * max(self.cycles_per_bit.values())


def route_of(accelerator: Accelerator) -> Route | None:
    """None if the chip has no memory for weights ahead of their use, or cannot load while it computes."""
    top = accelerator.levels("I2")[-1]
    if not (memories := weight_memories(accelerator)) or not top.overlap:
        return None
    ends = ((top, top.port_for("I2", "tl")), (memories[-1], memories[-1].port_for("I2", "fh")))
    return Route(
        memories[-1], {f"{memory.name}.{port.name}": 1 / port.bandwidth_max for memory, port in ends}, top.overlap
    )


class _Demand(NamedTuple):
    """What a layer can gain."""

    bits: float
    """More of its weights would save no time."""
    own_room: float
    """The part of the memory that it has for its weights anyway."""


def with_prefetches(
    schedule: Schedule, placement: Placement, route: Route, remapping: Remapping | None = None
) -> Placement:
    """The placement with the time that prefetching saves. A `remapping` lets single layers change their mappings."""
    bucket, held = _Bucket(schedule, placement, route), placement.held_bits(schedule, placement.on_chip)
    spare, branch = list[tuple[range, float]](), 0
    for segment in placement.segments():
        node = schedule.steps[segment.start].node
        takes_part = node.repeats == 1 and node.kind != "unsupported"
        bucket.level, branch = bucket.level if takes_part and node.branch == branch else 0.0, node.branch
        if remapping and bucket.level and segment.start not in placement.fused:
            bucket.remap(segment.start, held[segment.start], remapping)
        spare.append((segment, bucket.run(segment, held) if takes_part else 0.0))
    prefetches, wanted = dict[int, Prefetch](), 0.0
    for segment, idle in reversed(spare):
        loaded, room = min(wanted, idle), wanted + bucket.beyond.get(segment.start, 0.0)
        wanted = wanted - loaded if wanted - loaded > _ROUNDING * wanted else 0.0
        for position in segment:
            bits = bucket.used.get(position, 0.0)
            own = Prefetch(bits, bits * route.gain_per_bit, loaded * (position == segment.start), room)
            prefetches |= {position: own} if any(own) else {}
            wanted += bits
    return replace(placement, prefetches=prefetches).with_costs(schedule, bucket.mapped)


class _Bucket:
    """The forward pass. `level` is the most bits that can have been loaded ahead by now."""

    def __init__(self, schedule: Schedule, placement: Placement, route: Route) -> None:
        self._schedule, self._placement, self._route = schedule, placement, route
        self.level, self.mapped = 0.0, list(placement.mapped)
        self.used: dict[int, float] = {}
        """By step, the bits that it has drawn."""
        self.beyond: dict[int, float] = {}
        """By segment, those for which it has no room of its own."""

    def run(self, segment: range, held: Sequence[dict[str, int]]) -> float:
        """Lets a segment draw and refill, and returns what its idle time could load."""
        route, mapped, drawn = self._route, self.mapped, 0.0
        free = all_free = min(_free_bits(route, mapped[position].cost, held[position]) for position in segment)
        costs = [mapped[position].cost for position in segment]
        loads = port_cycles(flow for cost in costs for flow in cost.traffic)
        others = max((busy for port, busy in loads.items() if port not in route.cycles_per_bit), default=0.0)
        most = (sum(cost.latency_cycles - cost.latency.overhead_cycles for cost in costs) - others) / route.gain_per_bit
        for position in segment:
            demand = self._demand(segment, position, mapped[position]) if self.level else None
            if demand and (bits := min(self.level, demand.bits, demand.own_room + free, most - drawn)) > 0:
                self.used[position], self.level, drawn = bits, self.level - bits, drawn + bits
                free -= max(bits - demand.own_room, 0.0)
                mapped[position] = replace(
                    mapped[position], cost=_sooner(mapped[position].cost, bits * route.gain_per_bit)
                )
        self.beyond[segment.start] = all_free - free
        idle = _idle_bits(route, [mapped[position].cost for position in segment], drawn)
        self.level = min(self.level + idle, free)
        return idle

    def remap(self, position: int, held: dict[str, int], remapping: Remapping) -> None:
        """Gives a single layer its other mapping, if that does better with what has been loaded."""
        (other_for, value), own, problem = remapping, self.mapped[position], self._placement.problem_at(position)
        segment = range(position, position + 1)
        if problem is None or not self._demand(segment, position, own) or (other := other_for(problem, own)) is None:
            return

        def outcome(mapped: MappedSegment) -> float:
            demand, cost = self._demand(segment, position, mapped), mapped.cost
            bits = (
                min(self.level, demand.bits, demand.own_room + _free_bits(self._route, cost, held)) if demand else 0.0
            )
            return value(cost.energy_pj, cost.latency_cycles - bits * self._route.gain_per_bit)

        if outcome(other) < outcome(own) * (1 - _WORTH_REMAPPING):
            self.mapped[position] = other

    def _demand(self, segment: range, position: int, mapped: MappedSegment) -> _Demand | None:
        """In a fused segment, only a layer's first tile gains."""
        placement, memory = self._placement, self._route.memory.name
        access = next((each for each in placement.steps[position].accesses if each.memory_operand == "I2"), None)
        problem, fused = placement.problem_at(position), placement.fused.get(segment.start)
        if not (problem and access and mapped.solution and self._schedule.is_weight(access.tensor)):
            return None
        if access.tensor in placement.on_chip or self._schedule.tensors[access.tensor].is_routed:
            return None
        einsum, own = problem.layer.einsum, mapped.solution.cost
        if fused and access.operand in dict(problem.top_levels):
            wait = min(self._exposed_load(fused, segment, position), mapped.cost.latency.bandwidth_wait_cycles)
        elif fused and fused.segment.bottleneck == "vector_unit":
            return None
        else:
            unhindered = _latency_with_weights_there(problem, mapped.solution.mapping.flat, access.operand, memory)
            wait = min(own.latency_cycles - unhindered, _waits(mapped.cost))
        if wait <= _WORTH_LOADING * own.latency_cycles:
            return None
        stored = sum(each.stored_bits for each in own.tiles if (each.memory, each.operand) == (memory, access.operand))
        whole = einsum.elements(einsum.operand(access.operand)) * access.bits
        return _Demand(
            min(wait / max(self._route.cycles_per_bit.values()), whole), stored if position == segment.start else 0.0
        )

    def _exposed_load(self, fused: Fused, segment: range, position: int) -> float:
        """What a segment gains if a layer's first weights are in their buffer, beyond the gains of those before it."""
        chain, timing = fused.segment.layout.chain, fused.segment.timing
        weights = {
            at: chain.numbers[access.tensor]
            for at, step in zip(segment, chain.costed_steps, strict=True)
            for access in step.accesses
            if access.memory_operand == "I2"
        }
        per_bit, own = max(self._route.cycles_per_bit.values()), weights[position]
        ahead = {
            tensor: min(self.used[at] * per_bit, timing.first_load(tensor))
            for at, tensor in weights.items()
            if at in self.used
        }
        return timing.cycles(ahead)[0] - timing.cycles(ahead | {own: timing.first_load(own)})[0]


def _sooner(cost: Cost, cycles: float) -> Cost:
    """A layer that hardly waits any more is limited by the array."""
    cost = cost.lasting(cost.latency_cycles - cycles)
    return replace(cost, bottleneck="array") if _waits(cost) <= _SLIGHT_WAIT * cost.latency_cycles else cost


def _waits(cost: Cost) -> float:
    return cost.latency.bandwidth_wait_cycles + cost.latency.first_load_cycles + cost.latency.stall_cycles


def _free_bits(route: Route, cost: Cost, held: dict[str, int]) -> float:
    """What a step leaves of the memory. A tile that it double-buffers needs its second copy."""
    name = route.memory.name
    used = max([held.get(name, 0), *(fill.used_bits for fill in cost.memory_fill if fill.memory == name)])
    tops = {tile.operand: tile for tile in cost.tiles}
    if not route.memory.force_double_buffering:
        used += sum(
            tile.stored_bits
            for tile in cost.tiles
            if tile.memory == name and tile.double_buffered and tile is not tops[tile.operand]
        )
    return max(route.memory.size - used, 0)


def _idle_bits(route: Route, costs: Sequence[Cost], prefetched: float) -> float:
    """What the ports can load besides a segment's own traffic, of which some has come earlier."""
    cycles = sum(cost.latency_cycles for cost in costs)
    busy = port_cycles(flow for cost in costs for flow in cost.traffic)
    return max(
        min((cycles - busy.get(port, 0.0)) / each for port, each in route.cycles_per_bit.items()) + prefetched, 0
    )


@lru_cache(4096)
def _latency_with_weights_there(problem: Problem, mapping: FlatMapping, operand: str, memory: str) -> float:
    """A layer's latency if all its weights were in the memory below their top, and took only their tile's room."""
    from zigzag_plus.search.solver import cost_of  # imports Numba

    cuts = tuple((name, (*own[:-2], own[-1]) if name == operand else own) for name, own in mapping.cuts)
    layer, tiles, reserved = problem.layer, cost_of(problem, mapping).tiles, dict(problem.reserved_bits)
    whole = layer.einsum.elements(layer.einsum.operand(operand)) * getattr(layer.precision, operand)
    tile = sum(each.stored_bits for each in tiles if (each.memory, each.operand) == (memory, operand))
    reserved[memory] = reserved.get(memory, 0) - max(whole - tile, 0)
    there = replace(problem, top_levels=(*problem.top_levels, (operand, memory)), reserved_bits=tuple(reserved.items()))
    return cost_of(there, mapping._replace(cuts=cuts)).latency_cycles
