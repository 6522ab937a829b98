"""SQLite's files: a private database, and beside it the write-ahead log, which lets readers go on during a write.

A process that freezes while it holds the write lock holds up all the others. Waiting for the disk would be most of
that time, so a commit doesn't wait. A writer that needs it syncs the write-ahead log afterwards, with the lock free.
"""

import os
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.pool import ConnectionPoolEntry

_PRIVATE = 0o600
_PATIENCE = 10  # seconds


def create_file(_dialect: object, _entry: object, arguments: list[Any], options: dict[str, Any]) -> None:
    """Make a new or empty database private. SQLite gives its other two files the same mode."""
    if arguments[0] == ":memory:" or options.get("uri"):
        return
    path = Path(arguments[0]).resolve()
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    try:
        path.touch(_PRIVATE, exist_ok=False)  # Closing a file that SQLite has open would drop this process's locks.
    except FileExistsError:
        if path.is_file() and not path.stat().st_size:
            with suppress(OSError):  # It may be someone else's.
                path.chmod(_PRIVATE)


def set_up(connection: sqlite3.Connection, entry: ConnectionPoolEntry) -> None:
    """Prepare a new connection. Its ``info["file"]`` is then what :func:`sync` takes, if commits need that."""
    connection.execute("PRAGMA foreign_keys = ON")
    if _switch_journal(connection) == "wal":
        connection.execute("PRAGMA synchronous = NORMAL")
        entry.info["file"] = connection.execute("PRAGMA database_list").fetchall()[0][2]


def _switch_journal(connection: sqlite3.Connection) -> object:
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return connection.execute("PRAGMA journal_mode = WAL").fetchall()[0][0]
        except sqlite3.OperationalError as error:
            # When two processes switch a new file at once, SQLite refuses one of them without waiting.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def read_blob(connection: sa.Connection, column: sa.Column[Any], row_id: int) -> bytes:
    """Unlike a ``SELECT``, this lets other threads run while the value is copied."""
    driver = connection.connection.driver_connection
    assert driver is not None
    try:
        with driver.blobopen(column.table.name, column.name, row_id, readonly=True) as blob:
            return bytes(blob.read())
    except sqlite3.Error as error:
        raise OSError(f"the sqlite database failed: {error}") from None


def sync(file: str) -> None:
    """Put all commits so far on the disk. SQLite keeps no lock on the write-ahead log, so it is safe to open."""
    # Whatever has left that log, SQLite has synced in the database itself.
    with suppress(FileNotFoundError), open(f"{file}-wal", "r+b", buffering=0) as log:
        os.fsync(log)
