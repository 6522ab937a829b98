"""History repair, before any wire sees it."""

import attrs
from hypothesis import given

from anyio_events import (
    AssistantMessage,
    Context,
    ImageContent,
    Model,
    TextContent,
    ThinkingContent,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)
from anyio_events.provider import AssistantTurn, Request, ServerItem, ToolResultsTurn, UserTurn
from tests.wires.histories import histories

MODEL = Model("m", "api", "vendor")


def reply(*content, **fields):
    return AssistantMessage(content, "api", "vendor", "m", **fields)


def turns(*messages, model=MODEL, **options):
    return Request(model, Context(messages)).turns(**options)


def test_missing_results_are_supplied_orphans_are_left_out_and_results_lead():
    calls = reply(ToolCall("a", "f", {}), ToolCall("b", "f", {}))
    _, results, user = turns(calls, "wait", ToolResultMessage("b", "f", "B"), ToolResultMessage("z", "f", "Z"))
    assert [(r.tool_call_id, r.is_error) for r in results.results] == [("a", True), ("b", False)]
    assert user == UserTurn((TextContent("wait"),))


def test_an_interrupted_turn_keeps_its_text_and_signed_thinking_only():
    signed = ThinkingContent("", "signature")
    cut = ToolCall("a", "f", complete=False, raw_arguments="{")
    [turn] = turns(reply(signed, ThinkingContent("loose"), "So far", cut, stop_reason="aborted"))
    assert turn.content == [signed, TextContent("So far\n\n[interrupted]")]
    assert turns(reply(signed, " ", cut, stop_reason="error"), ToolResultMessage("a", "f", "no")) == []


def test_replay_data_goes_back_in_place_and_only_to_its_origin():
    item = ServerItem(1, {"type": "search"})
    message = reply(ThinkingContent("secret", "s"), TextContent("a", "s", {"k": 1}), server_items=(item,))
    assert turns(message) == [AssistantTurn([message.content[0], item, message.content[1]])]
    for other in ({"id": "other"}, {"provider": "other"}, {"api": "other"}):
        assert turns(message, model=attrs.evolve(MODEL, **other)) == [AssistantTurn([TextContent("a")])]


def test_a_broken_call_goes_back_only_with_the_result_that_explains_it():
    message = reply("text", ToolCall("a", "f", complete=False, raw_arguments='{"path": "/ho'), stop_reason="length")
    assert turns(message) == [AssistantTurn([TextContent("text")])]
    assert turns(message, ToolResultMessage("a", "f", "cut"))[0].content[1] == ToolCall("a", "f", {})


def test_a_blank_block_between_two_texts_still_parts_them():
    assert turns(reply("One.", " ", "Two.")) == [AssistantTurn([TextContent("One. "), TextContent("Two.")])]


def test_images_become_a_note_for_a_model_that_takes_none():
    [turn] = turns(UserMessage(ImageContent(b"x", "image/png")), model=attrs.evolve(MODEL, images=False))
    assert "image left out" in turn.content[0].text


@given(histories(MODEL))
def test_ids_are_unique_and_paired_and_a_longer_history_keeps_the_prefix(context):
    pattern = "[a-z0-9]{9}"
    repaired = turns(*context.messages, call_ids=pattern)
    seen = []
    for turn, following in zip(repaired, [*repaired[1:], None], strict=False):
        ids = [part.id for part in getattr(turn, "content", ()) if isinstance(part, ToolCall)]
        assert ids == ([r.tool_call_id for r in following.results] if isinstance(following, ToolResultsTurn) else [])
        seen += ids
    assert len(set(seen)) == len(seen)
    assert all(len(id) == 9 for id in seen)
    assert turns(*context.messages, reply("more"), *context.messages, call_ids=pattern)[: len(repaired)] == repaired
