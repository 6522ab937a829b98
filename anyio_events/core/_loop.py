"""All that we ask of an event loop directly, because anyio has no word for it.

Starting a task outside any task group is here; ``_task.py`` says why we need that. Waiting is here too: an
``anyio.Event`` for each wait would cost more than decoding the event that is waited for.
"""

import contextvars
import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, cast

import anyio
from anyio.abc import AsyncBackend
from anyio.lowlevel import EventLoopToken, current_token

from ._interrupts import give_marks_to_trio

type TaskBody = Callable[[], Coroutine[Any, Any, None]]
#: The tasks that sleep until one thing happens, in whatever form their loop needs to wake them.
type Waiters = list[Any]

_TASK_NAME = "anyio_events task"


class Loop(ABC):
    """The running event loop.

    Attributes:
        backend: What anyio's functions call, once they have looked up the running loop. This saves the look-up.
    """

    thread: int
    backend: type[AsyncBackend]
    checkpoint: Callable[[], Awaitable[None]]
    checkpoint_if_cancelled: Callable[[], Awaitable[None]]
    current_task: Callable[[], object]
    time: Callable[[], float]

    def __init__(self, token: EventLoopToken) -> None:
        self.thread = threading.get_ident()
        self.backend = backend = token.backend_class
        self.checkpoint = backend.checkpoint
        self.checkpoint_if_cancelled = backend.checkpoint_if_cancelled
        self._cancelled = backend.cancelled_exception_class()

    @staticmethod
    def current() -> Loop:
        token = current_token()
        return _Trio(token) if hasattr(token.native_token, "run_sync_soon") else _Asyncio(token)

    @abstractmethod
    def spawn(self, body: TaskBody, then: Callable[[], None]) -> None:
        """Start ``body`` in the caller's context, and call ``then`` when it is over. Neither may raise."""

    @abstractmethod
    def call_from_thread(self, function: Callable[[], None]) -> None:
        """Have the loop call ``function`` soon, unless the loop has finished."""

    @abstractmethod
    async def wait(self, waiters: Waiters) -> None:
        """Sleep, listed in ``waiters``, until :meth:`wake` or a cancellation."""

    @abstractmethod
    def wake(self, waiters: Waiters) -> None:
        """Wake all ``waiters``."""

    def cancel(self, scope: anyio.CancelScope) -> None:
        """Cancel ``scope``, from the loop's thread."""
        scope.cancel()

    def is_cancellation(self, error: BaseException) -> bool:
        """Whether ``error`` is this loop's cancellation, or a group of nothing else."""
        if isinstance(error, BaseExceptionGroup):
            return error.split(self._cancelled)[1] is None
        return isinstance(error, self._cancelled)

    def watch_current_task(self) -> Callable[[], bool]:
        """A function that tells, from any task of this loop, whether the current task is being cancelled."""
        return self.backend.get_current_task().has_pending_cancellation

    async def join(self, is_over: Callable[[], bool], waiters: Waiters) -> None:
        """Wait for ``is_over()``, whatever cancels the caller meanwhile."""
        # A shield stops neither asyncio's Task.cancel() nor trio's Ctrl-C, so those are put off by hand.
        put_off = None
        with self.backend.create_cancel_scope(shield=True):
            while not is_over():
                try:
                    await self.wait(waiters)
                except (self._cancelled, KeyboardInterrupt) as cancelled:
                    put_off = cancelled
        if put_off is not None:
            raise put_off

    def interrupt_main_task(self) -> bool:
        """Pass a Ctrl-C that landed in one of our tasks on to the main task. Returns whether that could be done."""
        return False


def current_clock() -> Callable[[], float]:
    """``anyio.current_time`` for this event loop, without the cost of finding the loop at each call."""
    return Loop.current().time


class _Asyncio(Loop):
    def __init__(self, token: EventLoopToken) -> None:
        import asyncio

        super().__init__(token)
        self._loop = cast(asyncio.AbstractEventLoop, token.native_token)
        self.current_task = partial(asyncio.current_task, self._loop)
        self.time = self._loop.time
        self._already_cancelled = asyncio.InvalidStateError
        self._tasks: set[object] = set()  # The loop itself holds its tasks only weakly.

    def spawn(self, body: TaskBody, then: Callable[[], None]) -> None:
        async def run() -> None:
            if not spawned:  # An eager task factory is running us inside the caller, who was promised no I/O.
                await self.checkpoint()
            await body()
            # Now, not a turn of the loop later, when a reader may be waiting to leave its block.
            task.remove_done_callback(on_done)
            on_done(task)

        def on_done(task: object) -> None:
            self._tasks.discard(task)
            then()

        spawned = False
        task = self._loop.create_task(run(), name=_TASK_NAME)
        spawned = True
        self._tasks.add(task)
        # A callback, since a task that is cancelled before its first step never enters its body.
        task.add_done_callback(on_done)

    def call_from_thread(self, function: Callable[[], None]) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function)

    def cancel(self, scope: anyio.CancelScope) -> None:
        if self._loop.is_running():
            scope.cancel("its block was stopped")
        else:  # between two calls of run_until_complete(), where anyio finds no loop
            self.call_from_thread(scope.cancel)

    def watch_current_task(self) -> Callable[[], bool]:
        # Task.cancel() is pending only until the task next runs, but it stays counted while the task cleans up.
        task: Any = self.current_task()
        pending, before = super().watch_current_task(), task.cancelling()
        return lambda: not task.done() and (task.cancelling() > before or pending())

    async def wait(self, waiters: Waiters) -> None:
        future = self._loop.create_future()
        waiters.append(future)
        try:
            await future
        except BaseException:
            with suppress(ValueError):
                waiters.remove(future)
            raise

    def wake(self, waiters: Waiters) -> None:
        for future in waiters:
            try:  # Asking first would race with Ctrl-C, whose handler cancels between any two lines.
                future.set_result(None)
            except self._already_cancelled:
                continue
        waiters.clear()


class _Trio(Loop):
    def __init__(self, token: EventLoopToken) -> None:
        from trio import lowlevel

        super().__init__(token)
        self._trio = lowlevel
        self.current_task = lowlevel.current_task
        self.time = lowlevel.current_clock().current_time
        self._token = cast(lowlevel.TrioToken, token.native_token)
        self.checkpoint_if_cancelled = lowlevel.checkpoint_if_cancelled
        give_marks_to_trio()

    def spawn(self, body: TaskBody, then: Callable[[], None]) -> None:
        async def run() -> None:
            try:
                await body()
            finally:
                then()

        self._trio.spawn_system_task(run, name=_TASK_NAME, context=contextvars.copy_context())

    def call_from_thread(self, function: Callable[[], None]) -> None:
        with suppress(RuntimeError):
            self._token.run_sync_soon(function)

    def watch_current_task(self) -> Callable[[], bool]:
        # anyio can't answer for a task that has finished, and such a task has no frame.
        coroutine: Any = self._trio.current_task().coro
        pending = super().watch_current_task()
        return lambda: coroutine.cr_frame is not None and pending()

    def interrupt_main_task(self) -> bool:
        if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
            return False
        try:  # In protected code such as this, trio's handler sends the interrupt to the main task.
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:  # The handler isn't trio's.
            return False
        return True

    async def wait(self, waiters: Waiters) -> None:
        trio = self._trio
        task = trio.current_task()
        waiters.append(task)

        def give_up(_: object) -> Any:
            waiters.remove(task)
            return trio.Abort.SUCCEEDED

        await trio.wait_task_rescheduled(give_up)

    def wake(self, waiters: Waiters) -> None:
        while waiters:
            self._trio.reschedule(waiters.pop())
