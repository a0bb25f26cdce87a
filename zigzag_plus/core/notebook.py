"""The HTML in which a notebook shows an object. It has no scripts, and takes its colours from the notebook's theme."""

from collections.abc import Collection, Iterable, Sequence
from html import escape

from zigzag_plus.core.text import printable

_LONGEST_TEXT = 400
_TEXT_STYLE = "padding:.2em .6em;text-align:left"
_FIGURE_STYLE = "padding:.2em .6em;text-align:right;white-space:nowrap"
# Without these classes, Jupyter sets the text between two dollar signs as a formula.
_NO_FORMULAS = "tex2jax_ignore mathjax_ignore"


def card(title: str, parts: Iterable[str]) -> str:
    """`parts` are from `paragraph` and `table`, which escape their text."""
    return f'<div class="{_NO_FORMULAS}" style="overflow-x:auto"><p><b>{_text(title)}</b></p>{"".join(parts)}</div>'


def paragraph(text: str) -> str:
    return f"<p>{_text(text)}</p>"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], left: Collection[int] = (0,)) -> str:
    """The columns at the positions `left` hold text, and the others figures."""

    def line(tag: str, cells: Sequence[str]) -> str:
        styles = (_TEXT_STYLE if at in left else _FIGURE_STYLE for at in range(len(cells)))
        tags = (f'<{tag} style="{style}">{_text(cell)}</{tag}>' for cell, style in zip(cells, styles, strict=True))
        return f"<tr>{''.join(tags)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f'<table style="margin:0 0 1em"><thead>{line("th", headings)}</thead><tbody>{body}</tbody></table>'


def _text(text: str) -> str:
    """A long text loses its middle, as names tend to differ at their ends."""
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2]}…{text[-_LONGEST_TEXT // 2 :]}"
    return escape(printable(text))
