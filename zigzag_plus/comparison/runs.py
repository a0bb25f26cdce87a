"""`diff`, which compares two runs."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import fsum
from pathlib import Path

from zigzag_plus.comparison.accounts import Account
from zigzag_plus.comparison.changes import Change, Comparison, change_of, difference, largest_first
from zigzag_plus.comparison.display import comparison_html, headline
from zigzag_plus.comparison.inputs import changed_inputs
from zigzag_plus.comparison.layers import layer_changes, model_change, segment_changes
from zigzag_plus.comparison.notes import notes_on
from zigzag_plus.comparison.renaming import Renaming
from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.report.breakdown import OPERANDS
from zigzag_plus.report.sweep_files import SWEEP_FILE
from zigzag_plus.results.llm import LLM_FILE
from zigzag_plus.results.result import RESULT_FILE, Result
from zigzag_plus.sweep.store import STORE_NAME

_TOTALS = ("latency_cycles", "latency_seconds", "power_w", "macs", "area_mm2")


class Diff(Comparison, kw_only=True):
    """What differs between two runs. Its attributes are the fields of `diff --json`, which `to_dict()` gives."""

    def __repr__(self) -> str:
        return f"Diff({self.before!r}, {self.after!r}: {headline(self)})"

    def _repr_html_(self) -> str:
        return comparison_html(self)


def diff(before: Result | str | os.PathLike[str], after: Result | str | os.PathLike[str]) -> Diff:
    """Compare two runs. Each is a `Result`, a folder of `run --out`, or a `result.json`."""
    (old_name, old), (new_name, new) = _opened(before), _opened(after)
    renaming, clocks = Renaming(old.hardware, new.hardware), {old.totals.clock_mhz, new.totals.clock_mhz}
    in_seconds = len(clocks - {None}) == 2
    first = Account(old, in_seconds=in_seconds, memory=renaming.memory, resource=renaming.resource)
    second = Account(new, in_seconds=in_seconds)
    inputs, model = tuple(changed_inputs(old, new, renaming)), model_change(first.run, second.run)
    inputs_differ = bool(inputs) or any(vars(model).values())
    return Diff(
        before=old_name,
        after=new_name,
        inputs=inputs,
        model=model,
        energy=change_of("total", first.energy, second.energy),
        latency=change_of("total", first.latency, second.latency),
        latency_unit="seconds" if in_seconds else "cycles",
        totals={each.name: each for each in _totals(old, new)},
        energy_by_part=largest_first([*_memories(first, second), *_parts(first.other_energy, second.other_energy)]),
        latency_by_cause=largest_first(_parts(first.latency_by_cause, second.latency_by_cause, absent=0.0)),
        latency_by_bottleneck=largest_first(
            _parts(first.latency_by_bottleneck, second.latency_by_bottleneck, absent=0.0)
        ),
        layers=tuple(layer_changes(first, second)),
        segments=tuple(segment_changes(first.run, second.run)),
        notes=tuple(notes_on(first.run, second.run, in_seconds=in_seconds, inputs_differ=inputs_differ)),
    )


def _opened(source: object) -> tuple[str, Result]:
    """A run's name, and its result."""
    if isinstance(source, Result):
        return f"{source.model} on {source.accelerator}", source
    if not isinstance(source, str | os.PathLike):
        raise ZigzagPlusError(
            f"diff: a value of the type {type(source).__name__} is no run. Give a Result, or the folder of `run --out`."
        )
    files = (Path(source, name) for name in (RESULT_FILE, LLM_FILE, SWEEP_FILE, STORE_NAME))
    file = next(filter(os.path.lexists, files), None)
    if file and file.name in (SWEEP_FILE, STORE_NAME):
        raise ZigzagPlusError(
            f"{source}: holds a sweep, and no run. `zigzag-plus sweep --export POINT --out DIR` prints the command "
            "that runs a point; add --out to that."
        )
    # Loading explains why the file of `llm` is no run.
    return os.fspath(source), Result.load(file or source)


def _totals(before: Result, after: Result) -> Iterator[Change]:
    pairs = {name: (getattr(before.totals, name), getattr(after.totals, name)) for name in _TOTALS}
    pairs["dram_traffic_bytes"] = before.memory_plan.dram_traffic_bytes, after.memory_plan.dram_traffic_bytes
    for name, (old, new) in pairs.items():
        yield Change(name, old, new, None if old is None or new is None else difference(old, new))


def _parts(before: Mapping[str, float], after: Mapping[str, float], absent: float | None = None) -> Iterator[Change]:
    for name in {**before, **after}:
        if before.get(name) or after.get(name):
            yield change_of(name, before.get(name, absent), after.get(name, absent))


def _memories(before: Account, after: Account) -> Iterator[Change]:
    old, new = before.energy_by_memory, after.energy_by_memory
    old_sums, new_sums = ({name: fsum(parts.values()) for name, parts in side.items()} for side in (old, new))
    for change in _parts(old_sums, new_sums):
        own = old.get(change.name, {}), new.get(change.name, {})
        yield replace(change, by_operand={key: difference(*(side.get(key, 0.0) for side in own)) for key in OPERANDS})
