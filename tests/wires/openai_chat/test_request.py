"""The fields of a Chat Completions request, and those that it shares with Responses."""

import json

import attrs
import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from anyio_events import Context, ImageContent, Tool, UserMessage
from anyio_events_providers.openai_chat import OpenAIChatOptions
from tests.wires.histories import TOOL
from tests.wires.support import decode, exchange, plain_model, request_body

from .sdk_types import check_type
from .support import chunk, sse

pytestmark = pytest.mark.anyio

API = "openai-completions"
MODEL = plain_model(API)
WITH_TOOL = Context(["Hi"], tools=[TOOL])
ALWAYS = {"model", "messages", "stream", "stream_options", "tools"}
both_wires = pytest.mark.parametrize("api", [API, "openai-responses"])


@attrs.frozen
class Place:
    name: str
    rank: int = 0


async def test_an_unknown_server_gets_nothing_that_was_not_asked_for():
    assert await request_body(MODEL, session_id="s", cache_retention="long", tool_choice="none") == {
        "model": "test-model",
        "messages": [{"role": "user", "content": "Hi"}],
        "stream": True,
        "stream_options": {"include_usage": True},
    }


async def test_a_request_with_everything_fits_the_sdks_types():
    options = OpenAIChatOptions(
        reasoning_effort="low",
        parallel_tool_calls=False,
        top_p=0.5,
        seed=0,
        stop=("x",),
        verbosity="low",
        service_tier="flex",
    )
    context = Context([UserMessage(["Hi", ImageContent(b"x", "image/png")])], "Be brief.", [TOOL, Tool("f", "", {})])
    settings = {"max_tokens": 5, "temperature": 0, "session_id": "s", "cache_retention": "long", "output_type": Place}
    body = await request_body(
        plain_model(API, provider="openai"), context, options=options, tool_choice="f", **settings
    )
    check_type(body, CompletionCreateParamsStreaming)
    assert body.keys() >= {*attrs.asdict(options), "response_format", "prompt_cache_key", "prompt_cache_retention"}
    assert (body["max_completion_tokens"], body["temperature"], body["store"]) == (5, 0, False)
    assert body["tool_choice"] == {"type": "function", "function": {"name": "f"}}
    assert body["tools"][1]["function"] == {"name": "f", "parameters": {"type": "object", "properties": {}}}


@pytest.mark.parametrize("wrong", [{"made_up": 1}, {"stream": None}, {"messages": [{"role": "tool", "content": "x"}]}])
async def test_the_type_check_can_fail(wrong):
    with pytest.raises(AssertionError):
        check_type(await request_body(MODEL) | wrong, CompletionCreateParamsStreaming)


async def test_every_optional_field_can_be_switched_off():
    quirks = dict.fromkeys(
        ["stream_usage", "store", "temperature", "tool_choice", "reasoning_effort", "prompt_cache_key"], False
    )
    quirks |= {"max_tokens_field": None, "long_cache_form": None, "structured_output": "prompt"}
    settings = {"max_tokens": 5, "temperature": 1, "session_id": "s", "cache_retention": "long", "output_type": Place}
    model = plain_model(API, provider="openai", quirks=quirks)
    body = await request_body(model, WITH_TOOL, tool_choice="none", reasoning="high", **settings)
    assert body.keys() == {"model", "messages", "stream"}


@pytest.mark.parametrize(
    ("vendor", "on", "off"),
    [
        ("test", {"reasoning_effort": "high"}, {"reasoning_effort": "none"}),
        ("openrouter", {"reasoning": {"effort": "high"}}, {"reasoning": {"effort": "none"}}),
        ("deepseek", {"thinking": {"type": "enabled"}, "reasoning_effort": "high"}, {"thinking": {"type": "disabled"}}),
        ("zai", {"thinking": {"type": "enabled", "clear_thinking": False}}, {"thinking": {"type": "disabled"}}),
        ("together", {"reasoning": {"enabled": True}}, {"reasoning": {"enabled": False}}),
        (
            "vllm",
            {"chat_template_kwargs": {"enable_thinking": True}, "reasoning_effort": "high"},
            {"chat_template_kwargs": {"enable_thinking": False}},
        ),
    ],
)
async def test_reasoning_is_asked_for_in_the_vendors_form(vendor, on, off):
    for level, expected in (("high", on), ("off", off), (None, {})):
        body = await request_body(plain_model(API, provider=vendor), reasoning=level)
        assert {name: body[name] for name in body.keys() - ALWAYS} == expected


async def test_models_may_have_their_own_words_for_reasoning():
    qwen = plain_model(API, quirks={"efforts": {"high": "default"}, "reasoning_format": "parsed"})
    body = await request_body(qwen, reasoning="high")
    assert (body["reasoning_effort"], body["reasoning_format"]) == ("default", "parsed")
    body = await request_body(plain_model(API, quirks={"reasoning_form": "prompt_mode"}), reasoning="high")
    assert {name: body[name] for name in body.keys() - ALWAYS} == {"prompt_mode": "reasoning"}


