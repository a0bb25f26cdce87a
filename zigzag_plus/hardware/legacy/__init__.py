"""Older and shorter forms of the accelerator file."""

from zigzag_plus.core.document import Document


def modernize(document: Document) -> None:
    """Rewrite the document's data in the current form, keeping the lines that it came from."""
