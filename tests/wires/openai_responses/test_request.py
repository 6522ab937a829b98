"""Requests and histories sent to the Responses API."""

import json

import attrs
import httpx
import pytest
from hypothesis import given
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from anyio_events import (
    AssistantMessage,
    Client,
    Context,
    ImageContent,
    TextContent,
    ThinkingContent,
    ToolCall,
    ToolResultMessage,
)
from anyio_events_providers.openai_responses import OpenAIResponsesOptions
from tests.wires.histories import TOOL, histories
from tests.wires.openai_chat.sdk_types import check_type
from tests.wires.openai_chat.support import next_request, recorded, sse
from tests.wires.support import decode, plain_model, recordings, request_body

from .rules import check_request
from .support import MODEL, added, done, ending, event, function_call, message, reasoning, web_search

pytestmark = pytest.mark.anyio

SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}}
SETTINGS = {"max_tokens": 5, "temperature": 0, "session_id": "s", "cache_retention": "long", "output_type": SCHEMA}
SECRET = reasoning("Hm", encrypted_content="AAA")


def check(body):
    check_request(body)
    check_type(body, ResponseCreateParamsStreaming)


def own(*content):
    return AssistantMessage(content, MODEL.api, MODEL.provider, MODEL.id)


async def replayed(*events, model=MODEL, **settings):
    """The items that go back for a reply."""
    body = await next_request(model, await decode(MODEL, sse(*events)), **settings)
    check(body)
    return body["input"][1:-1]


@given(context=histories(MODEL))
async def test_any_history_follows_the_rules(context):
    check(await request_body(MODEL, context))


@pytest.mark.parametrize("path", recordings(MODEL.api))
async def test_a_recorded_reply_can_go_back_to_its_model(path):
    _, body, model = recorded(path)
    reply = await decode(model, body)
    sent = await next_request(model, reply)
    check_request(sent)
    payloads = [
        json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data:") and b"item.done" in line
    ]
    given = [each["item"] for each in payloads]
    for kind, field in (("reasoning", "encrypted_content"), ("message", "phase"), ("web_search_call", "id")):
        ours, theirs = (
            [i[field] for i in items if i.get("type") == kind and i.get(field)] for items in (sent["input"], given)
        )
        assert ours == theirs


@pytest.mark.parametrize("path", recordings(MODEL.api))
async def test_the_items_that_a_vendor_accepted_are_what_we_send_for_them(path):
    described, _, model = recorded(path)
    accepted = (described.get("request") or {}).get("input")
    accepted = [item for item in accepted if isinstance(item, dict)] if accepted else []
    accepted = [item for item in accepted if item.get("type") in ("reasoning", "function_call")]
    reply = await decode(model, sse(*[done(item, index) for index, item in enumerate(accepted)], ending()))
    sent = (await next_request(model, reply))["input"][1:][: len(accepted)]
    # One gateway's call ids hold a colon, which OpenAI refuses, so those are mapped.
    assert [item | {"call_id": ""} for item in sent] == [item | {"call_id": ""} for item in accepted]


async def test_the_plain_request():
    assert await request_body(MODEL, Context(["Hi"], "Be brief.")) == {
        "model": "test-model",
        "input": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        ],
        "stream": True,
        "store": False,
    }


@pytest.mark.parametrize(
    ("fields", "settings", "asked"),
    [
        ({"provider": "azure"}, {}, False),
        ({"provider": "azure"}, {"reasoning": "off"}, False),
        ({"provider": "azure"}, {"reasoning": "low"}, True),
        ({"reasoning_levels": ("low",)}, {}, True),
        ({"reasoning_levels": ()}, {"reasoning": "low"}, False),
        ({"quirks": {"encrypted_reasoning": True}}, {}, True),
    ],
)
async def test_encrypted_reasoning_is_asked_for_only_where_reasoning_is_known_or_wanted(fields, settings, asked):
    body = await request_body(attrs.evolve(MODEL, **fields), **settings)
    assert body.get("include") == (["reasoning.encrypted_content"] if asked else None)


