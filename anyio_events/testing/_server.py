"""A real HTTP server that follows a script."""

import math
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

import anyio
import httptools
from anyio.abc import ByteStream, TaskGroup
from anyio.lowlevel import checkpoint
from anyio.streams.tls import TLSStream

from ..core import OwnedTask
from ..llm import Model, ReplyError
from ._connection import BareSocket, RequestParser, respond
from ._encoders import get_encoder
from ._responses import Plan, ServerRequest, ServerResponse, plan_response
from ._script import ReplyLike, Script, as_reply

type ResponseLike = ReplyLike | ServerResponse
type _Answer = Callable[[], Awaitable[ResponseLike]]

_CLIENT_FAULTS = (
    OSError,
    anyio.EndOfStream,
    anyio.BrokenResourceError,
    httptools.HttpParserError,
    httptools.HttpParserUpgrade,
)


def _as_response(response: ResponseLike) -> ServerResponse:
    return response if isinstance(response, ServerResponse) else ServerResponse(as_reply(response))


class LoopbackServer:
    """An HTTP/1.1 server on 127.0.0.1 that gives each request the next of ``responses``, on any of the five wires.

    Example::

        async with LoopbackServer(ServerResponse.error(429, retry_after=0), "Hello.") as server:
            message = await complete(server.model("openai-completions"), "Hi")
        assert (message.text, len(server.requests)) == ("Hello.", 2)

    Leaving the block closes every connection at once, whatever the clients are doing, and an exception of the block
    comes out as itself. A request after the last response gets a 400 that says so.

    Args:
        responses: Each is a reply as :class:`ScriptedModel` takes it, which is sent on the wire that the request's
            path names; a :class:`ServerResponse`; or a function (sync or async) that takes the
            :class:`ServerRequest` and returns one of those. If a function raises, the client gets a 400, and the
            exception is raised on leaving the block.
        tls: Serve HTTPS with this context.
        repeat: Start again after the last response.

    Attributes:
        connections: How many connections have been accepted so far.
    """

    connections: int

    def __init__(
        self,
        *responses: ResponseLike | Callable[[ServerRequest], ResponseLike | Awaitable[ResponseLike]],
        tls: ssl.SSLContext | None = None,
        repeat: bool = False,
    ) -> None:
        self.connections = 0
        self._script = Script([each if callable(each) else _as_response(each) for each in responses], repeat)
        self._tls = tls
        self._port: int | None = None
        self._open: set[socket.socket] = set()
        self._group: TaskGroup | None = None
        self._changed: anyio.Event | None = None
        self._script_error: Exception | None = None
        # Owns the server's task without a task group in the caller's, so fixtures can yield inside the block.
        self._owner: OwnedTask

    async def __aenter__(self) -> Self:
        if self._port is not None:
            raise RuntimeError("a server can be entered only once; make a new one")
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self._listener.setblocking(False)
        self._port = self._listener.getsockname()[1]
        self._owner = OwnedTask(self._serve)
        self._owner.start()
        return self

    async def __aexit__(
        self, exc_type: type[BaseException] | None, exc: BaseException | None, tb: TracebackType | None
    ) -> None:
        try:
            await self._owner.__aexit__(exc_type, exc, tb)
        finally:
            for each in (self._listener, *self._open):
                each.close()
            self._open.clear()
            self._notify()
        if self._script_error is not None and exc is None:
            raise self._script_error

    @property
    def url(self) -> str:
        """The scheme, host and port, with no slash at the end."""
        if self._port is None:
            raise RuntimeError("the server gets its address when its block is entered: use 'async with'")
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self._port}"

    def model(self, api: str = "anthropic-messages", **model_fields: Any) -> Model:
        """A model at this server, which needs no key. ``model_fields`` are those of :class:`Model`."""
        defaults = {"id": "scripted", "provider": "loopback", "base_url": self.url + get_encoder(api).base_path}
        return Model(api=api, **{**defaults, **model_fields})

    @property
    def requests(self) -> list[ServerRequest]:
        """The requests so far, in order."""
        return self._script.requests

    @property
    def open_connections(self) -> int:
        """How many connections are open, as far as the server has noticed."""
        return len(self._open)

    async def wait_closed(self, *, timeout: float | None = 10) -> None:
        """Wait until no connection is open. Raises ``TimeoutError`` after ``timeout`` seconds."""
        self._accept_waiting()
        if not await self._wait_until(lambda: not self._open, timeout):
            raise TimeoutError(f"{len(self._open)} of {self.connections} connections are open after {timeout} seconds")

    async def wait_for_request(self, n: int = 1, *, timeout: float | None = 10) -> ServerRequest:
        """Wait for the ``n``-th request, counting from 1. Raises ``TimeoutError`` after ``timeout`` seconds."""
        if n < 1:
            raise ValueError(f"n counts from 1, so it can't be {n}")
        if not await self._wait_until(lambda: len(self.requests) >= n, timeout):
            raise TimeoutError(f"{len(self.requests)} of {n} requests have come after {timeout} seconds")
        return self.requests[n - 1]

    async def _wait_until(self, condition: Callable[[], bool], timeout: float | None) -> bool:
        with anyio.move_on_after(timeout):
            await checkpoint()
            while not condition():
                self._changed = self._changed or anyio.Event()
                await self._changed.wait()
        return condition()

    def _notify(self) -> None:
        if self._changed is not None:
            self._changed.set()
            self._changed = None

    async def _serve(self) -> None:
        async with anyio.create_task_group() as self._group:
            try:
                while True:
                    await anyio.wait_readable(self._listener)
                    self._accept_waiting()
            finally:
                self._group = None

    def _accept_waiting(self) -> None:
        with suppress(BlockingIOError, ConnectionAbortedError):
            while self._group is not None:
                accepted, _ = self._listener.accept()
                self.connections += 1
                self._open.add(accepted)
                self._group.start_soon(self._handle, accepted)

    async def _handle(self, accepted: socket.socket) -> None:
        try:
            with accepted, suppress(*_CLIENT_FAULTS):
                accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                bare = BareSocket(accepted)
                stream: ByteStream = bare
                if self._tls is not None:
                    stream = await TLSStream.wrap(
                        bare, server_side=True, ssl_context=self._tls, standard_compatible=False
                    )
                await self._converse(stream, bare)
        finally:
            self._open.discard(accepted)
            self._notify()

    async def _converse(self, stream: ByteStream, bare: BareSocket) -> None:
        """One task reads all the time, so that the client's close is noticed whatever the response is waiting for."""

        def on_request(request: ServerRequest) -> None:
            heard.send_nowait((request, self._script.record(request)))
            self._notify()

        async def listen() -> None:
            parser = RequestParser(on_request)
            with suppress(*_CLIENT_FAULTS):
                while True:
                    parser.feed(await stream.receive())
            group.cancel_scope.cancel()

        heard, unanswered = anyio.create_memory_object_stream[tuple[ServerRequest, _Answer]](math.inf)
        with heard, unanswered:
            async with anyio.create_task_group() as group:
                group.start_soon(listen)
                with suppress(*_CLIENT_FAULTS):
                    async for request, answer in unanswered:
                        plan = await self._plan(request, answer)
                        if not await respond(stream, plan) or request.headers.get("connection") == "close":
                            if plan.fault == "reset":
                                bare.reset_on_close()
                            break
                group.cancel_scope.cancel()

    async def _plan(self, request: ServerRequest, answer: _Answer) -> Plan:
        try:
            return plan_response(_as_response(await answer()), request)
        except Exception as error:
            if not isinstance(error, ReplyError):
                self._script_error = self._script_error or error
            return plan_response(ServerResponse.error(400, str(ReplyError.from_exception(error))), request)
