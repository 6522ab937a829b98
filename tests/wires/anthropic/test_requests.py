"""Requests to the Messages API, and histories sent back to it."""

import copy
import json

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anyio_events import (
    AssistantMessage,
    Context,
    ImageContent,
    ThinkingContent,
    Tool,
    ToolCall,
    ToolResultMessage,
    from_json,
    to_json,
)
from anyio_events_providers.anthropic import AnthropicOptions
from tests.wires.histories import TOOL, histories
from tests.wires.support import decode, exchange, load_recording, recordings

from .rules import check_request
from .support import API, MODEL, call, checked_body, delta, model, reply, start, stop, text

pytestmark = pytest.mark.anyio

IMAGE = ImageContent(b"\xff\xd8", "image/jpg")
SENT_IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": "/9g="}}


def said(*content, **fields):
    return AssistantMessage(content, **{"api": API, "provider": MODEL.provider, "model": MODEL.id, **fields})


def words(text):
    return {"type": "text", "text": text}


async def contents(*history, model=MODEL):
    body = await checked_body(model, list(history), cache_retention="none")
    return [message["content"] for message in body["messages"]]


async def test_a_plain_request():
    _, request = await exchange(MODEL, cache_retention="none")
    assert request.url.path == "/v1/messages"
    assert (request.headers["x-api-key"], request.headers["anthropic-version"]) == ("test-key", "2023-06-01")
    assert "anthropic-beta" not in request.headers
    messages = [{"role": "user", "content": [words("Hi")]}]
    assert json.loads(request.content) == {"model": MODEL.id, "max_tokens": 8192, "stream": True, "messages": messages}


async def test_options_reach_the_request():
    search = {"type": "web_search_20250305", "name": "web_search"}
    options = AnthropicOptions(
        top_p=0.5,
        top_k=4,
        stop_sequences="END",
        parallel_tool_calls=False,
        server_tools=[search],
        betas=["a", "b"],
        user_id="u",
        service_tier="auto",
    )
    _, request = await exchange(MODEL, options=options)
    body = json.loads(request.content)
    check_request(body)
    assert request.headers["anthropic-beta"] == "a,b"
    assert (body["top_p"], body["top_k"], body["stop_sequences"]) == (0.5, 4, ["END"])
    assert (body["metadata"], body["service_tier"]) == ({"user_id": "u"}, "auto")
    assert body["tool_choice"] == {"type": "auto", "disable_parallel_tool_use": True}
    assert body["tools"] == [{**search, "cache_control": {"type": "ephemeral"}}] and "cache_control" not in search


@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        (None, None),
        ("none", {"type": "none"}),
        ("required", {"type": "any"}),
        ("lookup", {"type": "tool", "name": "lookup"}),
    ],
)
async def test_tools_and_the_choice_of_them(choice, sent):
    eager = model(eager_input_streaming=True)
    body = await checked_body(eager, Context("Hi", tools=[TOOL]), tool_choice=choice, cache_retention="none")
    declared = {"name": "lookup", "description": TOOL.description, "input_schema": TOOL.parameters}
    assert (body["tools"], body.get("tool_choice")) == ([{**declared, "eager_input_streaming": True}], sent)


async def test_a_union_at_the_root_of_a_tools_schema_becomes_an_object():
    variants = [{"properties": {"kind": {"const": name}, name: {"type": "string"}}} for name in "ab"]
    body = await checked_body(MODEL, Context("Hi", tools=[Tool("t", "", {"oneOf": variants}), Tool("u", "", {})]))
    schema = body["tools"][0]["input_schema"]
    assert schema["properties"]["kind"] == {"anyOf": [{"const": name, "type": "string"} for name in "ab"]}
    assert schema["properties"].keys() == {"kind", "a", "b"} and "oneOf" in schema["description"]


