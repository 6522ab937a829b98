"""The default transport: HTTP/1.1 with keep-alive, on our own connections."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Callable

import anyio
import httpx
from anyio.lowlevel import checkpoint, checkpoint_if_cancelled, current_token

from ._connection import Connection, connect
from ._errors import HttpError, raise_translated
from ._parser import ReplyParser
from ._pool import Pool
from ._reply import Reply
from ._request import Origin
from ._tls import default_ssl_context

_MAX_PIECES_DURING_UPLOAD = 16


class Transport(httpx.AsyncBaseTransport):
    """Sends requests whose headers have been checked. A response's ``stream`` is a `DirectReply`."""

    def __init__(self, ssl_context: ssl.SSLContext | None = None) -> None:
        self._ssl_context = ssl_context
        self._pool = Pool()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        await checkpoint_if_cancelled()
        origin, token, pool = Origin.of(request.url), current_token(), self._pool
        lines = [b"%b %b HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
        lines += map(b": ".join, request.headers.raw)
        message = b"\r\n".join([*lines, b"", await request.aread()])

        if connection := pool.take(origin, token.native_token):
            reply = DirectReply(connection, pool)
            try:
                return await reply.start(message)
            except HttpError:
                # Without a byte of reply, the server closed the idle connection just as we sent.
                if reply.began:
                    raise

        context = (self._ssl_context or await default_ssl_context()) if origin.scheme == "https" else None
        try:
            connection = await connect(origin, token, context)
        except OSError as error:
            raise_translated(error, f"could not connect to {origin}")
        except UnicodeError:
            raise HttpError("the URL has no valid host", "invalid_request") from None
        return await DirectReply(connection, pool).start(message)

    async def aclose(self) -> None:
        """Close the idle connections; those in use close with their replies. New requests still work."""
        pool, self._pool = self._pool, Pool()
        pool.close()


class DirectReply(Reply, httpx.AsyncByteStream):
    """One request and its reply, and the connection that it owns until it is closed."""

    def __init__(self, connection: Connection, pool: Pool) -> None:
        self._connection = connection
        self._pool = pool
        self._parser = ReplyParser()
        self._closed = False

    @property
    def began(self) -> bool:
        return self._parser.began

    @property
    def finished(self) -> bool:
        return self._parser.complete and not self._parser.body

    async def start(self, message: bytes) -> httpx.Response:
        """Send the request and wait for the reply's head. A failure or a cancel closes the connection."""
        parser = self._parser
        try:
            try:
                sent = self._connection.send_nowait(message)
            except OSError:
                pass  # The server may have said why it hung up; if not, reading fails too.
            else:
                if not sent:
                    await self._upload_while_listening()
            while not parser.status:
                if parser.error:
                    raise parser.error
                await self._connection.watch(self._receive)
        except BaseException:
            parser.keep_alive = False
            self._release()
            raise
        response = httpx.Response(parser.status, headers=parser.headers, stream=self)
        self.status, self.headers = parser.status, dict(response.headers.items())
        return response

    async def _upload_while_listening(self) -> None:
        """Finish a big upload, unless the server answers early and stops reading."""
        parser = self._parser

        async def listen() -> None:
            while not (parser.complete or parser.error or parser.status >= 300):
                if len(parser.body) > _MAX_PIECES_DURING_UPLOAD:
                    return
                await self._connection.watch(self._receive)
            group.cancel_scope.cancel()

        async with anyio.create_task_group() as group:
            group.start_soon(listen)
            with contextlib.suppress(OSError):
                await self._connection.flush()
            group.cancel_scope.cancel()

    def _receive(self) -> bool:
        """Give the parser what has arrived. As a watch's handler, it asks for no second read."""
        connection = self._connection
        if data := connection.receive_nowait():
            self._parser.feed(data)
        if connection.ended:
            self._parser.feed_end(connection.error)
        return False

    async def read(self) -> bytes:
        parser = self._parser
        if parser.body:  # It came with the head, for which we have only just waited.
            await checkpoint_if_cancelled()
        elif parser.complete or parser.error:
            await checkpoint()
        while not parser.body:
            if parser.complete:
                return b""
            if parser.error:
                raise parser.error
            await self._connection.watch(self._receive)
        return parser.take_body()

    async def read_into(self, take: Callable[[bytes], bool]) -> None:
        parser, wanted = self._parser, True

        def on_readable() -> bool:
            nonlocal wanted
            self._receive()
            if parser.body:
                wanted = take(parser.take_body())
            return wanted and not (parser.complete or parser.error)

        while wanted:
            if parser.body or parser.complete or parser.error:
                wanted = take(await self.read())
            else:
                await self._connection.watch(on_readable)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while data := await self.read():
            yield data

    async def aclose(self) -> None:
        self._release()

    def _release(self) -> None:
        if self._closed:
            return
        self._closed = True
        parser = self._parser
        if parser.complete and parser.keep_alive:
            self._pool.put(self._connection)
        else:
            self._connection.close()
            parser.feed_end(ConnectionAbortedError("the reply was closed"))
        parser.release()
