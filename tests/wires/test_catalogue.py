"""The catalogue loads, and each of its models is asked to reason in a way that it accepts."""

import datetime
import json
import typing
from importlib import import_module
from pathlib import Path

import attrs
import msgspec
import pytest

from anyio_events import Context, Prices, Usage, get_model
from anyio_events.provider import Request, encode_json, get_wire, list_vendors
from anyio_events_providers import WIRES, _catalogue
from anyio_events_providers._catalogue import load_catalogue

from .histories import TOOL
from .support import decode

LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
LISTED = sorted(path.stem for path in Path(_catalogue.__file__).parent.glob("*.json"))
ARN = "amazon-bedrock/arn:aws:bedrock:eu-west-1:123456789012:"
GOVCLOUD = "us-gov.anthropic.claude-sonnet-5"
LOCAL = {"ollama", "llamacpp", "vllm", "lmstudio"}


def quirks_of(api):
    return import_module(f"anyio_events_providers.{WIRES[api]}._quirks").Quirks


def build(name, level, **fields):
    model = get_model(name)
    request = Request(model, Context("Hi", "Be brief.", [TOOL]), reasoning=model.nearest_reasoning(level), **fields)
    return json.loads(encode_json(get_wire(model.api).build(request).body))


def find(body, name):
    """The values of all the fields that are called ``name``, at any depth."""
    if not isinstance(body, dict):
        return []
    return [found for key, value in body.items() for found in ([value] if key == name else find(value, name))]


def test_every_hosted_vendor_has_a_catalogue_and_others_have_an_empty_one():
    assert {vendor.name for vendor in list_vendors() if vendor.models()} == set(LISTED)
    assert len(LISTED) == 18
    assert not any(map(load_catalogue, LOCAL))


@pytest.mark.parametrize("vendor", LISTED)
def test_every_entry_loads_with_sane_figures_and_known_quirks(vendor):
    for model_id, model in load_catalogue(vendor).items():
        assert (model.id, model.provider) == (model_id, vendor)
        assert min(model.context_window or 1, model.max_tokens or 1) > 0
        assert list(model.reasoning_levels) == [level for level in LEVELS if level in model.reasoning_levels]
        assert model.reasoning_levels != ("off",)
        for prices in [model.prices, *dict(model.prices.tiers).values()] if model.prices else []:
            rates = [prices.input, prices.output, prices.cache_read, prices.cache_write, prices.cache_write_long]
            assert all(rate is None or 0 < rate < 2000 for rate in rates)
        # OpenAI's and xAI's models may be used on either of its wires.
        apis = {model.api, "openai-completions"} if vendor in ("openai", "azure", "xai") else {model.api}
        assert model.quirks.keys() <= {name for api in apis for name in quirks_of(api).__struct_fields__}
        msgspec.convert(model.quirks, quirks_of(model.api))


@pytest.mark.parametrize("vendor", LISTED)
def test_every_model_at_every_level_is_asked_only_for_what_it_accepts(vendor):
    for model_id, model in load_catalogue(vendor).items():
        accepted = {"none" if level == "off" else level for level in model.reasoning_levels}
        for level in LEVELS:
            body = build(f"{vendor}/{model_id}", level, temperature=0.5)
            names = ("effort", "reasoning_effort", "thinkingLevel", "maxReasoningEffort", "reasoning_config")
            assert {word.lower() for name in names for word in find(body, name)} <= accepted, (model_id, level)
            thinking = [each["type"] for each in find(body, "thinking")]
            if "off" not in model.reasoning_levels:
                assert "disabled" not in thinking, (model_id, level)
                assert 0 not in find(body, "thinkingBudget"), (model_id, level)
            if "claude" in model_id and {"enabled", "adaptive"} & set(thinking):
                assert not find(body, "temperature"), (model_id, level)
            for budget in find(body, "budget_tokens"):
                assert 1024 <= budget < (find(body, "max_tokens") or find(body, "maxTokens"))[0]


