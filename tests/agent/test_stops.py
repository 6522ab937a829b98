"""Ways of stopping a run, one at a time."""

import asyncio
import threading

import anyio
import pytest

from anyio_events import UserMessage
from anyio_events.agent import Agent, Hooks, Queued, ToolContext, ToolResult, tool
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply
from tests.agent.support import call, check_run, echo, hang, on, record, results, task_ids, texts

pytestmark = pytest.mark.anyio
asyncio_only = pytest.mark.parametrize("anyio_backend", ["asyncio"])


async def test_a_stop_before_the_first_step_keeps_the_prompt_and_makes_no_request():
    model = ScriptedModel("never")
    agent = Agent(model)
    with anyio.CancelScope() as scope:
        scope.cancel()
        async with agent.stream("go") as events:
            pass
    check_run([event async for event in events])
    assert (texts(agent.messages), agent.messages[-1].stop_reason, model.requests) == (["go", ""], "aborted", [])


async def test_a_stop_during_a_reply_keeps_it_and_closes_the_connection():
    async with LoopbackServer(ScriptedReply("Once", hang=True)) as server:
        agent = Agent(server.model("anthropic-messages"), api_key="key")
        async with agent.stream("go") as events:
            async for event in events:
                if event.type == "message_update" and event.message.text:
                    break
        await server.wait_closed()
    assert (agent.messages[-1].text, agent.messages[-1].stop_reason, agent.end_reason) == ("Once", "aborted", "aborted")


async def test_a_stop_during_tools_says_what_became_of_each():
    model = ScriptedModel([call("echo", text="kept"), call("hang"), call("last")], "never")
    agent = Agent(model, tools=[echo, hang, tool(echo.function, name="last", sequential=True)])
    events = record(agent)
    async with agent.stream("go"):
        await anyio.wait_all_tasks_blocked()
    check_run(events)
    kept, interrupted, unstarted = results(agent.messages)
    assert (kept.text, kept.is_error, interrupted.is_error, unstarted.is_error) == ("kept", False, True, True)
    assert "interrupted, and may have had effects" in interrupted.text
    assert "not started" in unstarted.text
    assert len(model.requests) == 1


@pytest.mark.parametrize("event_type", ["message_update", "tool_execution_start"])
async def test_no_tool_runs_after_a_listener_aborts(event_type):
    agent = Agent(ScriptedModel(call("echo", text="ran")), tools=[echo])
    on(agent, event_type, agent.abort)
    [result] = results(await agent.prompt("go"))
    assert "not started" in result.text


async def test_abort_hands_back_what_was_queued_and_a_cancellation_leaves_it_queued():
    agent = Agent(ScriptedModel(call("hang"), call("hang")), tools=[hang])
    queued = Queued((UserMessage("s"),), (UserMessage("f"),))
    for abort in (True, False):
        async with agent.stream("go"):
            await anyio.wait_all_tasks_blocked()
            agent.steer("s")
            agent.follow_up("f")
            if abort:
                assert agent.abort() == queued
        assert agent.queued == (Queued() if abort else queued)


@pytest.mark.parametrize("abandon", [False, True])
async def test_a_stop_waits_for_a_thread_unless_it_may_be_abandoned(abandon):
    release = threading.Event()

    @tool(abandon_on_cancel=abandon)
    def work(context: ToolContext):
        context.progress_from_thread("began")
        release.wait()
        context.progress_from_thread("still going")
        return f"cancelled={context.cancelled}"

    hooks = Hooks(after_tool=lambda call, result: ToolResult(f"checked {result.text}"))
    agent = Agent(ScriptedModel(call("work")), tools=[work], hooks=hooks)
    heard = record(agent)
    try:
        async with agent.stream("go") as events:
            async for event in events:
                if event.type == "tool_execution_update":
                    agent.abort()
                    if not abandon:
                        await anyio.wait_all_tasks_blocked()
                        release.set()
    finally:
        release.set()
    check_run(heard)
    assert ("interrupted" if abandon else "checked cancelled=True") in agent.messages[-1].text


