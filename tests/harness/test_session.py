import dataclasses
import threading
from pathlib import Path

import pytest

from anyio_events import Model, ToolResultMessage, Usage, UserMessage
from anyio_events.harness import Session, SessionError, StoredModel
from tests.harness.support import CONVERSATION, append_entry, fill, lines_of, texts

pytestmark = pytest.mark.anyio


async def test_messages_come_back_whole(path):
    async with Session.open(path) as session:
        for message in CONVERSATION:
            await session.append_message(message)
    async with Session.open(str(path)) as again:
        assert again.messages() == session.messages() == CONVERSATION
        assert [each.timestamp for each in again.messages()] == [each.timestamp for each in CONVERSATION]
        assert again.id == session.id


async def test_the_sample_of_our_first_release_opens():
    session = await Session.read(Path(__file__).with_name("sample-v3.jsonl"))
    summary, *kept, branch, note = session.messages()
    assert "<summary>\nAsked about the weather.\n</summary>" in summary.text
    assert kept == CONVERSATION[1:]
    assert "Two dead ends." in branch.text
    assert note == UserMessage("Be brief.")
    assert (session.name, list(session.labels.values())) == ("Weather", ["start"])
    assert (session.model, session.thinking_level) == (StoredModel("anthropic", "claude-sonnet-4-6"), "high")
    assert [entry.data["data"] for entry in session.entries("custom")] == [{"open": 2}]


async def test_memory_and_file_agree(path):
    memory = Session()
    await fill(memory)
    async with Session.open(path) as session:
        await fill(session)
    assert (await Session.read(path)).messages() == memory.messages()
    assert (await Session.read(path)).entries() == session.entries()


async def test_branches_keep_each_other(path):
    async with Session.open(path) as session:
        root = await session.append_message("root")
        old = await session.append_message("old")
        await session.move_to(root.id)
    async with Session.open(path) as session:
        assert session.leaf_id == root.id
        await session.append_message("new")
        assert texts(session) == ["root", "new"]
        assert [entry.message.text for entry in session.branch(old.id)] == ["root", "old"]
        with pytest.raises(ValueError, match="not on the current branch"):
            await session.append_compaction("summary", old.id)
        with pytest.raises(KeyError, match="no entry 'nope'"):
            await session.move_to("nope")
        await session.move_to(None)
        assert session.messages() == []


async def test_the_record_of_a_move_stands_for_where_it_led():
    session = Session()
    root = await session.append_message("root")
    await session.append_message("left")
    move = await session.move_to(root.id)
    await session.move_to(move.id)
    async with session.fork(at=move.id) as fork:
        assert texts(fork) == texts(session) == ["root"]


async def test_a_made_up_reply_needs_no_usage(path):
    async with Session.open(path):
        append_entry(path, type="message", message={"role": "assistant", "content": [{"type": "text", "text": "Hi"}]})
    assert texts(await Session.read(path)) == ["Hi"]


async def test_labels_can_be_taken_away(path):
    async with Session.open(path) as session:
        one, two = await session.append_message("1"), await session.append_message("2")
        for entry, label in (one, "a"), (two, "b"), (one, None):
            await session.set_label(entry.id, label)
    assert (await Session.read(path)).labels == {two.id: "b"}


async def test_a_fork_goes_its_own_way(path, tmp_path):
    other = tmp_path / "fork.jsonl"
    async with Session.open(path) as session:
        first = await session.append_message("1")
        await session.append_message("2")
        async with session.fork(other, at=first.id) as fork, session.fork() as whole:
            await fork.append_message("3")
            await whole.append_message("4")
        with pytest.raises(FileExistsError):
            async with session.fork(other):
                pass
    assert (texts(session), texts(whole)) == (["1", "2"], ["1", "2", "4"])
    assert texts(await Session.read(other)) == ["1", "3"]
    assert lines_of(other)[0]["parentSession"] == str(path)
    assert fork.id != session.id


