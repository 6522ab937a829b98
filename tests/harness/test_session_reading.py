"""Files of any shape, against a plain account of what their lines mean."""

import json
import random
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from anyio_events import AssistantMessage, ThinkingContent, ToolResultMessage, UserMessage, to_json
from anyio_events.harness import Session, SessionError
from tests.harness.support import texts

pytestmark = pytest.mark.anyio
HEADER = b'{"type":"session","version":3,"id":"s"}\n'


def line_of(entry):
    return json.dumps({"timestamp": "t", **entry}, ensure_ascii=False).encode() + b"\n"


def said(entry_id, parent_id):
    message = {"role": "user", "content": f"é{entry_id}"}
    return {"type": "message", "id": entry_id, "parentId": parent_id, "message": message}


def random_entries(rng):
    entries, places = [], [None]
    for entry_id in map(str, range(rng.randint(2, 40))):
        entry = said(entry_id, places[-1] if rng.random() < 0.8 else rng.choice(places))
        kind = rng.choices(["message", "custom", "leaf"], [6, 1, 1])[0]
        entries.append(entry | {"type": kind, "targetId": rng.choice(places)})
        places += [] if kind == "leaf" else [entry_id]
    return entries


def save(path, lines, rng):
    """With blank lines here and there. Returns the number of each line."""
    saved, numbers = [], []
    for line in [HEADER, *lines]:
        saved += [b"\r\n"] * rng.choice([0, 0, 0, 1, 2]) + [line]
        numbers.append(len(saved))
    path.write_bytes(b"".join(saved))
    return numbers[1:]


async def test_the_tree_is_what_the_lines_say(path):
    for rng in map(random.Random, range(100)):
        entries = random_entries(rng)
        save(path, map(line_of, entries), rng)
        session = await Session.read(path)
        assert [(each.type, each.id, each.parent_id) for each in session.entries()] == [
            (each["type"], each["id"], each["parentId"]) for each in entries
        ]
        at = entries[-1]["targetId" if entries[-1]["type"] == "leaf" else "id"]
        assert session.leaf_id == at
        expected = []
        while at is not None:
            expected += [f"é{at}"] * (entries[int(at)]["type"] == "message")
            at = entries[int(at)]["parentId"]
        assert texts(session) == expected[::-1]


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda entry: line_of(entry | {"id": "0"}), "already taken"),
        (lambda entry: line_of(entry | {"parentId": entry["id"]}), "not an earlier entry"),
        (lambda entry: line_of(entry | {"parentId": str(int(entry["id"]) + 1)}), "not an earlier entry"),
        (lambda entry: line_of(entry | {"type": "leaf", "targetId": entry["id"]}), "not an earlier entry"),
        (lambda entry: line_of(entry | {"more": "?"}).replace(b"?", b"\xff"), "not UTF-8"),
        (lambda entry: line_of(entry)[:-9] + b"\n", "not JSON"),
    ],
    ids=["repeated id", "its own parent", "a later parent", "a move to itself", "encoding", "cut"],
)
async def test_damage_is_named_wherever_it_lies(path, damage, why):
    for rng in map(random.Random, range(30)):
        entries = random_entries(rng)
        bad = rng.randrange(1, len(entries))
        numbers = save(path, [(damage if n == bad else line_of)(each) for n, each in enumerate(entries)], rng)
        with pytest.raises(SessionError, match=f"line {numbers[bad]} is damaged: .*{why}"):
            await Session.read(path)


@pytest.mark.parametrize(
    "message",
    [
        UserMessage("marker"),
        ToolResultMessage("id", "tool", "marker"),
        AssistantMessage("marker"),
        AssistantMessage([ThinkingContent("marker")]),
    ],
    ids=["question", "result", "reply", "thinking"],
)
async def test_a_text_is_checked_on_opening(path, message):
    line = line_of(said("a", None) | {"message": json.loads(to_json(message))})

    def with_text(text):
        path.write_bytes(HEADER + line.replace(b'"marker"', text))
        return Session.read(path)

    for text in b"5", b"null", b'["a"]', b'{"a":"b"}', b'"\\x"', b'"\\u12"', b'"\\ud83d\\u12"', b'"\t"', b'"\xe9"':
        with pytest.raises(SessionError, match="line 2 is damaged"):
            await with_text(text)
    for text, meant in (b' "\\u00e9\\n"', "é\n"), (b'"\\ud83d!"', "\ufffd!"), (b'"\\udc00"', "\ufffd"), (b'""', ""):
        [block] = (await with_text(text)).messages()[0].content
        assert getattr(block, block.type) == meant


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "data": 5, "mimeType": "image/png"},
        {"type": "text", "text": "", "file": {"mimeType": "application/pdf"}},
        {"type": "text", "text": "", "file": {"mimeType": "application/pdf", "data": "*"}},
        {"type": "text", "text": "", "file": {"mimeType": "application/pdf", "url": "a.pdf"}},
    ],
)
async def test_a_file_is_checked_on_opening(path, block):
    path.write_bytes(HEADER + line_of(said("a", None) | {"message": {"role": "user", "content": [block]}}))
    with pytest.raises(SessionError, match="line 2 is damaged"):
        await Session.read(path)


async def test_a_message_is_built_once(path):
    path.write_bytes(HEADER + line_of(said("a", None)))
    one, two = await Session.read(path), await Session.read(path)
    assert one.messages()[0] is one.entry("a").message
    assert one.entries() == two.entries()


@pytest.mark.parametrize("last", [line_of(said("d", "c")), b"junk\n"], ids=["repeated id", "junk"])
async def test_of_two_damaged_lines_the_first_is_named(path, last):
    entries = said("a", None), said("d", "a"), said("c", "b")
    path.write_bytes(HEADER + b"".join(map(line_of, entries)) + last)
    with pytest.raises(SessionError, match="line 4 is damaged: it refers to 'b'"):
        await Session.read(path)


async def test_a_reader_that_overtakes_the_writer_sees_no_damage(path, monkeypatch):
    # The file ends in the middle of a line, and then goes on.
    late = line_of(said("b", "a"))
    lines = [HEADER, line_of(said("a", None)), late[:30], late[30:], line_of(said("c", "b"))]
    with monkeypatch.context() as patch:
        patch.setattr(type(path), "open", lambda *_: nullcontext(SimpleNamespace(readline=lambda _: lines.pop(0))))
        session = await Session.read(path)
    assert texts(session) == ["éa"]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b""])
async def test_a_line_may_end_anywhere_in_a_piece_of_the_file(path, ending):
    line = line_of(said("a", None)).rstrip()
    for size in range(2**20 - 2, 2**20 + 2):
        padded = line.replace(b'"t"', b'"%b"' % (b"t" * (size - len(line) + 1)))
        path.write_bytes(HEADER + padded + ending)
        async with Session.open(path) as session:
            await session.append_message("more")
        again = await Session.read(path)
        assert (again.entry("a").line == padded, texts(again)) == (True, ["éa", "more"])


async def test_a_file_of_many_lines_can_be_continued(path):
    lines = [line_of(said(str(n), str(n - 1) if n else None)) for n in range(3000)]
    path.write_bytes(HEADER + b"".join(lines)[:-9])
    async with Session.open(path) as session:
        await session.append_message("more")
    assert texts(await Session.read(path)) == [*(f"é{n}" for n in range(2999)), "more"]
