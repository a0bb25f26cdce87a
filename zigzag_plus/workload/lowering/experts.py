"""Mixtures of experts, which multiply each row by the matrices of the experts that are chosen for it.

Experts that get as many rows share a layer. One that gets none is not fetched.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from zigzag_plus.graph.decoders.hints import EXPERT_ROUNDING
from zigzag_plus.graph.decoders.routing import experts_used
from zigzag_plus.workload.lowering.matrix_product import matmul_einsum, with_packed_scales
from zigzag_plus.workload.lowering.operands import Call, InvalidNodeError, content_of, shape_of
from zigzag_plus.workload.lowering.parts import (
    Part,
    PartAccess,
    Product,
    StreamedPart,
    counted_as,
    in_groups,
    main_product,
)
from zigzag_plus.workload.lowering.streamed.elementwise import ACTIVATIONS, OPS_EACH
from zigzag_plus.workload.lowering.streamed.reductions import SOFTMAX_OPS
from zigzag_plus.workload.tensors import Tensor

_EVEN = "its MACs are exact, but its traffic depends on the routing: the rows are dealt evenly to all the experts"


class Projection(NamedTuple):
    """The positions of the weights of all experts, of their bias, and of their scales and zero points."""

    weights: int
    bias: tuple[int, ...] = ()
    scales: tuple[int, ...] = ()


# By operator: the first projection, the second one of a gated expert, and the one back to the tokens' width.
_PROJECTIONS = {
    "MoE": (Projection(2, (3,)), Projection(6, (7,)), Projection(4, (5,))),
    "QMoE": (
        Projection(2, (4,), (3, 11, 15, 17, 19)),
        Projection(8, (10,), (9, 13)),
        Projection(5, (7,), (6, 12, 16, 18, 20)),
    ),
    "MoEPacked": (Projection(2), Projection(3), Projection(4)),
}


def lower_grouped_matmul(call: Call) -> list[Part]:
    (rows, features), (experts, *matrix) = call.input_shape(0, 2), call.input_shape(1, 3)
    routed, choices = call.input_shape(2, 2)
    if routed != rows:
        raise InvalidNodeError(f"it has {rows} rows, and experts for {routed}")
    matrix = matrix[::-1] if call.integer("transB", 0) else matrix
    shares, caveat = _shares(rows * choices, experts, chosen := call.known(2))
    products = []
    for share, count in shares.items():
        einsum = matmul_einsum((count, share, features), (count, *matrix))
        label, bias = f"rows{share}" if len(shares) > 1 else "", _of_experts(call.given(3), count, experts)
        products.append(main_product(call, einsum, label=label, weighted=True, caveat=caveat, beside=bias))
    return counted_as(_routed(products, chosen, experts), rows * choices * prod(matrix))


def lower_mixture(call: Call) -> list[Part]:
    """ONNX Runtime's MoE, QMoE and MoEPacked: a choice of experts, a small network in each, and a weighted sum."""
    (*outer, width), (routed, experts) = call.input_shape(0, 2, 3), call.input_shape(1, 2)
    tokens, choices = prod(outer), call.integer("k", 1, least=1)
    if routed != tokens or choices > experts:
        raise InvalidNodeError(f"it picks {choices} of {experts} experts for {routed} of {tokens} tokens")
    known = content_of(call.input(1))
    chosen = None if known is None else np.argsort(-known.astype(float), kind="stable")[:, :choices].ravel().tolist()
    shares, caveat = _shares(tokens * choices, experts, chosen)
    if chosen is None and (rounding := call.node.metadata_props.get(EXPERT_ROUNDING)):
        # A model that is built from its configuration is costed at the routing to expect, and not at the worst.
        used = experts_used(experts, choices, tokens, float(rounding))
        shares, caveat = _shares(tokens * choices, used, None)[0], ""
    routes, results = Tensor("routes", (tokens * choices,)), Tensor("results", (tokens * choices * width,))
    choosing = (SOFTMAX_OPS + choices.bit_length()) * tokens * experts
    parts: list[Part] = [StreamedPart("route", "TopK", call.given(1), [routes], choosing)]
    for share, count in shares.items():
        *before, last = _experts(call, (count, share, width), experts, f"_rows{share}" if len(shares) > 1 else "")
        assert isinstance(last, Product)
        parts += [*before, replace(last, caveat=caveat).holding(O=results)]
    parts.append(StreamedPart("combine", "Sum", [results, routes], [call.result], 2 * results.elements))
    rows = sum(share * count for share, count in shares.items())
    macs = sum(part.macs for part in parts if isinstance(part, Product)) // rows * tokens * choices
    return counted_as(_routed(parts, chosen, experts), macs)


