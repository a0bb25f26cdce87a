"""The width at which each tensor is stored."""

from collections.abc import Mapping

from zigzag_plus.workload.graph import Workload
from zigzag_plus.workload.layer import Precision
from zigzag_plus.workload.tensors import Tensor


def operand_bits(precision: Precision, operand: str) -> int:
    """The width of an operand as it passes between layers."""
    return {"I": precision.I, "W": precision.W, "O": precision.O_final}[operand]


def tensor_bits(
    workload: Workload, precisions: Mapping[str, Precision], default: Precision, *, as_typed: bool
) -> dict[str, int]:
    """The widest that any layer reads or writes it at; else its type's; else that of what it is made from.

    `precisions` has those of the mapped layers, and `as_typed` says that every tensor keeps its type.
    """
    bits: dict[str, int] = {}
    for node in workload.nodes:
        for access in (*node.reads, *node.writes) if node.name in precisions else ():
            if access.operand:
                width = operand_bits(precisions[node.name], access.operand)
                bits[access.tensor] = max(bits.get(access.tensor, 0), width)
    for name, tensor in workload.tensors.items():
        if tensor.type_bits and (as_typed or tensor.keeps_type):
            bits.setdefault(name, tensor.type_bits)
    for node in workload.nodes:
        sources = [workload.tensors[access.tensor] for access in node.reads]
        widths = [bits[tensor.name] for tensor in sources if tensor.name in bits and _holds_activations(tensor)]
        for access in node.writes if widths else ():
            bits.setdefault(access.tensor, max(widths))
    return {
        name: bits.get(name) or (default.W if tensor.role == "weight" else default.I)
        for name, tensor in workload.tensors.items()
    }


def _holds_activations(tensor: Tensor) -> bool:
    return tensor.role != "weight" and not tensor.keeps_type
