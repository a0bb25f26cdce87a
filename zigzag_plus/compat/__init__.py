"""ZigZag's function names, for scripts that were written for it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zigzag_plus.compat.api import get_hardware_performance_zigzag, get_hardware_performance_zigzag_imc
    from zigzag_plus.compat.errors import ZigzagPlusWarning
    from zigzag_plus.compat.evaluations import print_mapping
    from zigzag_plus.compat.names import DataDirection, LayerDim, LayerOperand, MemoryOperand
    from zigzag_plus.compat.onnx_attributes import add_attribute, get_attribute_ints_with_name
    from zigzag_plus.compat.onnx_branches import (
        BRANCH_ATTRIBUTE,
        add_branch_attribute,
        is_dynamic,
        parse_dynamic_onnx_model,
        unroll_branches,
    )
    from zigzag_plus.compat.onnx_files import parse_onnx_model_from_path
    from zigzag_plus.compat.onnx_tensors import (
        OnnxTensorCategory,
        OnnxTensorType,
        get_node_input_output_dimension_shapes,
        get_onnx_tensor_type,
        logger,
    )

__all__ = [
    "BRANCH_ATTRIBUTE",
    "DataDirection",
    "LayerDim",
    "LayerOperand",
    "MemoryOperand",
    "OnnxTensorCategory",
    "OnnxTensorType",
    "ZigzagPlusWarning",
    "add_attribute",
    "add_branch_attribute",
    "get_attribute_ints_with_name",
    "get_hardware_performance_zigzag",
    "get_hardware_performance_zigzag_imc",
    "get_node_input_output_dimension_shapes",
    "get_onnx_tensor_type",
    "is_dynamic",
    "logger",
    "parse_dynamic_onnx_model",
    "parse_onnx_model_from_path",
    "print_mapping",
    "unroll_branches",
]

# Imported on first use, as ONNX and the search are slow to import.
_MODULES = {
    "BRANCH_ATTRIBUTE": "onnx_branches",
    "DataDirection": "names",
    "LayerDim": "names",
    "LayerOperand": "names",
    "MemoryOperand": "names",
    "OnnxTensorCategory": "onnx_tensors",
    "OnnxTensorType": "onnx_tensors",
    "ZigzagPlusWarning": "errors",
    "add_attribute": "onnx_attributes",
    "add_branch_attribute": "onnx_branches",
    "get_attribute_ints_with_name": "onnx_attributes",
    "get_hardware_performance_zigzag": "api",
    "get_hardware_performance_zigzag_imc": "api",
    "get_node_input_output_dimension_shapes": "onnx_tensors",
    "get_onnx_tensor_type": "onnx_tensors",
    "is_dynamic": "onnx_branches",
    "logger": "onnx_tensors",
    "parse_dynamic_onnx_model": "onnx_branches",
    "parse_onnx_model_from_path": "onnx_files",
    "print_mapping": "evaluations",
    "unroll_branches": "onnx_branches",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
