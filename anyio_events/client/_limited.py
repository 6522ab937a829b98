"""A limit on how many replies run at once, across tasks, threads and event loops.

Rules:

- One thread lock guards the count and the queue, and is never held across an await.
- A place passes straight from the reply that leaves to the first in the queue, so nobody can overtake.
- A waiter that is cancelled gives back the place that it may have been handed in the meantime.
- Each process has its own places. A forked child would never see its parent's replies leave theirs.
"""

import heapq
import os
import threading
from collections.abc import Callable

import anyio
import attrs
from anyio.lowlevel import checkpoint

from ..core import Loop, uninterruptible
from ..llm import Model
from ._seam import Call
from ._wrappers import WrapperModel


@attrs.define(order=True)
class _Waiter:
    order: int
    wake: Callable[[], None] = attrs.field(order=False)
    admitted: bool = attrs.field(default=False, order=False)
    gone: bool = attrs.field(default=False, order=False)


class _Places:
    """The count of running replies, and the queue of those that wait."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = 0
        self._queue: list[_Waiter] = []  # a heap

    def join(self, waiter: _Waiter) -> None:
        with self._lock:
            heapq.heappush(self._queue, waiter)

    def leave(self, waiter: _Waiter) -> None:
        with self._lock:
            waiter.gone = True
            self._running -= waiter.admitted

    def admit(self, limit: int, awake: _Waiter) -> None:
        """Give the free places to the first waiters, and wake all of those but the one that is ``awake``."""
        with self._lock:
            while self._queue and self._running < limit:
                waiter = heapq.heappop(self._queue)
                if not waiter.gone:
                    waiter.admitted = True
                    self._running += 1
                    if waiter is not awake:
                        waiter.wake()


class LimitedModel(WrapperModel):
    """Lets ``concurrency`` replies of ``model`` run at once, and queues the others in the order they were asked for::

        model = LimitedModel("openai/gpt-5.5", concurrency=8)

    A reply keeps its place through its retries. One that is aborted in the queue sends nothing. Time in the queue
    counts towards ``timeout=``, but not towards ``idle_timeout=``. Threads and event loops can share one limit.

    Attributes:
        concurrency: The limit.
    """

    def __init__(self, model: Model | str, concurrency: int = 8) -> None:
        if not isinstance(concurrency, int) or concurrency < 1:
            raise ValueError(f"concurrency must be a whole number, 1 or more, not {concurrency!r}")
        super().__init__(model)
        self.concurrency = concurrency
        self._places_by_process: dict[int, _Places] = {}

    @uninterruptible
    async def answer(self, call: Call) -> None:
        """Wait for a place, and forward the request."""
        places = self._places_by_process.setdefault(os.getpid(), _Places())
        loop, admitted = Loop.current(), anyio.Event()
        waiter = _Waiter(call.order, lambda: loop.call_from_thread(admitted.set))
        try:
            places.join(waiter)
            with call.waiting():
                # trio starts the tasks of one moment in any order. This lets them all join the queue first.
                await checkpoint()
                places.admit(self.concurrency, waiter)
                if not waiter.admitted:
                    await admitted.wait()
            await call.forward(self.model)
        finally:
            places.leave(waiter)
            places.admit(self.concurrency, waiter)
