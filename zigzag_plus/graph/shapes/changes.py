"""Tells the journal which types and shapes binding and inference have changed."""

from collections.abc import Iterator
from contextlib import contextmanager

import onnx_ir as ir

from zigzag_plus.graph.journal.recording import record_change


@contextmanager
def recording_shapes(model: ir.Model) -> Iterator[None]:
    """An entry for each value that differs afterwards, and not one for each time that it was set."""
    before = [
        (value, value.type, value.shape)
        for graph in model.graphs()
        for value in (*graph.inputs, *(value for node in graph for value in node.outputs))
    ]
    yield
    for value, kind, shape in before:
        if value.shape != shape:
            record_change(value, "set_shape", f"{_written(kind, shape)} -> {_written(value.type, value.shape)}")
        elif value.type != kind:
            record_change(value, "set_type", f"{_written(kind, shape)} -> {_written(value.type, value.shape)}")


def _written(kind: ir.TypeProtocol | None, shape: ir.Shape | None) -> str:
    return f"{'' if kind is None else kind}{'' if shape is None else shape}" or "unknown"
