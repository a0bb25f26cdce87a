"""Branch and bound over the spatial mappings: first which loop lies on each axis, then by halving ranges of factors.

The range to halve is chosen by its *pseudocost*: how much the bound has lately risen for each unit of its width.
"""

import numpy as np

from zigzag_plus.cost.jit import inner, kernel, widen
from zigzag_plus.cost.kernels.records import Record
from zigzag_plus.search.kernels.boxes import next_choice, open_box
from zigzag_plus.search.kernels.containers import mix, pop, push, remember
from zigzag_plus.search.kernels.energy_filter import measure_room, passes_energy_filter
from zigzag_plus.search.kernels.lattice import factorize
from zigzag_plus.search.kernels.objective import tiebreak_of, value_of, worth_exploring
from zigzag_plus.search.kernels.records import AT_LEAST, AT_MOST, GROUPS, NONE, ONLY, Boxes
from zigzag_plus.search.kernels.spatial_bounds import bound_box

FOUND, EXHAUSTED, PAUSED, FULL = range(4)

STEPS_PER_BOX = 4


@inner
def box_is_promising(search: Record, box: Record) -> bool:
    return worth_exploring(search, box.value, tiebreak_of(search, box.energy, box.latency))


@inner
def key_of(search: Record, box: Record) -> float:
    """The bound, with near ties settled by the other figure."""
    return float(np.log(box.value + 1e-300) + 1e-3 * np.log(tiebreak_of(search, box.energy, box.latency) + 1e-300))


@inner
def add_box(model: Record, search: Record, space: Boxes) -> int:
    """Bound the box that is next in the array. Queue it if it is a leaf; return it if it is open and promising."""
    index: int = search.box_count
    box = space.boxes[index]
    search.steps += STEPS_PER_BOX
    box.value = np.inf
    if not open_box(model, search, space.boxes, index):
        return NONE
    is_leaf = True
    for axis in range(model.axis_count):
        for loop in range(model.loop_count):
            is_leaf &= search.least[axis, loop] == search.most[axis, loop]
    bound_box(model, search, is_leaf)
    box.energy, box.latency = max(box.energy, search.least_energy), max(box.latency, search.least_latency)
    box.value = max(search.least_value, value_of(search, box.energy, box.latency))
    if not box_is_promising(search, box):
        return NONE
    search.box_count += 1
    if not is_leaf:
        return index
    search.leaf_boxes = push(space.leaves, search.leaf_boxes, key_of(search, box), index)
    return NONE


@inner
def split_box(model: Record, search: Record, space: Boxes, index: int) -> int:
    """Queue a box's parts, all but the most promising open one, which is returned."""
    open_box(model, search, space.boxes, index)
    search.steps += STEPS_PER_BOX
    axis, column = next_choice(model, search)
    least, most = search.least[axis, max(column, 0)], search.most[axis, max(column, 0)]
    whole, middle, gain = space.boxes[index], int(np.sqrt(least * most)), 0.0
    best, best_key, whole_key = NONE, np.inf, key_of(search, whole)
    for choice in range(model.loop_count if column == NONE else 2):
        box = space.boxes[search.box_count]
        box.parent, box.axis, box.energy, box.latency = index, axis, whole.energy, whole.latency
        if column != NONE:
            box.column, box.side, box.limit = column, AT_MOST if choice else AT_LEAST, middle + 1 - choice
        elif search.most_allowed[axis, choice] > 1:
            box.column, box.side = choice, ONLY
        else:
            continue
        part = add_box(model, search, space)
        key = key_of(search, box)
        gain += min(max(0.0, key - whole_key), search.knobs[1])
        if part != NONE and key < best_key:
            best, part, best_key, key = part, best, key, best_key
        if part != NONE:
            search.open_boxes = push(space.open, search.open_boxes, key, part)
    if column != NONE:
        pseudocost = search.pseudocosts[axis, column]
        search.pseudocosts[axis, column] += (gain / np.log(most / least) - pseudocost) * search.knobs[2]
    return best


@inner
def signature_of(model: Record) -> np.uint64:
    """Equal for spatial mappings that differ only in axes that the memories cannot tell apart."""
    signature = mix(np.uint64(0), model.drain) ^ np.float64(model.fixed_energy).view(np.uint64)
    for index in range(model.level_count):
        level = model.levels[index]
        signature = mix(signature, 2 * level.copies + level.split_sums)
        for loop in range(model.loop_count):
            signature = mix(signature ^ np.float64(level.average[loop]).view(np.uint64), level.full[loop])
    for loop in range(model.loop_count):
        signature = mix(signature, model.passes[loop])
    return signature


@kernel
def next_unrolling(model: Record, search: Record, space: Boxes, step_limit: int) -> int:
    """Put the next spatial mapping that passes the energy filter into `model.factors`, lowest bound first."""
    if search.box_count == 0:
        root = space.boxes[0]
        root.parent, root.energy, root.latency = NONE, 0.0, 0.0
        if add_box(model, search, space) != NONE:
            search.open_boxes = push(space.open, search.open_boxes, 0.0, widen(0))
        search.box_count, search.next_leaf_at = 1, search.steps + search.steps_between_leaves
        search.next_dive_at = 0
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
            open_box(model, search, space.boxes, index)
            bound_box(model, search, index >= 0)
            if remember(space.tried, signature_of(model), search.first_visit, 0.0) == 0:
                continue
            factorize(model, search)
            measure_room(model, search)
            passes = passes_energy_filter(model, search, space.seen)
            search.next_leaf_at = search.steps + search.steps_between_leaves
            if passes:
                return FOUND
            continue
        index, start = pop(space.open, search.open_boxes), search.steps
        search.open_boxes -= 1
        dives = start >= search.next_dive_at
        while index != NONE and box_is_promising(search, space.boxes[index]):
            key, is_full = key_of(search, space.boxes[index]), search.box_count + model.loop_count + 2 > len(space.boxes)
            if is_full or (not dives and search.open_boxes > 0 and key > space.open[0].key and search.steps > start):
                search.open_boxes = push(space.open, search.open_boxes, key, index)
                if is_full:
                    return FULL
                break
            index = split_box(model, search, space, index)
        if dives:
            search.next_dive_at = search.steps + int(search.knobs[3] * (search.steps - start))
    return EXHAUSTED


@kernel
def resume_unrolling(model: Record, search: Record) -> None:
    """Bound the spatial mapping in `model.factors` again, for another search under it."""
    for axis in range(model.axis_count):
        least, most = search.least[axis], search.most[axis]
        for column in range(model.loop_count + GROUPS + 1):
            least[column] = model.factors[axis, column] if column < model.loop_count else 1.0
        for column in range(model.loop_count + GROUPS):
            least[search.parents[column]] *= least[column]
        for column in range(model.loop_count + GROUPS + 1):
            most[column] = least[column]
    bound_box(model, search, model.axis_count >= 0)
    factorize(model, search)
    measure_room(model, search)
