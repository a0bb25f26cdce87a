"""How far modelled cycles are from measured ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Errors:
    """Of `modelled / measured - 1`: the mean, median and worst of its size, and as `bias` its mean.

    `rank_correlation` is Spearman's, and None if either side has only one value.
    """

    mean: float
    median: float
    worst: float
    bias: float
    rank_correlation: float | None


def errors_of(modelled: ArrayLike, measured: ArrayLike) -> Errors:
    relative = np.divide(modelled, measured) - 1
    size, ranks = np.abs(relative), (_ranks(modelled), _ranks(measured))
    correlation = float(np.corrcoef(*ranks)[0, 1]) if all(np.ptp(each) for each in ranks) else None
    return Errors(float(size.mean()), float(np.median(size)), float(size.max()), float(relative.mean()), correlation)


def _ranks(values: ArrayLike) -> NDArray[np.intp]:
    """Equal values share their mean rank."""
    given, ordered = np.asarray(values), np.sort(values)
    return np.searchsorted(ordered, given, "left") + np.searchsorted(ordered, given, "right")
