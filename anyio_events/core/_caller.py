"""Keeps a producer from starting anything new once its caller has been cancelled.

A producer is outside its caller's cancel scopes (see ``_task.py``), so it is cancelled only when the caller leaves the
block. That can be late: the body may be waiting for a thread, or be under a shield. So before a producer starts a
request or a tool, it calls :func:`wait_while_caller_is_cancelled`, which looks at the caller from outside.

Rules:

- The caller *looks cancelled* if its task has a cancellation pending, or if the deadline that it had when we last saw
  it has passed. We see it when it enters the block, and when it waits for an event while the producer is held.
- A producer whose caller looks cancelled is held, not aborted: the caller may have moved its deadline, or may catch the
  cancellation and read on. It goes on once a reader is seen not to be cancelled, or once the block is stopped.
- Blocks nest, as when a tool asks a model. The callers of all the blocks around the current task count.
"""

import threading
from collections.abc import Callable
from contextvars import ContextVar

from anyio.lowlevel import checkpoint_if_cancelled

from ._interrupts import uninterruptible
from ._loop import Loop, Waiters

_callers: ContextVar[tuple[Caller, ...]] = ContextVar("anyio_events callers", default=())


class Caller:
    """The task that entered a block. Make it in that task.

    Attributes:
        holding: Whether a producer is waiting to hear from a reader.
        loop: The caller's event loop.
    """

    def __init__(self, loop: Loop) -> None:
        self.holding = False
        self._readers: list[Waiters] = []
        self._streams = 0
        self.loop = loop
        self._held: Waiters = []
        self._is_being_cancelled: Callable[[], bool] | None = loop.watch_current_task()
        self._deadline = loop.backend.current_effective_deadline()

    def add_stream(self, *readers: Waiters) -> None:
        """Count a stream of this block, whose ``readers`` are woken when a producer is held. A tee has several."""
        self._readers += readers
        self._streams += 1

    def remove_stream(self) -> None:
        """A stream has been stopped. After the last one, the producer has a cancellation of its own."""
        self._streams -= 1
        if not self._streams:
            self._is_being_cancelled = None
            self._let_go()

    def adopt_current_task(self) -> None:
        """Call this in the producer. It and the tasks that it starts then answer to this caller."""
        # A context can be carried to another thread's event loop, whose tasks can't wait on ours.
        outer = _callers.get()
        _callers.set((*outer, self) if outer and outer[-1].loop.thread == self.loop.thread else (self,))

    def see_reader(self) -> None:
        """Call this in a reader, while :attr:`holding`. If it isn't cancelled, the producer goes on."""
        self._is_being_cancelled = self.loop.watch_current_task()
        self._deadline = self.loop.backend.current_effective_deadline()
        if not self._looks_cancelled():
            self._let_go()

    def _looks_cancelled(self) -> bool:
        if self._is_being_cancelled is None or self.loop.thread != threading.get_ident():
            return False
        return self._deadline <= self.loop.time() or self._is_being_cancelled()

    def _let_go(self) -> None:
        self.holding = False
        self.loop.wake(self._held)

    async def _hold(self) -> None:
        self.holding = True
        for readers in self._readers:
            self.loop.wake(readers)
        await self.loop.wait(self._held)


@uninterruptible
async def wait_while_caller_is_cancelled() -> None:
    """Await this right before starting a request or a tool. If the work isn't wanted any more, it is cancelled here.

    It doesn't yield while no caller looks cancelled.
    """
    while doubtful := next(filter(Caller._looks_cancelled, _callers.get()), None):
        await doubtful._hold()
    await checkpoint_if_cancelled()
