"""Claude's thinking, which is asked for alike on Anthropic's API and on Bedrock."""

import json

import attrs
import pytest

from anyio_events import AssistantMessage, Context, ThinkingContent, ToolCall, ToolResultMessage
from anyio_events_providers.anthropic import AnthropicOptions
from anyio_events_providers.bedrock import BedrockOptions
from tests.wires.bedrock import support as bedrock
from tests.wires.histories import TOOL
from tests.wires.support import exchange

from . import support as anthropic

pytestmark = pytest.mark.anyio

ADAPTIVE = {"claude_thinking": "adaptive"}
BOUND = {**ADAPTIVE, "bound_signatures": True}
WITH_TOOL = Context("Hi", tools=[TOOL])


@attrs.frozen
class Claude:
    on_bedrock: bool

    def model(self, **quirks):
        return bedrock.model(**bedrock.CLAUDE, **quirks) if self.on_bedrock else anthropic.model(**quirks)

    def options(self, **fields):
        return (BedrockOptions if self.on_bedrock else AnthropicOptions)(**fields)

    def said(self, *content, own=True):
        model = self.model()
        return AssistantMessage(content, model.api, model.provider, model.id if own else "other")

    async def ask(self, model, context="Hi", **settings):
        """The request, in the terms of Anthropic's API."""
        _, request = await exchange(model, b"", context, **settings)
        body = json.loads(request.content)
        (bedrock if self.on_bedrock else anthropic).check_request(body)
        if not self.on_bedrock:
            return {**body, "betas": request.headers.get("anthropic-beta", "")}
        fields, inference = body.get("additionalModelRequestFields", {}), body["inferenceConfig"]
        betas = ",".join(fields.get("anthropic_beta", ()))
        return {**body, **fields, **inference, "max_tokens": inference["maxTokens"], "betas": betas}


@pytest.fixture(params=[False, True], ids=["anthropic", "bedrock"])
def claude(request):
    return Claude(request.param)


@pytest.mark.parametrize(
    ("level", "max_tokens", "budget"),
    [("minimal", None, 1024), ("high", None, 16384), ("max", 4000, 3000), ("low", 1100, 1024), ("high", 1024, None)],
)
async def test_a_budget_stays_within_max_tokens(claude, level, max_tokens, budget):
    asked = await claude.ask(claude.model(), reasoning=level, max_tokens=max_tokens)
    assert asked.get("thinking", {}).get("budget_tokens") == budget
    assert asked["max_tokens"] == (max_tokens or budget + 8192)


@pytest.mark.parametrize(("window", "sent"), [(200_000, 64_000), (64_000, 16_000)])
async def test_the_default_limit_is_the_models_if_that_leaves_room_for_a_prompt(claude, window, sent):
    model = attrs.evolve(claude.model(), max_tokens=64_000, context_window=window)
    assert (await claude.ask(model))["max_tokens"] == sent


