"""Many replies and runs, ended in every way at random. Each has one terminal event, and nothing is left over.

The faults come from the server, from a proxy in front of it, and from the reader. Models are wrapped at random, and
runs pause for an approval and resume in another agent.
"""

import asyncio
import contextlib
import gc
import itertools
import os
import random
import sys
from collections import Counter

import anyio
import pytest
from anyio.abc import SocketAttribute

from anyio_events import (
    Client,
    ConfiguredModel,
    Context,
    FallbackModel,
    LimitedModel,
    Sentences,
    ToolCall,
    TransformedModel,
    from_json,
    to_json,
)
from anyio_events.agent import Agent, Approve, Deny, tool
from anyio_events.provider import WrapperModel
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply, ServerResponse
from tests.wires.support import APIS

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="counts /dev/fd")]

TEXT = "One two. Three four! Five six"
WORKERS = 50
RESPONSES = {
    "whole": TEXT,
    "paced": ScriptedReply(TEXT, delay=0.001),
    "long": ScriptedReply(TEXT * 50, delta_size=1),  # more events than the buffer holds
    "reset": ServerResponse(TEXT, fault="reset", after=3),
    "cut": ServerResponse(TEXT, fault="cut", after=3),
    "stall": ServerResponse(TEXT, fault="stall", after=3),
    "429": ServerResponse.error(429, retry_after=0.001),
}
WEIGHTS = [40, 20, 0.5, 10, 10, 5, 10]
CALL = ScriptedReply(["One two. ", ToolCall("call_1", "refund", {"order": "order-7"})])

DOWN = ScriptedModel(ScriptedReply(failure="overloaded"), repeat=True)
WRAPPERS = [
    WrapperModel,
    lambda model: FallbackModel(model, model),
    lambda model: FallbackModel(ConfiguredModel(DOWN, max_retries=0), model),
    lambda model: LimitedModel(model, concurrency=2),
    lambda model: TransformedModel(model, Sentences),
]


def respond(request):
    response = request.headers.get("x-response", "whole")  # A caller's headers are for the first model of a fallback.
    asks_for_a_refund = b"refund" in request.body and b"order-7" not in request.body
    return CALL if asks_for_a_refund and response != "429" else RESPONSES[response]


@contextlib.asynccontextmanager
async def faulty_proxy(upstream, chance, faults):
    """Yields the URL of a proxy that leads only to ``upstream``. Some of its tunnels fail, and it counts how."""

    async def copy(source, sink, limit, scope):
        with contextlib.suppress(anyio.BrokenResourceError):
            async for data in source:
                await sink.send(data[:limit])
                if (limit := limit - len(data)) <= 0:
                    break
        scope.cancel()

    async def serve(near):
        fault = next(in_turn)
        faults[f"proxy: {fault}"] += 1
        with contextlib.suppress(anyio.BrokenResourceError, anyio.EndOfStream, OSError):
            async with near:
                await near.receive()
                if fault == "refuses":
                    await near.send(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
                elif fault == "hangs":
                    await near.receive()
                elif fault != "closes":
                    await near.send(b"HTTP/1.1 200 OK\r\n\r\n")
                    async with await anyio.connect_tcp("127.0.0.1", port) as far, anyio.create_task_group() as group:
                        limit = chance.randrange(1, 4000) if fault == "cuts" else sys.maxsize
                        group.start_soon(copy, far, near, limit, group.cancel_scope)
                        group.start_soon(copy, near, far, sys.maxsize, group.cancel_scope)

    in_turn = itertools.cycle(["none"] * 12 + ["refuses", "cuts", "closes", "cuts", "hangs", "cuts"])
    port = int(upstream.url.rpartition(":")[2])
    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, serve)
        yield f"http://127.0.0.1:{listener.extra(SocketAttribute.local_port)}"
        tasks.cancel_scope.cancel()


def random_settings(chance):
    [response] = chance.choices(list(RESPONSES), WEIGHTS)
    settings = {"headers": {"x-response": response}, "max_retries": 1}
    if chance.random() < 0.15:
        settings["timeout"] = chance.random() / 20
    if response == "stall":
        settings["idle_timeout"] = 0.1
    return settings


async def read_and_maybe_stop(events, chance, native, latest_stop):
    """Returns all the events."""
    stop = chance.choice([None, None, None, "abort", "scope", "leave", "task" if native else "scope"])
    stop_at, slow = chance.randrange(latest_stop), chance.random() < 0.1
    seen = []

    async def read():
        with anyio.CancelScope() as scope:
            async with events:
                async for event in events:
                    seen.append(event)
                    if slow and len(seen) < 5:
                        await anyio.sleep(0.005)
                    if len(seen) == stop_at + 1:
                        if stop == "leave":
                            return
                        {"abort": events.abort, "scope": scope.cancel, "task": lambda: task.cancel()}.get(stop, int)()

    if stop == "task":
        await asyncio.wait([task := asyncio.create_task(read())])
    else:
        await read()
    return seen + [event async for event in events]


