"""Decoding Gemini's replies."""

import json

import pytest
from google.genai import types
from hypothesis import given, settings
from hypothesis import strategies as st

from anyio_events import Context, Prices, TextContent, ThinkingContent
from anyio_events.provider import MessageWriter, Request
from anyio_events_providers.google import WIRE
from tests.wires.support import decode, exchange, plain_model

from .support import ALSO_SIGNED, API, MODEL, SIGNED, STOP, call, chunk, sse, unchecked

pytestmark = pytest.mark.anyio

HELLO = chunk({"text": "Hello"})
OVERLOADED = {"error": {"code": 503, "message": "The model is overloaded.", "status": "UNAVAILABLE"}}


async def test_neighbouring_parts_of_one_kind_make_one_block():
    thought = {"text": "Hm", "thought": True}
    body = sse(chunk(thought), chunk(thought, {"text": "A"}, responseId="r1"), chunk({"text": "B"}, stop="STOP"))
    events, _ = await exchange(MODEL, body)
    assert " ".join(event.type for event in events) == (
        "start thinking_start thinking_delta thinking_delta thinking_end text_start text_delta text_delta text_end done"
    )
    assert events[-1].message.content == (ThinkingContent("HmHm"), TextContent("AB"))
    assert events[-1].message.response_id == "r1"


def _part(text, signature=None, thought=None):
    return {"text": text, "thoughtSignature": signature, "thought": thought}


@pytest.mark.parametrize(
    ("parts", "content"),
    [
        ([_part("a"), _part("", SIGNED)], [TextContent("a", SIGNED)]),
        ([_part("a"), {"thoughtSignature": SIGNED}], [TextContent("a", SIGNED)]),
        ([_part("a", SIGNED), _part("b"), _part("", "")], [TextContent("ab", SIGNED)]),
        ([_part("a", SIGNED), _part("b", ALSO_SIGNED)], [TextContent("a", SIGNED), TextContent("b", ALSO_SIGNED)]),
        ([_part("t", thought=True), _part("", SIGNED)], [ThinkingContent("t"), TextContent("", SIGNED)]),
        (
            [_part("", SIGNED, True), _part("a"), _part("", ALSO_SIGNED)],
            [ThinkingContent("", SIGNED), TextContent("a", ALSO_SIGNED)],
        ),
    ],
)
async def test_no_signature_is_lost_or_moved_to_another_kind_of_part(parts, content):
    assert list((await decode(MODEL, sse(*map(chunk, parts), STOP))).content) == content


@pytest.mark.parametrize("body", [b"", sse(HELLO), sse(chunk({"text": "Hello"}, stop="FINISH_REASON_UNSPECIFIED"))])
async def test_a_body_that_ends_with_no_finish_reason_is_truncated(body):
    message = await decode(MODEL, body)
    assert (message.failure.kind, message.failure.retryable) == ("truncated", True)
    assert message.text == ("Hello" if body else "")


@pytest.mark.parametrize("reason", [each.value for each in types.FinishReason if "UNSPECIFIED" not in each.value])
async def test_every_finish_reason_of_the_sdk_keeps_the_text_and_the_usage(reason):
    last = chunk(stop=reason, usage={"prompt": 3, "candidates": 2}, candidate={"finishMessage": "the detail"})
    message = await decode(MODEL, sse(HELLO, last))
    assert (message.text, message.raw_stop_reason, message.usage.output) == ("Hello", reason, 2)
    ordinary = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"}
    assert message.stop_reason == ordinary.get(reason, "error")
    if reason not in ordinary:
        assert f"{reason}: the detail" in message.error_message
    if reason.endswith(("SAFETY", "RECITATION", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "LANGUAGE", "ARMOR")):
        assert (message.failure.kind, message.failure.retryable) == ("content_filter", False)


async def test_an_unknown_finish_reason_is_kept():
    message = await decode(MODEL, unchecked(chunk({"text": "Hello"}, stop="BORED")))
    assert (message.stop_reason, message.raw_stop_reason, message.text) == ("stop", "BORED", "Hello")


@pytest.mark.parametrize("reason", [each.value for each in types.BlockedReason if "UNSPECIFIED" not in each.value])
async def test_a_blocked_prompt_is_a_content_filter_failure(reason):
    body = sse({"promptFeedback": {"blockReason": reason}, "usageMetadata": {"promptTokenCount": 7}})
    message = await decode(MODEL, body)
    assert (message.failure.kind, message.raw_stop_reason, message.usage.input) == ("content_filter", reason, 7)


