"""The steps that stand where an `If` ended, and at the edges of a flattened loop. They cost nothing."""

from collections import Counter
from collections.abc import Container

import onnx_ir as ir

from zigzag_plus.graph.branches import MERGE, arms_of, merged_into
from zigzag_plus.graph.loops import handed_over
from zigzag_plus.workload.lowering.buffers import Buffers
from zigzag_plus.workload.lowering.steps import Buffer, Step, Use


def describe_merge(node: ir.Node, step: Step, buffers: Buffers, made_in_arm: Container[Buffer]) -> None:
    """Its accesses have no elements: they only keep tensors alive."""
    if node.op_type == MERGE and not arms_of(node):
        for value in node.outputs:
            if (source := next(iter(merged_into(value)), None)) is not None:
                buffers.view(value, source)
        return
    inputs = [value for value in node.inputs if value is not None]
    if node.op_type == "LoopInput" and buffers.constant.issuperset(inputs):
        buffers.constant.update(node.outputs)
        return
    varying = [buffers[value] for value in inputs if value not in buffers.constant]
    step.reads = [Use(buffer, 0) for buffer in dict.fromkeys(varying)]
    if node.op_type == MERGE:
        uses = Counter(buffers[value] for value in inputs)
        for value in node.outputs:
            results = [buffers[result] for result in merged_into(value) if result is not None]
            if all(result in made_in_arm and uses[result] == 1 for result in results):
                _unite(buffers[value], results)
            else:
                _hand_over(step, results, [buffers[value]])
    else:
        _hand_over(step, [buffers[value] for value in handed_over(node)], [buffers[value] for value in node.outputs])


def _unite(merged: Buffer, results: list[Buffer]) -> None:
    """Each arm writes its result where the nodes behind the `If` read it."""
    for result in results:
        result.merged = merged
    merged.elements = max((result.elements for result in results), default=0)
    merged.stays_on_top = any(result.stays_on_top for result in results)


def _hand_over(step: Step, sources: list[Buffer], results: list[Buffer]) -> None:
    """With both ends in the top memory, nothing need be moved."""
    for buffer in (*sources, *results):
        buffer.stays_on_top = buffer.stays_on_top or buffer.role != "weight"
    step.writes += [Use(buffer, 0) for buffer in results]
