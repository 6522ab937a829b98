"""What a run does next, as pure functions. No I/O.

The end of the history says what the conversation *needs*:

============  =====================================================================================================
Need          The history ends in
============  =====================================================================================================
results       a reply with calls that have no result, and that this run has not looked at
decision      a reply with calls that this run has left waiting
continuation  a reply that the vendor paused. It goes back as it is, with nothing after it
reply         what the user said, tools' results, or a reply that failed in an earlier run
nothing       an answer, or the result of a tool that ends the run
error         a reply that failed in this run
aborted       a reply that was aborted in this run, such as by its ``timeout``
============  =====================================================================================================

:func:`next_action` turns that, the queues and the limits into one of three actions. Since a run starts from the
history alone, any process can go on with one that another process left.
"""

from collections import deque
from collections.abc import Sequence
from typing import Literal

import attrs

from ..llm import AssistantMessage, ToolCall, ToolResultMessage, UserMessage
from ._events import EndReason
from ._messages import AgentMessage, as_sent

type Need = Literal["results", "decision", "continuation", "reply", "nothing", "error", "aborted"]


@attrs.frozen
class Turn:
    """A reply, its calls, and the results so far. Calls go by their index, since some servers repeat an id.

    Attributes:
        invalid: Why nobody was asked about a call that might have waited. It must not run if it turns valid later.
    """

    reply: AssistantMessage
    calls: Sequence[ToolCall]
    results: dict[int, ToolResultMessage] = attrs.field(factory=dict)
    invalid: dict[int, Exception] = attrs.field(factory=dict)

    @classmethod
    def of(cls, reply: AssistantMessage) -> Turn:
        return cls(reply, [block for block in reply.content if isinstance(block, ToolCall)])

    @property
    def unanswered(self) -> list[int]:
        return [index for index in range(len(self.calls)) if index not in self.results]

    @property
    def ordered_results(self) -> list[ToolResultMessage]:
        return [self.results[index] for index in sorted(self.results)]

    def indexes_by_id(self, indexes: Sequence[int]) -> dict[str, deque[int]]:
        by_id: dict[str, deque[int]] = {}
        for index in indexes:
            by_id.setdefault(self.calls[index].id, deque()).append(index)
        return by_id


def has_failed(reply: AssistantMessage) -> bool:
    return reply.stop_reason in ("error", "aborted")


def last_turn(messages: Sequence[AgentMessage]) -> Turn | None:
    """The latest reply and its results, unless the user has spoken since."""
    results = []
    for each in reversed(messages):
        message = each if isinstance(each, AssistantMessage) else as_sent(each)
        if isinstance(message, UserMessage):
            break
        if isinstance(message, ToolResultMessage):
            results.append(message)
        elif isinstance(message, AssistantMessage):
            turn = Turn.of(message)
            by_id = turn.indexes_by_id(turn.unanswered)
            for result in reversed(results):
                if by_id.get(result.tool_call_id):
                    turn.results[by_id[result.tool_call_id].popleft()] = result
            return turn
    return None


def need_of_history(messages: Sequence[AgentMessage]) -> Need:
    """What a run that starts from ``messages`` has to do."""
    turn = last_turn(messages)
    if turn is not None and turn.unanswered:
        return "results"
    for message in map(as_sent, reversed(messages)):
        if isinstance(message, UserMessage | ToolResultMessage):
            return "reply"
        # A reply that failed before it said anything is never sent, so it doesn't count.
        if isinstance(message, AssistantMessage) and not has_failed(message):
            return "continuation" if message.unfinished == "paused" else "nothing"
        if isinstance(message, AssistantMessage) and message.text.strip():
            return "reply"
    return "nothing"


def need_after(turn: Turn, *, tool_ended_run: bool) -> Need:
    """What is left to do after a turn of this run."""
    if turn.unanswered:
        return "decision"
    if has_failed(turn.reply):
        return "error" if turn.reply.stop_reason == "error" else "aborted"
    if turn.calls:
        return "nothing" if tool_ended_run else "reply"
    return "continuation" if turn.reply.unfinished == "paused" else "nothing"


def is_useless(reply: AssistantMessage, messages: Sequence[AgentMessage]) -> bool:
    """Whether ``reply``, which ends ``messages``, announces a call and has none, or answers results with nothing."""
    empty = reply.stop_reason == "stop" and not (reply.text.strip() or reply.tool_calls)
    after_results = any(isinstance(each, ToolResultMessage) for each in messages[-2:-1])
    return reply.unfinished == "no_call" or (empty and after_results)


@attrs.frozen
class Situation:
    """All that the next action depends on.

    Attributes:
        need: What the history calls for.
        opening: Whether the turn that holds the run's prompt is yet to come.
        prompt: Whether that prompt has messages.
        steering: Whether steering messages are queued.
        follow_ups: Whether follow-ups are queued.
        aborted: Whether the run was told to stop at once.
        last_turn: Whether it was told to stop between turns.
        limit: The limit that another request would pass, if any.
    """

    need: Need
    opening: bool
    prompt: bool
    steering: bool
    follow_ups: bool
    aborted: bool
    last_turn: bool
    limit: Literal["max_turns", "budget"] | None


@attrs.frozen
class AnswerCalls:
    """Go on with the calls of the history's last reply."""


@attrs.frozen
class Ask:
    """Take messages from the ``queue``, if one is named, ask for a reply, and answer its calls."""

    queue: Literal["steering", "follow_ups"] | None = None


@attrs.frozen
class End:
    reason: EndReason


def next_action(now: Situation) -> AnswerCalls | Ask | End:
    if now.need == "results":
        return AnswerCalls()
    if now.aborted:
        # The opening turn makes no request then, but it puts the prompt in the history.
        return Ask() if now.opening else End("aborted")
    if now.need == "decision":
        return End("paused")
    need = "reply" if now.prompt else now.need
    if need == "error" or need == "aborted":
        return End(need)
    if not now.opening:
        if need == "nothing" and not (now.steering or now.follow_ups):
            return End("done")
        if now.last_turn:
            return End("stopped")
    if now.limit is not None:
        return End(now.limit)
    if now.steering and need != "continuation":
        return Ask("steering")
    return Ask("follow_ups" if need == "nothing" else None)
