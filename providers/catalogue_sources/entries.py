"""Turns a model, as pi describes it, into an entry of the catalogue.

This is the one place where a model's family is told from its id. What comes out is data, to be read in the diff.
"""

import re
from collections.abc import Callable
from typing import Any

Entry = dict[str, Any]

LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
LOW_TO_HIGH = ["low", "medium", "high"]
CHAT = "openai-completions"
LARGEST_GPT_WINDOW = 1_050_000
# The vendors that search, and their usual price. OpenRouter states each reply's whole cost instead.
SEARCH_PRICES = {
    **dict.fromkeys(("anthropic", "anthropic-vertex", "anthropic-foundry", "openai"), 10),
    **dict.fromkeys(("azure", "google", "google-vertex"), 14),
    "xai": 5,
    "amazon-bedrock": None,
}
# Bedrock's models, other than Claude, that enforce an output schema.
ENFORCED_ON_BEDROCK = r"ergo|qwen3|magistral|ministral|large-3|voxtral|gemma-3|glm|kimi|minimax|nano|gpt-oss|deepseek"
# The families whose chat templates don't show them a schema's definitions.
NO_REFERENCES = r"(?i)gpt-oss|glm|minimax|deepseek|qwen|llama|nova"


def version_of(model_id: str, family: str) -> tuple[int, int] | None:
    """(4, 6) for ``claude-opus-4-6-v1``, and (5, 0) for ``gpt-5-20250807``."""
    found = re.search(rf"{family}-(\d)(?:[.-](\d)(?!\d))?", model_id)
    return (int(found[1]), int(found[2] or 0)) if found else None


def claude_version(model_id: str) -> tuple[int, int]:
    """An alias such as ``claude-opus-latest`` counts as the newest."""
    return (4, 6) if "mythos-preview" in model_id else version_of(model_id, "claude(?:-[a-z]+)?") or (9, 9)


def takes_a_forced_call(model_id: str) -> bool:
    """Whether this Claude does, on any host."""
    version = claude_version(model_id)
    if "haiku" in model_id:
        return version <= (5, 5) or "latest" in model_id
    return version < ((5, 1) if re.search("fable|mythos", model_id) else (5, 5))


def window(source: Entry) -> int | None:
    """For GPT's flagships, pi gives the size at which the price rises, to keep its own sessions below that."""
    tiers = [tier["inputTokensAbove"] for tier in source["cost"].get("tiers", ())]
    if "gpt-" in source["id"] and source["contextWindow"] in tiers:
        return LARGEST_GPT_WINDOW
    return source["contextWindow"] if source["contextWindow"] > 0 else None


def common(source: Entry) -> Entry:
    """What is said in the same way of every vendor's models."""
    words = source.get("thinkingLevelMap", {})
    # A level is refused if it is null. The two highest are refused unless they are listed.
    levels = [level for level in LEVELS if words.get(level, level not in ("xhigh", "max"))]
    return {
        "context_window": window(source),
        "max_tokens": source["maxTokens"] if source["maxTokens"] > 0 else None,
        "images": "image" in source["input"],
        "prices": prices(source["cost"], source["id"]),
        "reasoning_levels": levels if source["reasoning"] else [],
        "quirks": {} if source["compat"].get("supportsTemperature", True) else {"temperature": False},
    }


def prices(cost: Entry, model_id: str) -> Entry | None:
    """The source writes 0, or less, for a price that it doesn't know."""
    names = {"input": "input", "output": "output", "cache_read": "cacheRead", "cache_write": "cacheWrite"}
    known: Entry = {ours: round(cost[theirs], 8) for ours, theirs in names.items() if cost.get(theirs, 0) > 0}
    if known.keys() >= {"input", "cache_write"}:
        if "claude" in model_id:  # for an hour
            known["cache_write_long"] = 2 * known["input"]
        elif "gpt-" in model_id:  # for twelve hours
            known["cache_write_long"] = 2 * known["cache_write"]
    if tiers := sorted(cost.get("tiers", ()), key=lambda tier: tier["inputTokensAbove"]):
        known["tiers"] = [(tier["inputTokensAbove"], prices(tier, model_id)) for tier in tiers]
    whole = known.keys() >= {"input", "output"} and all(higher for _, higher in known.get("tiers", ()))
    return known if whole else None


def refuse(entry: Entry, *levels: str) -> None:
    entry["reasoning_levels"] = [level for level in entry["reasoning_levels"] if level not in levels]


