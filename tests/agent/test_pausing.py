"""Runs that wait for a decision, in a list, in JSON and in a session."""

import dataclasses
import shutil
from pathlib import Path

import anyio
import pydantic
import pytest

from anyio_events import AssistantMessage, Message, ToolCall, ToolResultMessage, Usage, from_json, to_json
from anyio_events.agent import Agent, Answer, Approve, Deny, Hooks, ToolResult, external_tool, tool
from anyio_events.harness import AgentHarness, BeforeAgentStartEvent, Session, StartChange, awaiting_in
from anyio_events.testing import ScriptedModel, ScriptedReply
from tests.agent.support import call, check_run, echo, on, record, results, texts
from tests.harness.support import full_disk

pytestmark = pytest.mark.anyio


@dataclasses.dataclass
class Place:
    precise: bool


locate = external_tool("locate", "Ask the browser where it is.", Place)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    @tool(needs_approval=True)
    async def refund(order: str = "7") -> str:
        ran.append(order)
        return f"refunded {order}"

    @tool(sequential=True)
    async def notify() -> str:
        ran.append("notify")
        return "sent"

    return [refund, notify, echo, locate]


@pytest.fixture(params=["same agent", "json", "session"])
def later(request, tools):
    """Gives the agent that goes on with the conversation: the same one, or one that has only what was stored."""
    session, agents = Session(), []

    def next_agent(model, **options):
        if request.param == "session":
            agents.append(AgentHarness(model, session=session, tools=tools, **options))
        elif request.param == "json" or not agents:
            saved = from_json(to_json(agents[-1].messages), list[Message]) if agents else []
            agents.append(Agent(model, messages=saved, tools=tools, **options))
        return agents[-1]

    return next_agent


async def test_a_run_pauses_after_its_other_calls_and_an_approval_resumes_it(later, ran):
    refund = call("refund")
    model = ScriptedModel([refund, call("echo", text="other")], "Refunded.")
    agent = later(model)
    assert texts(await agent.prompt("go")) == ["go", "", "other"]
    assert (agent.end_reason, agent.awaiting, ran) == ("paused", [refund], [])

    agent = later(model)
    assert agent.awaiting == [refund]
    assert texts(await agent.prompt([Approve(refund.id)])) == ["refunded 7", "Refunded."]
    assert (agent.end_reason, agent.awaiting, ran) == ("done", [], ["7"])
    assert texts(model.requests[1].turns()[-1].results) == ["refunded 7", "other"]


async def test_the_events_of_a_pause_and_of_its_end(tools):
    refund = call("refund", order="9")
    agent = Agent(ScriptedModel(refund, "ok"), tools=tools)
    async with agent.stream("go") as events:
        check_run(first := [event async for event in events])
    asked, _, end = first[-3:]
    assert (asked.tool_call_id, asked.args, asked.needs, end.awaiting) == (
        refund.id,
        {"order": "9"},
        "approval",
        [refund],
    )
    async with agent.stream(Deny(refund.id, "Too old")) as events:
        check_run(second := [event async for event in events])
    assert [event.type for event in second[:4]] == [
        "agent_start",
        "turn_start",
        "tool_execution_start",
        "tool_execution_end",
    ]
    assert second[3].denied and "Too old" in second[3].result.text


async def test_an_approved_call_runs_as_any_other():
    @tool(needs_approval=True, timeout=0.01)
    async def slow(text: str) -> None:
        await anyio.sleep_forever()

    seen = []
    hooks = Hooks(before_tool=lambda call: {"text": "changed"}, after_tool=lambda call, _: seen.append(call.arguments))
    agent = Agent(ScriptedModel(call("slow", text="a"), "ok"), tools=[slow], hooks=hooks)
    await agent.prompt("go")
    assert not seen
    result, _ = await agent.prompt(Approve(agent.awaiting[0].id))
    assert ("timed out" in result.text, seen) == (True, [{"text": "changed"}])


async def test_a_decision_that_does_not_fit_raises_and_changes_nothing(later, ran):
    refund, where, other = call("refund"), call("locate", precise=True), call("echo")
    model = ScriptedModel([refund, where, other])
    await later(model).prompt("go")
    agent = later(model)
    before = list(agent.messages)
    for wrong in Approve("nobody"), Deny(other.id), Approve(refund.id), Approve(where.id), Answer(refund.id, "done"):
        with pytest.raises(ValueError, match="await"):
            await agent.prompt([wrong, Approve(refund.id), "and more"])
    assert (agent.messages, agent.awaiting, ran, agent.busy) == (before, [refund, where], [], False)


