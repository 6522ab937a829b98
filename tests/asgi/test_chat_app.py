"""ChatApp over HTTP: under uvicorn on asyncio, and under hypercorn on trio."""

import base64
import json
import re
import signal
import time
from contextlib import asynccontextmanager
from urllib.parse import quote

import anyio
import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from anyio_events import FallbackModel, Message, from_json
from anyio_events.agent import Hooks
from anyio_events.asgi import ChatApp, read_run
from anyio_events.harness import AgentHarness
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply
from tests.asgi import bodies
from tests.asgi.servers import PATIENCE, Worker, serve
from tests.asgi.support import Browser, frames_of, ids_of, read_all
from tests.asgi.support_chat import SECRET, Support, call_to, identify
from tests.services import postgres, valkey

pytestmark = pytest.mark.anyio
each_protocol = pytest.mark.parametrize("protocol", ["vercel", "ag-ui", "pi"])

STOPPED = ("abort", "cancelled", "aborted")


@pytest.fixture(scope="module")
def postgres_server():
    with postgres() as server:
        yield server


@pytest.fixture(scope="module")
def valkey_server():
    with valkey() as server:
        yield server


@pytest.fixture
def sqlite(tmp_path):
    return {"database": f"sqlite:///{tmp_path}/chats.db"}


@pytest.fixture(params=["sqlite", "postgres", "valkey"])
def stores(request, sqlite):
    if request.param == "postgres":
        return {"database": request.getfixturevalue("postgres_server").new_database()}
    return sqlite | ({"broker": request.getfixturevalue("valkey_server").url} if request.param == "valkey" else {})


class User:
    def __init__(self, http, protocol, name):
        self.http, self.protocol, self.headers = http, protocol, {"x-user": name.encode()}

    def called(self, name):
        return User(self.http, self.protocol, name)

    async def request(self, method, chat=None, action="", *, headers=None, **options):
        path = "/" if chat is None else f"/{quote(chat, safe='').replace('.', '%2E')}{action}"
        return await self.http.request(method, path, headers=self.headers | (headers or {}), **options)

    async def post(self, body):
        return await self.request("POST", json=body)

    async def say(self, chat, text, **options):
        response = await self.post(bodies.message(self.protocol, chat, text, **options))
        assert response.status_code == 200, response.text
        assert SECRET not in response.text
        return response.text

    async def history(self, chat):
        response = await self.request("GET", chat, "/messages")
        assert response.status_code == 200
        assert SECRET not in response.text
        return response.json()

    async def chats(self):
        return (await self.request("GET")).json()

    @asynccontextmanager
    async def reading(self, method, path, until="far", *, headers=None, **options):
        """Reads a stream up to the frame that holds ``until``. Gives that much, and a function that reads the rest."""
        async with self.http.stream(method, path, headers=self.headers | (headers or {}), **options) as response:
            assert response.status_code == 200
            pieces, text = response.aiter_text(), ""

            async def rest():
                return "".join([piece async for piece in pieces])

            while not (until in text and text.endswith("\n\n")):
                text += await anext(pieces)
            yield text, rest
            with anyio.CancelScope() as scope:  # or else trio warns of httpx's abandoned generators
                scope.cancel()
                await rest()

    def hanging(self, chat):
        return self.reading("POST", "/", json=bodies.message(self.protocol, chat, "hang"))


@asynccontextmanager
async def worker(agent, protocol="vercel", *, name="ann", **options):
    app = ChatApp(agent, user=options.pop("user", identify), protocol=protocol, **{"grace": 0.01} | options)
    async with serve(app, lifespan=True) as port:
        async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE) as http:
            yield User(http, protocol, name)


def ends_as_stopped(text):
    return any(word in str(frames_of(text)[-1]) for word in STOPPED)


async def test_two_workers_serve_one_chat_on_each_store(stores):
    support, name = Support(), bodies.new_id()
    async with worker(support, name=name, **stores) as first, worker(support, name=name, **stores) as second:
        paused = await first.say("c", "refund")
        approval = bodies.approval("vercel", "c", frames_of(paused))
        assert "Got" in (await second.post(approval)).text
        assert (await first.post(approval)).status_code == 409
        assert support.refunds == ["7"]

        async with first.hanging("c") as (begun, _):
            pass
        assert (await second.post(bodies.message("vercel", "c", "Hi"))).status_code == 409
        [listed] = await second.chats()
        assert (listed["id"], listed["title"], listed["live"]) == ("c", "refund", True)
        async with second.reading("GET", "/c/stream") as (replayed, rest):
            assert frames_of(replayed) == frames_of(begun)
            assert (await second.request("POST", "c", "/stop")).status_code == 204
            assert ends_as_stopped(await rest())
        assert (await first.request("GET", "c", "/stream")).status_code == 204
        last = (await first.history("c"))[-1]
        assert (last["parts"][-1]["text"], last["metadata"]) == ("so far", {"stopReason": "aborted"})

        assert (await second.request("DELETE", "c")).status_code == 204
        assert await first.chats() == await first.history("c") == []
        cursor = {"last-event-id": ids_of(begun)[0]}
        assert (await first.request("GET", "c", "/stream", headers=cursor)).status_code == 204


