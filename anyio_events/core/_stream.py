"""The event stream: a queue with one reader, one result, and a block that owns its producer.

Rules that the code below relies on:

- All changes of state are synchronous. A task only ever waits for a wake-up and then looks again, so a
  cancellation, even asyncio's in the same tick as a delivery, can't take an event with it.
- Events cross the memory object stream in batches. The batch in the channel stays open, and ``push`` appends
  to it, until the reader takes it. A reader that is already waiting is handed the event directly.
- Every ending goes through ``_close``, which empties and closes the channel.
"""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import anyio

from ._future import ResultFuture
from ._loop import Loop, uninterruptible

if TYPE_CHECKING:
    from anyio.abc import TaskGroup

TEvent = TypeVar("TEvent")
TResult = TypeVar("TResult")

DEFAULT_MAX_BUFFER = 1024
_YIELD_EVERY = 64
_NO_RESULT: Any = object()
_NOT_ENTERED = "this stream starts when its block is entered: use 'async with ... as events:' around this"

_logger = logging.getLogger("anyio_events")


class NoResultError(Exception):
    """The stream ended with no terminal event and no result."""


class EventStream(Generic[TEvent, TResult]):
    """A stream of events that ends in one terminal event, which gives its result.

    It can be made outside an event loop. Only :meth:`abort` may be called from another thread.

    Args:
        is_complete: Tells whether an event is terminal.
        extract_result: Gives the result, from the terminal event.
        on_abort: Makes the terminal event of a stream that was aborted.
        on_error: Makes the terminal event of a stream whose producer raised, or returned without one.
        max_buffer: How many unread events make :meth:`send` wait. May be ``math.inf``.
    """

    def __init__(
        self,
        is_complete: Callable[[TEvent], bool],
        extract_result: Callable[[TEvent], TResult],
        *,
        on_abort: Callable[[], TEvent] | None = None,
        on_error: Callable[[Exception], TEvent] | None = None,
        max_buffer: float = DEFAULT_MAX_BUFFER,
    ) -> None:
        self._sender, self._receiver = anyio.create_memory_object_stream[deque[TEvent]](1)
        if not max_buffer >= 1:
            raise ValueError(f"max_buffer must be at least 1, not {max_buffer!r}")
        self._is_complete = is_complete
        self._extract_result = extract_result
        self._on_abort = on_abort
        self._on_error = on_error
        self._max_buffer = max_buffer

        self._open_batch: deque[TEvent] | None = None
        self._taken: deque[TEvent] = deque()
        self._unread = 0
        self._ended = False
        self._future: ResultFuture[TResult] = ResultFuture()
        self._result_waiters = 0
        self._reading = False
        self._reads_before_yield = self._sends_before_yield = _YIELD_EVERY
        self._readers: list[Any] = []
        self._senders: list[Any] = []
        self._joiners: list[Any] = []

        self._loop: Loop | None = None
        self._binding = threading.RLock()
        self._scope: anyio.CancelScope | None = None
        self._aborted = False
        self._pending: tuple[Callable[[Any], Awaitable[object]], TaskGroup | None] | None = None
        self._entered = False
        self._producing = False
        self._producer_task: object = None  # from its first step on
        self._unreported: BaseException | None = None

    def __del__(self) -> None:
        # A stream that is dropped before its end holds nothing that is worth the channel's warning.
        if hasattr(self, "_receiver"):
            self._sender.close()
            self._receiver.close()

    # Producing

    @uninterruptible
    def push(self, event: TEvent) -> bool:
        """Queue ``event`` without waiting. After the end it is ignored, and False is returned."""
        if self._ended:
            return False
        terminal = self._is_complete(event)
        if terminal:
            self._future.set_result(self._extract_result(event))
        if self._readers:  # Nothing is unread, so there is no queue to join.
            self._taken.append(event)
            self._wake(self._readers)
        else:
            batch = self._open_batch
            if batch is None:
                batch = self._open_batch = deque()
                self._sender.send_nowait(batch)
            batch.append(event)
        self._unread += 1
        if terminal:
            self._close()
        return True

    async def send(self, event: TEvent) -> bool:
        """:meth:`push`, then :meth:`wait_for_reader`. The event is queued even if this is cancelled."""
        accepted = self.push(event)
        await self.wait_for_reader()
        return accepted

    @property
    def full(self) -> bool:
        """Whether a producer should wait, since the reader is ``max_buffer`` behind and nobody awaits the result."""
        return self._unread >= self._max_buffer and not (self._ended or self._result_waiters)

    @uninterruptible
    async def wait_for_reader(self) -> None:
        """Wait while the stream is :attr:`full`. Notices a cancelled scope even when it is not."""
        loop = self._loop or self._bind()
        self._sends_before_yield -= 1
        if self._sends_before_yield:
            await loop.checkpoint_if_cancelled()
        else:
            self._sends_before_yield = _YIELD_EVERY
            await loop.checkpoint()
        while self.full:
            await loop.wait(self._senders)

    @uninterruptible
    def end(self, result: TResult = _NO_RESULT) -> None:
        """End the stream, if it hasn't ended. Without ``result``, :meth:`result` raises :class:`NoResultError`."""
        if result is not _NO_RESULT:
            self._future.set_result(result)
        self._close()

    # Reading

    @property
    def unread(self) -> int:
        """How many events can be read without waiting."""
        return self._unread

    def __aiter__(self) -> Self:
        return self

    @uninterruptible
    async def __anext__(self) -> TEvent:
        if self._reading:
            raise anyio.BusyResourceError("receiving from")
        loop = self._loop or self._bind()
        self._reading = True
        try:
            # Also before a wait: on asyncio, a wake-up can overtake the delivery of a scope's cancellation.
            await loop.checkpoint_if_cancelled()
            if self._unread or self._ended:
                self._reads_before_yield -= 1
                if not self._reads_before_yield:
                    self._reads_before_yield = _YIELD_EVERY
                    await loop.checkpoint()
            while not (self._unread or self._ended):
                await loop.wait(self._readers)
        finally:
            self._reading = False

        if not self._taken:
            if self._ended:
                raise StopAsyncIteration
            self._taken = self._receiver.receive_nowait()
            self._open_batch = None
        self._unread -= 1
        if self._senders and self._unread < self._max_buffer:
            loop.wake(self._senders)
        return self._taken.popleft()

    async def receive(self) -> TEvent:
        """Return the next event. If this is cancelled, no event is lost, and the stream goes on.

        Raises:
            anyio.EndOfStream: All events have been read.
            anyio.BusyResourceError: Another task is reading.
        """
        try:
            return await self.__anext__()
        except StopAsyncIteration:
            raise anyio.EndOfStream from None

    @uninterruptible
    async def result(self) -> TResult:
        """Wait for the result. It takes no events from the reader, and lifts backpressure while it waits.

        Raises:
            NoResultError: The stream ended without one. If the producer's exception ended it, that is raised.
        """
        if self._loop is None and not self._ended:
            self._bind()
        self._result_waiters += 1
        self._wake(self._senders)
        try:
            return await self._future.result()
        finally:
            self._result_waiters -= 1

    def result_nowait(self) -> TResult:
        """Like :meth:`result`, but raises ``anyio.WouldBlock`` while the stream goes on."""
        return self._future.result_nowait()

    # Stopping

    @property
    def cancel_scope(self) -> anyio.CancelScope:
        """The producer's scope. Cancelling it, or its deadline passing, is an abort."""
        if self._scope is None:
            self._scope = anyio.CancelScope()
        return self._scope

    @uninterruptible
    def abort(self) -> None:
        """Cancel the producer and end the stream. Idempotent, and safe from any task or thread.

        The producer may still push while it unwinds. Events that are queued stay readable.
        """
        with self._binding:
            loop = self._loop
            if loop is None or loop.thread == threading.get_ident():
                self._abort()
            else:
                loop.call_from_thread(self._abort)

    def _abort(self) -> None:
        if self._producing and self._loop is not None:
            self._loop.cancel(self.cancel_scope)
        elif self._pending is None:
            self._conclude(None)
        self._aborted = True

    # The block

    def running(self, producer: Callable[[Self], Awaitable[object]], task_group: TaskGroup | None = None) -> Self:
        """Use as ``async with events.running(producer):`` to run ``await producer(events)`` during the block.

        Entering can't be cancelled. Leaving, in any way and from any task, aborts the producer and waits for it.
        The block holds no cancel scope in the caller's task, so it is safe to ``yield`` inside it. An exception
        of the producer that no terminal event reports is raised on leaving; if the block is already being left
        by another exception, that one goes on, and the producer's is logged.

        Args:
            producer: An async function that takes this stream.
            task_group: Where the producer runs. By default it is a task of the event loop itself.
        """
        if self._entered or self._pending is not None:
            raise RuntimeError("this stream already has a producer; make a new stream for each run")
        self._pending = producer, task_group
        return self

    @uninterruptible
    async def __aenter__(self) -> Self:
        if self._entered:
            raise RuntimeError("a stream can be entered only once; make a new one")
        with self._binding:
            pending, self._pending = self._pending, None
            self._entered = True
            loop = self._bind()
            if pending is not None:
                self._start(loop, *pending)
        return self

    @uninterruptible
    async def __aexit__(
        self, exc_type: type[BaseException] | None, exc: BaseException | None, tb: TracebackType | None
    ) -> None:
        try:
            await self.aclose()
        except BaseException as cancelled:
            self._report(cancelled)
            raise
        self._report(exc)

    @uninterruptible
    async def aclose(self) -> None:
        """Abort, and wait until the producer is gone. It waits even when cancelled. In the producer, it only aborts."""
        self.abort()
        loop = self._loop
        if not self._producing or loop is None or loop.thread != threading.get_ident():
            return
        if loop.current_task() is not self._producer_task:
            await loop.join(lambda: not self._producing, self._joiners)

    def _start(self, loop: Loop, producer: Callable[[Any], Awaitable[object]], group: TaskGroup | None) -> None:
        async def produce() -> None:
            self._producer_task = loop.current_task()
            try:
                with scope:
                    await producer(self)
            except anyio.get_cancelled_exc_class():
                self._aborted = True
                raise
            except BaseException as error:
                # Carried to the block: escaping from a trio system task, it would end the whole run.
                self._unreported = error

        async def produce_in_group() -> None:
            try:
                await produce()
            finally:
                self._on_producer_gone()

        scope = self.cancel_scope
        if self._aborted:
            scope.cancel()
        self._producing = True
        if group is None:
            loop.spawn(produce, self._on_producer_gone)
            return
        try:
            group.start_soon(produce_in_group)
        except RuntimeError:  # The group has ended.
            self._on_producer_gone()
            raise

    def _on_producer_gone(self) -> None:
        self._producing = False
        error, self._unreported = self._unreported, None
        if error is not None or self._aborted or self.cancel_scope.cancel_called or self._producer_task is None:
            self._conclude(error)
        elif self._on_error is not None and not self._ended:
            self._conclude(RuntimeError("the producer returned without a terminal event"))
        self._close()
        self._wake(self._joiners)

    def _conclude(self, error: BaseException | None) -> None:
        """End the stream for a producer that was aborted (``error`` is None) or that raised."""
        try:
            if self._ended:
                pass
            elif not isinstance(error, Exception):
                if self._on_abort is not None:
                    self.push(self._on_abort())
            elif self._on_error is not None:
                self.push(self._on_error(error))
                error = None
        except Exception as hook_error:
            hook_error.__context__ = hook_error.__context__ or error
            error = hook_error
        if error is not None:
            self._unreported = error
        if isinstance(error, Exception):
            self._future.set_exception(error)
        self._close()

    def _report(self, leaving_with: BaseException | None) -> None:
        error, self._unreported = self._unreported, None
        if not self._producing:
            self._loop = None  # What is unread can be read later, even in another event loop.
        if error is None or error is leaving_with:
            return
        if leaving_with is None or not isinstance(error, Exception):
            raise error
        _logger.error("a stream's producer failed while its block was being left", exc_info=error)

    def _close(self) -> None:
        if self._ended:
            return
        self._ended = True
        self._on_abort = self._on_error = None  # A subclass's are a cycle, which would keep all that it holds.
        if not self._future.done():
            self._future.set_exception(NoResultError("the stream ended with no terminal event and no result"))
        if self._open_batch is not None:
            self._taken += self._receiver.receive_nowait()
            self._open_batch = None
        self._sender.close()
        self._receiver.close()
        self._wake(self._readers)
        self._wake(self._senders)

    def _bind(self) -> Loop:
        if self._pending is not None:
            raise RuntimeError(_NOT_ENTERED)
        with self._binding:
            self._loop = Loop.current()
        return self._loop

    def _wake(self, waiters: list[Any]) -> None:
        if waiters and self._loop is not None:
            self._loop.wake(waiters)
