"""Ranks the rows of a sweep: sums each design over the models, and finds the Pareto fronts."""

import json
import sqlite3
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import groupby
from math import fsum, inf
from pathlib import Path
from typing import Any

from zigzag_plus.core.errors import Diagnostic
from zigzag_plus.results.sweep import BrokenLimit, SweepDesign, SweepPoint, cost_of
from zigzag_plus.sweep.store import explaining

# A point as the store holds it, or the sums of a design.
Row = dict[str, Any]
# The figures that a front can compare beside area.
ENERGIES = ("total_energy_pj", "energy_pj", "power_w", "energy_per_token_pj")
LATENCIES = ("latency_cycles", "latency_seconds", "first_token_seconds", "tokens_per_second")
_POINT_FIELDS = {field.name for field in fields(SweepPoint)}


@dataclass
class Ranking:
    """The points and designs of a sweep, each marked if it is on a front of `energy`, `latency` and area.

    `rows` reads the points anew, in order. Each value of a `splitting` parameter has fronts of its own.
    """

    rows: Callable[[], Iterable[Row]]
    model_count: int
    splitting: list[str]
    energy: str
    latency: str

    def points(self) -> Iterator[SweepPoint]:
        for row in self.rows():
            typed: Row = row | {
                "pareto": row["point"] in self.best_points,
                "pareto_overall": row["design"] in self.best_designs,
                "area_caveats": tuple(row["area_caveats"]),
                "broken_limits": tuple(BrokenLimit(**each) for each in row.get("broken_limits", ())),
                "diagnostics": tuple(Diagnostic(**each) for each in row["diagnostics"]),
            }
            yield SweepPoint(**{name: value for name, value in typed.items() if name in _POINT_FIELDS})

    def designs(self) -> Iterator[SweepDesign]:
        return (SweepDesign(**sums, pareto=sums["design"] in self.best_designs) for sums in self._sums())

    @cached_property
    def best_points(self) -> set[int]:
        return self._fronts(self.rows(), "point")

    @cached_property
    def best_designs(self) -> set[int]:
        return self.best_points if self.model_count == 1 else self._fronts(self._sums(), "design")

    def _sums(self) -> Iterator[Row]:
        for design, group in groupby(self.rows(), key=lambda row: row["design"]):
            if len(rows := list(group)) == self.model_count:
                sums = {"design": design, "points": tuple(row["point"] for row in rows)}
                sums["status"] = "ok" if all(row["status"] == "ok" for row in rows) else "infeasible"
                for figure in (*ENERGIES, *LATENCIES):
                    sums[figure] = None
                    if all(row.get(figure) is not None for row in rows):
                        sums[figure] = cost_of({figure: fsum(cost_of(row, figure) for row in rows)}, figure)
                if sums["power_w"] is not None:
                    # One chip runs them in turn, and leaks once.
                    sums["power_w"] /= len(rows)
                yield sums | {"parameters": rows[0]["parameters"], "area": rows[0]["area"]}

    def _fronts(self, rows: Iterable[Row], number: str) -> set[int]:
        """The `number` of each feasible row that no rival dominates. SQLite sorts them, as it can do so on disk."""

        def entry(row: Row) -> tuple[object, ...]:
            rivals = json.dumps([row.get("model"), [row["parameters"].get(name) for name in self.splitting]])
            figures = row[self.energy], cost_of(row, self.latency), inf if row["area"] is None else row["area"]
            return rivals, *map(rounded, figures), row[number]

        with explaining(Path("the temporary folder")), closing(sqlite3.connect("")) as sorter:
            sorter.execute("CREATE TABLE entries (rivals TEXT, energy REAL, latency REAL, area REAL, number INTEGER)")
            entries = (entry(row) for row in rows if row["status"] == "ok")
            sorter.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", entries)
            groups = groupby(sorter.execute("SELECT * FROM entries ORDER BY 1, 2, 3, 4"), key=lambda each: each[0])
            return {found for _, group in groups for found in front((each[1:4], each[4]) for each in group)}


def rounded(figure: float) -> float:
    """Sums of the same terms differ in their last digits, which must not put one point before another."""
    return float(f"{figure:.12g}")


def front(ordered: Iterable[tuple[tuple[float, float, float], int]]) -> Iterator[int]:
    """The numbers of the points that no other dominates, from pairs of three figures and a number, sorted by figures.

    Only an earlier point can dominate one, and then only one on the staircase of the best in the last two figures.
    Equal points are on the front together.
    """
    seconds: list[float] = []  # rising
    thirds: list[float] = []  # falling
    for (_, second, third), equals in groupby(ordered, key=lambda each: each[0]):
        below = bisect_right(seconds, second)
        if below and thirds[below - 1] <= third:
            continue
        start = end = bisect_left(seconds, second)
        while end < len(thirds) and thirds[end] >= third:
            end += 1
        seconds[start:end], thirds[start:end] = [second], [third]
        yield from (number for _, number in equals)
