"""A cancel at any await closes the socket, and leaves no task and no pool slot."""

import asyncio
import contextlib
import itertools
import os
import socket
import threading
import types

import anyio
import pytest

from anyio_events.http import HttpError
from anyio_events.http._dial import dial
from tests.http.server import CHUNKED, LAST_CHUNK, OK, PATIENCE, always, chunk, fetch, read_all, sized

pytestmark = pytest.mark.anyio

USE_UVLOOP = bool(os.environ.get("ANYIO_EVENTS_UVLOOP"))


@types.coroutine
def calling_at_each_await(coroutine, callback):
    resume, value = coroutine.send, None
    while True:
        try:
            request = resume(value)
        except StopIteration as stop:
            return stop.value
        callback()
        try:
            resume, value = coroutine.send, (yield request)
        except BaseException as error:
            resume, value = coroutine.throw, error


async def run_cancelled(work, how, at):
    """Cancel ``work()`` at its await number ``at``, and return whether it got that far."""
    awaits = itertools.count()
    reached = False

    def inject():
        nonlocal reached
        number = next(awaits)
        reached |= number == at
        if how == "scope" and number == at:
            scope.cancel()
        elif how != "scope" and number - at in how:
            task.cancel()

    async def main():
        await calling_at_each_await(work(), inject)

    if how == "scope":
        with anyio.CancelScope() as scope:
            await main()
            await anyio.lowlevel.checkpoint()
        assert scope.cancelled_caught == reached
    else:
        task = asyncio.create_task(main())
        await asyncio.wait([task])
        assert task.cancelled() == reached, task
        if not reached:
            task.result()
    return reached


# For Task.cancel(): at which awaits, counted from the first cancel.
@pytest.fixture(
    params=[
        ("trio", "scope"),
        ("asyncio", "scope"),
        ("asyncio", [0]),
        ("asyncio", [0, 1]),
        ("asyncio", [0, 2]),
    ],
    ids=["trio-scope", "asyncio-scope", "task-once", "task-twice", "task-twice-later"],
)
def cancellation(request):
    return request.param


def stalls(peer):
    peer.request()
    peer.send(CHUNKED + chunk(b"a") + chunk(b"b") + chunk(b"c"))
    peer.wait_for_close()


def task_ids():
    return {task.id for task in anyio.get_running_tasks()}


class TestAtEveryAwait:
    @pytest.fixture
    def anyio_backend(self, cancellation):
        return cancellation[0], {"use_uvloop": USE_UVLOOP} if cancellation[0] == "asyncio" else {}

    async def check(self, cancellation, server, work, user_client=None):
        await work()
        await server.has_open(0)
        tasks = task_ids()
        for at in itertools.count():
            reached = await run_cancelled(work, cancellation[1], at)
            await server.has_open(0)
            assert task_ids() <= tasks
            if user_client:
                assert user_client._transport._pool._requests == []
            if not reached:
                break
        assert at >= 3

    async def test_a_reply_left_midway(self, cancellation, routed, user_client):
        server, http = routed(stalls)

        async def work():
            async with contextlib.aclosing(await http.post(server.url, {}, b"{}")) as reply:
                assert (await reply.read()).startswith(b"a")
                await anyio.lowlevel.checkpoint()  # the reader's loop body

        await self.check(cancellation, server, work, user_client)

    async def test_a_reply_read_whole(self, cancellation, routed, user_client):
        server, http = routed(always(sized(b"ok", b"connection: close")))
        await self.check(cancellation, server, lambda: fetch(http, server.url), user_client)

    async def test_through_tinyproxy(self, cancellation, serve, http, tinyproxy, monkeypatch):
        server = serve(lambda peer: (peer.request(), peer.send(OK), stalls(peer)))
        monkeypatch.setenv("ALL_PROXY", tinyproxy)

        async def work():
            async with contextlib.aclosing(http):
                await fetch(http, server.url)
                async with contextlib.aclosing(await http.post(server.url, {}, b"{}")) as reply:
                    await reply.read()

        await self.check(cancellation, server, work)

    async def test_a_big_upload_to_a_named_host_and_then_reuse(self, cancellation, serve, http, monkeypatch):
        server = serve(always(CHUNKED + chunk(b"ok") + LAST_CHUNK))
        upload = bytes(1_000_000)

        def two_addresses(host, port, **_):
            return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port))] * 2

        monkeypatch.setattr(socket, "getaddrinfo", two_addresses)
        url = server.url.replace("127.0.0.1", "localhost")

        async def work():
            async with contextlib.aclosing(http):
                assert (await fetch(http, url, body=upload))[1] == b"ok"
                assert (await fetch(http, url))[1] == b"ok"

        await self.check(cancellation, server, work)


