"""The sizes that the lattice offers for each loop's tile, and the steps between them.

A tile is a multiple of the tile inside it, or else the whole loop.
"""

import numpy as np

from zigzag_plus.cost.jit import inner, widen
from zigzag_plus.cost.kernels.records import Array, Record
from zigzag_plus.cost.kernels.traffic import has
from zigzag_plus.search.kernels.records import MAX_SIZES


@inner
def add_size(search: Record, dimension: Record, size: int) -> None:
    """Insert a size before the whole loop's. With no room for it, the lattice is thinned."""
    sizes, place = dimension.sizes, dimension.count - 1
    while place > 0 and sizes[place - 1] >= size:
        place -= 1
    if size >= sizes[place]:
        return
    if dimension.count == MAX_SIZES:
        search.is_thinned = True
        return
    for index in range(dimension.count, place, -1):
        sizes[index] = sizes[index - 1]
    sizes[place] = size
    dimension.count += 1


@inner
def add_divisors(search: Record, dimension: Record, number: int) -> None:
    root = int(np.sqrt(number))
    search.steps += root // 8
    for divisor in range(1, root + 1):
        if number % divisor == 0:
            add_size(search, dimension, widen(divisor))
            add_size(search, dimension, number // divisor)


@inner
def list_sizes(model: Record, search: Record, dimension: Record, loop: int) -> None:
    """A loop's round sizes, and those of the chain with the least energy."""
    tiling, passes, fixed = search.tiling, int(model.passes[loop]), int(search.fixed_passes[loop])
    dimension.count, dimension.sizes[0], dimension.at = 1, passes, 0
    add_divisors(search, dimension, fixed * -(-passes // fixed))
    if has(tiling.powers_of_two, loop):
        # For 5 or 7 passes, a tile of 4 gains too little to double a convolution's lattice.
        padded, limit = fixed, passes if fixed > 1 or passes > 8 else 2
        while padded < limit:
            padded *= 2
        add_divisors(search, dimension, padded)
    for size in range(2, passes * tiling.few_passes):
        add_size(search, dimension, widen(size))
    for which in range(3 if tiling.best < np.inf else 0):
        top = model.operands[which].top
        for index in range(top - search.boundaries[which], top):
            add_size(search, dimension, int(tiling.best_path[index, loop]))


@inner
def add_covering_sizes(model: Record, search: Record, dimensions: Array) -> None:
    """Give loops the least size for each number of tiles, as long as the lattice stays small."""
    points = 1.0
    for loop in range(model.loop_count):
        points *= dimensions[loop].count
    for loop in range(model.loop_count):
        dimension, passes, size = dimensions[loop], model.passes[loop], 2.0
        others = points / dimension.count
        if others * min(passes, 2 * np.sqrt(passes)) <= search.small_lattice and 2 * np.sqrt(passes) < MAX_SIZES / 2:
            while size < passes:
                add_size(search, dimension, int(size))
                size = np.ceil(passes / (np.ceil(passes / size) - 1))
            points = others * dimension.count


@inner
def list_steps(dimension: Record, has_given_sizes: bool) -> None:
    """From each size, the steps that cannot be taken as two. Given sizes may end their loop from any size."""
    sizes, last, count = dimension.sizes, dimension.count - 1, 0
    for at in range(dimension.count):
        first = dimension.first_step[at] = count
        for onward in range(at + 1, dimension.count):
            is_step = sizes[onward] % sizes[at] == 0
            for step in range(first, count if is_step else first):
                is_step &= sizes[onward] % sizes[dimension.onward[step]] != 0
            if is_step or (onward == last and (count == first or has_given_sizes)):
                dimension.onward[count] = onward
                count += 1
    dimension.first_step[dimension.count] = count


@inner
def lay_out_points(model: Record, search: Record, dimensions: Array) -> int:
    """List each loop's sizes and steps, and return the number of tiles.

    Past `most_points`, every other size of a loop is dropped. Such a *thinned* lattice proves nothing.
    """
    for loop in range(model.loop_count):
        list_sizes(model, search, dimensions[loop], widen(loop))
    add_covering_sizes(model, search, dimensions)
    while True:
        points, longest, most = 1, dimensions[0], 2
        for loop in range(model.loop_count):
            dimension = dimensions[loop]
            dimension.stride, points = points, min(points * dimension.count, 1 << 40)
            if dimension.count > most and search.fixed_passes[loop] == 1:
                longest, most = dimension, dimension.count
        if points <= search.most_points or most == 2:
            break
        search.is_thinned = True
        longest.count = most // 2 + 1
        for index in range(1, longest.count):
            longest.sizes[index] = longest.sizes[min(2 * index, most - 1)]
    for loop in range(model.loop_count):
        list_steps(dimensions[loop], search.fixed_passes[loop] > 1)
        search.steps += dimensions[loop].count ** 2 // 16
    return points
