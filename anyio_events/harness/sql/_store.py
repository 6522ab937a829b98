"""One session's lines in a database. Everything here blocks, and runs in a thread.

A line's key is its session and its position. That alone keeps two writers from extending one leaf: both write the next
position, and the database takes only one. No lock is held in between.
"""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from ..session import Outline, SessionConflictError, SessionStore, without_files
from . import _sqlite
from ._connections import Connections
from ._tables import ENTRIES, SESSIONS, as_bytes, as_text, session_row

_TITLE_LENGTH = 60
_SLICE = 2 * 1024 * 1024  # bytes

_entry = ENTRIES.c
_in_session = _entry.session == sa.bindparam("session")
_is_at = sa.and_(_in_session, _entry.position == sa.bindparam("position"))
# No other thread runs while a driver takes in a value, not even the event loop's. So a large line comes back empty, and
# is then read in a way that lets them.
_line = sa.case((sa.func.length(_entry.line) > _SLICE, b""), else_=_entry.line)
_last_compaction = sa.select(sa.func.max(_entry.position)).where(_in_session, _entry.type == "compaction")
_is_old = sa.and_(_entry.type == "message", _entry.position < _last_compaction.correlate(None).scalar_subquery())

_FIND = sa.select(SESSIONS.c.id).where(SESSIONS.c.key == sa.bindparam("key"))
_READ = (
    sa.select(_entry.id, _entry.parent_id, sa.case((_is_old, None), else_=_line))
    .where(_in_session)
    .order_by(_entry.position)
)
_FETCH = (
    sa.select(_line)
    .where(_in_session, _entry.position >= sa.bindparam("start"), _entry.position < sa.bindparam("stop"))
    .order_by(_entry.position)
)
_ROW_ID = sa.select(sa.literal_column("rowid", sa.Integer)).select_from(ENTRIES).where(_is_at)
_SLICE_OF_LINE = sa.select(sa.func.substr(_entry.line, sa.bindparam("start"), _SLICE)).where(_is_at)
_APPEND = ENTRIES.insert()


class SQLStore(SessionStore):
    """It leaves out the messages that were written before the latest compaction, until they are fetched."""

    def __init__(self, connections: Connections, user: str, name: str) -> None:
        self._connections = connections
        self._row = session_row(user, name)
        self._name = name
        self._id: int | None = None

    def __str__(self) -> str:
        return f"the session {self._name!r} in {self._connections}"

    def read(self) -> list[bytes | Outline]:
        with self._connections.connect() as connection:
            self._id = connection.scalar(_FIND, {"key": self._row["key"]})
            rows = connection.execute(_READ, {"session": self._id}).all() if self._id else ()
            return [
                Outline(as_text(entry_id), as_text(parent_id) or None)
                if line is None
                else (line or self._large_line(connection, position))
                for position, (entry_id, parent_id, line) in enumerate(rows)
            ]

    def fetch(self, start: int, stop: int) -> list[bytes]:
        with self._connections.connect() as connection:
            lines = connection.scalars(_FETCH, {"session": self._id, "start": start, "stop": stop}).all()
            if len(lines) != stop - start:
                raise self._deleted()
            return [line or self._large_line(connection, position) for position, line in enumerate(lines, start)]

    def _large_line(self, connection: sa.Connection, position: int) -> bytes:
        at = {"session": self._id, "position": position}
        if self._connections.is_sqlite:
            row_id = connection.scalar(_ROW_ID, at)
            line = row_id and _sqlite.read_blob(connection, _entry.line, row_id)
            if not line or connection.scalar(_ROW_ID, at) != row_id:  # A deleted row's id may be used again.
                raise self._deleted()
            return line
        slices: list[bytes] = []
        while not slices or len(slices[-1]) == _SLICE:
            if (found := connection.scalar(_SLICE_OF_LINE, at | {"start": len(slices) * _SLICE + 1})) is None:
                raise self._deleted()
            slices.append(found)
        return b"".join(slices)

    def _deleted(self) -> SessionConflictError:
        return SessionConflictError(f"{self} was deleted while it was open")

    def append(self, lines: Sequence[bytes], position: int) -> None:
        connections = self._connections
        rows = [_columns(line) | {"position": place} for place, line in enumerate(lines, position)]
        try:
            with connections.transaction() if rows[1:] else connections.connect(writes=True, synced=True) as connection:
                if self._id is None:
                    connection.execute(connections.insert_if_new(SESSIONS), self._row)
                    self._id = connection.scalar(_FIND, {"key": self._row["key"]})
                connection.execute(_APPEND, [row | {"session": self._id} for row in rows])
        except sa.exc.IntegrityError:
            raise SessionConflictError(f"{self} was changed or deleted while it was open; open it again") from None


class _File(msgspec.Struct):
    name: str | None = None


class _Block(msgspec.Struct):
    type: Any = None
    text: Any = None
    file: _File | None = None


class _Message(msgspec.Struct):
    role: str
    content: msgspec.Raw = msgspec.Raw(b"null")


class _Fields(msgspec.Struct, rename="camel"):
    """What the columns need of a line that a session has checked."""

    type: str
    id: str
    parent_id: Any = None
    name: Any = None
    message: msgspec.Raw = msgspec.Raw(b"null")


def _columns(line: bytes) -> dict[str, Any]:
    fields = msgspec.json.decode(without_files(line), type=_Fields)
    title = (fields.name or "").strip() if fields.type == "session_info" else _start_of_prompt(fields)
    return {
        "type": fields.type.replace("\0", "\ufffd"),
        "id": as_bytes(fields.id),
        "parent_id": as_bytes(fields.parent_id or ""),
        "title": None if title is None else as_bytes(title),
        "written": time.time(),
        "line": line,
    }


def _start_of_prompt(fields: _Fields) -> str | None:
    if fields.type != "message" or (message := msgspec.json.decode(fields.message, type=_Message)).role != "user":
        return None
    content = msgspec.json.decode(message.content, type=str | list[_Block] | None) or ""
    blocks = [_Block("text", content)] if isinstance(content, str) else content
    text = " ".join(block.text for block in blocks if block.type == "text" and block.file is None).strip()
    text = text or " ".join(block.file.name or "" for block in blocks if block.file is not None)
    return " ".join(text[: 10 * _TITLE_LENGTH].split())[:_TITLE_LENGTH] or None
