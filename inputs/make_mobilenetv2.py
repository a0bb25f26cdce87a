"""Writes mobilenetv2.onnx beside this file: MobileNetV2 (Sandler et al., 2018) at 224x224, without its weights."""

import onnx
from layers import conv, gemm, save
from onnx import TensorProto

from zigzag_plus.graph import GraphBuilder

# Expansion, filters, number of blocks, and the stride of the first of them.
_STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))


def _relu6(g: GraphBuilder, source: str) -> str:
    return g.op.Clip(source, 0, 6, name=f"{source}.relu6")


def _block(g: GraphBuilder, name: str, source: str, expansion: int, filters: int, stride: int) -> str:
    value, channels = source, g.shape(source)[1]
    wide = expansion * channels
    if wide != channels:
        value = _relu6(g, conv(g, f"{name}.expand", value, wide, 1))
    value = _relu6(g, conv(g, f"{name}.depthwise", value, wide, 3, stride, groups=wide))
    value = conv(g, f"{name}.project", value, filters, 1)
    return g.op.Add(value, source, name=f"{name}.add") if stride == 1 and channels == filters else value


def make_mobilenetv2() -> onnx.ModelProto:
    g = GraphBuilder(21, name="mobilenetv2")
    image = g.inp("image", TensorProto.FLOAT, ["batch", 3, 224, 224])
    value = _relu6(g, conv(g, "stem", image, 32, 3, 2))
    for stage, (expansion, filters, blocks, stride) in enumerate(_STAGES, start=1):
        for block in range(blocks):
            value = _block(g, f"stage{stage}.{block}", value, expansion, filters, 1 if block else stride)
    value = _relu6(g, conv(g, "head", value, 1280, 1))
    value = g.op.Flatten(g.op.GlobalAveragePool(value, name="avgpool"), name="flatten")
    g.out(gemm(g, "fc", value, 1000))
    return g.to_onnx(shapes=False)


if __name__ == "__main__":
    save(make_mobilenetv2())