def claude(source: Entry, entry: Entry) -> None:
    quirks, model_id = entry["quirks"], source["id"]
    version = claude_version(model_id)
    if version >= (4, 6):
        quirks["claude_thinking"] = "adaptive"
        refuse(entry, "minimal")
    else:
        quirks |= {"claude_thinking": "budget", "prefill": True}
    always_thinks = re.search("fable|mythos", model_id)
    quirks["temperature"] = version < (4, 7)
    quirks["bound_signatures"] = version >= ((5, 2) if "mythos" in model_id else (5, 1))
    quirks["forced_tool_choice"] = takes_a_forced_call(model_id)
    if (4, 1) <= version < (4, 7):
        quirks["top_p_with_temperature"] = False
    if version < (4, 0):
        quirks["interleaved_thinking"] = False
    if version < (4, 5) and "opus-4-1" not in model_id:
        quirks["native_output_schema"] = False
    if version == (5, 5) and "sonnet" in model_id:
        quirks["claude_thinking_off"] = "between_tools"
        entry["reasoning_levels"] = ["off", *(level for level in entry["reasoning_levels"] if level != "off")]
    elif always_thinks or (version >= (5, 5) and "haiku" not in model_id):
        refuse(entry, "off")


def anthropic(source: Entry, entry: Entry) -> None:
    claude(source, entry)
    entry["quirks"]["eager_input_streaming"] = True
    if source["provider"] == "anthropic" and claude_version(source["id"]) >= (5, 6):
        entry["quirks"]["schema_limits"] = False


def gpt(source: Entry, entry: Entry) -> None:
    if source["api"] == CHAT:  # another maker's model, on Azure
        return chat(source, entry)
    quirks = entry["quirks"]
    if source["reasoning"]:
        refuse(entry, "minimal")
        quirks["system_role"] = "developer"
        quirks["stop"] = False
        quirks["temperature_with_reasoning" if "off" in entry["reasoning_levels"] else "temperature"] = False
        # For those who choose api="openai-completions".
        version = version_of(source["id"], "gpt")
        if version and (version == (5, 4) or version >= (5, 6)):
            quirks["reasoning_with_tools"] = False
    newer = source["provider"] == "openai" and (version_of(source["id"], "gpt") or (0, 0)) >= (5, 6)
    if newer or source["compat"].get("supportsExplicitPromptCacheMode"):
        quirks["long_cache_form"] = "ttl"
    return None


def gemini(source: Entry, entry: Entry) -> None:
    quirks = entry["quirks"]
    if source["compat"]["thinkingConfig"] == "budget":
        quirks["gemini_thinking"] = "budget"
        if "-pro" in source["id"]:
            quirks["largest_thinking_budget"] = 32768
            refuse(entry, "off")
        elif (source["provider"], source["id"]) == ("google", "gemini-2.5-flash"):
            quirks["smallest_thinking_budget"] = 128  # It is served by a newer model, which refuses 0.
    if not source["compat"]["requiresToolCallId"]:  # older than Gemini 3, or Gemma
        newer = ("send_call_ids", "signed_calls", "result_images", "schema_with_tools", "server_tool_invocations")
        quirks |= dict.fromkeys(newer, False) | {"search_charge": "prompt"}
    if source["provider"] == "google-vertex":
        quirks["server_tool_invocations"] = False


def grok(source: Entry, entry: Entry) -> None:
    if source["reasoning"]:
        entry["quirks"]["stop"] = False


def bedrock(source: Entry, entry: Entry) -> None:
    quirks, model_id = entry["quirks"], source["id"]
    if "claude" in model_id:
        claude(source, entry)
        quirks |= {"bedrock_reasoning": "claude", "cache_points": True, "result_status": True, "result_images": True}
        if claude_version(model_id) < (4, 5):
            quirks["long_cache"] = False
        quirks["result_documents"] = True
        if claude_version(model_id) >= (4, 0):
            quirks["large_documents"] = ["pdf"]
        if re.search("fable|opus-4-1", model_id):
            quirks["native_output_schema"] = False
        if model_id.startswith("us-gov."):
            quirks |= {"thinking_display": False, "block_binding": False}
        return
    if "amazon.nova" in model_id:
        quirks |= dict.fromkeys(("cache_points", "prefill", "result_status", "result_images"), True)
        quirks |= {"long_cache": False, "large_documents": ["pdf", "docx"]}
    if not re.search(ENFORCED_ON_BEDROCK, model_id):
        quirks["native_output_schema"] = False
    if not re.search(r"nova|glm|kimi|grok|gpt-\d", model_id) or re.search(r"gpt-5\.6-terra|luna", model_id):
        quirks["forced_tool_choice"] = False
    if not re.search(r"amazon\.|meta\.|pixtral|palmyra-x|deepseek\.(v3-|r1)", model_id):
        quirks["stop"] = False
    if re.search(NO_REFERENCES, model_id):
        quirks["inline_references"] = True
    if re.search(r"meta\.llama|mistral\.|writer\.", model_id):
        quirks["results_alone"] = True
    if re.search("kimi|minimax|glm|gpt-oss", model_id) and source["compat"].get("supportsReasoningReplay", True):
        quirks["unsigned_thinking"] = True
    if re.search(r"gpt-\d|grok", model_id):
        quirks["temperature"] = False
    if source["reasoning"]:
        quirks["bedrock_reasoning"], levels = bedrock_reasoning(source)
        entry["reasoning_levels"] = levels or entry["reasoning_levels"]


