"""Starting, following, stopping and reading, across two workers."""

import asyncio
import itertools
import os
from contextlib import suppress

import anyio
import pytest

from anyio_events import FileContent, UserMessage
from anyio_events.agent import Answer, Approve, Deny, Hooks, external_tool, tool
from anyio_events.harness import AgentHarness
from anyio_events.runs import ChatBusyError, NotAwaitingError, Runs, UnavailableError, UnknownMessageError
from anyio_events.runs._log import Page
from anyio_events.testing import ScriptedReply
from tests.runs.support import Speaker, agent_of, call, ending, follow, read_until, rest_of, said, text_of

pytestmark = pytest.mark.anyio


async def test_every_follower_gets_the_same_events(stores):
    agent = agent_of(speaker := Speaker())
    async with Runs(agent, **stores) as here, Runs(agent, **stores) as there:
        run = await here.chat("ada", "c").start("Hi", message_id="m1", meta={"n": 1})
        assert await said(there.chat("ada", "c")) == ["Hi"]
        found = await there.chat("ada", "c").latest_run()
        assert (found, found.live, found.meta) == (run, True, {"n": 1})
        async with run.follow() as near, found.follow() as far:
            speaker.say("Hel", "lo\0\n\u2028")
            first, second = await read_until(near, "\u2028"), await read_until(far, "\u2028")
            speaker.say("!", None)
            second += await rest_of(far)
            history = await there.chat("ada", "c").history()  # The terminal event came after the session was saved.
            first += await rest_of(near)
        assert first == second == await follow(found)
        assert (ending(first), text_of(first)) == ("done", "Hello\0\n\u2028!")
        assert [(each.id, each.message.text, each.run_id) for each in history.messages] == [
            ("m1", "Hi", run.id),
            (run.reply_id, text_of(first), run.id),
        ]
        assert history.live_run is None
        for after in 1, 5, len(first) - 1, len(first):
            assert await follow(found, after) == first[after:]


async def test_a_chat_has_one_live_run_and_a_stop_reaches_it(stores):
    agent = agent_of(speaker := Speaker())
    async with Runs(agent, **stores) as here, Runs(agent, **stores) as there:
        for stopper in there, here:
            run = await here.chat("ada", "c").start("Hi")
            async with run.follow() as events:
                speaker.say("So far")
                await read_until(events, "So far")
            with pytest.raises(ChatBusyError) as busy:  # Leaving the block has not stopped it.
                await there.chat("ada", "c").start("Again")
            assert busy.value.run == run
            assert [each.live for each in await there.chats("ada")] == [True]
            assert await stopper.chat("ada", "c").stop()
            assert ending(await follow(busy.value.run)) == "aborted"
            assert speaker.closed.pop()
        assert await said(there.chat("ada", "c")) == ["Hi", "So far"] * 2
        assert not await there.chat("ada", "c").stop()


async def test_the_same_message_runs_once(stores):
    agent, started = agent_of("One", "Two"), []

    async def send(runs):
        started.append(await runs.chat("ada", "c").start("Hi", message_id="m\0\ud800"))

    async with Runs(agent, **stores) as here, Runs(agent, **stores) as there:
        async with anyio.create_task_group() as group:
            for runs in here, there, here, there:
                group.start_soon(send, runs)
        await follow(started[0])
        await follow(await here.chat("ada", "c").start("More"))
        await send(there)
        assert sorted(run.repeated for run in started) == [False, True, True, True, True]
        assert {text_of(await follow(run)) for run in started} == {"One"}
        assert await said(here.chat("ada", "c")) == ["Hi", "One", "More", "Two"]


async def test_regenerating_and_editing_make_branches(stores):
    async with Runs(agent_of(*"ABCDEF"), **stores) as runs:
        chat = runs.chat("ada", "c")
        await follow(first := await chat.start("1", message_id="m1"))
        await follow(await chat.start("2", message_id="m2"))
        await follow(again := await chat.regenerate())
        assert await said(chat) == ["1", "A", "2", "C"]
        assert [each.id for each in (await chat.history()).messages] == ["m1", first.reply_id, "m2", again.reply_id]
        for repeated in False, True:
            await follow(edit := await chat.start("2!", message_id="m2", replaces="m2"))
            assert (edit.repeated, await said(chat)) == (repeated, ["1", "A", "2!", "D"])
        await follow(await chat.regenerate(first.reply_id))
        assert await said(chat) == ["1", "E"]
        await follow(last := await chat.start("1!", message_id="m3", replaces="m1"))
        for refused in chat.regenerate("m2"), chat.start("x", replaces="m1"), runs.chat("ada", "new").regenerate():
            with pytest.raises(UnknownMessageError):
                await refused
        assert (await said(chat), await chat.latest_run()) == (["1!", "F"], last)
        assert [each.id for each in await runs.chats("ada")] == ["c"]


