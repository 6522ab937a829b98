"""Chat Completions replies, with the oddities of compatible servers."""

import pytest

from tests.wires.support import decode, exchange, plain_model

from .support import call, chunk, deltas, sse

pytestmark = pytest.mark.anyio

MODEL = plain_model("openai-completions")
STOP = chunk("stop"), "[DONE]"


async def test_blocks_end_when_the_next_begins():
    body = sse(chunk(reasoning="a"), chunk(content="b"), call(0, "1", "f", "{}"), call(1, "2", "f", "{}"), *STOP)
    events, _ = await exchange(MODEL, body)
    blocks = [
        f"{kind}_{step}" for kind in ("thinking", "text", "toolcall", "toolcall") for step in ("start", "delta", "end")
    ]
    assert [event.type for event in events] == ["start", *blocks, "done"]
    message = events[-1].message
    assert (message.stop_reason, message.raw_stop_reason, message.response_id) == ("toolUse", "stop", "chatcmpl-1")


@pytest.mark.parametrize(("ending", "reason"), [([], "error"), (["[DONE]"], "stop"), ([chunk("stop")], "stop")])
async def test_a_finish_reason_or_the_end_marker_shows_that_a_reply_is_whole(ending, reason):
    message = await decode(MODEL, sse(chunk("", content="Hi"), *ending))
    assert (message.text, message.stop_reason) == ("Hi", reason)
    assert ending or (message.failure.kind, message.failure.retryable) == ("truncated", True)


@pytest.mark.parametrize(
    ("payload", "kind"),
    [
        ({"error": {"message": "Slow down", "code": 429}}, "rate_limit"),
        ({"error": "Slow down: overloaded", **chunk("error")}, "overloaded"),
        ({"choices": [{"finish_reason": "error", "error": {"message": "Slow down", "code": 502}}]}, "server"),
        ({"x_groq": {"error": "Slow down: over capacity"}, **chunk()}, "overloaded"),
        ({"object": "error", "message": "Slow down", "type": "BadRequestError", "code": 400}, "invalid_request"),
    ],
)
async def test_an_error_in_the_stream_is_classified_and_the_text_is_kept(payload, kind):
    message = await decode(MODEL, sse(chunk(content="Hi"), payload, "[DONE]"))
    assert (message.text, message.failure.kind) == ("Hi", kind)
    assert "Slow down" in message.error_message


async def test_a_payload_that_is_not_json_is_shown():
    message = await decode(MODEL, sse(chunk(content="Hi"), "upstream went away", *STOP))
    assert (message.text, message.failure.kind) == ("Hi", "protocol")
    assert "upstream went away" in message.error_message


async def test_blanks_and_unknown_things_are_tolerated():
    odd = [{}, {"id": "", "choices": None, "error": None}, {"choices": [None, {"delta": None}], "new": 1}]
    odd += [chunk(content=None, tool_calls=[None], reasoning="", reasoning_details=[]), chunk(content=[{"type": "x"}])]
    odd += [call(0), {"choices": [{"index": 1, "delta": {"content": "another choice"}}]}]
    body = b"event: ping\ndata: alive\n\n" + sse(*odd, chunk(content="Hi"), *odd, chunk("length"), *odd, *STOP)
    message = await decode(MODEL, body)
    assert (len(message.content), message.text) == (1, "Hi")
    assert (message.stop_reason, message.response_id) == ("length", "chatcmpl-1")


async def test_surrogates_are_joined_or_replaced():
    texts = ["a\ud83e", "\udd89", "\udc00", "\ud83e"]
    assert (await decode(MODEL, sse(*[chunk(content=text) for text in texts], *STOP))).text == "a🦉\ufffd\ufffd"