@pytest.mark.parametrize(
    "prefix", ["anthropic/", "anthropic-vertex/", "anthropic-foundry/", "amazon-bedrock/global.anthropic."]
)
@pytest.mark.parametrize(
    ("name", "level", "kind", "effort", "temperature", "bound"),
    [
        ("sonnet-4-6", "xhigh", "adaptive", "max", False, False),
        ("sonnet-4-6", "minimal", "adaptive", "low", False, False),
        ("sonnet-4-6", "off", "disabled", None, True, False),
        ("opus-4-7", "xhigh", "adaptive", "xhigh", False, False),
        ("opus-4-7", "off", "disabled", None, False, False),
        ("opus-5", "off", "disabled", None, False, False),
        ("haiku-5-5", "off", "disabled", None, False, False),
        ("sonnet-5-5", "off", "between_tools", None, False, False),
        ("sonnet-5-6", "off", "adaptive", "low", False, True),
        ("opus-5-5", "off", "adaptive", "low", False, True),
        ("fable-5", "off", "adaptive", "low", False, False),
        ("fable-5-1", "max", "adaptive", "max", False, True),
    ],
)
def test_adaptive_claudes(prefix, name, level, kind, effort, temperature, bound):
    body = build(f"{prefix}claude-{name}", level, temperature=0.5)
    [thinking] = find(body, "thinking")
    assert (thinking["type"], "block_binding" in thinking) == (kind, bound)
    assert (find(body, "effort"), bool(find(body, "temperature"))) == ([effort] if effort else [], temperature)


@pytest.mark.parametrize(
    ("name", "level", "field", "sent"),
    [
        ("anthropic/claude-haiku-4-5", "low", "budget_tokens", [2048]),
        ("amazon-bedrock/us.anthropic.claude-opus-4-5-20251101-v1:0", "low", "budget_tokens", [2048]),
        ("amazon-bedrock/openai.gpt-oss-120b", "off", "reasoning_effort", ["low"]),
        ("amazon-bedrock/global.openai.gpt-6-astra", "off", "effort", ["low"]),
        ("amazon-bedrock/us.amazon.nova-2-lite-v1:0", "max", "maxReasoningEffort", ["high"]),
        ("openai/gpt-4.1", "high", "reasoning", []),
        ("openai/gpt-4.1", "high", "temperature", [0.5]),
        ("openai/gpt-5.1", "max", "effort", ["high"]),
        ("openai/gpt-5.2", "minimal", "effort", ["low"]),
        ("openai/gpt-5.4", "off", "effort", ["none"]),
        ("openai/gpt-5.4", "off", "temperature", [0.5]),
        ("openai/gpt-5.4", "low", "temperature", []),
        ("openai/gpt-5.5-pro", "off", "effort", ["medium"]),
        ("openai/gpt-6.1-sol", "off", "effort", ["low"]),
        ("xai/grok-4.3", "off", "effort", ["none"]),
        ("xai/grok-4.7", "off", "effort", ["low"]),
        ("google/gemini-2.5-flash", "off", "thinkingBudget", [128]),
        ("google-vertex/gemini-2.5-flash", "off", "thinkingBudget", [0]),
        ("google-vertex/gemini-2.5-flash", "low", "thinkingBudget", [2048]),
        ("google/gemini-2.5-pro", "off", "thinkingBudget", [512]),
        ("google/gemini-2.5-pro", "max", "thinkingBudget", [32768]),
        ("google/gemini-3.6-flash", "off", "thinkingLevel", ["MINIMAL"]),
        ("google/gemini-3.7-flash", "off", "thinkingLevel", ["LOW"]),
        ("google-vertex/gemini-4-neon", "max", "thinkingLevel", ["XHIGH"]),
        ("deepseek/deepseek-v4-pro", "off", "thinking", [{"type": "disabled"}]),
        ("deepseek/deepseek-v4-pro", "low", "reasoning_effort", ["high"]),
        ("groq/openai/gpt-oss-120b", "off", "reasoning_effort", ["low"]),
        ("groq/qwen/qwen3.8-27b", "low", "reasoning_format", ["parsed"]),
        ("zai/glm-5.3", "off", "reasoning_effort", ["low"]),
        ("openrouter/anthropic/claude-opus-4.7", "off", "temperature", []),
    ],
)
def test_other_families(name, level, field, sent):
    assert name.partition("/")[2] in load_catalogue(name.partition("/")[0])
    assert find(build(name, level, temperature=0.5), field) == sent