async def test_decisions_may_come_one_at_a_time(later, ran):
    one, two = call("refund", order="1"), call("refund", order="2")
    model = ScriptedModel([one, two], "ok")
    await later(model).prompt("go")
    assert await later(model).prompt() == []
    agent = later(model)
    assert texts(await agent.prompt(Approve(two.id))) == ["refunded 2"]
    assert (agent.end_reason, later(model).awaiting) == ("paused", [one])
    with pytest.raises(ValueError, match="not awaiting"):
        await later(model).prompt(Approve(two.id))
    assert texts(await later(model).prompt(Approve(one.id))) == ["refunded 1", "ok"]
    assert ran == ["2", "1"]


async def test_a_new_prompt_denies_what_awaits_but_a_queued_message_waits(later, ran):
    model = ScriptedModel([call("refund"), call("notify")], "ok", "ok")
    agent = later(model)
    agent.follow_up("later")
    await agent.prompt("go")
    assert texts(agent.clear_queues().follow_up) == ["later"]
    *denied, prompt, _ = await later(model).prompt("never mind")
    assert ([each.details for each in denied], prompt.text, ran) == ([{"denied": True}] * 2, "never mind", [])


@pytest.mark.parametrize("as_message", [False, True])
async def test_a_tool_is_answered_from_outside(later, as_message):
    where, invalid = call("locate", precise=True), call("locate", precise="very")
    model = ScriptedModel([where, invalid], "You are in Oslo.")
    agent = later(model)
    assert "invalid" in (await agent.prompt("go"))[-1].text
    assert later(model).awaiting == [where]
    answer = (
        ToolResultMessage(where.id, "locate", '{"city":"Oslo"}') if as_message else Answer(where.id, {"city": "Oslo"})
    )
    assert texts(await later(model).prompt([answer])) == ['{"city":"Oslo"}', "You are in Oslo."]


async def test_an_answer_from_outside_passes_after_tool(tools):
    hooks = Hooks(after_tool=lambda call, result: ToolResult("***"))
    agent = Agent(ScriptedModel(where := call("locate", precise=True), "ok"), tools=tools, hooks=hooks)
    await agent.prompt("go")
    assert texts(await agent.prompt(Answer(where.id, "secret"))) == ["***", "ok"]


async def test_a_sequential_call_does_not_overtake_one_that_awaits(later, ran):
    refund = call("refund")
    model = ScriptedModel([refund, call("echo", text="free"), call("notify"), call("echo", text="last")], "ok")
    assert texts(results(await later(model).prompt("go"))) == ["free"]
    assert later(model).awaiting == [refund]
    assert texts(await later(model).prompt(Approve(refund.id))) == ["refunded 7", "sent", "last", "ok"]
    assert ran == ["7", "notify"]


async def test_one_approval_is_for_one_of_two_calls_with_the_same_id(tools, ran):
    calls = [ToolCall("same", "refund", {"order": order}) for order in "12"]
    agent = Agent(ScriptedModel("ok"), tools=tools, messages=["go", AssistantMessage(calls)])
    await agent.prompt(Approve("same"))
    assert (ran, agent.awaiting) == (["1"], calls[1:])


async def is_large(amount):
    return amount > 100


@pytest.mark.parametrize(
    "rule",
    [
        lambda amount: amount > 100,
        lambda arguments: arguments["amount"] > 100,
        lambda **it: it["amount"] > 100,
        is_large,
    ],
)
async def test_a_function_of_the_arguments_decides(rule):
    @tool(needs_approval=rule)
    async def pay(to: str, amount: int = 500) -> str:
        return "paid"

    large = [call("pay", to="a", amount="101"), call("pay", to="b")]
    agent = Agent(ScriptedModel([call("pay", to="c", amount=5), *large]), tools=[pay])
    assert texts(results(await agent.prompt("go"))) == ["paid"]
    assert agent.awaiting == Agent(agent.model, tools=[pay], messages=agent.messages).awaiting == large


