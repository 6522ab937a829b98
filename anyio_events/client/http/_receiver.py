"""Wait for bytes on a non-blocking socket, as cheaply as each event loop allows.

With many slow streams, this is most of what a client costs. On asyncio, ``anyio.wait_readable``
registers and unregisters the socket at every read, so there the socket stays registered instead.
"""

import asyncio
import socket
import sys
from asyncio.proactor_events import BaseProactorEventLoop
from collections.abc import Awaitable, Callable

import anyio
from anyio.lowlevel import EventLoopToken

READ_SIZE = 65536


class Receiver:
    """Reads one socket, on one event loop. Works on any back end."""

    def __init__(self, sock: socket.socket, wait_readable: Callable[[int], Awaitable[None]]) -> None:
        self._socket = sock
        self._fd = sock.fileno()
        self._wait_readable = wait_readable
        self._waiting = False

    async def receive(self) -> bytes:
        """Return what the socket holds, or ``b""`` at its end. A checkpoint; cancelling loses nothing."""
        while True:
            self._waiting = True
            try:
                await self._wait_readable(self._fd)
            except Exception as error:
                raise ConnectionAbortedError("the connection was closed during a read") from error
            finally:
                self._waiting = False
            try:
                return self._socket.recv(READ_SIZE)
            except BlockingIOError:
                pass

    def detach(self) -> bool:
        """Make the event loop forget the socket, and return whether all that was read was handed on.

        From here to the next `receive`, any thread may close the socket.
        """
        if self._waiting:
            anyio.notify_closing(self._fd)
        return True


class _AsyncioReceiver(Receiver):
    """Reads in the loop's callback, at most one read ahead of the task."""

    def __init__(self, sock: socket.socket, loop: asyncio.AbstractEventLoop, token: EventLoopToken) -> None:
        super().__init__(sock, anyio.wait_readable)
        self._loop = loop
        self._checkpoint_if_cancelled = token.backend_class.checkpoint_if_cancelled
        self._registered = False
        self._waiter: asyncio.Future[None] | None = None
        # Kept here and not in the future, which a native cancellation would discard.
        self._outcome: bytes | OSError | None = None

    async def receive(self) -> bytes:
        # anyio cancels a task only while its future is pending, which a fast sender never lets it see.
        await self._checkpoint_if_cancelled()
        if self._outcome is None:
            if not self._registered:
                self._loop.add_reader(self._fd, self._on_readable)
                self._registered = True
            self._waiter = waiter = self._loop.create_future()
            await waiter
        else:
            await asyncio.sleep(0)
        outcome, self._outcome = self._outcome, None
        if isinstance(outcome, bytes):
            return outcome
        raise outcome or ConnectionAbortedError("the connection was closed during a read")

    def _on_readable(self) -> None:
        if self._outcome is not None:
            self._unregister()  # The task is behind: let the kernel slow the sender.
            return
        try:
            self._outcome = self._socket.recv(READ_SIZE)
        except BlockingIOError:
            return
        except OSError as error:
            self._outcome = error
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def _unregister(self) -> None:
        if self._registered:
            self._registered = False
            self._loop.remove_reader(self._fd)

    def detach(self) -> bool:
        self._unregister()
        if self._waiter is not None and not self._waiter.done() and not self._loop.is_closed():
            self._waiter.set_result(None)
        return self._outcome is None


def make_receiver(sock: socket.socket, token: EventLoopToken) -> Receiver:
    loop = token.native_token
    if not isinstance(loop, asyncio.AbstractEventLoop):
        trio = sys.modules["trio"]
        return Receiver(sock, trio.lowlevel.wait_readable)
    if isinstance(loop, BaseProactorEventLoop):  # Windows; has no add_reader()
        return Receiver(sock, anyio.wait_readable)
    return _AsyncioReceiver(sock, loop, token)
