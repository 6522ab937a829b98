"""Sessions in a database behave as those in a file."""

import json
import os
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing
from pathlib import Path

import anyio
import pytest

from anyio_events import AssistantMessage, FileContent, ImageContent, ToolResultMessage, Usage, UserMessage
from anyio_events.harness import AgentHarness, Session, SessionConflictError, SessionError, SessionStore
from anyio_events.testing import ScriptedModel
from tests.harness.support import fill, texts

sql = pytest.importorskip("anyio_events.harness.sql", reason="needs the extra 'serve'")
pytestmark = pytest.mark.anyio


@pytest.fixture
async def database(database_url):
    async with sql.Database(database_url) as database:
        yield database


def state(session):
    return session.entries(), session.history(), session.labels, session.name, session.leaf_id, session.model


async def test_a_session_moves_between_a_file_and_a_database(database, tmp_path):
    async with Session.open(tmp_path / "a.jsonl") as original:
        await fill(original)
    async with original.fork(database.session("s")):
        pass
    stored = await Session.read(database.session("s"))
    assert (stored.messages(), stored.path) == (original.messages(), None)
    async with stored.fork(tmp_path / "b.jsonl"):
        pass
    assert state(stored) == state(await Session.read(tmp_path / "b.jsonl")) == state(original)
    with pytest.raises(SessionConflictError, match="already holds"):
        await original.fork(database.session("s")).__aenter__()


async def test_every_kind_of_entry_comes_back(database):
    async with Session.open(database.session("s\0\ud800", user="\0")) as session:
        await fill(session)
        await session.append_message("a\0b \ud800 😀")
        await session.set_name("\0")
    again = await Session.read(database.session("s\0\ud800", user="\0"))
    await again.load_history()
    assert (again.id, state(again)[2:], texts(again)[:-1]) == (session.id, state(session)[2:], texts(session)[:-1])
    assert texts(again)[-1] == "a\0b \ufffd 😀"
    assert [entry.data for entry in again.entries()] == [entry.data for entry in session.entries()]
    assert [(each.name, each.title) for each in await database.sessions(user="\0")] == [("s\0\ud800", "\0")]


async def test_two_writers_cannot_both_extend_one_leaf(database):
    async def write(session, text):
        try:
            await session.append_message(text)
        except SessionConflictError:
            assert texts(session) == []

    async with Session.open(database.session("s")) as one, Session.open(database.session("s")) as two:
        async with anyio.create_task_group() as group:
            group.start_soon(write, one, "one")
            group.start_soon(write, two, "two")
    assert len(texts(one) + texts(two)) == 1
    assert texts(await Session.read(database.session("s"))) == texts(one) + texts(two)


async def test_a_deleted_session_takes_no_more_even_if_its_name_is_used_again(database):
    async with Session.open(database.session("s")) as old:
        assert (await database.delete("s"), await database.delete("s")) == (True, False)
        async with Session.open(database.session("s")):
            with pytest.raises(SessionConflictError, match="changed or deleted"):
                await old.append_message("lost")
    assert texts(await Session.read(database.session("s"))) == []


async def test_a_turn_does_not_load_what_is_behind_a_compaction(database):
    async with Session.open(database.session("s")) as session:
        for n in range(10):
            await session.append_message(f"question {n}")
            await session.append_message(AssistantMessage(f"answer {n}", usage=Usage(10, 1)))
        await session.append_compaction("Summary", session.entries()[18].id, usage=Usage(5, 0))
    async with Session.open(database.session("s")) as session:
        assert session.usage.total_tokens == 115
        await AgentHarness(model := ScriptedModel("Yes"), session=session).prompt("More?")
        assert [each.text for each in model.requests[0].context.messages][1:] == ["question 9", "answer 9", "More?"]
        assert [entry.loaded for entry in session.entries("message")] == [False] * 18 + [True] * 4
        with pytest.raises(SessionError, match="load_history"):
            _ = session.entries()[0].message
        await session.move_to(session.entries()[1].id)
        assert texts(session) == ["question 0", "answer 0"]
    assert texts(await Session.read(database.session("s"))) == ["question 0", "answer 0"]


async def test_sessions_are_listed_newest_first(database):
    upload = UserMessage([FileContent(b"%PDF-1.7", name="a.pdf"), "Other"])
    for name, text in ("a", "First\nquestion " + "x" * 100), ("b", upload), ("empty", None), ("a", "Later"):
        async with Session.open(database.session(name, user="ada")) as session:
            if text:
                await session.append_message(text)
    listed = await database.sessions(user="ada")
    assert [(each.name, each.title) for each in listed] == [("a", "First question " + "x" * 45), ("b", "Other")]
    assert await database.sessions(user="eve") == []


CREATE = """
import anyio, sys
from anyio_events.harness import Session
from anyio_events.runs import Runs
runs = Runs(None, database=sys.argv[1])
async def main():
    print(flush=True)
    sys.stdin.read()
    async with runs, Session.open(runs._worker.database.session("s")) as session:
        print(session.id)
anyio.run(main)
"""


def test_several_processes_can_create_the_tables_at_once(database_url):
    command = [sys.executable, "-c", CREATE, database_url]
    workers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.close()
    ids = set()
    for worker in workers:
        with worker:
            ids.add(worker.stdout.read())
    assert ([worker.returncode for worker in workers], len(ids)) == ([0, 0, 0], 1)


