"""Generated runs that pause, are saved and resumed, and are stopped anywhere."""

import asyncio
import itertools
import threading
from collections import Counter
from contextlib import suppress

import anyio
import pytest
from anyio.lowlevel import checkpoint
from hypothesis import given, settings
from hypothesis import strategies as st

from anyio_events import Message, ToolCall, Usage, from_json, to_json
from anyio_events.agent import Agent, AgentEvent, Answer, Approve, Deny, ToolContext, ToolError, external_tool, tool
from anyio_events.harness import AgentHarness, SettledEvent
from anyio_events.testing import ScriptedModel, ScriptedReply
from tests.agent.support import check_run, results, task_ids

pytestmark = pytest.mark.anyio

KINDS = ["plain", "failing", "alone", "guarded", "guarded", "guarded_alone", "denied", "outside", "invalid"]
scripts = st.lists(st.lists(st.sampled_from(KINDS), min_size=1, max_size=4), min_size=1, max_size=3)


class World:
    """A model that answers by the history alone, and tools that log when they start."""

    def __init__(self, script):
        self.log = []
        self.model = ScriptedModel(self.reply, repeat=True)
        self.turns = [
            [
                ToolCall(f"c{n}_{i}", *(("guarded", {"x": 1}) if k == "invalid" else (k, {})))
                for i, k in enumerate(kinds)
            ]
            for n, kinds in enumerate(script)
        ]

        async def work(context: ToolContext):
            self.log.append(context.tool_call_id)
            await context.progress("working")
            return f"did {context.tool_call_id}"

        async def failing(context: ToolContext):
            raise ToolError(await work(context))

        self.tools = [
            tool(failing),
            tool(work, name="plain"),
            tool(work, name="alone", sequential=True),
            tool(work, name="guarded", needs_approval=True),
            tool(work, name="denied", needs_approval=lambda: True),
            tool(work, name="guarded_alone", needs_approval=True, sequential=True),
            external_tool("outside", "", {"type": "object"}),
        ]

    def reply(self, request):
        self.log.append("request")
        done = sum(each.role == "assistant" and each.stop_reason == "toolUse" for each in request.context.messages)
        calls = self.turns[done] if done < len(self.turns) else "All done"
        return ScriptedReply(calls, usage=Usage(10, 1))

    def ran(self):
        return Counter(each for each in self.log if each != "request")


def decide(call):
    return {"denied": Deny(call.id, "No"), "outside": Answer(call.id, "answered")}.get(call.name, Approve(call.id))


async def from_fork(world, fork):
    """A fork is read from the stored lines, and one in memory can still be written after its block."""
    async with fork as session:
        return AgentHarness(world.model, session=session, tools=world.tools)


async def reloaded(world, agent):
    """An agent that has only what ``agent`` stored."""
    if isinstance(agent, AgentHarness):
        return await from_fork(world, agent.session.fork())
    return Agent(world.model, tools=world.tools, messages=from_json(to_json(agent.messages), list[Message]))


def as_sent(world, agent):
    """The history, with each reply's results in the order of its calls, as a model gets them."""
    order = {call.id: place for place, call in enumerate(itertools.chain(*world.turns))}
    others = [each for each in agent.messages if each.role != "toolResult"]
    return others, sorted(results(agent.messages), key=lambda result: order[result.tool_call_id])