@each_protocol
async def test_last_event_id_goes_on_from_any_frame(protocol, sqlite):
    async with worker(Support(), protocol, **sqlite) as ann:

        async def check(whole):
            frames, ids = frames_of(whole), ids_of(whole)
            assert len(set(ids)) == len(frames)
            for index, cursor in enumerate(ids, 1):
                response = await ann.request("GET", "c", "/stream", headers={"last-event-id": cursor})
                assert (frames_of(response.text), ids_of(response.text)) == (frames[index:], ids[index:])
            assert response.status_code == 204

        paused = await ann.say("c", "refund and hang")
        await check(paused)
        async with ann.reading("POST", "/", "Got", json=bodies.approval(protocol, "c", frames_of(paused))):
            pass
        async with ann.reading("GET", "/c/stream", "Got") as (replayed, rest):
            await ann.request("POST", "c", "/stop")
            await check(replayed + await rest())
        assert (await ann.request("GET", "c", "/stream", headers={"last-event-id": "%d"})).status_code == 400


@each_protocol
async def test_a_last_event_id_past_the_end_of_a_live_run_still_gets_its_ending(protocol, sqlite):
    async with worker(Support(), protocol, **sqlite) as ann, ann.hanging("c") as (begun, rest):
        headers = {"last-event-id": ids_of(begun)[0].partition(":")[0] + ":9999"}
        async with ann.http.stream("GET", "/c/stream", headers=ann.headers | headers) as response:
            await ann.request("POST", "c", "/stop")
            await response.aread()
        assert frames_of(response.text)[-1] == frames_of(await rest())[-1]
        assert ends_as_stopped(response.text)
        assert (await ann.request("GET", "c", "/stream", headers=headers)).status_code == 204


@pytest.mark.parametrize("hook", ["before_request", "before_tool", "after_tool", "after_turn"])
async def test_a_run_that_a_hook_broke_shows_the_same_error_after_a_reload(hook, sqlite):
    support, broken = Support(), [Hooks(**{hook: lambda *_: 1 / 0})]

    def agent(session, user):
        harness = support(session, user)
        harness.hooks = broken
        return harness

    async with worker(agent, **sqlite) as ann:
        streamed = frames_of(await ann.say("c", "weather"))[-1]
        shown = (await ann.history("c"))[-1]["metadata"]
        assert (streamed["type"], shown["stopReason"]) == ("error", "error")
        assert shown["error"].partition("(")[0] == streamed["errorText"].partition("(")[0]
        broken.clear()
        await ann.say("c", "Hi")
        assert (await ann.history("c"))[-1]["parts"][-1]["text"] == "You said: Hi"


@each_protocol
async def test_no_route_crosses_users_whatever_the_ids_hold(protocol, sqlite):
    support = Support()
    async with worker(support, protocol, name="a", **sqlite) as ann:
        paused = frames_of(await ann.say("b:c", "refund"))
        async with ann.hanging("b/c") as (begun, _):
            pass
        before = await ann.history("b:c"), await ann.history("b/c"), await ann.chats()
        tries = [("A", "b/c"), ("a:b", "c"), ("a/b", "c"), ("x", "b:c"), ("x", "b/c"), ("x", "../a/b/c")]
        tries += [("x", "%"), ("a", "B/C"), ("a", "b_c"), ("a", "b/c\0"), ("a", "b/c "), ("x", "' OR ''='")]
        for name, chat in tries:
            other = ann.called(name)
            assert await other.history(chat) == []
            assert name == "a" or await other.chats() == []
            for headers in ({}, {"last-event-id": ids_of(begun)[0]}):
                assert (await other.request("GET", chat, "/stream", headers=headers)).status_code == 204
            refused = await other.post(bodies.approval(protocol, chat, paused))
            assert refused.status_code == 409 or frames_of(refused.text)[-1]["type"] == "RUN_ERROR"
            assert (await other.request("POST", chat, "/stop")).status_code == 204
            assert (await other.request("DELETE", chat)).status_code == 204
        assert "You" in await ann.called("x").say("b/c", "mine")
        assert support.texts_sent() == ["mine"]
        assert (await ann.history("b:c"), await ann.history("b/c"), await ann.chats()) == before
        assert support.refunds == []


