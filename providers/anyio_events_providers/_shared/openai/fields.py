"""The parts of a request that both of OpenAI's APIs spell alike."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from anyio_events import ImageContent, TextContent, Tool
from anyio_events.provider import Request, encode_json

from ..fields import without_none
from ..images import media_type
from .quirks import CommonQuirks


def data_url(image: ImageContent) -> str:
    return f"data:{media_type(image)};base64,{image.data}"


def text_of(content: Iterable[object]) -> str:
    return "\n\n".join([block.text for block in content if isinstance(block, TextContent)])


def has_image(content: Iterable[object]) -> bool:
    return any(isinstance(block, ImageContent) for block in content)


def function(tool: Tool) -> dict[str, Any]:
    # An object without "properties" is refused, and that is how a tool with no arguments is often described.
    parameters: Mapping[str, Any] = {"type": "object", "properties": {}, **tool.parameters}
    return without_none(name=tool.name, description=tool.description or None, parameters=parameters)


def offered_tools(request: Request, quirks: CommonQuirks) -> tuple[Tool, ...]:
    return () if request.tool_choice == "none" and not quirks.tool_choice else request.context.tools


def effort(level: str | None, quirks: CommonQuirks) -> str | None:
    """The vendor's word for a level of reasoning, if it takes one."""
    if level is None or not quirks.reasoning_effort:
        return None
    return quirks.efforts.get(level, "none" if level == "off" else level)


def temperature(request: Request, quirks: CommonQuirks, sent_effort: str | None) -> float | None:
    accepted = quirks.temperature and (quirks.temperature_with_reasoning or sent_effort == "none")
    return request.temperature if accepted else None


def cache_fields(request: Request, quirks: CommonQuirks) -> dict[str, Any]:
    """The prompt is cached unasked. These fields say where, for how long, or that it shouldn't be."""
    fields = without_none(prompt_cache_key=_session(request) if quirks.prompt_cache_key else None)
    match request.cache_retention, quirks.long_cache_form:
        case "long", "retention":
            fields["prompt_cache_retention"] = "24h"
        case "long", "ttl":
            fields["prompt_cache_options"] = {"ttl": "12h"}
        case "none", "ttl":
            fields["prompt_cache_options"] = {"mode": "explicit"}
    return fields


def session_headers(request: Request, quirks: CommonQuirks) -> dict[str, str]:
    session = _session(request)
    return {quirks.session_header.lower(): session} if session and quirks.session_header else {}


def _session(request: Request) -> str | None:
    """The session's id, in a form that fits both a header and the 64 characters of a cache key."""
    session = request.session_id
    if not session or request.cache_retention == "none":
        return None
    return session if re.fullmatch(r"[!-~]{1,64}", session) else hashlib.sha256(encode_json(session)).hexdigest()