@pytest.mark.parametrize("kind", [Agent, AgentHarness])
@settings(max_examples=settings().max_examples // 2)
@given(script=scripts, stop_between_turns=st.booleans(), choices=st.randoms(use_true_random=False))
async def test_a_run_that_is_saved_and_resumed_anywhere_ends_as_one_that_was_not(
    anyio_backend, kind, script, stop_between_turns, choices
):
    straight = World(script)
    expected = kind(straight.model, tools=straight.tools)
    await expected.prompt("go")
    while expected.awaiting:
        await expected.prompt(list(map(decide, expected.awaiting)))

    world = World(script)
    agent, prompt, approved = kind(world.model, tools=world.tools), "go", set()
    for _ in range(30):
        if stop_between_turns:
            agent.subscribe(lambda event, agent=agent: event.type == "turn_end" and agent.stop_after_turn())
        await agent.prompt(prompt)
        if agent.end_reason == "done":
            break
        before, agent = agent, await reloaded(world, agent)
        # A saved list forgets the approval of a call that still waits behind another, and asks again.
        awaiting = agent.awaiting
        assert [call for call in awaiting if kind is AgentHarness or call.id not in approved] == before.awaiting
        assert agent.usage == before.usage
        some = choices.sample(awaiting, choices.randint(1, len(awaiting))) if awaiting else []
        prompt = list(map(decide, some))
        approved.update(each.call_id for each in prompt)

    assert as_sent(world, agent) == as_sent(straight, expected)
    assert (agent.end_reason, world.ran(), agent.usage) == ("done", straight.ran(), expected.usage)
    assert set(world.ran().values()) <= {1}
    calls = {call.id: call for turn in world.turns for call in turn}
    assert all(id in approved for id in world.ran() if calls[id].name.startswith("guarded"))
    # A sequential call starts after all before it, and before all after it.
    started = [each for each in world.log if each != "request"]
    for place, id in enumerate(started):
        if calls[id].name.endswith("alone"):
            assert set(started[:place]) == {each for each in started if each < id}


@pytest.mark.parametrize("stop", ["abort", "scope", "busy caller", "native", "crash"])
@settings(max_examples=settings().max_examples // 2)
@given(script=scripts, stop_at=st.sets(st.integers(0, 90), min_size=1, max_size=4), passes=st.integers(0, 3))
async def test_under_any_stop_nothing_starts_afterwards_and_no_call_runs_twice(
    anyio_backend, stop, script, stop_at, passes
):
    # On asyncio, a scope's cancellation can't be seen from outside a busy task, but Task.cancel() can.
    by_task = stop in ("native", "busy caller") and anyio_backend[0] == "asyncio"

    async def run_once(harness, prompt):
        async def listen(event):
            events.append(event)
            if next(count) in stop_at and not log_at_stop:
                for _ in range(passes):
                    await checkpoint()
                log_at_stop.append(list(world.log))
                stopped.set()
                if stop == "crash":  # This is what a killed process would leave.
                    forks.append(harness.session.fork())
                harness.abort() if stop in ("abort", "crash") else task.cancel() if by_task else scope.cancel()

        async def run():
            with scope:
                async with harness.stream(prompt) as stream:
                    while stop == "busy caller" and not release.is_set():
                        with suppress(asyncio.CancelledError):
                            await anyio.to_thread.run_sync(release.wait)
                    if not (by_task and task.cancelling()):
                        await stream.result()

        async def release_later():
            await stopped.wait()
            for _ in range(50):
                await checkpoint()
            release.set()

        events, forks, log_at_stop = [], [], []
        scope, stopped, release = anyio.CancelScope(), anyio.Event(), threading.Event()
        harness.subscribe(listen)
        harness.on(SettledEvent, lambda _: release.set())
        async with anyio.create_task_group() as group:
            group.start_soon(release_later)
            await (asyncio.wait([task := asyncio.create_task(run())]) if by_task else run())
            group.cancel_scope.cancel()
        check_run([event for event in events if isinstance(event, AgentEvent)])
        assert log_at_stop in ([], [world.log])
        return await from_fork(world, forks[0] if forks else harness.session.fork())

    world, count, before = World(script), itertools.count(), task_ids()
    harness, approved = AgentHarness(world.model, tools=world.tools), set()
    while not (harness.messages and harness.messages[-1].text == "All done"):
        decisions = list(map(decide, harness.awaiting))
        approved.update(each.call_id for each in decisions if isinstance(each, Approve))
        harness = await run_once(harness, decisions if harness.messages else "go")
        assert not {call.id for call in harness.awaiting} & world.ran().keys()

    assert not task_ids() - before
    assert set(world.ran().values()) <= {1}
    names = {call.id: call.name for turn in world.turns for call in turn}
    assert all(id in approved for id in world.ran() if names[id] in ("guarded", "guarded_alone", "denied"))
    for result in results(harness.messages):
        assert not ("not started" in result.text and result.tool_call_id in world.ran())
