"""What the Responses API demands of a history."""

import json
import re

_CALLS = ("function_call", "custom_tool_call", "apply_patch_call")


def check_request(body: dict) -> None:
    """Assert the rules that OpenAI applies to a request that refers to no earlier response."""
    items = body["input"]
    assert any(item.get("role") not in ("system", "developer") for item in items), "no conversation"
    assert "tool_choice" not in body or body.get("tools"), "a choice among no tools"
    assert body.get("max_output_tokens", 16) >= 16
    assert len(body.get("prompt_cache_key", "")) <= 64
    ids = [item["id"] for item in items if "id" in item]
    assert len(ids) == len(set(ids)), "a repeated item id"
    seen, waiting = set(), set()
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
        kind = item.get("type", "message")
        if kind in _CALLS:
            assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", item["call_id"]), "a forbidden call id"
            assert kind == "apply_patch_call" or re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", item["name"])
            assert kind != "function_call" or isinstance(json.loads(item["arguments"]), dict)
            assert item["call_id"] not in seen, "a repeated call id"
            seen.add(item["call_id"])
            waiting.add((f"{kind}_output", item["call_id"]))
        elif kind.removesuffix("_output") in _CALLS:
            assert (kind, item["call_id"]) in waiting, "a result without a call"
            waiting.remove((kind, item["call_id"]))
        elif kind == "reasoning":
            assert isinstance(item["summary"], list)
            assert item.get("encrypted_content") or item.get("content") or body.get("store", True), "nothing stored"
            assert following.get("role") != "user", "reasoning that leads to nothing"
            assert following.get("type") != "function_call_output", "reasoning that leads to nothing"
        elif kind == "message":
            assert item["role"] == "assistant" or not waiting, "a call without a result"
            _check_content(item)
        else:
            assert kind != "computer_call", "a call without a result"
    assert not waiting, "a call without a result"


def _check_content(message):
    content = message["content"]
    assert content.strip() if isinstance(content, str) else content, "an empty message"
    allowed = (
        ("output_text", "refusal") if message["role"] == "assistant" else ("input_text", "input_image", "input_file")
    )
    for part in () if isinstance(content, str) else content:
        assert part["type"] in allowed
        assert part.get("text", "x").strip(), "blank text"
