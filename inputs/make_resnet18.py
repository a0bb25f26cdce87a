"""Writes resnet18.onnx beside this file: ResNet-18 (He et al., 2015) for one 224x224 image, without its weights."""

import onnx
from layers import conv, gemm, save
from onnx import TensorProto

from zigzag_plus.graph import GraphBuilder


def _block(g: GraphBuilder, name: str, source: str, filters: int) -> str:
    stride = filters // g.shape(source)[1]
    main = g.op.Relu(conv(g, f"{name}.conv1", source, filters, 3, stride), name=f"{name}.relu1")
    main = conv(g, f"{name}.conv2", main, filters, 3)
    skip = source if stride == 1 else conv(g, f"{name}.downsample", source, filters, 1, stride)
    return g.op.Relu(g.op.Add(main, skip, name=f"{name}.add"), name=f"{name}.relu2")


def make_resnet18() -> onnx.ModelProto:
    g = GraphBuilder(21, name="resnet18")
    image = g.inp("image", TensorProto.FLOAT, [1, 3, 224, 224])
    value = g.op.Relu(conv(g, "conv1", image, 64, 7, 2), name="relu")
    value = g.op.MaxPool(value, name="maxpool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, filters in enumerate((64, 128, 256, 512), start=1):
        for block in range(2):
            value = _block(g, f"layer{stage}.{block}", value, filters)
    value = g.op.Flatten(g.op.GlobalAveragePool(value, name="avgpool"), name="flatten")
    g.out(gemm(g, "fc", value, 1000))
    return g.to_onnx(shapes=False)


if __name__ == "__main__":
    save(make_resnet18())
