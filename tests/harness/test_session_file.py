import asyncio
import codecs
import os
import select
import subprocess
import sys
import threading

import anyio
import pytest

from anyio_events.harness import Session, SessionError, SessionLockedError
from tests.harness.support import fill, full_disk, lines_of, texts

pytestmark = pytest.mark.anyio
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


async def written(path, *messages):
    async with Session.open(path) as session:
        for message in messages:
            await session.append_message(message)
    return path.read_bytes()


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: b"\n" + data.replace(b"\n", b"\n \r\n"),
        lambda data: data.rstrip(),
        lambda data: data + b"  ",
    ],
    ids=["crlf", "bom", "blank lines", "no final newline", "trailing spaces"],
)
async def test_a_file_as_editors_save_it_reads_like_a_clean_one(path, resave):
    async with Session.open(path) as clean:
        await fill(clean)
    path.write_bytes(saved := resave(path.read_bytes()))
    assert (await Session.read(path)).messages() == clean.messages()
    assert (await written(path, "more")).startswith(saved)
    assert texts(await Session.read(path)) == [*texts(clean), "more"]


async def test_a_file_cut_anywhere_can_be_continued(path):
    data = await written(path, "一", "二")
    ends = [index for index, byte in enumerate(data) if byte == ord("\n")]
    aside = path.with_name("session.jsonl.torn")
    for size in {*range(0, len(data), 13), *range(ends[0] - 2, ends[0] + 3), *range(len(data) - 45, len(data))}:
        path.write_bytes(data[:size])
        aside.write_bytes(b"")
        await written(path, "more")
        whole = sum(end <= size for end in ends)
        assert texts(await Session.read(path)) == [*["一", "二"][: max(whole - 1, 0)], "more"]
        assert aside.read_bytes().rstrip(b"\n") == data[ends[whole - 1] + 1 if whole else 0 : size]
        assert len(lines_of(path)) == max(whole, 1) + 1


async def test_opening_leaves_a_torn_line_where_it_is(path, caplog):
    path.write_bytes(torn := (await written(path, "1", "2"))[:-9])
    assert await written(path) == torn
    assert "unfinished line" in caplog.text


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda line: line[:40], "not JSON"),
        (lambda line: b"\0" * 50, "not JSON"),
        (lambda line: b"[]", "Expected `object`"),
        (lambda line: b'{"a":' + b"[" * 100_000, "nested too deeply"),
        (lambda line: line.replace(b"marker", b"\xff"), "not UTF-8"),
        (lambda line: line.replace(b'"role"', b'"unknown":"caf\xe9","role"'), "not UTF-8"),
        (lambda line: line.replace(b'"message":', b'"massage":'), "message is missing"),
        (lambda line: line.replace(b'"type":"message"', b'"type":[]'), "Expected `str`"),
        (lambda line: line.replace(b'"type":"message"', b'"type":"leaf","targetId":"x"'), "not an earlier entry"),
        (lambda line: line.replace(b'"marker"', b"5"), "Expected `str`"),
        (lambda line: line.replace(b'"role"', b'"rol"'), "no role"),
        (lambda line: line.replace(b'"id"', b'"di"'), "missing required field `id`"),
        (lambda line: line.replace(b'"parentId":"', b'"parentId":"x'), "not an earlier entry"),
        (lambda line: line.replace(b'"type":"message"', b'"type":"compaction"'), "summary"),
    ],
)
@pytest.mark.parametrize("number", [3, 4], ids=["middle", "last"])
async def test_damage_names_its_line_and_is_left_alone(path, damage, why, number):
    lines = (await written(path, "first", "marker", "marker")).split(b"\n")
    lines[number - 1] = damage(lines[number - 1])
    path.write_bytes(damaged := b"\n" + b"\n".join(lines))
    for _ in range(2):  # the first refusal must let go of the lock
        with pytest.raises(SessionError, match=f"session.jsonl: line {number + 1} is damaged: .*{why}"):
            await written(path)
    assert path.read_bytes() == damaged


async def test_whole_entries_are_never_taken_for_a_torn_line(path):
    path.write_bytes(data := (await written(path, "1", "2")).replace(b"\n", b"\r"))
    with pytest.raises(SessionError, match=r"line 1 .*LF or CRLF"):
        await written(path, "more")
    assert path.read_bytes() == data


async def test_a_repeated_id_is_damage(path):
    data = await written(path, "1", "2")
    path.write_bytes(data + data.splitlines()[-1])
    with pytest.raises(SessionError, match=r"line 4 .*already taken"):
        await written(path)


@pytest.mark.parametrize(
    "data", [b"my notes", b"my notes\n", b'{"a": 1}', b'{"type":"session","id":"a","version":2}\n']
)
async def test_another_kind_of_file_is_refused(path, data):
    path.write_bytes(data)
    with pytest.raises(SessionError, match="line 1 is not the header"):
        await written(path, "more")
    assert path.read_bytes() == data


