"""Branch and bound over the spatial mappings: first which loop lies on each axis, then by which factor."""

import numpy as np

from zigzag_plus.cost.jit import inner, kernel, widen
from zigzag_plus.cost.kernels.records import Array, Record
from zigzag_plus.search.kernels.containers import mix, pop, push, remember
from zigzag_plus.search.kernels.energy_filter import passes_energy_filter
from zigzag_plus.search.kernels.objective import tiebreak_of, worth_exploring
from zigzag_plus.search.kernels.records import NONE, Boxes
from zigzag_plus.search.kernels.spatial_bounds import bound_box, bound_unrolling

FOUND, EXHAUSTED, PAUSED, FULL = range(4)

STEPS_PER_BOX = 40


@inner
def open_box(model: Record, search: Record, boxes: Array, index: int) -> bool:
    """Set `search.least` and `search.most` to a box's factors, and return whether it holds any mapping."""
    least, most = search.least, search.most
    for axis in range(model.axis_count):
        for loop in range(model.loop_count):
            least[axis, loop], most[axis, loop] = search.least_allowed[axis, loop], search.most_allowed[axis, loop]
    while boxes[index].parent != NONE:
        box = boxes[index]
        if box.factor > 0:
            least[box.axis, box.loop] = most[box.axis, box.loop] = box.factor
        else:
            for loop in range(model.loop_count):
                if loop != box.loop:
                    most[box.axis, loop] = 1
                if loop < box.loop and search.most_allowed[box.axis, loop] > 1:
                    # The unused axis belongs to the first loop's box alone.
                    least[box.axis, box.loop] = max(2.0, least[box.axis, box.loop])
        index = box.parent
    for axis in range(model.axis_count):
        room = search.axis_sizes[axis]
        for loop in range(model.loop_count):
            room /= least[axis, loop]
        for loop in range(model.loop_count):
            most[axis, loop] = min(most[axis, loop], np.floor(room * least[axis, loop] * (1 + 1e-13)))
    holds_any = True
    for loop in range(model.loop_count):
        room = model.sizes[loop]
        for axis in range(model.axis_count):
            room /= least[axis, loop]
        for axis in range(model.axis_count):
            most[axis, loop] = min(most[axis, loop], np.floor(room * least[axis, loop] * (1 + 1e-13)))
            holds_any &= least[axis, loop] <= most[axis, loop]
    return holds_any


@inner
def next_choice(model: Record, search: Record) -> tuple[int, int]:
    """An axis whose loop is open, with NONE; else an axis and loop whose factor is open; else NONE twice."""
    for axis in range(model.axis_count):
        candidates = 0
        for loop in range(model.loop_count):
            candidates += search.most[axis, loop] > 1
        if search.one_loop[axis] and candidates > 1:
            return axis, NONE
    for axis in range(model.axis_count):
        for loop in range(model.loop_count):
            if search.least[axis, loop] < search.most[axis, loop]:
                return axis, loop
    return NONE, NONE


@inner
def wastes_lanes(model: Record, search: Record) -> bool:
    """Whether a loop on a single axis would take the same passes with a smaller factor that is allowed."""
    for loop in range(model.loop_count):
        axes, last = 0, 0
        for axis in range(model.axis_count):
            if search.most[axis, loop] > 1:
                axes, last = axes + 1, axis
        factor, size = search.most[last, loop], model.sizes[loop]
        chosen = factor == search.least[last, loop] and factor > search.least_allowed[last, loop]
        if axes == 1 and chosen and np.ceil(size / (factor - 1)) == np.ceil(size / factor):
            return True
    return False


@inner
def take_factors(model: Record, search: Record) -> None:
    for axis in range(model.axis_count):
        for loop in range(model.loop_count):
            model.factors[axis, loop] = search.most[axis, loop]


@inner
def box_is_promising(search: Record, box: Record) -> bool:
    return worth_exploring(search, box.value, tiebreak_of(search, box.energy, box.latency))


@inner
def key_of(search: Record, box: Record) -> float:
    """The bound, with near ties settled by the other figure."""
    return float(np.log(box.value + 1e-300) + 1e-3 * np.log(tiebreak_of(search, box.energy, box.latency) + 1e-300))


@inner
def add_box(model: Record, search: Record, space: Boxes, parent: int, axis: int, loop: int, factor: int) -> int:
    """Bound a new box. Queue it if it is a leaf; return it if it is open and promising, else NONE."""
    index: int = search.box_count
    box = space.boxes[index]
    box.parent, box.axis, box.loop, box.factor = parent, axis, loop, factor
    search.steps += STEPS_PER_BOX // 4
    if not open_box(model, search, space.boxes, index) or wastes_lanes(model, search):
        return NONE
    search.steps += STEPS_PER_BOX
    is_leaf = next_choice(model, search)[0] == NONE
    bound_box(model, search)
    box.energy, box.latency, box.value = search.least_energy, search.least_latency, search.least_value
    if is_leaf and box_is_promising(search, box):
        search.steps += STEPS_PER_BOX
        take_factors(model, search)
        bound_unrolling(model, search)
        box.energy, box.latency, box.value = search.least_energy, search.least_latency, search.least_value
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
    axis, loop = next_choice(model, search)
    first, last = 0, model.loop_count - 1
    if loop != NONE:
        first, last = int(search.least[axis, loop]), int(search.most[axis, loop])
    best = NONE
    for choice in range(last, first - 1, -1):
        if loop == NONE and search.most_allowed[axis, choice] == 1:
            continue
        part = add_box(model, search, space, index, axis, choice if loop == NONE else loop, choice * (loop != NONE))
        if part != NONE and (best == NONE or key_of(search, space.boxes[part]) < key_of(search, space.boxes[best])):
            best, part = part, best
        if part != NONE:
            search.open_boxes = push(space.open, search.open_boxes, key_of(search, space.boxes[part]), part)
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
    """Put the next spatial mapping that passes the energy filter into `model.factors`, lowest bound first.

    If the search is `resumed`, the one that is there already is tested again.
    """
    if search.resumed:
        bound_unrolling(model, search)
        return FOUND if passes_energy_filter(model, search, space.seen) else PAUSED
    if search.box_count == 0:
        none = widen(NONE)
        if add_box(model, search, space, none, none, none, none) != NONE:
            search.open_boxes = push(space.open, search.open_boxes, 0.0, widen(0))
        search.box_count, search.next_leaf_at = 1, search.steps + search.steps_between_leaves
    spare = model.loop_count + 1
    for axis in range(model.axis_count):
        for loop in range(model.loop_count):
            spare = max(spare, int(search.most_allowed[axis, loop]) + 1)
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
            take_factors(model, search)
            bound_unrolling(model, search)
            search.steps += STEPS_PER_BOX
            if remember(space.tried, signature_of(model), search.first_visit, 0.0) == 0:
                continue
            passes = passes_energy_filter(model, search, space.seen)
            search.next_leaf_at = search.steps + search.steps_between_leaves
            if passes:
                return FOUND
            continue
        index = pop(space.open, search.open_boxes)
        search.open_boxes -= 1
        while index != NONE and box_is_promising(search, space.boxes[index]):
            if search.box_count + spare > len(space.boxes):
                search.open_boxes = push(space.open, search.open_boxes, key_of(search, space.boxes[index]), index)
                return FULL
            index = split_box(model, search, space, index)
    return EXHAUSTED
