"""A worker can die after any event. Wherever a log stops, followers get an ending and the session gets the text."""

import json

import pytest

from anyio_events import AssistantMessage, TextContent, ThinkingContent, ToolResultMessage
from anyio_events.agent import Approve, Deny, Hooks, tool
from anyio_events.forms import Forms
from anyio_events.harness import AgentHarness, Session
from anyio_events.harness.session._entries import read_entry
from anyio_events.runs._follower import Follower, Followers
from anyio_events.runs._log import Chunk, Ending
from anyio_events.runs._marks import MARK
from anyio_events.runs._recovery import restore
from anyio_events.testing import ScriptedModel, ScriptedReply
from tests.runs.support import call, ending, rest_of, text_of

pytestmark = pytest.mark.anyio


@tool
async def look() -> str:
    return "Seen"


@tool(needs_approval=True)
async def refund() -> str:
    return "Refunded"


async def moments():
    """For each event of some runs: the log up to it, and how many entries the session had by then."""
    model = ScriptedModel(
        [ThinkingContent("Let me see"), TextContent("One moment"), call("look", "c1"), call("look", "c2")],
        "Take this back",
        [TextContent("I need leave"), call("refund", "c3"), call("look", "c4"), call("refund", "c5")],
        ScriptedReply("It broke off", failure="overloaded"),
    )
    hooks = Hooks(after_turn=lambda turn: "retry" if turn.message.text == "Take this back" else None)
    harness = AgentHarness(model, session=(session := Session()), tools=[look, refund], hooks=hooks)
    found = []
    for number, prompt in enumerate(["Hi", [Approve("c3")], [Deny("c5")]]):
        await session.append_custom(MARK, {"run": str(number), "reply": "r"})
        forms, log = Forms((), None), []

        def note(event, number=number, forms=forms, log=log):
            if event.type != "agent_end" and (form := forms.of(event)):
                log.append(json.dumps(form).encode())
                found.append((str(number), list(log), session.entries()[-1].id))

        remove = harness.subscribe(note)
        await harness.prompt(prompt)
        remove()
    assert {"message_withdrawn", "tool_awaiting"} < {json.loads(log[-1])["type"] for _, log, _ in found}
    return session, found


async def followed(log):
    followers = Followers(None, lambda: Forms((), None))
    async with Follower(followers, "run", 0, Ending(None, len(log))) as follower:
        for number, line in enumerate(log, 1):
            followers.offer(Chunk("run", number, line))
        return await rest_of(follower)


async def test_a_follower_ends_properly_wherever_the_log_stops():
    for _, log, _ in [(None, [], None), *(await moments())[1]]:
        events = await followed(log)
        assert (ending(events), [event.json for event in events[: len(log)]]) == ("error", log)


async def test_recovery_stores_each_text_once_wherever_the_log_stops():
    whole, found = await moments()
    lines = [entry.line for entry in whole.entries()]
    for run_id, log, last_entry in found:
        session = Session()
        for line in lines[: [entry.id for entry in whole.entries()].index(last_entry) + 1]:
            session._tree.add(*read_entry(line))
        for _ in range(2):  # The first to recover it may die too.
            await restore(session, run_id, log)
        since_mark = session.entries()[
            [e.data.get("data") for e in session.entries()].index({"run": run_id, "reply": "r"}) :
        ]
        stored = [entry.message for entry in since_mark]
        assert "".join(each.text for each in stored if isinstance(each, AssistantMessage)) == text_of(
            await followed(log)
        )
        results = [each.tool_call_id for each in session.messages() if isinstance(each, ToolResultMessage)]
        finished = [form["toolCallId"] for form in map(json.loads, log) if form["type"] == "tool_execution_end"]
        assert len(set(results)) == len(results) and set(finished) <= set(results)
        await AgentHarness(model := ScriptedModel("Yes"), session=session, tools=[look, refund]).prompt("Still there?")
        assert model.requests[0].context.messages[-1].text == "Still there?"
