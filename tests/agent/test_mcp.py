"""Against a real server of the mcp package, over stdio."""

import sys
from contextlib import asynccontextmanager
from pathlib import Path

import mcp
import pytest

from anyio_events import FileContent, ImageContent
from anyio_events.agent import Agent, Approve, ToolResult
from anyio_events.agent.mcp import mcp_tools
from anyio_events.testing import ScriptedModel
from tests.agent.support import call, check_run, echo, on, record, results, texts

pytestmark = pytest.mark.anyio

SERVER = mcp.StdioServerParameters(command=sys.executable, args=[str(Path(__file__).with_name("mcp_server.py"))])


@asynccontextmanager
async def bare_session():
    async with mcp.stdio_client(SERVER) as streams, mcp.ClientSession(*streams) as session:
        await session.initialize()
        yield session


@pytest.mark.parametrize("connect", [bare_session, lambda: mcp.Client(SERVER)], ids=["session", "client"])
async def test_calls_errors_images_progress_and_cancellation(connect):
    async with connect() as session:
        tools = await mcp_tools(session, prefix="s_")
        assert (tools[0].name, tools[0].description) == ("s_add", "Add two numbers.")
        assert tools[1].name.startswith("s_camera_shoot_")
        calls = [call("s_add", a=1, context=2), call("s_add", a="one"), call(tools[1].name), call("s_refuse")]
        agent = Agent(ScriptedModel(calls, call("s_wait"), call("s_confirm_cancelled"), "ok"), tools=tools)
        events = record(agent)
        on(agent, "tool_execution_update", agent.abort)

        added, invalid, image, refused, waited = results(await agent.prompt("go"))
        check_run(events)
        assert (added.text, added.details, added.is_error) == ("3", {"result": 3}, False)
        assert invalid.is_error and "invalid" in invalid.text
        assert image.content == (ImageContent(b"png", "image/png"),)
        assert refused.is_error and "Not today." in refused.text
        assert "interrupted" in waited.text
        updates = [event.partial_result for event in events if event.type == "tool_execution_update"]
        assert updates == [ToolResult("waiting", details={"progress": 1, "total": 2})]

        [confirmed] = results(await agent.prompt())
        assert confirmed.text == "it was cancelled"


async def test_media_foreign_patterns_approval_and_a_list_that_changes():
    model = ScriptedModel([call("media"), call("greet", name="Åse"), call("log_in")], call("count_orders"), "ok")
    agent = Agent(model, tools=[echo])
    async with mcp.Client(SERVER) as session:
        with pytest.raises(ValueError, match="login"):
            await mcp_tools(session, needs_approval=["login"])
        await mcp_tools(session, needs_approval=["log_in"], follow=agent)
        media, greeting = results(await agent.prompt("go"))
        assert texts(results(await agent.prompt(Approve(agent.awaiting[0].id)))) == ["logged in", "three"]
    assert media.content == (FileContent(b"RIFF", "audio/wav"), FileContent(b"%PDF-1.4", name="my report.pdf"))
    assert greeting.text == "Hello, Åse"
    before, after = ({each.name for each in request.context.tools} for request in model.requests[:2])
    assert (before - after, after - before, "echo" in after) == ({"log_in"}, {"count_orders"}, True)
