"""Builds a request to the Messages API."""

from __future__ import annotations

from typing import Any

from anyio_events import Tool
from anyio_events.provider import Request, WireRequest

from .._shared.claude import plan_thinking, system_and_schema, tool_schema
from .._shared.claude_turns import cacheable_ends, prompted, sendable
from .._shared.fields import without_none
from .._shared.quirks import read_quirks
from ._messages import to_messages, without_unpaired_server_items
from ._options import AnthropicOptions
from ._quirks import Quirks

# The newer version refuses ``temperature`` on every model, and compatible servers know only this one.
_VERSION = "2023-06-01"


def build_request(request: Request) -> WireRequest:
    quirks = read_quirks(request.model, Quirks)
    options: AnthropicOptions = request.options or AnthropicOptions()
    turns = without_unpaired_server_items(request.turns())
    thinking = plan_thinking(request, turns, quirks, options)
    turns = sendable(turns, signed_thinking=thinking.replay, unsigned_thinking=quirks.unsigned_thinking)
    prefill = quirks.prefill and quirks.claude_thinking != "adaptive" and not thinking.on
    system, schema = system_and_schema(request, quirks)
    tools = [*map(dict, options.server_tools), *(_tool(tool, quirks) for tool in request.context.tools)]

    body: dict[str, Any] = {
        "model": request.model.id,
        "max_tokens": thinking.max_tokens,
        "stream": True,
        "system": system and [{"type": "text", "text": system}],
        "messages": to_messages(prompted(turns, request, prefill=prefill)),
        "tools": tools or None,
        "tool_choice": _tool_choice(request.tool_choice, options) if tools else None,
        "stop_sequences": list(options.stop_sequences) or None,
        "metadata": {"user_id": options.user_id} if options.user_id else None,
        "service_tier": options.service_tier,
        **thinking.fields,
    }
    if quirks.temperature and not thinking.on:
        body.update(temperature=request.temperature, top_p=options.top_p, top_k=options.top_k)
    if schema is not None:
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
    if quirks.cache_markers and request.cache_retention != "none":
        _mark_for_caching(body, long=request.cache_retention == "long" and quirks.long_cache)

    headers = {"anthropic-version": _VERSION}
    if betas := dict.fromkeys([*thinking.betas, *options.betas]):
        headers["anthropic-beta"] = ",".join(betas)
    return WireRequest("/v1/messages", without_none(**body), headers)


def _tool(tool: Tool, quirks: Quirks) -> dict[str, Any]:
    declared: dict[str, Any] = {"name": tool.name, "input_schema": tool_schema(tool.parameters)}
    if tool.description:
        declared["description"] = tool.description
    if quirks.eager_input_streaming:
        declared["eager_input_streaming"] = True
    return declared


def _tool_choice(choice: str | None, options: AnthropicOptions) -> dict[str, Any] | None:
    if choice == "none":
        return {"type": "none"}
    if choice is None and options.parallel_tool_calls:
        return None
    kind = {None: "auto", "auto": "auto", "required": "any"}.get(choice)
    chosen: dict[str, Any] = {"type": kind} if kind else {"type": "tool", "name": choice}
    if not options.parallel_tool_calls:
        chosen["disable_parallel_tool_use"] = True
    return chosen


def _mark_for_caching(body: dict[str, Any], *, long: bool) -> None:
    for blocks in (body["system"] or body["tools"], *cacheable_ends(body["messages"])):
        if blocks:
            blocks[-1]["cache_control"] = {"type": "ephemeral", "ttl": "1h"} if long else {"type": "ephemeral"}
