"""Ranks the tilings of a chain by closed forms, and lists the few that are worth their searches.

Each gets a bound, from its traffic and its steps' least cost on chip, and an estimate, which includes likely losses.
"""

from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from zigzag_plus.cost.transfers import StorageLevel
from zigzag_plus.network.fusion.chains import Chain
from zigzag_plus.network.fusion.estimates import Relaxations
from zigzag_plus.network.fusion.footprints import Floats, Footprints
from zigzag_plus.network.fusion.layout import holder, memory_named
from zigzag_plus.network.fusion.policies import Policies
from zigzag_plus.network.fusion.tile_sizes import all_footprints
from zigzag_plus.network.fusion.tile_work import work_of
from zigzag_plus.network.fusion.tiling import Hold, Loop, Tiling, units_of

# An operand that streams through a memory is left room for so many elements for each multiplier.
_STREAM_ELEMENTS = 2
# The rows of a group's traffic, before those of the steps.
_ENERGY, _MOVING, _AT_TOP, _EXPOSED, _STEPS = range(5)


class Candidate(NamedTuple):
    estimate: float
    bound: float
    least_energy: float
    """A bound on its energy alone, times that figure's weight."""
    tiling: Tiling


class _Group(NamedTuple):
    """Tensors that are kept alike."""

    numbers: tuple[int, ...]
    memory: str | None
    """That of their buffers."""
    hold: Hold
    home: StorageLevel
    line_memory: str | None = None
    """Where their lines are, if that is elsewhere."""


class Sheet(NamedTuple):
    """The closed forms of some tilings, in rows, at the tile sizes of some footprints, in columns."""

    prints: Footprints
    tilings: list[Tiling]
    peaks: dict[str, Floats]
    estimates: Floats
    bounds: Floats
    least_energies: Floats


