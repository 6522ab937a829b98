"""What is kept, and who is told, when a handler, a write or a listener doesn't finish."""

import contextlib
import itertools
import os

import anyio
import pytest

from anyio_events import UserMessage
from anyio_events.harness import AgentHarness, BeforeAgentStartEvent, Session, ThinkingLevelUpdateEvent
from anyio_events.testing import ScriptedModel
from tests.harness.support import full_disk, heard_by, sent, texts

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("how", ["raises", "answers wrongly", "is stopped", "never runs"])
async def test_a_prompt_that_no_handler_passed_is_never_sent(how):
    async def guard(event):
        if how == "raises":
            raise PermissionError
        if how == "is stopped":
            harness.abort()
            await anyio.sleep_forever()
        return "no"

    harness = AgentHarness(model := ScriptedModel("Fine."))
    remove = harness.on(BeforeAgentStartEvent, guard)
    harness.next_turn("queued")
    with contextlib.suppress(PermissionError, TypeError):
        async with harness.stream("secret") as events:
            if how == "never runs":
                harness.abort()
            await events.result()
    remove()
    await harness.prompt("next")
    assert list(filter(None, sent(model))) == ["queued", "next"]


async def test_with_no_handler_a_prompt_survives_the_earliest_stop():
    harness = AgentHarness(ScriptedModel("Fine."))
    async with harness.stream("Hi"):
        harness.abort()
    assert texts(harness.session) == ["Hi", ""]


async def test_a_failed_write_loses_and_repeats_no_queued_message(tmp_path, monkeypatch):
    queued = ["next 1", "next 2", "steer 1", "steer 2", "steer 3", "follow 1", "follow 2"]
    for failing in itertools.count():
        writes = itertools.count()

        def fsync(fd, writes=writes, failing=failing):
            if next(writes) == failing:
                full_disk()

        async with Session.open(tmp_path / f"{failing}.jsonl") as session:
            harness = AgentHarness(ScriptedModel("Fine.", repeat=True), session=session)
            harness.next_turn("next 1"), harness.next_turn("next 2")
            harness.steer([UserMessage("steer 1"), UserMessage("steer 2")]), harness.steer("steer 3")
            harness.follow_up("follow 1"), harness.follow_up("follow 2")
            with monkeypatch.context() as patch:
                patch.setattr(os, "fsync", fsync)
                with contextlib.suppress(OSError):
                    await harness.prompt("Go")
                    break
            await harness.prompt("Again")
        assert [text for text in texts(await Session.read(session.path)) if text in queued] == queued
    assert failing > len(queued)


@pytest.mark.parametrize(("work", "announcement"), [("compact", "session_compact"), ("move", "session_tree")])
async def test_a_stop_during_the_last_write_is_too_late(path, monkeypatch, work, announcement):
    async with Session.open(path) as session:
        harness = AgentHarness(ScriptedModel("word " * 50, repeat=True), session=session)
        for _ in range(4):
            await harness.prompt("Go on.")
        heard = heard_by(harness)
        monkeypatch.setattr(os, "fsync", lambda fd: anyio.from_thread.run_sync(harness.abort))
        entry = await (harness.compact() if work == "compact" else harness.move_to(None))
    assert entry == session.entries()[-1]
    assert [event.type for event in heard][-2:] == ["abort", announcement]


async def test_what_happens_while_idle_is_for_listeners_and_not_for_the_next_stream():
    harness = AgentHarness(ScriptedModel("Fine."))
    heard = heard_by(harness)
    harness.steer("Wait.")
    await harness.wait_for_idle()
    assert [event.type for event in heard] == ["queue_update"]
    harness.abort()
    async with harness.stream("Hi") as events:
        read = [event async for event in events]
    assert [event.type for event in heard[:4]] == ["queue_update", "queue_update", "abort", "before_agent_start"]
    assert read == heard[3:]


@pytest.mark.parametrize("how", ["raises", "is cancelled"])
async def test_a_change_is_announced_to_all_whatever_becomes_of_one_listener(how):
    async def first(event):
        if how == "raises":
            raise LookupError
        scope.cancel()
        await anyio.sleep_forever()

    harness = AgentHarness(ScriptedModel("Fine."))
    harness.subscribe(first)
    heard = heard_by(harness)
    with pytest.raises(LookupError) if how == "raises" else anyio.CancelScope() as scope:
        await harness.set_thinking_level("low")
        pytest.fail("it was swallowed")
    assert [event.type for event in heard] == ["thinking_level_update"]


async def test_a_slow_listener_hears_a_change_and_a_run_that_starts_meanwhile_one_at_a_time():
    async def slow(event):
        log.append(event.type)
        if event.type == "thinking_level_update":
            listening.set()
            await release.wait()
        log.append(event.type)

    log, listening, release = [], anyio.Event(), anyio.Event()
    harness = AgentHarness(ScriptedModel("Fine."))
    harness.subscribe(slow)
    heard = heard_by(harness)
    async with anyio.create_task_group() as group:
        group.start_soon(harness.set_thinking_level, "low")
        await listening.wait()
        group.start_soon(harness.prompt, "Hi")
        await anyio.wait_all_tasks_blocked()
        release.set()
    assert log[::2] == log[1::2] == [event.type for event in heard]
    assert (log[0], log[-1]) == ("thinking_level_update", "settled")


async def test_a_listener_of_an_idle_harness_may_start_a_run():
    harness = AgentHarness(ScriptedModel("Fine."))
    harness.on(ThinkingLevelUpdateEvent, lambda _: harness.prompt("Hi"))
    heard = heard_by(harness)
    await harness.set_thinking_level("low")
    assert (heard[0].type, heard[-1].type, texts(harness.session)) == (
        "thinking_level_update",
        "settled",
        ["Hi", "Fine."],
    )
