"""Google's generateContent API. Calls come whole, and a signature sits on a part."""

from collections.abc import Iterator
from typing import Any

from ...llm import AssistantContent, TextContent, ThinkingContent, ToolCall, Usage
from .._script import ScriptedReply
from .shared import MODEL, Delta, Encoder, ErrorNames, cited_pages, data_event

_STOPS = {"stop": "STOP", "length": "MAX_TOKENS", "toolUse": "STOP", "content_filter": "SAFETY"}
_END = b"\r\n\r\n"


def _events(reply: ScriptedReply, stop: str | None) -> Iterator[bytes]:
    def chunk(part: dict[str, Any], output: int = 0, **ending: Any) -> bytes:
        counts = {
            "promptTokenCount": prompt,
            "cachedContentTokenCount": usage.cache_read,
            "candidatesTokenCount": output - min(output, usage.reasoning),
            "thoughtsTokenCount": min(output, usage.reasoning),
            "totalTokenCount": prompt + output,
        }
        candidate = {"content": {"parts": [part], "role": "model"}, **ending, "index": 0}
        payload = {"candidates": [candidate], "usageMetadata": {name: n for name, n in counts.items() if n}}
        return data_event({**payload, "modelVersion": MODEL, "responseId": "scripted"}, _END)

    usage = reply.usage or Usage()
    prompt = usage.total_tokens - usage.output
    for block in reply.content:
        yield from (Delta(chunk(part)) for part in _parts(block, reply))
    if stop:
        malformed = stop == "toolUse" and any(isinstance(b, ToolCall) and not b.complete for b in reply.content)
        reason = "MALFORMED_FUNCTION_CALL" if malformed else _STOPS[stop]
        yield chunk({"text": ""}, usage.output, finishReason=reason, **_grounding(reply))


def _grounding(reply: ScriptedReply) -> dict[str, Any]:
    """The searches and the sources, which come last. Offsets are in bytes, from the start of all the text."""
    text = ""
    sources: list[object] = []
    supports: list[object] = []
    for block in reply.content:
        before = len(text)
        text += block.text if isinstance(block, TextContent) else ""
        for page, start, end in cited_pages(block, before):
            segment = {"startIndex": len(text[:start].encode()), "endIndex": len(text[:end].encode())}
            supports.append({"segment": {**segment, "text": text[start:end]}, "groundingChunkIndices": [len(sources)]})
            sources.append({"web": {"uri": page.url, "title": page.title}})
    metadata = {"webSearchQueries": reply.searches, "groundingChunks": sources, "groundingSupports": supports}
    return {"groundingMetadata": metadata} if reply.searches or sources else {}


def _parts(block: AssistantContent, reply: ScriptedReply) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]]
    if isinstance(block, ToolCall):
        call = {"id": block.id, "name": block.name, "args": block.arguments}
        parts = [{"functionCall": call}] if block.complete else []
    else:
        thought = {"thought": True} if isinstance(block, ThinkingContent) else {}
        parts = [{"text": text, **thought} for text in reply.deltas(block) or [""]]
    if block.signature and parts:
        parts[-1]["thoughtSignature"] = block.signature
    return parts


def _error(names: ErrorNames, message: str) -> bytes:
    return data_event({"error": {"code": names.status, "message": message, "status": names.google}}, _END)


ENCODER = Encoder((":streamGenerateContent",), _events, _error)
