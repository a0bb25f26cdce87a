"""ZigZag's way to open an ONNX file."""

import os
from pathlib import Path

from onnx import ModelProto

from zigzag_plus.compat.errors import MissingFileError
from zigzag_plus.graph.loading import read_proto


def parse_onnx_model_from_path(onnx_model_path: str | os.PathLike[str]) -> ModelProto:
    """External weights are not read, and need not exist."""
    if not os.path.lexists(onnx_model_path):
        raise MissingFileError(f"{onnx_model_path}: no such file. Check the path.")
    return read_proto(Path(onnx_model_path))