async def test_tables_of_a_later_version_are_refused(database, database_url):
    with database.connections.connect(writes=True) as connection:
        connection.exec_driver_sql("UPDATE anyio_events_versions SET version = 2")
    with pytest.raises(SessionError, match="have version 2"):
        await sql.Database(database_url).__aenter__()


@pytest.mark.parametrize("url", ["chats.db", "mysql://u:hunter2@127.0.0.1/x", "sqlite+aiosqlite:///chats.db"])
def test_a_url_that_cannot_work_is_refused(url):
    with pytest.raises(ValueError, match="sqlite") as raised:
        sql.Database(url)
    assert "hunter2" not in str(raised.value)


async def test_sqlite_is_private_or_in_memory(tmp_path):
    for url in f"sqlite:///{tmp_path}/new/chats.db", "sqlite://":
        async with sql.Database(url) as database, Session.open(database.session("s")) as session:
            await session.append_message("1")
            assert texts(await Session.read(database.session("s"))) == ["1"]
            assert {each.stat().st_mode & 0o777 for each in (tmp_path / "new").iterdir()} == {0o600}


async def test_an_empty_file_or_a_links_target_is_made_private(tmp_path):
    (tmp_path / "empty.db").touch(0o644)
    (tmp_path / "link.db").symlink_to(tmp_path / "target.db")
    async with sql.Database(f"sqlite:///{tmp_path}/empty.db"), sql.Database(f"sqlite:///{tmp_path}/link.db"):
        assert {each.stat().st_mode & 0o777 for each in tmp_path.iterdir()} == {0o600}


async def test_sqlite_syncs_a_message_with_its_lock_free(tmp_path, monkeypatch):
    counts = []

    def fsync(file):
        with closing(sqlite3.connect(tmp_path / "chats.db", timeout=0)) as other:
            other.execute("BEGIN IMMEDIATE")
            counts.append((Path(file.name).name, *other.execute("SELECT count(*) FROM anyio_events_entries")))

    async with sql.Database(f"sqlite:///{tmp_path}/chats.db") as database, Session.open(database.session("s")) as one:
        monkeypatch.setattr("os.fsync", fsync)
        await one.append_message("1")
    assert counts == [("chats.db-wal", (2,))]


async def test_sqlite_opens_and_reads_while_its_writers_wait(tmp_path):
    url = f"sqlite:///{tmp_path}/chats.db"
    async with sql.Database(url) as database, Session.open(database.session("s")) as session:
        await session.append_message("1")
    with closing(sqlite3.connect(tmp_path / "chats.db")) as frozen:
        frozen.execute("BEGIN IMMEDIATE")
        async with sql.Database(url) as database, anyio.create_task_group() as group:
            for name in "abcdefghijkl":
                group.start_soon(database.delete, name)
            for _ in range(20):
                assert texts(await Session.read(database.session("s"))) == ["1"]
            frozen.rollback()


async def test_a_store_of_ones_own_needs_two_methods():
    class ListStore(SessionStore):
        lines = ()

        def read(self):
            return self.lines

        def append(self, lines, position):
            assert position == len(self.lines)
            self.lines += tuple(lines)

    async with Session.open(store := ListStore()) as session:
        await fill(session)
    assert state(await Session.read(store)) == state(session)
    assert json.loads(store.lines[0])["id"] == session.id


@pytest.mark.parametrize("kind", ["file", "database"])
async def test_a_large_file_is_held_at_most_twice(kind, database, tmp_path):
    def place():
        return tmp_path / "s.jsonl" if kind == "file" else database.session("s")

    size = 4_000_000
    message = UserMessage(['Read "data":"this"', FileContent(b"%PDF-1.7\n" + bytes(size), name="a.pdf")])
    tracemalloc.start()
    try:
        async with Session.open(place()) as session:
            await session.append_message(message)
        assert tracemalloc.get_traced_memory()[1] < 2 * size  # besides the message, which is 1.33 times the size
        del session
        tracemalloc.clear_traces()
        assert (await Session.read(place())).messages() == [message]
        assert tracemalloc.get_traced_memory()[1] < 3.5 * size
    finally:
        tracemalloc.stop()


async def test_a_line_that_is_read_in_slices_is_whole(database):
    async with Session.open(database.session("s")) as session:
        room = len((await session.append_message("")).line) + len('"12345678"') - len("null")
        for size in 2**21, 2**21 + 1, 2**22:
            assert len((await session.append_message(os.urandom(size).hex()[: size - room])).line) == size
        await session.append_compaction("Summary", session.leaf_id)
    again = await Session.read(database.session("s"))
    await again.load_history()
    assert [each.line for each in again.entries()] == [each.line for each in session.entries()]


async def test_large_data_that_is_not_a_file_stays_text(database):
    data = "A" * 1_200_000
    message = ToolResultMessage(
        "c", "t", [ImageContent(data, "image/png"), FileContent.from_base64(data, "image/png")], details={"data": data}
    )
    async with Session.open(database.session("s")) as session:
        await session.append_message(message)
    assert (await Session.read(database.session("s"))).messages() == [message]
