"""A reply's events as JSON, under pi's names, and back.

An event has two shapes. The whole one has its snapshot, and is read by ``from_json``. The compact one has only what
is new, so that a log grows with the reply and not with its square. ``ReplyDecoder`` reads those, in order.
"""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any, assert_never, get_args

import attrs
import msgspec

from ._codec import Writing, add_json_form, from_json
from ._content import Citation, Search, TextContent, ToolCall
from ._events import AssistantMessageEvent, DoneEvent, ErrorEvent, StartEvent
from ._failures import ReplyError
from ._json import payload_parser
from ._messages import AssistantMessage
from ._models import Model
from ._writer import MessageWriter

_parse = payload_parser(dict)
_fields = cache(msgspec.structs.fields)


def event_form(event: AssistantMessageEvent) -> dict[str, Any]:
    """The compact shape of ``event``. Messages, calls and citations in it are left for ``json_form``."""
    match event.type:
        case "text_delta" | "thinking_delta" | "toolcall_delta":
            return {"type": event.type, "contentIndex": event.content_index, "delta": event.delta}
        case "text_start" | "thinking_start" | "thinking_end":
            return {"type": event.type, "contentIndex": event.content_index}
        case "text_end":
            form = {"type": event.type, "contentIndex": event.content_index}
            text = event.partial.content[event.content_index]
            if isinstance(text, TextContent) and text.citations:
                # Like signatures, the vendor's own data comes only with the terminal message.
                return form | {"citations": [attrs.evolve(citation, data=None) for citation in text.citations]}
            return form
        case "toolcall_start":
            call = event.partial.content[event.content_index]
            assert isinstance(call, ToolCall)
            return {"type": event.type, "contentIndex": event.content_index, "id": call.id, "toolName": call.name}
        case "toolcall_end":
            return {"type": event.type, "contentIndex": event.content_index, "toolCall": event.tool_call}
        case "search":
            return {"type": event.type, "searchIndex": event.search_index, "search": event.search}
        case "start":
            return {"type": event.type, "partial": event.partial}
        case "done":
            return {"type": event.type, "reason": event.reason, "message": event.message}
        case "error":
            return {"type": event.type, "reason": event.reason, "error": event.error}
        case _:
            assert_never(event)


def _write(event: Any, writing: Writing) -> dict[str, Any]:
    form = event_form(event)
    if writing.snapshots and "reason" not in form:
        form["partial"] = event.partial
        if hasattr(event, "content"):
            form["content"] = event.content
    elif "delta" in form:
        return form
    return {name: writing(value) for name, value in form.items()}


def _read(kind: Any, form: Any) -> Any:
    if not isinstance(form, Mapping) or form.get("type") != kind.type:
        raise ValueError(f"expected the JSON of a {kind.__name__}")
    if "partial" in kind.__struct_fields__ and "partial" not in form:
        raise ValueError("the event has no snapshot; read what was written with snapshots=False by a ReplyDecoder")
    fields = {}
    for field in _fields(kind):
        if not field.required:
            continue
        value = form[field.encode_name]
        ours = field.type in (AssistantMessage, ToolCall, Search)
        fields[field.name] = from_json(_object(value), field.type) if ours else msgspec.convert(value, field.type)
    return kind(**fields)


for _kind in get_args(AssistantMessageEvent):
    add_json_form(_kind, _write, partial(_read, _kind))


class ReplyDecoder:
    """Reads one reply's events back from ``to_json(event, snapshots=False)``, and gives them their snapshots again.

    Example::

        decoder = ReplyDecoder()
        events = [decoder.decode(line) for line in log]

    Usage and signatures are in the terminal message, but not in the snapshots before it.

    Args:
        started: The message of the ``start`` event, if that has been read elsewhere.

    Attributes:
        terminal: The terminal event, once there is one.
    """

    terminal: DoneEvent | ErrorEvent | None

    def __init__(self, started: AssistantMessage | None = None) -> None:
        self.terminal = None
        self._made: list[AssistantMessageEvent] = []
        self._writer = None if started is None else self._open(started)

    def decode(self, data: str | bytes | Mapping[str, Any]) -> AssistantMessageEvent | None:
        """The next event, or None if it is of a kind that we don't know or comes after the end.

        Raises:
            ValueError: It is damaged, or comes before ``start``.
        """
        form = data if isinstance(data, Mapping) else _parse(data.encode() if isinstance(data, str) else data)
        if self.terminal is not None:
            return None
        kind = form.get("type")
        try:
            if self._writer is None:
                if kind != "start":
                    raise ValueError("a reply's first event must be start")
                start: StartEvent = _read(StartEvent, form)
                self._writer = self._open(start.partial)
                return start
            if kind in ("done", "error"):
                end: DoneEvent | ErrorEvent = _read(DoneEvent if kind == "done" else ErrorEvent, form)
                self.terminal = end
                return end
            self._made.clear()
            _repeat(form, self._writer)
        except (KeyError, TypeError) as error:
            raise ValueError(f"a {kind} event is damaged: {error}") from None
        return self._made[-1] if self._made else None

    def cut(self, error: ReplyError | None = None) -> DoneEvent | ErrorEvent:
        """End a reply whose events stop short, keeping all that came: as failed with ``error``, or else as aborted."""
        if self.terminal is None:
            writer = self._writer or self._open(AssistantMessage())
            self.terminal = writer.abort() if error is None else writer.fail(error)
        return self.terminal

    def _open(self, head: AssistantMessage) -> MessageWriter:
        model = Model(head.model, head.api, head.provider)
        return MessageWriter(model, self._made.append, started=head, search_events=True)


def _repeat(form: Mapping[str, Any], writer: MessageWriter) -> None:
    key = form.get("contentIndex")
    match form["type"]:
        case "text_delta":
            writer.text(key, require_text(form["delta"]))
        case "thinking_delta":
            writer.thinking(key, require_text(form["delta"]))
        case "toolcall_delta":
            writer.arguments(key, require_text(form["delta"]))
        case "text_start":
            writer.start_text(key)
        case "thinking_start":
            writer.start_thinking(key)
        case "toolcall_start":
            writer.start_tool_call(key, require_text(form["id"]), require_text(form["toolName"]))
        case "text_end" | "thinking_end":
            for citation in form.get("citations", ()):
                writer.cite(key, from_json(_object(citation), Citation))
            writer.end(key)
        case "toolcall_end":
            call = from_json(_object(form["toolCall"]), ToolCall)
            writer.sign(key, call.signature, call.replay)
            writer.end(key, whole=True)
        case "search":
            search = from_json(_object(form["search"]), Search)
            writer.search(form["searchIndex"], search.queries, done=search.done)


def _object(value: object) -> object:
    """``from_json`` would take a string for more JSON."""
    if isinstance(value, str):
        raise ValueError("expected an object, not a string")
    return value


def require_text(value: object) -> str:
    """For a field of parsed JSON. Raises ``ValueError`` unless it is a string."""
    if not isinstance(value, str):
        raise ValueError(f"expected a string, not {type(value).__name__}")
    return value
