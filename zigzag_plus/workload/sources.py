"""Finds out what the inputs of a run are, names them, and opens a model. ONNX is imported only for ONNX."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.examples import CONFIG_FILE, Kind, resolve

if TYPE_CHECKING:
    import onnx_ir as ir


@dataclass(frozen=True)
class Origin:
    """What an input is called: `name` in titles, and `label` in messages. Neither has an example's installed path."""

    name: str
    label: str


def origin_of(source: object, kind: Kind, fallback: str) -> Origin:
    if isinstance(source, str | os.PathLike):
        return Origin(_name_of(resolve(source, kind)), os.fspath(source))
    return Origin(fallback, fallback)


def _name_of(path: Path) -> str:
    """A `config.json` is named after its folder, or in the hub's cache, `models--owner--name/snapshots/hash`."""
    if path.name != CONFIG_FILE:
        return path.stem
    folder = Path(os.path.abspath(path)).parent  # noqa: PTH100  # resolved, a link would lose the folder
    if folder.parent.name == "snapshots":
        folder = folder.parent.parent
    return folder.name.rpartition("--")[2] or path.stem


def files_among(model: object, accelerator: object, mapping: object) -> Iterator[Path]:
    sources: dict[Kind, object] = {"inputs": model, "hardware": accelerator, "mappings": mapping}
    return (resolve(source, kind) for kind, source in sources.items() if isinstance(source, str | os.PathLike))


def find_model(source: object) -> tuple[object, Origin]:
    """A path, workload entries, a language model's configuration, or an ONNX object, which a builder is asked for."""
    if isinstance(source, str | os.PathLike):
        return resolve(source, "inputs"), origin_of(source, "inputs", "model")
    if isinstance(source, list | tuple):
        return source, Origin("workload", "workload")
    if isinstance(source, Mapping) and "model_type" in source:
        called = Path(str(source.get("_name_or_path") or "")).name or str(source["model_type"]) or "model"
        return dict(source), Origin(called, called)
    from zigzag_plus.graph.loading import graph_name

    if callable(to_onnx := getattr(source, "to_onnx", None)) and not isinstance(source, type):
        source = to_onnx()
    name = graph_name(source)
    if name is None:
        raise ZigzagPlusError(
            f"model: {type(source).__name__} is not a model. Give a path, the name of an example, "
            "an onnx.ModelProto, an onnx_ir.Model, a GraphBuilder, a list of workload entries, "
            "or a language model's configuration as a dict with `model_type`."
        )
    return source, Origin(name, name)


def is_workload(source: object) -> bool:
    """Whether what `find_model` found is in ZigZag's workload format, and not ONNX."""
    if isinstance(source, Path):
        return source.suffix.lower() in (".yaml", ".yml")
    return isinstance(source, list | tuple)


def is_config(source: object) -> TypeGuard[Path | dict[str, object]]:
    """Whether what `find_model` found is the Hugging Face configuration of a language model."""
    return source.suffix.lower() == ".json" if isinstance(source, Path) else isinstance(source, dict)


def as_onnx(source: object, label: str) -> object:
    """The graph of a language model's configuration. Any other source stays as it is."""
    if not is_config(source):
        return source
    from zigzag_plus.graph.decoders.building import build_decoder
    from zigzag_plus.graph.decoders.config import read_config

    return build_decoder(read_config(source, label), find_model(source)[1].name)


def open_model(source: object, label: str) -> "ir.Model":
    """A copy, with its local functions inlined but for those that have a lowering of the user's."""
    from zigzag_plus.graph.functions import inline_functions
    from zigzag_plus.graph.loading import load_model
    from zigzag_plus.workload.lowering.custom import registered_lowering

    model = load_model(as_onnx(source, label), label)
    inline_functions(model, label, lambda function: bool(registered_lowering(function.domain, function.name, label)))
    return model


def binding_error(label: str) -> ZigzagPlusError:
    return ZigzagPlusError(
        f"{label}: --dim, --input-shape and --input-value bind an ONNX model. In a workload file, edit `loop_sizes`."
    )
