"""Retries, replies that aren't streams, limits, hooks and backpressure."""

import logging
from contextlib import contextmanager, nullcontext

import anyio
import httpx
import pytest
import trio.testing

from anyio_events import Client, Model, ReplyError, Usage, get_model
from anyio_events.client import _reading
from anyio_events.http import Http
from anyio_events.provider import WrapperModel
from anyio_events.testing import LoopbackServer, ScriptedReply, ServerResponse, check_protocol, encode_reply
from tests.core.support import read_all
from tests.wires.support import APIS, decode, plain_model

pytestmark = pytest.mark.anyio

ANTHROPIC = plain_model("anthropic-messages")


@pytest.fixture
def waits(monkeypatch):
    """The waits between attempts, which take no time."""
    asked = []
    sleep = anyio.sleep
    monkeypatch.setattr(anyio, "sleep", lambda seconds: asked.append(seconds) or sleep(0))
    return asked


@pytest.mark.parametrize("api", APIS)
async def test_transient_failures_before_content_are_retried_with_one_start(client, waits, api):
    script = [
        ServerResponse.error(429, retry_after=7),
        ServerResponse(fault="reset", before_headers=True, headers={"connection": "close"}),
        ScriptedReply(failure="overloaded", usage=Usage(cache_read=99)),
        "at last",
    ]
    script[0].headers["connection"] = "close"
    async with LoopbackServer(*script) as server, client.stream(server.model(api), "Hi", max_retries=3) as events:
        seen = await read_all(events)
    check_protocol(seen)
    assert (seen[-1].message.text, seen[-1].message.usage.cache_read) == ("at last", 0)
    assert waits[0] == 7
    assert 0.75 <= waits[1] <= 1 < 1.5 <= waits[2] <= 2


@pytest.mark.parametrize(
    ("response", "requests", "kind"),
    [
        (ServerResponse.error(500), 3, "server"),
        (ServerResponse.error(400), 1, "invalid_request"),
        (ServerResponse.error(429, retry_after=3600), 1, "rate_limit"),
        (ServerResponse(b'{"error": {"code": "insufficient_quota"}}', 429), 1, "quota"),
        (ServerResponse(b'{"error": {"mess', 401, fault="close"), 1, "auth"),
        (ScriptedReply("some", failure="overloaded"), 1, "overloaded"),
    ],
)
async def test_what_is_not_retried_is_reported(client, waits, response, requests, kind):
    async with LoopbackServer(response, repeat=True) as server:
        message = await client.complete(server.model(), "Hi")
    assert (len(server.requests), len(waits), message.failure.kind) == (requests, requests - 1, kind)


async def test_a_failure_to_connect_still_starts_and_ends(client):
    async with LoopbackServer() as server:
        model = server.model()
    async with client.stream(model, "Hi", max_retries=0) as events:
        assert [event.type async for event in events] == ["start", "error"]
    assert events.partial.failure.kind == "network"


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("body", "content_type", "kind", "shown"),
    [
        (b"<html>\n\n<h1>Please sign in to the proxy</h1>", "text/html", "protocol", "sign in to the proxy"),
        (b"Service is starting, come back soon", "text/plain", "protocol", "come back"),
        (b'{"error": {"message": "Slow down", "code": 429}}', "application/json", "rate_limit", "Slow down"),
        (b'{"id": "a reply that was not streamed"}', "application/json", "protocol", "not streamed"),
        (b"", "text/event-stream", "truncated", "ended"),
    ],
)
async def test_a_200_that_is_no_stream_shows_what_came(api, body, content_type, kind, shown):
    for cuts in ((), range(len(body))):
        message = await decode(plain_model(api), body, cuts=cuts, headers={"content-type": content_type})
        assert message.failure.kind == kind
        assert shown in message.error_message


@pytest.mark.parametrize(
    ("tail", "kind"),
    [
        (b"data: {oops\n\n", "protocol"),
        (b"data: " + b"[" * 100_000 + b"\n\n", "protocol"),
        (b"error: no\n\n", "server"),
    ],
    ids=["bad", "deep", "field"],
)
async def test_what_came_before_a_bad_payload_in_the_same_read_is_kept(tail, kind):
    body = b"".join(encode_reply("openai-completions", ScriptedReply("kept", hang=True))) + tail
    message = await decode(plain_model("openai-completions"), body)
    assert (message.text, message.failure.kind) == ("kept", kind)


