"""Costs a chain under one tiling, and shares its energy and its time out among its steps."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import fsum
from typing import NamedTuple

from zigzag_plus.cost.actions import Actions, PortAccess, price
from zigzag_plus.cost.cost import Cost, port_cycles, summed
from zigzag_plus.cost.transfers import count_move
from zigzag_plus.hardware.accelerator import Accelerator
from zigzag_plus.network.fusion.footprints import is_online, rescaled_width
from zigzag_plus.network.fusion.layout import Layout, Transfer
from zigzag_plus.network.fusion.pipelining import Station, Task, pipelined_cycles
from zigzag_plus.network.fusion.tiles import Shapes, TileCosts, TiledStep, beside_own_tiles, streamed_tiles
from zigzag_plus.network.fusion.tiling import ranges_of, tile_shapes
from zigzag_plus.network.segments import MappedSegment, Segments, TiledWork
from zigzag_plus.results.records import MemoryFill

# In a longer loop, the short tiles at its ends hold up too little to be followed.
_FEW_ITERATIONS = 32


class Timing(NamedTuple):
    """The tasks from which a segment's time follows."""

    stations: Sequence[Station]
    moves: Sequence[tuple[Transfer, Task]]
    overlaps: bool
    along: Collection[int]
    """The epilogues that run with each tile of their layer, which therefore waits for their loads."""

    def first_load(self, tensor: int) -> float:
        """The cycles of the first transfer into a tensor's buffer."""
        return next((task.first for each, task in self.moves if each.tensor == tensor and _fills(each)), 0.0)

    def cycles(self, ahead: Mapping[int, float]) -> tuple[float, str]:
        """The time and what limits it, if so many cycles of some tensors' first loads have been done `ahead`."""
        loads, stores = ([list[Task]() for _ in self.stations] for _ in range(2))
        apart = 0.0
        for transfer, whole in self.moves:
            done = ahead.get(transfer.tensor) if _fills(transfer) else None
            task = whole.shortened(done) if done else whole
            if self.overlaps and transfer.has_room:
                (loads if transfer.loads else stores)[transfer.step - (transfer.step in self.along)].append(task)
            else:
                apart += task.cycles
        if not self.overlaps:
            return fsum((apart, *(station.work.cycles for station in self.stations))), "array"
        triples = zip(self.stations, loads, stores, strict=True)
        cycles, bottleneck = pipelined_cycles([each._replace(loads=ins, stores=outs) for each, ins, outs in triples])
        return cycles + apart, bottleneck


def _fills(transfer: Transfer) -> bool:
    return transfer.loads and transfer.content == "tiles"


@dataclass(frozen=True)
class FusedSegment:
    """A chain with its tiling, and what each of its steps then costs."""

    layout: Layout
    steps: tuple[MappedSegment, ...]
    energy_pj: float
    latency_cycles: float
    bottleneck: str
    vector_cycles: float
    """How long the vector unit is busy, also while the array hides it."""
    timing: Timing
    doubt: float
    """By how much better mappings could lower the weighted sum."""


def evaluate(layout: Layout, reserved: Mapping[str, int], segments: Segments, tiles: TileCosts) -> FusedSegment | None:
    """None if it does not fit beside the `reserved` bits, which include those of its stored tensors."""
    chain, sizes = layout.chain, segments.schedule.memory_sizes
    held = [{name: reserved.get(name, 0) + room.get(name, 0) for name in (*reserved, *room)} for room in layout.room]
    if any(bits > sizes[name] for each in held for name, bits in each.items()):
        return None
    online = {loop.last - 1: loop for loop in layout.footprints.loops if is_online(chain, loop)}
    tiled: list[TiledStep] = []
    all_shapes = [tuple(tile_shapes(chain, layout.tiling, number).items()) for number in range(len(chain.steps))]
    for number, (step, shapes) in enumerate(zip(chain.costed_steps, all_shapes, strict=True)):
        levels = [layout.levels[access.tensor] for access in step.accesses]
        if not step.problem:
            width = rescaled_width(chain, online[number]) if number in online else 0
            is_epilogue = number in chain.epilogues
            tiled.append(streamed_tiles(segments, step, shapes, levels, is_epilogue=is_epilogue, rescaled_width=width))
        elif shapes and (own := tiles.of_layer(step, shapes, levels, held[number])):
            tiled.append(own)
        else:
            return None
    return _assembled(layout, all_shapes, tiled, held)


