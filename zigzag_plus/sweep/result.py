"""The points of a sweep and their Pareto fronts, read from a store or from `sweep.json`."""

import json
import os
import sqlite3
import weakref
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import TypeAdapter

from zigzag_plus.core.errors import Diagnostic, ZigzagPlusError
from zigzag_plus.results.loading import UNRECORDED_OPTIONS, damaged, read_document
from zigzag_plus.results.result import SCHEMA_VERSION
from zigzag_plus.results.sweep import (
    SweepAnswer,
    SweepCounts,
    SweepDesign,
    SweepDocument,
    SweepInputs,
    SweepPoint,
    SweepSummary,
    SweptParameter,
)
from zigzag_plus.sweep.answers import answers_of
from zigzag_plus.sweep.pareto import ENERGIES, LATENCIES, Ranking, Row
from zigzag_plus.sweep.store import STORE_NAME, check_version, connect, explaining
from zigzag_plus.sweep.values import label_of, number_of

if TYPE_CHECKING:
    import pandas

# A caveat may quote a swept value, so there could be one for each point.
_MOST_CAVEATS = 8


def read_sweep(folder: str | os.PathLike[str]) -> "SweepResult":
    """The points that are stored in `folder` now, whether its sweep is finished, running or was killed."""
    if not isinstance(folder, str | os.PathLike):
        raise ZigzagPlusError(f"{folder!r} is not a folder. Give the path that the sweep was written to.")
    path = Path(folder, STORE_NAME)
    if not os.path.isfile(path):  # noqa: PTH113  # it never raises
        raise ZigzagPlusError(f"{folder}: there is no {STORE_NAME} here. Give the --out folder of a sweep.")
    # A private copy, which SQLite keeps on disk, never holds up a sweep that is running.
    copy = sqlite3.connect("", check_same_thread=False)
    with explaining(path), closing(connect(path)) as store:
        if not check_version(store, path):
            raise ZigzagPlusError(f"{folder}: its sweep has not begun. Run the sweep.")
        store.backup(copy)
        try:
            return SweepResult(copy)
        except json.JSONDecodeError as error:
            raise sqlite3.DatabaseError("a row is no JSON") from error


