"""A TCP connection, with up to two layers of TLS: one to an HTTPS proxy, and one inside it to the server.

It owns a plain socket, not an anyio stream. So closing is synchronous, which no cancellation can interrupt, and an idle
connection can be closed from another thread, or after its event loop has gone.
"""

import contextlib
import os
import socket
from collections.abc import Callable

import anyio

from ._tls import Tls
from ._watcher import current_loop, make_watcher

_READ_SIZE = 65536
_QUICK_ACK: int | None = getattr(socket, "TCP_QUICKACK", None)


class Connection:
    """Bytes in and out. Every failure is an `OSError`, raised when sending and kept when receiving.

    Attributes:
        ended: Whether the last of the peer's bytes has been returned.
        error: What broke the connection after those bytes, if anything.
        persistent: Whether the peer is known to keep it open after a reply.
        watch: Calls a function whenever there is something to receive, as `Watcher.watch`.
    """

    def __init__(self, sock: socket.socket) -> None:
        self.loop = current_loop()
        self.ended = False
        self.error: OSError | None = None
        self.persistent = False
        self._socket = sock
        self._pid = os.getpid()
        self._layers: list[Tls] = []  # the one nearest to the socket first
        self._unsent = bytearray()
        self._watcher = make_watcher(sock)
        self.watch = self._watcher.watch

    async def start_tls(self, tls: Tls) -> None:
        """Shake hands. All that is sent and received afterwards passes through ``tls``."""
        received = b""
        while not tls.handshake(received):
            self.send_nowait(tls.outgoing.read())
            await self.flush()
            received = await self.receive("during the TLS handshake")
        self._layers.append(tls)  # Our last message of the handshake leaves with the request.

    async def receive(self, when: str) -> bytes:
        """Wait for some bytes. If there will be none, raise an error that says ``when`` that happened."""
        self.acknowledge_promptly()
        while not self.ended:
            await self.watch(lambda: False)
            if received := self.receive_nowait():
                return received
        raise self.error or ConnectionResetError(f"it hung up {when}")

    def receive_nowait(self) -> bytes:
        """Return the peer's bytes, if any, and set ``ended`` if no more will follow them."""
        try:
            received = self._socket.recv(_READ_SIZE)
        except BlockingIOError:
            return b""
        except OSError as error:
            received, self.error = b"", error
        if not received:
            # Many servers close without TLS's own goodbye. HTTP's framing tells whether that is a cut.
            self.ended = True
            return b""
        for tls in self._layers:
            received = tls.decrypt(received)
            if tls.ended:
                self.ended, self.error = True, self.error or tls.error
            elif tls.outgoing.pending:
                # The peer has asked for our certificate or for new keys, and may wait for them.
                with contextlib.suppress(OSError):  # The next read finds a broken socket.
                    self._send_through(self._layers[: self._layers.index(tls)], tls.outgoing.read())
        return received

    def send_nowait(self, data: bytes) -> bool:
        """Send what the kernel takes, and return whether that was all. `flush` sends the rest."""
        return self._send_through(self._layers, data)

    def _send_through(self, layers: list[Tls], data: bytes) -> bool:
        for tls in reversed(layers):
            data = tls.encrypt(data)
        if self._unsent:
            self._unsent += data
            return self._push()
        # The kernel usually takes it all, so only what it leaves is copied.
        self._unsent += memoryview(data)[self._send(data) :]
        return not self._unsent

    async def flush(self, on_progress: Callable[[], None] | None = None) -> None:
        while self._unsent:
            await anyio.wait_writable(self._socket)
            self._push()
            if on_progress is not None:
                on_progress()

    def _push(self) -> bool:
        del self._unsent[: self._send(self._unsent)]
        return not self._unsent

    def _send(self, data: bytes | bytearray) -> int:
        try:
            return self._socket.send(data)
        except BlockingIOError:
            return 0

    def acknowledge_promptly(self) -> None:
        """Until we next send, don't let Linux delay its acknowledgements in the hope of data to go with them.

        A peer that uses Nagle's algorithm, as tinyproxy does, would hold a reply's second packet for those 40 ms.
        """
        if _QUICK_ACK is not None:
            with contextlib.suppress(OSError):
                self._socket.setsockopt(socket.IPPROTO_TCP, _QUICK_ACK, True)

    def park(self) -> bool:
        """Leave the event loop, and return whether the connection is fit for another request."""
        if os.getpid() != self._pid:
            return False
        self._watcher.detach()
        return not self._unsent and not self.ended

    def is_stale(self) -> bool:
        """Whether the server has closed a parked connection, or sent something unasked."""
        return bool(self.receive_nowait()) or self.ended

    def close(self) -> None:
        try:
            # After a fork, two processes hold the socket. close() alone would then tell the server nothing, so the
            # process that opened it also shuts it down. The other must leave both it and the event loop's epoll alone.
            if os.getpid() == self._pid:
                self._watcher.detach()
                with contextlib.suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
        finally:
            self._socket.close()
