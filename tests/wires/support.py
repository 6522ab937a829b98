"""Runs a wire through the real client, on bytes that are split exactly as a test says."""

import itertools
import json
from pathlib import Path

import httpx
import pytest

from anyio_events import Client, Model

RECORDINGS = Path(__file__).resolve().parents[2].parent / "shared" / "recordings"

APIS = [
    "anthropic-messages",
    "openai-completions",
    "openai-responses",
    "google-generative-ai",
    "bedrock-converse-stream",
]


def plain_model(api, id="test-model", provider="test", **fields):
    return Model(id=id, api=api, provider=provider, base_url="http://127.0.0.1:1", **fields)


def recordings(folder):
    """The recordings of one folder as test parameters, or one skip where they are absent."""
    found = [pytest.param(path, id=path.stem) for path in sorted(RECORDINGS.glob(f"{folder}/*.json"))]
    return found or [pytest.param(None, marks=pytest.mark.skip(reason="../shared/recordings is absent"))]


def load_recording(path):
    """Its description, and its body."""
    body = next(file for suffix in (".sse", ".bin") if (file := path.with_suffix(suffix)).exists())
    return json.loads(path.read_text(encoding="utf-8")), body.read_bytes()


def payloads(body):
    """The JSON objects of a body of server-sent events."""
    return [json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data: {")]


def split(body, cuts):
    edges = [0, *sorted(set(cuts)), len(body)]
    return [piece for start, end in itertools.pairwise(edges) if (piece := body[start:end])]


class _Pieces(httpx.AsyncByteStream):
    def __init__(self, pieces):
        self.pieces = pieces

    async def __aiter__(self):
        for piece in self.pieces:
            yield piece


async def exchange(model, body=b"", context="Hi", *, cuts=(), status=200, headers=None, **settings):
    """Answer a request with ``body``. Returns the events, and the ``httpx.Request`` (None if none was sent)."""
    sent = [None]

    def answer(request):
        sent.append(request)
        return httpx.Response(status, headers=headers, stream=_Pieces(split(body, cuts)))

    settings = {"api_key": "test-key", "max_retries": 0, **settings}
    async with httpx.AsyncClient(transport=httpx.MockTransport(answer)) as http, Client(http_client=http) as client:
        start = client.stream_simple if "reasoning" in settings else client.stream
        async with start(model, context, **settings) as events:
            return [event async for event in events], sent[-1]


async def decode(model, body, **arguments):
    """The message that ``body`` ends in."""
    events, _ = await exchange(model, body, **arguments)
    return events[-1].partial


async def request_body(model, context="Hi", **settings):
    """The JSON that is sent for ``context``."""
    events, request = await exchange(model, b"", context, **settings)
    assert request is not None, events[-1].error.error_message
    return json.loads(request.content)
