"""A sweep's plain document, cut into the sets of points that share a front."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from zigzag_plus.core.units import format_energy
from zigzag_plus.report import text
from zigzag_plus.report.run_document import Plain


class Measure(NamedTuple):
    """One of the three figures that points are compared by."""

    name: str
    key: str
    written: Callable[[float], str]


class Scope(NamedTuple):
    """`rows` are the feasible points of one front. `peers` are all those of its model, whatever their front."""

    label: str
    rows: Sequence[Plain]
    peers: Sequence[Plain]


class Sweep:
    """A row is a point, or a design with its sums over all models. Each has a `key` of its own, and a `title`."""

    def __init__(self, document: Plain) -> None:
        self.document = document
        self.parameters: list[Plain] = document["parameters"]
        self._places = {
            parameter["name"]: {_hashable(value): at for at, value in enumerate(parameter["values"])}
            for parameter in self.parameters
        }
        self.points = [
            {**point, "key": at, "title": f"Point {point['point']}, {point['model']}", "places": self._find(point)}
            for at, point in enumerate(document["points"])
        ]
        self.designs = [
            {**design, "key": at, "title": f"Design {design['design']}, all models", "places": self._find(design)}
            for at, design in enumerate(document["designs"] if len(document["models"]) > 1 else (), len(self.points))
        ]
        self.energy = Measure("Energy", "energy_pj", format_energy)
        self.latency = Measure("Latency", "latency_cycles", lambda cycles: f"{text.cycles(cycles)} cycles")
        if "latency_seconds" in document["pareto_figures"]:
            self.latency = Measure("Latency", "latency_seconds", lambda seconds: text.with_prefix(seconds, "s"))
        self.area = Measure("Area", "area", lambda area: f"{text.number(area)} mm²")
        self.has_area = any(point["area"] is not None for point in self.points)
        self.measures = [self.energy, self.latency, *[self.area] * self.has_area]

    def _find(self, row: Plain) -> dict[str, int]:
        """By parameter, the number of the row's value."""
        return {name: self._places[name][_hashable(value)] for name, value in row["parameters"].items()}

    def settings(self, row: Plain) -> Iterator[tuple[str, str]]:
        for parameter in self.parameters:
            if parameter["name"] in row["places"]:
                yield parameter["name"], parameter["labels"][row["places"][parameter["name"]]]

    def scopes(self) -> Iterator[Scope]:
        splitting = {parameter["name"] for parameter in self.parameters if parameter["splits_fronts"]}
        sets = [("All models together", self.designs)]
        sets += [(model, [each for each in self.points if each["model"] == model]) for model in self.document["models"]]
        for name, rows in sets:
            feasible = [row for row in rows if row["status"] == "ok"]
            fronts: dict[str, list[Plain]] = {}
            for row in feasible:
                sizes = (f"{parameter} = {value}" for parameter, value in self.settings(row) if parameter in splitting)
                fronts.setdefault(", ".join([name, *sizes]), []).append(row)
            yield from (Scope(label, members, feasible) for label, members in fronts.items())

    def figures(self, row: Plain) -> str:
        return ", ".join(each.written(row[each.key]) for each in self.measures if row[each.key] is not None)


def _hashable(value: object) -> str:
    """Text, in which 1 and true differ."""
    return json.dumps(value, sort_keys=True)
