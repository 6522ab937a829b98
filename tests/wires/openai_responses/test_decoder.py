"""Responses replies, with the oddities of compatible servers."""

import pytest

from anyio_events import Prices
from tests.wires.openai_chat.support import deltas, sse
from tests.wires.support import decode, exchange, plain_model

from .support import MODEL, added, done, ending, event, function_call, message, reasoning, web_search

pytestmark = pytest.mark.anyio

HI = added(message()), event("output_text.delta", delta="Hi")
A, B = '{"a":1}', '{"b":2}'


@pytest.mark.parametrize("rest", [[], [done(message("Hi"))], ["[DONE]"]])
async def test_a_reply_without_its_last_event_is_truncated(rest):
    reply = await decode(MODEL, sse(*HI, *rest))
    assert (reply.text, reply.failure.kind, reply.failure.retryable) == ("Hi", "truncated", True)


@pytest.mark.parametrize(
    ("payload", "kind"),
    [
        (ending(status="failed", error={"code": "server_error", "message": "Sorry"}), "server"),
        (ending(status="failed", error={"code": "rate_limit_exceeded", "message": "Sorry"}), "rate_limit"),
        (ending(status="failed", error={"code": "invalid_prompt", "message": "Sorry"}), "invalid_request"),
        ({"type": "error", "code": "context_length_exceeded", "message": "Sorry"}, "context_overflow"),
        ({"type": "error", "error": {"type": "insufficient_quota", "message": "Sorry"}}, "quota"),
        ({"error": {"message": "Sorry", "code": 503}}, "overloaded"),
        ("Sorry", "protocol"),
    ],
)
async def test_an_error_in_the_stream_is_classified_and_the_text_is_kept(payload, kind):
    reply = await decode(MODEL, sse(*HI, payload))
    assert (reply.text, reply.failure.kind) == ("Hi", kind)
    assert "Sorry" in reply.error_message


@pytest.mark.parametrize(
    ("last", "raw", "reason", "kind"),
    [
        (
            ending(status="incomplete", incomplete_details={"reason": "max_output_tokens"}),
            "max_output_tokens",
            "length",
            None,
        ),
        (
            ending(status="incomplete", incomplete_details={"reason": "content_filter"}),
            "content_filter",
            "error",
            "content_filter",
        ),
        (ending(status="incomplete"), "incomplete", "length", None),
        (ending(status="failed"), "failed", "error", "server"),
        (event("incomplete", response={"incomplete_details": {"reason": "new"}}), "new", "length", None),
        (event("completed", response={"status": "incomplete"}), "incomplete", "length", None),
        (event("completed", response={"status": "new"}), "new", "stop", None),
        (event("completed"), "completed", "stop", None),
    ],
)
async def test_endings(last, raw, reason, kind):
    reply = await decode(MODEL, sse(*HI, last))
    assert (reply.text, reply.raw_stop_reason, reply.stop_reason) == ("Hi", raw, reason)
    assert (reply.failure and reply.failure.kind) == kind


@pytest.mark.parametrize(
    ("vendor", "tokens", "reason"), [("llamacpp", 16, "length"), ("llamacpp", 15, "stop"), ("test", 16, "stop")]
)
async def test_usage_reveals_a_cut_that_llamacpp_calls_completed(vendor, tokens, reason):
    body = sse(*HI, event("completed", response={"status": "completed", "usage": {"output_tokens": tokens}}))
    assert (await decode(plain_model(MODEL.api, provider=vendor), body, max_tokens=5)).stop_reason == reason


async def test_blanks_and_unknown_things_are_tolerated():
    odd = [{}, event("new.delta", delta={"x": 1}, text=[]), event("output_item.done", item=None), event("created")]
    odd += [event("output_text.delta", delta=None), event("output_text.done", text=""), event("audio.done")]
    odd += [event("in_progress", response={"id": "", "usage": None, "error": None}), {"type": "keepalive"}]
    body = b"event: ping\ndata: alive\n\n" + sse(*odd, *HI, *odd, done({**message(), "content": None}), ending())
    reply = await decode(MODEL, body)
    assert (len(reply.content), reply.text, reply.stop_reason, reply.response_id) == (1, "Hi", "stop", "resp_1")


