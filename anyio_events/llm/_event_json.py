"""A reply's events as JSON, without their snapshots, so that the bytes grow with the reply and not with its square."""

from __future__ import annotations

from typing import Any

from ._content import ToolCall
from ._events import AssistantMessageEvent


def event_form(event: AssistantMessageEvent) -> dict[str, Any]:
    """What is new in ``event``, under pi's names. Messages and calls in it are left for ``json_form``."""
    match event.type:
        case "text_delta" | "thinking_delta" | "toolcall_delta":
            return {"type": event.type, "contentIndex": event.content_index, "delta": event.delta}
        case "text_start" | "thinking_start" | "text_end" | "thinking_end":
            return {"type": event.type, "contentIndex": event.content_index}
        case "toolcall_start":
            call = event.partial.content[event.content_index]
            assert isinstance(call, ToolCall)
            return {"type": event.type, "contentIndex": event.content_index, "id": call.id, "toolName": call.name}
        case "toolcall_end":
            return {"type": event.type, "contentIndex": event.content_index, "toolCall": event.tool_call}
        case "start":
            return {"type": event.type, "partial": event.partial}
        case "done":
            return {"type": event.type, "reason": event.reason, "message": event.message}
        case "error":
            return {"type": event.type, "reason": event.reason, "error": event.error}
