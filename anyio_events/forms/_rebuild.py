"""From the JSON that was sent back to events, with their snapshots. No I/O.

A rebuilder is fed forms until it is ``over``. If they stop short, ``cut`` ends whatever has started.
"""

from collections import Counter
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
    Message,
    ReplyDecoder,
    ReplyError,
    StartEvent,
    ToolCall,
    ToolResultMessage,
    from_json,
    require_text,
)

Form = Mapping[str, Any]

_RUN_EVENTS = frozenset(kind.type for kind in get_args(AgentEvent))
_TOOL_EVENTS = frozenset({"tool_execution_start", "tool_execution_update", "tool_execution_end", "tool_awaiting"})
_UNKNOWN = ToolResult("The relay ended before this call's result came. It may have had effects.", is_error=True)


class ReplyRebuilder:
    def __init__(self, emit: Callable[[AssistantMessageEvent], object]) -> None:
        self._emit = emit
        self._reply = ReplyDecoder()
        self._started = False

    @property
    def over(self) -> bool:
        return self._reply.terminal is not None

    def feed(self, form: Form) -> None:
        if not self._started and form["type"] == "agent_start":
            raise ReplyError("this is an agent's run, not a reply; read it with read_run()", "protocol")
        if (self._started or form["type"] == "start") and (event := self._reply.decode(form)) is not None:
            self._started = True
            self._emit(event)

    def cut(self, error: ReplyError | None) -> None:
        """End as failed with ``error``, or else as aborted."""
        if self.over:
            return
        if not self._started:
            self._emit(StartEvent(partial=AssistantMessage(stop_reason=None)))
        self._emit(self._reply.cut(error))


@attrs.define
class _Execution:
    name: str
    progress: ToolResult = attrs.Factory(ToolResult)


@attrs.define
class _Turn:
    """The first turn of a run that goes on after a pause has no ``reply``: its calls are an earlier run's."""

    reply: AssistantMessage | None = None
    earlier_calls: list[ToolCall] = attrs.Factory(list)
    results: list[ToolResultMessage] = attrs.Factory(list)
    running: dict[str, _Execution] = attrs.Factory(dict)
    finished: dict[str, ToolResult] = attrs.Factory(dict)

    @property
    def message(self) -> AssistantMessage:
        """The reply, or in its place the calls of an earlier one, which isn't sent again."""
        return self.reply or AssistantMessage(self.earlier_calls, stop_reason="toolUse")


class RunRebuilder:
    def __init__(self, emit: Callable[[AgentEvent], object]) -> None:
        self.over: bool = False
        self._emit = emit
        self._started = False
        self._messages: list[AgentMessage] = []
        self._awaiting: list[ToolCall] = []
        self._turn: _Turn | None = None
        self._open: ReplyDecoder | Message | None = None  # between a message's start and its end

    def feed(self, form: Form) -> None:
        kind = form["type"]
        if not self._started:
            if kind == "start":
                raise ReplyError("this is a reply, not an agent's run; read it with read_reply()", "protocol")
            if kind == "agent_start":
                self._start()
            return
        match kind, self._turn, self._open:
            case "message_update", _, ReplyDecoder() as reply:
                update = form["assistantMessageEvent"]
                if update["type"] not in ("done", "error") and (event := reply.decode(update)) is not None:
                    self._emit(MessageUpdateEvent(event))
            case "turn_start", None, None:
                self._start_turn()
            case "message_start", _, None:
                self._start_message(from_json(form["message"], Message))
            case "message_end", _, opened if opened is not None:
                self._end_message(from_json(form["message"], Message))
            case "message_withdrawn", _, None:
                self._withdraw(from_json(form["message"], Message))
            case _, _Turn() as turn, _ if kind in _TOOL_EVENTS:
                self._follow_tool(turn, form)
            case "turn_end", _Turn() as turn, None:
                self._end_turn(turn)
            case "agent_end", _, _ if form["reason"] in get_args(EndReason):
                self._awaiting = from_json(form.get("awaiting", []), list[ToolCall])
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
        if turn is not None and not (turn.reply or turn.earlier_calls or turn.results or self._open):
            self._start_message(AssistantMessage(stop_reason=None))
        reply = self._open
        if isinstance(reply, ReplyDecoder):
            self._end_message(reply.cut(error).partial)
        if turn is not None:
            self._answer_open_calls(turn)
            self._end_turn(turn)
        return reply is not None

    def _answer_open_calls(self, turn: _Turn) -> None:
        self._end_executions(turn)
        settled = Counter([result.tool_call_id for result in turn.results] + [call.id for call in self._awaiting])
        for call in turn.message.content:
            if isinstance(call, ToolCall):
                settled[call.id] -= 1
                if settled[call.id] < 0:
                    result = turn.finished.get(call.id, _UNKNOWN)
                    message = ToolResultMessage(call.id, call.name, result.content, result.is_error, result.details)
                    self._start_message(message)
                    self._end_message(message)

    def _end_executions(self, turn: _Turn) -> None:
        for call_id, execution in turn.running.items():
            self._emit(ToolExecutionEndEvent(call_id, execution.name, _UNKNOWN))
        turn.running.clear()

    def _start(self) -> None:
        self._started = True
        self._emit(AgentStartEvent())

    def _end(self, reason: EndReason) -> None:
        self.over = True
        self._emit(AgentEndEvent(self._messages, reason, self._awaiting))

    def _start_turn(self) -> None:
        self._turn = _Turn()
        self._emit(TurnStartEvent())

    def _end_turn(self, turn: _Turn) -> None:
        self._end_executions(turn)
        self._turn = None
        self._emit(TurnEndEvent(turn.message, turn.results))

    def _start_message(self, message: Message) -> None:
        self._open = message
        if isinstance(message, AssistantMessage) and message.stop_reason is None:
            self._open = ReplyDecoder(message)
        self._emit(MessageStartEvent(message))

    def _end_message(self, message: Message) -> None:
        self._open = None
        self._messages.append(message)
        if self._turn is not None and isinstance(message, AssistantMessage):
            self._turn.reply, self._turn.results = message, []
        elif self._turn is not None and isinstance(message, ToolResultMessage):
            self._turn.results.append(message)
        self._emit(MessageEndEvent(message))

    def _withdraw(self, message: Message) -> None:
        for index in reversed(range(len(self._messages))):
            if self._messages[index] == message:
                del self._messages[index]
                break
        self._emit(MessageWithdrawnEvent(message))

    def _follow_tool(self, turn: _Turn, form: Form) -> None:
        kind, call_id, name = form["type"], require_text(form["toolCallId"]), require_text(form["toolName"])
        if turn.reply is None and "args" in form:
            turn.earlier_calls.append(ToolCall(call_id, name, dict(form["args"])))
        if kind == "tool_awaiting":
            event = from_json(form, ToolAwaitingEvent)
            self._awaiting.append(ToolCall(call_id, name, event.args))
            self._emit(event)
        elif kind == "tool_execution_start":
            self._emit(from_json(form, ToolExecutionStartEvent))
            turn.running[call_id] = _Execution(name)
        elif kind == "tool_execution_end":
            result = turn.finished[call_id] = from_json(form["result"], ToolResult)
            del turn.running[call_id]
            self._emit(ToolExecutionEndEvent(call_id, name, result))
        else:
            execution = turn.running[call_id]
            if "delta" in form:
                execution.progress = attrs.evolve(execution.progress, content=execution.progress.text + form["delta"])
            else:
                execution.progress = from_json(form["partialResult"], ToolResult)
            self._emit(ToolExecutionUpdateEvent(call_id, name, execution.progress))
