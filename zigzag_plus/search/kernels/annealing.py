"""Simulated annealing around a good mapping, since stalls that only a whole mapping shows can mislead the bounds."""

import numpy as np

from zigzag_plus.cost.jit import inner, widen
from zigzag_plus.cost.kernels.records import MULTIPLIER, Record
from zigzag_plus.cost.kernels.score import score_temporal
from zigzag_plus.cost.kernels.traffic import has
from zigzag_plus.search.kernels.containers import mix
from zigzag_plus.search.kernels.objective import keep, offer, promising, tiebreak_of, value_of
from zigzag_plus.search.kernels.orders import STEPS_PER_SCORE

# The worsening that is accepted at first, as a share of the gap.
TEMPERATURE = 0.3


@inner
def draw(search: Record, count: int) -> int:
    """The next number below `count` of a fixed sequence."""
    search.random_state = mix(search.random_state, 0.0)
    return int(((search.random_state >> np.uint64(32)) * np.uint64(count)) >> np.uint64(32))


@inner
def restore(model: Record, kept: Record) -> None:
    model.temporal_count = kept.temporal_count
    for index in range(kept.temporal_count):
        model.temporal[index].loop = kept.temporal[index].loop
        model.temporal[index].factor = kept.temporal[index].factor
    for index in range(model.level_count):
        model.levels[index].cut = kept.cuts[index]


@inner
def swap_loops(model: Record, first: int, second: int) -> None:
    a, b = model.temporal[first], model.temporal[second]
    a.loop, a.factor, b.loop, b.factor = b.loop, b.factor, a.loop, a.factor


@inner
def move_loop(model: Record, source: int, target: int, cuts_follow: bool) -> None:
    """Move one loop. Where the cuts follow, the other loops stay in their levels."""
    direction = 1 if target > source else -1
    for index in range(source, target, direction):
        swap_loops(model, index, index + direction)
    for index in range(model.level_count * cuts_follow):
        level = model.levels[index]
        if min(source, target) < level.cut <= max(source, target):
            level.cut -= direction


@inner
def move_cut(model: Record, search: Record) -> None:
    index = draw(search, model.level_count)
    while model.levels[index].memory == MULTIPLIER:
        index = draw(search, model.level_count)
    cut = draw(search, model.temporal_count + 1)
    if draw(search, widen(2)):
        cut = min(model.temporal_count, max(0, model.levels[index].cut + 2 * draw(search, widen(2)) - 1))
    for other in range(model.level_count):
        if other == index or has(search.rules[index].even_with, other):
            model.levels[other].cut = cut
            for upper in range(other, model.operands[model.levels[other].operand].top):
                model.levels[upper].cut = max(cut, model.levels[upper].cut)


@inner
def repair_cuts(model: Record, search: Record) -> bool:
    """Lower cuts until none lies above its upper level's or an even partner's. False if a last cut is then too low."""
    for which in range(3):
        model.levels[model.operands[which].top].cut = model.temporal_count
    changed = True
    while changed:
        changed = False
        for index in range(model.level_count - 1, -1, -1):
            level = model.levels[index]
            cut = level.cut
            if index < model.operands[level.operand].top:
                cut = min(cut, model.levels[index + 1].cut)
            for other in range(model.level_count if search.rules[index].even_with else 0):
                if has(search.rules[index].even_with, other):
                    cut = min(cut, model.levels[other].cut)
            changed |= cut != level.cut
            level.cut = cut
    complete = True
    for which in range(3):
        complete &= model.levels[model.operands[which].top].cut == model.temporal_count
    return complete


@inner
def repair_factors(model: Record) -> bool:
    """Make each loop's outermost factor the least that covers it. False if a factor is then left with nothing to do."""
    covered, outermost, is_whole = model.extents, 0, True
    for loop in range(model.loop_count):
        covered[loop] = 1.0
    for index in range(model.temporal_count):
        covered[model.temporal[index].loop] *= model.temporal[index].factor
        is_whole &= model.temporal[index].factor > 1
    for index in range(model.temporal_count - 1, -1, -1):
        step = model.temporal[index]
        if is_whole and not has(outermost, step.loop):
            outermost |= 1 << step.loop
            step.factor = np.ceil(model.passes[step.loop] * step.factor / covered[step.loop])
            is_whole = step.factor > 1
    return is_whole


@inner
def mutate(model: Record, search: Record) -> None:
    kind = draw(search, 6 - search.tiling.only_divisors)
    first, second = draw(search, model.temporal_count), draw(search, model.temporal_count)
    if kind == 0:
        swap_loops(model, first, second)
    elif kind <= 2:
        move_loop(model, first, second, kind == 1)
    elif kind <= 4:
        move_cut(model, search)
    else:
        factor = model.temporal[first].factor
        model.temporal[first].factor += (2 * draw(search, widen(2)) - 1) * (1 + draw(search, 1 + int(factor) // 4))


@inner
def anneal(model: Record, search: Record, steps: int) -> None:
    """Anneal from the best mapping under this spatial one, accepting ever smaller worsenings."""
    current, end = search.current, search.steps + steps
    restore(model, search.local_best)
    score_temporal(model)
    keep(model, search, current)
    temperature = TEMPERATURE * (current.value / value_of(search, search.least_energy, search.least_latency) - 1)
    while search.steps < end and promising(search, search.least_energy, search.least_latency):
        search.steps += STEPS_PER_SCORE
        for _ in range(1 + draw(search, widen(2))):
            mutate(model, search)
        if repair_factors(model) and repair_cuts(model, search):
            score_temporal(model)
            offer(model, search)
            worsening = value_of(search, model.energy, model.latency) / current.value - 1
            worsening += 1e-5 * (tiebreak_of(search, model.energy, model.latency) / current.tiebreak - 1)
            threshold = -np.log((1 + draw(search, widen(1 << 20))) / (1 << 20))
            if model.fits and worsening <= temperature * threshold * (end - search.steps) / steps:
                keep(model, search, current)
                continue
        restore(model, current)
