"""The life of one :class:`EventStreamResponse`.

The handler's own task owns the stream and calls ``on_end``. It never waits for the server: the connection is a child
task, so even a ``send`` that stalls and can't be cancelled (hypercorn's) delays neither the abort nor the callback.
When the client goes, the child only wakes the handler's task: if it cancelled it, anyio would take a ``Task.cancel()``
during the clean-up for its own, and swallow it.
"""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import anyio
import attrs
from anyio.lowlevel import RunVar, checkpoint

from ..agent import AgentEndEvent
from ..core import EventStream, NoResultError, OwnedTask
from ..llm import encode_json
from ._codec import EventEncoder
from ._connection import Connection, FirstError, Receive, Send, logger

_FULL_WRITE = 64 * 1024  # or else a fast producer would never feel a slow client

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


def as_data_lines(frames: Iterable[Mapping[str, Any]]) -> bytes:
    return b"".join([b"data: %b\n\n" % encode_json(frame) for frame in frames])


@attrs.define
class Relay:
    events: EventStream[Any, Any]
    encoder: EventEncoder
    trailer: bytes
    on_end: Callable[[Any], object] | None
    grace: float
    keep_alive: float
    send_timeout: float

    _errors: FirstError = attrs.field(factory=FirstError, init=False)
    _connection: Connection = attrs.field(init=False)
    _drained_or_gone: anyio.Event = attrs.field(init=False)
    _saved_or_gone: anyio.Event = attrs.field(init=False)
    _finished: anyio.Event = attrs.field(init=False)

    async def run(self, start: Mapping[str, Any], receive: Receive, send: Send) -> None:
        self._drained_or_gone, self._saved_or_gone, self._finished = anyio.Event(), anyio.Event(), anyio.Event()
        self._connection = Connection(
            receive, send, self._errors, keep_alive=self.keep_alive, send_timeout=self.send_timeout, on_gone=self._gone
        )
        entered = False
        with self._errors.raised_at_the_end():
            async with anyio.create_task_group() as group:
                with _listed_until(self._finished), self._errors.keeping():
                    try:
                        async with self.events:
                            entered = True
                            group.start_soon(self._connection.respond, start, self._talk)
                            await self._drained_or_gone.wait()
                    finally:
                        if entered:
                            await self._hand_over()

    def _gone(self) -> None:
        self._drained_or_gone.set()
        self._saved_or_gone.set()

    async def _talk(self) -> None:
        events, encode, write = self.events, self.encoder.encode, self._connection.write
        ready, held = bytearray(), []
        async for event in events:
            if type(event) is AgentEndEvent:  # A harness has events after it, but a client gets it last.
                held.append(event)
            elif events.ended and not events.unread:
                held.insert(0, event)
            else:
                ready += as_data_lines(encode(event))
            if ready and (not events.unread or len(ready) >= _FULL_WRITE):
                await write(bytes(ready))
                ready.clear()
        self._drained_or_gone.set()
        # A client may send its next message as soon as it has the terminal event, so this one is saved first.
        await self._finished.wait()
        frames = [frame for event in held for frame in encode(event)]
        if ending := as_data_lines(frames + self.encoder.finish(failed=self._ended_badly())) + self.trailer:
            await write(ending)

    def _ended_badly(self) -> bool:
        try:
            self.events.result_nowait()
        except NoResultError:
            return False  # A stream of the application's own may end without a result.
        except Exception:
            return True  # Its block has raised this.
        return False

    async def _hand_over(self) -> None:
        if self.on_end is None:
            return
        try:
            result = self.events.result_nowait()
        except Exception:
            return  # A stream of the application's own may end without one. Its block has raised any error.
        with self._errors.keeping():
            if inspect.isawaitable(saving := self.on_end(result)):
                await self._see_through(saving)

    async def _see_through(self, saving: Awaitable[object]) -> None:
        """Await ``saving``, which a cancellation reaches only after the grace."""
        task = OwnedTask(lambda: saving, on_done=self._saved_or_gone.set)
        task.start()
        try:
            await self._saved_or_gone.wait()
        finally:
            task.cancel_scope.deadline = anyio.current_time() + self.grace
            try:
                await task.join()
            finally:
                self._report(task)

    def _report(self, task: OwnedTask) -> None:
        if isinstance(task.error, Exception):
            with self._errors.keeping():
                raise task.error
        elif task.error is not None:
            self._errors.error = task.error
        elif task.cancel_scope.cancelled_caught:
            logger.error("on_end was cancelled: it took longer than its grace of %g seconds", self.grace)
        elif not task.finished:
            logger.error("on_end was cancelled from outside; at shutdown, await wait_for_responses()")