async def test_an_approval_outlives_its_worker_and_counts_once(stores):
    refunds, outcomes = [], []

    @tool(needs_approval=True)
    async def refund(order: int) -> str:
        refunds.append(order)
        return "Refunded"

    async def approve(runs):
        with suppress(ChatBusyError, NotAwaitingError):
            outcomes.append(await runs.chat("ada", "c").answer([Approve("c1")]))

    calls = [call("refund", order=7), call("refund", "c2", order=8), call("locate", "c3")]
    agent = agent_of(calls, "Done", tools=[refund, external_tool("locate", "Where?", {"type": "object"})])
    async with Runs(agent, **stores) as gone:
        paused = await gone.chat("ada", "c").start("Refund")
        assert ending(await follow(paused)) == "paused"
    async with Runs(agent, **stores) as here, Runs(agent, **stores) as there:
        chat = there.chat("ada", "c")
        assert [each.needs for each in (await chat.history()).awaiting] == ["approval", "approval", "result"]
        async with anyio.create_task_group() as group:
            for runs in here, there, here, there:
                group.start_soon(approve, runs)
        [resumed] = outcomes
        assert (ending(await follow(resumed)), resumed.reply_id) == ("paused", paused.reply_id)
        with pytest.raises(NotAwaitingError):
            await chat.answer([Deny("c2"), Approve("c1")])
        assert [each.tool_call_id for each in await chat.awaiting()] == ["c2", "c3"]
        assert text_of(await follow(await chat.answer([Deny("c2"), Answer("c3", "Oslo")]))) == "Done"
        assert {each.id for each in (await chat.history()).messages[1:]} == {paused.reply_id}
    assert refunds == [7]


async def test_chats_are_named_within_their_user(stores):
    names = [
        ("a", "b/c"),
        ("a/b", "c"),
        ("a\0", "c"),
        ("a", "\0c"),
        ("\ud83d\ude00", "c"),
        ("😀", "c"),
        ("", "é" * 1000),
    ]
    async with Runs(agent_of(*[ScriptedReply("…", hang=True)] * len(names)), **stores, grace=0) as runs:
        started = [await runs.chat(*name).start(f"Secret\0{n}") for n, name in enumerate(names)]
        for n, (user, chat_id) in enumerate(names):
            assert (await said(runs.chat(user, chat_id)))[0] == f"Secret\0{n}"
            assert (chat_id, f"Secret\0{n}") in [(each.id, each.title) for each in await runs.chats(user)]
            theirs = runs.chat("eve", chat_id)
            assert (await theirs.latest_run(), await theirs.run(started[n].id), await said(theirs)) == (None, None, [])
            assert not (await theirs.stop() or await theirs.delete())
            assert (await runs.chat(user, chat_id).run(started[n].id)).live
        assert (await runs.chats("eve"), await runs.chat("a", "b/c").run("\0")) == ([], None)


async def test_deleting_stops_the_run_and_removes_its_log(stores):
    agent = agent_of(ScriptedReply("Secret", hang=True), "New")
    async with Runs(agent, **stores) as here, Runs(agent, **stores) as there:
        run = await here.chat("ada", "c").start("Hi", message_id="m")
        async with run.follow() as events:
            seen = await read_until(events, "Secret")
            assert await there.chat("ada", "c").delete()
            assert ending(seen + await rest_of(events)) in ("aborted", "error")
        assert await there._worker.log.read([Page(run.id, 1)]) == []
        late = await follow(run)
        assert (ending(late), text_of(late), await there.chats("ada")) == ("error", "", [])
        assert text_of(await follow(await there.chat("ada", "c").start("Hi", message_id="m"))) == "New"


async def test_logs_expire_but_a_message_still_runs_once(stores):
    async with Runs(agent_of("One"), **stores, keep=0.2) as runs:
        chat = runs.chat("ada", "c")
        await follow(run := await chat.start("Hi", message_id="m"))
        with anyio.fail_after(60):
            while await runs._worker.records.of_chat("ada", "c"):
                await anyio.sleep(0.05)
        assert (await chat.latest_run(), await runs._worker.log.read([Page(run.id, 1)])) == (None, [])
        again = await chat.start("Hi", message_id="m")
        assert (again.repeated, ending(await follow(again)), await said(chat)) == (True, "done", ["Hi", "One"])


