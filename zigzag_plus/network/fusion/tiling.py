"""A tiling: one way to run a chain of steps, and the tiles into which its loops cut each step."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cache
from itertools import product
from math import prod
from typing import NamedTuple

from zigzag_plus.network.fusion.chains import Chain, SharedLoop
from zigzag_plus.network.fusion.ranks import OPAQUE, Index, Span, index_of


class Hold(IntEnum):
    """How a tensor is kept near the array while its segment runs."""

    ONCE = 0
    """In a buffer that is large enough for no element to move twice."""
    PER_TILE = 1
    """In a buffer for one tile, which is fetched whenever the loops come to it."""
    STREAMED = 2
    """In no buffer: each step moves what it needs, as its mapping says."""


class Loop(NamedTuple):
    number: int
    """Its place in the chain's `loops`."""
    tile: int
    """The units of one iteration."""


class Tiling(NamedTuple):
    """The loops of a segment, outermost first, and where its tiles are kept."""

    loops: tuple[Loop, ...]
    holds: tuple[Hold, ...]
    """For each of the chain's tensors."""
    memory: str | None = None
    """Holds the tiles of activations."""
    weight_memory: str | None = None
    """Holds those that the array takes as its weights."""
    halo_memory: str | None = None
    """Holds the halos that wait for the next round of an outer loop, such as the rows above a tile."""
    recomputes: bool = False
    """Whether halos are computed again, and not kept."""
    overlaps: bool = False
    """Whether tiles are double-buffered, so that the array, the vector unit and the ports work side by side."""