async def test_a_reply_past_the_limit_is_refused(monkeypatch):
    body = b"".join(encode_reply("anthropic-messages", "word " * 100))
    monkeypatch.setattr(_reading, "MAX_REPLY_BYTES", len(body) // 2)
    message = await decode(ANTHROPIC, body, cuts=range(0, len(body), 500))
    assert "larger than the limit" in message.error_message
    assert message.text.startswith("word")


async def test_hooks_headers_and_extra_body(client):
    statuses = []

    async def on_payload(payload):
        return {**payload, "seen": payload["metadata"]}

    async with LoopbackServer(ServerResponse.error(503, retry_after=0), "fine") as server:
        await client.complete(
            server.model("openai-completions"),
            "Hi",
            headers={"X-Trace": "1", "User-Agent": None},
            extra_body={"metadata": {"a": 1}, "stream_options": {"more": True}},
            on_payload=on_payload,
            on_response=lambda response: statuses.append(response.status),
        )
    request = server.requests[1]
    assert statuses == [503, 200]
    assert (request.json["seen"], request.json["stream_options"]) == ({"a": 1}, {"include_usage": True, "more": True})
    assert request.headers["x-trace"] == "1"
    assert "anyio-events" not in request.headers.get("user-agent", "")


@pytest.mark.parametrize("hook", ["on_payload", "on_response"])
async def test_a_bug_in_a_hook_is_an_internal_failure(client, hook):
    # A reply that had arrived whole could rightly leave its connection in the pool.
    async with LoopbackServer(ScriptedReply("fine", hang=True)) as server:
        message = await client.complete(server.model(), "Hi", **{hook: lambda _: 1 / 0})
        assert (message.failure.kind, "ZeroDivisionError" in message.error_message) == ("internal", True)
        await server.wait_closed()


async def test_a_slow_reader_slows_the_socket_and_does_not_trip_the_idle_timeout():
    body = b"".join(encode_reply("anthropic-messages", ScriptedReply("x" * 20_000, delta_size=1)))
    async with LoopbackServer(ServerResponse(body)) as server, Client() as client:
        async with client.stream(server.model(), "Hi", idle_timeout=0.3) as events:
            while not events.full:
                await anyio.lowlevel.checkpoint()
            with anyio.move_on_after(0.4):
                await anyio.sleep_forever()
            assert len(events.partial.text) < 2500
            assert (await events.result()).text == "x" * 20_000


def test_pings_for_an_hour_are_not_idle_but_ten_silent_minutes_are():
    class Pings(httpx.AsyncByteStream):
        async def __aiter__(self):
            for _ in range(60):
                await anyio.sleep(60)
                yield b": ping\n\n"
            await anyio.sleep_forever()

    async def main():
        transport = httpx.MockTransport(lambda _: httpx.Response(200, stream=Pings()))
        async with httpx.AsyncClient(transport=transport) as http, Client(http_client=http) as client:
            started = anyio.current_time()
            message = await client.complete(ANTHROPIC, "Hi", max_retries=0)
            return message.failure.kind, anyio.current_time() - started

    kind, seconds = trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
    assert kind == "timeout"
    assert 4200 <= seconds <= 4201.01


@pytest.mark.parametrize(
    ("model", "context", "settings", "error", "fix"),
    [
        ("nobody/model", "Hi", {}, ValueError, "anthropic"),
        ("claude", "Hi", {}, ValueError, "vendor/id"),
        (7, "Hi", {}, TypeError, "Model"),
        (Model("m", "smoke-signals", "p", "http://127.0.0.1"), "Hi", {}, ValueError, "openai-completions"),
        (Model("m", "openai-completions", "p"), "Hi", {}, ValueError, "base_url"),
        (ANTHROPIC, {"role": "user"}, {}, TypeError, "Context"),
        (ANTHROPIC, "Hi", {"max_token": 1}, TypeError, "max_tokens"),
        (ANTHROPIC, "Hi", {"max_tokens": "1"}, TypeError, "whole number"),
        (ANTHROPIC, "Hi", {"max_retries": -1}, ValueError, "0 or more"),
        (ANTHROPIC, "Hi", {"reasoning": "low"}, TypeError, "stream_simple"),
        (ANTHROPIC, "Hi", {"options": {}}, TypeError, "AnthropicOptions"),
        (ANTHROPIC, "Hi", {"tool_choice": "absent"}, ValueError, "tool of the context"),
        (ANTHROPIC, "Hi", {"output_type": {"type": "thing"}}, TypeError, "JSON Schema"),
    ],
)
def test_mistakes_raise_at_once_and_name_the_fix(model, context, settings, error, fix):
    with pytest.raises(error, match=fix):
        Client().stream(model, context, **settings)


def test_an_address_needs_its_scheme():
    with pytest.raises(ValueError, match="http://"):
        Model("m", "openai-completions", "p", "127.0.0.1:80")


async def test_iterating_without_entering_names_the_fix():
    with pytest.raises(RuntimeError, match="async with"):
        await read_all(Client().stream(ANTHROPIC, "Hi"))


@pytest.mark.parametrize(("fault", "kind"), [(None, "context_overflow"), ("close", "invalid_request")])
async def test_a_body_that_was_lost_is_not_a_silent_overflow(client, fault, kind):
    async with LoopbackServer(ServerResponse(b"", 400, fault=fault)) as server:
        message = await client.complete(get_model("cerebras/m", base_url=server.url), "Hi", api_key="key")
    assert message.failure.kind == kind


async def test_retries_are_logged_and_the_reply_has_its_own_request_id(client, caplog):
    caplog.set_level(logging.INFO, "anyio_events")
    busy = ServerResponse(b"busy", 503, {"retry-after": "0", "request-id": "first"})
    async with LoopbackServer(busy, ServerResponse("fine", headers={"request-id": "second"})) as server:
        message = await client.complete(server.model(), "Hi")
    assert (message.text, message.request_id) == ("fine", "second")
    [record] = [record for record in caplog.records if record.name == "anyio_events"]
    assert record.message == "loopback/scripted failed (overloaded: 'HTTP 503: busy'); retry 1 of 2 in 0.0 seconds"


def test_an_upload_that_goes_on_is_not_idle(monkeypatch):
    async def post(self, url, headers, body, on_sent):
        for _ in range(20):
            await anyio.sleep(1)
            on_sent()
        await anyio.sleep_forever()

    async def main():
        started = anyio.current_time()
        message = await Client().complete(ANTHROPIC, "Hi", idle_timeout=1.5, max_retries=0)
        return message.failure.kind, anyio.current_time() - started

    monkeypatch.setattr(Http, "post", post)
    kind, seconds = trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
    assert kind == "timeout"
    assert seconds == 20 + 19 + 1.5  # the upload; as long again from its first bytes, for those in buffers; the timeout


async def test_a_forwarding_proxys_error_names_it_without_its_password(monkeypatch):
    def quote_credentials(request):
        return ServerResponse.error(403, f"{request.headers['proxy-authorization']} is me:p@ss/word")

    async with LoopbackServer(quote_credentials) as server:  # It plays the proxy too.
        address = server.url.removeprefix("http://")
        monkeypatch.setenv("HTTP_PROXY", f"http://me:p@ss/word@{address}")
        message = await Client().complete(server.model(), "Hi")
    assert message.error_message.startswith(f"through the proxy {address}: HTTP 403: Basic [redacted] is me:[redacted]")


async def test_an_observer_sees_each_model_and_attempt(monkeypatch):
    seen = []

    class Observer:
        def __init__(self, request):
            self.name = type(request.model).__name__

        def running(self):
            return nullcontext(seen.append(f"{self.name} starts"))

        @contextmanager
        def attempt(self, number, url):
            try:
                yield
            except ReplyError as error:
                seen.append(f"attempt {number}: {error}")
                raise

        def first_content(self):
            seen.append(f"{self.name} has content")

        def end(self, message):
            seen.append(f"{self.name} {message.stop_reason}")

    monkeypatch.setattr("anyio_events.client._call.reply_observers", [Observer])
    responses = ServerResponse(b"my-secret", 503, {"retry-after": "0"}), ScriptedReply("a b", hang=True)
    async with LoopbackServer(*responses) as server:
        async with Client().stream(WrapperModel(server.model()), "Hi", api_key="my-secret") as events:
            await anext(events.text_deltas())
    assert seen == [
        "WrapperModel starts",
        "Model starts",
        "attempt 1: HTTP 503: [redacted]",
        "Model has content",
        "Model aborted",
        "WrapperModel aborted",
    ]
