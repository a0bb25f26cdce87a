"""Writes mobilenetv2.onnx beside this file: MobileNetV2 (Sandler et al., 2018) at 224x224, without its weights."""

import onnx
from weightless import Network, save, tensor

# Expansion, filters, number of blocks, and the stride of the first of them.
_STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))


def _relu6(network: Network, source: str) -> str:
    return network.add("Clip", f"{source}.relu6", source, network.constant(0.0), network.constant(6.0))


def _block(network: Network, name: str, source: str, channels: int, wide: int, filters: int, stride: int) -> str:
    value = source
    if wide != channels:
        value = _relu6(network, network.conv(f"{name}.expand", value, channels, wide, 1))
    value = _relu6(network, network.conv(f"{name}.depthwise", value, wide, wide, 3, stride, groups=wide))
    value = network.conv(f"{name}.project", value, wide, filters, 1)
    return network.add("Add", f"{name}.add", value, source) if stride == 1 and channels == filters else value


def make_mobilenetv2() -> onnx.ModelProto:
    network = Network("mobilenetv2")
    channels = 32
    value = _relu6(network, network.conv("stem", "image", 3, channels, 3, 2))
    for stage, (expansion, filters, blocks, stride) in enumerate(_STAGES, start=1):
        for block in range(blocks):
            name = f"stage{stage}.{block}"
            value = _block(network, name, value, channels, expansion * channels, filters, 1 if block else stride)
            channels = filters
    value = _relu6(network, network.conv("head", value, channels, 1280, 1))
    value = network.add("Flatten", "flatten", network.add("GlobalAveragePool", "avgpool", value))
    value = network.gemm("fc", value, 1280, 1000)
    return network.model([tensor("image", "batch", 3, 224, 224)], [tensor(value, "batch", 1000)])


if __name__ == "__main__":
    save(make_mobilenetv2())
