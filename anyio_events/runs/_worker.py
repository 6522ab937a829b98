"""The tasks that serve all the runs and followers of one process.

=========  =============================================================================================
Task       Job
=========  =============================================================================================
write      sends the events that wait to the logs
poll       reads the logs for followers whose run is elsewhere, or who are behind
watch      renews our leases, and learns of stops, takeovers and endings
sweep      recovers any worker's runs whose leases have lapsed
expire     deletes old records and logs
time out   when a store has not answered for a whole lease, breaks off our runs and ends our followers
=========  =============================================================================================

Each of the first three makes one round trip at a time, for all runs together. A store that fails is tried again.
"""

import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup

from ..forms import Forms
from ..harness import Session, SessionConflictError
from ._follower import Followers
from ._log import Ending
from ._recovery import restore, seal
from ._run import Record, Run
from ._signal import Signal
from ._stores import Stores
from ._writer import Outbox, Writer

# In seconds. A round trip costs more CPU than the events in it, so these are as long as the delay allows.
_WRITE_EVERY = 0.025
_POLL_EVERY = 0.01
_WATCH_EVERY = 0.05
_RETRY_AFTER = 0.1
_PATIENCE = 20  # ticks of the time-out task, which make one lease
_TAKE_OVER = "take over a run"
_RECOVERIES = 4  # at once

logger = logging.getLogger("anyio_events")


class LocalRun:
    """What the worker knows of a run that it holds, from its claim to its end.

    Attributes:
        stopped: Whether it should end as aborted.
        on_stop: What a stop calls: first to cancel the setting up, and later to abort the agent.
        done: Set when its task is over.
    """

    def __init__(self, writer: Writer) -> None:
        self.id = secrets.token_hex(12)
        self.outbox = Outbox(writer, self.id, self.stop)
        self.stopped = False
        self.on_stop: Callable[[], object] = lambda: None
        self.done = anyio.Event()

    def stop(self) -> None:
        if not self.stopped:
            self.stopped = True
            self.on_stop()