async def test_deepseek_stops_thinking_when_a_tool_is_forced():
    model = plain_model(API, provider="deepseek")
    assert (await request_body(model, WITH_TOOL, tool_choice="required"))["thinking"] == {"type": "disabled"}
    assert "thinking" not in await request_body(model, WITH_TOOL, tool_choice="auto")


async def test_a_model_that_cannot_reason_with_tools_names_the_api_that_can():
    model = plain_model(API, quirks={"reasoning_with_tools": False})
    assert (await request_body(model, WITH_TOOL))["reasoning_effort"] == "none"
    events, sent = await exchange(model, context=WITH_TOOL, reasoning="high")
    assert sent is None
    assert "openai-responses" in events[-1].error.error_message


@both_wires
async def test_temperature_is_left_out_where_reasoning_forbids_it(api):
    model = plain_model(api, quirks={"temperature_with_reasoning": False})
    assert "temperature" not in await request_body(model, temperature=0.5, reasoning="low")
    assert (await request_body(model, temperature=0.5, reasoning="off"))["temperature"] == 0.5


@both_wires
@pytest.mark.parametrize("session", ["abc", "x" * 65, "é\r\nx-evil: 1"])
async def test_any_session_id_fits_the_header_and_the_cache_key(api, session):
    model = plain_model(api, quirks={"session_header": "x-session", "prompt_cache_key": True})
    _, sent = await exchange(model, session_id=session)
    key = json.loads(sent.content)["prompt_cache_key"]
    assert key == sent.headers["x-session"]
    assert key == "abc" if session == "abc" else (len(key), key.isalnum()) == (64, True)
    _, sent = await exchange(model, session_id=session, cache_retention="none")
    assert "x-session" not in sent.headers
    assert b"prompt_cache" not in sent.content


@both_wires
async def test_newer_models_take_cache_options(api):
    model = plain_model(api, quirks={"long_cache_form": "ttl"})
    longest = "30m" if api == API else "12h"
    for retention, expected in (("long", {"ttl": longest}), ("short", None), ("none", {"mode": "explicit"})):
        assert (await request_body(model, cache_retention=retention)).get("prompt_cache_options") == expected


async def test_structured_output_is_strict_and_gives_a_value():
    asked = (await request_body(MODEL, output_type=Place))["response_format"]["json_schema"]
    assert (asked["strict"], asked["schema"]["required"]) == (True, ["name", "rank"])
    assert asked["schema"]["additionalProperties"] is False
    assert (await decode(MODEL, sse(chunk("stop", content='{"name":"Oslo"}')), output_type=Place)).output == Place(
        "Oslo"
    )


async def test_a_described_reference_is_made_to_stand_alone():
    schema = {
        "type": "object",
        "properties": {"a": {"$ref": "#/$defs/A", "description": "d"}},
        "$defs": {"A": {"type": "string"}},
    }
    asked = (await request_body(MODEL, output_type=schema))["response_format"]["json_schema"]
    assert asked["schema"]["properties"]["a"] == {"anyOf": [{"$ref": "#/$defs/A"}], "description": "d"}
    assert "$ref" in schema["properties"]["a"]


@pytest.mark.parametrize(
    "field",
    [{"type": "object"}, {}, {"type": "array", "items": {}}, {"type": "string", "not": {"maxLength": 1}}],
)
async def test_a_schema_that_strict_mode_refuses_is_sent_as_it_is(field):
    schema = {"type": "object", "properties": {"a": field}}
    asked = (await request_body(MODEL, output_type=schema))["response_format"]["json_schema"]
    assert (asked["strict"], asked["schema"]) == (False, schema)


@pytest.mark.parametrize(
    ("vendor", "output_type", "asked"),
    [
        ("deepseek", Place, "json_object"),
        ("deepseek", list[Place], None),
        ("openai", list[Place], None),
        ("ollama", Place, "json_schema"),
    ],
)
async def test_the_prompt_shows_the_schema_where_the_format_does_not(vendor, output_type, asked):
    body = await request_body(plain_model(API, provider=vendor), Context(["Hi"], "Be brief."), output_type=output_type)
    assert body.get("response_format", {}).get("type") == asked
    assert body["messages"][0]["content"].startswith("Be brief.\n\n")
    assert '"rank"' in body["messages"][0]["content"]


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({"reasoning": "minimal"}, "low"),
        ({"reasoning": "xhigh"}, "high"),
        ({"options": OpenAIChatOptions(reasoning_effort="max")}, "max"),
    ],
)
async def test_a_local_server_gets_a_level_that_it_knows_or_the_callers_own_word(settings, sent):
    assert (await request_body(plain_model(API, provider="ollama"), **settings))["reasoning_effort"] == sent
