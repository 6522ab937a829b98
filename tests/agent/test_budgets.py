"""Usage and budgets."""

import pytest

from anyio_events import Context, Prices, Usage
from anyio_events.agent import Agent, tool
from anyio_events.harness import AgentHarness, Session
from anyio_events.testing import ScriptedModel, ScriptedReply
from tests.agent.support import call, check_run, echo, record, results

pytestmark = pytest.mark.anyio

THOUSAND = Usage(input=900, output=100)


def endless(usage, **fields):
    return ScriptedModel(lambda _: ScriptedReply(call("echo", text="x" * 4000), usage=usage), repeat=True, **fields)


def delegating_to(child):
    @tool
    async def delegate() -> str:
        return (await child.prompt("dig"))[-1].text

    return delegate


@pytest.mark.parametrize("limit", [{"max_total_tokens": 2500}, {"max_cost": 0.0025}])
async def test_a_budget_ends_each_run_before_its_next_request(limit):
    model = endless(THOUSAND, prices=Prices(1, 1))
    agent = Agent(model, tools=[echo], **limit)
    events = record(agent)
    new = await agent.prompt("go")
    check_run(events)
    assert (agent.end_reason, len(model.requests), len(results(new))) == ("budget", 3, 3)
    assert next(iter(limit)) in new[-1].error_message
    await agent.prompt()
    assert (len(model.requests), agent.usage.total_tokens) == (6, 6000)


async def test_an_answer_that_passes_the_budget_is_still_an_answer():
    agent = Agent(ScriptedModel(ScriptedReply("Done.", usage=THOUSAND)), max_total_tokens=10)
    assert ((await agent.prompt("go"))[-1].text, agent.end_reason) == ("Done.", "done")


@pytest.mark.parametrize("limit", [{"max_total_tokens": 8000}, {"max_cost": 0.008}])
async def test_replies_that_the_vendor_did_not_count_are_estimated(limit):
    model = endless(None, prices=Prices(1, 1))
    agent = Agent(model, tools=[echo], **limit)
    await agent.prompt("go")
    assert (agent.end_reason, len(model.requests), agent.usage.total_tokens) == ("budget", 3, 0)


async def test_a_reply_with_no_price_is_not_free():
    agent = Agent(model := endless(THOUSAND), tools=[echo], max_cost=100)
    new = await agent.prompt("go")
    assert (agent.end_reason, len(model.requests), "prices=" in new[-1].error_message) == ("budget", 1, True)


async def test_usage_has_sub_agents_at_any_depth_and_survives_a_resume(tmp_path):
    def model(*replies):
        return ScriptedModel(*[ScriptedReply(each, usage=THOUSAND) for each in replies], prices=Prices(1, 1))

    child = Agent(model(call("delegate"), "found"), tools=[delegating_to(Agent(model("deep")))])
    async with Session.open(tmp_path / "chat.jsonl") as session:
        harness = AgentHarness(
            model(call("delegate"), "ok", "Title", "Gist"), session=session, tools=[delegating_to(child)]
        )
        [result] = results(await harness.prompt("go " * 100))
        assert (child.usage.total_tokens, result.usage.total_tokens, harness.usage.total_tokens) == (3000, 3000, 5000)
        assert Agent(model(), messages=harness.messages).usage == harness.usage
        await harness.compact()
    resumed = AgentHarness(model("Title"), session=await Session.read(session.path))
    assert (resumed.usage.total_tokens, resumed.usage.cost.total) == (6000, pytest.approx(0.006))
    assert (await resumed.complete(Context("Name this chat"))).text == "Title"
    assert resumed.usage.total_tokens == 7000


async def test_a_sub_agent_keeps_to_the_budget_of_its_parent():
    child = Agent(inner := endless(THOUSAND), tools=[echo])
    outer = ScriptedModel(ScriptedReply(call("delegate"), usage=THOUSAND))
    parent = Agent(outer, tools=[delegating_to(child)], max_total_tokens=3000)
    await parent.prompt("go")
    assert (child.end_reason, parent.end_reason, len(inner.requests)) == ("budget", "budget", 2)
