"""The one codec: every field, every event, applications' data, and what others have stored."""

import dataclasses
import datetime
import json
from collections import deque
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, get_args

import attrs
import msgspec
import pydantic
import pytest

from anyio_events.llm import (
    AssistantMessage,
    AssistantMessageEvent,
    Citation,
    Context,
    Cost,
    Failure,
    FileContent,
    ImageContent,
    Message,
    MessageWriter,
    Model,
    ReplyDecoder,
    ReplyError,
    Request,
    Search,
    ServerItem,
    SystemMessage,
    TextContent,
    ThinkingContent,
    Tool,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserLocation,
    UserMessage,
    WebSearch,
    from_json,
    has_json_form,
    plain_json,
    to_json,
)

MODEL = Model("m", "api", "vendor")
USAGE = Usage(1, 2, 3, 4, Cost(0.1, 0.2, 0.3, 0.4, 1.5, searches=0.5), True, reasoning=1, searches=2)
TOOL = Tool("f", "Does.", {"type": "object"}, native={"api": {"type": "bash"}})
CALL = ToolCall("1", "f", {"a": 1}, signature="t", replay={"k": 1})
PNG = b"\x89PNG\r\n\x1a\n"
FILES = [
    FileContent(b"%PDF-1.4\n", name="a.pdf"),
    FileContent(PNG, name="a.png"),
    FileContent("https://example.com/a.pdf"),
    FileContent.from_id("file_1", "openai", "application/pdf"),
]
REPLY = AssistantMessage(
    [
        ThinkingContent("hm", "sealed", {"id": "r"}, redacted=True),
        TextContent("ab", "s", {"k": 1}, citations=[Citation("https://a/", "A", "a", 1, 2, 3, (4, 5), {"k": 1})]),
        CALL,
        ToolCall("2", "f", complete=False, raw_arguments='{"a": "cu'),
    ],
    *("api", "vendor", "m", USAGE, "error", "raw", "why", Failure("auth", 401, True, 1.5, "req"), "resp", 1234),
    (ServerItem(1, {"type": "search"}),),
    request_id="req",
    searches=(Search(("owls",), True),),
    unfinished="no_call",
)
EVERYTHING = [
    Context(
        [
            SystemMessage("Be brief.", {"a": "A", "b": None}, (TOOL,), ("g",), 1),
            UserMessage(["Hi", ImageContent(PNG, "image/png"), *FILES], 2),
            REPLY,
            AssistantMessage(api="api", usage=Usage(uncounted=True), stop_reason="aborted"),
            ToolResultMessage("1", "f", ["out", *FILES], True, {"ui": [1]}, 3, usage=USAGE),
        ],
        "system",
        [WebSearch(max_uses=2, allowed_domains="a.org", location=UserLocation(city="a", region="b")), TOOL],
    ),
    Context([], tools=[TOOL, WebSearch(blocked_domains="b.org", location=UserLocation(country="FR", timezone="UTC"))]),
]
NOT_STORED = {(AssistantMessage, "output")}


