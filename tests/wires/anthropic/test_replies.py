"""Replies of the Messages API, as servers really send them."""

import json

import attrs
import pytest
from anthropic.types import ErrorResponse, RawMessageDeltaEvent
from hypothesis import given
from hypothesis import strategies as st

from anyio_events import Prices, TextContent, ThinkingContent, ToolCall
from tests.wires.support import decode, exchange

from .support import END, MODEL, call, delta, ending, opening, reply, sse, start, stop, text

pytestmark = pytest.mark.anyio


async def test_a_body_that_ends_with_no_sign_of_finishing_is_truncated():
    message = await decode(MODEL, sse(opening(), *text(0, "Hel")))
    assert (message.text, message.failure.kind, message.failure.retryable) == ("Hel", "truncated", True)
    assert (message.usage.input, message.usage.final, message.response_id) == (10, False, "msg_1")


@pytest.mark.parametrize("sign", [ending("end_turn"), END])
async def test_either_a_stop_reason_or_the_end_marker_finishes_a_reply(sign):
    assert (await decode(MODEL, sse(opening(), *text(0, "Hi"), sign))).stop_reason == "stop"


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    ("type", "kind"),
    [
        ("overloaded_error", "overloaded"),
        ("api_error", "server"),
        ("rate_limit_error", "rate_limit"),
        ("timeout_error", "timeout"),
        ("billing_error", "quota"),
        ("permission_error", "auth"),
        ("invalid_request_error", "invalid_request"),
    ],
)
async def test_an_error_in_the_stream_is_classified_and_keeps_the_text(type, kind, named):
    error = {"type": "error", "error": {"type": type, "message": "It broke"}, "request_id": "req_1"}
    ErrorResponse.model_validate(error)
    body = sse(opening(), *text(0, "Hel"), error)
    message = await decode(MODEL, body if named else body.replace(b"event: error\n", b""))
    assert (message.text, message.error_message) == ("Hel", "It broke")
    assert (message.failure.kind, message.failure.request_id) == (kind, "req_1")


@pytest.mark.parametrize("body", [b"<html>Sign in to the proxy</html>", b'{"error": {"message": "Sign in first"}}'])
async def test_a_body_that_is_not_a_stream_is_shown(body):
    assert "Sign in" in (await decode(MODEL, body)).error_message


async def test_a_refusal_is_a_content_filter_failure_with_its_explanation():
    refusal = ending("refusal", stop_details={"type": "refusal", "category": "cyber", "explanation": "Not that."})
    RawMessageDeltaEvent.model_validate(refusal)
    message = await decode(MODEL, sse(opening(), *text(0, "First"), *call(1, '{"q": "x"}')[:-1], refusal, END))
    assert (message.stop_reason, message.raw_stop_reason, message.failure.kind) == (
        "error",
        "refusal",
        "content_filter",
    )
    assert "Not that." in message.error_message and not message.failure.retryable
    assert (message.text, message.tool_calls, message.usage.output, message.usage.final) == ("First", [], 5, True)


@pytest.mark.parametrize(
    ("raw", "reason", "kind"),
    [
        ("stop_sequence", "stop", None),
        ("pause_turn", "stop", None),
        ("nobody_knows", "stop", None),
        ("max_tokens", "length", None),
        ("model_context_window_exceeded", "length", None),
        ("sensitive", "error", "content_filter"),
        ("schema_enforcement_failed", "error", "protocol"),
        ("server_timeout", "error", "timeout"),
    ],
)
async def test_stop_reasons(raw, reason, kind):
    message = await decode(MODEL, reply(*text(0, "Hi"), reason=raw))
    assert (message.stop_reason, message.raw_stop_reason) == (reason, raw)
    assert (message.failure and message.failure.kind) == kind


@pytest.mark.parametrize(("raw", "reason"), [("end_turn", "toolUse"), ("schema_enforcement_failed", "error")])
async def test_whole_calls_mean_tool_use_unless_the_reply_failed(raw, reason):
    assert (await decode(MODEL, reply(*call(0, "{}"), reason=raw))).stop_reason == reason


async def test_surrogates_are_joined_or_replaced():
    assert (await decode(MODEL, reply(*text(0, "\ud83e", "\udd89 \ud83d")))).text == "🦉 \ufffd"


