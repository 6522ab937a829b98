"""The life of one response.

The handler's own task owns the stream and calls ``on_end``. It never waits for the server: writing and listening
are child tasks, so even a ``send`` that stalls and can't be cancelled (hypercorn's) delays neither the abort nor
the callback. A disconnect, a failed write and a stalled one all end the children. They only wake the
handler's task: if they cancelled it, anyio would take a ``Task.cancel()`` during the clean-up for its own, and
swallow it.
"""

from __future__ import annotations

import inspect
import logging
import math
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import anyio
import attrs
from anyio.lowlevel import RunVar, checkpoint

from ..core import EventStream, Loop
from ..forms import TERMINAL, Forms
from ..llm import encode_json

Receive: TypeAlias = Callable[[], Awaitable[Mapping[str, Any]]]
Send: TypeAlias = Callable[[Any], Awaitable[None]]

_KEEP_ALIVE = b": keep-alive\n\n"
_FULL_WRITE = 64 * 1024  # or else a fast producer would never feel a slow client

_logger = logging.getLogger("anyio_events")
_unfinished: RunVar[set[anyio.Event]] = RunVar("unfinished responses")


async def wait_for_responses() -> None:
    """Wait until each response of this event loop has closed its stream, and its ``on_end`` is over.

    Await it when the application shuts down, before closing what ``on_end`` uses: uvicorn cancels the handlers that
    outlast its graceful shutdown, but doesn't wait for them. It stops no response, and neither does cancelling it.
    """
    await checkpoint()
    while unfinished := _unfinished.get(None):
        await next(iter(unfinished)).wait()


@contextmanager
def _listed_until(finished: anyio.Event) -> Iterator[None]:
    unfinished = _unfinished.get(None) or set()
    _unfinished.set(unfinished)
    unfinished.add(finished)
    try:
        yield
    finally:
        unfinished.remove(finished)
        finished.set()


@attrs.define
class Relay:
    events: EventStream[Any, Any]
    forms: Forms
    on_end: Callable[[Any], object] | None
    grace: float
    keep_alive: float
    send_timeout: float

    _send: Send = attrs.field(init=False)
    _connected: anyio.CancelScope = attrs.field(init=False)
    _body: anyio.CancelScope = attrs.field(init=False)
    _drained_or_gone: anyio.Event = attrs.field(init=False)
    _saved_or_gone: anyio.Event = attrs.field(init=False)
    _finished: anyio.Event = attrs.field(init=False)
    _terminal: bytes = attrs.field(default=b"", init=False)
    _whole: bool = attrs.field(default=False, init=False)
    _error: BaseException | None = attrs.field(default=None, init=False)

    async def run(self, start: Mapping[str, Any], receive: Receive, send: Send) -> None:
        self._send = send
        self._drained_or_gone, self._saved_or_gone, self._finished = anyio.Event(), anyio.Event(), anyio.Event()
        entered = False
        try:
            async with anyio.create_task_group() as group:
                with _listed_until(self._finished), self._keeping_errors():
                    try:
                        async with self.events:
                            entered = True
                            group.start_soon(self._converse, start, receive)
                            await self._drained_or_gone.wait()
                    finally:
                        if entered:
                            await self._hand_over()
        except BaseException:
            if self._error is not None:
                _logger.error("a response failed while its handler was being cancelled", exc_info=self._error)
            raise
        if self._error is not None:
            raise self._error

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        """Keep an exception for the end of ``run``, from where it comes out as itself and not in a group."""
        try:
            yield
        except Exception as error:
            if self._error is None:
                self._error = error
            else:
                _logger.error("a response failed for a second reason", exc_info=error)

    # The client

    async def _converse(self, start: Mapping[str, Any], receive: Receive) -> None:
        async with anyio.create_task_group() as group:
            self._connected, self._body = group.cancel_scope, anyio.CancelScope()
            group.start_soon(self._listen, receive)
            with self._keeping_errors():
                # A disconnect cancels only the body: middleware takes a response with no headers for a bug.
                await self._deliver(start)
                with self._body:
                    await self._talk()
            self._connected.cancel()
        if self._whole:
            # Only now: a server answers the end of the body with a disconnect, which would cancel it halfway.
            with self._keeping_errors(), anyio.CancelScope() as self._connected:
                await self._write(b"", more=False)

    async def _listen(self, receive: Receive) -> None:
        # Also under ASGI 2.4, where a failed send tells of a disconnect: a model may say nothing for minutes.
        try:
            with self._keeping_errors():
                while (message := await receive())["type"] != "http.disconnect":
                    if not message.get("more_body"):  # Not within a body, whose generator would be abandoned.
                        await checkpoint()
        finally:
            self._body.cancel()
            self._drained_or_gone.set()
            self._saved_or_gone.set()

    async def _talk(self) -> None:
        while data := await self._next_write():
            await self._write(data)
        self._drained_or_gone.set()
        # A client may send its next message as soon as it has the terminal event, so this one is saved first.
        await self._finished.wait()
        if self._terminal:
            await self._write(self._terminal)
        self._whole = True

    async def _next_write(self) -> bytes:
        """The events that are ready, or a keep-alive if none comes in time. Empty when the stream has ended."""
        ready = bytearray()
        with anyio.move_on_after(self.keep_alive) as silence:
            async for event in self.events:
                if (form := self.forms.of(event)) is not None:
                    frame = b"data: %b\n\n" % encode_json(form)
                    if type(event) in TERMINAL:
                        self._terminal = frame
                    else:
                        ready += frame
                if ready and (not self.events.unread or len(ready) >= _FULL_WRITE):
                    break
        return bytes(ready) or (_KEEP_ALIVE if silence.cancelled_caught else b"")

    async def _write(self, data: bytes, *, more: bool = True) -> None:
        await self._deliver({"type": "http.response.body", "body": data, "more_body": more})

    async def _deliver(self, message: Mapping[str, Any]) -> None:
        self._connected.deadline = anyio.current_time() + self.send_timeout
        try:
            await self._send(message)
        except OSError:
            self._connected.cancel()
            await checkpoint()
        self._connected.deadline = math.inf

    # The application

    async def _hand_over(self) -> None:
        if self.on_end is None:
            return
        try:
            result = self.events.result_nowait()
        except Exception:
            return  # A stream of the application's own may end without one. Its block has raised any error.
        with self._keeping_errors():
            if inspect.isawaitable(saving := self.on_end(result)):
                await self._see_through(saving)

    async def _see_through(self, saving: Awaitable[object]) -> None:
        """Await ``saving``, which a cancellation reaches only after the grace.

        It has a task of its own, since a shield doesn't stop asyncio's ``Task.cancel()``.
        """
        loop, scope, over = Loop.current(), anyio.CancelScope(), anyio.Event()
        joiners: list[Any] = []

        async def save() -> None:
            try:
                with self._keeping_errors(), scope:
                    await saving
            except anyio.get_cancelled_exc_class():
                _logger.error("on_end was cancelled from outside; at shutdown, await wait_for_responses()")
                raise
            except BaseException as error:  # Escaping from a trio system task, it would end the whole run.
                self._error = error
            if scope.cancelled_caught:
                _logger.error("on_end was cancelled: it took longer than its grace of %g seconds", self.grace)

        def on_over() -> None:
            over.set()
            self._saved_or_gone.set()
            loop.wake(joiners)

        loop.spawn(save, on_over)
        try:
            await self._saved_or_gone.wait()
        finally:
            scope.deadline = anyio.current_time() + self.grace
            await loop.join(over.is_set, joiners)
