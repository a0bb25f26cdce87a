"""A sweep as its reports show it: rows with names, cut into the sets that share a Pareto front."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from zigzag_plus.core.text import format_energy, format_power, format_time
from zigzag_plus.report import text
from zigzag_plus.report.text import Cell
from zigzag_plus.results.sweep import SweepDesign, SweepDocument, SweepPoint, cost_of


class SweepRow(NamedTuple):
    """A point, or a design with its sums over all models.

    `key` ties its marks to its row in a table. `name` has the numbers of its points, and `point` is the first. A
    design's own number is never shown, as `--export` would take it for a point's. `places` has, by parameter, the
    position of its value.
    """

    record: SweepPoint | SweepDesign
    key: int
    point: int
    name: str
    title: str
    places: dict[str, int]

    @property
    def is_feasible(self) -> bool:
        return self.record.status == "ok"

    @property
    def has_figures(self) -> bool:
        """True also for one that ran and broke a limit."""
        return self.record.energy_pj is not None


class Measure(NamedTuple):
    """One of the three figures that points are compared by. `key` is its field."""

    name: str
    key: str
    written: Callable[[float], str]

    def is_known(self, row: SweepRow) -> bool:
        return getattr(row.record, self.key) is not None

    def of(self, row: SweepRow) -> float:
        """In the form in which less is better; 0 where it is not known."""
        return cost_of(vars(row.record), self.key) if self.is_known(row) else 0.0


class Scope(NamedTuple):
    """The `rows` with figures that share one front. `peers` are all the rows of their model, with figures or not."""

    label: str
    rows: Sequence[SweepRow]
    peers: Sequence[SweepRow]


class SweepView:
    """The rows and the measures of a sweep, for its tables and figures."""

    def __init__(self, document: SweepDocument) -> None:
        self.document, self.parameters = document, document.parameters
        self._places = {
            parameter.name: {_hashable(value): at for at, value in enumerate(parameter.values)}
            for parameter in self.parameters
        }
        self.points = [self._row(point, at, [point.point], point.model) for at, point in enumerate(document.points)]
        self.designs = [
            self._row(design, at, design.points, "all models")
            for at, design in enumerate(document.designs if len(document.models) > 1 else (), len(self.points))
        ]
        energy, latency, _ = document.pareto_figures
        self.leaks = energy == "total_energy_pj" or any(point.static_energy_pj for point in document.points)
        self.energy, self.latency = _MEASURES[energy], _MEASURES[latency]
        inputs = document.inputs
        limits = [inputs.limits, *(each.get("limits", {}) for each in inputs.models.values())] if inputs else []
        has_rate = any(point.running_power_w is not None for point in document.points)
        self.shows_power = energy == "power_w" or has_rate or any("power_w" in each for each in limits)
        self.shows_seconds = has_rate or any("latency_seconds" in each for each in limits)
        self.generates = any(point.first_token_seconds is not None for point in document.points)
        self.area = Measure("Area", "area", lambda area: f"{text.number(area)} mm²")
        self.has_area = any(map(self.area.is_known, self.points))
        self.measures = [self.energy, self.latency, *[self.area] * self.has_area]

    def _row(self, record: SweepPoint | SweepDesign, key: int, points: Sequence[int], models: str) -> SweepRow:
        name = f"Point {points[0]}" if len(points) == 1 else f"Points {points[0]}-{points[-1]}"
        places = {path: self._places[path][_hashable(value)] for path, value in record.parameters.items()}
        return SweepRow(record, key, points[0], name, f"{name}, {models}", places)

    def settings(self, row: SweepRow) -> Iterator[tuple[str, str]]:
        """Each parameter's name, with the label of the row's value."""
        for parameter in self.parameters:
            if parameter.name in row.places:
                yield parameter.name, parameter.labels[row.places[parameter.name]]

    def points_of(self, model: str) -> list[SweepRow]:
        return [row for point, row in zip(self.document.points, self.points, strict=True) if point.model == model]

    def scopes(self, name: str, rows: Sequence[SweepRow]) -> list[Scope]:
        """The groups of points that have a front. Each size of a model is one, as the smallest would dominate."""
        by_size: dict[str, list[SweepRow]] = {}
        for row in (row for row in rows if row.has_figures):
            by_size.setdefault(", ".join([name, *self.sizes(row)]), []).append(row)
        return [Scope(label, members, rows) for label, members in by_size.items()]

    def sizes(self, row: SweepRow) -> list[str]:
        """The row's settings that change the size of its model, such as `batch = 4`."""
        splitting = {parameter.name for parameter in self.parameters if parameter.splits_fronts}
        return [f"{parameter} = {value}" for parameter, value in self.settings(row) if parameter in splitting]

    def edp(self, row: SweepRow) -> float:
        return self.energy.of(row) * self.latency.of(row)

    def equals_on_front(self, rows: Sequence[SweepRow]) -> list[list[SweepRow]]:
        """The front among `rows`, in groups that have the same figures."""
        groups: dict[tuple[float, ...], list[SweepRow]] = {}
        for row in rows:
            if row.record.pareto:
                groups.setdefault(tuple(each.of(row) for each in self.measures), []).append(row)
        return list(groups.values())

    def further_figures(self, row: SweepRow) -> dict[str, Cell]:
        """The figures that limits may be about, and that the fronts do not compare. A table shows them too."""
        record, ranked = row.record, {measure.key for measure in self.measures}
        keys = ["latency_seconds"] * self.shows_seconds + ["power_w"] * self.shows_power
        keys += ["first_token_seconds", "energy_per_token_pj"] * self.generates
        named = {"Time" if key == "latency_seconds" else _MEASURES[key].name: key for key in keys if key not in ranked}
        cells = {name: _cell(getattr(record, key), _MEASURES[key].written) for name, key in named.items()}
        return cells | ({"Tokens/s": _cell(record.tokens_per_second, text.number)} if self.generates else {})

    def leakage(self, row: SweepRow) -> float:
        dynamic, total = row.record.energy_pj, row.record.total_energy_pj
        return 0.0 if dynamic is None or total is None else total - dynamic

    def figures(self, row: SweepRow) -> str:
        return ", ".join(each.written(each.of(row)) for each in self.measures if each.is_known(row))


def _cell(figure: float | None, written: Callable[[float], str]) -> Cell:
    return Cell("") if figure is None else Cell(written(figure), figure)


_MEASURES = {
    each.key: each
    for each in (
        Measure("Energy", "energy_pj", format_energy),
        Measure("Energy", "total_energy_pj", format_energy),
        Measure("Power", "power_w", format_power),
        Measure("Energy a token", "energy_per_token_pj", format_energy),
        Measure("Latency", "latency_cycles", lambda cycles: f"{text.cycles(cycles)} cycles"),
        Measure("Latency", "latency_seconds", format_time),
        Measure("Time to first token", "first_token_seconds", format_time),
        Measure("Time a token", "tokens_per_second", format_time),
    )
}


def _hashable(value: object) -> str:
    """Text, in which 1 and true differ."""
    return json.dumps(value, sort_keys=True)
