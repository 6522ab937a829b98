"""The other end of a relay: bytes in, an event stream out."""

from collections.abc import AsyncIterable, AsyncIterator, Mapping
from contextlib import suppress
from typing import Any, Protocol, runtime_checkable

import anyio

from ..agent import AgentEndEvent, AgentEvent, AgentMessage
from ..client import SSEFramer
from ..core import EventStream, run_to_the_end
from ..forms import ReplyRebuilder, RunRebuilder
from ..http import unwind
from ..llm import AssistantMessageEventStream, ReplyError, payload_parser

_DRAIN_SECONDS = 0.05
_SHOWN_BYTES = 4096

_parse = payload_parser(dict[str, Any])


@runtime_checkable
class HttpResponse(Protocol):
    """A streaming response of httpx or httpx2."""

    @property
    def status_code(self) -> int: ...
    @property
    def headers(self) -> Mapping[str, str]: ...
    def aiter_bytes(self) -> AsyncIterator[bytes]: ...


type Source = AsyncIterable[bytes] | HttpResponse


def read_reply(source: Source) -> AssistantMessageEventStream:
    """Rebuild a reply that an :class:`EventStreamResponse` sends: ``async with read_reply(response) as events``.

    It ends as any reply does. If the bytes stop short, raise, or are not a relay's, the terminal event is an
    ``error`` with all that arrived. Leaving the block stops reading, and closes the iterator.

    Args:
        source: An httpx response that is being streamed, or any async iterable of bytes, split in any way.
    """
    events = AssistantMessageEventStream()
    return events.running(_Reader(source, ReplyRebuilder(events.push)).read)


def read_run(source: Source) -> EventStream[AgentEvent, list[AgentMessage]]:
    """Like :func:`read_reply`, for the run of an agent or a harness. The result is the run's new messages.

    If the relay is cut, every start still gets its end, every call a result, and ``agent_end`` comes last, with the
    reason ``error``. The last reply has the ``failure``.
    """

    def abort() -> AgentEvent:
        rebuilder.cut(None)
        return AgentEndEvent([])  # ignored, since the stream has ended

    events: EventStream[Any, list[AgentMessage]] = EventStream(
        lambda event: isinstance(event, AgentEndEvent), lambda event: event.messages, on_abort=abort
    )
    rebuilder = RunRebuilder(events.push)
    return events.running(_Reader(source, rebuilder).read)


class _Reader:
    def __init__(self, source: Source, rebuilder: ReplyRebuilder | RunRebuilder) -> None:
        if not isinstance(source, AsyncIterable | HttpResponse):
            raise TypeError(f"source must be an httpx response or an async iterable, not {type(source).__name__}")
        self._source = source
        self._rebuilder = rebuilder

    async def read(self, events: EventStream[Any, Any]) -> None:
        source = self._source
        chunks = source.aiter_bytes() if isinstance(source, HttpResponse) else aiter(source)
        try:
            if isinstance(source, HttpResponse) and not 200 <= source.status_code < 300:
                body = await _next_chunk(chunks) or b""
                raise ReplyError.from_payload(body, status=source.status_code, headers=source.headers)
            await self._follow(chunks, events)
            # To the end of the body, so that its connection can be used again.
            with anyio.move_on_after(_DRAIN_SECONDS, shield=True), suppress(Exception):
                await anext(chunks)
        except Exception as error:
            self._rebuilder.cut(ReplyError.from_exception(error))
        finally:
            await run_to_the_end(lambda: unwind(chunks))

    async def _follow(self, chunks: AsyncIterator[bytes], events: EventStream[Any, Any]) -> None:
        rebuilder, framer = self._rebuilder, SSEFramer()
        opening = b""
        while (data := await _next_chunk(chunks)) is not None:
            opening += data[: _SHOWN_BYTES - len(opening)]
            for _, payload in framer.feed(data) if data else ():
                try:
                    rebuilder.feed(_parse(payload))
                except (ValueError, LookupError, TypeError, AttributeError) as error:
                    shown = payload[:_SHOWN_BYTES].decode(errors="replace")
                    raise ReplyError(f"the relay sent a bad event ({error!r}): {shown}", "protocol") from None
                if rebuilder.over:
                    return
            await events.wait_for_reader()
        if opening.lstrip().startswith((b"<", b"{", b"[")):
            raise ReplyError(f"this is not an event stream: {opening.decode(errors='replace')}", "protocol")
        raise ReplyError("the relay ended before its terminal event", "truncated")


async def _next_chunk(chunks: AsyncIterator[bytes]) -> bytes | None:
    try:
        data = await anext(chunks, None)
    except Exception as error:
        raise ReplyError(f"the relay broke: {error!r}", "network") from None
    if not isinstance(data, bytes | bytearray | memoryview | None):
        raise TypeError(f"the source must give bytes, not {type(data).__name__}")
    return None if data is None else bytes(data)
