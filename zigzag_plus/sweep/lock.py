"""A lock between processes that ends with its holder, however that ends. SQLite has one on every system."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path, patience_seconds: float) -> Iterator[None]:
    """Raises `sqlite3.OperationalError` if another holds it for longer than that. The file stays empty."""
    with closing(sqlite3.connect(path, timeout=patience_seconds, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN EXCLUSIVE")
        yield
