"""The tables of sessions, and how any of our tables are created.

Text from outside is stored as bytes, since PostgreSQL's text can't hold NUL. Names are looked up by their hash, since
an index can't hold a long one.
"""

import hashlib

import sqlalchemy as sa

from ..session import SessionError
from ._connections import Connections

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
VERSION = 1
METADATA = sa.MetaData()

SESSIONS = sa.Table(
    "anyio_events_sessions",
    METADATA,
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("key", sa.Text, nullable=False, unique=True),
    sa.Column("user_key", sa.Text, nullable=False, index=True),
    sa.Column("name", sa.LargeBinary, nullable=False),
    sqlite_autoincrement=True,  # A deleted session's id is never used again, so its writer can't reach a new one.
)
ENTRIES = sa.Table(
    "anyio_events_entries",
    METADATA,
    sa.Column("session", SERIAL, sa.ForeignKey(SESSIONS.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("id", sa.LargeBinary, nullable=False),
    sa.Column("parent_id", sa.LargeBinary, nullable=False),
    sa.Column("title", sa.LargeBinary),  # the name that an entry gives, or the start of a user's message
    sa.Column("written", sa.Double, nullable=False),
    sa.Column("line", sa.LargeBinary, nullable=False),
    sa.Index("anyio_events_entries_by_type", "session", "type", "position"),
)

_VERSIONS = sa.Table(
    "anyio_events_versions",
    sa.MetaData(),
    sa.Column("part", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
)
_CREATION_LOCK = 0x616E79696F5F6576  # PostgreSQL names an advisory lock by a number; this is "anyio_ev"


def create_tables(connections: Connections, part: str, metadata: sa.MetaData, version: int) -> None:
    """Create a part's tables unless they exist. Workers that start together take turns."""
    stored_version = sa.select(_VERSIONS.c.version).where(_VERSIONS.c.part == part)
    with connections.connect() as connection:  # Usually they do, and then no lock is taken.
        found = connection.scalar(stored_version) if sa.inspect(connection).has_table(_VERSIONS.name) else None
    if found is None:
        with connections.transaction() as connection:
            if not connections.is_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_CREATION_LOCK)))
            _VERSIONS.create(connection, checkfirst=True)
            if (found := connection.scalar(stored_version)) is None:
                metadata.create_all(connection)
                connection.execute(_VERSIONS.insert().values(part=part, version=version))
    if found not in (None, version):
        raise SessionError(
            f"the tables of {part} in {connections} have version {found}, and this release reads only version "
            f"{version}; upgrade anyio-events"
        )


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def as_text(data: bytes) -> str:
    return str(data, errors="surrogatepass")


def user_key(user: str) -> str:
    return hashlib.sha256(as_bytes(user)).hexdigest()


def session_row(user: str, name: str) -> dict[str, object]:
    return {"key": session_key(user, name), "user_key": user_key(user), "name": as_bytes(name)}


def session_key(user: str, name: str) -> str:
    """The user's part has a fixed length, so no pair of names can pass for another."""
    return hashlib.sha256(user_key(user).encode() + as_bytes(name)).hexdigest()
