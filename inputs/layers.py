"""Layers that several example models have. Their weights have a shape and no data, so a model takes a few kilobytes."""

from pathlib import Path

import onnx

from zigzag_plus.graph import GraphBuilder


def conv(g: GraphBuilder, name: str, source: str, filters: int, kernel: int, stride: int = 1, groups: int = 1) -> str:
    """With its batch norm folded in, as exporters do for inference."""
    weight = g.weight(f"{name}.weight", [filters, g.shape(source)[1] // groups, kernel, kernel])
    return g.op.Conv(
        source,
        weight,
        g.weight(f"{name}.bias", [filters]),
        name=name,
        kernel_shape=[kernel] * 2,
        strides=[stride] * 2,
        pads=[kernel // 2] * 4,
        group=groups if groups > 1 else None,
    )


def gemm(g: GraphBuilder, name: str, source: str, columns: int) -> str:
    weight = g.weight(f"{name}.weight", [columns, g.shape(source)[-1]])
    return g.op.Gemm(source, weight, g.weight(f"{name}.bias", [columns]), name=name, transB=1)


def matmul(g: GraphBuilder, name: str, source: str, columns: int) -> str:
    return g.op.MatMul(source, g.weight(f"{name}.weight", [g.shape(source)[-1], columns]), name=name)


def save(model: onnx.ModelProto) -> None:
    """Beside this file, under the name of the model's graph."""
    Path(__file__).with_name(f"{model.graph.name}.onnx").write_bytes(model.SerializeToString())
