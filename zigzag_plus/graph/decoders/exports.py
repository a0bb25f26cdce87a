"""Finds what the inputs of an exported decoder are for: its tokens, its mask and its cache."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from math import prod

import onnx_ir as ir

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.text import suggest
from zigzag_plus.graph.binding import bindable_dims, option_text
from zigzag_plus.graph.constants import ABSENT_FILE, is_small
from zigzag_plus.graph.dims import names_in, stated_dim, with_sizes
from zigzag_plus.graph.nodes import fed_inputs

_TOKENS = re.compile(r"input_ids|inputs?_embeds|token_ids|^(input_)?(tokens?|ids|idx)$")
_NOT_TOKENS = re.compile(r"mask|position|pos_ids|type|encoder|cache|past|len")
_CACHE = re.compile(r"past|cache|kv|key|value|(^|[._])[kv]([._\d]|$)")
_NOT_CACHE = re.compile(r"mask|position|encoder|cross|cos|sin")
_LENGTH = re.compile(r"past|seq|len|token|time|total|context")
_TAKES_WEIGHTS = re.compile(r"MatMul|Gemm|Conv|MoE|Gather|Dequantize|Transpose|Rotary")
# Where a cache of (batch, heads, positions, size) has its positions.
_USUAL_AXIS = -2


class Length(Enum):
    """A size that follows from the pass."""

    BATCH = "batch"
    NEW = "new"
    CACHED = "cached"
    TOTAL = "total"
    LAST = "last"
    """The position of the last new token."""
    HAS_CACHE = "has cache"


# The inputs whose value steers an export, as Optimum and ONNX Runtime name them.
_STEERING = {
    "use_cache_branch": Length.HAS_CACHE,
    "past_sequence_length": Length.CACHED,
    "past_seq_len": Length.CACHED,
    "total_sequence_length": Length.TOTAL,
    "total_seq_len": Length.TOTAL,
    "seqlens_k": Length.LAST,
    "nonpad_kv_seqlen": Length.TOTAL,
}


@dataclass(frozen=True)
class ExportInputs:
    """The shapes and values that the inputs of an export take in a pass."""

    shapes: Mapping[str, tuple[int | Length, ...]]
    values: Mapping[str, Length]
    caches: tuple[str, ...]
    """The inputs that grow with each token."""
    fixed_batch: int | None
    takes_one_token: bool

    def bound(self, batch: int, new: int, cached: int) -> tuple[dict[str, tuple[int, ...]], dict[str, object]]:
        """The `input_shapes` and the `input_values` of a run."""
        sizes = dict(zip(Length, (batch, new, cached, cached + new, cached + new - 1, int(cached > 0)), strict=True))
        shapes = {
            name: tuple(size if isinstance(size, int) else sizes[size] for size in shape)
            for name, shape in self.shapes.items()
        }
        return shapes, {name: sizes[length] for name, length in self.values.items()}

    def elements_per_position(self, cache: str, batch: int) -> int:
        return prod(self.bound(batch, 1, 1)[0][cache])


def find_inputs(model: ir.Model, dims: Mapping[str, int], label: str) -> ExportInputs:
    """`dims` has the sizes of any other open dimensions. Names that would contradict a pass are taken off the model."""
    inputs = {str(value.name): value for value in fed_inputs(model.graph) if value.shape is not None}
    declared = {name: [stated_dim(dim) for dim in value.shape or ()] for name, value in inputs.items()}
    for name in dims.keys() - (known := bindable_dims(inputs.values())):
        raise ZigzagPlusError(f"{label}: --dim: no input has a dimension `{name}`. {suggest(name, known)}")
    tokens = _token_input(inputs)
    caches = [name for name, shape in declared.items() if name != tokens and _is_cache(name, shape)]
    if not caches or tokens is None:
        lacking = "that holds the tokens, such as `input_ids`" if caches else "for a cache of keys and values"
        raise ZigzagPlusError(
            f"{label}: it has no input {lacking}, so it cannot generate token by token. Give the model's config.json, "
            "or an export with `past_key_values`. `zigzag-plus run` costs one pass of any model."
        )
    batch, new = declared[tokens][:2]
    roles: dict[str, dict[int, Length]] = {name: {} for name in declared}
    roles[tokens] = {0: Length.BATCH, 1: Length.NEW}
    for name in caches:
        if (axis := _growing_axis(declared[name], batch, dims)) is None:
            raise ZigzagPlusError(
                f"{label}: the cache `{name}` has a fixed length. Export the model with an open one, or give its "
                "config.json. `zigzag-plus run` costs one pass at the fixed length."
            )
        roles[name] = {axis: Length.CACHED}
    if isinstance(new, int) and new != 1:
        raise ZigzagPlusError(
            f"{label}: `{tokens}` takes exactly {new} tokens, and a step of decoding has one. Export the model with "
            "an open length, or give its config.json."
        )
    for name, shape in declared.items():
        roles[name] = roles[name] or _other_roles(name, len(shape))
    # The first input to use a name decides what it means: the tokens, then the caches.
    named: dict[str, Length] = {}
    for name in (tokens, *caches, *declared):
        for axis, role in roles[name].items():
            if isinstance(dim := declared[name][axis], str) and named.setdefault(dim, role) != role:
                declared[name][axis] = None
                inputs[name].shape = ir.Shape(declared[name])
    if clash := next((name for name in dims if name in named), None):
        raise ZigzagPlusError(
            f"{label}: --dim: `{clash}` follows from --prompt-tokens, --new-tokens and --batch. Leave it out."
        )
    shapes = {
        name: tuple(
            _size(dim, roles[name].get(axis), named, dims, f"{label}: axis {axis} of input `{name}`", is_first=not axis)
            for axis, dim in enumerate(shape)
        )
        for name, shape in declared.items()
    }
    values = {name: length for name, length in _STEERING.items() if name in inputs}
    return ExportInputs(shapes, values, tuple(caches), batch if isinstance(batch, int) else None, new == 1)


def drop_weights(model: ir.Model) -> None:
    """Takes the data out of large weights, which no figure depends on. A mask keeps its own, as that can save work."""
    for value in (value for graph in model.graphs() for value in graph.initializers.values()):
        if (tensor := value.const_value) is None or is_small((tensor.size,)) or tensor.dtype == ir.DataType.BOOL:
            continue
        if all(_TAKES_WEIGHTS.search(node.op_type) for node in value.consumers()):
            shape, name = ir.Shape(tensor.shape.numpy()), str(value.name)
            value.const_value = ir.ExternalTensor(ABSENT_FILE, None, None, tensor.dtype, shape=shape, name=name)


def _token_input(inputs: Mapping[str, ir.Value]) -> str | None:
    """The input with a usual name for the tokens, or else the first matrix of integers that is nothing else."""
    rows = {
        name: value
        for name, value in inputs.items()
        if len(value.shape or ()) in (2, 3) and not _NOT_TOKENS.search(name.lower())
    }
    usual = (name for name in rows if _TOKENS.search(name.lower()))
    whole = (name for name, value in rows.items() if value.dtype and value.dtype.is_integer())
    hidden = (name for name, value in rows.items() if len(value.shape or ()) == 3 and not _CACHE.search(name.lower()))
    return next(usual, None) or next(whole, None) or next(hidden, None)


def _is_cache(name: str, shape: list[int | str | None]) -> bool:
    if len(shape) < 3 or _NOT_CACHE.search(name.lower()):
        return False
    return bool(_CACHE.search(name.lower())) or any(isinstance(dim, str) and "past" in dim.lower() for dim in shape)


def _growing_axis(shape: list[int | str | None], batch: object, dims: Mapping[str, int]) -> int | None:
    """The open axis of a cache that counts its positions."""
    axes = [
        axis
        for axis, dim in enumerate(shape)
        if axis and (dim is None or (isinstance(dim, str) and dim != batch and "batch" not in dim.lower()))
    ]

    def likelihood(axis: int) -> tuple[bool, ...]:
        name = str(shape[axis])
        return bool(_LENGTH.search(name.lower())), name not in dims, axis == len(shape) + _USUAL_AXIS

    return max(axes, key=likelihood, default=None)


def _other_roles(name: str, rank: int) -> dict[int, Length]:
    name = name.lower()
    if not rank or "encoder" in name or "cross" in name:
        return {}
    if "mask" in name and rank > 1:
        return ({rank - 2: Length.NEW} if rank > 2 else {}) | {rank - 1: Length.TOTAL}
    return {rank - 1: Length.NEW} if re.search("position|pos_ids|token_type", name) and rank < 3 else {}


def _size(
    dim: int | str | None,
    role: Length | None,
    named: Mapping[str, Length],
    dims: Mapping[str, int],
    place: str,
    *,
    is_first: bool,
) -> int | Length:
    if isinstance(dim, int):
        return dim
    if found := role or named.get(dim or ""):
        return found
    if dim in dims:
        return dims[str(dim)]
    if dim and all(name in dims for name in names_in(dim)) and isinstance(size := with_sizes(dim, dims), int):
        return size
    if is_first and (dim is None or re.fullmatch(r"batch(_size)?", dim.lower())):
        return Length.BATCH
    hint = f"Give {option_text('--dim', dim, 'N')}." if dim else "Export the model with a size or a name for it."
    raise ZigzagPlusError(f"{place} has no size that follows from the tokens or the cache. {hint}")
