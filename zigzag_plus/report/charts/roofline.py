"""Each mapped layer's speed against its MACs per byte, under the limits of the array and of a memory."""

from collections.abc import Sequence
from math import fsum, log
from typing import NamedTuple

from zigzag_plus.report import text
from zigzag_plus.report.breakdown import ARRAY, VECTOR_UNIT, Breakdown, bytes_of
from zigzag_plus.report.charts import figure
from zigzag_plus.report.charts.figure import Figure, Plot, hover, labels, log_axis, note, plot, trace
from zigzag_plus.results import MappedLayer, MemoryOutline

# Layers whose logarithms on both axes round to the same multiple of this share a mark.
_TOO_NEAR_TO_TELL = 0.02


class _Mark(NamedTuple):
    """Layers that coincide. `row` is the first's in the table, and `intensity` is None without traffic."""

    row: int
    layers: int
    first: MappedLayer
    intensity: float | None
    speed: float
    cycles: float


def roofline(run: Breakdown) -> Figure:
    """A view for each memory that the whole array shares, the outermost first."""
    memories = [memory for memory in reversed(run.memories) if memory.copies == 1 or memory in run.tops]
    caption = (
        "A mark is a mapped layer, or several that coincide, and is larger for more cycles. The slope is all "
        "ports of the memory together, so one busy port can hold a layer below it. A triangle has no traffic there."
    )
    if run.fused or any(segment.prefetched for segment in run.result.segments):
        caption += " A layer can lie above the slope if its data moves while other layers run."
    return Figure("roofline", "Roofline", {memory.name: _view(run, memory) for memory in memories}, caption)


def _marks(run: Breakdown, memory: MemoryOutline) -> list[_Mark]:
    """The largest first, so that it hides no other."""
    marks: dict[object, _Mark] = {}
    for at, layer in enumerate(run.costed):
        if isinstance(layer, MappedLayer) and (macs := layer.executed_macs):
            moved = fsum(bytes_of(flow, memory) for flow in layer.traffic if flow.memory == memory.name)
            intensity, speed = macs / moved if moved else None, macs / layer.latency_cycles
            key = layer.bottleneck, *(value and round(log(value) / _TOO_NEAR_TO_TELL) for value in (intensity, speed))
            mark = marks.get(key, _Mark(at, 0, layer, intensity, speed, 0.0))
            marks[key] = mark._replace(layers=mark.layers + 1, cycles=mark.cycles + layer.latency_cycles)
    return sorted(marks.values(), key=lambda mark: -mark.cycles)


def _view(run: Breakdown, memory: MemoryOutline) -> Plot:
    marks, names = _marks(run, memory), [each.name for each in run.memories]
    # From the layers, as a bit-serial array is faster than its stated peak on narrower inputs.
    working = (layer for layer in run.mapped if layer.executed_macs)
    peak = max(layer.executed_macs / layer.latency_cycles / layer.array.utilization for layer in working)
    bandwidth = sum(memory.bandwidth_bits.values()) * memory.copies / 8
    ridge, intensities = peak / bandwidth, [mark.intensity for mark in marks if mark.intensity]
    left, right = min([ridge / 4, *intensities]) / 2, max([ridge * 4, *intensities]) * 3
    roof = {"x": [left, ridge, right], "y": [left * bandwidth, peak, peak], "line": {"color": figure.INK, "width": 2}}
    traces = [trace("lines", showlegend=False, **roof)]
    ports = {f"{memory.name}.{port}" for port in memory.bandwidth_bits}
    other_ports = {mark.first.bottleneck for mark in marks} - ports - {ARRAY, VECTOR_UNIT}
    for name, color, bottlenecks in (
        ("array-bound", figure.SLATE, {ARRAY}),
        (f"{labels(names, 20)[memory.name]}-bound", figure.memory_colors(run.memories)[memory.name], ports),
        ("bound by another memory", figure.PURPLE, other_ports),
        ("bound by the vector unit", figure.INK, {VECTOR_UNIT}),
    ):
        if chosen := [mark for mark in marks if mark.first.bottleneck in bottlenecks]:
            traces.append({"name": name, **_trace(chosen, color, right / 1.25, marks[0].cycles)})
    roofs = f"Roofs: {text.number(bandwidth)} B a cycle, {text.number(peak)} MACs a cycle"
    return plot(
        traces,
        440,
        showlegend=True,
        xaxis=log_axis(f"MACs per byte moved in {labels(names, 40)[memory.name]}", left, right),
        yaxis=log_axis("MACs per cycle", min(left * bandwidth, min(mark.speed for mark in marks) / 1.5), peak * 2),
        annotations=[note(roofs, 0.01, 1, xref="paper", yref="paper", xanchor="left", yanchor="top")],
    )


def _trace(marks: Sequence[_Mark], color: str, edge: float, longest: float) -> Plot:
    marker = {
        "color": color,
        "opacity": 0.85,
        "size": [6 + 14 * (mark.cycles / longest) ** 0.5 for mark in marks],
        "symbol": ["circle" if mark.intensity else "triangle-right" for mark in marks],
        "line": {"color": figure.GROUND, "width": 1},
    }
    x, y = [mark.intensity or edge for mark in marks], [mark.speed for mark in marks]
    return trace("markers", map(_hover, marks), x=x, y=y, customdata=[mark.row for mark in marks], marker=marker)


def _hover(mark: _Mark) -> str:
    layer = mark.first
    return hover(
        layer.name + (f" and {mark.layers - 1:,} more" if mark.layers > 1 else ""),
        f"{text.number(mark.speed)} MACs a cycle, {text.percent(layer.array.utilization)} of the peak",
        f"{text.number(mark.intensity)} MACs a byte" if mark.intensity else "no traffic in this memory",
        f"{text.cycles(mark.cycles)} cycles, limited by {mark.first.bottleneck}",
    )
