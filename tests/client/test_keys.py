"""A key goes to its own vendor, and nowhere else."""

import html
import json
import logging
from urllib.parse import quote, quote_plus

import anyio
import attrs
import pytest

from anyio_events import get_model, to_json
from anyio_events.testing import LoopbackServer, ServerResponse
from tests.wires.support import decode, exchange, plain_model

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


PASSWORD = "p@ss/w?rd &<é>"


@pytest.mark.parametrize("place", ["http://me:{}@{}/v1", "http://{}@{}", "http://{1}/v1?api-version=1&code={0}"])
@pytest.mark.parametrize("status", [200, 302, 401, 404, 500])
async def test_a_secret_in_the_address_is_removed_in_every_form(client, caplog, place, status):
    caplog.set_level(logging.DEBUG, "anyio_events")
    encoded = quote(PASSWORD, safe="")
    forms = [
        PASSWORD,
        encoded,
        encoded.lower(),
        quote_plus(PASSWORD),
        html.escape(PASSWORD),
        json.dumps(PASSWORD)[1:-1],
    ]

    def echo(request):
        forms.append(request.headers.get("authorization", encoded).removeprefix("Basic "))
        body = json.dumps({"error": {"message": "got " + " or ".join(forms)}}).encode()
        return ServerResponse(body, status, {"location": model.base_url, "retry-after": "0"})

    async with LoopbackServer(echo, repeat=True) as server:
        model = server.model(base_url=place.format(encoded, server.url.removeprefix("http://")))
        message = await client.complete(model, "Hi")
    assert server.requests
    assert not [form for form in forms if form in f"{message.error_message} {model} {caplog.text}"]


@pytest.mark.parametrize("password", ["hunter?two", "1?hunter", "hunter#two", "hunter/two", "a@hunter?two"])
async def test_a_password_that_would_be_misread_is_not_sent_or_shown(password):
    model = plain_model("openai-completions")
    model = attrs.evolve(model, base_url=f"http://127.0.0.1:{password}@127.0.0.1:1/v1")
    events, request = await exchange(model)
    assert request is None
    assert "%3F" in events[-1].error.error_message
    assert "hunter" not in f"{events} {model}"


async def test_a_key_function_does_not_wait_for_other_threads(client):
    limiter = anyio.to_thread.current_default_thread_limiter()
    borrowers = [object() for _ in range(int(limiter.available_tokens))]
    for borrower in borrowers:
        limiter.acquire_on_behalf_of_nowait(borrower)
    try:
        async with LoopbackServer("fine") as server:
            assert (await client.complete(server.model(), "Hi", api_key=lambda: KEY, timeout=10)).text == "fine"
    finally:
        for borrower in borrowers:
            limiter.release_on_behalf_of(borrower)


@pytest.mark.parametrize("key", [f'"{KEY}"', f"'{KEY}'", KEY])
async def test_a_key_in_quotes_is_pointed_out(key):
    message = await decode(plain_model("anthropic-messages"), KEY.encode(), status=401, api_key=key)
    assert ("in quotes" in message.error_message, KEY in message.error_message) == (key != KEY, False)


@pytest.mark.parametrize(
    ("api", "path", "said"),
    [
        ("openai-completions", "", "was /chat/completions; base_url may need /v1"),
        ("openai-completions", "/v1/v1/", "base_url has /v1 twice"),
        ("openai-completions", "/v1/chat/completions", "remove /chat/completions from"),
        ("anthropic-messages", "/v1", "was /v1/v1/messages; remove /v1 from"),
        ("anthropic-messages", "/x/v1/messages", "remove /v1/messages from"),
        ("openai-responses", "/v1", "was /v1/responses; check the model's id, and that this server speaks openai-res"),
        ("openai-responses", "/v1/chat/completions", "base_url may need to end at /v1)"),
        ("openai-responses", "/v1 ", "holds a space"),
    ],
)
async def test_a_wrong_address_is_explained(api, path, said):
    model = attrs.evolve(plain_model(api), base_url="http://127.0.0.1:1" + path)
    assert said in (await decode(model, b"<p>Not found</p>" * 500, status=404)).error_message


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("padding", [0, 50, 100])
async def test_a_key_is_removed_where_a_long_error_is_cut_in_the_middle_of_it(client, status, padding):
    key = "sk-" + "secret0123456789" * 10
    body = ("<p>" + "x" * padding + f" {key}" * 1000).encode()
    async with LoopbackServer(ServerResponse(body, status)) as server:
        message = await client.complete(server.model(), "Hi", api_key=key)
    assert "[redacted]" in message.error_message
    assert key[:16] not in message.error_message
