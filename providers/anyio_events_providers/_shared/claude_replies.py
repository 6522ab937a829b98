"""What the replies of Anthropic's API and Bedrock have in common: numbered blocks, and words for stopping."""

import json
from typing import Any

import msgspec

from anyio_events import Failure, ReplyError
from anyio_events.provider import MessageWriter

CUT = ("max_tokens", "model_context_window_exceeded")
_FILTERED = Failure("content_filter")
_MALFORMED = Failure("protocol", retryable=True)
_FAILED_STOPS = {
    "refusal": ("the model refused to answer", _FILTERED),
    "sensitive": ("a content filter stopped the reply", _FILTERED),
    "content_filtered": ("a content filter stopped the reply", _FILTERED),
    "guardrail_intervened": ("a guardrail stopped the reply", _FILTERED),
    "schema_enforcement_failed": ("the model's output didn't fit its schema", _MALFORMED),
    "malformed_model_output": ("the model's output was malformed", _MALFORMED),
    "malformed_tool_use": ("the model's tool call was malformed", _MALFORMED),
    "server_timeout": ("the server ran out of time for the reply", Failure("timeout")),
}


def set_stop_reason(writer: MessageWriter, raw: str, explanation: str | None = None) -> None:
    """Record the API's word for why the model stopped."""
    if raw in _FAILED_STOPS:
        text, failure = _FAILED_STOPS[raw]
        writer.set_stop_reason(ReplyError(f"{text}: {explanation}" if explanation else text, failure), raw)
    elif raw in CUT:
        writer.set_stop_reason("length", raw)
    else:
        writer.set_stop_reason("toolUse" if raw == "tool_use" else "stop", raw or None, paused=raw == "pause_turn")


class Held(msgspec.Struct):
    """The parts of an open block that are of use only when whole, and so wait for its end.

    Attributes:
        signature: The pieces of its signature.
        item: The block itself, if it is the server's own work.
        call: The part of ``item`` that takes ``input``, once that is parsed.
        input: The pieces of that JSON.
    """

    signature: list[str] = msgspec.field(default_factory=list)
    item: dict[str, Any] | None = None
    call: dict[str, Any] = msgspec.field(default_factory=dict)
    input: list[str] = msgspec.field(default_factory=list)

    def write(self, writer: MessageWriter, key: int | None) -> None:
        """Hand them to the writer. A server's call that was cut short can't be sent back, and is left out."""
        if self.item is None:
            writer.sign(key, "".join(self.signature))
            return
        if text := "".join(self.input).strip():
            try:
                self.call["input"] = json.loads(text, strict=False)
            except ValueError, RecursionError:
                return
        writer.server_item(self.item)


class Searches:
    """Tells the writer of the server's searches: a call starts one, and the call's result ends it."""

    def __init__(self, writer: MessageWriter) -> None:
        self._writer = writer
        self._started: set[str] = set()

    def __len__(self) -> int:
        return len(self._started)

    def start(self, call_id: object) -> None:
        self._started.add(str(call_id))
        self._writer.search(str(call_id))

    def describe(self, call_id: object, arguments: object) -> None:
        query = arguments.get("query") if isinstance(arguments, dict) else None
        if isinstance(query, str) and str(call_id) in self._started:
            self._writer.search(str(call_id), (query,))

    def end(self, call_id: object) -> None:
        """A result may answer another of the server's tools, or a call of the reply before. Those are ignored."""
        if str(call_id) in self._started:
            self._writer.search(str(call_id), done=True)


def known_fields[S: msgspec.Struct](citation: dict[str, Any], shape: type[S]) -> S:
    """A citation of a new shape is kept without its typed fields, since it is no reason to lose the reply."""
    try:
        return msgspec.convert(citation, shape, strict=False)
    except msgspec.ValidationError:
        return shape()


def page_range(first: int | None, after_last: int | None) -> tuple[int, int] | None:
    """The first and the last page of a citation, which Claude gives as a range that leaves out its end."""
    return None if first is None else (first, max(first, (after_last or 0) - 1))