def test_prices_have_tiers_and_long_cache_writes():
    assert get_model("anthropic/claude-sonnet-4-6").prices == Prices(3, 15, 0.3, 3.75, 6, searches=10)
    for vendor in ("google", "google-vertex"):
        prices = get_model(f"{vendor}/gemini-3.1-pro-preview").prices
        assert prices.cost(Usage(input=200_000)).total == pytest.approx(0.4)
        assert prices.cost(Usage(input=250_000)).total == pytest.approx(1.0)
    assert get_model("openrouter/openrouter/auto").prices is None


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("name", "charged", "total"),
    [("anthropic/claude-sonnet-4.6", None, 0.0045), ("anthropic/claude-sonnet-4.6", 0.25, 0.25), ("new", None, None)],
)
async def test_a_reply_costs_what_the_vendor_says_or_else_the_list_price(name, charged, total):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "cost": charged}
    chunk = {"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}], "usage": usage}
    model = get_model(f"openrouter/{name}", base_url="http://127.0.0.1:1")
    cost = (await decode(model, f"data: {json.dumps(chunk)}\n\n".encode())).usage.cost
    assert (cost and cost.total) == pytest.approx(total)


@pytest.mark.parametrize(
    ("name", "base"),
    [
        ("openai/gpt-5.5-2026-04-23", "gpt-5.5"),
        ("openai/gpt-5.4-mini-2026-03-17", "gpt-5.4-mini"),
        ("openai/ft:gpt-4.1-mini-2025-04-14:acme::abc", "gpt-4.1-mini"),
        ("openai/ft:gpt-4o-2024-08-06:acme:name:abc:ckpt-step-9", "gpt-4o-2024-08-06"),
        ("azure/gpt-4.1-2025-04-14.ft-0123abc", "gpt-4.1"),
        ("mistral/ft:ministral-3b-latest:abc:20260101:def", "ministral-3b-latest"),
        ("anthropic/claude-opus-4-7-20260416", "claude-opus-4-7"),
        ("anthropic-vertex/claude-haiku-4-5@20251001", "claude-haiku-4-5"),
        ("anthropic-vertex/claude-opus-5@default", "claude-opus-5"),
        ("google/models/gemini-2.5-flash", "gemini-2.5-flash"),
        ("google/gemini-2.5-flash-preview-09-2025", "gemini-2.5-flash"),
        ("google-vertex/projects/p/locations/us/publishers/google/models/gemini-3.5-flash-001", "gemini-3.5-flash"),
        ("openrouter/anthropic/claude-sonnet-4.6:nitro", "anthropic/claude-sonnet-4.6"),
        (f"{ARN}inference-profile/eu.anthropic.claude-sonnet-4-6", "eu.anthropic.claude-sonnet-4-6"),
        (f"{ARN}foundation-model/amazon.nova-pro-v1:0", "amazon.nova-pro-v1:0"),
        (f"{ARN}foundation-model/amazon.nova-2-lite-v1:0", "us.amazon.nova-2-lite-v1:0"),
        (f"{ARN}custom-model/amazon.nova-lite-v1:0:300k/abc", "amazon.nova-lite-v1:0"),
        (f"{ARN.replace('aws', 'aws-us-gov')}foundation-model/anthropic.claude-sonnet-5", GOVCLOUD),
        ("amazon-bedrock/apac.anthropic.claude-fable-5-1", "us.anthropic.claude-fable-5-1"),
        ("amazon-bedrock/amazon.nova-pro-v1:0:300k", "amazon.nova-pro-v1:0"),
        ("openrouter/anthropic/claude-sonnet-4.6:online:nitro", "anthropic/claude-sonnet-4.6"),
        ("anthropic/claude-sonnet-4-0", "claude-sonnet-4"),
        ("anthropic/claude-3-7-sonnet-latest", "claude-3-7-sonnet"),
        ("anthropic-vertex/claude-opus-4@20250514", "claude-opus-4"),
        ("openai/gpt-5.9", None),
        ("openai/gpt-5.5-turbo-2026-04-23", None),
        ("anthropic/claude-opus-4-9", None),
        ("amazon-bedrock/us.anthropic.claude-haiku-4-5-20260301-v1:0", None),
        ("openrouter/qwen/qwen3.5-plus-20260901", None),
        ("openrouter/qwen/qwen3.5-plus", None),
        ("openrouter/anthropic/claude-sonnet-4.6:free", None),
        (f"{ARN}application-inference-profile/abc", None),
    ],
)
def test_a_dated_id_a_fine_tune_or_an_arn_has_the_facts_of_its_base_and_its_own_id(name, base):
    vendor, _, model_id = name.partition("/")
    assert base is None or base in list(load_catalogue(vendor))
    assert get_model(name) == attrs.evolve(get_model(f"{vendor}/{base or 'unlisted'}"), id=model_id)


def test_a_snapshot_that_is_unlike_its_base_has_its_own_entry():
    model = get_model("openai/gpt-4o-2024-05-13")
    assert (model.prices.input, model.context_window, model.max_tokens) == (5, 128_000, 4096)


@pytest.mark.parametrize(
    "name",
    [
        "anthropic/claude-opus-5-9",
        "anthropic-vertex/claude-fable-5-10@20990101",
        "amazon-bedrock/eu.anthropic.claude-sonnet-9-v1:0",
        f"{ARN}inference-profile/global.anthropic.claude-saga-9",
        "openrouter/anthropic/claude-opus-9.5:nitro",
    ],
)
def test_a_claude_newer_than_the_catalogue_is_asked_as_the_newest_is_but_has_no_figures(name):
    model = get_model(name)
    assert (model.prices, model.context_window, model.max_tokens) == (None, None, None)
    body = build(name, "high", temperature=0.5, tool_choice="required")
    assert not (find(body, "tool_choice") or find(body, "toolChoice") or find(body, "temperature"))
    assert "You must call" in json.dumps(body)
    assert find(body, "effort") == ["high"]


@pytest.mark.parametrize(("name", "inlined"), [("z-ai/glm-99", True), ("anthropic/claude-opus-5", False)])
def test_references_are_inlined_for_a_model_of_openrouter_unless_it_is_known_to_read_them(name, inlined):
    assert get_model(f"openrouter/{name}").quirks["inline_references"] is inlined


def test_a_newer_fable_on_bedrock_is_asked_for_its_schema_in_words():
    assert "outputConfig" not in build("amazon-bedrock/us.anthropic.claude-fable-9", "high", output_schema={})


def test_a_deployment_can_be_given_the_entry_of_its_model():
    listed = get_model("anthropic-foundry/claude-haiku-4-5")
    [vendor] = [each for each in list_vendors() if each.name == listed.provider]
    deployed = vendor.complete(attrs.evolve(listed, id="my-deployment"))
    assert (deployed.prices, deployed.quirks["claude_thinking"]) == (listed.prices, "budget")


def test_every_claude_that_the_sdk_names_is_listed_with_prices():
    from anthropic.types import Model

    names = typing.get_args(typing.get_args(Model)[0])
    assert "claude-mythos-5-2" in names
    for name in [*names, "claude-sonnet-4-5", "claude-opus-4-1"]:
        assert get_model(f"anthropic/{name}").prices.searches == 10, name
    assert get_model("anthropic/claude-sonnet-4-5").prices == Prices(3, 15, 0.3, 3.75, 6, searches=10)


@pytest.mark.parametrize("vendor", ["openai", "azure", "amazon-bedrock", "openrouter"])
def test_no_window_is_only_the_size_at_which_the_price_rises(vendor):
    tiered = [model for model in load_catalogue(vendor).values() if "gpt-" in model.id and model.prices]
    assert tiered and not [model.id for model in tiered if model.context_window in dict(model.prices.tiers)]


def test_a_twelve_hour_cache_write_costs_twice_a_short_one():
    prices = get_model("openai/gpt-6.2-sol").prices
    assert (prices.cache_write, prices.cache_write_long) == (2.5, 5)


@pytest.fixture
def generator(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "providers")
    return import_module("update_catalogue")


def test_the_generator_writes_no_price_that_its_source_does_not_know(generator):
    prices = generator.prices
    assert prices({"input": 1, "output": 2, "cacheRead": 0, "cacheWrite": -1}, "claude") == {"input": 1, "output": 2}
    assert prices({"input": -1e6, "output": -1e6}, "m") is None
    assert prices({"input": 1, "output": 2, "tiers": [{"inputTokensAbove": 9, "input": 0}]}, "m") is None


def test_the_comparison_lists_what_the_second_source_says_otherwise_today(generator):
    row = {"max_input_tokens": 900, "max_output_tokens": 100, "input_cost_per_token": 1e-6}
    changes = [{"effective_at": day, "input_cost_per_token": rate} for day, rate in [("2001", 2e-6), ("2003", 9e-6)]]
    rows = {"same": row, "small": row, "dearer": {**row, "scheduled_pricing": changes}}
    entry = {"context_window": 1000, "max_tokens": 100, "prices": {"input": 1}}
    ours = {"same": entry, "small": {**entry, "context_window": 272, "prices": None}, "dearer": entry, "only": entry}
    table = generator.litellm.Table(rows, datetime.date(2002, 1, 1))
    assert list(generator.compare({"openai": ours}, table)) == [
        "openai: the second source has 3 of our 4 models",
        "  openai/dearer: input price 1, against 2",
        "  openai/small: window 272, against 900; input price None, against 1",
    ]


def test_the_manual_lists_each_vendor_with_its_wire_and_all_its_variables():
    page = (Path(__file__).parents[2] / "docs" / "providers.md").read_text(encoding="utf-8")
    for vendor in list_vendors():
        rows = "".join(line for line in page.splitlines() if line.startswith(f"| `{vendor.name}` |"))
        names = [*vendor.key_variables, *vendor.token_variables, *vendor.base_url_variables, vendor.api]
        for name in filter(None, [*names, *vendor.header_variables.values(), vendor.custom_headers_variable]):
            assert f"`{name}`" in rows, (vendor.name, name)
