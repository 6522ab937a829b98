"""Learning that the server has been told to shut down.

ASGI says so only in the lifespan, which uvicorn ends only after every response has. A response that follows a long run
would so keep the run's grace from ever starting.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType

import attrs

from ..core import Loop


@attrs.define(eq=False)
class _Handler:
    """Tells one app of a signal, and passes it on to the handler that was there before."""

    tell: Callable[[], None] | None  # None once the app has shut down
    previous: Callable[[int, FrameType | None], object]

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.tell is not None:
            self.tell()
        self.previous(number, frame)


@contextmanager
def on_shutdown_signal(callback: Callable[[], None]) -> Iterator[None]:
    """Have the event loop call ``callback`` when the server gets SIGTERM or SIGINT. The server's handler still runs.

    A server is known by its handler for SIGTERM. Where there is none, or outside the main thread, nothing is changed.
    Several blocks may overlap, and end in any order. After the last, the server's handler is back.
    """
    previous = signal.getsignal(signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    handler = _Handler(partial(Loop.current().call_from_thread, callback), previous)
    numbers = [number for number in (signal.SIGTERM, signal.SIGINT) if signal.getsignal(number) == previous]
    for number in numbers:
        signal.signal(number, handler)
    try:
        yield
    finally:
        handler.tell = None
        for number in numbers:
            while isinstance(newest := signal.getsignal(number), _Handler) and newest.tell is None:
                signal.signal(number, newest.previous)
