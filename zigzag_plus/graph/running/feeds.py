"""Checks what a model is fed against what it declares."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.spelling import suggest
from zigzag_plus.graph.constants import is_small
from zigzag_plus.graph.nodes import fed_inputs
from zigzag_plus.graph.shapes.infos import Info, SequenceInfo, TensorInfo


def check_feeds(graph: ir.Graph, feeds: Mapping[str, Any], label: str) -> dict[str, Any]:
    """Tensors come back as arrays that cannot be written to. A weight may be fed too, in place of the stored one."""
    known = {str(value.name): value for value in (*graph.inputs, *graph.initializers.values())}
    if not isinstance(feeds, Mapping):
        raise TypeError(f"a {type(feeds).__name__} is not a dict from the names of inputs to arrays")
    for name in feeds:
        if name not in known:
            raise ZigzagPlusError(f"{label}: there is no input `{name}`. {suggest(str(name), list(known))}")
    checked = dict(feeds)
    for value in fed_inputs(graph):
        if isinstance(value.type, ir.OptionalType):
            checked.setdefault(str(value.name), None)
        elif value.name not in feeds:
            raise ZigzagPlusError(f"{label}: the input `{value.name}` is not given. Add it to the feeds.")
    for name, content in feeds.items():
        if isinstance(known[name].type, ir.TensorType):
            checked[name] = _tensor(known[name], content, f"{label}: the input `{name}`")
    return checked


def info_of(content: Any, *, with_value: bool) -> Info | None:
    if isinstance(content, list):
        elements = tuple(info for item in content if isinstance(info := info_of(item, with_value=False), TensorInfo))
        return SequenceInfo(elements[0].dtype, elements) if elements else None
    if not isinstance(content, np.ndarray):
        return None
    dtype = ir.DataType.STRING if content.dtype.kind in "OUS" else ir.DataType.from_numpy(content.dtype)
    return TensorInfo(dtype, content.shape, content.copy() if with_value and is_small(content.shape) else None)


def _tensor(value: ir.Value, content: Any, place: str) -> Any:
    dtype = None if value.dtype in (None, ir.DataType.UNDEFINED, ir.DataType.STRING) else value.dtype
    wanted = None if dtype is None else dtype.numpy()
    try:
        array = np.asarray(content)
        if wanted is not None and not isinstance(content, np.ndarray | np.generic):
            array = array.astype(wanted, casting="same_kind" if array.size else "unsafe")
    except (ValueError, TypeError):
        raise ZigzagPlusError(f"{place} is not a tensor of {wanted or 'any type'}. Give a NumPy array.") from None
    if wanted is not None and array.dtype != wanted:
        raise ZigzagPlusError(f"{place} is {array.dtype}, but the model takes {wanted}. Convert it with `astype`.")
    if value.shape is not None:
        sizes = zip(value.shape, array.shape, strict=False)
        if len(value.shape) != array.ndim or any(isinstance(dim, int) and 0 <= dim != size for dim, size in sizes):
            raise ZigzagPlusError(f"{place} has the shape {list(array.shape)}. Give it the shape {value.shape}.")
    array = array.view()
    array.flags.writeable = False
    return array
