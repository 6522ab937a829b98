"""tee and merge."""

import anyio
import pytest

from anyio_events import NoResultError, merge, tee

from .support import make_stream, read_all

pytestmark = pytest.mark.anyio


class Counter:
    """Sends numbers. If stopped, it pushes what it held back."""

    def __init__(self, count, *, hang=False):
        self.count, self.hang = count, hang
        self.sent = 0
        self.gone = False

    async def __call__(self, events):
        try:
            for number in range(self.count):
                self.sent += 1
                await events.send(number)
            if self.hang:
                await anyio.sleep_forever()
            events.push(("done",))
        finally:
            events.push("flushed")
            self.gone = True

    def stream(self, **options):
        return make_stream(**options).running(self)


async def collect(events, into):
    into += await read_all(events)


async def test_every_branch_gets_every_event():
    seen = [[], [], []]
    async with tee(Counter(500).stream(max_buffer=3), 3) as branches, anyio.create_task_group() as group:
        for branch, into in zip(branches, seen, strict=True):
            group.start_soon(collect, branch, into)
    assert seen == [[*range(500), ("done",)]] * 3
    assert [branch.result_nowait() for branch in branches] == [("done",)] * 3


@pytest.mark.parametrize("how", ["block", "abort", "deadline"])
async def test_a_slow_branch_bounds_the_source_until_it_leaves(how):
    counter, seen = Counter(500), []
    async with tee(counter.stream(max_buffer=4)) as (fast, slow), anyio.create_task_group() as group:
        group.start_soon(collect, fast, seen)
        await anyio.wait_all_tasks_blocked()
        assert (counter.sent, slow.unread) == (8, 4)
        if how == "block":
            async with slow:
                pass
        elif how == "abort":
            slow.abort()
        else:
            slow.cancel_scope.deadline = anyio.current_time()
    assert seen == [*range(500), ("done",)]
    *numbers, last = await read_all(slow)
    assert (numbers, last) == (list(range(len(numbers))), ("aborted",))
    assert 4 <= len(numbers) < 500


async def test_the_last_branch_to_leave_aborts_the_source_and_gets_its_ending():
    counter = Counter(2, hang=True)
    async with tee(counter.stream()) as (first, second):
        await anyio.wait_all_tasks_blocked()
        await first.aclose()
        assert not counter.gone
        await second.aclose()
        assert counter.gone
    assert await read_all(first) == [0, 1, ("aborted",)]
    assert await read_all(second) == [0, 1, "flushed", ("aborted",)]


async def test_leaving_a_tee_gives_each_branch_all_that_arrived():
    counter = Counter(100, hang=True)
    with anyio.CancelScope() as scope:
        async with tee(counter.stream(max_buffer=2)) as branches:
            await anyio.wait_all_tasks_blocked()
            scope.cancel()
            await anyio.sleep_forever()
    assert scope.cancelled_caught
    for branch in branches:
        assert await read_all(branch) == [*range(counter.sent), "flushed", ("aborted",)]


async def test_a_source_may_have_been_entered_already():
    async with Counter(3).stream() as source, tee(source) as (first, second), merge(first, second) as both:
        assert await both.result() == [("done",)] * 2


async def fail(events):
    events.push(0)
    raise ZeroDivisionError


async def test_the_sources_exception_comes_out_of_the_tee():
    with pytest.raises(ZeroDivisionError):
        async with tee(make_stream(on_error=None).running(fail)) as (first, second):
            assert await read_all(first) == [0]
    with pytest.raises(ZeroDivisionError):
        second.result_nowait()


async def test_merge_keeps_each_sources_order():
    async with merge(Counter(300).stream(max_buffer=2), Counter(200).stream(), max_buffer=2) as events:
        seen = await read_all(events)
    assert [event for index, event in seen if index == 0] == [*range(300), ("done",)]
    assert [event for index, event in seen if index == 1] == [*range(200), ("done",)]
    assert events.result_nowait() == [("done",)] * 2


async def test_leaving_a_merge_ends_every_source_and_keeps_what_arrived():
    counters = [Counter(100, hang=True), Counter(100, hang=True)]
    async with merge(*(counter.stream(max_buffer=2) for counter in counters), max_buffer=2) as events:
        await anyio.wait_all_tasks_blocked()
        assert sum(counter.sent for counter in counters) <= 8
    seen = await read_all(events)
    for number, counter in enumerate(counters):
        assert [event for index, event in seen if index == number] == [*range(counter.sent), "flushed", ("aborted",)]
    assert events.result_nowait() == [("aborted",)] * 2


async def test_aborting_one_source_leaves_the_others():
    hung = Counter(0, hang=True).stream()
    async with merge(hung, Counter(3).stream()) as events:
        hung.abort()
        assert await events.result() == [("aborted",), ("done",)]


async def test_a_source_that_raises_stops_the_merge():
    other = Counter(0, hang=True)
    with pytest.raises(ZeroDivisionError), anyio.fail_after(10):
        async with merge(other.stream(), make_stream(on_error=None).running(fail)) as events:
            await read_all(events)
    assert other.gone


async def test_a_source_with_no_result_leaves_the_merge_with_none():
    source = make_stream()
    source.end()
    async with merge(source) as events:
        with pytest.raises(NoResultError):
            await events.result()


async def test_merging_nothing_and_mistakes():
    async with merge() as events:
        assert await events.result() == []
    source = make_stream()
    with pytest.raises(ValueError, match="tee"):
        merge(source, source)
    with pytest.raises(ValueError, match="at least 1"):
        tee(source, 0)