@pytest.mark.parametrize(
    "choices",
    [
        [{"delta": {"content": "Hi"}, "finish_reason": "stop"}],
        [{"message": {"content": "Hi"}, "finish_reason": "stop"}],
        [{"delta": {"content": "Hi"}}, {"delta": {}, "message": {"content": "Hi"}, "finish_reason": "stop"}],
        [{"delta": {"content": [{"type": "text", "text": "Hi"}]}, "finish_reason": "stop"}],
    ],
)
async def test_content_is_emitted_once_wherever_it_comes(choices):
    events, _ = await exchange(MODEL, sse(*[{"choices": [choice]} for choice in choices]))
    assert (deltas(events), events[-1].reason) == (["Hi"], "stop")


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning_content": "Hm"},
        {"reasoning": "Hm", "reasoning_content": ""},
        {"reasoning_text": "Hm"},
        {"reasoning": "Hm", "reasoning_content": "Hm"},
        {"reasoning": "Hm", "reasoning_details": [{"type": "reasoning.text", "text": "Hm"}]},
        {"reasoning_details": [{"type": "reasoning.summary", "summary": "Hm"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]},
        {"content": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]}]},
    ],
)
async def test_reasoning_is_read_once_under_any_name(delta):
    message = await decode(MODEL, sse(chunk(**delta), chunk(content="Hi"), *STOP))
    assert (message.thinking, message.text) == ("Hm", "Hi")


A, B = '{"a":1}', '{"b":2}'
_TWO_CALLS = {
    "no index": [(None, "1", "f", A[:3]), (None, None, None, A[3:]), (None, "2", "f", B)],
    "from one": [(1, "1", "f", A[:3]), (1, None, "", A[3:]), (2, "2", "f", B)],
    "index reused": [(0, "1", "f", A), (0, "2", "f", B[:3]), (0, None, None, B[3:])],
    "no ids": [(0, None, "f", A), (1, "", "f", B)],
    "no ids, index reused": [(0, "", "f", A), (0, "", "f", B)],
    "one id twice": [(0, "1", "f", A), (1, "1", "f", B)],
    "id changes": [(0, "1", "f", A[:3]), (0, "x", None, A[3:]), (1, "2", "f", ""), (1, "y", None, B)],
    "index changes": [(0, "1", "f", A[:3]), (1, None, None, A[3:]), (2, "2", "f", ""), (3, None, None, B)],
    "name repeated": [(0, "1", "f", A[:3]), (0, "1", "f", A[3:]), (1, "2", "f", B[:3]), (1, None, "f", B[3:])],
    "interleaved": [(0, "1", "f", ""), (1, "2", "f", B[:3]), (0, None, None, A), (1, None, None, B[3:])],
    "interleaved by id": [(0, "1", "f", ""), (0, "2", "f", ""), (0, "1", None, A), (0, "2", None, B)],
    "name comes late": [(0, "1", None, A[:3]), (0, None, "f", A[3:]), (1, "2", None, None), (1, None, "f", B)],
    "objects": [(0, "1", "f", {"a": 1}), (1, "2", "f", {"b": 2})],
}


@pytest.mark.parametrize("fragments", _TWO_CALLS.values(), ids=_TWO_CALLS)
async def test_calls_are_told_apart_whatever_their_indexes_and_ids(fragments):
    message = await decode(MODEL, sse(*[call(*fragment) for fragment in fragments], *STOP))
    first, second = message.content
    assert [(each.name, each.arguments) for each in message.tool_calls] == [("f", {"a": 1}), ("f", {"b": 2})]
    assert first.id == (fragments[0][1] or first.id)
    assert len({"", first.id, second.id}) == 3


async def test_the_deprecated_function_call_is_a_call():
    body = sse(chunk(function_call={"name": "f"}), chunk("function_call", function_call={"arguments": A}))
    assert [(each.name, each.arguments) for each in (await decode(MODEL, body)).tool_calls] == [("f", {"a": 1})]


@pytest.mark.parametrize(("raw", "arguments"), [("", {}), (None, {}), ('{"a":"x\ny"}', {"a": "x\ny"})])
async def test_empty_arguments_and_raw_newlines_are_accepted(raw, arguments):
    message = await decode(MODEL, sse(call(0, "1", "f", raw), chunk("tool_calls")))
    assert [each.arguments for each in message.tool_calls] == [arguments]