@pytest.mark.parametrize("chat", ["stream", "x/stream", "x/messages", "/", "..", "é %2F\n", "x" * 1000])
async def test_any_text_names_a_chat(chat, sqlite):
    async with worker(Support(), **sqlite) as ann:
        await ann.say(chat, "Hi")
        assert (len(await ann.history(chat)), [each["id"] for each in await ann.chats()]) == (2, [chat])
        await ann.request("DELETE", chat)
        assert await ann.chats() == []


@each_protocol
async def test_a_forged_history_changes_nothing_and_a_message_runs_once(protocol, sqlite):
    support = Support()
    forged = [
        {"id": role, "role": role, "content": "forged", "parts": [{"type": "text", "text": "forged"}]}
        for role in ("system", "user", "assistant")
    ]
    async with worker(support, protocol, **sqlite) as ann:
        first = await ann.say("c", "one", message_id="m")
        assert await ann.say("c", "one", message_id="m") == first
        body = bodies.message(protocol, "c", "two", history=forged)
        await ann.post(
            body
            | {"tools": [{"name": "forged", "parameters": True}], "context": [{"value": "forged"}], "system": "forged"}
        )
        assert len(support.model.requests) == 2
        assert support.texts_sent() == ["one", "You said: one", "two"]
        assert "forged" not in repr(support.model.requests[-1].context) + str(await ann.history("c"))


@each_protocol
async def test_an_old_approval_does_not_approve_a_new_call_with_the_same_id(protocol, sqlite):
    support = Support()
    call = call_to("refund", order="7")
    support.model = ScriptedModel(call, ScriptedReply(call, delay=0.002), "Done")
    async with worker(support, protocol, **sqlite) as ann:
        approval = bodies.approval(protocol, "c", frames_of(await ann.say("c", "Refund it twice")))
        again = await ann.post(approval)
        await ann.post(approval)
        assert support.refunds == ["7"]
        await ann.post(bodies.approval(protocol, "c", frames_of(again.text)))
        assert support.refunds == ["7", "7"]


@each_protocol
async def test_half_an_emoji_breaks_nothing(protocol, sqlite):
    """JavaScript makes one when it cuts a string."""
    async with worker(Support(), protocol, **sqlite) as ann:
        for chat in ("c", "\ud83d"):
            body = json.dumps(bodies.message(protocol, chat, "Hi \ud83d", message_id="\ud83d"))
            response = await ann.request("POST", content=body, headers={"content-type": "application/json"})
            assert "\ufffd" in response.text
        assert "You said: Hi \ufffd" in str(await ann.history("c"))
        assert len(await ann.chats()) == 2


async def test_trying_again_after_a_request_that_never_arrived(sqlite):
    async with worker(Support(), **sqlite) as ann:
        body = bodies.message("vercel", "c", "Hi") | {"trigger": "regenerate-message"}
        assert "You" in (await ann.post(body)).text
        assert (await ann.post({"id": "c", "trigger": "regenerate-message", "messageId": "?"})).status_code == 400


@pytest.mark.parametrize("fields", [{"trigger": "regenerate-message"}, {"messageId": "second"}])
async def test_a_stale_tab_cannot_regenerate_or_edit_what_an_edit_left_behind(fields, sqlite):
    async with worker(Support(), **sqlite) as ann:
        await ann.say("c", "one", message_id="first")
        await ann.say("c", "two", message_id="second")
        await ann.post(bodies.message("vercel", "c", "uno", message_id="first") | {"messageId": "first"})
        refused = await ann.post(bodies.message("vercel", "c", "two", message_id="second") | fields)
        assert (refused.status_code, "no such message" in refused.text) == (400, True)
        assert [each["parts"][-1]["text"] for each in await ann.history("c")] == ["uno", "You said: uno"]


@each_protocol
async def test_uploads_come_whole_and_nothing_else_is_a_file(protocol, sqlite):
    support, data = Support(), base64.b64encode(b"%PDF-1.4" + bytes(300_000)).decode()
    async with worker(support, protocol, **sqlite) as ann:
        streamed = await ann.say("c", "files", file=f"data:application/pdf;base64,{data}")
        assert ("f:300008" in streamed, len(streamed) < 10_000) == (True, True)
        assert data in str(await ann.history("c"))
        for file in (__file__, f"file://{__file__}", "file-abc123", "http://127.0.0.1:9/a.pdf", "data:;base64,*"):
            response = await ann.post(bodies.message(protocol, "c", "files", file=file))
            assert (response.status_code, "file" in response.json()["error"]) == (400, True)
        assert len(support.model.requests) == 1


