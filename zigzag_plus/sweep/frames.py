"""A sweep's points or designs as a flat table, with a column for each parameter."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, get_args, get_type_hints

from zigzag_plus.core.errors import Diagnostic
from zigzag_plus.results.base import Record
from zigzag_plus.results.frames import Table, check_table_name, data_frame
from zigzag_plus.results.sweep import BrokenLimit, SweepDesign, SweepPoint, SweptParameter
from zigzag_plus.sweep.values import label_of, number_of

if TYPE_CHECKING:
    import pandas


def sweep_frame(
    table: str, points: Iterable[SweepPoint], designs: Iterable[SweepDesign], parameters: Sequence[SweptParameter]
) -> "pandas.DataFrame":
    """Only the rows of the `table` that is asked for are read."""
    check_table_name(table, ("points", "designs"))
    if table == "points":
        return data_frame(_table(SweepPoint, points, parameters))
    return data_frame(_table(SweepDesign, designs, parameters))


def _table(kind: type[Record], rows: Iterable[Record], parameters: Sequence[SweptParameter]) -> Table:
    """The fields of `kind`, with the parameters in the place of `parameters`. One replaces a field of its name."""
    annotations, swept = get_type_hints(kind), {each.name: _annotation(each) for each in parameters}
    columns: dict[str, Any] = {}
    for name in (field.name for field in fields(kind)):
        if name == "parameters":
            columns |= swept
        elif name not in swept:
            columns[name] = str if _is_list_of_text(annotations[name]) else annotations[name]
    return Table(columns, _flat(rows, columns, parameters))


def _annotation(parameter: SweptParameter) -> Any:
    """Sizes are in bits, as in `points.csv`, so that they sort and plot."""
    if parameter.numbers is not None:
        return int if all(isinstance(number, int) for number in parameter.numbers) else float
    return bool if all(isinstance(value, bool) for value in parameter.values) else str


def _is_list_of_text(annotation: Any) -> bool:
    return get_args(annotation) in ((str, ...), (Diagnostic, ...), (BrokenLimit, ...))


def _name_of(item: str | Diagnostic | BrokenLimit) -> str:
    return item if isinstance(item, str) else item.code if isinstance(item, Diagnostic) else item.limit


def _flat(
    rows: Iterable[Record], columns: dict[str, Any], parameters: Sequence[SweptParameter]
) -> Iterator[dict[str, object]]:
    for row in rows:
        cells = dict(vars(row))
        for name, value in vars(row).items():
            if isinstance(value, tuple | list) and columns.get(name) is str:
                cells[name] = "; ".join(map(_name_of, value))
        for each in parameters:
            value, kind = cells["parameters"][each.name], columns[each.name]
            cells[each.name] = (
                value if kind is bool else label_of(value) if kind is str else number_of(value, each.unit)
            )
        yield cells
