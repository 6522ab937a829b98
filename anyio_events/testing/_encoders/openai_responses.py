"""OpenAI's Responses API."""

import itertools
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any

from ...llm import TextContent, ThinkingContent, ToolCall, Usage
from .._script import ScriptedReply
from .shared import CREATED, MODEL, Delta, Encoder, ErrorNames, cited_pages, named_event, url_citation

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_UNFINISHED: dict[str, Any] = {
    "id": "resp_scripted",
    "object": "response",
    "created_at": CREATED,
    "status": "in_progress",
    "error": None,
    "incomplete_details": None,
    "model": MODEL,
    "output": [],
    "parallel_tool_calls": True,
    "tool_choice": "auto",
    "tools": [],
    "usage": None,
}

# Gives the events of one output item, up to "output_item.done", and returns the finished item.
type _Item = Generator[bytes, None, dict[str, Any]]
type _Event = Callable[..., bytes]


def _events(reply: ScriptedReply, stop: str | None) -> Iterator[bytes]:
    numbers = itertools.count()

    def event(name: str, /, **fields: Any) -> bytes:
        return named_event(f"response.{name}", sequence_number=next(numbers), **fields)

    yield event("created", response=_UNFINISHED)
    yield event("in_progress", response=_UNFINISHED)
    output = []
    for index, query in enumerate(reply.searches):
        in_item = partial(event, output_index=index)
        output.append((yield from _search(in_item, f"ws_{index}", query)))
        yield Delta(in_item("output_item.done", item=output[-1]))
    for index, block in enumerate(reply.content, len(reply.searches)):
        in_item, deltas = partial(event, output_index=index), reply.deltas(block)
        if isinstance(block, TextContent):
            item = yield from _message(in_item, f"msg_{index}", block, deltas)
        elif isinstance(block, ThinkingContent):
            item = yield from _reasoning(in_item, f"rs_{index}", block, deltas)
        else:
            item = yield from _call(in_item, f"fc_{index}", block, deltas)
        output.append(item)
        yield in_item("output_item.done", item=item)
    if stop:
        usage = reply.usage or Usage()
        counts = {
            "input_tokens": usage.total_tokens - usage.output,
            "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.total_tokens,
        }
        details = {"reason": _INCOMPLETE[stop]} if stop in _INCOMPLETE else None
        status = "incomplete" if details else "completed"
        ending = {"status": status, "incomplete_details": details, "output": output, "usage": counts}
        yield event(status, response=_UNFINISHED | ending)


def _search(event: _Event, id: str, query: str) -> _Item:
    item = {"id": id, "type": "web_search_call", "status": "in_progress", "action": {"type": "search", "query": query}}
    yield event("output_item.added", item=item)
    yield from (event(f"web_search_call.{step}", item_id=id) for step in ("in_progress", "searching", "completed"))
    return {**item, "status": "completed"}


def _message(event: _Event, id: str, block: TextContent, deltas: list[str]) -> _Item:
    item = {"id": id, "type": "message", "status": "in_progress", "role": "assistant", "content": []}
    annotations = [{"type": "url_citation", **url_citation(*cited)} for cited in cited_pages(block)]
    part = {"type": "output_text", "annotations": annotations, "logprobs": [], "text": block.text}
    in_part = partial(event, item_id=id, content_index=0)
    yield event("output_item.added", item=item)
    yield in_part("content_part.added", part={**part, "text": "", "annotations": []})
    yield from (Delta(in_part("output_text.delta", delta=text, logprobs=[])) for text in deltas)
    for number, annotation in enumerate(annotations):
        yield in_part("output_text.annotation.added", annotation_index=number, annotation=annotation)
    yield in_part("output_text.done", text=block.text, logprobs=[])
    yield in_part("content_part.done", part=part)
    return {**item, "status": "completed", "content": [part]}


def _reasoning(event: _Event, id: str, block: ThinkingContent, deltas: list[str]) -> _Item:
    item = {"id": id, "type": "reasoning", "summary": []}
    part = {"type": "summary_text", "text": block.thinking}
    in_part = partial(event, item_id=id, summary_index=0)
    yield event("output_item.added", item=item)
    if deltas:
        yield in_part("reasoning_summary_part.added", part={**part, "text": ""})
        yield from (Delta(in_part("reasoning_summary_text.delta", delta=text)) for text in deltas)
        yield in_part("reasoning_summary_text.done", text=block.thinking)
        yield in_part("reasoning_summary_part.done", part=part)
    return {**item, "summary": [part] if deltas else [], "encrypted_content": block.signature}


def _call(event: _Event, id: str, block: ToolCall, deltas: list[str]) -> _Item:
    item = {"id": id, "type": "function_call", "call_id": block.id, "name": block.name}
    yield event("output_item.added", item={**item, "status": "in_progress", "arguments": ""})
    yield from (Delta(event("function_call_arguments.delta", item_id=id, delta=text)) for text in deltas)
    yield event("function_call_arguments.done", item_id=id, name=block.name, arguments=block.raw_arguments)
    return {**item, "status": "completed" if block.complete else "incomplete", "arguments": block.raw_arguments}


def _error(names: ErrorNames, message: str) -> bytes:
    return named_event("error", error={"type": names.openai, "code": names.openai, "message": message, "param": None})


ENCODER = Encoder(("/responses",), _events, _error, base_path="/v1")
