"""Connections to SQLite or PostgreSQL, through SQLAlchemy Core. Everything here blocks, and runs in a thread.

Rules:

- Nearly every change is one statement that commits by itself. A process that freezes between two statements then holds
  no lock that others need.
- Whatever the database or its driver refuses is raised as ``OSError``, as for a file. The text has no password and
  none of the statement's values. Only a broken constraint stays an ``IntegrityError``, since that is an answer.
- A few connections are kept for ``urgent`` work, so that leases and logs never queue behind many sessions.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import anyio
import sqlalchemy as sa
from anyio import to_thread
from sqlalchemy.dialects import postgresql, sqlite

from . import _sqlite

_ORDINARY, _URGENT = 6, 3  # connections
_PATIENCE = 10  # seconds, to connect or to get a lock
_QUEUE_PATIENCE = 30  # seconds, to wait behind this process's other calls
_POSTGRES_DEFAULTS = {"connect_timeout": _PATIENCE, "keepalives_idle": _PATIENCE, "tcp_user_timeout": 20_000}


async def in_thread[T](function: Callable[..., T], *arguments: object) -> T:
    """Call ``function`` in a thread, apart from the application's. If this is cancelled, the call still goes on."""
    return await to_thread.run_sync(function, *arguments, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))


class Connections:
    """A pool of connections, and the little that differs between the two databases.

    Attributes:
        is_sqlite: Which of them it is.
        now: SQL for the database's time in seconds, which all workers agree on.
    """

    def __init__(self, url: str) -> None:
        try:
            self._url = parsed = sa.make_url(url)
        except sa.exc.ArgumentError, ValueError:
            raise ValueError("the database must be a URL, such as 'sqlite:///chats.db'") from None
        if parsed.get_backend_name() not in ("sqlite", "postgresql"):
            raise ValueError(f"the database must be sqlite or postgresql, not {parsed.get_backend_name()!r}")
        if parsed.get_dialect().is_async:
            raise ValueError(f"{parsed.drivername} is an async driver; use '{parsed.get_backend_name()}://...'")
        self.is_sqlite: bool = parsed.get_backend_name() == "sqlite"
        self._in_memory = self.is_sqlite and parsed.database in (None, "", ":memory:")
        self._ordinary = threading.Semaphore(_ORDINARY)
        self._ordinary_writer, self._writer = threading.Semaphore(), threading.Semaphore()
        self.closed: bool = False

        options: dict[str, Any] = {"pool_size": _ORDINARY + _URGENT, "max_overflow": 0, "pool_timeout": _PATIENCE}
        if self.is_sqlite:
            self.now: str = "((julianday('now') - 2440587.5) * 86400)"
            options = {"poolclass": sa.StaticPool} if self._in_memory else options
            options["connect_args"] = {"timeout": _PATIENCE, "check_same_thread": False}
        else:
            self.now = "date_part('epoch', statement_timestamp())"
            options["pool_pre_ping"] = True  # or the first request after a restart of the server would fail
            if parsed.get_driver_name().startswith("psycopg"):
                options["connect_args"] = {k: v for k, v in _POSTGRES_DEFAULTS.items() if k not in parsed.query}
        self._engine = sa.create_engine(parsed, isolation_level="AUTOCOMMIT", hide_parameters=True, **options)
        if self.is_sqlite:
            sa.event.listen(self._engine, "do_connect", _sqlite.create_file)
            sa.event.listen(self._engine, "connect", _sqlite.set_up)

    def __str__(self) -> str:
        return f"the {self._url.get_backend_name()} database {self._url.database or ':memory:'}"

    @contextmanager
    def connect(self, *, writes: bool = False, urgent: bool = False, synced: bool = False) -> Iterator[sa.Connection]:
        """Lend a connection. Only with ``synced`` is SQLite's commit sure to survive a power cut as well as a crash."""
        try:
            with ExitStack() as stack:
                for turn in self._turns(writes, urgent):
                    if not turn.acquire(timeout=_QUEUE_PATIENCE):
                        raise OSError(f"{self} failed: it has not answered earlier calls")
                    stack.callback(turn.release)
                stack.callback(self._close_if_late)
                connection = stack.enter_context(self._engine.connect())
                file = connection.info.get("file")
                yield connection
            if synced and file:
                _sqlite.sync(file)
        except sa.exc.IntegrityError:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            reason = str(getattr(error, "orig", error)).partition("\n")[0]
            raise OSError(f"{self} failed: {reason}") from None

    def _turns(self, writes: bool, urgent: bool) -> list[threading.Semaphore]:
        """What a call waits for, in order.

        SQLite takes one writer at a time, and its own waiting is by sleeping, so our writers queue here. At most one
        ordinary writer is ahead of an urgent one, and those that wait take no connection from the readers.
        """
        if self._in_memory or (writes and self.is_sqlite):
            return [self._writer] if urgent else [self._ordinary_writer, self._writer]
        return [] if urgent else [self._ordinary]

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """For the rare change that takes several statements."""
        with self.connect(writes=True, synced=True) as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN")
            try:
                yield connection
                connection.exec_driver_sql("COMMIT")
            except BaseException:
                if not connection.invalidated:
                    connection.connection.rollback()
                raise

    def insert_if_new(self, table: sa.Table) -> sa.Insert:
        """An ``INSERT`` that skips a row whose key is taken."""
        return (sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)).on_conflict_do_nothing()

    def close(self) -> None:
        self.closed = True
        self._engine.pool.dispose()

    def _close_if_late(self) -> None:
        """A call that was abandoned may end after :meth:`close`, and its connection must not stay open."""
        if self.closed:
            self._engine.pool.dispose()