class Ranges(NamedTuple):
    """The positions of a rank in each iteration `i`: from `start + i * stride` on, `length` of them, within `size`."""

    rank: str
    size: int
    start: int
    stride: int
    length: int
    iterations: int

    def at(self, iteration: int) -> range:
        first = self.start + iteration * self.stride
        return range(max(first, 0), min(first + self.length, self.size))

    @property
    def running(self) -> range:
        """The iterations whose tiles are not empty."""
        first = max((-self.start - self.length) // self.stride + 1, 0)
        return range(first, min(-((self.start - self.size) // self.stride), self.iterations))


class TileShape(NamedTuple):
    """The tiles of a step that cost the same."""

    sizes: tuple[tuple[str, int], ...]
    """The length of each rank that a loop tiles."""
    touched: tuple[tuple[int | None, ...], ...]
    """For each of those ranks and each access, the positions of the tensor's axis that are no padding."""
    is_first: bool = True
    is_last: bool = True
    """Whether it starts, and whether it ends, the sums of its outputs."""


def units_of(loop: SharedLoop, *, recomputes: bool) -> int:
    """The smallest tile that leaves the loop one iteration."""
    if not recomputes:
        return loop.rank.units
    return max(-(-span.size // span.rate) for span in loop.rank.spans if not (span.lead or span.trail))


def ranges_of(loop: SharedLoop, span: Span, tile: int, *, recomputes: bool) -> Ranges:
    stride, iterations = tile * span.rate, -(-units_of(loop, recomputes=recomputes) // tile)
    if recomputes:
        return Ranges(span.rank, span.size, span.trail, stride, stride + span.lead - span.trail, iterations)
    return Ranges(span.rank, span.size, span.lead - loop.rank.phase * span.rate, stride, stride, iterations)


def step_ranges(chain: Chain, tiling: Tiling, step: int) -> list[tuple[SharedLoop, Ranges]]:
    """Those of each loop around a step."""
    loops = [(chain.loops[number], tile) for number, tile in tiling.loops]
    spans = [(loop, span, tile) for loop, tile in loops if (span := loop.span(step))]
    return [(loop, ranges_of(loop, span, tile, recomputes=tiling.recomputes)) for loop, span, tile in spans]


# The length of a tile along one rank, and what it touches of each tensor.
_Cut = tuple[int, tuple[int | None, ...]]
# The cuts of some loops, each with the loop's place, and whether such a tile is the first and the last of its sums.
_Part = tuple[tuple[tuple[int, _Cut], ...], bool, bool]


def tile_shapes(chain: Chain, tiling: Tiling, number: int) -> Counter[TileShape]:
    """How many tiles of each shape a step computes, the first tile's shape first. Masked ones are left out."""
    step, pairs = chain.costed_steps[number], step_ranges(chain, tiling, number)
    indices = [[index_of(step, access, ranges.rank) for access in step.accesses] for _, ranges in pairs]
    nested = next((at for at, (loop, _) in enumerate(pairs) if loop.is_nested), None)
    seen = None if nested is None else _seen_keys(chain, tiling, pairs[nested][0])
    plain = [at for at in range(len(pairs)) if at != nested and (seen is None or pairs[at][0] is not seen.queries)]
    factors: list[Counter[_Part]] = [
        Counter({(((at, cut),), True, True): count for cut, count in _cuts(pairs[at][1], indices[at]).items()})
        for at in plain
    ]
    if nested is not None and seen is not None:
        queries = next((at for at, (loop, _) in enumerate(pairs) if loop is seen.queries), None)
        inner = Counter[_Part]()
        sums = number == pairs[nested][0].last
        # Thousands of tiles of queries share their tiles of keys.
        cut_keys = cache(lambda key: _cut(pairs[nested][1].at(key), indices[nested]))
        for iteration, keys in seen.tiles:
            outer = () if queries is None else ((queries, _cut(pairs[queries][1].at(iteration), indices[queries])),)
            for key, count in _ends_and_middle(keys):
                cuts = (*outer, (nested, cut_keys(key)))
                inner[cuts, not sums or key == keys[0], not sums or key == keys[-1]] += count
        factors.append(inner)
    shapes = Counter[TileShape]()
    for choice in product(*(factor.items() for factor in factors)):
        cuts = tuple(sorted(cut for (own, _, _), _ in choice for cut in own))
        sizes = tuple((pairs[at][1].rank, length) for at, (length, _) in cuts)
        ends = (all(key[end] for key, _ in choice) for end in (1, 2))
        shapes[TileShape(sizes, tuple(touched for _, (_, touched) in cuts), *ends)] += prod(n for _, n in choice)
    return shapes


class _SeenKeys(NamedTuple):
    """For each iteration of the loop over the `queries`, the iterations of a nested loop that run."""

    queries: SharedLoop | None
    tiles: list[tuple[int, range]]


def _seen_keys(chain: Chain, tiling: Tiling, nest: SharedLoop) -> _SeenKeys:
    pairs = step_ranges(chain, tiling, nest.last - 1)
    keys = next(ranges for loop, ranges in pairs if loop is nest)
    mask = chain.steps[nest.last - 1].node.mask
    queries = next((pair for pair in pairs if mask and pair[1].rank == mask.queries), None)
    if not mask or mask.keys != keys.rank or queries is None:
        return _SeenKeys(None, [(0, range(keys.iterations))])
    tiles = []
    for iteration in range(queries[1].iterations):
        if rows := queries[1].at(iteration):
            first = 0 if mask.first is None else max(rows[0] + mask.first, 0)
            last = keys.size - 1 if mask.last is None else min(rows[-1] + mask.last, keys.size - 1)
            tiles.append((iteration, range(first // keys.stride, last // keys.stride + 1)))
    return _SeenKeys(queries[0], tiles)


def _ends_and_middle(iterations: range) -> Iterator[tuple[int, int]]:
    """Iterations that stand for all, each with how many it stands for."""
    yield iterations[0], 1
    if len(iterations) > 2:
        yield iterations[1], len(iterations) - 2
    if len(iterations) > 1:
        yield iterations[-1], 1


def _cuts(ranges: Ranges, indices: Sequence[Index | None]) -> Counter[_Cut]:
    """Only the tiles near the ends differ, so each run of equal ones is found by bisection."""
    cuts = Counter[_Cut]()

    def cut(iteration: int) -> _Cut:
        return _cut(ranges.at(iteration), indices)

    def count(first: int, last: int, at_first: _Cut, at_last: _Cut) -> None:
        """Adds the iterations behind `first`, up to `last`."""
        if last - first == 1 or (at_first == at_last and at_first[0] == ranges.length and is_inside(first, last)):
            cuts[at_last] += last - first
        elif last > first:
            at_middle = cut(middle := (first + last) // 2)
            count(first, middle, at_first, at_middle)
            count(middle, last, at_middle, at_last)

    def is_inside(first: int, last: int) -> bool:
        # The two ends can be cut short alike, while the tiles between them are whole.
        return cut((first + last) // 2) == cut(first)

    cuts[cut(0)] += 1
    count(0, ranges.iterations - 1, cut(0), cut(ranges.iterations - 1))
    return Counter({each: number for each, number in cuts.items() if each[0]})


def _cut(positions: range, indices: Sequence[Index | None]) -> _Cut:
    if not positions:
        return 0, ()
    return len(positions), tuple(_touched(positions, each) if each and each is not OPAQUE else None for each in indices)


def _touched(positions: range, index: Index) -> int:
    """From the first position of the axis that a tile touches to the last, and no more than it can pick."""
    first = positions[0] // index.divisor * index.stride + index.offset
    end = positions[-1] // index.divisor * index.stride + index.offset + index.reach
    spanned = max(min(end, index.size) - max(first, 0), 0)
    return min(spanned, len(positions)) if index.picks_one else spanned
