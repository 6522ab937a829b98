"""Reuse of connections, within one event loop and across several."""

import contextlib
import gc
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from anyio_events.http import Http, HttpError, _pool
from tests.http.server import CHUNKED, OK, PATIENCE, always, chunk, fetch, once, read_all, sized

pytestmark = pytest.mark.anyio


async def test_a_connection_is_reused(routed, route):
    server, http = routed(always(OK))
    for _ in range(3):
        assert (await fetch(http, server.url))[1] == b"ok"
    assert server.accepted == (3 if route == "socks" else 1)


@pytest.mark.parametrize(
    "sent",
    [sized(b"ok", b"connection: close"), OK + sized(b"unasked"), OK + b"junk"],
    ids=["close", "two", "junk"],
)
async def test_a_doubtful_connection_is_not_kept(serve, http, sent):
    server = serve(always(sent))
    assert (await fetch(http, server.url))[1] == b"ok"
    await server.has_open(0)


async def test_a_connection_serves_only_its_origin(serve, http):
    for body in (b"first", b"second"):
        assert (await fetch(http, serve(always(sized(body))).url))[1] == body


async def test_closing_an_old_reply_again_does_not_touch_its_connection(serve, http):
    server = serve(always(OK))
    old, _ = await fetch(http, server.url)
    async with contextlib.aclosing(await http.post(server.url, {}, b"")) as reply:
        await old.aclose()
        assert (await old.read(), await read_all(reply)) == (b"", b"ok")
    await fetch(http, server.url)
    assert server.accepted == 1


@pytest.mark.parametrize("last_words", [b"", sized(b"idle", status=408)], ids=["closed", "408"])
async def test_a_stale_connection_is_replaced(serve, http, last_words):
    pooled = threading.Event()

    def script(peer):
        once(OK)(peer)
        pooled.wait(PATIENCE)
        if peer.number == 0 and last_words:
            peer.send(last_words)

    server = serve(script)
    await fetch(http, server.url)
    pooled.set()
    await server.has_open(0)
    assert (await fetch(http, server.url))[1] == b"ok"


@pytest.mark.parametrize("how", ["close", "reset"])
async def test_a_request_that_may_have_been_taken_is_not_sent_again(routed, route, how):
    def script(peer):
        if route != "socks":  # which reuses nothing
            once(OK)(peer)
        peer.request()
        if how == "reset":
            peer.reset()

    server, http = routed(script)
    if route != "socks":
        await fetch(http, server.url)
    with pytest.raises(HttpError) as caught:
        await fetch(http, server.url, body=b"once")
    assert caught.value.retryable
    assert [request["body"] for request in server.requests].count(b"once") == 1


@pytest.mark.parametrize(("timeout", "connections"), [(1, 2), (5, 1)])
async def test_the_servers_keep_alive_timeout_is_kept_clear_of(serve, http, timeout, connections):
    server = serve(always(sized(b"ok", b"keep-alive: timeout=%d, max=100" % timeout)))
    for _ in range(2):
        await fetch(http, server.url)
    assert server.accepted == connections


async def test_idle_connections_close_with_no_further_request(start_server, http, monkeypatch):
    monkeypatch.setattr(_pool, "SWEEP_SECONDS", 0.01)
    server = start_server(always(OK))
    others = set(threading.enumerate())
    for reply in [await http.post(server.url, {}, b"") for _ in range(20)]:
        await read_all(reply)
        await reply.aclose()
    [sweeper] = [thread for thread in set(threading.enumerate()) - others if "anyio_events" in thread.name]
    await server.has_open(20)
    later = _pool.monotonic() + _pool.IDLE_SECONDS
    monkeypatch.setattr(_pool, "monotonic", lambda: later)
    await server.has_open(0)
    sweeper.join(PATIENCE)
    assert not sweeper.is_alive()


@pytest.mark.parametrize("reuse", [True, False])
async def test_no_thread_is_left(start_server, reuse):
    server, http = start_server(always(OK)), Http(reuse=reuse)
    others = set(threading.enumerate())
    await fetch(http, server.url)
    if reuse:
        await http.aclose()
    assert not [thread for thread in set(threading.enumerate()) - others if "anyio_events" in thread.name]
    await server.has_open(0)


async def test_an_idle_connection_expires(serve, http, monkeypatch):
    server = serve(always(OK))
    await fetch(http, server.url)
    later = _pool.monotonic() + _pool.IDLE_SECONDS
    monkeypatch.setattr(_pool, "monotonic", lambda: later)
    await fetch(http, server.url)
    assert server.accepted == 2
    await server.has_open(1)


