"""Applies ONNX's own shape rule to one node."""

from collections.abc import Mapping

import onnx
import onnx_ir as ir

from zigzag_plus.graph.constants import Array
from zigzag_plus.graph.nodes import is_standard

# Before this opset, ONNX's rule for `ceil_mode` counts a last window that starts in the padding; runtimes drop it.
_POOLING_FIXED_IN = 22
_POOLING = ("AveragePool", "LpPool", "MaxPool")


class ShapeError(Exception):
    """Why a node's outputs have no known shape."""


def find_schema(node: ir.Node, opsets: Mapping[str, int]) -> onnx.defs.OpSchema | None:
    domain = "" if is_standard(node) else node.domain
    version = opsets.get(domain, 0)
    if not domain and node.op_type in _POOLING:
        version = max(version, _POOLING_FIXED_IN)
    try:
        return onnx.defs.get_schema(node.op_type, version, domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


def standalone_proto(node: ir.Node, schema: onnx.defs.OpSchema) -> onnx.NodeProto:
    """The node with values named by position, and without attributes that ONNX rejects, such as `weight_size`."""
    known = schema.attributes
    return onnx.NodeProto(
        op_type=node.op_type,
        domain=schema.domain,
        input=["" if value is None else f"input{position}" for position, value in enumerate(node.inputs)],
        output=[f"output{position}" if value.name != "" else "" for position, value in enumerate(node.outputs)],
        attribute=[ir.serde.serialize_attribute(item) for name, item in node.attributes.items() if name in known],
    )


def output_types(
    proto: onnx.NodeProto,
    schema: onnx.defs.OpSchema,
    inputs: Mapping[str, ir.Value],
    constants: Mapping[str, Array],
    opsets: Mapping[str, int],
) -> dict[str, onnx.TypeProto]:
    """The types by output name. Raises `ShapeError` if ONNX finds the node invalid."""
    imports = [onnx.helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    try:
        infos = [ir.serde.serialize_value(value, name=name) for name, value in inputs.items()]
        data = {name: onnx.numpy_helper.from_array(array, name) for name, array in constants.items()}
        if schema.has_type_and_shape_inference_function:
            types = {info.name: info.type for info in infos}
            return onnx.shape_inference.infer_node_outputs(schema, proto, types, data, opset_imports=imports)
        # An operator that is defined by a function body is only inferred as part of a model.
        graph = onnx.helper.make_graph([proto], "node", infos, [], list(data.values()))
        model = onnx.shape_inference.infer_shapes(onnx.helper.make_model(graph, opset_imports=imports))
        return {info.name: info.type for info in model.graph.value_info}
    except (
        onnx.shape_inference.InferenceError,
        onnx.checker.ValidationError,
        ValueError,
        RuntimeError,
        IndexError,
    ) as error:
        raise ShapeError(str(error).strip().partition("\n")[0][:200].rstrip(".")) from None
