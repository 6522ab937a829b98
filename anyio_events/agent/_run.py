"""The stream of one run, and the three tasks behind it.

==========  =========================================================================================================
Task        Job
==========  =========================================================================================================
driver      The stream's producer. It does the work under a shield, and ends the stream (see ``_stop.py``).
watcher     Has no shield, and so turns any cancellation of the producer into a stop.
deliverer   Delivers the events that other tasks post while the driver is waiting for something else.
==========  =========================================================================================================

An agent is busy from when the block is entered until the driver has delivered the last event.
"""

import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self
from weakref import WeakValueDictionary

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from ..core import EventStream, Loop, uninterruptible, wait_while_caller_is_cancelled
from ._branch import RunBranch
from ._dispatch import Delivery, Dispatcher
from ._stop import Stop


class RunSlot:
    """Holds an agent's run. There is at most one, also among all the agents that share its ``conversation``.

    Two runs on one conversation could both take the same approval.
    """

    _taken: ClassVar[WeakValueDictionary[int, RunSlot]] = WeakValueDictionary()  # by the id of their conversation

    def __init__(self, conversation: object) -> None:
        self.run: Run | None = None
        self._conversation = conversation

    def take(self, run: Run) -> None:
        self.run = run
        self._taken[id(self._conversation)] = self

    def release(self) -> None:
        self.run = None
        self._taken.pop(id(self._conversation), None)

    def check_idle(self) -> None:
        if self.run is not None:
            raise RuntimeError("the agent is busy; use steer() or follow_up(), or await wait_for_idle() first")
        if id(self._conversation) in self._taken:
            raise RuntimeError("another agent is busy with the same session or history; wait until it is idle")


class Run(EventStream[Any, Any]):
    """The stream of one run. Its result is what ``drive`` returns.

    ``check`` is called on entering the block. If it raises, there is no run, and nothing has changed.

    Attributes:
        stop: The run's stop, from when the block is entered.
        last_turn: Whether it was asked to end after this turn.
        tasks: The ids of the tasks that it waits for. A task that a listener starts is not one.
    """

    stop: Stop

    def __init__(
        self,
        slot: RunSlot,
        dispatcher: Dispatcher,
        drive: Callable[[Run], Awaitable[object]],
        check: Callable[[], None] | None = None,
        *,
        has_reader: bool,
        task_group: TaskGroup | None = None,
    ) -> None:
        super().__init__(lambda _: False, lambda _: None)
        self.has_reader = has_reader
        self.last_turn = False
        self.tasks: set[int] = set()
        self._slot = slot
        self._dispatcher = dispatcher
        self._drive = drive
        self._check = check
        self._claimed_slot = False
        self._in_task_group = task_group is not None
        self._watcher: anyio.TaskInfo | None = None
        self._sleeping_deliverer: list[Any] = []
        self.running(Run._produce, task_group)

    @uninterruptible
    async def __aenter__(self) -> Self:
        if not self._claimed_slot:
            self._slot.check_idle()
            if self._check is not None:
                self._check()
            self._slot.take(self)
            self._claimed_slot = True
            self._own_loop = Loop.current()
            self.stop = Stop(self._own_loop.time, self.cancel_scope)
            self._delivery = Delivery(self.stop, self.push if self.has_reader else None, self._wake_deliverer)
            self._dispatcher.start_run(self._delivery)
        return await super().__aenter__()

    def new_branch(self) -> RunBranch:
        return RunBranch()

    # For the work

    async def may_start(self) -> bool:
        """Ask this right before starting a request or a tool. It is False once the run or its caller is cancelled."""
        with self.stop.guard():
            if self._in_task_group:  # The group may be cancelled although the caller isn't.
                await checkpoint()
                while self._watcher is None:
                    await checkpoint()
                if self._watcher.has_pending_cancellation():
                    self.stop.request()
            await wait_while_caller_is_cancelled()
        return not self.stop.requested

    async def emit(self, event: object) -> None:
        """For the driver: deliver ``event``, after any that were posted. It never waits for the reader."""
        self._dispatcher.queue.append((event, self._delivery))
        await self._dispatcher.flush(self._delivery)

    async def flush(self) -> None:
        await self._dispatcher.flush(self._delivery)

    async def keep_pace(self) -> None:
        """Wait while the reader is far behind, unless the run is stopping."""
        if self.full and not self.stop.requested:
            with self.stop.guard():
                await self.wait_for_reader()

    @contextmanager
    def own_task(self) -> Iterator[None]:
        """List the current task in :attr:`tasks`."""
        task_id = anyio.get_current_task().id
        self.tasks.add(task_id)
        try:
            yield
        finally:
            self.tasks.discard(task_id)

    # The tasks

    @uninterruptible
    async def _produce(self) -> None:
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(self._watch)
                group.start_soon(self._deliver_posted)
                with anyio.CancelScope(shield=True), self.own_task():
                    result = None
                    with self.stop.catch_errors():
                        result = await self._drive(self)
                    await self.flush()
                    # In one step, so that whoever gets the result finds the agent idle.
                    self._release()
                    self.end(result)
                group.cancel_scope.cancel()
        finally:
            if (error := self.stop.error) is not None:
                context = error.__context__
                try:
                    raise error
                finally:  # Raising it here would blame it on our own cancellation, and hide what led to it.
                    error.__context__ = context

    @uninterruptible
    async def _watch(self) -> None:
        self._watcher = anyio.get_current_task()
        try:
            await anyio.sleep_forever()
        finally:
            if self._slot.run is self:
                self.stop.request()

    @uninterruptible
    async def _deliver_posted(self) -> None:
        with anyio.CancelScope(shield=True), self.own_task():
            while self._slot.run is self:
                if self._dispatcher.queue:
                    await self.flush()
                else:
                    with self.stop.catch_errors():
                        await self._own_loop.wait(self._sleeping_deliverer)

    def _wake_deliverer(self) -> None:
        loop = self._own_loop
        if loop.thread == threading.get_ident():
            loop.wake(self._sleeping_deliverer)
        else:
            loop.call_from_thread(self._wake_deliverer)

    def _release(self) -> None:
        if self._slot.run is self:
            self._slot.release()
            self._dispatcher.end_run()
            self._wake_deliverer()
            # These lead back to this stream, and the cycle would keep its events and messages.
            self._delivery.push = self._delivery.on_post = None

    def _on_producer_gone(self) -> None:
        self._release()
        super()._on_producer_gone()

    def _abort(self) -> None:
        super()._abort()
        if self._slot.run is self:
            self.stop.request()
