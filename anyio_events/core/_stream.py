"""The event stream: a channel with one reader, one result, and a block that owns its producer.

========  ==========================================  ==========  ====================  ============================
State     Reached by                                  ``push``    Reading               ``abort``
========  ==========================================  ==========  ====================  ============================
open      making it; entering it                      queues      waits for an event    *stopping* if a producer is
                                                                                        running, or else *ended*
pending   ``running()``, until the block is entered   queues      ``RuntimeError``      takes effect on entering
stopping  ``abort()``; leaving the block              queues      waits for an event    nothing
ended     a terminal event; ``end()``; the producer   is ignored  gives what is unread  cancels a producer that is
          returning, raising, or finishing a stop                                       still running
========  ==========================================  ==========  ====================  ============================

Rules that the code below relies on:

- The memory object channel is the one buffer, and every event crosses it. Its size has no limit, since ``push`` never
  waits; ``send`` and ``wait_for_reader`` keep to ``max_buffer``.
- All changes of state are synchronous. Nobody waits inside the channel, whose ``receive()`` loses an item to asyncio's
  ``Task.cancel()``. A task waits for a wake-up and then looks again, so a cancellation can't take an event with it.
- Every ending goes through ``_close``, and the result is set by then.
"""

import threading
from collections.abc import Awaitable, Callable
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import anyio
from anyio.abc import ObjectReceiveStream, TaskGroup

from ._caller import Caller, wait_while_caller_is_cancelled
from ._channel import open_channel
from ._future import ResultFuture
from ._interrupts import call_hook, uninterruptible
from ._loop import Loop, Waiters
from ._task import OwnedTask, is_interrupt

DEFAULT_MAX_BUFFER = 1024
_YIELD_EVERY = 64
_NO_RESULT: Any = object()
_NOT_ENTERED = "this stream starts when its block is entered: use 'async with ... as events:' around this"


class NoResultError(Exception):
    """The stream ended with no terminal event and no result."""


