"""A branch of a run's stream, for ``tee``."""

from typing import Any

import attrs

from ..core import EventStream
from ..llm import AssistantMessage, ToolResultMessage
from . import _events as events
from ._messages import AgentMessage
from ._result import ToolResult

_LEFT = "this branch left before the run ended"


class RunBranch(EventStream[Any, Any]):
    """It follows what it is pushed, so that if it leaves early it can close what is open and end as aborted."""

    def __init__(self) -> None:
        super().__init__(lambda _: False, lambda _: None)
        self._stage = "new"
        self._messages: list[AgentMessage] = []
        self._open_message: events.MessageStartEvent | events.MessageUpdateEvent | None = None
        self._open_calls: dict[str, str] = {}
        self._turn_start = 0

    def new_branch(self) -> RunBranch:
        return RunBranch()

    def push(self, event: Any) -> bool:
        if not super().push(event):
            return False
        match event:
            case events.MessageUpdateEvent() | events.MessageStartEvent():
                self._open_message = event
            case events.MessageEndEvent(message):
                self._open_message = None
                self._messages.append(message)
            case events.MessageWithdrawnEvent(message):
                self._messages = [each for each in self._messages if each is not message]
            case events.ToolExecutionStartEvent(call_id, name):
                self._open_calls[call_id] = name
            case events.ToolExecutionEndEvent(call_id):
                self._open_calls.pop(call_id, None)
            case events.TurnStartEvent():
                self._stage, self._turn_start = "turn", len(self._messages)
            case events.AgentStartEvent() | events.TurnEndEvent():
                self._stage = "run"
            case events.AgentEndEvent():
                self._stage = "over"
        return True

    def _on_producer_gone(self) -> None:
        if not self.ended:
            self._close_what_is_open()
            self.end(self._messages)
        super()._on_producer_gone()

    def _close_what_is_open(self) -> None:
        if self._stage == "new":
            self.push(events.AgentStartEvent())
        if self._open_message is not None:
            message = self._open_message.message
            if isinstance(message, AssistantMessage) and message.stop_reason is None:
                message = attrs.evolve(message, stop_reason="aborted", error_message=_LEFT)
            self.push(events.MessageEndEvent(message))
        for call_id, name in list(self._open_calls.items()):
            self.push(events.ToolExecutionEndEvent(call_id, name, ToolResult(_LEFT, is_error=True)))
        if self._stage == "turn":
            turn = self._messages[self._turn_start :]
            unseen = AssistantMessage(stop_reason="aborted", error_message=_LEFT)
            reply = next((each for each in reversed(turn) if isinstance(each, AssistantMessage)), unseen)
            self.push(events.TurnEndEvent(reply, [each for each in turn if isinstance(each, ToolResultMessage)]))
        if self._stage != "over":
            self.push(events.AgentEndEvent(list(self._messages), "aborted"))
