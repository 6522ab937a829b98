"""Stops a reply in a given way at a given moment, and checks how it ended."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import anyio
import attrs
from anyio.lowlevel import checkpoint

from ..llm import AssistantMessageEvent, AssistantMessageEventStream
from ._protocol import check_protocol

Way = Literal["abort", "cancel_scope", "timeout", "outer_scope", "task_cancel", "leave", "raise"]

_SECONDS_PER_TICK = 1 / 4000


class _Left(Exception):
    pass


@attrs.frozen
class AbortPoint:
    """When and how a test stops a reply.

    Attributes:
        how: By ``abort()``, the stream's ``cancel_scope``, ``timeout=``, an outer scope, asyncio's ``Task.cancel()``
            (an outer scope on trio), leaving the block, or raising in it.
        events: How many events to read first, unless the reply ends sooner. A reply that hangs must give as many.
        ticks: How many more times to yield to the event loop. For ``timeout=``, it sets the time instead.
    """

    how: Way
    events: int
    ticks: int

    async def stop(
        self, stream: Callable[..., AssistantMessageEventStream], /, *args: Any, **settings: Any
    ) -> list[AssistantMessageEvent]:
        """Enter ``stream(*args, **settings)``, stop it at this point, and return all its events.

        Raises:
            AssertionError: The events break the protocol, or a cancellation or an exception was swallowed.
        """
        if self.how == "timeout":
            settings["timeout"] = self.ticks * _SECONDS_PER_TICK
        events = stream(*args, **settings)
        seen: list[AssistantMessageEvent] = []
        if self.how == "task_cancel" and anyio.get_cancelled_exc_class() is asyncio.CancelledError:
            interrupted = await self._in_a_task(events, seen)
        else:
            with anyio.CancelScope() as outer:
                interrupted = await self._read(events, seen, outer.cancel)
            interrupted = outer.cancelled_caught or interrupted
        if not interrupted and self.how in ("outer_scope", "task_cancel", "raise"):
            raise AssertionError(f"the stream's block swallowed the stop ({self.how})")
        result = events.result_nowait()
        seen += [event async for event in events]
        check_protocol(seen, result)
        return seen

    async def _in_a_task(self, events: AssistantMessageEventStream, seen: list[AssistantMessageEvent]) -> bool:
        def cancel() -> None:
            task.cancel()
            task.get_loop().call_soon(task.cancel)  # and again, during the clean-up

        async def read() -> None:
            await checkpoint()  # An eager task would get to cancel() before it has a name.
            await self._read(events, seen, cancel)

        task = asyncio.create_task(read())
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if not task.cancelled():
            task.result()
        return task.cancelled()

    async def _read(
        self, events: AssistantMessageEventStream, seen: list[AssistantMessageEvent], cancel: Callable[[], None]
    ) -> bool:
        """Tells whether our own exception came out of the block."""
        try:
            async with events:
                with suppress(anyio.EndOfStream):
                    while len(seen) < self.events:
                        seen.append(await events.receive())
                for _ in range(self.ticks):
                    await checkpoint()
                match self.how:
                    case "leave":
                        return False
                    case "raise":
                        raise _Left
                    case "abort":
                        events.abort()
                    case "cancel_scope":
                        events.cancel_scope.cancel()
                    case "outer_scope" | "task_cancel":
                        cancel()
                async for event in events:
                    seen.append(event)
                await checkpoint()
        except _Left:
            return True
        return False