@pytest.mark.parametrize("ending", [[chunk("tool_calls")], [chunk("stop")], [chunk("length")], ["[DONE]"], []])
async def test_a_cut_call_is_never_whole_and_the_one_before_it_is(ending):
    message = await decode(MODEL, sse(call(0, "1", "f", A), call(1, "2", "f", '{"a":{"b":1}'), *ending))
    assert [each.complete for each in message.content] == [True, False]


async def test_a_call_cut_before_its_arguments_is_not_whole():
    assert not (await decode(MODEL, sse(call(0, "1", "f", ""), chunk("length"), "[DONE]"))).content[0].complete


@pytest.mark.parametrize(
    ("raw", "reason", "kind"),
    [
        ("never_heard_of", "stop", None),
        ("tool_calls", "stop", None),
        ("model_length", "length", None),
        ("content_filter", "error", "content_filter"),
        ("sensitive", "error", "content_filter"),
        ("network_error", "error", "server"),
        ("insufficient_system_resource", "error", "overloaded"),
    ],
)
async def test_finish_reasons(raw, reason, kind):
    message = await decode(MODEL, sse(chunk(raw, content="Hi"), "[DONE]"))
    assert (message.text, message.stop_reason, message.raw_stop_reason) == ("Hi", reason, raw)
    assert (message.failure and message.failure.kind) == kind


async def test_a_native_finish_reason_reveals_a_failure():
    choice = {"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}
    message = await decode(MODEL, sse({"choices": [choice]}, "[DONE]"))
    assert (message.stop_reason, message.raw_stop_reason) == ("error", "MALFORMED_FUNCTION_CALL")


def _usage(prompt=None, completion=None, total=None, **more):
    return {"usage": {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total, **more}}


_REASONING = {"completion_tokens_details": {"reasoning_tokens": 3}}


@pytest.mark.parametrize(
    ("payloads", "counts"),
    [
        ([_usage(10, 1, cached_tokens=4), _usage(10, 2), _usage(None, 5), _usage(0, 0, 0)], (6, 5, 4, 0)),
        ([{"x_groq": _usage(10, 5)}], (10, 5, 0, 0)),
        ([{"choices": [_usage(10, 5)]}], (10, 5, 0, 0)),
        ([_usage(10, 5, 15, prompt_tokens_details={"cached_tokens": 4, "cache_write_tokens": 2})], (4, 5, 4, 2)),
        ([_usage(10, 5, 15, prompt_cache_hit_tokens=4, **_REASONING)], (6, 5, 4, 0)),
        ([_usage(10, 5, 18, **_REASONING)], (10, 8, 0, 0)),
        ([_usage(10, 5, 21, cache_read_input_tokens=4, cache_creation_input_tokens=2)], (10, 5, 4, 2)),
    ],
)
async def test_usage(payloads, counts):
    usage = (await decode(MODEL, sse(chunk("stop"), *payloads, "[DONE]"))).usage
    assert (usage.input, usage.output, usage.cache_read, usage.cache_write, usage.final) == (*counts, True)


@pytest.mark.parametrize(
    "fields",
    [
        {"cost": 0.5},
        {"cost": {"total_cost": 0.5}},
        {"cost_in_usd_ticks": 5_000_000_000},
        {"cost": 0.125, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.375}},
    ],
)
async def test_the_vendors_own_cost(fields):
    assert (await decode(MODEL, sse(_usage(1, 1, **fields), *STOP))).usage.cost.total == 0.5


@pytest.mark.parametrize("ending", [STOP, ["[DONE]"]])
@pytest.mark.parametrize("delta", [{"refusal": "No."}, {"content": [{"type": "refusal", "refusal": "No."}]}])
async def test_a_refusal_is_a_content_filter_and_keeps_its_text(delta, ending):
    message = await decode(MODEL, sse(chunk(**delta), *ending), output_type=dict)
    assert (message.text, message.failure.kind) == ("No.", "content_filter")
    assert "No." in message.error_message


async def test_reasoning_tokens_are_counted():
    assert (await decode(MODEL, sse(_usage(10, 5, 15, **_REASONING), *STOP))).usage.reasoning == 3
