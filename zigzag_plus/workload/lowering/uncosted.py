"""Tells the nodes whose absence from the totals matters most."""

import onnx
import onnx_ir as ir

from zigzag_plus.graph.branches import is_merge
from zigzag_plus.graph.nodes import is_standard, subgraphs

NO_MACS_REASON = "this operator is not costed"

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
        "GroupedMatMul",
        "LSTM",
        "LinearAttention",
        "MatMul",
        "MatMulInteger",
        "QLinearConv",
        "QLinearMatMul",
        "RNN",
    )
)
# ONNX Runtime's operators that are known to have none. It registers SimplifiedLayerNormalization in ONNX's domain.
_RUNTIME_WITHOUT_MACS = frozenset(
    (
        *("BiasAdd", "BiasDropout", "BiasGelu", "BiasSoftmax", "BiasSplitGelu", "FastGelu", "Gelu", "QuickGelu"),
        *("EmbedLayerNormalization", "QEmbedLayerNormalization", "GatherBlockQuantized", "GatherND"),
        *("GroupNorm", "SkipGroupNorm", "SkipLayerNormalization", "SkipSimplifiedLayerNormalization"),
        *("SimplifiedLayerNormalization", "RotaryEmbedding", "GemmaRotaryEmbedding"),
        *("QuantizeLinear", "DequantizeLinear", "QLinearAdd", "QLinearMul", "QLinearConcat", "QLinearWhere"),
        *("QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearReduceMean", "NhwcMaxPool"),
        *("QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax", "ExpandDims", "Pad", "Range", "Trilu"),
    )
)


def may_hold_macs(node: ir.Node) -> bool:
    """True also for an operator of which nothing is known."""
    if is_merge(node) or _is_runtimes_without_macs(node):
        return False
    if not is_standard(node) or node.op_type in _WITH_MACS or not onnx.defs.has(node.op_type):
        return True
    return any(may_hold_macs(inner) for graph in subgraphs(node) for inner in graph)


def why_uncosted(node: ir.Node) -> str:
    """The reason for a node that has no lowering."""
    if is_standard(node) and node.op_type in ("Loop", "Scan"):
        return "its body is not costed, as its trip count or the shapes of an iteration are not fixed"
    if any(subgraphs(node)):
        return "its subgraphs are not costed"
    if not is_standard(node) and not _is_runtimes_without_macs(node):
        return f"this operator of `{node.domain}` has no lowering; one can be added with `register_lowering`"
    return NO_MACS_REASON


def _is_runtimes_without_macs(node: ir.Node) -> bool:
    return node.op_type in _RUNTIME_WITHOUT_MACS and (is_standard(node) or node.domain == "com.microsoft")
