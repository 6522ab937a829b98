import itertools
from typing import get_args

import anyio

from anyio_events import AssistantMessage, ToolCall, ToolResultMessage
from anyio_events.agent import EndReason, tool

_ids = itertools.count()


def call(name, /, **arguments):
    return ToolCall(f"call_{next(_ids)}", name, arguments)


@tool
async def echo(text: str = "") -> str:
    """Say it back."""
    return text


@tool
async def hang() -> None:
    """Never return."""
    await anyio.sleep_forever()


def record(agent):
    events = []
    agent.subscribe(events.append)
    return events


def on(agent, event_type, action):
    """Call ``action`` at the first event of this type."""

    def listener(event):
        if event.type == event_type:
            unsubscribe()
            return action()
        return None

    unsubscribe = agent.subscribe(listener)


def results(messages):
    return [message for message in messages if isinstance(message, ToolResultMessage)]


def texts(messages):
    return [message.text for message in messages]


def task_ids():
    return {task.id for task in anyio.get_running_tasks()}


def check_run(events):
    """Assert what holds for the events of every run, however it ended."""
    first, *middle, last = events
    assert (first.type, last.type) == ("agent_start", "agent_end")
    in_turn, message, deltas, running, ended, stored, this_turn, awaiting = False, None, "", set(), {}, [], [], []
    for event in middle:
        assert in_turn != (event.type in ("turn_start", "message_withdrawn")), event
        assert (message is not None) == (event.type in ("message_update", "message_end")), event
        match event.type:
            case "turn_start":
                in_turn, this_turn, awaiting = True, [], []
            case "message_start":
                message, deltas = event.message, ""
            case "message_update":
                if event.assistant_message_event.type == "text_delta":
                    deltas += event.assistant_message_event.delta
            case "message_end":
                assert (
                    event.message.text == deltas if isinstance(message, AssistantMessage) else event.message is message
                )
                stored.append(event.message)
                this_turn.append(event.message)
                message = None
            case "message_withdrawn":
                stored = [each for each in stored if each is not event.message]
            case "tool_awaiting":
                awaiting.append(event.tool_call_id)
            case "tool_execution_start":
                assert event.tool_call_id not in running | ended.keys()
                running.add(event.tool_call_id)
            case "tool_execution_update":
                assert event.tool_call_id in running
            case "tool_execution_end":
                running.remove(event.tool_call_id)
                ended[event.tool_call_id] = event.result
            case "turn_end":
                assert not running
                calls = [block.id for block in event.message.content if isinstance(block, ToolCall)]
                answered = [result.tool_call_id for result in event.tool_results]
                assert answered == [each for each in calls if not awaiting or each in answered]
                assert not set(awaiting) & set(answered)
                if any(each is event.message for each in this_turn):
                    reply, *after = this_turn[-1 - len(answered) :]
                    if last.reason == "aborted":  # Calls that would have waited are closed after the others.
                        after.sort(key=lambda result: calls.index(result.tool_call_id))
                    assert [reply, *after] == [event.message, *event.tool_results]
                for result in results(this_turn):
                    outcome = ended.pop(result.tool_call_id, None)
                    assert result.content[: len(outcome.content)] == outcome.content if outcome else result.is_error
                assert not ended
                in_turn = False
            case _:
                raise AssertionError(event)
    assert not in_turn
    assert last.messages == stored
    assert [each.id for each in last.awaiting] == awaiting
    assert last.reason in (("paused", "aborted") if awaiting else set(get_args(EndReason)) - {"paused"})