async def test_what_we_dont_know_is_kept(path, tmp_path):
    async with Session.open(path):
        pass
    blocks = [{"type": "video", "url": "v"}, {"type": "text", "text": "half \ud83d"}]
    written = [
        append_entry(path, type="bookmark", message=7),
        append_entry(path, type="message", message={"role": "hologram", "depth": 3}),
        append_entry(path, type="message", extra=1, message={"role": "user", "content": blocks, "mood": "fine"}),
    ]
    async with Session.open(path) as session, session.fork(tmp_path / "fork") as fork:
        await fork.append_message("more")
        assert fork.history() == [{"role": "hologram", "depth": 3}, UserMessage("half \ufffd"), UserMessage("more")]
        assert texts(fork) == ["half \ufffd", "more"]
        assert fork.entries()[0].data == written[0]
    assert lines_of(tmp_path / "fork")[1:4] == written


@dataclasses.dataclass
class Notice:
    text: str
    role: str = "notice"


class Impostor:
    role = "assistant"

    def __init__(self):
        self.content = 5


async def test_an_applications_own_messages_are_stored(path):
    mine = [Notice("saved"), Impostor(), {"role": "custom", "content": 5}, {"a": 1}, 42]
    async with Session.open(path) as session:
        for message in mine:
            await session.append_message(message)
    assert session.history() == mine
    again = await Session.read(path)
    assert again.messages() == []
    assert again.history() == [
        {"role": "notice", "text": "saved"},
        {"role": "Impostor", "value": {"content": 5}},
        {"role": "dict", "value": {"role": "custom", "content": 5}},
        {"role": "dict", "a": 1},
        {"role": "int", "value": 42},
    ]


async def test_details_that_arent_json_lose_no_message(path):
    lock = threading.Lock()
    details = {"lock": lock, (1, 2): {3}, "nan": float("nan"), "model": Model("m", "a", "p", "http://u:secret@h")}
    details["itself"] = details
    async with Session.open(path) as session:
        await session.append_message(ToolResultMessage("c", "t", "done \ud83d", details=details))
    [message] = (await Session.read(path)).messages()
    assert message.text == "done \ufffd"
    assert message.details == {"lock": repr(lock), "(1, 2)": [3], "nan": None, "model": "p/m", "itself": "..."}


async def test_a_closed_or_read_session_refuses_changes(path):
    async with Session.open(path) as session:
        snapshot = await Session.read(path)
    for each in session, snapshot:
        with pytest.raises(SessionError, match="isn't open for writing"):
            await each.append_message("lost?")
        assert each.entries() == []


async def test_a_long_branch_needs_no_recursion(path):
    session = Session()
    for n in range(3000):
        await session.append_message(str(n))
    async with session.fork(path):
        pass
    assert texts(await Session.read(path)) == [str(n) for n in range(3000)]


async def test_figures_that_javascript_could_not_work_out_are_unknown_and_not_damage(path):
    cost = {"input": 0.1, "output": 0.2, "cacheRead": None, "cacheWrite": None, "total": None}
    usage = {"input": 3, "output": 4, "cacheRead": None, "totalTokens": None, "cost": cost}
    reply = {"role": "assistant", "content": [{"type": "text", "text": "Hi"}], "usage": usage, "timestamp": 12.5}
    async with Session.open(path):
        append_entry(path, type="message", message=reply)
    [message] = (await Session.read(path)).messages()
    assert (message.text, message.usage, message.timestamp) == ("Hi", Usage(3, 4, final=True), 12)


@pytest.mark.parametrize("mistake", [{"role": "user", "content": "Hi"}, [UserMessage("Hi")]])
async def test_what_was_meant_for_the_model_is_never_stored_as_private_data(mistake):
    with pytest.raises(TypeError, match="takes one message"):
        await Session().append_message(mistake)


async def test_a_message_of_ones_own_may_stand_for_a_string(path):
    class Reminder:
        def to_message(self):
            return "Be brief."

    async with Session.open(path) as session:
        await session.append_message(Reminder())
    assert session.messages() == (await Session.read(path)).messages() == [UserMessage("Be brief.")]
