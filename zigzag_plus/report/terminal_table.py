"""A table that folds its names to fit a terminal, and never cuts a figure."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from zigzag_plus.report.tables import TEXT_COLUMNS

_NARROWEST_NAME = 12
_READABLE_NAME = 20
_GUTTER = "  "


def print_table(rows: Sequence[Mapping[str, str]], names: str, console: Console) -> None:
    """Each row has its cells by heading. `names` heads the column that may fold."""
    headings = list(rows[0])
    columns = {heading: [heading, *(row[heading] for row in rows)] for heading in headings}
    widths = {heading: max(map(cell_len, cells)) for heading, cells in columns.items()}

    def room_for_names() -> int:
        return console.width - sum(width + len(_GUTTER) for heading, width in widths.items() if heading != names)

    # Only names and ports give way, by folding. In a pipe nothing does, so that each layer stays one line.
    if console.is_terminal:
        if "Bottleneck" in widths and room_for_names() < min(widths[names], _READABLE_NAME):
            parts = (part for cell in columns["Bottleneck"] for part in _parts(cell))
            widths["Bottleneck"] = max(cell_len(part) + part.startswith(".") for part in parts)
        widths[names] = min(widths[names], max(_NARROWEST_NAME, room_for_names()))
    rule = "-" * (sum(widths.values()) + len(_GUTTER) * (len(widths) - 1))
    console.print(Text("\n".join((*_row_lines(headings, widths), rule)), "bold"), soft_wrap=True)
    lines = (line for row in rows for line in _row_lines(list(row.values()), widths))
    console.print(Text("\n".join(lines)), soft_wrap=True)


def _row_lines(row: Sequence[str], widths: dict[str, int]) -> Iterator[str]:
    folded = (_folded(cell, width) for cell, width in zip(row, widths.values(), strict=True))
    for cells in zip_longest(*folded, fillvalue=""):
        padded = []
        for cell, (heading, width) in zip(cells, widths.items(), strict=True):
            padding = " " * (width - cell_len(cell))
            padded.append(cell + padding if heading in TEXT_COLUMNS else padding + cell)
        yield _GUTTER.join(padded).rstrip()


def _parts(name: str) -> list[str]:
    return re.split(r"(?=[/.])", name)


def _folded(name: str, width: int) -> list[str]:
    """Broken between the parts of a path such as `/encoder/layer.0/MatMul`, with the later lines indented."""
    lines = [""]
    for part in _parts(name):
        if lines[-1].strip() and cell_len(lines[-1] + part) > width:
            lines.append(" ")
        lines[-1] += part
    return [piece for line in lines for piece in chop_cells(line, width)]
