"""The parts of a request that both of OpenAI's APIs spell alike."""

import re
from collections.abc import Iterable
from typing import Any

import attrs

from anyio_events import FileContent, ImageContent, TextContent, Tool
from anyio_events.provider import Request, encode_json

from ..dialects import Dialect, fit_tool
from ..fields import ask_for_call, forces_a_call, names_a_tool, without_none
from ..search import chooses_search
from .quirks import CommonQuirks

_TOOLS = Dialect(any_pattern=False)
_INLINED_TOOLS = Dialect(any_pattern=False, inline_references=True)

#: The documents that OpenAI reads. It tells their kind by the ending of the name.
DOCUMENTS: dict[str, str] = {
    "application/pdf": ".pdf",
    "application/rtf": ".rtf",
    "application/msword": ".doc",
    "application/vnd.ms-excel": ".xls",
    "application/vnd.ms-powerpoint": ".ppt",
    "application/vnd.oasis.opendocument.text": ".odt",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation": ".pptx",
}
MAX_DOCUMENT_BYTES = 50 * 1024 * 1024


def file_name(document: FileContent) -> str:
    name, ending = document.name or "document", DOCUMENTS.get(document.mime_type, "")
    return name if name.lower().endswith(ending) else name + ending


def data_url(image: ImageContent) -> str:
    return f"data:{image.mime_type};base64,{image.data}"


def text_of(content: Iterable[object]) -> str:
    return "\n\n".join([block.text for block in content if isinstance(block, TextContent)])


def is_all_text(content: Iterable[object]) -> bool:
    return all(isinstance(block, TextContent) for block in content)


def function(tool: Tool, quirks: CommonQuirks) -> dict[str, Any]:
    parameters = fit_tool(tool.parameters, _INLINED_TOOLS if quirks.inline_references else _TOOLS)
    return without_none(name=tool.name, description=tool.description or None, parameters=parameters)


def offered_tools(request: Request, quirks: CommonQuirks) -> Request:
    """``request``, without the tools that must be left out to honour a choice that the field can't carry."""
    choice = request.tool_choice
    if choice == "none" and not quirks.tool_choice:
        tools = []
    elif _cannot_name(request, quirks):
        tools = [tool for tool in request.context.tools if tool.name == choice]
    else:
        return request
    return attrs.evolve(request, context=attrs.evolve(request.context, tools=tools))


def tool_choice(request: Request, quirks: CommonQuirks) -> str | None:
    """The caller's choice, as far as the field can carry it: ``auto``, ``none``, ``required`` or a tool's name."""
    choice = request.tool_choice
    if not quirks.tool_choice or (forces_a_call(choice) and not quirks.forced_tool_choice):
        return None
    return "required" if _cannot_name(request, quirks) else choice


def _cannot_name(request: Request, quirks: CommonQuirks) -> bool:
    """Whether the caller chose a tool that the field can't name. It is then sent alone, and required."""
    return names_a_tool(request.tool_choice) and (not quirks.named_tool_choice or chooses_search(request))


def call_in_words(request: Request, quirks: CommonQuirks) -> str | None:
    """The words that ask for a forced call, where the field can't."""
    unsent = forces_a_call(request.tool_choice) and request.context.tools and not tool_choice(request, quirks)
    return ask_for_call(request.tool_choice) if unsent else None


def effort(level: str | None, quirks: CommonQuirks) -> str | None:
    """The vendor's word for a level of reasoning, if it takes one."""
    if level is None or not quirks.reasoning_effort:
        return None
    return quirks.efforts.get(level, "none" if level == "off" else level)


def sampling(request: Request, quirks: CommonQuirks, sent_effort: str | None) -> dict[str, float]:
    """``temperature`` and ``top_p``, as far as the model takes them."""
    if not quirks.temperature or not (quirks.temperature_with_reasoning or sent_effort == "none"):
        return {}
    takes_top_p = quirks.top_p and (quirks.top_p_with_temperature or request.temperature is None)
    return without_none(temperature=request.temperature, top_p=request.top_p if takes_top_p else None)


def cache_fields(request: Request, quirks: CommonQuirks, *, longest_ttl: str) -> dict[str, Any]:
    """The prompt is cached unasked. These fields say where, for how long, or that it shouldn't be."""
    fields = without_none(prompt_cache_key=_session(request) if quirks.prompt_cache_key else None)
    match request.cache_retention, quirks.long_cache_form:
        case "long", "retention":
            fields["prompt_cache_retention"] = "24h"
        case "long", "ttl":
            fields["prompt_cache_options"] = {"ttl": longest_ttl}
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
    if re.fullmatch(r"[!-~]{1,64}", session):
        return session
    import hashlib  # It is slow to import, and seldom needed.

    return hashlib.sha256(encode_json(session)).hexdigest()