async def test_a_request_with_everything_fits_the_sdks_types():
    options = OpenAIResponsesOptions(
        reasoning_effort="low",
        reasoning_summary="detailed",
        server_tools=[{"type": "web_search"}],
        include=["web_search_call.action.sources"],
        store=True,
        parallel_tool_calls=False,
        top_p=0.5,
        verbosity="low",
        service_tier="flex",
    )
    model = plain_model(MODEL.api, provider="openai")
    body = await request_body(model, Context(["Hi"], tools=[TOOL]), options=options, tool_choice="lookup", **SETTINGS)
    check(body)
    assert body["reasoning"] == {"effort": "low", "summary": "detailed"}
    assert [(tool["type"], tool.get("strict")) for tool in body["tools"]] == [("function", False), ("web_search", None)]
    assert body["tool_choice"] == {"type": "function", "name": "lookup"}
    assert (body["text"]["format"]["strict"], body["text"]["verbosity"], body["max_output_tokens"]) == (True, "low", 16)
    assert (body["store"], body["prompt_cache_key"], body["prompt_cache_retention"]) == (True, "s", "24h")
    assert len(body["include"]) == 2


async def test_every_optional_field_can_be_switched_off():
    names = "store prompt_cache_key temperature tool_choice reasoning_effort "
    names += "max_output_tokens encrypted_reasoning tool_strict_field"
    quirks = dict.fromkeys(names.split(), False) | {"long_cache_form": None, "structured_output": "prompt"}
    model = plain_model(MODEL.api, provider="openai", quirks=quirks)
    body = await request_body(model, Context(["Hi"], tools=[TOOL]), tool_choice="auto", reasoning="high", **SETTINGS)
    assert body.keys() == {"model", "input", "stream", "tools"}
    assert "strict" not in body["tools"][0]


async def test_reasoning_levels():
    assert (await request_body(MODEL, reasoning="high"))["reasoning"] == {"effort": "high", "summary": "auto"}
    assert (await request_body(MODEL, reasoning="off"))["reasoning"] == {"effort": "none"}
    quiet = attrs.evolve(MODEL, quirks={"reasoning_summary": False})
    assert (await request_body(quiet, reasoning="low"))["reasoning"] == {"effort": "low"}


async def test_llamacpp_gets_the_schema_in_the_field_that_it_obeys():
    body = await request_body(plain_model(MODEL.api, provider="llamacpp"), output_type=SCHEMA)
    assert body["response_format"]["json_schema"]["schema"] == body["text"]["format"]["schema"]


async def test_a_reply_goes_back_exactly_to_its_origin_and_bare_to_others():
    items = [SECRET, web_search(), reasoning(id="rs_2", encrypted_content="BBB"), message("So", phase="commentary")]
    items.append(function_call('{"a":1}', namespace="crm"))
    assert (await replayed(ending(*items)))[:-1] == items
    assert (await replayed(ending(*items), model=attrs.evolve(MODEL, id="other")))[:-1] == [
        {"type": "message", "role": "assistant", "content": "So"},
        {"type": "function_call", "call_id": "call_1", "name": "f", "arguments": '{"a":1}'},
    ]
    assert all(block.signature is None for block in (await decode(MODEL, sse(ending(*items)))).content)


async def test_encrypted_reasoning_comes_from_the_finished_item_or_else_the_whole_reply():
    cut, text = added(reasoning(encrypted_content="A")), message("Hi")
    assert await replayed(cut, done(SECRET), ending(SECRET | {"encrypted_content": "other"}, text)) == [SECRET, text]
    assert await replayed(cut, done(reasoning("Hm")), ending(SECRET, text)) == [SECRET, text]


async def test_reasoning_that_is_only_a_reference_goes_back_only_if_it_was_stored():
    items = [reasoning("Hm"), message("Hi")]
    assert await replayed(ending(*items)) == [{"type": "message", "role": "assistant", "content": "Hi"}]
    assert await replayed(ending(*items), options=OpenAIResponsesOptions(store=True)) == items


