"""Figures and users' names as text, alone and in tables."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from zigzag_plus.core.text import format_bits, printable

OBJECTIVE_NAMES = {"edp": "energy-delay product", "energy": "energy", "latency": "latency"}
GUTTER = "  "


class Cell(NamedTuple):
    """A table's cell. One with a `value` is a figure, and sorts by it. `bar` is the share of the cell to shade."""

    text: str
    value: float | None = None
    bar: float | None = None


def padded(cell: str, width: int, *, is_left: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return cell + padding if is_left else padding + cell


def aligned(table: Iterable[Sequence[str]], left_columns: int = 0) -> Iterator[str]:
    """The lines of a table whose first row has the headings. A column with only a heading is left out."""
    columns = [[printable(cell) for cell in column] for column in zip(*table, strict=True) if any(column[1:])]
    widths = [max(map(cell_len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        yield GUTTER.join(padded(cell, widths[at], is_left=at < left_columns) for at, cell in enumerate(row)).rstrip()


def csv_line(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(_csv_cell, cells))
    return line.getvalue()


def _csv_cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless a quote comes first."""
    if not isinstance(value, str):
        return str(value).lower() if isinstance(value, bool) else value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def cycles(value: float) -> str:
    return f"{value:,.0f}"


def percent(share: float) -> str:
    """A share in percent. Only none is 0%, and only all is 100%."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def gap(value: float) -> str:
    """A gap in percent. Only a proved optimum is 0."""
    if value <= 0:
        return "0"
    return "<0.01%" if value < 1e-4 else f"{value:.2%}"


def share(part: float, whole: float) -> str:
    """Sums taken in another order differ in their last digits, which must not make all into `>99%`."""
    return percent(round(part / whole, 12) if whole else 0)


def size(count_bytes: float) -> str:
    return format_bits(8 * count_bytes)


def number(value: float) -> str:
    """Three significant digits, and no exponent for a large value."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def resource(name: str) -> str:
    """A bottleneck as it reads in a sentence."""
    return {"array": "the array", "vector_unit": "the vector unit"}.get(name, name)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
