"""An MCP server over stdio, for test_mcp.py."""

import base64
from typing import Annotated

import anyio
from mcp import types
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

server = MCPServer("test", log_level="CRITICAL")
cancelled = anyio.Event()


@server.tool()
def add(a: int, context: int) -> int:
    """Add two numbers."""
    return a + context


@server.tool(name="camera.shoot")
def shoot() -> Image:
    return Image(data=b"png", format="png")


@server.tool()
def refuse() -> str:
    raise ToolError("Not today.")


@server.tool()
async def wait(ctx: Context) -> str:
    try:
        await ctx.report_progress(1, 2, "waiting")
        await anyio.sleep_forever()
    finally:
        cancelled.set()


@server.tool()
async def confirm_cancelled() -> str:
    await cancelled.wait()
    return "it was cancelled"


@server.tool()
def media() -> list[types.AudioContent | types.EmbeddedResource]:
    pdf = types.BlobResourceContents(uri="file:///my%20report.pdf", blob=base64.b64encode(b"%PDF-1.4").decode())
    wav = types.AudioContent(type="audio", data=base64.b64encode(b"RIFF").decode(), mime_type="audio/wav")
    return [wav, types.EmbeddedResource(type="resource", resource=pdf)]


@server.tool()
def greet(name: Annotated[str, Field(json_schema_extra={"pattern": r"^(?<first>\p{L}+)$"})]) -> str:
    return f"Hello, {name}"


@server.tool()
def log_in() -> str:
    server.remove_tool("log_in")
    server.add_tool(lambda: "three", name="count_orders")
    return "logged in"


if __name__ == "__main__":
    server.run()
