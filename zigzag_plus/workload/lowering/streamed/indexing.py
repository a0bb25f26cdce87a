"""The ranks of a streamed operator, and the view that it has of each input and output.

The ranks are named after axes: `R0`, `R1`, ... A window over axis 2 is `X2 = stride * R2 + dilation * F2`.
Where a function here raises `LoweringError`, the step is still costed, and its reads have no view.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import accumulate
from math import prod

from zigzag_plus.graph.domains import is_channels_last
from zigzag_plus.graph.nodes import is_standard
from zigzag_plus.workload.einsum import Einsum, Window
from zigzag_plus.workload.lowering.operands import LoweringError, content_of
from zigzag_plus.workload.lowering.streamed.work import Indexing, Ranks, SizedCall
from zigzag_plus.workload.tensors import (
    DATA_DEPENDENT,
    FIXED,
    IRREGULAR,
    Neighbourhood,
    Shape,
    View,
    ViewAxis,
    along,
    bounded_axis,
    operand_view,
    shifted_axis,
)

# Their vectors run along the channels or along `axis`, and not along the last axis as broadcasting would have it.
_PER_CHANNEL = ("BatchNormalization", "InstanceNormalization")
_PER_AXIS = ("DequantizeLinear", "QuantizeLinear")
_WINDOW_ATTRIBUTES = ("kernel_shape", "strides", "dilations")


@lru_cache(1024)
def ranks_of(shape: Shape) -> Ranks:
    return tuple((f"R{axis}", size) for axis, size in enumerate(shape))


@lru_cache(4096)
def broadcast(shape: Shape | None, to: Shape) -> View | None:
    """The view of a tensor that NumPy's rules stretch to the shape `to`, if they do."""
    if shape is None or len(shape) > len(to):
        return () if shape is not None and prod(shape) == 1 else None
    pairs = list(zip(ranks_of(to)[len(to) - len(shape) :], shape, strict=True))
    fits = all(size in (1, length) for (_, length), size in pairs)
    return along((rank, size) for (rank, _), size in pairs) if fits else None


def _check_ranks(*shapes: Shape) -> None:
    if len(set(map(len, shapes))) > 1:
        raise LoweringError("its tensors differ in rank")


def _replacing(shape: Shape, axes: dict[int, ViewAxis]) -> View:
    """The view of a tensor that has the step's own ranks, but for these axes."""
    whole = (axes.get(axis) or ViewAxis(rank, size, size) for axis, (rank, size) in enumerate(ranks_of(shape)))
    return tuple(view for axis, view in enumerate(whole) if view.size != 1 or axis in axes)


def _from_first(call: SizedCall, view: View, others: Sequence[View | None] = ()) -> Indexing:
    """A step over the axes of its result, with this view of its first input."""
    ranks = ranks_of(call.result_shape)
    return Indexing(ranks, (view, *others), (along(ranks),))


def _aligned_inputs(call: SizedCall, to: Shape) -> list[View | None]:
    node, views = call.node, []
    for position in range(len(node.inputs)):
        shape = call.stored_shape(position)
        if position and shape is not None and prod(shape) > 1:
            if node.op_type in (*_PER_CHANNEL, *_PER_AXIS) and len(shape) == 1 and to:
                axis = call.axis(1) if node.op_type in _PER_AXIS else len(to) - 1 if is_channels_last(node) else 1
                shape = None if "block_size" in node.attributes else (*shape, *(1,) * (len(to) - 1 - axis))
            elif shape != to and (len(shape) > 1 or is_channels_last(node)) and not is_standard(node):
                shape = None  # other domains have rules of their own
            elif "broadcast" in node.attributes or node.op_type in ("MultiThreshold", *_PER_AXIS):
                shape = shape if shape == to else None
        views.append(broadcast(shape, to))
    return views


def elementwise(call: SizedCall) -> Indexing:
    shape = call.result_shape
    writes = [broadcast(call.sizes.known_shape(value), shape) for value in call.outputs]
    return Indexing(ranks_of(shape), _aligned_inputs(call, shape), writes)


def reduction(call: SizedCall, axes: Collection[int]) -> Indexing:
    """A step over its first input that reduces these axes. An output has all ranks, or the others alone."""
    shape = call.shape()
    ranks = ranks_of(shape)
    kept = [rank for axis, rank in enumerate(ranks) if axis not in axes]
    by_count = {prod(size for _, size in each): along(each) for each in (kept, ranks)}
    writes = [by_count.get(call.sizes.count(value) or 0) for value in call.outputs]
    row = tuple(rank for axis, (rank, size) in enumerate(ranks) if axis in axes and size > 1)
    return Indexing(ranks, _aligned_inputs(call, shape), writes, row=row)


