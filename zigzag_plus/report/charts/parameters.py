"""The effect of each parameter of a sweep on energy, latency and area: how it is estimated, and its chart."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import log10
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zigzag_plus.report import text
from zigzag_plus.report.charts import figure
from zigzag_plus.report.charts.figure import Figure, Plot, hover, named_axis, note, plot, trace
from zigzag_plus.report.sweep_view import Scope, SweepRow, SweepView
from zigzag_plus.results.sweep import SweptParameter

# For each of a front's three figures.
_STYLES = ((figure.RED, "circle"), (figure.BLUE, "square"), (figure.GREEN, "diamond"))
_UNCHANGED = {"color": figure.MUTED, "width": 1}
# A number with more values than this is taken in ranges, as a sample may have each value only once.
_MOST_VALUES, _RANGES = 16, 8
_MOST_COUNTS_ACROSS = 4
_METHODS = {
    "means": "Plain means: too few points to tell effects apart",
    "fitted": "Estimated by a fit: few points differ in this alone",
}
_Array = NDArray[Any]


class Effects(NamedTuple):
    """The effect of each parameter, as a factor by level against its lowest level, and how those were found."""

    factors: list[dict[int, float]]
    methods: list[Literal["held", "fitted", "means"]]


class _Factor(NamedTuple):
    """A parameter, or several that move together. `level_of` has the level of each row, by its key."""

    name: str
    labels: list[str]
    level_of: dict[int, int]
    ordered: bool


def parameter_figures(sweep: SweepView, scopes: Sequence[Scope]) -> Iterator[Figure]:
    groups: dict[int, list[SweptParameter]] = {}
    for parameter in sweep.parameters:
        groups.setdefault(parameter.group, []).append(parameter)
    rows = [*sweep.points, *sweep.designs]
    factors = [factor for group in groups.values() if len((factor := _factor(group, rows)).labels) > 1]
    by_model = {id(scope.peers): scope.peers for scope in scopes}
    effects = {model: _effects(sweep, factors, peers) for model, peers in by_model.items()}
    measures = [measure.name for measure in sweep.measures]
    titles = figure.labels((factor.name for factor in factors), 70)
    for at, factor in enumerate(factors):
        title = titles[factor.name]
        views = {
            scope.label: _view(factor, title, at, effects[id(scope.peers)], scope.peers, measures) for scope in scopes
        }
        yield Figure(f"effect-{at + 1}", factor.name, views)


def _factor(group: Sequence[SweptParameter], rows: Sequence[SweepRow]) -> _Factor:
    places = {row.key: tuple(row.places.get(each.name, -1) for each in group) for row in rows}
    numbers = group[0].numbers
    values = sorted(set(places.values()), key=lambda place: (numbers[place[0]] if numbers else 0, place))
    labels = [
        "; ".join(each.labels[at] if at >= 0 else "none" for each, at in zip(group, place, strict=True))
        for place in values
    ]
    count = _RANGES if numbers and len(values) > _MOST_VALUES else len(values)
    level = {place: at * count // len(values) for at, place in enumerate(values)}
    if count < len(values):
        ranges = [
            [name for place, name in zip(values, labels, strict=True) if level[place] == at] for at in range(count)
        ]
        labels = [f"{names[0]} to {names[-1]}" for names in ranges]
    name = " with ".join(each.name for each in group)
    return _Factor(name, labels, {key: level[place] for key, place in places.items()}, bool(numbers))


def _effects(sweep: SweepView, factors: Sequence[_Factor], rows: Sequence[SweepRow]) -> dict[str, Effects]:
    effects = {}
    for measure in sweep.measures:
        if known := [row for row in rows if row.has_figures and measure.of(row)]:
            levels = [[factor.level_of[row.key] for row in known] for factor in factors]
            effects[measure.name] = effects_of(levels, [measure.of(row) for row in known])
    return effects


def _view(
    factor: _Factor, title: str, at: int, effects: dict[str, Effects], rows: Sequence[SweepRow], measures: list[str]
) -> Plot:
    """All parameters share one scale, so that their slopes compare."""
    traces = []
    for measure, effect in effects.items():
        color, symbol = _STYLES[measures.index(measure)]
        ratios = effect.factors[at]
        # A single value compares with nothing, and a factor of 1 would say that the parameter has no effect.
        if len(ratios) == 1:
            continue
        first = factor.labels[min(ratios)]
        comparisons = {level: f"{measure}: {ratio:.3g} times that at {first}" for level, ratio in ratios.items()}
        hovers = (hover(factor.labels[level], words) for level, words in comparisons.items())
        name = f"{measure.lower()} {text.number(max(ratios.values()) / min(ratios.values()))}x"
        line = {"color": color, "width": 2, "dash": "solid" if factor.ordered else "dot"}
        style = {"name": name, "line": line, "marker": {"size": 8, "symbol": symbol}}
        traces.append(trace("lines+markers", hovers, x=list(ratios), y=list(ratios.values()), **style))
    every = [1.0, *(ratio for effect in effects.values() for ratios in effect.factors for ratio in ratios.values())]
    bands, notes = _feasibility(factor, rows)
    # Plotly leaves a title at the side out of account where it wraps a legend.
    heading = {
        "text": "Where there are figures:" * any(not row.has_figures for row in rows) * bool(notes),
        "side": "top",
        "font": {"size": 12},
    }
    methods = {effect.methods[at] for effect in effects.values()}
    remark = next((words for method, words in _METHODS.items() if method in methods), "")
    if not traces:
        levels = {factor.level_of[row.key] for row in rows if row.has_figures}
        short = figure.labels(factor.labels, 40)
        remark = f"Only {short[factor.labels[min(levels)]]} has figures" if len(levels) == 1 else ""
    if remark:
        notes.append(note(remark, 0.5, 1, xref="paper", yref="paper", yanchor="top"))
    is_first_known = all(0 in effect.factors[at] for effect in effects.values())
    across = {"title": {"text": title}, "fixedrange": True}
    return plot(
        # Without a trace, plotly would draw other axes.
        traces or [{"type": "scatter", "x": [0], "y": [None], "showlegend": False}],
        300,
        showlegend=True,
        legend={"itemsizing": "trace", "title": heading},
        annotations=notes,
        shapes=[
            {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1, "layer": "below", "line": _UNCHANGED},
            *bands,
        ],
        xaxis=named_axis(factor.labels, 22, range=[-0.4, len(factor.labels) - 0.6], **across),
        yaxis=_ratio_axis(min(every), max(every), "value" if is_first_known else "value shown"),
    )


def _feasibility(factor: _Factor, rows: Sequence[SweepRow]) -> tuple[list[Plot], list[Plot]]:
    """A band and a count for each value, if the values differ in their share of feasible points."""
    tried = Counter(factor.level_of[row.key] for row in rows)
    feasible = Counter(factor.level_of[row.key] for row in rows if row.is_feasible)
    if len({feasible[level] / count for level, count in tried.items()}) == 1:
        return [], []
    bands, notes = [], []
    for level, count in sorted(tried.items()):
        bands.append(figure.band(level - 0.4, level + 0.4, figure.ORANGE, 0.3 * (1 - feasible[level] / count)))
        words = f"{feasible[level]:,} of {count:,} feasible"
        fit = {"textangle": -90} if len(factor.labels) > _MOST_COUNTS_ACROSS else {"room": 0.95 / len(factor.labels)}
        notes.append(note(words, level, 0, yref="paper", yanchor="bottom", optional=True, **fit))
    return bands, notes


def _ratio_axis(low: float, high: float, base_name: str) -> Plot:
    margin = max((high / low) ** 0.08, 1.02)
    # The counts of feasible points stand below the lines.
    low, high = low / margin**2, high * margin
    if high / low < 4:
        step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5) if (high - low) / step < 8)
        ticks = [count * step for count in range(1, 400)]
    else:
        base = 2 if high / low < 300 else 10
        ticks = [float(base**power) for power in range(-20, 21)]
    ticks = [tick for tick in ticks if low <= tick <= high]
    scale = {"tickvals": ticks, "ticktext": [f"{tick:.3g}" for tick in ticks], "range": [log10(low), log10(high)]}
    return figure.axis(f"Relative to the first {base_name}", type="log", fixedrange=True, **scale)


def effects_of(levels: Sequence[Sequence[int]], values: Sequence[float]) -> Effects:
    """By what factor each value of a parameter changes a figure, with the other parameters held.

    Points that differ in that parameter alone are compared, so that one with no effect shows none. On a full grid that
    gives the ratios of geometric means. A sample has few such points; there the logarithm of the figure is fitted by
    least squares as a sum of one term for each parameter.

    `levels` has, for each parameter, the level of each point. `values` are positive.
    """
    logs = np.log(np.array(values, dtype=float))
    present = [sorted(set(column)) for column in levels]
    members = [np.array(column)[:, None] == np.array(each) for column, each in zip(levels, present, strict=True)]
    fitted = _solved(np.hstack([np.ones((len(logs), 1)), *(member[:, 1:] for member in members)]), logs)
    effects, start = Effects([], []), 1
    for at, (each, member) in enumerate(zip(present, members, strict=True)):
        if (terms := _with_others_held([*levels[:at], *levels[at + 1 :]], member[:, 1:], logs)) is not None:
            effects.methods.append("held")
        elif fitted is not None:
            terms = fitted[start : start + len(each) - 1]
            effects.methods.append("fitted")
        else:
            means = logs @ member / member.sum(axis=0)
            terms = means[1:] - means[0]
            effects.methods.append("means")
        effects.factors.append(dict(zip(each, [1.0, *np.exp(terms).tolist()], strict=True)))
        start += len(each) - 1
    return effects


def _with_others_held(others: Sequence[Sequence[int]], member: _Array, logs: _Array) -> _Array | None:
    """From the differences within each set of points that agree in all `others`; None if most points are alone."""
    if not member.size:
        return np.zeros(0)
    _, sets, counts = np.unique([[0] * len(logs), *others], axis=1, return_inverse=True, return_counts=True)
    if 2 * np.count_nonzero(counts == 1) > len(logs):
        return None
    table, sets = np.column_stack([member, logs]), sets.ravel()
    sums = np.zeros((len(counts), table.shape[1]))
    np.add.at(sums, sets, table)
    table -= (sums / counts[:, None])[sets]
    return _solved(table[:, :-1], table[:, -1])


def _solved(design: _Array, logs: _Array) -> _Array | None:
    """Fit the terms by least squares. None if the points do not decide every term."""
    terms, _, rank, _ = np.linalg.lstsq(design, logs, rcond=1e-9)
    return terms if rank == design.shape[1] else None
