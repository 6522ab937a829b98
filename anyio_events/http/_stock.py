"""Requests through httpx's own machinery (the user's client, or a proxy), made safe to cancel."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import httpx
from anyio.lowlevel import checkpoint

from ._closing import run_to_the_end, unwind
from ._errors import HttpError, raise_translated
from ._reply import Reply
from ._request import Origin


class StockReply(Reply):
    """One request and its reply. ``own_transport``, if given, is closed with it."""

    def __init__(self, origin: Origin, own_transport: httpx.AsyncBaseTransport | None = None) -> None:
        self.already_decoded = False
        self._origin = origin
        self._own_transport = own_transport
        self._response: httpx.Response | None = None
        self._chunks: AsyncIterator[bytes] | None = None
        self._new_stream: Any = None
        self._finished = False
        self._closed = False

    @property
    def finished(self) -> bool:
        return self._finished

    async def start(self, send: Callable[[httpx.Request], Awaitable[httpx.Response]], request: httpx.Request) -> None:
        """Send the request and wait for the reply's head. Failing or being cancelled closes everything."""
        request.extensions["trace"] = self._trace
        if isinstance(request, httpx.Request):  # httpx2 closes its generators
            request.stream = _Upload(request.content)
        try:
            await checkpoint()
            self._response = response = await send(request)
        except BaseException as error:
            await self.aclose()
            raise_translated(error, f"the request to {self._origin} failed")
        self._new_stream = None  # The response answers for it now.
        self.status, self.headers = response.status_code, dict(response.headers.items())
        self.already_decoded = response.is_stream_consumed  # by a mock, or by an event hook
        stream: Any = httpx.ByteStream(response.content) if self.already_decoded else response.stream
        self._chunks = aiter(stream)

    async def _trace(self, event: str, info: dict[str, Any]) -> None:
        # httpcore forgets a new socket if it is cancelled during the TLS handshake.
        if event.endswith(".connect_tcp.complete"):
            self._new_stream = info["return_value"]

    async def read(self) -> bytes:
        await checkpoint()
        if self._finished:
            return b""
        if self._chunks is None:
            raise HttpError("the reply was closed, or an earlier read was interrupted")
        try:
            while not (chunk := await anext(self._chunks)):
                await checkpoint()
        except StopAsyncIteration:
            self._finished = True
            return b""
        except BaseException as error:
            self._chunks = None  # A generator that has raised would look like a clean end.
            raise_translated(error, "the connection broke in the middle of the reply")
        return chunk

    async def aclose(self) -> None:
        if not self._closed:
            self._closed = True
            await run_to_the_end(self._close)

    async def _close(self) -> None:
        chunks, self._chunks = self._chunks, None
        if chunks is not None and not self._finished:
            await unwind(chunks)
        for resource in (self._response, self._new_stream, self._own_transport):
            if resource is not None:
                with contextlib.suppress(Exception):
                    await resource.aclose()


class _Upload(httpx.ByteStream):
    """A request body without the generator that httpcore abandons when sending is cancelled or fails."""

    def __aiter__(self) -> AsyncIterator[bytes]:
        self._pieces = iter(self)  # afresh each time: an authentication flow may send it again
        return self

    async def __anext__(self) -> bytes:
        for piece in self._pieces:
            return piece
        raise StopAsyncIteration
