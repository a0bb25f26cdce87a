"""Conv in one, two and three dimensions."""

import onnx_ir as ir

from zigzag_plus.workload.layer import LoopNest, Operand, Window
from zigzag_plus.workload.lowering.operands import LoweringError, operand_shapes


def lower_conv(node: ir.Node) -> LoopNest:
    """`X` is the last axis. A 1D convolution is a 2D one of height 1, so that the same mapping files apply."""
    (batch, channels, *image), (filters, group_channels, *kernel), (_, _, *output) = _checked_shapes(node)
    groups = node.attributes.get_int("group", 1)
    if groups < 1 or channels != groups * group_channels or filters % groups:
        raise LoweringError(
            f"it is invalid: {filters} filters of {group_channels} channels in {groups} groups "
            f"do not suit an input of {channels} channels"
        )
    if list(node.attributes.get_ints("kernel_shape", kernel)) != kernel:
        raise LoweringError(f"it is invalid: `kernel_shape` differs from that of its weights, {kernel}")
    strides = list(node.attributes.get_ints("strides", [1] * len(image)))
    dilations = list(node.attributes.get_ints("dilations", [1] * len(image)))
    _check_kernel_fits(node, image, kernel, dilations)
    if len(image) == 1:
        image, kernel, output, strides, dilations = ([1, *axes] for axes in (image, kernel, output, strides, dilations))
    axes = "ZYX"[-len(image) :]
    windows = [
        Window(f"I{axis}", f"O{axis}", f"F{axis}", stride, dilation, size)
        for axis, stride, dilation, size in zip(axes, strides, dilations, image, strict=True)
    ]
    output_loops = [window.outer for window in windows]
    kernel_loops = [window.inner for window in windows]
    return LoopNest(
        loops=(
            ("B", batch),
            ("K", filters // groups),
            ("G", groups),
            *zip(output_loops[::-1], output[::-1], strict=True),
            ("C", group_channels),
            *zip(kernel_loops[::-1], kernel[::-1], strict=True),
        ),
        operands=(
            Operand("O", ("B", "G", "K", *output_loops)),
            Operand("W", ("G", "K", "C", *kernel_loops)),
            Operand("I", ("B", "G", "C", *windows)),
        ),
    )


def _checked_shapes(node: ir.Node) -> tuple[tuple[int, ...], ...]:
    shapes = operand_shapes(node)
    if len({len(shape) for shape in shapes}) > 1:
        raise LoweringError("it is invalid: its input, weights and output differ in rank")
    if not 3 <= len(shapes[0]) <= 5:
        raise LoweringError("only convolutions in 1D, 2D and 3D are costed")
    return shapes


def _check_kernel_fits(node: ir.Node, image: list[int], kernel: list[int], dilations: list[int]) -> None:
    """ONNX's rule rounds towards zero, and so finds one output where a strided kernel overhangs the input."""
    auto_pad = node.attributes["auto_pad"].value if "auto_pad" in node.attributes else "NOTSET"
    if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
        return
    if auto_pad not in ("NOTSET", "VALID", ""):
        raise LoweringError(f"it is invalid: {auto_pad!r} is not a value of `auto_pad`")
    pads = node.attributes.get_ints("pads", [0] * 2 * len(image))
    for axis, size in enumerate(image):
        if dilations[axis] * (kernel[axis] - 1) + 1 > size + pads[axis] + pads[axis + len(image)]:
            raise LoweringError(f"it is invalid: its kernel {kernel} is larger than its padded input {image}")
