"""Closing httpx's streams, whose own clean-up a cancellation can interrupt or skip."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

import anyio
from anyio.lowlevel import current_token

# More chunks than one socket read can hold; a mock's body may never wait, and never end.
_MAX_BUFFERED_CHUNKS = 20_000


async def unwind(chunks: AsyncIterator[bytes]) -> None:
    """End httpx's nested generators: ``aclose()`` abandons the inner ones, but a cancellation passes all."""
    with contextlib.suppress(Exception):
        with anyio.CancelScope() as scope:
            scope.cancel()
            for _ in range(_MAX_BUFFERED_CHUNKS):
                await anext(chunks)
        if aclose := getattr(chunks, "aclose", None):
            await aclose()


async def run_to_the_end(clean_up: Callable[[], Awaitable[None]]) -> None:
    """Run ``clean_up`` whatever cancellations come. A native one is raised afterwards."""
    loop = current_token().native_token
    with anyio.CancelScope(shield=True):
        if not isinstance(loop, asyncio.AbstractEventLoop):
            return await clean_up()
        # A shield doesn't stop Task.cancel(); a task of its own does.
        task = asyncio.ensure_future(clean_up())
        cancellation = None
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancellation = error
        if cancellation:
            raise cancellation
        return task.result()
