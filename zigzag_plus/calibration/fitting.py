"""Chooses the keys that explain the measurements, and their values. The loss is the mean of |log(model / measured)|."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from zigzag_plus.calibration.keys import TimingKey, Values

Vector = NDArray[np.float64]
# For each case, log(model / measured).
Residuals = Callable[[Values], Vector]

# A key is changed only if it lowers the loss by so much, and by such a share.
_LEAST_GAIN, _LEAST_SHARE = 0.005, 0.05
_CASES_PER_KEY = 3
_MOST_STEPS = 12
_CONVERGED = 1e-4


def loss(residuals: Vector) -> float:
    return float(np.abs(residuals).mean())


def fit(residuals: Residuals, start: Values) -> Values:
    """Change one more key at a time, the one that gains most, and then undo the changes that others made needless."""
    best = start

    def changed(values: Values) -> list[TimingKey]:
        return [key for key in start if values[key] != start[key]]

    def pays(before: Values, after: Values) -> bool:
        old, new = loss(residuals(before)), loss(residuals(after))
        return old - new >= max(_LEAST_GAIN, _LEAST_SHARE * old)

    def lowest(candidates: Iterable[Values]) -> Values:
        return min(candidates, key=lambda values: round(loss(residuals(values)), 6))

    def with_key(key: TimingKey) -> Values:
        trial = lowest({**best, key: value} for value in key.range.trials if value != start[key])
        return _descend(residuals, trial, changed(trial))

    def without_key(key: TimingKey) -> Values:
        trial = {**best, key: start[key]}
        return _descend(residuals, trial, changed(trial))

    most_keys = min(len(start), max(1, len(residuals(start)) // _CASES_PER_KEY))
    for _ in range(2 * most_keys):
        if len(changed(best)) == most_keys:
            break
        wider = lowest(with_key(key) for key in start if key not in changed(best))
        if not pays(best, wider):
            break
        best = wider
        while len(changed(best)) > 1 and not pays(narrower := lowest(map(without_key, changed(best))), best):
            best = narrower
    return {**start, **{key: float(f"{best[key]:.3g}") for key in changed(best)}}


def _descend(residuals: Residuals, values: Values, keys: list[TimingKey]) -> Values:
    """Gauss-Newton steps. A latency is piecewise linear in each key, so a few are enough."""
    keys = [key for key in keys if not key.is_switch]
    for _ in range(_MOST_STEPS if keys else 0):
        here, slopes = residuals(values), []
        for key in keys:
            nudge = 1e-3 * max(1.0, values[key]) * (-1 if values[key] > key.range.most / 2 else 1)
            slopes.append((residuals({**values, key: values[key] + nudge}) - here) / nudge)
        step = _least_absolute_step(np.transpose(slopes), here)
        for share in (1, 0.3, 0.1):
            moves = zip(keys, share * step, strict=True)
            trial = {**values, **{key: min(max(values[key] + move, 0.0), key.range.most) for key, move in moves}}
            if (gain := loss(here) - loss(residuals(trial))) > 0:
                values = trial
                break
        if gain < _CONVERGED:
            break
    return values


def _least_absolute_step(slopes: Vector, residuals: Vector) -> Vector:
    """The step that brings `residuals + slopes @ step` nearest to 0, by reweighted least squares."""
    scale = np.maximum(np.abs(slopes).max(axis=0), 1e-300)
    slopes, step = slopes / scale, np.zeros(len(scale))
    weights = np.ones(len(residuals))
    for _ in range(15):
        step = np.linalg.lstsq(slopes * weights[:, None], -residuals * weights, rcond=1e-9)[0]
        weights = np.maximum(np.abs(residuals + slopes @ step), 1e-4) ** -0.5
    unscaled: Vector = step / scale
    return unscaled
