"""Models and vendors that misbehave, and runs that get past it."""

import dataclasses
import json
import logging

import anyio
import pytest

from anyio_events import (
    AssistantMessage,
    Failure,
    FileContent,
    ImageContent,
    ThinkingContent,
    ToolCall,
    UserMessage,
)
from anyio_events.agent import Agent, Hooks, ToolContext, ToolResult, tool
from anyio_events.harness import AgentHarness, Session
from anyio_events.provider import InProcessModel
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply, ServerResponse
from tests.agent.support import call, check_run, echo, on, record, results, texts

pytestmark = pytest.mark.anyio

GOOD, BAD, NEWER = (ImageContent(data, "image/png") for data in (b"good one", b"bad", b"newer"))


@dataclasses.dataclass
class Ticket:
    title: str
    priority: int = 3


def refusing(refuses, *answers, failure=Failure("invalid_request", 400)):  # noqa: B008
    """A model that refuses a request, in words that say nothing, if ``refuses`` its blocks."""
    replies = iter(answers)

    def reply(request):
        return ScriptedReply(failure=failure) if refuses(blocks(request)) else next(replies, "Fine.")

    return ScriptedModel(reply, repeat=True)


def blocks(request):
    turns = request.turns()
    return [block for turn in turns for part in getattr(turn, "results", [turn]) for block in part.content]


def images(request):
    return [block for block in blocks(request) if isinstance(block, ImageContent)]


@pytest.mark.parametrize("choice", ["echo", "required"])
async def test_a_tool_is_forced_only_until_it_has_been_called(choice):
    model = ScriptedModel(lambda request: call("echo") if request.tool_choice else "Done.", repeat=True)
    agent = Agent(model, tools=[echo], tool_choice=choice)
    await agent.prompt("one")
    await agent.prompt("two")
    assert [request.tool_choice for request in model.requests] == [choice, None] * 2


@pytest.mark.parametrize("failure", [Failure("invalid_request", 400), Failure("context_overflow", 413)])
async def test_a_refused_image_is_left_out_for_good_and_the_others_stay(failure):
    shoot = tool(lambda: ["Two shots:", NEWER, BAD], name="shoot")
    model = refusing(lambda sent: BAD in sent, "A cat.", call("shoot"), failure=failure)
    session = Session()
    harness = AgentHarness(model, session=session, tools=[shoot])
    await harness.prompt(UserMessage(["Look", GOOD]))
    assert texts(await harness.prompt("More"))[2:] == ["Two shots:", "Fine."]
    assert BAD in results(session.messages())[0].content

    asked = len(model.requests)
    async with session.fork() as reopened:
        await AgentHarness(model, session=reopened).prompt("And?")
    [request] = model.requests[asked:]
    assert images(request) == [GOOD, NEWER]
    assert "left out" in results(request.context.messages)[0].text


async def test_of_too_many_images_the_newest_stays():
    model = refusing(lambda sent: sum(isinstance(each, ImageContent) for each in sent) > 3)
    agent = Agent(model)
    for number in range(8):
        image = ImageContent(b"%d" % number, "image/png")
        events = record(agent)
        assert texts(await agent.prompt(UserMessage([f"Image {number}", image])))[1:] == ["Fine."]
        check_run(events)
        assert images(model.requests[-1])[-1] == image


async def test_reasoning_of_another_account_is_left_out_on_a_real_wire():
    refused = ServerResponse.error(400, "nope")
    async with LoopbackServer([ThinkingContent("Hm", "c2VjcmV0"), "One."], refused, "Two.", "Three.") as server:
        agent = Agent(server.model("anthropic-messages"), api_key="key")
        assert [(await agent.prompt("go"))[-1].text for _ in range(3)] == ["One.", "Two.", "Three."]
    assert ["c2VjcmV0" in json.dumps(request.json) for request in server.requests] == [False, True, False, False]
    assert agent.messages[1].content[0].signature == "c2VjcmV0"


@pytest.mark.parametrize("kind", ["invalid_request", "content_filter"])
@pytest.mark.parametrize("place", ["prompt", "result", "old reply"])
async def test_refused_text_fails_one_run_and_not_the_next(kind, place):
    first = [call("echo", text="poison")] if place == "result" else []
    model = refusing(lambda sent: "poison" in repr(sent), *first, failure=Failure(kind, 400))
    old = ["Hi", AssistantMessage("poison" if place == "old reply" else "Hello"), "I am Ada", AssistantMessage("Ok")]
    agent = Agent(model, tools=[echo], messages=old)
    await agent.prompt("poison" if place == "prompt" else "go")
    assert agent.end_reason == "error"
    assert texts(await agent.prompt("Something else")) == ["Something else", "Fine."]
    assert {"I am Ada", "Something else"} <= set(texts(model.requests[-1].context.messages))
    assert "poison" in repr(agent.messages)


async def test_a_refusal_that_is_not_about_the_history_is_reported_and_costs_it_nothing():
    broken = [True]
    model = refusing(lambda _: broken)
    agent = Agent(model)
    assert (await agent.prompt(UserMessage(["Look", GOOD])))[-1].failure.kind == "invalid_request"
    assert len(model.requests) == 2
    broken.clear()
    await agent.prompt()
    assert (agent.end_reason, images(model.requests[-1])) == ("done", [GOOD])


async def test_a_file_that_the_model_cannot_take_fails_its_own_prompt_only():
    async with LoopbackServer("Fine.") as server:
        agent = Agent(server.model("anthropic-messages"), api_key="key")
        [_, reply] = await agent.prompt(UserMessage(["Watch", FileContent(b"...", "video/mp4")]))
        assert ("video/mp4" in reply.error_message, server.requests) == (True, [])
        assert (await agent.prompt("Never mind"))[-1].text == "Fine."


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
