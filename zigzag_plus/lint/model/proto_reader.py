"""Turns a protobuf into the IR with its faults kept, and remembers where each part came from.

`onnx_ir`'s own reader raises on a name that is assigned twice and drops sparse, unnamed and repeated initializers, so
a linter would not see them, and a fixed file would lose them.
"""

import warnings
from collections import ChainMap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import onnx
import onnx_ir as ir

from zigzag_plus.graph.hoisting import UniqueNames
from zigzag_plus.lint.model.walk import FOREIGN_TYPE, UNNAMED

MODEL_FIELDS = ("producer_name", "producer_version", "domain", "model_version", "doc_string")

_UNREADABLE = (ir.serde.SerdeError, ValueError, TypeError, NotImplementedError)
_Names = ChainMap[str, ir.Value]


@dataclass
class Sources:
    """`protos` is by the `id` of a part of the IR, which it keeps alive. A stored tensor has all of its name's protos.

    `infos` has a graph's inputs, outputs and `value_info`, and `stated` what `stated_type` gave as they were read.
    """

    protos: dict[int, tuple[object, Any]] = field(default_factory=dict)
    infos: dict[tuple[ir.Graph, str], list[tuple[onnx.ValueInfoProto, ir.Value | None]]] = field(default_factory=dict)
    stated: dict[ir.Value, tuple[str, str]] = field(default_factory=dict)

    def of(self, part: object) -> Any:
        return self.protos.get(id(part), (None, None))[1]

    def note(self, part: object, proto: object) -> None:
        self.protos[id(part)] = (part, proto)


def stated_type(value: ir.Value) -> tuple[str, str]:
    return repr(value.type), repr(value.shape)


def read_model(proto: onnx.ModelProto, folder: str) -> tuple[ir.Model, Sources]:
    """The IR shares tensors with `proto`. `folder` is where external weights lie, or empty if that is not known."""
    reader = _Reader(folder)
    graph = reader.graph(proto.graph, ChainMap(), ChainMap())
    graph.opset_imports.update(opsets_of(proto))
    model = ir.Model(
        graph,
        ir_version=proto.ir_version,
        functions=[reader.function(function) for function in proto.functions],
        metadata_props=metadata_of(proto),
        **{name: getattr(proto, name) for name in MODEL_FIELDS if proto.HasField(name)},
    )
    reader.sources.note(model, proto)
    return model, reader.sources


