"""Requests through httpx (the user's own client, or a SOCKS proxy), made safe to cancel.

httpx is slow to import, so that is left until a SOCKS proxy needs it. A user's client may also be one of httpx2, which
has the same interface and none of the same classes.
"""

import contextlib
import functools
import math
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any

import anyio
from anyio.lowlevel import checkpoint

from ..core import run_to_the_end
from ._closing import unwind
from ._decompress import decompressed
from ._errors import HttpError, raise_translated
from ._reply import Reply
from ._request import Url
from ._route import Route
from ._tls import default_ssl_context

_UPLOAD_SLICE = 64 * 1024


async def post_with_client(
    client: Any,
    url: Url,
    headers: Mapping[str, str],
    body: Sequence[bytes],
    on_sent: Callable[[], None],
    connect_timeout: float | None,
) -> Reply:
    # The client's other timeouts (5 seconds by default) would cut off a model that thinks.
    timeout = (client.timeout.connect or connect_timeout, None, None, None)
    content = b"".join(body)  # The client's hooks and authentication expect it whole.
    try:
        request = client.build_request("POST", str(url), headers=headers, content=content, timeout=timeout)
    except UnicodeError:
        raise HttpError("http_client holds a cookie that is not ASCII", "invalid_request") from None
    send = functools.partial(client.send, stream=True, follow_redirects=False)
    return await _HttpxReply(str(url.origin)).start(send, request, on_sent)


async def post_through_socks(
    route: Route,
    proxy_url: str,
    context: ssl.SSLContext | None,
    url: Url,
    headers: Mapping[str, str],
    body: Sequence[bytes],
    on_sent: Callable[[], None],
    connect_timeout: float | None,
) -> Reply:
    import httpx

    if context is None:
        # Given no context, httpx would load the certificates even for plain HTTP.
        context = await default_ssl_context() if route.needs_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        # One for each request, because its connections could not be closed once their event loop has gone.
        transport = httpx.AsyncHTTPTransport(proxy=proxy_url, verify=context)
    except ImportError:
        raise HttpError("a SOCKS proxy needs: pip install 'httpx[socks]'", "invalid_request") from None
    request = httpx.Request("POST", str(url), headers=headers, content=b"".join(body))

    def connected_and_sent() -> None:
        connecting.deadline = math.inf
        on_sent()

    # httpx's own connect timeout leaves out the SOCKS handshake.
    with anyio.move_on_after(connect_timeout) as connecting:
        reply = _HttpxReply(str(route), transport)
        return await reply.start(transport.handle_async_request, request, connected_and_sent)
    raise HttpError(f"could not connect to {route}: no answer in {connect_timeout:g} seconds", "timeout")


class _HttpxReply(Reply):
    """One request and its reply. ``own_transport``, if given, is closed with it."""

    def __init__(self, destination: str, own_transport: Any = None) -> None:
        self._destination = destination
        self._own_transport = own_transport
        self._response: Any = None
        self._chunks: AsyncIterator[bytes] | None = None
        self._new_stream: Any = None
        self._finished = False
        self._closed = False

    @property
    def finished(self) -> bool:
        return self._finished

    async def start(self, send: Callable[[Any], Awaitable[Any]], request: Any, on_sent: Callable[[], None]) -> Reply:
        """Send the request and wait for the reply's head. Failing or being cancelled closes everything."""
        request.extensions["trace"] = self._trace
        byte_stream: Any = type(request.stream)
        request.stream = _upload_class(byte_stream)(request.content, on_sent)
        try:
            await checkpoint()
            self._response = response = await send(request)
        except BaseException as error:
            await self.aclose()
            raise_translated(error, f"the request to {self._destination} failed")
        self._new_stream = None  # The response answers for it now.
        self.status, self.headers = response.status_code, dict(response.headers.items())
        if response.is_stream_consumed:  # A mock or an event hook has read the body, and httpx has decompressed it.
            self._chunks = aiter(byte_stream(response.content))
            return self
        self._chunks = aiter(response.stream)
        return decompressed(self)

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


@functools.cache
def _upload_class(byte_stream: Any) -> Any:
    """httpx and httpx2 each insist on a subclass of their own ``ByteStream``."""

    class Upload(byte_stream):  # type: ignore[misc]
        """A body that reports its progress. It is no generator, which httpcore would abandon on a cancellation."""

        def __init__(self, body: bytes, on_sent: Callable[[], None]) -> None:
            super().__init__(body)
            self._body, self._on_sent = body, on_sent

        def __aiter__(self) -> AsyncIterator[bytes]:
            self._position = 0  # An authentication flow may send it again.
            return self

        async def __anext__(self) -> bytes:
            self._on_sent()
            start, self._position = self._position, self._position + _UPLOAD_SLICE
            if start >= len(self._body):
                raise StopAsyncIteration
            return self._body[start : self._position]

    return Upload
