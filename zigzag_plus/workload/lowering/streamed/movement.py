"""Operators that move, pick or make elements. Moving one is traffic, and no operation."""

import onnx_ir as ir

from zigzag_plus.workload.lowering.streamed import indexing
from zigzag_plus.workload.lowering.streamed.work import Indexer, Rule, SizedCall, Work

_CACHE_NOTE = "a graph input is updated and handed out again, as a KV cache is, so only the new entries are moved"
ROTARY_OPS = 3  # two products and their sum


def _copy(index: Indexer | None = None) -> Rule:
    return lambda _: Work(data=1, indexing=index)


def _pick(index: Indexer | None = None, data: int | None = None) -> Rule:
    """An element that is picked twice is read once."""
    return lambda call: Work(data=data, taken={0: call.results}, indexing=index)


def _concat(call: SizedCall) -> Work:
    new = call.inputs[1] if len(call.inputs) == 2 else None
    if new is None or new.producer() is None or not _updates_cache(call) or call.axis(0) == 0:
        return Work(indexing=indexing.concat)
    return Work(taken={0: 0}, written=call.elements(1), appends=True, caveat=_CACHE_NOTE, indexing=indexing.append)


def _updates_cache(call: SizedCall) -> bool:
    """The past is fed for this alone, and the whole is both used and handed out."""
    past = call.input(0)
    if past is None or not past.is_graph_input() or past.is_initializer() or len(call.shape()) < 3:
        return False
    result = call.result
    handed_out = result.is_graph_output() or any(
        user.op_type == "Identity" and any(copy.is_graph_output() for copy in user.outputs)
        for user in result.consumers()
    )
    is_used = any(user.op_type != "Identity" for user in _data_readers(result))
    return handed_out and is_used and _data_readers(past) == [call.node]


def _data_readers(value: ir.Value) -> list[ir.Node]:
    return [node for node in value.consumers() if node.op_type not in ("Shape", "Size")]


def _append(call: SizedCall) -> Work:
    return Work(taken={0: 0}, written=call.elements(1), appends=True)


def _scatter(call: SizedCall) -> Work:
    if call.text("reduction", "none") != "none":
        return Work(call.elements(2))
    if _updates_cache(call):
        return Work(taken={0: 0}, written=min(call.elements(2), call.results), appends=True, caveat=_CACHE_NOTE)
    return Work(indexing=indexing.scatter)


def _make(each: int) -> Rule:
    """The work of an operator that fills its output, and needs only settings of its inputs."""
    return lambda call: Work(each * call.results, data=0)


def _rotary(call: SizedCall) -> Work:
    """The work of a rotary embedding, which reads the rows of cosines and sines for its positions alone."""
    is_runtime = call.node.domain == "com.microsoft"
    ids_at, tables, index = (1, (2, 3), None) if is_runtime else (3, (1, 2), indexing.rotary)
    if not call.has(ids_at):
        return Work(ROTARY_OPS * call.results, indexing=index)
    rows = max(call.shape(least_rank=3)[-2], call.elements(ids_at))
    taken = {at: rows * call.shape(at, least_rank=1)[-1] for at in tables}
    return Work(ROTARY_OPS * call.results, taken=taken, indexing=index)


def _gather_quantized(call: SizedCall) -> Work:
    """GatherBlockQuantized: the rows' share of the table and of its scales, of which a byte may hold two elements."""
    rows = call.shape(least_rank=1)[call.axis(call.integer("gather_axis", 0))]
    picked = min(call.elements(1), rows)
    taken = {at: call.elements(at) * picked // max(rows, 1) for at in (0, 2, 3) if call.has(at)}
    return Work(2 * call.results, taken=taken)


MOVEMENT: dict[str, Rule] = {
    "Transpose": _copy(indexing.transpose),
    "Split": _copy(indexing.split),
    "DepthToSpace": _copy(indexing.depth_to_space),
    "SpaceToDepth": _copy(indexing.space_to_depth),
    "Tile": _copy(indexing.resampled),
    "SplitToSequence": _copy(),
    "ReverseSequence SequenceConstruct FeatureVectorizer ZipMap CastMap DictVectorizer": lambda _: Work(),
    "Gather": _pick(indexing.gather),
    "GatherElements GatherND ArrayFeatureExtractor Compress": _pick(indexing.by_data),
    "SequenceAt ConcatFromSequence Im2Col RemovePadding RestorePadding TorchEmbedding UnfoldTensor": _pick(),
    "Slice": _pick(indexing.slice_, data=1),
    "Pad": _pick(indexing.pad, data=1),
    "CenterCropPad": _pick(indexing.resampled, data=1),
    "Scatter ScatterElements ScatterND": _scatter,
    "TensorScatter SequenceInsert": _append,
    "Concat": _concat,
    "Expand": lambda _: Work(form="elementwise", data=1, indexing=indexing.elementwise),
    "QLinearConcat": lambda call: Work(4 * call.results),
    "ConstantOfShape EyeLike": _make(0),
    "Range RandomNormal RandomUniform RandomNormalLike RandomUniformLike": _make(1),
    "BlackmanWindow HammingWindow HannWindow MelWeightMatrix": _make(4),
    "OneHot OneHotEncoder Unpack": lambda call: Work(call.results, data=1),
    "Pack": lambda call: Work(call.elements()),
    "DequantizePacked": lambda call: Work(3 * call.results),
    "GatherBlockQuantized GatherPacked": _gather_quantized,
    "MRotaryEmbedding RotaryEmbedding": _rotary,
    "GemmaRotaryEmbedding": lambda call: Work(2 * call.elements() + ROTARY_OPS * (call.elements(1) + call.elements(3))),
    "BiasSplitGelu": lambda call: Work(8 * call.results),
}
