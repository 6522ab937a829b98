"""The tools of a request: functions, OpenAI's own kinds that the caller runs, and those that the vendor runs."""

from collections.abc import Mapping, Sequence
from typing import Any

from anyio_events import ReplyError, Tool
from anyio_events.provider import Request

from .._shared.fields import names_a_tool, without_none
from .._shared.openai import fields
from .._shared.openai.search import search_tools
from ._options import OpenAIResponsesOptions
from ._quirks import Quirks


def tool_fields(request: Request, quirks: Quirks, options: OpenAIResponsesOptions) -> dict[str, Any]:
    offered = fields.offered_tools(request, quirks)
    search = search_tools(offered, quirks.web_search)
    tools = [*offered.declarations(_declarations, quirks), *search, *options.server_tools]
    if not tools:
        return {}
    choice: Any = fields.tool_choice(request, quirks)
    if names_a_tool(choice):
        kind = next((native(tool, quirks).get("type") for tool in request.tools if tool.name == choice), None)
        choice = {"type": kind} if kind == "apply_patch" else {"type": kind or "function", "name": choice}
    return {
        "tools": tools,
        "tool_choice": choice,
        "parallel_tool_calls": options.parallel_tool_calls,
        "max_tool_calls": offered.web_search.max_uses if offered.web_search and quirks.web_search == "openai" else None,
    }


def native(tool: Tool, quirks: Quirks) -> Mapping[str, Any]:
    """The tool's own declaration for this API, which is empty for a function."""
    return tool.native.get("openai-responses", {}) if quirks.custom_tools else {}


def input_name(tool: Tool) -> str:
    """The parameter that a custom tool's text is given to."""
    names = list(tool.parameters.get("properties") or ["input"])
    if len(names) != 1:
        raise ReplyError(f"the custom tool {tool.name!r} must have one parameter, for its text", "invalid_request")
    return str(names[0])


def _declarations(tools: Sequence[Tool], quirks: Quirks) -> list[Mapping[str, Any]]:
    return [_declaration(tool, quirks) for tool in tools]


def _declaration(tool: Tool, quirks: Quirks) -> Mapping[str, Any]:
    declared = native(tool, quirks)
    if not declared:
        strict = False if quirks.tool_strict_field else None
        return without_none(type="function", **fields.function(tool, quirks), strict=strict)
    if declared.get("type") == "apply_patch":
        return declared
    if declared.get("type") == "custom":
        input_name(tool)
        return without_none(**{"description": tool.description or None, **declared, "name": tool.name})
    text = f"the native type of the tool {tool.name!r} must be 'custom' or 'apply_patch' on openai-responses"
    raise ReplyError(text, "invalid_request")
