"""Ranks the tilings of a chain by closed forms, and lists the few that are worth their searches.

Each gets a bound, from its compulsory traffic and its steps' least cost on chip, and an estimate. The estimate adds
what short tiles are likely to lose: idle multipliers, pauses, and operands that are read again for each tile.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from math import inf, prod
from typing import NamedTuple

import numpy as np

from zigzag_plus.cost.transfers import StorageLevel, tile_memories, weight_memories
from zigzag_plus.network.fusion.chains import Chain
from zigzag_plus.network.fusion.estimates import OnChip, Relaxations, visible_share
from zigzag_plus.network.fusion.footprints import Floats, Footprints, is_online
from zigzag_plus.network.fusion.layout import Homes, holder, is_weight_side, may_be_held, memory_named, possible_holders
from zigzag_plus.network.fusion.pins import with_pins
from zigzag_plus.network.fusion.tile_sizes import all_footprints
from zigzag_plus.network.fusion.tiling import Hold, Loop, Tiling, units_of
from zigzag_plus.network.schedule import Step

ONCE, PER_TILE, STREAMED = Hold.ONCE, Hold.PER_TILE, Hold.STREAMED
# How inputs, outputs and weights are held, and whether transfers overlap.
POLICIES = (
    *((PER_TILE, PER_TILE, weights, overlaps) for weights in (ONCE, STREAMED) for overlaps in (True, False)),
    *((PER_TILE, STREAMED, weights, overlaps) for weights in (ONCE, STREAMED) for overlaps in (True, False)),
    *((STREAMED, STREAMED, weights, True) for weights in (ONCE, STREAMED)),
    *((STREAMED, STREAMED, weights, False) for weights in (ONCE, STREAMED)),
    (PER_TILE, PER_TILE, PER_TILE, True),
    (STREAMED, PER_TILE, STREAMED, False),
)
# An operand that streams through a memory is left room for so many elements for each multiplier.
_STREAM_ELEMENTS = 2
# The share of a layer's energy that grows as its multipliers idle.
_IDLE_ENERGY = 0.3
# Where not all weights fit, those that are held take at most this share of their memory.
_HELD_SHARE = 0.6


class Candidate(NamedTuple):
    estimate: float
    bound: float
    tiling: Tiling


class _Row(NamedTuple):
    """One way to hold the tensors, at all the tile sizes of some footprints."""

    prints: Footprints
    tiling: Tiling
    peaks: dict[str, Floats]
    estimates: Floats
    bounds: Floats


class _Work(NamedTuple):
    """For each step and each choice of tile sizes, the bounds and estimates of its work near the array."""

    bound: Floats
    least_energy: Floats
    energy: Floats
    cycles: Floats
    shares: Floats
    """The share of its points that a mask leaves at least."""
    tiles: Floats


class ChainTable:
    """The closed forms of a chain under one set of weights, as far as they do not depend on where its tensors are."""

    def __init__(self, chain: Chain, relaxations: Relaxations) -> None:
        self.chain, self.relaxations = chain, relaxations
        self.footprints = list(all_footprints(chain))
        self.holders = [possible_holders(chain, tensor) for tensor in chain.tensors]
        self.weight_side = [is_weight_side(chain, tensor) for tensor in chain.tensors]
        self.work = {prints: self._work(prints) for prints in self.footprints}

    def _work(self, prints: Footprints) -> _Work:
        chain, relaxations = self.chain, self.relaxations
        work = _Work(*np.ones((6, len(chain.steps), prints.tiles.shape[1])))
        for number, step in enumerate(chain.costed_steps):
            on_chip = relaxations.of(step, is_epilogue=number in chain.epilogues)
            least = relaxations.least_energy(step, is_epilogue=number in chain.epilogues)
            cuts = _cuts_of(prints, number)
            least_share, share = _masked_shares(prints, number)
            points, idle, tiles = (np.ones(prints.tiles.shape[1]) for _ in range(3))
            unrolled = _unrolling(on_chip)
            for rank, (size, length, count, covered) in cuts.items():
                points, tiles = points * covered, tiles * count
                if (ways := unrolled.get(rank, 1)) > 1:
                    full = np.floor(size * covered / length)
                    rest = (size * covered - full * length) / np.maximum(count - full, 1)
                    idle *= (
                        (full * np.ceil(length / ways) + (count - full) * np.ceil(rest / ways))
                        / covered
                        / -(-size // ways)
                    )
            work.bound[number], work.least_energy[number] = (
                each * points * least_share for each in (on_chip.bound, least)
            )
            work.shares[number], work.tiles[number] = least_share, tiles * share
            if (cost := on_chip.cost) is None:
                work.energy[number] = work.cycles[number] = inf
                continue
            pauses = cost.latency.first_load_cycles + cost.latency.last_store_cycles + cost.latency.drain_cycles
            cycles = 0.0 if number in chain.epilogues else cost.latency_cycles
            energy = cost.energy_pj * points * (1 + _IDLE_ENERGY * (idle - 1)) + _rereading(step, on_chip, cuts)
            work.energy[number] = energy * share
            work.cycles[number] = (cycles * points * idle + (pauses + 1) * (tiles - 1)) * share
        return work


class Shortlister:
    """Lists the tilings of a chain whose stored tensors have these `homes`."""

    def __init__(self, table: ChainTable, homes: Homes) -> None:
        self._table, self._homes, self._chain = table, homes, table.chain
        self._accelerator = table.chain.schedule.accelerator
        self._sizes = {memory.name: memory.size for memory in self._accelerator.memories}
        self._sums: dict[tuple[object, ...], Floats] = {}

    @cached_property
    def rows(self) -> list[_Row]:
        rows = (self.row(prints, tiling) for prints in self._table.footprints for tiling in self._ways(prints))
        return [row for row in rows if row]

    def best(self, reserved: Mapping[str, int], count: int) -> list[Candidate]:
        """The best that fit by their estimates, at most one for each way to hold the tensors."""
        found = []
        for row in self.rows:
            fits = np.ones(len(row.bounds), bool)
            for memory, peak in row.peaks.items():
                fits &= peak <= self._sizes[memory] - reserved.get(memory, 0)
            column = int(np.where(fits, row.estimates, inf).argmin())
            if fits[column] and row.estimates[column] < inf:
                found.append((float(row.estimates[column]), float(row.bounds[column]), row, column))
        found.sort(key=lambda each: each[0])
        listed: dict[Tiling, Candidate] = {}
        for estimate, bound, row, column in found:
            tiling = _at(row, column)
            listed.setdefault(tiling, Candidate(max(estimate, bound), bound, tiling))
            if len(listed) == count:
                break
        return list(listed.values())

    def _ways(self, prints: Footprints) -> Iterator[Tiling]:
        """The tilings of the policies, without their loops."""
        tiles = [memory.name for memory in tile_memories(self._accelerator)]
        has_lines = not prints.recomputes and bool(prints.buffers(PER_TILE).lines.any())
        has_stages, seen = any(prints.stages), set()
        pin = self._chain.pin
        for height, memory in enumerate(tiles or [None]):
            if pin and pin.segment.memory not in (None, memory):
                continue
            for inputs, outputs, weights, overlaps in POLICIES:
                weight_memory, holds = self._holds(prints, memory, inputs, outputs, weights)
                if holds is None:
                    continue
                moves = any(
                    hold != STREAMED and each.is_stored for hold, each in zip(holds, self._chain.tensors, strict=True)
                )
                for lines in tiles[height:] if has_lines and memory else (memory,):
                    tiling = Tiling(
                        (), holds, memory, weight_memory, lines, prints.recomputes, overlaps and (moves or has_stages)
                    )
                    tiling = with_pins(self._chain, tiling)
                    if tiling not in seen:
                        seen.add(tiling)
                        yield tiling

    def _holds(
        self, prints: Footprints, memory: str | None, inputs: Hold, outputs: Hold, weights: Hold
    ) -> tuple[str | None, tuple[Hold, ...] | None]:
        """The memory of the weights and each tensor's hold under a policy; None if the tiles cannot be there."""
        chain, table = self._chain, self._table
        weight_memory, held = self._held_weights(prints, weights)
        holds = []
        for number, tensor in enumerate(chain.tensors):
            wanted = weight_memory if table.weight_side[number] else memory
            home, sums = self._homes.get(tensor.name), number in prints.sums
            if tensor.is_inner or (sums and (home or not prints.loops[0].is_nested or outputs != STREAMED)):
                if wanted not in table.holders[number]:
                    return None, None
                hold = ONCE
            elif table.weight_side[number]:
                hold = weights if number in held else STREAMED
            else:
                hold = outputs if tensor.writers else inputs
                hold = (
                    ONCE
                    if hold == PER_TILE and prints.loops and prints.loops[0].is_nested and outputs != STREAMED
                    else hold
                )
            may_hold = wanted in table.holders[number] and holder(self._accelerator, wanted or "", home, sums=sums)
            holds.append(hold if tensor.is_inner or (may_hold and may_be_held(prints, number, hold)) else STREAMED)
        return weight_memory if held else None, tuple(holds)

    def _held_weights(self, prints: Footprints, hold: Hold) -> tuple[str | None, frozenset[int]]:
        """All in the innermost memory that they fit, or else as many as leave room for the others to stream."""
        numbers = [
            number for number, side in enumerate(self._table.weight_side) if side and self._table.holders[number]
        ]
        memories = weight_memories(self._accelerator)
        if hold == STREAMED or not numbers or not memories:
            return None, frozenset()
        buffers = prints.buffers(hold)
        least = {number: float((buffers.tile[number] + buffers.halo[number]).min()) for number in numbers}
        if hold == ONCE:
            least = {
                number: float(buffers.tile[number][buffers.lasts[number]].min(initial=prints.bits[number, 0]))
                for number in numbers
            }
        for memory in memories:
            if sum(least.values()) <= memory.size:
                return memory.name, frozenset(numbers)
        held, room = set(), _HELD_SHARE * memories[-1].size
        for number in sorted(numbers, key=least.__getitem__, reverse=True):
            if least[number] <= room:
                held.add(number)
                room -= least[number]
        return memories[-1].name, frozenset(held)

    def row(self, prints: Footprints, tiling: Tiling) -> _Row | None:
        """The closed forms of one way to hold the tensors. None if it fits at no tile size."""
        groups: dict[tuple[str | None, Hold, bool], list[int]] = {}
        for number, (tensor, hold) in enumerate(zip(self._chain.tensors, tiling.holds, strict=True)):
            side = self._table.weight_side[number]
            wanted, home = tiling.weight_memory if side else tiling.memory, self._homes.get(tensor.name)
            memory = (
                None
                if hold == STREAMED or not wanted
                else holder(self._accelerator, wanted, home, sums=number in prints.sums)
            )
            groups.setdefault((memory, hold if memory else STREAMED, side), []).append(number)
        rooms: dict[str, Floats] = {tiling.memory: prints.statistics} if tiling.memory else {}
        totals = np.zeros((4 + len(self._chain.steps), prints.tiles.shape[1]))
        for (memory, hold, _), members in groups.items():
            numbers = tuple(members)
            apart = tiling.halo_memory if memory == tiling.memory != tiling.halo_memory else None
            if memory:
                forced = memory_named(self._accelerator, memory).force_double_buffering
                own = prints.room(numbers, hold, overlaps=tiling.overlaps, forces_double=forced, with_lines=not apart)
                rooms[memory] = rooms.get(memory, 0.0) + own
            if memory and apart:
                rooms[apart] = rooms.get(apart, 0.0) + prints.buffers(hold).lines[members].sum(0, keepdims=True)
            if (key := (prints, numbers, memory, hold, apart)) not in self._sums:
                self._sums[key] = self._traffic(prints, numbers, memory, hold, apart)
            totals += self._sums[key]
        passed = {} if self._chain.pin and self._chain.pin.loops is not None else self._streams_through(groups)
        peaks = {memory: room.max(0) + passed.get(memory, 0) for memory, room in rooms.items()}
        if any(peak.min() > self._sizes[memory] for memory, peak in peaks.items()):
            return None
        return _Row(prints, tiling, peaks, *self._values(prints, tiling, totals))

    def _streams_through(self, groups: Mapping[tuple[str | None, Hold, bool], Sequence[int]]) -> dict[str, float]:
        """The room that the layers' streamed operands are left in each memory."""
        accelerator, passed = self._accelerator, dict[str, float]()
        for (memory, _, side), numbers in groups.items():
            if memory is None and (
                streamed := [n for n in numbers if not self._homes.get(self._chain.tensors[n].name)]
            ):
                bits = max(self._chain.schedule.bits[self._chain.tensors[number].name] for number in streamed)
                for level in accelerator.levels("I2" if side else "I1")[:-1]:
                    room = min(_STREAM_ELEMENTS * accelerator.array.multipliers * bits, level.size / 16)
                    passed[level.name] = passed.get(level.name, 0.0) + room * (1 if side else 2)
        return passed

    def _traffic(
        self, prints: Footprints, numbers: Sequence[int], memory: str | None, hold: Hold, apart: str | None
    ) -> Floats:
        """What these tensors cost beyond the nearest levels.

        The rows are the pJ; the cycles of their buffers' transfers, and of those at the top memory's port; the cycles
        of their first transfers; and then, for each step, those of its own traffic at that port.
        """
        chain, prices, shares = self._chain, self._table.relaxations.prices, self._table.work[prints].shares
        found = np.zeros((4 + len(chain.steps), prints.tiles.shape[1]))
        for number in numbers:
            tensor = chain.tensors[number]
            home, operand = self._homes.get(tensor.name), "I1"
            level: StorageLevel = memory or home
            for user in dict.fromkeys(tensor.users):
                step = chain.costed_steps[user]
                for access in step.accesses:
                    if access.tensor != tensor.name:
                        continue
                    operand = access.memory_operand if user == tensor.users[0] else operand
                    energy, _, cycles = prices.per_bit(
                        access.memory_operand, prices.nearest[access.memory_operand], level
                    )
                    if (energy or cycles) and not step.slices and (step.problem or access.operand != "W"):
                        passes = prints.streamed_passes[number] * shares[user]
                        passes = (
                            2 * prints.sums[number] * (passes - 1) + 1
                            if number in prints.sums and access.operand == "O"
                            else passes
                        )
                        bits = passes * (access.elements * access.bits)
                        found[0] += energy * bits
                        found[4 + user] += cycles * bits
            if memory and tensor.is_stored:
                buffers, (energy, cycles, at_top) = prints.buffers(hold), prices.per_bit(operand, memory, home)
                moved = buffers.moved[number]
                found[:4] += energy * moved, cycles * moved, at_top * moved, cycles * moved / buffers.transfers[number]
            if memory and apart:
                both = np.add(prices.per_bit("O", memory, apart), prices.per_bit("I1", memory, apart))
                found[:3] += both[:, None] * prints.buffers(hold).lines_moved[number]
        return found

    def _values(self, prints: Footprints, tiling: Tiling, totals: Floats) -> tuple[Floats, Floats]:
        """The estimates and the bounds."""
        work, weights = self._table.work[prints], self._table.relaxations.weights
        (energy, moving, at_top, exposed), streaming = totals[:4], totals[4:]
        per_cycle, port = weights.value(0.0, 1.0), at_top + streaming.sum(0)
        beside = [
            tiling.overlaps and any(prints.stages) and not step.problem and number not in self._chain.epilogues
            for number, step in enumerate(self._chain.steps)
        ]
        hidden = [not step.problem for step in self._chain.steps]
        own = np.maximum(work.bound, work.least_energy + per_cycle * streaming * np.logical_not(hidden)[:, None]).sum(0)
        bounds = np.maximum(
            own + (0.0 if tiling.overlaps else per_cycle * moving), work.least_energy.sum(0) + per_cycle * port
        )
        steps = np.maximum(work.cycles, streaming)
        serial = steps.sum(0) + moving
        cycles = serial
        if tiling.overlaps:
            vector = steps[beside].sum(0)
            array = steps.sum(0) - vector
            cycles = np.maximum(
                np.maximum(array, vector) + np.minimum(array, vector) / work.tiles.max(0) + exposed, port
            )
            cycles = np.minimum(cycles, serial)
        tied = (weights.energy + weights.tiebreak[0]), weights.tiebreak[1] + per_cycle
        return tied[0] * (work.energy.sum(0) + energy) + tied[1] * cycles, bounds + weights.energy * energy


