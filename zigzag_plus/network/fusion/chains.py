"""A chain: consecutive steps that could be one segment, with the loops that they can share."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from zigzag_plus.cost.transfers import StorageLevel
from zigzag_plus.mapping.segments import PinnedSegment
from zigzag_plus.network.fusion.ranks import SharedRank, Span
from zigzag_plus.network.schedule import Schedule, SizedAccess, Step


class ChainTensor(NamedTuple):
    """A tensor of a chain, with the numbers of the steps that write and read it."""

    name: str
    writers: tuple[int, ...]
    readers: tuple[int, ...]
    is_stored: bool
    """Whether it exists whole, because steps outside the chain use it."""
    is_inner: bool
    """Whether it passes between steps of the chain."""
    users: tuple[int, ...]
    """Its writers and then its readers, from the `first` to the `last`."""
    first: int
    last: int


class SharedLoop(NamedTuple):
    """A rank that the steps from `first` to `last` share. If it is nested, the last of them sums over it."""

    first: int
    last: int
    rank: SharedRank
    is_nested: bool = False

    def span(self, step: int) -> Span | None:
        return self.rank.spans[step - self.first] if self.first <= step <= self.last else None


class TilingPin(NamedTuple):
    """What a mapping file fixes of a chain's tiling."""

    segment: PinnedSegment
    loops: tuple[tuple[int, int], ...] | None
    """The number of each loop in the chain's `loops`, with the units of its tile."""


@dataclass(frozen=True, eq=False)
class Chain:
    """Consecutive steps with the ranks that they share, under the names of the first place where they stand."""

    schedule: Schedule
    steps: tuple[Step, ...]
    ranks: tuple[SharedRank, ...]
    """Those that run through all steps, outermost first."""
    stored: tuple[str, ...]
    """The tensors that exist whole, in the order of an option's levels."""
    epilogues: frozenset[int]
    """The steps that the layer before them does on its way out."""
    costed_steps: tuple[Step, ...]
    """The steps as they run: a layer writes the result of its epilogue, which only reads its other inputs."""
    middle_ranks: tuple[SharedLoop, ...]
    """The loops that could be nested."""
    is_small: bool
    """Whether its network has so few steps that many tilings can be tried."""
    pin: TilingPin | None = None

    @cached_property
    def tensors(self) -> tuple[ChainTensor, ...]:
        found, stored = [], set(self.stored)
        for name, uses in self._uses.items():
            writers = tuple([number for number, access in uses if access.operand == "O"])
            readers = tuple({number: None for number, access in uses if access.operand != "O"})
            users = writers + readers
            found.append(
                ChainTensor(
                    name, writers, readers, name in stored, bool(writers and readers), users, uses[0][0], uses[-1][0]
                )
            )
        return tuple(found)

    @cached_property
    def _uses(self) -> dict[str, list[tuple[int, SizedAccess]]]:
        uses: dict[str, list[tuple[int, SizedAccess]]] = {}
        for number, step in enumerate(self.costed_steps):
            for access in step.accesses:
                uses.setdefault(access.tensor, []).append((number, access))
        return uses

    def uses_of(self, tensor: ChainTensor) -> list[tuple[int, SizedAccess]]:
        """Each access to a tensor, with the number of its step."""
        return self._uses[tensor.name]

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {tensor.name: number for number, tensor in enumerate(self.tensors)}

    @cached_property
    def nests(self) -> tuple[SharedLoop, ...]:
        """The nested loops. Of two that overlap, the one is taken that shrinks its inner tensors most."""
        gains = ((self._gain(nest), nest) for nest in self.middle_ranks)
        found = [(gain, nest) for gain, nest in gains if gain > 1 or (gain and self.is_whole(nest))]
        nests: list[SharedLoop] = []
        for _, nest in sorted(found, key=lambda pair: -pair[0]):
            if all(nest.last < other.first or other.last < nest.first for other in nests):
                nests.append(nest)
        return tuple(sorted(nests, key=lambda nest: nest.first))

    @cached_property
    def loops(self) -> tuple[SharedLoop, ...]:
        """All that a tiling may use: those of the `ranks`, and then the `nests`."""
        return (*(SharedLoop(0, len(self.steps) - 1, rank) for rank in self.ranks), *self.nests)

    @cached_property
    def may_recompute(self) -> bool:
        """Whether tiles can overlap. A tensor that is stored must be made once, and whole."""
        has_halos = any(span.lead > span.trail for rank in self.ranks for span in rank.spans)
        return has_halos and not any(tensor.is_inner and tensor.is_stored for tensor in self.tensors)

    @cached_property
    def barred_levels(self) -> set[tuple[int, str]]:
        """The memories that are not on the way of some access to a stored tensor, each with that tensor's number."""
        schedule, numbers = self.schedule, {name: number for number, name in enumerate(self.stored)}
        return {
            (numbers[access.tensor], memory.name)
            for access in dict.fromkeys(
                access for step in self.steps for access in step.accesses if access.tensor in numbers
            )
            for memory in schedule.accelerator.memories
            if access.memory_operand not in memory.operands
        }

    def accesses_to(self, tensor: ChainTensor) -> list[tuple[Step, SizedAccess]]:
        return [(self.costed_steps[number], access) for number, access in self._uses[tensor.name]]

    def is_whole(self, nest: SharedLoop) -> bool:
        """Whether it encloses all steps that take time."""
        return nest.first == 0 and all(number in self.epilogues for number in range(nest.last + 1, len(self.steps)))

    def _gain(self, nest: SharedLoop) -> float:
        """Its largest inner tensor over its result, or 0 if it cannot be tiled."""
        outer = (shared.spans[nest.first : nest.last + 1] for shared in self.ranks)
        if any(one.rank == other.rank for spans in outer for one, other in zip(spans, nest.rank.spans, strict=True)):
            return 0.0
        inner = [each for each in self.tensors if each.writers and nest.first <= each.writers[0] < nest.last]
        if any(each.is_stored or each.last > nest.last for each in inner):
            return 0.0
        sizes = self.schedule.sizes
        result = next(each.tensor for each in self.costed_steps[nest.last].accesses if each.operand == "O")
        return max((sizes[each.name] for each in inner), default=0) / max(sizes[result], 1)


class Occurrence(NamedTuple):
    """A place where a chain stands, with the names that its stored tensors have there."""

    chain: Chain
    stored: tuple[str, ...]


class FusedOption(NamedTuple):
    """A chain between two states of the trellis."""

    chain: Chain
    levels: tuple[StorageLevel, ...]
    """Where each of its stored tensors is kept."""
    reserved_bits: tuple[tuple[str, int], ...]
    """By memory, what all whole tensors take meanwhile."""
