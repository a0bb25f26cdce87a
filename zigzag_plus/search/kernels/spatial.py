"""Branch and bound over the spatial mappings: first which loop lies on each axis, then by halving ranges of factors.

The range to halve is chosen by its *pseudocost*: how much the bound has lately risen for each unit of its width.
"""

import numpy as np

from zigzag_plus.cost.jit import inner, kernel, widen
from zigzag_plus.cost.kernels.records import Record
from zigzag_plus.search.kernels.boxes import next_choice, open_box, open_unrolling
from zigzag_plus.search.kernels.containers import mix, pop, push, remember
from zigzag_plus.search.kernels.energy_filter import passes_energy_filter
from zigzag_plus.search.kernels.objective import tiebreak_of, value_of, worth_exploring
from zigzag_plus.search.kernels.records import AT_LEAST, AT_MOST, NONE, ONLY, Boxes
from zigzag_plus.search.kernels.spatial_bounds import bound_box

FOUND, EXHAUSTED, PAUSED, FULL = range(4)

STEPS_PER_BOX = 10
# A part that is ruled out counts as this rise in the logarithm of the bound. The last split weighs so much in the mean.
MOST_GAIN = 0.3
NEWEST_WEIGHT = 0.2
# Between two dives to a leaf, best-first search gets so many times their steps.
STEPS_BETWEEN_DIVES = 4
# The share of all steps that filtering open boxes may take, and where it closes less than half of their gaps.
FILTER_SHARE = 0.7
VAIN_FILTER_SHARE = 0.1


@inner
def box_is_promising(search: Record, box: Record) -> bool:
    return worth_exploring(search, box.value, tiebreak_of(search, box.energy, box.latency))


@inner
def key_of(search: Record, box: Record) -> float:
    """The bound, with near ties settled by the other figure."""
    return float(np.log(box.value + 1e-300) + 1e-3 * np.log(tiebreak_of(search, box.energy, box.latency) + 1e-300))


@inner
def split_box(model: Record, search: Record, space: Boxes, index: int) -> int:
    """Bound and queue a box's parts, all but the most promising open one, which is returned.

    The first box has no bound, and one part that is all of it.
    """
    whole, axis, column, parts, middle, width = space.boxes[index], 0, 0, 1, 0, np.inf
    open_box(model, search, space.boxes, index)
    if index > 0:
        axis, column = next_choice(model, search)
        parts = model.loop_count if column == NONE else 2
    if parts == 2 and column != NONE:
        least, most = search.least[axis, column], search.most[axis, column]
        middle, width = int(np.sqrt(least * most)), np.log(most / least)
    best, best_key, whole_key, gain = NONE, np.inf, key_of(search, whole), 0.0
    for choice in range(parts):
        part: int = search.box_count
        box = space.boxes[part]
        box.parent, box.axis, box.energy, box.latency, box.value = index, axis, np.inf, np.inf, np.inf
        box.filtered = False
        if column != NONE:
            box.column, box.side, box.limit = column, AT_MOST if choice else AT_LEAST, middle + 1 - choice
        elif search.most_allowed[axis, choice] > 1:
            box.column, box.side = choice, ONLY
        else:
            continue
        search.steps += STEPS_PER_BOX
        if open_box(model, search, space.boxes, part):
            bound_box(model, search)
            box.energy, box.latency = max(whole.energy, search.least_energy), max(whole.latency, search.least_latency)
            box.value = max(whole.value, search.least_value, value_of(search, box.energy, box.latency))
        key = key_of(search, box)
        gain += min(key - whole_key, MOST_GAIN)
        if not box_is_promising(search, box):
            continue
        search.box_count += 1
        if search.is_leaf:
            search.leaf_boxes = push(space.leaves, search.leaf_boxes, key, part)
            continue
        if key < best_key:
            best, part, best_key, key = part, best, key, best_key
        if part != NONE:
            search.open_boxes = push(space.open, search.open_boxes, key, part)
    if width < np.inf:
        search.pseudocosts[axis, column] += (gain / width - search.pseudocosts[axis, column]) * NEWEST_WEIGHT
    return best


