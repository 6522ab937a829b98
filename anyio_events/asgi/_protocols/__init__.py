"""The protocols that front ends speak. Each reads requests, translates events and writes a history. No I/O."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import attrs

from . import ag_ui, ag_ui_requests, pi, vercel, vercel_requests
from .requests import ChatRequest, read_json
from .translator import Form, Frame, Shown, Subject, Translator

__all__ = [
    "ChatRequest",
    "Form",
    "Frame",
    "Protocol",
    "ProtocolName",
    "Shown",
    "Subject",
    "Translator",
    "parse_request",
    "protocol_named",
]

type ProtocolName = Literal["vercel", "vercel-7", "ag-ui", "pi"]


@attrs.frozen
class Protocol:
    """What differs between protocols.

    Attributes:
        request: Reads the JSON body of a POST.
        translator: Makes the translator of one stream.
        history: Writes messages, given the ``tool_awaiting`` forms of the calls that await.
        headers: More headers for a stream.
        trailer: What follows the terminal event.
        replays_all: Whether a client that starts afresh needs all earlier messages, or only those of the same answer.
        refusal: Gives the events that refuse a late decision, if the protocol wants that in place of an HTTP error.
    """

    request: Callable[[dict[str, Any]], ChatRequest]
    translator: Callable[[Subject], Translator]
    history: Callable[[Sequence[Shown], Sequence[Form]], list[Frame]]
    headers: dict[str, str] = attrs.Factory(dict)
    trailer: bytes = b""
    replays_all: bool = False
    refusal: Callable[[Subject, str], list[Frame]] | None = None

    @property
    def translates(self) -> bool:
        """Whether its frames are other than the forms of our events."""
        return self.translator is not Translator


_VERCEL = Protocol(
    vercel_requests.request, vercel.Vercel, vercel.history, {"x-vercel-ai-ui-message-stream": "v1"}, b"data: [DONE]\n\n"
)
_PROTOCOLS = {
    "vercel": _VERCEL,
    "vercel-7": attrs.evolve(_VERCEL, translator=vercel.Vercel7),
    "ag-ui": Protocol(ag_ui_requests.request, ag_ui.AgUi, ag_ui.history, replays_all=True, refusal=ag_ui.refusal),
    "pi": Protocol(pi.request, Translator, pi.history),
}


def protocol_named(name: ProtocolName) -> Protocol:
    if name not in _PROTOCOLS:
        raise ValueError(f"protocol must be one of {', '.join(map(repr, _PROTOCOLS))}, not {name!r}")
    return _PROTOCOLS[name]


def parse_request(body: bytes, protocol: ProtocolName) -> ChatRequest:
    """Read what a front end posted. Only its newest message and its decisions are taken, never its history.

    Example::

        request = parse_request(await http_request.body(), "vercel")
        events = agent.stream(request.message or request.decisions_for(agent.awaiting))

    Raises:
        ValueError: The body is malformed. The text says why, and is safe to send back.
    """
    return protocol_named(protocol).request(read_json(body))