@pytest.mark.parametrize("failing", ["write", "fsync"])
async def test_a_full_disk_is_an_error_that_tears_nothing(path, monkeypatch, failing):
    write = os.write

    def full(fd, data=b""):
        if len(data) > 30:
            return write(fd, data[:-30])
        return full_disk()

    async with Session.open(path) as session:
        await session.append_message("1")
        before = path.read_bytes()
        with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space left.*session\.jsonl"):
            patch.setattr(os, failing, full)
            await session.append_message("2")
        assert (path.read_bytes(), texts(session)) == (before, ["1"])
        await session.append_message("3")
    assert texts(await Session.read(path)) == ["1", "3"]


@pytest.fixture
def slow_disk(monkeypatch):
    """Each fsync waits for the test, which it couldn't do on the event loop's thread."""
    reached, go_on = threading.Event(), threading.Event()

    async def wait():
        monkeypatch.setattr(os, "fsync", lambda fd: (reached.set(), go_on.wait(30)))
        assert await anyio.to_thread.run_sync(reached.wait, 30)

    return wait, go_on


async def test_a_cancel_during_a_write_tears_nothing(path, slow_disk):
    reached, go_on = slow_disk

    async def cancel():
        await reached()
        group.cancel_scope.cancel()
        go_on.set()

    async with Session.open(path) as session:
        async with anyio.create_task_group() as group:
            group.start_soon(cancel)
            await anyio.wait_all_tasks_blocked()
            await session.append_message("1")
            await session.append_message("never")
        assert texts(session) == texts(await Session.read(path)) == ["1"]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_repeated_task_cancels_wait_for_the_write(path, slow_disk):
    reached, go_on = slow_disk
    async with Session.open(path) as session:
        task = asyncio.create_task(session.append_message("1"))
        await reached()
        for _ in range(3):
            task.cancel()
            await anyio.wait_all_tasks_blocked()
        assert not task.done()
        go_on.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert texts(session) == texts(await Session.read(path)) == ["1"]


async def test_concurrent_appends_make_one_branch(path):
    async with Session.open(path) as session, anyio.create_task_group() as group:
        for n in range(20):
            group.start_soon(session.append_message, str(n))
    assert sorted(map(int, texts(await Session.read(path)))) == list(range(20))


async def test_a_second_writer_is_refused(path):
    async with Session.open(path):
        with pytest.raises(SessionLockedError):
            await written(path, "second")
    await written(path, "later")
    assert texts(await Session.read(path)) == ["later"]


HOLD = """
import anyio, sys
from anyio_events.harness import Session
async def main():
    async with Session.open(sys.argv[1]):
        print(flush=True)
        await anyio.sleep_forever()
anyio.run(main)
"""


async def test_a_lock_dies_with_its_process(path):
    with subprocess.Popen([sys.executable, "-c", HOLD, path], stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            with pytest.raises(SessionLockedError):
                await written(path)
        finally:
            holder.kill()
    assert b"mine" in await written(path, "mine")


FORK = """
import anyio, os, sys
from anyio_events.harness import Session, SessionError
async def main():
    async with Session.open(sys.argv[1]) as session:
        if os.fork() == 0:
            try:
                session._store.append([], 1)
            except SessionError as error:
                print(error, flush=True)
            os.read(0, 1)
            os._exit(0)
        if sys.argv[2] == "dies":
            os._exit(0)
    async with Session.open(sys.argv[1]):
        pass
anyio.run(main)
"""


@posix
@pytest.mark.parametrize("parent", ["leaves the block", "dies"])
async def test_a_forked_child_neither_holds_the_lock_nor_writes(path, parent):
    command = [sys.executable, "-W", "ignore", "-c", FORK, path, parent]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.wait() == 0
        assert select.select([process.stdout], [], [], 30)[0]
        assert b"the process that forked this one" in process.stdout.readline()
        assert b"mine" in await written(path, "mine")  # while the child lives, until its stdin is closed


async def test_a_fork_that_fails_leaves_no_file(path, monkeypatch):
    await (session := Session()).append_message("1")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full_disk)
        await session.fork(path).__aenter__()
    assert not path.exists()
    async with session.fork(path) as fork:
        await fork.append_message("2")
    with pytest.raises(FileExistsError):
        await session.fork(path).__aenter__()
    assert texts(await Session.read(path)) == ["1", "2"]


@posix
@pytest.mark.parametrize("meddle", [lambda path: path.write_bytes(path.read_bytes() + b"\n"), os.unlink])
async def test_a_writer_that_ignores_the_lock_is_noticed(path, meddle):
    async with Session.open(path) as session:
        meddle(path)
        with pytest.raises(SessionError, match="changed or removed"):
            await session.append_message("lost?")


@posix
async def test_files_are_private(tmp_path):
    path = tmp_path / "new" / "session.jsonl"
    data = await written(path)
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    path.write_bytes(data + b'{"ty')
    path.chmod(0o644)
    await written(path, "secret")
    assert [each.stat().st_mode & 0o777 for each in path.parent.iterdir()] == [0o600, 0o600]
