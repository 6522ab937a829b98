"""The server's side of one HTTP/1.1 connection."""

import socket
import struct
import sys
from collections.abc import Callable
from http.client import responses as _REASONS

import anyio
import httptools
from anyio.abc import ByteStream
from anyio.lowlevel import checkpoint

from ._responses import Plan, ServerRequest

_NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


class BareSocket(ByteStream):
    """anyio's own streams can't reset a connection: on asyncio, closing one always ends it in good order first."""

    def __init__(self, accepted: socket.socket) -> None:
        self._socket = accepted
        accepted.setblocking(False)

    async def receive(self, max_bytes: int = 65536) -> bytes:
        while True:
            await anyio.wait_readable(self._socket)
            try:
                data = self._socket.recv(max_bytes)
            except BlockingIOError:
                continue
            if not data:
                raise anyio.EndOfStream
            return data

    async def send(self, item: bytes) -> None:
        await checkpoint()
        rest = memoryview(item)
        while rest:
            try:
                rest = rest[self._socket.send(rest) :]
            except BlockingIOError:
                await anyio.wait_writable(self._socket)

    async def send_eof(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)

    async def aclose(self) -> None:
        self._socket.close()

    def reset_on_close(self) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)


class RequestParser:
    """Calls ``on_request`` with each whole request. The ``on_`` methods are for httptools."""

    def __init__(self, on_request: Callable[[ServerRequest], None]) -> None:
        self._on_request = on_request
        self._parser = httptools.HttpRequestParser(self)
        self.feed = self._parser.feed_data

    def on_message_begin(self) -> None:
        self._path = b""
        self._headers: dict[str, str] = {}
        self._body: list[bytes] = []

    def on_url(self, piece: bytes) -> None:
        self._path += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        key, text = name.decode("latin-1").lower(), value.decode("latin-1")
        self._headers[key] = f"{self._headers[key]}, {text}" if key in self._headers else text

    def on_body(self, piece: bytes) -> None:
        self._body.append(piece)

    def on_message_complete(self) -> None:
        method, path = self._parser.get_method().decode(), self._path.decode("latin-1")
        self._on_request(ServerRequest(method, path, self._headers, b"".join(self._body)))


async def respond(stream: ByteStream, plan: Plan) -> bool:
    """Carry out ``plan``. Tells whether the connection can take another request."""
    chunked = "content-length" not in plan.headers
    if not plan.before_headers:
        headers = plan.headers | ({"transfer-encoding": "chunked"} if chunked else {})
        lines = [f"HTTP/1.1 {plan.status} {_REASONS.get(plan.status, 'Unknown')}", *map(": ".join, headers.items())]
        await stream.send("\r\n".join([*lines, "", ""]).encode("latin-1"))
        for step in plan.steps:
            if isinstance(step, anyio.Event):
                await step.wait()
            elif not isinstance(step, bytes):
                await anyio.sleep(step)
            elif step:
                await stream.send(b"%x\r\n%b\r\n" % (len(step), step) if chunked else step)
    if plan.fault == "stall":
        await anyio.sleep_forever()
    if plan.fault is not None and (plan.fault != "cut" or plan.before_headers or not chunked):
        return False
    if chunked:
        await stream.send(b"0\r\n\r\n")
    return plan.headers.get("connection") != "close"
