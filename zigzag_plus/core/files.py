"""Writes output files."""

import contextlib
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from zigzag_plus.core.errors import ZigzagPlusError


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write text as UTF-8, making the folder if need be. An interrupted write leaves the old file whole."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A file to write, which then takes the place and the permissions of `target` in one step."""
    draft = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise ZigzagPlusError(
            f"{target}: cannot be written ({error.strerror}). Choose a folder that you can write to."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
