"""What the search knows of a design: its floor before it is run, and its figures afterwards."""

from collections.abc import Mapping, Sequence
from math import fsum, log
from typing import Any, NamedTuple

from zigzag_plus.results.sweep import cost_of
from zigzag_plus.sweep.limits import amount_of, energy_with_idling
from zigzag_plus.sweep.spec import Sweep

_LEAST = 1e-30


class Observation(NamedTuple):
    """The figures of one design over all models. They are logarithms, on which costs are close to linear."""

    costs: dict[str, float]
    """Its `energy`, `latency` and `area` as the fronts compare them, and its `frugality`, as far as they are known."""
    margins: dict[str, float]
    """For each limit, how far the worst model is beyond it; negative within it."""
    by_model: list[float]
    """The costs of each model in turn, all of which another design must match to dominate this one."""
    is_hopeless: bool = False
    """Whether no figures of it count: it cannot be built, breaks a limit on its size, or cannot hold the model."""

    @property
    def margin(self) -> float:
        """0 if it meets every limit."""
        return max([0.0, *self.margins.values()])

    @property
    def least_margin(self) -> float:
        """Of a floor, the margin that no schedule can beat.

        A chip that misses its rate by a factor draws less power by up to that factor. So one of the two limits is
        missed by the square root of the floor's excess in power, and neither need be by more.
        """
        return max([0.0, *(margin / 2 if name == "max power" else margin for name, margin in self.margins.items())])


def observed(sweep: Sweep, rows: Sequence[Mapping[str, Any]], *, are_floors: bool = False) -> Observation:
    """Sum up a design's rows, one for each model. Of floors it takes only what bounds the true figures from below."""
    area = {} if rows[0]["area"] is None else {"area": _log(rows[0]["area"])}
    if any(
        row["energy_pj"] is None or (row["status"] != "ok" and not row["broken_limits"] and not are_floors)
        for row in rows
    ):
        factors = [sorted((each["value"], each["bound"])) for row in rows for each in row["broken_limits"]]
        margins = {"size": max(_log(high) - _log(low) for low, high in factors)} if factors else {}
        return Observation(area, margins, [], is_hopeless=True)
    energy, latency = sweep.ranked
    margins, terms = {}, dict[str, list[float]]()
    for model, row, share in zip(sweep.models, rows, _shares(sweep), strict=True):
        # Energy over time is a ratio of two floors, and bounds nothing.
        is_unbounded = are_floors and not model.requirement.rate
        own = {
            "energy": 0.0 if is_unbounded and energy == "power_w" else amount_of(row, energy or "total_energy_pj"),
            "latency": cost_of(row, latency) if latency and row[latency] else row[_time_of(sweep, row)],
            "frugality": share * energy_with_idling(row),
        }
        for name, cost in own.items():
            terms.setdefault(name, []).append(cost or 0.0)
        for limit in model.requirement.limits:
            rises = limit.side == ("min" if limit.figure == "tokens_per_second" else "max")
            if are_floors and (not rises or (is_unbounded and limit.figure == "power_w")):
                continue
            if (amount := amount_of(row, limit.figure)) is None:
                return Observation(area, {}, [], is_hopeless=True)
            margin = limit.margin(amount) if limit.is_broken_by(amount) else min(limit.margin(amount), 0.0)
            name = f"{limit.side} {limit.key}"
            margins[name] = max(margin, margins.get(name, margin))
    costs = {name: _log(fsum(each)) for name, each in terms.items()} | area
    return Observation(
        costs, margins, [*(_log(cost) for each in terms.values() for cost in each), area.get("area", 0.0)]
    )


def _shares(sweep: Sweep) -> list[float]:
    """How much each model's energy counts. If all have a rate, the weighted sum is in proportion to their power."""
    rates = [model.requirement.rate or 0.0 for model in sweep.models]
    return [rate / max(rates) if all(rates) else 1.0 for rate in rates]


def _time_of(sweep: Sweep, row: Mapping[str, Any]) -> str:
    """Seconds order designs as cycles do at one clock, and rightly at several."""
    clocks = [base.clock_mhz for base in sweep.bases]
    clocks += [value.plain for each in sweep.parameters if each.name == "clock_mhz" for value in each.values.examples()]
    return "latency_seconds" if all(clocks) and row["latency_seconds"] is not None else "latency_cycles"


def _log(figure: float) -> float:
    return log(max(figure, _LEAST))
