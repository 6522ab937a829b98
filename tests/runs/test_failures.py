"""Workers that die or freeze, and stores that fail."""

import gc
import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from functools import partial

import anyio
import pytest

from anyio_events.agent import Approve, tool
from anyio_events.runs import NotAwaitingError, Runs, UnavailableError
from anyio_events.testing import ScriptedReply
from tests.harness.support import full_disk
from tests.runs.support import (
    Speaker,
    agent_of,
    call,
    ending,
    eventually,
    follow,
    read_until,
    rest_of,
    said,
    stop_renewing,
    text_of,
)
from tests.services import free_port, valkey

# coredis leaves its queues unclosed when it can't connect.
pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:Unclosed <MemoryObject:ResourceWarning")]
LEASE = 1.5

WORKER = """
import anyio, json, sys
from anyio_events.agent import Approve, tool
from anyio_events.runs import Runs
from anyio_events.testing import ScriptedReply
from tests.harness.support import full_disk
from tests.runs.support import agent_of, call, follow

@tool(needs_approval=True)
async def refund() -> str:
    print("refunding", flush=True)
    await anyio.sleep_forever()

async def main():
    agent = agent_of(call("refund"), ScriptedReply("So far", hang=True), tools=[refund])
    async with Runs(agent, **json.loads(sys.argv[1])) as runs:
        await follow(await runs.chat("ada", "tool").start("Refund"))
        await runs.chat("ada", "text").start("Hi")
        await runs.chat("ada", "tool").answer([Approve("c1")])
        await anyio.sleep_forever()

anyio.run(main)
"""


@pytest.fixture(autouse=True)
def _collect_while_that_is_ignored(request):
    yield
    if "broker" in request.node.name:
        gc.collect()


async def test_a_killed_workers_runs_end_and_keep_their_text(stores):
    @tool(needs_approval=True)
    async def refund() -> str:
        pytest.fail("it ran twice")

    agent = agent_of("Next", "Next", tools=[refund])
    command = [sys.executable, "-c", WORKER, json.dumps({**stores, "lease": LEASE})]
    async with Runs(agent, **stores, lease=LEASE) as here, Runs(agent, **stores, lease=LEASE) as there:
        with subprocess.Popen(command, stdout=subprocess.PIPE) as worker:
            try:
                assert await anyio.to_thread.run_sync(worker.stdout.readline) == b"refunding\n"
                run = await here.chat("ada", "text").latest_run()
                events = await run.follow().__aenter__()
                seen = await read_until(events, "So far")
            finally:
                worker.send_signal(signal.SIGKILL)
        seen += await rest_of(events)
        reply = (await there.chat("ada", "text").history()).messages[-1]
        assert (reply.id, reply.message.text, reply.message.stop_reason) == (run.reply_id, "So far", "error")
        late = await follow(await there.chat("ada", "text").latest_run())
        assert (ending(seen), [each.data["type"] for each in seen]) == ("error", [each.data["type"] for each in late])
        assert all(each.logged for each in seen)
        assert text_of(await follow(await there.chat("ada", "text").start("Go on"))) == "Next"

        chat = there.chat("ada", "tool")
        assert ending(await follow(await chat.latest_run())) == "error"
        with pytest.raises(NotAwaitingError):
            await chat.answer([Approve("c1")])
        assert ending(await follow(await chat.start("Well?"))) == "done"
        assert "may have had effects" in agent.model.requests[-1].context.messages[-2].text


@pytest.mark.parametrize("late_write", [["more", " and more"], [None]], ids=["to the log", "to the session"])
async def test_a_worker_that_lost_its_lease_can_write_nothing(stores, late_write):
    speaker = Speaker()
    async with Runs(agent_of(speaker), **stores, lease=0.3) as frozen, Runs(agent_of("Next"), **stores) as other:
        frozen._worker.lease = 600  # Only the database's lease is short; this worker's patience is not.
        run = await frozen.chat("ada", "c").start("Hi")
        async with run.follow() as events:
            speaker.say("So far")
            await read_until(events, "So far")
        stop_renewing(frozen)
        chat = other.chat("ada", "c")
        seen = await follow(found := await chat.run(run.id))
        await follow(await chat.start("Go on"))
        speaker.say(*late_write)
        await eventually(lambda: not frozen._worker.runs)
        again = await follow(found)
        assert (ending(again), text_of(again), len(again)) == ("error", "So far", len(seen))
        assert await said(chat) == ["Hi", "So far", "Go on", "Next"]


