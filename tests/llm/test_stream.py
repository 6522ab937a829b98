"""A reply's stream: reading the text alone, and filling one from a producer of your own."""

import anyio
import pytest

from anyio_events import AssistantMessageEventStream, Model, ReplyError, tee
from anyio_events.testing import check_protocol

pytestmark = pytest.mark.anyio
MODEL = Model("m", "api", "vendor")
WORDS = [f"{n} " for n in range(100)]


def writing(end, rounds=3):
    async def produce(events):
        writer = events.open_writer(MODEL)
        for key in range(rounds):
            await anyio.wait_all_tasks_blocked()
            for word in WORDS:
                writer.text(key, word)
            writer.thinking("aside", "hm")
            writer.text(key, "!")
        await end(writer)

    return AssistantMessageEventStream().running(produce)


async def finish(writer):
    writer.finish()


async def fail(writer):
    writer.text("last", "cut")
    writer.text("last", " short")
    writer.fail(ReplyError("gone", "network"))


async def hang(writer):
    await anyio.sleep_forever()


async def test_text_that_came_together_is_joined_without_an_event_for_each_delta():
    async with writing(finish) as events:
        read, receive = [], events.receive_nowait
        events.receive_nowait = lambda: (read.append(1), receive())[1]
        pieces = [text async for text in events.text_deltas()]
    assert pieces == ["".join(WORDS) + "!"] * 3
    assert len(read) < 2 * len(WORDS)


async def test_a_failure_is_raised_after_all_the_text():
    pieces = []
    async with writing(fail) as events:
        with pytest.raises(ReplyError, match="gone"):
            async for text in events.text_deltas():
                pieces.append(text)
    assert "".join(pieces) == events.result_nowait().text
    assert pieces[-1].endswith("cut short")


async def test_an_abort_of_your_own_just_ends_the_loop():
    async with writing(hang) as events:
        async for _ in events.text_deltas():
            events.abort()
    assert events.result_nowait().stop_reason == "aborted"


async def test_a_read_that_is_cancelled_as_text_arrives_loses_none():
    events = AssistantMessageEventStream()
    writer, texts, pieces = events.open_writer(MODEL), events.text_deltas(), []

    async def read():
        async for text in texts:
            pieces.append(text)

    writer.text(0, "a")
    async with anyio.create_task_group() as group:
        group.start_soon(read)
        await anyio.wait_all_tasks_blocked()
        group.cancel_scope.cancel()
        for letter in "bcd":
            writer.text(0, letter)
    writer.text(0, "e")
    writer.finish()
    rest = [event async for event in events if event.type == "text_delta"]
    assert "".join([*pieces, *(event.delta for event in rest)]) == "abcde"
    assert all(event.partial.text.endswith(event.delta) for event in rest)


async def test_the_other_branch_of_a_tee_still_gets_every_delta():
    async def read_text():
        pieces.extend([text async for text in first.text_deltas()])

    pieces = []
    async with tee(writing(finish), 2) as (first, second), anyio.create_task_group() as group:
        group.start_soon(read_text)
        deltas = [event.delta async for event in second if event.type == "text_delta"]
    assert deltas == [*WORDS, "!"] * 3
    assert "".join(pieces) == "".join(deltas)


async def test_a_producer_can_flush_while_it_is_aborted():
    async def produce(events):
        writer = events.open_writer(MODEL)
        try:
            writer.text(0, "Sent. ")
            await anyio.sleep_forever()
        finally:
            writer.text(0, "Held back")
            writer.set_usage(input=3, output=4)

    seen = []
    async with AssistantMessageEventStream().running(produce) as events:
        async for event in events:
            seen.append(event)
            if event.type == "text_delta":
                events.abort()
    message = events.result_nowait()
    check_protocol(seen, message)
    assert (message.stop_reason, message.text, message.usage.output) == ("aborted", "Sent. Held back", 4)


async def test_a_block_that_is_left_before_its_producer_starts_is_aborted():
    async with writing(hang) as events:
        pass
    assert events.result_nowait().stop_reason == "aborted"
