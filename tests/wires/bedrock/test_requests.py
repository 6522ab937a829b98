"""Requests to the Converse API, and histories sent back to it. Claude's thinking is tested with Anthropic's wire."""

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
from anyio_events_providers.bedrock import BedrockOptions
from tests.wires.histories import TOOL, histories
from tests.wires.support import decode, exchange, load_recording, recordings

from .rules import check_request
from .support import API, CLAUDE, MODEL, checked_body, model

pytestmark = pytest.mark.anyio

IMAGE = ImageContent(b"\xff\xd8", "image/jpg")
SENT_IMAGE = {"image": {"format": "jpeg", "source": {"bytes": "/9g="}}}


def said(*content, **fields):
    return AssistantMessage(content, **{"api": API, "provider": MODEL.provider, "model": MODEL.id, **fields})


LOOP = ["Hi", said(ToolCall("a", "lookup", {"q": "x"})), ToolResultMessage("a", "lookup", "Found")]


async def contents(*history, model=MODEL, **settings):
    body = await checked_body(model, Context(history, tools=[TOOL]), cache_retention="none", **settings)
    return [message["content"] for message in body["messages"]]


async def test_a_plain_request_has_nothing_that_a_model_could_refuse():
    _, request = await exchange(attrs.evolve(MODEL, id="us.vendor/model:0"))
    assert request.url.raw_path == b"/model/us.vendor%2Fmodel%3A0/converse-stream"
    assert request.headers["authorization"] == "Bearer test-key"
    assert json.loads(request.content) == {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}


async def test_settings_and_options_reach_the_request():
    options = BedrockOptions(
        top_p=0.5,
        stop_sequences="END",
        system_tools=["nova_grounding"],
        guardrail=("abc", "1"),
        request_metadata={"team": "a"},
        service_tier="flex",
    )
    body = await checked_body(MODEL, Context("Hi", "Be brief"), options=options, max_tokens=50, temperature=0)
    del body["messages"]
    assert body == {
        "system": [{"text": "Be brief"}],
        "inferenceConfig": {"maxTokens": 50, "stopSequences": ["END"], "temperature": 0, "topP": 0.5},
        "toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]},
        "guardrailConfig": {"guardrailIdentifier": "abc", "guardrailVersion": "1"},
        "requestMetadata": {"team": "a"},
        "serviceTier": {"type": "flex"},
    }


async def test_the_system_prompt_can_open_the_first_message():
    body = await checked_body(model(system_field=False), Context("Hi", "Be brief"))
    assert body == {"messages": [{"role": "user", "content": [{"text": "Be brief"}, {"text": "Hi"}]}]}


@pytest.mark.parametrize(
    ("form", "high", "off"),
    [
        ("reasoning", {"reasoning": {"effort": "high"}}, {"reasoning": {"effort": "none"}}),
        ("reasoning_effort", {"reasoning_effort": "high"}, {"reasoning_effort": "none"}),
        ("reasoning_config", {"reasoning_config": "high"}, {"reasoning_config": "none"}),
        ("nova", {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "high"}}, None),
        ("native", None, None),
        ("none", None, None),
    ],
)
async def test_each_family_is_asked_to_reason_in_its_own_way(form, high, off):
    for level, fields in [("high", high), ("off", off), (None, None)]:
        body = await checked_body(model(bedrock_reasoning=form), reasoning=level)
        assert body.get("additionalModelRequestFields") == fields
        assert body.get("outputConfig") == ({"effort": "high"} if (form, level) == ("native", "high") else None)


@pytest.mark.parametrize(
    ("choice", "sent"), [("auto", None), ("required", {"any": {}}), ("lookup", {"tool": {"name": "lookup"}})]
)
async def test_tools_and_the_choice_of_them(choice, sent):
    body = await checked_body(MODEL, Context("Hi", tools=[TOOL, Tool("bare", "", {})]), tool_choice=choice)
    assert body["toolConfig"].get("toolChoice") == sent
    empty = {"type": "object", "properties": {}}
    assert body["toolConfig"]["tools"][1] == {"toolSpec": {"name": "bare", "inputSchema": {"json": empty}}}


@pytest.mark.parametrize(("tools", "choice"), [((), None), ((TOOL,), "none")])
async def test_where_no_tool_may_be_called_past_calls_are_told_as_text(tools, choice):
    body = await checked_body(MODEL, Context(LOOP, tools=tools), tool_choice=choice)
    assert "toolConfig" not in body
    assert [message["content"] for message in body["messages"][1:]] == [
        [{"text": '[Call a of the tool lookup: {"q":"x"}]'}],
        [{"text": "[The call a of lookup returned:]"}, {"text": "Found"}],
    ]


