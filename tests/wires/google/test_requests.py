"""Building Gemini's requests, and sending histories back."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anyio_events import (
    AssistantMessage,
    Context,
    ImageContent,
    Model,
    TextContent,
    ThinkingContent,
    Tool,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    get_model,
)
from anyio_events.provider import Request, encode_json
from anyio_events_providers.google import WIRE, GoogleOptions
from tests.wires.histories import TOOL, histories
from tests.wires.support import decode, exchange, load_recording, plain_model, recordings, request_body

from .rules import check_request
from .support import ALSO_SIGNED, API, MODEL, SIGNED

pytestmark = pytest.mark.anyio

OLD = get_model("google/gemini-2.5-flash", base_url=MODEL.base_url)
IMAGE = ImageContent(b"\x89PNG", "image/png")
SENT_IMAGE = {"inlineData": {"mimeType": "image/png", "data": IMAGE.data}}
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}


def build(context="Hi", model=MODEL, **fields):
    context = context if isinstance(context, Context) else Context(context)
    body = json.loads(encode_json(WIRE.build(Request(model, context, **fields)).body))
    check_request(body, signed_calls=model is not OLD)
    return body


def parts(body):
    return [content["parts"] for content in body["contents"]]


def reply(*content, model=MODEL, **fields):
    return AssistantMessage(content, model.api, model.provider, model.id, **fields)


@pytest.mark.parametrize(
    ("base", "id", "path"),
    [
        ("", "gemini", "/v1beta/models/gemini"),
        ("/v1/", "models/gemini", "/v1/models/gemini"),
        ("/v1/gateway", "tunedModels/mine", "/v1/gateway/v1beta/tunedModels/mine"),
        ("/v1alpha", "../a?b#c:d é", "/v1alpha/models/..%2Fa%3Fb%23c%3Ad%20%C3%A9"),
    ],
)
async def test_the_address_and_the_key(base, id, path):
    _, sent = await exchange(Model(id, API, "test", f"http://127.0.0.1:1{base}"))
    assert sent.url.raw_path.decode() == f"{path}:streamGenerateContent?alt=sse"
    assert (sent.headers["x-goog-api-key"], "authorization" in sent.headers) == ("test-key", False)


def test_nothing_is_sent_that_was_not_asked_for():
    assert build(tool_choice="none") == {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}


async def test_settings_and_options_reach_their_fields():
    options = GoogleOptions(
        thinking_level="low",
        server_tools=[{"googleSearch": {}}],
        safety_settings={"HARM_CATEGORY_HARASSMENT": "BLOCK_NONE"},
        cached_content="cachedContents/1",
        top_p=0.5,
        top_k=3,
        seed=0,
        stop_sequences="END",
    )
    context = Context([UserMessage(["Hi", IMAGE])], "Be brief.", [TOOL])
    body = await request_body(MODEL, context, max_tokens=9, temperature=0, options=options)
    check_request(body)
    declared = {"name": TOOL.name, "description": TOOL.description, "parametersJsonSchema": TOOL.parameters}
    assert body == {
        "contents": [{"role": "user", "parts": [{"text": "Hi"}, SENT_IMAGE]}],
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [declared]}, {"googleSearch": {}}],
        "toolConfig": {"includeServerSideToolInvocations": True},
        "generationConfig": {
            "maxOutputTokens": 9,
            "temperature": 0,
            "topP": 0.5,
            "topK": 3,
            "seed": 0,
            "stopSequences": ["END"],
            "thinkingConfig": {"thinkingLevel": "LOW", "includeThoughts": True},
        },
        "safetySettings": [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_NONE"}],
        "cachedContent": "cachedContents/1",
    }


def test_options_that_the_api_would_misread_are_refused():
    with pytest.raises(ValueError, match="not both"):
        GoogleOptions(thinking_level="low", thinking_budget=0)


@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        ("auto", {"mode": "AUTO"}),
        ("none", {"mode": "NONE"}),
        ("required", {"mode": "ANY"}),
        ("lookup", {"mode": "ANY", "allowedFunctionNames": ["lookup"]}),
    ],
)
def test_tool_choice(choice, sent):
    assert build(Context("Hi", tools=[TOOL]), tool_choice=choice)["toolConfig"] == {"functionCallingConfig": sent}


@pytest.mark.parametrize(
    ("model", "level", "max_tokens", "sent"),
    [
        (MODEL, "off", None, {"thinkingLevel": "LOW", "includeThoughts": True}),
        (MODEL, "max", None, {"thinkingLevel": "HIGH", "includeThoughts": True}),
        (OLD, "off", 100, {"thinkingBudget": 128}),
        (OLD, "high", None, {"thinkingBudget": 24576, "includeThoughts": True}),
        (OLD, "high", 4000, {"thinkingBudget": 3000, "includeThoughts": True}),
    ],
)
def test_thinking(model, level, max_tokens, sent):
    assert build(model=model, reasoning=level, max_tokens=max_tokens)["generationConfig"]["thinkingConfig"] == sent


def test_a_schema_goes_in_its_own_field_unless_the_model_refuses_that_beside_tools():
    native = {"responseMimeType": "application/json", "responseJsonSchema": SCHEMA}
    with_tools = Context("Hi", tools=[TOOL])
    assert build(with_tools, output_schema=SCHEMA)["generationConfig"] == native
    assert build(model=OLD, output_schema=SCHEMA)["generationConfig"] == native
    body = build(with_tools, OLD, output_schema=SCHEMA)
    assert "generationConfig" not in body
    assert encode_json(SCHEMA).decode() in body["systemInstruction"]["parts"][0]["text"]


def test_const_becomes_enum_only_where_it_is_a_keyword():
    schema = {"properties": {"const": {"anyOf": [{"const": "a"}], "default": {"const": 1}}}}
    [declared] = build(Context("Hi", tools=[Tool("t", "", schema)]))["tools"][0]["functionDeclarations"]
    assert declared["parametersJsonSchema"] == {
        "type": "object",
        "properties": {"const": {"anyOf": [{"type": "string", "enum": ["a"]}], "default": {"const": 1}}},
    }
    assert schema["properties"]["const"]["anyOf"] == [{"const": "a"}]


def test_signatures_go_back_in_place_and_only_to_their_origin():
    said = reply(ThinkingContent("", SIGNED), TextContent("a"), TextContent("", ALSO_SIGNED))
    assert parts(build(["Hi", said, "More"]))[1] == [
        {"text": "", "thought": True, "thoughtSignature": SIGNED},
        {"text": "a"},
        {"text": "", "thoughtSignature": ALSO_SIGNED},
    ]
    assert parts(build(["Hi", said, "More"], plain_model(API, provider="google-vertex")))[1] == [{"text": "a"}]


def test_parallel_calls_lost_results_and_strays_with_no_tools_declared():
    said = reply(ToolCall("a", "lookup", {"q": 1}), ToolCall("b", "lookup", {}), model=OLD)
    history = ["Hi", said, ToolResultMessage("b", "lookup", "found"), ToolResultMessage("stray", "lookup", "x"), "And?"]
    _, calls, results, last = parts(build(history))
    assert [part.get("thoughtSignature") for part in calls] == ["skip_thought_signature_validator", None]
    assert list(results[0]["functionResponse"]["response"]) == ["error"]
    assert results[1] == {"functionResponse": {"id": "b", "name": "lookup", "response": {"output": "found"}}}
    assert last == [{"text": "And?"}]


def test_an_aborted_turn_goes_back_marked_and_without_its_thinking():
    cut = ToolCall("a", "lookup", complete=False, raw_arguments='{"q')
    said = reply(ThinkingContent("hm"), TextContent("So"), cut, stop_reason="aborted")
    assert parts(build(["Hi", said])) == [[{"text": "Hi"}], [{"text": "So\n\n[interrupted]"}], [{"text": "Continue."}]]
    assert len(parts(build(["Hi", reply(ThinkingContent("hm"), stop_reason="aborted"), "More"]))) == 1


def test_images_in_results_for_each_kind_of_model():
    history = ["Hi", reply(ToolCall("a", "lookup", {})), ToolResultMessage("a", "lookup", ["see", IMAGE])]
    assert parts(build(history))[2][0]["functionResponse"]["parts"] == [SENT_IMAGE]
    assert parts(build(history, OLD))[1:] == [
        [{"functionCall": {"name": "lookup", "args": {}}}],
        [{"functionResponse": {"name": "lookup", "response": {"output": "see"}}}],
        [{"text": "Images from the call a of lookup:"}, SENT_IMAGE],
    ]
    assert "inlineData" not in str(build(history, plain_model(API, images=False)))


@pytest.mark.parametrize("model", [MODEL, OLD], ids=["new", "old"])
@settings(derandomize=True, deadline=None, max_examples=150)
@given(data=st.data())
def test_any_history_obeys_the_rules(model, data):
    context = data.draw(histories(model))
    assert build(context, model) == build(context, model)


@pytest.mark.parametrize(
    "contents",
    [
        [("model", {"text": "a"}), ("user", {"text": "b"})],
        [("user", {"text": " "})],
        [("user", {"txet": "a"})],
        [("user", {"text": "a"}), ("model", {"functionCall": {"name": "f"}}), ("user", {"text": "b"})],
    ],
)
def test_the_rules_refuse_bad_requests(contents):
    with pytest.raises((AssertionError, ValueError)):
        check_request({"contents": [{"role": role, "parts": [part]} for role, part in contents]})


@pytest.mark.parametrize("path", recordings(API))
async def test_a_recorded_reply_goes_back_with_every_signature_and_server_part(path):
    described, body = load_recording(path)
    model = OLD if "gemini-2" in described["model"] else MODEL
    message = await decode(model, body)
    results = [ToolResultMessage(call.id, call.name, "ok") for call in message.tool_calls]
    sent = parts(build(["Hi", message, *results, "More"], model))[1]

    chunks = [json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data:")]
    came = [part for chunk in chunks for part in chunk["candidates"][0].get("content", {}).get("parts", [])]

    def signed(parts):
        return [(part["thoughtSignature"], sorted(part)) for part in parts if "thoughtSignature" in part]

    def server_side(parts):
        return [part for part in parts if not part.keys() & {"text", "functionCall"}]

    assert (signed(sent), server_side(sent)) == (signed(came), server_side(came))


@pytest.mark.parametrize("path", recordings(API))
def test_a_request_that_google_accepted_is_built_again_from_its_messages(path):
    described, _ = load_recording(path)
    accepted = described.get("request") or {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
    model = OLD if "gemini-2" in described["model"] else MODEL
    messages, waiting = [], []
    for content in accepted["contents"]:
        blocks = []
        for part in content["parts"]:
            if call := part.get("functionCall"):
                waiting.append(call.get("id", f"call_{len(messages)}"))
                blocks.append(ToolCall(waiting[-1], call["name"], call["args"], signature=part.get("thoughtSignature")))
            elif result := part.get("functionResponse"):
                messages.append(ToolResultMessage(waiting.pop(0), result["name"], "ok"))
                result["response"] = {"output": "ok"}  # each client has its own words here
            else:
                blocks.append(TextContent(part["text"], part.get("thoughtSignature")))
        if blocks:
            messages.append(reply(*blocks, model=model) if content["role"] == "model" else UserMessage(blocks))
    config, system = accepted.get("generationConfig", {}), accepted.get("systemInstruction", {}).get("parts")
    context = Context(messages, system and system[0]["text"])
    body = build(context, model, temperature=config.get("temperature"), output_schema=config.get("responseJsonSchema"))

    assert body["contents"] == accepted["contents"]
    assert body.get("systemInstruction", {}).get("parts") == system
    assert body.get("generationConfig", {}) == {
        name: config[name] for name in config.keys() & {"temperature", "responseJsonSchema", "responseMimeType"}
    }
