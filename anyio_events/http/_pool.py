"""Idle connections, shared safely by any number of event loops and threads.

A connection that is in use belongs to its reply, not to the pool, so no slot can leak. An idle one is given only to the
event loop that made it, and is closed when its time is up or that loop has ended. No task could see to that, as the
loop may be gone. So a daemon thread does, which exists only while there are idle connections.
"""

import os
import threading
import weakref
from time import monotonic
from typing import NamedTuple

from ._connection import Connection
from ._route import Route
from ._watcher import current_loop, has_ended

MAX_IDLE = 100
IDLE_SECONDS = 30.0
SWEEP_SECONDS = 1.0


class _Parked(NamedTuple):
    route: Route
    expiry: float


class Pool:
    """Keeps connections between requests."""

    def __init__(self) -> None:
        self._idle: dict[Connection, _Parked] = {}  # oldest first
        self._closed = False
        self._reset_threading()
        _pools.add(self)

    def _reset_threading(self) -> None:
        # Re-entrant, because the garbage collector may call close() in a thread that holds it.
        self._lock = threading.RLock()
        self._closing = threading.Event()
        self._sweeper: threading.Thread | None = None

    def take(self, route: Route) -> Connection | None:
        """Remove and return the newest live connection that the running event loop made along ``route``."""
        loop = current_loop()
        with self._lock:
            while connection := self._newest(route, loop):
                if self._idle.pop(connection).expiry > monotonic() and not connection.is_stale():
                    return connection
                connection.close()
            # A program that runs a new loop for each job makes dead connections faster than the thread sweeps.
            self._sweep()
        return None

    def put(self, connection: Connection, route: Route, seconds: float) -> None:
        """Keep ``connection`` for at most ``seconds``, or else close it."""
        with self._lock:
            if self._closed or seconds <= 0 or not connection.park() or not self._start_sweeper():
                connection.close()
                return
            self._idle[connection] = _Parked(route, monotonic() + min(seconds, IDLE_SECONDS))
            if len(self._idle) > MAX_IDLE:
                self._discard(next(iter(self._idle)))

    def close(self) -> None:
        """Close the idle connections, and any that are put back later."""
        with self._lock:
            self._closed = True
            self._closing.set()
            self._discard_all()

    def join(self) -> None:
        """After `close`, wait the moment that the thread needs to end."""
        if sweeper := self._sweeper:
            sweeper.join()

    def _newest(self, route: Route, loop: object) -> Connection | None:
        for connection, parked in reversed(self._idle.items()):
            if connection.loop is loop and parked.route == route:
                return connection
        return None

    def _discard(self, connection: Connection) -> None:
        self._idle.pop(connection, None)
        connection.close()

    def _discard_all(self) -> None:
        for connection in list(self._idle):
            self._discard(connection)

    def _sweep(self) -> None:
        now, idle = monotonic(), list(self._idle.items())
        ended = set(filter(has_ended, {connection.loop for connection, _ in idle}))
        for connection, parked in idle:
            if parked.expiry <= now or connection.loop in ended:
                self._discard(connection)

    def _start_sweeper(self) -> bool:
        if self._sweeper is None:
            sweeper = threading.Thread(target=self._keep_sweeping, name="anyio_events idle connections", daemon=True)
            try:
                sweeper.start()
            except RuntimeError:  # The interpreter is shutting down, or the process may have no more threads.
                return False
            self._sweeper = sweeper
        return True

    def _keep_sweeping(self) -> None:
        while not self._closing.wait(SWEEP_SECONDS):
            with self._lock:
                self._sweep()
                if not self._idle:
                    self._sweeper = None
                    return


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


def _leave_connections_to_the_parent() -> None:
    for pool in _pools:
        pool._reset_threading()
        pool._discard_all()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_connections_to_the_parent)
