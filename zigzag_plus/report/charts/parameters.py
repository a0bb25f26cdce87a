"""A figure for each parameter of a sweep, or for each set of them that moves together."""

from collections.abc import Iterator, Sequence
from math import log10
from typing import NamedTuple

from zigzag_plus.report import text
from zigzag_plus.report.charts import figure
from zigzag_plus.report.charts.figure import Figure, Plot, hover, named_axis, note, plot
from zigzag_plus.report.effects import Effects, effects_of
from zigzag_plus.report.run_document import Plain
from zigzag_plus.report.sweep_document import Scope, Sweep

_COLORS = {"Energy": figure.RED, "Latency": figure.BLUE, "Area": figure.GREEN}
_SYMBOLS = {"Energy": "circle", "Latency": "square", "Area": "diamond"}
_UNCHANGED = {"color": figure.MUTED, "width": 1}
# A number with more values than this is taken in ranges, as a sample may have each value only once.
_MOST_VALUES, _RANGES = 16, 8
_LETTERS_ACROSS = 60


class _Factor(NamedTuple):
    """`level_of` has the level of each row, by its key."""

    name: str
    labels: list[str]
    level_of: dict[int, int]
    ordered: bool


def parameter_figures(sweep: Sweep, scopes: Sequence[Scope]) -> Iterator[Figure]:
    groups: dict[int, list[Plain]] = {}
    for parameter in sweep.parameters:
        groups.setdefault(parameter["group"], []).append(parameter)
    rows = [*sweep.points, *sweep.designs]
    factors = [factor for group in groups.values() if len((factor := _factor(group, rows)).labels) > 1]
    by_model = {id(scope.peers): scope.peers for scope in scopes}
    effects = {model: _effects(sweep, factors, peers) for model, peers in by_model.items()}
    for at, factor in enumerate(factors):
        views = {scope.label: _view(factor, at, effects[id(scope.peers)]) for scope in scopes}
        yield Figure(f"effect-{at + 1}", factor.name, views)


def _factor(group: Sequence[Plain], rows: Sequence[Plain]) -> _Factor:
    places = {row["key"]: tuple(row["places"].get(each["name"], -1) for each in group) for row in rows}
    numbers = group[0]["numbers"]
    values = sorted(set(places.values()), key=lambda place: (numbers[place[0]] if numbers else 0, place))
    labels = [
        "; ".join(each["labels"][at] if at >= 0 else "none" for each, at in zip(group, place, strict=True))
        for place in values
    ]
    count = _RANGES if numbers and len(values) > _MOST_VALUES else len(values)
    level = {place: at * count // len(values) for at, place in enumerate(values)}
    if count < len(values):
        ranges = [
            [name for place, name in zip(values, labels, strict=True) if level[place] == at] for at in range(count)
        ]
        labels = [f"{names[0]} to {names[-1]}" for names in ranges]
    name = " with ".join(each["name"] for each in group)
    return _Factor(name, labels, {key: level[place] for key, place in places.items()}, bool(numbers))


def _effects(sweep: Sweep, factors: Sequence[_Factor], rows: Sequence[Plain]) -> dict[str, Effects]:
    effects = {}
    for measure in sweep.measures:
        if known := [row for row in rows if row[measure.key]]:
            levels = [[factor.level_of[row["key"]] for row in known] for factor in factors]
            effects[measure.name] = effects_of(levels, [row[measure.key] for row in known])
    return effects


def _view(factor: _Factor, at: int, effects: dict[str, Effects]) -> Plot:
    """All parameters share one scale, so that their slopes compare."""
    traces = []
    for measure, effect in effects.items():
        ratios = effect.factors[at]
        first = factor.labels[min(ratios)]
        traces.append(
            {
                "type": "scatter",
                "mode": "lines+markers",
                "name": f"{measure.lower()} {text.number(max(ratios.values()) / min(ratios.values()))}x",
                "x": list(ratios),
                "y": list(ratios.values()),
                "line": {"color": _COLORS[measure], "width": 2, "dash": "solid" if factor.ordered else "dot"},
                "marker": {"size": 8, "symbol": _SYMBOLS[measure]},
                "hoverinfo": "text",
                "hovertext": [
                    hover(factor.labels[level], f"{measure}: {ratio:.3g} times that at {first}")
                    for level, ratio in ratios.items()
                ],
            }
        )
    every = [1.0, *(ratio for effect in effects.values() for ratios in effect.factors for ratio in ratios.values())]
    notes = []
    if not all(effect.separated for effect in effects.values()):
        warning = "Plain means: too few points to tell effects apart"
        notes.append(note(warning, 0.5, 1, xref="paper", yref="paper", yanchor="top"))
    crowded = len(factor.labels) * max(map(len, factor.labels)) > _LETTERS_ACROSS
    across = {"title": {"text": figure.label(factor.name, 70)}, "tickangle": -35 if crowded else 0, "fixedrange": True}
    return plot(
        traces,
        360 if crowded else 300,
        showlegend=True,
        legend={"itemsizing": "trace"},
        annotations=notes,
        shapes=[
            {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1, "layer": "below", "line": _UNCHANGED}
        ],
        xaxis=named_axis(factor.labels, 22, range=[-0.4, len(factor.labels) - 0.6], **across),
        yaxis=_ratio_axis(min(every), max(every)),
    )


def _ratio_axis(low: float, high: float) -> Plot:
    margin = max((high / low) ** 0.08, 1.02)
    low, high = low / margin, high * margin
    if high / low < 4:
        step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5) if (high - low) / step < 8)
        ticks = [count * step for count in range(1, 400)]
    else:
        base = 2 if high / low < 300 else 10
        ticks = [float(base**power) for power in range(-20, 21)]
    ticks = [tick for tick in ticks if low <= tick <= high]
    scale = {"tickvals": ticks, "ticktext": [f"{tick:.3g}" for tick in ticks], "range": [log10(low), log10(high)]}
    return figure.axis("Relative to the first value", type="log", fixedrange=True, **scale)
