"""Hands points to workers and stores what comes back, with only a few points in memory at a time."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.sweep.executors import Executor
from zigzag_plus.sweep.job import Outcome
from zigzag_plus.sweep.points import Point
from zigzag_plus.sweep.store import Store

_MOST_WAITING = 1000
_MOST_KNOWN_BYTES = 2**20
_MOST_FAILURES = 10
_TICK_SECONDS = 0.25


@dataclass
class Tally:
    """`finished` counts points with a row, and `computed` those of them that a worker ran just now."""

    finished: int = 0
    computed: int = 0
    searches: int = 0


@dataclass
class _Family:
    """Points on one accelerator take turns, so that each starts with the solutions of those before it."""

    waiting: deque[Point] = field(default_factory=deque)
    running: int = 0
    known: deque[bytes] = field(default_factory=deque)


class Dispatcher:
    """`shares` tells that an accelerator may have several points. `on_tick` is told how many workers there are."""

    def __init__(
        self, store: Store, executor: Executor, tally: Tally, on_tick: Callable[[int], None], *, shares: bool
    ) -> None:
        self._store, self._executor, self._tally, self._on_tick, self._shares = store, executor, tally, on_tick, shares
        self._families: dict[str, _Family] = {}
        self._latest = ""
        # By key, the points that one job will settle.
        self._twins: dict[str, list[Point]] = {}
        self._held = 0
        self._running: dict[Future[Outcome], Point] = {}
        self._failures: list[str] = []
        self._exhausted = False

    def run(self, points: Iterator[Point]) -> None:
        try:
            while (self._held or not self._exhausted) and len(self._failures) < _MOST_FAILURES:
                workers = self._executor.workers()
                is_full = self._hand_out(points, max(workers, 1))
                done, _ = wait(self._running, _TICK_SECONDS if is_full else 0, FIRST_COMPLETED)
                for future in done:
                    self._collect(future)
                self._store.commit()
                self._on_tick(workers)
        except BaseException:
            self._save_what_is_done()
            raise
        if self._failures:
            raise ZigzagPlusError(
                f"{len(self._failures)} point{'s' * (len(self._failures) > 1)} failed, the first being "
                f"{self._failures[0]}. If that is in a stage of yours, mend it; else it is a bug, so please report it. "
                "The points that finished are stored."
            )

    def _hand_out(self, points: Iterator[Point], workers: int) -> bool:
        """False if it only stopped to let the store and the progress catch up."""
        pause_at = time.monotonic() + _TICK_SECONDS
        while len(self._running) < workers * self._executor.depth:
            ready = [family for family in self._families.values() if family.waiting]
            if free := next((family for family in ready if not family.running), None):
                self._start(free)
            elif not self._exhausted and self._held < _MOST_WAITING + len(self._running):
                self._admit(next(points, None))
            elif ready and len(self._running) < workers:
                # A search done twice is better than an idle core.
                self._start(min(ready, key=lambda family: family.running))
            else:
                break
            if time.monotonic() > pause_at:
                return False
        return True

    def _admit(self, point: Point | None) -> None:
        if point is None:
            self._exhausted = True
        elif point.job is None:
            self._record(point, {"reason": point.reason})
        elif point.key in self._twins:
            self._twins[point.key].append(point)
            self._held += 1
        elif figures := self._store.outcome(point.key):
            self._record(point, figures)
        else:
            before, self._latest = self._latest, point.family
            self._families.setdefault(point.family, _Family()).waiting.append(point)
            self._twins[point.key] = [point]
            self._held += 1
            self._forget_if_done(before)

    def _start(self, family: _Family) -> None:
        point = family.waiting.popleft()
        assert point.job
        family.running += 1
        self._running[self._executor.submit(replace(point.job, shares=self._shares, known=tuple(family.known)))] = point

    def _collect(self, future: Future[Outcome]) -> None:
        outcome, point = future.result(), self._running[future]
        if outcome.figures is None:
            self._failures.append(f"point {point.heading['point']} ({point.heading['model']}): {outcome.failure}")
        else:
            self._store.add_outcome(point.key, outcome.figures)
            self._tally.computed += 1
            self._tally.searches += outcome.searches
            for twin in self._twins[point.key]:
                self._record(twin, outcome.figures)
        del self._running[future]
        self._held -= len(self._twins.pop(point.key))
        family = self._families[point.family]
        family.running -= 1
        family.known += [outcome.learned] if outcome.learned else []
        while sum(map(len, family.known)) > _MOST_KNOWN_BYTES and len(family.known) > 1:
            family.known.popleft()
        self._forget_if_done(point.family)

    def _forget_if_done(self, name: str) -> None:
        family = self._families.get(name)
        if family and name != self._latest and not family.waiting and not family.running:
            del self._families[name]

    def _record(self, point: Point, figures: dict[str, Any]) -> None:
        self._store.add_point(point.row(figures), point.indices, point.run, point.design.data)
        self._tally.finished += 1

    def _save_what_is_done(self) -> None:
        for future in [future for future in self._running if future.done()]:
            with suppress(ZigzagPlusError):
                self._collect(future)
        with suppress(ZigzagPlusError):
            self._store.commit()
