"""Builds the example models. Their weights are declared as external data in a file that does not exist, so a model
has their shapes and takes a few kilobytes.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Attribute = int | float | list[int] | onnx.GraphProto


def tensor(name: str, *shape: int | str, dtype: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, shape)


def save(model: onnx.ModelProto) -> None:
    """Beside this file, under the name of the model's graph."""
    Path(__file__).with_name(f"{model.graph.name}.onnx").write_bytes(model.SerializeToString())


class Network:
    """A node's output has the node's name, unless `outputs` says otherwise."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: dict[str, TensorProto] = {}

    def add(self, operator: str, name: str, *inputs: str, outputs: Sequence[str] = (), **attributes: Attribute) -> str:
        self.nodes.append(helper.make_node(operator, inputs, outputs or [name], name=name, **attributes))
        return self.nodes[-1].output[0]

    def weight(self, name: str, *shape: int) -> str:
        absent = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape, data_location=TensorProto.EXTERNAL)
        absent.external_data.add(key="location", value=f"{self.name}.weights")
        self.initializers[name] = absent
        return name

    def constant(self, value: float | list[int]) -> str:
        """A number or a list of them, which is stored in the model."""
        name = f"constant{value}".replace(" ", "")
        array = np.array(value, np.float32 if isinstance(value, float) else np.int64)
        self.initializers[name] = numpy_helper.from_array(array, name)
        return name

    def conv(
        self, name: str, source: str, channels: int, filters: int, kernel: int, stride: int = 1, groups: int = 1
    ) -> str:
        """With its batch norm folded in, as exporters do for inference."""
        weight = self.weight(f"{name}.weight", filters, channels // groups, kernel, kernel)
        bias = self.weight(f"{name}.bias", filters)
        geometry: Mapping[str, Attribute] = {
            "kernel_shape": [kernel] * 2,
            "strides": [stride] * 2,
            "pads": [kernel // 2] * 4,
            **({"group": groups} if groups > 1 else {}),
        }
        return self.add("Conv", name, source, weight, bias, **geometry)

    def gemm(self, name: str, source: str, features: int, columns: int) -> str:
        weight, bias = self.weight(f"{name}.weight", columns, features), self.weight(f"{name}.bias", columns)
        return self.add("Gemm", name, source, weight, bias, transB=1)

    def matmul(self, name: str, source: str, features: int, columns: int) -> str:
        return self.add("MatMul", name, source, self.weight(f"{name}.weight", features, columns))

    @contextmanager
    def subgraph(self) -> Iterator[list[onnx.NodeProto]]:
        """Collects the nodes added meanwhile, and keeps them out of the graph around them."""
        outer, self.nodes = self.nodes, []
        yield self.nodes
        self.nodes = outer

    def model(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto], opset: int = 21
    ) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, self.name, inputs, outputs, list(self.initializers.values()))
        opsets = [helper.make_opsetid("", opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets))
