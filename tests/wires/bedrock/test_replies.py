"""Replies of the Converse API, as Bedrock really sends them."""

import base64

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anyio_events import Prices, TextContent, ThinkingContent, ToolCall
from tests.wires.support import decode, exchange

from .rules import service_model
from .support import METADATA, MODEL, OPENING, call, delta, event, exception, frame, header, reply, start, stop, text

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("rest", [b"", METADATA, event("messageStop", stopReason="end_turn")[:-1]])
async def test_a_body_that_ends_with_no_stop_is_truncated(rest):
    message = await decode(MODEL, OPENING + text(0, "Hel") + rest)
    assert (message.text, message.failure.kind, message.failure.retryable) == ("Hel", "truncated", True)


async def test_a_stop_finishes_a_reply_with_or_without_metadata():
    message = await decode(MODEL, reply(text(0, "Hi")).removesuffix(METADATA))
    assert (message.stop_reason, message.usage.final) == ("stop", False)
    message = await decode(MODEL, reply(text(0, "Hi")) + b"never read, since the reply is over")
    assert (message.stop_reason, message.usage.output, message.usage.final) == ("stop", 5, True)


EXCEPTIONS = {
    "throttlingException": "rate_limit",
    "serviceUnavailableException": "overloaded",
    "internalServerException": "server",
    "modelStreamErrorException": "server",
    "validationException": "invalid_request",
}


def test_every_exception_and_stop_of_the_service_model_is_tried():
    members = service_model().shape_for("ConverseStreamOutput").members
    assert {name for name in members if name.endswith("Exception")} == EXCEPTIONS.keys()
    assert set(service_model().shape_for("StopReason").enum) <= STOPS.keys()


@pytest.mark.parametrize("make", [exception, event])
@pytest.mark.parametrize("name", EXCEPTIONS)
async def test_an_exception_frame_is_classified_and_keeps_the_text(name, make):
    message = await decode(MODEL, OPENING + delta(0, text="Hel") + make(name, message="It broke"))
    assert (message.text, message.error_message, message.failure.kind) == ("Hel", "It broke", EXCEPTIONS[name])


@pytest.mark.parametrize(
    ("error", "kind", "shown"),
    [
        (exception("throttlingException", message="Too many tokens, please wait"), "rate_limit", "Too many"),
        (exception("validationException", message="Input is too long for the model"), "context_overflow", "too long"),
        (exception("modelStreamErrorException", message="Failed", originalMessage="Why"), "server", "Failed: Why"),
        (
            frame(header(":message-type", "error") + header(":error-code", "X") + header(":error-message", "Why"), b""),
            "server",
            "Why",
        ),
    ],
)
async def test_errors_are_told_apart_by_their_words(error, kind, shown):
    message = await decode(MODEL, OPENING + error)
    assert message.failure.kind == kind and shown in message.error_message


@pytest.mark.parametrize("body", [b"<html>Sign in to the proxy</html>", b'{"message": "Sign in"}', b"<Sign in>"])
async def test_a_body_that_is_not_a_stream_is_shown(body):
    assert "Sign in" in (await decode(MODEL, body)).error_message


STOPS = {
    "end_turn": ("stop", None),
    "tool_use": ("stop", None),
    "stop_sequence": ("stop", None),
    "nobody_knows": ("stop", None),
    "max_tokens": ("length", None),
    "model_context_window_exceeded": ("length", None),
    "guardrail_intervened": ("error", "content_filter"),
    "content_filtered": ("error", "content_filter"),
    "refusal": ("error", "content_filter"),
    "malformed_model_output": ("error", "protocol"),
    "malformed_tool_use": ("error", "protocol"),
}


@pytest.mark.parametrize("raw", STOPS)
async def test_stop_reasons_of_a_reply_without_calls(raw):
    message = await decode(MODEL, reply(text(0, "Hi"), reason=raw))
    assert (message.stop_reason, message.failure and message.failure.kind) == STOPS[raw]
    assert (message.text, message.raw_stop_reason, message.usage.output) == ("Hi", raw, 5)


@pytest.mark.parametrize(("raw", "reason"), [("end_turn", "toolUse"), ("malformed_tool_use", "error")])
async def test_whole_calls_mean_tool_use_unless_the_reply_failed(raw, reason):
    assert (await decode(MODEL, reply(call(0, "{}"), reason=raw))).stop_reason == reason


async def test_surrogates_are_joined_or_replaced():
    assert (await decode(MODEL, reply(text(0, "\ud83e", "\udd89 \ud83d")))).text == "🦉 \ufffd"


async def test_nulls_blanks_and_the_unknown_are_tolerated():
    body = reply(
        event("novel", delta="text"),
        frame(header(":event-type", "contentBlockDelta"), b""),
        start(0, image={"format": "png"}),
        delta(0, image={"source": {}}),
        stop(0),
        text(1, "", None),
        event("contentBlockDelta", contentBlockIndex=2, delta=None),
        delta(2, text="Hi", novel=1, toolUse=None),
    )
    message = await decode(MODEL, body)
    assert (message.content, message.stop_reason) == ((TextContent("Hi"),), "stop")


