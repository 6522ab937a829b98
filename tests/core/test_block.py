"""The block that owns a producer, and each way of leaving it."""

import asyncio
import contextvars
import gc
import threading

import anyio
import pytest

from anyio_events import NoResultError
from anyio_events.core import run_to_the_end

from .support import make_stream, read_all

pytestmark = pytest.mark.anyio


class Producer:
    """Pushes one event, waits for ever, and pushes another while it unwinds."""

    gone = False

    async def __call__(self, events):
        events.push("first")
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                for _ in range(5):
                    await anyio.lowlevel.checkpoint()
            events.push("unwinding")
            self.gone = True


ABORTED = ["first", "unwinding", ("aborted",)]


def set_deadline(events):
    events.cancel_scope.deadline = anyio.current_time()


@pytest.mark.parametrize("stop", [lambda e: e.abort(), lambda e: e.cancel_scope.cancel(), set_deadline])
@pytest.mark.parametrize("before_entering", [False, True])
async def test_an_abort_is_an_event_and_raises_nothing(stop, before_entering):
    events = make_stream().running(Producer())
    if before_entering:
        stop(events)
    async with events:
        stop(events)
        assert await read_all(events) == ABORTED


async def test_abort_from_a_thread_wakes_the_reader():
    async with make_stream().running(Producer()) as events:
        assert await events.receive() == "first"
        thread = threading.Thread(target=events.abort)
        thread.start()
        assert await read_all(events) == ABORTED[1:]
        thread.join()


@pytest.mark.parametrize("in_group", [False, True])
async def test_a_cancellation_goes_on_and_the_producer_is_gone(in_group):
    producer = Producer()
    async with anyio.create_task_group() as group:
        with anyio.CancelScope() as scope:
            scope.cancel()
            async with make_stream().running(producer, group if in_group else None) as events:
                await anyio.sleep_forever()
        assert scope.cancelled_caught
        assert producer.gone
    assert events.result_nowait() == ("aborted",)
    assert await read_all(events) == ABORTED


async def test_cancelling_the_producers_group_is_an_abort():
    async with anyio.create_task_group() as group:
        with anyio.CancelScope(shield=True):
            async with make_stream().running(Producer(), group) as events:
                group.cancel_scope.cancel()
                assert await read_all(events) == ABORTED


@pytest.mark.parametrize("kind", [ValueError, KeyboardInterrupt])
async def test_the_blocks_own_exception_comes_out_as_itself(kind):
    with pytest.raises(kind):
        async with make_stream().running(Producer()) as events:
            raise kind
    assert await read_all(events) == ABORTED


async def test_break_and_a_cancel_caught_inside_stop_nothing():
    async with make_stream().running(Producer()) as events:
        async for _ in events:
            break
        for wait in (events.receive, events.result):
            with anyio.move_on_after(0):
                await wait()
        await anyio.wait_all_tasks_blocked()
        assert events.push(("done",))


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_repeated_native_cancels_do_not_cut_the_join_short():
    producer = Producer()
    events = make_stream().running(producer)

    async def use():
        async with events:
            await anyio.sleep_forever()

    task = asyncio.create_task(use())
    await anyio.wait_all_tasks_blocked()
    while not task.done():
        task.cancel()
        await asyncio.sleep(0)
    assert task.cancelled()
    assert producer.gone
    assert await read_all(events) == ABORTED


async def test_a_generator_that_yields_inside_the_block_can_be_closed_by_another_task():
    producer = Producer()

    async def relay():
        async with make_stream().running(producer) as events:
            async for event in events:
                yield event

    generator = relay()
    with anyio.CancelScope():  # left while the generator is still inside its block
        assert await anext(generator) == "first"
    async with anyio.create_task_group() as group:
        group.start_soon(generator.aclose)
    assert producer.gone