async def test_a_reader_that_stops_reading_holds_the_run_back_but_not_its_close():
    agent = Agent(ScriptedModel("word " * 5000))
    heard = record(agent)
    async with agent.stream("go") as events:
        await anyio.wait_all_tasks_blocked()
        assert len(heard) < 1100
        events.cancel_scope.deadline = anyio.current_time()
        while agent.busy:
            await anyio.sleep(0.001)
    check_run(heard)
    assert agent.messages[-1].stop_reason == "aborted"
    assert [event async for event in events] == heard


async def test_a_tool_that_reports_to_a_stalled_reader_still_times_out():
    timed_out = anyio.Event()

    @tool(timeout=0.3)
    async def chatty(context: ToolContext):
        try:
            while True:
                await context.progress("more")
        finally:
            timed_out.set()

    agent = Agent(ScriptedModel(call("chatty"), "ok"), tools=[chatty])
    heard = record(agent)
    async with agent.stream("go"):
        await timed_out.wait()
        assert len(heard) < 1100
        await agent.wait_for_idle()
    assert agent.end_reason == "done"


async def test_a_listener_that_is_saving_is_not_cut_off_and_one_that_is_stuck_is(caplog):
    saved = []

    async def save(event):
        if event.type == "message_end":
            scope.cancel()
            await anyio.sleep(0.01)
            saved.append(event.message)

    agent = Agent(ScriptedModel("never"), grace=0.5)
    agent.subscribe(lambda event: anyio.sleep_forever() if scope.cancel_called else None)
    agent.subscribe(save)
    events = record(agent)
    with anyio.CancelScope() as scope:
        await agent.prompt("go")
    check_run(events)
    assert (scope.cancelled_caught, saved, len(saved)) == (True, agent.messages, 2)
    assert caplog.text.count("grace") == 1


async def test_a_backlog_of_updates_does_not_use_up_the_grace_for_closing_events():
    saved = []

    async def slow(event):
        await anyio.sleep(0.005)
        saved.append(event.type)

    agent = Agent(ScriptedModel("word " * 900), grace=0.5)
    agent.subscribe(slow)
    async with agent.stream("go") as events:
        while (await events.receive()).type != "message_update":
            pass
    assert saved[-3:] == ["message_end", "turn_end", "agent_end"]


async def test_a_listener_that_raises_aborts_the_run_and_the_others_get_their_closing_events():
    agent = Agent(ScriptedModel(call("hang"), "fine"), tools=[hang])
    on(agent, "tool_execution_start", lambda: 1 / 0)
    events = record(agent)
    with pytest.raises(ZeroDivisionError):
        await agent.prompt("go")
    check_run(events)
    assert texts(await agent.prompt()) == ["fine"]


async def test_a_tool_that_exits_the_program_closes_the_run_first():
    @tool
    async def leave():
        raise SystemExit(3)

    agent = Agent(ScriptedModel([call("leave"), call("hang")]), tools=[leave, hang])
    events = record(agent)
    with pytest.raises(SystemExit):
        await agent.prompt("go")
    check_run(events)


async def test_a_stream_can_be_aborted_from_a_thread():
    agent = Agent(ScriptedModel(call("hang")), tools=[hang])
    async with agent.stream("go") as events:
        await anyio.to_thread.run_sync(events.abort)
        check_run([event async for event in events])
    assert agent.end_reason == "aborted"


async def test_an_agent_used_as_a_tool_stops_when_its_parent_does():
    child = Agent(ScriptedModel(call("hang")), tools=[hang])

    @tool
    async def delegate(task: str):
        return (await child.prompt(task))[-1].text

    parent = Agent(ScriptedModel(call("delegate", task="dig")), tools=[delegate])
    inner, outer, before = record(child), record(parent), task_ids()
    async with parent.stream("go"):
        await anyio.wait_all_tasks_blocked()
        assert child.pending_tool_calls
    check_run(inner)
    check_run(outer)
    assert (child.end_reason, child.busy, task_ids() - before) == ("aborted", False, set())


