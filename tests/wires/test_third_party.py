"""The manual's provider, installed as a package of its own, is found by name and streams."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

import anyio_events
import anyio_events.provider
from anyio_events.testing import LoopbackServer, ServerResponse

EXAMPLE = Path(__file__).resolve().parents[2] / "docs" / "examples" / "provider"

PROGRAM = """
import json, sys, anyio
from anyio_events import get_model, stream
from anyio_events.provider import list_vendors

async def main():
    model = get_model("acme/anvil", base_url=sys.argv[1])
    history = ["Hi"]
    for _ in range(2):
        async with stream(model, history) as events:
            types = [event.type async for event in events]
        reply = await events.result()
        history += [reply, "More"]
        cost = reply.usage.cost and reply.usage.cost.total
        print(json.dumps([types, reply.text, reply.failure.kind if reply.failure else reply.stop_reason, cost]))
    assert "acme" in [vendor.name for vendor in list_vendors()]

anyio.run(main, backend=sys.argv[2])
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check", "--no-cache-dir"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", target, EXAMPLE], check=True)
    return target


@pytest.mark.anyio
async def test_an_installed_provider_streams_and_is_told_when_a_reply_is_cut(installed, anyio_backend_name):
    cut = b'data: {"text": "Hel"}\n\n'
    whole = cut + b'data: {"text": "lo", "stop": "end", "tokens_in": 1000000, "tokens_out": 500000}\n\n'
    env = {**os.environ, "PYTHONPATH": str(installed), "ACME_API_KEY": "acme-key"}
    async with LoopbackServer(ServerResponse(whole), ServerResponse(cut)) as server:
        command = [sys.executable, "-W", "error", "-c", PROGRAM, server.url, anyio_backend_name]
        ran = await anyio.run_process(command, env=env, cwd=installed, check=False)

    assert (ran.returncode, ran.stderr) == (0, b"")
    assert [json.loads(line) for line in ran.stdout.splitlines()] == [
        [["start", "text_start", "text_delta", "text_delta", "text_end", "done"], "Hello", "stop", 3.0],
        [["start", "text_start", "text_delta", "error"], "Hel", "truncated", None],
    ]
    last = server.requests[-1]
    assert (last.path, last.headers["authorization"]) == ("/generate", "Bearer acme-key")
    said = [(message["from"], message["text"]) for message in last.json["messages"]]
    assert said == [("user", "Hi"), ("model", "Hello"), ("user", "More")]


def test_the_example_uses_only_public_names():
    public = {module.__name__: module.__all__ for module in (anyio_events, anyio_events.provider)}
    tree = ast.parse((EXAMPLE / "acme_provider.py").read_text(encoding="utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    assert {node.module for node in imports} == public.keys()
    assert all(alias.name in public[node.module] for node in imports for alias in node.names)
