"""Each mapped layer's speed against its MACs per byte, under the limits of the array and of a memory."""

from math import fsum

from zigzag_plus.report import text
from zigzag_plus.report.charts import figure
from zigzag_plus.report.charts.figure import Figure, Plot, hover, label, log_axis, note, plot
from zigzag_plus.report.run_document import ARRAY, Plain, Run, bytes_of


def roofline(run: Run) -> Figure:
    """A view for each memory that the whole array shares, the outermost first."""
    memories = [memory for memory in reversed(run.memories) if memory["copies"] == 1 or memory in run.tops]
    caption = (
        "A mark is a mapped layer, larger for more cycles; equal layers coincide. The slope is all ports of the memory "
        "together, so one busy port can hold a layer below it. A triangle at the right edge has no traffic there."
    )
    return Figure("roofline", "Roofline", {memory["name"]: _view(run, memory) for memory in memories}, caption)


def _view(run: Run, memory: Plain) -> Plot:
    layers = {at: layer for at, layer in enumerate(run.costed) if layer["kind"] == "mapped"}
    speed = {at: layer["macs"] / layer["latency_cycles"] for at, layer in layers.items()}
    moved = {
        at: fsum(bytes_of(flow, memory) for flow in layer["traffic"] if flow["memory"] == memory["name"])
        for at, layer in layers.items()
    }
    intensity = {at: layer["macs"] / moved[at] for at, layer in layers.items() if moved[at]}
    # From the layers, as a bit-serial array is faster than its stated peak on narrower inputs.
    peak = max(speed[at] / layer["array"]["utilization"] for at, layer in layers.items())
    bandwidth = sum(memory["bandwidth_bits"].values()) * memory["copies"] / 8
    ridge = peak / bandwidth
    left, right = min([ridge / 4, *intensity.values()]) / 2, max([ridge * 4, *intensity.values()]) * 3
    longest = max(layer["latency_cycles"] for layer in layers.values())

    def marks(name: str, color: str, members: list[int]) -> Plot:
        return {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "x": [intensity.get(at, right / 1.2) for at in members],
            "y": [speed[at] for at in members],
            "customdata": members,
            "marker": {
                "color": color,
                "opacity": 0.7,
                "size": [6 + 14 * (layers[at]["latency_cycles"] / longest) ** 0.5 for at in members],
                "symbol": ["circle" if at in intensity else "triangle-right" for at in members],
                "line": {"color": "white", "width": 1},
            },
            "hoverinfo": "text",
            "hovertext": [_hover(layers[at], speed[at], intensity.get(at)) for at in members],
        }

    ports = {f"{memory['name']}.{port}" for port in memory["bandwidth_bits"]}
    limits = {
        ("limited by the array", figure.SLATE): {ARRAY},
        (f"by {label(memory['name'], 20)}", figure.memory_colors(run.memories)[memory["name"]]): ports,
        ("by another memory", figure.SKY): {layer["bottleneck"] for layer in layers.values()} - ports - {ARRAY},
    }
    roof = {"x": [left, ridge, right], "y": [left * bandwidth, peak, peak], "line": {"color": figure.INK, "width": 2}}
    traces = [{"type": "scatter", "mode": "lines", "hoverinfo": "skip", "showlegend": False, **roof}]
    for (name, color), bottlenecks in limits.items():
        if members := [at for at, layer in layers.items() if layer["bottleneck"] in bottlenecks]:
            traces.append(marks(name, color, members))
    roofs = f"Roofs: {text.number(bandwidth)} B a cycle, {text.number(peak)} MACs a cycle"
    return plot(
        traces,
        440,
        showlegend=True,
        xaxis=log_axis(f"MACs per byte moved in {label(memory['name'])}", left, right),
        yaxis=log_axis("MACs per cycle", min(left * bandwidth, min(speed.values()) / 1.5), peak * 2),
        annotations=[note(roofs, 0.01, 1, xref="paper", yref="paper", xanchor="left", yanchor="top")],
    )


def _hover(layer: Plain, speed: float, intensity: float | None) -> str:
    return hover(
        layer["name"],
        f"{text.number(speed)} MACs a cycle, {text.percent(layer['array']['utilization'])} of the peak",
        "no traffic in this memory" if intensity is None else f"{text.number(intensity)} MACs a byte",
        f"{text.cycles(layer['latency_cycles'])} cycles, limited by {layer['bottleneck']}",
    )
