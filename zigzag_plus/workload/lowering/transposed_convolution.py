"""ConvTranspose, as the ordinary convolutions that compute it without inserted zeros.

Along an axis of stride `s`, the outputs fall into `s` interleaved phases, and each tap of the kernel feeds only one.
A phase is a convolution of stride 1 over the input. Phases with as many taps are further filters of one layer.
"""

from itertools import product
from math import gcd, prod

import onnx_ir as ir

from zigzag_plus.workload.lowering.convolution import Axis, conv_axes, conv_nest, conv_shapes
from zigzag_plus.workload.lowering.finishing import finishing_ops
from zigzag_plus.workload.lowering.operands import LoweringError, int_attribute, output_of
from zigzag_plus.workload.lowering.parts import Part, Product


def lower_conv_transpose(node: ir.Node) -> list[Part]:
    source, weights, result = conv_shapes(node, weights_at=1)
    (batch, channels, *_), (weight_channels, filters, *_) = source, weights
    groups = int_attribute(node, "group", 1, least=1)
    if channels != weight_channels or channels % groups:
        raise LoweringError(
            f"it is invalid: weights for {weight_channels} channels in {groups} groups "
            f"do not suit an input of {channels} channels"
        )
    nests = {}
    for choice in product(*map(_phases, conv_axes(node, source, weights, result))):
        axes = [axis for _, axis in choice]
        label = "taps" + "x".join(str(axis.taps) for axis in axes)
        nests[label] = conv_nest(batch, groups, filters * prod(count for count, _ in choice), channels // groups, axes)
    costed = sum(nest.elements(nest.operands[0]) for nest in nests.values())
    caveat = (
        f"its MACs are exact, but its traffic is that of {costed:,} outputs where it has {prod(result):,}: "
        "each phase of a transposed convolution is costed at the size of the input"
    )
    return [
        Product(
            nest,
            node.inputs[0],
            node.inputs[1],
            output_of(node),
            label=label if len(nests) > 1 else "",
            weighted=True,
            caveat=caveat if costed != prod(result) else "",
        ).with_ops(finishing_ops(node))
        for label, nest in nests.items()
    ]


def _phases(axis: Axis) -> list[tuple[int, Axis]]:
    """How many phases there are of each length: the taps are dealt to them in turn, so there are at most two."""
    if axis.inputs == 1:
        return [(axis.taps, Axis())]  # no two taps meet in one output
    common = gcd(axis.stride, axis.dilation)
    phases = axis.stride // common
    taps, longer = divmod(axis.taps, phases)
    return [
        (count, Axis(axis.inputs, axis.inputs, length, dilation=axis.dilation // common))
        for count, length in ((longer, taps + 1), (phases - longer, taps))
        if count and length
    ]
