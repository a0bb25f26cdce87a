"""What a sweep needs of a model: the names of its dimensions, and a form that can go to another process."""

from contextlib import suppress
from dataclasses import dataclass

import onnx
import onnx_ir as ir

from zigzag_plus.graph.loading import quiet_ir
from zigzag_plus.graph.nodes import fed_inputs


@dataclass(frozen=True)
class PortableModel:
    """`pickle` overflows the stack on an `ir.Model`. Shapes and attributes survive this form; `meta` does not."""

    content: bytes

    @classmethod
    def of(cls, model: object) -> "PortableModel | None":
        if not isinstance(model, ir.Model):
            return None
        with quiet_ir():
            return cls(ir.serde.serialize_model(model).SerializeToString(deterministic=True))

    def open(self) -> ir.Model:
        with quiet_ir():
            return ir.serde.deserialize_model(onnx.ModelProto.FromString(self.content))


def bindable_names(model: ir.Model) -> dict[str, list[str]]:
    """By argument of `run`, the names that it may bind in this model."""
    dims: list[str] = []
    for value in fed_inputs(model.graph):
        for dim in value.shape or ():
            if isinstance(dim, ir.SymbolicDim) and dim.value:
                dims.append(dim.value)
                with suppress(ValueError, TypeError):  # a name need not be an expression
                    dims += [] if dim.value.isidentifier() else sorted(dim.free_symbols())
    return {
        "dims": list(dict.fromkeys(dims)),
        "input_shapes": [str(value.name) for value in fed_inputs(model.graph)],
        "input_values": [str(value.name) for value in model.graph.inputs],
    }
