"""One run's stream, its stop, and the delivery of its events.

The code that drives a run is never cancelled, so it closes what it opened by plain control flow. Instead, each thing
that it waits for (a reply, a tool, a hook, a listener, the reader) is in a scope of its own, listed here. A stop
cancels those scopes, at once or after their grace, and the driver goes on to its end without starting anything new.
"""

from __future__ import annotations

import inspect
import logging
import math
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self, TypeAlias

import anyio
from anyio.lowlevel import current_token

from ..client import call_hook
from ..core import EventStream
from ._events import MessageUpdateEvent, ToolExecutionUpdateEvent

Listener: TypeAlias = Callable[[Any], object]

_UPDATES = (MessageUpdateEvent, ToolExecutionUpdateEvent)

logger = logging.getLogger("anyio_events")
_listening_to: ContextVar[tuple[Run, ...]] = ContextVar("listening_to", default=())


class Audience:
    """An agent's listeners, the events that they have yet to get, and the run that delivers them."""

    def __init__(self, grace: float) -> None:
        if not grace >= 0:
            raise ValueError("grace must be a number of seconds")
        self.grace = grace
        self.listeners: dict[object, Listener] = {}  # replaced, never changed, so a delivery can loop over it
        self.outbox: deque[object] = deque()
        self.run: Run | None = None
        self._delivering = False

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        if not callable(listener):
            raise TypeError(f"a listener must be a function, not {type(listener).__name__}")
        token = object()
        self.listeners = {**self.listeners, token: listener}

        def unsubscribe() -> None:
            self.listeners = {key: each for key, each in self.listeners.items() if key is not token}

        return unsubscribe

    async def deliver_while_idle(self) -> None:
        if self._delivering:
            return
        self._delivering = True
        try:
            while self.outbox and self.run is None:
                await self._tell(iter(self.listeners.values()), self.outbox.popleft())
        finally:
            self._delivering = False

    async def _tell(self, listeners: Iterator[Listener], event: object) -> None:
        try:
            for listener in listeners:
                await call_hook(listener, event)
        except (Exception, anyio.get_cancelled_exc_class()):
            # What it announces has happened, so the others hear of it all the same.
            with anyio.move_on_after(self.grace, shield=True):
                await self._tell(listeners, event)
            raise

    def check_idle(self) -> None:
        if self.run is not None:
            raise RuntimeError("the agent is busy; use steer() or follow_up(), or await wait_for_idle() first")


