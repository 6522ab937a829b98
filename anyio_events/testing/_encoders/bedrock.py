"""Bedrock's Converse API, in AWS's binary event stream."""

import struct
from collections.abc import Iterator
from typing import Any
from zlib import crc32

from ...llm import AssistantContent, Citation, TextContent, ToolCall, Usage, encode_json
from .._script import ScriptedReply
from .shared import Delta, Encoder, ErrorNames

_STOPS = {"stop": "end_turn", "length": "max_tokens", "toolUse": "tool_use", "content_filter": "content_filtered"}
_TEXT_HEADER = 7
_FRAMING_SIZE = 16


def frame(name: str, payload: bytes, kind: str = "event") -> bytes:
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        bytes([len(field)]) + field.encode() + struct.pack(">BH", _TEXT_HEADER, len(value)) + value.encode()
        for field, value in fields.items()
    )
    sizes = struct.pack(">II", _FRAMING_SIZE + len(headers) + len(payload), len(headers))
    unchecked = sizes + crc32(sizes).to_bytes(4) + headers + payload
    return unchecked + crc32(unchecked).to_bytes(4)


def _event(name: str, **payload: Any) -> bytes:
    return frame(name, encode_json(payload))


def _events(reply: ScriptedReply, stop: str | None) -> Iterator[bytes]:
    yield _event("messageStart", role="assistant")
    for index, block in enumerate(reply.content):
        yield from _block(index, block, reply.deltas(block))
        yield _event("contentBlockStop", contentBlockIndex=index)
    if stop:
        usage = reply.usage or Usage()
        counts = {
            "inputTokens": usage.input,
            "outputTokens": usage.output,
            "cacheReadInputTokens": usage.cache_read,
            "cacheWriteInputTokens": usage.cache_write,
            "totalTokens": usage.total_tokens,
        }
        yield _event("messageStop", stopReason=_STOPS[stop])
        yield _event("metadata", metrics={"latencyMs": 0}, usage=counts)


def _block(index: int, block: AssistantContent, deltas: list[str]) -> Iterator[bytes]:
    def delta(**fields: Any) -> bytes:
        return _event("contentBlockDelta", contentBlockIndex=index, delta=fields)

    if isinstance(block, TextContent):
        yield from (Delta(delta(text=text)) for text in deltas)
        yield from (delta(citation=_citation(citation)) for citation in block.citations)
    elif isinstance(block, ToolCall):
        call = {"name": block.name, "toolUseId": block.id}
        yield _event("contentBlockStart", contentBlockIndex=index, start={"toolUse": call})
        yield from (Delta(delta(toolUse={"input": text})) for text in deltas)
    else:
        yield from (Delta(delta(reasoningContent={"text": text})) for text in deltas)
        if block.signature:
            yield delta(reasoningContent={"redactedContent" if block.redacted else "signature": block.signature})


def _citation(citation: Citation) -> dict[str, Any]:
    document = {"documentIndex": citation.document or 0}
    location: dict[str, Any]
    if citation.url is not None:
        location = {"web": {"url": citation.url}}
    elif citation.pages is not None:
        location = {"documentPage": {**document, "start": citation.pages[0], "end": citation.pages[1] + 1}}
    else:
        location = {"documentChar": {**document, "start": 0, "end": len(citation.cited_text or "")}}
    return {"title": citation.title or "", "sourceContent": [{"text": citation.cited_text or ""}], "location": location}


def _error(names: ErrorNames, message: str) -> bytes:
    return frame(f"{names.bedrock}Exception", encode_json({"message": message}), "exception")


ENCODER = Encoder(
    ("/converse-stream",),
    _events,
    _error,
    frame("contentBlockDelta", b"{not json"),
    content_type="application/vnd.amazon.eventstream",
)
