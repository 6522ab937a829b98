"""What generateContent demands of a request."""

import itertools
import json
import re

from google.genai import types

_FIELDS = {
    "systemInstruction": types.Content,
    "toolConfig": types.ToolConfig,
    "generationConfig": types.GenerationConfig,
}
_LISTS = {"contents": types.Content, "tools": types.Tool, "safetySettings": types.SafetySetting}


def check_request(body: dict, *, signed_calls: bool = True) -> None:
    """Assert the API's rules. Models before Gemini 3 don't need ``signed_calls``."""
    assert body.keys() <= {*_FIELDS, *_LISTS, "cachedContent"}
    # google-genai's types refuse unknown fields, and signatures and images that aren't base64.
    for name in body.keys() & _FIELDS:
        _FIELDS[name].model_validate_json(json.dumps(body[name]))
    for name in body.keys() & _LISTS:
        for item in body[name]:
            _LISTS[name].model_validate_json(json.dumps(item))
    assert all(part["text"].strip() for part in body.get("systemInstruction", {"parts": []})["parts"])
    if "functionCallingConfig" in body.get("toolConfig", {}):
        assert any(tool.get("functionDeclarations") for tool in body["tools"])

    contents = body["contents"]
    assert contents[0]["role"] == contents[-1]["role"] == "user"
    assert not _of_kind(contents[0], "functionResponse")
    for content in contents:
        assert content["role"] in ("user", "model")
        assert content["parts"]
        for part in content["parts"]:
            assert part.get("text", "no text").strip() or part.get("thoughtSignature") or part.get("thought")
            assert content["role"] == "model" or not part.keys() & {"functionCall", "thought", "thoughtSignature"}

    ids = []
    for before, after in itertools.pairwise(contents):
        calls, results = _of_kind(before, "functionCall"), _of_kind(after, "functionResponse")
        assert [(c["name"], c.get("id")) for c in calls] == [(r["name"], r.get("id")) for r in results]
        assert "user" in (before["role"], after["role"])
        if calls:
            assert (after["role"], len(after["parts"])) == ("user", len(results))
            assert all(isinstance(result["response"], dict) for result in results)
            assert all(re.fullmatch(r"[\w.:-]{1,128}", call["name"]) for call in calls)
            assert not signed_calls or next(p for p in before["parts"] if "functionCall" in p).get("thoughtSignature")
            ids += [call["id"] for call in calls if "id" in call]
    assert len(ids) == len(set(ids))
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", id) for id in ids)


def _of_kind(content, kind):
    return [part[kind] for part in content["parts"] if kind in part]