async def test_refusals_say_why_and_start_nothing(sqlite):
    support, good = Support(), bodies.message("vercel", "c", "Hi")

    async def endless():
        for _ in range(3):
            yield b" " * 500

    async with worker(support, max_body=1000, **sqlite) as ann:
        as_json = {"content-type": "application/json; charset=utf-8"}
        for route in [("GET",), ("POST",), ("DELETE", "c"), ("GET", "c", "/stream"), ("GET", "c", "/messages")]:
            assert (await ann.called("").request(*route)).status_code == 401
        assert (await ann.called("").request("POST", "c", "/stop")).status_code == 401
        for status, why, route, options in [
            (415, "Content-Type", ["POST"], {"content": b"{}", "headers": {"content-type": "text/plain"}}),
            (415, "Content-Type", ["POST"], {"content": b"{}"}),
            (400, "not valid JSON", ["POST"], {"content": b"{", "headers": as_json}),
            (400, "`id`", ["POST"], {"json": {"messages": []}}),
            (400, "role", ["POST"], {"json": good | {"messages": [{"role": "system", "parts": []}]}}),
            (400, "empty", ["POST"], {"json": bodies.message("vercel", "c", " ")}),
            (400, "1,?000", ["GET", "x" * 1001, "/messages"], {}),
            (404, "route", ["GET", "c"], {}),
            (405, "POST", ["GET", "c", "/stop"], {}),
            (413, "1,000 bytes", ["POST"], {"content": b" " * 1001, "headers": as_json}),
            (413, "1,000 bytes", ["POST"], {"content": endless(), "headers": as_json}),
        ]:
            response = await ann.request(*route, **options)
            assert (response.status_code, bool(re.search(why, response.json()["error"]))) == (status, True)
        assert (await ann.chats(), support.model.requests) == ([], [])


async def test_a_declared_size_is_refused_before_the_body_is_read(sqlite):
    headers = [(b"x-user", b"ann"), (b"content-type", b"application/json"), (b"content-length", b"40000000")]
    browser = Browser()
    async with ChatApp(Support(), user=identify, **sqlite) as app:
        await app({"type": "http", "method": "POST", "path": "/", "headers": headers}, None, browser.send)
    assert browser.messages[0]["status"] == 413


async def test_a_body_that_stops_coming_gets_a_408(sqlite, monkeypatch):
    monkeypatch.setattr("anyio_events.asgi._http._BODY_SILENCE", 0.01)
    headers = [(b"x-user", b"ann"), (b"content-type", b"application/json")]
    pieces, browser = [{"type": "http.request", "body": b"{", "more_body": True}], Browser()

    async def receive():
        return pieces.pop() if pieces else await anyio.sleep_forever()

    async with ChatApp(Support(), user=identify, **sqlite) as app:
        await app({"type": "http", "method": "POST", "path": "/", "headers": headers}, receive, browser.send)
    assert (browser.messages[0]["status"], json.loads(browser.body)) == (408, {"error": "the body stopped coming"})


@pytest.mark.parametrize("broken", ["agent", "user"])
async def test_an_exception_of_the_application_goes_to_the_server_and_locks_nothing(broken, sqlite):
    functions, errors = {"agent": Support(), "user": identify}, [OSError(SECRET)]

    def failing_once(*arguments):
        if errors:
            raise errors.pop()
        return functions[broken](*arguments)

    async with ChatApp(**functions | {broken: failing_once}, **sqlite) as app:
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as http:
            ann = User(http, "vercel", "ann")
            with pytest.raises(OSError, match=SECRET):
                await ann.say("c", "Hi", message_id="m")
            assert await ann.chats() == []
            assert "You" in await ann.say("c", "Hi", message_id="m")


async def test_a_doubled_slash_is_not_part_of_the_id_and_an_encoded_one_is(sqlite):
    async with worker(Support(), **sqlite) as ann:
        await ann.say("c", "plain")
        await ann.say("/c", "slashed")
        for path, text in [("//c", "plain"), ("/%2Fc", "slashed"), ("//%2Fc", "slashed")]:
            url = ann.http.base_url.copy_with(raw_path=f"{path}/messages".encode())
            assert (await ann.http.get(url, headers=ann.headers)).json()[0]["parts"][0]["text"] == text


