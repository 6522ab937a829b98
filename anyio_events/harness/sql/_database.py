"""``Database``: many sessions in one place, named within their users."""

from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

import attrs
import sqlalchemy as sa

from ...core import run_to_the_end
from ..session import SessionStore
from ._connections import Connections, in_thread
from ._store import SQLStore
from ._tables import ENTRIES, METADATA, SESSIONS, VERSION, as_text, create_tables, session_key, user_key


@attrs.frozen
class SessionInfo:
    """A session in a list.

    Attributes:
        name: What :meth:`Database.session` finds it by.
        title: What ``set_name()`` was last given, or else the start of the user's first message.
        updated: When it last grew.
    """

    name: str
    title: str | None
    updated: datetime


class Database:
    """Sessions in SQLite or PostgreSQL. Any number of processes can use them at once::

        async with Database("sqlite:///chats.db") as database:
            async with Session.open(database.session("trip", user="ada")) as session:
                await session.append_message("Plan a trip.")

    Entering creates the tables if they aren't there. Whatever fails in the database is raised as ``OSError``.

    Args:
        url: A SQLAlchemy URL with a synchronous driver: ``sqlite:///chats.db``, or ``postgresql://user@host/name``,
            for which you install ``psycopg``. The work is done in threads, so it suits trio and asyncio alike.
    """

    def __init__(self, url: str) -> None:
        self.connections: Connections = Connections(url)

    async def __aenter__(self) -> Self:
        self.connections.closed = False
        try:
            await run_to_the_end(partial(in_thread, create_tables, self.connections, "sessions", METADATA, VERSION))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await run_to_the_end(partial(in_thread, self.connections.close))

    def session(self, name: str, *, user: str = "") -> SessionStore:
        """The place of one session, for :meth:`Session.open`, :meth:`Session.read` or :meth:`Session.fork`.

        Both names may be any text. Two users' sessions of the same name have nothing to do with each other.
        """
        return SQLStore(self.connections, user, name)

    async def sessions(self, *, user: str = "") -> list[SessionInfo]:
        """A user's sessions that have a message, the one that grew last first."""
        entry = ENTRIES.c

        def first(column: sa.Column[Any], order: Any, *conditions: sa.ColumnElement[bool]) -> sa.ScalarSelect[Any]:
            found = sa.select(column).where(entry.session == SESSIONS.c.id, *conditions)
            return found.order_by(order).limit(1).scalar_subquery()

        query = sa.select(
            SESSIONS.c.name,
            first(entry.title, entry.position.desc(), entry.type == "session_info"),
            first(entry.title, entry.position, entry.type == "message", entry.title.is_not(None)),
            first(entry.written, entry.position.desc()),
        ).where(SESSIONS.c.user_key == user_key(user), first(entry.position, None, entry.type == "message") > 0)

        def read() -> list[SessionInfo]:
            with self.connections.connect() as connection:
                return [
                    SessionInfo(as_text(name), as_text(given or asked or b"") or None, datetime.fromtimestamp(at, UTC))
                    for name, given, asked, at in connection.execute(query)
                ]

        return sorted(await in_thread(read), key=lambda info: info.updated, reverse=True)

    async def delete(self, name: str, *, user: str = "") -> bool:
        """Delete a session, and tell whether there was one. Whoever has it open can write no more to it."""

        def delete() -> bool:
            with self.connections.connect(writes=True, synced=True) as connection:
                return connection.execute(SESSIONS.delete().where(SESSIONS.c.key == key)).rowcount > 0

        key = session_key(user, name)
        return await in_thread(delete)
