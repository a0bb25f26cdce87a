"""The memories above the array, a column for each operand, with the traffic between them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, permutations
from math import fsum
from typing import NamedTuple

from zigzag_plus.core.units import format_bits, format_energy
from zigzag_plus.report import summary, text
from zigzag_plus.report.charts import figure
from zigzag_plus.report.charts.figure import Figure, hover, label, note, plot, tint
from zigzag_plus.report.run_document import OPERAND_NAMES, OPERANDS, Plain, Run, bytes_of

_HALF_WIDTH, _HALF_HEIGHT = 0.46, 0.27
_LETTERS_IN_A_COLUMN = 21


class _Box(NamedTuple):
    """It spans the columns from `first` to `last`. The array is in row 0."""

    first: int
    last: int
    row: int


def hierarchy(run: Run) -> Figure:
    columns = min(permutations(OPERANDS), key=lambda order: sum(len(_span(memory, order)) for memory in run.memories))
    boxes, array = _boxes(run.memories, columns), _Box(0, 2, 0)
    colors, whole = figure.memory_colors(run.memories), run.totals["energy_pj"]
    drawn = [(array, figure.SLATE, summary.array(run), "", fsum(run.compute_energy.values()), [])]
    for memory in run.memories:
        size = format_bits(memory["size_bits"]) + (f" x {memory['copies']:,}" if memory["copies"] > 1 else "")
        details = [f"{port}: {bits} bits" for port, bits in memory["bandwidth_bits"].items()]
        details.append(f"a word: {memory['r_cost_pj']:.4g} pJ to read, {memory['w_cost_pj']:.4g} pJ to write")
        drawn.append(
            (boxes[memory["name"]], colors[memory["name"]], memory["name"], size, run.energy_of(memory), details)
        )
    rows = max(box.row for box in boxes.values())
    shapes, notes, hovers = [], [], []
    for box, color, name, size, energy, details in drawn:
        edges = {"x0": box.first - _HALF_WIDTH, "x1": box.last + _HALF_WIDTH}
        edges |= {"y0": box.row - _HALF_HEIGHT, "y1": box.row + _HALF_HEIGHT}
        shapes.append({"type": "rect", **edges, "fillcolor": tint(color, 0.14), "line": {"color": color, "width": 1.5}})
        title = label(name, _LETTERS_IN_A_COLUMN * (box.last - box.first + 1))
        cost = label(f"{format_energy(energy)} ({text.share(energy, whole)})")
        words = "<br>".join(filter(None, (f"<b>{title}</b>", size, cost)))
        notes.append(note(words, (box.first + box.last) / 2, box.row, font={"size": 12, "color": figure.INK}))
        hovers.append(hover(name, *details))
    traffic = _traffic(run)
    for column, operand in enumerate(columns):
        color = figure.OPERAND_COLORS[operand]
        notes.append(note(f"<b>{OPERAND_NAMES[operand]}</b>", column, rows + 0.42, font={"size": 12, "color": color}))
        levels = [memory["name"] for memory in run.levels(operand)]
        for (low, high), name in zip(pairwise([array, *(boxes[name] for name in levels)]), levels, strict=True):
            ends = {"x0": column, "x1": column, "y0": low.row + _HALF_HEIGHT, "y1": high.row - _HALF_HEIGHT}
            shapes.insert(0, {"type": "line", **ends, "line": {"color": color, "width": 2.5}})
            for direction, arrow, side, shift in (("tl", "↓", "left", 4), ("fl", "↑", "right", -4)):
                if moved := traffic.get((name, OPERANDS[operand], direction)):
                    notes.append(
                        note(f"{arrow} {text.size(moved)}", column, high.row - 0.5, xanchor=side, xshift=shift)
                    )
    centres = {"x": [(box.first + box.last) / 2 for box, *_ in drawn], "y": [box.row for box, *_ in drawn]}
    unseen = {"type": "scatter", "mode": "markers", "marker": {"opacity": 0, "size": 50}, "hoverinfo": "text"}
    hidden = {"visible": False, "fixedrange": True}
    diagram = plot(
        [{**unseen, **centres, "hovertext": hovers}],
        max(440, 100 * (rows + 1)),
        shapes=shapes,
        annotations=notes,
        xaxis={**hidden, "range": [-0.5, 2.5]},
        yaxis={**hidden, "range": [-0.32, rows + 0.55]},
        margin={"l": 4, "r": 4, "t": 4, "b": 4},
    )
    caption = (
        "Each box has its size, copies and energy. Below a memory is what all layers read from it for the levels "
        "below (↓) and write to it from there (↑), in whole words. Streamed work counts at the memory that feeds it."
    )
    return Figure("memory-hierarchy", "Memory hierarchy", {"": diagram}, caption)


def _span(memory: Plain, columns: Sequence[str]) -> range:
    held = [at for at, operand in enumerate(columns) if OPERANDS[operand] in memory["operands"]]
    return range(held[0], held[-1] + 1)


def _boxes(memories: Sequence[Plain], columns: Sequence[str]) -> dict[str, _Box]:
    """Each memory lies on the highest of those that came before it in its columns."""
    heights, boxes = [0] * len(columns), {}
    for memory in memories:
        span = _span(memory, columns)
        row = 1 + max(heights[column] for column in span)
        heights[span.start : span.stop] = [row] * len(span)
        boxes[memory["name"]] = _Box(span[0], span[-1], row)
    return boxes


def _traffic(run: Run) -> dict[tuple[str, str, str], float]:
    """Bytes by memory, the memory's operand and direction."""
    memories = {memory["name"]: memory for memory in run.memories}

    def flows(layer: Plain) -> Iterator[tuple[tuple[str, str, str], float]]:
        links = OPERANDS | layer.get("mapping", {}).get("memory_operand_links", {})
        for flow in layer["traffic"]:
            yield (flow["memory"], links[flow["operand"]], flow["direction"]), bytes_of(flow, memories[flow["memory"]])

    return run.sums("energy_pj", flows)
