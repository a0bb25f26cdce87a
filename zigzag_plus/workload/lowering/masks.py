"""Finds the band of a score matrix outside which a causal mask or a window leaves no probability.

Two things are taken for granted, as attention kernels do: a term of unknown size does not lift a hidden score, and
padding that is fed at run time leaves each query a key.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from zigzag_plus.graph.constants import Array
from zigzag_plus.workload.lowering.diagonals import Diagonals, Frame

# Exporters hide a position by adding this or less, which leaves nothing of it after the softmax.
HIDDEN_AT = -10_000
# Scores are hidden only beside one that is far higher.
_SEEN_FROM = HIDDEN_AT / 10
_MOST_DIAGONALS = 2**22
# What an input holds when nothing is padded: 1 if it marks the tokens, and 0 if it marks the padding or is added.
_NO_PADDING = (1, 0)

Limits = tuple[int | None, int | None]


class Term(NamedTuple):
    """A tensor that is added to the scores, or that `selects` those where it is above 0."""

    value: ir.Value
    frame: Frame
    selects: bool = False


class Scores(NamedTuple):
    """A matrix of scores under these `terms`, of which query `q` sees at most `q + first` to `q + last`."""

    queries: int
    keys: int
    first: int | None = None
    last: int | None = None
    terms: tuple[Term, ...] = ()


class BandFinder:
    """Finds the bands of one model, whose layers mostly share a mask. `constant` has what is known before it runs."""

    def __init__(self, constant: Container[ir.Value]) -> None:
        self._constant = constant
        self._analyses: dict[tuple[int, int, int | None], Diagonals] = {}

    def limits(self, matrices: Sequence[Scores]) -> Limits | None:
        """The `first` and `last` of a `Mask` that holds for all these matrices of one size, if it hides anything."""
        firsts, lasts = [], []
        for scores in dict.fromkeys(matrices):
            if (band := self._band(scores)) is None:
                return None
            firsts.append(band[0])
            lasts.append(band[1])
        if not matrices:
            return None
        first, last = min(firsts), max(lasts)
        limits = first if first > 1 - matrices[0].queries else None, last if last < matrices[0].keys - 1 else None
        return None if limits == (None, None) else limits

    def _band(self, scores: Scores) -> tuple[int, int] | None:
        """The lowest and the highest diagonal that may be seen. None unless every query sees some key."""
        if min(scores.queries, scores.keys) < 2 or scores.queries + scores.keys > _MOST_DIAGONALS:
            return None
        diagonals = np.arange(1 - scores.queries, scores.keys)
        seen = diagonals[self._sum(scores, None)[1] > HIDDEN_AT]
        if len(seen) in (0, len(diagonals)):
            return None
        for fill in _NO_PADDING:
            if _reach_all(diagonals[self._sum(scores, fill)[0] >= _SEEN_FROM], scores):
                return int(seen[0]), int(seen[-1])
        return None

    def _sum(self, scores: Scores, fill: int | None) -> Array:
        """The lower and the upper bound of what the window and the terms add to each diagonal."""
        key = scores.queries, scores.keys, fill
        if key not in self._analyses:
            self._analyses[key] = Diagonals(*key, self._constant)
        analysis = self._analyses[key]
        total = np.zeros((2, len(analysis.diagonals)))
        if scores.first is not None:
            total[:, analysis.diagonals < scores.first] = -np.inf
        if scores.last is not None:
            total[:, analysis.diagonals > scores.last] = -np.inf
        for value, frame, selects in scores.terms:
            bounds = analysis.flat(analysis.of(value, frame, is_score=not selects))
            with np.errstate(all="ignore"):
                for side, end in enumerate(bounds[:2]):
                    total[side] += np.where(end > 0, 0, -np.inf) if selects else end
        return np.nan_to_num(total, nan=_SEEN_FROM - 1)


def _reach_all(diagonals: Array, scores: Scores) -> bool:
    """Whether each query has a key on one of these ascending diagonals."""
    queries = np.arange(scores.queries)
    return bool((np.searchsorted(diagonals, -queries) < np.searchsorted(diagonals, scores.keys - queries)).all())