@pytest.mark.parametrize(
    ("quirks", "retention", "mark"),
    [
        ({}, "short", {"type": "ephemeral"}),
        ({}, "long", {"type": "ephemeral", "ttl": "1h"}),
        ({"long_cache": False}, "long", {"type": "ephemeral"}),
        ({}, "none", None),
        ({"cache_markers": False}, "short", None),
    ],
)
async def test_the_instructions_and_the_last_two_prompts_are_cached(quirks, retention, mark):
    context = Context(["1", said("a"), "2", said("b"), "3"], "Be brief")
    body = await checked_body(model(**quirks), context, cache_retention=retention)
    assert body["system"][0].get("cache_control") == mark
    assert [each["content"][-1].get("cache_control") for each in body["messages"]] == [None, None, mark, None, mark]


async def test_an_output_schema_is_sent_closed_beside_the_effort():
    schema = {"type": "object", "properties": {"minimum": {"type": "integer", "minimum": 1}}}
    body = await checked_body(model(claude_thinking="adaptive"), output_type=schema, reasoning="low")
    properties = {"minimum": {"type": "integer", "description": '{"minimum":1}'}}
    sent = {"type": "object", "properties": properties, "additionalProperties": False}
    assert body["output_config"] == {"effort": "low", "format": {"type": "json_schema", "schema": sent}}


def holding(value, **definitions):
    return {"type": "object", "properties": {"x": value}, "$defs": definitions}


async def test_a_definition_may_be_used_twice():
    use = {"$ref": "#/$defs/a"}
    body = await checked_body(MODEL, output_type=holding(use, a={"type": "string"}, b={"type": "array", "items": use}))
    assert "format" in body["output_config"]


@pytest.mark.parametrize(
    ("native", "schema"),
    [
        (True, {"type": "object"}),
        (True, holding({})),
        (True, holding({"type": "array", "prefixItems": [{"type": "string"}], "items": False})),
        (True, holding({"type": "string", "anyOf": [{"const": "a"}]})),
        (True, holding({"$ref": "#"})),
        (True, holding({"$ref": "#/$defs/a"}, a={"type": "array", "items": {"$ref": "#/$defs/a"}})),
        (False, {"type": "string"}),
    ],
)
async def test_a_schema_that_cannot_be_enforced_is_asked_for_in_words(native, schema):
    body = await checked_body(model(native_output_schema=native), Context("Hi", "Be brief"), output_type=schema)
    prompt, _, shown = body["system"][0]["text"].split("\n", 2)
    assert "output_config" not in body and prompt == "Be brief" and json.loads(shown.splitlines()[-1]) == schema


async def test_results_lead_their_message_and_errors_hold_only_text():
    history = [
        "Hi",
        said(*(ToolCall(id, "lookup", {}) for id in "abc")),
        "Meanwhile",
        ToolResultMessage("b", "lookup", ["Broke", IMAGE], is_error=True),
        ToolResultMessage("orphan", "lookup", "Stray"),
        ToolResultMessage("a", "lookup", [" ", IMAGE]),
    ]
    before = copy.deepcopy(history)
    first, second, third, _, image, meanwhile = (await contents(*history))[2]
    assert first == {"type": "tool_result", "tool_use_id": "a", "content": [SENT_IMAGE]}
    assert second == {"type": "tool_result", "tool_use_id": "b", "content": [words("Broke")], "is_error": True}
    assert (third["tool_use_id"], third["is_error"], image, meanwhile) == ("c", True, SENT_IMAGE, words("Meanwhile"))
    assert history == before


async def test_a_text_only_model_gets_a_note_for_an_image():
    history = ["Hi", said(ToolCall("a", "lookup", {})), ToolResultMessage("a", "lookup", IMAGE)]
    assert "image left out" in str(await contents(*history, model=attrs.evolve(MODEL, images=False)))


@pytest.mark.parametrize("reason", ["aborted", "error"])
async def test_an_interrupted_turn_goes_back_as_marked_text_or_not_at_all(reason):
    cut = ToolCall("a", "lookup", complete=False, raw_arguments='{"q')
    sent = await contents("Hi", said(ThinkingContent("Hm"), "Hel", cut, stop_reason=reason), "Next")
    assert sent[1] == [words("Hel\n\n[interrupted]")]
    sent = await contents("Hi", said(ThinkingContent("Hm"), stop_reason=reason), "Next")
    assert sent == [[words("Hi"), words("Next")]]


