"""The chains of consecutive steps that could be one segment. The equal chains of a network's blocks are one object."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from zigzag_plus.cost.transfers import StorageLevel, tile_memories
from zigzag_plus.mapping.segments import PinnedSegment
from zigzag_plus.network.fusion.ranks import SharedRank, Span, distinct, extended, middle_rank, parallel_ranks, start_at
from zigzag_plus.network.schedule import Schedule, SizedAccess, Step

MOST_STEPS = 32
# Steps fuse for the sake of room where their tensors fill more than this share of the innermost buffer.
_CROWDED = 0.75
# Elsewhere, so many steps fuse for the sake of the vector unit or of a mask.
_MOST_FOR_OVERLAP = 3


class ChainTensor(NamedTuple):
    """A tensor of a chain, with the numbers of the steps that write and read it."""

    name: str
    writers: tuple[int, ...]
    readers: tuple[int, ...]
    is_stored: bool
    """Whether it exists whole, because steps outside the chain use it."""

    @property
    def is_inner(self) -> bool:
        """Whether it passes between steps of the chain."""
        return bool(self.writers and self.readers)

    @property
    def users(self) -> tuple[int, ...]:
        return (*self.writers, *self.readers)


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
    start: int
    steps: tuple[Step, ...]
    ranks: tuple[SharedRank, ...]
    """Those that run through all steps, outermost first."""
    stored: tuple[str, ...]
    """The tensors that exist whole, in the order of an option's levels."""
    pin: TilingPin | None = None

    @cached_property
    def epilogues(self) -> frozenset[int]:
        """The steps that the layer before them does on its way out."""
        return frozenset(
            number
            for number in range(1, len(self.steps))
            if (link := epilogue_link(self.schedule, *self.steps[number - 1 : number + 1])) and link not in self.stored
        )

    @cached_property
    def costed_steps(self) -> tuple[Step, ...]:
        """The steps as they run: a layer writes the result of its epilogue, which only reads its other inputs."""
        steps = list(self.steps)
        for number in self.epilogues:
            layer, epilogue = steps[number - 1 : number + 1]
            link, result = (
                next(each.tensor for each in step.accesses if each.operand == "O") for step in (layer, epilogue)
            )
            accesses = tuple(each._replace(tensor=result) if each.tensor == link else each for each in layer.accesses)
            steps[number - 1] = replace(layer, accesses=accesses)
            others = tuple(each for each in epilogue.accesses if each.tensor not in (link, result))
            steps[number] = replace(epilogue, accesses=others)
        return tuple(steps)

    @cached_property
    def tensors(self) -> tuple[ChainTensor, ...]:
        users: dict[str, tuple[list[int], list[int]]] = {}
        for number, step in enumerate(self.costed_steps):
            for access in step.accesses:
                users.setdefault(access.tensor, ([], []))[access.operand != "O"].append(number)
        return tuple(
            ChainTensor(name, tuple(writers), tuple(dict.fromkeys(readers)), name in self.stored)
            for name, (writers, readers) in users.items()
        )

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {tensor.name: number for number, tensor in enumerate(self.tensors)}

    @cached_property
    def nests(self) -> tuple[SharedLoop, ...]:
        """The nested loops. Of two that overlap, the one is taken that shrinks its inner tensors most."""
        found = []
        for last in range(1, len(self.steps)):
            if (rank := middle_rank(self.steps[: last + 1])) is not None:
                nest = SharedLoop(last + 1 - len(rank.spans), last, rank, is_nested=True)
                gain = self._gain(nest)
                if gain > 1 or (gain and self.is_whole(nest)):
                    found.append((gain, nest))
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
        steps = (self.costed_steps[number] for number in dict.fromkeys(tensor.users))
        return [(step, access) for step in steps for access in step.accesses if access.tensor == tensor.name]

    def is_whole(self, nest: SharedLoop) -> bool:
        """Whether it encloses all steps that take time."""
        return nest.first == 0 and all(number in self.epilogues for number in range(nest.last + 1, len(self.steps)))

    def _gain(self, nest: SharedLoop) -> float:
        """Its largest inner tensor over its result, or 0 if it cannot be tiled."""
        outer = (shared.spans[nest.first : nest.last + 1] for shared in self.ranks)
        if any(one.rank == other.rank for spans in outer for one, other in zip(spans, nest.rank.spans, strict=True)):
            return 0.0
        inner = [each for each in self.tensors if each.writers and nest.first <= each.writers[0] < nest.last]
        if any(each.is_stored or max(each.users) > nest.last for each in inner):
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