def opsets_of(proto: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {entry.domain: entry.version for entry in proto.opset_import}


def metadata_of(proto: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in proto.metadata_props}


class _Reader:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.sources = Sources()

    def graph(self, proto: onnx.GraphProto, earlier: _Names, anywhere: _Names) -> ir.Graph:
        inputs = [ir.Value(name=info.name) for info in proto.input]
        earlier = earlier.new_child({str(value.name): value for value in inputs})
        initializers = self._initializers(proto, earlier.maps[0])
        nodes = self._nodes(proto.node, earlier, anywhere)
        own = earlier.maps[0]
        outputs = [own.setdefault(info.name, ir.Value(name=info.name)) for info in proto.output]
        graph = ir.Graph(inputs, outputs, nodes=[], initializers=initializers, name=proto.name)
        self._state(graph, "output", zip(proto.output, outputs, strict=True))
        self._state(graph, "input", zip(proto.input, inputs, strict=True))
        self._fill(graph, proto, nodes, own)
        return graph

    def function(self, proto: onnx.FunctionProto) -> ir.Function:
        inputs = [ir.Value(name=name) for name in proto.input]
        own = {str(value.name): value for value in inputs}
        nodes = self._nodes(proto.node, ChainMap(own), ChainMap())
        outputs = [own.setdefault(name, ir.Value(name=name)) for name in proto.output]
        graph = ir.Graph(inputs, outputs, nodes=[], opset_imports=opsets_of(proto))
        self._fill(graph, proto, nodes, own)
        attributes = [ir.Attr(name, ir.AttributeType.UNDEFINED, None) for name in proto.attribute]
        attributes += [self._attribute(default, ChainMap(), ChainMap()) for default in proto.attribute_proto]
        return ir.Function(proto.domain, proto.name, proto.overload, graph=graph, attributes=attributes)

    def _fill(self, graph: ir.Graph, proto: Any, nodes: list[ir.Node], own: Any) -> None:
        graph.extend(nodes)
        graph.doc_string = proto.doc_string
        graph.metadata_props.update(metadata_of(proto))
        self.sources.note(graph, proto)
        read = {value.name: value for node in nodes for value in node.inputs if value and value.graph is None}
        self._state(graph, "value_info", ((info, own.get(info.name, read.get(info.name))) for info in proto.value_info))
        for value in graph.initializers.values():
            if value not in self.sources.stated and value.const_value is not None:
                value.type, value.shape = (
                    ir.TensorType(value.const_value.dtype),
                    ir.Shape(value.const_value.shape.numpy()),
                )
                self.sources.stated[value] = stated_type(value)

    def _state(self, graph: ir.Graph, kind: str, infos: Iterable[tuple[onnx.ValueInfoProto, ir.Value | None]]) -> None:
        """What the inputs state wins over the outputs, and both over `value_info`."""
        self.sources.infos[graph, kind] = list(infos)
        for info, value in self.sources.infos[graph, kind]:
            if value is None or (kind == "value_info" and value in self.sources.stated):
                continue
            try:
                value.type = ir.serde.deserialize_type_proto_for_type(info.type)
                value.shape = ir.serde.deserialize_type_proto_for_shape(info.type)
            except _UNREADABLE:
                if info.type.HasField("tensor_type"):
                    value.type = ir.TensorType(ir.DataType.UNDEFINED)
            if value.type is None and info.type.WhichOneof("value") not in (None, "tensor_type"):
                value.meta[FOREIGN_TYPE] = True
            self.sources.stated[value] = stated_type(value)

    def _initializers(self, proto: onnx.GraphProto, own: Any) -> list[ir.Value]:
        stored: list[tuple[str, Any]] = [(tensor.name, tensor) for tensor in proto.initializer]
        stored += [(sparse.values.name, sparse) for sparse in proto.sparse_initializer]
        names = UniqueNames([*own, *(name for name, _ in stored), *(name for n in proto.node for name in n.output)])
        values: dict[str, ir.Value] = {}
        for given, tensor in stored:
            name = given or names.claim("unnamed")
            if name not in values:
                value = values[name] = own.setdefault(name, ir.Value(name=name))
                value.const_value = self._tensor(tensor)
                value.meta[UNNAMED] = not given
                self.sources.note(value.const_value, [])
            self.sources.of(values[name].const_value).append(tensor)
        return list(values.values())

    def _tensor(self, proto: onnx.TensorProto | onnx.SparseTensorProto) -> ir.TensorProtocol:
        """One that is sparse or damaged becomes a tensor without data."""
        dense = proto.values if isinstance(proto, onnx.SparseTensorProto) else proto
        kind = dense.data_type if dense.data_type in onnx.TensorProto.DataType.values() else 0
        if dense is proto and kind and min(proto.dims, default=0) >= 0:
            try:
                with warnings.catch_warnings(action="ignore"):  # of keys in `external_data` that ONNX does not know
                    return ir.serde.deserialize_tensor(dense, self.folder)
            except _UNREADABLE:
                pass
        dims = [max(size, 0) for size in proto.dims]
        return ir.serde.TensorProtoTensor(onnx.TensorProto(name=dense.name, data_type=kind, dims=dims))

    def _nodes(self, protos: Iterable[onnx.NodeProto], earlier: _Names, anywhere: _Names) -> list[ir.Node]:
        """A name means its latest value so far, as in ONNX's checker; failing that, one that comes too late."""
        made = [(proto, [ir.Value(name=name) for name in proto.output]) for proto in protos]
        anywhere = anywhere.new_child({str(v.name): v for _, outputs in reversed(made) for v in outputs if v.name})
        nodes = []
        for proto, outputs in made:
            for name in proto.input:
                if name and name not in earlier and name not in anywhere:
                    anywhere[name] = ir.Value(name=name)
            node = ir.Node(
                proto.domain,
                proto.op_type,
                [(earlier.get(name) or anywhere[name]) if name else None for name in proto.input],
                [self._attribute(attribute, earlier, anywhere) for attribute in proto.attribute],
                overload=proto.overload,
                outputs=outputs,
                name=proto.name,
                doc_string=proto.doc_string,
                metadata_props=metadata_of(proto),
            )
            earlier.update({value.name: value for value in outputs if value.name})
            self.sources.note(node, proto)
            nodes.append(node)
        return nodes

    def _attribute(self, proto: onnx.AttributeProto, earlier: _Names, anywhere: _Names) -> ir.Attr:
        kind = ir.AttributeType(proto.type)
        attribute: ir.Attr
        if proto.ref_attr_name:
            attribute = ir.RefAttr(proto.name, proto.ref_attr_name, kind)
        elif kind == ir.AttributeType.GRAPH:
            attribute = ir.AttrGraph(proto.name, self.graph(proto.g, earlier, anywhere))
        elif kind == ir.AttributeType.GRAPHS:
            attribute = ir.AttrGraphs(proto.name, [self.graph(graph, earlier, anywhere) for graph in proto.graphs])
        elif kind == ir.AttributeType.TENSOR:
            attribute = ir.AttrTensor(proto.name, self._tensor(proto.t))
        elif kind == ir.AttributeType.TENSORS:
            attribute = ir.AttrTensors(proto.name, [self._tensor(tensor) for tensor in proto.tensors])
        else:
            try:
                attribute = ir.serde.deserialize_attribute(proto)
            except _UNREADABLE:
                attribute = ir.Attr(proto.name, kind, None)
        self.sources.note(attribute, proto)
        return attribute
