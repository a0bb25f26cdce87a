"""Interval analysis of a mask: bounds of a tensor on each diagonal of the score matrix, in memory linear in its sides.

Diagonal `d` holds the scores of the queries `q` with the keys `q + d`. The analysis walks up from a value through
the operators of which exports build masks. What it cannot follow is unknown, and has infinite bounds.
"""

from collections.abc import Callable, Container
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from zigzag_plus.graph.constants import Array, read_small, tensor_in
from zigzag_plus.graph.nodes import VIEWS, attribute_ints, is_standard, static_shape
from zigzag_plus.graph.rewriting.pattern import NotComputableError
from zigzag_plus.workload.lowering.operands import Call, LoweringError, content_of
from zigzag_plus.workload.tensors import Shape, matching_axes

_DEEPEST = 64
FLOATS = (ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
# Up to these, a type holds every whole number.
_EXACT_UP_TO = {ir.DataType.FLOAT: 2**24, ir.DataType.DOUBLE: 2**53, ir.DataType.FLOAT16: 2**11}


class Line(NamedTuple):
    """The `axis` of a tensor, counted from the end, along which queries or keys run from `offset` on."""

    axis: int
    offset: int = 0


# The lines of the queries and of the keys. On any other axis, and so in place of a line of None, all positions count.
Frame = tuple[Line | None, Line | None]


class Bounds(NamedTuple):
    """For query `q`, the tensor lies between `slope * q + low` and `slope * q + high`, which go by diagonal."""

    low: Array
    high: Array
    slope: float = 0


def _between(low: float | Array, high: float | Array, slope: float = 0) -> Bounds:
    return Bounds(np.asarray(low, np.float64), np.asarray(high, np.float64), slope)


class Diagonals:
    """Bounds of tensors over so many `queries` and `keys`.

    With `fill`, they are those of the one run in which whatever is not `constant`, and is not followed, has that value.
    """

    def __init__(self, queries: int, keys: int, fill: int | None = None, constant: Container[ir.Value] = ()) -> None:
        self.queries, self.keys, self.fill, self.constant = queries, keys, fill, constant
        self.diagonals = np.arange(1 - queries, keys)
        self._found: dict[tuple[ir.Value, Frame, bool], Bounds] = {}
        self._depth = 0

    def of(self, value: ir.Value, frame: Frame, *, is_score: bool = False) -> Bounds:
        """The bounds of a value. In a sum that `is_score`, an unknown term counts as 0, as it lifts no hidden score."""
        shape = static_shape(value) or ()
        frame = _moved(frame, lambda line: line if len(shape) >= -line.axis and shape[line.axis] > 1 else None)
        key = value, frame, is_score and value.dtype in FLOATS
        if key not in self._found:
            self._depth += 1
            with np.errstate(all="ignore"):
                found = self._as_type(self._derive(*key), value.dtype)
            self._depth -= 1
            if key[2]:
                low, high, _ = self.flat(found)
                found = Bounds(np.where((high == np.inf) & (low == -np.inf), 0, low), np.where(high == np.inf, 0, high))
            self._found[key] = found
        return self._found[key]

    def flat(self, bounds: Bounds) -> Bounds:
        """The same without a slope."""
        if not bounds.slope:
            return bounds
        ends = np.maximum(0, -self.diagonals), np.minimum(self.queries, self.keys - self.diagonals) - 1
        first, last = (bounds.slope * end for end in ends)
        return Bounds(bounds.low + np.minimum(first, last), bounds.high + np.maximum(first, last))

    def truth(self, bounds: Bounds) -> Bounds:
        """Where it is surely not 0, and where it may not be."""
        low, high, _ = self.flat(bounds)
        return _between((low > 0) | (high < 0), (low != 0) | (high != 0))

    def _derive(self, value: ir.Value, frame: Frame, is_score: bool) -> Bounds:
        node, shape, found = value.producer(), static_shape(value), None
        if shape is not None and 0 not in shape and self._depth < _DEEPEST:
            if (content := _content(value)) is not None and content.shape == shape:
                found = self._of_content(content, frame)
            elif (
                node is not None
                and is_standard(node)
                and value is node.outputs[0]
                and "broadcast" not in node.attributes
            ):
                try:
                    found = self._moving(Call(node), shape, frame, is_score) or self._computing(node, frame, is_score)
                except (LoweringError, ValueError, IndexError):  # the node is damaged
                    found = None
        if found is None and self.fill is not None and value not in self.constant:
            return _between(self.fill, self.fill)
        return found or _between(-np.inf, np.inf)

    def _of_content(self, content: Array, frame: Frame) -> Bounds:
        if content.dtype.kind not in "biuf":
            content = content.astype(np.float32)
        cuts, axes = [slice(None)] * content.ndim, []
        for line, length in zip(frame, (self.queries, self.keys), strict=True):
            if line is not None:
                if line.offset < 0 or line.offset + length > content.shape[line.axis]:
                    return _between(content.min(), content.max())
                cuts[line.axis] = slice(line.offset, line.offset + length)
                axes.append(line.axis)
        content = np.moveaxis(content[tuple(cuts)], axes, range(-len(axes), 0))
        others = tuple(range(content.ndim - len(axes)))
        least, most = content.min(axis=others), content.max(axis=others)
        if len(axes) == 2:
            low, high = np.full(len(self.diagonals), np.inf), np.full(len(self.diagonals), -np.inf)
            for query in range(self.queries):
                row = slice(self.queries - 1 - query, self.queries - 1 - query + self.keys)
                low[row], high[row] = np.minimum(low[row], least[query]), np.maximum(high[row], most[query])
            return Bounds(low, high)
        if axes and len(least) > 1 and np.array_equal(least, most):
            steps = np.diff(least.astype(np.float64))
            if np.isfinite(steps[0]) and (steps == steps[0]).all():
                return self._ramp(float(least[0]), float(steps[0]), along_keys=frame[0] is None)
        return _between(least.min(), most.max())

    def _ramp(self, start: float, step: float, *, along_keys: bool) -> Bounds:
        at = start + step * self.diagonals if along_keys else start
        return _between(at, at, step)

    def _moving(self, call: Call, shape: Shape, frame: Frame, is_score: bool) -> Bounds | None:
        """The bounds behind an operator that only moves or makes elements."""
        source, rank = call.input(0), len(shape)
        if source is None or (before := static_shape(source)) is None:
            return None
        match call.op_type:
            case "Expand":
                return self.of(source, frame, is_score=is_score)
            case op_type if op_type in VIEWS and prod(before) == prod(shape):
                runs = matching_axes(shape, before)
                axes = {new[0] - rank: old[0] - len(before) for new, old in runs if len(new) == len(old) == 1}
                frame = _moved(frame, lambda line: Line(axes[line.axis], line.offset) if line.axis in axes else None)
                return self.of(source, frame, is_score=is_score)
            case "Transpose":
                order = attribute_ints(call.node, "perm") or range(rank)[::-1]
                frame = _moved(frame, lambda line: Line(order[line.axis] - rank, line.offset))
                return self.of(source, frame, is_score=is_score)
            case "Slice" if len(before) == rank:
                return self.of(source, _moved(frame, lambda line: _before_slice(call, before, line)), is_score=is_score)
            case "ScatterND" if _replaces_all(call, shape):
                return self.of(call.given(2)[0], frame, is_score=is_score)
            case "ConstantOfShape":
                given = tensor_in(call.node.attributes)
                number = np.zeros(1) if given is None else read_small(given)
                return None if number is None else self._of_content(number, (None, None))
            case "Range" if call.result.dtype in (ir.DataType.INT32, ir.DataType.INT64):
                if (starts := call.known(0)) is None or (steps := call.known(2)) is None:
                    return None
                start, step = starts[0], steps[0]
                if (line := frame[0] or frame[1]) is None:
                    return _between(*sorted((start, start + step * (shape[0] - 1))))
                return self._ramp(start + step * line.offset, step, along_keys=frame[0] is None)
            case "Trilu":
                return self._triangle(call, frame)
        return None

    def _triangle(self, call: Call, frame: Frame) -> Bounds:
        low, high, _ = self.flat(self.of(call.given(0)[0], frame))
        (queries, keys), shift = frame, call.known(1) if call.has(1) else [0]
        if queries is None or keys is None or {queries.axis, keys.axis} != {-1, -2} or shift is None:
            return Bounds(np.minimum(low, 0), np.maximum(high, 0))
        above = (self.diagonals + keys.offset - queries.offset) * (1 if keys.axis == -1 else -1)
        is_kept = above >= shift[0] if call.integer("upper", 1) else above <= shift[0]
        return Bounds(np.where(is_kept, low, 0), np.where(is_kept, high, 0))

    def _computing(self, node: ir.Node, frame: Frame, is_score: bool) -> Bounds | None:
        """The bounds behind an elementwise operator."""

        def inputs(*, are_scores: bool = False) -> list[Bounds]:
            return [self.of(value, frame, is_score=are_scores) for value in node.inputs if value is not None]

        match node.op_type:
            case "Cast" | "CastLike":
                source = Call(node).given(0)[0]
                found = self.of(source, frame, is_score=is_score)
                return self.truth(found) if node.outputs[0].dtype == ir.DataType.BOOL else found
            case "Add" | "Sum":
                return reduce(_sum, inputs(are_scores=is_score))
            case "Sub":
                left, right = inputs(are_scores=is_score)
                return _sum(left, _negated(right))
            case "Neg":
                return _negated(inputs()[0])
            case "Mul" | "Div":
                return self._product(node, inputs(), inputs(are_scores=is_score))
            case "Min" | "And" | "Max" | "Or":
                pick = np.minimum if node.op_type in ("Min", "And") else np.maximum
                lows, highs, _ = zip(*map(self.flat, inputs(are_scores=is_score)), strict=True)
                return Bounds(reduce(pick, lows), reduce(pick, highs))
            case "Not":
                return _inverted(inputs()[0])
            case "Where":
                (surely, maybe, _), one, other = map(self.flat, inputs(are_scores=is_score))
                low = np.minimum(np.where(maybe, one.low, np.inf), np.where(surely, np.inf, other.low))
                return Bounds(
                    low, np.maximum(np.where(maybe, one.high, -np.inf), np.where(surely, -np.inf, other.high))
                )
            case "Equal" | "Less" | "LessOrEqual" | "Greater" | "GreaterOrEqual":
                left, right = inputs()[:: -1 if node.op_type.startswith("Less") else 1]
                low, high, _ = gap = self._as_type(self.flat(_sum(left, _negated(right))), ir.DataType.DOUBLE)
                if node.op_type == "Equal":
                    return _inverted(self.truth(gap))
                return _between(low >= 0, high >= 0) if node.op_type.endswith("Equal") else _between(low > 0, high > 0)
        return None

    def _product(self, node: ir.Node, factors: list[Bounds], as_scores: list[Bounds]) -> Bounds | None:
        left, right = map(self.flat, factors)
        if node.op_type == "Div":
            if node.outputs[0].dtype not in FLOATS or not (right.low > 0).all():
                return None
            right = Bounds(1 / right.high, 1 / right.low)
        # A score that is scaled down is still one.
        if (right.low > 0).all() and (right.high <= 1).all():
            left = self.flat(as_scores[0])
        elif node.op_type == "Mul" and (left.low > 0).all() and (left.high <= 1).all():
            right = self.flat(as_scores[1])
        # What is unknown is finite all the same, so 0 times it is 0.
        corners = [np.where((one == 0) | (other == 0), 0, one * other) for one in left[:2] for other in right[:2]]
        return Bounds(reduce(np.minimum, corners), reduce(np.maximum, corners))

    def _as_type(self, bounds: Bounds, dtype: ir.DataType | None) -> Bounds:
        """The bounds once a type has rounded the numbers. Those that it cannot hold are unknown."""
        low, high, _ = self.flat(bounds)
        if dtype == ir.DataType.BOOL:
            return _between(low > 0, ~(high <= 0))
        if dtype is None or not (dtype.is_integer() or dtype in FLOATS):
            return _between(-np.inf, np.inf)
        least, most = (dtype.min, dtype.max) if dtype.is_integer() else (-np.inf, np.inf)
        if bounds.slope and all((part % 1 == 0).all() for part in map(np.asarray, bounds)):
            exact = _EXACT_UP_TO.get(dtype, 2**53 if dtype.is_integer() else 0)
            if max(least, -exact) <= low.min() and high.max() <= min(most, exact):
                return bounds
        is_held = (least <= low) & (high <= most)
        low, high = (
            np.trunc(end) if dtype.is_integer() else end.astype(dtype.numpy()) for end in map(np.asarray, (low, high))
        )
        return Bounds(
            np.where(is_held, low.astype(np.float64), -np.inf), np.where(is_held, high.astype(np.float64), np.inf)
        )


def _moved(frame: Frame, move: Callable[[Line], Line | None]) -> Frame:
    return frame[0] and move(frame[0]), frame[1] and move(frame[1])


def _sum(one: Bounds, other: Bounds) -> Bounds:
    return Bounds(one.low + other.low, one.high + other.high, one.slope + other.slope)


def _negated(bounds: Bounds) -> Bounds:
    return Bounds(-bounds.high, -bounds.low, -bounds.slope)


def _inverted(truth: Bounds) -> Bounds:
    return Bounds(1 - truth.high, 1 - truth.low)


def _content(value: ir.Value) -> Array | None:
    """What a tensor holds, also if it is folded from constants that the model's file has."""
    if isinstance(value.const_value, ir.LazyTensor):
        try:
            return value.const_value.numpy()
        except NotComputableError:
            return None
    return content_of(value)


def _before_slice(call: Call, shape: Shape, line: Line) -> Line | None:
    starts = call.known(1) if call.has(1) else attribute_ints(call.node, "starts")
    count = len(starts or ())
    axes = call.known(3) if call.has(3) else attribute_ints(call.node, "axes") or (range(count) if starts else None)
    steps = call.known(4) if call.has(4) else [1] * count
    if axes is None:
        return None
    places = [at for at, axis in enumerate(axes) if axis in (line.axis, line.axis + len(shape))]
    if not places:
        return line
    if starts is None or steps is None or steps[places[0]] != 1:
        return None
    start = starts[places[0]]
    return Line(line.axis, line.offset + max(start + shape[line.axis] * (start < 0), 0))


def _replaces_all(call: Call, shape: Shape) -> bool:
    """Whether a ScatterND writes every row in its order, as exports do to assign to a whole slice."""
    if call.text("reduction", "none") != "none" or call.input_shape(2) != shape or call.input_shape(1) != (shape[0], 1):
        return False
    low, high, slope = Diagonals(shape[0], 1).of(call.given(1)[0], (Line(-2), None))
    return slope == (shape[0] > 1) and not low.any() and not high.any()
