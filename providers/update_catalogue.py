"""Write the model catalogue again from the data that pi-ai publishes: ``nox -s catalogue``.

With no argument it fetches the newest release with npm. Given the path of a release's tarball, it reads that.

This is the one place where a model's family is told from its id. What comes out is data, to be read in the diff.
"""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

SOURCE = "@earendil-works/pi-ai"
CATALOGUE = Path(__file__).parent / "anyio_events_providers" / "_catalogue"
LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
LOW_TO_HIGH = ["low", "medium", "high"]
CHAT = "openai-completions"
# These can't be reached by a streamed request on our wires.
NOT_STREAMED = r":batch$|^deep-research"


def version_of(model_id: str, family: str) -> tuple[int, int] | None:
    """(4, 6) for ``claude-opus-4-6-v1``, and (5, 0) for ``gpt-5-20250807``."""
    found = re.search(rf"{family}-(\d)(?:[.-](\d)(?!\d))?", model_id)
    return (int(found[1]), int(found[2] or 0)) if found else None


def common(source: Entry) -> Entry:
    """What is said in the same way of every vendor's models."""
    words = source.get("thinkingLevelMap", {})
    # A level is refused if it is null. The two highest are refused unless they are listed.
    levels = [level for level in LEVELS if words.get(level, level not in ("xhigh", "max"))]
    return {
        "context_window": source["contextWindow"] if source["contextWindow"] > 0 else None,
        "max_tokens": source["maxTokens"] if source["maxTokens"] > 0 else None,
        "images": "image" in source["input"],
        "prices": prices(source["cost"], claude="claude" in source["id"]),
        "reasoning_levels": levels if source["reasoning"] else [],
        "quirks": {} if source["compat"].get("supportsTemperature", True) else {"temperature": False},
    }


def prices(cost: Entry, claude: bool) -> Entry | None:
    """The source writes 0, or less, for a price that it doesn't know."""
    names = {"input": "input", "output": "output", "cache_read": "cacheRead", "cache_write": "cacheWrite"}
    known: Entry = {ours: round(cost[theirs], 8) for ours, theirs in names.items() if cost.get(theirs, 0) > 0}
    if claude and known.keys() >= {"input", "cache_write"}:
        known["cache_write_long"] = 2 * known["input"]
    if tiers := sorted(cost.get("tiers", ()), key=lambda tier: tier["inputTokensAbove"]):
        known["tiers"] = [(tier["inputTokensAbove"], prices(tier, claude)) for tier in tiers]
    whole = known.keys() >= {"input", "output"} and all(higher for _, higher in known.get("tiers", ()))
    return known if whole else None


def refuse(entry: Entry, *levels: str) -> None:
    entry["reasoning_levels"] = [level for level in entry["reasoning_levels"] if level not in levels]


def claude(source: Entry, entry: Entry) -> None:
    quirks, model_id = entry["quirks"], source["id"]
    version = version_of(model_id, "claude(?:-[a-z]+)?") or (9, 9)
    if version >= (4, 6):
        quirks["claude_thinking"] = "adaptive"
        refuse(entry, "minimal")
    else:
        quirks |= {"claude_thinking": "budget", "prefill": True}
    always_thinks = re.search("fable|mythos", model_id)
    quirks["temperature"] = version < (4, 7)
    quirks["bound_signatures"] = version >= ((5, 2) if "mythos" in model_id else (5, 1))
    if version < (4, 5) and "opus-4-1" not in model_id:
        quirks["native_output_schema"] = False
    if version == (5, 5) and "sonnet" in model_id:
        quirks["claude_thinking_off"] = "between_tools"
        entry["reasoning_levels"] = ["off", *(level for level in entry["reasoning_levels"] if level != "off")]
    elif always_thinks:
        refuse(entry, "off")


def anthropic(source: Entry, entry: Entry) -> None:
    claude(source, entry)
    entry["quirks"]["eager_input_streaming"] = True


