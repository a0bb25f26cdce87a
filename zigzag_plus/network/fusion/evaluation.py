"""Costs a chain under one tiling, and shares its energy and its time out among its steps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import fsum

from zigzag_plus.cost.actions import Actions, PortAccess, price
from zigzag_plus.cost.cost import Cost, port_cycles, summed
from zigzag_plus.cost.transfers import count_move
from zigzag_plus.hardware.accelerator import Accelerator
from zigzag_plus.network.fusion.footprints import is_online, rescaled_width
from zigzag_plus.network.fusion.layout import Layout, Transfer
from zigzag_plus.network.fusion.pipelining import Task, pipelined_cycles
from zigzag_plus.network.fusion.tiles import Shapes, TileCosts, TiledStep, streamed_tiles
from zigzag_plus.network.fusion.tiling import tile_shapes
from zigzag_plus.network.segments import MappedSegment, Segments, TiledWork
from zigzag_plus.results.records import MemoryFill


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
    first_loads: tuple[tuple[int, float], ...]
    """For each tensor that moves into a buffer, the cycles of its first transfer."""
    doubt: float
    """By how much better mappings could lower the weighted sum."""


def evaluate(layout: Layout, reserved: Mapping[str, int], segments: Segments, tiles: TileCosts) -> FusedSegment | None:
    """None if it does not fit beside the `reserved` bits, which include those of its stored tensors."""
    chain, accelerator = layout.chain, segments.schedule.accelerator
    sizes = {memory.name: memory.size for memory in accelerator.memories}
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
    by_shape = [_tile_costs(accelerator, each) for each in tiled]
    costs = [
        _with_transfers(accelerator, summed([(cost, 1) for cost in own]), (), each.untimed_ops)
        for own, each in zip(by_shape, tiled, strict=True)
    ]
    for number in chain.epilogues:
        ending = [
            cost for cost, (shape, _) in zip(by_shape[number - 1], shapes[number - 1], strict=True) if shape.is_last
        ]
        costs[number] = _behind(accelerator, ending, costs[number])
    has_stages = layout.tiling.overlaps and any(layout.footprints.stages)
    overhead, tasks = accelerator.layer_overhead_cycles, []
    for number, (cost, own) in enumerate(zip(costs, tiled, strict=True)):
        is_epilogue = number in chain.epilogues
        first, last = (
            0.0 if is_epilogue else by_shape[number][end].latency_cycles / own.costs[end][1] for end in (0, -1)
        )
        on_vector_unit = has_stages and not own.solution and not is_epilogue
        tasks.append(
            Task(cost.latency_cycles, first, last, port_cycles(cost.traffic), on_vector_unit, own.vector_cycles)
        )
    loads, stores = ([list[Task]() for _ in tasks] for _ in range(2))
    accesses, first_loads = [list[PortAccess]() for _ in tasks], []
    for transfer in layout.transfers():
        counted = list(count_move(accelerator, transfer.move))
        task = _transfer_task(transfer, counted)
        (loads if transfer.loads else stores)[transfer.step].append(task)
        accesses[transfer.step] += counted
        first_loads += [(transfer.tensor, task.first)] if transfer.loads else []
    moving = [sum(task.cycles for task in (*before, *behind)) for before, behind in zip(loads, stores, strict=True)]
    cycles, bottleneck = pipelined_cycles(tasks, loads, stores)
    if not layout.tiling.overlaps:
        cycles = fsum((*moving, *(task.cycles for task in tasks)))
    mapped = []
    for number, (cost, share) in enumerate(zip(costs, _shares(cycles, tasks, moving), strict=True)):
        own = tiled[number]
        cost = _with_transfers(accelerator, cost, accesses[number]).lasting(share)
        if cost.latency.bandwidth_wait_cycles > share / 2 and (busy := port_cycles(cost.traffic)):
            cost = replace(cost, bottleneck=max(busy, key=busy.__getitem__))
        if overhead and number not in chain.epilogues and (cost.traffic or own.ops):
            cost = cost.with_overhead(overhead)
        cost = _with_fill(accelerator, cost, own, held[number], layout, number)
        mapped.append(MappedSegment(cost, own.solution, work=TiledWork(own.macs, own.ops, own.problem)))
    streamed = (task.cycles for task, own in zip(tasks, tiled, strict=True) if not own.solution)
    return FusedSegment(
        layout,
        tuple(mapped),
        fsum(each.cost.energy_pj for each in mapped),
        fsum(each.cost.latency_cycles for each in mapped),
        bottleneck,
        fsum((*streamed, *(own.vector_cycles for own in tiled))) if accelerator.vector_unit else 0.0,
        tuple(first_loads),
        fsum(own.doubt for own in tiled),
    )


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
    each = cycles / transfer.move.transfers
    return Task(cycles, each, each, ports, blocking=min(_blocking(accesses), cycles))


def _blocking(accesses: Iterable[PortAccess]) -> float:
    return sum(each.busy_cycles * (1 - each.memory.overlap) for each in accesses if each.direction in ("tl", "fl"))


def _shares(cycles: float, tasks: Sequence[Task], moving: Sequence[float]) -> list[float]:
    """Each step's part of the segment's time. The array's steps keep theirs, and waits go to those with transfers."""
    left = cycles - fsum(task.cycles for task in tasks if not task.on_vector_unit)
    beside = fsum(task.cycles for task in tasks if task.on_vector_unit)
    shown = min(max(left, 0.0) / beside, 1.0) if beside else 0.0
    waiting = max(left - shown * beside, 0.0)
    causes = moving if any(moving) else [task.cycles or 1.0 for task in tasks]
    return [
        task.cycles * (shown if task.on_vector_unit else 1.0) + waiting * cause / fsum(causes)
        for task, cause in zip(tasks, causes, strict=True)
    ]


def _with_fill(
    accelerator: Accelerator, cost: Cost, tiled: TiledStep, held: Mapping[str, int], layout: Layout, number: int
) -> Cost:
    """Fills each memory with the buffers, and with what the layer's mapping takes beyond its tiles in them."""
    used = dict(held)
    if tiled.solution:
        cost = replace(cost, tiles=tiled.solution.cost.tiles)
        step = layout.chain.costed_steps[number]
        levels = {access.operand: layout.levels[access.tensor] for access in step.accesses}
        widths = {access.operand: access.bits for access in step.accesses}
        widths["O"] *= layout.footprints.sums.get(layout.chain.numbers[step.accesses[0].tensor], 1.0)
        for tile in cost.tiles:
            counted = round(tile.elements * widths[tile.operand]) if levels[tile.operand] == tile.memory else 0
            used[tile.memory] = used.get(tile.memory, 0) + max(tile.stored_bits - counted, 0)
    fills = (MemoryFill(memory.name, used.get(memory.name, 0), memory.size) for memory in accelerator.memories)
    return replace(cost, memory_fill=tuple(fills))
