"""Sets of spatial mappings. A *box* gives a range for each factor, and for some products of factors.

Each axis has a row of ranges. Its columns are the loops, then the `GROUPS`, and last the axis's used length. A group
is the product of the loops that reuse one operand. Most costs depend on those products alone, so that a box can be
ruled out before the loops within its groups are chosen.
"""

import numpy as np

from zigzag_plus.cost.jit import inner
from zigzag_plus.cost.kernels.records import Array, Record
from zigzag_plus.cost.kernels.traffic import has
from zigzag_plus.search.kernels.records import AT_LEAST, AT_MOST, GROUPS, NONE, ONLY

STEPS_PER_NARROWING = 2
# So that a wide range is halved in the end, though that has not paid so far.
LEAST_PSEUDOCOST = 0.002


@inner
def narrow_axis(model: Record, search: Record, axis: int) -> bool:
    """Make an axis's products agree with their factors. False if a range is empty."""
    least, most, length = search.least[axis], search.most[axis], model.loop_count + GROUPS
    lowest, highest = search.products[0], search.products[1]
    for column in range(model.loop_count, length + 1):
        lowest[column] = highest[column] = 1.0
    for column in range(length + 1):
        if column >= model.loop_count:
            least[column], most[column] = max(least[column], lowest[column]), min(most[column], highest[column])
        if least[column] > most[column]:
            return False
        if column < length:
            lowest[search.parents[column]] *= least[column]
            highest[search.parents[column]] *= most[column]
    for column in range(length - 1, -1, -1):
        parent, small, large = search.parents[column], least[column], most[column]
        if large * lowest[parent] > most[parent] * small or small * highest[parent] < least[parent] * large:
            most[column] = min(large, np.floor(most[parent] * small / lowest[parent]))
            least[column] = max(small, np.ceil(least[parent] * large / highest[parent] - 1e-9))
            if most[column] < large or least[column] > small:
                search.unsettled_axes |= 1 << axis
                search.unsettled_loops |= 1 << column
    return True


@inner
def narrow_loop(model: Record, search: Record, loop: int) -> None:
    """Keep a loop's factors to what covers its size, and drop the factors that waste lanes.

    A loop's largest factor wastes lanes if a smaller one, still the largest, takes the same passes. That one has the
    same average factors, and needs no more room or drain.
    """
    least, most, size = search.least, search.most, model.sizes[loop]
    ways, open_axes = 1.0, 0
    for axis in range(model.axis_count):
        ways *= least[axis, loop]
        open_axes += least[axis, loop] < most[axis, loop]
    for axis in range(model.axis_count):
        others = ways / least[axis, loop]
        covering = np.floor(size / others) if search.tiling.only_divisors else np.ceil(size / others)
        limit = min(most[axis, loop], max(covering, search.least_allowed[axis, loop]))
        if limit > 1 and open_axes == (least[axis, loop] < most[axis, loop]):
            needed = max(search.least_allowed[axis, loop], np.ceil(size / (others * np.ceil(size / (others * limit)))))
            for other in range(model.axis_count):
                if other != axis:
                    needed = max(needed, least[other, loop] + (other < axis))
            limit = min(limit, needed)
        if limit < most[axis, loop]:
            most[axis, loop] = limit
            search.unsettled_axes |= 1 << axis
            search.unsettled_loops |= 1 << loop


@inner
def drop_mirror_images(model: Record, search: Record) -> None:
    """Of two spatial mappings that mirror each other, keep the one that is larger at the first factor that differs."""
    for axis in range(model.axis_count if search.drops_mirror_images else 0):
        least, most = search.least[axis], search.most[axis]
        for loop in range(model.loop_count):
            image = search.mirror[loop]
            if image > loop:
                if least[loop] < least[image] or most[loop] < most[image]:
                    least[loop], most[image] = max(least[loop], least[image]), min(most[loop], most[image])
                    search.unsettled_axes |= 1 << axis
                    search.unsettled_loops |= 1 << loop | 1 << image
                if least[image] < most[loop]:
                    return


@inner
def open_box(model: Record, search: Record, boxes: Array, index: int) -> bool:
    """Set `search.least` and `search.most` to a box's ranges. False if it is seen to hold no mapping.

    A new box, past the `box_count`, starts from its parent, which must be the last of the others to be opened.
    """
    from_parent = index == search.box_count
    least, most, columns = search.least, search.most, model.loop_count + GROUPS + 1
    for axis in range(model.axis_count):
        for column in range(columns):
            least[axis, column] = (search.parent_least if from_parent else search.least_allowed)[axis, column]
            most[axis, column] = (search.parent_most if from_parent else search.most_allowed)[axis, column]
    box = boxes[index]
    search.unsettled_axes = 1 << box.axis if from_parent else -1
    search.unsettled_loops = 1 << box.column if from_parent and box.side != ONLY else -1
    while box.parent != NONE:
        if box.side == AT_MOST:
            most[box.axis, box.column] = min(most[box.axis, box.column], box.limit)
        elif box.side == AT_LEAST:
            least[box.axis, box.column] = max(least[box.axis, box.column], box.limit)
        else:
            for loop in range(model.loop_count):
                if loop != box.column:
                    most[box.axis, loop] = 1
                if loop < box.column and search.most_allowed[box.axis, loop] > 1:
                    # The unused axis belongs to the first loop's box alone.
                    least[box.axis, box.column] = max(2.0, least[box.axis, box.column])
        box = boxes[0 if from_parent else box.parent]
    while search.unsettled_axes & (1 << model.axis_count) - 1:
        for axis in range(model.axis_count):
            while has(search.unsettled_axes, axis):
                search.unsettled_axes ^= 1 << axis
                search.steps += STEPS_PER_NARROWING
                if not narrow_axis(model, search, axis):
                    return False
        for loop in range(model.loop_count):
            if has(search.unsettled_loops, loop):
                search.unsettled_loops ^= 1 << loop
                narrow_loop(model, search, loop)
        drop_mirror_images(model, search)
    search.is_leaf = True
    for axis in range(model.axis_count):
        for column in range(columns):
            search.is_leaf &= least[axis, column] == most[axis, column]
            if not from_parent:
                search.parent_least[axis, column] = least[axis, column]
                search.parent_most[axis, column] = most[axis, column]
    return True


@inner
def open_unrolling(model: Record, search: Record) -> None:
    """Open the box that holds the model's spatial mapping alone."""
    least, length, search.is_leaf = search.least, model.loop_count + GROUPS, True
    for axis in range(model.axis_count):
        for column in range(length + 1):
            least[axis, column] = model.factors[axis, column] if column < model.loop_count else 1.0
        for column in range(length):
            least[axis, search.parents[column]] *= least[axis, column]
        for column in range(length + 1):
            search.most[axis, column] = least[axis, column]


@inner
def next_choice(model: Record, search: Record) -> tuple[int, int]:
    """An axis whose one loop is open, with NONE; else the range that it pays most to halve; else NONE twice."""
    best, chosen = 0.0, (NONE, NONE)
    for axis in range(model.axis_count):
        candidates = 0
        for column in range(model.loop_count + (0 if search.one_loop[axis] else GROUPS + 1)):
            least, most = search.least[axis, column], search.most[axis, column]
            candidates += most > 1
            if least < most:
                gain = (search.pseudocosts[axis, column] + LEAST_PSEUDOCOST) * np.log(most / least)
                if gain > best:
                    best, chosen = gain, (axis, column)
        if search.one_loop[axis] and candidates > 1:
            return axis, NONE
    return chosen