async def test_nulls_blanks_and_the_unknown_are_tolerated():
    body = sse(
        opening(content=None, novel=1),
        {"type": "ping"},
        {"type": "novel", "delta": "text", "index": []},
        start(0, "novel", text=["a"]),
        delta(0, "text_delta", text="not an answer"),
        stop(0),
        start(1, "text", text=None, citations=None),
        {"type": "content_block_delta", "index": 1, "delta": None},
        {"type": "content_block_start", "index": 9},
        delta(1, "novel_delta", content={}),
        delta(1, "text_delta", text=None),
        delta(1, "text_delta", text="Hi"),
        ending("max_tokens"),
        ending(None, {"input_tokens": 0, "output_tokens": None}),
        opening(id="", usage=None),
    )
    message = await decode(MODEL, body + b"event: ping\ndata: ping\n\ndata: [DONE]\n\n")
    assert (message.content, message.stop_reason, message.response_id) == ((TextContent("Hi"),), "length", "msg_1")
    assert (message.usage.input, message.usage.output) == (10, 5)


async def test_events_need_no_names():
    lines = reply(*text(0, "Hi")).splitlines(keepends=True)
    message = await decode(MODEL, b"".join(line for line in lines if not line.startswith(b"event:")))
    assert (message.text, message.stop_reason) == ("Hi", "stop")


WHOLE = [
    {"type": "thinking", "thinking": "Hm", "signature": "sig"},
    {"type": "redacted_thinking", "data": "secret"},
    {"type": "text", "text": "Hi"},
    {"type": "tool_use", "id": "toolu_1", "name": "lookup", "input": {"q": "x"}},
]


@pytest.mark.parametrize(
    "body",
    [
        reply(*(event for index, block in enumerate(WHOLE) for event in (start(index, **block), stop(index)))),
        reply(*(start(index, **block) for index, block in enumerate(WHOLE))),
        sse(opening(content=WHOLE, stop_reason="tool_use"), END),
        sse(opening(content=WHOLE), opening(content=WHOLE), END),
    ],
)
async def test_content_that_arrives_whole_is_emitted_once(body):
    events, _ = await exchange(MODEL, body)
    assert [event.delta for event in events if event.type.endswith("_delta")] == ["Hm", "Hi", '{"q":"x"}']
    assert events[-1].message.content == (
        ThinkingContent("Hm", "sig"),
        ThinkingContent("", "secret", redacted=True),
        TextContent("Hi"),
        ToolCall("toolu_1", "lookup", {"q": "x"}),
    )


async def test_deltas_win_over_arguments_in_the_opening_frame():
    message = await decode(MODEL, reply(*call(0, '{"q": "x"}', input={"q": "x"})))
    assert message.tool_calls[0].arguments == {"q": "x"}


async def test_a_signature_needs_no_text_and_may_come_in_pieces():
    pieces = [delta(0, "signature_delta", signature=piece) for piece in ("si", "", "g")]
    message = await decode(MODEL, reply(start(0, "thinking", thinking="", signature=""), *pieces, stop(0)))
    assert message.content == (ThinkingContent("", "sig"),)


@pytest.mark.parametrize("indexes", [(1, 2), (0, 0), (None, None)])
@pytest.mark.parametrize("ids", [("a", "b"), ("a", "a"), ("", None)])
async def test_calls_are_told_apart_whatever_their_indexes_and_ids(indexes, ids):
    first, second = call(indexes[0], '{"n"', ":1}", id=ids[0]), call(indexes[1], '{"n":2}', id=ids[1])
    calls = (await decode(MODEL, reply(*first[:-1], *second))).tool_calls
    assert [each.arguments for each in calls] == [{"n": 1}, {"n": 2}]
    assert len({each.id for each in calls} - {""}) == 2


