"""A composed model goes wherever a model does."""

import pytest

from anyio_events import FallbackModel, LimitedModel, Prices, ToolCall, TransformedModel, Usage, get_model
from anyio_events.agent import Agent, tool
from anyio_events.harness import AgentHarness, Session
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply, ServerResponse
from tests.client.test_transforms import Shout

pytestmark = pytest.mark.anyio


@tool
async def now() -> str:
    """Tell the time."""
    return "noon"


async def test_an_agent_falls_back_at_each_turn_and_each_key_goes_to_its_vendor(monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "groq-key")
    replies = [ScriptedReply(content, usage=Usage(1_000_000)) for content in (ToolCall("c1", "now", {}), "Noon.")]
    down = ServerResponse.error(503)
    async with LoopbackServer(down, repeat=True) as failing, LoopbackServer(*replies) as working:
        model = FallbackModel(
            get_model("anthropic/any", base_url=failing.url),
            get_model("groq/any", base_url=failing.url),
            LimitedModel(working.model("openai-responses", provider="openai", prices=Prices(2, 0)), concurrency=1),
        )
        agent = Agent(model, tools=[now], api_key="anthropic-key", api_keys={"openai": "openai-key"}, max_retries=0)
        messages = await agent.prompt("What time is it?")

    assert (messages[-1].text, messages[-1].provider, agent.usage.cost.total) == ("Noon.", "openai", 4)
    keys = [(r.headers.get("x-api-key"), r.headers.get("authorization")) for r in failing.requests + working.requests]
    assert keys == [("anthropic-key", None), (None, "Bearer groq-key")] * 2 + [(None, "Bearer openai-key")] * 2


async def test_a_harness_compacts_for_the_smallest_window_and_resumes(tmp_path):
    def reply(request):
        size = sum(len(message.text) for message in request.context.messages) // 4
        assert size < 4000
        return ScriptedReply("a gist", usage=Usage(size, 2))

    down = ScriptedModel(ScriptedReply(failure="overloaded"), repeat=True, id="large", context_window=100_000)
    small = ScriptedModel(reply, repeat=True, id="small", context_window=4000)
    model = TransformedModel(FallbackModel(down, small), Shout)
    for _ in range(2):
        async with Session.open(tmp_path / "chat.jsonl") as session:
            harness = AgentHarness(model, session=session)
            for _ in range(6):
                assert (await harness.prompt("word " * 400))[-1].text == "A gist"
    stored = (tmp_path / "chat.jsonl").read_text()
    assert ('"compaction"' in stored, "A gist" in stored, "a gist" in stored) == (True, True, False)


async def test_a_session_never_resumes_without_the_wrapper(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    async with LoopbackServer("fine") as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        async with Session.open(tmp_path / "chat.jsonl") as session:
            model = TransformedModel(get_model("anthropic/any", base_url=server.url), Shout)
            await AgentHarness(model, session=session).prompt("Hi")
    async with Session.open(tmp_path / "chat.jsonl") as session:
        with pytest.raises(ValueError, match="name the model"):
            AgentHarness(session=session)


async def test_an_assert_in_a_script_comes_out_of_a_run():
    def check(request):
        assert not request.context.tools

    with pytest.raises(AssertionError):
        await Agent(ScriptedModel(check), tools=[now]).prompt("Hi")
