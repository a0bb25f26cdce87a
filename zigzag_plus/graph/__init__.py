"""ONNX alone, with no hardware: loading, binding, shapes and branches."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zigzag_plus.graph.branches import unroll_branches
    from zigzag_plus.graph.context import ShapesContext, register_shape_rule
    from zigzag_plus.graph.infos import OptionalInfo, SequenceInfo, TensorInfo
    from zigzag_plus.graph.saving import save_model

__all__ = [
    "OptionalInfo",
    "SequenceInfo",
    "ShapesContext",
    "TensorInfo",
    "register_shape_rule",
    "save_model",
    "unroll_branches",
]

# Imported on first use, as ONNX is slow to import.
_MODULES = {
    "OptionalInfo": "infos",
    "SequenceInfo": "infos",
    "ShapesContext": "context",
    "TensorInfo": "infos",
    "register_shape_rule": "context",
    "save_model": "saving",
    "unroll_branches": "branches",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
