"""Vendors that refuse something in a history, and conversations that go on all the same."""

import json

import pytest

from anyio_events import (
    AssistantMessage,
    Failure,
    FileContent,
    ImageContent,
    Message,
    ReplyError,
    ThinkingContent,
    UserMessage,
    from_json,
    to_json,
)
from anyio_events.agent import Agent, tool
from anyio_events.harness import AgentHarness, Session
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply, ServerResponse
from tests.agent.support import call, check_run, echo, record, results, texts

pytestmark = pytest.mark.anyio

GOOD, BAD, NEWER = (ImageContent(data, "image/png") for data in (b"good one", b"bad", b"newer"))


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


def exchanges(*prompts):
    return [each for prompt in prompts for each in (UserMessage(prompt), AssistantMessage("Ok"))]


async def agent_with(kind, model, messages):
    if kind is Agent:
        return Agent(model, messages=messages)
    session = Session()
    for message in messages:
        await session.append_message(message)
    return AgentHarness(model, session=session)


def vendor_error(status, words):
    return ReplyError.from_payload({"error": {"message": words}}, status=status).failure


@pytest.mark.parametrize("kind", [Agent, AgentHarness])
@pytest.mark.parametrize("place", ["old", "new"])
@pytest.mark.parametrize(
    ("status", "words", "failed_runs"),
    [
        (400, "no", 0),
        (400, "Input is too long for requested model", 0),
        (400, "Fetching the image gave: 401 Unauthorized", 0),
        (400, "The image was blocked by content filter", 0),
        (403, "You do not have permission to access the file", 0),
        (404, "No such file", 0),
        (413, "", 0),
        (422, "no", 0),
        (500, "Failed to decode", 1),
        (502, "no", 1),
        (None, "no", 1),
    ],
)
async def test_only_the_refused_image_is_left_out_whatever_the_error(kind, place, status, words, failed_runs):
    model = refusing(lambda sent: BAD in sent, failure=vendor_error(status, words))
    old, new = (BAD, NEWER) if place == "old" else (NEWER, BAD)
    agent = await agent_with(kind, model, exchanges(["One", GOOD], ["Two", old]))
    await agent.prompt(UserMessage(["Three", new]))
    for _ in range(failed_runs):
        assert agent.end_reason == "error"
        await agent.prompt("Well?")
    compacted = kind is AgentHarness and agent.session.entries("compaction")
    assert bool(compacted) == (kind is AgentHarness and "too long" in words)
    assert agent.end_reason == "done"
    assert compacted or images(model.requests[-1]) == [GOOD, NEWER]
    asked = len(model.requests)
    await agent.prompt("Thanks")
    assert (agent.end_reason, len(model.requests)) == ("done", asked + 1)


@pytest.mark.parametrize(("status", "failed_runs"), [(400, 1), (403, 1), (500, 2)])
@pytest.mark.parametrize("place", [0, 20, 38])
async def test_refused_text_in_a_long_history_costs_an_eighth_of_it(status, failed_runs, place):
    prompts = [f"Number {number}" for number in range(40)]
    prompts[place] = "poison"
    model = refusing(lambda sent: "poison" in repr(sent), failure=vendor_error(status, "no"))
    agent = Agent(model, messages=exchanges(*prompts))
    events = record(agent)
    for reason in [*["error"] * failed_runs, "done"]:
        events.clear()
        await agent.prompt("go")
        assert agent.end_reason == reason
        check_run(events)
    assert len(set(prompts) & set(texts(model.requests[-1].context.messages))) == 35


async def test_a_list_that_is_saved_after_each_run_fails_only_once():
    model = refusing(lambda sent: "poison" in repr(sent), failure=Failure("content_filter"))
    saved, reasons = "[]", []
    for prompt in "I am Ada", "poison", "One", "Two", "Three":
        agent = Agent(model, messages=from_json(saved, list[Message]))
        await agent.prompt(prompt)
        saved = to_json(agent.messages)
        reasons.append(agent.end_reason)
    assert reasons == ["done", "error", "done", "done", "done"]
    assert {"I am Ada", "One", "Two"} <= set(texts(model.requests[-1].context.messages))


