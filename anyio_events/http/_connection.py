"""A TCP connection, with or without TLS.

It owns a plain socket, not an anyio stream. So closing is synchronous, which no cancellation can
interrupt, and an idle connection can be closed after its event loop has gone.
"""

import contextlib
import socket
import ssl

import anyio
from anyio.lowlevel import EventLoopToken

from ._dial import dial
from ._request import Origin
from ._watcher import make_watcher

_READ_SIZE = 65536
_TLS_RECORD_SIZE = 16384


class Connection:
    """Bytes in and out. Every failure is an `OSError`, raised when sending and kept when receiving.

    Attributes:
        ended: Whether the last of the peer's bytes has been returned.
        error: What broke the connection after those bytes, if anything.
        watch: Calls a function whenever there is something to receive, as `Watcher.watch`.
    """

    def __init__(self, sock: socket.socket, origin: Origin, token: EventLoopToken) -> None:
        self.origin = origin
        self.loop = token.native_token
        self.ended = False
        self.error: OSError | None = None
        self._socket = sock
        self._watcher = make_watcher(sock, token)
        self._unsent = bytearray()
        self.watch = self._watcher.watch

    def receive_nowait(self) -> bytes:
        """Return the peer's bytes, if any, and set ``ended`` if no more will follow them."""
        try:
            if received := self._socket.recv(_READ_SIZE):
                return received
        except BlockingIOError:
            return b""
        except OSError as error:
            self.error = error
        self.ended = True
        return b""

    def send_nowait(self, data: bytes) -> bool:
        """Send what the kernel takes, and return whether that was all. `flush` sends the rest."""
        self._unsent += data
        return self._push()

    async def flush(self) -> None:
        while self._unsent:
            await anyio.wait_writable(self._socket)
            self._push()

    def _push(self) -> bool:
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            return False
        return not self._unsent

    def park(self) -> bool:
        """Leave the event loop, and return whether the connection is fit for another request."""
        self._watcher.detach()
        return not self._unsent and not self.ended

    def is_stale(self) -> bool:
        """Whether the server has closed a parked connection, or sent something unasked."""
        try:
            self._socket.recv(1)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True

    def close(self) -> None:
        try:
            self._watcher.detach()
        finally:
            self._socket.close()


class TlsConnection(Connection):
    """Runs TLS over memory buffers: one system call a read, however many records it holds."""

    def __init__(self, sock: socket.socket, origin: Origin, token: EventLoopToken, context: ssl.SSLContext) -> None:
        super().__init__(sock, origin, token)
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=origin.host.rstrip("."))

    async def handshake(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
            except ssl.SSLWantReadError:
                self._send_records()
                await self.flush()
                await self.watch(lambda: False)
                self._incoming.write(super().receive_nowait())
                if self.ended:
                    raise self.error or ConnectionResetError("the server hung up during the TLS handshake") from None
            else:
                return  # Our last message leaves with the request.

    def receive_nowait(self) -> bytes:
        # Many servers close without TLS's own goodbye; HTTP's framing tells whether that is a cut.
        if not (received := Connection.receive_nowait(self)):
            return b""
        incoming = self._incoming
        incoming.write(received)
        records = []
        try:
            while incoming.pending:
                if not (record := self._tls.read(_TLS_RECORD_SIZE)):
                    self.ended = True
                    break
                records.append(record)
        except ssl.SSLWantReadError:
            with contextlib.suppress(OSError):  # The next read finds a broken socket.
                self._send_records()  # The server may have asked for new keys.
        except ssl.SSLError as error:
            self.ended, self.error = True, error
        return b"".join(records)

    def send_nowait(self, data: bytes) -> bool:
        view = memoryview(data)
        # In slices, because the memory buffer never shrinks.
        for start in range(0, len(view), _TLS_RECORD_SIZE):
            self._tls.write(view[start : start + _TLS_RECORD_SIZE])
            self._unsent += self._outgoing.read()
        return self._push()

    def _send_records(self) -> None:
        if self._outgoing.pending:
            super().send_nowait(self._outgoing.read())


async def connect(origin: Origin, token: EventLoopToken, context: ssl.SSLContext | None) -> Connection:
    """Connect, over TLS if given a ``context``. Failing or being cancelled leaves nothing open."""
    sock = await dial(origin.host, origin.port)
    if context is None:
        return Connection(sock, origin, token)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(sock.close)
        connection = TlsConnection(sock, origin, token, context)
        on_failure.callback(connection.close)
        await connection.handshake()
        on_failure.pop_all()
    return connection
