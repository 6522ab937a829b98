"""Closing httpx's streams, whose own clean-up a cancellation can interrupt or skip."""

import contextlib
from collections.abc import AsyncIterator

import anyio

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
