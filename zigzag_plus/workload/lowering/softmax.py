"""Recognises the fused steps that an attention kernel can do as an online softmax, and gives them their masks."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from math import prod

import onnx_ir as ir

from zigzag_plus.graph.nodes import static_shape
from zigzag_plus.workload.lowering.diagonals import FLOATS, Line
from zigzag_plus.workload.lowering.drafts import NodeDraft, TensorDraft, TensorDrafts
from zigzag_plus.workload.lowering.masks import BandFinder, Scores, Term
from zigzag_plus.workload.lowering.operands import content_of
from zigzag_plus.workload.lowering.parts import StreamedPart
from zigzag_plus.workload.lowering.streamed.work import Ranks
from zigzag_plus.workload.node import Mask
from zigzag_plus.workload.tensors import Shape, along


class _Stage(Enum):
    """What a tensor is to a softmax. One that is `PLAIN` depends on no reduction."""

    PLAIN = auto()
    MAXIMUM = auto()
    SHIFTED = auto()
    POWERS = auto()
    SUM = auto()
    INVERSE = auto()
    PROBABILITIES = auto()
    IS_NAN = auto()


_PLAIN, _PROBABILITIES = _Stage.PLAIN, _Stage.PROBABILITIES
# By operator and the stages of its inputs, the stage of its result.
_NEXT: dict[tuple[str | _Stage, ...], _Stage] = {
    ("Softmax", _PLAIN): _PROBABILITIES,
    ("BiasSoftmax", _PLAIN, _PLAIN): _PROBABILITIES,
    ("ReduceMax", _PLAIN): _Stage.MAXIMUM,
    ("Sub", _PLAIN, _Stage.MAXIMUM): _Stage.SHIFTED,
    ("Exp", _Stage.SHIFTED): _Stage.POWERS,
    ("ReduceSum", _Stage.POWERS): _Stage.SUM,
    ("Div", _Stage.POWERS, _Stage.SUM): _PROBABILITIES,
    ("Reciprocal", _Stage.SUM): _Stage.INVERSE,
    ("Mul", _Stage.POWERS, _Stage.INVERSE): _PROBABILITIES,
    ("Mul", _Stage.INVERSE, _Stage.POWERS): _PROBABILITIES,
    ("Mul", _PROBABILITIES, _PLAIN): _PROBABILITIES,
    ("Mul", _PLAIN, _PROBABILITIES): _PROBABILITIES,
    ("Div", _PROBABILITIES, _PLAIN): _PROBABILITIES,
    ("IsNaN", _PROBABILITIES): _Stage.IS_NAN,
    # These only where the plain choice is 0.
    ("Where", _Stage.IS_NAN, _PLAIN, _PROBABILITIES): _PROBABILITIES,
    ("Where", _PLAIN, _PLAIN, _PROBABILITIES): _PROBABILITIES,
    ("Where", _PLAIN, _PROBABILITIES, _PLAIN): _PROBABILITIES,
}
_REDUCTIONS = (["Softmax"], ["BiasSoftmax"], ["ReduceMax", "ReduceSum"])


def mark_softmaxes(steps: Sequence[NodeDraft], buffers: TensorDrafts) -> None:
    """Sets `is_softmax` and `mask` on fused steps."""
    finder = BandFinder(buffers.constant)
    for step in steps:
        if step.host or step.form != "rows" or len(step.row_ranks) != 1:
            continue
        members = sorted((step, *step.fused), key=lambda member: member.position)
        rows = [member for member in members if member.form == "rows"]
        if [use.view for use in step.writes] != [along(step.ranks)]:
            continue
        if [member.node.op_type for member in rows] not in _REDUCTIONS:
            continue
        axis: int | None
        if isinstance(source := rows[0].source, StreamedPart):
            # Only a product reads the result of such a part, so the other members come before it.
            is_softmax, shape, axis = source.is_softmax, step.writes[0].buffer.shape, -1
        else:
            assert source is not None
            shape = static_shape(source.inputs[0]) or ()
            axis = _axis_of(step.row_ranks[0], step.ranks, shape)
            is_softmax = _stages(members, buffers).get(step.writes[0].buffer) == _PROBABILITIES
        if not is_softmax:
            continue
        step.node = replace(step.node, is_softmax=True)
        across = -2 if axis == -1 else -1
        queries = [rank for rank, _ in step.ranks if _axis_of(rank, step.ranks, shape) == across]
        if axis is None or not queries:
            continue
        if isinstance(source, StreamedPart):
            scores = source.scores
        elif (logits := source.inputs[0]) is not None and logits.dtype in FLOATS:
            scores = [Scores(shape[across], shape[axis], terms=(Term(logits, (Line(across), Line(axis))),))]
        else:
            continue
        if limits := finder.limits(scores):
            mask = Mask(queries[0], step.row_ranks[0], *limits)
            step.node = replace(step.node, mask=mask, fixed_ranks=(mask.queries, mask.keys))


def _axis_of(rank: str, ranks: Ranks, shape: Shape) -> int | None:
    """The axis, from the end, that a rank is when the iteration space is reshaped to `shape`."""
    sizes, position = [size for _, size in ranks], [name for name, _ in ranks].index(rank)
    run = sizes[position], prod(sizes[position + 1 :])
    if prod(sizes) != prod(shape) or run[0] == 1:
        return None
    return next((axis - len(shape) for axis, size in enumerate(shape) if (size, prod(shape[axis + 1 :])) == run), None)


def _stages(members: Sequence[NodeDraft], buffers: TensorDrafts) -> dict[TensorDraft, _Stage]:
    """The stage of each tensor that the members make, or nothing if one of them does not fit."""
    stages: dict[TensorDraft, _Stage] = {}
    reduced = None
    for member in members:
        if not isinstance(node := member.source, ir.Node):
            return {}
        inputs = [value for value in node.inputs if value is not None]
        inputs = inputs[:1] if node.op_type in ("ReduceMax", "ReduceSum", "CastLike") else inputs
        given = [stages.get(buffers[value], _PLAIN) for value in inputs]
        if member.form != "rows" and set(given) <= {_PLAIN}:
            continue
        stage = _NEXT.get((node.op_type, *given))
        if node.op_type in ("Cast", "CastLike") and node.outputs[0].dtype in FLOATS:
            stage = given[0]
        elif stage == _Stage.MAXIMUM:
            reduced = buffers[inputs[0]]
        elif stage == _Stage.SHIFTED and buffers[inputs[0]] is not reduced:
            return {}
        elif stage and node.op_type == "Where":
            choice = content_of(inputs[given.index(_PLAIN, 1)])
            stage = None if choice is None or choice.any() else stage
        if stage is None:
            return {}
        stages[buffers[node.outputs[0]]] = stage
    return stages
