"""Writes output files."""

import contextlib
import uuid
from pathlib import Path

from zigzag_plus.core.errors import ZigzagPlusError


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write text as UTF-8, making the folder if need be. An interrupted write leaves the old file whole."""
    draft = path.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    except OSError as error:
        raise ZigzagPlusError(
            f"{path}: cannot be written ({error.strerror}). Choose a folder that you can write to."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