def epilogue_link(schedule: Schedule, layer: Step, step: Step) -> str | None:
    """The tensor between a layer and the next step, if the layer can do that step on its way out."""
    if not (layer.problem and step.node.is_epilogue):
        return None
    made, result = ([each for each in one.accesses if each.operand == "O"] for one in (layer, step))
    if len(made) != 1 or len(result) != 1 or (made[0].elements, made[0].bits) != (result[0].elements, result[0].bits):
        return None
    others = [access for user, access in schedule.accesses_by_tensor[made[0].tensor] if user.node is not layer.node]
    is_whole = (
        made[0].elements == schedule.tensors[made[0].tensor].elements == schedule.tensors[result[0].tensor].elements
    )
    is_alike = len(others) == 1 and others[0] in step.accesses and others[0].view == result[0].view is not None
    return made[0].tensor if is_whole and is_alike else None


class ChainFinder:
    """Lists the chains of a schedule. `steps` are its own as they run in a segment, and None where one may not.

    The `pinned` tensors exist whole. Unless it is `thorough`, it lists only chains that something can be gained from.
    """

    def __init__(
        self, schedule: Schedule, steps: Sequence[Step | None], pinned: Collection[str], *, thorough: bool
    ) -> None:
        self._schedule, self._steps, self._pinned, self._thorough = schedule, steps, pinned, thorough
        self._last_use: dict[str, int] = {}
        self._first_write: dict[str, int] = {}
        for position, step in enumerate(schedule.steps):
            self._last_use |= dict.fromkeys((*step.alive, *(each.tensor for each in step.node.reads)), position)
            self._last_use |= dict.fromkeys((each.tensor for each in step.node.writes), position)
            for access in step.node.writes:
                self._first_write.setdefault(access.tensor, position)
        kinds: dict[object, int] = {}
        self._kinds = [kinds.setdefault(step and _kind(step), len(kinds)) for step in steps]
        room = min((memory.size for memory in tile_memories(schedule.accelerator)), default=None)
        self._has_buffer = room is not None
        self._is_crowded = [
            room is not None and sum(schedule.sizes[name] for name in step.alive) > _CROWDED * room
            for step in schedule.steps
        ]
        self._is_epilogue = [
            bool(position and epilogue_link(schedule, schedule.steps[position - 1], step))
            for position, step in enumerate(schedule.steps)
        ]
        self._known: dict[object, tuple[int, Chain | None]] = {}

    def all_chains(self) -> list[list[Occurrence]]:
        """For each position, the chains that start there."""
        found: list[list[Occurrence]] = [[] for _ in self._steps]
        for last in range(len(self._steps)):
            for first, occurrence in self._ending_at(last, max(0, last + 1 - MOST_STEPS), self._may_join):
                if self._is_worthwhile(first, last, occurrence.chain):
                    found[first].append(occurrence)
        return found

    def chain_between(self, first: int, last: int) -> Occurrence | None:
        return dict(self._ending_at(last, first, lambda *_: True)).get(first)

    def _may_join(self, position: int, last: int) -> bool:
        """Whether a step may gain from being put before those up to `last`."""
        if self._is_epilogue[position + 1]:
            return True
        if not self._has_buffer:
            return False
        is_short = last - position < _MOST_FOR_OVERLAP
        return self._thorough or is_short or self._is_tight(position)

    def _is_tight(self, position: int) -> bool:
        """Whether a cut behind this step may cost traffic."""
        if self._is_crowded[position] or self._is_crowded[position + 1] or self._is_epilogue[position + 1]:
            return True
        one, other = ({each.tensor for each in self._schedule.steps[at].accesses} for at in (position, position + 1))
        return any(self._schedule.tensors[name].role == "input" for name in one & other)

    def _is_worthwhile(self, first: int, last: int, chain: Chain) -> bool:
        steps = chain.steps
        if len(steps) == 1:
            may_gain = self._thorough or self._is_crowded[first]
            return self._has_buffer and may_gain and any(shared.has_halos for shared in chain.ranks)
        if len(steps) == 2 and chain.epilogues:
            return True
        if not chain.ranks and not any(map(chain.is_whole, chain.nests)):
            return False
        if (
            not any(tensor.users[0] == 0 and max(tensor.users) > 0 for tensor in chain.tensors)
            and 1 not in chain.epilogues
        ):
            return False
        if self._thorough:
            return True
        if any(self._is_epilogue[at] for at in (first, last + 1) if at < len(self._steps)):
            return False
        if all(map(self._is_tight, range(first, last))):
            return True
        is_masked = any(step.node.mask for step in steps) and bool(chain.nests)
        units = {bool(step.problem) for number, step in enumerate(steps) if number not in chain.epilogues}
        return len(steps) <= _MOST_FOR_OVERLAP and (is_masked or (len(units) > 1 and self._has_vector_unit))

    @property
    def _has_vector_unit(self) -> bool:
        return self._schedule.accelerator.vector_unit is not None

    def _ending_at(
        self, last: int, least: int, may_join: Callable[[int, int], bool]
    ) -> Iterator[tuple[int, Occurrence]]:
        """Walks backwards. A chain is known by its first step, that step's tensors, and the chain behind it."""
        numbers: dict[str, int] = {}
        made: set[str] = set()
        follower, key, final = _Follower(self._steps, last), -1, self._steps[last]
        for first in range(last, least - 1, -1):
            step = self._steps[first]
            if (
                not step
                or not final
                or (step.node.branch, step.node.repeats) != (final.node.branch, final.node.repeats)
            ):
                return
            # A tensor that a step reads before a later one writes it is the state of a loop.
            if (first < last and not may_join(first, last)) or any(
                each.operand != "O" and (each.tensor in made or _writes(step, each.tensor)) for each in step.accesses
            ):
                return
            made.update(each.tensor for each in step.accesses if each.operand == "O")
            wiring = tuple(
                (numbers.setdefault(each.tensor, len(numbers)), self._facts(each.tensor, first, last))
                for each in step.accesses
            )
            stored = tuple(name for name in numbers if name not in made or self._is_stored(name, first, last))
            signature = key, self._kinds[first], wiring
            if signature not in self._known:
                self._known[signature] = len(self._known), self._chain(first, last, follower, stored)
            key, chain = self._known[signature]
            if chain is None:
                return
            if not any(
                each.is_inner and (len(each.writers) > 1 or not self._is_whole(chain, each)) for each in chain.tensors
            ):
                yield first, Occurrence(chain, stored)

    def _is_whole(self, chain: Chain, tensor: ChainTensor) -> bool:
        """Whether its writer makes all of it."""
        written = next(each for each in chain.costed_steps[tensor.writers[0]].accesses if each.tensor == tensor.name)
        return written.elements == self._schedule.tensors[tensor.name].elements

    def _chain(self, first: int, last: int, follower: "_Follower", stored: tuple[str, ...]) -> Chain | None:
        ranks = follower.back_to(first)
        if not ranks and last - first >= 8:
            return None
        steps = tuple(step for step in self._steps[first : last + 1] if step)
        return Chain(self._schedule, first, steps, ranks, stored)

    def _facts(self, name: str, first: int, last: int) -> tuple[object, ...]:
        tensor = self._schedule.tensors[name]
        return self._schedule.sizes[name], tensor.elements, tensor.role == "weight", self._is_stored(name, first, last)

    def _is_stored(self, name: str, first: int, last: int) -> bool:
        tensor = self._schedule.tensors[name]
        if tensor.role != "activation" or tensor.stays_on_top or name in self._pinned:
            return True
        is_read = any(access.operand != "O" for _, access in self._schedule.accesses_by_tensor[name])
        return not is_read or self._last_use[name] > last or self._first_write.get(name, -1) < first


class _Follower:
    """Follows the ranks of one step backwards, as far as it is asked to."""

    def __init__(self, steps: Sequence[Step | None], last: int) -> None:
        self._steps, self._reached = steps, last + 1
        self._ranks: list[SharedRank] | None = None

    def back_to(self, first: int) -> tuple[SharedRank, ...]:
        for position in range(self._reached - 1, first - 1, -1):
            step = self._steps[position]
            assert step is not None
            own = parallel_ranks(step)
            if self._ranks is None:
                found = [start_at(step, rank) for rank in own]
            else:
                found = [extended(shared, step, own) for shared in self._ranks]
            self._ranks = distinct(shared for shared in found if shared)
        self._reached = first
        return tuple(self._ranks or ())


def _writes(step: Step, name: str) -> bool:
    return any(access.tensor == name and access.operand == "O" for access in step.accesses)


def _kind(step: Step) -> tuple[object, ...]:
    """All that a step's cost in a segment depends on."""
    node, accesses = step.node, tuple(access._replace(tensor="") for access in step.accesses)
    work = node.einsum, node.operations, node.timed_operations, node.is_softmax, node.mask, node.is_epilogue
    return step.problem, work, accesses, step.slices
