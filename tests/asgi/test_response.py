"""How a response ends."""

import asyncio
import subprocess
import sys

import anyio
import httpx
import pytest
from fastapi import BackgroundTasks, FastAPI
from starlette.middleware.base import BaseHTTPMiddleware

from anyio_events import Client, EventStream, ToolCall, stream
from anyio_events.agent import Agent, tool
from anyio_events.asgi import EventStreamResponse, read_reply, wait_for_responses
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply
from tests.asgi.support import Browser, read_all

pytestmark = pytest.mark.anyio
on_asyncio = pytest.mark.parametrize("anyio_backend", ["asyncio"])

HANGS = ScriptedReply("so far", hang=True)


def reply(script="Hello there"):
    return stream(ScriptedModel(script), "Hi")


async def test_a_reply_is_sent_as_deltas_with_headers_against_buffering():
    browser = await Browser().visit(EventStreamResponse(reply(), headers={"Cache-Control": "private", "X-A": "b"}))
    start, *_, end = browser.messages
    assert start["status"] == 200
    assert dict(start["headers"]) == {
        b"content-type": b"text/event-stream; charset=utf-8",
        b"cache-control": b"private",
        b"x-accel-buffering": b"no",
        b"x-content-type-options": b"nosniff",
        b"x-a": b"b",
    }
    assert browser.forms[1:-1] == [
        {"type": "text_start", "contentIndex": 0},
        {"type": "text_delta", "contentIndex": 0, "delta": "Hello"},
        {"type": "text_delta", "contentIndex": 0, "delta": " there"},
        {"type": "text_end", "contentIndex": 0},
    ]
    assert browser.forms[-1]["message"]["content"] == [{"type": "text", "text": "Hello there"}]
    assert end["more_body"] is False


async def test_events_that_are_ready_share_a_write():
    browser = await Browser().visit(EventStreamResponse(reply("word " * 500)))
    assert len(browser.forms) > 500
    assert len(browser.writes) < 15


async def test_a_stalled_client_holds_back_a_fast_producer():
    class Stalled(Browser):
        async def send(self, message):
            if message.get("body"):
                await anyio.sleep_forever()

    saved, browser = [], Stalled()
    async with anyio.create_task_group() as group:
        group.start_soon(browser.visit, EventStreamResponse(reply("word " * 20_000), on_end=saved.append))
        await anyio.wait_all_tasks_blocked()
        browser.gone.set()
    assert 1000 < len(saved[0].text.split()) < 3000


async def test_silence_is_filled_with_comments():
    browser = Browser()
    async with anyio.create_task_group() as group:
        group.start_soon(browser.visit, EventStreamResponse(reply(HANGS), keep_alive=0.001))
        await browser.wait_for(b": keep-alive\n\n" * 3)
        browser.gone.set()


@pytest.mark.parametrize("how", ["disconnect", "stalled", "uncancellable", "failed write", "timeout", "cancel"])
@pytest.mark.parametrize("asynchronous", [False, True])
async def test_however_the_client_goes_upstream_closes_and_the_partial_reply_is_saved_once(how, asynchronous):
    saved, has_text, was_saved, released = [], anyio.Event(), anyio.Event(), anyio.Event()

    def save(message):
        saved.append(message)
        was_saved.set()

    async def save_slowly(message):
        await anyio.sleep(0.001)
        save(message)

    class Leaving(Browser):
        async def send(self, message):
            if b" far" in message.get("body", b""):
                has_text.set()
                if how == "failed write":
                    raise ConnectionResetError
                if how in ("stalled", "uncancellable", "timeout"):
                    with anyio.CancelScope(shield=how != "stalled"):
                        await released.wait()

    browser = Leaving()
    async with LoopbackServer(HANGS) as upstream, Client() as client:
        before = {task.id for task in anyio.get_running_tasks()}
        response = EventStreamResponse(
            client.stream(upstream.model(), "Hi"),
            on_end=save_slowly if asynchronous else save,
            send_timeout=0.01 if how == "timeout" else None,
        )
        async with anyio.create_task_group() as group:
            group.start_soon(browser.visit, response)
            await has_text.wait()
            if how == "cancel":
                group.cancel_scope.cancel()
            elif how not in ("failed write", "timeout"):
                browser.gone.set()
            await was_saved.wait()
            await upstream.wait_closed()
            if how != "stalled":
                released.set()
        await upstream.wait_closed()
        await anyio.wait_all_tasks_blocked()
        assert {task.id for task in anyio.get_running_tasks()} <= before
    assert [(message.stop_reason, message.text) for message in saved] == [("aborted", "so far")]