def _at(row: _Row, column: int) -> Tiling:
    prints = row.prints
    pairs = zip(prints.numbers, prints.loops, prints.tiles[:, column].tolist(), strict=True)
    loops = tuple(
        Loop(number, int(tile)) for number, loop, tile in pairs if tile < units_of(loop, recomputes=prints.recomputes)
    )
    has_lines = bool(prints.buffers(PER_TILE).lines[:, column].any())
    halo_memory = row.tiling.halo_memory if has_lines else row.tiling.memory
    return row.tiling._replace(loops=loops, halo_memory=halo_memory, recomputes=prints.recomputes and bool(loops))


# A rank's size; the length of a full tile; the number of tiles; and their sum over the size.
_Cut = tuple[int, Floats, Floats, Floats]


def _cuts_of(prints: Footprints, step: int) -> dict[str, _Cut]:
    cuts = {}
    for loop, tiles in zip(prints.loops, prints.tiles, strict=True):
        if span := loop.span(step):
            stride = tiles * span.rate
            if prints.recomputes:
                count = np.ceil(units_of(loop, recomputes=True) / tiles)
                length = np.minimum(stride + span.lead - span.trail, span.size)
                covered = np.maximum(
                    np.minimum(span.size + (count - 1) * (span.lead - span.trail), count * length) / span.size, 1.0
                )
            else:
                start = span.lead - loop.rank.phase * span.rate
                count = np.ceil((span.size - start) / stride) - np.floor(-start / stride)
                length, covered = np.minimum(stride, span.size), np.ones_like(stride)
            cuts[span.rank] = span.size, length, count, covered
    return cuts