@asyncio_only
async def test_a_tool_that_awaits_a_cancelled_future_fails_alone():
    @tool
    async def stray():
        future = asyncio.Future()
        future.cancel()
        await future

    agent = Agent(ScriptedModel([call("stray"), call("echo", text="fine")], "ok"), tools=[stray, echo])
    assert texts(await agent.prompt("go"))[2:] == ["CancelledError", "fine", "ok"]


@pytest.mark.parametrize(
    "reply", [ScriptedReply("Once", hang=True), [call("hang"), call("hang")]], ids=["reply", "tools"]
)
@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_the_end_of_the_event_loop_closes_a_run_that_was_never_left(backend, reply):
    agent = Agent(ScriptedModel(reply), tools=[hang])
    events = record(agent)

    async def main():
        await agent.stream("go").__aenter__()
        await anyio.wait_all_tasks_blocked()

    anyio.run(main, backend=backend)
    check_run(events)
    assert (agent.busy, agent.end_reason) == (False, "aborted")


@pytest.mark.parametrize("body", ["thread", "shield"])
@pytest.mark.parametrize("next_thing", ["async tool", "sync tool", "request", "sub-agent's tool"])
async def test_nothing_starts_after_a_cancellation_while_the_body_is_busy(body, next_thing):
    async def after_the_deadline(reply):
        await anyio.sleep_until(scope.deadline + 0.01)
        late.set()
        return reply

    async def start():
        started.append(True)

    async def delegate():
        await Agent(ScriptedModel(lambda _: after_the_deadline(call("start"))), tools=[tool(start)]).prompt("dig")

    async def wait_for_the_run():
        await late.wait()
        await anyio.sleep(0.05)

    started, late = [], anyio.Event()
    tools = [tool(start), tool(lambda: started.append(True), name="sync"), tool(delegate)]
    first = {"async tool": call("start"), "sync tool": call("sync"), "request": call("unknown")}.get(next_thing)
    model = ScriptedModel((lambda _: after_the_deadline(first)) if first else call("delegate"), "never")
    agent = Agent(model, tools=tools)
    events = record(agent)
    with anyio.move_on_after(0.2) as scope:
        async with agent.stream("go"):
            with anyio.move_on_after(1, shield=body == "shield"):
                if body == "thread":
                    await anyio.to_thread.run_sync(in_thread, wait_for_the_run)
                else:
                    await wait_for_the_run()
    check_run(events)
    assert (started, model.requests[1:], agent.end_reason) == ([], [], "aborted")


def in_thread(wait):
    async def shielded():
        with anyio.move_on_after(1, shield=True):
            await wait()

    anyio.from_thread.run(shielded)


async def test_a_deadline_that_the_caller_moves_does_not_stop_the_run():
    agent = Agent(ScriptedModel(ScriptedReply(call("echo", text="ran"), delay=0.05), "ok"), tools=[echo])
    with anyio.move_on_after(0.04) as scope:
        async with agent.stream("go") as events:
            scope.deadline += 1000
            assert texts(await events.result())[2:] == ["ran", "ok"]


async def test_in_a_task_group_a_cancellation_reaches_the_run_through_a_shield():
    agent = Agent(ScriptedModel(call("echo", text="ran")), tools=[echo])
    async with anyio.create_task_group() as group:
        on(agent, "tool_execution_start", group.cancel_scope.cancel)
        with anyio.CancelScope(shield=True):
            async with agent.stream("go", task_group=group) as events:
                check_run([event async for event in events])
    assert ("not started" in agent.messages[-1].text, agent.end_reason) == (True, "aborted")


async def test_a_sync_tool_that_waits_for_a_thread_is_not_started_after_a_stop():
    started, limiter = [], anyio.to_thread.current_default_thread_limiter()
    agent = Agent(ScriptedModel(call("sync")), tools=[tool(lambda: started.append(True), name="sync")])
    tokens, limiter.total_tokens = limiter.total_tokens, 1
    try:
        async with limiter, agent.stream("go"):
            await anyio.wait_all_tasks_blocked()
    finally:
        limiter.total_tokens = tokens
    assert (started, "not started" in agent.messages[-1].text) == ([], True)
