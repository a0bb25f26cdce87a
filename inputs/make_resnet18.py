"""Writes resnet18.onnx beside this file: ResNet-18 (He et al., 2015) for one 224x224 image, without its weights."""

import onnx
from weightless import Network, save, tensor


def _block(network: Network, name: str, source: str, channels: int, filters: int) -> str:
    stride = filters // channels
    main = network.conv(f"{name}.conv1", source, channels, filters, 3, stride)
    main = network.add("Relu", f"{name}.relu1", main)
    main = network.conv(f"{name}.conv2", main, filters, filters, 3)
    skip = source if stride == 1 else network.conv(f"{name}.downsample", source, channels, filters, 1, stride)
    return network.add("Relu", f"{name}.relu2", network.add("Add", f"{name}.add", main, skip))


def make_resnet18() -> onnx.ModelProto:
    network = Network("resnet18")
    value = network.add("Relu", "relu", network.conv("conv1", "image", 3, 64, 7, 2))
    value = network.add("MaxPool", "maxpool", value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = 64
    for stage, filters in enumerate((64, 128, 256, 512), start=1):
        for block in range(2):
            value = _block(network, f"layer{stage}.{block}", value, channels, filters)
            channels = filters
    value = network.add("Flatten", "flatten", network.add("GlobalAveragePool", "avgpool", value))
    value = network.gemm("fc", value, channels, 1000)
    return network.model([tensor("image", 1, 3, 224, 224)], [tensor(value, 1, 1000)])


if __name__ == "__main__":
    save(make_resnet18())
