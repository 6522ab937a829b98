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