def _assembled(
    layout: Layout, shapes: Sequence[Shapes], tiled: Sequence[TiledStep], held: Sequence[Mapping[str, int]]
) -> FusedSegment:
    chain, accelerator = layout.chain, layout.chain.schedule.accelerator
    costs, stations = _steps(layout, shapes, tiled)
    accesses, moves, moving = [list[PortAccess]() for _ in costs], [], [0.0] * len(costs)
    for transfer in layout.transfers():
        counted = list(count_move(accelerator, transfer.move))
        moves.append((transfer, _transfer_task(transfer, counted)))
        accesses[transfer.step] += counted
        moving[transfer.step] += moves[-1][1].cycles
    along = {number for number in chain.epilogues if all(shape.is_last for shape, _ in shapes[number - 1])}
    timing = Timing(stations, moves, layout.tiling.overlaps, along)
    cycles, bottleneck = timing.cycles({})
    mapped = []
    for number, (own, share) in enumerate(zip(tiled, _shares(cycles, stations, moving), strict=True)):
        cost = _with_transfers(accelerator, costs[number], accesses[number]).lasting(share)
        if cost.latency.bandwidth_wait_cycles > share / 2 and (busy := port_cycles(cost.traffic)):
            cost = replace(cost, bottleneck=max(busy, key=busy.__getitem__))
        if accelerator.layer_overhead_cycles and number not in chain.epilogues and (cost.traffic or own.ops):
            cost = cost.with_overhead(accelerator.layer_overhead_cycles)
        cost = _with_fill(accelerator, cost, own, held[number])
        mapped.append(MappedSegment(cost, own.solution, work=TiledWork(own.macs, own.ops, own.problem)))
    streamed = (cost.latency_cycles for cost, own in zip(costs, tiled, strict=True) if not own.solution)
    return FusedSegment(
        layout,
        tuple(mapped),
        fsum(each.cost.energy_pj for each in mapped),
        fsum(each.cost.latency_cycles for each in mapped),
        bottleneck,
        fsum((*streamed, *(own.vector_cycles for own in tiled))) if accelerator.vector_unit else 0.0,
        timing,
        fsum(own.doubt for own in tiled),
    )


def _steps(layout: Layout, shapes: Sequence[Shapes], tiled: Sequence[TiledStep]) -> tuple[list[Cost], list[Station]]:
    """The cost of each step's tiles, and its place in the pipeline. Neither has the transfers yet."""
    chain, accelerator, prints = layout.chain, layout.chain.schedule.accelerator, layout.footprints
    stages = prints.stages if layout.tiling.overlaps else [0] * len(tiled)
    nests = [loop for loop in prints.loops if not chain.is_whole(loop)]
    lengths = (_inner_lengths(layout) if any(stages) else None) or [[]] * len(tiled)
    by_shape, costs, stations = [_tile_costs(accelerator, each) for each in tiled], [], list[Station]()
    for number, (own, parts) in enumerate(zip(tiled, by_shape, strict=True)):
        cost = _with_transfers(accelerator, summed([(part, 1) for part in parts]), (), own.untimed_ops)
        count = sum(count for _, count in own.costs)
        first, last = (parts[end].latency_cycles / own.costs[end][1] for end in (0, -1))
        if is_epilogue := number in chain.epilogues:
            pairs = zip(by_shape[number - 1], shapes[number - 1], strict=True)
            whole = cost.latency_cycles
            cost = _behind(accelerator, [part for part, (shape, _) in pairs if shape.is_last], cost)
            first, last = (each and each * cost.latency_cycles / whole for each in (first, last))
        beside = {"vector_unit": own.vector_cycles} if own.vector_cycles and any(stages) else {}
        task = Task(cost.latency_cycles, first, last, count, port_cycles(cost.traffic) | beside)
        on_vector_unit = any(stages) and not own.solution and not is_epilogue
        nest = next((loop.first for loop in nests if loop.span(number)), None)
        costs.append(cost)
        stations.append(Station(task, (), (), stages[number], on_vector_unit, nest, lengths[number]))
    return costs, stations


