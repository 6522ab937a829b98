"""Calls that wait, and the decisions that let them go on.

A waiting call has no result in the history. It is in one of three states:

========  ========================================================  ==================================================
State     It waits for                                              It is left by
========  ========================================================  ==================================================
approval  a person                                                  ``Approve``, ``Deny``, or a new prompt
result    an answer from outside                                    ``Answer``, ``Deny``, or a new prompt
held      an earlier call that waits, and that it must not overlap  that call's decision, or a new prompt
========  ========================================================  ==================================================

Rules:

- A note in the history lists the waiting calls of a reply. It is written *before* the reply, so no crash can part them.
- A call is taken off the note *before* it starts. So a call that has no result and isn't on the note may have run: it
  is "interrupted", and never waits again. That makes an approved call run at most once.
- A list of messages that was saved without its notes has only the tools to go by. There, a call with no result waits
  if its tool would make it wait.
"""

import copy
import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import attrs

from ..core import call_hook
from ..llm import ToolCall
from ._events import ToolAwaitingEvent
from ._history import History
from ._messages import AgentMessage, Prompt, prompt_items, to_messages
from ._next import Turn, has_failed, last_turn
from ._tool import AgentTool

type State = Literal["approval", "result", "held"]


@attrs.frozen
class Decision:
    """The base of :class:`Approve`, :class:`Deny` and :class:`Answer`. It says nothing on its own.

    Attributes:
        call_id: The ``id`` of a call in ``agent.awaiting``.
    """

    call_id: str

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.call_id, str):
            raise TypeError(f"a decision takes the id of a call, such as call.id, not {type(self.call_id).__name__}")


@attrs.frozen
class Approve(Decision):
    """Lets a call that awaits approval run: ``await agent.prompt([Approve(call.id)])``."""


@attrs.frozen
class Deny(Decision):
    """Refuses a call that awaits. The model is told so, with the ``reason``."""

    reason: str | None = None


@attrs.frozen
class Answer(Decision):
    """Gives a call of an :func:`external_tool` its ``result``, which is anything that a tool may return."""

    result: Any = attrs.field(hash=False)


@attrs.frozen
class Waiting:
    """The state of each waiting call of a reply, by its index, and whether one of the other calls ends the run."""

    states: Mapping[int, State] = attrs.field(factory=dict)
    ends_run: bool = False

    def events(self, turn: Turn) -> list[ToolAwaitingEvent]:
        awaiting = [(turn.calls[index], state) for index, state in sorted(self.states.items()) if state != "held"]
        return [
            ToolAwaitingEvent(call.id, call.name, copy.deepcopy(call.arguments), needs, turn.reply.timestamp)
            for call, needs in awaiting
        ]

    def calls(self, turn: Turn) -> list[ToolCall]:
        return [turn.calls[index] for index, state in sorted(self.states.items()) if state != "held"]

    async def save(self, history: History, turn: Turn) -> None:
        states = {str(index): state for index, state in self.states.items()}
        await history.set_note(_key(turn), {"calls": states, "endsRun": self.ends_run})


def _key(turn: Turn) -> str:
    return f"waiting/{turn.reply.timestamp}/{turn.calls[0].id}"


def read_waiting(history: History, turn: Turn, tools: Mapping[str, AgentTool]) -> Waiting:
    """The calls of ``turn``, the last in ``history``, that wait."""
    if not (unanswered := turn.unanswered):
        return Waiting()
    note = history.note(_key(turn))
    if note is not None:
        noted = note["calls"]
        return Waiting({index: noted[str(index)] for index in unanswered if str(index) in noted}, note["endsRun"])
    if history.stores_notes:
        return Waiting()
    states: dict[int, State] = {
        index: "result" if tool.external else "approval"
        for index, tool, keywords in _may_wait(turn, tools)
        if tool.external or _may_need_approval(tool, keywords)
    }
    return Waiting(with_held_calls(states, unanswered, turn, tools))


