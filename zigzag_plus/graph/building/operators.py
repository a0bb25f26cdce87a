"""The proxy behind `GraphBuilder.op`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import onnx

from zigzag_plus.graph.building import schemas

if TYPE_CHECKING:
    from zigzag_plus.graph.building.builder import GraphBuilder

Outputs = str | Sequence[str | None] | int | None


class Operator(Protocol):
    def __call__(
        self,
        /,
        *inputs: object,
        outputs: Outputs = None,
        domain: str = "",
        name: str | None = None,
        **attributes: object,
    ) -> Any: ...


class Operators:
    """Has each operator as a method. Whether it exists is known only at the call, which names the domain."""

    def __init__(self, builder: "GraphBuilder") -> None:
        self._builder = builder

    def __getattr__(self, op_type: str) -> Operator:
        if op_type.startswith("_"):
            raise AttributeError(op_type)

        def add(
            *inputs: object, outputs: Outputs = None, domain: str = "", name: str | None = None, **attributes: object
        ) -> Any:
            return self._builder.make_node(op_type, inputs, outputs, domain=domain, name=name, attributes=attributes)

        return add

    def __dir__(self) -> list[str]:
        return [name for name in schemas.operators("") if onnx.defs.has(name, self._builder.opsets[""])]
