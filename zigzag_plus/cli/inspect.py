"""`zigzag-plus inspect`."""

import json
import sys
from typing import Annotated

from typer import Option

from zigzag_plus.cli import binding_options as binding
from zigzag_plus.cli.messages import tell_findings
from zigzag_plus.core.diagnostics import Diagnostic


def inspect(
    *,
    model: Annotated[
        str, Option("--model", metavar="M", help="An ONNX file, a workload YAML, or an example such as resnet18.")
    ],
    dims: binding.Dims = None,
    input_shapes: binding.InputShapes = None,
    input_values: binding.InputValues = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON document in place of the lines.")] = False,
) -> None:
    """Print each node with its shapes, MACs and weights; what is not bound stays symbolic."""
    sizes, shapes = binding.parse_dims(dims), binding.parse_input_shapes(input_shapes)
    values = binding.parse_input_values(input_values)
    # Imported here, so that --help and wrong usage answer at once.
    from zigzag_plus.pipeline.inspection import inspect_model
    from zigzag_plus.report.inspection import inspection_lines

    inspection = inspect_model(model, sizes, shapes, values)
    tell_findings(Diagnostic(**finding) for finding in inspection["diagnostics"])
    print(json.dumps(inspection, indent=2) if as_json else "\n".join(inspection_lines(inspection)))
    # A closed pipe must show here, where Typer handles it, and not as Python exits.
    sys.stdout.flush()
