"""Infers the shapes of a bound model in one forward pass that also evaluates small constants.

Shapes stored in the file go stale when a model is resized, so they are replaced. One is kept only where nothing can
be inferred, and while nothing speaks against the file.
"""

from math import prod

import numpy as np
import onnx_ir as ir

from zigzag_plus.core.diagnostics import Diagnostic
from zigzag_plus.graph import constants
from zigzag_plus.graph.binding import Binding
from zigzag_plus.graph.constants import Array
from zigzag_plus.graph.node_rules import ShapeError, find_schema, output_types, standalone_proto
from zigzag_plus.graph.nodes import is_standard, node_names, static_shape, subgraphs

_CAUSE = "zigzag_plus.unknown_shape_cause"
_VALUE = "zigzag_plus.known_value"
_TRIPS = "zigzag_plus.trip_count"


def infer_shapes(model: ir.Model, binding: Binding, label: str) -> list[Diagnostic]:
    """Set the shape of every value, in place. Where a node fails, what does not depend on it is still inferred."""
    inference = _Inference(model, binding)
    inference.values |= {
        value: binding.values[value.name] for value in model.graph.inputs if value.name in binding.values
    }
    inference.visit(model.graph)
    for value, array in inference.values.items():
        value.meta[_VALUE] = array
    if not inference.taken_from_file:
        return []
    names = ", ".join(f"`{name}`" for name in inference.taken_from_file[:3])
    more = f" and {len(inference.taken_from_file) - 3} more" if len(inference.taken_from_file) > 3 else ""
    message = f"the output shapes of {names}{more} cannot be inferred, and are taken as the file states them."
    return [Diagnostic("SHAPE001", "info", label, message)]


def why_unknown(value: ir.Value) -> str:
    """The first cause, however many nodes earlier, of this value's unknown shape."""
    return str(value.meta.get(_CAUSE, f"the model gives no shape for `{value.name}`"))


def known_value(value: ir.Value) -> Array | None:
    """The content of a small tensor, if inference found it."""
    return value.meta.get(_VALUE)


def trip_count(node: ir.Node) -> int | None:
    """How often a `Loop` or `Scan` runs its body, if inference found it."""
    return node.meta.get(_TRIPS)


