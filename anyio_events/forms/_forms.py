"""What a client is told of each event: only what is new in it, and only what a browser should see.

Everything here is a list of what may go, so an event or a message of a kind that is not named stays on the server.
"""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, get_args

import attrs

from ..agent import (
    AgentEndEvent,
    AgentStartEvent,
    MessageEndEvent,
    MessageStartEvent,
    MessageUpdateEvent,
    MessageWithdrawnEvent,
    ToolAwaitingEvent,
    ToolExecutionEndEvent,
    ToolExecutionStartEvent,
    ToolExecutionUpdateEvent,
    ToolResult,
    TurnEndEvent,
    TurnStartEvent,
)
from ..llm import (
    AssistantMessage,
    AssistantMessageEvent,
    FileContent,
    ImageContent,
    TextContent,
    ThinkingContent,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    event_form,
    plain_json,
)

Secret = Literal["errors", "replay", "details"]
type Form = dict[str, Any]

DENIED = {"denied": True}  # the details of a denied call's result, which are no secret

_REPLY_EVENTS = frozenset(get_args(AssistantMessageEvent))
_FAILED, _ABORTED = "the reply failed", "the reply was aborted"


class Forms:
    """Turns the events of one stream, in order, into JSON objects that are made of plain dicts and lists.

    Args:
        reveal: What to send that is hidden by default.
        custom: Gives the form of an event that we don't know, or None.
        max_file_bytes: An image or a file that is larger becomes a note.
    """

    def __init__(
        self,
        reveal: Collection[Secret],
        custom: Callable[[Any], Mapping[str, Any] | None] | None,
        max_file_bytes: float = math.inf,
    ) -> None:
        if not set(reveal) <= set(get_args(Secret)):
            raise ValueError(f"reveal must be a list of some of {get_args(Secret)}, not {reveal!r}")
        self._reveal = frozenset(reveal)
        self._custom = custom
        self._max_file_bytes = max_file_bytes
        self._progress: dict[str, ToolResult] = {}

    def of(self, event: Any) -> Form | None:
        """The form of ``event``, or None if it is not to be sent."""
        if type(event) is MessageUpdateEvent:
            return {"type": event.type, "assistantMessageEvent": self._reply_event(event.assistant_message_event)}
        if type(event) in _REPLY_EVENTS:
            return self._reply_event(event)
        match event:
            case AgentStartEvent() | TurnStartEvent() | TurnEndEvent():
                return {"type": event.type}
            case AgentEndEvent():
                awaiting = {"awaiting": plain_json(self._blocks(event.awaiting))} if event.awaiting else {}
                return {"type": event.type, "reason": event.reason, **awaiting}
            case MessageStartEvent() | MessageEndEvent() | MessageWithdrawnEvent():
                if (message := self.of_message(event.message)) is not None:
                    return {"type": event.type, "message": message}
            case ToolExecutionStartEvent() | ToolExecutionUpdateEvent() | ToolExecutionEndEvent() | ToolAwaitingEvent():
                call = {"type": event.type, "toolCallId": event.tool_call_id, "toolName": event.tool_name}
                return call | self._tool_event(event)
        own = self._custom(event) if self._custom else None
        if own is not None and not (isinstance(own, Mapping) and isinstance(own.get("type"), str)):
            raise TypeError("custom must return None, or a dict whose 'type' is a str")
        return None if own is None else dict(plain_json(own))

    def of_message(self, message: object) -> Form | None:
        """The form of a message, or None if it is not to be sent, as a system prompt or the application's own."""
        if not isinstance(message, UserMessage | AssistantMessage | ToolResultMessage):
            return None
        return dict(plain_json(self._shown(message)))

    def _reply_event(self, event: AssistantMessageEvent) -> Form:
        form = event_form(event)
        if "delta" in form:
            return form
        return {name: plain_json(self._shown(value)) for name, value in form.items()}

    def _tool_event(
        self, event: ToolExecutionStartEvent | ToolExecutionUpdateEvent | ToolExecutionEndEvent | ToolAwaitingEvent
    ) -> Form:
        if isinstance(event, ToolAwaitingEvent):
            return {"args": event.args, "needs": event.needs, "askedAt": event.asked_at}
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
                denied = value.is_error and isinstance(value.details, dict) and value.details == DENIED
                content = self._blocks(value.content)
                if value.is_error and "errors" not in self._reveal:
                    content = [TextContent("The tool call was denied." if denied else "The tool call failed.")]
                details = value.details if denied or "details" in self._reveal else None
                return attrs.evolve(value, content=content, details=details)
        return value

    def _reply(self, message: AssistantMessage) -> AssistantMessage:
        changes: dict[str, Any] = {"content": self._blocks(message.content)}
        if "replay" not in self._reveal:
            changes["server_items"] = ()
        if "errors" not in self._reveal:
            changes["request_id"] = None
            if (failure := message.failure) is not None:
                changes["failure"] = attrs.evolve(failure, request_id=None)
                changes["error_message"] = f"{_FAILED} ({failure.kind})"
            elif message.error_message is not None:
                changes["error_message"] = _ABORTED if message.stop_reason == "aborted" else _FAILED
        return attrs.evolve(message, **changes)

    def _blocks(self, content: Collection[Any]) -> list[Any]:
        return [self._block(block) for block in content]

    def _block(self, block: TextContent | ThinkingContent | ToolCall | ImageContent | FileContent) -> object:
        if isinstance(block, ImageContent):
            too_large = block.size > self._max_file_bytes
            return TextContent(f"[image ({block.mime_type})]") if too_large else block
        if isinstance(block, FileContent):
            # Whoever has a vendor's id of a file can have that vendor's models read it.
            secret = block.file_id is not None and "replay" not in self._reveal
            left_out = secret or (block.size or 0) > self._max_file_bytes
            return TextContent(f"[file {block.name or ''} ({block.mime_type})]") if left_out else block
        if "replay" in self._reveal:
            return block
        if isinstance(block, TextContent):
            return TextContent(block.text, citations=tuple(attrs.evolve(each, data=None) for each in block.citations))
        return attrs.evolve(block, signature=None, replay=None)


def _result_form(result: ToolResult) -> Form:
    return {"content": [], **plain_json(result)}


def revealed_error(reply: Mapping[str, Any]) -> str | None:
    """The text of a reply's failure, given its form, unless that was hidden."""
    text: str = reply.get("errorMessage") or _FAILED
    return None if text.startswith(_FAILED) else text
