"""A template, its figures and plotly.js as one page that needs no other file."""

import json
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.text import printable
from zigzag_plus.report.charts.figure import Figure


class Cell(NamedTuple):
    """A cell with a `value` is a figure, and sorts by it. `bar` is the share of the cell to shade."""

    text: str
    value: float | None = None
    bar: float | None = None


class Row(NamedTuple):
    """A mark whose `customdata` is `key` leads to this row."""

    cells: Mapping[str, Cell]
    key: int | None = None
    marked: bool = False


class Card(NamedTuple):
    title: str
    figure: str
    remark: str = ""
    facts: tuple[tuple[str, str], ...] = ()


def render(template: str, figures: Sequence[Figure], hovers: Mapping[int, str], **values: object) -> str:
    """`hovers` has the hover text of marks that bring none, by their `customdata`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("zigzag_plus.report"),
        autoescape=True,
        extensions=["jinja2.ext.loopcontrols"],
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    plots = {"figures": {each.name: list(each.views.values()) for each in figures}, "hovers": hovers}
    # With no `<` in it, no name can end the script or open a comment.
    data = json.dumps(plots, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return environment.get_template(template).render(
        figures={each.name: each for each in figures}, data=Markup(data), plotly=Markup(_plotly_js()), **values
    )


def _plotly_js() -> str:
    """Read from the package's folder, without the time that importing it takes."""
    package = find_spec("plotly")
    path = Path(package.origin).parent / "package_data" / "plotly.min.js" if package and package.origin else None
    if path is None or not path.is_file():
        raise ZigzagPlusError("report.html needs plotly, which is not installed whole. Run `pip install plotly`.")
    return re.sub("</(?=script)", r"<\\/", path.read_text(encoding="utf-8"), flags=re.IGNORECASE)
