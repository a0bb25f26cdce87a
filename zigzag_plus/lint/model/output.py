"""Saves a fixed model, with the files of its weights beside it."""

import filecmp
import os
import shutil
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import EncodeError  # type: ignore[import-untyped, unused-ignore]

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.files import replacing
from zigzag_plus.lint.model.tensor_protos import dense_parts, is_external, stored_tensors
from zigzag_plus.lint.model.weights import stays_in_folder


def folder_of(model: object) -> Path | None:
    """Where the weights of a model from `onnx_ir.load` lie. A `ModelProto` does not know."""
    graphs = model.graphs() if isinstance(model, ir.Model) else ()
    tensors = (value.const_value for graph in graphs for value in graph.initializers.values())
    return next((Path(tensor.base_dir) for tensor in tensors if isinstance(tensor, ir.ExternalTensor)), None)


def save_fixed(model: onnx.ModelProto, folder: Path | None, target: Path) -> None:
    """`folder` is where its weights lie. They are never rewritten, and are copied if `target` is in another."""
    try:
        content = model.SerializeToString()
        if target.exists() and not target.is_file():
            raise ZigzagPlusError(f"{target}: this is no regular file. Give --output the path of the model to write.")
        if target.exists() and not os.access(target, os.W_OK):
            raise ZigzagPlusError(f"{target}: the file is read-only. Give another with --output.")
        copies = _copies(model, folder, target) if folder else {}
    except EncodeError:
        raise ZigzagPlusError(f"{target}: an ONNX file holds less than 2 GiB. Make the weights external.") from None
    except OSError as error:
        raise ZigzagPlusError(f"{target}: cannot be written ({error.strerror}). Choose another path.") from None
    for source, copy in copies.items():
        with replacing(copy) as draft:
            shutil.copyfile(source, draft)
    # A link stays one, and leads to the fixed model.
    with replacing(target.resolve() if target.is_symlink() else target) as draft:
        draft.write_bytes(content)


def _copies(model: onnx.ModelProto, folder: Path, target: Path) -> dict[Path, Path]:
    locations = {
        entry.value
        for _, tensor in stored_tensors(model)
        for part in filter(is_external, dense_parts(tensor))
        for entry in part.external_data
        if entry.key == "location" and isinstance(entry.value, str)
    }
    copies = {}
    for location in sorted(locations):
        source, copy = folder / location, target.parent / location
        if not source.is_file():
            continue
        if target.resolve() in (source.resolve(), copy.resolve()):
            raise ZigzagPlusError(f"{target}: this is where the model's weights are. Give another name to --output.")
        if copy.exists() and (copy.samefile(source) or filecmp.cmp(source, copy, shallow=False)):
            continue
        if not stays_in_folder(location):
            raise ZigzagPlusError(
                f"{target}: from there the model would not find its weights, `{location}`. Save it in {folder}."
            )
        if copy.exists():
            raise ZigzagPlusError(
                f"{copy}: the model's weights must go here, but another file has that name. Choose another folder."
            )
        copies[source] = copy
    return copies
