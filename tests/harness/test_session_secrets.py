"""A session holds no address and no secret, however its model was reached and however that failed."""

import pytest

from anyio_events import AssistantMessage, get_model
from anyio_events.agent import ToolResult, tool
from anyio_events.harness import AgentHarness, Session
from anyio_events.testing import ScriptedModel
from tests.runs.support import call
from tests.services import free_port

pytestmark = pytest.mark.anyio


async def test_a_session_holds_no_address_or_secret(path):
    port = free_port()
    model = get_model("openai/gpt-5", base_url=f"http://ada:hunter2@127.0.0.1:{port}/private/v1?code=hunter3")

    @tool
    async def which() -> ToolResult:
        return ToolResult("This one.", details={"model": model})

    async with Session.open(path) as session:
        await AgentHarness(ScriptedModel(call("which"), "Fine."), session=session, tools=[which]).prompt("Which?")
        await session.append_custom("mine", [model])
        harness = AgentHarness(model, session=session, api_key="hunter4", headers={"x-key": "hunter5"}, max_retries=0)
        await harness.prompt("Hello?")
        assert harness.end_reason == "error"
    stored = path.read_text()
    assert stored.count("openai/gpt-5") >= 2
    assert [word for word in ("hunter", "127.0.0.1", f":{port}", "private") if word in stored] == []


@pytest.mark.parametrize(
    ("error", "stored"),
    [
        (
            "the proxy p.corp:3128 did not connect us to [::1]:443",
            "the proxy [address] did not connect us to [address]",
        ),
        (
            "could not connect to a.corp:443: not valid for 'a.corp'",
            "could not connect to [address]: not valid for '[address]'",
        ),
        ("HTTP 302: redirected to https://a.corp/v2; keys", "HTTP 302: redirected to [address]; keys"),
        ("go to https://example.com/billing, 'now'", "go to [address], 'now'"),
        ("connect to llm:443: not valid for 'llm'", "connect to [address]: not valid for '[address]'"),
        ("<pre>Cannot POST /team-a/v1/responses</pre>", "<pre>Cannot POST [address]</pre>"),
        ("no route for gateway.acme.internal.", "no route for [address]."),
        ("upstream 10.0.0.7 (eu.acme.de/v1) or localhost", "upstream [address] ([address]) or [address]"),
        (r'{"url":"http:\/\/llm\/v1","at":"http%3A%2F%2Fllm%2Fv1"}', '{"url":"[address]","at":"[address]"}'),
        ("host=127.0.0.1:8000/v1?x=1, again", "host=[address], again"),
        *[
            (text, text)
            for text in (
                "messages.0.content.1.tool_use.id: gemini-2.5-pro and openai/gpt-5 take no image/png or a.pdf",
                'resets at 12:30, 12:30:59 or 2026-01-01T12:30:00Z: {"code":429}; 1.5 s, 3/4/5',
            )
        ],
    ],
)
async def test_a_stored_error_names_no_server(path, error, stored):
    async with Session.open(path) as session:
        await session.append_message(AssistantMessage(stop_reason="error", error_message=error))
    assert (await Session.read(path)).messages()[0].error_message == stored