def _routed(parts: Sequence[Part], chosen: list[int] | None, experts: int) -> list[Part]:
    """Marks the products whose weights are not known before the router has run."""
    is_routed = chosen is None and experts > 1
    return [replace(part, is_routed=is_routed) if isinstance(part, Product) else part for part in parts]


def _shares(rows: int, experts: int, chosen: list[int] | None) -> tuple[Counter[int], str]:
    """How many experts get each number of rows, and what had to be assumed."""
    if chosen is not None:
        return in_groups(Counter(chosen).values(), key=int), ""
    each, more = divmod(rows, experts)
    shares = Counter({share: count for share, count in ((each + 1, more), (each, experts - more)) if share and count})
    return shares, _EVEN if experts > 1 and rows > 1 else ""


def _experts(call: Call, rows: tuple[int, int, int], experts: int, suffix: str) -> list[Part]:
    """The parts of the experts that get these `rows`: how many experts, the rows of each, and their width."""
    activation = call.text("activation_type", "swiglu" if call.op_type == "MoEPacked" else "relu", ACTIVATIONS)
    (count, share, width), (first, second, back) = rows, _PROJECTIONS[call.op_type]

    def project(number: int, at: Projection, features: int, columns: int) -> Product:
        einsum = matmul_einsum((count, share, features), (count, features, columns))
        weights, label, bits = call.inputs[at.weights], f"fc{number}{suffix}", expert_bits(call, number)
        beside = _of_experts(call.given(*at.bias, *at.scales), count, experts)
        product = Product(einsum, None, weights, label=label, right_bits=bits, weighted=True, beside=beside)
        if call.op_type == "MoEPacked":
            return with_packed_scales(product, call.input_shape(at.weights, 3)[2])
        return product.with_ops(len(call.given(*at.bias)))

    def inner_width(number: int, at: Projection) -> int:
        """From the size of the weights, as their axes differ between releases and formats."""
        shape = call.input_shape(at.weights, 3)
        if call.op_type == "MoEPacked":
            return call.input_shape(first.weights, 3)[1]
        size, rest = divmod(prod(shape[1:]) * 8, (expert_bits(call, number) or 8) * width)
        if rest or shape[0] != experts:
            raise InvalidNodeError(f"weights of {list(shape)} do not suit {experts} experts of {width}")
        return size

    given = [(1, first), (3, second)] if call.has(second.weights) else [(1, first)]
    ups = [replace(project(n, at, width, inner_width(n, at)), left=call.inputs[0]) for n, at in given]
    hidden = Tensor(f"hidden{suffix}", (count * share * (inner := inner_width(2, back)),))
    projected = sum(up.elements("O") for up in ups)
    if projected not in (hidden.elements, 2 * hidden.elements):
        raise InvalidNodeError(f"its first projection does not give the {inner} features that its last takes")
    op_type = ACTIVATIONS[activation]
    ops = (OPS_EACH.get(op_type, 0) + (projected > hidden.elements)) * hidden.elements
    reads = tuple(up.access("O") for up in ups)
    activate = StreamedPart(f"activation{suffix}", op_type, reads, [hidden], ops, "elementwise")
    return [*ups, activate, project(2, back, inner, width).holding(I=hidden)]


def expert_bits(call: Call, number: int) -> int | None:
    """The width of QMoE's codes."""
    if call.op_type != "QMoE":
        return None
    kind = call.text("quant_type", "int")
    if kind != "int":
        return 8 if kind == "fp8" else 4
    return call.integer(f"fc{number}_expert_weight_bits", call.integer("expert_weight_bits", 4), least=1)


def _of_experts(values: Iterable[ir.Value], count: int, experts: int) -> list[PartAccess]:
    """The share of these tensors that belongs to `count` of the experts."""
    return [(value, -(-prod(shape_of(value, may_be_empty=True)) * count // experts)) for value in values]
