"""What Chat Completions demands of a history."""

import json
import re
from itertools import pairwise


def check_request(body: dict) -> None:
    """Assert the rules that OpenAI applies, and so most compatible servers."""
    messages = body["messages"]
    assert any(message["role"] not in ("system", "developer") for message in messages), "no conversation"
    assert body.get("tools") != [], "an empty list of tools"
    assert "tool_choice" not in body or body.get("tools"), "a choice among no tools"
    seen, waiting = set(), set()
    for position, message in enumerate(messages):
        role, content = message["role"], message.get("content")
        assert role in ("user", "assistant", "tool") or (role in ("system", "developer") and position == 0)
        if role == "tool":
            assert message["tool_call_id"] in waiting, "a result without a call"
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting, "a call without a result"
        assert message.get("tool_calls") != [], "an empty list of calls"
        for call in message.get("tool_calls") or ():
            assert role == "assistant"
            assert 0 < len(call["id"]) <= 40, "a call id that is empty or too long"
            assert call["id"] not in seen, "a repeated call id"
            assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", call["function"]["name"])
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            seen.add(call["id"])
            waiting.add(call["id"])
        assert content or message.get("tool_calls"), "an empty message"
        for part in [{"type": "text", "text": content}] if content and isinstance(content, str) else content or ():
            assert part["type"] != "text" or part["text"].strip(), "blank text"
            assert part["type"] != "image_url" or role == "user", "an image outside a user message"
    assert not waiting, "a call without a result"


def check_mistral_request(body: dict) -> None:
    check_request(body)
    roles = [message["role"] for message in body["messages"]]
    assert roles[-1] in ("user", "tool")
    assert ("tool", "user") not in pairwise(roles)
    for message in body["messages"]:
        assert all(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]) for call in message.get("tool_calls", ()))


def check_deepseek_request(body: dict) -> None:
    check_request(body)
    roles = [message["role"] for message in body["messages"]]
    assert not {("user", "user"), ("assistant", "assistant")} & set(pairwise(roles))
    for message in body["messages"]:
        assert message["role"] != "assistant" or isinstance(message["reasoning_content"], str)