async def test_open_connections_have_no_cap_but_idle_ones_do(serve, http, monkeypatch):
    monkeypatch.setattr(_pool, "MAX_IDLE", 3)
    server = serve(always(OK))
    replies = [await http.post(server.url, {}, b"") for _ in range(8)]
    await server.has_open(8)
    for reply in replies:
        await read_all(reply)
        await reply.aclose()
    await server.has_open(3)


async def test_a_reply_that_outlives_aclose_is_not_pooled(serve, http):
    server = serve(always(OK))
    async with contextlib.aclosing(await http.post(server.url, {}, b"")) as reply:
        await http.aclose()
        assert await read_all(reply) == b"ok"
    await server.has_open(0)


async def test_an_unfinished_reply_closes_its_connection(routed):
    server, http = routed(always(CHUNKED + chunk(b"a")))
    async with contextlib.aclosing(await http.post(server.url, {}, b"")) as reply:
        assert (await reply.read(), reply.finished) == (b"a", False)
    await server.has_open(0)


BACKENDS = ["asyncio", "trio", "trio", "asyncio"]


async def fetch_thrice(http, url):
    return [(await fetch(http, url))[1] for _ in range(3)]


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("end", ["aclose", "drop", "drop in a cycle"])
def test_event_loops_share_an_http_but_no_connection(serve, client_tls, threads, end):
    server = serve(always(OK))
    holder = [Http(ssl_context=client_tls)]
    with ThreadPoolExecutor(threads) as executor:
        results = executor.map(lambda name: anyio.run(fetch_thrice, holder[0], server.url, backend=name), BACKENDS)
        assert list(results) == [[b"ok"] * 3] * 4
    assert server.accepted == 4
    if end == "aclose":
        anyio.run(holder[0].aclose, backend="trio")
    else:
        if end == "drop in a cycle":
            holder[0].cycle = holder[0]
        holder.clear()
        gc.collect()
    server.wait_for_open(0)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_loop_for_each_job_leaves_no_dead_connections(start_server, monkeypatch, backend):
    server, http = start_server(always(OK)), Http()
    monkeypatch.setattr(_pool, "SWEEP_SECONDS", 1000)
    for _ in range(10):
        anyio.run(fetch, http, server.url, backend=backend)
    server.wait_for_open(1)  # Each job closed the one before it.
    anyio.run(http.aclose)

    monkeypatch.setattr(_pool, "SWEEP_SECONDS", 0.01)
    anyio.run(fetch, http, server.url, backend=backend)
    server.wait_for_open(0)  # The thread closes the last.


@contextlib.contextmanager
def forked_child(then=lambda: None):
    """A child that holds copies of our sockets. It runs ``then`` before the block, and ends with the block."""
    ready, go_on = os.pipe(), os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about the test server's threads
        pid = os.fork()
    if pid == 0:
        try:
            then()
            os.write(ready[1], b"!")
            os.read(go_on[0], 1)
        finally:
            os._exit(0)
    os.close(ready[1])
    try:
        assert os.read(ready[0], 1) == b"!"
        yield
    finally:
        os.write(go_on[1], b"!")
        os.waitpid(pid, 0)
        for fd in (ready[0], *go_on):
            os.close(fd)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork()")
class TestFork:
    async def test_the_server_sees_a_close_though_a_child_holds_the_socket(self, serve, http):
        server = serve(always(CHUNKED + chunk(b"a")))
        reply = await http.post(server.url, {}, b"")
        with forked_child():
            await reply.aclose()
            await server.has_open(0)

    async def test_a_child_that_closes_its_copies_leaves_the_parents_alone(self, serve, http):
        go_on = threading.Event()

        def script(peer):
            if peer.request()["body"] == b"slow":
                peer.send(OK[:-1])
                go_on.wait(PATIENCE)
                peer.send(OK[-1:])
            else:
                peer.send(OK)
            always(OK)(peer)

        def close_everything():
            assert not http._pool._idle
            reply._release()

        server = serve(script)
        async with contextlib.aclosing(await http.post(server.url, {}, b"slow")) as reply:
            await fetch(http, server.url)
            with forked_child(close_everything):
                go_on.set()
                assert await read_all(reply) == b"ok"
                assert (await fetch(http, server.url))[1] == b"ok"
        assert server.accepted == 2


@pytest.mark.parametrize(
    "head", [b"HTTP/1.1 200 OK\r\ncontent-length: 99", b"HTTP/1.0 200 OK\r\nconnection: keep-alive"]
)
async def test_a_body_whose_end_is_in_doubt_is_the_connections_last(start_server, http, head):
    server = start_server(always(head + b"\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"))
    for _ in range(2):
        assert (await fetch(http, server.url))[1] == b"ok"
    assert server.accepted == 2
