"""Replies as servers really send them, by every route."""

import contextlib
import gzip
import random
import threading
import zlib

import anyio
import pytest

from anyio_events.http import HttpError
from anyio_events.http._decompress import MAX_OUTPUT
from tests.http.server import CHUNKED, LAST_CHUNK, OK, PATIENCE, always, chunk, fetch, once, read_all, sized

pytestmark = pytest.mark.anyio

TEXT = b"".join(b"data: %d\n\n" % number for number in range(2000))
BIG_UPLOAD = bytes(24_000_000)  # more than the kernel's buffers take


async def test_a_request_and_its_reply(routed):
    server, http = routed(always(sized(b"hello", b"X-Id: 1", b"X-Id: 2 ", b"X-Text: caf\xe9", status=429)))
    reply, body = await fetch(http, server.url, {"x-key": "k"}, b"question")
    assert (reply.status, body, reply.finished) == (429, b"hello", True)
    assert reply.headers == {"content-length": "5", "x-id": "1, 2", "x-text": "café"}
    assert server.requests[0]["body"] == b"question"


@pytest.mark.parametrize(
    "sent",
    [
        b"HTTP/1.1 200 OK\r\n\r\nok",
        b"HTTP/1.0 200 OK\r\n\r\nok",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nx-early: 1\r\n\r\n" + OK,
        CHUNKED + b"2;ext=1\r\nok\r\n0\r\nx-early: trailer\r\n\r\n",
        sized(b"ok", b"Content-Length: 2"),
        b"HTTP/1.1 200 OK\r\ncontent-length: 2, 2\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\ntransfer-encoding: chunked\r\n\r\n" + chunk(b"ok") + LAST_CHUNK,
        b"HTTP/1.1 200\ncontent-length:2\n\nok",
        CHUNKED + b"2 \r\nok\r\n0\r\nx-early: folded\r\n trailer\r\n\r\n",
    ],
    ids=["close", "http-1.0", "1xx", "trailers", "two-lengths", "listed-lengths", "both", "bare-lf", "spaces"],
)
async def test_framings(routed, sent):
    server, http = routed(once(sent))
    reply, body = await fetch(http, server.url)
    assert (reply.status, body) == (200, b"ok")
    assert "x-early" not in reply.headers


@pytest.mark.parametrize("sizes", [[], [3, 0, 5], [200_000] * 3, [7, 900_000, 0, 262_144, 9]])
async def test_a_body_in_pieces(serve, http, sizes):
    pieces = [random.Random(number).randbytes(size) for number, size in enumerate(sizes)]
    server = serve(always(OK))
    for _ in range(2):
        await fetch(http, server.url, body=pieces)
    assert ([request["body"] for request in server.requests], server.accepted) == ([b"".join(pieces)] * 2, 1)


async def test_a_folded_header(routed):
    server, http = routed(always(sized(b"ok", b"x-long: one", b"  two", b"\tthree", b"x-next: 1")))
    reply, _ = await fetch(http, server.url)
    assert reply.headers == {"content-length": "2", "x-long": "one two three", "x-next": "1"}


@pytest.mark.parametrize(
    "sent",
    [sized(b"ok", b"content-length: 3"), sized(b"ok", b"no colon"), b"SSH-2.0-OpenSSH\r\n", sized(b"", status=101)],
    ids=["two-lengths", "header", "not-http", "101"],
)
async def test_a_malformed_head_is_refused_at_once(serve, http, sent):
    with pytest.raises(HttpError, match="not valid HTTP") as caught:
        await fetch(http, serve(always(sent)).url)
    assert caught.value.kind == "protocol"


@pytest.mark.parametrize("route", ["direct", "httpx", "httpx2"])
async def test_an_upload_reports_its_progress(routed):
    progress = threading.Semaphore(0)

    def script(peer):
        request = peer.head()
        while progress.acquire(blocking=False):
            pass
        # The kernel's buffers hold less than this, so the client must report again before the body is whole.
        peer.body({"headers": {"content-length": len(BIG_UPLOAD) - 1_000_000}})
        reported = progress.acquire(blocking=False)
        peer.body({"headers": {"content-length": 1_000_000}})
        peer.send(sized(b"%b %r" % (request["headers"]["content-length"].encode(), reported)))

    server, http = routed(script)
    async with contextlib.aclosing(await http.post(server.url, {}, BIG_UPLOAD, progress.release)) as reply:
        assert await read_all(reply) == b"24000000 True"


async def test_a_redirect_is_not_followed(routed):
    server, http = routed(always(sized(b"", b"location: /elsewhere", status=307)))
    reply, _ = await fetch(http, server.url)
    assert (reply.status, len(server.requests)) == (307, 1)


@pytest.mark.parametrize(
    ("sent", "kind"),
    [
        (CHUNKED + chunk(b"kept"), "network"),
        (sized(b"kept and lost")[:-9], "network"),
        (CHUNKED + chunk(b"kept") + b"not a size\r\n", "protocol"),
        (sized(gzip.compress(b"kept")[:-4], b"content-encoding: gzip"), "network"),
    ],
    ids=["chunked", "sized", "malformed", "gzip"],
)
async def test_bytes_before_a_fault_come_first(routed, sent, kind):
    server, http = routed(once(sent))
    arrived = bytearray()
    async with contextlib.aclosing(await http.post(server.url, {}, b"")) as reply:
        with pytest.raises(HttpError) as caught:
            await read_all(reply, arrived)
        with pytest.raises(HttpError):
            await reply.read()
    assert (arrived, caught.value.kind, caught.value.retryable) == (b"kept", kind, kind == "network")


