"""The expected gain in hypervolume from a new design, in closed form for three objectives that are minimised."""

from bisect import bisect_left, bisect_right

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

Array = NDArray[np.float64]


def non_dominated(points: Array) -> Array:
    """The distinct rows than which no other is as good in every column."""
    points = np.unique(points, axis=0)
    kept = np.ones(len(points), bool)
    # The rows are sorted, so only an earlier one can dominate.
    for at in range(len(points)):
        if kept[at]:
            kept[at + 1 :] &= ~(points[at] <= points[at + 1 :]).all(axis=1)
    return points[kept]


def open_boxes(front: Array, reference: Array) -> tuple[Array, Array]:
    """Cut what lies below the reference point and is not dominated into boxes. Gives their lower and upper corners.

    It sweeps along the third objective, and keeps the staircase of the first two as strips. A point closes the parts of
    the strips that it dominates, so there are at most two boxes a point and one more.
    """
    # A strip spans from its `left` to the next one's, lies below its `top`, and has been open since its `start`.
    lefts, tops, starts = [-np.inf, reference[0]], [reference[1]], [-np.inf]
    boxes = []
    for x, y, z in sorted(front[(front < reference).all(axis=1)].tolist(), key=lambda point: point[::-1]):
        first = last = bisect_right(lefts, x) - 1
        while last < len(tops) and tops[last] > y:
            boxes.append((max(lefts[last], x), -np.inf, starts[last], lefts[last + 1], tops[last], z))
            last += 1
        if last > first:
            first = bisect_left(lefts, x)
            lefts[first:last], tops[first:last], starts[first:last] = [x], [y], [z]
    boxes += [(lefts[at], -np.inf, starts[at], lefts[at + 1], tops[at], reference[2]) for at in range(len(tops))]
    corners = np.array(boxes)
    return corners[:, :3], corners[:, 3:]


def expected_gain(mean: Array, deviation: Array, front: Array, reference: Array) -> Array:
    """For each row of independent normal objectives, the hypervolume that it is expected to add to the front."""
    lower, upper = open_boxes(front, reference)
    volumes = np.ones((len(mean), len(lower)))
    for axis in range(3):
        edges, places = np.unique(np.concatenate([lower[:, axis], upper[:, axis]]), return_inverse=True)
        below = expected_improvement(mean[:, axis, None], deviation[:, axis, None], edges)
        volumes *= below[:, places[len(lower) :]] - below[:, places[: len(lower)]]
    return np.asarray(np.maximum(volumes.sum(axis=1), 0.0))


def expected_improvement(mean: Array, deviation: Array, best: Array | float) -> Array:
    """By how much a normal figure is expected to lie below `best`, where one above it counts as 0."""
    deviation = np.maximum(deviation, 1e-9)
    score = np.maximum((best - mean) / deviation, -40.0)
    return np.asarray(deviation * np.maximum(score * ndtr(score) + np.exp(-0.5 * score**2) / np.sqrt(2 * np.pi), 0.0))