class EventStream[TEvent, TResult](ObjectReceiveStream[TEvent]):
    """A stream of events that ends in one terminal event, which gives its result.

    It can be made outside an event loop. Only :meth:`abort` may be called from another thread. For example::

        async def count(events: EventStream[int, str]) -> None:
            for number in (3, 2, 1, 0):
                await events.send(number)

        async with EventStream(lambda number: number == 0, lambda _: "lift-off").running(count) as events:
            async for number in events:
                print(number)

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
        if not max_buffer >= 1:
            raise ValueError(f"max_buffer must be at least 1, not {max_buffer!r}")
        self._is_complete = is_complete
        self._extract_result = extract_result
        self._on_abort = on_abort
        self._on_error = on_error
        self._max_buffer = max_buffer
        self._resume_below = max_buffer  # A waiting producer is woken when fewer events than this are unread.

        self._sender, receiver = open_channel()
        self._put: Callable[[TEvent], None] = self._sender.send_nowait
        self._take: Callable[[], TEvent] = receiver.receive_nowait
        self._unread = 0  # The channel's own statistics() would cost more than an event does.
        self._ended = False
        self._future: ResultFuture[TResult] = ResultFuture()
        self._reading = False
        self._awaiting_result = 0
        self._reads_before_yield = self._sends_before_yield = _YIELD_EVERY
        self._readers: Waiters = []
        self._senders: Waiters = []
        self._result_waiters: Waiters = []

        self._loop: Loop | None = None
        self._binding = threading.RLock()  # so that another thread's abort() sees the loop and the task together
        self._scope: anyio.CancelScope | None = None
        self._aborted = False
        self._ends_at_abort = False
        self._pending: tuple[Callable[[Any], Awaitable[object]], TaskGroup | None] | None = None
        self._entered = False
        self._task: OwnedTask | None = None
        self._caller: Caller | None = None

    # Producing

    @uninterruptible
    def push(self, event: TEvent) -> bool:
        """Queue ``event`` without waiting. After the end it is ignored, and False is returned."""
        if self._ended:
            return False
        if not self._is_complete(event):
            return self._queue(event)
        self._future.set_result(self._extract_result(event))
        self._queue(event)
        self._close()
        return True

    @uninterruptible
    def _queue(self, event: TEvent) -> bool:
        """:meth:`push`, for a subclass that knows that ``event`` isn't terminal."""
        if self._ended:
            return False
        self._put(event)
        self._unread += 1
        if self._readers:
            self._wake(self._readers)
        return True

    async def send(self, event: TEvent) -> bool:
        """:meth:`push`, then :meth:`wait_for_reader`. The event is queued even if this is cancelled."""
        accepted = self.push(event)
        await self.wait_for_reader()
        return accepted

    @property
    def full(self) -> bool:
        """Whether a producer should wait, since the reader is ``max_buffer`` behind and nobody awaits the result."""
        return self._unread >= self._max_buffer and not (self._ended or self._aborted or self._awaiting_result)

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
            await loop.checkpoint_if_cancelled()  # An abort wakes us too.

    @uninterruptible
    def end(self, result: TResult = _NO_RESULT) -> None:
        """End the stream, if it hasn't ended. Without ``result``, :meth:`result` raises :class:`NoResultError`."""
        if result is not _NO_RESULT:
            self._future.set_result(result)
        self._close()

    def new_branch(self) -> EventStream[TEvent, TResult]:
        """An empty stream that ends as this one does, for :func:`tee` to push this one's events to.

        A subclass overrides it if its ``on_abort`` would change this stream too.
        """
        return EventStream(
            self._is_complete, self._extract_result, on_abort=self._on_abort, max_buffer=self._max_buffer
        )

    # Reading

    @property
    def unread(self) -> int:
        """How many events can be read without waiting."""
        return self._unread

    @property
    def ended(self) -> bool:
        """Whether no more events will be queued. Some may still be unread."""
        return self._ended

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
            while not self._unread:
                if self._ended:
                    self._raise_interrupt()
                    raise StopAsyncIteration
                if self._caller is not None and self._caller.holding:
                    await self._answer_held_producer(self._caller)
                if not (self._unread or self._ended):
                    await loop.wait(self._readers)
        finally:
            self._reading = False
        # The end of receive_nowait(), repeated, since a call here would add a tenth to the cost of an event.
        self._unread -= 1
        if self._senders and self._unread < self._resume_below:
            loop.wake(self._senders)
        return self._take()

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
    def receive_nowait(self) -> TEvent:
        """Return the next event, if there is one already. It works in a cancelled scope, and after the block.

        Raises:
            anyio.WouldBlock: No event is waiting, but more will come.
            anyio.EndOfStream: All events have been read.
            anyio.BusyResourceError: Another task is reading.
        """
        if self._reading:
            raise anyio.BusyResourceError("receiving from")
        if not self._unread:
            if self._pending is not None:
                raise RuntimeError(_NOT_ENTERED)
            if self._caller is not None and self._caller.holding:
                self._caller.see_reader()
            raise anyio.EndOfStream if self._ended else anyio.WouldBlock
        self._unread -= 1
        if self._senders and self._unread < self._resume_below:
            self._wake(self._senders)
        return self._take()

    @uninterruptible
    async def result(self) -> TResult:
        """Wait for the result. It takes no events from the reader, and lifts backpressure while it waits.

        Raises:
            NoResultError: The stream ended without one. If the producer's exception ended it, that is raised.
        """
        if self._ended:
            return await self._future.result()
        loop = self._loop or self._bind()
        self._awaiting_result += 1
        self._wake(self._senders)
        try:
            while not self._ended:
                if self._caller is not None and self._caller.holding:
                    await self._answer_held_producer(self._caller)
                if not self._ended:
                    await loop.wait(self._result_waiters)
        finally:
            self._awaiting_result -= 1
        self._raise_interrupt()
        return self._future.result_nowait()

    def result_nowait(self) -> TResult:
        """Like :meth:`result`, but raises ``anyio.WouldBlock`` while the stream goes on."""
        return self._future.result_nowait()

    async def _answer_held_producer(self, caller: Caller) -> None:
        await wait_while_caller_is_cancelled()  # This reader may be another block's producer.
        if caller.holding:
            caller.see_reader()

    def _raise_interrupt(self) -> None:
        """A Ctrl-C that landed in the producer doesn't wait until the block is left."""
        if self._task is not None and is_interrupt(self._task.error):
            self._task.report(None)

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
        self._aborted = True
        if self._task is not None:
            self._task.cancel()
        if self._ends_at_abort or not (self._pending or self._producing):
            self._conclude(None)
        self._wake(self._senders)
        self._stop_watching_caller()

    # The block

    def running(
        self,
        producer: Callable[[Self], Awaitable[object]],
        task_group: TaskGroup | None = None,
        *,
        ends_at_abort: bool = False,
    ) -> Self:
        """Use as ``async with events.running(producer):`` to run ``await producer(events)`` during the block.

        Entering can't be cancelled. Leaving, in any way and from any task, aborts the producer and waits for it.
        The block holds no cancel scope in the caller's task, so it is safe to ``yield`` inside it. An exception
        of the producer that no terminal event reports is raised on leaving, even in place of a cancellation; if the
        block is being left by an error of its own, that one goes on, and the producer's is logged.

        Args:
            producer: An async function that takes this stream.
            task_group: Where the producer runs. By default it is a task of the event loop itself.
            ends_at_abort: End the stream within :meth:`abort`, for a producer that pushes nothing as it unwinds.
        """
        if self._entered or self._pending is not None or self._task is not None:
            raise RuntimeError("this stream already has a producer; make a new stream for each run")
        self._pending = producer, task_group
        self._ends_at_abort = ends_at_abort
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
                self._start(*pending, Caller(loop))
        return self

    @uninterruptible
    async def __aexit__(
        self, exc_type: type[BaseException] | None, exc: BaseException | None, tb: TracebackType | None
    ) -> None:
        try:
            await self.aclose()
        except BaseException as cancelled:
            exc = cancelled
            raise
        finally:
            if not self._producing:
                self._loop = None  # What is unread can be read later, even in another event loop.
            if self._task is not None:
                self._task.report(exc)

    if not TYPE_CHECKING:  # Type checkers should go on refusing a plain "with".

        def __enter__(self):
            raise TypeError("use 'async with' on this stream; for code that isn't async, there is anyio_events.sync")

        def __exit__(self, *_):
            """Python looks for this before it calls ``__enter__``."""

    @uninterruptible
    async def aclose(self) -> None:
        """Abort, and wait until the producer is gone. It waits even when cancelled. In the producer, it only aborts."""
        self.abort()
        if self._task is not None and self._loop is not None and self._loop.thread == threading.get_ident():
            await self._task.join()

    def _start(self, producer: Callable[[Any], Awaitable[object]], group: TaskGroup | None, caller: Caller) -> None:
        async def produce() -> None:
            caller.adopt_current_task()
            await call_hook(producer, self)

        self._caller = caller
        self._scope = scope = self._scope or caller.loop.backend.create_cancel_scope()
        caller.add_stream(self._readers, self._result_waiters)
        if self._aborted:
            scope.cancel()
            self._stop_watching_caller()
        self._task = OwnedTask(
            produce,
            scope=scope,
            on_done=self._on_producer_gone,
            is_watched=lambda: self._reading or self._awaiting_result > 0,
        )
        self._task.start(group, self._loop or self._bind())

    def _on_producer_gone(self) -> None:
        task = self._task
        assert task is not None
        if not task.finished or self._aborted or self.cancel_scope.cancel_called:
            error, task.error = task.error, None
            self._conclude(error)
        elif self._on_error is not None and not self._ended:
            self._conclude(RuntimeError("the producer returned without a terminal event"))
        self._close()
        self._stop_watching_caller()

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
        if error is not None and self._task is not None:
            self._task.error = error  # No event reports it, so the block will.
        if isinstance(error, Exception):
            self._future.set_exception(error)
        self._close()

    def _close(self) -> None:
        if self._ended:
            return
        self._ended = True
        self._on_abort = self._on_error = None  # A subclass's are a cycle, which would keep all that it holds.
        if not self._future.done():
            self._future.set_exception(NoResultError("the stream ended with no terminal event and no result"))
        self._sender.close()
        self._wake(self._readers)
        self._wake(self._senders)
        self._wake(self._result_waiters)

    @property
    def _producing(self) -> bool:
        return self._task is not None and self._task.running

    def _stop_watching_caller(self) -> None:
        caller, self._caller = self._caller, None
        if caller is not None:
            caller.remove_stream()

    def _bind(self) -> Loop:
        if self._pending is not None:
            raise RuntimeError(_NOT_ENTERED)
        with self._binding:
            self._loop = Loop.current()
        return self._loop

    def _wake(self, waiters: Waiters) -> None:
        if waiters and self._loop is not None:
            self._loop.wake(waiters)
