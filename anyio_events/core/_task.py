"""A task that its block owns.

anyio starts tasks only in task groups, and a task group is a cancel scope in the caller's task. Web handlers yield
from inside our blocks; when such a generator is abandoned, its scope is left in another task or out of order, and both
back ends crash. So an owned task is a task of the event loop itself, and its owner must join it.

Rules:

- Joining outlasts every cancellation: a cancel scope, asyncio's ``Task.cancel()``, and Ctrl-C on trio. Clean-up that
  must finish gets the same through :func:`run_to_the_end`.
- No exception escapes from the task, since on trio that would end the whole run. It is kept for the owner.
- A Ctrl-C that lands in the task is kept for the owner too, if the owner is waiting. If not, it goes to the main task.
"""

import logging
from collections.abc import Awaitable, Callable
from types import TracebackType
from typing import Self

import anyio
from anyio.abc import TaskGroup

from ._interrupts import uninterruptible
from ._loop import Loop, Waiters

_logger = logging.getLogger("anyio_events")


class OwnedTask:
    """Runs ``await function()`` during an ``async with`` block, which holds no cancel scope in the caller's task.

    Leaving the block, in any way and from any task, cancels the task, waits for it, and raises its exception. In place
    of the block, call :meth:`start`, and later :meth:`join`.

    Args:
        function: What to run. On trio it is protected from Ctrl-C, so call users' code through ``call_hook``.
        scope: The scope to run it in.
        on_done: Called once it is over, before any joiner wakes. It must not raise.
        is_watched: Tells whether someone other than a joiner is waiting for the outcome.

    Attributes:
        cancel_scope: The task's scope.
        running: Whether it has been started, and isn't over.
        finished: Whether the function returned, without being cancelled.
        error: What it raised, other than a cancellation.
    """

    def __init__(
        self,
        function: Callable[[], Awaitable[object]],
        *,
        scope: anyio.CancelScope | None = None,
        on_done: Callable[[], None] | None = None,
        is_watched: Callable[[], bool] = bool,
    ) -> None:
        self.cancel_scope: anyio.CancelScope = anyio.CancelScope() if scope is None else scope
        self.running: bool = False
        self.finished: bool = False
        self.error: BaseException | None = None
        self._function = function
        self._on_done = on_done
        self._is_watched = is_watched
        self._task: object = None  # from its first step on
        self._joiners: Waiters = []

    @uninterruptible
    def start(self, task_group: TaskGroup | None = None, loop: Loop | None = None) -> None:
        """Start it, in ``task_group`` if one is given. ``loop`` saves looking up the running event loop."""
        self._loop = loop or Loop.current()
        self.running = True
        if task_group is None:
            self._loop.spawn(self._run, self._done)
            return
        try:
            task_group.start_soon(self._run_in_group)
        except RuntimeError:  # The group has ended.
            self._done()
            raise

    def cancel(self) -> None:
        """Cancel it, from the event loop's thread."""
        if self.running:
            self._loop.cancel(self.cancel_scope)

    @uninterruptible
    async def join(self) -> None:
        """Wait until it is over, whatever cancels the caller meanwhile. In the task itself, it returns at once."""
        if self.running and self._loop.current_task() is not self._task:
            await self._loop.join(lambda: not self.running, self._joiners)

    @uninterruptible
    async def __aenter__(self) -> Self:
        self.start()
        return self

    @uninterruptible
    async def __aexit__(
        self, exc_type: type[BaseException] | None, exc: BaseException | None, tb: TracebackType | None
    ) -> None:
        self.cancel()
        await self.join_and_report(exc)

    @uninterruptible
    async def join_and_report(self, leaving_with: BaseException | None = None) -> None:
        """:meth:`join`, and then :meth:`report`, also if the caller was cancelled meanwhile."""
        try:
            await self.join()
        except BaseException as cancelled:
            self.report(cancelled)
            raise
        self.report(leaving_with)

    def report(self, leaving_with: BaseException | None) -> None:
        """Raise :attr:`error`, once, in an owner that is leaving normally or by the exception ``leaving_with``.

        As in a nursery, an error wins over a cancellation. If the owner has an error of its own, that one goes on
        alone, since callers can't be expected to catch a group, and the task's is logged.
        """
        error, self.error = self.error, None
        if error is None or error is leaving_with:
            return
        if leaving_with is None or self._loop.is_cancellation(leaving_with) or not isinstance(error, Exception):
            raise error
        _logger.error("a task failed while its block was being left by another exception", exc_info=error)

    @uninterruptible
    async def _run(self) -> None:
        self._task = self._loop.current_task()
        try:
            with self.cancel_scope:
                await self._function()
                self.finished = True
        except BaseException as error:
            if self._loop.is_cancellation(error):
                raise
            self.error = error

    @uninterruptible
    async def _run_in_group(self) -> None:
        try:
            await self._run()
        finally:
            self._done()

    def _done(self) -> None:
        self.running = False
        if is_interrupt(self.error) and not (self._joiners or self._is_watched()) and self._loop.interrupt_main_task():
            error = self.error
            self.error = error.split(KeyboardInterrupt)[1] if isinstance(error, BaseExceptionGroup) else None
        on_done = self._on_done
        # These lead back to the owner, and such a cycle would keep all that the owner holds.
        del self._function, self._on_done, self._is_watched
        self._task = None
        if on_done is not None:
            on_done()
        self._loop.wake(self._joiners)


@uninterruptible
async def run_to_the_end[T](function: Callable[[], Awaitable[T]]) -> T:
    """Return ``await function()``, which nothing that cancels the caller can interrupt.

    A ``Task.cancel()`` or a Ctrl-C that came meanwhile is raised afterwards, and a cancelled scope takes effect at the
    caller's next checkpoint. The function runs in a task of its own, so give it its own deadline.
    """
    results: list[T] = []

    async def run() -> None:
        results.append(await function())

    task = OwnedTask(run)
    task.start()
    await task.join_and_report()
    if not results:  # The event loop is shutting down, and has cancelled all of its tasks.
        await anyio.lowlevel.checkpoint()
        raise RuntimeError("the event loop cancelled a task that had to run to its end")
    return results[0]


def is_interrupt(error: BaseException | None) -> bool:
    """Whether ``error`` is a Ctrl-C, or a group that holds one."""
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(KeyboardInterrupt) is not None
    return isinstance(error, KeyboardInterrupt)
