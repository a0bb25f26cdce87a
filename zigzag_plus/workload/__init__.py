"""A model as a graph of einsums, and the tensors that pass between them. Importing it loads no ONNX."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zigzag_plus.workload.einsum import Einsum, Operand, Window
    from zigzag_plus.workload.graph import Workload
    from zigzag_plus.workload.node import Operations, WorkloadNode
    from zigzag_plus.workload.tensors import Access, Tensor, ViewAxis

__all__ = ["Access", "Einsum", "Operand", "Operations", "Tensor", "ViewAxis", "Window", "Workload", "WorkloadNode"]

# Each name is imported on first use, so that who needs only an einsum does not wait for the rest.
if not TYPE_CHECKING:
    import lazy_loader

    __getattr__, __dir__, _ = lazy_loader.attach(
        __name__,
        submod_attrs={
            "einsum": ["Einsum", "Operand", "Window"],
            "graph": ["Workload"],
            "node": ["Operations", "WorkloadNode"],
            "tensors": ["Access", "Tensor", "ViewAxis"],
        },
    )
