"""The relay under real servers, with real clients that leave."""

import gc
import logging
import random
import socket
import struct
import sys
from collections import Counter
from contextlib import asynccontextmanager

import anyio
import httpx
import pytest
from fastapi import FastAPI
from starlette.middleware.base import BaseHTTPMiddleware

from anyio_events import Client, stream
from anyio_events.agent import Agent
from anyio_events.asgi import EventStreamResponse, read_reply, wait_for_responses
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply, ServerResponse, encode_reply
from tests.asgi.servers import PATIENCE, eventually, serve

pytestmark = pytest.mark.anyio

CLIENTS = 200


@pytest.fixture
def no_garbage_collection():
    gc.collect()
    gc.disable()
    yield
    gc.enable()
    gc.collect()


async def pass_on(request, call_next):
    return await call_next(request)


def tasks():
    return {task.id: task.name for task in anyio.get_running_tasks()}


class WatchedWrites:
    """Outermost middleware, which knows whose write the server has not yet taken."""

    def __init__(self, app):
        self.app, self.writing, self.written = app, set(), Counter()

    async def __call__(self, scope, receive, send):
        async def watched(message):
            self.writing.add(scope.get("path"))
            await send(message)
            self.writing.remove(scope.get("path"))
            self.written[scope.get("path")] += 1

        await self.app(scope, receive, watched)

    async def stalled(self, path):
        while True:
            before = path in self.writing and self.written[path]
            await anyio.sleep(0.1)
            if before and path in self.writing and self.written[path] == before:
                return


@pytest.mark.usefixtures("no_garbage_collection")
@pytest.mark.parametrize("behind_middleware", [False, True], ids=["plain", "BaseHTTPMiddleware"])
async def test_200_clients_that_leave_at_random_leave_nothing_behind(behind_middleware, caplog):
    # No upstream reply ever ends, so only an abort can close its connection.
    flood = encode_reply("anthropic-messages", ScriptedReply("x" * 300_000, delta_size=4000, hang=True))
    scripts = {
        "silent": ServerResponse(fault="stall", before_headers=True),
        "slow": ScriptedReply("word " * 30, delay=0.005, hang=True),
        "flood": ServerResponse(flood, fault="stall"),
    }
    started, saved, seeded = [anyio.Event() for _ in range(CLIENTS)], [], random.Random(6)
    app = FastAPI()
    watched = WatchedWrites(app)
    if behind_middleware:
        app.add_middleware(BaseHTTPMiddleware, dispatch=pass_on)

    @app.post("/{script}/{number}")
    async def relay(script: str, number: int) -> EventStreamResponse:
        async def save(result):
            await anyio.sleep(0.001)
            saved.append((number, script, result[-1] if number % 2 else result))

        started[number].set()
        model = upstream.model(id=script)
        events = Agent(model, client=client).stream("Hi") if number % 2 else client.stream(model, "Hi")
        return EventStreamResponse(events, on_end=save, grace=PATIENCE, keep_alive=None, send_timeout=None)

    async def visit(number, script, wanted, pause, reset):
        path = f"/{script}/{number}"
        with socket.socket() as raw:  # since asyncio's own would read ahead
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
            raw.connect(("127.0.0.1", port))
            raw.sendall(f"POST {path} HTTP/1.1\r\nhost: test\r\ncontent-length: 0\r\n\r\n".encode())
            await started[number].wait()
            if script == "flood":
                await watched.stalled(path)
            while wanted > 0:
                await anyio.wait_readable(raw)
                wanted -= len(raw.recv(4096))
            await anyio.sleep(pause)

    def answer(request):
        return scripts[request.json["model"]]

    async with LoopbackServer(answer, repeat=True) as upstream, Client() as client, serve(watched) as port:
        async with httpx.AsyncClient(timeout=PATIENCE) as http:
            await http.get(f"http://127.0.0.1:{port}/")
        await anyio.wait_all_tasks_blocked()
        before = tasks()
        async with anyio.create_task_group() as group:
            for number in range(CLIENTS):
                script = seeded.choice(["silent", "slow", "slow", "flood"])
                wanted = seeded.choice([0, 1, seeded.randrange(2000)]) if script == "slow" else 0
                group.start_soon(visit, number, script, wanted, seeded.random() ** 3, seeded.random() < 0.5)
        await eventually(lambda: tasks().keys() <= before.keys())
        assert [name for id, name in tasks().items() if id not in before] == []
        await upstream.wait_closed(timeout=PATIENCE)

    assert sorted(number for number, _, _ in saved) == list(range(CLIENTS))
    assert {message.stop_reason for _, _, message in saved} == {"aborted"}
    stalled = [message for _, script, message in saved if script == "flood"]
    assert len(stalled) > 30
    assert all(message.text for message in stalled)
    assert [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR] == []


async def test_a_server_that_shuts_down_saves_the_reply_and_its_reader_keeps_what_came():
    order = []

    @asynccontextmanager
    async def lifespan(_):
        yield
        await wait_for_responses()
        order.append("shut down")

    app = FastAPI(lifespan=lifespan)

    async def save(message):
        await anyio.sleep(0.05)
        order.append(message.text)

    @app.post("/")
    async def relay() -> EventStreamResponse:
        return EventStreamResponse(stream(ScriptedModel(ScriptedReply("Partial", hang=True)), "Hi"), on_end=save)

    async with httpx.AsyncClient(timeout=PATIENCE) as http:
        async with serve(app, lifespan=True) as port:
            response = await http.send(http.build_request("POST", f"http://127.0.0.1:{port}/"), stream=True)
            await anyio.wait_all_tasks_blocked()
        assert order == ["Partial", "shut down"]
        async with read_reply(response) as events:
            message = await events.result()
        await response.aclose()
    assert message.text == "Partial"
    assert message.stop_reason == "aborted" or message.failure.kind == "network"  # if the server let us say so


async def test_another_process_rebuilds_the_snapshots():
    app = FastAPI()

    @app.post("/")
    async def relay() -> EventStreamResponse:
        return EventStreamResponse(stream(ScriptedModel("One two"), "Hi"))

    script = """
import sys, anyio, httpx
from anyio_events.asgi import read_reply

async def main():
    async with httpx.AsyncClient(timeout=None) as http:
        for _ in range(2):
            async with http.stream("POST", sys.argv[1]) as response, read_reply(response) as events:
                print([event.partial.text async for event in events])

anyio.run(main)
"""
    async with serve(app) as port:
        done = await anyio.run_process([sys.executable, "-W", "error", "-c", script, f"http://127.0.0.1:{port}/"])
    assert done.stdout.decode().splitlines() == [str(["", "", "One", "One two", "One two", "One two"])] * 2
    assert done.stderr == b""