async def test_followers_end_even_if_a_frozen_worker_holds_sqlites_lock(tmp_path):
    stores = {"database": f"sqlite:///{tmp_path}/chats.db", "lease": 0.5, "grace": 0}
    async with Runs(agent_of(ScriptedReply("So far", hang=True)), **stores) as frozen, Runs(None, **stores) as other:
        frozen._worker.lease = 600
        await frozen.chat("ada", "c").start("Hi")
        chat = other.chat("ada", "c")
        async with (await chat.latest_run()).follow() as events:
            seen = await read_until(events, "So far")
            with closing(sqlite3.connect(tmp_path / "chats.db")) as lock:
                lock.execute("BEGIN IMMEDIATE")
                stop_renewing(frozen)
                assert ending(seen + await rest_of(events)) == "error"
        assert await eventually_saved(chat) == ["Hi", "So far"]


async def test_a_lone_worker_that_was_frozen_goes_on(stores):
    async with Runs(agent_of(speaker := Speaker()), **stores, lease=0.2) as runs:
        runs._worker.lease = 600
        run = await runs.chat("ada", "c").start("Hi")
        renew, runs._worker.records.renew = runs._worker.records.renew, lambda _: anyio.sleep(0)
        with anyio.fail_after(60):
            while not await runs._worker.records.lapsed():
                await anyio.sleep(0.05)
        runs._worker.sweep_now.set()
        await anyio.sleep(0.2)
        runs._worker.records.renew = renew
        speaker.say("All", None)
        assert ending(await follow(run)) == "done"


async def test_a_result_that_a_reader_saw_is_recovered(stores):
    @tool
    async def wait(forever: bool) -> str:
        await anyio.sleep(600 if forever else 0)
        return "Seen"

    agent = agent_of([call("wait", "c1", forever=True), call("wait", "c2", forever=False)], "Next", tools=[wait])
    async with Runs(agent, **stores, lease=0.3, grace=0) as frozen, Runs(agent, **stores) as other:
        frozen._worker.lease = 600
        async with (await frozen.chat("ada", "c").start("Hi")).follow() as events:
            while (await anext(events)).data["type"] != "tool_execution_end":
                pass
        stop_renewing(frozen)
        chat = other.chat("ada", "c")
        assert ending(await follow(await chat.latest_run())) == "error"
        assert await said(chat) == ["Hi", "", "Seen"]
        await follow(await chat.start("Go on"))
        results = {each.tool_call_id: each.text for each in agent.model.requests[-1].context.messages[2:4]}
        assert results["c2"] == "Seen" and "may have had effects" in results["c1"]


