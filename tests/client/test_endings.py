"""Each row of the table of endings, over real sockets, on our transport and the stock one."""

import asyncio
import itertools
import threading

import anyio
import pytest

from anyio_events import Client, Usage, complete, stream
from anyio_events.testing import LoopbackServer, ScriptedReply, ServerResponse, check_protocol, encode_reply
from tests.core.support import read_all
from tests.http.test_cancellation import calling_at_each_await, task_ids

pytestmark = pytest.mark.anyio

HANGS = ScriptedReply("kept text", hang=True, usage=Usage(input=7, output=2))


async def read_until_kept(events):
    seen = []
    async for event in events:
        seen.append(event)
        if event.partial.text == "kept text":
            return seen
    raise AssertionError(seen[-1])


async def assert_aborted(server, events, seen):
    message = events.result_nowait()
    check_protocol(seen + await read_all(events), message)
    assert (message.stop_reason, message.text, message.failure) == ("aborted", "kept text", None)
    assert (message.usage.input, message.usage.final) == (7, False)
    await server.wait_closed()


async def test_a_finished_reply_and_its_connection_is_reused(client):
    async with LoopbackServer("one two", repeat=True) as server:
        for _ in range(3):
            async with client.stream(server.model(), "Hi") as events:
                seen = await read_all(events)
            check_protocol(seen, await events.result())
            assert (seen[-1].reason, seen[-1].message.text) == ("stop", "one two")
        assert server.connections == 1


async def test_done_comes_at_once_though_the_body_never_ends(client):
    async with LoopbackServer(ServerResponse("whole", fault="stall")) as server:
        assert (await client.complete(server.model(), "Hi")).stop_reason == "stop"
        await server.wait_closed()


def from_a_thread(events):
    thread = threading.Thread(target=events.abort)
    thread.start()
    thread.join()


@pytest.mark.parametrize("stop", [lambda e: e.abort(), lambda e: e.cancel_scope.cancel(), from_a_thread])
async def test_an_abort_is_seen_by_the_loop_and_by_the_server(client, stop):
    async with LoopbackServer(HANGS) as server, client.stream(server.model(), "Hi") as events:
        seen = await read_until_kept(events)
        stop(events)
        await assert_aborted(server, events, seen + await read_all(events))


async def test_the_result_is_set_when_abort_returns(client):
    async with LoopbackServer(HANGS) as server, client.stream(server.model(), "Hi") as events:
        await read_until_kept(events)
        events.abort()
        assert events.result_nowait() == events.partial


async def test_a_cancellation_goes_on_and_the_text_is_kept(client):
    async with LoopbackServer(HANGS) as server:
        with anyio.CancelScope() as scope:
            async with client.stream(server.model(), "Hi") as events:
                seen = await read_until_kept(events)
                scope.cancel()
                await events.receive()
        assert scope.cancelled_caught
        await assert_aborted(server, events, seen)


async def test_the_callers_exception_comes_out_as_itself(client):
    async with LoopbackServer(HANGS) as server:
        with pytest.raises(KeyError):
            async with client.stream(server.model(), "Hi") as events:
                seen = await read_until_kept(events)
                raise KeyError
        await assert_aborted(server, events, seen)


async def test_a_cancellation_caught_inside_stops_nothing(client):
    go_on = anyio.Event()
    async with LoopbackServer(ServerResponse([go_on, *encode_reply("anthropic-messages", "late")])) as server:
        async with client.stream(server.model(), "Hi") as events:
            seen = [await events.receive()]
            await server.wait_for_request()
            with anyio.move_on_after(0.001):
                await events.receive()
            go_on.set()
            seen += await read_all(events)
    check_protocol(seen)
    assert seen[-1].message.text == "late"


@pytest.mark.parametrize(("setting", "reason"), [("timeout", "aborted"), ("idle_timeout", "error")])
@pytest.mark.parametrize("before_headers", [False, True])
async def test_the_timeouts(client, setting, reason, before_headers):
    response = ServerResponse(HANGS, fault="stall", before_headers=before_headers)
    async with LoopbackServer(response) as server:
        message = await client.complete(server.model(), "Hi", max_retries=0, **{setting: 0.2})
        assert (message.stop_reason, message.failure.kind) == (reason, "timeout")
        assert "kept text".startswith(message.text)
        await server.wait_closed()


