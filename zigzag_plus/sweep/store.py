"""The SQLite file of a sweep's folder."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import filelock

from zigzag_plus.core.errors import ZigzagPlusError

STORE_NAME = "sweep.sqlite"
LOCK_NAME = ".sweep.lock"
STORE_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"ZZP+")
_BUSY_SECONDS = 120

# `outcomes` caches the figures of jobs, and the choices of a guided search, under a digest of all that they depend on.
# It outlives a change to the sweep.
# The other tables are those of the sweep whose digest `sweep` has.
_TABLES = (
    "CREATE TABLE sweep (digest TEXT NOT NULL, header TEXT NOT NULL)",
    "CREATE TABLE outcomes (key TEXT PRIMARY KEY, figures TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE designs (design INTEGER PRIMARY KEY, accelerator BLOB NOT NULL)",
    "CREATE TABLE points (point INTEGER PRIMARY KEY, row TEXT NOT NULL, indices TEXT NOT NULL, run TEXT NOT NULL)",
)


class SweepStore:
    """The finished points of a sweep, opened for writing. What is added becomes durable at `commit`, all or none."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path, self._digest = connection, path, ""

    def begin(self, digest: str, header: dict[str, Any]) -> int:
        """Make this the folder's sweep. Returns how many of its points are finished."""
        self._digest = digest
        execute = self._execute
        with explaining(self._path), self._connection:
            execute("BEGIN IMMEDIATE")
            if not check_version(self._connection, self._path):
                for table in _TABLES:
                    execute(table)
                execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                execute(f"PRAGMA user_version = {STORE_VERSION}")
            if not self._is_ours():
                execute("DELETE FROM points")
                execute("DELETE FROM designs")
            elif ending := self.ending():
                header = header | {"ending": ending}
            # A finished sweep writes nothing here, and so can be shown again on a full disk.
            if execute("SELECT * FROM sweep") != [row := (digest, json.dumps(header))]:
                execute("DELETE FROM sweep")
                execute("INSERT INTO sweep VALUES (?, ?)", *row)
            return int(execute("SELECT count(*) FROM points")[0][0])

    def ending(self) -> dict[str, int]:
        """What a guided search found out at its end, such as its `total` points. Empty until then."""
        return dict(self._header().get("ending", {}))

    def end(self, ending: dict[str, int]) -> None:
        self._execute("UPDATE sweep SET header = ?", json.dumps(self._header() | {"ending": ending}))
        self.commit()

    def _header(self) -> Any:
        return json.loads(self._execute("SELECT header FROM sweep")[0][0])

    def finished_among(self, points: range) -> dict[int, str]:
        """By number, the row of each of these points that is finished, as JSON."""
        query = "SELECT point, row FROM points WHERE point >= ? AND point < ?"
        return dict(self._execute(query, points.start, points.stop))

    def figures(self, key: str) -> Any:
        """The figures that a job with this key gave, in this sweep or an earlier one; else None."""
        found = self._execute("SELECT figures FROM outcomes WHERE key = ?", key)
        return json.loads(found[0][0]) if found else None

    def add_figures(self, key: str, figures: dict[str, Any]) -> None:
        self._execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?)", key, json.dumps(figures))

    def add_point(self, row: dict[str, Any], indices: list[int], run: dict[str, Any], accelerator: object) -> None:
        if not self._execute("SELECT 1 FROM designs WHERE design = ?", row["design"]):
            packed = zlib.compress(json.dumps(accelerator).encode())
            self._execute("INSERT INTO designs VALUES (?, ?)", row["design"], packed)
        texts = map(json.dumps, (row, indices, run))
        self._execute("INSERT OR REPLACE INTO points VALUES (?, ?, ?, ?)", row["point"], *texts)

    def commit(self) -> None:
        with explaining(self._path), self._connection:
            # On a network file system, the folder's lock may not have kept another sweep out.
            if self._connection.in_transaction and not self._is_ours():
                raise _in_use(self._path.parent)

    def _is_ours(self) -> bool:
        return self._execute("SELECT digest FROM sweep") == [(self._digest,)]

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with explaining(self._path):
            return self._connection.execute(statement, values).fetchall()


@contextmanager
def open_store(folder: Path) -> Iterator[SweepStore]:
    """Lock the folder and open its store. It uses no write-ahead log, which a network file system would break."""
    with ExitStack() as held:
        with explaining(folder / STORE_NAME):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(filelock.FileLock(folder / LOCK_NAME, timeout=1))
            except filelock.Timeout:
                raise _in_use(folder) from None
            connection = held.enter_context(closing(connect(folder / STORE_NAME)))
        yield SweepStore(connection, folder / STORE_NAME)


def connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path.absolute(), timeout=_BUSY_SECONDS, isolation_level="IMMEDIATE")


def check_version(connection: sqlite3.Connection, path: Path) -> bool:
    """Raise unless this is a store that we can read. False for one that is still empty."""
    if not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        return False
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise ZigzagPlusError(f"{path}: this is not the store of a sweep. Move it away, or choose another folder.")
    if (version := connection.execute("PRAGMA user_version").fetchone()[0]) != STORE_VERSION:
        raise ZigzagPlusError(
            f"{path}: this store has version {version}, and this zigzag-plus reads version {STORE_VERSION}. "
            "Use the release that wrote it, or choose another folder."
        )
    return True


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    """Turn the errors of SQLite and the file system into messages for the user."""
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ZigzagPlusError(
            f"{path}: cannot be used ({cause}). Check that the disk has room and that you may write to the folder. "
            "Points that were stored are kept, and the same command goes on from them."
        ) from None
    except sqlite3.DatabaseError as error:
        raise ZigzagPlusError(
            f"{path}: damaged, or not the store of a sweep ({error}). Move it away, or choose another folder."
        ) from None


def _in_use(folder: Path) -> ZigzagPlusError:
    return ZigzagPlusError(f"{folder}: another sweep is running in this folder. Wait for it, or choose another folder.")
