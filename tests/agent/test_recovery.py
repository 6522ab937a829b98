"""Models and tools that misbehave, and runs that get past it."""

import dataclasses
import json
import logging

import anyio
import pytest

from anyio_events import (
    ThinkingContent,
    ToolCall,
)
from anyio_events.agent import Agent, Hooks, ToolContext, ToolResult, tool
from anyio_events.harness import AgentHarness
from anyio_events.provider import InProcessModel
from anyio_events.testing import ScriptedModel, ScriptedReply
from tests.agent.support import call, check_run, echo, on, record, results, texts

pytestmark = pytest.mark.anyio


@dataclasses.dataclass
class Ticket:
    title: str
    priority: int = 3


@pytest.mark.parametrize("choice", ["echo", "required"])
async def test_a_tool_is_forced_only_until_it_has_been_called(choice):
    model = ScriptedModel(lambda request: call("echo") if request.tool_choice else "Done.", repeat=True)
    agent = Agent(model, tools=[echo], tool_choice=choice)
    await agent.prompt("one")
    await agent.prompt("two")
    assert [request.tool_choice for request in model.requests] == [choice, None] * 2


async def test_a_forced_call_that_is_withdrawn_is_forced_again():
    model = ScriptedModel(call("echo", text="bad"), call("echo", text="good"), "Done.")
    hooks = Hooks(after_turn=lambda turn: "retry" if texts(turn.tool_results) == ["bad"] else None)
    await Agent(model, tools=[echo], tool_choice="echo", hooks=hooks).prompt("go")
    assert [request.tool_choice for request in model.requests] == ["echo", "echo", None]


@pytest.mark.parametrize("kind", [Agent, AgentHarness])
async def test_a_retried_turn_is_withdrawn_from_the_history_the_result_and_the_screen(kind):
    hooks = Hooks(after_turn=lambda turn: "retry" if "rude" in turn.message.text else None)
    agent = kind(ScriptedModel(["rude", call("echo", text="x")], "polite"), tools=[echo], hooks=hooks)
    events = record(agent)
    new = await agent.prompt("go")
    assert texts(new) == texts(agent.messages) == ["go", "polite"]
    assert [event.message.text for event in events if event.type == "message_withdrawn"] == ["rude", "x"]


async def test_a_run_goes_on_after_a_reply_that_failed_midway():
    model = ScriptedModel(ScriptedReply("Once upon", failure="network"), "Once upon a time.")
    agent = Agent(model)
    await agent.prompt("go")
    assert texts(await agent.prompt()) == ["Once upon a time."]
    assert [each.role for each in model.requests[1].context.messages] == ["user", "assistant", "user"]
    assert texts(agent.messages) == ["go", "Once upon", "Once upon a time."]


@pytest.mark.parametrize(("script", "last"), [(["", "Sunny."], "Sunny."), ([" ", [ThinkingContent("Hm")]], "")])
async def test_an_empty_reply_to_a_result_is_asked_for_once_more(script, last):
    agent = Agent(ScriptedModel(call("echo", text="sun"), *script), tools=[echo])
    events = record(agent)
    assert (texts(await agent.prompt("go")), agent.end_reason) == (["go", "", "sun", last], "done")
    check_run(events)


async def test_a_reply_that_announces_a_call_and_has_none_is_asked_for_once_more():
    class Forgetful(InProcessModel):
        async def generate(self, request, writer):
            asked.append(request)
            writer.text(0, "Let me check.")
            writer.set_stop_reason("toolUse")
            writer.finish()

    asked = []
    assert texts(await Agent(Forgetful("m", "a", "p")).prompt("go")) == ["go", "Let me check."]
    assert len(asked) == 2


@pytest.mark.parametrize(("cycle", "turns"), [(["a"], 10), (["a", "b"], 19), (range(30), 30)])
async def test_a_model_that_repeats_itself_is_told(cycle, turns):
    def reply(request):
        if "same call" in request.context.messages[-1].text:
            return "I am stuck."
        return call("echo", text=str(cycle[(len(model.requests) - 1) % len(cycle)]))

    model = ScriptedModel(reply, repeat=True)
    assert len(results(await Agent(model, tools=[echo], max_turns=30).prompt("go"))) == turns


@pytest.mark.parametrize("how", ["timeout", "stop"])
async def test_an_interrupted_call_has_its_last_report_which_passes_after_tool(how):
    @tool(timeout=0.01 if how == "timeout" else None)
    async def build(context: ToolContext):
        await context.progress("built 3 of 9 with secret")
        await anyio.sleep_forever()

    hooks = Hooks(after_tool=lambda _, result: ToolResult(result.text.replace("secret", "***"), is_error=True))
    agent = Agent(ScriptedModel(call("build"), "ok"), tools=[build], hooks=hooks)
    if how == "stop":
        on(agent, "tool_execution_update", agent.abort)
    [result] = results(await agent.prompt("go"))
    assert "may have had effects" in result.text and result.text.endswith("built 3 of 9 with ***")


@pytest.mark.parametrize("reveal", [False, True])
async def test_the_text_of_an_exception_goes_only_to_the_log(reveal, caplog):
    @tool
    async def connect():
        raise ExceptionGroup("hunter2", [ConnectionError("postgres://me:hunter2@db")])

    agent = Agent(ScriptedModel(call("connect"), "ok"), tools=[connect], reveal_tool_errors=reveal)
    events = record(agent)
    with caplog.at_level(logging.WARNING):
        [result] = results(await agent.prompt("go"))
    assert (result.text.startswith("ConnectionError"), "hunter2" in repr(events)) == (True, reveal)
    assert "hunter2" in caplog.text


async def test_arguments_in_strings_are_decoded_and_null_gives_the_default():
    @tool
    async def file(tickets: list[Ticket], tags: list[str] | None, text: str, limit: int = 5, due: int | None = 9):
        return repr([tickets, tags, text, limit, due])

    given = {"tickets": json.dumps([{"title": "[1]", "priority": None}]), "tags": '["a"]', "text": "[2]"}
    given |= {"limit": None, "due": None}
    twice = ToolCall("twice", "file", raw_arguments=json.dumps(json.dumps(given)))
    new = await Agent(ScriptedModel([call("file", **given), twice], "ok"), tools=[file]).prompt("go")
    assert texts(results(new)) == [repr([[Ticket("[1]", 3)], ["a"], "[2]", 5, None])] * 2


async def test_an_invalid_output_goes_back_with_the_reason():
    cut = ScriptedReply(ToolCall("c", "echo", complete=False, raw_arguments='{"te'), stop_reason="length")
    model = ScriptedModel(cut, '{"title": 1}', '{"title": "Fix"}', *["no"] * 3)
    agent = Agent(model, tools=[echo], output_type=Ticket)
    events = record(agent)
    await agent.prompt("go")
    check_run(events)
    assert (agent.output, agent.end_reason) == (Ticket("Fix"), "done")
    assert [each.text for each in agent.messages if each.role == "user"] == ["go"]
    wrong, why = model.requests[-1].turns()[-2:]
    assert wrong.content[0].text == '{"title": 1}' and "$.title" in why.content[0].text

    assert (await agent.prompt("again"))[-1].failure.kind == "invalid_output"
    assert (agent.output, agent.end_reason, len(model.requests)) == (None, "error", 6)