class Run(EventStream[Any, Any]):
    """The stream of one run. The agent is busy from when it is entered until ``drive`` has returned its result."""

    def __init__(self, audience: Audience, drive: Callable[[Run], Awaitable[object]], *, has_reader: bool) -> None:
        super().__init__(lambda _: False, lambda _: None)
        self.has_reader = has_reader
        self.last_turn = False
        self.on_stop: Callable[[], None] | None = None
        self.tasks: set[int] = set()
        self._audience = audience
        self._drive = drive
        self._stopped_at: float | None = None
        self._graces: dict[anyio.CancelScope, float] = {}
        self._error: BaseException | None = None

        self._delivering = False
        self._earlier_events = 0  # left from when the agent was idle: for the listeners, and not for this stream
        self._couriers: list[Any] = []
        self._delivered: anyio.Event | None = None
        self._failed: set[object] = set()
        self._grace_used: dict[tuple[object, bool], float] = {}
        self.running(Run._produce)

    async def __aenter__(self) -> Self:
        if not self._entered:
            self._audience.check_idle()
            self._audience.run = self
            self._earlier_events = len(self._audience.outbox)
            # An abort from a thread arrives in a bare callback, where anyio can't tell which back end is running.
            self._now = current_token().backend_class.current_time
        return await super().__aenter__()

    async def _produce(self) -> None:
        try:
            await self._drive_and_watch()
        finally:
            if self._error is not None:
                raise self._error

    async def _drive_and_watch(self) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(self._watch)
            group.start_soon(self._deliver_posted)
            with anyio.CancelScope(shield=True), self.own_task():
                result = None
                with self.guard(math.inf):
                    result = await self._drive(self)
                await self.flush()
                # In one step, so that whoever gets the result finds the agent idle.
                self._release()
                self.end(result)
            group.cancel_scope.cancel()

    async def _watch(self) -> None:
        """Turns any cancellation of the producer, such as by a deadline on ``cancel_scope``, into a stop."""
        try:
            await anyio.sleep_forever()
        finally:
            self.stop()

    @contextmanager
    def own_task(self) -> Iterator[None]:
        """List the current task among those that the run waits for. A task that a listener starts is not one."""
        task_id = anyio.get_current_task().id
        self.tasks.add(task_id)
        try:
            yield
        finally:
            self.tasks.discard(task_id)

    def _release(self) -> None:
        if self._audience.run is self:
            self._audience.run = None
        self._wake(self._couriers)

    def _on_producer_gone(self) -> None:
        self._release()
        super()._on_producer_gone()

    # Stopping

    @property
    def stopped(self) -> bool:
        if self._stopped_at is None and self.cancel_scope.cancel_called:
            self.stop()
        return self._stopped_at is not None

    def stop(self) -> None:
        if self._stopped_at is None:
            self._stopped_at = self._now()
            for scope, grace in self._graces.items():
                self._wind_down(scope, grace)
            if self.on_stop is not None:
                self.on_stop()

    def _wind_down(self, scope: anyio.CancelScope, grace: float) -> None:
        if grace <= 0:
            scope.cancel()
        else:
            scope.deadline = self._now() + grace

    def _abort(self) -> None:
        super()._abort()
        if self._producing:
            self.stop()

    def fail(self, error: BaseException) -> None:
        """Stop, and raise ``error`` from the block. asyncio's own cancellation, which no shield stops, only stops."""
        if isinstance(error, GeneratorExit):
            raise error
        if isinstance(error, anyio.get_cancelled_exc_class()):
            pass
        elif self._error is None:
            self._error = error
        else:
            logger.error("another failure, while an agent was stopping for the first", exc_info=error)
        self.stop()

    @contextmanager
    def scope(self, grace: float = 0) -> Iterator[anyio.CancelScope]:
        """A scope that is cancelled ``grace`` seconds after a stop."""
        with anyio.CancelScope() as scope:
            if self.stopped:
                self._wind_down(scope, grace)
            self._graces[scope] = grace
            try:
                yield scope
            finally:
                del self._graces[scope]

    @contextmanager
    def guard(self, grace: float = 0) -> Iterator[anyio.CancelScope]:
        """A :meth:`scope` that nothing escapes from: an exception fails the run."""
        try:
            with self.scope(grace) as scope:
                yield scope
        except BaseException as error:
            self.fail(error)

    # Delivering

    async def emit(self, event: object) -> None:
        """For the driver: deliver ``event``, after any that were posted. It never waits for the reader."""
        self._audience.outbox.append(event)
        await self.flush()

    def post(self, event: object) -> None:
        """For any task or thread: have ``event`` delivered soon, in order."""
        self._audience.outbox.append(event)
        loop = self._loop
        if loop is None or loop.thread == threading.get_ident():
            self._wake(self._couriers)
        else:
            loop.call_from_thread(lambda: self._wake(self._couriers))

    async def wait_until_delivered(self) -> None:
        """Wait for what was posted. A listener doesn't, since it would be waiting for itself."""
        if self not in _listening_to.get():
            while self._audience.run is self and (self._delivering or self._audience.outbox):
                await self._next_lull()

    async def keep_pace(self) -> None:
        """Wait while the reader is far behind, unless the run is stopping."""
        if self.full and not self.stopped:
            with self.guard():
                await self.wait_for_reader()

    async def flush(self) -> None:
        while self._delivering:
            with self.guard(math.inf):
                await self._next_lull()
        audience = self._audience
        self._delivering = True
        try:
            while audience.outbox:
                event = audience.outbox.popleft()
                for token, listener in audience.listeners.items():
                    if token in self._failed or token not in audience.listeners:
                        continue
                    try:
                        waiting = listener(event)
                        if waiting is not None and inspect.isawaitable(waiting):
                            await self._hear_out(token, event, waiting)
                    except BaseException as error:
                        self._failed.add(token)
                        self.fail(error)
                if self._earlier_events:
                    self._earlier_events -= 1
                elif self.has_reader:
                    self.push(event)
        finally:
            self._delivering = False
            if self._delivered is not None:
                self._delivered.set()
                self._delivered = None

    async def _deliver_posted(self) -> None:
        """Delivers what is posted while the driver is waiting for something else."""
        loop = self._loop or self._bind()
        with anyio.CancelScope(shield=True), self.own_task():
            while self._audience.run is self:
                if self._audience.outbox and not self._delivering:
                    await self.flush()
                else:
                    with self.guard(math.inf):
                        await loop.wait(self._couriers)

    async def _next_lull(self) -> None:
        self._delivered = self._delivered or anyio.Event()
        await self._delivered.wait()

    async def _hear_out(self, token: object, event: object, waiting: Awaitable[object]) -> None:
        # Updates have a small grace of their own, so that a backlog of them leaves all of it to the closing events.
        is_update = isinstance(event, _UPDATES)
        used = self._grace_used.get((token, is_update), 0.0)
        grace = self._audience.grace / (10 if is_update else 1) - used
        began = None if self._stopped_at is None else self._now()
        outer = _listening_to.set((*_listening_to.get(), self))
        try:
            with self.scope(grace) as scope:
                await waiting
        finally:
            _listening_to.reset(outer)
        if self._stopped_at is not None:
            self._grace_used[token, is_update] = used + self._now() - (began or self._stopped_at)
            if scope.cancelled_caught and grace > 0 and not is_update:
                logger.warning("a listener was cancelled, since its grace after the agent's stop ran out")


def wrong_answer(hook: str, expected: str, answer: object) -> TypeError:
    return TypeError(f"{hook} must return {expected} or None, not {type(answer).__name__}")
