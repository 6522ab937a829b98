"""Against a real llama.cpp server, at ANYIO_EVENTS_LIVE_URL.

It must have /slots, a context under 50,000 tokens, and a model and a chat template that call tools.
"""

import os
from typing import Literal

import anyio
import attrs
import httpx
import pytest

from anyio_events import Context, Tool, ToolResultMessage, UserMessage, complete, get_model, stream
from anyio_events.testing import check_protocol

pytestmark = [pytest.mark.anyio, pytest.mark.live]

URL = os.environ.get("ANYIO_EVENTS_LIVE_URL", "").rstrip("/")


APIS = ["anthropic-messages", "openai-completions", "openai-responses"]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = Tool("get_weather", "Get the current weather in a city.", CITY)


def speaking(api):
    return get_model("llamacpp/smollm2", api=api, base_url=URL if api == "anthropic-messages" else f"{URL}/v1")


@pytest.fixture(params=APIS)
def model(request):
    return speaking(request.param)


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


@pytest.mark.parametrize("second_api", APIS)
async def test_a_tool_round_trip_that_may_change_wire_midway(model, second_api):
    question = UserMessage("What is the weather in Paris?")
    async with stream(model, Context([question], tools=[WEATHER]), max_tokens=60, temperature=0) as events:
        seen = [event async for event in events]
    check_protocol(seen)
    reply = seen[-1].partial
    assert reply.stop_reason == "toolUse", reply
    [call] = reply.tool_calls
    assert (call.name, call.arguments) == ("get_weather", {"city": "Paris"})

    history = [question, reply, ToolResultMessage(call.id, call.name, "It is 23 degrees and sunny in Paris.")]
    answer = await complete(speaking(second_api), Context(history, tools=[WEATHER]), max_tokens=40, temperature=0)
    assert "23" in answer.text, answer


@pytest.mark.parametrize("api", APIS[1:])
async def test_a_named_tool_is_the_one_that_is_called(api):
    time = Tool("get_time", "Get the current time in a city.", CITY)
    context = Context("What is the weather in Paris?", tools=[WEATHER, time])
    reply = await complete(speaking(api), context, tool_choice="get_time", max_tokens=60, temperature=0)
    assert [call.name for call in reply.tool_calls] == ["get_time"], reply


async def test_the_reply_ends_before_a_stop_text():
    model, settings = speaking("openai-completions"), {"max_tokens": 12, "temperature": 0}
    whole = (await complete(model, "Count from one to ten.", **settings)).text
    assert (await complete(model, "Count from one to ten.", stop=[" "], **settings)).text == whole.partition(" ")[0]
