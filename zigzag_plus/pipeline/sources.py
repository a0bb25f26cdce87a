"""Finds out what the inputs of a run are, and what to call them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.examples import Kind, resolve


@dataclass(frozen=True)
class Origin:
    """`name` is for titles and `label` for messages. Neither holds the path at which an example is installed."""

    name: str
    label: str


def origin_of(source: object, kind: Kind, fallback: str) -> Origin:
    if isinstance(source, str | os.PathLike):
        return Origin(resolve(source, kind).stem, os.fspath(source))
    return Origin(fallback, fallback)


def files_among(model: object, accelerator: object, mapping: object) -> Iterator[Path]:
    sources: dict[Kind, object] = {"inputs": model, "hardware": accelerator, "mappings": mapping}
    return (resolve(source, kind) for kind, source in sources.items() if isinstance(source, str | os.PathLike))


def find_model(source: object) -> tuple[object, Origin]:
    """A path, workload entries or an ONNX object, which a builder is asked for."""
    if isinstance(source, str | os.PathLike):
        return resolve(source, "inputs"), origin_of(source, "inputs", "model")
    if isinstance(source, list | tuple):
        return source, Origin("workload", "workload")
    from zigzag_plus.graph.loading import graph_name

    if callable(to_onnx := getattr(source, "to_onnx", None)) and not isinstance(source, type):
        source = to_onnx()
    name = graph_name(source)
    if name is None:
        raise ZigzagPlusError(
            f"model: {type(source).__name__} is not a model. Give a path, the name of an example, "
            "an onnx.ModelProto, an onnx_ir.Model, a GraphBuilder or a list of workload entries."
        )
    return source, Origin(name, name)


def is_workload(source: object) -> bool:
    """Whether what `find_model` found is in ZigZag's workload format, and not ONNX."""
    if isinstance(source, Path):
        return source.suffix.lower() in (".yaml", ".yml")
    return isinstance(source, list | tuple)
