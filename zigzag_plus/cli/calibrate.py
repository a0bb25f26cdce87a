"""`zigzag-plus calibrate`."""

import json
import sys
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from zigzag_plus.cli.messages import tell, tell_findings
from zigzag_plus.core.diagnostics import Diagnostic


class _Objective(StrEnum):
    EDP = auto()
    ENERGY = auto()
    LATENCY = auto()


def calibrate(
    measurements: Annotated[
        Path, Argument(metavar="MEASUREMENTS", help="A YAML or JSON Lines file of layers with their measured cycles.")
    ],
    *,
    accelerator: Annotated[
        str, Option("--accelerator", metavar="A", help="The accelerator YAML that was measured, or an example.")
    ],
    fit: Annotated[
        list[str] | None, Option("--fit", metavar="KEY", help="Fit only this key, such as setup_cycles. Repeatable.")
    ] = None,
    afresh: Annotated[bool, Option("--afresh", help="Ignore the values that the file has for these keys.")] = False,
    objective: Annotated[
        _Objective, Option("--objective", help="What the search minimises, where a mapping is left open.")
    ] = _Objective.EDP,
    jobs: Annotated[int | None, Option("--jobs", metavar="N", min=1, max=2**16, help="Threads for the search.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON document, with the accelerator in it.")] = False,
) -> None:
    """Fit an accelerator's timing keys to measured layers, and print its file. The errors go to standard error."""
    # Imported here, so that --help and wrong usage answer at once.
    from zigzag_plus.calibration import calibration
    from zigzag_plus.report.calibration import calibrated_file, calibration_lines

    document = calibration.calibrate(
        measurements,
        accelerator,
        fit=fit or (),
        afresh=afresh,
        objective=objective.value,
        jobs=jobs,
        on_compile=lambda: tell("note", "compiling the search for this machine, on the first run only."),
    )
    if not as_json:
        print("\n".join(calibration_lines(document)), file=sys.stderr)
    tell_findings(Diagnostic(**finding) for finding in document["diagnostics"])
    sys.stdout.write(json.dumps(document, indent=2) + "\n" if as_json else calibrated_file(document))
    # A closed pipe must show here, where Typer handles it, and not as Python exits.
    sys.stdout.flush()