@pytest.mark.parametrize(("fault", "kind"), [("cut", "truncated"), ("close", "network"), ("reset", "network")])
async def test_a_broken_stream_keeps_its_text_and_is_not_retried(client, fault, kind):
    seen_all = anyio.Event()
    pieces = [*encode_reply("anthropic-messages", HANGS), seen_all]
    async with LoopbackServer(ServerResponse(pieces, headers={"request-id": "r1"}, fault=fault)) as server:
        async with client.stream(server.model(), "Hi") as events:
            await read_until_kept(events)
            seen_all.set()
            message = await events.result()
    assert (message.text, message.failure.kind, message.failure.retryable) == ("kept text", kind, True)
    assert (message.failure.request_id, len(server.requests)) == ("r1", 1)


async def test_closing_a_client_aborts_its_streams(client):
    async with LoopbackServer(HANGS) as server, client.stream(server.model(), "Hi") as events:
        seen = await read_until_kept(events)
        unentered = client.stream(server.model(), "Hi")
        await client.aclose()
        await assert_aborted(server, events, seen)
        async with unentered:
            assert [event.type async for event in unentered] == ["start", "error"]
        with pytest.raises(RuntimeError, match="closed"):
            client.stream(server.model(), "Hi")
    assert len(server.requests) == 1


async def test_the_module_functions_leave_no_connection():
    async with LoopbackServer("one", HANGS) as server:
        assert (await complete(server.model(), "Hi")).text == "one"
        await server.wait_closed()
        async with stream(server.model(), "Hi") as events:
            seen = await read_until_kept(events)
        await assert_aborted(server, events, seen)


def test_one_global_client_serves_one_loop_after_another():
    client = Client()

    async def use():
        async with LoopbackServer("fine") as server:
            return (await client.complete(server.model(), "Hi")).text

    assert [anyio.run(use, backend=backend) for backend in ("asyncio", "trio", "asyncio")] == ["fine"] * 3
    anyio.run(client.aclose)


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize(
    ("anyio_backend", "how"),
    [*itertools.product(["asyncio", "trio"], ["abort", "scope"]), ("asyncio", "task"), ("asyncio", "task twice")],
)
async def test_a_stop_at_every_await_of_a_request_and_its_retry(client, server_tls, monkeypatch, tls, how):
    from anyio_events.client._call import RunningCall

    run = RunningCall.run
    monkeypatch.setattr(RunningCall, "run", lambda self: calling_at_each_await(run(self), lambda: inject()))
    answers = {}

    def answer(request):
        first = answers.setdefault(request.body, request) is request
        return ServerResponse.error(503, retry_after=0.001) if first else ServerResponse("one two", fault="close")

    async def use(events):
        async with events:
            await events.result()
            await anyio.sleep_forever() if stopped and how != "abort" else None

    def inject():
        nonlocal stopped
        if next(awaits) == at or (stopped and how == "task twice"):
            stopped = True
            events.abort() if how == "abort" else scope.cancel() if how == "scope" else task.cancel()

    async with LoopbackServer(answer, repeat=True, tls=server_tls if tls else None) as server:
        await anyio.wait_all_tasks_blocked()
        tasks = task_ids()
        for at in itertools.count():
            awaits, stopped = itertools.count(), False
            events = client.stream(server.model(), f"Hi {at}", headers={"connection": "close"})
            with anyio.CancelScope() as scope:
                if how.startswith("task"):
                    await asyncio.wait([task := asyncio.create_task(use(events))])
                    assert task.cancelled() == stopped
                else:
                    await use(events)
            check_protocol(await read_all(events), events.result_nowait())
            assert events.result_nowait().stop_reason in (("aborted", "stop") if stopped else ("stop",))
            await server.wait_closed()
            await anyio.lowlevel.checkpoint()
            assert task_ids() <= tasks
            if not stopped:
                break
    assert at > 4