@pytest.mark.parametrize(("pieces", "arguments"), [((), {}), (("",), {}), (('{"q": "a\nb"}',), {"q": "a\nb"})])
async def test_empty_arguments_and_raw_newlines_are_accepted(pieces, arguments):
    message = await decode(MODEL, reply(*call(0, *pieces), reason="tool_use"))
    assert message.tool_calls == [ToolCall("toolu_1", "lookup", arguments)]


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        (call(0, '{"q": "cu'), "tool_use"),
        (call(0, '{"q": "cu'), "max_tokens"),
        (call(0), "max_tokens"),
        ([*call(0)[:-1], stop(0, incomplete=True), *text(0, "Another model")], "end_turn"),
        ([*call(0, "{}")[:-1], stop(0, incomplete=True)], "tool_use"),
    ],
)
async def test_a_cut_call_is_never_whole(events, reason):
    emitted, _ = await exchange(MODEL, reply(*events, reason=reason))
    assert not emitted[-1].partial.content[0].complete
    assert "toolcall_end" not in [event.type for event in emitted]


async def test_the_servers_own_work_is_kept_in_place_and_is_no_call():
    result = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []}
    message = await decode(
        MODEL,
        reply(
            start(0, "compaction", content=None),
            delta(0, "compaction_delta", content="So far"),
            stop(0),
            *text(1, "Searching"),
            *call(2, '{"query": "\ud83e', '\udd89"}', id="srv_1", type="server_tool_use", name="web_search"),
            start(3, **result),
            stop(3),
            *call(4, '{"query": "cu', id="srv_2", type="server_tool_use", name="web_search"),
        ),
    )
    assert (message.content, message.stop_reason) == ((TextContent("Searching"),), "stop")
    assert [(item.position, item.data) for item in message.server_items] == [
        (0, {"type": "compaction", "content": "So far"}),
        (1, {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "🦉"}}),
        (1, result),
    ]


async def test_the_latest_usage_wins_and_long_cache_writes_have_their_own_price():
    first = {
        "input_tokens": 10,
        "cache_read_input_tokens": 20,
        "cache_creation_input_tokens": 3_000_000,
        "cache_creation": {"ephemeral_5m_input_tokens": 2_000_000, "ephemeral_1h_input_tokens": 1_000_000},
    }
    body = sse(opening(usage=first), ending(None), ending("end_turn", {"input_tokens": 12, "output_tokens": 9}), END)
    usage = (await decode(attrs.evolve(MODEL, prices=Prices(1, 1, 1, 1.25, 2)), body)).usage
    assert (usage.input, usage.output, usage.cache_read, usage.cache_write) == (12, 9, 20, 3_000_000)
    assert usage.cost.cache_write == 2 * 1.25 + 2


_KINDS = "text thinking redacted_thinking tool_use server_tool_use compaction"
_DELTAS = "text_delta thinking_delta signature_delta citations_delta input_json_delta compaction_delta"
_EVENTS = "message_start message_delta content_block_start content_block_delta content_block_stop"
_values = st.sampled_from([None, "", "x", "\ud83d", "{}", 0, -1, 10**30, [], [{}], {}, {"a": 1}])
_names = st.sampled_from(
    ["text", "thinking", "signature", "data", "id", "name", "input", "partial_json", "citation", "citations", "content"]
)
_parts = st.builds(
    lambda type, rest: {**rest, "type": type},
    st.sampled_from(f"{_KINDS} {_DELTAS}".split()),
    st.dictionaries(_names, _values, max_size=3),
)
_events = st.fixed_dictionaries(
    {"type": st.sampled_from(_EVENTS.split()), "index": st.sampled_from([0, 1, None])},
    optional={"delta": _parts, "content_block": _parts, "message": _parts},
)


@given(st.lists(_events, max_size=8))
async def test_nonsense_in_the_shape_of_events_is_never_our_own_failure(events):
    message = await decode(MODEL, sse(*events, END))
    assert message.failure is None or message.failure.kind == "protocol", message.error_message
    json.dumps(message.text, ensure_ascii=False).encode()


@pytest.mark.parametrize(("id", "stop_reason", "calls"), [("msg_1", "toolUse", 2), ("msg_2", "error", 1)])
async def test_a_second_reply_is_not_joined_to_the_first(id, stop_reason, calls):
    message = await decode(MODEL, reply(*call(0, "{}"), opening(id=id), *call(1, "{}", id="b"), reason="tool_use"))
    assert (message.stop_reason, len(message.tool_calls)) == (stop_reason, calls)