class _Inference:
    def __init__(self, model: ir.Model, binding: Binding) -> None:
        self.opsets = {"" if name == "ai.onnx" else name: version for name, version in model.opset_imports.items()}
        self.binding = binding
        self.names: dict[ir.Node, str] = {}
        self.values: dict[ir.Value, Array] = {}
        self.absent: set[ir.Value] = set()
        self.file_is_stale = False
        self.taken_from_file: list[str] = []

    def visit(self, graph: ir.Graph) -> None:
        self.names |= node_names(graph)
        for value in graph.initializers.values():
            if value.const_value is not None:
                self._set_tensor(value, value.const_value)
        for node in graph:
            stored = [(value.type, value.shape) for value in node.outputs]
            for value in node.outputs:
                value.shape = None
            cause = "has a size that depends on the data, or on a constant that is absent"
            try:
                self._infer(node)
            except ShapeError as error:
                cause = str(error)
            for value, (stored_type, stored_shape) in zip(node.outputs, stored, strict=True):
                value.type = value.type or stored_type
                self._compare_with_file(node, value, stored_shape)
                if static_shape(value) is None:
                    value.meta[_CAUSE] = self._first_cause(node, cause)

    def _first_cause(self, node: ir.Node, own: str) -> str:
        for value in node.inputs:
            if value is not None and static_shape(value) is None:
                return why_unknown(value)
        return f"node `{self.names[node]}` ({node.op_type}) {own}"

    def _set_tensor(self, value: ir.Value, tensor: ir.TensorProtocol) -> None:
        value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
        if (array := constants.read_small(tensor)) is not None:
            self.values[value] = array
        elif constants.is_small(static_shape(value)):
            self.absent.add(value)

    def _infer(self, node: ir.Node) -> None:
        operator = node.op_type if is_standard(node) else None
        if operator == "Constant" and node.outputs and (tensor := constants.tensor_of_constant(node)) is not None:
            self._set_tensor(node.outputs[0], tensor)
        elif operator == "If":
            self._infer_if(node)
        elif any(subgraphs(node)):
            raise ShapeError("has a body, whose shapes are not inferred")
        else:
            self._apply_rule(node)
            if operator == "Reshape":
                _check_reshape(node)

    def _apply_rule(self, node: ir.Node) -> None:
        schema = find_schema(node, self.opsets)
        if schema is None:
            raise ShapeError("has no shape rule in ONNX")
        proto = standalone_proto(node, schema)
        inputs = {name: value for name, value in zip(proto.input, node.inputs, strict=True) if value is not None}
        known = {name: self.values[value] for name, value in inputs.items() if value in self.values}
        try:
            types = output_types(proto, schema, inputs, known, self.opsets)
        except ShapeError as error:
            raise ShapeError(f"is invalid at these sizes: {error}") from None
        for name, value in zip(proto.output, node.outputs, strict=True):
            if name in types:
                value.type = ir.serde.deserialize_type_proto_for_type(types[name])
                if isinstance(value.type, ir.TensorType):
                    value.shape = ir.serde.deserialize_type_proto_for_shape(types[name])
        if not is_standard(node) or self._read_off(node) or len(known) < len(inputs):
            return
        # NonZero's size is only known from its value, which is bounded by its small input.
        if node.op_type == "NonZero" or all(constants.is_small(static_shape(value)) for value in node.outputs):
            for value, array in zip(
                node.outputs, constants.evaluate(proto, known, self.opsets[""]) or (), strict=False
            ):
                if value.dtype is not None and static_shape(value) in (None, array.shape):
                    self.values[value], value.shape = array.astype(value.dtype.numpy()), ir.Shape(array.shape)

    def _read_off(self, node: ir.Node) -> bool:
        """Find the value of a node that needs no evaluator."""
        source = node.inputs[0] if node.inputs else None
        if node.op_type == "Identity" and source in self.values:
            self.values[node.outputs[0]] = self.values[source]
        elif node.op_type == "Size" and (shape := static_shape(source)) is not None and prod(shape) < 2**63:
            self.values[node.outputs[0]] = np.array(prod(shape), np.int64)
        elif node.op_type == "Shape" and (shape := static_shape(source)) is not None:
            start, end = node.attributes.get_int("start"), node.attributes.get_int("end")
            self.values[node.outputs[0]] = np.array(shape[start:end], np.int64)
        else:
            return False
        return True

    def _infer_if(self, node: ir.Node) -> None:
        names = ["then_branch", "else_branch"]
        condition = node.inputs[0] if node.inputs else None
        if condition in self.values and self.values[condition].size == 1:
            names = names[:1] if self.values[condition].item() else names[1:]
        arms = [
            item.value for name in names if (item := node.attributes.get(name)) and isinstance(item.value, ir.Graph)
        ]
        if len(arms) < len(names) or any(len(arm.outputs) != len(node.outputs) for arm in arms):
            raise ShapeError("is invalid: it needs two arms, each with as many outputs as it has")
        for arm in arms:
            self.visit(arm)
        for value, *results in zip(node.outputs, *(arm.outputs for arm in arms), strict=True):
            value.type = results[0].type
            if len({static_shape(result) for result in results}) == 1 and results[0].shape is not None:
                value.shape = results[0].shape.copy()
            if len(results) == 1 and results[0] in self.values:
                self.values[value] = self.values[results[0]]

    def _compare_with_file(self, node: ir.Node, value: ir.Value, stored: ir.Shape | None) -> None:
        if stored is None:
            return
        sizes = [dim if isinstance(dim, int) else self.binding.sizes.get(dim.value or "") for dim in stored]
        if (inferred := static_shape(value)) is not None:
            agrees = len(sizes) == len(inferred) and all(a in (None, b) for a, b in zip(sizes, inferred, strict=True))
            self.file_is_stale |= not agrees
            return
        follows_binding = not self.binding.resized or not stored.is_static()
        if None not in sizes and follows_binding and not self.file_is_stale and self._only_the_file_knows(node):
            value.shape = ir.Shape(sizes)
            if self.names[node] not in self.taken_from_file[-1:]:
                self.taken_from_file.append(self.names[node])

    def _only_the_file_knows(self, node: ir.Node) -> bool:
        """False for a size that depends on the data, where the file has at best that of one traced run."""
        if any(value is not None and static_shape(value) is None for value in node.inputs):
            return False
        # An absent bias or scale says nothing of shapes; an absent list of integers does.
        needs_absent = any(value in self.absent and value.dtype == ir.DataType.INT64 for value in node.inputs if value)
        return needs_absent or find_schema(node, self.opsets) is None


def _check_reshape(node: ir.Node) -> None:
    """ONNX's rule trusts a fixed target shape, which would undo a new batch size without a word."""
    before, after = static_shape(node.inputs[0]), static_shape(node.outputs[0])
    if before is not None and after is not None and prod(before) != prod(after):
        node.outputs[0].shape = None
        raise ShapeError(f"is invalid at these sizes: it reshapes {list(before)} to {list(after)}")
