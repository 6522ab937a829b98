"""However a stream is stopped, and whatever the connection does, over real sockets."""

import asyncio
from contextlib import nullcontext, suppress

import anyio
import attrs
import pytest
from anyio.lowlevel import checkpoint
from hypothesis import given, settings
from hypothesis import strategies as st

from anyio_events import Client, stream
from anyio_events.testing import LoopbackServer, ScriptedModel, ServerResponse, check_protocol, strategies
from tests.properties.support import read_all, steps
from tests.wires.support import APIS

pytestmark = pytest.mark.anyio
fewer = settings(max_examples=settings.default.max_examples // 2)


class Left(Exception):
    pass


async def stop_at(point, start, available, on_asyncio):
    """Stop a stream that never ends by itself as ``point`` says. Returns all its events, and its result."""
    seen = []
    events = start(timeout=point.ticks / 4000 if point.how == "timeout" else None)
    how = "outer_scope" if point.how == "task_cancel" and not on_asyncio else point.how

    async def block():
        with anyio.CancelScope() as outer, pytest.raises(Left) if how == "raise" else nullcontext():
            async with events:
                with suppress(anyio.EndOfStream):
                    while len(seen) < min(point.events, available):
                        seen.append(await events.receive())
                for _ in range(point.ticks):
                    await checkpoint()
                match how:
                    case "leave":
                        return
                    case "raise":
                        raise Left
                    case "abort":
                        events.abort()
                    case "cancel_scope":
                        events.cancel_scope.cancel()
                    case "outer_scope":
                        outer.cancel()
                    case "task_cancel":
                        asyncio.current_task().cancel()
                        # And again, during the clean-up.
                        asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
                async for event in events:
                    seen.append(event)
                await checkpoint()
        assert outer.cancelled_caught == (how == "outer_scope")

    if how == "task_cancel":
        await asyncio.wait([task := asyncio.create_task(block())])
        assert task.cancelled()
    else:
        await block()
    result = events.result_nowait()
    return seen + [event async for event in events], result


def check_stopped(point, events, result, unstopped):
    check_protocol(events, result)
    assert result.stop_reason == "aborted"
    assert (result.failure and result.failure.kind) == ("timeout" if point.how == "timeout" else None)
    assert not result.usage.final
    assert steps(events) == unstopped[: len(events) - 1]
    assert point.how == "timeout" or len(events) > min(point.events, len(unstopped))


def running_tasks():
    return {task.id for task in anyio.get_running_tasks()}


@given(reply=strategies.replies(), point=strategies.abort_points())
async def test_a_scripted_model_is_stopped_anywhere(anyio_backend_name, reply, point):
    model = ScriptedModel(attrs.evolve(reply, failure="truncated"), attrs.evolve(reply, hang=True))
    unstopped, before = steps(await read_all(stream(model, "Hi"))), running_tasks()
    events, result = await stop_at(
        point, lambda **more: stream(model, "Hi", **more), len(unstopped), anyio_backend_name == "asyncio"
    )
    check_stopped(point, events, result, unstopped)
    assert running_tasks() <= before


@pytest.mark.parametrize("api", APIS)
@fewer
@given(reply=strategies.replies(), point=strategies.abort_points(), pooled=st.booleans())
async def test_a_request_is_stopped_anywhere(anyio_backend_name, api, reply, point, pooled):
    before = running_tasks()
    async with LoopbackServer(attrs.evolve(reply, failure="truncated"), attrs.evolve(reply, hang=True)) as server:
        model = server.model(api)
        unstopped = steps(await read_all(stream(model, "Hi", max_retries=0)))
        async with Client() as client:
            start = client.stream if pooled else stream
            events, result = await stop_at(
                point, lambda **more: start(model, "Hi", **more), len(unstopped), anyio_backend_name == "asyncio"
            )
            await server.wait_closed()
    check_stopped(point, events, result, unstopped)
    assert running_tasks() <= before


@pytest.mark.parametrize("api", APIS)
@fewer
@given(reply=strategies.replies(), data=st.data())
async def test_a_connection_fails_anywhere(api, reply, data):
    faulty = data.draw(strategies.faults(reply))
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
