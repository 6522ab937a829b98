"""Ctrl-C between any two lines, and loops that start or stop a producer in unusual ways."""

import asyncio
import itertools
import signal
import sys

import anyio
import pytest
import trio

from anyio_events import core

from .support import make_stream, read_all


class CtrlC:
    """A trace function that runs the SIGINT handler before the nth line of the core."""

    def __init__(self, nth):
        self.left = nth

    def __call__(self, frame, event, _):
        # call_hook is where the user's code begins, which nothing protects.
        if not frame.f_code.co_filename.startswith(core.__path__[0]) or frame.f_code.co_name == "call_hook":
            return None
        if event == "line":
            self.left -= 1
            if self.left == 0:
                signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)
        return self


async def count_to_three(events):
    for number in range(3):
        await events.send(number)
    await anyio.sleep_forever()


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_ctrl_c_at_any_line_loses_nothing(backend, caplog):
    async def main(events, seen, ctrl_c):
        async with make_stream():  # The very first entry is where trio learns what to protect.
            pass
        events.running(count_to_three)
        tracer = sys.gettrace()
        try:
            sys.settrace(ctrl_c)
            async with events:
                async for event in events:
                    seen.append(event)
                    if event == 2:
                        break
        finally:
            sys.settrace(tracer)
            seen.append(events.result_nowait())
        await anyio.lowlevel.checkpoint()

    for nth in itertools.count(1):
        events, seen, ctrl_c = make_stream(max_buffer=1), [], CtrlC(nth)
        try:
            anyio.run(main, events, seen, ctrl_c, backend=backend)
        except KeyboardInterrupt:
            *numbers, last = seen[:-1] + anyio.run(read_all, events)
            assert numbers == [0, 1, 2][: len(numbers)]
            assert last == seen[-1] == ("aborted",)
        else:
            break
    assert ctrl_c.left > 0
    assert nth > 100
    assert not caplog.records


def test_ctrl_c_on_trio_does_not_cut_the_join_short():
    async def producer(events):
        try:
            await anyio.sleep_forever()
        finally:
            signal.raise_signal(signal.SIGINT)
            with anyio.CancelScope(shield=True):
                await anyio.wait_all_tasks_blocked()

    async def main():
        events = make_stream()
        with pytest.raises(KeyboardInterrupt):
            async with events.running(producer):
                pass
        return events.result_nowait()

    assert trio.run(main) == ("aborted",)


def test_a_producer_that_the_loop_cancels_before_its_first_step_was_aborted():
    async def main():
        async with make_stream().running(count_to_three) as events:
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            return await read_all(events)

    assert asyncio.run(main()) == [("aborted",)]


def test_an_eager_task_factory_does_not_run_the_producer_on_entering():
    async def main():
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        async with make_stream().running(count_to_three) as events:
            return events.unread, await events.receive()

    assert asyncio.run(main()) == (0, 0)


@pytest.mark.anyio
async def test_a_task_group_that_has_ended_leaves_no_result_pending():
    async with anyio.create_task_group() as group:
        pass
    events = make_stream()
    with pytest.raises(RuntimeError):
        async with events.running(count_to_three, group):
            pass
    assert events.result_nowait() == ("aborted",)


@pytest.mark.anyio
async def test_a_producer_that_closes_its_own_stream_does_not_wait_for_itself():
    async def producer(events):
        events.push(0)
        await events.aclose()

    async with make_stream().running(producer) as events:
        assert await read_all(events) == [0, ("aborted",)]


def test_abort_between_two_runs_of_one_asyncio_loop():
    events = make_stream(max_buffer=1).running(count_to_three)
    with asyncio.Runner() as runner:
        runner.run(events.__aenter__())
        events.abort()
        assert runner.run(read_all(events)) == [0, ("aborted",)]
        runner.run(events.__aexit__(None, None, None))


def test_awaiting_the_result_after_the_block_does_not_tie_unread_events_to_that_loop():
    async def main():
        async with make_stream().running(count_to_three) as events:
            await anyio.wait_all_tasks_blocked()
        await events.result()
        return events

    assert asyncio.run(read_all(trio.run(main))) == [0, 1, 2, ("aborted",)]


async def busy_elsewhere(events):
    await anyio.sleep_forever()


async def read_and_stay(events):
    await read_all(events)
    await anyio.sleep_forever()


@pytest.mark.parametrize("body", [busy_elsewhere, read_and_stay, lambda events: events.result()])
@pytest.mark.parametrize("in_child", [False, True])
def test_ctrl_c_on_trio_interrupts_a_producer_at_once_and_then_the_block(body, in_child):
    reached = []

    async def producer(events):
        await anyio.wait_all_tasks_blocked()
        signal.raise_signal(signal.SIGINT)
        reached.append("the next line")

    events = make_stream().running(producer)

    async def use():
        async with events:
            await body(events)
        reached.append("after the block")

    async def main():
        with anyio.fail_after(10):
            async with anyio.create_task_group() as group:
                group.start_soon(use) if in_child else await use()

    with pytest.raises(BaseExceptionGroup) as raised:
        trio.run(main)
    assert [type(error) for error in raised.value.exceptions] == [KeyboardInterrupt]
    assert (reached, events.result_nowait()) == ([], ("aborted",))