def _inner_lengths(layout: Layout) -> list[list[int]] | None:
    """For each step, its tiles along the innermost loop. None if those are alike, or so many that the ends are lost."""
    chain, tiling = layout.chain, layout.tiling
    if not tiling.loops:
        return None
    loop, tile = layout.footprints.loops[-1], tiling.loops[-1].tile
    ranges = [ranges_of(loop, span, tile, recomputes=tiling.recomputes) for span in loop.rank.spans]
    if ranges[0].iterations > _FEW_ITERATIONS:
        return None
    lengths = [[len(each.at(iteration)) for iteration in range(each.iterations)] for each in ranges]
    # An epilogue behind a sum runs in its last tile.
    lengths += [[0] * (ranges[0].iterations - 1) + [1]] * (len(chain.steps) - len(lengths))
    return lengths if any(len(set(own)) > 1 for own in lengths) else None


def _tile_costs(accelerator: Accelerator, tiled: TiledStep) -> list[Cost]:
    """All tiles of each shape. The fixed overhead of a layer is not paid for each."""
    costs = [cost.with_overhead(0.0).repeated(count) for cost, count in tiled.costs]
    for number, returned in enumerate(tiled.read_back):
        if returned:
            cost = _with_transfers(accelerator, costs[number], returned)
            cycles = cost.latency_cycles + _blocking(returned)
            costs[number] = cost.lasting(max(cycles, *port_cycles(cost.traffic).values()))
    return costs


def _behind(accelerator: Accelerator, layer: Sequence[Cost], epilogue: Cost) -> Cost:
    """An epilogue takes only the time by which its reads hold up the tiles in which its `layer` ends its sums."""
    overlaps = {memory.name: memory.overlap for memory in accelerator.memories}
    blocking = sum(
        flow.busy_cycles * (1 - overlaps[flow.memory]) for flow in epilogue.traffic if flow.direction == "tl"
    )
    busiest = max(port_cycles(flow for cost in (*layer, epilogue) for flow in cost.traffic).values())
    return epilogue.lasting(max(busiest - sum(cost.latency_cycles for cost in layer), blocking))


def _with_transfers(accelerator: Accelerator, cost: Cost, accesses: Sequence[PortAccess], ops: int = 0) -> Cost:
    """The cost with the energy of more actions."""
    if not accesses and not ops:
        return cost
    priced = price(accelerator, Actions(accesses, ops))
    return cost.with_energy(priced.traffic, priced.op_pj)


def _transfer_task(transfer: Transfer, accesses: Iterable[PortAccess]) -> Task:
    ports: dict[str, float] = {}
    for access in accesses:
        name = f"{access.memory.name}.{access.port.name}"
        ports[name] = ports.get(name, 0.0) + access.busy_cycles
    cycles = max(ports.values(), default=0.0)
    first, last = (cycles * share for share in transfer.ends)
    return Task(cycles, first, last, transfer.move.transfers, ports, min(_blocking(accesses), cycles))


def _blocking(accesses: Iterable[PortAccess]) -> float:
    return sum(each.busy_cycles * (1 - each.memory.overlap) for each in accesses if each.direction in ("tl", "fl"))


def _shares(cycles: float, stations: Sequence[Station], moving: Sequence[float]) -> list[float]:
    """Each step's part of the segment's time. The array's steps keep theirs, and waits go to those with transfers."""
    left = cycles - fsum(each.work.cycles for each in stations if not each.on_vector_unit)
    beside = fsum(each.work.cycles for each in stations if each.on_vector_unit)
    shown = min(max(left, 0.0) / beside, 1.0) if beside else 0.0
    waiting = max(left - shown * beside, 0.0)
    causes = moving if any(moving) else [each.work.cycles or 1.0 for each in stations]
    return [
        each.work.cycles * (shown if each.on_vector_unit else 1.0) + waiting * cause / fsum(causes)
        for each, cause in zip(stations, causes, strict=True)
    ]


def _with_fill(accelerator: Accelerator, cost: Cost, tiled: TiledStep, held: Mapping[str, int]) -> Cost:
    """Fills each memory with the buffers, and with what the layer's mapping takes beyond its tiles in them."""
    used = Counter(held)
    if tiled.solution and tiled.problem:
        cost = replace(cost, tiles=tiled.solution.cost.tiles)
        mapped = Counter(beside_own_tiles(held, tiled.problem.layer, tiled.problem.top_levels))
        for tile in cost.tiles:
            mapped[tile.memory] += tile.stored_bits
        used |= mapped
    fills = (MemoryFill(memory.name, used[memory.name], memory.size) for memory in accelerator.memories)
    return replace(cost, memory_fill=tuple(fills))
