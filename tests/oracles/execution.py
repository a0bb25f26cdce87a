"""Runs a mapping's loop nest, and counts what crosses each link. It knows no formula for a tile's size."""

from collections import defaultdict
from itertools import product
from math import ceil


def indices_at(digits, values):
    """The index of each loop in an iteration. A loop's earlier digits are its less significant ones."""
    index, weight = defaultdict(int), defaultdict(lambda: 1)
    for (loop, size), value in zip(digits, values, strict=True):
        index[loop] += value * weight[loop]
        weight[loop] *= size
    return index


def element_at(operand, index):
    windows = (
        window.stride * index[window.outer] + window.dilation * index[window.inner] for window in operand.windows
    )
    return (*(index[loop] for loop in operand.direct_ranks), *windows)


def iterations(loops):
    """Every value of some loops' counters, the first loop changing fastest."""
    return (values[::-1] for values in product(*(range(size) for _, size in reversed(loops))))


def tiles_moved(sizes, operand, mapping, span, cut, keeps_tile):
    """Walk the loops above a cut in every copy of a level that spans some axes, and list the sizes of its tiles.

    A level that keeps its tile takes a new one when a loop of the operand, or any loop around that, takes a step.
    """
    lanes = [loop for axis, loops in mapping.spatial if axis in span for loop in loops]
    copies = [loop for axis, loops in mapping.spatial if axis not in span for loop in loops]
    below, above = list(mapping.temporal[:cut]), list(mapping.temporal[cut:])
    first = next((at for at, (loop, _) in enumerate(above) if loop in operand.ranks or not keeps_tile), len(above))
    tiles = defaultdict(set)
    for copy, values in product(iterations(copies), iterations(lanes + below + above)):
        index = indices_at(copies + lanes + below + above, copy + values)
        if all(index[loop] < size for loop, size in sizes.items()):
            # The copies share a tile out in blocks, so each sees neighbouring indices.
            own = indices_at(lanes + below + above, values)
            tiles[copy, values[len(lanes + below) + first :]].add(element_at(operand, own))
    return [len(tile) for tile in tiles.values()]


def words_of(memory, held, direction, tiles, bits):
    port = next(port for port in memory.ports if (held, direction) in port.allocation)
    return sum(ceil(tile * bits / port.bandwidth_min) for tile in tiles) * port.bandwidth_min // port.bandwidth_max


def run(layer, accelerator, mapping):
    """The elements and words by (memory, operand, direction), and the largest tile and its room by (memory, operand).

    None stands for windows that several copies of a memory receive at once, which the model counts by lanes.
    """
    sizes, traffic, largest = layer.einsum.sizes, {}, {}
    for operand in layer.einsum.operands:
        (whole,) = tiles_moved(sizes, operand, mapping, dict(mapping.spatial), len(mapping.temporal), True)
        low, span, held = None, set(), dict(mapping.links)[operand.name]
        cuts = [0, *dict(mapping.cuts)[operand.name]]
        for high, cut, high_cut in zip(accelerator.levels(held), cuts, cuts[1:], strict=False):
            high_span = span | set(high.served_dimensions)
            keeps_tile = operand.name != "O" or low is not None
            at_low, at_high = (
                tiles_moved(sizes, operand, mapping, axes, cut, keeps_tile) for axes in (span, high_span)
            )
            ends, bits = [(high, "tl", at_high), (low, "fh", at_low)], getattr(layer.precision, operand.name)
            if operand.name == "O":
                # Sums come back down only if some output goes up more than once.
                is_partial = sum(at_high) > whole
                ends = [*ends * is_partial, (high, "fl", at_high), (low, "th", at_low)]
                bits = bits if is_partial else layer.precision.O_final
            for memory, way, tiles in ends:
                if memory:
                    traffic[memory.name, operand.name, way] = sum(tiles), words_of(memory, held, way, tiles, bits)
            window_loops = set(operand.ranks) - set(operand.direct_ranks)
            fanned = {loop for axis, loops in mapping.spatial if axis in high_span - span for loop, _ in loops}
            if low is not None and fanned & window_loops:
                traffic[high.name, operand.name, "tl"] = None
            tile = max(tiles_moved(sizes, operand, mapping, high_span, high_cut, True))
            copies = 2 if high.force_double_buffering and tile < whole else 1
            largest[high.name, operand.name] = tile, tile * bits * copies
            low, span = high, high_span
    return traffic, largest
