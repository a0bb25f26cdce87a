"""Finds the rule of an operator without MACs."""

from functools import lru_cache

import onnx
import onnx_ir as ir

from zigzag_plus.graph import operator_facts
from zigzag_plus.graph.nodes import plain_domain
from zigzag_plus.graph.operator_facts import VIEWS
from zigzag_plus.workload.lowering.streamed.algorithms import ALGORITHMS
from zigzag_plus.workload.lowering.streamed.elementwise import ELEMENTWISE
from zigzag_plus.workload.lowering.streamed.images import IMAGES
from zigzag_plus.workload.lowering.streamed.movement import MOVEMENT
from zigzag_plus.workload.lowering.streamed.reductions import REDUCTIONS

RULES = ELEMENTWISE | REDUCTIONS | MOVEMENT | IMAGES | ALGORITHMS
# These hand on their first input, besides the views of `graph.reuse`. A sequence holds its tensors by reference.
HANDLES = frozenset(("Optional", "OptionalGetElement", "SequenceErase", "ExpandDims"))
# These need no element of any input.
DESCRIPTIONS = frozenset(("Shape", "Size", "SequenceLength", "OptionalHasElement", "Constant", "SequenceEmpty"))
BROADCASTS = frozenset(("Expand", "ConstantOfShape"))
# The input of which only the type or the shape is needed.
TYPE_ONLY_AT = {"CastLike": 1, "EyeLike": 0, "RandomNormalLike": 0, "RandomUniformLike": 0}
# With ONNX Runtime's own.
RANDOM = operator_facts.RANDOM | {"BiasDropout"}
_WITHOUT_MACS = RULES.keys() | HANDLES | DESCRIPTIONS | VIEWS
# ONNX Runtime has these in its own domain too.
_ALSO_RUNTIME = (
    "DequantizeLinear",
    "GatherND",
    "Gelu",
    "GridSample",
    "Pad",
    "QuantizeLinear",
    "Range",
    "RotaryEmbedding",
    "Trilu",
    "Unique",
)


def known_type(node: ir.Node) -> str:
    """The node's type if it is an operator without MACs that is known here, in that domain, else nothing."""
    return node.op_type if _is_known(node.domain, node.op_type) else ""


@lru_cache(1024)
def _is_known(domain: str, op_type: str) -> bool:
    if op_type not in _WITHOUT_MACS:
        return False
    if domain == "com.microsoft":
        return op_type in _ALSO_RUNTIME or not (onnx.defs.has(op_type) or onnx.defs.has(op_type, "ai.onnx.ml"))
    # ONNX Runtime registers SimplifiedLayerNormalization in ONNX's domain.
    domain = plain_domain(domain)
    return onnx.defs.has(op_type, domain) or (domain, op_type) == ("", "SimplifiedLayerNormalization")
