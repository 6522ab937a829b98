"""Real replies, recorded by other projects, give the results that the vendors' SDKs gave."""

import json
import random
import re

import attrs
import jiter
import pytest

from anyio_events import AssistantMessage, ToolCall, from_json, to_json

from .support import APIS, decode, exchange, load_recording, payloads, plain_model, recordings

pytestmark = pytest.mark.anyio

_OUR_NAMES = {"bedrock": "amazon-bedrock", "vertex": "google-vertex"}


def _model(described):
    vendor = described["vendor"]
    return plain_model(described["api"], described.get("model") or "unknown", _OUR_NAMES.get(vendor, vendor))


def _in_our_terms(expected, body):
    """The SDKs leave <think> tags in the text, take a refusal for an answer, and list only the calls of functions."""
    if b'"response.apply_patch_call_operation_diff.done"' in body:
        [patch] = payloads(body)[-1]["response"]["output"]
        return {
            **expected,
            "tool_calls": [{"id": patch["call_id"], "name": "apply_patch", "arguments": patch["operation"]}],
        }
    if tagged := re.fullmatch(r"(?s)<think>(.*?)</think>\s*(.*)", expected["text"]):
        return {**expected, "thinking": tagged[1], "text": tagged[2]}
    return {**expected, "stop_reason": "error"} if re.search(rb'"refusal": ?"[^"]', body) else expected


@pytest.mark.parametrize("path", [path for api in APIS for path in recordings(api)])
async def test_a_recorded_reply_gives_what_is_expected_however_it_is_split(path):
    described, body = load_recording(path)
    expected = _in_our_terms(described["expected"], body)
    cuts = random.Random(path.name).sample(range(len(body)), min(len(body), 200))
    whole, _ = await exchange(_model(described), body)
    pieces, _ = await exchange(_model(described), body, cuts=cuts)

    assert [(e.type, getattr(e, "delta", None)) for e in whole] == [(e.type, getattr(e, "delta", None)) for e in pieces]
    for message in (whole[-1].partial, pieces[-1].partial):
        assert (message.text, message.thinking) == (expected["text"], expected["thinking"])
        calls = [block for block in message.content if isinstance(block, ToolCall)]
        if calls != message.tool_calls:
            # The SDK presents a cut call as whole, without its open string. We keep it out of tool_calls.
            assert (message.stop_reason, message.tool_calls) == ("length", calls[:-1])
            calls[-1] = attrs.evolve(
                calls[-1], arguments=jiter.from_json(calls[-1].raw_arguments.encode(), partial_mode=True)
            )
        for call, wanted in zip(calls, expected["tool_calls"], strict=True):
            assert (call.id, call.name, call.arguments) == (
                wanted["id"] or call.id,
                wanted["name"],
                wanted["arguments"],
            )
        assert message.stop_reason == (expected["stop_reason"] or message.stop_reason), message.error_message
        if expected["usage"]:
            assert {name: getattr(message.usage, name) for name in expected["usage"]} == expected["usage"]
        assert from_json(to_json(message), AssistantMessage) == message


@pytest.mark.parametrize("path", recordings("errors"))
async def test_a_recorded_error_gets_its_kind(path):
    described = json.loads(path.read_text(encoding="utf-8"))
    body = described["body"] if isinstance(described["body"], str) else json.dumps(described["body"])
    message = await decode(_model(described), body.encode(), status=described["status"])
    assert message.failure.kind == described["kind"].replace("bad_request", "invalid_request")
    assert message.failure.status == described["status"]