class Worker:
    def __init__(
        self, stores: Stores, lease: float, keep: float, new_forms: Callable[[], Forms], tasks: TaskGroup
    ) -> None:
        self.database, self.records, self.log = stores.database, stores.records, stores.log
        self.lease = lease
        self.tasks = tasks
        self.followers = Followers(self.log, new_forms)
        self.writer = Writer(self.log, self.followers.offer)
        self.unfinished: set[LocalRun] = set()  # also those that have no lease yet
        self.runs: dict[str, LocalRun] = {}  # those whose lease we hold
        self.draining = False
        self.sweep_now = Signal()
        self._keep = keep
        self._recovering: set[str] = set()  # our tokens for the runs that we have taken over
        self._renew_at = 0.0
        self._unanswered: dict[str, int] = {}  # for a task that waits for a store, how many ticks it has waited
        for task in (self._write, self._poll, self._watch, self._sweep, self._expire, self._time_out):
            tasks.start_soon(task)

    def run_of(self, record: Record, *, repeated: bool = False) -> Run:
        assert record.reply_id is not None
        return Run(record.id, record.reply_id, record.meta, record.live, self.followers, repeated)

    async def give_up(self, run_id: str, token: str) -> None:
        """Leave a run to be recovered. If the database can't be told, the lease lapses by itself."""
        with suppress(OSError):
            await self.records.give_up(run_id, token)
        self.sweep_now.set()

    # The stores' health

    async def _try(self, name: str, attempt: Callable[[], Awaitable[object]]) -> object:
        self._unanswered.setdefault(name, 0)
        try:
            result = await attempt()
        except OSError as error:
            if not self._unanswered.get(name):
                self._unanswered[name] = 1
                logger.warning("could not %s, and will try again: %s", name, str(error))
            await anyio.sleep(_RETRY_AFTER)
            return None
        self._unanswered.pop(name, None)
        return result

    async def _time_out(self) -> None:
        # It counts ticks and doesn't read the clock, so that a pause of this whole process isn't blamed on a store.
        while True:
            await anyio.sleep(self.lease / _PATIENCE)
            for name in self._unanswered:
                self._unanswered[name] += 1
            if max(self._unanswered.values(), default=0) > _PATIENCE:
                self.followers.cut()
                for run in self.runs.values():
                    run.outbox.break_off()

    async def _idle(self, name: str, work: Signal) -> None:
        self._unanswered.pop(name, None)
        await work.wait()

    # Logs

    async def _write(self) -> None:
        while True:
            while not self.writer.waiting:
                await self._idle("write the logs", self.writer.work)
            next_write = anyio.current_time() + _WRITE_EVERY
            await self._try("write the logs", self.writer.write)
            await anyio.sleep_until(next_write)

    async def _poll(self) -> None:
        def written_here(run_id: str) -> int | None:
            run = self.runs.get(run_id)  # If it has broken off, another worker may have sealed its log.
            return None if run is None or run.outbox.broken else run.outbox.chunks

        while True:
            while not (wanting := self.followers.wanting(written_here)):
                await self._idle("read the logs", self.followers.work)
            next_poll = anyio.current_time() + _POLL_EVERY
            if not await self._try("read the logs", partial(self.followers.poll, wanting)):
                await anyio.sleep_until(next_poll)

    # Leases

    async def _watch(self) -> None:
        while True:
            await anyio.sleep(_WATCH_EVERY)
            await self._try("renew the leases", self._renew_and_look)

    async def _renew_and_look(self) -> None:
        now = anyio.current_time()
        if now >= self._renew_at and (tokens := [*self.runs, *self._recovering]):
            await self.records.renew(tokens)
            self._renew_at = now + self.lease / 5
        if not (watched := self.followers.unended().union(self.runs)):
            return
        for run_id, news in (await self.records.news(watched)).items():
            if isinstance(news, Ending):
                self.followers.end(run_id, news)
            if (run := self.runs.get(run_id)) is not None:
                run.stop()
                if news != "stopping":  # We no longer hold it.
                    run.outbox.break_off()

    async def _sweep(self) -> None:
        limiter = anyio.CapacityLimiter(_RECOVERIES)
        while True:
            with suppress(OSError):  # The other tasks report it, if anyone is waiting.
                # One of our own runs is alive, and only its renewal is late.
                if lapsed := [each for each in await self.records.lapsed() if each.id not in self.runs]:
                    await self.log.check()
                else:
                    self._unanswered.pop(_TAKE_OVER, None)
                async with anyio.create_task_group() as group:
                    for record in lapsed:
                        group.start_soon(self._recover, record, limiter)
            await anyio.sleep(_RETRY_AFTER / 2)
            with anyio.move_on_after(min(self.lease / 10, 0.5)):
                await self.sweep_now.wait()

    async def _recover(self, record: Record, limiter: anyio.CapacityLimiter) -> None:
        token = secrets.token_hex(12)
        self._recovering.add(token)
        try:
            async with limiter:
                # A frozen worker may hold SQLite's lock. Its followers must then end as if the store were down.
                if await self._try(_TAKE_OVER, partial(self.records.take_over, record.id, token)):
                    logger.warning("the run %s was left by its worker; ending it with what its log has", record.id)
                    chunks = await seal(self.log, record.id)
                    await self._restore(record, token, chunks)
                    await self.records.end(record.id, token, Ending(None, len(chunks)))
        except (OSError, SessionConflictError) as error:
            logger.warning("could not recover the run %s, and will try again: %s", record.id, str(error))
            await self.give_up(record.id, token)
        finally:
            self._recovering.discard(token)

    async def _restore(self, record: Record, token: str, chunks: list[bytes]) -> None:
        try:
            async with Session.open(self.database.session(record.chat, user=record.user)) as session:
                if await self.records.holds(record.id, token):
                    await restore(session, record.id, chunks)
        except OSError, SessionConflictError:
            raise
        except Exception:  # Trying again would fail alike, and keep the chat locked for good.
            logger.exception("what the log of the run %s has could not be added to its session", record.id)

    async def _expire(self) -> None:
        while True:
            with suppress(OSError):
                while expired := await self.records.expired():
                    await self.log.delete(expired)
                    await self.records.remove(expired)
            await anyio.sleep(min(max(self._keep / 4, _RETRY_AFTER), 60))