def bedrock_reasoning(source: Entry) -> tuple[str, list[str] | None]:
    """The form, and the levels where the source doesn't list them."""
    listed = "thinkingLevelMap" in source
    for family, form, levels in (
        ("gpt-oss", "reasoning_effort", LOW_TO_HIGH),
        (r"gpt-\d", "reasoning", None),
        ("grok", "reasoning", LOW_TO_HIGH),
        ("nova-2", "nova", ["off", *LOW_TO_HIGH]),
        ("qwen", "reasoning_config", ["off", "high"]),
        (r"kimi-k(?!2-thinking)|glm|deepseek\.v3\.2", "reasoning_effort", None if listed else ["off", *LOW_TO_HIGH]),
    ):
        if re.search(family, source["id"]):
            return form, levels
    return "none", ["high"]


def chat(source: Entry, entry: Entry) -> None:
    quirks, compat, vendor = entry["quirks"], source["compat"], source["provider"]
    entry["api"] = CHAT
    words = source.get("thinkingLevelMap", {})
    if efforts := {level: word for level, word in words.items() if word not in (None, level, "none")}:
        quirks["efforts"] = efforts
    if compat.get("requiresReasoningContentOnAssistantMessages") and vendor != "openrouter":
        quirks["reasoning_replay"] = "always"
    if vendor in ("openrouter", "azure", "mistral"):
        quirks["inline_references"] = bool(re.search(NO_REFERENCES, source["id"]))
    if vendor == "zai" and compat.get("supportsReasoningEffort"):
        quirks["reasoning_effort"] = True
    if vendor == "openrouter" and re.match("~?anthropic/", source["id"]):
        quirks["cache_control"] = True
        quirks |= {"top_p_with_temperature": False, "output_dialect": "claude"}
        if not takes_a_forced_call(source["id"]):
            quirks["forced_tool_choice"] = False
    if vendor == "groq" and "qwen" in source["id"] and source["reasoning"]:
        quirks["reasoning_format"] = "parsed"
    if vendor == "mistral" and source["reasoning"] and not words:
        quirks["reasoning_form"] = "prompt_mode"
    if vendor == "cerebras" and "glm" in source["id"]:
        quirks["reasoning_replay"] = "think_tags"
    if vendor == "together" and "gpt-oss" in source["id"]:
        quirks |= {"reasoning_form": "effort", "reasoning_effort": True}


VENDORS: dict[str, tuple[str, Callable[[Entry, Entry], None]]] = {
    "anthropic": ("anthropic-messages", anthropic),
    "anthropic-vertex": ("anthropic-messages", anthropic),
    "anthropic-foundry": ("anthropic-messages", anthropic),
    "openai": ("openai-responses", gpt),
    "azure": ("openai-responses", gpt),
    "xai": ("openai-responses", grok),
    "google": ("google-generative-ai", gemini),
    "google-vertex": ("google-generative-ai", gemini),
    "amazon-bedrock": ("bedrock-converse-stream", bedrock),
    # The source reaches some of their models on other wires. Each vendor also serves them all on this one.
    **dict.fromkeys(
        ("deepseek", "groq", "openrouter", "mistral", "cerebras", "zai", "together", "fireworks", "huggingface"),
        (CHAT, chat),
    ),
}


def files(vendor: str, model_id: str, row: Entry) -> list[str] | None:
    """The types of file that a model takes, where they differ from its vendor's. ``row`` is LiteLLM's."""
    media = [f"{kind}/*" for kind in ("audio", "video") if row.get(f"supports_{kind}_input")]
    if vendor == "amazon-bedrock":
        if re.search(r"nova-(?!micro)", model_id):
            media = ["video/*"]
        return media if re.search(r"gpt-\d|nova-micro", model_id) else ["application/*", "text/*", *media]
    if vendor in ("openai", "azure"):
        return ["application/*", "text/*"] if "deepseek" not in model_id else []
    if vendor == "mistral" and "voxtral" in model_id:
        return ["audio/*"]
    return [] if vendor == "google" and "gemma" in model_id else None


def search_price(vendor: str, row: Entry) -> float | None:
    """Dollars for a thousand searches. ``row`` is LiteLLM's, which leaves it out for some models."""
    if vendor not in SEARCH_PRICES:
        return None
    each = row.get("search_context_cost_per_query", {}).get("search_context_size_medium")
    return round(each * 1000, 8) if each else SEARCH_PRICES[vendor]


def to_entry(vendor: str, source: Entry) -> Entry:
    api, refine = VENDORS[vendor]
    source = {"compat": {}, **source, "provider": vendor}
    entry = {"api": api, **common(source)}
    refine(source, entry)
    return entry