def _may_need_approval(tool: AgentTool, keywords: Mapping[str, Any]) -> bool:
    """If the tool's function raises, or is async and can't be awaited here, asking a person is the safe guess."""
    try:
        needed = tool._needs_approval(keywords)
    except Exception:
        return True
    if inspect.iscoroutine(needed):
        needed.close()
    return bool(needed)


async def find_waiting(turn: Turn, tools: Mapping[str, AgentTool]) -> Waiting:
    """The calls of a new reply that must wait."""
    states: dict[int, State] = {}
    for index, tool, keywords in _may_wait(turn, tools):
        if tool.external or await call_hook(tool._needs_approval, keywords):
            states[index] = "result" if tool.external else "approval"
    return Waiting(with_held_calls(states, turn.unanswered, turn, tools))


def _may_wait(turn: Turn, tools: Mapping[str, AgentTool]) -> Iterable[tuple[int, AgentTool, dict[str, Any]]]:
    """Nobody is asked about a call that couldn't run: it gets its error result at once."""
    if has_failed(turn.reply) or turn.reply.stop_reason == "length":
        return
    for index in turn.unanswered:
        call = turn.calls[index]
        tool = tools.get(call.name)
        if tool is not None and (tool.external or tool.needs_approval) and call.complete:
            try:
                keywords = tool.validate(call.arguments)
            except Exception as error:
                turn.invalid[index] = error
            else:
                yield index, tool, keywords


def with_held_calls(
    states: Mapping[int, State], ready: Iterable[int], turn: Turn, tools: Mapping[str, AgentTool]
) -> dict[int, State]:
    """``states``, and as ``held`` those of the ``ready`` calls that must not start before a waiting one."""
    result: dict[int, State] = {}
    ids: set[str] = set()
    behind_barrier = False
    for index in sorted({*states, *ready}) if states else ():
        call = turn.calls[index]
        sequential = call.name in tools and tools[call.name].sequential
        # Results are matched to calls of the same id by their order, so those can't overtake each other either.
        if index in states or behind_barrier or (sequential and result) or call.id in ids:
            result[index] = states.get(index, "held")
            ids.add(call.id)
            behind_barrier |= sequential
    return result


def split_prompt(prompt: Prompt | Decision | Iterable[object] | None) -> tuple[list[AgentMessage], list[Decision]]:
    items = [] if prompt is None else prompt_items(prompt)
    decisions: list[Decision] = [item for item in items if isinstance(item, Approve | Deny | Answer)]
    return to_messages([item for item in items if not isinstance(item, Approve | Deny | Answer)]), decisions


def match_decisions(
    decisions: Sequence[Decision], history: History, tools: Mapping[str, AgentTool]
) -> dict[int, Decision]:
    """Each decision, by the index of its call. Raises ``ValueError`` unless all of them fit."""
    turn = last_turn(history.messages) if decisions else None
    states = read_waiting(history, turn, tools).states if turn else {}
    by_id = turn.indexes_by_id([index for index in sorted(states) if states[index] != "held"]) if turn else {}
    matched = {}
    for decision in decisions:
        if not by_id.get(decision.call_id):
            raise ValueError(f"the call {decision.call_id!r} is not awaiting a decision; see agent.awaiting")
        index = by_id[decision.call_id].popleft()
        if isinstance(decision, Approve) and states[index] == "result":
            raise ValueError(f"the call {decision.call_id!r} awaits a result from outside; use Answer or Deny")
        if isinstance(decision, Answer) and states[index] == "approval":
            raise ValueError(f"the call {decision.call_id!r} awaits approval; use Approve or Deny")
        matched[index] = decision
    return matched


def awaiting_events(history: History) -> list[ToolAwaitingEvent]:
    """A ``tool_awaiting`` event for each call that the notes of ``history`` list as awaiting. It needs no agent."""
    turn = last_turn(history.messages)
    return read_waiting(history, turn, {}).events(turn) if turn else []