async def test_a_repeat_ends_as_its_expired_run_did(tmp_path):
    replies = ScriptedReply("So far", failure="auth"), call("locate"), ScriptedReply("So far", hang=True), "Fine"
    agent = agent_of(*replies, tools=[external_tool("locate", "Where?", {"type": "object"})])
    reasons = ["error", "paused", "aborted", "done"]
    async with Runs(agent, database=f"sqlite:///{tmp_path}/chats.db") as runs:
        chat = runs.chat("ada", "c")
        for reason in reasons:
            async with (run := await chat.start("Hi", message_id=reason)).follow() as events:
                if reason == "aborted":
                    await read_until(events, "So far")
                    await chat.stop()
            assert ending(await follow(run)) == reason
        await runs._worker.records.remove(await runs._worker.records.of_chat("ada", "c"))
        assert [ending(await follow(await chat.start("Hi", message_id=each))) for each in reasons] == reasons


async def test_a_slow_follower_neither_slows_the_run_nor_grows(stores):
    text = os.urandom(1_500_000).hex()
    async with Runs(agent_of(ScriptedReply(text, delta_size=2000)), **stores) as runs:
        run = await runs.chat("ada", "c").start("Hi")
        async with run.follow() as slow:
            quick = await follow(run)
            assert sum(map(len, slow._chunks)) < 600_000
            assert await rest_of(slow) == quick
        assert (ending(quick), text_of(quick)) == ("done", text)


async def test_a_cancelled_read_loses_nothing(stores):
    async with Runs(agent_of(ScriptedReply("a b c d e f", delay=0.01)), **stores) as runs:
        seen = []
        async with (await runs.chat("ada", "c").start("Hi")).follow() as events:
            while not seen or seen[-1].data["type"] != "agent_end":
                with anyio.move_on_after(0.002):
                    seen += await events.receive_batch()
            with pytest.raises(anyio.EndOfStream):
                await events.receive_batch()
        assert (ending(seen), text_of(seen)) == ("done", "a b c d e f")


async def test_the_log_holds_no_large_file_and_nothing_hidden(stores):
    @tool
    async def look() -> str:
        raise RuntimeError("hunter2")

    pdf = FileContent(b"%PDF-1.7\n" + bytes(2_000_000), name="report.pdf")
    async with Runs(agent_of(call("look"), "Read", tools=[look]), **stores) as runs:
        events = await follow(await runs.chat("ada", "c").start(UserMessage(["Read this", pdf])))
        log = b"".join(event.json for event in events)
        assert (ending(events), len(log) < 20_000, b"hunter2" in log) == ("done", True, False)
        assert (await runs.chat("ada", "c").history()).messages[0].message.content[1] == pdf


async def test_a_failing_agent_function_changes_nothing(stores):
    async def broken(session, user):
        raise FileNotFoundError(user)

    async with Runs(agent_of("One"), **stores) as runs:
        chat = runs.chat("ada", "c")
        with pytest.raises(FileNotFoundError, match="ada"):
            await chat.start("Hi", message_id="m", agent=broken)
        with pytest.raises(ValueError, match="session=session"):
            await chat.start("Hi", message_id="m", agent=lambda *_: AgentHarness(Speaker()))
        assert (await chat.latest_run(), await runs.chats("ada")) == (None, [])
        assert text_of(await follow(await chat.start("Hi", message_id="m"))) == "One"


async def test_an_agent_function_that_hangs_frees_the_chat(tmp_path, monkeypatch):
    entered = anyio.Event()

    async def hang(session, user):
        entered.set()
        await anyio.sleep_forever()

    async def refused(why):
        with pytest.raises(UnavailableError, match=why):
            await chat.start("Hi", message_id="m", agent=hang)

    async with Runs(agent_of("One"), database=f"sqlite:///{tmp_path}/chats.db") as runs:
        chat = runs.chat("ada", "c")
        async with anyio.create_task_group() as group:
            group.start_soon(refused, "stopped before")
            await entered.wait()
            assert await chat.stop()
        monkeypatch.setattr("anyio_events.runs._starting._FACTORY_PATIENCE", 0.01)
        await refused("did not return")
        assert text_of(await follow(await chat.start("Hi", message_id="m"))) == "One"


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_cancelled_future_in_the_agent_function_fails_only_its_run(tmp_path, anyio_backend):
    def cancelled(session, user):
        (future := asyncio.Future()).cancel()
        return future

    async with Runs(agent_of("One"), database=f"sqlite:///{tmp_path}/chats.db") as runs:
        with pytest.raises(RuntimeError, match="cancelled from within"):
            await runs.chat("ada", "c").start("Hi", agent=cancelled)
        assert text_of(await follow(await runs.chat("ada", "c").start("Hi"))) == "One"


