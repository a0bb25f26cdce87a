"""Simulates a reported schedule as events: tiles on the array and the vector unit, and transfers on the ports.

A task starts when those that it waits for have ended. While it runs, it takes a share of some ports. Where they do not
suffice for all, some tasks slow down.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import accumulate, islice, pairwise

from tests.oracles.tile_costs import TileCosts, passed
from tests.oracles.tile_order import SegmentRun
from tests.oracles.tiled_layers import Network

_TINY = 1e-9
_MOST_ROUNDS = 30
_UNITS = ("first unit", "second unit")
# The place of a prefetch, which takes only what a port has left.
_IDLE = (float("inf"),)


@dataclass(eq=False)
class Task:
    cycles: float
    busy: dict
    order: tuple
    """Its place in the program."""
    waits_for: list = field(default_factory=list)


def finish_time(tasks):
    """When the last task ends."""
    followers, waiting = defaultdict(list), {task: len(set(task.waits_for)) for task in tasks}
    for task in tasks:
        for earlier in set(task.waits_for):
            followers[earlier].append(task)
    # A transfer is as urgent as the first task that waits for it.
    deadlines = {}
    for task in sorted(tasks, key=lambda task: task.order, reverse=True):
        wanted = (deadlines.get(each, each.order) for each in followers[task])
        deadlines[task] = task.order if task.order[-1] == 0 else min(wanted, default=_IDLE)
    now, left = 0.0, {task: task.cycles for task in tasks if not waiting[task]}
    while left:
        speeds = _speeds(left, deadlines)
        step = min(left[task] / speed for task, speed in speeds.items() if speed > _TINY)
        now += step
        for task, speed in speeds.items():
            left[task] -= step * speed
            if left[task] <= _TINY:
                del left[task], waiting[task]
                for follower in followers[task]:
                    waiting[follower] -= 1
                    if not waiting[follower]:
                        left[follower] = follower.cycles
    assert not waiting, "the tasks wait for one another: a buffer has too few slots"
    return now


def _speeds(tasks, deadlines):
    """Like a fair arbiter, a port first serves the tasks that ask least of it, and of equal ones the most urgent."""
    shares = {
        task: {port: busy / task.cycles for port, busy in task.busy.items() if busy > _TINY}
        for task in tasks
        if task.cycles > _TINY
    }
    queues, speeds = defaultdict(list), dict.fromkeys(tasks, 1.0)
    for task in sorted(shares, key=deadlines.get):
        for port in shares[task]:
            queues[port].append(task)
    for port, queue in queues.items():
        queue.sort(key=lambda task: (task.order == _IDLE, round(shares[task][port], 6)))

    def left_for(task, port):
        ahead = queues[port][: queues[port].index(task)]
        return max(1 - sum(shares[other][port] * speeds[other] for other in ahead), 0.0) / shares[task][port]

    for _ in range(_MOST_ROUNDS):
        before = dict(speeds)
        for task, own in shares.items():
            speeds[task] = min([1.0, *(left_for(task, port) for port in own)])
        if all(abs(speeds[task] - before[task]) < 1e-4 for task in shares):
            break
    fullest = max([1.0, *(sum(shares[task][port] * speeds[task] for task in queue) for port, queue in queues.items())])
    return {task: speed / fullest for task, speed in speeds.items()}


def simulate(case):
    """The cycles of each segment. Asserts that prefetched weights have come in time, and had room while they waited."""
    network, ahead, cycles = Network(case.model, case.result), 0.0, []
    memories = {each.memory for segment in case.result.segments for each in segment.prefetched}
    for segment in case.result.segments:
        simulation = _Simulation(SegmentRun(network, case, segment))
        ahead -= sum(each.size_bytes for each in segment.prefetched)
        assert ahead >= -1e-6, f"{segment.layers} use weights that have not been loaded"
        ahead += segment.prefetching_bytes
        for memory in memories:
            simulation.prefetch(memory, ahead)
        cycles.append(finish_time(simulation.tasks))
    assert abs(ahead) <= 1e-6
    return cycles


class _Simulation:
    """The tasks of one segment."""

    def __init__(self, run):
        self._run, self._costs, self._accelerator = run, TileCosts(run), run.case.accelerator
        self._prefetched = {each.layer: each for each in run.segment.prefetched}
        self._of, self.tasks, self._stages = {}, [], self._stages_of_layers()
        whole = [number for number, spans in enumerate(run.spans) if self._encloses_all(spans)]
        rounds = {}
        self._rounds = {}
        for tile in run.tiles:
            if tile.layer.name in run.segment.epilogues:
                host = run.tiles[tile.position - 1]
                self._rounds[tile] = self._rounds[host]
                self._add_epilogue(tile, self._of[host])
            else:
                self._rounds[tile] = rounds.setdefault(tuple(tile.iterations[number] for number in whole), len(rounds))
                self._add_tile(tile)
        units = defaultdict(list)
        for tile, task in self._of.items():
            if tile.layer.name not in run.segment.epilogues:
                units[self._is_beside(tile.layer)].append(task)
        for tasks in units.values():
            _in_turn(sorted(tasks, key=lambda task: task.order))
        last_written = {}
        for tile in run.tiles:
            task = self._of[tile]
            for tensor in run.inputs(tile.layer):
                task.waits_for += [last_written[tensor]] if last_written.get(tensor, task) is not task else []
            last_written[run.output(tile.layer)] = task
        for holding in run.holdings.values():
            self._add_transfers(holding)
        if not run.segment.overlapped:
            _in_turn(sorted(self.tasks, key=lambda task: task.order))
        working = {tile.layer.name for tile, task in self._of.items() if task.cycles} - set(run.segment.epilogues)
        launch = Task(self._accelerator.layer_overhead_cycles * len(working), {}, (-1, 0, 0))
        for task in self.tasks:
            task.waits_for.append(launch)
        self.tasks.append(launch)

    def _encloses_all(self, spans):
        return all(name in spans or name in self._run.segment.epilogues for name in self._run.segment.layers)

    def _is_beside(self, layer):
        """Whether it runs on the vector unit, while the array goes on."""
        run = self._run
        has_stages = (
            run.segment.overlapped and self._accelerator.vector_unit and all(map(self._encloses_all, run.spans))
        )
        return bool(has_stages) and not layer.is_mapped and layer.name not in run.segment.epilogues

    def _stages_of_layers(self):
        changes = (one != other for one, other in pairwise(map(self._is_beside, self._run.layers)))
        return dict(zip(self._run.layers, accumulate(changes, initial=0), strict=True))

    def _add_tile(self, tile):
        cost, ahead = self._costs.of(tile), self._prefetched.get(tile.layer.name)
        cycles, busy = cost.cycles, Counter(cost.busy)
        if ahead and dict(self._costs.operands(tile.layer))["W"] not in self._run.holdings:
            # Weights that are there need not be waited for, and the first tile is then as fast as it can be.
            saved = self._ahead(ahead.memory, 8 * self._prefetched.pop(tile.layer.name).size_bytes)
            cycles = max(
                cycles - saved.cycles * self._accelerator.memories[-1].overlap,
                self._costs.of(tile, ahead.memory).cycles,
            )
            busy.subtract(saved.busy)
        busy[_UNITS[self._is_beside(tile.layer)]] = cycles
        self._of[tile] = Task(cycles, busy, self._order(tile, 0))
        self.tasks.append(self._of[tile])

    def _add_epilogue(self, tile, task):
        cost, self._of[tile] = self._costs.of(tile), task
        task.busy.update(cost.busy)
        task.cycles = task.busy[_UNITS[0]] = max(task.cycles + cost.blocked, *task.busy.values())

    def _order(self, tile, side):
        """A later stage works on the tile before. A tile's loads come before it, and its stores behind it."""
        tile = self._run.tiles[tile.position - (tile.layer.name in self._run.segment.epilogues)]
        return self._rounds[tile] + self._stages[tile.layer], tile.position, side

    def _move(self, held_as, low, high, bits, order=()):
        busy, blocked = Counter(), 0.0
        for port, width, memory, is_upper in passed(self._accelerator, held_as, low, high, is_upward=held_as == "O"):
            own = bits / width + memory.setup_cycles * is_upper
            busy[port] += own
            blocked += own * (1 - memory.overlap) * is_upper
        cycles = max(busy.values(), default=0.0)
        # What cannot overlap holds up the tiles on both units.
        return Task(cycles, busy | Counter(dict.fromkeys(_UNITS, min(blocked, cycles))), order)

    def _ahead(self, memory, bits):
        """A prefetch. Its setup, and the share that cannot overlap, stay with the layer that uses the weights."""
        ends = passed(self._accelerator, "I2", memory, self._run.top, is_upward=False)
        busy = {port: bits / width for port, width, _, _ in ends}
        return Task(max(busy.values()), busy, _IDLE)

    def _held_as(self, holding):
        layer = holding.readers[0]
        operand = next((operand for operand, name in self._costs.operands(layer) if name == holding.tensor), "I")
        return layer.reported.mapping.links[operand] if layer.is_mapped else {"W": "I2", "I": "I1"}[operand]

    def _add_transfers(self, holding):
        buffer, bits, previous, released, spills = holding.tiles, self._costs.bits(holding.tensor), {}, [], []
        # Slabs are somewhat more than the tiles touch. The execution checks by how much.
        loaded_bits = 8 * buffer.moved_bytes / max(sum(len(fill.loaded) for fill in holding.fills), 1)
        weighted = [layer.name for layer in holding.readers if ("W", holding.tensor) in self._costs.operands(layer)]
        ahead = sum(8 * self._prefetched.pop(name).size_bytes for name in weighted if name in self._prefetched)
        ahead *= self._accelerator.memories[-1].overlap

        def add(held_as, memory, bits, order, waits_for):
            """The transfers of one kind follow one another."""
            task = self._move(held_as, buffer.memory, memory, bits, order)
            task.waits_for += [*waits_for, *previous.get((held_as, memory), ())]
            previous[held_as, memory] = [task]
            self.tasks.append(task)
            return task

        for fill in holding.fills:
            tasks, loads, stores = list(dict.fromkeys(self._of[tile] for tile in fill.tiles)), [], []
            earlier, later = self._around(buffer, fill)
            slot = [*(released[-buffer.slots] if len(released) >= buffer.slots else ()), *earlier]
            made, before = (
                [tile for tile in fill.tiles if tile.layer in holding.writers][-1:],
                self._order(fill.tiles[0], -2),
            )
            behind = self._order(made[0], 1) if made else self._order(fill.tiles[0], -1)
            if buffer.moved_bytes and (own := loaded_bits * len(fill.loaded)):
                loads.append(add(self._held_as(holding), holding.home, max(own - ahead, 0), before, slot))
                ahead = max(ahead - own, 0)
            sources = [self._of[tile] for tile in made] or list(loads)
            if buffer.moved_bytes and made:
                stores.append(add("O", holding.home, len(fill.stored) * bits, behind, sources))
            if len(fill.recalled):
                spilling = [task for lines, task in spills if not lines.isdisjoint(fill.recalled)]
                loads.append(add("I1", holding.lines.memory, len(fill.recalled) * bits, before, slot + spilling))
            if len(fill.spilled) and (holding.writers or holding.home != holding.lines.memory):
                stores.append(add("O", holding.lines.memory, len(fill.spilled) * bits, behind, sources))
                spills.append((set(fill.spilled), stores[-1]))
            for task in tasks:
                task.waits_for += [each for each in (*loads, *slot) if each is not task]
            for task in later:
                task.waits_for += stores
            released.append([*tasks, *stores])

    def _around(self, buffer, fill):
        """The tiles just before and behind a filling during which its buffer has no room."""
        run, order = self._run, self._run.segment.layers.index
        has_room = run.layers[order(buffer.first_layer) : order(buffer.last_layer) + 1]
        sides = reversed(run.tiles[: fill.tiles[0].position]), run.tiles[fill.tiles[-1].position :]
        if len(has_room) == len(run.layers):
            return [], []
        unit = self._is_beside(fill.tiles[0].layer)
        others = (
            (tile for tile in side if tile.layer not in has_room and self._is_beside(tile.layer) == unit)
            for side in sides
        )
        return [[self._of[tile] for tile in islice(own, 1) if self._is_in_order(tile, fill)] for own in others]

    def _is_in_order(self, tile, fill):
        return (tile.position < fill.tiles[0].position) == (self._order(tile, 0) < self._order(fill.tiles[0], 0))

    def prefetch(self, memory, waiting_bytes):
        """Loads for later segments where the ports are idle. So many bytes wait at the end of the segment."""
        run = self._run
        if bits := 8 * run.segment.prefetching_bytes:
            self.tasks.append(self._ahead(memory, bits))
        size = next(each.size / 8 for each in self._accelerator.memories if each.name == memory)
        for number, layer in enumerate(run.layers):
            later = sum(
                each.size_bytes for each in run.segment.prefetched if each.layer in run.segment.layers[number + 1 :]
            )
            passing = sum(
                tile.stored_bits / 8
                for tile in (layer.reported.tiles if layer.is_mapped else ())
                if tile.memory
                == memory
                != run.level(dict(self._costs.operands(layer), O=run.output(layer))[tile.operand])
            )
            used = (
                self._costs.held_bytes(layer, memory) + passing + max(waiting_bytes, later + waiting_bytes - bits / 8)
            )
            assert used <= size + len(run.holdings), f"prefetched weights overfill {memory} during {layer.name}"


def _in_turn(tasks):
    for earlier, task in pairwise(tasks):
        task.waits_for.append(earlier)
