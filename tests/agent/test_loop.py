"""Turns, queues, state and settings, in runs that nobody stops."""

import operator
import runpy
from collections import Counter
from pathlib import Path

import anyio
import attrs
import pytest

from anyio_events import (
    AssistantMessage,
    Context,
    FileContent,
    Model,
    Prices,
    Tool,
    ToolCall,
    Usage,
    UserMessage,
    WebSearch,
    from_json,
    tee,
    to_json,
)
from anyio_events.agent import Agent, AgentEvent, Hooks, Queued, ToolResult, agent_loop, tool
from anyio_events.provider import InProcessModel
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply
from anyio_events_providers.anthropic import AnthropicOptions
from tests.agent.support import call, check_run, echo, on, record, results, texts
from tests.wires.support import APIS

pytestmark = pytest.mark.anyio


def test_the_weather_example(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["weather.py"])
    runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/weather.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "-> get_weather({'city': 'Beijing'})",
        "<- Sunny in Beijing, 25 C",
        "It is sunny and 25 C in Beijing.",
        "[done]",
    ]


@pytest.mark.parametrize("api", APIS)
async def test_a_run_on_each_wire_uses_one_connection_and_closes_it(api):
    async with LoopbackServer(call("echo", text="marco"), "polo") as server:
        agent = Agent(server.model(api), tools=[echo], api_key="key")
        events = record(agent)
        new = await agent.prompt("go")
        await server.wait_closed()
    check_run(events)
    assert texts(new) == ["go", "", "marco", "polo"]
    assert (server.connections, agent.messages, agent.end_reason) == (1, new, "done")


async def test_the_stream_has_what_listeners_get_and_the_agent_is_idle_at_its_last_event():
    agent = Agent(ScriptedModel(call("echo"), "two words"), tools=[echo])
    heard, read = record(agent), []
    async with agent.stream("go") as events:
        assert agent.busy
        async for event in events:
            read.append(event)
            if event.type == "agent_end":
                assert not agent.busy
    assert read == heard
    assert events.result_nowait() == agent.messages
    assert [e.message.text for e in read if e.type == "message_update"][-4:] == ["", "two", "two words", "two words"]


async def test_agent_loop_leaves_its_context_alone_and_can_continue_without_a_prompt():
    model = ScriptedModel(call("echo", text="x"), "done")
    context = Context(["go"], "Be brief.", [echo])
    async with agent_loop(model, context) as events:
        check_run([event async for event in events])
    assert texts(events.result_nowait()) == ["", "x", "done"]
    assert len(context.messages) == 1
    assert model.requests[0].context == context


async def test_going_on_needs_something_to_answer():
    agent = Agent(ScriptedModel(ScriptedReply(failure="server"), "hello", "again"))
    with pytest.raises(ValueError, match="give a prompt"):
        await agent.prompt()
    await agent.prompt("hi")
    assert agent.end_reason == "error"
    assert texts(await agent.prompt()) == ["hello"]
    with pytest.raises(ValueError, match="give a prompt"):
        await agent.prompt()
    agent.follow_up("more")
    assert texts(await agent.prompt()) == ["more", "again"]


async def test_a_second_prompt_is_refused_and_a_stream_that_is_never_entered_does_nothing():
    agent = Agent(ScriptedModel("one"))
    early = agent.stream("never")
    assert not agent.busy
    async with agent.stream("first") as events:
        with pytest.raises(RuntimeError, match="busy"):
            await agent.prompt("second")
        with pytest.raises(RuntimeError, match="busy"):
            await early.__aenter__()
        await early.aclose()
        await events.result()
    assert texts(agent.messages) == ["first", "one"]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("one-at-a-time", ["go", "", "", "s1", "a", "s2", "a", "f1", "a", "f2", "a"]),
        ("all", ["go", "", "", "s1", "s2", "a", "f1", "f2", "a"]),
    ],
)
async def test_steering_comes_after_the_tools_and_follow_ups_at_the_end(mode, expected):
    agent = Agent(ScriptedModel(call("echo"), *"aaaa"), tools=[echo], steering_mode=mode, follow_up_mode=mode)
    on(agent, "tool_execution_start", lambda: [*map(agent.follow_up, ["f1", "f2"]), *map(agent.steer, ["s1", "s2"])])
    assert texts(await agent.prompt("go")) == expected


async def test_a_stop_after_the_turn_keeps_the_queue_and_lasts_for_one_run():
    agent = Agent(ScriptedModel(call("echo", text="ran"), call("echo"), "end"), tools=[echo])
    on(agent, "message_update", lambda: (agent.stop_after_turn(), agent.steer("later")))
    assert texts(await agent.prompt("go")) == ["go", "", "ran"]
    assert (agent.end_reason, agent.queued) == ("stopped", Queued((UserMessage("later"),)))
    assert texts(await agent.prompt()) == ["later", "", "", "end"]