async def test_a_faulty_rule_lets_no_call_through():
    with pytest.raises(TypeError, match="'txet', which is not a parameter"):
        tool(echo.function, needs_approval=lambda txet: txet == "x")
    agent = Agent(ScriptedModel(call("echo", text="ran")), tools=[tool(echo.function, needs_approval=lambda: 1 / 0)])
    with pytest.raises(ZeroDivisionError):
        await agent.prompt("go")
    assert "not started" in agent.messages[-1].text


@pytest.mark.parametrize(("at", "still_awaits"), [("tool_execution_start", False), ("tool_awaiting", True)])
async def test_a_stop_closes_a_call_unless_someone_was_asked_about_it(tools, at, still_awaits):
    agent = Agent(ScriptedModel([call("refund"), call("echo")]), tools=tools)
    on(agent, at, agent.abort)
    events = record(agent)
    await agent.prompt("go")
    check_run(events)
    assert (agent.end_reason, bool(agent.awaiting)) == ("aborted", still_awaits)


async def test_a_budget_and_a_forced_call_carry_over_a_pause(later):
    refund, usage = call("refund"), Usage(input=60)
    model = ScriptedModel(ScriptedReply(refund, usage=usage), ScriptedReply(call("echo"), usage=usage))
    options = {"max_total_tokens": 100, "tool_choice": "refund"}
    await later(model, **options).prompt("go")
    agent = later(model, **options)
    await agent.prompt(Approve(refund.id))
    assert (agent.end_reason, agent.usage.input) == ("budget", 120)
    assert [request.tool_choice for request in model.requests] == ["refund", None]


async def test_a_call_that_ends_the_run_still_does_after_a_pause(tools):
    submit, session = tool(lambda: ToolResult("taken", ends_run=True), name="submit"), Session()
    model = ScriptedModel([refund := call("refund"), call("submit")])
    await AgentHarness(model, session=session, tools=[*tools, submit]).prompt("go")
    harness = AgentHarness(model, session=session, tools=[*tools, submit])
    assert (texts(await harness.prompt(Approve(refund.id))), harness.end_reason) == (["refunded 7"], "done")


@pytest.mark.parametrize("prompt", [None, "And?"])
async def test_calls_that_the_first_release_left_unanswered_are_interrupted_and_never_run(tools, ran, prompt, tmp_path):
    """Commit cd2b219 wrote the file, and was killed during ``refund``, before ``notify``."""
    async with Session.open(shutil.copy(Path(__file__).with_name("killed-in-a-call.jsonl"), tmp_path)) as session:
        harness = AgentHarness(ScriptedModel("ok"), session=session, tools=tools)
        assert harness.awaiting == awaiting_in(session) == []
        new = await harness.prompt(prompt)
    assert texts(results(new)) == ["The call was interrupted, and may have had effects."] * 2
    assert (new[-1].text, ran) == ("ok", [])


async def test_in_a_saved_list_only_calls_that_need_a_decision_await(tools, ran):
    refund = call("refund")
    agent = Agent(ScriptedModel(), tools=tools, messages=["go", AssistantMessage([call("notify"), refund])])
    [result] = await agent.prompt()
    assert ("interrupted" in result.text, agent.awaiting, agent.end_reason, ran) == (True, [refund], "paused", [])


async def test_no_branch_of_a_session_can_approve_a_call_again(tools, ran):
    harness = AgentHarness(ScriptedModel(refund := call("refund"), "ok"), tools=tools)
    rival = AgentHarness(harness.model, session=harness.session, tools=tools)
    await harness.prompt("go")
    paused_at, late = harness.session.leaf_id, rival.stream(Approve(refund.id))
    assert [event.tool_call_id for event in awaiting_in(harness.session)] == [refund.id]
    await harness.prompt(Approve(refund.id))
    await harness.move_to(paused_at)
    assert harness.awaiting == rival.awaiting == []
    with pytest.raises(ValueError, match="not awaiting"):
        async with late:
            await late.result()
    assert ran == ["7"]


async def test_a_call_does_not_run_if_its_approval_cannot_be_stored(tools, ran, tmp_path, monkeypatch):
    async with Session.open(tmp_path / "chat.jsonl") as session:
        harness = AgentHarness(ScriptedModel(refund := call("refund")), session=session, tools=tools)
        await harness.prompt("go")
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr("os.fsync", full_disk)
            await harness.prompt(Approve(refund.id))
    assert (ran, harness.awaiting) == ([], [refund])