async def test_signed_thinking_goes_back_exactly_and_only_to_its_origin():
    # pi writes this text in a redacted block.
    thinking = [ThinkingContent("", "sig"), ThinkingContent("[Reasoning redacted]", "secret", redacted=True)]
    assert (await contents("Hi", said(*thinking, ThinkingContent("Unsigned"), "Hello"), "Next"))[1] == [
        {"type": "thinking", "thinking": "", "signature": "sig"},
        {"type": "redacted_thinking", "data": "secret"},
        words("Hello"),
    ]
    assert (await contents("Hi", said(*thinking, "Hello", model="other"), "Next"))[1] == [words("Hello")]


async def test_a_server_that_does_not_sign_can_have_its_thinking_back():
    _, request = await exchange(
        model(unsigned_thinking=True), b"", ["Hi", said(ThinkingContent("Hm"), "Hello"), "Next"]
    )
    sent = json.loads(request.content)["messages"][1]["content"][0]
    assert sent == {"type": "thinking", "thinking": "Hm", "signature": ""}


async def test_forbidden_and_repeated_ids_are_mapped_alike_each_time():
    turn = [said(ToolCall("call|1", "lookup", {})), ToolResultMessage("call|1", "lookup", "Found")]
    sent = await contents("Hi", *turn, *turn)
    assert sent[1][0]["id"] != sent[3][0]["id"]
    assert sent[:3] == await contents("Hi", *turn)


async def test_a_prompt_that_we_added_stays_in_place_as_the_history_grows():
    history = ["Hi", said("Hel", stop_reason="aborted")]
    assert (await contents(*history, said("lo"), "Next"))[:3] == await contents(*history)


SEARCH = call(1, '{"query": "x"}', id="srv_1", type="server_tool_use", name="web_search")
FOUND = [start(2, "web_search_tool_result", tool_use_id="srv_1", content=[]), stop(2)]
CITATION = {"type": "web_search_result_location", "cited_text": "x", "encrypted_index": "i", "title": "t", "url": "u"}
CITING = [*text(3, "Cited")[:-1], delta(3, "citations_delta", citation=CITATION), stop(3)]


async def test_a_paused_reply_goes_back_as_it_is_until_the_user_speaks():
    paused = await decode(MODEL, reply(*text(0, "Searching"), *SEARCH, reason="pause_turn"))
    resumed = await decode(MODEL, reply(*FOUND, *CITING))
    assert [block["type"] for block in (await contents("Hi", paused))[-1]] == ["text", "server_tool_use"]
    assert (await contents("Hi", paused, "Never mind"))[1] == [words("Searching")]
    *_, result, cited = (await contents("Hi", paused, resumed, "Next"))[1]
    assert (result["type"], cited["citations"]) == ("web_search_tool_result", [CITATION])


async def test_citations_stay_behind_when_their_sources_do():
    paused = await decode(MODEL, reply(*SEARCH, reason="pause_turn"))
    resumed = await decode(MODEL, reply(*FOUND, *CITING))
    assert [(each.url, each.title, each.data) for each in resumed.citations] == [("u", "t", CITATION)]
    assert (await contents("Hi", resumed, "Next"))[1] == [words("Cited")]
    cut = attrs.evolve(resumed, stop_reason="aborted")
    assert (await contents("Hi", paused, cut, "Next"))[1] == [words("Cited\n\n[interrupted]")]


async def test_a_call_from_the_servers_code_goes_back_with_its_caller():
    caller = {"type": "code_execution_20250825", "tool_id": "srv_1"}
    running = call(0, "{}", id="srv_1", type="server_tool_use", name="code_execution")
    message = await decode(MODEL, reply(*running, *call(1, input={"q": "x"}, caller=caller)))
    server, client = (await contents("Hi", message, ToolResultMessage("toolu_1", "lookup", "Found")))[1]
    assert (server["id"], client["caller"], client["input"]) == ("srv_1", caller, {"q": "x"})


