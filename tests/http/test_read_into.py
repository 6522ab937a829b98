"""Replies that are read outside their own task."""

import threading
from contextlib import aclosing
from contextvars import ContextVar

import anyio
import pytest

from anyio_events import Client, Model
from anyio_events.client import _exchange
from anyio_events.http import _watcher
from anyio_events.testing import encode_reply
from tests.http.server import CHUNKED, LAST_CHUNK, chunk

pytestmark = pytest.mark.anyio

PIECES = [b"%d," % number for number in range(8)]


def in_step(pieces, turn_of):
    """A script that sends each piece, and the end of the body, when the semaphore of the request allows."""

    def script(peer):
        while True:
            turn = turn_of(peer.request()["body"])
            peer.send(CHUNKED)
            for data in [*map(chunk, pieces), LAST_CHUNK]:
                if not turn.acquire(timeout=30):
                    return
                peer.send(data)

    return script


@pytest.mark.parametrize("ending", ["raises", "is cancelled", "has had enough", "is closed"])
async def test_other_replies_go_on_when_the_first_one(ending, serve, http):
    turns = {name: threading.Semaphore(0) for name in (b"first", b"second", b"third")}
    server = serve(in_step(PIECES, turns.get))
    got = {name: [] for name in turns}
    well_begun = {name: anyio.Event() for name in turns}
    replies, errors = {}, {}
    whose = ContextVar("whose")  # An output type's validators run in take(), and must see their own request's.

    async def read(name):
        whose.set(name)

        def take(data):
            got[whose.get()].append(data)
            if len(got[name]) == 3:
                well_begun[name].set()
            else:
                turns[name].release()
            if name == b"first" and len(got[name]) == 4:
                if ending == "raises":
                    raise LookupError
                return False
            return bool(data)

        async with aclosing(await http.post(server.url, {}, name)) as replies[name]:
            turns[name].release()
            try:
                await replies[name].read_into(take)
            except Exception as error:
                errors[name] = type(error).__name__

    async with anyio.create_task_group() as others:
        async with anyio.create_task_group() as first:
            for name, group in zip(turns, (first, others, others), strict=True):
                group.start_soon(read, name)
                await well_begun[name].wait()
            if ending == "is cancelled":
                first.cancel_scope.cancel()
            elif ending == "is closed":
                await replies[b"first"].aclose()
            else:
                turns[b"first"].release()
        for turn in turns.values():
            turn.release(1 if turn is not turns[b"first"] else len(PIECES))

    assert got[b"first"] == PIECES[: 3 if ending.startswith("is") else 4]
    assert got[b"second"] == got[b"third"] == [*PIECES, b""]
    assert errors == {"raises": {b"first": "LookupError"}, "is closed": {b"first": "HttpError"}}.get(ending, {})
    assert _watcher._shared_epoll.get() is None


async def test_a_connection_is_reused_when_its_body_ends_after_the_reader_has_left(start_server, monkeypatch):
    monkeypatch.setattr(_exchange, "_DRAIN_SECONDS", 30)
    events = encode_reply("anthropic-messages", "one two three")
    turn = threading.Semaphore(0)
    server = start_server(in_step([b"".join(events[:3]), events[3], events[4], b"".join(events[5:])], lambda _: turn))
    async with Client() as client:
        for _ in range(10):  # trio runs the reader and the producer in either order
            async with client.stream(Model("m", "anthropic-messages", "local", server.url), "Count") as stream:
                async for event in stream:
                    if event.type in ("start", "text_delta", "done"):
                        turn.release()
            assert stream.result_nowait().text == "one two three"
    assert server.accepted == 1
