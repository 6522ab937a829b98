"""Many streams, ended in every way at random. Each has one terminal event, and nothing is left over."""

import asyncio
import gc
import os
import random
import sys
from collections import Counter

import anyio
import pytest

from anyio_events import Client
from anyio_events.testing import LoopbackServer, ScriptedReply, ServerResponse
from tests.wires.support import APIS

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="counts /dev/fd")]

TEXT = "one two three four five six"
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


async def one_stream(client, model, chance, native):
    [response] = chance.choices(list(RESPONSES), WEIGHTS)
    stop = chance.choice([None, None, "abort", "scope", "leave", "timeout", "task" if native else "scope"])
    stop_at, slow = chance.randrange(8), chance.random() < 0.1
    settings = {"timeout": chance.random() / 20} if stop == "timeout" else {}
    if response == "stall":
        settings["idle_timeout"] = 0.1
    events = client.stream(model, "Hi", headers={"x-response": response}, max_retries=1, **settings)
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

    message = events.result_nowait()
    seen += [event async for event in events]
    assert [event for event in seen if event.type in ("done", "error")] == seen[-1:]
    assert message.text == "".join(event.delta for event in seen if event.type == "text_delta")
    assert (TEXT * 50).startswith(message.text)
    assert message.stop_reason != "stop" or message.text.endswith(TEXT)
    return message.failure.kind if message.failure else message.stop_reason


def held():
    gc.collect()
    return len(anyio.get_running_tasks()), len(os.listdir("/dev/fd")), sys.getallocatedblocks()


async def run_streams(count, seed, native):
    endings = Counter()
    async with LoopbackServer(lambda request: RESPONSES[request.headers["x-response"]], repeat=True) as server:
        models = [server.model(api) for api in APIS]

        async def work(chance):
            for _ in range(count // WORKERS):
                ending = await one_stream(client, chance.choice(models), chance, native)
                endings[ending] += 1
                server.requests.clear()

        async with Client() as client, anyio.create_task_group() as group:
            for worker in range(WORKERS):
                group.start_soon(work, random.Random(f"{seed} {worker}"))
        await server.wait_closed()
    return endings


@pytest.mark.parametrize("count", [500, pytest.param(100_000, marks=[pytest.mark.slow, pytest.mark.timeout(1800)])])
async def test_a_soak_leaves_nothing(count, anyio_backend_name):
    native = anyio_backend_name == "asyncio"
    await run_streams(500, "warm-up", native)
    tasks, sockets, blocks = held()
    endings = await run_streams(count, "soak", native)
    after = held()
    print(f"\n{dict(endings)}; tasks, descriptors and memory blocks: {tasks, sockets, blocks} -> {after}")
    assert endings.total() == count
    assert endings.keys() == {"stop", "aborted", "timeout", "network", "truncated", "rate_limit"}
    assert after[0] <= tasks
    assert after[1] <= sockets
    # One stream holds some hundreds of blocks. The slack is for bounded caches that are still filling.
    assert after[2] - blocks < 5000
