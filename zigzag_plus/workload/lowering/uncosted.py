"""Tells the nodes whose absence from the totals matters most."""

import onnx
import onnx_ir as ir

from zigzag_plus.graph.nodes import is_standard, subgraphs

_WITH_MACS = frozenset(
    (
        "Attention",
        "CausalConvWithState",
        "Conv",
        "ConvInteger",
        "ConvTranspose",
        "DeformConv",
        "Einsum",
        "GRU",
        "Gemm",
        "LSTM",
        "LinearAttention",
        "MatMul",
        "MatMulInteger",
        "QLinearConv",
        "QLinearMatMul",
        "RNN",
    )
)


def may_hold_macs(node: ir.Node) -> bool:
    """True also for a function or any other operator that is not ONNX's own, as nothing is known of it."""
    if not is_standard(node) or node.op_type in _WITH_MACS or not onnx.defs.has(node.op_type):
        return True
    return any(may_hold_macs(inner) for graph in subgraphs(node) for inner in graph)