async def test_a_reset_does_not_pass_for_the_end_of_a_body(serve, http):
    go_on = threading.Event()

    def script(peer):
        peer.request()
        peer.send(b"HTTP/1.1 200 OK\r\n\r\nkept")
        go_on.wait(PATIENCE)
        peer.reset()

    async with contextlib.aclosing(await http.post(serve(script).url, {}, b"")) as reply:
        assert await reply.read() == b"kept"
        go_on.set()
        with pytest.raises(HttpError, match="broke in the middle"):
            await reply.read()


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (b"HTTP/1.1 200 OK\r\n", b"x-more: 1\r\n"),
        (b"HTTP/1.1 200 OK\r\nx-long: ", b"a"),
        (b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
        (CHUNKED + b"0\r\n", b"x-trailer: 1\r\n"),
        (CHUNKED + b"1;", b"a"),
    ],
    ids=["headers", "value", "1xx", "trailers", "extension"],
)
async def test_endless_headers_are_refused(serve, http, start, filler):
    def script(peer):
        peer.request()
        peer.send(start)
        while True:
            peer.send(filler * 1000)

    server = serve(script)
    with pytest.raises(HttpError, match="exceed") as caught:
        await fetch(http, server.url)
    assert (caught.value.kind, caught.value.retryable) == ("protocol", False)
    await server.has_open(0)


async def test_the_chunks_of_one_read_come_joined(serve, http):
    server = serve(always(CHUNKED + chunk(b"x") * 100 + LAST_CHUNK))
    async with contextlib.aclosing(await http.post(server.url, {}, b"")) as reply:
        assert not reply.finished
        assert await reply.read() == b"x" * 100
        assert reply.finished


async def test_a_slow_reader_slows_the_sender(serve, http):
    blocked = threading.Event()

    def script(peer):
        peer.request()
        peer.send(CHUNKED)
        peer.socket.settimeout(0.1)
        try:
            for _ in range(200):
                peer.send(chunk(bytes(1_000_000)))
        except TimeoutError:
            blocked.set()

    async with contextlib.aclosing(await http.post(serve(script).url, {}, b"")) as reply:
        await reply.read()
        assert await anyio.to_thread.run_sync(blocked.wait, PATIENCE)


@pytest.mark.parametrize("then", ["closes", "stops reading"])
async def test_an_early_error_during_a_big_upload_is_reported(serve, http, then):
    done = threading.Event()

    def script(peer):
        peer.head()
        peer.send(sized(b"too big", status=413))
        if then == "stops reading":
            done.wait()

    try:
        reply, body = await fetch(http, serve(script).url, body=BIG_UPLOAD)
    finally:
        done.set()
    assert (reply.status, body) == (413, b"too big")


async def test_an_early_success_does_not_stop_the_upload(serve, http):
    def script(peer):
        request = peer.head()
        peer.send(CHUNKED + chunk(b"got "))
        peer.send(chunk(b"%d" % len(peer.body(request)["body"])) + LAST_CHUNK)

    assert (await fetch(http, serve(script).url, body=BIG_UPLOAD))[1] == b"got 24000000"


@pytest.mark.parametrize(
    ("encoding", "compressed"),
    [
        (b"gzip", gzip.compress(TEXT)),
        (b"GZIP", gzip.compress(TEXT[:100]) + gzip.compress(TEXT[100:])),
        (b"deflate", zlib.compress(TEXT)),
        (b"deflate", zlib.compress(TEXT, wbits=-15)),
    ],
    ids=["gzip", "two-members", "deflate", "bare-deflate"],
)
async def test_compressed_bodies(routed, encoding, compressed):
    server, http = routed(always(sized(compressed, b"content-encoding: " + encoding)))
    assert (await fetch(http, server.url))[1] == TEXT


async def test_a_bomb_comes_in_bounded_pieces(routed):
    size = 40 * MAX_OUTPUT
    server, http = routed(always(sized(gzip.compress(bytes(size)), b"content-encoding: gzip")))
    sizes = []
    async with contextlib.aclosing(await http.post(server.url, {}, b"")) as reply:
        while not reply.finished:
            sizes.append(len(await reply.read()))
    assert (sum(sizes), max(sizes)) == (size, MAX_OUTPUT)


@pytest.mark.parametrize("encoding", ["gzip", "br"])
async def test_a_body_that_cannot_be_decompressed(serve, http, encoding):
    server = serve(always(sized(b"plain text", b"content-encoding: " + encoding.encode())))
    with pytest.raises(HttpError, match=encoding) as caught:
        await fetch(http, server.url)
    assert caught.value.kind == "protocol"


async def test_arbitrary_bytes_give_data_or_an_http_error(routed):
    rng = random.Random(1)
    seeds = [
        OK,
        CHUNKED + chunk(b"abc") + LAST_CHUNK,
        sized(zlib.compress(b"abc" * 9), b"content-encoding: deflate"),
        b"HTTP/1.1 101 Switch\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\nmore",
        sized(b"", b"location: http://[bad", status=302),
    ]
    replies = []
    for seed in seeds * 6:
        start = rng.randrange(len(seed))
        replies.append(seed[:start] + rng.randbytes(rng.randrange(3)) + seed[start + rng.randrange(3) :])
    replies += [*seeds, b"", rng.randbytes(200), sized(b"", b"set-cookie: \xff=\xfe"), OK]
    server, http = routed(lambda peer: peer.send(replies[int(peer.request()["body"])]))
    outcomes = set()
    for number in range(len(replies)):
        try:
            outcomes.add(type((await fetch(http, server.url, body=b"%d" % number))[1]))
        except HttpError:
            outcomes.add(HttpError)
    assert outcomes == {bytes, HttpError}