@contextmanager
def down(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


async def eventually_saved(chat):
    with anyio.fail_after(60):
        while (await chat.history()).live_run:
            await anyio.sleep(0.05)
    return await said(chat)


@pytest.mark.parametrize("failing", ["database", "broker", "database beside a broker"])
async def test_a_store_that_fails_ends_the_run_and_loses_nothing(postgres_server, valkey_server, failing):
    speaker = Speaker()
    stores = {"database": postgres_server.new_database(), "broker": valkey_server.url if "broker" in failing else None}
    async with Runs(agent_of(speaker), **stores, lease=LEASE) as runs:
        chat = runs.chat("ada", "c")
        async with (await chat.start("Hi")).follow() as events:
            speaker.say("So far")
            seen = await read_until(events, "So far")
            with down(valkey_server if failing == "broker" else postgres_server):
                speaker.say(", and more")
                seen += await rest_of(events)
                assert (ending(seen), seen[-1].logged) == ("error", False)
                await eventually(lambda: speaker.closed)
                with pytest.raises(UnavailableError):
                    await runs.chat("ada", "other").start("Hi")
        prompt, reply = await eventually_saved(chat)
        assert prompt == "Hi" and reply.startswith(text_of(seen))
        assert text_of(await follow(await chat.start("Go on", agent=agent_of("Next")))) == "Next"


async def test_a_prompt_that_was_not_stored_is_not_acknowledged(stores):
    def agent(session, user):
        session.append_message = full_disk
        return agent_of("Never")(session, user)

    async with Runs(agent_of("One"), **stores) as runs:
        chat = runs.chat("ada", "c")
        with pytest.raises(UnavailableError, match="No space"):
            await chat.start("Hi", message_id="m", agent=agent)
        lost = await follow(await chat.latest_run())
        assert (ending(lost), any(b'"Hi"' in each.json for each in lost)) == ("error", False)
        run = await chat.start("Hi", message_id="m")
        assert (run.repeated, text_of(await follow(run)), await said(chat)) == (False, "One", ["Hi", "One"])


async def test_an_edit_or_a_regeneration_that_failed_can_be_tried_again(tmp_path):
    def failing(session, user):
        session.append_custom = full_disk
        return agent_of("Never")(session, user)

    async with Runs(agent_of(*"ABC"), database=f"sqlite:///{tmp_path}/chats.db") as runs:
        chat = runs.chat("ada", "c")
        await follow(first := await chat.start("1", message_id="m1"))
        regenerate, edit = partial(chat.regenerate, first.reply_id), partial(chat.start, "1!", replaces="m1")
        for request, expected in (regenerate, ["1", "B"]), (edit, ["1!", "C"]):
            with pytest.raises(UnavailableError):
                await request(agent=failing)
            await follow(await request())
            assert await said(chat) == expected


async def test_a_follower_ends_while_its_workers_lost_run_is_stuck(stores):
    release = anyio.Event()

    @tool
    async def stuck() -> str:
        with anyio.CancelScope(shield=True):
            await release.wait()
        return "Late"

    agent = agent_of(call("stuck"), tools=[stuck])
    async with Runs(agent, **stores, lease=0.3) as frozen:
        frozen._worker.lease = 600
        async with (await frozen.chat("ada", "c").start("Hi")).follow() as events:
            seen = [await anext(events)]
            while seen[-1].data["type"] != "tool_execution_start":
                seen.append(await anext(events))
            frozen._worker.records.renew = lambda _: anyio.sleep(0)
            try:
                async with Runs(agent, **stores):
                    assert ending(seen + await rest_of(events)) == "error"
            finally:
                release.set()


async def test_a_short_failure_goes_unnoticed(postgres_server):
    speaker = Speaker()
    async with Runs(agent_of(speaker), database=postgres_server.new_database(), lease=60) as runs:
        async with (await runs.chat("ada", "c").start("Hi")).follow() as events:
            speaker.say("One")
            seen = await read_until(events, "One")
            with down(postgres_server):
                speaker.say(" two")
                await eventually(lambda: "write the logs" in runs._worker._unanswered)
            seen += await read_until(events, " two")
            speaker.say(None)
            seen += await rest_of(events)
        assert (ending(seen), text_of(seen)) == ("done", "One two")


async def test_a_write_whose_answer_was_lost_is_not_logged_twice(stores):
    async with Runs(agent_of(ScriptedReply("a b c", delay=0.02)), **stores) as runs:
        append, calls = runs._worker.log.append, []

        async def flaky(chunks):
            calls.append(refused := await append(chunks))
            if len(calls) % 2:
                raise ConnectionResetError
            return refused

        runs._worker.log.append = flaky
        run = await runs.chat("ada", "c").start("Hi")
        seen = await follow(run)
        assert (ending(seen), text_of(seen), await follow(run)) == ("done", "a b c", seen)


async def test_a_broker_that_forgets_ends_the_run_and_the_session_keeps_the_text(tmp_path):
    speaker = Speaker()
    with valkey(durable=False) as broker:
        async with Runs(agent_of(speaker), database=f"sqlite:///{tmp_path}/chats.db", broker=broker.url) as runs:
            chat = runs.chat("ada", "c")
            async with (await chat.start("Hi")).follow() as events:
                speaker.say("So far")
                seen = await read_until(events, "So far")
                with down(broker):
                    speaker.say(", and more")
                assert ending(seen + await rest_of(events)) == "error"
            assert await said(chat) == ["Hi", "So far, and more"]
            assert ending(await follow(await chat.latest_run())) == "error"


@pytest.mark.parametrize("store", ["database", "broker"])
async def test_a_store_that_is_not_there_is_named_without_its_password(store, tmp_path):
    address = f"//user:hunter2@127.0.0.1:{free_port()}"
    wrong = {"database": f"postgresql:{address}/chats"} if store == "database" else {"broker": f"redis:{address}"}
    with pytest.raises(UnavailableError, match=f"^(?!.*hunter2).*{store}"):
        await Runs(agent_of(), **{"database": f"sqlite:///{tmp_path}/chats.db", **wrong}).__aenter__()