class ChainTable:
    """The closed forms of a chain under one set of weights."""

    def __init__(self, chain: Chain, relaxations: Relaxations) -> None:
        policies = Policies(chain)
        found = ((prints, policies.tilings(prints)) for prints in all_footprints(chain))
        self._parts = [
            _Part(prints, tilings, policies.weight_side, relaxations) for prints, tilings in found if tilings
        ]
        self._chain = chain
        self._sheets: dict[tuple[StorageLevel, ...], list[Sheet]] = {}

    @property
    def cells(self) -> int:
        """A measure of the work that it takes."""
        return sum(
            len(part.tilings) * (200 + part.prints.tiles.shape[1] * len(self._chain.steps) // 8) for part in self._parts
        )

    def has_sheets(self, levels: tuple[StorageLevel, ...]) -> bool:
        return levels in self._sheets

    def best(self, levels: tuple[StorageLevel, ...], reserved: Mapping[str, int], count: int) -> list[Candidate]:
        """The best that fit by their estimates, at most one for each way to hold the tensors.

        The chain's stored tensors are at these `levels`.
        """
        chain = self._chain
        if levels not in self._sheets:
            homes = {chain.numbers[name]: level for name, level in zip(chain.stored, levels, strict=True) if level}
            self._sheets[levels] = [sheet for part in self._parts if (sheet := part.sheet(homes))]
        found = []
        for sheet in self._sheets[levels]:
            estimates = sheet.estimates
            for memory, peak in sheet.peaks.items():
                room = memory_named(chain.schedule.accelerator, memory).size - reserved.get(memory, 0)
                estimates = np.where(peak <= room, estimates, inf)
            columns = estimates.argmin(1).tolist()
            found += [(float(estimates[row, column]), sheet, row, column) for row, column in enumerate(columns)]
        listed: dict[Tiling, Candidate] = {}
        for estimate, sheet, row, column in sorted(found, key=lambda each: each[0]):
            if len(listed) == count or estimate == inf:
                break
            tiling, bound = _at(sheet, row, column), float(sheet.bounds[row, column])
            listed.setdefault(
                tiling, Candidate(max(estimate, bound), bound, float(sheet.least_energies[row, column]), tiling)
            )
        return list(listed.values())


class _Part:
    """One order of loops. What a group of tensors takes and costs is worked out once for all tilings and homes."""

    def __init__(
        self, prints: Footprints, tilings: list[Tiling], weight_side: Sequence[bool], relaxations: Relaxations
    ) -> None:
        self.prints, self.tilings, self._weight_side, self._relaxations = prints, tilings, weight_side, relaxations
        self._chain, self._accelerator = prints.chain, prints.chain.schedule.accelerator
        self._work = work_of(prints, relaxations)
        self._groups = [self._groups_on_top(tiling) for tiling in tilings]
        self._rooms: dict[tuple[_Group, bool], dict[str, Floats]] = {}
        self._traffic: dict[_Group, Floats] = {}

    def sheet(self, homes: Mapping[int, str]) -> Sheet | None:
        """`homes` has the stored tensors that are on chip."""
        prints, rows = self.prints, dict[tuple[object, ...], tuple[Tiling, list[_Group]]]()
        for tiling, on_top in zip(self.tilings, self._groups, strict=True):
            groups = [each for group in on_top for each in self._split(group, tiling, homes)]
            # Partial sums have no room in a whole tensor on chip.
            if not any(group.home and not group.memory and group.numbers[0] in prints.sums for group in groups):
                moves = any(
                    group.memory not in (None, group.home) and self._chain.tensors[group.numbers[0]].is_stored
                    for group in groups
                )
                tiling = tiling._replace(
                    overlaps=tiling.overlaps and (moves or any(prints.stages) or bool(self._chain.pin))
                )  # noqa: PLW2901
                rows.setdefault(
                    (tiling.overlaps, tiling.memory, *sorted(groups, key=lambda group: group.numbers)), (tiling, groups)
                )
        if not rows:
            return None
        steps, columns = len(self._chain.steps), prints.tiles.shape[1]
        totals, rooms = np.zeros((len(rows), _STEPS + steps, columns)), dict[str, Floats]()
        for row, (tiling, groups) in enumerate(rows.values()):
            needs = [pair for group in groups for pair in self._room(group, tiling.overlaps).items()]
            for memory, room in (
                *needs,
                *([(tiling.memory, prints.statistics)] if tiling.memory and prints.sums else ()),
            ):
                if memory not in rooms:
                    rooms[memory] = np.zeros((len(rows), steps, columns))
                rooms[memory][row] += room
            for group in groups:
                totals[row] += self._cost(group)
        tilings = [tiling for tiling, _ in rows.values()]
        peaks = {memory: room.max(1) for memory, room in rooms.items()}
        return Sheet(prints, tilings, peaks, *self._values(np.array([[tiling.overlaps] for tiling in tilings]), totals))

    def _groups_on_top(self, tiling: Tiling) -> list[_Group]:
        members: dict[tuple[bool, bool, bool, Hold], list[int]] = {}
        for number, (tensor, hold) in enumerate(zip(self._chain.tensors, tiling.holds, strict=True)):
            members.setdefault((self._weight_side[number], tensor.is_stored, bool(tensor.writers), hold), []).append(
                number
            )
        return [self._group(tuple(numbers), tiling, None) for numbers in members.values()]

    def _group(self, numbers: tuple[int, ...], tiling: Tiling, home: StorageLevel) -> _Group:
        hold, wanted = (
            tiling.holds[numbers[0]],
            tiling.weight_memory if self._weight_side[numbers[0]] else tiling.memory,
        )
        memory = holder(self._accelerator, wanted, home, sums=numbers[0] in self.prints.sums) if wanted else None
        if hold == Hold.STREAMED or memory is None:
            return _Group(numbers, None, Hold.STREAMED, home)
        return _Group(
            numbers, memory, hold, home, tiling.halo_memory if memory == tiling.memory != tiling.halo_memory else None
        )

    def _split(self, group: _Group, tiling: Tiling, homes: Mapping[int, str]) -> list[_Group]:
        """Each of its tensors that is whole on chip is a group of its own."""
        if not (on_chip := [number for number in group.numbers if number in homes] if homes else ()):
            return [group]
        groups = [self._group((number,), tiling, homes[number]) for number in on_chip]
        others = tuple(number for number in group.numbers if number not in homes)
        return [*groups, group._replace(numbers=others)] if others else groups

    def _room(self, group: _Group, overlaps: bool) -> dict[str, Floats]:
        if (key := (group, overlaps and group.memory is not None)) not in self._rooms:
            rooms = self._rooms[key] = {}
            numbers, memory, hold, home, lines = group
            if memory:
                forced = memory_named(self._accelerator, memory).force_double_buffering
                rooms[memory] = self.prints.room(
                    numbers, hold, overlaps=overlaps, forces_double=forced, with_lines=not lines
                )
            if memory and lines:
                rooms[lines] = self.prints.buffers(hold).lines[list(numbers)].sum(0)
            if not memory and not home and not (self._chain.pin and self._chain.pin.loops is not None):
                bits = self._chain.schedule.bits[self._chain.tensors[numbers[0]].name]
                room = _STREAM_ELEMENTS * self._accelerator.array.multipliers * bits
                levels = self._accelerator.levels("I2" if self._weight_side[numbers[0]] else "I1")[:-1]
                rooms |= {level.name: np.array(min(room, level.size / 16)) for level in levels if room < level.size}
        return self._rooms[key]

    def _cost(self, group: _Group) -> Floats:
        """What a group costs beyond the nearest levels.

        The rows are the pJ; the cycles of its buffers' transfers, and of those at the top memory's port; the cycles of
        their first transfers; and then, for each step, those of the step's own traffic at that port.
        """
        if group not in self._traffic:
            prints, prices, (numbers, memory, hold, home, lines) = self.prints, self._relaxations.prices, group
            found = self._traffic[group] = np.zeros((_STEPS + len(self._chain.steps), prints.tiles.shape[1]))
            self._add_streams(found, numbers, memory or home)
            first = self._chain.tensors[numbers[0]]
            if memory and first.is_stored:
                operand = self._chain.uses_of(first)[0][1].memory_operand
                own, (energy, cycles, at_top) = prints.buffers(hold), prices.per_bit(operand, memory, home)
                moved = own.moved[list(numbers)]
                found[:_EXPOSED] += np.array([[energy], [cycles], [at_top]]) * moved.sum(0)
                found[_EXPOSED] += cycles * (moved / own.transfers[list(numbers)]).sum(0)
            if memory and lines:
                both = np.add(prices.per_bit("O", memory, lines), prices.per_bit("I1", memory, lines))
                found[:_EXPOSED] += both[:, None] * prints.buffers(hold).lines_moved[list(numbers)].sum(0)
        return self._traffic[group]

    def _add_streams(self, found: Floats, numbers: Sequence[int], level: StorageLevel) -> None:
        """Adds what the steps move themselves, of tensors that they find at this level."""
        chain, prints, prices = self._chain, self.prints, self._relaxations.prices
        if all(
            level == prices.nearest[operand] for operand in (("I2",) if self._weight_side[numbers[0]] else ("I1", "O"))
        ):
            return
        rates = np.zeros((len(numbers), len(found)))
        for row, number in enumerate(numbers):
            for user, access in chain.uses_of(chain.tensors[number]):
                if (step := chain.costed_steps[user]).problem or (access.operand != "W" and not step.slices):
                    energy, _, cycles = prices.per_bit(
                        access.memory_operand, prices.nearest[access.memory_operand], level
                    )
                    bits = access.elements * access.bits * self._work.visible[user, 0]
                    rates[row, _ENERGY] += energy * bits
                    rates[row, _STEPS + user] += cycles * bits
        passes = prints.streamed_passes[list(numbers)]
        for row, number in enumerate(numbers):
            if number in prints.sums and not chain.tensors[number].is_inner:
                passes[row] = 2 * prints.sums[number] * (passes[row] - 1) + 1
        found += np.einsum("nr,nk->rk", rates, passes)

    def _values(self, overlaps: np.typing.NDArray[np.bool_], totals: Floats) -> tuple[Floats, Floats, Floats]:
        """The estimates, the bounds, and the bounds on the energy alone."""
        work, weights, chain = self._work, self._relaxations.weights, self._chain
        (energy, moving, at_top, exposed), streaming = totals[:, :_STEPS].swapaxes(0, 1), totals[:, _STEPS:]
        per_cycle, port = weights.value(0.0, 1.0), at_top + streaming.sum(1)
        is_layer = np.array([[step.problem is not None] for step in chain.steps])
        own = np.maximum(work.bound + work.streaming, work.least_energy + per_cycle * is_layer * streaming).sum(1)
        bounds = np.maximum(own + per_cycle * moving * ~overlaps, work.least_energy.sum(0) + per_cycle * port)
        steps = np.maximum(work.cycles, streaming)
        busy = steps.sum(1)
        side_by_side = busy
        if any(self.prints.stages):
            beside = [at for at, step in enumerate(chain.steps) if not step.problem and at not in chain.epilogues]
            vector = steps[:, beside].sum(1)
            side_by_side = busy - np.minimum(busy - vector, vector) * (1 - 1 / work.tiles.max(0))
        serial = busy + moving
        cycles = np.where(overlaps, np.minimum(np.maximum(side_by_side + exposed, port), serial), serial)
        tied = weights.tied_value(1.0, 0.0), weights.tied_value(0.0, 1.0)
        estimates = tied[0] * (work.energy.sum(0) + energy) + tied[1] * cycles + work.streaming.sum(0)
        return estimates, bounds + weights.energy * energy, work.least_energy.sum(0) + weights.energy * energy


def _at(sheet: Sheet, row: int, column: int) -> Tiling:
    prints, tiling = sheet.prints, sheet.tilings[row]
    triples = zip(prints.numbers, prints.loops, prints.tiles[:, column].tolist(), strict=True)
    loops = tuple(
        Loop(number, int(tile)) for number, loop, tile in triples if tile < units_of(loop, recomputes=prints.recomputes)
    )
    is_apart = tiling.halo_memory != tiling.memory and bool(prints.buffers(Hold.ONCE).lines[:, column].any())
    halo_memory = tiling.halo_memory if is_apart else tiling.memory
    return tiling._replace(loops=loops, halo_memory=halo_memory, recomputes=prints.recomputes and bool(loops))
