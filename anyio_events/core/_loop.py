"""All that we ask of an event loop directly, because anyio has no word for it.

anyio starts tasks only in task groups, and a task group is a cancel scope in the caller's task. Web handlers
yield from inside our blocks; when such a generator is abandoned, its scope is left in another task or out of
order, and both back ends crash. So a producer is a task of the loop itself, and its block joins it.

Waiting is here too: an ``anyio.Event`` for each wait would cost more than decoding the event waited for.
"""

from __future__ import annotations

import contextvars
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar, cast

import anyio
from anyio.lowlevel import EventLoopToken, current_token

TaskBody = Callable[[], Coroutine[Any, Any, None]]
F = TypeVar("F", bound=Callable[..., Any])

_to_protect: list[Callable[..., Any]] = []


def uninterruptible(function: F) -> F:
    """On trio, hold Ctrl-C back from ``function`` until a checkpoint, as trio does for its own primitives.

    trio is optional, so it is told when it is first met. It marks the code and wraps nothing, so calls cost the same.
    """
    _to_protect.append(function)
    return function


class Loop(ABC):
    """The running event loop."""

    current_task: Callable[[], object]

    def __init__(self, token: EventLoopToken) -> None:
        self.thread = threading.get_ident()
        self.checkpoint = token.backend_class.checkpoint
        self.checkpoint_if_cancelled = token.backend_class.checkpoint_if_cancelled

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
    async def wait(self, waiters: list[Any]) -> None:
        """Sleep, listed in ``waiters``, until :meth:`wake` or a cancellation."""

    @abstractmethod
    def wake(self, waiters: list[Any]) -> None:
        """Wake all ``waiters``."""

    def cancel(self, scope: anyio.CancelScope) -> None:
        """Cancel ``scope``, from the loop's thread."""
        scope.cancel()

    async def join(self, is_over: Callable[[], bool], waiters: list[Any]) -> None:
        """Wait for ``is_over()``, whatever cancels the caller meanwhile."""
        # A shield stops neither asyncio's Task.cancel() nor trio's Ctrl-C, so those are put off by hand.
        put_off = None
        with anyio.CancelScope(shield=True):
            while not is_over():
                try:
                    await self.wait(waiters)
                except (anyio.get_cancelled_exc_class(), KeyboardInterrupt) as cancelled:
                    put_off = cancelled
        if put_off is not None:
            raise put_off


class _Asyncio(Loop):
    def __init__(self, token: EventLoopToken) -> None:
        import asyncio

        super().__init__(token)
        self._loop = cast(asyncio.AbstractEventLoop, token.native_token)
        self.current_task = asyncio.current_task
        self._already_cancelled = asyncio.InvalidStateError

    def spawn(self, body: TaskBody, then: Callable[[], None]) -> None:
        async def task() -> None:
            if not spawned:  # An eager task factory is running us inside the caller, who was promised no I/O.
                await self.checkpoint()
            await body()

        spawned = False
        self._task = self._loop.create_task(task(), name="anyio_events producer")
        spawned = True
        # A callback, since a task that is cancelled before its first step never enters its body.
        self._task.add_done_callback(lambda _: then())

    def call_from_thread(self, function: Callable[[], None]) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function)

    def cancel(self, scope: anyio.CancelScope) -> None:
        if self._loop.is_running():
            scope.cancel()
        else:  # between two calls of run_until_complete(), where anyio finds no loop
            self.call_from_thread(scope.cancel)

    async def wait(self, waiters: list[Any]) -> None:
        future = self._loop.create_future()
        waiters.append(future)
        try:
            await future
        except BaseException:
            with suppress(ValueError):
                waiters.remove(future)
            raise

    def wake(self, waiters: list[Any]) -> None:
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
        self._token = cast(lowlevel.TrioToken, token.native_token)
        self.checkpoint_if_cancelled = lowlevel.checkpoint_if_cancelled
        with suppress(IndexError):
            while _to_protect:
                lowlevel.enable_ki_protection(_to_protect.pop())

    def spawn(self, body: TaskBody, then: Callable[[], None]) -> None:
        async def task() -> None:
            try:
                await body()
            finally:
                then()

        self._trio.spawn_system_task(task, name="anyio_events producer", context=contextvars.copy_context())

    def call_from_thread(self, function: Callable[[], None]) -> None:
        with suppress(RuntimeError):
            self._token.run_sync_soon(function)

    async def wait(self, waiters: list[Any]) -> None:
        trio = self._trio
        task = trio.current_task()
        waiters.append(task)

        def give_up(_: object) -> Any:
            waiters.remove(task)
            return trio.Abort.SUCCEEDED

        await trio.wait_task_rescheduled(give_up)

    def wake(self, waiters: list[Any]) -> None:
        while waiters:
            self._trio.reschedule(waiters.pop())
