"""`zigzag-plus upgrade`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from zigzag_plus.cli.messages import tell_findings
from zigzag_plus.core.errors import ZigzagPlusError
from zigzag_plus.core.examples import bundled, resolve


def upgrade(
    old: Annotated[str, Argument(metavar="OLD.yaml", help="An accelerator or mapping file of any generation.")],
) -> None:
    """Print an accelerator or mapping file in the current form. The file itself is not changed."""
    # Imported here, so that --help and wrong usage answer at once.
    from zigzag_plus.core.yaml_text import yaml_text
    from zigzag_plus.hardware.current_form import current_accelerator
    from zigzag_plus.mapping.current_form import current_mapping

    path = resolve(old, "mappings" if old in bundled("mappings") else "hardware")
    data, findings = current_mapping(path) if _is_mapping(path) else current_accelerator(path)
    tell_findings(findings)
    sys.stdout.write(yaml_text(data))
    # A closed pipe must show here, where Typer handles it, and not as Python exits.
    sys.stdout.flush()


def _is_mapping(path: Path) -> bool:
    from zigzag_plus.core.document import Document
    from zigzag_plus.core.file_kinds import is_accelerator, is_workload
    from zigzag_plus.mapping.schema import EntrySection

    data = Document.open(path, "hardware", "accelerator").data
    if isinstance(data, dict):
        keys = {key.lower() for key in data}
        return not is_accelerator(data) and bool(
            keys & {"layers", *EntrySection.model_fields} - {"name", "operand_precision"}
        )
    if is_workload(data):
        raise ZigzagPlusError(f"{path}: this is a workload, which needs no upgrade. Give it to `run` as it is.")
    return isinstance(data, list)
