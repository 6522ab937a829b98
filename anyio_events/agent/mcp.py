"""The tools of a Model Context Protocol server, as an agent's. Needs the ``mcp`` extra."""

from __future__ import annotations

import hashlib
import re
from typing import Any

from mcp import Client, ClientSession, types

from ..llm import TOOL_NAME, ImageContent, TextContent, UserContent, encode_json
from ._result import ToolResult
from ._tool import AgentTool, ToolContext, tool

__all__ = ["mcp_tools"]

_IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})


async def mcp_tools(
    session: Client | ClientSession, *, prefix: str = "", timeout: float | None = None
) -> list[AgentTool]:
    """List a server's tools. They work for as long as ``session`` is open.

    Arguments are validated before they are sent, and the server's progress becomes ``tool_execution_update``. A stop
    or a timeout tells the server to cancel the call, and leaves the session usable.

    Args:
        session: An open ``mcp.Client``, or an initialized ``mcp.ClientSession``.
        prefix: Put before each name, to keep two servers' tools apart. Names that models refuse are changed.
        timeout: Seconds for each call.
    """
    listing = session.session if isinstance(session, Client) else session
    page = await listing.list_tools()
    found = list(page.tools)
    cursors = set()
    while page.next_cursor and page.next_cursor not in cursors:
        cursors.add(page.next_cursor)
        page = await listing.list_tools(params=types.PaginatedRequestParams(cursor=page.next_cursor))
        found += page.tools
    return [_adapt(session, remote, prefix, timeout) for remote in {each.name: each for each in found}.values()]


def _adapt(session: Client | ClientSession, remote: types.Tool, prefix: str, timeout: float | None) -> AgentTool:
    async def call(context: ToolContext, /, **arguments: Any) -> ToolResult:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            await context.progress(ToolResult(message or (), details={"progress": progress, "total": total}))

        return _result(await session.call_tool(remote.name, arguments, progress_callback=report))

    name, description = _name(prefix + remote.name), remote.description or remote.title or ""
    try:
        return tool(call, name=name, description=description, parameters=remote.input_schema, timeout=timeout)
    except TypeError as error:
        raise TypeError(f"the server's tool {remote.name!r} can't be used: {error}") from None


def _name(name: str) -> str:
    if TOOL_NAME.fullmatch(name):
        return name
    # The hash keeps "a.b" apart from "a/b" and "a_b".
    return f"{re.sub(r'[^a-zA-Z0-9_-]', '_', name[:57])}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _result(result: types.CallToolResult) -> ToolResult:
    content = [_block(block) for block in result.content]
    if not content and result.structured_content is not None:
        content = [TextContent(encode_json(result.structured_content).decode())]
    return ToolResult(content, details=result.structured_content, is_error=result.is_error)


def _block(block: Any) -> UserContent:
    match block.resource if isinstance(block, types.EmbeddedResource) else block:
        case types.TextContent(text=text) | types.TextResourceContents(text=text):
            return TextContent(text)
        case types.ImageContent(data=data, mime_type=kind) | types.BlobResourceContents(blob=data, mime_type=kind) if (
            kind in _IMAGE_TYPES
        ):
            return ImageContent(data, kind)
        case types.ResourceLink(name=name, uri=uri):
            return TextContent(f"[resource {name}: {uri}]")
        case other:
            return TextContent(f"[left out: content of type {getattr(other, 'mime_type', None) or block.type}]")