async def test_why_a_reply_failed_is_logged_and_not_sent(stores, caplog):
    async with Runs(agent_of(ScriptedReply("So far", failure="overloaded")), **stores) as runs:
        events = await follow(await runs.chat("ada", "c").start("Hi"))
    assert (ending(events), any(b"a scripted failure" in event.json for event in events)) == ("error", False)
    assert "a scripted failure" in caplog.text


async def test_a_listener_that_raises_ends_the_run_as_failed(stores, caplog):
    def agent(session, user):
        harness = agent_of(ScriptedReply("So far", hang=True))(session, user)
        harness.subscribe(lambda event: event.type == "message_update" and "far" in event.message.text and 1 / 0)
        return harness

    async with Runs(agent, **stores) as runs:
        events = await follow(await runs.chat("ada", "c").start("Hi"))
        assert (ending(events), await said(runs.chat("ada", "c"))) == ("error", ["Hi", "So far", ""])
        assert "ZeroDivisionError" in caplog.text


async def test_a_hook_that_raises_needs_no_recovery(tmp_path, caplog):
    agent = agent_of("Never", hooks=Hooks(before_request=lambda *_: 1 / 0))
    async with Runs(agent, database=f"sqlite:///{tmp_path}/chats.db") as runs:
        events = await follow(await runs.chat("ada", "c").start("Hi"))
    assert (ending(events), sum(each.data["type"] == "turn_start" for each in events)) == ("error", 1)
    assert ("ZeroDivisionError" in caplog.text, "left by its worker" in caplog.text) == (True, False)


async def test_a_hook_that_raises_leaves_a_pause_standing(tmp_path):
    @tool(needs_approval=True)
    async def refund() -> str:
        return "Refunded"

    async with Runs(agent_of(call("refund"), tools=[refund]), database=f"sqlite:///{tmp_path}/chats.db") as runs:
        await follow(await (chat := runs.chat("ada", "c")).start("Hi"))
        before = await chat.history()
        broken = agent_of("Never", tools=[refund], hooks=Hooks(before_run=lambda _: 1 / 0))
        assert (
            ending(await follow(await chat.answer([Approve(before.awaiting[0].tool_call_id)], agent=broken))) == "error"
        )
        assert await chat.history() == before


async def test_whatever_event_a_listener_raises_at_all_that_was_seen_is_stored(tmp_path):
    @tool
    async def look() -> str:
        return "Seen"

    def agent(session, user):
        harness = agent_of(["Wait", call("look")], "Done", tools=[look])(session, user)
        harness.subscribe(lambda _: 1 / next(countdown))
        return harness

    async with Runs(agent, database=f"sqlite:///{tmp_path}/chats.db") as runs:
        for n in itertools.count():
            chat, countdown = runs.chat("ada", str(n)), itertools.count(n, -1)
            events = await follow(await chat.start("Hi"))
            replies = [each.message for each in (await chat.history()).messages if each.message.role == "assistant"]
            assert text_of(events) == "".join(reply.text for reply in replies)
            assert not replies or (replies[-1].stop_reason == "error") == (ending(events) == "error")
            if ending(events) == "done":
                break
    assert n > 10


async def test_shutdown_gives_a_grace_and_then_aborts_and_saves(stores):
    quick, slow = Speaker(), Speaker()
    async with Runs(agent_of(quick), **stores) as other:
        async with Runs(agent_of(quick), **stores, grace=60) as runs:
            await runs.chat("ada", "quick").start("Hi")
            async with anyio.create_task_group() as group:
                group.start_soon(runs.drain)
                await anyio.lowlevel.checkpoint()
                await anyio.lowlevel.checkpoint()
                with pytest.raises(UnavailableError):
                    await runs.chat("ada", "late").start("Hi")
                quick.say("All", None)
        assert ending(await follow(await other.chat("ada", "quick").latest_run())) == "done"

        for grace in 0.01, 600:
            with anyio.CancelScope() as scope:
                async with Runs(agent_of(slow), **stores, grace=grace) as runs:
                    events = await (await runs.chat("ada", "slow").start("Hi")).follow().__aenter__()
                    slow.say("Some")
                    seen = await read_until(events, "Some")
                    if grace == 600:
                        scope.cancel()
                        await anyio.sleep_forever()
            assert ending(seen + await rest_of(events)) == "aborted"
        assert await said(other.chat("ada", "slow")) == ["Hi", "Some"] * 2
