"""Common settings on OpenAI's and Google's wires, for servers and models that take only some of them."""

import pytest

from anyio_events import Context, Tool
from anyio_events.provider import Request, get_wire
from anyio_events_providers.google import GoogleOptions
from anyio_events_providers.openai_chat import OpenAIChatOptions

from .histories import TOOL
from .support import plain_model

CHAT, RESPONSES, GEMINI = "openai-completions", "openai-responses", "google-generative-ai"
TOOLS = Context("Hi", tools=[Tool("other", "", {}), TOOL])
SAMPLING = {"stop": ("END",), "top_p": 0.5, "seed": 0}
both_of_openais = pytest.mark.parametrize("api", [CHAT, RESPONSES])


def build(api, context=Context("Hi"), quirks=(), **fields):  # noqa: B008
    return get_wire(api).build(Request(plain_model(api, quirks=dict(quirks)), context, **fields)).body


def system(body):
    return (body.get("messages") or body["input"])[0]["content"]


@pytest.mark.parametrize(
    ("api", "quirks", "sent"),
    [
        (CHAT, {}, {"stop": ["END"], "top_p": 0.5, "seed": 0}),
        (CHAT, {"seed_field": "random_seed", "stop": False}, {"top_p": 0.5, "random_seed": 0}),
        (CHAT, {"seed": False, "temperature": False}, {"stop": ["END"]}),
        (RESPONSES, {}, {"top_p": 0.5}),
        (RESPONSES, {"temperature_with_reasoning": False}, {}),
        (GEMINI, {}, {"generationConfig": {"stopSequences": ["END"], "topP": 0.5, "seed": 0}}),
    ],
)
def test_stop_top_p_and_seed_go_where_they_are_taken(api, quirks, sent):
    assert build(api, quirks=quirks, **SAMPLING) == build(api, quirks=quirks) | sent


def test_top_p_gives_way_to_temperature_where_both_are_refused():
    quirks = {"top_p_with_temperature": False}
    assert "top_p" not in build(CHAT, quirks=quirks, top_p=0.5, temperature=1)
    assert "top_p" in build(CHAT, quirks=quirks, top_p=0.5)


def test_a_wires_own_options_win():
    body = build(CHAT, quirks={"stop": False}, options=OpenAIChatOptions(stop="x", top_p=0, seed=1), **SAMPLING)
    assert (body["stop"], body["top_p"], body["seed"]) == ("x", 0, 1)
    body = build(GEMINI, options=GoogleOptions(stop_sequences="x", top_p=0, seed=1), **SAMPLING)
    assert body["generationConfig"] == {"stopSequences": ["x"], "topP": 0, "seed": 1}


@both_of_openais
@pytest.mark.parametrize(("choice", "words"), [("lookup", "the tool `lookup`"), ("required", "one of your tools")])
def test_a_call_that_cannot_be_forced_is_asked_for_in_words(api, choice, words):
    body = build(api, TOOLS, {"forced_tool_choice": False}, tool_choice=choice)
    assert "tool_choice" not in body and words in system(body)
    assert build(api, TOOLS, {"forced_tool_choice": False}, tool_choice="none")["tool_choice"] == "none"


@both_of_openais
def test_where_a_name_is_ignored_that_tool_alone_is_required(api):
    body = build(api, TOOLS, {"named_tool_choice": False}, tool_choice="lookup")
    assert (body["tool_choice"], [tool.get("function", tool)["name"] for tool in body["tools"]]) == (
        "required",
        ["lookup"],
    )


@both_of_openais
def test_a_schema_that_is_refused_beside_tools_goes_in_the_prompt(api):
    quirks, formats = {"schema_with_tools": False}, {"response_format", "text"}
    body = build(api, TOOLS, quirks, output_schema=TOOL.parameters)
    assert not body.keys() & formats and "JSON Schema" in system(body)
    assert build(api, quirks=quirks, output_schema=TOOL.parameters).keys() & formats


@pytest.mark.parametrize("choice", ["required", "lookup"])
def test_gemini_gets_a_schema_in_the_prompt_beside_a_forced_call(choice):
    body = build(GEMINI, TOOLS, output_schema=TOOL.parameters, tool_choice=choice)
    assert "generationConfig" not in body and "JSON Schema" in body["systemInstruction"]["parts"][0]["text"]


@pytest.mark.parametrize("smallest", [0, 128])
def test_off_is_the_smallest_budget_that_a_gemini_takes_and_shows_no_thoughts(smallest):
    body = build(GEMINI, quirks={"gemini_thinking": "budget", "smallest_thinking_budget": smallest}, reasoning="off")
    assert body["generationConfig"]["thinkingConfig"] == {"thinkingBudget": smallest}


@both_of_openais
def test_references_are_inlined_for_models_that_do_not_see_them(api):
    schema = {"type": "object", "properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": {"type": "string"}}}
    [tool] = build(api, Context("Hi", tools=[Tool("t", "", schema)]), {"inline_references": True})["tools"]
    assert tool.get("function", tool)["parameters"] == {"type": "object", "properties": {"a": {"type": "string"}}}


@pytest.mark.parametrize(("unions", "native"), [(16, True), (17, False)])
def test_claude_gets_a_schema_past_its_limits_in_the_prompt_through_openrouter_too(unions, native):
    fields = {f"f{number}": {"type": ["integer", "null"], "minimum": 0} for number in range(unions)}
    body = build(CHAT, quirks={"output_dialect": "claude"}, output_schema={"type": "object", "properties": fields})
    assert ("response_format" in body, "JSON Schema" in system(body)) == (native, not native)
    assert not native or "minimum" not in body["response_format"]["json_schema"]["schema"]["properties"]["f0"]
