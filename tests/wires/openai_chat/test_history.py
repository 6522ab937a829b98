"""Histories sent to Chat Completions."""

import json

import attrs
import pytest
from hypothesis import given
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from anyio_events import (
    AssistantMessage,
    Context,
    ImageContent,
    TextContent,
    ThinkingContent,
    ToolCall,
    ToolResultMessage,
)
from tests.wires.histories import histories
from tests.wires.support import decode, plain_model, recordings, request_body

from .rules import check_deepseek_request, check_mistral_request, check_request
from .sdk_types import check_type
from .support import call, chunk, next_request, recorded, sse

pytestmark = pytest.mark.anyio

API = "openai-completions"
MODEL = plain_model(API)
IMAGE = ImageContent(b"png", "image/png")
VENDOR_RULES = {"mistral": check_mistral_request, "deepseek": check_deepseek_request}


def own(*content, stop_reason="stop"):
    return AssistantMessage(content, API, MODEL.provider, MODEL.id, stop_reason=stop_reason)


@pytest.mark.parametrize("vendor", ["test", "mistral", "deepseek", "claude"])
@given(context=histories(MODEL))
async def test_any_history_follows_the_rules(vendor, context):
    model = plain_model(API, provider=vendor, quirks={"cache_control": vendor == "claude"})
    # Drawing in here would end anyio's runner whenever Hypothesis drops an example, so the replies are relabelled.
    messages = [
        attrs.evolve(each, provider=vendor) if getattr(each, "provider", None) == MODEL.provider else each
        for each in context.messages
    ]
    body = await request_body(model, attrs.evolve(context, messages=messages))
    VENDOR_RULES.get(vendor, check_request)(body)
    if vendor == "test":
        check_type(body, CompletionCreateParamsStreaming)


@pytest.mark.parametrize("path", recordings(API))
async def test_a_recorded_reply_can_go_back_to_its_model(path):
    described, body, model = recorded(path)
    reply = await decode(model, body)
    sent = await next_request(model, reply)
    VENDOR_RULES.get(model.provider, check_request)(sent)
    if reply.stop_reason != "error":
        message = sent["messages"][1]
        calls = [json.loads(each["function"]["arguments"]) for each in message.get("tool_calls", ())]
        assert calls == [each["arguments"] for each in described["expected"]["tool_calls"]]
        for text in (reply.text, reply.thinking):
            assert json.dumps(text)[1:-1] in json.dumps(message)


@pytest.mark.parametrize("path", recordings(API))
async def test_a_recorded_conversation_gives_the_messages_that_the_vendor_accepted(path):
    described, _, model = recorded(path)
    accepted = (described.get("request") or {}).get("messages", [{"role": "user", "content": "Hi"}])
    messages, system = [], None
    for message in accepted:
        if message["role"] == "assistant":
            calls = [ToolCall(*each) for each in _calls(message)]
            blocks = [ThinkingContent(message.get("reasoning_content") or ""), TextContent(_text(message)), *calls]
            messages.append(AssistantMessage(blocks, API, model.provider, model.id))
        elif message["role"] == "tool":
            messages.append(ToolResultMessage(message["tool_call_id"], "tool", _text(message)))
        elif message["role"] == "user":
            messages.append(_text(message))
        else:
            system = _text(message)
    sent = await request_body(model, Context(messages, system))
    assert [_meaning(message) for message in sent["messages"]] == [_meaning(message) for message in accepted]


def _text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _calls(message):
    calls = message.get("tool_calls") or ()
    return [(each["id"], each["function"]["name"], json.loads(each["function"]["arguments"])) for each in calls]


def _meaning(message):
    role = message["role"].replace("developer", "system")
    return role, _text(message), _calls(message), message.get("tool_call_id"), message.get("reasoning_content") or ""


async def test_lost_and_stray_results_and_forbidden_ids():
    calls = ToolCall("call_1|fc_1", "f", raw_arguments='{"a": "x\ny"}'), ToolCall("lost", "f", {})
    context = ["Hi", own(*calls), ToolResultMessage("stray", "f", "?"), ToolResultMessage("call_1|fc_1", "f", "ok")]
    body = await request_body(MODEL, context)
    check_request(body)
    _, reply, found, lost = body["messages"]
    assert reply["tool_calls"][0]["function"]["arguments"] == '{"a":"x\\ny"}'
    assert (found["tool_call_id"], found["content"]) == (reply["tool_calls"][0]["id"], "ok")
    assert "No result" in lost["content"]
    assert "tools" not in body
    assert body == await request_body(MODEL, context)


async def test_an_interrupted_turn_keeps_its_text_and_loses_its_unsigned_thinking():
    thinking = chunk(reasoning="Hm", reasoning_details=[{"type": "reasoning.text", "text": "Hm"}])
    sent = await next_request(MODEL, await decode(MODEL, sse(thinking, chunk(content="Well"))))
    assert sent["messages"][1] == {"role": "assistant", "content": "Well\n\n[interrupted]"}
    sent = await next_request(MODEL, await decode(MODEL, sse(thinking)))
    assert [message["role"] for message in sent["messages"]] == ["user", "user"]


