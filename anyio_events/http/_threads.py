"""The transport's few blocking calls run in threads that the rest of the program can't use up."""

from collections.abc import Callable

import anyio
import anyio.to_thread
from anyio.lowlevel import RunVar

_MAX_THREADS = 40

_limiter: RunVar[anyio.CapacityLimiter | None] = RunVar("_limiter", None)


async def in_thread[T](function: Callable[[], T]) -> T:
    """Call ``function`` in a thread. On a cancellation it is left to finish by itself."""
    if (limiter := _limiter.get()) is None:
        _limiter.set(limiter := anyio.CapacityLimiter(_MAX_THREADS))
    return await anyio.to_thread.run_sync(function, abandon_on_cancel=True, limiter=limiter)
