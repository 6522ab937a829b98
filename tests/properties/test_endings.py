"""However a stream is stopped, and whatever the connection does, over real sockets."""

import anyio
import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anyio_events import Client, stream
from anyio_events.testing import LoopbackServer, ScriptedModel, ServerResponse, strategies
from tests.properties.support import read_all, steps
from tests.wires.support import APIS

pytestmark = pytest.mark.anyio
fewer = settings(max_examples=settings.default.max_examples // 2)


async def check_stopped(point, start, model, unstopped):
    """Stop a reply that gives the steps ``unstopped`` and then hangs."""
    point = attrs.evolve(point, events=min(point.events, len(unstopped)))
    events = await point.stop(start, model, "Hi")
    result = events[-1].partial
    assert result.stop_reason == "aborted"
    assert (result.failure and result.failure.kind) == ("timeout" if point.how == "timeout" else None)
    assert not result.usage.final
    assert steps(events) == unstopped[: len(events) - 1]
    assert point.how == "timeout" or len(events) > point.events


def running_tasks():
    return {task.id for task in anyio.get_running_tasks()}


@given(reply=strategies.replies(), point=strategies.abort_points())
async def test_a_scripted_model_is_stopped_anywhere(reply, point):
    model = ScriptedModel(attrs.evolve(reply, failure="truncated"), attrs.evolve(reply, hang=True))
    unstopped, before = steps(await read_all(stream(model, "Hi"))), running_tasks()
    await check_stopped(point, stream, model, unstopped)
    assert running_tasks() <= before


@pytest.mark.parametrize("api", APIS)
@fewer
@given(reply=strategies.replies(), point=strategies.abort_points(), pooled=st.booleans())
async def test_a_request_is_stopped_anywhere(api, reply, point, pooled):
    before = running_tasks()
    async with LoopbackServer(attrs.evolve(reply, failure="truncated"), attrs.evolve(reply, hang=True)) as server:
        model = server.model(api)
        unstopped = steps(await read_all(stream(model, "Hi", max_retries=0)))
        async with Client() as client:
            with anyio.fail_after(30):  # The server hangs, so a delta that is held back would be awaited for good.
                await check_stopped(point, client.stream if pooled else stream, model, unstopped)
            await server.wait_closed()
    assert running_tasks() <= before


@pytest.mark.parametrize("api", APIS)
@fewer
@given(faulty=strategies.replies().flatmap(strategies.faults))
async def test_a_connection_fails_anywhere(api, faulty):
    reply = faulty.body
    async with LoopbackServer(reply, faulty) as server:
        whole = await read_all(stream(server.model(api), "Hi"))
        idle_timeout = 0.01 if faulty.fault == "stall" else None
        events = await read_all(stream(server.model(api), "Hi", max_retries=0, idle_timeout=idle_timeout))
        await server.wait_closed()
    message = events[-1].partial
    if events[-1].type == "done":
        assert steps(events) == steps(whole)
    else:
        assert steps(events) == steps(whole)[: len(events) - 1]
        kinds = {"cut": ("truncated", "network"), "stall": ("timeout",)}.get(faulty.fault, ("network",))
        assert message.failure.kind in kinds
        assert message.failure.retryable


@pytest.mark.parametrize("api", APIS)
@settings(max_examples=settings.default.max_examples // 6)
@given(reply=strategies.replies(), statuses=st.lists(st.sampled_from([408, 429, 500, 503]), max_size=2))
async def test_retries_leave_no_trace_in_the_events(api, reply, statuses):
    refusals = [ServerResponse.error(status, retry_after=0) for status in statuses]
    async with LoopbackServer(reply, *refusals, reply) as server:
        first, retried = [await read_all(stream(server.model(api), "Hi")) for _ in range(2)]
    assert (steps(retried), retried[-1]) == (steps(first), first[-1])
