"""Open a TCP connection to a host, racing its addresses as RFC 8305 describes."""

import contextlib
import os
import socket

import anyio

from ..core import uninterruptible
from ._resolver import Address, resolve

_HEAD_START = 0.25  # seconds that one address gets before the next is tried too

# Not every system has each of these.
_TCP_OPTIONS = {
    "TCP_NODELAY": 1,
    # Probe a silent connection, so that a NAT keeps it while a model thinks, and a dead peer is noticed in two minutes.
    "TCP_KEEPIDLE": 60,
    "TCP_KEEPALIVE": 60,  # the same, on macOS
    "TCP_KEEPINTVL": 15,
    "TCP_KEEPCNT": 4,
    # The kernel would take megabytes of an upload at once, and we could not see them leave.
    "TCP_NOTSENT_LOWAT": 128 * 1024,
}


async def dial(host: str, port: int) -> socket.socket:
    """Return a connected, non-blocking socket. Cancelling leaves none open."""
    addresses = await resolve(host, port)
    if len(addresses) == 1:
        return await _connect(addresses[0], port)

    race = _Race(port)
    try:
        async with anyio.create_task_group() as attempts:
            for address in addresses:
                failed = anyio.Event()
                attempts.start_soon(race.attempt, address, failed, attempts.cancel_scope)
                with anyio.move_on_after(_HEAD_START):
                    await failed.wait()
        if race.connected:
            return race.connected.pop(0)
        raise OSError("; ".join(dict.fromkeys(race.errors)) or "the host has no address")
    finally:
        for loser in race.connected:
            loser.close()


class _Race:
    """What became of the attempts to connect to one host."""

    def __init__(self, port: int) -> None:
        self.connected: list[socket.socket] = []
        self.errors: list[str] = []
        self._port = port

    @uninterruptible
    async def attempt(self, address: Address, failed: anyio.Event, all_attempts: anyio.CancelScope) -> None:
        try:
            self.connected.append(await _connect(address, self._port))
        except OSError as error:
            self.errors.append(str(error))
            failed.set()
        else:
            all_attempts.cancel()


def set_options(sock: socket.socket) -> None:
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    for name, value in _TCP_OPTIONS.items():
        with contextlib.suppress(AttributeError, OSError):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


async def _connect(address: Address, port: int) -> socket.socket:
    family, ip = address
    sock = socket.socket(family, socket.SOCK_STREAM)
    try:
        sock.setblocking(False)
        set_options(sock)
        with contextlib.suppress(BlockingIOError):
            sock.connect((ip, port))
        await anyio.wait_writable(sock)
        if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
    except BaseException:
        sock.close()
        raise
    return sock
