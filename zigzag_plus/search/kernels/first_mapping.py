"""A first mapping under a spatial one, from the energy filter's chain. The lattice's estimates can miss that chain."""

import numpy as np

from zigzag_plus.cost.jit import inner, widen
from zigzag_plus.cost.kernels.records import Record
from zigzag_plus.cost.kernels.score import score_temporal
from zigzag_plus.cost.kernels.traffic import has
from zigzag_plus.search.kernels.objective import offer
from zigzag_plus.search.kernels.orders import STEPS_PER_SCORE


@inner
def add_loop(model: Record, search: Record, loop: int, extent: float) -> None:
    """Grow a loop's tile to an extent, in prime factors."""
    rest, prime = int(np.ceil(extent / search.tiling.extents[loop])), 2
    search.tiling.extents[loop] = extent
    while rest > 1:
        prime = rest if prime * prime > rest else prime
        if rest % prime:
            prime += 1
            continue
        step = model.temporal[model.temporal_count]
        step.loop, step.factor, rest = loop, prime, rest // prime
        model.temporal_count += 1


@inner
def offer_filter_chain(model: Record, search: Record) -> None:
    """Score the chain, with the loops that index an operand directly under its cut, which widens its window."""
    tiling = search.tiling
    model.temporal_count = 0
    for loop in range(model.loop_count):
        tiling.extents[loop] = 1.0
    for which in range(3):
        tiling.left[which] = search.boundaries[which]
        for loop in range(model.loop_count):
            tiling.best_path[model.operands[which].top, loop] = model.passes[loop]
    for _ in range(model.level_count - 1):
        chosen, smallest = 0, np.inf
        for which in range(3):
            size = 1.0 if tiling.left[which] >= 0 else np.inf
            for loop in range(model.loop_count if tiling.left[which] >= 0 else 0):
                size *= tiling.best_path[model.operands[which].top - tiling.left[which], loop]
            if size < smallest:
                chosen, smallest = which, size
        operand = model.operands[chosen]
        index = operand.top - tiling.left[chosen]
        for position in range(2 * model.loop_count):
            is_relevant, loop = divmod(position, model.loop_count)
            if has(operand.relevant, loop) == is_relevant:
                add_loop(model, search, widen(loop), tiling.best_path[index, loop])
        model.levels[index].cut = model.temporal_count
        tiling.left[chosen] -= 1
    score_temporal(model)
    offer(model, search)
    search.steps += STEPS_PER_SCORE
