"""ConvTranspose, as the ordinary convolutions that compute its outputs without inserted zeros.

Along an axis of stride `s`, the outputs fall into `s` interleaved phases, and each tap of the kernel feeds only one.
A phase is a convolution of stride 1 over the input. Phases with as many taps and outputs are further filters of one
layer.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product
from math import gcd, prod
from typing import NamedTuple

from zigzag_plus.graph.domains import is_channels_last
from zigzag_plus.workload.einsum import MAX_STRIDE, Einsum
from zigzag_plus.workload.lowering.convolution import ConvAxis, conv_axes, conv_einsum, conv_shapes
from zigzag_plus.workload.lowering.operands import Call, InvalidNodeError, LoweringError
from zigzag_plus.workload.lowering.parts import Part, StreamedPart, counted_as, main_product
from zigzag_plus.workload.lowering.streamed.elementwise import OPS_EACH
from zigzag_plus.workload.tensors import IRREGULAR, Neighbourhood, View, ViewAxis, along, bounded_axis, operand_view

_MOST_PHASES = 2**16


class _Phases(NamedTuple):
    """So many phases of one size along an axis, whose windows `start` at this input, or up to `spread` behind it."""

    number: int
    start: int | None
    spread: int = 0


def lower_conv_transpose(call: Call, *, weights_at: int = 1) -> list[Part]:
    source, weights, result = conv_shapes(call, weights_at)
    (batch, channels, *_), (weight_channels, filters, *_) = source, weights
    groups = call.integer("group", 1, least=1)
    if channels != weight_channels or channels % groups:
        raise InvalidNodeError(
            f"weights for {weight_channels} channels in {groups} groups do not suit an input of {channels} channels"
        )
    whole = conv_axes(call, source, weights, result)
    choices = list(product(*(_phases(*pair).items() for pair in zip(whole, _cropped(call, whole), strict=True))))
    # Where the pads leave no output that an input reaches, a layer of one tap stands for the node.
    choices = choices or [((ConvAxis(), _Phases(1, None)),) * len(whole)]
    layers, uses, activation = [], Counter[str](), call.text("activation", "")
    for choice in choices:
        axes = [axis for axis, _ in choice]
        label = "taps" + "x".join(str(axis.taps) for axis in axes)
        uses[label] += 1
        label += f"_{uses[label]}" if uses[label] > 1 else ""
        einsum = conv_einsum(
            batch, groups, filters * prod(phases.number for _, phases in choice), channels // groups, axes
        )
        views = _views(einsum, filters, whole, [phases for _, phases in choice], is_alone=len(choices) == 1)
        views = {} if is_channels_last(call.node) else views
        label = label if len(choices) > 1 else ""
        layer = main_product(call, einsum, weights_at, label=label, weighted=True, views=views)
        layers.append(layer.with_ops(OPS_EACH.get(activation, 1) if activation else 0))
    parts = counted_as(layers, prod(source) * prod(weights[1:]))
    # An output that no tap reaches is the bias alone.
    untouched = prod(result) - sum(layer.elements("O") for layer in layers)
    return [StreamedPart("fill", "Expand", (), ((call.result, untouched),)), *parts] if untouched else parts


def _views(
    einsum: Einsum, filters: int, whole: list[ConvAxis], merged: Sequence[_Phases], *, is_alone: bool
) -> dict[str, View]:
    """The high digit of `K` is the filter. Its low digit, the phase, takes part in the position in each image."""
    sizes = einsum.sizes
    batch, group, channel = (along([(rank, sizes[rank])]) for rank in "BGC")
    own = (ViewAxis("K", filters, filters, divisor=sizes["K"] // filters),) if filters > 1 else ()
    views = {"O": batch + group + own, "W": group + channel + own, "I": batch + group + channel}
    for axis, window, phases in zip(whole, einsum.operand("I").windows[-len(whole) :], merged, strict=True):
        rows = sizes[window.outer]
        is_split = is_alone and phases.number == axis.stride and rows * axis.stride == axis.outputs
        views["O"] += along([(window.outer, rows)]) + _irregular(axis.stride) if is_split else _irregular(axis.outputs)
        views["W"] += _irregular(axis.taps)
        if phases.start is None:
            views["I"] += _irregular(axis.inputs)
        elif phases.spread:
            reach = window.dilation * (sizes[window.inner] - 1) + 1 + phases.spread
            views["I"] += (bounded_axis(axis.inputs, Neighbourhood(window.outer, reach, phases.start)),)
        else:
            views["I"] += operand_view(einsum, [window], {window.name: -phases.start})
    return views


def _irregular(size: int) -> View:
    return along([(IRREGULAR, size)])


def _cropped(call: Call, axes: list[ConvAxis]) -> list[int]:
    """How many outputs are cut from the start of each axis."""
    auto_pad = call.text("auto_pad", "NOTSET")
    if "output_shape" in call.node.attributes or auto_pad.startswith("SAME"):
        extras = call.integers("output_padding", [0] * len(axes), least=0)
        cuts = (
            max(0, (axis.inputs - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1 + extra - axis.outputs)
            for axis, extra in zip(axes, extras, strict=True)
        )
        return [cut // 2 if auto_pad == "SAME_UPPER" else cut - cut // 2 for cut in cuts]
    if auto_pad == "VALID":
        return [0] * len(axes)
    given = call.known(2) if call.op_type == "ConvTransposeWithDynamicPads" else None
    return (given or call.integers("pads", [0] * 2 * len(axes), least=-MAX_STRIDE))[: len(axes)]


def _phases(axis: ConvAxis, cropped: int) -> dict[ConvAxis, _Phases]:
    """The phases of each size, the longest first. A tap that meets only padding is left out."""
    start, end = cropped, cropped + axis.outputs
    if axis.inputs == 1:
        # No two taps meet in one output, so each is a phase.
        landing = min(axis.taps, -(-end // axis.dilation)) - max(0, -(-start // axis.dilation))
        return {ConvAxis(): _Phases(landing, 0)} if landing > 0 else {}
    common = gcd(axis.stride, axis.dilation)
    period, dilation = axis.stride // common, axis.dilation // common
    if min(period, axis.taps) > _MOST_PHASES:
        raise LoweringError(f"its stride and its kernel are both above the limit, {_MOST_PHASES:,}")
    phases = defaultdict(list)
    for tap in range(min(period, axis.taps)):
        # Output `j` of this phase is the sum over its taps `u` of the inputs `j - dilation * u`.
        first, stop = (-((axis.dilation * tap - edge) // axis.stride) for edge in (start, end))
        lowest = max(0, -((axis.inputs - 1 - first) // dilation))
        taps = min(-((tap - axis.taps) // period), -(-stop // dilation)) - lowest
        if taps > 0 and stop > first:
            phase = ConvAxis(axis.inputs, stop - first, taps, dilation=dilation)
            phases[phase].append(first - dilation * (lowest + taps - 1))
    ordered = sorted(phases, key=lambda phase: (phase.taps, phase.outputs), reverse=True)
    return {
        phase: _Phases(len(phases[phase]), min(phases[phase]), max(phases[phase]) - min(phases[phase]))
        for phase in ordered
    }