async def test_messages_that_come_with_every_run_deny_nothing(tools, ran):
    one, two = call("refund", order="1"), call("refund", order="2")
    harness = AgentHarness(ScriptedModel([one, two], "ok"), tools=tools)
    harness.on(BeforeAgentStartEvent, lambda _: StartChange(messages="It is Monday."))
    await harness.prompt("go")
    harness.next_turn("By the way")
    assert texts(await harness.prompt(Approve(one.id))) == ["refunded 1"]
    assert texts(await harness.prompt(Approve(two.id))) == ["refunded 2", "By the way", "It is Monday.", "ok"]


async def test_a_run_goes_on_from_a_failed_reply_whose_calls_have_no_results(tools, ran):
    agent = Agent(
        ScriptedModel("ok"), tools=tools, messages=["go", AssistantMessage([call("refund")], stop_reason="error")]
    )
    assert agent.awaiting == []
    result, reply = await agent.prompt()
    assert ("not started" in result.text, reply.text, agent.end_reason, ran) == (True, "ok", "done", [])


async def test_two_harnesses_on_one_session_cannot_both_take_an_approval(tools, ran):
    first = AgentHarness(ScriptedModel(refund := call("refund"), "ok"), tools=tools)
    await first.prompt("go")
    second = AgentHarness(first.model, session=first.session, tools=tools)
    at_once, afterwards = second.stream(Approve(refund.id)), second.stream(Approve(refund.id))
    async with first.stream(Approve(refund.id)) as events:
        with pytest.raises(RuntimeError, match="another agent is busy"):
            await at_once.__aenter__()
        await events.result()
    with pytest.raises(ValueError, match="not awaiting"):
        async with afterwards:
            await afterwards.result()
    assert (ran, texts(second.messages)) == (["7"], ["go", "", "refunded 7", "ok"])


@pytest.mark.parametrize(("asked", "changed", "ran"), [(5, 5000, []), (5, 50, [50]), (500, 400, [400])])
async def test_a_hook_cannot_change_a_call_into_one_that_skips_its_approval(asked, changed, ran):
    paid = []
    pay = tool(lambda amount: paid.append(amount), name="pay", needs_approval=lambda amount: amount > 100)
    hooks = Hooks(before_tool=lambda _: {"amount": changed})
    agent = Agent(ScriptedModel(call("pay", amount=asked), "ok"), tools=[pay], hooks=hooks)
    await agent.prompt("go")
    if asked > 100:
        await agent.prompt([Approve(agent.awaiting[0].id)])
    assert (paid, results(agent.messages)[0].is_error, agent.end_reason) == (ran, not ran, "done")


async def test_a_call_that_nobody_was_asked_about_does_not_run_when_it_turns_valid(tmp_path):
    path = tmp_path / "new"

    @tool(needs_approval=True)
    def delete(path: pydantic.FilePath):
        path.unlink()

    create = tool(lambda: path.touch(), name="create", sequential=True)
    model = ScriptedModel([call("create"), call("delete", path=str(path))], "ok")
    new = await Agent(model, tools=[create, delete]).prompt("go")
    assert path.exists() and "arguments are invalid" in results(new)[1].text


async def test_a_saved_call_awaits_if_the_function_that_decides_raises():
    pay = tool(lambda amount: "paid", name="pay", needs_approval=lambda amount: 1 / amount)
    asked = call("pay", amount=0)
    agent = Agent(ScriptedModel("ok"), tools=[pay], messages=["go", AssistantMessage([asked], stop_reason="toolUse")])
    assert agent.awaiting == [asked]
    assert (await agent.prompt("Never mind"))[-1].text == "ok"


@pytest.mark.parametrize("kind", [Agent, AgentHarness])
async def test_a_stream_whose_decision_was_taken_meanwhile_changes_nothing(kind):
    agent = kind(ScriptedModel(call("pay"), "ok"), tools=[tool(lambda: "paid", name="pay", needs_approval=True)])
    await agent.prompt("go")
    decisions = [Approve(agent.awaiting[0].id)]
    late = agent.stream(decisions)
    await agent.prompt(decisions)
    events = record(agent)
    with pytest.raises(ValueError, match="not awaiting"):
        async with late:
            pass
    assert (events, agent.end_reason, agent.busy) == ([], "done", False)


def test_a_decision_that_is_given_the_call_asks_for_its_id():
    with pytest.raises(TypeError, match=r"call\.id"):
        Approve(ToolCall("1", "refund", {}))
