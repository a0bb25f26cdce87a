"""How full each on-chip memory is over time, above the lifetimes of the tensors."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from zigzag_plus.report import text
from zigzag_plus.report.breakdown import Breakdown, is_dram
from zigzag_plus.report.charts import figure
from zigzag_plus.report.charts.figure import Figure, Plot, axis, hover, labels, note, plot, tint, trace, unit_for
from zigzag_plus.report.labels import short_label
from zigzag_plus.report.summary import peak_step
from zigzag_plus.report.time_axis import ARMS_IN_TURN, step_intervals
from zigzag_plus.results import MemoryOccupancy, PlannedTensor

_FILL_HEIGHT, _LIFETIMES_HEIGHT, _BETWEEN = 130, 240, 62
# Below this share, a scale that reached the memory's size would flatten its curve.
_WORTH_THE_WHOLE_SCALE = 0.2


def occupancy(run: Breakdown) -> Figure:
    edges = [0.0, *(interval.end for interval in step_intervals(run))]
    unit = unit_for("latency", edges[-1])
    views = {
        "Over time": _view(run, unit.of(edges), f"Time ({unit.name})"),
        "Step by step": _view(run, range(len(edges)), "Steps done"),
    }
    light = "tiles and prefetched weights" if any(each.prefetched for each in run.result.segments) else "tiles"
    caption = (
        f"In a memory's fill, whole tensors have the strong colour and {light} the faint one. "
        "Below, each rectangle is a tensor: as wide as its life, as high as its size, in the colour of its memory. "
        "Its height above the axis is its place if all activations shared one arena."
    )
    if run.fused:
        caption += (
            " That arena is laid out without fusion: tensors that exist only as tiles leave gaps, and those that a "
            "fused segment keeps alive together can overlap. Fused layers are drawn one after the other."
        )
    if run.result.branches:
        caption += f" {ARMS_IN_TURN}"
    return Figure("memory-fill", "On-chip fill and tensor lifetimes", views, caption)


def _view(run: Breakdown, edges: Sequence[float], time: str) -> Plot:
    colors = figure.memory_colors(run.memories)
    off_chip = {memory.name for memory in run.tops if is_dram(memory)}
    fills = [fill for fill in run.plan.fill if fill.memory not in off_chip]
    # Above each part is room for its heading.
    height = _LIFETIMES_HEIGHT + _BETWEEN + len(fills) * (_FILL_HEIGHT + _BETWEEN)
    names = labels(colors, 24)
    tensors = [tensor for tensor in run.plan.tensors if tensor.offset_bytes is not None]
    unit = unit_for("bytes", run.plan.arena_bytes)
    traces = [
        _lifetimes([tensor for tensor in tensors if tensor.memory == memory], run, edges, unit.size, color)
        | {"name": f"in {names[memory]}"}
        for memory, color in colors.items()
        if any(tensor.memory == memory for tensor in tensors)
    ]
    top: float = max(run.plan.arena_bytes, 1)
    scale = {"domain": [0, _LIFETIMES_HEIGHT / height], "range": [0, 1.03 * top / unit.size], "fixedrange": True}
    axes = {"yaxis": axis(f"Arena ({unit.name})", **scale)}
    notes = [_heading("<b>Tensor lifetimes</b>", "y")]
    for number, fill in enumerate(fills, start=2):
        peak, size = max(fill.used_bytes), fill.size_bytes
        top = max(peak, size) if peak > _WORTH_THE_WHOLE_SCALE * size or not peak else peak
        unit = unit_for("bytes", top)
        bottom = _LIFETIMES_HEIGHT + _BETWEEN + (number - 2) * (_FILL_HEIGHT + _BETWEEN)
        domain = [bottom / height, (bottom + _FILL_HEIGHT) / height]
        scale = {"domain": domain, "range": [0, 1.05 * top / unit.size], "fixedrange": True}
        axes[f"yaxis{number}"] = axis(f"Fill ({unit.name})", **scale)
        curves = _curves(fill, run.plan.steps, edges, unit.size, colors[fill.memory])
        traces += [{**curve, "yaxis": f"y{number}", "showlegend": False} for curve in curves]
        words = f"<b>{names[fill.memory]}</b>: at most {text.size(peak)} of {text.size(size)}"
        if step := peak_step(run, fill):
            words += f", at {figure.label(short_label(step, run.plan.steps, 40))}"
        notes.append(_heading(words, f"y{number}"))
    return plot(
        traces,
        height + 90,
        barmode="overlay",
        hoverdistance=-1,
        showlegend=True,
        xaxis=axis(time, range=[0, edges[-1] or 1], showgrid=False),
        annotations=notes,
        **axes,
    )


def _heading(words: str, y_axis: str) -> Plot:
    return note(words, 0, 1, xref="paper", yref=f"{y_axis} domain", xanchor="left", yanchor="bottom", align="left")


def _curves(
    fill: MemoryOccupancy, steps: Sequence[str], edges: Sequence[float], unit: float, color: str
) -> Iterator[Plot]:
    for counts, shade in ((fill.used_bytes, tint(color, 0.3)), (fill.tensor_bytes, tint(color, 0.85))):
        levels = [count / unit for count in (*counts, counts[-1])]
        area = {"fill": "tozeroy", "fillcolor": shade, "line": {"shape": "hv", "width": 0}}
        yield trace("lines", x=list(edges), y=levels, **area)
    dashed = {"color": figure.INK, "dash": "dash", "width": 1}
    yield trace("lines", x=[0, edges[-1]], y=[fill.size_bytes / unit] * 2, line=dashed)
    hovers = (
        hover(step, f"{text.size(used)} in use, {text.size(whole)} of it by whole tensors")
        for step, used, whole in zip(steps, fill.used_bytes, fill.tensor_bytes, strict=True)
    )
    heights = [count / unit for count in fill.used_bytes]
    if len(steps) <= figure.MOST_BARS:
        yield trace("bar", hovers, y=heights, marker={"opacity": 0}, **_spanning(list(pairwise(edges))))
    else:
        yield trace("none", hovers, x=[(start + end) / 2 for start, end in pairwise(edges)], y=heights)


def _spanning(spans: Sequence[tuple[float, float]]) -> Plot:
    """Places each bar from its start to its end."""
    return {"x": [start for start, _ in spans], "offset": 0, "width": [end - start for start, end in spans]}


def _lifetimes(
    tensors: Sequence[PlannedTensor], run: Breakdown, edges: Sequence[float], unit: float, color: str
) -> Plot:
    steps = run.plan.steps
    # An input is alive before the first step, and an output after the last.
    lives = [[min(max(end, 0), len(steps) - 1) for end in (each.first_step, each.last_step)] for each in tensors]
    hovers = (
        hover(each.name, f"{text.size(each.size_bytes)} in {each.memory}", f"from {steps[first]}", f"to {steps[last]}")
        for each, (first, last) in zip(tensors, lives, strict=True)
    )
    return trace(
        "bar",
        hovers,
        base=[(tensor.offset_bytes or 0) / unit for tensor in tensors],
        y=[tensor.size_bytes / unit for tensor in tensors],
        marker={"color": tint(color, 0.4), "line": {"color": color, "width": 0.7}},
        **_spanning([(edges[first], edges[last + 1]) for first, last in lives]),
    )
