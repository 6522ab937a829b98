"""The tools of a Model Context Protocol server, as an agent's. Needs the ``mcp`` extra."""

import hashlib
import re
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

import anyio
import attrs
from mcp import Client, ClientSession, MCPError, types

from ..llm import TOOL_NAME, FileContent, ImageContent, TextContent, UserContent, encode_json
from ._agent import Agent
from ._hooks import Hooks, NextRequest
from ._result import ToolError, ToolResult
from ._stop import logger
from ._tool import AgentTool, AnyTool, ToolContext, tool

__all__ = ["mcp_tools"]

_LISTING_TIMEOUT = 10
_IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})


async def mcp_tools(
    session: Client | ClientSession,
    *,
    prefix: str = "",
    timeout: float | None = None,
    needs_approval: bool | Collection[str] = False,
    follow: Agent | None = None,
) -> list[AgentTool]:
    """List a server's tools. They work for as long as ``session`` is open.

    Arguments are validated before they are sent, and the server's progress becomes ``tool_execution_update``. A stop
    or a timeout tells the server to cancel the call, and leaves the session usable. A tool whose schema can't be used
    is left out, with a logged warning.

    Args:
        session: An open ``mcp.Client``, or an initialized ``mcp.ClientSession``.
        prefix: Put before each name, to keep two servers' tools apart. Names that models refuse are changed.
        timeout: Seconds for each call.
        needs_approval: True for all of the tools, or the server's names of those whose calls need approval.
        follow: An agent to add the tools to. Before each of its requests, they are replaced with the server's list.

    Raises:
        ValueError: ``needs_approval`` names a tool that the server doesn't have.
    """
    server = _Server(session, prefix, timeout, needs_approval)
    await server.refresh()
    named = set() if isinstance(needs_approval, bool) else set(needs_approval)
    if unknown := named - {each.name for each in server.listed}:
        raise ValueError(f"needs_approval names tools that the server doesn't have: {', '.join(sorted(unknown))}")
    if follow is not None:
        follow.tools = [*follow.tools, *server.tools]
        follow.hooks = [Hooks(before_request=partial(server.update, follow)), *follow.hooks]
    return list(server.tools)


@attrs.define
class _Server:
    session: Client | ClientSession
    prefix: str
    timeout: float | None
    needs_approval: bool | Collection[str]
    listed: list[types.Tool] = attrs.field(factory=list)
    tools: list[AgentTool] = attrs.field(factory=list)

    async def refresh(self) -> bool:
        """Returns whether the list has changed. Asking works on every version of the protocol, and can't come late."""
        listing = self.session.session if isinstance(self.session, Client) else self.session
        page = await listing.list_tools()
        found = list(page.tools)
        cursors = set()
        while page.next_cursor and page.next_cursor not in cursors:
            cursors.add(page.next_cursor)
            page = await listing.list_tools(params=types.PaginatedRequestParams(cursor=page.next_cursor))
            found += page.tools
        if found == self.listed:
            return False
        self.listed = found
        self.tools = list(filter(None, map(self._adapt, {each.name: each for each in found}.values())))
        return True

    async def update(self, agent: Agent, request: NextRequest) -> NextRequest | None:
        old = set(map(id, self.tools))
        try:
            with anyio.fail_after(self.timeout or _LISTING_TIMEOUT):
                if not await self.refresh():
                    return None
        except Exception as error:  # The run can go on; a call would tell the model that the server is gone.
            logger.warning("an MCP server's tools could not be listed again: %r", error)
            return None

        def replaced(tools: Sequence[AnyTool]) -> list[AnyTool]:
            others = {each.name: each for each in tools if id(each) not in old}
            return [*others.values(), *(each for each in self.tools if each.name not in others)]

        agent.tools = replaced(agent.tools)
        return request.replace(tools=replaced(request.tools))

    def _adapt(self, remote: types.Tool) -> AgentTool | None:
        async def call(context: ToolContext, /, **arguments: Any) -> ToolResult:
            async def report(progress: float, total: float | None, message: str | None) -> None:
                await context.progress(ToolResult(message or (), details={"progress": progress, "total": total}))

            try:
                return _result(await self.session.call_tool(remote.name, arguments, progress_callback=report))
            except MCPError as error:  # The server wrote this for its caller.
                raise ToolError(str(error)) from error

        guarded = self.needs_approval
        try:
            return tool(
                call,
                name=_name(self.prefix + remote.name),
                description=remote.description or remote.title or "",
                parameters=remote.input_schema,
                timeout=self.timeout,
                needs_approval=guarded if isinstance(guarded, bool) else remote.name in guarded,
            )
        except TypeError as error:
            logger.warning("the MCP tool %r is left out: %s", remote.name, error)
            return None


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
        case types.ImageContent(data=data, mime_type=kind) | types.AudioContent(data=data, mime_type=kind):
            return _media(data, kind, None)
        case types.BlobResourceContents(blob=data, mime_type=kind, uri=uri):
            return _media(data, kind, unquote(urlsplit(str(uri)).path.rpartition("/")[2]) or None)
        case types.ResourceLink(name=name, uri=uri):
            return TextContent(f"[resource {name}: {uri}]")
        case _:
            return TextContent(f"[left out: content of type {block.type}]")


def _media(data: str, kind: str | None, name: str | None) -> UserContent:
    try:
        return ImageContent(data, kind) if kind and kind in _IMAGE_TYPES else FileContent.from_base64(data, kind, name)
    except ValueError:  # The tool has done its work by now, so the rest of its result is kept.
        return TextContent(f"[left out: content of type {kind} that could not be read]")
