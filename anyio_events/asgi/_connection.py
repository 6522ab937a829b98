"""One response of server-sent events, as the server sees it: writing, keep-alives, and noticing that the client left.

Three tasks share it. One writes, one listens for a disconnect, and one keeps the time, so that a write costs no timer.
A disconnect, a failed write and a stalled one all end the three.
"""

import logging
import math
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import anyio
from anyio.lowlevel import checkpoint

from ..core import current_clock

type Scope = Mapping[str, Any]
type Receive = Callable[[], Awaitable[Mapping[str, Any]]]
type Send = Callable[[Any], Awaitable[None]]

STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache, no-store, no-transform",
    "x-accel-buffering": "no",
    "x-content-type-options": "nosniff",
}
KEEP_ALIVE = 15
SEND_TIMEOUT = 60

_COMMENT = b": keep-alive\n\n"

logger = logging.getLogger("anyio_events")


class FirstError:
    """Keeps an exception for the end of the handler, from where it comes out as itself and not in a group."""

    def __init__(self) -> None:
        self.error: BaseException | None = None

    @contextmanager
    def keeping(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.error is None:
                self.error = error
            else:
                logger.error("a response failed for a second reason", exc_info=error)

    @contextmanager
    def raised_at_the_end(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            if self.error is not None:
                logger.error("a response failed while its handler was being cancelled", exc_info=self.error)
            raise
        if self.error is not None:
            raise self.error


class Connection:
    def __init__(
        self,
        receive: Receive,
        send: Send,
        errors: FirstError,
        *,
        keep_alive: float = KEEP_ALIVE,
        send_timeout: float = SEND_TIMEOUT,
        on_gone: Callable[[], None] = lambda: None,
    ) -> None:
        self._receive, self._send, self._errors, self._on_gone = receive, send, errors, on_gone
        self._keep_alive, self._send_timeout = keep_alive, send_timeout
        self._now = current_clock()
        self._last_write = self._now()  # when it began
        self._writing = True  # also until the headers have gone
        self._commenting: anyio.Event | None = None
        self._body = anyio.CancelScope()

    async def respond(self, start: Mapping[str, Any], talk: Callable[[], Awaitable[None]]) -> None:
        """Send ``start``, have ``talk`` write the body, and end it. If the client goes, ``talk`` is cancelled."""
        whole = False
        async with anyio.create_task_group() as group:
            self._connected = group.cancel_scope
            group.start_soon(self._listen)
            group.start_soon(self._keep_time)
            with self._errors.keeping():
                # A disconnect cancels only the body: middleware takes a response with no headers for a bug.
                await self._deliver(start)
                with self._body:
                    await talk()
                    whole = True
            self._connected.cancel()
        if whole:
            # Only now: a server answers the end of the body with a disconnect, which would cancel it halfway.
            with self._errors.keeping(), anyio.move_on_after(self._send_timeout) as self._connected:
                await self._deliver(body_message(b"", more=False))

    async def write(self, data: bytes) -> None:
        while self._commenting is not None:
            await self._commenting.wait()
        await self._deliver(body_message(data))

    def cut(self) -> None:
        """Leave the body unfinished, so that the client sees a broken connection and not an ending."""
        self._body.cancel()

    async def _deliver(self, message: Mapping[str, Any]) -> None:
        self._writing, self._last_write = True, self._now()
        try:
            await self._send(message)
        except OSError:
            self._connected.cancel()
            await checkpoint()
        self._writing = False

    async def _listen(self) -> None:
        # Also under ASGI 2.4, where a failed send tells of a disconnect: a model may say nothing for minutes.
        try:
            with self._errors.keeping():
                while (message := await self._receive())["type"] != "http.disconnect":
                    if not message.get("more_body"):  # Not within a body, whose generator would be abandoned.
                        await checkpoint()
        finally:
            self._body.cancel()
            self._on_gone()

    async def _keep_time(self) -> None:
        # A write that begins during a sleep is never due before the sleep ends.
        longest_sleep = min(self._keep_alive, self._send_timeout)
        while longest_sleep < math.inf:
            left = self._last_write + (self._send_timeout if self._writing else self._keep_alive) - self._now()
            if left > 0:
                await anyio.sleep(min(left, longest_sleep))
            elif self._writing or not await self._comment():
                self._connected.cancel()
                return

    async def _comment(self) -> bool:
        """Send a keep-alive, and tell whether it went."""
        self._commenting = over = anyio.Event()
        self._connected.deadline = self._now() + self._send_timeout
        with self._errors.keeping():
            await self._deliver(body_message(_COMMENT))
            self._connected.deadline, self._commenting = math.inf, None
            over.set()
        return over.is_set()


def body_message(data: bytes, *, more: bool = True) -> dict[str, Any]:
    return {"type": "http.response.body", "body": data, "more_body": more}


def raw_headers(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers.items()]
