"""One HTTP/1.1 request and its reply, on a connection of our own."""

import contextlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import anyio
from anyio.lowlevel import checkpoint, checkpoint_if_cancelled

from ..core import uninterruptible
from ._connection import Connection
from ._parser import ReplyParser
from ._pool import Pool
from ._reply import Reply
from ._route import Route

# A body is sent in slices, so that a large one is never copied or encrypted whole.
_UPLOAD_SLICE = 256 * 1024
_MAX_PIECES_DURING_UPLOAD = 16
_CLOSE_WAIT = 0.05

_find_timeout = re.compile(r"timeout=([0-9]{1,6})").search


class DirectReply(Reply):
    """Owns its connection until it is closed. With no ``pool``, the connection is then closed too."""

    def __init__(self, connection: Connection, route: Route, pool: Pool | None) -> None:
        self._connection = connection
        self._route = route
        self._pool = pool
        self._parser = ReplyParser()
        self._uploaded = False
        self._closed = False

    @property
    def finished(self) -> bool:
        return self._parser.complete and not self._parser.body

    async def start(self, request: Sequence[bytes], on_sent: Callable[[], None]) -> None:
        """Send the pieces of a request, and wait for the reply's head. A failure or a cancel closes the connection."""
        parser = self._parser
        try:
            # After an error in sending, read anyway: the server may have said why it hung up. If not, that fails too.
            if sum(map(len, request)) > _UPLOAD_SLICE:
                await self._upload_while_listening(_in_slices(request), on_sent)
            else:
                with contextlib.suppress(OSError):
                    self._uploaded = self._connection.send_nowait(b"".join(request))
                    on_sent()
                    if not self._uploaded:
                        await self._upload_while_listening((), on_sent)
            self._connection.acknowledge_promptly()
            while parser.head is None:
                if parser.error:
                    raise parser.error
                await self._connection.watch(self._receive)
        except BaseException:
            parser.keep_alive = False
            self._release()
            raise
        self.status, self.headers, _ = parser.head

    async def _upload_while_listening(self, slices: Iterable[bytes], on_sent: Callable[[], None]) -> None:
        """Send what is still unsent, and then ``slices``, unless the server answers early and stops reading."""
        connection = self._connection
        async with anyio.create_task_group() as group:
            group.start_soon(self._listen_for_early_answer, group.cancel_scope)
            with contextlib.suppress(OSError):
                await connection.flush(on_sent)
                for data in slices:
                    await checkpoint()
                    connection.send_nowait(data)
                    on_sent()
                    await connection.flush(on_sent)
                self._uploaded = True
            group.cancel_scope.cancel()

    @uninterruptible
    async def _listen_for_early_answer(self, upload: anyio.CancelScope) -> None:
        parser = self._parser
        while not (parser.complete or parser.error or (parser.head and parser.head.status >= 300)):
            if len(parser.body) > _MAX_PIECES_DURING_UPLOAD:
                return  # A success is streaming already. The rest can wait in the kernel until someone reads it.
            await self._connection.watch(self._receive)
        upload.cancel()

    def _receive(self) -> bool:
        """Give the parser what has arrived. As a watch's handler, it asks for no second read."""
        connection = self._connection
        if data := connection.receive_nowait():
            self._parser.feed(data)
        if connection.ended:
            proxy = self._route.proxy
            self._parser.feed_end(connection.error, "the server" if proxy is None else f"the server or {proxy}")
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

    async def aclose(self) -> None:
        self._release()

    def _release(self) -> None:
        if self._closed:
            return
        self._closed = True
        connection, parser = self._connection, self._parser
        if self._pool is not None and self._uploaded and parser.complete and parser.keep_alive:
            # Some forwarding proxies, such as tinyproxy, close after every reply without saying that they will.
            if not self._route.forwarded or "keep-alive" in self.headers.get("connection", "").lower():
                connection.persistent = True
            self._pool.put(connection, self._route, _seconds_to_keep(self.headers))
        else:
            connection.close()
            parser.feed_end(ConnectionAbortedError("the reply was closed"))
        parser.release()


def _in_slices(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, with large pieces cut up and small ones joined."""
    pending: list[memoryview] = []
    size = 0
    for piece in pieces:
        view = memoryview(piece)
        for start in range(0, len(view), _UPLOAD_SLICE):
            pending.append(view[start : start + _UPLOAD_SLICE])
            size += len(pending[-1])
            if size >= _UPLOAD_SLICE:
                yield b"".join(pending)
                pending, size = [], 0
    if pending:
        yield b"".join(pending)


def _seconds_to_keep(headers: Mapping[str, str]) -> float:
    """Stop a second short of the server's ``Keep-Alive`` timeout, so that no request meets its close on the way."""
    timeout = _find_timeout(headers.get("keep-alive", ""))
    return int(timeout[1]) - 1 if timeout else math.inf


async def stays_open(connection: Connection) -> bool:
    """Wait a moment to see whether the peer closes ``connection``. If it does, or on a cancellation, close it too."""
    try:
        with anyio.move_on_after(_CLOSE_WAIT):
            await connection.watch(lambda: False)
        await checkpoint_if_cancelled()
        connection.persistent = not connection.is_stale()
    finally:
        if not connection.persistent:
            connection.close()
    return connection.persistent
