"""The response: its settings, its headers, and its place in Starlette."""

import math
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from ..core import EventStream
from ..forms import Secret
from ._codec import EventEncoder
from ._connection import KEEP_ALIVE, SEND_TIMEOUT, STREAM_HEADERS, Receive, Scope, Send, body_message, raw_headers
from ._protocols import ChatRequest, ProtocolName, protocol_named
from ._relay import Relay

if TYPE_CHECKING:
    from starlette.responses import Response
else:
    try:
        from starlette.responses import Response
    except ImportError:
        Response = object


class EventStreamResponse(Response):
    """Sends a stream's events as server-sent events. It is an ASGI app, and a Starlette response if that is installed.

    The stream starts when the response is sent. If the client goes away or the handler is cancelled, the stream is
    aborted at once. The response returns only when the stream's producer and ``on_end`` are gone, even if cancelled.
    A ``HEAD`` request gets the headers, and starts nothing.

    Example::

        @app.post("/ask")
        async def ask(question: str) -> EventStreamResponse:
            return EventStreamResponse(stream("anthropic/claude-sonnet-4-6", question), protocol="vercel")

    Args:
        events: What ``client.stream()``, ``agent.stream()`` or ``harness.stream()`` returned, not yet entered.
        protocol: ``pi`` for our own events, ``vercel`` for the AI SDK 6 or 7, ``vercel-7`` or ``ag-ui``.
        request: What :func:`parse_request` gave for the request that this answers. AG-UI quotes its ids.
        on_end: Called exactly once with the stream's result, however a started response ends, with nothing hidden.
            The client gets its terminal event only afterwards. It runs in the event loop, and may be async.
        grace: Seconds that an async ``on_end`` has, once the client is gone or the handler is cancelled.
        reveal: What to send that is hidden by default: ``errors`` (the texts of failures and of tools' errors),
            ``replay`` (signatures, replay data, server items), ``details`` (of tools' results).
        custom: Gives a JSON object with a ``type``, or None, for an event that is not a reply's or an agent's.
            By default, those are not sent.
        keep_alive: Seconds of silence before a comment is sent, so that proxies keep the connection. None for never.
        send_timeout: Seconds that a write may stall before the client counts as gone. None for no limit.
        status_code: The HTTP status.
        headers: More headers, which override ours.
        background: Awaited after ``on_end``, unless the handler is cancelled or fails.
    """

    media_type: str | None = "text/event-stream"

    def __init__[TEvent, TResult](
        self,
        events: EventStream[TEvent, TResult],
        *,
        protocol: ProtocolName = "pi",
        request: ChatRequest | None = None,
        on_end: Callable[[TResult], object] | None = None,
        grace: float = 5,
        reveal: Collection[Secret] = (),
        custom: Callable[[TEvent], Mapping[str, Any] | None] | None = None,
        keep_alive: float | None = KEEP_ALIVE,
        send_timeout: float | None = SEND_TIMEOUT,
        status_code: int = 200,
        headers: Mapping[str, str] | None = None,
        background: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        if not isinstance(events, EventStream):
            raise TypeError(f"events must be a stream, as client.stream(...) returns; got {type(events).__name__}")
        for name, function in (("on_end", on_end), ("custom", custom), ("background", background)):
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be a function, not {type(function).__name__}")
        spoken = protocol_named(protocol)
        self._relay: Relay | None = Relay(
            events,
            EventEncoder(protocol, request=request, reveal=reveal, custom=custom),
            spoken.trailer,
            on_end,
            grace=_seconds("grace", grace),
            keep_alive=_seconds("keep_alive", keep_alive),
            send_timeout=_seconds("send_timeout", send_timeout),
        )
        self.status_code: int = status_code
        self.background: Any = background
        given = {name.lower(): value for name, value in (headers or {}).items()}
        self.raw_headers: list[tuple[bytes, bytes]] = raw_headers(STREAM_HEADERS | spoken.headers | given)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            raise ValueError(f"an EventStreamResponse answers HTTP requests, not {scope['type']!r}")
        relay, self._relay = self._relay, None
        if relay is None:
            raise RuntimeError("an EventStreamResponse can be sent only once; make one for each request")
        start = {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
        if scope.get("method") == "HEAD":
            await send(start)
            await send(body_message(b"", more=False))
        else:
            await relay.run(start, receive, send)
        if self.background is not None:
            await self.background()


def _seconds(name: str, seconds: float | None) -> float:
    if seconds is not None and not seconds > 0:
        raise ValueError(f"{name} must be more than 0 seconds, not {seconds!r}")
    return math.inf if seconds is None else seconds