async def test_claude_has_its_own_way_to_forbid_calls():
    body = await checked_body(model(**CLAUDE), Context(LOOP, tools=[TOOL]), tool_choice="none")
    assert body["additionalModelRequestFields"] == {"tool_choice": {"type": "none"}}
    assert "toolUse" in body["messages"][1]["content"][0]


@pytest.mark.parametrize(
    ("quirks", "retention", "point"),
    [
        (CLAUDE, "short", {"type": "default"}),
        (CLAUDE, "long", {"type": "default", "ttl": "1h"}),
        ({**CLAUDE, "long_cache": False}, "long", {"type": "default"}),
        (CLAUDE, "none", None),
        ({}, "short", None),
    ],
)
async def test_the_instructions_and_the_last_two_prompts_are_cached(quirks, retention, point):
    context = Context(["1", said("a"), "2", said("b"), "3"], "Be brief")
    body = await checked_body(model(**quirks), context, cache_retention=retention)
    assert body["system"][-1].get("cachePoint") == point
    assert [each["content"][-1].get("cachePoint") for each in body["messages"]] == [None, None, point, None, point]


@pytest.mark.parametrize(("quirks", "marked"), [(CLAUDE, True), ({"cache_points": True}, False)])
async def test_only_claude_gets_a_cache_point_after_a_tools_result(quirks, marked):
    question, _, results = (await checked_body(model(**quirks), Context(LOOP, tools=[TOOL])))["messages"][:3]
    assert ("cachePoint" in question["content"][-1], "cachePoint" in results["content"][-1]) == (True, marked)


async def test_an_output_schema_is_sent_closed_or_else_asked_for_in_words():
    schema = {"type": "object", "properties": {"a": {"type": "string"}}}
    sent = (await checked_body(output_type=schema))["outputConfig"]["textFormat"]["structure"]["jsonSchema"]
    assert json.loads(sent["schema"]) == {**schema, "additionalProperties": False}
    body = await checked_body(model(native_output_schema=False), output_type=schema)
    assert "outputConfig" not in body and json.loads(body["system"][0]["text"].splitlines()[-1]) == schema


RESULTS = [
    "Hi",
    said(*(ToolCall(id, "lookup", {}) for id in "abc")),
    "Meanwhile",
    ToolResultMessage("b", "lookup", "Broke", is_error=True),
    ToolResultMessage("orphan", "lookup", "Stray"),
    ToolResultMessage("a", "lookup", [" ", IMAGE]),
]


async def test_results_share_a_message_and_lead_it():
    before = copy.deepcopy(RESULTS)
    first, second, third, meanwhile = (await contents(*RESULTS, model=model(**CLAUDE)))[2]
    assert first == {"toolResult": {"toolUseId": "a", "content": [SENT_IMAGE]}}
    assert second == {"toolResult": {"toolUseId": "b", "content": [{"text": "Broke"}], "status": "error"}}
    assert (third["toolResult"]["status"], meanwhile) == ("error", {"text": "Meanwhile"})
    assert before == RESULTS


async def test_a_strict_model_gets_results_alone_in_text_without_a_status():
    results, _, rest = (await contents(*RESULTS, model=model(results_alone=True)))[2:]
    assert results[1] == {"toolResult": {"toolUseId": "b", "content": [{"text": "The tool failed: Broke"}]}}
    assert len(results) == 3 and rest[1:] == [SENT_IMAGE, {"text": "Meanwhile"}]


async def test_a_text_only_model_gets_a_note_for_an_image():
    assert "image left out" in str(await contents(*RESULTS, model=attrs.evolve(MODEL, images=False)))


@pytest.mark.parametrize("reason", ["aborted", "error"])
async def test_an_interrupted_turn_goes_back_as_marked_text_or_not_at_all(reason):
    cut = ToolCall("a", "lookup", complete=False, raw_arguments='{"q')
    sent = await contents("Hi", said(ThinkingContent("Hm"), "Hel", cut, stop_reason=reason))
    assert sent[1:] == [[{"text": "Hel\n\n[interrupted]"}], [{"text": "Continue."}]]
    sent = await contents("Hi", said(ThinkingContent("Hm"), stop_reason=reason), "Next")
    assert sent == [[{"text": "Hi"}, {"text": "Next"}]]