async def test_max_turns_ends_a_run_and_says_so():
    model = ScriptedModel(lambda _: call("echo"), repeat=True)
    agent = Agent(model, tools=[echo], max_turns=3)
    events = record(agent)
    new = await agent.prompt("go")
    check_run(events)
    assert (len(model.requests), events[-1].reason, new[-1].stop_reason) == (3, "max_turns", "error")
    assert "max_turns" in new[-1].error_message


async def test_a_tool_can_end_the_run():
    @tool
    async def submit():
        return ToolResult("taken", ends_run=True)

    agent = Agent(ScriptedModel([call("submit"), call("echo", text="too")]), tools=[submit, echo])
    assert texts(await agent.prompt("go"))[2:] == ["taken", "too"]
    assert agent.end_reason == "done"


async def test_a_paused_turn_goes_on_before_any_steering():
    class Pausing(InProcessModel):
        async def generate(self, request, writer):
            writer.text(0, "part")
            writer.set_stop_reason("stop", paused=len(request.context.messages) == 1)
            writer.finish()

    agent = Agent(Pausing("m", "a", "p"))
    on(agent, "turn_end", lambda: agent.steer("also"))
    assert texts(await agent.prompt("go")) == ["go", "part", "part", "also", "part"]


async def test_state_during_a_run_and_total_usage():
    usage = Usage(input=1000, output=10)
    replies = ScriptedReply(["Let me see", call("echo")], usage=usage), ScriptedReply("Done", usage=usage)
    agent = Agent(ScriptedModel(*replies, prices=Prices(1, 100)), tools=[echo])

    def check(event):
        if event.type == "message_update":
            assert agent.streaming_message == event.message
        elif event.type == "message_end":
            assert (agent.streaming_message, agent.messages[-1], agent.pending_tool_calls) == (None, event.message, ())
        elif event.type == "tool_execution_start":
            assert [each.id for each in agent.pending_tool_calls] == [event.tool_call_id]

    agent.subscribe(check)
    await agent.prompt("go")
    assert (agent.usage.total_tokens, agent.usage.cost.total) == (2020, pytest.approx(0.004))


async def test_listeners_are_awaited_in_order_before_any_tool_runs():
    log = []

    async def slow(event):
        if event.type == "message_end" and isinstance(event.message, AssistantMessage):
            await anyio.wait_all_tasks_blocked()
            log.append("slow")

    agent = Agent(ScriptedModel(call("note"), "ok"), tools=[tool(lambda: log.append("tool"), name="note")])
    agent.subscribe(slow)
    agent.subscribe(lambda event: event.type == "message_end" and log.append(event.message.role))
    await agent.prompt("go")
    assert log == ["user", "slow", "assistant", "tool", "toolResult", "slow", "assistant"]


async def test_changes_take_effect_at_the_next_request():
    first, second = ScriptedModel(call("echo", text="still here")), ScriptedModel("ok")
    agent = Agent(first, tools=[echo], max_tokens=5)

    def change():
        agent.model, agent.tools, agent.system_prompt, agent.reasoning = second, [], "New.", "high"

    on(agent, "message_update", change)
    assert texts(results(await agent.prompt("go"))) == ["still here"]
    [request] = second.requests
    assert (request.context.tools, request.context.system_prompt) == ((), "New.")
    assert (request.reasoning, request.max_tokens) == ("high", 5)


async def test_structured_output_after_tools():
    agent = Agent(ScriptedModel(call("echo"), '{"a": 1}'), tools=[echo], output_type=dict[str, int])
    assert (await agent.prompt("go"))[-1].output == {"a": 1}


@pytest.mark.parametrize("by_hook", [False, True])
async def test_a_key_and_headers_stay_with_their_vendor_and_host(by_hook):
    async with LoopbackServer("ok", repeat=True) as server, LoopbackServer("ok") as elsewhere:

        def model(vendor, at=server, id="m"):
            return Model(id, "openai-completions", vendor, at.url)

        agent = Agent(model("a"), api_key="key-a", headers={"x-team": "secret"}, api_keys={"b": "key-b"})
        for each in (model("b"), model("c"), model("a", elsewhere), model("a", id="other")):
            if by_hook:
                agent.hooks = Hooks(before_request=lambda request, each=each: request.replace(model=each))
            else:
                agent.model = each
            await agent.prompt("hi")
    sent = [(r.headers.get("authorization"), r.headers.get("x-team")) for r in server.requests + elsewhere.requests]
    assert sent == [("Bearer key-b", None), (None, None), ("Bearer key-a", "secret"), (None, None)]
    assert "key-a" not in repr(agent.settings)


async def test_custom_messages_live_in_the_history():
    @attrs.frozen
    class Note:
        text: str
        shown: bool

        def to_message(self):
            return UserMessage(self.text) if self.shown else None

    model = ScriptedModel("ok")
    agent = Agent(model, messages=[Note("private", False)])
    await agent.prompt([Note("shared", True), "hi"])
    assert texts(agent.messages) == ["private", "shared", "hi", "ok"]
    assert texts(model.requests[0].context.messages) == ["shared", "hi"]