@inner
def signature_of(model: Record, search: Record) -> np.uint64:
    """Equal for mirrored spatial mappings, and those that differ only in axes that the memories cannot tell apart."""
    both = np.uint64(0)
    for mirrored in range(2):
        signature = mix(np.uint64(0), model.drain) ^ np.float64(model.fixed_energy).view(np.uint64)
        for index in range(model.level_count):
            level = model.levels[index]
            signature = mix(signature, 2 * level.copies + level.split_sums)
            for position in range(model.loop_count):
                loop = search.mirror[position] if mirrored else position
                signature = mix(signature ^ np.float64(level.average[loop]).view(np.uint64), level.full[loop])
                signature = mix(signature, model.passes[loop])
        both += signature
    return both


@inner
def take_box(model: Record, search: Record, space: Boxes, index: int) -> None:
    """Open a box and bound its flows. Its ancestors may have raised its bounds further."""
    box = space.boxes[index]
    open_box(model, search, space.boxes, index)
    bound_box(model, search)
    search.least_energy = max(search.least_energy, box.energy)
    search.least_latency = max(search.least_latency, box.latency)
    search.least_value = max(search.least_value, box.value)


@inner
def filter_box(model: Record, search: Record, space: Boxes, index: int) -> None:
    """Raise the bounds of a box of several spatial mappings by the energy filter, and queue it again if it passes."""
    box, start = space.boxes[index], search.steps
    take_box(model, search, space, index)
    halfway, share, box.filtered = (box.value + search.best.value) / 2, FILTER_SHARE, True
    if passes_energy_filter(model, search, space.seen):
        box.energy, box.value = search.least_energy, search.least_value
        search.open_boxes = push(space.open, search.open_boxes, key_of(search, box), index)
        share = FILTER_SHARE if box.value > halfway else VAIN_FILTER_SHARE
    search.next_filter_at += (search.steps - start) / share


@kernel
def next_unrolling(model: Record, search: Record, space: Boxes, step_limit: int) -> int:
    """Put the next spatial mapping that passes the energy filter into `model.factors`, lowest bound first.

    If the search is `resumed`, the one that is there already is tested again.
    """
    if search.resumed:
        open_unrolling(model, search)
        bound_box(model, search)
        return FOUND if passes_energy_filter(model, search, space.seen) else PAUSED
    if search.box_count == 0:
        first = space.boxes[0]
        first.parent, first.axis, first.energy, first.latency, first.value = NONE, 0, 0.0, 0.0, 0.0
        search.open_boxes = push(space.open, search.open_boxes, 0.0, widen(0))
        search.box_count, search.next_dive_at, search.next_leaf_at = 1, 0, search.steps + search.steps_between_leaves
    while search.open_boxes + search.leaf_boxes > 0:
        if search.steps > step_limit:
            return PAUSED
        leaf_is_due = (
            search.open_boxes == 0 or space.leaves[0].key <= space.open[0].key or search.steps > search.next_leaf_at
        )
        if search.leaf_boxes > 0 and leaf_is_due:
            index = pop(space.leaves, search.leaf_boxes)
            search.leaf_boxes -= 1
            if not box_is_promising(search, space.boxes[index]):
                continue
            take_box(model, search, space, index)
            if remember(space.tried, signature_of(model, search), search.first_visit, 0.0) == 0:
                continue
            passes = passes_energy_filter(model, search, space.seen)
            search.next_leaf_at = search.steps + search.steps_between_leaves
            if passes:
                return FOUND
            continue
        index, start = pop(space.open, search.open_boxes), search.steps
        search.open_boxes -= 1
        box, dives = space.boxes[index], start >= search.next_dive_at
        if index > 0 and start >= search.next_filter_at and not box.filtered and box_is_promising(search, box):
            filter_box(model, search, space, index)
            continue
        while index == 0 or (index != NONE and box_is_promising(search, space.boxes[index])):
            key = key_of(search, space.boxes[index])
            is_full = search.box_count + model.loop_count + 2 > len(space.boxes)
            if is_full or (not dives and search.open_boxes > 0 and key > space.open[0].key and search.steps > start):
                search.open_boxes = push(space.open, search.open_boxes, key, index)
                if is_full:
                    return FULL
                break
            index = split_box(model, search, space, index)
        if dives:
            search.next_dive_at = search.steps + STEPS_BETWEEN_DIVES * (search.steps - start)
    return EXHAUSTED