def _masked_shares(prints: Footprints, step: int) -> tuple[float, Floats | float]:
    """The share of a step's work that a mask leaves at least, and about the share that its tiles leave."""
    chain = prints.chain
    for loop in prints.loops:
        if loop.span(step) and is_online(chain, loop) and (mask := (softmax := chain.steps[loop.last - 1]).node.mask):
            cuts, least = _cuts_of(prints, loop.last - 1), visible_share(softmax)
            if mask.queries in cuts and mask.keys in cuts:
                edges = sum(edge is not None for edge in (mask.first, mask.last))
                keys, rows, columns = cuts[mask.keys][0], cuts[mask.queries][1], cuts[mask.keys][1]
                wasted = np.where(
                    np.gcd(rows.astype(int), columns.astype(int)) == np.minimum(rows, columns),
                    np.maximum(rows, columns),
                    rows + columns,
                )
                return least, np.minimum(least + edges * wasted / (2 * keys), 1.0)
    return 1.0, 1.0


def _unrolling(on_chip: OnChip) -> dict[str, int]:
    ways: dict[str, int] = {}
    for _, factors in on_chip.solution.mapping.flat.spatial if on_chip.solution else ():
        ways |= {rank: ways.get(rank, 1) * factor for rank, factor in factors}
    return ways


def _rereading(step: Step, on_chip: OnChip, cuts: Mapping[str, _Cut]) -> Floats | float:
    """The pJ of the passes over its operands that a layer's tiles need beyond those of its best mapping."""
    if not step.problem or not on_chip.cost:
        return 0.0
    layer, extra = step.problem.layer, 0.0
    for operand in layer.einsum.operands:
        passes = prod(cut[2] for rank, cut in cuts.items() if rank not in operand.ranks)
        flows = [flow for flow in on_chip.cost.traffic if flow.operand == operand.name]
        top = [tile.memory for tile in on_chip.cost.tiles if tile.operand == operand.name][-1]
        at_top = [flow for flow in flows if flow.memory == top]
        moved = sum(flow.elements for flow in at_top) / layer.einsum.elements(operand)
        if isinstance(passes, int) or not moved:
            continue
        each = sum(flow.energy_pj for flow in at_top) / moved
        if operand.name == "O":
            passes, each = 2 * passes - 1, each * (layer.precision.O / layer.precision.O_final if moved < 1.5 else 1.0)
        extra = extra + each * (np.hypot(moved, passes) - np.hypot(moved, 1.0))
    return extra
