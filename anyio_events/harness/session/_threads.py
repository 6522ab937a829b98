"""Blocking work that must be finished, and known to be, whatever cancels its caller."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import anyio
from anyio import to_thread

from ...core import EventStream

T = TypeVar("T")


async def finish_in_thread(function: Callable[[], T]) -> T:
    """Run ``function`` in a thread, and wait for it even when cancelled.

    A shield doesn't hold against asyncio's ``Task.cancel()``; leaving a stream's block does.
    """

    async def work(outcome: EventStream[T, T]) -> None:
        with anyio.CancelScope(shield=True):
            # A limiter of its own, so that saving never queues behind the application's slow tools.
            outcome.push(await to_thread.run_sync(function, limiter=anyio.CapacityLimiter(1)))

    async with EventStream[T, T](lambda _: True, lambda value: value).running(work) as outcome:
        pass
    return outcome.result_nowait()