@given(
    histories(MODEL),
    st.sampled_from([{}, {"claude_thinking": "adaptive"}, {"claude_thinking": "adaptive", "bound_signatures": True}]),
    st.sampled_from([None, "off", "high"]),
    st.sampled_from([None, "none", "required"]),
)
async def test_any_history_keeps_the_rules(context, quirks, reasoning, choice):
    choice = choice if context.tools else None
    await checked_body(model(**quirks), context, reasoning=reasoning, tool_choice=choice, temperature=0.5)


@pytest.mark.parametrize("path", recordings(API))
async def test_a_recorded_reply_goes_back_to_its_model(path):
    message = from_json(to_json(await decode(MODEL, load_recording(path)[1])), AssistantMessage)
    results = [ToolResultMessage(each.id, each.name, "Found") for each in message.tool_calls]
    await checked_body(MODEL, ["Hi", message, *results, "Next"], reasoning="low")
    sent = [block for content in await contents("Hi", message, *results) for block in content]
    signatures = [block.signature for block in message.content if block.signature]
    assert [block["signature"] for block in sent if "signature" in block] == signatures
    # A reply may open with the result of a call in the reply before, which isn't in this history.
    items = [item.data for item in message.server_items]
    calls = [None, *(item.get("id") for item in items)]
    assert [item for item in items if item in sent] == [item for item in items if item.get("tool_use_id") in calls]


@pytest.mark.parametrize("path", recordings(API))
async def test_we_say_what_a_recorded_request_said(path):
    """Its prompts, calls and results, given to us as a context, come out in the form that the service accepted."""
    recorded = load_recording(path)[0].get("request") or {"messages": []}
    history, expected = [], []
    for message in recorded["messages"]:
        blocks = [words(message["content"])] if isinstance(message["content"], str) else message["content"]
        parts = []
        for block in blocks:
            if block["type"] == "text" and block["text"].strip():
                parts.append(block["text"])
                expected.append(words(block["text"]))
            elif block["type"] == "tool_use":
                parts.append(ToolCall(block["id"], block["name"], block["input"]))
                expected.append({name: block[name] for name in ("type", "id", "name", "input")})
            elif block["type"] == "tool_result":
                history.append(ToolResultMessage(block["tool_use_id"], "", "Found"))
                expected.append(
                    {"type": "tool_result", "tool_use_id": block["tool_use_id"], "content": [words("Found")]}
                )
        history += [said(*parts)] if message["role"] == "assistant" else parts
    declared = [tool for tool in recorded.get("tools", ()) if "input_schema" in tool]
    tools = [Tool(tool["name"], tool.get("description", ""), tool["input_schema"]) for tool in declared]
    budget = recorded.get("thinking", {}).get("budget_tokens")
    body = await checked_body(
        MODEL,
        Context(history, tools=tools),
        cache_retention="none",
        max_tokens=recorded.get("max_tokens"),
        options=AnthropicOptions(thinking_budget=budget),
    )
    assert [block for message in body["messages"] for block in message["content"]] == (expected or [words("Continue.")])
    assert [tool["input_schema"] for tool in body.get("tools", ())] == [tool["input_schema"] for tool in declared]
    assert not budget or body["thinking"].items() >= recorded["thinking"].items()


@pytest.mark.parametrize(
    "change",
    [
        {"novel": 1},
        {"thinking": {"type": "enabled", "budget_tokens": 8192}},
        {"messages": [{"role": "user", "content": [{**words("Hi"), "novel": 1}]}]},
        {"messages": [{"role": "user", "content": [words(" ")]}]},
        {"messages": [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]}]},
    ],
)
async def test_the_rules_catch_what_the_api_refuses(change):
    body = await checked_body()
    with pytest.raises(AssertionError):
        check_request({**body, **change})
