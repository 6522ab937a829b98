"""The ten events of a run."""

from __future__ import annotations

from typing import Any, ClassVar, Literal, TypeAlias

import attrs

from ..llm import AssistantMessage, AssistantMessageEvent, ToolResultMessage
from ._messages import AgentMessage
from ._result import ToolResult

EndReason: TypeAlias = Literal["done", "stopped", "max_turns", "error", "aborted"]


@attrs.frozen
class AgentStartEvent:
    """The first event of a run."""

    type: ClassVar[Literal["agent_start"]] = "agent_start"


@attrs.frozen
class AgentEndEvent:
    """The last event of a run, however it ended.

    Attributes:
        messages: All that the run added to the history.
        reason: ``done`` if the model or a tool ended it, ``stopped`` after a stop between turns, ``max_turns``,
            ``error`` if a reply failed, or ``aborted``.
    """

    type: ClassVar[Literal["agent_end"]] = "agent_end"
    messages: list[AgentMessage] = attrs.field(hash=False)
    reason: EndReason = "done"


@attrs.frozen
class TurnStartEvent:
    """A turn starts: new messages, one reply, and the results of its calls."""

    type: ClassVar[Literal["turn_start"]] = "turn_start"


@attrs.frozen
class TurnEndEvent:
    """A turn is over. ``tool_results`` has one result for each call in ``message``, in the order of the calls."""

    type: ClassVar[Literal["turn_end"]] = "turn_end"
    message: AssistantMessage
    tool_results: list[ToolResultMessage] = attrs.field(hash=False)


@attrs.frozen
class MessageStartEvent:
    """A message starts. A reply is still empty; any other message is whole."""

    type: ClassVar[Literal["message_start"]] = "message_start"
    message: AgentMessage


@attrs.frozen
class MessageUpdateEvent:
    """The reply grew. ``assistant_message_event`` is any of its events but ``start``, ``done`` and ``error``."""

    type: ClassVar[Literal["message_update"]] = "message_update"
    assistant_message_event: AssistantMessageEvent

    @property
    def message(self) -> AssistantMessage:
        """The reply as of this event. It is built when read, and never changes."""
        return self.assistant_message_event.partial


@attrs.frozen
class MessageEndEvent:
    """``message`` is final, and in the history. No tool of a reply runs until all listeners have had this."""

    type: ClassVar[Literal["message_end"]] = "message_end"
    message: AgentMessage


@attrs.frozen
class _ToolEvent:
    tool_call_id: str
    tool_name: str


@attrs.frozen
class ToolExecutionStartEvent(_ToolEvent):
    """A call is taken up. ``args`` are as the model wrote them; validation and ``before_tool`` come next."""

    type: ClassVar[Literal["tool_execution_start"]] = "tool_execution_start"
    args: dict[str, Any] = attrs.field(hash=False)


@attrs.frozen
class ToolExecutionUpdateEvent(_ToolEvent):
    """A tool reported progress."""

    type: ClassVar[Literal["tool_execution_update"]] = "tool_execution_update"
    partial_result: ToolResult


@attrs.frozen
class ToolExecutionEndEvent(_ToolEvent):
    """A call has its result. Parallel calls end in the order in which they finish."""

    type: ClassVar[Literal["tool_execution_end"]] = "tool_execution_end"
    result: ToolResult

    @property
    def is_error(self) -> bool:
        """Whether the call failed, was refused, or was interrupted."""
        return self.result.is_error


AgentEvent: TypeAlias = (
    AgentStartEvent
    | AgentEndEvent
    | TurnStartEvent
    | TurnEndEvent
    | MessageStartEvent
    | MessageUpdateEvent
    | MessageEndEvent
    | ToolExecutionStartEvent
    | ToolExecutionUpdateEvent
    | ToolExecutionEndEvent
)
