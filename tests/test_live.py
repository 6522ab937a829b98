"""Against a real llama.cpp server, at ANYIO_EVENTS_LIVE_URL. It must have /slots, and a context under 50,000 tokens."""

import os
from typing import Literal

import anyio
import attrs
import httpx
import pytest

from anyio_events import UserMessage, complete, get_model, stream
from anyio_events.testing import check_protocol

pytestmark = [pytest.mark.anyio, pytest.mark.live]

URL = os.environ.get("ANYIO_EVENTS_LIVE_URL", "").rstrip("/")


@pytest.fixture(params=["anthropic-messages", "openai-completions", "openai-responses"])
def model(request):
    base_url = URL if request.param == "anthropic-messages" else f"{URL}/v1"
    return get_model("llamacpp/smollm2", api=request.param, base_url=base_url)


async def busy_slots():
    async with httpx.AsyncClient() as http:
        return sum(slot["is_processing"] for slot in (await http.get(f"{URL}/slots")).json())


async def test_a_reply_streams(model):
    async with stream(model, "Name one colour.", max_tokens=24, temperature=0) as events:
        seen = [event async for event in events]
    check_protocol(seen)
    assert seen[-1].type == "done", seen[-1]
    assert sum(event.type == "text_delta" for event in seen) > 1
    assert seen[-1].message.usage.output > 0


async def test_an_abort_frees_the_slot_and_the_history_can_be_sent_back(model):
    question = UserMessage("Tell a very long story.")
    async with stream(model, [question], max_tokens=1900, extra_body={"ignore_eos": True}) as events:
        async for event in events:
            if event.type == "text_delta" and len(event.partial.text) > 20:
                assert await busy_slots() == 1
                break
    assert events.partial.stop_reason == "aborted"
    with anyio.fail_after(5):
        while await busy_slots():
            pass
    following = await complete(model, [question, events.partial, UserMessage("Stop. Say hi.")], max_tokens=16)
    following.raise_for_error()
    assert following.text


@attrs.frozen
class Sky:
    colour: Literal["blue", "green"]
    sure: bool


async def test_structured_output(model):
    if model.api == "anthropic-messages":
        pytest.skip("llama.cpp has no structured output on this API")
    message = await complete(model, "What colour is the sky?", output_type=Sky, max_tokens=200, temperature=0)
    assert isinstance(message.output, Sky), message


async def test_a_context_overflow(model):
    message = await complete(model, "word " * 50_000, max_tokens=16)
    assert message.failure.kind == "context_overflow", message.error_message