@pytest.mark.parametrize("reason", ["length", "stop"])
async def test_cut_calls_never_run_and_the_model_is_told_why(reason):
    cut = ToolCall("cut", "echo", complete=False, raw_arguments='{"text": "ha')
    model = ScriptedModel(ScriptedReply([call("echo", text="ran"), cut], stop_reason=reason), "sorry")
    agent = Agent(model, tools=[echo])
    events = record(agent)
    await agent.prompt("go")
    check_run(events)
    whole, broken = model.requests[1].turns()[-1].results
    assert broken.is_error
    if reason == "length":
        assert "token limit" in whole.text and "token limit" in broken.text
    else:
        assert whole.text == "ran" and "cut short" in broken.text


async def test_the_calls_of_a_failed_reply_get_results_and_never_run():
    agent = Agent(ScriptedModel(ScriptedReply(call("echo", text="ran"), failure="network")), tools=[echo])
    [result] = results(await agent.prompt("go"))
    assert (agent.end_reason, result.is_error, "not started" in result.text) == ("error", True, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_turn": 3}, "did you mean 'max_turns'"),
        ({"max_turns": 0}, "1 or more"),
        ({"reasoning": "lots"}, "reasoning must be"),
        ({"steering_mode": "some"}, "one-at-a-time"),
        ({"grace": -1}, "grace must be"),
        ({"hooks": {"before_tool": print}}, "Hooks"),
        ({"system_prompt": ["a"]}, "system_prompt"),
        ({"tools": [print]}, "@tool"),
        ({"tools": [Tool("a", "", {})]}, "@tool"),
        ({"tools": [echo, echo]}, "two tools"),
        ({"messages": [{"role": "user"}]}, "got dict"),
    ],
)
def test_mistakes_raise_at_once(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Agent(ScriptedModel(), **options)


async def test_a_wires_options_are_used_on_that_wire_alone():
    async with LoopbackServer("ok", repeat=True) as server:
        agent = Agent(server.model("anthropic-messages"), api_key="key", options=AnthropicOptions(top_k=7))
        await agent.prompt("one")
        agent.model = server.model("openai-completions")
        await agent.prompt("two")
    assert ([request.json.get("top_k") for request in server.requests], agent.end_reason) == ([7, None], "done")


async def test_built_in_tools_and_files_reach_the_request():
    native = {"openai-responses": {"type": "apply_patch"}}
    pdf = FileContent(b"%PDF-1.4", name="a.pdf")
    patch = tool(lambda: ["Here:", pdf], name="patch", native=native)
    model = ScriptedModel([call("patch"), call("web_search")], "ok")
    ran, unknown = results(await Agent(model, tools=[WebSearch(), patch]).prompt("go"))
    assert (ran.content[1], "no tool named" in unknown.text) == (pdf, True)
    assert (model.requests[0].web_search, model.requests[0].tools[0].native) == (WebSearch(), native)


async def test_past_messages_are_the_same_objects_in_each_request():
    class Note:
        def to_message(self):
            return "a note"

    model = ScriptedModel(call("echo"), "ok")
    await Agent(model, tools=[echo], messages=[Note()]).prompt("go")
    first, second = (request.context.messages for request in model.requests)
    assert all(map(operator.is_, first, second, strict=False))


async def test_a_failed_assertion_in_a_script_comes_out_of_the_run():
    def reply(request):
        assert request.context.system_prompt

    with pytest.raises(AssertionError):
        await Agent(ScriptedModel(reply)).prompt("go")


async def test_a_runs_events_survive_json():
    agent = Agent(ScriptedModel(call("echo", text="x"), "Done"), tools=[echo])
    events = record(agent)
    await agent.prompt("go")
    assert from_json(to_json(events), list[AgentEvent]) == events


@pytest.mark.parametrize("leave_at", ["agent_start", "message_update", "tool_execution_start", "turn_end"])
async def test_a_branch_that_leaves_early_ends_in_balance_and_the_run_goes_on(leave_at):
    async def last_reply(_):
        await left.wait()
        return "Done"

    seen, left = [], anyio.Event()
    agent = Agent(ScriptedModel(["Let me see", call("echo")], last_reply), tools=[echo])
    async with tee(agent.stream("go")) as (early, whole):
        async for event in early:
            seen.append(event)
            if event.type == leave_at:
                early.abort()
        left.set()
        assert texts(await whole.result())[-1] == "Done"
    kinds = Counter(event.type for event in seen)
    assert all(
        kinds[f"{name}_start"] == kinds[f"{name}_end"] for name in ("agent", "turn", "message", "tool_execution")
    )
    assert (seen[-1].reason, seen[-1].messages) == ("aborted", early.result_nowait())
