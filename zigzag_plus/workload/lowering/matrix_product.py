"""Gemm and MatMul. The left matrix is `I` and the right one `W`; `D` are rows, `C` is reduced, `K` are columns."""

from dataclasses import dataclass
from math import prod

import onnx_ir as ir

from zigzag_plus.workload.layer import LoopNest, Operand
from zigzag_plus.workload.lowering.operands import LoweringError, operand_shapes

_BATCH_LOOPS = ("B", "H", "G")


@dataclass(frozen=True)
class _BatchAxis:
    """An operand that is broadcast along an axis is not indexed by it, and so keeps its true size."""

    size: int
    in_left: bool
    in_right: bool


def lower_gemm(node: ir.Node) -> LoopNest:
    left, right, _ = operand_shapes(node)
    if len(left) != 2 or len(right) != 2:
        raise LoweringError("it is invalid: its first two inputs must be matrices")
    return _product(
        left[::-1] if node.attributes.get_int("transA", 0) else left,
        right[::-1] if node.attributes.get_int("transB", 0) else right,
    )


def lower_matmul(node: ir.Node) -> LoopNest:
    left, right, _ = operand_shapes(node)
    return _product((1, *left) if len(left) == 1 else left, (*right, 1) if len(right) == 1 else right)


def _product(left: tuple[int, ...], right: tuple[int, ...]) -> LoopNest:
    if left[-1] != right[-2]:
        raise LoweringError(f"it is invalid: it multiplies {list(left)} by {list(right)}")
    batch = dict(zip(_BATCH_LOOPS, _batch_axes(left[:-2], right[:-2]), strict=False))
    return LoopNest(
        loops=(
            ("C", left[-1]),
            ("D", left[-2]),
            ("K", right[-1]),
            *((loop, axis.size) for loop, axis in batch.items()),
        ),
        operands=(
            Operand("O", (*batch, "D", "K")),
            Operand("I", (*(loop for loop, axis in batch.items() if axis.in_left), "D", "C")),
            Operand("W", (*(loop for loop, axis in batch.items() if axis.in_right), "C", "K")),
        ),
    )


def _batch_axes(left: tuple[int, ...], right: tuple[int, ...]) -> list[_BatchAxis]:
    """Up to two axes stay as they are. Of more, those that index the same operands merge, which changes no cost."""
    rank = max(len(left), len(right))
    pairs = zip((0,) * (rank - len(left)) + left, (0,) * (rank - len(right)) + right, strict=True)
    axes = [_BatchAxis(max(a, b), a >= b, b >= a) for a, b in pairs]
    if rank <= 2:
        return axes
    sizes: dict[tuple[bool, bool], list[int]] = {}
    for axis in axes:
        if axis.size > 1:
            sizes.setdefault((axis.in_left, axis.in_right), []).append(axis.size)
    return [_BatchAxis(prod(merged), *operands) for operands, merged in sizes.items()]
