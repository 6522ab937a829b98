"""Anthropic's Messages API."""

from collections.abc import Iterator
from typing import Any

from ...llm import AssistantContent, Citation, TextContent, ToolCall, Usage, encode_json
from .._script import ScriptedReply
from .shared import MODEL, Delta, Encoder, ErrorNames, cited_pages, named_event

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
    for number, query in enumerate(reply.searches):
        yield from _search(2 * number, query, reply)
    for index, block in enumerate(reply.content, 2 * len(reply.searches)):
        yield from _block(index, block, reply.deltas(block))
        yield named_event("content_block_stop", index=index)
    if stop:
        ending = {"stop_reason": _STOPS[stop], "stop_sequence": None}
        totals: dict[str, Any] = {**counts, "output_tokens": usage.output}
        if usage.reasoning:
            totals["output_tokens_details"] = {"thinking_tokens": usage.reasoning}
        if reply.billed_searches:
            totals["server_tool_use"] = {"web_search_requests": reply.billed_searches, "web_fetch_requests": 0}
        yield named_event("message_delta", delta=ending, usage=totals)
        yield named_event("message_stop")


def _search(index: int, query: str, reply: ScriptedReply) -> Iterator[bytes]:
    """Two blocks: the call, and its result, which lists every page that the reply cites."""
    call = {"type": "server_tool_use", "id": f"srvtoolu_{index}", "name": "web_search", "input": {}}
    arguments = {"type": "input_json_delta", "partial_json": encode_json({"query": query}).decode()}
    pages = [
        {"type": "web_search_result", "url": page.url, "title": page.title or "", "encrypted_content": "c2NyaXB0ZWQ="}
        for block in reply.content
        for page, _, _ in cited_pages(block)
    ]
    result = {"type": "web_search_tool_result", "tool_use_id": call["id"], "content": pages}
    yield named_event("content_block_start", index=index, content_block=call)
    yield named_event("content_block_delta", index=index, delta=arguments)
    yield named_event("content_block_stop", index=index)
    yield Delta(named_event("content_block_start", index=index + 1, content_block=result))
    yield named_event("content_block_stop", index=index + 1)


def _citation(citation: Citation) -> dict[str, Any]:
    quoted = {"cited_text": citation.cited_text or ""}
    if citation.url is not None:
        page = {"url": citation.url, "title": citation.title, "encrypted_index": "c2NyaXB0ZWQ="}
        return {"type": "web_search_result_location", **page, **quoted}
    document = {"document_index": citation.document or 0, "document_title": citation.title, **quoted}
    if citation.pages is None:
        return {"type": "char_location", **document, "start_char_index": 0, "end_char_index": len(quoted["cited_text"])}
    first, last = citation.pages
    return {"type": "page_location", **document, "start_page_number": first, "end_page_number": last + 1}


def _block(index: int, block: AssistantContent, deltas: list[str]) -> Iterator[bytes]:
    def start(**fields: Any) -> bytes:
        return named_event("content_block_start", index=index, content_block=fields)

    def delta(**fields: Any) -> bytes:
        return named_event("content_block_delta", index=index, delta=fields)

    if isinstance(block, TextContent):
        yield start(type="text", text="")
        yield from (delta(type="citations_delta", citation=_citation(citation)) for citation in block.citations)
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