async def test_reasoning_goes_back_only_to_its_origin_and_signatures_only_to_claude():
    thinking = [ThinkingContent("", "sig"), ThinkingContent("", "eA==", redacted=True), ThinkingContent("Hm", "sig")]
    redacted, hello = {"reasoningContent": {"redactedContent": "eA=="}}, {"text": "Hello"}
    assert (await contents("Hi", said(*thinking[:2], ThinkingContent("Unsigned"), "Hello")))[1] == [
        {"reasoningContent": {"reasoningText": {"text": "", "signature": "sig"}}},
        redacted,
        hello,
    ]
    assert (await contents("Hi", said(*thinking, "Hello", model="other")))[1] == [hello]
    kimi = model(bedrock_reasoning="reasoning_effort", unsigned_thinking=True)
    sent = await contents("Hi", said(*thinking, "Hello"), model=kimi)
    assert sent[1] == [redacted, {"reasoningContent": {"reasoningText": {"text": "Hm"}}}, hello]


async def test_forbidden_and_repeated_ids_are_mapped_alike_each_time():
    turn = [said(ToolCall("call|1", "lookup", {})), ToolResultMessage("call|1", "lookup", "Found")]
    sent = await contents("Hi", *turn, *turn)
    assert sent[1] != sent[3]
    assert sent[:3] == await contents("Hi", *turn)


@given(
    histories(MODEL),
    st.sampled_from(
        [
            {},
            {**CLAUDE, "prefill": True},
            {**CLAUDE, "claude_thinking": "adaptive", "bound_signatures": True},
            {"bedrock_reasoning": "reasoning_effort", "unsigned_thinking": True},
            {"results_alone": True, "system_field": False},
        ]
    ),
    st.sampled_from([None, "off", "high"]),
    st.sampled_from([None, "none", "required"]),
)
async def test_any_history_keeps_the_rules(context, quirks, reasoning, choice):
    choice = choice if context.tools else None
    body = await checked_body(model(**quirks), context, reasoning=reasoning, tool_choice=choice, temperature=0.5)
    assert quirks.get("prefill") or body["messages"][-1]["role"] == "user"


@pytest.mark.parametrize("path", recordings(API))
async def test_a_recorded_reply_goes_back_to_its_model(path):
    message = from_json(to_json(await decode(MODEL, load_recording(path)[1])), AssistantMessage)
    history = ["Hi", message, *(ToolResultMessage(each.id, each.name, "Found") for each in message.tool_calls), "Next"]
    await checked_body(MODEL, history)
    sent = (await contents(*history, options=BedrockOptions(system_tools="nova_grounding")))[1]
    assert "".join(block["text"] for block in sent if "text" in block).strip() == message.text.strip()
    assert all(item.data in sent for item in message.server_items if "citationsContent" not in item.data)


@pytest.mark.parametrize("path", recordings(API))
async def test_we_say_what_a_recorded_request_said(path):
    """Its prompts, calls and tools, given to us as a context, come out as the service accepted them."""
    recorded = load_recording(path)[0]["request"]
    check_request(recorded)
    history, expected = [], []
    for message in recorded["messages"]:
        parts = []
        for block in message["content"]:
            if "text" in block:
                parts.append(block["text"])
                expected.append(block)
            elif call := block.get("toolUse"):
                parts.append(ToolCall(call["toolUseId"], call["name"], call["input"]))
                expected.append(block)
            elif result := block.get("toolResult"):
                history.append(ToolResultMessage(result["toolUseId"], "", "Found"))
                expected.append({"toolResult": {"toolUseId": result["toolUseId"], "content": [{"text": "Found"}]}})
        history += [said(*parts)] if message["role"] == "assistant" else parts
    specs = [tool["toolSpec"] for tool in recorded.get("toolConfig", {}).get("tools", ()) if "toolSpec" in tool]
    tools = [Tool(spec["name"], spec.get("description", ""), spec["inputSchema"]["json"]) for spec in specs]
    body = await checked_body(MODEL, Context(history, tools=tools))
    assert [block for message in body["messages"] for block in message["content"]] == expected
    for tool, spec in zip(body.get("toolConfig", {}).get("tools", ()), specs, strict=True):
        assert tool["toolSpec"].items() <= spec.items()


@pytest.mark.parametrize(
    "block",
    [
        {"text": " "},
        {"novel": 1},
        {"image": {**SENT_IMAGE["image"], "format": "jpg"}},
        {"toolResult": {"toolUseId": "a", "content": []}},
    ],
)
def test_the_rules_catch_what_the_api_refuses(block):
    with pytest.raises(AssertionError):
        check_request({"messages": [{"role": "user", "content": [block]}]})
