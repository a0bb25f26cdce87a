"""What a lowering makes of one node: its products and the rest of its work, in the order in which they run."""

from collections.abc import Callable
from dataclasses import dataclass

import onnx_ir as ir

from zigzag_plus.workload.layer import LoopNest
from zigzag_plus.workload.lowering.operands import text_attribute


@dataclass(frozen=True)
class Product:
    """A layer on the array, which runs `repeats` times one after another. `label` tells the parts of a node apart.

    `left` is the tensor behind `I`, `right` that behind `W` and `result` that behind `O`. None stands for a tensor
    that exists only inside the node. `left_bits` and `right_bits` are quantized widths that no tensor's type shows.
    `weighted` says that `W` holds weights even where the model computes or feeds them.
    `caveat` says what the nest had to assume or cannot express.
    """

    nest: LoopNest
    left: ir.Value | None = None
    right: ir.Value | None = None
    result: ir.Value | None = None
    label: str = ""
    repeats: int = 1
    left_bits: int | None = None
    right_bits: int | None = None
    weighted: bool = False
    stated_bits: tuple[tuple[str, int], ...] = ()
    caveat: str = ""


@dataclass(frozen=True)
class Remainder:
    """Work without MACs inside a compound operator. `op_type` is the operator that does the same on its own."""

    label: str
    op_type: str
    repeats: int = 1


Part = Product | Remainder
Lowering = Callable[[ir.Node], list[Part]]


def fused_activation(node: ir.Node) -> list[Part]:
    activation = text_attribute(node, "activation", "")
    return [Remainder("activation", activation)] if activation else []