@pytest.mark.parametrize(
    "ending",
    [
        unchecked(OVERLOADED),
        b"error: %s\n\n" % json.dumps(OVERLOADED).encode(),
        json.dumps(OVERLOADED, indent=2).encode(),
    ],
    ids=["payload", "field", "bare"],
)
@pytest.mark.parametrize("cuts", [(), range(400)], ids=["whole", "bytewise"])
async def test_an_error_inside_a_200_is_classified_by_its_payload(ending, cuts):
    message = await decode(MODEL, sse(HELLO) + ending, cuts=cuts)
    assert (message.text, message.failure.kind) == ("Hello", "overloaded")
    assert "The model is overloaded." in message.error_message


async def test_text_that_looks_like_an_error_is_text():
    text = "\n" + json.dumps(OVERLOADED)
    message = await decode(MODEL, sse(chunk({"text": text}, stop="STOP")))
    assert (message.stop_reason, message.text) == ("stop", text)


async def test_gaps_nulls_and_unknown_fields_are_tolerated():
    body = unchecked(
        {},
        {"candidates": None, "usageMetadata": None, "error": None, "promptFeedback": {"safetyRatings": []}},
        {"candidates": [None, {"content": None, "finishReason": ""}], "novel": 1},
        {"candidates": [{"content": {"parts": None}}]},
        chunk(None, {}, {"text": None, "functionCall": None}, {"functionCall": {}}, {"text": "Hello", "novel": 1}),
        chunk({"text": "another candidate"}, stop="SAFETY", candidate={"index": 1}),
        STOP,
    )
    message = await decode(MODEL, body + b"data: [DONE]\n\n")
    assert (message.content, message.server_items, message.stop_reason) == ((TextContent("Hello"),), (), "stop")


async def test_surrogates_are_joined_across_chunks_or_replaced():
    body = unchecked(*(chunk({"text": text}) for text in ("a\ud83e", "\udd89", "\ud83e")), STOP)
    assert (await decode(MODEL, body)).text == "a🦉\ufffd"


async def test_calls_get_distinct_ids_and_end_in_tool_use():
    parts = [call(args={"q": "a\nb"}, id="x"), call(id="x"), call(args={}, id=""), call(args=None)]
    message = await decode(MODEL, sse(chunk(*parts), STOP))
    assert (message.stop_reason, message.raw_stop_reason) == ("toolUse", "STOP")
    assert [each.arguments for each in message.tool_calls] == [{"q": "a\nb"}, {}, {}, {}]
    assert len({each.id for each in message.tool_calls} - {""}) == 4
    assert message.tool_calls[0].id == "x"


async def test_a_raw_newline_in_arguments_is_accepted():
    body = sse(chunk(call(args={"q": "a\nb"}), stop="STOP")).replace(b"\\n", b"\ndata: ")
    assert (await decode(MODEL, body)).tool_calls[0].arguments == {"q": "a\nb"}


async def test_text_on_both_sides_of_a_call_stays_in_order():
    message = await decode(MODEL, sse(chunk({"text": "a"}, call(), {"text": "b"}), STOP))
    assert [block.type for block in message.content] == ["text", "toolCall", "text"]


def _streamed(*pieces):
    opening = chunk({**call(willContinue=True), "thoughtSignature": SIGNED})
    return [opening, *(chunk({"functionCall": {"partialArgs": [piece], "willContinue": True}}) for piece in pieces)]


async def test_arguments_that_vertex_streams_are_put_together():
    chunks = _streamed(
        {"jsonPath": "$.city", "stringValue": 'Bos"', "willContinue": True},
        {"jsonPath": "$.city", "stringValue": "ton"},
        {"jsonPath": "$.stops[0].at", "numberValue": 1.5},
        {"jsonPath": "$.stops[0]['a b']", "boolValue": False},
        {"jsonPath": "$.stops[1].tags[0]", "stringValue": ""},
        {"jsonPath": "$.stops[1].tags[1]", "nullValue": "NULL_VALUE"},
        {"jsonPath": "$.n", "numberValue": 0},
    )
    [made] = (await decode(MODEL, sse(*chunks, chunk({"functionCall": {}}), STOP))).tool_calls
    assert made.arguments == {"city": 'Bos"ton', "stops": [{"at": 1.5, "a b": False}, {"tags": ["", None]}], "n": 0}
    assert made.signature == SIGNED


