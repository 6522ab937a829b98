"""A stream as a queue with one reader and one result."""

import asyncio
import gc

import anyio
import pytest
from anyio.abc import ObjectReceiveStream
from anyio.streams.memory import MemoryObjectSendStream

from anyio_events import NoResultError, ResultFuture

from .support import make_stream, read_all

pytestmark = pytest.mark.anyio


def test_it_can_be_made_and_filled_outside_a_loop_and_dropped_unread():
    events = make_stream()
    assert events.push(1)
    with pytest.raises(anyio.WouldBlock):
        events.result_nowait()
    events.abort()
    assert events.result_nowait() == ("aborted",)
    make_stream().push(1)
    gc.collect()


async def test_the_terminal_event_is_last_and_gives_the_result():
    events = make_stream()
    assert [events.push(event) for event in (1, 2, ("done",), 3, ("again",))] == [True, True, True, False, False]
    assert await events.result() == ("done",)
    assert await read_all(events) == [1, 2, ("done",)]
    with pytest.raises(anyio.EndOfStream):
        await events.receive()


async def test_end_never_leaves_result_hanging():
    events = make_stream()
    events.end()
    with pytest.raises(NoResultError):
        await events.result()
    events = make_stream()
    events.end(result=None)
    events.end(result="late")
    assert await events.result() is None


async def test_a_second_reader_is_refused_and_the_first_is_unharmed():
    events = make_stream()
    got = []

    async def first():
        got.extend(await read_all(events))

    async with anyio.create_task_group() as group:
        group.start_soon(first)
        await anyio.wait_all_tasks_blocked()
        with pytest.raises(anyio.BusyResourceError):
            await events.receive()
        events.push(("done",))
    assert got == [("done",)]


async def test_send_waits_for_the_reader_unless_the_result_is_awaited():
    events = make_stream(max_buffer=3)
    sent = []

    async def produce(events):
        for number in range(10):
            await events.send(number)
            sent.append(number)
        events.push(("done",))

    async with events.running(produce):
        await anyio.wait_all_tasks_blocked()
        assert sent == [0, 1]
        assert await events.receive() == 0
        await anyio.wait_all_tasks_blocked()
        assert sent == [0, 1, 2]
        assert await events.result() == ("done",)
        assert await read_all(events) == [*range(1, 10), ("done",)]


async def test_every_receive_notices_a_cancelled_scope_and_loses_nothing():
    events = make_stream()
    for number in range(200):
        events.push(number)
    for number in range(200):
        with anyio.CancelScope() as scope:
            scope.cancel()
            await events.receive()
        assert scope.cancelled_caught
        assert await events.receive() == number


async def test_a_receive_answers_to_the_scope_of_its_own_task():
    events = make_stream()
    for number in range(3):
        events.push(number)

    async def read_when_cancelled():
        with anyio.CancelScope() as scope:
            scope.cancel()
            await events.receive()
        assert scope.cancelled_caught

    assert await events.receive() == 0
    async with anyio.create_task_group() as group:
        group.start_soon(read_when_cancelled)
    assert await events.receive() == 1
    await read_when_cancelled()
    assert events.unread == 1


async def test_a_receive_in_a_cancelled_scope_is_not_overtaken_by_a_push():
    events = make_stream()

    async def push():
        events.push(1)

    async with anyio.create_task_group() as group:
        group.start_soon(push)
        with anyio.CancelScope() as scope:
            scope.cancel()
            await events.receive()
    assert scope.cancelled_caught


async def test_a_reader_and_a_sender_that_never_wait_still_let_others_run():
    events = make_stream(max_buffer=float("inf"))
    turns = 0

    async def other():
        nonlocal turns
        while True:
            turns += 1
            await anyio.lowlevel.checkpoint()

    async with anyio.create_task_group() as group:
        group.start_soon(other)
        for number in range(640):
            await events.send(number)
        after_sending = turns
        for _ in range(640):
            await events.receive()
        group.cancel_scope.cancel()
    assert after_sending >= 9
    assert turns - after_sending >= 9


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("cancel_first", [False, True])
async def test_a_native_cancel_in_the_same_tick_as_a_push_loses_nothing(cancel_first):
    events = make_stream()
    reader = asyncio.create_task(events.receive())
    await anyio.wait_all_tasks_blocked()
    for step in [reader.cancel, lambda: events.push(1)][:: 1 if cancel_first else -1]:
        step()
    with pytest.raises(asyncio.CancelledError):
        await reader
    assert await events.receive() == 1


async def test_a_future_serves_many_waiters_and_survives_a_cancelled_one():
    future = ResultFuture()
    got = []

    async def wait():
        got.append(await future.result())

    with anyio.move_on_after(0):
        await wait()
    async with anyio.create_task_group() as group:
        group.start_soon(wait)
        group.start_soon(wait)
        await anyio.wait_all_tasks_blocked()
        assert future.set_result(1)
        assert not future.set_exception(ValueError())
    assert got == [1, 1]


async def test_it_is_an_anyio_stream_and_can_be_read_without_waiting():
    events = make_stream()
    assert isinstance(events, ObjectReceiveStream)
    with pytest.raises(anyio.WouldBlock):
        events.receive_nowait()
    events.push(1)
    events.push(("done",))
    assert [events.receive_nowait(), events.receive_nowait()] == [1, ("done",)]
    with pytest.raises(anyio.EndOfStream):
        events.receive_nowait()


async def test_every_event_crosses_the_channel_even_to_a_waiting_reader(monkeypatch):
    crossed, send_nowait = [], MemoryObjectSendStream.send_nowait
    monkeypatch.setattr(
        MemoryObjectSendStream, "send_nowait", lambda self, item: (crossed.append(item), send_nowait(self, item))
    )
    events = make_stream()
    async with anyio.create_task_group() as group:
        group.start_soon(read_all, events)
        for event in (1, 2, ("done",)):
            await anyio.wait_all_tasks_blocked()
            events.push(event)
    assert crossed == [1, 2, ("done",)]