def gpt(source: Entry, entry: Entry) -> None:
    if source["api"] == CHAT:  # another maker's model, on Azure
        return chat(source, entry)
    quirks = entry["quirks"]
    if source["reasoning"]:
        refuse(entry, "minimal")
        quirks["system_role"] = "developer"
        quirks["temperature_with_reasoning" if "off" in entry["reasoning_levels"] else "temperature"] = False
        # For those who choose api="openai-completions".
        version = version_of(source["id"], "gpt")
        if version and (version == (5, 4) or version >= (5, 6)):
            quirks["reasoning_with_tools"] = False
    if source["compat"].get("supportsExplicitPromptCacheMode"):
        quirks["long_cache_form"] = "ttl"
    return None


def gemini(source: Entry, entry: Entry) -> None:
    quirks = entry["quirks"]
    if source["compat"]["thinkingConfig"] == "budget":
        quirks["gemini_thinking"] = "budget"
        if "-pro" in source["id"]:
            quirks["largest_thinking_budget"] = 32768
            refuse(entry, "off")
    if not source["compat"]["requiresToolCallId"]:  # older than Gemini 3, or Gemma
        newer = ("send_call_ids", "signed_calls", "result_images", "schema_with_tools", "server_tool_invocations")
        quirks |= dict.fromkeys(newer, False)
    if source["provider"] == "google-vertex":
        quirks["server_tool_invocations"] = False


def bedrock(source: Entry, entry: Entry) -> None:
    quirks, model_id = entry["quirks"], source["id"]
    if "claude" in model_id:
        claude(source, entry)
        quirks |= {"bedrock_reasoning": "claude", "cache_points": True, "result_status": True, "result_images": True}
        if (version_of(model_id, "claude(?:-[a-z]+)?") or (9, 9)) < (4, 5):
            quirks["long_cache"] = False
        if model_id.startswith("us-gov."):
            quirks |= {"thinking_display": False, "block_binding": False}
        return
    if "amazon.nova" in model_id:
        quirks |= dict.fromkeys(("cache_points", "prefill", "result_status", "result_images"), True)
        quirks["long_cache"] = False
    if re.search(r"amazon\.nova|meta\.llama", model_id):
        quirks["native_output_schema"] = False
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
    if vendor == "zai" and compat.get("supportsReasoningEffort"):
        quirks["reasoning_effort"] = True
    if vendor == "openrouter" and re.match("~?anthropic/", source["id"]):
        quirks["cache_control"] = True
    if vendor == "groq" and "qwen" in source["id"] and source["reasoning"]:
        quirks["reasoning_format"] = "parsed"
    if vendor == "mistral" and source["reasoning"] and not words:
        quirks["reasoning_form"] = "prompt_mode"
    if vendor == "cerebras" and "glm" in source["id"]:
        quirks["reasoning_replay"] = "think_tags"
    if vendor == "together" and "gpt-oss" in source["id"]:
        quirks |= {"reasoning_form": "effort", "reasoning_effort": True}


VENDORS: dict[str, tuple[str, Callable[[Entry, Entry], None] | None]] = {
    "anthropic": ("anthropic-messages", anthropic),
    "openai": ("openai-responses", gpt),
    "azure": ("openai-responses", gpt),
    "xai": ("openai-responses", None),
    "google": ("google-generative-ai", gemini),
    "google-vertex": ("google-generative-ai", gemini),
    "amazon-bedrock": ("bedrock-converse-stream", bedrock),
    # The source reaches some of their models on other wires. Each vendor also serves them all on this one.
    **dict.fromkeys(
        ("deepseek", "groq", "openrouter", "mistral", "cerebras", "zai", "together", "fireworks", "huggingface"),
        (CHAT, chat),
    ),
}


