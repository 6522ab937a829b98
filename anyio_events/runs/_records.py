"""The runs' records, which hold their leases. They are always in the database, beside the sessions that they guard.

=========  ==============================================  ======================================================
State      Columns                                         Next
=========  ==============================================  ======================================================
claimed    ``live`` is set, and ``holder`` is its own id   *running*; or it is removed, if it could not start
running    and ``reply_id`` is set                         *ended*; or *taken over* once ``lease_until`` is past
taken      ``holder`` is another worker's token            *ended*; or taken over again
ended      ``live`` is null                                removed, with its log, when it expires
=========  ==============================================  ======================================================

``live`` is the session's id and is unique, so a chat has at most one live run. Each change is one statement whose
condition names the holder, so a worker that has lost a run changes nothing.
"""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from ..harness.sql import SERIAL, SESSIONS, Connections, create_tables, in_thread, session_key, session_row, user_key
from ._log import GONE, Ending
from ._run import Record, Status

_VERSION = 1
_METADATA = sa.MetaData()

RUNS = sa.Table(
    "anyio_events_runs",
    _METADATA,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("session", SERIAL, sa.ForeignKey(SESSIONS.c.id, ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("live", SERIAL, unique=True),
    sa.Column("holder", sa.Text, nullable=False),
    sa.Column("lease_until", sa.Double, nullable=False),
    sa.Column("stop", sa.Boolean, nullable=False),
    sa.Column("started", sa.Double, nullable=False),
    sa.Column("ended", sa.Double, index=True),
    sa.Column("request", sa.Text, nullable=False),  # JSON: the user, the chat, the message's id and the caller's meta
    sa.Column("reply_id", sa.Text),
    sa.Column("chunks", sa.Integer),
    sa.Column("terminal_event", sa.Text),
)
LOG = sa.Table(
    "anyio_events_log",
    _METADATA,
    sa.Column("run", sa.Text, sa.ForeignKey(RUNS.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("events", sa.Text, nullable=False),
)

_run = RUNS.c
_is_live = _run.live > 0  # and not IS NOT NULL, for which SQLite would read the whole table
_is_held = sa.and_(_run.id == sa.bindparam("run_id"), _run.holder == sa.bindparam("token"), _is_live)
_session = sa.select(SESSIONS.c.id).where(SESSIONS.c.key == sa.bindparam("key"))
_in_chat = _run.session == _session.scalar_subquery()


class Records:
    """The statements are built once, since building one costs more than running it."""

    def __init__(self, connections: Connections, lease: float, keep: float) -> None:
        self._connections = connections
        now = sa.literal_column(connections.now, sa.Double)
        ids = "json_each(:ids)" if connections.is_sqlite else "json_array_elements_text(CAST(:ids AS json))"
        lapsed = _run.lease_until < now
        record = sa.select(_run.id, _run.request, _run.reply_id, _is_live, sa.or_(lapsed, _run.holder != _run.id))
        kept = record.where(_in_chat, sa.or_(_is_live, _run.ended > now - keep), _run.reply_id.is_not(None))

        run_id = sa.bindparam("run_id", type_=sa.Text)
        claim: dict[str, Any] = {"id": run_id, "holder": run_id, "session": SESSIONS.c.id, "live": SESSIONS.c.id}
        claim |= {"started": now, "lease_until": now + lease}
        claim |= {"stop": sa.false(), "request": sa.bindparam("json", type_=sa.Text)}
        values = _session.with_only_columns(*(value.label(name) for name, value in claim.items()))
        # Not RETURNING: SQLite would keep its write lock until Python had fetched the row.
        self._claim = connections.insert_if_new(RUNS).from_select(list(claim), values)
        self._claim = self._claim.execution_options(preserve_rowcount=True)
        self._add_session = connections.insert_if_new(SESSIONS)
        self._renew_one = RUNS.update().where(_is_held).values(lease_until=now + lease)
        self._renew = RUNS.update().where(_is_live, sa.text(f"holder IN (SELECT value FROM {ids} AS each)"))
        self._renew = self._renew.values(lease_until=now + lease)
        self._change = RUNS.update().where(_is_held)
        self._end = self._change.values(live=None, ended=now)
        self._take = RUNS.update().where(_run.id == sa.bindparam("run_id"), _is_live, lapsed)
        self._take = self._take.values(lease_until=now + lease)
        self._lapsed = record.where(_is_live, lapsed).limit(100)
        self._expired = sa.select(_run.id).where(_run.ended < now - keep).limit(100)
        self._live = record.where(_in_chat, _is_live)
        self._latest = kept.order_by(_run.live.is_(None), _run.started.desc()).limit(1)
        self._one = kept.where(_run.id == sa.bindparam("run_id"))
        self._news = sa.text(
            f"SELECT each.value, run.id, run.live, run.holder, run.chunks, run.terminal_event FROM {ids} AS each "
            f"LEFT JOIN {RUNS.name} AS run ON run.id = each.value "
            "WHERE run.live IS NULL OR run.stop OR run.holder <> run.id"
        )

    async def create_tables(self) -> None:
        await in_thread(create_tables, self._connections, "runs", _METADATA, _VERSION)

    # The holder's changes. Those that return a bool tell whether ``token`` still holds the run.

    async def claim(self, run_id: str, user: str, chat: str, message_id: str | None, meta: Mapping[str, Any]) -> bool:
        """Make a live run, unless the chat has one. A chat that is new gets its session's row."""
        request = json.dumps({"user": user, "chat": chat, "message_id": message_id, "meta": meta})
        session = session_row(user, chat)
        values = {"run_id": run_id, "key": session["key"], "json": request}

        def claim(connection: sa.Connection) -> bool:
            if connection.execute(self._claim, values).rowcount > 0:
                return True
            connection.execute(self._add_session, session)
            return connection.execute(self._claim, values).rowcount > 0

        return await self._change_by(claim, urgent=False)

    async def holds(self, run_id: str, token: str) -> bool:
        return await self._write(self._renew_one, run_id=run_id, token=token)

    async def begin(self, run_id: str, reply_id: str) -> bool:
        return await self._write(self._change, run_id=run_id, token=run_id, reply_id=json.dumps(reply_id))

    async def withdraw(self, run_id: str) -> None:
        await self._write(RUNS.delete().where(_is_held), run_id=run_id, token=run_id)

    async def renew(self, tokens: Collection[str]) -> None:
        await self._write(self._renew, urgent=True, ids=json.dumps(list(tokens)))

    async def give_up(self, run_id: str, token: str) -> None:
        """Let the lease lapse now, so that the run is recovered as if its worker had died."""
        await self._write(self._change, run_id=run_id, token=token, holder="", lease_until=0)

    async def take_over(self, run_id: str, token: str) -> bool:
        return await self._write(self._take, run_id=run_id, holder=token)

    async def end(self, run_id: str, token: str, ending: Ending) -> bool:
        event = ending.event and ending.event.decode()
        return await self._write(self._end, run_id=run_id, token=token, chunks=ending.chunks, terminal_event=event)

    # Anyone's

    async def ask_to_stop(self, run_id: str) -> None:
        await self._write(RUNS.update().where(_run.id == run_id).values(stop=True))

    async def remove(self, run_ids: Sequence[str]) -> None:
        for run_id in run_ids:  # One at a time, since each may take thousands of chunks along.
            await self._write(RUNS.delete().where(_run.id == run_id))

    async def news(self, run_ids: Collection[str]) -> dict[str, Status | Ending]:
        """What has become of some runs. Those that simply go on are left out, so the answer is usually empty."""
        news: dict[str, Status | Ending] = {}
        rows = await self._read(self._news, urgent=True, ids=json.dumps(list(run_ids)))
        for run_id, found, live, holder, chunks, event in rows:
            if live is not None:
                news[run_id] = "stopping" if holder == run_id else "taken"
            else:
                news[run_id] = Ending(event and event.encode(), chunks) if found else GONE
        return news

    async def live(self, user: str, chat: str) -> Record | None:
        return next(iter(await self._records(self._live, key=session_key(user, chat))), None)

    async def find(self, user: str, chat: str, run_id: str | None) -> Record | None:
        """One of a chat's runs that has begun and not expired; with no id, the latest."""
        key = session_key(user, chat)
        found = self._records(self._one, key=key, run_id=run_id) if run_id else self._records(self._latest, key=key)
        return next(iter(await found), None)

    async def lapsed(self) -> list[Record]:
        return await self._records(self._lapsed)

    async def expired(self) -> list[str]:
        return [run_id for (run_id,) in await self._read(self._expired)]

    async def of_chat(self, user: str, chat: str) -> list[str]:
        rows = await self._read(sa.select(_run.id).where(_in_chat), key=session_key(user, chat))
        return [run_id for (run_id,) in rows]

    async def live_chats(self, user: str) -> set[str]:
        query = sa.select(_run.request).join(SESSIONS, SESSIONS.c.id == _run.live)
        rows = await self._read(query.where(SESSIONS.c.user_key == user_key(user)))
        return {json.loads(request)["chat"] for (request,) in rows}

    async def _records(self, query: sa.Executable, **values: Any) -> list[Record]:
        return [
            Record(run_id, reply_id and json.loads(reply_id), bool(live), bool(abandoned), **json.loads(request))
            for run_id, request, reply_id, live, abandoned in await self._read(query, **values)
        ]

    async def _read(self, query: sa.Executable, *, urgent: bool = False, **values: Any) -> Sequence[Any]:
        def read() -> Sequence[Any]:
            with self._connections.connect(urgent=urgent) as connection:
                return connection.execute(query, values).all()

        return await in_thread(read)

    async def _write(self, statement: sa.Executable, *, urgent: bool = False, **values: Any) -> bool:
        return await self._change_by(lambda connection: connection.execute(statement, values).rowcount > 0, urgent)

    async def _change_by(self, change: Callable[[sa.Connection], bool], urgent: bool) -> bool:
        def write() -> bool:
            try:
                with self._connections.connect(writes=True, urgent=urgent) as connection:
                    return change(connection)
            except sa.exc.IntegrityError:  # The chat was deleted in the same moment.
                return False

        return await in_thread(write)
