"""Writes early_exit.onnx beside this file: a classifier of 32x32 images with three exits, without its weights.

Each stage ends in a classifier. The `If` nodes `exit1` and `exit2` take their `then` arm, and stop, when it is sure:

    --branch-prob exit1=0.6 --branch-prob exit2=0.5
"""

import onnx
from layers import conv, gemm, save
from onnx import TensorProto

from zigzag_plus.graph import GraphBuilder

_FILTERS = (32, 64, 128)
_CLASSES = 10
_SURE_ABOVE = 0.9


def _from_stage(g: GraphBuilder, stage: int, source: str) -> str:
    """The answer of this stage's classifier, or of a later one."""
    name, filters = f"stage{stage}", _FILTERS[stage - 1]
    value = conv(g, f"{name}.conv1", source, filters, 3, stride=1 if stage == 1 else 2)
    value = conv(g, f"{name}.conv2", g.op.Relu(value, name=f"{name}.relu1"), filters, 3)
    features = g.op.Relu(value, name=f"{name}.relu2")
    value = g.op.Flatten(g.op.GlobalAveragePool(features, name=f"{name}.pool"), name=f"{name}.flatten")
    answer = g.op.Softmax(gemm(g, f"{name}.fc", value, _CLASSES), name=f"{name}.softmax")
    if stage == len(_FILTERS):
        return answer
    confidence = g.op.ReduceMax(answer, name=f"{name}.confidence", keepdims=0)
    is_sure = g.op.Greater(confidence, _SURE_ABOVE, name=f"{name}.is_sure")
    stop, go_on = g.subgraph(f"{name}.stop"), g.subgraph(f"{name}.go_on")
    stop.out(stop.op.Identity(answer, name=f"{name}.answer"))
    go_on.out(_from_stage(go_on, stage + 1, features))
    return g.op.If(is_sure, name=f"exit{stage}", then_branch=stop, else_branch=go_on)


def make_early_exit() -> onnx.ModelProto:
    g = GraphBuilder(21, name="early_exit")
    g.out(_from_stage(g, 1, g.inp("image", TensorProto.FLOAT, [1, 3, 32, 32])))
    return g.to_onnx(shapes=False)


if __name__ == "__main__":
    save(make_early_exit())