class SweepResult:
    """The finished points of a sweep, with their Pareto fronts.

    The points stay on disk and are read one at a time, as there may be millions.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        weakref.finalize(self, connection.close)
        self._header = json.loads(connection.execute("SELECT header FROM sweep").fetchone()[0])
        self._header |= self._header.get("ending", {})
        self._statuses: Counter[str] = Counter()
        self._values: list[dict[int, Any]] = [{} for _ in self._header["parameters"]]
        # For each code and severity, how many points have such a diagnostic, and the first point with its first one.
        self._finding_counts: Counter[tuple[str, str]] = Counter()
        self._first_findings: dict[tuple[str, str], tuple[int, Row]] = {}
        # Of the points that have figures.
        self._area_caveats: dict[str, None] = {}
        self._clocks: set[float | None] = set()
        self._leaks = False
        self._states_leakage: set[bool] = set()
        self._survey()
        energy, latency = self._header.get("ranked", (None, None))
        in_seconds = len(self._clocks) > 1 and None not in self._clocks
        self._ranking = Ranking(
            partial(_rows, connection, self._leaks),
            len(self._header["models"]),
            [each["name"] for each in self._header["parameters"] if each["splits_fronts"]],
            energy or ("total_energy_pj" if self._leaks else "energy_pj"),
            latency or ("latency_seconds" if in_seconds else "latency_cycles"),
        )

    def __repr__(self) -> str:
        return f"SweepResult({self._header['name']!r}, {self._statuses.total()} of {self._header['total']} points)"

    def points(self) -> Iterator[SweepPoint]:
        """The finished points, in order."""
        yield from self._ranking.points()

    def designs(self) -> Iterator[SweepDesign]:
        """The designs whose points are all finished, with their sums over the models."""
        yield from self._ranking.designs()

    def accelerator(self, point: int) -> dict[str, Any]:
        """The accelerator of a point, as its file would load, with the rescaled costs."""
        row = self._stored("row", point)
        query = "SELECT accelerator FROM designs WHERE design = ?"
        (packed,) = self._connection.execute(query, (row["design"],)).fetchone()
        data: dict[str, Any] | None = json.loads(zlib.decompress(packed))
        if data is None:
            raise ZigzagPlusError(f"Point {point} has no accelerator: {row['reason']}")
        return data

    def is_feasible(self, point: int) -> bool:
        return bool(self._stored("row", point)["status"] == "ok")

    def run_arguments(self, point: int) -> dict[str, Any]:
        """The arguments with which `run`, or `run_llm` for a model that generates, gives the point's figures.

        `model` is left out if it was an object.
        """
        arguments = {name: value for name, value in self._stored("run", point).items() if value is not None}
        return UNRECORDED_OPTIONS | arguments | {"accelerator": self.accelerator(point)}

    @cached_property
    def answers(self) -> tuple[SweepAnswer, ...]:
        """For each front, the designs that best meet the limits; empty for a sweep with no limits and no rate."""
        if not self._header.get("has_limits", self._header.get("inputs", {}).get("limits")):
            return ()
        return answers_of(self._ranking.rows(), self._header["models"], self._ranking.splitting)

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """Those of the sweep and its models, and then the first of each kind that its points have."""
        return (*(Diagnostic(**each) for each in self._header["diagnostics"]), *self.diagnostics_of_points())

    def diagnostics_of_points(self) -> Iterator[Diagnostic]:
        """The first of each kind, with how many points have one; and then what makes the points hard to compare."""
        for kind, (point, first) in self._first_findings.items():
            others = self._finding_counts[kind] - 1
            where = f"point {point} and {others:,} more" if others else f"point {point}"
            yield replace(Diagnostic(**first), location=": ".join(filter(None, (where, first["location"]))))
        if self._area_caveats and not any(each["code"] == "SWEEP001" for each in self._header["diagnostics"]):
            message = f"the areas of some or all points are incomplete: {'; '.join(self._area_caveats)}."
            yield Diagnostic("SWEEP001", "warning", self._header["name"], message)
        if None in self._clocks and len(self._clocks) > 1:
            message = "only some points have a clock, so the fronts compare cycles, not time. Give each a `clock_mhz`."
            yield Diagnostic("SWEEP009", "warning", self._header["name"], message)
        if self._leaks and False in self._states_leakage:
            message = (
                "only some points have a static energy, so the fronts favour the others, which count as leaking "
                "nothing. Give each a `clock_mhz` and a `leakage_mw`."
            )
            yield Diagnostic("SWEEP011", "warning", self._header["name"], message)

    def summary(self) -> SweepSummary:
        """All that `sweep.json` has but the points and the designs."""
        header, finished, ok = self._header, self._statuses.total(), self._statuses["ok"]
        summary = SweepSummary(
            schema_version=SCHEMA_VERSION,
            name=header["name"],
            accelerator=header["accelerator"],
            objective=header["objective"],
            models=tuple(header["models"]),
            inputs=SweepInputs(**deepcopy(header["inputs"])) if "inputs" in header else None,
            parameters=tuple(_parameter(*pair) for pair in zip(header["parameters"], self._values, strict=True)),
            counts=SweepCounts(header["total"], finished, ok, finished - ok, header.get("ruled_out")),
            complete=finished == header["total"],
            pareto_figures=(self._ranking.energy, self._ranking.latency, "area"),
            answers=self.answers,
            area_caveats=tuple(self._area_caveats),
            diagnostics=self.diagnostics,
        )
        _add_unrecorded_options(summary)
        return summary

    def document(self, most_points: int | None = None) -> SweepDocument:
        """The summary, points and designs. Past `most_points`, only those on a front and an even share of the rest."""
        points, designs = self.points(), self.designs()
        if most_points is not None and self._statuses.total() > most_points:
            kept = self._some_designs(max(1, most_points // self._ranking.model_count))
            points = (point for point in points if point.design in kept)
            designs = (design for design in designs if design.design in kept)
        return SweepDocument(**vars(self.summary()), points=tuple(points), designs=tuple(designs))

    def to_dict(self, most_points: int | None = None) -> dict[str, Any]:
        """What `--json` prints: the `document` as plain data."""
        return self.document(most_points).to_dict()

    def to_pandas(self, table: Literal["points", "designs"] = "points") -> "pandas.DataFrame":
        """A DataFrame of the points or of the designs, with a column for each parameter. It needs pandas."""
        from zigzag_plus.sweep.frames import sweep_frame

        return sweep_frame(table, self.points(), self.designs(), self.summary().parameters)

    def _repr_html_(self) -> str:
        from zigzag_plus.results.notebook import sweep_html

        return sweep_html(self.summary(), self.points())

    def _some_designs(self, most: int) -> set[int]:
        ranking = self._ranking
        best = sorted(ranking.best_designs | {point // ranking.model_count for point in ranking.best_points})
        kept = set(best[:: ceil(len(best) / most) or 1])
        kept |= {point // ranking.model_count for answer in self.answers for point in answer.points}
        # A plain stride would fall in step with the grid, and show one value of its last parameter.
        query = "SELECT design FROM designs ORDER BY (design % 2147483647) * 1327217885 % 2147483647"
        for (design,) in self._connection.execute(query):
            if len(kept) >= most:
                break
            kept.add(design)
        return kept

    def _stored(self, column: str, point: object) -> Any:
        query = f"SELECT {column} FROM points WHERE point = ?"
        is_number = type(point) is int and 0 <= point < 2**63
        if is_number and (found := self._connection.execute(query, (point,)).fetchone()):
            return json.loads(found[0])
        raise ZigzagPlusError(f"The sweep has no finished point {point!r}. Take a number from the column `point`.")

    def _survey(self) -> None:
        """Go through the points once, for what the summary says of them."""
        for text, indices in self._connection.execute("SELECT row, indices FROM points ORDER BY point"):
            row = json.loads(text)
            self._statuses[row["status"]] += 1
            for values, index, value in zip(self._values, json.loads(indices), row["parameters"].values(), strict=True):
                values[index] = value
            for kind, first in {(each["code"], each["severity"]): each for each in row["diagnostics"][::-1]}.items():
                self._finding_counts[kind] += 1
                self._first_findings.setdefault(kind, (row["point"], first))
            if row["energy_pj"] is not None:
                self._clocks.add(row["clock_mhz"])
                self._leaks |= _leaks(row)
                self._states_leakage.add(_energies(row)["static_energy_pj"] is not None)
                if len(self._area_caveats) < _MOST_CAVEATS:
                    self._area_caveats |= dict.fromkeys(row["area_caveats"])


def _rows(connection: sqlite3.Connection, some_leak: bool) -> Iterator[Row]:
    rows = (json.loads(row) for (row,) in connection.execute("SELECT row FROM points ORDER BY point"))
    return (row | _energies(row) for row in rows) if some_leak else rows


def _leaks(point: Mapping[str, Any]) -> bool:
    return point["total_energy_pj"] not in (None, point["energy_pj"])


def _energies(point: Mapping[str, Any]) -> Row:
    """Those by which a point is ranked beside others that leak. One with no clock counts its dynamic energy alone."""
    total = point["energy_pj"] if point["total_energy_pj"] is None else point["total_energy_pj"]
    static = point.get("static_energy_pj")
    if static is None and _leaks(point):
        # 0.1.0 stored no static energy.
        static = total - point["energy_pj"]
    return {"static_energy_pj": static, "total_energy_pj": total}


def _parameter(stored: dict[str, Any], by_index: dict[int, Any]) -> SweptParameter:
    values = tuple({json.dumps(by_index[index]): by_index[index] for index in sorted(by_index)}.values())
    numbers = tuple(number_of(value, stored["unit"]) for value in values)
    labels = tuple(map(label_of, values))
    return SweptParameter(**stored, values=values, numbers=None if None in numbers else numbers, labels=labels)


def _add_unrecorded_options(summary: SweepSummary) -> None:
    """Give each model the options that a stored sweep neither sets nor sweeps."""
    swept = {each.name for each in summary.parameters}
    models: Iterable[Any] = summary.inputs.models.values() if summary.inputs else ()
    for options in models:
        options |= {name: value for name, value in UNRECORDED_OPTIONS.items() if name not in {*swept, *options}}


def load_sweep_document(path: Path) -> SweepDocument:
    """Open a `sweep.json`, of this release or an earlier one."""
    document = read_document(path, "sweep", TypeAdapter(SweepDocument).validate_python)
    if cause := next(_contradictions(document), None):
        raise damaged(path, "sweep", cause)
    _add_unrecorded_options(document)
    if document.pareto_figures[0] == "energy_pj" and any(map(_leaks, document.points)):
        return _ranked_by_total_energy(document)
    return document


def _contradictions(document: SweepDocument) -> Iterator[str]:
    """Where the parts of a document disagree. Take only the first, as each check relies on those before."""
    energy, latency, _ = document.pareto_figures
    if energy not in ENERGIES or latency not in LATENCIES:
        yield "`pareto_figures` names an unknown figure"
    values = {each.name: each.values for each in document.parameters}
    for at, each in enumerate(document.parameters):
        if len(each.labels) != len(each.values) or len(each.numbers or each.values) != len(each.values):
            yield f"`parameters[{at}]` lacks a label or a number"
    for at, point in enumerate(document.points):
        if point.model not in document.models:
            yield f"`points[{at}].model` is none of its `models`"
    numbers = {point.point for point in document.points}
    for at, design in enumerate(document.designs):
        if not design.points or not numbers.issuperset(design.points):
            yield f"`designs[{at}]` has unknown `points`"
    for at, answer in enumerate(document.answers):
        if not numbers.issuperset(answer.points) or answer.model not in (None, *document.models):
            yield f"`answers[{at}]` names an unknown point or model"
    known = {(name, json.dumps(value, sort_keys=True)) for name, listed in values.items() for value in listed}
    tables: dict[str, Sequence[SweepPoint | SweepDesign]] = {"points": document.points, "designs": document.designs}
    for key, rows in tables.items():
        for at, row in enumerate(rows):
            if any((name, json.dumps(value, sort_keys=True)) not in known for name, value in row.parameters.items()):
                yield f"`{key}[{at}].parameters` has a value that `parameters` does not list"
            if row.status == "ok" and None in (row.energy_pj, getattr(row, energy), getattr(row, latency)):
                yield f"`{key}[{at}]` is feasible, and lacks its energy or latency"
            if any((getattr(row, figure) or 0) < 0 for figure in (energy, latency, "area")):
                yield f"`{key}[{at}]` has a negative figure"


def _ranked_by_total_energy(document: SweepDocument) -> SweepDocument:
    """0.1.0 wrote each point's total energy, but made the fronts and the sums without leakage."""
    _, latency, area = document.pareto_figures
    splitting = [each.name for each in document.parameters if each.splits_fronts]
    rows = [point | _energies(point) for point in document.points]
    ranking = Ranking(lambda: rows, len(document.models), splitting, "total_energy_pj", latency)
    points, designs = tuple(ranking.points()), tuple(ranking.designs())
    return replace(document, pareto_figures=(ranking.energy, latency, area), points=points, designs=designs)
