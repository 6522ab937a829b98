"""Idle connections, shared safely by any number of event loops and threads."""

import threading
import weakref
from time import monotonic

from ._connection import Connection
from ._request import Origin

MAX_IDLE = 100
IDLE_SECONDS = 30.0


class Pool:
    """Keeps connections between requests. One that is in use belongs to its reply, so no slot can leak."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._expiries: dict[Connection, float] = {}  # oldest first
        # Unlike __del__, this runs before the sockets' own finalizers can warn, and at exit.
        self._finalizer = weakref.finalize(self, _close_all, self._expiries)

    def take(self, origin: Origin, loop: object) -> Connection | None:
        """Remove and return the newest live connection that ``loop`` made to ``origin``."""
        with self._lock:
            self._trim()
            while connection := self._newest(origin, loop):
                del self._expiries[connection]
                if not connection.is_stale():
                    return connection
                connection.close()
        return None

    def put(self, connection: Connection) -> None:
        with self._lock:
            if self._finalizer.alive and connection.park():
                self._expiries[connection] = monotonic() + IDLE_SECONDS
                self._trim()
            else:
                connection.close()

    def close(self) -> None:
        """Close the idle connections, and any that are put back later."""
        with self._lock:
            self._finalizer()

    def _newest(self, origin: Origin, loop: object) -> Connection | None:
        for connection in reversed(self._expiries):
            if connection.loop is loop and connection.origin == origin:
                return connection
        return None

    def _trim(self) -> None:
        now = monotonic()
        while self._expiries:
            oldest = next(iter(self._expiries))
            if self._expiries[oldest] > now and len(self._expiries) <= MAX_IDLE:
                break
            del self._expiries[oldest]
            oldest.close()


def _close_all(connections: dict[Connection, float]) -> None:
    while connections:
        connections.popitem()[0].close()
