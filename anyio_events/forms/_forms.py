"""What a client is told of each event: only what is new in it, and only what a browser should see.

Everything here is a list of what may go, so an event or a message of a kind that is not named stays on the server.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, TypeAlias, get_args

import attrs

from ..agent import (
    AgentEndEvent,
    AgentStartEvent,
    MessageEndEvent,
    MessageStartEvent,
    MessageUpdateEvent,
    ToolExecutionEndEvent,
    ToolExecutionStartEvent,
    ToolExecutionUpdateEvent,
    ToolResult,
    TurnEndEvent,
    TurnStartEvent,
)
from ..llm import (
    AssistantContent,
    AssistantMessage,
    AssistantMessageEvent,
    DoneEvent,
    ErrorEvent,
    Message,
    TextContent,
    ThinkingContent,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    event_form,
    json_form,
)

Secret: TypeAlias = Literal["errors", "replay", "details"]

TERMINAL = frozenset({DoneEvent, ErrorEvent, AgentEndEvent})

_REPLY_EVENTS = frozenset(get_args(AssistantMessageEvent))
_TOOL_FAILED = (TextContent("The tool call failed."),)


class Forms:
    """Turns the events of one stream, in order, into JSON objects."""

    def __init__(self, reveal: Collection[Secret], custom: Callable[[Any], Mapping[str, Any] | None] | None) -> None:
        if not set(reveal) <= set(get_args(Secret)):
            raise ValueError(f"reveal must be a list of some of {get_args(Secret)}, not {reveal!r}")
        self._reveal = frozenset(reveal)
        self._custom = custom
        self._progress: dict[str, ToolResult] = {}

    def of(self, event: Any) -> Mapping[str, Any] | None:
        """The form of ``event``, or None if it is not to be sent."""
        if type(event) in _REPLY_EVENTS:
            return self._reply_event(event)
        match event:
            case MessageUpdateEvent():
                return {"type": event.type, "assistantMessageEvent": self._reply_event(event.assistant_message_event)}
            case AgentStartEvent() | TurnStartEvent() | TurnEndEvent():
                return {"type": event.type}
            case AgentEndEvent():
                return {"type": event.type, "reason": event.reason}
            case MessageStartEvent() | MessageEndEvent() if isinstance(event.message, Message):
                return {"type": event.type, "message": json_form(self._shown(event.message))}
            case ToolExecutionStartEvent() | ToolExecutionUpdateEvent() | ToolExecutionEndEvent():
                call = {"type": event.type, "toolCallId": event.tool_call_id, "toolName": event.tool_name}
                return call | self._tool_event(event)
        form = self._custom(event) if self._custom else None
        if form is not None and not (isinstance(form, Mapping) and isinstance(form.get("type"), str)):
            raise TypeError("custom must return None, or a dict whose 'type' is a str")
        return form and json_form(form)

    def _reply_event(self, event: AssistantMessageEvent) -> dict[str, Any]:
        form = event_form(event)
        if "delta" in form:
            return form
        return {name: json_form(self._shown(value)) for name, value in form.items()}

    def _tool_event(
        self, event: ToolExecutionStartEvent | ToolExecutionUpdateEvent | ToolExecutionEndEvent
    ) -> dict[str, Any]:
        if isinstance(event, ToolExecutionStartEvent):
            return {"args": event.args}
        before = self._progress.pop(event.tool_call_id, None)
        if isinstance(event, ToolExecutionEndEvent):
            return {"result": _result_form(self._shown(event.result)), "isError": event.is_error}
        # Tools often report all of their output so far, which would make the bytes grow with its square.
        now = self._progress[event.tool_call_id] = self._shown(event.partial_result)
        if before and now.text.startswith(before.text) and now == attrs.evolve(before, content=now.text):
            return {"delta": now.text[len(before.text) :]}
        return {"partialResult": _result_form(now)}

    def _shown(self, value: Any) -> Any:
        """``value`` without what is hidden."""
        match value:
            case AssistantMessage():
                return self._reply(value)
            case ToolCall():
                return self._block(value)
            case UserMessage():
                return attrs.evolve(value, content=self._blocks(value.content))
            case ToolResult() | ToolResultMessage():
                hidden = value.is_error and "errors" not in self._reveal
                content = _TOOL_FAILED if hidden else self._blocks(value.content)
                return attrs.evolve(value, content=content, details=self._details(value.details))
        return value

    def _reply(self, message: AssistantMessage) -> AssistantMessage:
        changes: dict[str, Any] = {"content": self._blocks(message.content)}
        if "replay" not in self._reveal:
            changes["server_items"] = ()
        if "errors" not in self._reveal and (failure := message.failure) is not None:
            changes["failure"] = attrs.evolve(failure, request_id=None)
            changes["error_message"] = f"the reply failed ({failure.kind})"
        elif "errors" not in self._reveal and message.error_message is not None:
            changes["error_message"] = (
                "the reply was aborted" if message.stop_reason == "aborted" else "the reply failed"
            )
        return attrs.evolve(message, **changes)

    def _blocks(self, content: tuple[Any, ...]) -> list[Any]:
        return [self._block(block) if isinstance(block, AssistantContent) else block for block in content]

    def _block(self, block: TextContent | ThinkingContent | ToolCall) -> AssistantContent:
        return block if "replay" in self._reveal else attrs.evolve(block, signature=None, replay=None)

    def _details(self, details: object) -> object:
        if details is None or "details" not in self._reveal:
            return None
        from ..harness import storable

        return storable(details)


def _result_form(result: ToolResult) -> dict[str, Any]:
    rest = {"details": result.details, "isError": result.is_error or None, "endsRun": result.ends_run or None}
    return {"content": json_form(result.content)} | {name: value for name, value in rest.items() if value is not None}
