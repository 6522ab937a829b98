"""The second source: LiteLLM's table of models. It fills in what pi lacks, and the rest is compared with it."""

import datetime
import json
import re
from collections.abc import Iterator
from importlib.metadata import distribution

from .entries import Entry

# What comes before a vendor's id in the table's keys.
PREFIXES = {
    "anthropic": "",
    "anthropic-vertex": "vertex_ai/",
    "anthropic-foundry": "azure_ai/",
    "openai": "",
    "amazon-bedrock": "",
    "google": "gemini/",
    "google-vertex": "vertex_ai/",
    "together": "together_ai/",
    "fireworks": "fireworks_ai/",
}
# A snapshot whose prices and limits aren't those of its undated id, and so needs an entry of its own.
UNLIKE_ITS_BASE = "gpt-4o-2024-05-13"
# The models to take from here if pi lacks them. For other vendors, the table says too little of how they reason.
WANTED = {
    "anthropic": r"claude-[a-z]+(-\d){1,2}",
    "anthropic-vertex": r"claude-[a-z]+(-\d){1,2}",
    "anthropic-foundry": r"claude-[a-z]+(-\d){1,2}",
    "amazon-bedrock": r"((us|us-gov|global)\.)?anthropic\.claude-"
    r"([a-z]+(-\d){1,2}(-\d{8})?|3-7-sonnet-20250219|3-5-haiku-20241022)(-v\d(:0)?)?",
    "openai": rf"gpt-\d(\.\d)?(-(?!search)[a-z]+)*|{UNLIKE_ITS_BASE}",
    "azure": UNLIKE_ITS_BASE,
}
RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cacheRead": "cache_read_input_token_cost",
    "cacheWrite": "cache_creation_input_token_cost",
}


class Table:
    """The table of the installed LiteLLM, with the prices that hold today. LiteLLM itself isn't imported."""

    def __init__(self, rows: dict[str, Entry], today: datetime.date) -> None:
        self._rows = rows
        self._today = today.isoformat()

    @classmethod
    def installed(cls) -> Table:
        path = distribution("litellm").locate_file("litellm/model_prices_and_context_window_backup.json")
        return cls(json.loads(path.read_text(encoding="utf-8")), datetime.date.today())

    def row(self, vendor: str, model_id: str) -> Entry:
        """All that the table says of a model, which may be nothing."""
        row = dict(self._rows.get(PREFIXES.get(vendor, f"{vendor}/") + model_id, {}))
        for change in row.get("scheduled_pricing", ()):
            if change["effective_at"][:10] <= self._today:
                row |= change | {"repriced": change["effective_at"][:10]}
        return row

    def wanted(self, vendor: str) -> Iterator[Entry]:
        """The vendor's models that are in ``WANTED``, described as pi would."""
        prefix = PREFIXES.get(vendor, "")
        for key in self._rows:
            model_id = key.removeprefix(prefix)
            if vendor in WANTED and key.startswith(prefix) and re.fullmatch(WANTED[vendor], model_id):
                row = self.row(vendor, model_id)
                # Gateways go on serving retired models. Those that would be taken for another model are kept.
                kept = "claude" in model_id or model_id == UNLIKE_ITS_BASE
                retired = row.get("deprecation_date", "9999") <= self._today and not kept
                if row.get("mode") in ("chat", "responses") and row.get("max_input_tokens") and not retired:
                    yield as_pi(model_id, row)


def cost(row: Entry) -> Entry:
    """A row's prices, as pi writes them."""

    def rates(suffix: str) -> Entry:
        return {name: row.get(field + suffix, 0) * 1e6 for name, field in RATES.items()}

    steps = [found for field in row if (found := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", field))]
    return {**rates(""), "tiers": [{"inputTokensAbove": int(step[2]) * 1000, **rates(step[1])} for step in steps]}


def as_pi(model_id: str, row: Entry) -> Entry:
    takes = {level: row.get(f"supports_{level}_reasoning_effort") for level in ("xhigh", "max")}
    window = row["max_input_tokens"]
    if "claude" not in model_id:
        takes["off"] = row.get("supports_none_reasoning_effort")
        if window < 1_000_000 and "gpt-4" not in model_id:  # From GPT-5, the table's figure lacks the output.
            window += row["max_output_tokens"]
    return {
        "id": model_id,
        "api": "",
        "contextWindow": window,
        "maxTokens": row["max_output_tokens"],
        "input": ["text", "image"] if row.get("supports_vision") or "claude" in model_id else ["text"],
        "cost": cost(row),
        "reasoning": row.get("supports_reasoning", False),
        "thinkingLevelMap": {level: level if taken else None for level, taken in takes.items()},
    }


def differences(entry: Entry, row: Entry) -> Iterator[str]:
    """Where an entry and a row both state a figure, or only the row does, and they disagree."""
    window, most_input = entry.get("context_window"), row.get("max_input_tokens")
    most_output = row.get("max_output_tokens")
    # The table's limit on input is sometimes the whole window, and sometimes what the longest output leaves of it.
    if most_input and not any(_near(window, size) for size in (most_input, most_input + (most_output or 0))):
        yield f"window {window}, against {most_input}"
    if most_output and most_output != most_input and not _near(entry.get("max_tokens"), most_output):
        yield f"max_tokens {entry.get('max_tokens')}, against {most_output}"
    theirs = cost(row)
    for name, their_name in (("input", "input"), ("output", "output"), ("cache_read", "cacheRead")):
        ours = (entry.get("prices") or {}).get(name)
        if theirs[their_name] and not _near(ours, theirs[their_name]):
            yield f"{name} price {ours}, against {theirs[their_name]:g}"


def _near(ours: float | None, theirs: float) -> bool:
    """128,000 and 131,072 are one figure."""
    return ours is not None and abs(ours - theirs) <= theirs * 0.05
