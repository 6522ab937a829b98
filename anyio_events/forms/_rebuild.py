"""From the JSON that was sent back to events, with their snapshots. No I/O.

A rebuilder is fed forms until it is ``over``. If they stop short, ``cut`` ends whatever has started.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, get_args

import attrs

from ..agent import (
    AgentEndEvent,
    AgentEvent,
    AgentMessage,
    AgentStartEvent,
    EndReason,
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
    AssistantMessage,
    AssistantMessageEvent,
    DoneEvent,
    ErrorEvent,
    FollowingWriter,
    Message,
    ReplyError,
    StartEvent,
    ToolCall,
    ToolResultMessage,
    UserContent,
    from_json,
    require_text,
)

Form = Mapping[str, Any]

_RUN_EVENTS = frozenset(kind.type for kind in get_args(AgentEvent))
_UNKNOWN = ToolResult("The relay ended before this call's result came. It may have had effects.", is_error=True)


class ReplyRebuilder:
    def __init__(self, emit: Callable[[AssistantMessageEvent], object]) -> None:
        self._emit = emit
        self._reply: FollowingWriter | None = None

    @property
    def over(self) -> bool:
        return self._reply is not None and self._reply.terminal is not None

    def feed(self, form: Form) -> None:
        kind = form["type"]
        if self._reply is None:
            if kind == "agent_start":
                raise ReplyError("this is an agent's run, not a reply; read it with read_run()", "protocol")
            if kind == "start":
                self._reply = FollowingWriter(from_json(form["partial"], AssistantMessage), self._emit)
        elif kind in ("done", "error"):
            self._reply.conclude(from_json(form["message" if kind == "done" else "error"], AssistantMessage))
        else:
            self._reply.follow(form)

    def cut(self, error: ReplyError | None) -> None:
        """End as failed with ``error``, or else as aborted."""
        self._reply = self._reply or FollowingWriter(AssistantMessage(), self._emit)
        self._reply.cut(error)


@attrs.define
class _Execution:
    name: str
    progress: ToolResult = attrs.Factory(ToolResult)


@attrs.define
class _Turn:
    reply: AssistantMessage | None = None
    results: list[ToolResultMessage] = attrs.Factory(list)
    running: dict[str, _Execution] = attrs.Factory(dict)
    finished: dict[str, ToolResult] = attrs.Factory(dict)


class RunRebuilder:
    def __init__(self, emit: Callable[[AgentEvent], object]) -> None:
        self.over = False
        self._emit = emit
        self._started = False
        self._messages: list[AgentMessage] = []
        self._turn: _Turn | None = None
        self._open: FollowingWriter | Message | None = None  # between a message's start and its end

    def feed(self, form: Form) -> None:
        kind = form["type"]
        if not self._started:
            if kind == "start":
                raise ReplyError("this is a reply, not an agent's run; read it with read_reply()", "protocol")
            if kind == "agent_start":
                self._start()
            return
        match kind, self._turn, self._open:
            case "message_update", _, FollowingWriter() as reply:
                reply.follow(form["assistantMessageEvent"])
            case "turn_start", None, None:
                self._start_turn()
            case "message_start", _, None:
                self._start_message(from_json(form["message"], Message))
            case "message_end", _, opened if opened is not None:
                self._end_message(from_json(form["message"], Message))
            case "tool_execution_start" | "tool_execution_update" | "tool_execution_end", _Turn() as turn, _:
                self._follow_tool(turn, form)
            case "turn_end", _Turn(reply=AssistantMessage()) as turn, None:
                self._end_turn(turn)
            case "agent_end", _, _ if form["reason"] in get_args(EndReason):
                self._close_all(None)  # which finds nothing open, unless the run itself broke down
                self._end(form["reason"])
            case _ if kind in _RUN_EVENTS:
                raise ValueError(f"{kind} is out of place")

    def cut(self, error: ReplyError | None) -> None:
        """End as failed with ``error``, or else as aborted. The last reply tells of a failure, as in any run."""
        if self.over:
            return
        if not self._started:
            self._start()
        if not self._close_all(error) and error is not None:
            self._start_turn()
            self._close_all(error)
        self._end("aborted" if error is None else "error")

    def _close_all(self, error: ReplyError | None) -> bool:
        """End all that is open, but the run. Tells whether a reply was cut."""
        turn = self._turn
        if isinstance(self._open, Message):
            self._end_message(self._open)
        if turn is not None and turn.reply is None and self._open is None:
            self._start_message(AssistantMessage(stop_reason=None))
        reply = self._open
        if isinstance(reply, FollowingWriter):
            self._end_message(reply.cut(error))
        if turn is not None:
            self._end_turn(turn)
        return reply is not None

    def _start(self) -> None:
        self._started = True
        self._emit(AgentStartEvent())

    def _end(self, reason: EndReason) -> None:
        self.over = True
        self._emit(AgentEndEvent(self._messages, reason))

    def _start_turn(self) -> None:
        self._turn = _Turn()
        self._emit(TurnStartEvent())

    def _end_turn(self, turn: _Turn) -> None:
        assert turn.reply is not None
        for call_id, execution in turn.running.items():
            self._emit(ToolExecutionEndEvent(call_id, execution.name, _UNKNOWN))
        calls = [block for block in turn.reply.content if isinstance(block, ToolCall)]
        for call in calls[len(turn.results) :]:
            result = turn.finished.get(call.id, _UNKNOWN)
            message = ToolResultMessage(call.id, call.name, result.content, result.is_error, result.details)
            self._start_message(message)
            self._end_message(message)
        self._turn = None
        self._emit(TurnEndEvent(turn.reply, turn.results))

    def _start_message(self, message: Message) -> None:
        self._open = message
        if isinstance(message, AssistantMessage) and message.stop_reason is None:
            self._open = FollowingWriter(message, self._update)
        self._emit(MessageStartEvent(message))

    def _update(self, event: AssistantMessageEvent) -> None:
        if not isinstance(event, StartEvent | DoneEvent | ErrorEvent):
            self._emit(MessageUpdateEvent(event))

    def _end_message(self, message: Message) -> None:
        self._open = None
        self._messages.append(message)
        if self._turn is not None and isinstance(message, AssistantMessage):
            self._turn.reply, self._turn.results = message, []
        elif self._turn is not None and isinstance(message, ToolResultMessage):
            self._turn.results.append(message)
        self._emit(MessageEndEvent(message))

    def _follow_tool(self, turn: _Turn, form: Form) -> None:
        call_id, name = require_text(form["toolCallId"]), require_text(form["toolName"])
        if form["type"] == "tool_execution_start":
            self._emit(ToolExecutionStartEvent(call_id, name, dict(form["args"])))
            turn.running[call_id] = _Execution(name)
        elif form["type"] == "tool_execution_end":
            result = turn.finished[call_id] = _tool_result(form["result"])
            del turn.running[call_id]
            self._emit(ToolExecutionEndEvent(call_id, name, result))
        else:
            execution = turn.running[call_id]
            if "delta" in form:
                execution.progress = attrs.evolve(execution.progress, content=execution.progress.text + form["delta"])
            else:
                execution.progress = _tool_result(form["partialResult"])
            self._emit(ToolExecutionUpdateEvent(call_id, name, execution.progress))


def _tool_result(form: Form) -> ToolResult:
    return ToolResult(
        from_json(form["content"], list[UserContent]),
        details=form.get("details"),
        is_error=bool(form.get("isError")),
        ends_run=bool(form.get("endsRun")),
    )
