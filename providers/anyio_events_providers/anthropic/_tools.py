"""Tools, as the Messages API declares them."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from anyio_events import ReplyError, Tool, WebSearch
from anyio_events.provider import Request

from .._shared.claude import tool_schema
from .._shared.fields import given
from ._options import AnthropicOptions
from ._quirks import Quirks

API = "anthropic-messages"

#: The ``native=`` of a tool named ``bash``, which gets ``command`` or ``restart``. Claude is trained on it.
BASH: Mapping[str, Mapping[str, Any]] = {API: {"type": "bash_20250124", "name": "bash"}}
#: The ``native=`` of a tool named ``str_replace_based_edit_tool``. It gets ``command`` and ``path``, and by the command
#: also ``view_range``, ``file_text``, ``old_str``, ``new_str``, ``insert_line`` or ``insert_text``.
TEXT_EDITOR: Mapping[str, Mapping[str, Any]] = {
    API: {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"}
}


def declare_tools(request: Request, quirks: Quirks, options: AnthropicOptions) -> list[Any]:
    """The API refuses two tools of one name, so one in ``server_tools`` stands for ours of that name."""
    own_form = [dict(tool) for tool in options.server_tools]
    names = frozenset(str(tool.get("name")) for tool in own_form)
    if request.web_search is not None and request.web_search.name not in names:
        if not quirks.claude_web_search:
            raise ReplyError(f"{request.model.provider} has no web search; leave out WebSearch()", "invalid_request")
        own_form.append(_web_search(request.web_search))
    return [*own_form, *request.declarations(_write_tools, quirks, names)]


def _web_search(search: WebSearch) -> dict[str, Any]:
    # Later versions filter the results with code, which not every model or host can run, and then cite nothing.
    return given(
        type="web_search_20250305",
        name=search.name,
        max_uses=search.max_uses,
        allowed_domains=list(search.allowed_domains),
        blocked_domains=list(search.blocked_domains),
        user_location={"type": "approximate", **place} if (place := _place(search)) else None,
    )


def _place(search: WebSearch) -> dict[str, Any]:
    return given(**attrs.asdict(search.location)) if search.location else {}


def _write_tools(tools: Sequence[Tool], quirks: Quirks, declared: frozenset[str]) -> list[dict[str, Any]]:
    return [_tool(tool, quirks) for tool in tools if tool.name not in declared]


def _tool(tool: Tool, quirks: Quirks) -> dict[str, Any]:
    if (native := tool.native.get(API)) is not None:
        if native.get("name", tool.name) != tool.name:
            text = f"Claude calls this built-in tool {native['name']!r}, so give {tool.name!r} that name"
            raise ReplyError(text, "invalid_request")
        return {**native, "name": tool.name}
    declared: dict[str, Any] = {"name": tool.name, "input_schema": tool_schema(tool, quirks)}
    if tool.description:
        declared["description"] = tool.description
    if quirks.eager_input_streaming:
        declared["eager_input_streaming"] = True
    return declared


def tool_choice(choice: str | None, options: AnthropicOptions) -> dict[str, Any] | None:
    if choice == "none":
        return {"type": "none"}
    if choice is None and options.parallel_tool_calls:
        return None
    kind = {None: "auto", "auto": "auto", "required": "any"}.get(choice)
    chosen: dict[str, Any] = {"type": kind} if kind else {"type": "tool", "name": choice}
    if not options.parallel_tool_calls:
        chosen["disable_parallel_tool_use"] = True
    return chosen