def global_pool(call: SizedCall) -> Indexing:
    return reduction(call, call.image_axes)


def whole_tensor(call: SizedCall) -> Indexing:
    return reduction(call, range(len(call.shape())))


def group_norm(call: SizedCall) -> Indexing:
    """The channels are `G` groups of `R1`. A scale or a bias is given for each channel, or for each group."""
    (batch, channels, *image), groups = call.shape(least_rank=2), call.integer("num_groups", least=1)
    first, *rest = ranks_of((batch, channels // groups, *image))
    ranks = (first, ("G", groups), *rest)
    vectors = {groups: along(ranks[1:2]), channels: along(ranks[1:3])}
    reads = [along(ranks), *(vectors.get(call.sizes.count(value) or 0) for value in call.given(1, 2))]
    return Indexing(ranks, reads, (along(ranks),), row=tuple(rank for rank, size in rest if size > 1))


def pool(call: SizedCall) -> Indexing:
    source, result, image = call.shape(least_rank=3), call.result_shape, call.image_axes
    _check_ranks(source, result)
    ones = [1] * len(image)
    kernel, strides, dilations = (call.integers(name, ones, least=1) for name in _WINDOW_ATTRIBUTES)
    windows = {
        axis: Window(f"X{axis}", f"R{axis}", f"F{axis}", stride, dilation, source[axis])
        for axis, stride, dilation in zip(image, strides, dilations, strict=True)
    }
    ranks = (*ranks_of(result), *((f"F{axis}", taps) for axis, taps in zip(image, kernel, strict=True)))
    einsum = Einsum(ranks, ())
    padding = call.padding_before(list(windows.values()), einsum.sizes)
    view = operand_view(einsum, (windows.get(axis, f"R{axis}") for axis in range(len(source))), padding)
    return Indexing(ranks, (view,), (along(ranks_of(result)),) * 2, tuple(windows.values()))


def resampled(call: SizedCall, axes: Collection[int] = (), index: str = IRREGULAR) -> Indexing:
    """A step that keeps its first input's axes but for these `axes` and those whose size changes."""
    source, result = call.shape(), call.result_shape
    _check_ranks(source, result)
    changed = [axis for axis, size in enumerate(source) if size != result[axis] or axis in axes]
    views = {axis: ViewAxis(index, source[axis], source[axis]) for axis in changed}
    return _from_first(call, _replacing(source, views))


def resize(call: SizedCall) -> Indexing:
    """An axis whose positions are each repeated has an exact view. A region of interest can shift any axis."""
    source, result = call.shape(), call.result_shape
    if call.text("coordinate_transformation_mode", "") == "tf_crop_and_resize":
        return resampled(call, range(len(source)))
    _check_ranks(source, result)
    views = {}
    for axis, (old, new) in enumerate(zip(source, result, strict=True)):
        if old > 1 and new > old and not new % old and _is_scaled_by(call, axis, new // old):
            views[axis] = _upsampled_axis(call, f"R{axis}", old, new // old)
        elif old != new:
            views[axis] = ViewAxis(IRREGULAR, old, old)
    return _from_first(call, _replacing(source, views))


def _is_old_resize(call: SizedCall) -> bool:
    return call.op_type == "Upsample" or call.is_before_opset(11)


def _is_scaled_by(call: SizedCall, axis: int, factor: int) -> bool:
    """Whether the scale of an axis is exactly the factor by which it grows."""
    if not is_standard(call.node):
        return False
    if not _is_old_resize(call) and call.has(3) and call.elements(3):
        return call.text("keep_aspect_ratio_policy", "stretch") == "stretch"
    # A scale of 2.1 may give the same size as one of 2, and reads other positions.
    content = content_of(call.input(1 if _is_old_resize(call) else 2))
    scales = call.listed("scales") if content is None else content.ravel().tolist()
    axes = _listed_axes(call, len(call.inputs), len(call.shape()))
    return dict(zip(axes, scales, strict=False)).get(axis) == factor


def _upsampled_axis(call: SizedCall, rank: str, size: int, factor: int) -> ViewAxis:
    """The axis that a Resize enlarges by a whole factor."""
    if _repeats(call, factor):
        return ViewAxis(rank, size, size, divisor=factor)
    # In every coordinate mode, output `i` lies less than one position from input `i // factor`.
    margin = 2 if "cubic" in call.text("mode", "nearest") else 1
    is_ahead = _is_old_resize(call) or call.text("coordinate_transformation_mode", "") == "asymmetric"
    before = margin - is_ahead
    return bounded_axis(size, Neighbourhood(rank, before + 1 + margin, -before, divisor=factor))


def _repeats(call: SizedCall, factor: int) -> bool:
    """Whether a Resize or an Upsample by a whole factor reads position `i // factor` for its output `i`."""
    if call.text("mode", "nearest") != "nearest":
        return False
    if _is_old_resize(call):
        return True
    rounding = call.text("nearest_mode", "round_prefer_floor")
    match call.text("coordinate_transformation_mode", "half_pixel"):
        case "half_pixel" | "half_pixel_symmetric" | "pytorch_half_pixel":
            return rounding.startswith("round")
        case "asymmetric":
            return rounding == "floor" or (rounding, factor) == ("round_prefer_floor", 2)
        case "tf_half_pixel_for_nn":
            return rounding == "floor"
    return False


def depth_to_space(call: SizedCall) -> Indexing:
    """Each position of the image fills a block. The place in that block picks among the channels."""
    source, result, block = call.shape(), call.result_shape, call.integer("blocksize", least=1)
    if len(source) != 4 or result != (source[0], source[1] // block**2, source[2] * block, source[3] * block):
        return resampled(call)
    if 1 in source[2:] or is_channels_last(call.node):
        return resampled(call)
    batch, channels, *image = ranks_of(result)
    depth = [(IRREGULAR, block**2), channels][:: 1 if call.text("mode", "DCR") == "DCR" else -1]
    places = (ViewAxis(rank, size // block, size // block, divisor=block) for rank, size in image)
    return _from_first(call, (*along([batch, *depth]), *places))


def space_to_depth(call: SizedCall) -> Indexing:
    """Each position of the result takes a block of the image. Its channel picks the place in that block."""
    source, result, block = call.shape(), call.result_shape, call.integer("blocksize", least=1)
    if len(source) != 4 or is_channels_last(call.node) or block == 1:
        return resampled(call)
    if source[2:] != tuple(size * block for size in result[2:]):
        return resampled(call)
    image = {axis: bounded_axis(source[axis], Neighbourhood(f"R{axis}", block, stride=block)) for axis in (2, 3)}
    return _from_first(call, _replacing(source, {1: ViewAxis(IRREGULAR, source[1], source[1]), **image}))


def transpose(call: SizedCall) -> Indexing:
    axes = range(len(call.shape()))
    order, ranks = list(call.listed("perm") or axes[::-1]), ranks_of(call.result_shape)
    if len(ranks) != len(axes) or any(axis not in order for axis in axes):
        raise LoweringError("`perm` is no permutation")
    return _from_first(call, along(ranks[order.index(axis)] for axis in axes))


def _setting(call: SizedCall, name: str, position: int, default: Sequence[int] | None = None) -> list[int] | None:
    """Integers that older opsets have as an attribute, and newer ones as an input. None if they depend on data."""
    if call.has(position):
        return call.known(position)
    listed = [number for number in call.listed(name) if isinstance(number, int)]
    return listed or (None if default is None else list(default))


def _listed_axes(call: SizedCall, position: int, count: int) -> list[int]:
    rank, axes = len(call.shape()), _setting(call, "axes", position, range(count))
    if axes is None or rank != len(call.result_shape) or not all(-rank <= axis < rank for axis in axes):
        raise LoweringError("its axes are not known")
    return [axis % rank for axis in axes]


def scan(call: SizedCall) -> Indexing:
    """A running sum or product, each of whose outputs depends on all that comes before it along the axis."""
    rank, axes = len(call.shape(least_rank=1)), call.known(1)
    return resampled(call, [axes[0] % rank] if axes else range(rank))


def slice_(call: SizedCall) -> Indexing:
    source, result, starts = call.shape(), call.result_shape, _setting(call, "starts", 1)
    axes = _listed_axes(call, 3, call.elements(1) if starts is None else len(starts))
    steps = _setting(call, "steps", 4, [1] * len(axes))
    if starts is None or steps is None or not len(starts) == len(steps) == len(axes) or 0 in steps:
        return resampled(call, axes, DATA_DEPENDENT)
    sliced = {}
    for axis, start, step in zip(axes, starts, steps, strict=True):
        first = min(max(start + source[axis] * (start < 0), 0), source[axis] - 1)
        if (first, step, result[axis]) != (0, 1, source[axis]):
            sliced[axis] = shifted_axis(f"R{axis}", result[axis], source[axis], first, step)
    return _from_first(call, _replacing(source, sliced))


def pad(call: SizedCall) -> Indexing:
    source, result, pads = call.shape(), call.result_shape, _setting(call, "pads", 1)
    axes = _listed_axes(call, 3, len(source))
    if pads is None or len(pads) != 2 * len(axes):
        return resampled(call, axes, DATA_DEPENDENT)
    mode, ends = call.text("mode", "constant"), zip(axes, pads, pads[len(axes) :], strict=False)
    padded = {
        axis: shifted_axis(f"R{axis}", result[axis], source[axis], -before)
        if mode == "constant"
        else _self_padded_axis(mode, f"R{axis}", source[axis], before, after)
        for axis, before, after in ends
        if before or after
    }
    return _from_first(call, _replacing(source, padded))


def _self_padded_axis(mode: str, rank: str, size: int, before: int, after: int) -> ViewAxis:
    """An axis that is padded with its own elements. A mirror image comes from twice as far away as the edge."""
    distance = {"edge": 1, "reflect": 2}.get(mode)
    if distance is None or min(before, after) < 0 or max(before, after) >= size:
        return ViewAxis(IRREGULAR, size, size)
    reach, offset = distance * (before + after) + 1, -before - distance * after
    return bounded_axis(size, Neighbourhood(rank, reach, offset, picks_one=True))


def _side_by_side(whole: Shape, parts: Sequence[Shape], axis: int) -> list[View]:
    _check_ranks(whole, *parts)
    starts = accumulate((part[axis] for part in parts), initial=0)
    return [
        _replacing(part, {axis: shifted_axis(f"R{axis}", whole[axis], part[axis], -start)})
        for part, start in zip(parts, starts, strict=False)
    ]


def concat(call: SizedCall) -> Indexing:
    result, parts = call.result_shape, [call.shape(position) for position in range(len(call.inputs))]
    return Indexing(ranks_of(result), _side_by_side(result, parts, call.axis(0)), (along(ranks_of(result)),))


def split(call: SizedCall) -> Indexing:
    source, parts = call.shape(), [call.sizes.shape(value) for value in call.outputs]
    return Indexing(ranks_of(source), (along(ranks_of(source)),), _side_by_side(source, parts, call.axis(0)))


def append(call: SizedCall) -> Indexing:
    """A Concat that writes its second input behind its first, in place: its ranks are those of the new entries."""
    past, new, axis = call.shape(), call.shape(1), call.axis(0)
    _check_ranks(past, new, call.result_shape)
    old, whole = (
        _replacing(shape, {axis: shifted_axis(f"R{axis}", new[axis], shape[axis], past[axis])})
        for shape in (past, call.result_shape)
    )
    return Indexing(ranks_of(new), (old, along(ranks_of(new))), (whole,))


def gather(call: SizedCall) -> Indexing:
    source, picks, axis = call.shape(), call.shape(1), call.axis(0)
    ranks, size = ranks_of(call.result_shape), source[axis]
    known = call.known(1) if prod(picks) == 1 and size else None
    picked = (
        ViewAxis(FIXED, size, 1, known[0] % size) if known else ViewAxis(DATA_DEPENDENT, size, min(size, prod(picks)))
    )
    view = (*along(ranks[:axis]), picked, *along(ranks[axis + len(picks) :]))
    return _from_first(call, view, [along(ranks[axis : axis + len(picks)])])


def _anywhere(call: SizedCall, position: int) -> View:
    """The view of an input of which any element may go to any place in the result."""
    size = call.elements(position)
    return (ViewAxis(DATA_DEPENDENT, size, size if position else min(size, call.results)),)


def by_data(call: SizedCall) -> Indexing:
    """An operator that picks from its first input. Of its indices, only those of GatherElements follow the result."""
    others = [_anywhere(call, position) for position in range(1, len(call.inputs))]
    is_aligned = call.op_type == "GatherElements"
    return _from_first(call, _anywhere(call, 0), [along(ranks_of(call.result_shape))] if is_aligned else others)


def scatter(call: SizedCall) -> Indexing:
    return _from_first(call, along(ranks_of(call.result_shape)), [_anywhere(call, 1), _anywhere(call, 2)])


def rotary(call: SizedCall) -> Indexing:
    """ONNX's RotaryEmbedding, which mixes pairs of elements within a head, by the angles of the token's position."""
    shape, is_packed = call.shape(least_rank=3), len(call.shape()) == 3
    if is_packed:
        heads = call.integer("num_heads", least=1)
        shape = (*shape[:2], heads, shape[2] // heads)
    ranks = ranks_of(shape)
    tokens, (*rows, width) = along([ranks[0], ranks[1 if is_packed else 2]]), call.shape(1, least_rank=2)
    picked = (ViewAxis(DATA_DEPENDENT, rows[0], min(rows[0], call.elements(3))),) if call.has(3) else tokens
    angles = (*picked, ViewAxis(IRREGULAR, width, width))
    source = (*along(ranks[:-1]), ViewAxis(IRREGULAR, shape[-1], shape[-1]))
    return Indexing(ranks, (source, angles, angles, tokens), (along(ranks),))