@pytest.mark.parametrize("indexes", [(0, 1, 2), (0, 0, 0)])
async def test_signed_and_redacted_reasoning_are_kept_apart(indexes):
    first, second, third = indexes
    body = reply(
        delta(first, reasoningContent={"text": "Hm"}),
        *(delta(first, reasoningContent={"signature": piece}) for piece in ("si", "g")),
        *(delta(second, reasoningContent={"redactedContent": base64.b64encode(it).decode()}) for it in (b"a", b"b")),
        text(third, "Hi"),
    )
    assert (await decode(MODEL, body)).content == (
        ThinkingContent("Hm", "sig"),
        ThinkingContent("", base64.b64encode(b"ab").decode(), redacted=True),
        TextContent("Hi"),
    )


async def test_a_signature_needs_no_text():
    message = await decode(MODEL, reply(delta(0, reasoningContent={"signature": "sig"}), stop(0)))
    assert message.content == (ThinkingContent("", "sig"),)


@pytest.mark.parametrize("indexes", [(1, 2), (0, 0), (None, None)])
@pytest.mark.parametrize("ids", [("a", "b"), ("a", "a"), ("", None)])
async def test_calls_are_told_apart_whatever_their_indexes_and_ids(indexes, ids):
    first = call(indexes[0], '{"n"', ":1}", id=ids[0]).removesuffix(stop(indexes[0]))
    calls = (await decode(MODEL, reply(first, call(indexes[1], '{"n":2}', id=ids[1])))).tool_calls
    assert sorted(each.arguments["n"] for each in calls) == [1, 2]
    assert len({each.id for each in calls} - {""}) == 2


@pytest.mark.parametrize(("pieces", "arguments"), [((), {}), (("",), {}), (('{"q": "a\nb"}',), {"q": "a\nb"})])
async def test_empty_arguments_and_raw_newlines_are_accepted(pieces, arguments):
    message = await decode(MODEL, reply(call(0, *pieces), reason="tool_use"))
    assert message.tool_calls == [ToolCall("tooluse_1", "lookup", arguments)]


@pytest.mark.parametrize(("arguments", "reason"), [('{"q": "cu', "tool_use"), ("{", "max_tokens"), ("", "max_tokens")])
async def test_a_cut_call_is_never_whole(arguments, reason):
    events, _ = await exchange(MODEL, reply(call(0, arguments), reason=reason))
    assert not events[-1].partial.content[0].complete
    assert "toolcall_end" not in [each.type for each in events]


async def test_system_tools_and_citations_are_kept_and_are_no_calls():
    citation = {"location": {"web": {"url": "https://a.example", "domain": "a.example"}}}
    body = reply(
        call(0, '{"q": "x"}', type="server_tool_use"),
        start(1, toolResult={"toolUseId": "tooluse_1"}) + delta(1, toolResult=[{"text": "Found"}]) + stop(1),
        delta(2, citation=citation) + text(2, "Hi"),
        delta(3, citation=citation) + stop(3),
    )
    message = await decode(MODEL, body)
    assert (len(message.content), message.text, message.stop_reason) == (1, "Hi", "stop")
    assert [(each.url, each.title) for each in message.citations] == [("https://a.example", "a.example")] * 2
    assert [(item.position, item.data) for item in message.server_items] == [
        (0, {"toolUse": {"toolUseId": "tooluse_1", "name": "lookup", "type": "server_tool_use", "input": {"q": "x"}}}),
        (0, {"toolResult": {"toolUseId": "tooluse_1", "content": [{"text": "Found"}]}}),
    ]


async def test_the_latest_usage_wins_and_long_cache_writes_have_their_own_price():
    details = [{"ttl": "1h", "inputTokens": 1_000_000}, {"ttl": "5m", "inputTokens": 2_000_000}]
    early = {"inputTokens": 1, "cacheReadInputTokens": 20, "cacheWriteInputTokens": 3_000_000, "cacheDetails": details}
    priced = attrs.evolve(MODEL, prices=Prices(1, 1, 1, 1.25, 2))
    usage = (await decode(priced, reply(event("metadata", usage=early)))).usage
    assert (usage.input, usage.output, usage.cache_read, usage.cache_write) == (10, 5, 20, 3_000_000)
    assert usage.cost.cache_write == 2 * 1.25 + 2


_values = st.sampled_from([None, "", "eA==", "\ud83d", "{}", "server_tool_use", 0, [], [{}], {}])
_names = st.sampled_from(["text", "signature", "redactedContent", "input", "toolUseId", "name", "type", "content"])
_parts = st.dictionaries(
    st.sampled_from(["text", "toolUse", "toolResult", "reasoningContent", "citation"]),
    _values | st.dictionaries(_names, _values, max_size=3),
    max_size=2,
)
_events = st.builds(
    event,
    st.sampled_from(["contentBlockStart", "contentBlockDelta", "contentBlockStop", "metadata"]),
    contentBlockIndex=st.sampled_from([0, 1, None]),
    start=_parts,
    delta=_parts,
)


@given(st.lists(_events, max_size=8))
async def test_nonsense_in_the_shape_of_events_is_never_our_own_failure(frames):
    message = await decode(MODEL, reply(*frames))
    assert message.failure is None or message.failure.kind == "protocol", message.error_message
