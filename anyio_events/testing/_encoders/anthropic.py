"""Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...llm import AssistantContent, TextContent, ToolCall, Usage
from .._script import ScriptedReply
from .shared import MODEL, Delta, Encoder, ErrorNames, named_event

_STOPS = {"stop": "end_turn", "length": "max_tokens", "toolUse": "tool_use", "content_filter": "refusal"}


def _events(reply: ScriptedReply, stop: str | None) -> Iterator[bytes]:
    usage = reply.usage or Usage()
    counts = {
        "input_tokens": usage.input,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
    }
    head = {"id": "msg_scripted", "type": "message", "role": "assistant", "model": MODEL, "content": []}
    unfinished = {"stop_reason": None, "stop_sequence": None, "usage": {**counts, "output_tokens": 0}}
    yield named_event("message_start", message=head | unfinished)
    for index, block in enumerate(reply.content):
        yield from _block(index, block, reply.deltas(block))
        yield named_event("content_block_stop", index=index)
    if stop:
        ending = {"stop_reason": _STOPS[stop], "stop_sequence": None}
        yield named_event("message_delta", delta=ending, usage={**counts, "output_tokens": usage.output})
        yield named_event("message_stop")


def _block(index: int, block: AssistantContent, deltas: list[str]) -> Iterator[bytes]:
    def start(**fields: Any) -> bytes:
        return named_event("content_block_start", index=index, content_block=fields)

    def delta(**fields: str) -> bytes:
        return named_event("content_block_delta", index=index, delta=fields)

    if isinstance(block, TextContent):
        yield start(type="text", text="")
        yield from (Delta(delta(type="text_delta", text=text)) for text in deltas)
    elif isinstance(block, ToolCall):
        yield start(type="tool_use", id=block.id, name=block.name, input={})
        yield from (Delta(delta(type="input_json_delta", partial_json=text)) for text in deltas)
    elif block.redacted:
        yield start(type="redacted_thinking", data=block.signature or "")
    else:
        yield start(type="thinking", thinking="", signature="")
        yield from (Delta(delta(type="thinking_delta", thinking=text)) for text in deltas)
        if block.signature:
            yield delta(type="signature_delta", signature=block.signature)


def _error(names: ErrorNames, message: str) -> bytes:
    return named_event("error", error={"type": names.anthropic, "message": message})


ENCODER = Encoder(
    ("/messages", ":streamRawPredict"), _events, _error, b"event: content_block_delta\ndata: {not json\n\n"
)
