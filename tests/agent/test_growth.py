"""The work of a run grows with its size, and no faster. Work is counted in lines of Python, and not timed."""

import sys

import anyio
import pytest

from anyio_events import ToolCall
from anyio_events.agent import Agent, Approve, tool
from anyio_events.harness import AgentHarness
from anyio_events.testing import ScriptedModel, ScriptedReply
from tests.agent.support import results, texts

pytestmark = pytest.mark.anyio


async def lines_run_by(work):
    count, tracer = 0, sys.gettrace()

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        await work()
    finally:
        sys.settrace(tracer)
    return count


async def parallel_calls(kind, size, needs_approval):
    """The lines for one reply with ``size`` calls, which finish in reverse order."""
    finished = [anyio.Event() for _ in range(size)]

    @tool(needs_approval=needs_approval)
    async def wait(number: int) -> int:
        if number + 1 < size:
            await finished[number + 1].wait()
        finished[number].set()
        return number

    calls = [ToolCall(str(number), "wait", {"number": number}) for number in range(size)]
    agent = kind(ScriptedModel(ScriptedReply(calls, delta_size=100), "ok"), tools=[wait])

    async def run():
        await agent.prompt("go")
        if needs_approval:
            await agent.prompt([Approve(call.id) for call in agent.awaiting])

    lines = await lines_run_by(run)
    assert texts(results(agent.messages)) == [call.id for call in calls]
    return lines


@pytest.mark.parametrize("size", [500, pytest.param(5000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("kind", "needs_approval"), [(Agent, False), (AgentHarness, True)])
async def test_parallel_calls_cost_linear_work(kind, needs_approval, size):
    few, many = [await parallel_calls(kind, count, needs_approval) for count in (size // 10, size)]
    assert 5 * few < many < 11 * few