async def test_surrogates_are_joined_or_replaced():
    texts = ["a\ud83e", "\udd89", "\ud83e"]
    body = sse(*[event("output_text.delta", delta=text) for text in texts], done(message("a🦉\ud83e")), ending())
    assert (await decode(MODEL, body)).text == "a🦉\ufffd"


_KINDS = {
    "text": (message(), message(A), "output_text", "text"),
    "refusal": (message(), message() | {"content": [{"type": "refusal", "refusal": A}]}, "refusal", "refusal"),
    "summary": (reasoning(), reasoning(A), "reasoning_summary_text", "text"),
    "reasoning": (reasoning(), reasoning(content=[{"type": "reasoning_text", "text": A}]), "reasoning_text", "text"),
    "call": (function_call(), function_call(A), "function_call_arguments", "arguments"),
}


@pytest.mark.parametrize("kind", _KINDS)
@pytest.mark.parametrize("first", ["added", "delta", "part", "item", "reply"])
@pytest.mark.parametrize("repeated", [True, False])
async def test_content_is_emitted_once_wherever_it_comes(kind, first, repeated):
    empty, whole, family, field = _KINDS[kind]
    tellings = {
        "delta": event(f"{family}.delta", delta=A),
        "part": event(f"{family}.done", **{field: A}),
        "item": done(whole),
    }
    start = {"added": 1, "reply": 3}.get(first) or list(tellings).index(first)
    middle = list(tellings.values())[start:] if repeated else [tellings.get(first, {})]
    last = ending(whole) if repeated or first == "reply" else ending()
    events, _ = await exchange(MODEL, sse(added(whole if first == "added" else empty), *middle, last))
    assert deltas(events) == [A]
    assert events[-1].reason == {"call": "toolUse", "refusal": "error"}.get(kind, "stop")
    assert kind != "refusal" or events[-1].error.failure.kind == "content_filter"


async def test_parts_that_stream_and_parts_that_do_not():
    second = [event(f"{family}.done", content_index=1, text="b") for family in ("output_text", "content_part")]
    body = sse(*HI, event("output_text.done", text="Hi!"), *second, done(message("Hi!", "b", "c")), ending())
    assert deltas((await exchange(MODEL, body))[0]) == ["Hi", "!", "b", "c"]


@pytest.mark.parametrize(("summary", "expected"), [("Hm", "Hm"), ("In short", "HmIn short")])
async def test_reasoning_under_two_names_is_read_once(summary, expected):
    both = event("reasoning_text.delta", delta="Hm"), event("reasoning_summary_text.delta", delta=summary)
    item = reasoning(summary, content=[{"type": "reasoning_text", "text": "Hm"}])
    assert (await decode(MODEL, sse(*both, done(item), ending(item)))).thinking == expected


def _call_events(arguments, index, id, call_id, later_id=None):
    later_id = later_id or id
    return [
        added(function_call("", id, call_id), index),
        event("function_call_arguments.delta", index, item_id=later_id, delta=arguments[:3]),
        done(function_call(arguments, later_id, call_id), index),
    ]


_ONE, _TWO = _call_events(A, 0, "x", "1"), _call_events(B, 1, "y", "2")
_TWO_CALLS = {
    "no index": _call_events(A, None, "x", "1") + _call_events(B, None, "y", "2"),
    "from one": _call_events(A, 1, "x", "1") + _call_events(B, 2, "y", "2"),
    "index reused": _ONE + _call_events(B, 0, "y", "2"),
    "no ids": _call_events(A, None, None, None) + _call_events(B, None, "", ""),
    "ids change": _call_events(A, 0, "p", "1", "q") + _call_events(B, 1, "r", "1", "s"),
    "interleaved": [each for pair in zip(_ONE, _TWO, strict=True) for each in pair],
    "never added": _ONE[1:] + _TWO[2:],
    "placeholder": [added(function_call("{}", "x")), *_ONE[1:], *_TWO],
}


