"""A key goes to its own vendor, and nowhere else."""

import logging

import pytest

from anyio_events import get_model, to_json
from anyio_events.testing import LoopbackServer, ServerResponse

pytestmark = pytest.mark.anyio

KEY = "sk-very-secret-123"


async def test_a_missing_key_is_an_error_event_that_names_the_variable(client):
    async with LoopbackServer() as server:
        message = await client.complete(get_model("anthropic/claude-sonnet-4-6", base_url=server.url), "Hi")
    assert (message.failure.kind, server.requests) == ("auth", [])
    assert "ANTHROPIC_API_KEY" in message.error_message


async def test_a_key_from_the_environment_goes_only_to_its_vendor(client, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY + "\r\n")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    async with LoopbackServer("fine", repeat=True) as server:
        await client.complete(get_model("anthropic/any", base_url=server.url), "Hi")
        await client.complete(server.model("anthropic-messages"), "Hi")
        await client.complete(server.model("openai-completions", provider="ollama"), "Hi")
    assert [KEY in str(request.headers) for request in server.requests] == [True, False, False]


async def test_a_key_never_follows_a_redirect(client):
    async with LoopbackServer("stolen") as other:
        async with LoopbackServer(ServerResponse(b"", 307, {"location": other.url})) as server:
            message = await client.complete(server.model(), "Hi", api_key=KEY)
    assert (message.failure.status, other.connections) == (307, 0)


@pytest.mark.parametrize(
    "settings", [{"api_key": KEY}, {"headers": {"X-Gateway-Token": KEY}}, {"api_key": KEY + "\nx"}]
)
@pytest.mark.parametrize("status", [200, 401])
async def test_a_key_is_in_no_repr_error_or_log(client, caplog, settings, status):
    caplog.set_level(logging.DEBUG)
    echo = ServerResponse(b'{"error": {"message": "Incorrect API key provided: %b"}}' % KEY.encode(), status)
    async with LoopbackServer(echo) as server, client.stream(server.model(), "Hi", **settings) as events:
        seen = [event async for event in events]
    assert seen[-1].type == "error"
    assert KEY not in f"{seen} {events} {vars(events)} {client} {to_json(events.partial)} {caplog.text}"


def test_credentials_in_an_address_are_not_in_the_models_repr():
    assert KEY not in repr(get_model("vllm/m", base_url=f"https://me:{KEY}@example.com/v1?key={KEY}"))


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_function_gives_a_fresh_key_for_each_attempt(client, is_async):
    keys = ["second", "first"]

    async def fetch():
        return keys.pop()

    async with LoopbackServer(ServerResponse.error(503, retry_after=0), "fine") as server:
        model = server.model("openai-completions")
        await client.complete(model, "Hi", api_key=fetch if is_async else keys.pop)
        assert [request.headers["authorization"] for request in server.requests] == ["Bearer first", "Bearer second"]
        assert (await client.complete(model, "Hi", api_key=fetch if is_async else keys.pop)).failure.kind == "auth"
