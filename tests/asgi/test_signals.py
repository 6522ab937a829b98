"""How ChatApp shares SIGTERM and SIGINT with the server."""

import signal
from itertools import permutations

import anyio
import pytest

from anyio_events.asgi._signals import on_shutdown_signal

pytestmark = pytest.mark.anyio

BOTH = (signal.SIGTERM, signal.SIGINT)


@pytest.fixture
def server():
    """A handler of both signals, which lists those that it got."""

    def handler(number, _):
        handler.got.append(number)

    handler.got = []
    before = [signal.signal(number, handler) for number in BOTH]
    yield handler
    for number, previous in zip(BOTH, before, strict=True):
        signal.signal(number, previous)


def handlers():
    return [signal.getsignal(number) for number in BOTH]


@pytest.mark.parametrize("order", list(permutations(range(3))))
async def test_several_apps_leave_in_any_order(server, order):
    told = [anyio.Event() for _ in order]
    blocks = [on_shutdown_signal(each.set) for each in told]
    for block in blocks:
        block.__enter__()
    gone, *others = order
    blocks[gone].__exit__(None, None, None)
    signal.raise_signal(signal.SIGINT)
    for index in others:
        await told[index].wait()
        blocks[index].__exit__(None, None, None)
    assert (told[gone].is_set(), server.got, handlers()) == (False, [signal.SIGINT], [server, server])


async def test_a_handler_that_was_set_meanwhile_stays(server):
    with on_shutdown_signal(lambda: None):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    assert handlers() == [signal.SIG_IGN, server]


async def test_nothing_changes_without_a_server_or_outside_the_main_thread(server):
    def look():
        with on_shutdown_signal(lambda: None):
            return handlers()

    assert await anyio.to_thread.run_sync(look) == [server, server]
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    assert look() == [signal.SIG_DFL, server]