async def test_options_give_an_exact_budget_and_a_display(claude):
    options = claude.options(thinking_budget=5000, thinking_display="omitted")
    asked = await claude.ask(claude.model(), WITH_TOOL, options=options, max_tokens=6000)
    assert asked["thinking"] == {"type": "enabled", "budget_tokens": 5000, "display": "omitted"}
    assert asked["betas"] == "interleaved-thinking-2025-05-14"
    for wrong in ({"thinking_budget": 100}, {"reasoning": "lots"}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            claude.options(**wrong)


@pytest.mark.parametrize(("level", "effort"), [("minimal", "low"), ("medium", "medium"), ("max", "max")])
async def test_adaptive_thinking_takes_an_effort(claude, level, effort):
    asked = await claude.ask(claude.model(**ADAPTIVE), WITH_TOOL, reasoning=level)
    assert asked["thinking"] == {"type": "adaptive", "display": "summarized"}
    assert (asked["output_config"], asked["betas"]) == ({"effort": effort}, "")


async def test_a_level_in_the_options_is_mapped_to_the_model(claude):
    model = attrs.evolve(claude.model(**ADAPTIVE), reasoning_levels=("low", "high"))
    assert (await claude.ask(model, options=claude.options(reasoning="off")))["output_config"] == {"effort": "low"}


@pytest.mark.parametrize("off", ["disabled", "between_tools", "omit"])
async def test_off_is_said_as_the_model_wants_it(claude, off):
    asked = await claude.ask(claude.model(claude_thinking_off=off), reasoning="off")
    assert asked.get("thinking") == (None if off == "omit" else {"type": off})


async def test_each_field_of_thinking_can_be_switched_off(claude):
    strict = claude.model(thinking_display=False, interleaved_thinking=False)
    asked = await claude.ask(strict, WITH_TOOL, reasoning="low")
    assert (asked["thinking"], asked["betas"]) == ({"type": "enabled", "budget_tokens": 2048}, "")
    for level in ("off", "high"):
        assert "thinking" not in await claude.ask(claude.model(claude_thinking="none"), reasoning=level)


async def test_temperature_is_sent_only_where_it_is_accepted(claude):
    assert (await claude.ask(claude.model(), temperature=0))["temperature"] == 0
    assert "temperature" not in await claude.ask(claude.model(), temperature=0, reasoning="low")
    assert "temperature" not in await claude.ask(claude.model(temperature=False), temperature=0)


@pytest.mark.parametrize("quirks", [{}, ADAPTIVE])
@pytest.mark.parametrize(("choice", "thinks"), [("auto", True), ("none", True), ("required", False), ("lookup", False)])
async def test_thinking_gives_way_to_a_forced_call(claude, quirks, choice, thinks):
    asked = await claude.ask(claude.model(**quirks), WITH_TOOL, reasoning="high", tool_choice=choice)
    assert ("thinking" in asked) == thinks


@pytest.mark.parametrize("own", [True, False])
async def test_budget_thinking_does_not_start_within_a_tool_loop(claude, own):
    loop = [
        "Hi",
        claude.said(ThinkingContent("Hm", "sig"), ToolCall("a", "lookup", {}), own=own),
        ToolResultMessage("a", "lookup", "Found"),
        claude.said(ToolCall("b", "lookup", {})),
        ToolResultMessage("b", "lookup", "Found"),
    ]
    assert ("thinking" in await claude.ask(claude.model(), Context(loop, tools=[TOOL]), reasoning="low")) == own
    over = Context([*loop, claude.said("Done"), "Next"], tools=[TOOL])
    assert "thinking" in await claude.ask(claude.model(), over, reasoning="low")


@pytest.mark.parametrize("level", [None, "high"])
async def test_the_server_is_told_to_drop_bound_thinking_that_is_stale(claude, level):
    history = ["Hi", claude.said(ThinkingContent("Hm", "the-signature"), "Hello"), "Next"]
    asked = await claude.ask(claude.model(**BOUND), history, reasoning=level)
    assert asked["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert asked["betas"] == "thinking-binding-controls-2026-08-01"
    assert "the-signature" in str(asked["messages"])


@pytest.mark.parametrize(
    ("quirks", "settings"),
    [({}, {"reasoning": "off"}), ({}, {"tool_choice": "required"}), ({"block_binding": False}, {"reasoning": "low"})],
)
async def test_bound_thinking_stays_behind_where_the_server_cannot_be_told(claude, quirks, settings):
    history = Context(["Hi", claude.said(ThinkingContent("Hm", "the-signature"), "Hello"), "Next"], tools=[TOOL])
    asked = str(await claude.ask(claude.model(**BOUND, **quirks), history, **settings))
    assert "the-signature" not in asked and "binding" not in asked and "Hello" in asked


@pytest.mark.parametrize(
    ("quirks", "settings", "stop_reason", "prefilled"),
    [
        ({}, {}, "stop", True),
        ({}, {}, "length", True),
        ({}, {}, "aborted", False),
        ({}, {"reasoning": "low"}, "stop", False),
        ({}, {"output_type": {"type": "string"}}, "stop", False),
        (ADAPTIVE, {}, "stop", False),
        ({"prefill": False}, {}, "stop", False),
    ],
)
async def test_a_last_reply_is_a_prefill_only_where_that_is_accepted(claude, quirks, settings, stop_reason, prefilled):
    history = ["Hi", attrs.evolve(claude.said("It is "), stop_reason=stop_reason)]
    last = (await claude.ask(claude.model(**{"prefill": True, **quirks}), history, **settings))["messages"][-1]
    assert (last["role"], last["content"][0]["text"]) == (
        ("assistant", "It is") if prefilled else ("user", "Continue.")
    )
