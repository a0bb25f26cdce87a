"""The orders of loops and the tile sizes that are tried for a chain."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import prod

import numpy as np

from zigzag_plus.network.fusion.chains import Chain, SharedLoop
from zigzag_plus.network.fusion.footprints import Footprints, is_online
from zigzag_plus.network.fusion.tiling import units_of

# Up to so many combinations of sizes are all tried.
MOST_COMBINATIONS = 1500
# Up to so many tiles, every number of them is tried; beyond it, numbers that grow by this factor.
_EVERY_COUNT, _GROWTH = 12, 1.2
_ALIGNMENTS = (4, 16, 32)
_MOST_ROWS = 64


def all_footprints(chain: Chain) -> Iterator[Footprints]:
    """One for each order of loops and way to treat halos, with a column for each combination of tile sizes."""
    outer, nests = tuple(range(len(chain.ranks))), tuple(range(len(chain.ranks), len(chain.loops)))
    halos = chain.pin and chain.pin.segment.halos
    if chain.pin and (loops := chain.pin.loops) is not None:
        tiles = _table([[tile for _, tile in loops]], len(loops))
        yield Footprints(chain, [number for number, _ in loops], tiles, recomputes=halos == "recomputed")
        return
    for recomputes in (halos == "recomputed",) if halos else (False, True) if chain.may_recompute else (False,):
        columns = _outer_tiles(chain, recomputes=recomputes)
        yield Footprints(chain, outer, _table(columns, len(outer)), recomputes=recomputes)
        if not nests or (recomputes and not halos):
            continue
        inner = _nested_tiles(chain.nests, MOST_COMBINATIONS // len(columns))
        if not inner:
            continue
        if len(columns) * len(inner) > MOST_COMBINATIONS:
            columns = _outer_tiles(chain, recomputes=recomputes, is_nesting=True)
        both = [(*one, *other) for one, other in product(columns, inner)]
        yield Footprints(chain, outer + nests, _table(both, len(chain.loops)), recomputes=recomputes)
        nest = chain.nests[0]
        if outer and chain.is_whole(nest) and not is_online(chain, nest) and not chain.epilogues:
            few = _outer_tiles(chain, recomputes=recomputes, is_coarse=True)
            sizes = _sizes(nest.rank.units, MOST_COMBINATIONS // len(few))[:-1]
            both = [(size, *others) for size, others in product(sizes, few)]
            yield Footprints(chain, nests + outer, _table(both, len(chain.loops)), recomputes=recomputes)


def _table(columns: Sequence[Sequence[int]], rows: int) -> np.typing.NDArray[np.float64]:
    return np.ascontiguousarray(np.array(columns, float).reshape(len(columns), rows).T)


def _outer_tiles(
    chain: Chain, *, recomputes: bool, is_nesting: bool = False, is_coarse: bool = False
) -> list[tuple[int, ...]]:
    """One loop takes many sizes, and those inside it stay whole. Those outside it are whole or take single units.

    The loop just outside it also takes powers of two, if its tiles are better for being longer.
    """
    loops = chain.loops[: len(chain.ranks)]
    units = [units_of(loop, recomputes=recomputes) for loop in loops]
    if prod(units) <= MOST_COMBINATIONS // 8 or (not chain.nests and prod(units) <= MOST_COMBINATIONS // 3):
        return list(product(*(range(1, count + 1) for count in units)))
    found = {tuple(units): None}
    for at, count in enumerate(units):
        if at and is_nesting and loops[at - 1].rank.has_halos:
            continue
        own = _powers_of_two(count) if is_coarse else _sizes(count, 0)[:-1]
        for singles in range(at + 1):
            choices: list[tuple[int, ...]] = [(1,) if before < singles else (units[before],) for before in range(at)]
            if at and singles == at and _gains_from_length(chain, loops[at - 1]):
                choices[-1] = _powers_of_two(min(units[at - 1], _MOST_ROWS + 1))
            elif at and singles < at and not _is_channel(chain, loops[singles]):
                continue
            found |= dict.fromkeys(product(*choices, own, *((whole,) for whole in units[at + 1 :])))
    return list(found)


def _gains_from_length(chain: Chain, loop: SharedLoop) -> bool:
    return loop.rank.has_halos or _is_channel(chain, loop)


def _is_channel(chain: Chain, loop: SharedLoop) -> bool:
    """Whether it runs along some weights."""
    return any(chain.schedule.is_weight(name) for name in loop.rank.needs)


def _nested_tiles(nests: Sequence[SharedLoop], most: int) -> list[tuple[int, ...]]:
    """All nested loops of a chain take one size, or half their rank if that is less."""
    units = [nest.rank.units for nest in nests]
    if min(units) < 2:
        return []
    sizes = range(1, max(units)) if max(units) <= most else _powers_of_two(max(units))
    halves = [count if len(nests) == 1 else -(-count // 2) for count in units]
    return list(dict.fromkeys(tuple(min(size, half) for half in halves) for size in sizes))


def _powers_of_two(limit: int) -> tuple[int, ...]:
    """Those below the limit, and 1 in any case."""
    return tuple(1 << power for power in range(max((limit - 1).bit_length(), 1)))


@lru_cache(1024)
def _sizes(units: int, most: int) -> tuple[int, ...]:
    """The least size for each number of tiles, the next that an array is likely to divide, and powers of two.

    If there are at most `most` sizes, it gives them all. The last is the whole loop.
    """
    if units <= most:
        return tuple(range(1, units + 1))
    counts = list(range(1, _EVERY_COUNT + 1))
    while counts[-1] < units:
        counts.append(round(counts[-1] * _GROWTH))
    least = {-(-units // count) for count in counts}
    aligned = {
        -(-size // step) * step
        for size in least
        for step in _ALIGNMENTS
        if 8 * step > size > step / 2 or step == 32 < size
    }
    return tuple(sorted(size for size in {*least, *aligned, *_powers_of_two(units)} if size <= units))
