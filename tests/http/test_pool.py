"""Reuse of connections, within one event loop and across several."""

import contextlib
import gc
import threading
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
    assert server.accepted == (3 if route == "proxy" else 1)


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
async def test_a_connection_closed_as_we_send_is_replaced(serve, http, how):
    def script(peer):
        once(OK)(peer)
        peer.request()
        if how == "reset":
            peer.reset()

    server = serve(script)
    await fetch(http, server.url)
    assert (await fetch(http, server.url, body=b"again"))[1] == b"ok"
    assert [request["body"] for request in server.requests] == [b"{}", b"again", b"again"]


@pytest.mark.parametrize(("last_words", "sendings"), [(b"", 2), (b"H", 1)])
async def test_a_request_is_resent_once_and_only_if_no_byte_came(serve, http, last_words, sendings):
    def script(peer):
        if peer.number == 0:
            once(OK)(peer)
        peer.request()
        if last_words:
            peer.send(last_words)

    server = serve(script)
    await fetch(http, server.url)
    with pytest.raises(HttpError, match="closed the connection"):
        await fetch(http, server.url)
    assert len(server.requests) == 1 + sendings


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
