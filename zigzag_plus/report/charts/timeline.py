"""How busy the array, the vector unit and each port are in each segment."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zigzag_plus.report import segments, text
from zigzag_plus.report.breakdown import Breakdown
from zigzag_plus.report.charts import figure
from zigzag_plus.report.charts.figure import Figure, Plot, axis, hover, label, plot, tint, trace, unit_for
from zigzag_plus.report.time_axis import ARMS_IN_TURN, busy_resources, timed_segments
from zigzag_plus.results.segments import ScheduledSegment

_SEGMENTS, _PREFETCHING = "segments", "prefetching"
# A lane has its name above its bars, as names beside them would leave a phone no room.
_LANE_PIXELS, _FULL = 42, 0.56
# Outlines would hide bars that are narrower than this share of the axis, or lower than that share of their lane.
_LEAST_WIDTH, _LEAST_HEIGHT = 0.004, 0.15


class _Bar(NamedTuple):
    """One segment's mark in a lane. `share` is its height."""

    segment: int
    share: float
    color: str
    words: str
    below: float = 0.0


def timeline(run: Breakdown) -> Figure:
    lanes, intervals = _lanes(run), [interval for *_, interval in timed_segments(run)]
    unit = unit_for("latency", intervals[-1].end)
    edges = unit.of([*(interval.start for interval in intervals), intervals[-1].end])
    views = {
        "Over time": _view(lanes, edges, f"Time ({unit.name})"),
        "Segment by segment": _view(lanes, [at + 0.5 for at in range(len(edges))], "Segment"),
    }
    caption = (
        "A bar is as wide as its segment, and as high as the share of that time for which the resource is busy. It has "
        "the strong colour where the resource limits the segment. Fused segments are blue. "
        "Click a bar for its row; drag to zoom."
    )
    if _PREFETCHING in lanes:
        caption += (
            " Prefetching rises in orange where weights are loaded ahead, and falls in green where they are used; "
            "the height is their size."
        )
    if run.result.branches:
        caption += f" {ARMS_IN_TURN}"
    return Figure("timeline", "Timeline of the resources", views, caption)


def segment_key(number: int) -> str:
    """Leads from a mark to a row of the table of segments. The layers' rows have plain numbers."""
    return f"s{number}"


def segment_hovers(run: Breakdown) -> dict[str, str]:
    """What all bars of a segment say first, by their key. The page holds it only once."""
    return {
        segment_key(number): hover(
            f"Segment {number}: {segments.layer_range(segment)}", f"{text.cycles(segment.latency_cycles)} cycles"
        )
        for number, segment in enumerate(run.result.segments, start=1)
    }


def _lanes(run: Breakdown) -> dict[str, list[_Bar]]:
    colors = figure.memory_colors(run.memories)
    ports = {f"{each.name}.{port}": colors[each.name] for each in run.memories for port in each.bandwidth_bits}
    prefetching = list(_prefetching(run.result.segments))
    lanes: dict[str, list[_Bar]] = {_SEGMENTS: [], **({_PREFETCHING: prefetching} if prefetching else {})}
    lanes |= {name: [] for name in busy_resources(run)}
    for at, segment in enumerate(run.result.segments):
        color = figure.BLUE if segment.layers[0] in run.fused else figure.MUTED
        words = segments.loops_in_words(run, segment) or text.counted(len(segment.layers), "layer")
        lanes[_SEGMENTS].append(_Bar(at, 1.0, tint(color, 0.75 - 0.3 * (at % 2)), label(words)))
        for load in segment.resources if segment.latency_cycles else ():
            share, limits = load.busy_cycles / segment.latency_cycles, load.resource == segment.bottleneck
            color = tint(ports.get(load.resource, figure.SLATE), 1 if limits else 0.45)
            words = f"{text.share(load.busy_cycles, segment.latency_cycles)} busy" + ", the limit" * limits
            lanes[load.resource].append(_Bar(at, min(share, 1.0), color, words))
    return lanes


def _prefetching(all_segments: Sequence[ScheduledSegment]) -> Iterator[_Bar]:
    """Loads stand on the middle of the lane, and uses hang from it."""
    amounts = [(segment.prefetching_bytes, segments.prefetched_bytes(segment)) for segment in all_segments]
    scale = 2 * max(map(max, amounts))
    for at, (loaded, used) in enumerate(amounts):
        if loaded:
            yield _Bar(at, loaded / scale, figure.ORANGE, f"loads {text.size(loaded)} ahead", 0.5)
        if used:
            yield _Bar(at, used / scale, figure.GREEN, f"finds {text.size(used)} on chip", 0.5 - used / scale)


def _view(lanes: dict[str, list[_Bar]], edges: Sequence[float], time: str) -> Plot:
    traces, names, grounds = [], [], []
    whole, short = edges[-1] - edges[0], figure.labels(lanes, 40)
    for row, (name, bars) in enumerate(reversed(lanes.items())):
        widths = [edges[bar.segment + 1] - edges[bar.segment] for bar in bars]
        outlines = [
            int(width > _LEAST_WIDTH * whole and bar.share > _LEAST_HEIGHT)
            for bar, width in zip(bars, widths, strict=True)
        ]
        marks: Plot = {
            "x": [_short(edges[bar.segment]) for bar in bars],
            "width": [_short(width) for width in widths],
            "base": [round(row + _FULL * bar.below, 3) for bar in bars],
            "y": [round(_FULL * bar.share, 3) for bar in bars],
            "customdata": [segment_key(bar.segment + 1) for bar in bars],
            "marker": {"color": [bar.color for bar in bars], "line": {"color": figure.GROUND, "width": outlines}},
        }
        if len(edges) > figure.MOST_BARS:
            # With this, the page draws outlines in place of the bars.
            marks["hover_at"] = row + _FULL / 2
        # The page puts the segment's own text before each of these.
        traces.append(trace("bar", (bar.words for bar in bars), name=label(name), meta="after key", offset=0, **marks))
        corner = {"xref": "paper", "xanchor": "left", "yanchor": "bottom", "yshift": -2}
        names.append(figure.note(short[name], 0, row + _FULL, **corner))
        sides = {"xref": "paper", "x0": 0, "x1": 1, "y0": row, "y1": row + _FULL}
        grounds.append({"type": "rect", "layer": "below", **sides, "fillcolor": figure.LANE, "line": {"width": 0}})
    return plot(
        traces,
        60 + _LANE_PIXELS * len(lanes),
        barmode="overlay",
        showlegend=False,
        **({"hoverdistance": -1} if len(edges) > figure.MOST_BARS else {}),
        meta={"pixels_per_line": figure.LINE_PIXELS * len(lanes) / (1 - _FULL)},
        margin={"l": 6, "r": 6, "t": 4, "b": 44},
        xaxis=axis(time, range=[edges[0], edges[-1] or 1], showgrid=False),
        yaxis={"visible": False, "fixedrange": True, "range": [-0.1, len(lanes)]},
        annotations=names,
        shapes=grounds,
    )


def _short(value: float) -> float:
    """Thousands of segments times a dozen lanes make the digits count."""
    return float(f"{value:.7g}")
