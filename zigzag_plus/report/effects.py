"""By what factor each value of a parameter changes a figure, with the other parameters held.

The logarithm of the figure is fitted as a sum of one term for each parameter. On a full grid that gives the ratios of
geometric means. On a sample, or where points are infeasible, it also keeps one parameter's effect out of another's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Effects(NamedTuple):
    """For each parameter, a factor by level, against its lowest level. Unless `separated`, they are plain means."""

    factors: list[dict[int, float]]
    separated: bool


def effects_of(levels: Sequence[Sequence[int]], values: Sequence[float]) -> Effects:
    """`levels` has, for each parameter, the level of each point. `values` are positive."""
    logs = np.log(np.array(values, dtype=float))
    present = [sorted(set(column)) for column in levels]
    members = [np.array(column)[:, None] == np.array(each) for column, each in zip(levels, present, strict=True)]
    design = np.hstack([np.ones((len(logs), 1)), *(member[:, 1:] for member in members)])
    fitted, _, rank, _ = np.linalg.lstsq(design, logs, rcond=None)
    separated = bool(rank == design.shape[1])
    if separated:
        starts = np.cumsum([1, *(len(each) - 1 for each in present)])
        terms = [np.array([0.0, *part]) for part in np.split(fitted, starts)[1:-1]]
    else:
        terms = [logs @ member / member.sum(axis=0) for member in members]
    factors = [
        dict(zip(each, np.exp(term - term[0]).tolist(), strict=True)) for each, term in zip(present, terms, strict=True)
    ]
    return Effects(factors, separated)
