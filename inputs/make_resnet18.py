"""Writes resnet18.onnx beside this file: ResNet-18 (He et al., 2015) for one 224x224 image, without its weights.

Batch norm is folded into the convolutions, as exporters do for inference. The weights are declared as external data
in a file that does not exist, so the model has their shapes and takes a few kilobytes.
"""

from pathlib import Path

import onnx
from onnx import TensorProto, helper


class _Network:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def add(self, operator: str, name: str, *inputs: str, **attributes: int | list[int]) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name], name=name, **attributes))
        return name

    def weight(self, name: str, *shape: int) -> str:
        tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape, data_location=TensorProto.EXTERNAL)
        tensor.external_data.add(key="location", value="resnet18.weights")
        self.weights.append(tensor)
        return name

    def conv(self, name: str, source: str, channels: int, filters: int, kernel: int, stride: int) -> str:
        weight = self.weight(f"{name}.weight", filters, channels, kernel, kernel)
        bias = self.weight(f"{name}.bias", filters)
        geometry = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        return self.add("Conv", name, source, weight, bias, **geometry)

    def block(self, name: str, source: str, channels: int, filters: int) -> str:
        stride = filters // channels
        main = self.conv(f"{name}.conv1", source, channels, filters, 3, stride)
        main = self.add("Relu", f"{name}.relu1", main)
        main = self.conv(f"{name}.conv2", main, filters, filters, 3, 1)
        skip = source if stride == 1 else self.conv(f"{name}.downsample", source, channels, filters, 1, stride)
        return self.add("Relu", f"{name}.relu2", self.add("Add", f"{name}.add", main, skip))


def make_resnet18() -> onnx.ModelProto:
    network = _Network()
    value = network.add("Relu", "relu", network.conv("conv1", "image", 3, 64, 7, 2))
    value = network.add("MaxPool", "maxpool", value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = 64
    for stage, filters in enumerate((64, 128, 256, 512), start=1):
        for block in range(2):
            value = network.block(f"layer{stage}.{block}", value, channels, filters)
            channels = filters
    value = network.add("Flatten", "flatten", network.add("GlobalAveragePool", "avgpool", value))
    weight, bias = network.weight("fc.weight", 1000, channels), network.weight("fc.bias", 1000)
    value = network.add("Gemm", "fc", value, weight, bias, transB=1)
    graph = helper.make_graph(
        network.nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info(value, TensorProto.FLOAT, [1, 1000])],
        network.weights,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


if __name__ == "__main__":
    Path(__file__).with_name("resnet18.onnx").write_bytes(make_resnet18().SerializeToString())
