"""An MCP server over stdio, for test_mcp.py."""

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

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


if __name__ == "__main__":
    server.run()
