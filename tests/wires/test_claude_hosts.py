"""What holds for Claude on each of its hosts, and for Bedrock's other models."""

import json

import pytest

from anyio_events import Context, Tool, get_model

from .anthropic import rules as anthropic_rules
from .bedrock import rules as bedrock_rules
from .histories import TOOL
from .support import request_body

pytestmark = pytest.mark.anyio

BEDROCK = "amazon-bedrock/us.anthropic."
HOSTS = ["anthropic/", "anthropic-vertex/", "anthropic-foundry/", BEDROCK]


async def sent(name, context="Hi", **settings):
    body = await request_body(get_model(name, base_url="http://127.0.0.1:1"), context, **settings)
    if name.startswith("amazon-bedrock"):
        bedrock_rules.check_request(body)
    elif name.startswith("anthropic"):
        body.pop("anthropic_version", None)
        anthropic_rules.check_request({"model": "m", **body})
    return body


@pytest.fixture(autouse=True)
def project(monkeypatch, _no_ambient_credentials_or_proxies):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")


def is_forced(body):
    return (body.get("tool_choice") or body.get("toolConfig", {}).get("toolChoice")) not in (None, "auto")


@pytest.mark.parametrize(("choice", "words"), [("required", "one of your tools"), ("lookup", "the tool `lookup`")])
@pytest.mark.parametrize(
    ("name", "forced"),
    [
        *((f"{host}claude-{name}", False) for host in HOSTS for name in ("opus-5-5", "sonnet-5-6", "fable-5-1")),
        *((f"{host}claude-{name}", True) for host in HOSTS for name in ("opus-5", "haiku-5-5", "fable-5")),
        ("anthropic/claude-mythos-5-1", False),
        ("anthropic/claude-opus-7", False),
        ("openrouter/anthropic/claude-opus-5.5", False),
        ("openrouter/anthropic/claude-sonnet-4.6", True),
        ("amazon-bedrock/us.meta.llama4-scout-17b-instruct-v1:0", False),
        ("amazon-bedrock/us.amazon.nova-pro-v1:0", True),
    ],
)
async def test_a_call_that_cannot_be_forced_is_asked_for_in_words(name, forced, choice, words):
    body = await sent(name, Context("Hi", "Be brief.", [TOOL]), tool_choice=choice)
    assert (is_forced(body), words in json.dumps(body)) == (forced, not forced)
    assert "Be brief." in json.dumps(body)


async def test_thinking_goes_on_when_the_call_is_only_asked_for():
    body = await sent("anthropic/claude-opus-5-5", Context("Hi", tools=[TOOL]), tool_choice="lookup", reasoning="high")
    assert "block_binding" in body["thinking"]


def fields(count, kind, required):
    properties = {f"field{index}": {"type": kind} for index in range(count)}
    return {"type": "object", "properties": properties, "required": list(properties) if required else []}


@pytest.mark.parametrize(
    ("name", "schema", "enforced"),
    [
        *(
            (f"{host}claude-sonnet-4-6", schema, enforced)
            for host in ("anthropic/", BEDROCK)
            for schema, enforced in [
                (fields(24, "string", False), True),
                (fields(25, "string", False), False),
                (fields(16, ["string", "null"], True), True),
                (fields(17, ["string", "null"], True), False),
            ]
        ),
        ("anthropic/claude-sonnet-5-6", fields(25, "string", False), True),
        (f"{BEDROCK}claude-sonnet-5-6", fields(25, "string", False), False),
        ("anthropic/claude-fable-5", fields(1, "string", True), True),
        (f"{BEDROCK}claude-fable-5-1", fields(1, "string", True), False),
        (f"{BEDROCK}claude-opus-4-1-20250805-v1:0", fields(1, "string", True), False),
        ("amazon-bedrock/us.xai.grok-4.7", fields(1, "string", True), False),
    ],
)
async def test_a_schema_that_the_model_would_refuse_goes_in_the_prompt(name, schema, enforced):
    body = await sent(name, output_type=schema)
    assert ("json_schema" in json.dumps(body), "field0" in json.dumps(body.get("system"))) == (enforced, not enforced)


@pytest.mark.parametrize(("level", "limit"), [("high", None), ("max", None), ("medium", 100), ("off", 100)])
async def test_nova_gets_no_limit_at_its_highest_effort(level, limit):
    body = await sent("amazon-bedrock/us.amazon.nova-2-lite-v1:0", reasoning=level, max_tokens=100)
    assert body.get("inferenceConfig", {}).get("maxTokens") == limit


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("anthropic/claude-sonnet-4-6", {}, {"top_p": 0.5, "stop_sequences": ["END"]}),
        ("anthropic/claude-sonnet-4-6", {"temperature": 0.1}, {"temperature": 0.1, "stop_sequences": ["END"]}),
        ("anthropic/claude-sonnet-4-6", {"reasoning": "low"}, {"stop_sequences": ["END"]}),
        ("anthropic/claude-opus-5", {}, {"stop_sequences": ["END"]}),
        (f"{BEDROCK}claude-sonnet-4-6", {}, {"topP": 0.5, "stopSequences": ["END"]}),
        ("amazon-bedrock/qwen.qwen3-32b-v1:0", {"temperature": 0.1}, {"temperature": 0.1, "topP": 0.5}),
    ],
)
async def test_sampling_settings_go_where_the_model_takes_them(name, settings, expected):
    body = await sent(name, stop="END", top_p=0.5, seed=7, **settings)
    names = {"temperature", "top_p", "topP", "stop_sequences", "stopSequences", "seed"}
    assert {name: value for name, value in body.get("inferenceConfig", body).items() if name in names} == expected


@pytest.mark.parametrize(("name", "inlined"), [("openai.gpt-oss-120b", True), ("us.anthropic.claude-opus-5", False)])
async def test_references_are_inlined_for_bedrocks_open_models(name, inlined):
    schema = {"type": "object", "properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": {"type": "string"}}}
    body = await sent(f"amazon-bedrock/{name}", Context("Hi", tools=[Tool("t", "", schema)]))
    assert ("$ref" not in json.dumps(body)) == inlined
