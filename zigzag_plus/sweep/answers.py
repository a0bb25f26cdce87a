"""Picks the designs that answer a sweep's limits: the smallest and the most frugal, or else the nearest miss."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import fsum, inf
from typing import Any

from zigzag_plus.results.sweep import BrokenLimit, SweepAnswer
from zigzag_plus.sweep.limits import excess, frugality
from zigzag_plus.sweep.pareto import Row, rounded


@dataclass
class _Contest:
    """The best designs so far, for one model or for all, at one size. Each is a sort key that ends in its point."""

    model: str | None
    sizes: dict[str, Any]
    meeting: int = 0
    best: dict[str, tuple[float, ...]] = field(default_factory=dict)

    def add(self, rows: Sequence[Row]) -> None:
        """Enter one design, with its point for each model of the contest."""
        point, area = rows[0]["point"], inf if rows[0]["area"] is None else rounded(rows[0]["area"])
        failing = [row for row in rows if row["status"] != "ok"]
        if not failing:
            self.meeting += 1
            energy = rounded(frugality(rows))
            latency = rounded(fsum(row["latency_seconds"] or row["latency_cycles"] for row in rows))
            self._enter("most_frugal", energy, area, latency, point)
            if area < inf:
                self._enter("smallest", area, energy, latency, point)
        elif all(row.get("broken_limits") for row in failing):
            factor = excess(BrokenLimit(**each) for row in failing for each in row["broken_limits"])
            # A design that was not searched may break any number of other limits too.
            is_unsearched = any(row["energy_pj"] is None for row in rows)
            self._enter("nearest_miss", is_unsearched, rounded(factor), area, point)

    def _enter(self, title: str, *key: float) -> None:
        self.best[title] = min(key, self.best.get(title, key))

    def answer(self) -> SweepAnswer:
        points = {title: int(key[-1]) for title, key in self.best.items()}
        return SweepAnswer(
            model=self.model,
            sizes=self.sizes,
            meeting=self.meeting,
            smallest=points.get("smallest"),
            most_frugal=points.get("most_frugal"),
            nearest_miss=None if self.meeting else points.get("nearest_miss"),
        )


def answers_of(rows: Iterable[Row], models: Sequence[str], splitting: Sequence[str]) -> tuple[SweepAnswer, ...]:
    """An answer for each Pareto front: first over all models together, if there are several, and then for each."""
    contests: dict[tuple[str | None, str], _Contest] = {}
    for _, group in groupby(rows, key=lambda row: row["design"]):
        design = list(group)
        sizes = {name: design[0]["parameters"].get(name) for name in splitting}
        entries: list[tuple[str | None, list[Row]]] = [(row["model"], [row]) for row in design]
        for model, entry in [(None, design)] * (1 < len(models) == len(design)) + entries:
            contests.setdefault((model, json.dumps(sizes)), _Contest(model, sizes)).add(entry)
    order = [None, *models]
    return tuple(each.answer() for each in sorted(contests.values(), key=lambda each: order.index(each.model)))