async def test_middleware_gets_the_headers_even_if_the_client_has_left():
    """Starlette's raises "No response returned" otherwise. The abort doesn't wait for them."""
    saved, response_over = [], anyio.Event()

    async def slow_to_pass_them_on(scope, receive, send):
        async def slowly(message):
            await response_over.wait()
            await send(message)

        def save(message):
            saved.append(message.stop_reason)
            response_over.set()

        await EventStreamResponse(reply(HANGS), on_end=save)(scope, receive, slowly)

    browser = Browser()
    browser.gone.set()
    await browser.visit(BaseHTTPMiddleware(slow_to_pass_them_on, lambda request, call_next: call_next(request)))
    assert (browser.messages[0]["status"], saved) == (200, ["aborted"])


async def test_a_request_body_that_is_ready_is_read_to_its_end():
    """httpx's ASGITransport abandons a generator otherwise, which trio warns of in users' tests."""
    browser, body = Browser(), [{"type": "http.request", "more_body": more} for more in [False, *[True] * 100]]

    async def receive():
        return body.pop() if body else await anyio.sleep_forever()

    await EventStreamResponse(reply())({"type": "http"}, receive, browser.send)
    assert (browser.forms[-1]["type"], body) == ("done", [])


async def test_a_handler_that_is_cancelled_from_the_start_still_calls_back():
    saved = []
    with anyio.CancelScope() as scope:
        scope.cancel()
        await Browser().visit(EventStreamResponse(reply(HANGS), on_end=saved.append))
    assert scope.cancelled_caught
    assert [message.stop_reason for message in saved] == ["aborted"]


@on_asyncio
@pytest.mark.parametrize("disconnected", [False, True])
async def test_task_cancel_never_reaches_the_callback_and_is_never_swallowed(disconnected):
    browser, saving, may_finish, saved = Browser(), anyio.Event(), anyio.Event(), []

    async def save(message):
        saving.set()
        await may_finish.wait()
        saved.append(message.text)

    handler = asyncio.create_task(browser.visit(EventStreamResponse(reply(HANGS), on_end=save)))
    await browser.wait_for(b" far")
    browser.gone.set() if disconnected else handler.cancel()
    await saving.wait()
    for _ in range(3):
        handler.cancel()
        await anyio.wait_all_tasks_blocked()
    may_finish.set()
    await asyncio.wait([handler])
    assert handler.cancelled()
    assert saved == ["so far"]


def test_the_end_of_asyncio_run_waits_for_the_callback():
    saved, handlers = [], []

    async def save(message):
        await asyncio.sleep(0.001)
        saved.append(message.text)

    async def main():
        browser = Browser()
        handlers.append(asyncio.create_task(browser.visit(EventStreamResponse(reply(HANGS), on_end=save))))
        await browser.wait_for(b" far")

    asyncio.run(main())
    assert saved == ["so far"]


async def test_a_callback_that_hangs_is_cancelled_after_its_grace(caplog):
    browser = Browser()
    browser.gone.set()
    await browser.visit(EventStreamResponse(reply(HANGS), on_end=lambda _: anyio.sleep_forever(), grace=0.01))
    assert "longer than its grace of 0.01 seconds" in caplog.text


async def test_the_terminal_event_waits_for_the_callback_which_has_no_limit_while_the_client_stays():
    browser, seen = Browser(), []

    async def save(message):
        await anyio.sleep(0.02)
        seen.append(browser.forms[-1]["type"])

    await browser.visit(EventStreamResponse(reply(), on_end=save, grace=0.001))
    assert seen == ["text_end"]
    assert browser.forms[-1]["type"] == "done"


async def test_wait_for_responses_waits_for_callbacks():
    browser, saved = Browser(), []

    async def save(message):
        await anyio.sleep(0.01)
        saved.append(message.text)

    await wait_for_responses()
    async with anyio.create_task_group() as group:
        group.start_soon(browser.visit, EventStreamResponse(reply(HANGS), on_end=save))
        await browser.wait_for(b" far")
        browser.gone.set()
        await wait_for_responses()
        assert saved == ["so far"]


