"""A mapping as an indented loop nest that shows which memory holds what."""

from collections.abc import Iterator

from zigzag_plus.core.units import format_bits
from zigzag_plus.cost.breakdown import Tile
from zigzag_plus.hardware.accelerator import Accelerator
from zigzag_plus.network.layer_result import MappedLayer
from zigzag_plus.report.text import percent, printable
from zigzag_plus.workload.entry import layer_to_entry

_INDENT = "  "


def loop_nest(layer: MappedLayer, accelerator: Accelerator) -> list[str]:
    """Outermost first. A memory's line stands right above the loops that its tile serves."""
    mapping = layer.solution.mapping
    tiles = _tiles_by_cut(layer, accelerator)
    lines = [f"# one of {layer.repeats:,} runs, one after another"] if layer.repeats > 1 else []
    depth = 0
    position = len(mapping.temporal)
    while True:
        lines += [_INDENT * depth + _holds(tile) for tile in tiles.get(position, ())]
        if position == 0:
            break
        loop, size = mapping.temporal[position - 1]
        position -= 1
        # Factors of one loop with no cut between them read better as one.
        while position > 0 and position not in tiles and mapping.temporal[position - 1][0] == loop:
            position -= 1
            size *= mapping.temporal[position][1]
        lines.append(f"{_INDENT * depth}for {loop} in range({size}):")
        depth += 1
    lanes = dict(accelerator.array.axes)
    for axis, loops in mapping.spatial:
        for loop, factor in loops:
            lines.append(f"{_INDENT * depth}parallel for {loop} in range({factor}):  # on {axis}, of {lanes[axis]}")
            depth += 1
    equation = layer_to_entry(layer.layer, layer.op_type)["equation"]
    lines.append(_INDENT * depth + equation.replace("][", ",").replace("+=", " += ").replace("*", " * "))
    return [printable(line) for line in (*lines, "", *_fill(layer))]


def _tiles_by_cut(layer: MappedLayer, accelerator: Accelerator) -> dict[int, list[Tile]]:
    mapping = layer.solution.mapping
    links = dict(mapping.links)
    cut_of = {
        (memory.name, operand): cut
        for operand, cuts in mapping.cuts
        for memory, cut in zip(accelerator.levels(links[operand]), cuts, strict=False)
    }
    height = {memory.name: level for level, memory in enumerate(accelerator.memories)}
    tiles: dict[int, list[Tile]] = {}
    for tile in sorted(layer.cost.tiles, key=lambda tile: -height[tile.memory]):
        tiles.setdefault(cut_of[tile.memory, tile.operand], []).append(tile)
    return tiles


def _holds(tile: Tile) -> str:
    elements = f"{tile.elements:,} element{'' if tile.elements == 1 else 's'}"
    copies = f", in each of {tile.copies:,}" if tile.copies > 1 else ""
    return f"[{tile.memory}] holds {tile.operand}: {elements}, {format_bits(tile.stored_bits)}{copies}"


def _fill(layer: MappedLayer) -> Iterator[str]:
    width = max(len(fill.memory) for fill in layer.cost.memory_fill)
    for fill in reversed(layer.cost.memory_fill):
        amounts = f"{format_bits(fill.used_bits)} of {format_bits(fill.size_bits)}"
        yield f"{fill.memory:<{width}}  {percent(fill.used_bits / fill.size_bits):>4} full, {amounts}"