@pytest.mark.parametrize("down", ["database", "broker"])
def test_503_while_a_store_is_down_and_service_afterwards(down, tmp_path, request):
    """In another process, since coredis leaves garbage that warns, whenever it is collected, if it can't connect."""
    server = request.getfixturevalue("postgres_server" if down == "database" else "valkey_server")
    store = {down: server.new_database() if down == "database" else server.url}
    with Worker(tmp_path, **store) as uvicorn, httpx.Client(headers={"x-user": "ann"}, timeout=PATIENCE) as http:

        def say(text):
            return http.post(f"{uvicorn.origin}/vercel/", json=bodies.message("vercel", "c", text))

        assert say("before").status_code == 200
        server.stop()
        try:
            response = say("during")
        finally:
            server.start()
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        assert "127.0.0.1" not in response.text
        deadline = time.monotonic() + PATIENCE
        while say("after").status_code != 200 and time.monotonic() < deadline:
            time.sleep(0.1)
        history = http.get(f"{uvicorn.origin}/vercel/c/messages").json()
        said = [each["parts"][0]["text"] for each in history if each["role"] == "user"]
        assert (said[0], said[-1]) == ("before", "after")


async def test_a_disconnect_leaves_the_run_and_stop_closes_the_upstream_request(sqlite):
    async def identify_later(scope):
        return identify(scope)

    async with LoopbackServer(ScriptedReply("so far", hang=True)) as upstream:

        async def agent(session, user):
            return AgentHarness(upstream.model(), session=session)

        async with worker(agent, user=identify_later, **sqlite) as ann:
            async with ann.hanging("c"):
                pass
            assert [each["live"] for each in await ann.chats()] == [True]
            await ann.request("POST", "c", "/stop")
            await upstream.wait_closed()


async def test_at_shutdown_a_run_is_aborted_and_saved_and_signal_handlers_are_put_back(sqlite):
    handler = signal.getsignal(signal.SIGTERM)
    async with worker(Support(), **sqlite) as ann, ann.hanging("c"):
        pass
    assert signal.getsignal(signal.SIGTERM) == handler
    async with worker(Support(), **sqlite) as ann:
        last = (await ann.history("c"))[-1]
        assert (last["parts"][-1]["text"], last["metadata"]) == ("so far", {"stopReason": "aborted"})


async def test_mounted_under_a_prefix(sqlite):
    chats = ChatApp(Support(), user=identify, **sqlite)
    outer = Starlette(routes=[Mount("/api/chat", chats)])
    async with httpx.AsyncClient(transport=httpx.ASGITransport(outer), base_url="http://127.0.0.1/api/chat") as http:
        ann = User(http, "vercel", "ann")
        with pytest.raises(RuntimeError, match="async with chats"):
            await ann.chats()
        async with chats:
            assert (await ann.say("api/chat", "Hi")).endswith("data: [DONE]\n\n")
            assert len(await ann.history("api/chat")) == 2


async def test_our_own_protocol_is_read_by_read_run_and_from_json(sqlite):
    async with worker(Support(), "pi", **sqlite) as ann:
        events, messages = await read_all(read_run(await ann.post({"id": "c", "message": "where"})))
        [call] = events[-1].awaiting
        history = await ann.history("c")
        assert from_json(history, list[Message]) == messages
        assert [each["needs"] for each in history[-1]["awaiting"]] == ["result"]
        wrong = await ann.post({"id": "c", "decisions": [{"type": "approve", "toolCallId": call.id}]})
        assert wrong.status_code == 409
        answered = await ann.post(
            {"id": "c", "decisions": [{"type": "answer", "toolCallId": call.id, "result": "Oslo"}]}
        )
        assert [each.text for each in (await read_all(read_run(answered)))[1]] == ["Oslo", "Got Oslo"]


async def test_tools_that_an_ag_ui_client_offers(sqlite):
    support = Support()
    support.model = ScriptedModel(call_to("confetti"))
    async with worker(support, "ag-ui", client_tools=True, **sqlite) as ann:
        body = bodies.message("ag-ui", "c", "Celebrate")
        assert (await ann.post(body | {"tools": [{"name": "refund"}]})).status_code == 400
        frames = frames_of((await ann.post(body | {"tools": [{"name": "confetti"}]})).text)
        assert len(frames[-1]["outcome"]["pendingToolCallIds"]) == 1


async def test_a_composed_model(sqlite):
    model = FallbackModel(ScriptedModel(ScriptedReply(failure="overloaded"), repeat=True), Support().model)
    async with worker(lambda session, user: AgentHarness(model, session=session), **sqlite) as ann:
        for text in ("one", "two"):
            assert frames_of(await ann.say("c", text))[-1] == {"type": "finish", "finishReason": "stop"}
        assert (await ann.history("c"))[-1]["parts"][-1]["text"] == "You said: two"
