"""The arrays that the kernels work in. Each thread keeps its own, since fresh pages cost more than a small search."""

import threading

import numpy as np

from zigzag_plus.cost.kernels.records import MAX_LOOPS, Array
from zigzag_plus.search.kernels.records import (
    BOUNDARY,
    BOX,
    CHANNELS,
    DIMENSION,
    EDGE,
    ENTRY,
    LABEL,
    NODE,
    SEEN,
    Boxes,
    Frontier,
    Lattice,
)

# Pages that are never touched cost nothing, so the arrays have their full size from the start. Their sizes are
# limits of the search, and so the same on every machine.
MAX_POINTS = 200_000
MAX_NODES = 250_000
MAX_LABELS = 3 * MAX_NODES + 250_000
MAX_BOXES = 1_500_000


class Workspace(threading.local):
    """One thread's arrays. `visits` numbers the traversals, so that no table has to be cleared between searches."""

    def __init__(self) -> None:
        self.visits = 0
        seen = np.zeros(1 << 16, SEEN)
        self.boxes = Boxes(
            boxes=np.empty(MAX_BOXES, BOX),
            open=np.empty(MAX_BOXES, ENTRY),
            leaves=np.empty(MAX_BOXES, ENTRY),
            tried=np.zeros(1 << 16, SEEN),
            seen=seen,
        )
        self.frontier = Frontier(
            labels=np.empty(MAX_LABELS, LABEL),
            heap=np.empty(MAX_LABELS, ENTRY),
            queue=np.empty(MAX_NODES, np.int32),
            seen=seen,
        )
        self._graph = (
            np.empty(MAX_LOOPS, DIMENSION),
            np.empty(32 * MAX_NODES, np.int32),
            np.empty(MAX_NODES, NODE),
            np.empty(12 * MAX_NODES, EDGE),
            np.empty(4 * MAX_NODES, BOUNDARY),
            np.empty((6 * MAX_NODES, CHANNELS)),
        )

    def lattice(self, phases: Array, moves: Array) -> Lattice:
        return Lattice(phases, moves, *self._graph)


WORKSPACE = Workspace()
