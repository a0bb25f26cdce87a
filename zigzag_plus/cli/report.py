"""`zigzag-plus report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from zigzag_plus.core.text import printable


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder of `run --out` or `sweep --out`.")],
) -> None:
    """Make report.html, and a run's trace.json, again from the results in a folder. Print the page's path."""
    from zigzag_plus.report.remake import remake_report

    print(printable(str(remake_report(folder))))
