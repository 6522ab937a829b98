import ssl
from contextlib import suppress
from typing import get_args

import anyio
import httpx
import pytest
import trustme

from anyio_events import Client, Failure, FailureKind, TextContent, ThinkingContent, ToolCall, Usage, complete, stream
from anyio_events.testing import LoopbackServer, ScriptedReply, ServerResponse, check_protocol, encode_reply
from tests.wires.support import APIS

pytestmark = pytest.mark.anyio

CONTENT = (ThinkingContent("Let me see."), TextContent("It is 晴 today."), ToolCall("c1", "add", {"a": [1, 2]}))
KINDS = [kind for kind in get_args(FailureKind) if kind not in ("internal", "invalid_output")]


async def message_from(response, api="anthropic-messages"):
    async with LoopbackServer(response) as server:
        async with stream(server.model(api), "Hi", max_retries=0) as events:
            check_protocol([event async for event in events], await events.result())
        await server.wait_closed()
    return events.result_nowait()


async def connect(server):
    return await anyio.connect_tcp("127.0.0.1", httpx.URL(server.url).port)


@pytest.mark.parametrize("api", APIS)
async def test_a_reply_is_sent_on_the_wire_that_was_asked_for(api):
    message = await message_from(ScriptedReply(CONTENT, usage=Usage(10, 20, 30)), api)
    assert (message.thinking, message.text, message.stop_reason) == ("Let me see.", "It is 晴 today.", "toolUse")
    assert [(call.id, call.name, call.arguments) for call in message.tool_calls] == [("c1", "add", {"a": [1, 2]})]
    assert message.usage == Usage(10, 20, 30, final=True)


@pytest.mark.parametrize("api", APIS)
async def test_each_kind_of_failure_arrives_as_that_kind_after_the_content(api):
    for kind in KINDS:
        message = await message_from(ScriptedReply("So far", failure=kind), api)
        assert (message.text, message.failure.kind) == ("So far", kind)


@pytest.mark.parametrize(("fault", "kind"), [("cut", "truncated"), ("close", "network"), ("reset", "network")])
async def test_a_fault_after_some_events(fault, kind):
    message = await message_from(ServerResponse("a b c", fault=fault, after=4))
    assert (message.text, message.failure.kind) == ("a b", kind)


async def test_a_stall_after_some_events():
    async with LoopbackServer(ServerResponse("a b c", fault="stall", after=4)) as server:
        async with stream(server.model(), "Hi") as events:
            while (await events.receive()).partial.text != "a b":
                pass
            await anyio.wait_all_tasks_blocked()
            assert (events.partial.text, events.partial.stop_reason, server.open_connections) == ("a b", None, 1)
        await server.wait_closed()


async def test_error_statuses_are_retried_on_one_connection_until_the_script_runs_out(monkeypatch):
    monkeypatch.setattr("anyio_events.client._exchange._DRAIN_SECONDS", 30)  # which a busy machine could outlast
    limited = ScriptedReply(failure=Failure("rate_limit", 429, retry_after=0))
    async with LoopbackServer(ServerResponse.error(503, retry_after=0), limited, "ok") as server, Client() as client:
        assert (await client.complete(server.model(), "Hi", api_key="k")).text == "ok"
        assert (len(server.requests), server.connections, server.open_connections) == (3, 1, 1)
        assert "the script has run out" in (await client.complete(server.model(), "Hi")).error_message
    request = server.requests[0]
    assert (request.method, request.path, request.api) == ("POST", "/v1/messages", "anthropic-messages")
    assert (request.json["model"], request.headers["content-type"]) == ("scripted", "application/json")


@pytest.mark.parametrize(
    "response",
    [
        ScriptedReply("a", hang=True),
        ScriptedReply("a", delay=3600),
        ServerResponse(fault="stall", before_headers=True),
        lambda request: anyio.sleep_forever(),
    ],
)
@pytest.mark.parametrize("secure", [False, True])
async def test_the_clients_close_is_noticed_during_any_wait(response, secure):
    ours = theirs = None
    if secure:
        authority = trustme.CA()
        authority.issue_cert("127.0.0.1").configure_cert(ours := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        authority.configure_trust(theirs := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    async with LoopbackServer(response, tls=ours) as server, Client(ssl_context=theirs) as client:
        async with client.stream(server.model(), "Hi"):
            await server.wait_for_request(1)
            assert server.open_connections == 1
        await server.wait_closed()
        assert (server.connections, server.open_connections) == (1, 0)


async def test_an_event_holds_the_rest_back():
    pieces, gate = encode_reply("anthropic-messages", "a b"), anyio.Event()
    async with LoopbackServer(ServerResponse([*pieces[:3], gate, *pieces[3:]])) as server:
        async with stream(server.model(), "Hi") as events:
            while (await events.receive()).type != "text_delta":
                pass
            await anyio.wait_all_tasks_blocked()
            assert events.partial.text == "a"
            gate.set()
            assert (await events.result()).text == "a b"


async def test_raw_responses_functions_and_repeat():
    fixed = ServerResponse(b"teapot", 418, {"Content-Length": "6"})
    async with LoopbackServer(fixed, lambda request: ServerResponse(request.body), repeat=True) as server:
        async with httpx.AsyncClient() as http:
            replies = [await http.put(server.url, content=b"x" * 5_000_000) for _ in range(3)]
    assert [(reply.status_code, len(reply.content)) for reply in replies] == [(418, 6), (200, 5_000_000), (418, 6)]
    assert server.connections == 1


async def test_exceptions_of_the_block_and_of_the_script_come_out_as_themselves():
    with pytest.raises(KeyError):
        async with LoopbackServer():
            raise KeyError
    with pytest.raises(ZeroDivisionError):
        async with LoopbackServer(lambda request: 1 / 0) as server:
            assert "ZeroDivisionError" in (await complete(server.model(), "Hi")).error_message


@pytest.mark.parametrize("sent", [b"", b"POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\nab", b"GET / HTTP/1.1\r\n\r\n"])
async def test_a_client_that_never_finishes_reads_or_closes_hangs_no_test(sent):
    async with LoopbackServer(ServerResponse([b"x" * 1_000_000] * 50)) as server:
        client = await connect(server)
        await client.send(sent)
        with pytest.raises(TimeoutError, match="1 of 1 connections are open"):
            await server.wait_closed(timeout=0.01)
        with pytest.raises(TimeoutError, match="of 2 requests have come"):
            await server.wait_for_request(2, timeout=0.01)
    async with client:
        with suppress(anyio.BrokenResourceError):
            async for _ in client:
                pass
    assert server.open_connections == 0


async def test_a_client_that_speaks_no_http_is_dropped_and_others_are_served():
    async with LoopbackServer("ok") as server, await connect(server) as client:
        await client.send(b"\x16\x03\x01 not http")
        await server.wait_closed()
        assert (await complete(server.model(), "Hi")).text == "ok"


def test_mistakes_raise_at_once():
    with pytest.raises(ValueError, match="fault must be"):
        ServerResponse(fault="drop")
    with pytest.raises(ValueError, match="give fault="):
        ServerResponse("a", after=1)
    with pytest.raises(ValueError, match="api must be"):
        encode_reply("openai", "a")
    with pytest.raises(RuntimeError, match="async with"):
        LoopbackServer().model()