def every_field(value):
    """Each attrs field under ``value``, including those that ``==`` leaves out."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from every_field(item)
    elif attrs.has(type(value)):
        for field in attrs.fields(type(value)):
            inner = getattr(value, field.name)
            yield type(value), field, inner
            yield from every_field(inner)


def test_every_field_is_stored():
    """If this fails for a field that you have added, give it a value above, and a place in its ``Form``."""
    stored = to_json(EVERYTHING)
    fields = list(every_field(EVERYTHING))
    given = {(kind, field.name) for kind, field, value in fields if value != field.default and value != {}}
    assert {(kind, field.name) for kind, field, _ in fields} - given == NOT_STORED
    assert list(every_field(from_json(stored, list[Context]))) == fields


def test_pi_finds_only_its_own_kinds_of_block_and_tool():
    written = json.loads(to_json(EVERYTHING[0]))
    blocks = written["messages"][1]["content"]
    assert [block["type"] for block in blocks] == ["text", "image", "text", "image", "text", "text"]
    assert blocks[2]["text"] == '[file "a.pdf" (application/pdf)]'
    assert [tool["name"] for tool in written["tools"]] == ["f"]


def test_a_context_of_the_first_release_opens_whole():
    stored = (Path(__file__).parent / "context-cd2b219.json").read_text(encoding="utf-8")
    context = from_json(stored, Context)
    again = json.loads(to_json(context))
    assert again["messages"][3].pop("unfinished") == "paused"
    assert again == json.loads(stored)
    # Its images that never were images don't keep it from being sent.
    _, relabelled, url, pdf = Request(MODEL, context).turns()[0].content
    assert relabelled.mime_type == "image/png"
    assert "FileContent" in url.text and "FileContent" in pdf.text


def test_what_pi_leaves_out_or_gets_wrong_is_read():
    cost = {"input": None, "output": 0, "total": None}
    odd = {"role": "assistant", "content": [], "usage": {"input": 3, "output": None, "cost": cost}, "timestamp": 1.5}
    assert from_json(odd, Message) == AssistantMessage(usage=Usage(3, final=True))
    assert from_json(odd | {"stopReason": "deferred"}, Message).raw_stop_reason == "deferred"
    assert from_json(odd | {"stopReason": "pending"}, Message).stop_reason is None
    broken = {"type": "toolCall", "id": "1", "name": "f", "arguments": {}, "argumentsError": "not JSON"}
    assert not from_json(broken, ToolCall).complete


def test_a_block_of_an_unknown_kind_is_left_out_only_on_request():
    stored = json.dumps({"messages": [{"role": "user", "content": [{"type": "smell"}, {"type": "text", "text": "a"}]}]})
    with pytest.raises(ValueError, match="smell"):
        from_json(stored, Context)
    assert from_json(stored, Context, skip_unknown=True) == Context("a")


def test_system_messages_become_the_prompt_and_the_tools():
    def tool(name):
        return {"name": name, "description": "", "parameters": {}}

    messages = [
        {"role": "system", "content": "One.", "sections": {"a": "A", "b": "B"}, "toolsAdded": [tool("f"), tool("g")]},
        {"role": "user", "content": "Hi"},
        {"role": "system", "content": [{"type": "text", "text": "Two."}], "sections": {"a": "New", "b": None}},
        {"role": "system", "content": "", "toolsRemoved": [{"name": "f"}]},
    ]
    sent = Request(MODEL, from_json({"messages": messages, "systemPrompt": "Zero."}, Context)).context
    assert sent == Context("Hi", "Zero.\n\nOne.\n\nTwo.\n\nNew", [Tool("g", "", {})])


@dataclasses.dataclass
class Trace:
    sub_run: object


class Row(pydantic.BaseModel, arbitrary_types_allowed=True):
    when: datetime.date
    key: pydantic.SecretStr = pydantic.SecretStr("hunter2")
    more: Any = None


class Pair(msgspec.Struct):
    left: object


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda it: [it], lambda it: it[0]),
        (Trace, lambda it: it["sub_run"]),
        (Pair, lambda it: it["left"]),
        (attrs.make_class("Box", ["inner"]), lambda it: it["inner"]),
        (lambda it: {1: Row(when=datetime.date.min, more=it)}, lambda it: it["1"]["more"]),
    ],
)
def test_messages_in_details_are_whole(wrap, unwrap):
    text = to_json(ToolResultMessage("1", "f", "out", details=wrap(REPLY)))
    assert from_json(unwrap(from_json(text, Message).details), Message) == REPLY
    assert "hunter2" not in text


def test_details_always_encode_but_other_values_may_not():
    loop = []
    loop.append(loop)
    model = Model("m", "api", "vendor", "https://user:secret@example.com")
    details = [Row(when=datetime.date.min), loop, range(2), model, {"half \ud83d"}, datetime.date.min]
    row, *others = json.loads(to_json(ToolResultMessage("1", "f", FILES[0], details=details)))["details"]
    assert row["when"] == "0001-01-01"
    assert others == [["..."], "range(0, 2)", "vendor/m", ["half \ufffd"], "0001-01-01"] == plain_json(details)[1:]
    with pytest.raises(TypeError, match="range"):
        to_json([range(2)])


@has_json_form
@attrs.frozen
class Wrapped:
    type: ClassVar = "wrapped"
    inner_event: AssistantMessageEvent
    history: tuple[Message, ...] = ()
    note: str | None = None


@has_json_form
class Bare(msgspec.Struct, frozen=True):
    type: ClassVar = "bare"
    count: int = 0


def all_events(end=MessageWriter.finish):
    events = []
    writer = MessageWriter(MODEL, events.append, search_events=True)
    writer.thinking(0, "hm")
    writer.search("s", ["owls"])
    writer.text(0, "Owls ")
    writer.cite(0, Citation("https://a/", data={"secret": 1}))
    writer.text(0, "hoot.")
    writer.start_tool_call(0, "1", "f")
    writer.arguments(0, '{"a": 1}')
    writer.start_tool_call(0, "2", "no_arguments")
    end(writer)
    return events


def test_every_event_is_whole():
    events = all_events() + all_events(MessageWriter.abort)
    assert set(map(type, events)) == set(get_args(AssistantMessageEvent))
    for event in events:
        read = from_json(to_json(event), AssistantMessageEvent)
        assert (read, read.partial) == (event, event.partial)


def test_a_class_of_another_package_needs_no_schema():
    events = [Wrapped(all_events()[2], (UserMessage("Hi"), REPLY)), Bare(2)]
    assert from_json(to_json(events), list[Wrapped | Bare]) == events
    assert json.loads(to_json(Wrapped(all_events()[2]), snapshots=False)) == {
        "type": "wrapped",
        "innerEvent": {"type": "thinking_delta", "contentIndex": 0, "delta": "hm"},
        "history": [],
    }
    for bad in ('{"type": "other"}', '{"type": "wrapped"}', '{"type": "bare", "count": "x"}', "[]"):
        with pytest.raises(ValueError):
            from_json(bad, Wrapped | Bare)


def test_compact_events_get_their_snapshots_back():
    events = all_events()
    decoder = ReplyDecoder()
    read = [decoder.decode(to_json(event, snapshots=False)) for event in events]
    assert read == events
    assert [event.partial.text for event in read] == [event.partial.text for event in events]
    assert read[-2].partial.citations == [Citation("https://a/")]
    with pytest.raises(ValueError, match="ReplyDecoder"):
        from_json(to_json(events[2], snapshots=False), AssistantMessageEvent)


def test_a_log_that_stops_short_is_ended_with_all_that_came():
    events = all_events()
    for count in range(len(events)):
        decoder = ReplyDecoder()
        for event in events[:count]:
            decoder.decode(to_json(event, snapshots=False))
        message = decoder.cut(ReplyError("gone", "network")).error
        assert (message.failure.kind, message.text) == ("network", events[max(count - 1, 0)].partial.text)


@pytest.mark.parametrize(
    "bad", ['{"type": "text_delta"}', '{"type": "text_delta", "delta": 1}', '{"type": "done"}', "["]
)
def test_a_damaged_event_is_a_value_error(bad):
    with pytest.raises(ValueError):
        ReplyDecoder(AssistantMessage()).decode(bad)


def test_details_that_are_almost_json_are_written_as_json():
    class Text(str):
        pass

    class Number(float):
        pass

    details = [Text("a"), Number(1.5), PurePosixPath("a/b"), deque([1]), {0: 2}.values(), float("nan"), "\ud83d"]
    saved = to_json(ToolResultMessage("id", "tool", "Done", details=details))
    assert json.loads(saved)["details"] == ["a", 1.5, "a/b", [1], [2], None, "\ufffd"]


def test_a_pause_in_the_vendors_word_alone_is_read_back_equal():
    message = AssistantMessage("Searching", raw_stop_reason="pause_turn")
    assert from_json(to_json(message), Message) == message


def test_a_dict_of_histories_is_read_back():
    chats = {"first": [UserMessage("Hi"), AssistantMessage("Hello")]}
    assert from_json(bytearray(to_json(chats), "utf-8"), dict[str, list[Message]]) == chats


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_file_that_is_not_utf8_is_refused_and_not_misread(encoding):
    with pytest.raises(ValueError, match="save it as UTF-8"):
        from_json(to_json(Context("café")).encode(encoding), Context)


def test_from_json_takes_an_alias():
    type History[T] = list[T]
    type Anyone = Message
    history = [UserMessage("Hi"), AssistantMessage("Hello")]
    assert from_json(to_json(history), History[Anyone]) == history
