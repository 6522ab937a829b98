"""Checks a provider's wire against the invariants, through the client's own reading loop."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
import attrs

from ..client import Client, HttpModel, Wire, get_wire
from ..llm import AssistantMessage, AssistantMessageEvent, to_json
from ._mutations import odd_variants
from ._protocol import check_protocol
from ._script import ScriptedReply

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def check_wire(
    wire: Wire | str,
    encode: Callable[[ScriptedReply], Iterable[bytes]],
    *,
    replies: "SearchStrategy[ScriptedReply] | None" = None,  # noqa: UP037 - or inspect.signature() would raise
    backend: str = "asyncio",
) -> None:
    """Check with Hypothesis, under its current settings, that a wire's framer and decoder keep our invariants.

    - A whole reply ends in ``done``, with its text, thinking and calls.
    - The events don't depend on how the bytes are split.
    - A reply that is cut at any byte keeps what came, and is ``done`` only if nothing was lost.
    - Damaged bytes, and odd JSON in any field, end in one terminal event, and never in an ``internal`` failure.

    Call it from a synchronous test. It opens no socket.

    Args:
        wire: The wire, or the name of an installed one.
        encode: Gives the body that a server would send for a reply, in pieces.
        replies: By default, ``strategies.replies()``. Narrow it if the wire has no thinking or no calls.
        backend: ``asyncio`` or ``trio``.

    Raises:
        AssertionError: With the smallest example that Hypothesis found, or the odd payload.
    """
    from . import strategies  # first, since it says what to install  # noqa: I001
    from hypothesis import HealthCheck, given, settings
    from hypothesis.strategies import DataObject, data, integers

    checked = get_wire(wire) if isinstance(wire, str) else wire

    tried: list[ScriptedReply] = []

    def read(pieces: Sequence[bytes]) -> list[AssistantMessageEvent]:
        return anyio.run(decode, checked, pieces, backend=backend)

    @settings(deadline=None, suppress_health_check=[HealthCheck.too_slow], report_multiple_bugs=False)
    @given(strategies.replies() if replies is None else replies, data())
    def keeps_the_invariants(reply: ScriptedReply, more: DataObject) -> None:
        tried.append(reply)
        body = b"".join(encode(reply))
        events, meant = read([body]), _gist(AssistantMessage(reply.content))
        message = events[-1].partial
        if events[-1].type != "done" or _gist(message) != meant:
            raise AssertionError(f"the reply was decoded as {message!r}")

        if outline(read(more.draw(strategies.byte_splits(body), label="split"))) != outline(events):
            raise AssertionError("invariant 6 is broken: the events depend on how the bytes were split")

        last = read([body[: more.draw(integers(0, len(body)), label="bytes before the cut")]])[-1]
        kept = last.partial
        if not (message.text.startswith(kept.text) and message.thinking.startswith(kept.thinking)):
            raise AssertionError(f"a cut reply holds what was never sent: {kept!r}")
        if last.type == "done" and _gist(kept) != meant:
            raise AssertionError(f"a cut reply was presented as whole: {kept!r}")

        read([more.draw(strategies.mutated_bytes(body), label="damaged body")])

    keeps_the_invariants()
    # Every field, since a random one would seldom be the one that the decoder trusts.
    richest = max(tried, key=lambda reply: (len({*map(type, reply.content)}), bool(reply.usage), -len(repr(reply))))
    body = b"".join(encode(attrs.evolve(richest, delta_size=1000)))
    anyio.run(_try_odd_values, checked, frames_of(checked, body), backend=backend)


async def _try_odd_values(wire: Wire, frames: list[tuple[bytes, bytes]]) -> None:
    for variant, where in odd_variants(frames, set()):
        try:
            await decode(attrs.evolve(wire, framer=partial(_Framed, variant)), [])
        except AssertionError as error:
            error.add_note(where)
            raise


def frames_of(wire: Wire, body: bytes) -> list[tuple[bytes, bytes]]:
    framer = wire.framer()
    return [*framer.feed(body), *framer.feed(b"")]


@attrs.frozen
class _Framed:
    """Gives events that are framed already, so that a changed payload needs no new length or checksum."""

    frames: list[tuple[bytes, bytes]]

    def feed(self, data: bytes, /) -> list[tuple[bytes, bytes]]:
        return [] if data else self.frames


async def decode(wire: Wire, pieces: Sequence[bytes]) -> list[AssistantMessageEvent]:
    """The events of a body that arrives in exactly these pieces, checked for what must hold of any body."""
    import httpx

    class Body(httpx.AsyncByteStream):
        async def __aiter__(self) -> AsyncIterator[bytes]:
            for piece in pieces:
                yield piece

    model = HttpModel("scripted", wire=wire, provider="loopback", base_url="http://127.0.0.1")
    async with httpx.AsyncClient(transport=httpx.MockTransport(lambda _: httpx.Response(200, stream=Body()))) as http:
        async with Client(http_client=http) as client, client.stream(model, "Hi", max_retries=0) as events:
            seen = [event async for event in events]
    check_ending(seen, events.result_nowait())
    return seen


def check_ending(events: Sequence[AssistantMessageEvent], message: AssistantMessage) -> None:
    check_protocol(events, message)
    if message.failure and message.failure.kind == "internal":
        raise AssertionError(f"the wire raised {message.error_message}; raise ValueError or ReplyError for bad input")
    to_json(message)


def outline(events: Sequence[AssistantMessageEvent]) -> list[object]:
    """What two readings of one body have in common. That leaves out the ids of calls, which may be invented."""
    steps = [(event.type, getattr(event, "content_index", None), getattr(event, "delta", None)) for event in events]
    message = events[-1].partial
    return [*steps, (_gist(message), message.stop_reason, message.usage, message.failure)]


def _gist(message: AssistantMessage) -> tuple[Any, ...]:
    return message.text, message.thinking, [(call.name, call.arguments) for call in message.tool_calls]