async def test_one_huge_result_is_left_out_but_a_conversation_that_is_full_is_not_cut():
    def agent_after(messages, *answers):
        model = refusing(lambda sent: len(repr(sent)) > 20_000, *answers, failure=Failure("context_overflow", 400))
        return Agent(model, tools=[tool(lambda: "x" * 30_000, name="dump")], messages=messages)

    agent = agent_after(exchanges("I am Ada"), call("dump"))
    assert [(await agent.prompt("go"))[-1].text for _ in range(2)] == ["", "Fine."]
    assert "I am Ada" in texts(agent.model.requests[-1].context.messages)

    agent = agent_after(exchanges(*[f"{number:1000}" for number in range(30)]))
    assert [(await agent.prompt("go"))[-1].failure.kind for _ in range(3)] == ["context_overflow"] * 3


@pytest.mark.parametrize("kind", [Agent, AgentHarness])
@pytest.mark.parametrize(("status", "most"), [(400, 8), (403, 8), (500, 2), (401, 1), (429, 1), (503, 1)])
async def test_a_wrong_setting_or_an_outage_costs_few_requests_and_no_history(kind, status, most):
    broken, failure = [True], vendor_error(status, "no")
    model = refusing(lambda _: broken, failure=failure)
    pictures = [ImageContent(b"%d" % number, "image/png") for number in range(20)]
    history = exchanges(*[["Look", each] for each in pictures])
    agent = await agent_with(kind, model, history)
    for _ in range(4):
        model.requests.clear()
        assert (await agent.prompt("go"))[-1].failure == failure
        assert len(model.requests) <= most
    broken.clear()
    await agent.prompt("go")
    assert list(model.requests[-1].context.messages[:40]) == history


async def test_a_server_that_recovers_during_the_search_gets_the_whole_history():
    model = ScriptedModel(*[ScriptedReply(failure=Failure("server", 500))] * 2, "Unseen", "Fine.")
    agent = Agent(model, messages=exchanges(["Look", GOOD]))
    await agent.prompt("go")
    events = record(agent)
    assert (texts(await agent.prompt()), images(model.requests[-1])) == (["Fine."], [GOOD])
    check_run(events)


async def test_an_image_that_made_room_for_too_many_output_tokens_comes_back():
    def reply(request):
        too_many = request.max_tokens > 1000 and images(request)
        return ScriptedReply(failure="context_overflow") if too_many else "Fine."

    agent = Agent(ScriptedModel(reply, repeat=True), messages=exchanges(["Look", GOOD]), max_tokens=8000)
    assert texts(await agent.prompt("go")) == ["go", "Fine."]
    agent.configure(max_tokens=500)
    await agent.prompt("go")
    assert images(agent.model.requests[-1]) == [GOOD]


async def test_an_overflow_that_nothing_mends_is_compacted_for_only_once():
    def reply(request):
        return "Summary" if request.context.system_prompt else ScriptedReply(failure="context_overflow")

    harness = await agent_with(AgentHarness, ScriptedModel(reply, repeat=True), exchanges(*["x" * 4000] * 40))
    await harness.prompt(UserMessage(["Look", GOOD]))
    assert (harness.end_reason, len(harness.session.entries("compaction"))) == ("error", 1)


@pytest.mark.parametrize("at", range(2, 10))
async def test_no_request_of_a_search_starts_after_a_stop(at):
    def reply(request):
        if len(model.requests) == at:
            agent.abort()
        return "Fine." if len(request.context.messages) == 1 else ScriptedReply(failure="invalid_request")

    model = ScriptedModel(reply, repeat=True)
    agent = Agent(model, messages=exchanges(*[["Look", ImageContent(b"%d" % n, "image/png")] for n in range(20)]))
    events = record(agent)
    assert texts(await agent.prompt("go")) == ["go", ""]
    assert (agent.end_reason, len(model.requests)) == ("aborted", at)
    check_run(events)
