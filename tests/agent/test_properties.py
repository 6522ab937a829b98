"""Generated runs, ended at any point and in any way."""

import asyncio
import importlib
import time

import anyio
import pytest
from anyio.lowlevel import checkpoint
from hypothesis import given, settings
from hypothesis import strategies as st

from anyio_events import Context, ThinkingContent, ToolCall, UserMessage
from anyio_events.agent import Agent, Hooks, ToolContext, ToolError, tool
from anyio_events.testing import ScriptedModel, ScriptedReply
from tests.agent.support import check_run, record, results, task_ids
from tests.wires.support import APIS, plain_model, request_body

pytestmark = pytest.mark.anyio

WIRES = dict(zip(APIS, ["anthropic", "openai_chat", "openai_responses", "google", "bedrock"], strict=True))
KINDS = ["quick", "slow", "failing", "sync", "alone", "unknown", "invalid", "cut"]

turns = st.tuples(
    st.lists(st.sampled_from(KINDS), min_size=1, max_size=4),
    st.sampled_from([{}] * 6 + [{"stop_reason": "length"}, {"failure": "network"}]),
)
# Where something happens: at the nth event, and then after this many passes of the scheduler.
points = st.tuples(st.integers(0, 45), st.integers(0, 4))


class ListenerFault(Exception):
    pass


def make_tools(began, finished):
    async def work(context, steps):
        began.add(context.tool_call_id)
        for _ in range(steps):
            await context.progress("working")
        finished.add(context.tool_call_id)
        return "finished"

    async def quick(context: ToolContext):
        return await work(context, 0)

    async def slow(context: ToolContext):
        return await work(context, 4)

    async def failing(context: ToolContext):
        await work(context, 1)
        raise ToolError("finished")

    def sync(context: ToolContext):
        began.add(context.tool_call_id)
        context.progress_from_thread("working")
        time.sleep(0.001)
        finished.add(context.tool_call_id)
        return "finished"

    return [*map(tool, [quick, slow, failing, sync]), tool(slow, name="alone", sequential=True)]


def make_call(id, kind):
    if kind == "cut":
        return ToolCall(id, "quick", complete=False, raw_arguments='{"a')
    return ToolCall(id, "quick", {"extra": 1}) if kind == "invalid" else ToolCall(id, kind, {})


@pytest.mark.parametrize("ending", ["abort", "scope", "producer scope", "listener", "native"])
@settings(max_examples=settings().max_examples // 2)
@given(
    script=st.lists(turns, min_size=1, max_size=3),
    stop_at=points,
    steer_at=st.sets(st.integers(0, 45), max_size=3),
    limit=st.sampled_from([None, 1, 2]),
    hooked=st.booleans(),
)
async def test_any_run_ended_anywhere(anyio_backend, ending, script, stop_at, steer_at, limit, hooked):
    native = ending == "native" and anyio_backend[0] == "asyncio"  # trio has only scopes, so there it is one
    replies = [
        ScriptedReply(
            [ThinkingContent("Hm"), "On it", *(make_call(f"c{n}_{i}", k) for i, k in enumerate(kinds))], **end
        )
        for n, (kinds, end) in enumerate(script)
    ]
    model = ScriptedModel(*replies, *["All done"] * 4)
    began, finished, steered, handed_back, requests_at_stop = set(), set(), [], [], []
    hooks = Hooks(**{name: lambda *_: checkpoint() for name in ("before_tool", "after_tool", "after_turn") if hooked})
    agent = Agent(model, tools=make_tools(began, finished), max_parallel_tools=limit, hooks=hooks)
    events, due, stream, scope = record(agent), anyio.Event(), agent.stream("go"), anyio.CancelScope()

    async def meddle(event):
        if len(events) - 1 in steer_at:
            steered.append(UserMessage(f"steer {len(events)}"))
            (agent.steer if len(events) % 2 else agent.follow_up)(steered[-1])
        if len(events) > stop_at[0] or event.type == "agent_end":
            due.set()
            if ending == "listener":
                raise ListenerFault
        await checkpoint()

    async def run():
        with scope:
            async with stream:
                async for _ in stream:
                    pass

    agent.subscribe(meddle)
    before = task_ids()
    if ending == "listener":
        with pytest.raises(ListenerFault):
            await run()
    else:
        async with anyio.create_task_group() as group:
            task = asyncio.create_task(run()) if native else group.start_soon(run)
            await due.wait()
            for _ in range(stop_at[1]):
                await checkpoint()
            if native:
                while task.cancel():  # again and again, all through the clean-up
                    await checkpoint()
                assert task.cancelled() or task.exception() is None
            elif ending == "abort":
                queued = agent.abort()
                handed_back += queued.steering + queued.follow_up
                requests_at_stop.append(len(model.requests))
            else:
                (stream.cancel_scope if ending == "producer scope" else scope).cancel()

    check_run(events)
    assert not task_ids() - before
    assert (agent.busy, agent.pending_tool_calls, agent.streaming_message) == (False, (), None)
    assert agent.messages == events[-1].messages == stream.result_nowait()
    assert requests_at_stop in ([], [len(model.requests)])
    for result in results(agent.messages):
        assert result.text.endswith("finished") == (result.tool_call_id in finished)
        assert not ("not started" in result.text and result.tool_call_id in began)
    somewhere = [*agent.messages, *handed_back, *agent.queued.steering, *agent.queued.follow_up]
    assert all(somewhere.count(message) == 1 for message in steered)
    context = Context([*agent.messages, "Go on"], tools=agent.tools)
    for api, folder in WIRES.items():
        rules = importlib.import_module(f"tests.wires.{folder}.rules")
        rules.check_request(await request_body(plain_model(api), context))