@pytest.mark.parametrize("reason", ["STOP", "MAX_TOKENS"])
@pytest.mark.parametrize("pieces", [[], [{"jsonPath": "$.city", "stringValue": "Bos", "willContinue": True}]])
async def test_a_call_that_was_cut_is_never_whole(reason, pieces):
    message = await decode(MODEL, sse(*_streamed(*pieces), chunk(stop=reason)))
    assert (message.tool_calls, message.content[0].complete) == ([], False)
    assert message.content[0].arguments == ({"city": "Bos"} if pieces else {})


async def test_server_side_parts_are_kept_in_place_and_are_not_calls():
    code = {"executableCode": {"language": "PYTHON", "code": "1+1"}, "thoughtSignature": SIGNED}
    novel = {"somethingNew": {"a": 1}}
    message = await decode(MODEL, unchecked(chunk({"text": "a"}, code, novel, {"text": "b"}), STOP))
    assert (message.content, message.stop_reason) == ((TextContent("a"), TextContent("b")), "stop")
    assert [(item.position, item.data) for item in message.server_items] == [(1, code), (1, novel)]


async def test_usage_separates_the_cache_adds_thoughts_and_may_follow_the_stop():
    counts = {"prompt": 100, "cachedContent": 60, "toolUsePrompt": 5, "thoughts": 7, "candidates": 1, "total": 113}
    body = sse(chunk({"text": "a"}, usage=counts), STOP, chunk(usage={"candidates": 3}), {"usageMetadata": {}})
    usage = (await decode(plain_model(API, prices=Prices(1, 10, 0.1)), body)).usage
    assert (usage.input, usage.cache_read, usage.output, usage.final) == (45, 60, 10, True)
    assert usage.cost.total == pytest.approx((45 + 6 + 100) / 1e6)


async def test_each_snapshot_has_the_usage_of_its_moment_whenever_it_is_read():
    chunks = [
        chunk({"text": "a"}, usage={"prompt": 9, "candidates": n, "total": 9 + n}, responseId="r") for n in (1, 2, 3)
    ]
    events, _ = await exchange(plain_model(API, prices=Prices(0, 1e6)), sse(*chunks, STOP))
    usages = [event.partial.usage for event in reversed(events) if event.type == "text_delta"]
    assert [(usage.output, usage.cost.total, usage.final) for usage in usages] == [(n, n, False) for n in (3, 2, 1)]
    assert events[0].partial.usage.total_tokens == 0


_scalars = st.sampled_from([None, True, False, 0, -1, 1.5, "", "a", "\ud83e", "$.a[0]", "$", "STOP"])
_part_names = st.sampled_from(["text", "thought", "thoughtSignature", "toolCall"])
_pieces = st.dictionaries(st.sampled_from(["jsonPath", "stringValue", "numberValue"]), _scalars)
_calls = st.fixed_dictionaries(
    {}, optional={"name": _scalars, "args": _scalars, "willContinue": st.booleans(), "partialArgs": st.lists(_pieces)}
)
_parts = st.none() | st.dictionaries(_part_names, _scalars) | st.fixed_dictionaries({"functionCall": _calls})


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.lists(_parts, max_size=3), max_size=4))
def test_odd_parts_are_decoded_or_refused_as_a_bad_payload(chunks):
    events = []
    writer = MessageWriter(MODEL, events.append)
    decoder = WIRE.decoder(writer, Request(MODEL, Context("Hi")))
    for parts in chunks:
        try:
            decoder.feed(b"", json.dumps(chunk(*parts)).encode())
        except ValueError:
            break
    message = writer.finish().partial
    assert message.text == "".join(event.delta for event in events if event.type == "text_delta")


@pytest.mark.parametrize("reason", ["BLOCK_REASON_UNSPECIFIED", "BLOCKED_REASON_UNSPECIFIED"])
async def test_neither_apis_zero_of_the_block_reasons_is_a_block(reason):
    body = unchecked(chunk({"text": "Hi"}, stop="STOP", promptFeedback={"blockReason": reason}))
    assert (await decode(MODEL, body)).stop_reason == "stop"
