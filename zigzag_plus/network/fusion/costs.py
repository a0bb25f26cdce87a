"""What each way to run a chain costs in one weighted sum, evaluated lazily.

An option starts with a bound from its chain's compulsory traffic. When a shortest path uses it, it gets a shortlist of
tilings with bounds of their own, and then those are costed, one at a time.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import ceil, inf
from typing import NamedTuple

from zigzag_plus.cost.transfers import StorageLevel, tile_memories, weight_memories
from zigzag_plus.network.fusion.chains import Chain, FusedOption
from zigzag_plus.network.fusion.estimates import Relaxations, visible_share
from zigzag_plus.network.fusion.evaluation import FusedSegment, evaluate
from zigzag_plus.network.fusion.footprints import is_online
from zigzag_plus.network.fusion.layout import Layout, is_weight_side
from zigzag_plus.network.fusion.shortlist import Candidate, ChainTable, Shortlister
from zigzag_plus.network.fusion.tiles import TileCosts
from zigzag_plus.network.fusion.tiling import Tiling
from zigzag_plus.network.objective import Estimate


class Breadth(NamedTuple):
    """How many tilings of an option are costed."""

    most: int
    margin: float
    """Those whose estimate is so much above the best one's are dropped."""


@dataclass
class _Progress:
    waiting: list[Candidate]
    best: FusedSegment | None = None
    score: float = inf
    bound: float = inf
    """Of the tilings that are costed."""
    tried: set[Tiling] = field(default_factory=set)


class _Least(NamedTuple):
    """The parts of a chain's first bound that do not depend on where its tensors are."""

    bound: float
    energy: float
    moves: tuple[tuple[str, float] | None, ...]
    """For each stored tensor, its memory operand and the bits that must move."""
    weight_passes: float
    """The bits of weights that must come from the top memory again, if they are all there."""


