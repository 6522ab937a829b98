"""From the JSON of a reply's events, as ``event_form`` gives it, back to events with their snapshots."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ._codec import from_json
from ._content import ToolCall
from ._event_json import require_text
from ._events import AssistantMessageEvent, DoneEvent, ErrorEvent, StartEvent
from ._failures import ReplyError
from ._messages import AssistantMessage
from ._models import Model
from ._writer import MessageWriter


class FollowingWriter(MessageWriter):
    """A writer that follows another one's events, and so has nothing left to decide."""

    def __init__(self, head: AssistantMessage, emit: Callable[[AssistantMessageEvent], object]) -> None:
        super().__init__(Model(head.model, head.api, head.provider))
        self._transcript.change_head(timestamp=head.timestamp)
        self._emit = self._emit_terminal = emit
        self._announce(StartEvent)

    def follow(self, form: Mapping[str, Any]) -> None:
        key = form.get("contentIndex")
        match form["type"]:
            case "text_delta":
                self.text(key, require_text(form["delta"]))
            case "thinking_delta":
                self.thinking(key, require_text(form["delta"]))
            case "toolcall_delta":
                self.arguments(key, require_text(form["delta"]))
            case "text_start":
                self.start_text(key)
            case "thinking_start":
                self.start_thinking(key)
            case "toolcall_start":
                self.start_tool_call(key, require_text(form["id"]), require_text(form["toolName"]))
            case "text_end" | "thinking_end":
                self.end(key)
            case "toolcall_end":
                call = from_json(form["toolCall"], ToolCall)
                self.sign(key, call.signature, call.replay)
                self.end(key)
                self._complete_empty_call()

    def conclude(self, message: AssistantMessage) -> None:
        reason = message.stop_reason
        if reason is None:
            raise ValueError("the final message has no stop reason")
        failed = reason == "error" or reason == "aborted"
        self._terminate(ErrorEvent(reason, message) if failed else DoneEvent(reason, message))  # type: ignore[arg-type]

    def cut(self, error: ReplyError | None) -> AssistantMessage:
        return (self.abort() if error is None else self.fail(error)).partial
