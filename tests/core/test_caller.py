"""Nothing starts once the caller is cancelled, even while the block's body can't notice that yet."""

import asyncio
import threading
from contextlib import suppress

import anyio
import pytest
from anyio import to_thread

from anyio_events import merge, tee
from anyio_events.core import wait_while_caller_is_cancelled

from .support import make_stream, read_all

pytestmark = pytest.mark.anyio


class Worker:
    """A producer that starts its work once it is told to."""

    def __init__(self):
        self.go = anyio.Event()
        self.started = False

    async def __call__(self, events):
        await self.go.wait()
        await wait_while_caller_is_cancelled()
        self.started = True
        events.push(("done",))

    async def try_to_start(self):
        with anyio.CancelScope(shield=True):
            self.go.set()
            await anyio.wait_all_tasks_blocked()


def alone(worker):
    return make_stream().running(worker)


def nested(worker):
    async def produce(outer):
        async with alone(worker) as inner:
            outer.push(await inner.result())

    return make_stream().running(produce)


SHAPES = [alone, nested, lambda worker: merge(alone(worker)), lambda worker: merge(nested(worker))]


async def let_pass(deadline):
    with anyio.CancelScope(shield=True):
        await anyio.sleep_until(deadline + 0.001)


@pytest.mark.parametrize("shape", [*SHAPES, lambda worker: tee(alone(worker))])
async def test_a_deadline_that_passes_under_a_shield(shape):
    worker = Worker()
    with anyio.move_on_after(0.01) as scope:
        async with shape(worker):
            await let_pass(scope.deadline)
            await worker.try_to_start()
            await anyio.sleep_forever()
    assert scope.cancelled_caught
    assert not worker.started


async def test_a_deadline_that_passes_while_the_body_waits_for_a_thread():
    worker, release = Worker(), threading.Event()

    async def meanwhile():
        await let_pass(scope.deadline)
        await worker.try_to_start()
        release.set()

    async with anyio.create_task_group() as group:
        with anyio.move_on_after(0.05) as scope:
            async with alone(worker) as events:
                group.start_soon(meanwhile)
                await to_thread.run_sync(release.wait)
                await read_all(events)
    assert (worker.started, events.result_nowait()) == (False, ("aborted",))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("wait", [read_all, lambda events: events.result()])
@pytest.mark.parametrize("already_waiting", [False, True])
async def test_a_deadline_that_was_moved_stops_nothing(shape, wait, already_waiting):
    worker = Worker()

    async def later(deadline):
        await let_pass(deadline)
        await worker.try_to_start()

    async with anyio.create_task_group() as group:
        with anyio.move_on_after(0.01) as scope:
            async with shape(worker) as events:
                first, scope.deadline = scope.deadline, scope.deadline + 60
                if already_waiting:
                    group.start_soon(later, first)
                else:
                    await later(first)
                await wait(events)
    assert worker.started


async def test_a_tee_goes_on_when_any_branch_is_read():
    worker = Worker()
    with anyio.move_on_after(0.01) as scope:
        async with tee(alone(worker)) as (_, second):
            first, scope.deadline = scope.deadline, scope.deadline + 60
            await let_pass(first)
            await worker.try_to_start()
            assert await read_all(second) == [("done",)]


async def test_a_caller_that_only_polls_lets_the_producer_go_on():
    worker = Worker()
    with anyio.move_on_after(0.01) as scope:
        async with alone(worker) as events:
            first, scope.deadline = scope.deadline, scope.deadline + 60
            await let_pass(first)
            await worker.try_to_start()
            with pytest.raises(anyio.WouldBlock):
                events.receive_nowait()
            await anyio.wait_all_tasks_blocked()
            assert events.receive_nowait() == ("done",)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_task_that_cleans_up_after_a_native_cancel():
    worker = Worker()

    async def use():
        async with alone(worker):
            try:
                await anyio.sleep_forever()
            finally:
                worker.go.set()
                for _ in range(10):
                    await asyncio.sleep(0)

    task = asyncio.create_task(use())
    await anyio.wait_all_tasks_blocked()
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
    assert not worker.started


async def test_a_task_group_sees_a_plain_cancel_under_a_shield():
    worker = Worker()
    async with anyio.create_task_group() as group:
        async with make_stream().running(worker, group) as events:
            group.cancel_scope.cancel()
            await worker.try_to_start()
    assert (worker.started, events.result_nowait()) == (False, ("aborted",))


async def test_shielded_clean_up_may_still_start_work():
    worker = Worker()
    worker.go.set()

    async def produce(events):
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                async with alone(worker) as inner:
                    await inner.result()

    with anyio.move_on_after(0):
        async with make_stream().running(produce):
            await anyio.sleep_forever()
    assert worker.started


async def test_a_block_that_was_entered_by_a_task_that_has_finished():
    worker = Worker()
    events = alone(worker)
    async with anyio.create_task_group() as group:
        group.start_soon(events.__aenter__)
    await worker.try_to_start()
    await events.__aexit__(None, None, None)
    assert worker.started
