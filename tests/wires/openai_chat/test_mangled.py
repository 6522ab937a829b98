"""Well-formed JSON of the wrong shape is the server's fault, never a bug of ours, on OpenAI's and Google's wires."""

import json
import random

import pytest

from tests.wires.google import support as google
from tests.wires.openai_responses.support import (
    added,
    done,
    ending,
    event,
    function_call,
    message,
    reasoning,
    web_search,
)
from tests.wires.support import decode, plain_model

from .support import call, chunk, next_request, sse

pytestmark = pytest.mark.anyio

_USAGE = {"total_tokens": 3, "prompt_tokens": 2, "prompt_tokens_details": {"cached_tokens": 1}, "cost": 1}
_LINK = {"type": "url_citation", "url": "u", "title": "t", "start_index": 0, "end_index": 1}
_GROUNDING = {
    "webSearchQueries": ["q"],
    "groundingChunks": [{"web": {"uri": "u"}}, {"retrievedContext": {"text": "t", "pageNumber": 1}}],
    "groundingSupports": [{"segment": {"startIndex": 0, "endIndex": 1, "text": "a"}, "groundingChunkIndices": [0]}],
}
_ITEMS = [
    reasoning("a", encrypted_content="x"),
    web_search(),
    {**message(), "content": [{"type": "output_text", "text": "a", "annotations": [_LINK]}]},
    {"type": "custom_tool_call", "id": "c", "call_id": "2", "name": "f", "input": "a"},
    {
        "type": "apply_patch_call",
        "id": "p",
        "call_id": "3",
        "status": "completed",
        "operation": {"type": "delete_file", "path": "a"},
    },
    function_call("{}", caller={"type": "direct"}),
]
REPLIES = {
    "openai-completions": [
        chunk(reasoning="a", reasoning_details=[{"type": "reasoning.text", "text": "a", "index": 0, "signature": "s"}]),
        chunk(content=[{"type": "thinking", "thinking": [{"text": "a"}]}, {"type": "text", "text": "a"}]),
        chunk(annotations=[_LINK], executed_tools=[{"type": "search", "arguments": '{"query":"q"}'}]),
        chunk() | {"citations": ["u"], "search_results": [{"url": "u"}], "web_search": [{"link": "v"}]},
        call(0, "1", "f", "{"),
        call(0, None, None, "}"),
        chunk("stop") | {"usage": _USAGE},
    ],
    "openai-responses": [
        *[frame(item, index) for index, item in enumerate(_ITEMS) for frame in (added, done)],
        event("output_text.delta", 5, delta="a"),
        event("content_part.done", 5, content_index=0, part={"type": "output_text", "text": "a"}),
        event("output_text.annotation.added", 5, content_index=0, annotation_index=0, annotation=_LINK),
        event("custom_tool_call_input.delta", 3, delta="a"),
        ending(*_ITEMS),
    ],
    "google-generative-ai": [
        google.chunk({"toolCall": {"toolType": "GOOGLE_SEARCH_WEB", "id": "1", "args": {"queries": ["q"]}}}),
        google.chunk({"text": "a"}, candidate={"citationMetadata": {"citations": [{"uri": "u", "endIndex": 1}]}}),
        google.chunk(google.call(args={"a": 1}), stop="STOP", candidate={"groundingMetadata": _GROUNDING}),
    ],
}
_ODD = [None, "", "x", "\ud83d", 0, -1, 1.5, True, [], [None], [[1]], {}, {"type": []}, "reasoning", "message"]


def _mangled(value, chance):
    if chance.random() < 0.03:
        return chance.choice(_ODD)
    if isinstance(value, dict):
        return {name: _mangled(each, chance) for name, each in value.items() if chance.random() > 0.03}
    return [_mangled(each, chance) for each in value] if isinstance(value, list) else value


@pytest.mark.parametrize("api", REPLIES)
@pytest.mark.parametrize("runs", [100, pytest.param(5000, marks=pytest.mark.slow)])
async def test_a_mangled_reply_ends_cleanly_and_can_be_sent_back(api, runs):
    model = plain_model(api)
    for seed in range(runs):
        chance = random.Random(seed)
        payloads = [each for each in REPLIES[api] for _ in range(chance.choice([0, 1, 1, 1, 1, 2]))]
        reply = await decode(model, sse(*[json.dumps(_mangled(each, chance)) for each in payloads]))
        assert reply.failure is None or reply.failure.kind != "internal", (seed, reply.error_message)
        assert await next_request(model, reply)
