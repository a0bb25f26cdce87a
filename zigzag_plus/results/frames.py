"""Tables as pandas DataFrames. pandas is optional, so it is imported only when one is asked for."""

from collections.abc import Iterable, Mapping
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.text import suggest

if TYPE_CHECKING:
    import pandas


class Table(NamedTuple):
    """Each column's name with the annotation of its values, and rows that may lack some of them."""

    columns: Mapping[str, Any]
    rows: Iterable[Mapping[str, object]]


def check_table_name(name: object, known: Iterable[str]) -> None:
    if name not in (known := list(known)):
        raise ZigzagPlusError(f"to_pandas: there is no table {name!r}. {suggest(str(name), known)}")


def data_frame(table: Table) -> "pandas.DataFrame":
    """A column's dtype follows from its annotation, so it is the same in an empty table and in one with gaps."""
    try:
        import pandas
    except ImportError as error:
        raise ZigzagPlusError(
            f"to_pandas needs pandas, which cannot be imported ({error}). Install it with `pip install pandas`, or "
            "with the extra `pandas` of zigzag-plus."
        ) from None
    values: dict[str, list[Any]] = {name: [] for name in table.columns}
    for row in table.rows:
        for name, column in values.items():
            column.append(row.get(name))
    return pandas.DataFrame(
        {name: pandas.Series(column, dtype=_dtype(table.columns[name], column)) for name, column in values.items()}
    )


def _dtype(annotation: Any, column: list[Any]) -> str:
    kinds = _kinds(annotation)
    has_gaps, kinds = NoneType in kinds, kinds - {NoneType}
    if kinds == {bool}:
        return "boolean" if has_gaps else "bool"
    if kinds == {int} and all(abs(value or 0) < 2**63 for value in column):
        return "Int64" if has_gaps else "int64"
    if kinds <= {int, float}:
        return "float64"
    return "string" if kinds == {str} else "object"


def _kinds(annotation: Any) -> set[Any]:
    """The types that an annotation allows."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _kinds(arguments[0])
    if origin is Literal:
        return set(map(type, arguments))
    if origin in (Union, UnionType):
        return set().union(*map(_kinds, arguments))
    return {origin or annotation}