async def test_no_request_leaves_after_a_cancellation_during_connecting(start_server, http, monkeypatch):
    async def dial_and_cancel(host, port):
        sock = await dial(host, port)
        scope.cancel()
        return sock

    server = start_server(always(OK))
    monkeypatch.setattr("anyio_events.http._route.dial", dial_and_cancel)
    with anyio.CancelScope() as scope:
        await fetch(http, server.url)
    await server.has_open(0)
    assert (server.accepted, server.requests) == (1, [])


async def test_a_read_notices_a_cancelled_scope_though_bytes_are_waiting(routed):
    server, http = routed(always(OK))
    async with contextlib.aclosing(await http.post(server.url, {}, b"")) as reply:
        with anyio.CancelScope() as scope:
            scope.cancel()
            await reply.read()
        assert scope.cancelled_caught
        assert await read_all(reply) == b"ok"


async def test_a_cancelled_read_loses_nothing_and_never_looks_like_the_end(routed, route):
    go_on = threading.Event()

    def script(peer):
        peer.request()
        peer.send(CHUNKED)
        go_on.wait(PATIENCE)
        peer.send(chunk(b"late") + LAST_CHUNK)

    server, http = routed(script)
    async with contextlib.aclosing(await http.post(server.url, {}, b"")) as reply:
        async with anyio.create_task_group() as group:
            group.start_soon(reply.read)
            await anyio.wait_all_tasks_blocked()
            group.cancel_scope.cancel()
        go_on.set()
        if route == "direct" or route.endswith("proxy"):
            assert await read_all(reply) == b"late"
        else:
            with pytest.raises(HttpError, match="interrupted"):
                await reply.read()


async def test_a_fast_sender_neither_starves_other_tasks_nor_outruns_a_cancel(serve, http):
    def floods(peer):
        peer.request()
        peer.send(CHUNKED)
        while True:
            peer.send(chunk(bytes(1_000_000)))

    reads = 0

    async def read_forever():
        nonlocal reads
        while reads < 2000:
            await reply.read()
            reads += 1

    server = serve(floods)
    async with contextlib.aclosing(await http.post(server.url, {}, b"")) as reply:
        for _ in range(10):
            reads = 0
            async with anyio.create_task_group() as group:
                group.start_soon(read_forever)
                while reads < 5:
                    await anyio.lowlevel.checkpoint()
                group.cancel_scope.cancel()
            assert reads <= 8


async def test_closing_wakes_a_reader_in_another_task(serve, http):
    server = serve(stalls)
    reply = await http.post(server.url, {}, b"")

    async def read():
        with pytest.raises(HttpError, match="closed"):
            await read_all(reply)

    async with anyio.create_task_group() as group:
        group.start_soon(read)
        await anyio.wait_all_tasks_blocked()
        await reply.aclose()
    await server.has_open(0)


async def test_the_pool_closes_in_a_cancelled_scope(serve, http):
    server = serve(always(OK))
    await fetch(http, server.url)
    await server.has_open(1)
    with anyio.CancelScope() as scope:
        scope.cancel()
        await http.aclose()
    await server.has_open(0)
