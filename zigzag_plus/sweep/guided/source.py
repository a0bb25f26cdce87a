"""Gives the dispatcher the designs of a guided search, in rounds.

A round is chosen from the results of all rounds but the one before it, which meanwhile keeps the workers busy. So the
choices do not depend on how many workers there are, or on which finishes first. Each round is stored, so that a resumed
search need not choose it again.
"""

import json
from collections import deque
from collections.abc import Iterator
from random import Random
from typing import Any

from zigzag_plus.sweep.fingerprint import text_digest
from zigzag_plus.sweep.front_end import FrontEndCache
from zigzag_plus.sweep.grid import Grid
from zigzag_plus.sweep.guided.observations import Observation, observed
from zigzag_plus.sweep.guided.optimiser import Incumbents, Optimiser
from zigzag_plus.sweep.guided.screening import floor_row
from zigzag_plus.sweep.guided.space import Digits, Space
from zigzag_plus.sweep.points import Point, PointSource, points_of_design
from zigzag_plus.sweep.spec import Sweep
from zigzag_plus.sweep.store import SweepStore

# The search ends early after so many rounds in which every design that was screened was ruled out.
_MOST_EMPTY_ROUNDS = 11
# A round has one design for so many before it. Larger rounds keep more workers busy, and learn more slowly.
_LEAST_ROUND, _GROWTH = 2, 16


def round_turns() -> Iterator[range]:
    """The turns of each round. They do not depend on the budget, so a larger one keeps the designs of a smaller."""
    turns = range(0)
    while True:
        yield (turns := range(turns.stop, turns.stop + max(_LEAST_ROUND, turns.stop // _GROWTH)))


class GuidedSource(PointSource):
    """Runs up to the budget of designs. `digest` tells the sweep from others, but for its budget."""

    def __init__(
        self, sweep: Sweep, front_end: FrontEndCache, store: SweepStore, digest: str, *, announces: bool
    ) -> None:
        assert sweep.search
        self._sweep, self._front_end, self._store, self._announces = sweep, front_end, store, announces
        self._digest, self._seed, self._grid = digest, sweep.search.seed, Grid(sweep)
        self._left = self._grid.point_count // len(sweep.models)
        self._optimiser = Optimiser(Space(sweep.groups), self._screen, has_limits=sweep.has_limits)
        self._turns = round_turns()
        self._rounds: list[list[Digits]] = []
        self._queue: deque[Point] = deque()
        # By design, the rows of one that is under way, and then what they come to.
        self._rows: dict[int, dict[int, dict[str, Any]]] = {}
        self._observed: dict[Digits, Observation] = {}

    def ask(self) -> Point | None:
        while not self._queue and self._left and self._knows(self._rounds[:-1]):
            if not self._has_stalled():
                self._start(self._next_round()[: self._left])
            elif self._observed or not self._optimiser.floors:
                break
            else:
                # No design could be run. The nearest is listed, so that the user learns why.
                floors = self._optimiser.floors
                self._start([min(floors, key=lambda design: (not floors[design].margins, floors[design].margin))])
                self._left = 0
        return self._queue.popleft() if self._queue else None

    def tell(self, point: Point, row: dict[str, Any] | None) -> None:
        if row is not None:
            self._take(row)

    @property
    def ruled_out(self) -> int:
        """How many designs were not run because of their size or their floor."""
        space, ran = self._optimiser.space, dict[Digits, dict[Digits, Observation]]()
        for design, observation in self._observed.items():
            ran.setdefault(space.scope_of(design), {})[design] = observation
        incumbents = {scope: Incumbents(ran.get(scope, {})) for scope in space.scopes}
        unrun = ((design, floor) for design, floor in self._optimiser.floors.items() if design not in self._observed)
        return sum(incumbents[space.scope_of(design)].rule_out(floor) for design, floor in unrun)

    def _knows(self, rounds: list[list[Digits]]) -> bool:
        """Whether these rounds have finished. Each but the last was waited for before."""
        return not rounds or all(design in self._observed for design in rounds[-1])

    def _has_stalled(self) -> bool:
        most = _MOST_EMPTY_ROUNDS + len(self._optimiser.space.scopes)
        return len(self._rounds) >= most and not any(self._rounds[-most:])

    def _next_round(self) -> list[Digits]:
        number, turns, floors = len(self._rounds), next(self._turns), self._optimiser.floors
        key = text_digest(self._digest, "round", number)
        if stored := self._store.figures(key):
            floors |= {tuple(design): Observation(*floor) for design, floor in stored["floors"]}
            return list(map(tuple, stored["designs"]))
        ran = {design: self._observed[design] for each in self._rounds[:-1] for design in each}
        pending, known = self._rounds[-1] if self._rounds else [], len(floors)
        designs = self._optimiser.choose(ran, pending, turns, Random(f"{self._seed}:{number}"))
        self._store.add_figures(key, {"designs": designs, "floors": list(floors.items())[known:]})
        return designs

    def _start(self, designs: list[Digits]) -> None:
        self._rounds.append(designs)
        self._left -= len(designs)
        count = len(self._sweep.models)
        for number in map(self._grid.number, designs):
            finished = self._store.finished_among(range(number * count, (number + 1) * count))
            for row in finished.values():
                self._take(json.loads(row))
            if len(finished) < count:
                self._queue += points_of_design(
                    self._sweep, self._front_end, number, finished, announces=self._announces
                )

    def _take(self, row: dict[str, Any]) -> None:
        rows = self._rows.setdefault(row["design"], {})
        rows[row["point"]] = row
        if len(rows) == len(self._sweep.models):
            del self._rows[row["design"]]
            self._observed[self._grid.digits(row["design"])] = observed(self._sweep, [rows[at] for at in sorted(rows)])

    def _screen(self, design: Digits) -> Observation:
        points = points_of_design(self._sweep, self._front_end, self._grid.number(design))
        return observed(self._sweep, list(map(floor_row, points)), are_floors=True)
