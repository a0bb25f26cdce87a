"""Predicts a figure of a design from those of others, by Gaussian process regression."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from zigzag_plus.sweep.guided.hypervolume import Array

# The time to fit grows with the cube of the observations.
_MOST_TO_TUNE, _MOST_TO_FIT = 128, 512
_GROWTH = 1.5
_LEAST_TO_TUNE = 6
_MOST_STEPS = 30
# Costs jump where a tile starts to fit or a size to divide, which a smooth model does not expect.
_DOUBT = 2.0


class Surrogate:
    """Models one figure. Its kernel is tuned again each time that the observations have grown by half.

    A prediction depends on the observations alone, and not on earlier calls, so a resumed search goes on as it would
    have.
    """

    def __init__(self) -> None:
        self._tuned: tuple[int, Any] | None = None

    def predict(self, seen: Array, figures: Sequence[float], wanted: Array) -> tuple[Array, Array]:
        """The mean and the deviation at `wanted`. Later calls must start with the same `seen` and `figures`."""
        values = np.array(figures, float)
        if len(values) == 0 or np.ptp(values) < 1e-9:
            return np.full(len(wanted), values[0] if len(values) else 0.0), np.full(
                len(wanted), 1 / (1 + len(values)) ** 2
            )
        rows = _thinned(len(values), _MOST_TO_FIT)
        model = GaussianProcessRegressor(self._kernel(seen, values), optimizer=None, normalize_y=True, alpha=1e-8)
        mean, deviation = model.fit(seen[rows], values[rows]).predict(wanted, return_std=True)
        return mean, _DOUBT * deviation

    def _kernel(self, seen: Array, values: Array) -> Any:
        shape = Matern(np.full(seen.shape[1], 1.5), (0.15, 30.0), nu=2.5)
        kernel = ConstantKernel(4.0, (0.3, 300.0)) * shape + WhiteKernel(1e-3, (1e-5, 0.3))
        count = _LEAST_TO_TUNE
        while int(count * _GROWTH) <= len(values):
            count = int(count * _GROWTH)
        if len(values) < count:
            return kernel
        if self._tuned is None or self._tuned[0] != count:
            rows = _thinned(count, _MOST_TO_TUNE)
            model = GaussianProcessRegressor(kernel, optimizer=_most_likely, normalize_y=True, alpha=1e-8)
            with warnings.catch_warnings():
                # A length at its bound is what a parameter without effect has.
                warnings.simplefilter("ignore", ConvergenceWarning)
                self._tuned = count, model.fit(seen[rows], values[rows]).kernel_
        return self._tuned[1]


def _most_likely(objective: Any, start: Array, bounds: Array) -> tuple[Array, float]:
    """The kernel's parameters of the highest posterior, under a wide prior around `start` that steadies small fits."""

    def penalised(theta: Array) -> tuple[float, Array]:
        value, gradient = objective(theta)
        return value + ((theta - start) ** 2).sum() / 4, gradient + (theta - start) / 2

    found = minimize(penalised, start, jac=True, bounds=bounds, method="L-BFGS-B", options={"maxiter": _MOST_STEPS})
    return found.x, float(found.fun)


def _thinned(count: int, most: int) -> list[int]:
    """Up to `most` positions, spread evenly over all."""
    return list(range(count)) if count <= most else [at * (count - 1) // (most - 1) for at in range(most)]
