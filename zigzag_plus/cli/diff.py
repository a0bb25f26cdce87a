"""`zigzag-plus diff`."""

import json
import sys
from typing import Annotated

from typer import Argument, Option


def diff(
    before: Annotated[str, Argument(metavar="BEFORE", help="The folder of `run --out`, or its result.json.")],
    after: Annotated[str, Argument(metavar="AFTER", help="The same of the run to compare it with.")],
    *,
    show_all_layers: Annotated[
        bool, Option("--show-all-layers", help="List every layer and part that changes, with no block folded.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON document in place of the tables.")] = False,
) -> None:
    """Compare two runs. Say which inputs differ, and which layers, memories and causes account for the change."""
    from zigzag_plus.comparison import runs
    from zigzag_plus.comparison.display import print_comparison
    from zigzag_plus.report.terminal import Printer

    found = runs.diff(before, after)
    if as_json:
        print(json.dumps(found.to_dict(), indent=2))
    else:
        print_comparison(found, Printer(sys.stdout), show_all=show_all_layers)
