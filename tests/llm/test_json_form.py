"""Messages as values, and their JSON form."""

import json
import pickle

import attrs
import pytest
from hypothesis import given

from anyio_events import (
    AssistantMessage,
    Context,
    Cost,
    Failure,
    Message,
    Model,
    Prices,
    TextContent,
    ThinkingContent,
    Tool,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
    from_json,
    to_json,
)
from anyio_events.provider import ServerItem
from tests.wires.histories import histories

FULL = AssistantMessage(
    [
        ThinkingContent("", "sealed", {"id": "r"}, redacted=True),
        TextContent("a", "s", {"citations": []}),
        ToolCall("1", "f", {"a": 1}, signature="t"),
        ToolCall("2", "f", complete=False, raw_arguments='{"a": "cu'),
    ],
    "api",
    "vendor",
    "m",
    Usage(1, 2, 3, 4, Cost(0.1, 0.2, 0.3, 0.4, 1.0), False),
    "error",
    "raw",
    "why",
    Failure("rate_limit", 429, True, 1.5, "req"),
    "resp",
    1234,
    (ServerItem(1, {"type": "search"}),),
)


def test_everything_survives_the_round_trip():
    messages = [UserMessage("hi"), FULL, ToolResultMessage("1", "f", "out", True, {"ui": [1]})]
    context = Context(messages, "system", [Tool("f", "does", {"type": "object"})])
    text = to_json(context)
    for form in (text, text.encode(), json.loads(text), "\ufeff" + text + "\r\n"):
        assert from_json(form, Context) == context
    assert to_json(from_json(text, Context)) == text
    assert from_json(to_json(messages), list[Message]) == messages
    assert pickle.loads(pickle.dumps(context)) == context


def test_names_are_pis():
    written = json.loads(to_json(FULL))
    assert (written["role"], written["stopReason"], written["usage"]["totalTokens"]) == ("assistant", "error", 10)
    assert written["content"][2] == {
        "type": "toolCall",
        "id": "1",
        "name": "f",
        "arguments": {"a": 1},
        "thoughtSignature": "t",
    }


@pytest.mark.parametrize("cost", [None, Cost()])
def test_an_unknown_cost_and_a_free_reply_stay_apart(cost):
    assert from_json(to_json(Usage(1, 1, cost=cost)), Usage).cost == cost


@given(histories(Model("m", "api", "vendor")))
def test_any_history_is_written_and_read_back(context):
    text = to_json(context)
    assert to_json(from_json(text, Context)) == text


@pytest.mark.parametrize(
    ("text", "where"), [('{"messages": [{"role": "boss"}]}', r"messages\[0\]"), ("[" * 100_000, "."), ("{", ".")]
)
def test_bad_input_is_a_value_error(text, where):
    with pytest.raises(ValueError, match=where):
        from_json(text, Context)


def test_messages_are_frozen_and_wrong_content_is_refused():
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        FULL.model = "other"
    with pytest.raises(TypeError, match="TextContent"):
        UserMessage({"type": "text", "text": "hi"})
    with pytest.raises(TypeError, match="UserMessage"):
        Context([{"role": "user", "content": "hi"}])


@pytest.mark.parametrize(
    ("raw", "preview"),
    [("", {}), ("[1", {}), ('{"a": [1, {"b": "x\ny', {"a": [1, {"b": "x\ny"}]}), ('{"a": "\\ud83d"', {"a": "\ufffd"})],
)
def test_the_preview_of_arguments(raw, preview):
    assert ToolCall("1", "f", complete=False, raw_arguments=raw).arguments == preview


def test_prices_have_tiers_and_long_writes():
    prices = Prices(1, 2, 0.1, 1.25, 2, tiers=((3_000_000, Prices(10, 20)),))
    assert prices.cost(Usage(10**6, 10**6, 10**6, 10**6), 500_000) == Cost(1, 2, 0.1, 1.625, 4.725)
    assert prices.cost(Usage(4 * 10**6)).total == 40


def test_a_sum_with_an_unknown_cost_is_unknown():
    priced = Usage(1, 2, cost=Cost(total=1), final=True)
    assert Usage() + priced + priced == Usage(2, 4, cost=Cost(total=2), final=True)
    assert (priced + Usage(1)).cost is None


def test_what_is_read_back_is_of_the_public_frozen_classes():
    stored = '{"role": "user", "content": [{"type": "text", "text": "Hi"}], "timestamp": 7}'
    message = from_json(stored, UserMessage)
    assert (type(message), message, message.timestamp) == (UserMessage, UserMessage("Hi"), 7)
    assert hash(message) == hash(UserMessage("Hi"))
    with pytest.raises(AttributeError):
        message.content[0].text = "changed"