async def test_interrupted_turns():
    text = added(message(phase="final_answer"), 3), event("output_text.delta", 3, delta="Well")
    marked = message("Well\n\n[interrupted]", phase="final_answer")
    assert await replayed(added(reasoning()), event("reasoning_summary_text.delta", delta="Hm")) == []
    assert await replayed(done(SECRET), added(function_call('{"a'), 1)) == []
    assert await replayed(done(SECRET), *text) == [SECRET, marked]
    # The search is lost with the interruption, and the reasoning that led to it is refused alone.
    later = reasoning(id="rs_2", encrypted_content="BBB")
    assert await replayed(done(SECRET), done(web_search(), 1), done(later, 2), *text) == [later, marked]


@pytest.mark.parametrize("kind", ["apply_patch_call", "shell_call", "tool_search_call"])
async def test_a_call_that_no_history_can_answer_is_left_out_with_its_reasoning(kind):
    items = [done(message("Hi")), done(SECRET, 1), done({"type": kind, "id": "x", "call_id": "c"}, 2)]
    assert await replayed(*items, ending()) == [message("Hi")]


async def test_a_programs_call_and_its_result_name_the_program():
    caller = {"type": "program", "caller_id": "p"}
    program = {"type": "program", "id": "cm_1", "call_id": "p", "code": "f()", "fingerprint": "x"}
    items = await replayed(done(program), done(function_call("{}", caller=caller), 1), ending())
    assert [item.get("caller") for item in items] == [None, caller, caller]


async def test_a_reply_that_is_in_the_history_twice_repeats_no_id():
    reply = await decode(MODEL, sse(ending(SECRET, web_search(), message("Hi"), function_call("{}"))))
    body = await request_body(MODEL, ["Hi", reply, "Again", reply])
    check(body)
    assert [item.get("type") for item in body["input"]].count("function_call_output") == 2


async def test_a_context_written_by_pi_makes_a_valid_request():
    text = TextContent("Hi", '{"v":1,"id":"msg_1"}')
    reply = own(ThinkingContent("Hm", json.dumps(SECRET)), text, ToolCall("call_1|fc_1", "f", {}))
    body = await next_request(MODEL, reply)
    check(body)
    assert (body["input"][1], body["input"][-2]["output"]) == (SECRET, "done")


async def test_results_hold_images_unless_the_model_takes_only_text():
    result = ToolResultMessage("1", "f", ["Look", ImageContent(b"png", "image/png")])
    context = [
        "Hi",
        own(ToolCall("1", "f", {}), ToolCall("lost", "f", {})),
        result,
        ToolResultMessage("stray", "f", "?"),
    ]
    body = await request_body(MODEL, context)
    check(body)
    assert body["input"][3]["output"][1]["image_url"] == "data:image/png;base64,cG5n"
    assert "No result" in body["input"][-1]["output"]
    assert "cG5n" not in json.dumps(await request_body(attrs.evolve(MODEL, images=False), context))


@pytest.mark.parametrize(("param", "attempts"), [("reasoning.summary", 2), ("reasoning.effort", 1)])
async def test_a_request_goes_again_without_a_summary_that_was_refused(param, attempts):
    sent = []

    def answer(request):
        sent.append(json.loads(request.content)["reasoning"])
        if "summary" in sent[-1]:
            return httpx.Response(
                400, json={"error": {"message": "Your organization must be verified", "param": param}}
            )
        return httpx.Response(200, content=sse(ending(message("Hi"))))

    async with httpx.AsyncClient(transport=httpx.MockTransport(answer)) as http, Client(http_client=http) as client:
        reply = await client.complete_simple(MODEL, "Hi", reasoning="low", max_retries=0)
    assert sent == [{"effort": "low", "summary": "auto"}, {"effort": "low"}][:attempts]
    assert reply.text == ("Hi" if attempts == 2 else "")