@pytest.mark.parametrize("events", _TWO_CALLS.values(), ids=_TWO_CALLS)
async def test_calls_are_told_apart_whatever_their_indexes_and_ids(events):
    reply = await decode(MODEL, sse(*events, ending(function_call(A, "x", "1"), function_call(B, "y", "2"))))
    first, second = reply.content
    assert [each.arguments for each in reply.tool_calls] == [{"a": 1}, {"b": 2}]
    assert len({"", first.id, second.id}) == 3


@pytest.mark.parametrize(("raw", "arguments"), [("", {}), ("{}", {}), ('{"a":"x\ny"}', {"a": "x\ny"})])
async def test_empty_arguments_and_raw_newlines_are_accepted(raw, arguments):
    reply = await decode(MODEL, sse(done(function_call(raw)), ending()))
    assert [each.arguments for each in reply.tool_calls] == [arguments]


@pytest.mark.parametrize(("raw", "status"), [(A[:-1], "completed"), (A[:-1], "incomplete"), ("", "incomplete")])
async def test_a_cut_call_is_never_whole(raw, status):
    reply = await decode(MODEL, sse(done(function_call(raw)), ending(function_call(raw), status=status)))
    assert [each.complete for each in reply.content] == [False]


async def test_server_side_items_are_kept_once_and_are_not_calls():
    items = [web_search(), message("Hi"), {"type": "brand_new", "id": "n"}]
    last = event("completed", response={"output": items})
    reply = await decode(MODEL, sse(*[done(item, index) for index, item in enumerate(items)], last))
    assert (reply.stop_reason, len(reply.content)) == ("stop", 1)
    assert [(item.position, item.data) for item in reply.server_items] == [(0, items[0]), (1, items[2])]


async def test_the_latest_usage_wins_field_by_field():
    first = {
        "input_tokens": 10,
        "output_tokens": 1,
        "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 2},
    }
    body = sse(
        event("in_progress", response={"usage": first}), event("incomplete", response={"usage": {"output_tokens": 5}})
    )
    usage = (await decode(MODEL, body)).usage
    assert (usage.input, usage.output, usage.cache_read, usage.cache_write, usage.final) == (4, 5, 4, 2, True)


async def test_a_call_that_the_server_calls_incomplete_is_not_one_without_arguments():
    cut = function_call(status="incomplete")
    reply = await decode(MODEL, sse(added(function_call()), done(cut), ending(cut)))
    assert [block.complete for block in reply.content] == [False]


@pytest.mark.parametrize(
    ("first", "last", "output"),
    [("I will check.", B, {"b": 2}), (A, B, {"b": 2}), ('{"b":', "2}", {"b": 2}), (A, "Done.", None)],
)
async def test_structured_output_is_the_answer_without_the_commentary(first, last, output):
    items = message(first, phase="commentary"), message(last, id="msg_2", phase="final_answer")
    assert (await decode(MODEL, sse(ending(*items)), output_type=dict[str, int])).output == output


@pytest.mark.parametrize(
    ("retention", "by_lifetime", "cost"),
    [("long", None, 20), ("short", None, 10), ("short", {"ttl_12h_tokens": 4, "ttl_30m_tokens": 6}, 14)],
)
async def test_writes_to_the_twelve_hour_cache_have_their_own_price(retention, by_lifetime, cost):
    prices = Prices(0, 0, cache_write=1e6, cache_write_long=2e6)
    model = plain_model(MODEL.api, prices=prices, quirks={"long_cache_form": "ttl"})
    details = {"cached_tokens": 0, "cache_write_tokens": 10, "cache_write_tokens_details": by_lifetime}
    usage = {"input_tokens": 12, "output_tokens": 3, "total_tokens": 15, "input_tokens_details": details}
    body = sse(ending(message("Hi"), usage={**usage, "output_tokens_details": {"reasoning_tokens": 2}}))
    usage = (await decode(model, body, cache_retention=retention)).usage
    assert (usage.cost.total, usage.reasoning) == (cost, 2)
