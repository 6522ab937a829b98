"""The examples run, and print what they are meant to."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.asyncio.server import serve

from anyio_events import TransformedModel, complete
from anyio_events.testing import check_wrapper

EXAMPLES = Path(__file__).resolve().parents[1] / "docs" / "examples"


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("trio_app", ["(stop): A whole scripted answer.", "(aborted): The start of a slow one"]),
        ("race", ["hare won: Blue."]),
        ("cache", ["Oslo. (15 tokens)\nOslo. (0 tokens)"]),
        ("redactor", ["The code is [redacted], so keep it safe."]),
        ("websocket_model", ["You said: Hello there (2 connections, 8 tokens)"]),
        ("batch", ["#] 2000", "1500 good, 0 failed, $0.28"]),
        ("own_stream", ["FileNotFoundError after 1 of 2 files"]),
    ],
)
def test_an_example(name, printed, tmp_path):
    command = [sys.executable, "-W", "error", EXAMPLES / f"{name}.py"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert all(text in ran.stdout for text in printed), ran.stdout


def example(name):
    return runpy.run_path(EXAMPLES / f"{name}.py")


Redactor = example("redactor")["Redactor"]


def test_the_cache_and_the_redactor_keep_the_promises():
    cached = example("cache")["Cached"]
    check_wrapper(lambda model: cached(TransformedModel(model, lambda: Redactor("\n\ndata")), {}))


@given(st.lists(st.text("ab ", min_size=1, max_size=4)))
def test_the_redactor_finds_a_secret_wherever_it_is_split(deltas):
    redactor = Redactor("aaba")
    assert "".join(map(redactor.feed, deltas)) + redactor.flush() == "".join(deltas).replace("aaba", "[redacted]")


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])  # as its library needs
async def test_a_silent_websocket_times_out_and_is_closed():
    closed = anyio.Event()

    async def stall(socket):
        await socket.send(json.dumps({"text": socket.request.headers["authorization"]}))
        await socket.wait_closed()
        closed.set()

    async with serve(stall, "127.0.0.1", 0) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        model = example("websocket_model")["SocketModel"]("m", "socket", "acme", url=url)
        message = await complete(model, "Hi", api_key="key", idle_timeout=0.5, max_retries=5)
        with anyio.fail_after(10):
            await closed.wait()
    assert (message.text, message.failure.kind) == ("Bearer key", "timeout")
