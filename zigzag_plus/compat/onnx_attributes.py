"""ZigZag's functions for the attributes of a `NodeProto`."""

from collections.abc import Iterable

from onnx import AttributeProto, NodeProto, numpy_helper

from zigzag_plus.compat.errors import BadValueError, UnsupportedError
from zigzag_plus.graph.building.attributes import attribute_as_given
from zigzag_plus.graph.building.mistakes import MistakeError


def add_attribute(node: NodeProto, name: str, value: object) -> None:
    """An attribute of that name is replaced, as ONNX allows only one."""
    if not isinstance(node, NodeProto):
        raise BadValueError(f"a {type(node).__name__} cannot take the attribute `{name}`. Give a NodeProto.")
    try:
        attribute = attribute_as_given(name, value)
    except MistakeError as mistake:
        raise BadValueError(f"node `{node.name}` ({node.op_type}): {mistake}") from None
    for position in reversed(range(len(node.attribute))):
        if node.attribute[position].name == name:
            del node.attribute[position]
    node.attribute.append(attribute)


def get_attribute_ints_with_name(
    name: str, attrs: Iterable[AttributeProto], default: list[int] | int | None = None
) -> list[int] | int:
    """The integer, integers or tensor of that name among `attrs`; else `default`, which must then be given."""
    attributes = list(attrs)
    found = next((attribute for attribute in attributes if attribute.name == name), None)
    if found is None:
        if default is None:
            names = ", ".join(attribute.name for attribute in attributes) or "none"
            raise BadValueError(f"there is no attribute `{name}`; the node has {names}. Give a default.")
        return default
    if found.type == AttributeProto.INT:
        return found.i
    if found.type == AttributeProto.INTS:
        return list(found.ints)
    if found.type == AttributeProto.TENSOR:
        content: list[int] | int = numpy_helper.to_array(found.t).tolist()
        return content
    kind = AttributeProto.AttributeType.Name(found.type)
    raise UnsupportedError(f"the attribute `{name}` is of type {kind}. Read it with onnx.helper.get_attribute_value.")
