"""Builds a request to the Messages API."""

from typing import Any
from urllib.parse import quote

from anyio_events.provider import Request, WireRequest

from .._shared.claude import cites_documents, plan_thinking, sampling, system_and_schema, without_refused_choice
from .._shared.claude_turns import cacheable_ends, prefill
from .._shared.fields import without_none
from .._shared.quirks import read_quirks
from ._messages import Style, file_rules, write_messages
from ._options import AnthropicOptions
from ._quirks import Quirks
from ._server_work import waiting_container
from ._tools import declare_tools, tool_choice

# The newer version refuses ``temperature`` on every model, and compatible servers know only this one.
_VERSION = "2023-06-01"
_VERTEX_VERSION = "vertex-2023-10-16"
_NO_OPTIONS = AnthropicOptions()
# A container expires, and is refused in a request that no longer has the tool that made it.
_OPTIONAL = {"container": "container"}


def build_request(request: Request) -> WireRequest:
    quirks = read_quirks(request.model, Quirks)
    options: AnthropicOptions = request.options or _NO_OPTIONS
    thinking = plan_thinking(request, quirks, options)
    choice, asked_call = without_refused_choice(request, quirks)
    system, schema = system_and_schema(request, quirks, asked_call)
    tools = declare_tools(request, quirks, options)
    sampled = sampling(request, options, quirks, thinks=thinking.on)
    can_prefill = quirks.prefill and quirks.claude_thinking != "adaptive" and not thinking.on
    style = Style(quirks, thinking.replay, cites_documents(request, options), prefill(request) if can_prefill else None)
    files = file_rules(urls=quirks.file_urls, max_image_bytes=quirks.max_image_bytes)

    body: dict[str, Any] = {
        "model": request.model.id,
        "max_tokens": thinking.max_tokens,
        "stream": True,
        "system": [{"type": "text", "text": system}] if system else None,
        "messages": request.history(write_messages, style, files=files),
        "tools": tools or None,
        "tool_choice": tool_choice(choice, options) if tools else None,
        "container": waiting_container(request),
        "temperature": sampled.temperature,
        "top_p": sampled.top_p,
        "top_k": options.top_k if quirks.temperature and not thinking.on else None,
        "stop_sequences": sampled.stop or None,
        "metadata": {"user_id": options.user_id} if options.user_id else None,
        "service_tier": options.service_tier,
        **thinking.fields,
    }
    if schema is not None:
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
    if quirks.cache_markers and request.cache_retention != "none":
        _mark_for_caching(body, long=request.cache_retention == "long" and quirks.long_cache)

    headers = {"anthropic-version": _VERSION}
    if betas := dict.fromkeys([*thinking.betas, *options.betas]):
        headers["anthropic-beta"] = ",".join(betas)
    path = "/v1/messages"
    if quirks.model_in_path:
        path = f"/publishers/anthropic/models/{quote(body.pop('model'), safe='@')}:streamRawPredict"
        body["anthropic_version"] = _VERTEX_VERSION
    return WireRequest(path, without_none(**body), headers, _OPTIONAL)


def _mark_for_caching(body: dict[str, Any], *, long: bool) -> None:
    for blocks in (body["system"] or body["tools"], *cacheable_ends(body["messages"])):
        if blocks:
            blocks[-1]["cache_control"] = {"type": "ephemeral", "ttl": "1h"} if long else {"type": "ephemeral"}
