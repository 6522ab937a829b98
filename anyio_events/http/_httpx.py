"""Requests through httpx (the user's own client, or a SOCKS proxy), made safe to cancel.

httpx is slow to import, so that is left until a SOCKS proxy needs it. A user's client may also be one of httpx2, which
has the same interface and none of the same classes.
"""

import contextlib
import functools
import math
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any

import anyio
from anyio.lowlevel import checkpoint

from ..core import run_to_the_end
from ._closing import unwind
from ._decompress import decompressed
from ._dial import set_options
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
    connect_timeout = client.timeout.connect or connect_timeout
    timeout = (connect_timeout, None, None, None)
    content = b"".join(body)  # The client's hooks and authentication expect it whole.
    try:
        request = client.build_request("POST", str(url), headers=headers, content=content, timeout=timeout)
    except UnicodeError:
        raise HttpError("http_client holds a cookie that is not ASCII", "invalid_request") from None
    send = functools.partial(client.send, stream=True, follow_redirects=False)
    return await _HttpxReply(str(url.origin), connect_timeout).start(send, request, on_sent)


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
    request.extensions["timeout"] = {"connect": connect_timeout}
    reply = _HttpxReply(str(route), connect_timeout, transport)
    return await reply.start(transport.handle_async_request, request, on_sent)


class _HttpxReply(Reply):
    """One request and its reply. ``own_transport``, if given, is closed with it.

    httpx's connect timeout leaves out a proxy's tunnel and the SOCKS handshake. So ``_connecting`` has a deadline from
    when a new socket has connected until the request starts to leave.
    """

    def __init__(self, destination: str, connect_timeout: float | None, own_transport: Any = None) -> None:
        self._destination = destination
        self._connect_timeout = math.inf if connect_timeout is None else connect_timeout
        self._connect_deadline = math.inf
        self._connecting = anyio.CancelScope()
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
        doing = f"the request to {self._destination} failed"
        try:
            with self._connecting:
                await checkpoint()
                self._response = await send(request)
            if (response := self._response) is None:
                doing = f"could not connect to {self._destination}"
                raise TimeoutError(f"no answer in {self._connect_timeout:g} seconds")
        except BaseException as error:
            await self.aclose()
            raise_translated(error, doing)
        self._new_stream = None  # The response answers for it now.
        self.status, self.headers = response.status_code, dict(response.headers.items())
        if response.is_stream_consumed:  # A mock or an event hook has read the body, and httpx has decompressed it.
            self._chunks = aiter(byte_stream(response.content))
            return self
        self._chunks = aiter(response.stream)
        return decompressed(self)

    async def _trace(self, event: str, info: dict[str, Any]) -> None:
        """httpcore calls this before and after each of its steps."""
        step = event.partition(".")[2]
        if step == "connect_tcp.started":
            self._connect_deadline = anyio.current_time() + self._connect_timeout
        elif step == "connect_tcp.complete":
            self._connecting.deadline = self._connect_deadline
            # httpcore forgets a new socket if it is cancelled during the TLS handshake.
            self._new_stream = info["return_value"]
            sock = self._new_stream.get_extra_info("socket")
            if sock is not None and not sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE):  # or the user chose
                set_options(sock)
        elif step == "setup_socks5_connection.started" and info.get("auth"):
            info["auth"] = _Credentials(info["auth"])  # httpcore is about to log ``info``.
        elif step == "send_request_headers.started" and info["request"].method != b"CONNECT":
            self._connecting.deadline = math.inf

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


class _Credentials(tuple[bytes, ...]):
    def __repr__(self) -> str:
        return "[redacted]"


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
