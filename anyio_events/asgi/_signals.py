"""Learning that the server has been told to shut down.

ASGI says so only in the lifespan, which uvicorn ends only after every response has. A response that follows a long run
would so keep the run's grace from ever starting.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from ..core import Loop


@contextmanager
def on_shutdown_signal(callback: Callable[[], None]) -> Iterator[None]:
    """Have the event loop call ``callback`` when the server gets SIGTERM or SIGINT. The server's handler still runs.

    A server is known by its handler for SIGTERM. Where there is none, or outside the main thread, nothing is changed.
    """
    servers = signal.getsignal(signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread() or not callable(servers):
        yield
        return
    loop = Loop.current()

    def handler(number: int, frame: FrameType | None) -> None:
        loop.call_from_thread(callback)
        servers(number, frame)

    numbers = [number for number in (signal.SIGTERM, signal.SIGINT) if signal.getsignal(number) == servers]
    for number in numbers:
        signal.signal(number, handler)
    try:
        yield
    finally:
        for number in numbers:
            if signal.getsignal(number) is handler:
                signal.signal(number, servers)
