"""What is kept from one request for the next is never stale, and doesn't outlive its conversation."""

import json
import random
import weakref

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anyio_events import AssistantMessage, Context, Model, ReplyError, Tool, ToolCall, ToolResultMessage, UserMessage
from anyio_events.llm import FileContent, FileRule, Request, _reuse, encode_json
from anyio_events.provider import get_wire
from tests.wires.histories import TOOL, histories
from tests.wires.support import APIS, RECORDINGS, decode, load_recording, plain_model

MODEL = Model("m", "api", "vendor")


class Wire:
    """Writes each turn as its ``repr``, and counts them."""

    def __init__(self):
        self.turns = 0

    def __call__(self, part, *args):
        self.turns += len(part.turns)
        return [f"{turn!r}{args}" for turn in part.turns]

    def check(self, messages, *args, model=MODEL, **options):
        request = Request(model, Context(messages))
        written = json.loads(encode_json(request.history(self, *args, **options)))
        assert written == [f"{turn!r}{args}" for turn in request.turns(**options)]


def conversation(turns):
    messages = [UserMessage("Go")]
    for n in range(turns):
        call = ToolCall("the same id", "f", {"n": [n]}, signature="s")
        messages += [AssistantMessage([call], "api", "vendor", "m"), ToolResultMessage(call.id, "f", str(n))]
    return messages


def test_a_turn_writes_only_the_last_few_messages():
    wire, messages = Wire(), conversation(50)
    for end in range(1, len(messages) + 1, 2):
        wire.turns = 0
        wire.check(messages[:end])
        assert wire.turns <= 7


def edit_in_place(messages):
    messages[1].content[0].arguments["n"].append("redacted")
    return messages


def edit_to_an_equal_value(messages):
    messages[1].content[0].arguments["n"][0] = False
    return messages


@pytest.mark.parametrize(
    "change",
    [
        edit_in_place,
        edit_to_an_equal_value,
        lambda messages: [UserMessage("Stop"), *messages[1:]],
        lambda messages: messages[4:],
        lambda messages: messages[:-3],
        lambda messages: messages * 2,
    ],
)
def test_a_changed_history_is_written_again(change):
    wire, messages = Wire(), conversation(8)
    wire.check(messages)
    wire.check(change(messages))
    wire.check(messages)


def test_another_model_or_argument_gets_its_own_items():
    wire, messages = Wire(), conversation(8)
    wire.check(messages, 1)
    wire.check(messages, 2)
    wire.check(messages, 2, model=attrs.evolve(MODEL, id="other"))
    wire.check(messages, 2, model=attrs.evolve(MODEL, id="other"), call_ids=".+")


def test_a_history_whose_files_outgrow_the_request_is_still_mostly_reused():
    wire, messages, rewritten = Wire(), conversation(60), 0
    messages[2::2] = [attrs.evolve(result, content=FileContent(b"%PDF-1.7")) for result in messages[2::2]]
    model = attrs.evolve(MODEL, max_file_bytes=8 * 40)
    for end in range(1, len(messages) + 1, 2):
        wire.turns = 0
        wire.check(messages[:end], model=model, files=[FileRule("*")])
        rewritten += wire.turns > 7
    assert rewritten == 2


def test_a_conversation_has_one_kept_part_which_goes_with_it():
    before = set(_reuse._histories)
    wire, messages = Wire(), conversation(30)
    for end in range(12, len(messages)):
        wire.check(messages[end - 12 : end])  # a window that slides never matches what was kept
    for end in range(12, len(messages) + 1):
        wire.check(messages[:end])
    assert len(set(_reuse._histories) - before) <= 2
    first = weakref.ref(messages[0])
    del messages
    assert first() is None
    assert set(_reuse._histories) <= before


def test_the_number_of_kept_parts_is_bounded(monkeypatch):
    monkeypatch.setattr(_reuse, "_histories", type(_reuse._histories)())
    monkeypatch.setattr(_reuse, "MAX_HISTORIES", 3)
    alive = [conversation(5) for _ in range(6)]
    for messages in alive:
        Wire().check(messages)
    assert len(_reuse._histories) == 3


def test_tools_are_written_again_only_if_they_change():
    calls = []

    def write(tools, flag):
        calls.append(flag)
        return [{"name": tool.name, "schema": tool.parameters} for tool in tools]

    def declared(flag=0):
        items = Request(MODEL, Context("Hi", tools=tools)).declarations(write, flag)
        result = json.loads(encode_json(items))
        items[-1]["schema"]["marked"] = True
        return result

    tools = [Tool(name, "", {"required": []}) for name in "abc"]
    assert declared() == declared() == [{"name": name, "schema": {"required": []}} for name in "abc"]
    tools[0].parameters["required"].append("x")
    assert declared()[0]["schema"] == declared(1)[0]["schema"] == {"required": ["x"]}
    assert calls == [0, 0, 1]


def check_each_length(monkeypatch, model, context):
    def body(end):
        request = Request(model, attrs.evolve(context, messages=context.messages[:end]))
        try:
            return json.loads(encode_json(get_wire(model.api).build(request).body))
        except ReplyError as error:
            return str(error)

    ends = range(1, len(context.messages) + 1)
    growing = [body(end) for end in ends]
    with monkeypatch.context() as patched:
        patched.setattr(_reuse, "_cuts", lambda messages, start: [start])
        for end, reused in zip(ends, growing, strict=True):
            assert reused == body(end)


@pytest.mark.parametrize("api", APIS)
@settings(max_examples=settings.default.max_examples // 2)
@given(data=st.data())
def test_each_wire_sends_the_same_however_its_history_was_cut(monkeypatch, api, data):
    contexts = data.draw(st.lists(histories(plain_model(api)), min_size=2, max_size=3))
    messages = [message for context in contexts for message in context.messages]
    check_each_length(monkeypatch, plain_model(api), attrs.evolve(contexts[0], messages=messages))


@pytest.mark.anyio
@pytest.mark.parametrize("api", APIS)
async def test_recorded_searches_citations_and_reasoning_go_back_the_same_however_the_history_was_cut(monkeypatch, api):
    paths = sorted(RECORDINGS.glob(f"{api}/*.json"))
    if not paths:
        pytest.skip("../shared/recordings is absent")
    model, rng = plain_model(api), random.Random(0)
    replies = [await decode(model, load_recording(path)[1]) for path in rng.sample(paths, min(len(paths), 40))]
    messages = []
    for reply in rng.choices(replies, k=40):
        messages += rng.choice([[], [UserMessage("More")], [UserMessage([FileContent(b"%PDF-1.7"), "And this?"])]])
        messages += [reply, *(ToolResultMessage(call.id, call.name, "Done") for call in reply.tool_calls)]
    check_each_length(monkeypatch, model, Context(messages, tools=[TOOL]))
