"""The JSON Schema of a result, with the docstrings of its fields as their descriptions."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from zigzag_plus.results.llm import LlmResult
from zigzag_plus.results.result import Result


def result_schema() -> dict[str, Any]:
    """The JSON Schema of `result.json`."""
    schema = Result.model_json_schema(schema_generator=_Described)
    return {"$schema": _Described.schema_dialect, **schema, "title": "zigzag-plus result"}


def llm_schema() -> dict[str, Any]:
    """The JSON Schema of `llm.json`."""
    schema = TypeAdapter(LlmResult).json_schema(schema_generator=_Described)
    return {"$schema": _Described.schema_dialect, **schema, "title": "zigzag-plus llm result"}


class _Described(GenerateJsonSchema):
    """Keeps the fields in their own order. Pydantic's `use_attribute_docstrings` would miss inherited fields."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        return _with_docstrings(super().model_schema(schema), schema["cls"])

    def dataclass_schema(self, schema: Any) -> JsonSchemaValue:
        return _with_docstrings(super().dataclass_schema(schema), schema["cls"])


def _with_docstrings(schema: JsonSchemaValue, cls: type) -> JsonSchemaValue:
    for base in (base for base in reversed(cls.__mro__) if base.__module__.startswith("zigzag_plus.")):
        (definition,) = ast.parse(inspect.getsource(base)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    # The attribute of the key `if` is `if_`.
                    schema["properties"][name.removesuffix("_")]["description"] = text
    return schema | {"description": inspect.cleandoc(cls.__doc__ or "")}
