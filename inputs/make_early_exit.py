"""Writes early_exit.onnx beside this file: a classifier of 32x32 images with three exits, without its weights.

Each stage ends in a classifier. The `If` nodes `exit1` and `exit2` take their `then` arm, and stop, when it is sure:

    --branch-prob exit1=0.6 --branch-prob exit2=0.5
"""

import onnx
from onnx import helper
from weightless import Network, save, tensor

_CHANNELS = (3, 32, 64, 128)
_CLASSES = 10
_SURE_ABOVE = 0.9


def _from_stage(network: Network, stage: int, source: str) -> str:
    """The answer of this stage's classifier, or of a later one."""
    name, channels, filters = f"stage{stage}", _CHANNELS[stage - 1], _CHANNELS[stage]
    value = network.conv(f"{name}.conv1", source, channels, filters, 3, stride=1 if stage == 1 else 2)
    value = network.conv(f"{name}.conv2", network.add("Relu", f"{name}.relu1", value), filters, filters, 3)
    features = network.add("Relu", f"{name}.relu2", value)
    value = network.add("Flatten", f"{name}.flatten", network.add("GlobalAveragePool", f"{name}.pool", features))
    answer = network.add("Softmax", f"{name}.softmax", network.gemm(f"{name}.fc", value, filters, _CLASSES))
    if stage == len(_CHANNELS) - 1:
        return answer
    confidence = network.add("ReduceMax", f"{name}.confidence", answer, keepdims=0)
    is_sure = network.add("Greater", f"{name}.is_sure", confidence, network.constant(_SURE_ABOVE))
    with network.subgraph() as stopping:
        early = network.add("Identity", f"{name}.answer", answer)
    with network.subgraph() as going_on:
        late = _from_stage(network, stage + 1, features)
    return network.add(
        "If",
        f"exit{stage}",
        is_sure,
        then_branch=helper.make_graph(stopping, f"{name}.stop", [], [tensor(early, 1, _CLASSES)]),
        else_branch=helper.make_graph(going_on, f"{name}.go_on", [], [tensor(late, 1, _CLASSES)]),
    )


def make_early_exit() -> onnx.ModelProto:
    network = Network("early_exit")
    answer = _from_stage(network, 1, "image")
    return network.model([tensor("image", 1, 3, 32, 32)], [tensor(answer, 1, _CLASSES)])


if __name__ == "__main__":
    save(make_early_exit())
