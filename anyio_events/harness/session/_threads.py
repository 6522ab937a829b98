"""Blocking work that must be finished, and known to be, whatever cancels its caller."""

from collections.abc import Callable

import anyio
from anyio import to_thread

from ...core import run_to_the_end


async def finish_in_thread[T](function: Callable[[], T]) -> T:
    """Run ``function`` in a thread, and wait for it even when cancelled."""
    # A limiter of its own, so that saving never queues behind the application's slow tools.
    return await run_to_the_end(lambda: to_thread.run_sync(function, limiter=anyio.CapacityLimiter(1)))
