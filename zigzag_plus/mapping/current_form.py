"""A mapping file of any generation, as the data of the current one."""

from typing import Any

from zigzag_plus.core.diagnostics import Diagnostic
from zigzag_plus.core.document import Document
from zigzag_plus.core.yaml_text import with_pairs_as_text
from zigzag_plus.mapping.entries import read_entries
from zigzag_plus.mapping.schema import EntrySection


def current_mapping(source: object) -> tuple[list[dict[str, Any]], list[Diagnostic]]:
    """Plain entries with the same effect, and the source's warnings. Checks that need an accelerator are not made."""
    document = Document.open(source, "mappings", "mapping")
    entries = [_plain(section) for section in read_entries(document).values()]
    return entries, document.finish()


def _plain(section: EntrySection) -> dict[str, Any]:
    entry: dict[str, Any] = with_pairs_as_text(section.model_dump(exclude_none=True))
    if section.temporal_ordering:
        entry["temporal_ordering"] = [[each.loop or "*", each.size or "*"] for each in section.temporal_ordering]
    return entry