def convert(vendor: str, by_api: dict[str, dict[str, Entry]]) -> dict[str, Entry]:
    api, refine = VENDORS[vendor]
    entries = {}
    for models in by_api.values():
        for source in models.values():
            if source["type"] == "chat" and not re.search(NOT_STREAMED, source["id"]):
                source.setdefault("compat", {})
                entries[source["id"]] = entry = {"api": api, **common(source)}
                if refine:
                    refine(source, entry)
    if not entries:
        raise SystemExit(f"{SOURCE} lists no model for {vendor}; has its format changed?")
    return entries


def borrow_from_makers(catalogues: dict[str, dict[str, Entry]]) -> None:
    """The source knows less of a model on a cloud than of the same model at its maker's."""
    for model_id, entry in catalogues["amazon-bedrock"].items():
        for maker in ("anthropic", "openai"):
            if original := catalogues[maker].get(re.sub(rf"^(.*\.)?{maker}\.|-v\d(:\d)?$", "", model_id)):
                entry["reasoning_levels"] = original["reasoning_levels"]
    for model_id, entry in catalogues["google-vertex"].items():
        theirs, ours = catalogues["google"].get(model_id, {}).get("prices"), entry["prices"]
        if theirs and ours and ours.items() <= theirs.items():
            entry["prices"] = theirs  # with their tiers
    # It leaves out Gemini 2.5 on Vertex, for which the wire's defaults are wrong.
    for model_id, entry in catalogues["google"].items():
        if model_id.startswith("gemini-2.5"):
            catalogues["google-vertex"].setdefault(model_id, {**entry, "prices": None})
    # Gateways still serve the Claudes that Anthropic has retired, and an unlisted id is taken for a newer one.
    for model_id, entry in catalogues["amazon-bedrock"].items():
        if dated := re.search(r"anthropic\.((claude-.*)-\d{8})-v", model_id):
            quirks = {name: entry["quirks"][name] for name in ("claude_thinking", "prefill") if name in entry["quirks"]}
            quirks["native_output_schema"] = entry["quirks"].get("native_output_schema", True)
            for name in dated.groups():
                catalogues["anthropic"].setdefault(
                    name, {**entry, "api": "anthropic-messages", "prices": None, "quirks": quirks}
                )


def render(entries: dict[str, Entry]) -> str:
    """One model a line, so that a diff says which changed."""
    lines = []
    for model_id, entry in sorted(entries.items()):
        known = {name: value for name, value in entry.items() if value not in (None, {})}
        lines.append(f"{json.dumps(model_id)}:{json.dumps(known, separators=(',', ':'))}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def update(tarball: Path) -> None:
    with tarfile.open(tarball) as archive:

        def read(name: str) -> Any:
            return json.load(archive.extractfile(f"package/{name}") or sys.exit(f"{name} is not a file"))

        catalogues = {vendor: convert(vendor, read(f"dist/providers/data/{vendor}.json")) for vendor in VENDORS}
        version, made = read("package.json")["version"], read("dist/providers/data/.manifest.json")["generatedAt"]
    borrow_from_makers(catalogues)
    for vendor, entries in catalogues.items():
        (CATALOGUE / f"{vendor}.json").write_text(render(entries), encoding="utf-8", newline="\n")
    notice = CATALOGUE / "NOTICE.md"
    source = f"Source: `{SOURCE}` {version}, whose data is dated {made[:10]}."
    notice.write_text(re.sub(r"(?m)^Source: .*", source, notice.read_text("utf-8")), encoding="utf-8", newline="\n")
    print(f"{sum(map(len, catalogues.values()))} models of {len(catalogues)} vendors. {source}")


def main() -> None:
    if len(sys.argv) > 1:
        return update(Path(sys.argv[1]))
    npm = shutil.which("npm") or sys.exit(f"install npm, or give the path of a tarball of {SOURCE}")
    with tempfile.TemporaryDirectory() as folder:
        # Without the tag, npm picks the newest release that this Node could run.
        subprocess.run([npm, "pack", "--silent", "--ignore-scripts", f"{SOURCE}@latest"], cwd=folder, check=True)
        return update(next(Path(folder).glob("*.tgz")))


if __name__ == "__main__":
    main()
