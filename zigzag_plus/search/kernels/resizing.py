"""Tries other tile sizes in a good mapping, one at a time. The lattice lacks those that only just fit."""

import numpy as np

from zigzag_plus.cost.jit import inner, widen
from zigzag_plus.cost.kernels.records import Record
from zigzag_plus.cost.kernels.score import score_temporal
from zigzag_plus.search.kernels.annealing import repair_factors, restore
from zigzag_plus.search.kernels.objective import keep, offer
from zigzag_plus.search.kernels.orders import STEPS_PER_SCORE

# A factor is tried up to so many times larger or smaller, in at most so many steps each way.
REACH = 2
MOST_TRIES = 16


@inner
def join_factors(model: Record) -> None:
    """Make one loop of the neighbouring factors that no cut parts."""
    count = 0
    for index in range(model.temporal_count):
        step, joins = model.temporal[index], count > 0 and model.temporal[index].loop == model.temporal[count - 1].loop
        for level in range(model.level_count):
            joins &= model.levels[level].cut != count
        if joins:
            model.temporal[count - 1].factor *= step.factor
            for level in range(model.level_count):
                model.levels[level].cut -= model.levels[level].cut > count
        else:
            model.temporal[count].loop, model.temporal[count].factor = step.loop, step.factor
            count += 1
    model.temporal_count = count


@inner
def resize_factor(model: Record, search: Record, index: int) -> None:
    """Offer the current mapping with other sizes of one factor. The next of its loop keeps its tile, or its count."""
    temporal = search.current.temporal
    loop, factor, outer, more = temporal[index].loop, temporal[index].factor, index, 0
    tiles, stride = model.passes[loop], max(1.0, np.floor(factor / MOST_TRIES))
    for other in range(search.current.temporal_count - 1, -1, -1):
        if temporal[other].loop == loop and other != index:
            tiles = np.ceil(tiles / temporal[other].factor) if other < index else tiles
            outer, more = (other, more + 1) if other > index else (outer, more)
    # The outermost factor follows from the others.
    for grows in range(2 if more else 0):
        size = factor
        while True:
            # Of the sizes that leave as many tiles, the smallest takes the least room.
            count = np.ceil(tiles / max(1.0, size - stride))
            if grows:
                count = min(np.ceil(tiles / size) - 1, np.ceil(tiles / (size + stride)))
            size = np.ceil(tiles / max(count, 1.0))
            if size < 2 or size >= tiles or size > REACH * factor or size * REACH < factor:
                break
            fits = False
            for keeps_tile in range(1 + (more > 1)):
                restore(model, search.current)
                model.temporal[index].factor = size
                if keeps_tile:
                    model.temporal[outer].factor = np.floor(temporal[outer].factor * factor / size)
                if repair_factors(model):
                    score_temporal(model)
                    offer(model, search)
                    search.steps += STEPS_PER_SCORE
                    fits |= model.fits
            if grows and not fits:
                break


@inner
def resize_tiles(model: Record, search: Record) -> None:
    """Improve the best mapping under this spatial one, until no other size of a single factor does."""
    known = np.inf
    while search.local_best.value * 1.0001 < known:
        known = search.local_best.value
        restore(model, search.local_best)
        join_factors(model)
        keep(model, search, search.current)
        for index in range(search.current.temporal_count):
            resize_factor(model, search, widen(index))