_PARTS = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]


@pytest.mark.parametrize(
    ("delta", "replay", "expected"),
    [
        ({"reasoning": "Hm"}, "as_received", {"reasoning": "Hm"}),
        ({"reasoning_content": "Hm"}, "as_received", {"reasoning_content": "Hm"}),
        ({"content": _PARTS}, "as_received", {"content": [*_PARTS, {"type": "text", "text": "Hi"}]}),
        ({"reasoning": "Hm"}, "never", {}),
        ({"reasoning": "Hm"}, "think_tags", {"content": "<think>Hm</think>Hi"}),
        ({}, "always", {"reasoning_content": ""}),
    ],
)
async def test_thinking_goes_back_in_the_vendors_form_and_to_nobody_else(delta, replay, expected):
    model = attrs.evolve(MODEL, quirks={"reasoning_replay": replay})
    reply = await decode(model, sse(chunk(**delta), chunk("stop", content="Hi")))
    assert (await next_request(model, reply))["messages"][1] == {"role": "assistant", "content": "Hi", **expected}
    assert "Hm" not in json.dumps(await next_request(attrs.evolve(model, id="other"), reply))
    assert all(block.signature is None for block in reply.content)


@pytest.mark.parametrize("ending", [[chunk("stop")], []], ids=["whole", "interrupted"])
async def test_reasoning_details_are_joined_and_encrypted_ones_kept_apart(ending):
    text = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    hidden = [{"type": "reasoning.encrypted", "index": 0, "data": data} for data in ("AAA", "BBB")]
    pieces = [{**text, "text": "H"}, {**text, "text": "m", "signature": ""}, {**text, "signature": "SIG"}, *hidden]
    reply = await decode(MODEL, sse(*[chunk(reasoning_details=[p]) for p in pieces], chunk(content="Hi"), *ending))
    sent = (await next_request(MODEL, reply))["messages"][1]
    assert sent["reasoning_details"] == [{**text, "text": "Hm", "signature": "SIG"}, *hidden]


@pytest.mark.parametrize("thinking", [[], [chunk(reasoning="Hm")]])
async def test_signatures_that_come_with_or_after_a_call_go_back(thinking):
    signed, extra = call(0, "1", "f", "{}"), {"google": {"thought_signature": "SIG"}}
    signed["choices"][0]["delta"]["tool_calls"][0]["extra_content"] = extra
    details = [{"type": "reasoning.encrypted", "id": "1", "data": "AAA"}]
    reply = await decode(MODEL, sse(*thinking, signed, chunk("tool_calls", reasoning_details=details)))
    sent = (await next_request(MODEL, reply))["messages"][1]
    assert (sent["reasoning_details"], sent["tool_calls"][0]["extra_content"]) == (details, extra)


async def test_the_signatures_that_pi_writes_are_understood_or_ignored():
    reply = own(ThinkingContent("Hm", "reasoning"), ThinkingContent("", '{"type":"x"}'), TextContent("Hi", '{"v":1}'))
    assert (await next_request(MODEL, reply))["messages"][1] == {
        "role": "assistant",
        "content": "Hi",
        "reasoning": "Hm",
    }


async def test_the_images_of_results_follow_all_the_results():
    calls = own(ToolCall("1", "f", {}), ToolCall("2", "f", {}))
    context = ["Hi", calls, ToolResultMessage("1", "f", [IMAGE]), ToolResultMessage("2", "f", "ok")]
    body = await request_body(MODEL, context)
    assert [message["role"] for message in body["messages"]] == ["user", "assistant", "tool", "tool", "user"]
    assert body["messages"][-1]["content"][1] == {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64,cG5n"},
    }
    assert "cG5n" not in json.dumps(await request_body(attrs.evolve(MODEL, images=False), context))


@pytest.mark.parametrize(("retention", "marked"), [("short", [0, 3, 5]), ("long", [0, 3, 5]), ("none", [])])
async def test_claude_through_a_gateway_gets_cache_marks(retention, marked):
    context = Context(["1", own(TextContent("a")), "2", own(TextContent("b")), "3"], "Be brief.")
    body = await request_body(attrs.evolve(MODEL, quirks={"cache_control": True}), context, cache_retention=retention)
    marks = {
        at: m["content"][-1]["cache_control"] for at, m in enumerate(body["messages"]) if type(m["content"]) is list
    }
    assert marks == dict.fromkeys(marked, {"type": "ephemeral"} | ({"ttl": "1h"} if retention == "long" else {}))


async def test_mistrals_thinking_goes_back_with_its_signature():
    model = plain_model("openai-completions")
    part = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}], "signature": "signed"}
    reply = await decode(model, sse(chunk(content=[part]), chunk("stop", content="Hi")))
    assert (await next_request(model, reply))["messages"][1]["content"] == [part, {"type": "text", "text": "Hi"}]