async def test_a_base_exception_of_the_callback_comes_out_of_the_handler():
    class Halt(BaseException):
        pass

    async def halt(_):
        raise Halt

    with pytest.raises(Halt):
        await Browser().visit(EventStreamResponse(reply(), on_end=halt))


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_a_failing_callback_raises_as_itself_after_the_client_has_its_reply(asynchronous):
    def fail(_):
        raise KeyError("no database")

    async def fail_later(message):
        fail(message)

    browser = Browser()
    with pytest.raises(KeyError, match="no database"):
        await browser.visit(EventStreamResponse(reply(), on_end=fail_later if asynchronous else fail))
    assert browser.forms[-1]["type"] == "done"
    assert browser.messages[-1]["more_body"] is False


async def test_a_disconnect_during_a_tool_leaves_an_idle_agent_and_a_whole_history():
    @tool
    async def wait() -> str:
        """Never returns."""
        await anyio.sleep_forever()

    agent = Agent(ScriptedModel(ToolCall("c1", "wait", {})), tools=[wait])
    browser, saved = Browser(), []
    async with anyio.create_task_group() as group:
        group.start_soon(browser.visit, EventStreamResponse(agent.stream("Go"), on_end=saved.append))
        await browser.wait_for(b"tool_execution_start")
        browser.gone.set()
    assert not agent.busy
    assert saved == [agent.messages]
    assert [message.role for message in agent.messages] == ["user", "assistant", "toolResult"]


async def test_a_busy_agent_raises_before_anything_is_sent():
    agent, browser, saved = Agent(ScriptedModel(HANGS)), Browser(), []
    response = EventStreamResponse(agent.stream("Second"), on_end=saved.append)
    async with agent.stream("First"):
        with pytest.raises(RuntimeError, match="busy"):
            await browser.visit(response)
        assert agent.busy
    assert browser.messages == saved == []


async def test_head_asks_no_model():
    model = ScriptedModel("Hello")
    browser = await Browser().visit(EventStreamResponse(stream(model, "Hi")), method="HEAD")
    assert (len(browser.messages), browser.body, model.requests) == (2, b"", [])


async def test_a_stream_of_ones_own_is_sent_through_custom():
    async def count(events):
        for number in range(3):
            await events.send(number)

    events = EventStream(lambda number: number == 2, str).running(count)
    saved = []
    response = EventStreamResponse(events, on_end=saved.append, custom=lambda n: {"type": "n", "n": n} if n else None)
    assert (await Browser().visit(response)).forms == [{"type": "n", "n": 1}, {"type": "n", "n": 2}]
    assert saved == ["2"]


async def test_mistakes_raise_at_once():
    with pytest.raises(TypeError, match="must be a stream"):
        EventStreamResponse("text")
    with pytest.raises(TypeError, match="on_end must be a function"):
        EventStreamResponse(reply(), on_end=[])
    with pytest.raises(ValueError, match="reveal must be a list"):
        EventStreamResponse(reply(), reveal="errors")
    with pytest.raises(ValueError, match="keep_alive must be more than 0"):
        EventStreamResponse(reply(), keep_alive=0)
    response = EventStreamResponse(reply())
    await Browser().visit(response)
    with pytest.raises(RuntimeError, match="only once"):
        await Browser().visit(response)


async def test_in_fastapi_with_cookies_and_background_tasks():
    app, order = FastAPI(), []

    @app.post("/")
    def handler(tasks: BackgroundTasks) -> EventStreamResponse:  # sync, so it is made outside the event loop
        tasks.add_task(order.append, "background")
        response = EventStreamResponse(reply(), on_end=lambda message: order.append(message.text), status_code=201)
        response.set_cookie("visitor", "1")
        response.headers["x-model"] = "scripted"
        return response

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as http:
        response = await http.post("/")
        assert (await http.get("/openapi.json")).status_code == 200
    assert (response.status_code, response.cookies["visitor"], response.headers["x-model"]) == (201, "1", "scripted")
    assert "content-length" not in response.headers
    assert order == ["Hello there", "background"]
    assert (await read_all(read_reply(response)))[1].text == "Hello there"


def test_without_starlette_it_is_a_bare_app():
    script = """
import sys
sys.modules["starlette"] = None
import anyio, anyio_events
assert "anyio_events.asgi" not in sys.modules
from anyio_events.asgi import EventStreamResponse
from anyio_events.testing import ScriptedModel

async def send(message):
    sys.stdout.buffer.write(message.get("body", b""))

response = EventStreamResponse(anyio_events.stream(ScriptedModel("Hello"), "Hi"))
anyio.run(response, {"type": "http"}, anyio.sleep_forever, send)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert b'"delta":"Hello"' in output
    assert b'{"type":"done"' in output
