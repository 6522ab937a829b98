"""OpenAI's Chat Completions API. Thinking goes in ``reasoning_content``, as compatible servers send it."""

import itertools
from collections.abc import Iterator
from typing import Any

from ...llm import TextContent, ToolCall, Usage
from .._script import ScriptedReply
from .shared import CREATED, MODEL, Delta, Encoder, ErrorNames, cited_pages, data_event, url_citation

_STOPS = {"stop": "stop", "length": "length", "toolUse": "tool_calls", "content_filter": "content_filter"}
_HEAD = {"id": "chatcmpl-scripted", "object": "chat.completion.chunk", "created": CREATED, "model": MODEL}


def _chunk(finish_reason: str | None = None, /, **delta: Any) -> bytes:
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
    return data_event({**_HEAD, "choices": [choice], "usage": None})


def _events(reply: ScriptedReply, stop: str | None) -> Iterator[bytes]:
    yield _chunk(role="assistant", content="", refusal=None)
    call_indexes = itertools.count()
    length = 0  # of the content so far, from whose start the offsets of citations count
    for block in reply.content:
        if isinstance(block, ToolCall):
            index, function = next(call_indexes), {"name": block.name, "arguments": ""}
            yield _chunk(tool_calls=[{"index": index, "id": block.id, "type": "function", "function": function}])
            for text in reply.deltas(block):
                yield Delta(_chunk(tool_calls=[{"index": index, "function": {"arguments": text}}]))
        else:
            field = "content" if isinstance(block, TextContent) else "reasoning_content"
            yield from (Delta(_chunk(**{field: text})) for text in reply.deltas(block))
            for cited in cited_pages(block, length):
                yield _chunk(annotations=[{"type": "url_citation", "url_citation": url_citation(*cited)}])
            length += len(block.text) if isinstance(block, TextContent) else 0
    if stop:
        usage = reply.usage or Usage()
        counts = {
            "prompt_tokens": usage.total_tokens - usage.output,
            "completion_tokens": usage.output,
            "total_tokens": usage.total_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        }
        if reply.billed_searches:  # as OpenRouter reports them
            counts["server_tool_use"] = {"web_search_requests": reply.billed_searches}
        yield _chunk(_STOPS[stop])
        yield data_event({**_HEAD, "choices": [], "usage": counts})
        yield b"data: [DONE]\n\n"


def _error(names: ErrorNames, message: str) -> bytes:
    return data_event({"error": {"message": message, "type": names.openai, "param": None, "code": names.openai}})


ENCODER = Encoder(("/chat/completions",), _events, _error, base_path="/v1")
