"""``Runs``: opening, and shutting down."""

import math
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from functools import partial
from types import TracebackType
from typing import Any, Self

import anyio
import attrs

from ..core import OwnedTask, run_to_the_end
from ..forms import Forms, Secret
from ._chat import Chat
from ._errors import UnavailableError, store_errors
from ._starting import AgentFactory
from ._stores import Stores
from ._worker import Worker, logger

_MAX_ID_LENGTH = 1000
_MAX_LOGGED_FILE = 256 * 1024  # bytes. A larger file is in the session, and only named in the log.


@attrs.frozen
class ChatInfo:
    """A chat in a list.

    Attributes:
        id: What :meth:`Runs.chat` finds it by.
        title: The session's name, or else the start of the first prompt.
        updated: When it last grew.
        live: Whether a run is going on.
    """

    id: str
    title: str | None
    updated: datetime
    live: bool


class Runs:
    """Starts, follows and stops the runs of chats. Each process makes one, and all of them share the database::

        async with Runs(agent, database="sqlite:///chats.db") as runs:
            run = await runs.chat("ada", "trip").start("Plan a trip.")
            async with run.follow() as events:
                async for event in events:
                    print(event.data)

    Entering creates the tables, and raises :class:`UnavailableError` if a store can't be reached. Leaving does what
    :meth:`drain` does, but with no grace if the block was cancelled.

    Args:
        agent: Makes an ``AgentHarness`` from a chat's session and its user, once for each run. It may be async.
        database: A SQLAlchemy URL, for SQLite or PostgreSQL.
        broker: A ``redis://`` URL, to keep the logs on Valkey or Redis and not in the database.
        lease: After how many seconds of silence a worker counts as dead, and a store as down.
        grace: How many seconds live runs get to finish, at shutdown.
        keep: For how many seconds a run can still be followed after its end. Sessions don't expire.
        reveal: What to log although it is hidden by default, as for ``EventStreamResponse``.
        custom: Gives the JSON of other events than an agent's, or None to leave one out, as for that class.
    """

    def __init__(
        self,
        agent: AgentFactory,
        *,
        database: str,
        broker: str | None = None,
        lease: float = 10,
        grace: float = 10,
        keep: float = 3600,
        reveal: Collection[Secret] = (),
        custom: Callable[[Any], Mapping[str, Any] | None] | None = None,
    ) -> None:
        if not (0 < lease < math.inf and 0 < keep < math.inf and grace >= 0):
            raise ValueError("lease and keep must be finite and above 0 seconds, and grace at least 0")
        self._agent = agent
        self._lease, self._grace, self._keep = lease, grace, keep
        self._new_forms = partial(Forms, reveal, custom, max_file_bytes=_MAX_LOGGED_FILE)
        self._new_forms()  # raises for a bad reveal=
        self._stores = Stores(database, broker, lease, keep)
        self._task: OwnedTask | None = None
        self._worker: Worker | None = None

    def chat(self, user: str, chat_id: str) -> Chat:
        """One chat. Ids are any text of up to 1,000 characters, and name a chat only within its user."""
        if not (isinstance(user, str) and isinstance(chat_id, str)):
            raise TypeError("the user and the chat's id must be str")
        if not 0 < len(chat_id) <= _MAX_ID_LENGTH:
            raise ValueError(f"a chat's id must have 1 to {_MAX_ID_LENGTH} characters")
        return Chat(self._open_worker, self._agent, user, chat_id)

    async def chats(self, user: str) -> list[ChatInfo]:
        """A user's chats, the one that grew last first."""
        worker = self._open_worker()
        with store_errors():
            sessions, live = await worker.database.sessions(user=user), await worker.records.live_chats(user)
        return [ChatInfo(each.name, each.title, each.updated, each.name in live) for each in sessions]

    async def drain(self) -> None:
        """Start no more runs here, give this worker's live ones the grace, and then abort and save them.

        Following, stopping and reading still work afterwards.
        """
        await self._drain(self._grace)

    async def _drain(self, grace: float) -> None:
        if (worker := self._worker) is None:
            return
        worker.draining = True
        with anyio.move_on_after(grace):
            await _finished(worker)
        for run in worker.unfinished:
            run.stop()
        with anyio.move_on_after(max(self._lease, 10)):  # One that is still not over is left to be recovered.
            await _finished(worker)

    def _open_worker(self) -> Worker:
        if self._worker is None:
            raise UnavailableError("the runs are not open; use 'async with' around this")
        return self._worker

    async def __aenter__(self) -> Self:
        if self._task is not None:
            raise RuntimeError("these runs are already open")
        ready = anyio.Event()
        # A task of its own, so that cancelling the block can't cut the runs off before they are saved.
        self._task = task = OwnedTask(partial(self._serve, ready), on_done=ready.set)
        task.start()
        try:
            await ready.wait()
        except BaseException as error:
            await self._close(error)
            raise
        if not task.running:
            with store_errors():
                await self._close(None)
        return self

    async def __aexit__(
        self, exc_type: type[BaseException] | None, exc: BaseException | None, tb: TracebackType | None
    ) -> None:
        try:
            if isinstance(exc, Exception | None):
                await self._drain(self._grace)
        finally:
            try:
                await run_to_the_end(partial(self._drain, 0))
            finally:
                await self._close(exc)

    async def _serve(self, ready: anyio.Event) -> None:
        async with self._stores.opened():
            try:
                async with anyio.create_task_group() as tasks:
                    self._worker = Worker(self._stores, self._lease, self._keep, self._new_forms, tasks)
                    ready.set()
            except Exception:  # It is raised too, but only when the block is left.
                logger.exception("this worker can serve no more runs")
                raise
            finally:
                if self._worker is not None:
                    self._worker.followers.cut(for_good=True)
                self._worker = None

    async def _close(self, leaving_with: BaseException | None) -> None:
        task, self._task = self._task, None
        if task is not None:
            task.cancel()
            await task.join_and_report(leaving_with)


async def _finished(worker: Worker) -> None:
    while worker.unfinished:
        await next(iter(worker.unfinished)).done.wait()