@pytest.mark.filterwarnings("ignore:Async generator .* was garbage collected")
@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("collected", [False, True])
def test_an_abandoned_generator_crashes_nothing(backend, collected):
    events = make_stream().running(Producer())
    kept = []

    async def relay():
        async with events:
            async for event in events:
                yield event

    async def main():
        kept.append(relay())
        await anext(kept[0])
        if collected:
            kept.clear()
            gc.collect()
            await events.result()

    anyio.run(main, backend=backend)
    assert events.result_nowait() == ("aborted",)


def failing(error, *first):
    async def produce(events):
        for event in first:
            events.push(event)
        raise error

    return produce


async def test_on_error_reports_the_producers_exception():
    error = ValueError()
    async with make_stream().running(failing(error, 1)) as events:
        assert await read_all(events) == [1, ("error", error)]


@pytest.mark.parametrize(
    ("options", "error", "pushed", "read"),
    [
        ({"on_error": None}, ValueError(), [1], [1]),
        ({}, ValueError(), [("done",)], [("done",)]),
        ({}, SystemExit(), [], [("aborted",)]),
    ],
)
async def test_an_exception_that_no_event_reports_is_raised_on_leaving(options, error, pushed, read):
    with pytest.raises(type(error)) as raised:
        async with make_stream(**options).running(failing(error, *pushed)) as events:
            got = await read_all(events)
    assert raised.value is error
    assert got == read


async def test_a_hook_that_raises_cannot_leave_the_stream_open():
    with pytest.raises(ZeroDivisionError):
        async with make_stream(on_abort=lambda: 1 / 0).running(Producer()) as events:
            pass
    with pytest.raises(ZeroDivisionError):
        events.result_nowait()


async def test_the_producers_exception_is_logged_when_the_block_has_its_own(caplog):
    with pytest.raises(KeyError):
        async with make_stream(on_error=None).running(failing(ValueError("lost?"))) as events:
            await read_all(events)
            raise KeyError
    assert "lost?" in caplog.text


async def test_a_producer_that_returns_without_a_terminal_event():
    async def nothing(events):
        pass

    async with make_stream().running(nothing) as events:
        assert "without a terminal event" in str((await events.result())[1])
    async with make_stream(on_error=None).running(nothing) as events:
        with pytest.raises(NoResultError):
            await events.result()


async def test_the_producer_has_the_callers_context():
    variable = contextvars.ContextVar("variable")
    variable.set("mine")

    async def produce(events):
        events.push((variable.get(),))

    async with make_stream().running(produce) as events:
        assert await events.result() == ("mine",)


async def test_mistakes_name_their_fix():
    events = make_stream().running(Producer())
    for use in (events.receive, events.result):
        with pytest.raises(RuntimeError, match="async with"):
            await use()
    async with events:
        with pytest.raises(RuntimeError, match="new"):
            events.running(Producer())
        with pytest.raises(RuntimeError, match="once"):
            await events.__aenter__()


@pytest.mark.parametrize("in_group", [False, True])
async def test_clean_up_that_raises_wins_over_a_timeout_as_in_a_nursery(in_group):
    async def produce(events):
        try:
            await anyio.sleep_forever()
        finally:
            raise ZeroDivisionError

    async with anyio.create_task_group() as group:
        with pytest.raises(ZeroDivisionError), anyio.move_on_after(0.01):
            async with make_stream(on_error=None).running(produce, group if in_group else None):
                await anyio.sleep_forever()


async def test_a_stream_can_end_within_abort():
    async with make_stream().running(Producer(), ends_at_abort=True) as events:
        await anyio.wait_all_tasks_blocked()
        events.abort()
        assert events.result_nowait() == ("aborted",)
    assert await read_all(events) == ["first", ("aborted",)]


async def test_a_producer_that_sends_as_it_unwinds_does_not_wait_for_a_reader():
    async def produce(events):
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                for number in range(3):
                    await events.send(number)

    async with make_stream(max_buffer=1).running(produce) as events:
        pass
    assert await read_all(events) == [0, 1, 2, ("aborted",)]


async def test_run_to_the_end_outlasts_a_cancelled_scope():
    async def work():
        await anyio.wait_all_tasks_blocked()
        return "whole"

    with anyio.move_on_after(0):
        result = await run_to_the_end(work)
    assert result == "whole"
