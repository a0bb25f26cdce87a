"""Opens an ONNX model as a copy that we may edit, without reading external weights."""

from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from zigzag_plus.core.errors import ZigzagPlusError

_LFS_HEADER = b"version https://git-lfs"
_PROTOBUF_LIMIT_BYTES = 2**31


def graph_name(source: object) -> str | None:
    """What to call a model that has no file; None if `source` is not a model."""
    return str(source.graph.name or "model") if isinstance(source, onnx.ModelProto | ir.Model) else None


def load_model(source: object, label: str) -> ir.Model:
    """From a `Path`, a `ModelProto` or an `ir.Model`, with the nodes in an order in which they can run."""
    if isinstance(source, Path):
        source = _read(source)
    if isinstance(source, onnx.ModelProto):
        _check_whole(source, label)
    elif not isinstance(source, ir.Model):
        raise TypeError(f"{type(source).__name__} is not a model")
    try:
        model = source.clone() if isinstance(source, ir.Model) else ir.serde.deserialize_model(source)
        _check_nodes(model.graph)
        if not _is_sorted(model.graph):
            model.graph.sort()
    except (RuntimeError, ValueError, TypeError) as error:
        raise ZigzagPlusError(
            f"{label}: not a valid ONNX graph ({_root_cause(error)}). Export the model again."
        ) from None
    return model


def _read(path: Path) -> onnx.ModelProto:
    try:
        if path.stat().st_size >= _PROTOBUF_LIMIT_BYTES:
            raise ZigzagPlusError(
                f"{path}: an ONNX file holds less than 2 GiB. Give the .onnx file, not the file with its weights."
            )
        content = path.read_bytes()
    except OSError as error:
        raise ZigzagPlusError(f"{path}: cannot be read ({error.strerror}). Check the path and its rights.") from None
    if content.startswith(_LFS_HEADER):
        raise ZigzagPlusError(f"{path}: this is a Git LFS pointer, not the model. Fetch it with `git lfs pull`.")
    try:
        return onnx.load_model_from_string(content)
    except DecodeError:
        raise ZigzagPlusError(
            f"{path}: not an ONNX model, or a truncated one. Download or export it again; "
            "a workload file's name must end in .yaml."
        ) from None


def _check_whole(proto: onnx.ModelProto, label: str) -> None:
    # Protobuf accepts a file that is cut between two fields, and the opsets come after the graph.
    for part, present in (("nodes", proto.graph.node), ("opset", proto.opset_import)):
        if not present:
            raise ZigzagPlusError(
                f"{label}: not an ONNX model, or a truncated one: it has no {part}. Download or export it again."
            )


def _check_nodes(graph: ir.Graph) -> None:
    """Damage that protobuf lets through. It hands over bytes for a name that is not UTF-8."""
    for node in graph.all_nodes():
        if not all(isinstance(name, str) for name in (node.op_type, node.domain, *node.attributes)):
            raise ValueError(f"a name in node `{node.name}` is not text")
        for name, attribute in node.attributes.items():
            if attribute.type == ir.AttributeType.UNDEFINED:
                raise ValueError(f"the attribute `{name}` of node `{node.name}` has no type")


def _is_sorted(graph: ir.Graph) -> bool:
    seen: set[ir.Node | None] = {None}
    for node in graph:
        if any(value is not None and value.producer() not in seen for value in node.inputs):
            return False
        seen.add(node)
    return True


def _root_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error).partition("\n")[0][:200]
