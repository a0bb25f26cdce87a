"""GroupedMatMul, which multiplies each row by the matrices of the experts that are chosen for it."""

import onnx_ir as ir

from zigzag_plus.workload.lowering.finishing import finishing_ops
from zigzag_plus.workload.lowering.matrix_product import matmul_nest
from zigzag_plus.workload.lowering.operands import LoweringError, input_shape, int_attribute, output_of
from zigzag_plus.workload.lowering.parts import Part, Product

_EVEN = "its MACs are exact, but its traffic depends on the routing: the rows are dealt evenly to all the experts"


def lower_grouped_matmul(node: ir.Node) -> list[Part]:
    """Where the rows do not deal out evenly, the experts that get one more are a layer of their own."""
    (rows, features), (experts, *matrix) = input_shape(node, 0, 2), input_shape(node, 1, 3)
    routed, choices = input_shape(node, 2, 2)
    if routed != rows:
        raise LoweringError(f"it is invalid: it has {rows} rows, and experts for {routed}")
    matrix = matrix[::-1] if int_attribute(node, "transB", 0) else matrix
    each, more = divmod(rows * choices, experts)
    shares = [(count, share) for count, share in ((more, each + 1), (experts - more, each)) if count and share]
    return [
        Product(
            matmul_nest((count, share, features), (count, *matrix)),
            node.inputs[0],
            node.inputs[1],
            output_of(node),
            label=f"rows{share}" if len(shares) > 1 else "",
            weighted=True,
            caveat=_EVEN if experts > 1 else "",
        ).with_ops(finishing_ops(node))
        for count, share in shares
    ]
