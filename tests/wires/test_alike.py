"""What every wire must do in the same way."""

import json

import pytest

from anyio_events import AssistantMessage, ImageContent, UserMessage

from .anthropic import support as anthropic
from .google import support as google
from .openai_chat import support as chat
from .openai_responses import support as responses
from .support import APIS, decode, plain_model, request_body

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("api", APIS)
async def test_an_images_type_is_spelt_as_the_apis_want_it(api):
    body = json.dumps(await request_body(plain_model(api), [UserMessage([ImageContent(b"x", "Image/JPG; q=1")])]))
    assert "jpeg" in body and "JPG" not in body


@pytest.mark.parametrize("noise", [b"data:  \n\n", b"event: keepalive\ndata: ping\n\n"])
@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("anthropic-messages", anthropic.reply(*anthropic.text(0, "Hi"))),
        ("openai-completions", chat.sse(chat.chunk("stop", content="Hi"))),
        ("openai-responses", chat.sse(responses.ending(responses.message("Hi")))),
        ("google-generative-ai", google.sse(google.chunk({"text": "Hi"}, stop="STOP"))),
    ],
    ids=APIS[:4],
)
async def test_blank_events_and_a_gateways_own_are_ignored(api, body, noise):
    message = await decode(plain_model(api), noise + body)
    assert (message.text, message.stop_reason) == ("Hi", "stop")


@pytest.mark.parametrize("api", [api for api in APIS if api != "openai-responses"])  # which has no prefill
async def test_an_interrupted_reply_is_never_a_prefill(api):
    history = ["Hi", AssistantMessage("Once upon", stop_reason="aborted")]
    body = await request_body(plain_model(api, quirks={"prefill": True}), history)
    assert [message["role"] for message in body.get("messages") or body["contents"]][2:] == ["user"]


_CALLS = [{"id": id, "type": "function", "function": {"name": "f", "arguments": '{"a":1}'}} for id in "12"]
_CHAT_MESSAGE = {"content": "Hi", "reasoning_content": "Hm", "tool_calls": _CALLS}
_CHAT_USAGE = {"prompt_tokens": 3, "completion_tokens": 5}
_OUTPUT = [responses.reasoning("Hm"), responses.message("Hi")]
_OUTPUT += [responses.function_call('{"a":1}', f"fc_{id}", id) for id in "12"]
_PARTS = [{"text": "Hm", "thought": True}, {"text": "Hi"}, *[google.call("f", id=id, args={"a": 1}) for id in "12"]]
_COUNTS = {"prompt": 3, "candidates": 5}


@pytest.mark.parametrize(
    ("api", "whole"),
    [
        (APIS[1], {"choices": [{"message": _CHAT_MESSAGE, "finish_reason": "tool_calls"}], "usage": _CHAT_USAGE}),
        (APIS[1], {"choices": [{"message": _CHAT_MESSAGE}], "usage": _CHAT_USAGE, "error": None}),
        (APIS[2], {"error": None, "status": "completed", "output": _OUTPUT, "usage": {"output_tokens": 5}}),
        (APIS[3], google.chunk(*_PARTS, stop="STOP", usage=_COUNTS)),
        (APIS[3], [google.chunk(*_PARTS[:2]), google.chunk(*_PARTS[2:], stop="STOP", usage=_COUNTS)]),
    ],
)
async def test_a_whole_completion_in_answer_to_a_stream_request_is_read(api, whole):
    body = json.dumps(whole, indent=1).encode()
    message = await decode(plain_model(api), body, cuts=range(0, len(body), 7))
    assert (message.thinking, message.text, message.stop_reason, message.usage.output) == ("Hm", "Hi", "toolUse", 5)
    assert [(call.id, call.arguments) for call in message.tool_calls] == [("1", {"a": 1}), ("2", {"a": 1})]


@pytest.mark.parametrize("api", APIS[1:4])
@pytest.mark.parametrize("body", [b'{"status": "queued", "output": []}', b"[]", b'{"choices": [{"message": {"con'])
async def test_other_json_is_not_taken_for_an_empty_reply(api, body):
    assert (await decode(plain_model(api), body)).stop_reason == "error"
