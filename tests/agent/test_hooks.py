"""Hooks, and what a layer on top of an agent needs."""

from contextlib import contextmanager
from contextvars import ContextVar

import anyio
import attrs
import pytest

from anyio_events import UserMessage
from anyio_events.agent import Agent, Hooks, ToolContext, ToolResult, add_global_hooks, tool
from anyio_events.harness import AgentHarness
from anyio_events.testing import ScriptedModel, ScriptedReply
from tests.agent.support import call, check_run, echo, hang, on, record, results, texts

pytestmark = pytest.mark.anyio

ASYNC_HOOKS = ["before_run", "before_request", "before_tool", "after_tool", "after_turn", "after_run"]


@attrs.frozen
class Own:
    type: str


async def test_before_tool_blocks_or_changes_a_call_and_the_history_keeps_what_the_model_wrote():
    async def before_tool(call):
        await anyio.lowlevel.checkpoint()
        if call.arguments["text"] == "edit":
            call.arguments["text"] = "edited"
        answers = {"block": ToolResult("No.", is_error=True), "swap": {"text": "swapped"}, "break": {"text": []}}
        return answers.get(call.arguments["text"])

    wanted = ["pass", "block", "swap", "edit", "break"]
    model = ScriptedModel([call("echo", text=text) for text in wanted], "ok")
    new = await Agent(model, tools=[echo], hooks=Hooks(before_tool=before_tool)).prompt("go")
    assert texts(results(new))[:4] == ["pass", "No.", "swapped", "edited"]
    assert "invalid" in results(new)[4].text
    assert [each.arguments["text"] for each in new[1].tool_calls] == wanted


async def test_after_tool_replaces_a_result():
    hooks = Hooks(after_tool=lambda call, result: ToolResult(result.text.upper() + call.name))
    new = await Agent(ScriptedModel(call("echo", text="a"), "ok"), tools=[echo], hooks=hooks).prompt("go")
    assert texts(results(new)) == ["Aecho"]


async def test_before_request_changes_one_request_and_not_the_history():
    def trim(request):
        return request.replace(messages=request.messages[-1:], settings={**request.settings, "max_tokens": 7})

    model = ScriptedModel("ok")
    agent = Agent(model, messages=["old"], temperature=0, hooks=Hooks(before_request=trim))
    await agent.prompt("new")
    [request] = model.requests
    assert (texts(request.context.messages), request.max_tokens, request.temperature) == (["new"], 7, 0)
    assert (texts(agent.messages), dict(agent.settings)) == (["old", "new", "ok"], {"temperature": 0})


async def test_after_turn_replaces_the_history_and_has_a_failed_turn_retried():
    def compact(turn):
        if turn.message.failure:
            agent.messages = ["summary", *agent.messages[-2:]]
            return "retry"
        return "stop"

    model = ScriptedModel(ScriptedReply("par", failure="context_overflow"), call("echo"))
    agent = Agent(model, tools=[echo], messages=["a", "b"], hooks=Hooks(after_turn=compact))
    events = record(agent)
    await agent.prompt("go")
    check_run(events)
    assert texts(model.requests[1].context.messages) == ["summary", "go"]
    assert agent.end_reason == "stopped"


@pytest.mark.parametrize("name", ASYNC_HOOKS)
@pytest.mark.parametrize("mistake", ["raises", "returns False"])
async def test_a_faulty_hook_aborts_the_run_and_lets_nothing_unchecked_through(name, mistake):
    def hook(*_):
        if mistake == "raises" or name == "after_run":
            raise TypeError("a bug")
        return False

    agent = Agent(ScriptedModel(call("echo", text="secret"), "ok"), tools=[echo], hooks=Hooks(**{name: hook}))
    events = record(agent)
    with pytest.raises(TypeError):
        await agent.prompt("go")
    check_run(events)
    assert ("secret" in texts(agent.messages)) == (name in ("after_turn", "after_run"))


@pytest.mark.parametrize("name", ASYNC_HOOKS)
async def test_a_stop_gets_past_a_hook_that_waits_for_ever(name):
    async def hook(*_):
        agent.abort()
        await anyio.sleep_forever()

    agent = Agent(ScriptedModel(call("echo"), "ok"), tools=[echo], hooks=Hooks(**{name: hook}), grace=0.01)
    events = record(agent)
    assert ("go" in texts(await agent.prompt("go"))) == (name != "before_run")
    check_run(events)


async def test_a_layer_works_around_the_run_and_adds_events_to_the_same_stream():
    async def before_run(prompt):
        await agent.emit(Own("before"))
        assert heard == [Own("before")]
        return [*prompt, "added"]

    async def after_run(end):
        assert agent.busy
        await agent.emit(Own("settled"))

    agent = Agent(ScriptedModel("ok"), hooks=Hooks(before_run=before_run, after_run=after_run))
    on(agent, "turn_end", lambda: agent.emit(Own("saved")))
    heard = record(agent)
    async with agent.stream("go") as events:
        read = [event async for event in events]
    assert read == heard
    assert [event.type for event in read[-4:]] == ["turn_end", "saved", "agent_end", "settled"]
    assert texts(agent.messages) == ["go", "added", "ok"]


async def test_changes_of_the_queues_reach_listeners_while_the_model_is_silent():
    hooks = Hooks(on_queue_change=lambda queued: agent.emit_nowait(Own(f"{len(queued.steering)} queued")))
    agent = Agent(ScriptedModel(ScriptedReply(hang=True)), hooks=hooks)
    heard = record(agent)
    async with agent.stream("go"):
        await anyio.wait_all_tasks_blocked()
        agent.steer("wait")
        await anyio.wait_all_tasks_blocked()
        assert heard[-1] == Own("1 queued")
        assert agent.abort().steering == (UserMessage("wait"),)
    assert Own("0 queued") in heard