class FusedCosts:
    """The estimates and the costs of all `FusedOption`s under one set of weights."""

    def __init__(self, relaxations: Relaxations, tiles: TileCosts, breadth: Breadth, tolerance: float) -> None:
        self._relaxations, self._tiles, self._breadth, self._tolerance = relaxations, tiles, breadth, tolerance
        self._weights = relaxations.weights
        self._least: dict[Chain, _Least] = {}
        self._first: dict[tuple[Chain, tuple[StorageLevel, ...]], tuple[float, float, float]] = {}
        self._tables: dict[Chain, ChainTable] = {}
        self._listers: dict[tuple[Chain, tuple[StorageLevel, ...]], Shortlister] = {}
        self._progress: dict[FusedOption, _Progress] = {}

    def estimate(self, option: FusedOption, *, is_guided: bool = False) -> Estimate:
        """The score is the least that can be hoped for or, if it `is_guided`, the least that is likely."""
        if (progress := self._progress.get(option)) is None:
            if option[:2] not in self._listers:
                return Estimate(bound := self._first_bound(option), bound)
            progress = self._listed(option)
        bound = min([progress.bound, *(each.bound for each in progress.waiting)])
        hoped = (each.estimate if is_guided else each.bound for each in progress.waiting)
        return Estimate(min([progress.score, *hoped]), bound)

    def best(self, option: FusedOption) -> FusedSegment | None:
        return progress.best if (progress := self._progress.get(option)) else None

    def score(self, option: FusedOption) -> float:
        return progress.score if (progress := self._progress.get(option)) else inf

    def is_listed(self, option: FusedOption) -> bool:
        return option in self._progress

    def is_settled(self, option: FusedOption) -> bool:
        return option in self._progress and not self._progress[option].waiting

    def refine(self, options: Iterable[FusedOption]) -> None:
        """Lists the tilings of each option or, if they are listed, costs the most promising one."""
        for option in dict.fromkeys(options):
            if (progress := self._progress.get(option)) is None:
                self._listed(option)
            elif progress.waiting:
                self._cost(option, progress, progress.waiting.pop(0).tiling)
                limit = progress.score / (1 + self._tolerance)
                progress.bound = min(
                    [progress.bound, *(each.bound for each in progress.waiting if each.bound >= limit)]
                )
                progress.waiting = [each for each in progress.waiting if each.bound < limit]

    def _cost(self, option: FusedOption, progress: _Progress, tiling: Tiling) -> None:
        layout = Layout(option.chain, tiling, dict(zip(option.chain.stored, option.levels, strict=True)))
        progress.tried.add(tiling)
        self._relaxations.segments.search_steps += 10_000 * len(option.chain.steps)
        if segment := evaluate(layout, dict(option.reserved_bits), self._relaxations.segments, self._tiles):
            weights, figures = self._weights, (segment.energy_pj, segment.latency_cycles)
            progress.bound = min(progress.bound, weights.value(*figures) - segment.doubt)
            if weights.tied_value(*figures) < progress.score:
                progress.best, progress.score = segment, weights.tied_value(*figures)

    def _listed(self, option: FusedOption) -> _Progress:
        chain = option.chain
        if option[:2] not in self._listers:
            if chain not in self._tables:
                self._tables[chain] = ChainTable(chain, self._relaxations)
            self._relaxations.segments.search_steps += 10_000 * len(chain.steps)
            homes = dict(zip(chain.stored, option.levels, strict=True))
            self._listers[option[:2]] = Shortlister(self._tables[chain], homes)
        found = self._listers[option[:2]].best(dict(option.reserved_bits), self._breadth.most)
        first = self._first_bound(option)
        close = (each for each in found if each.estimate <= found[0].estimate * (1 + self._breadth.margin))
        progress = self._progress[option] = _Progress([each._replace(bound=max(each.bound, first)) for each in close])
        return progress

    def _first_bound(self, option: FusedOption) -> float:
        return max(self.resource_bounds(option)[:2])

    def resource_bounds(self, option: FusedOption) -> tuple[float, float, float]:
        """Bounds from the time of the array, and from that of the top memory's port; and the bits of its weights."""
        if option[:2] not in self._first:
            prices, weights, chain = self._relaxations.prices, self._weights, option.chain
            if chain not in self._least:
                self._least[chain] = self._least_of(chain)
            least, energy, cycles = self._least[chain], 0.0, 0.0
            moves = [(move, level) for move, level in zip(least.moves, option.levels, strict=True) if move]
            weight_bits = sum(bits for (operand, bits), level in moves if operand == "I2" and not level)
            if not any(level for (operand, _), level in moves if operand == "I2"):
                moves.append((("I2", least.weight_passes), None))
            for (operand, bits), level in moves:
                each, _, at_top = prices.per_bit(operand, prices.nearest[operand], level)
                energy, cycles = energy + each * bits, cycles + at_top * bits
            on_port = least.energy + weights.value(energy, cycles)
            self._first[option[:2]] = least.bound + weights.energy * energy, on_port, weight_bits
        return self._first[option[:2]]

    def _least_of(self, chain: Chain) -> _Least:
        shares = [1.0] * len(chain.steps)
        for nest in chain.nests:
            if is_online(chain, nest):
                shares[nest.first : nest.last + 1] = [visible_share(chain.steps[nest.last - 1])] * len(nest.rank.spans)
        bound = energy = 0.0
        moves: dict[str, tuple[str, float]] = {}
        for number, (step, share) in enumerate(zip(chain.costed_steps, shares, strict=True)):
            bound += share * self._relaxations.of(step, is_epilogue=number in chain.epilogues).bound
            energy += share * self._relaxations.least_energy(step, is_epilogue=number in chain.epilogues)
            for access in step.accesses:
                if step.problem or (access.operand != "W" and share == 1 and not step.slices):
                    operand, bits = moves.get(access.tensor, (access.memory_operand, 0.0))
                    moves[access.tensor] = operand, max(bits, access.elements * access.bits)
        return _Least(bound, energy, tuple(map(moves.get, chain.stored)), _weight_passes(chain, moves))


def _weight_passes(chain: Chain, moves: dict[str, tuple[str, float]]) -> float:
    """The inner tensors force a number of tiles, for each of which the weights that cannot be held come again."""
    accelerator, sizes = chain.schedule.accelerator, chain.schedule.sizes
    alive = [0] * len(chain.steps)
    for tensor in chain.tensors:
        is_nested = any(nest.first <= min(tensor.users) and max(tensor.users) <= nest.last for nest in chain.nests)
        for step in (
            range(min(tensor.users), max(tensor.users) + 1)
            if tensor.is_inner and not (is_nested or tensor.is_stored)
            else ()
        ):
            alive[step] += sizes[tensor.name]
    room = sum(memory.size for memory in tile_memories(accelerator))
    tiles = ceil(max(alive) / room) if room else 1
    weights = sum(
        moves[tensor.name][1]
        for tensor in chain.tensors
        if tensor.name in moves
        and is_weight_side(chain, tensor)
        and not any(tensor.name in rank.needs for rank in chain.ranks)
    )
    held = max((memory.size for memory in weight_memories(accelerator)), default=0)
    return max(weights - held, 0.0) * max(tiles - 1, 0)
