"""The twelve events of a run."""

from typing import Any, ClassVar, Literal

import attrs
import msgspec

from ..llm import AssistantMessage, AssistantMessageEvent, ToolCall, ToolResultMessage, has_json_form
from ._messages import AgentMessage
from ._result import DENIED, ToolResult

EndReason = Literal["done", "paused", "stopped", "max_turns", "budget", "error", "aborted"]


@has_json_form
@attrs.frozen
class AgentStartEvent:
    """The first event of a run."""

    type: ClassVar[Literal["agent_start"]] = "agent_start"


@has_json_form
@attrs.frozen
class AgentEndEvent:
    """The last event of a run, however it ended.

    Attributes:
        messages: All that the run added to the history.
        reason: ``done`` if the model or a tool ended it, ``paused`` if calls await a decision, ``stopped`` after a
            stop between turns, ``max_turns`` or ``budget`` at a limit, ``error`` if a reply failed, or ``aborted``.
        awaiting: The calls that await a decision.
    """

    type: ClassVar[Literal["agent_end"]] = "agent_end"
    messages: list[AgentMessage] = attrs.field(hash=False)
    reason: EndReason = "done"
    awaiting: list[ToolCall] = attrs.field(factory=list, hash=False)


@has_json_form
@attrs.frozen
class TurnStartEvent:
    """A turn starts: new messages, one reply, and the results of its calls."""

    type: ClassVar[Literal["turn_start"]] = "turn_start"


@has_json_form
@attrs.frozen
class TurnEndEvent:
    """A turn is over. ``tool_results`` has a result for each call in ``message`` that doesn't wait, in order."""

    type: ClassVar[Literal["turn_end"]] = "turn_end"
    message: AssistantMessage
    tool_results: list[ToolResultMessage] = attrs.field(hash=False)


@has_json_form
@attrs.frozen
class MessageStartEvent:
    """A message starts. A reply is still empty; any other message is whole."""

    type: ClassVar[Literal["message_start"]] = "message_start"
    message: AgentMessage


@has_json_form
class MessageUpdateEvent(msgspec.Struct, frozen=True):  # One is made for each delta, and a struct is the cheapest.
    """The reply grew. ``assistant_message_event`` is any of its events but ``start``, ``done`` and ``error``."""

    type: ClassVar[Literal["message_update"]] = "message_update"
    assistant_message_event: AssistantMessageEvent

    @property
    def message(self) -> AssistantMessage:
        """The reply as of this event. It is built when read, and never changes."""
        return self.assistant_message_event.partial


@has_json_form
@attrs.frozen
class MessageEndEvent:
    """``message`` is final, and in the history. No tool of a reply runs until all listeners have had this."""

    type: ClassVar[Literal["message_end"]] = "message_end"
    message: AgentMessage


@has_json_form
@attrs.frozen
class MessageWithdrawnEvent:
    """``message``, a reply or one of its results, was taken out of the history, to be asked for again. Hide it."""

    type: ClassVar[Literal["message_withdrawn"]] = "message_withdrawn"
    message: AgentMessage


@attrs.frozen
class _ToolEvent:
    tool_call_id: str
    tool_name: str


@has_json_form
@attrs.frozen
class ToolAwaitingEvent(_ToolEvent):
    """A call waits for a decision, so the run is about to end as ``paused``.

    Attributes:
        args: The arguments, which are valid.
        needs: ``approval``, or a ``result`` from outside.
        asked_at: The timestamp of the call's reply. It tells calls apart where a server reuses their ids.
    """

    type: ClassVar[Literal["tool_awaiting"]] = "tool_awaiting"
    args: dict[str, Any] = attrs.field(hash=False)
    needs: Literal["approval", "result"]
    asked_at: int = 0


@has_json_form
@attrs.frozen
class ToolExecutionStartEvent(_ToolEvent):
    """A call is taken up. ``args`` are as the model wrote them; validation and ``before_tool`` come next."""

    type: ClassVar[Literal["tool_execution_start"]] = "tool_execution_start"
    args: dict[str, Any] = attrs.field(hash=False)


@has_json_form
@attrs.frozen
class ToolExecutionUpdateEvent(_ToolEvent):
    """A tool reported progress."""

    type: ClassVar[Literal["tool_execution_update"]] = "tool_execution_update"
    partial_result: ToolResult


@has_json_form
@attrs.frozen
class ToolExecutionEndEvent(_ToolEvent):
    """A call has its result. Parallel calls end in the order in which they finish."""

    type: ClassVar[Literal["tool_execution_end"]] = "tool_execution_end"
    result: ToolResult

    @property
    def is_error(self) -> bool:
        """Whether the call failed, was refused, or was interrupted."""
        return self.result.is_error

    @property
    def denied(self) -> bool:
        """Whether :class:`Deny`, or a new prompt, refused it. Its result's ``details`` are ``{"denied": True}``."""
        return self.is_error and isinstance(self.result.details, dict) and self.result.details == DENIED


AgentEvent = (
    AgentStartEvent
    | AgentEndEvent
    | TurnStartEvent
    | TurnEndEvent
    | MessageStartEvent
    | MessageUpdateEvent
    | MessageEndEvent
    | MessageWithdrawnEvent
    | ToolAwaitingEvent
    | ToolExecutionStartEvent
    | ToolExecutionUpdateEvent
    | ToolExecutionEndEvent
)