async def one_reply(client, model, chance, native):
    events = client.stream(model, "Hi", **random_settings(chance))
    seen = await read_and_maybe_stop(events, chance, native, 8)
    message = events.result_nowait()
    assert [event for event in seen if event.type in ("done", "error")] == seen[-1:]
    assert message.text == "".join(event.delta for event in seen if event.type == "text_delta")
    assert (TEXT * 50).startswith(message.text)
    assert message.stop_reason != "stop" or message.text.endswith(TEXT)
    return message.failure.kind if message.failure else message.stop_reason


async def one_run(client, model, chance, native):
    """A run, and if it pauses, another agent that goes on from its stored history."""
    refunds = []

    @tool(needs_approval=True)
    async def refund(order: str) -> str:
        """Give the money back."""
        refunds.append(order)
        await anyio.sleep(chance.random() / 500)
        return "Refunded."

    async def run(history, prompt):
        agent = Agent(model, tools=[refund], messages=history, client=client, **random_settings(chance))
        types = [event.type for event in await read_and_maybe_stop(agent.stream(prompt), chance, native, 20)]
        assert (types.count("agent_end"), types[-1], agent.busy) == (1, "agent_end", False)
        for span in ("turn", "message", "tool_execution"):
            assert types.count(f"{span}_start") == types.count(f"{span}_end")
        return agent

    agent = await run([], "Hi")
    assert not refunds
    if agent.end_reason != "paused":
        return f"run: {agent.end_reason}"
    [call], approved = agent.awaiting, chance.random() < 0.7
    history = from_json(to_json(Context(agent.messages)), Context).messages
    agent = await run(history, [Approve(call.id) if approved else Deny(call.id, "No.")])
    assert len(refunds) <= approved
    assert agent.end_reason != "done" or len(refunds) == approved
    return f"resumed: {agent.end_reason}"


def held():
    gc.collect()
    return len(anyio.get_running_tasks()), len(os.listdir("/dev/fd")), sys.getallocatedblocks()


@pytest.fixture
def soak(anyio_backend_name, server_tls, client_tls, monkeypatch, caplog):
    caplog.set_level("ERROR", "anyio_events")  # pytest would keep the record of each fallback

    def wrapped(model, chance):
        for wrap in chance.choices(WRAPPERS, k=chance.choice([0, 0, 1, 2, 3])):
            model = wrap(model)
        return model

    async def run(count, seed):
        endings, faults, choosing = Counter(), Counter(), random.Random(seed)

        async def work(chance):
            for _ in range(count // WORKERS):
                one = one_run if chance.random() < 0.25 else one_reply
                ending = await one(client, chance.choice(models), chance, anyio_backend_name == "asyncio")
                endings[ending] += 1
                for recorder in (direct, proxied, DOWN):
                    recorder.requests.clear()

        async with (
            LoopbackServer(respond, repeat=True) as direct,
            LoopbackServer(respond, repeat=True, tls=server_tls) as proxied,
            faulty_proxy(proxied, choosing, faults) as proxy,
        ):
            monkeypatch.setenv("HTTPS_PROXY", proxy)
            models = [wrapped(server.model(api), choosing) for server in (direct, direct, proxied) for api in APIS * 4]
            async with Client(ssl_context=client_tls, connect_timeout=1) as client, anyio.create_task_group() as group:
                for worker in range(WORKERS):
                    group.start_soon(work, random.Random(f"{seed} {worker}"))
            await direct.wait_closed()
            await proxied.wait_closed()
        return endings, faults

    return run


@pytest.mark.parametrize("count", [500, pytest.param(100_000, marks=[pytest.mark.slow, pytest.mark.timeout(3600)])])
async def test_a_soak_leaves_nothing(count, soak):
    await soak(500, "warm-up")
    tasks, sockets, blocks = held()
    endings, faults = await soak(count, "soak")
    after = held()
    print(f"\n{dict(endings + faults)}; tasks, descriptors and memory blocks: {tasks, sockets, blocks} -> {after}")
    assert endings.total() == count
    of_replies = {"stop", "aborted", "timeout", "network", "truncated", "rate_limit"}
    of_runs = {"run: aborted", "run: error", "resumed: done", "resumed: aborted", "resumed: error"}
    assert endings.keys() == of_replies | of_runs
    assert len(faults) == 5
    assert after[0] <= tasks
    assert after[1] <= sockets
    # One stream holds some hundreds of blocks. The slack is for bounded caches that are still filling.
    assert after[2] - blocks < 10_000