async def test_steering_and_aborting_from_a_thread():
    hooks = Hooks(on_queue_change=lambda queued: agent.emit_nowait(Own(f"{len(queued.steering)} queued")))
    agent = Agent(ScriptedModel(ScriptedReply(hang=True)), hooks=hooks)
    async with agent.stream("go") as events:
        await anyio.wait_all_tasks_blocked()
        await anyio.to_thread.run_sync(agent.steer, "wait")
        while await events.receive() != Own("1 queued"):
            pass
        assert (await anyio.to_thread.run_sync(agent.abort)).steering == (UserMessage("wait"),)
        await events.result()
    assert agent.end_reason == "aborted"


async def test_events_of_an_idle_agent_keep_their_order_for_every_listener():
    agent = Agent(ScriptedModel())
    on(agent, "first", lambda: agent.emit(Own("third")))
    heard = record(agent)
    agent.emit_nowait(Own("first"))
    await agent.emit(Own("second"))
    assert [event.type for event in heard] == ["first", "second", "third"]


async def test_exclusive_work_makes_the_agent_busy_and_can_be_aborted():
    async def work():
        with pytest.raises(RuntimeError, match="busy"):
            await agent.prompt("no")
        return "result"

    async def aborted():
        agent.abort()
        await anyio.sleep_forever()

    agent = Agent(ScriptedModel())
    assert [await agent.run_exclusive(work), await agent.run_exclusive(aborted), agent.busy] == [
        "result",
        None,
        False,
    ]


@pytest.mark.parametrize("place", ["agent_end", "tool_execution_update", *ASYNC_HOOKS])
async def test_a_listener_or_hook_cannot_wait_for_its_own_run(place):
    async def wait(*_):
        await agent.wait_for_idle()

    @tool
    async def report(context: ToolContext) -> None:
        await context.progress("half")

    hooks = Hooks(**{place: wait} if place in ASYNC_HOOKS else {})
    agent = Agent(ScriptedModel(call("report"), "ok"), tools=[report], hooks=hooks)
    on(agent, place, wait)
    with pytest.raises(RuntimeError, match="would never return"):
        await agent.prompt("go")


async def test_a_tool_cannot_wait_for_its_own_run_but_a_task_that_it_starts_can():
    async def later():
        await agent.wait_for_idle()
        idle.append(agent.end_reason)

    @tool
    async def wait() -> None:
        group.start_soon(later)
        await agent.wait_for_idle()

    idle = []
    agent = Agent(ScriptedModel(call("wait"), "ok"), tools=[wait], reveal_tool_errors=True)
    async with anyio.create_task_group() as group:
        [result] = results(await agent.prompt("go"))
    assert ("would never return" in result.text, idle) == (True, ["done"])


async def test_several_hooks_make_a_chain():
    def link(mark):
        return Hooks(
            before_run=lambda prompt: [*prompt, mark],
            before_request=lambda request: request.replace(system_prompt=request.system_prompt + mark),
            before_tool=lambda call: {"text": call.arguments["text"] + mark},
            after_tool=lambda call, result: ToolResult(result.text + mark.upper()),
        )

    for kind in Agent, AgentHarness:
        model = ScriptedModel(call("echo", text="-"), "ok")
        new = await kind(model, tools=[echo], system_prompt="-", hooks=[link("a"), link("b")]).prompt("go")
        assert (texts(new), model.requests[1].context.system_prompt) == (["go", "a", "b", "", "-abAB", "ok"], "-ab")


async def test_a_global_hook_sees_runs_tools_sub_agents_and_compactions_nested():
    @contextmanager
    def trace(step):
        token = path.set((*path.get(), step.kind))
        yield
        seen.append((path.get(), step.stopped, step.result is not None))
        path.reset(token)

    async def delegate():
        await Agent(ScriptedModel(call("hang")), tools=[hang]).prompt("dig")

    path, seen = ContextVar("path", default=()), []
    harness = AgentHarness(ScriptedModel(call("delegate"), "Gist"), tools=[tool(delegate)])
    remove = add_global_hooks(Hooks(around=trace))
    try:
        async with harness.stream("go " * 100):
            await anyio.wait_all_tasks_blocked()
        await harness.compact()
    finally:
        remove()
    await Agent(ScriptedModel("unseen")).prompt("go")
    stopped = [(("run", "tool", "run", "tool")[:depth], True, True) for depth in (4, 3, 2, 1)]
    assert seen == [*stopped, (("compaction",), False, True)]


async def test_a_faulty_around_hook_still_leaves_a_balanced_run():
    agent = Agent(model := ScriptedModel("never"), hooks=Hooks(around=lambda step: 1 / 0))
    events = record(agent)
    with pytest.raises(ZeroDivisionError):
        await agent.prompt("go")
    check_run(events)
    assert not model.requests


async def test_the_exception_of_a_hook_keeps_what_led_to_it():
    def hook(_):
        try:
            raise KeyError("first")
        except KeyError:
            raise RuntimeError("second")  # noqa: B904

    with pytest.raises(RuntimeError) as raised:
        await Agent(ScriptedModel("ok"), hooks=Hooks(before_request=hook)).prompt("go")
    assert isinstance(raised.value.__context__, KeyError)
