import asyncio
import dataclasses
import json
import os
from typing import get_args

import anyio
import pytest

from anyio_events import FallbackModel, LimitedModel, Model, ToolCall, UserMessage, get_model, to_json
from anyio_events.agent import AgentEvent, MessageUpdateEvent, ToolExecutionStartEvent, ToolResult, tool
from anyio_events.harness import (
    AbortEvent,
    AgentHarness,
    BeforeAgentStartEvent,
    BeforeProviderRequestEvent,
    Block,
    ContextEvent,
    HarnessEvent,
    QueueUpdateEvent,
    Resources,
    SavePointEvent,
    Session,
    SessionError,
    Skill,
    StartChange,
    StoredModel,
    ToolCallEvent,
    ToolResultEvent,
)
from anyio_events.provider import HttpModel, Vendor
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply, ServerResponse
from tests.harness.support import full_disk, heard_by, lines_of, sent, texts

pytestmark = pytest.mark.anyio

CALL = ToolCall("c1", "weather", {"city": "Oslo"})


@tool
async def weather(city: str) -> str:
    """Look up the weather."""
    return f"Rain in {city}"


async def test_a_run_in_order(path):
    async with Session.open(path) as session:
        harness = AgentHarness(ScriptedModel(CALL, "Wet."), session=session, tools=[weather])
        heard = heard_by(harness)
        async with harness.stream("Oslo?") as events:
            assert [event async for event in events] == heard
    assert [event.type for event in heard if not event.type.startswith("message_")] == [
        *["before_agent_start", "agent_start", "turn_start", "context", "before_provider_request"],
        *["tool_execution_start", "tool_call", "tool_result", "tool_execution_end", "turn_end", "save_point"],
        *["turn_start", "context", "before_provider_request", "turn_end", "save_point", "agent_end", "settled"],
    ]
    assert (await Session.read(path)).messages() == events.result_nowait() == harness.messages


async def test_all_sixteen_events_reach_subscribers():
    harness = AgentHarness(ScriptedModel(CALL, "Wet. " * 20, "Summary"), tools=[weather])
    heard = heard_by(harness)
    harness.next_turn("By the way")
    await harness.prompt("Oslo?")
    await harness.compact()
    await harness.move_to(None)
    harness.steer("never mind")
    harness.abort()
    await harness.set_model("openai/gpt-5")
    await harness.set_thinking_level("low")
    await harness.set_tools([])
    await harness.set_resources(Resources())
    ours = set(get_args(HarnessEvent)) - set(get_args(AgentEvent))
    assert len(ours) == 16
    assert ours <= set(map(type, heard))
    forms = [json.loads(to_json(event)) for event in heard]
    assert [form["type"] for form in forms] == [event.type for event in heard]
    assert {"toolCallId": "c1", "toolName": "weather", "args": {"city": "Oslo"}, "type": "tool_call"} in forms


async def test_a_save_point_comes_after_the_fsync(path, monkeypatch):
    synced, fsync, checked = [], os.fsync, []
    monkeypatch.setattr(os, "fsync", lambda fd: (fsync(fd), synced.append(lines_of(path) and lines_of(path)[-1]["id"])))
    async with Session.open(path) as session:
        harness = AgentHarness(ScriptedModel(CALL, "Wet."), session=session, tools=[weather])
        harness.on(SavePointEvent, lambda event: checked.append((event.leaf_id == synced[-1], len(session.messages()))))
        await harness.prompt("Oslo?")
    assert checked == [(True, 3), (True, 4)]


@pytest.mark.parametrize("how", ["abort", "cancel", "leave"])
async def test_a_stopped_run_stores_what_arrived(path, how):
    async with Session.open(path) as session:
        harness = AgentHarness(ScriptedModel(ScriptedReply("Half", hang=True)), session=session, grace=0)
        harness.on(AbortEvent, (aborts := []).append)
        with anyio.CancelScope() as scope:
            async with harness.stream("Go") as events:
                async for event in events:
                    if event.type == "message_update" and event.message.text:
                        if how == "leave":
                            break
                        {"abort": harness.abort, "cancel": scope.cancel}[how]()
        stored = await Session.read(path)
    assert (texts(stored), stored.messages()[-1].stop_reason) == (["Go", "Half"], "aborted")
    assert aborts == [AbortEvent()]


async def test_a_stop_at_any_event_leaves_session_and_run_agreeing(path):
    for stop_at in range(40):
        async with Session.open(path.with_name(str(stop_at))) as session:
            harness = AgentHarness(ScriptedModel(CALL, "Wet."), session=session, tools=[weather])
            heard = heard_by(harness)
            harness.subscribe(lambda _, h=harness, heard=heard, n=stop_at: len(heard) == n + 1 and h.abort())
            harness.next_turn("Queued")
            added = await harness.prompt("Oslo?")
        assert (await Session.read(session.path)).messages() == added
        assert heard[-1].type == "settled"
        assert UserMessage("Queued") in [*added, *[e for e in heard if e.type == "queue_update"][-1].next_turn]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_task_cancel_at_any_event_stores_all_that_ended(path):
    async def run(harness):
        await harness.prompt("Oslo?")

    for stop_at in range(30):
        async with Session.open(path.with_name(str(stop_at))) as session:
            harness = AgentHarness(ScriptedModel(CALL, "Wet."), session=session, tools=[weather])
            heard, task = heard_by(harness), asyncio.create_task(run(harness))
            harness.subscribe(lambda _, task=task, heard=heard, n=stop_at: len(heard) > n and task.cancel())
            await asyncio.wait([task])
        assert task.cancelled() and not harness.busy
        assert (await Session.read(session.path)).messages() == [e.message for e in heard if e.type == "message_end"]


async def test_queues():
    model = ScriptedModel(ScriptedReply("Half", hang=True), "Fine")
    harness = AgentHarness(model)
    harness.on(QueueUpdateEvent, (updates := []).append)
    harness.on(AbortEvent, (aborts := []).append)
    async with harness.stream("Go") as events:
        while not isinstance(await events.receive(), MessageUpdateEvent):
            pass
        harness.steer("s"), harness.follow_up("f"), harness.next_turn("n")
        queued = harness.abort()
    s, f, n = ((UserMessage(text),) for text in "sfn")
    assert (queued.steering, queued.follow_up, aborts) == (s, f, [AbortEvent(s, f)])
    await harness.prompt("Again")
    assert sent(model)[-2:] == ["n", "Again"]
    states = [(s, (), ()), (s, f, ()), (s, f, n), ((), (), n), ((), (), ())]
    assert updates == [QueueUpdateEvent(*state) for state in states]


async def test_a_full_disk_stops_the_run_before_its_tools(path, monkeypatch):
    async with Session.open(path) as session:
        harness = AgentHarness(ScriptedModel(CALL, "Wet."), session=session, tools=[weather])
        heard = heard_by(harness)
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            remove = harness.on(MessageUpdateEvent, lambda _: patch.setattr(os, "fsync", full_disk))
            await harness.prompt("Oslo?")
        remove()
        assert not {"save_point", "tool_result"} & {event.type for event in heard}
        await harness.prompt()
    assert texts(await Session.read(path)) == ["Oslo?", "Wet."]


async def test_handlers_change_the_start_the_context_and_the_settings():
    model = ScriptedModel("One", "Two")
    harness = AgentHarness(model, system_prompt="Base", temperature=1)

    async def louder(event):
        return StartChange(system_prompt=event.system_prompt + "!", messages="Extra")

    removers = [
        harness.on(BeforeAgentStartEvent, louder),
        harness.on(BeforeAgentStartEvent, louder),
        harness.on(ContextEvent, lambda event: event.messages[:2]),
        harness.on(BeforeProviderRequestEvent, lambda event: {"temperature": event.settings["temperature"] / 2}),
    ]
    await harness.prompt("Hi")
    for remove in removers:
        remove()
    await harness.prompt("Again")
    assert [(each.context.system_prompt, each.temperature) for each in model.requests] == [("Base!!", 0.5), ("Base", 1)]
    assert (sent(model, 0), sent(model, 1)) == (["Hi", "Extra"], ["Hi", "Extra", "Extra", "One", "Again"])


async def test_a_blocked_call_never_runs_and_a_redacted_result_is_seen_by_nobody(path):
    async with Session.open(path) as session:
        model = ScriptedModel([CALL, ToolCall("c2", "weather", {"city": "Rome"})], "Done")
        harness = AgentHarness(model, session=session, tools=[weather])
        heard = heard_by(harness)
        harness.on(ToolCallEvent, lambda event: Block("Not Oslo") if event.args["city"] == "Oslo" else None)
        harness.on(ToolResultEvent, lambda event: ToolResult(event.result.text.replace("Rain", "***")))
        _, _, blocked, redacted, _ = await harness.prompt("Go")
    assert (blocked.text, blocked.is_error, redacted.text) == ("Not Oslo", True, "*** in Rome")
    assert "Rain" not in repr(heard) + path.read_text()


@pytest.mark.parametrize("answer", [False, True, "no"])
async def test_a_wrong_answer_doesnt_let_a_call_through(answer):
    harness = AgentHarness(ScriptedModel(CALL), tools=[weather])
    harness.on(ToolCallEvent, lambda event: answer)
    with pytest.raises(TypeError, match="tool_call must return a Block or None"):
        await harness.prompt("Go")
    assert harness.messages[-1].is_error


async def test_changes_during_a_run_hold_from_the_next_turn():
    first, second = ScriptedModel(CALL), ScriptedModel("Done", id="second")
    harness = AgentHarness(first, tools=[weather], system_prompt="Base")

    async def change(_):
        await harness.set_model(second)
        await harness.set_thinking_level("high")
        await harness.set_tools([])
        await harness.set_resources(Resources([Skill("pdf", "Forms", "Fill them")]))

    harness.on(ToolExecutionStartEvent, change)
    await harness.prompt("Go")
    [request] = second.requests
    assert (request.reasoning, request.context.tools, sent(second)[-1]) == ("high", (), "Rain in Oslo")
    assert request.context.system_prompt.startswith("Base\n\n") and "<name>pdf</name>" in request.context.system_prompt


async def test_a_model_chosen_during_the_last_reply_is_the_one_that_comes_back(path):
    async with Session.open(path) as session:
        harness = AgentHarness(ScriptedModel("Hi"), session=session, reasoning="low")
        harness.on(MessageUpdateEvent, lambda _: harness.set_model("openai/gpt-5"))
        await harness.prompt("Go")
    async with Session.open(path) as session:
        resumed = AgentHarness(session=session, api_keys={"openai": "k"})
        assert (resumed.model, resumed.thinking_level) == (get_model("openai/gpt-5"), "low")
        named = AgentHarness("groq/other", session=session, reasoning="off", api_key="k")
        assert (named.model.provider, named.thinking_level) == ("groq", "off")
        for secret in {"api_key": "k"}, {"headers": {"authorization": "k"}}:
            with pytest.raises(ValueError, match="may not choose who gets"):
                AgentHarness(session=session, **secret)


async def test_a_gateway_under_a_vendors_name_isnt_resumed_at_the_vendor():
    async with LoopbackServer("Hi") as server:
        model = HttpModel("gpt-5.5", vendor=Vendor("openai", "openai-responses", f"{server.url}/v1", ()))
        harness = AgentHarness(model, api_key="k")
        assert (await harness.prompt("Go"))[-1].text == "Hi"
    with pytest.raises(ValueError, match="address of its own"):
        AgentHarness(session=harness.session)


async def test_a_session_held_at_its_own_address_isnt_sent_to_the_vendor(path):
    async with LoopbackServer("Hi") as server, Session.open(path) as session:
        with pytest.raises(ValueError, match="no model yet"):
            AgentHarness(session=session)
        await AgentHarness(get_model("anthropic/x", base_url=server.url), session=session, api_key="k").prompt("Go")
    session = await Session.read(path)
    assert session.model == StoredModel("anthropic", "x", custom=True)
    with pytest.raises(ValueError, match="address of its own"):
        AgentHarness(session=session)


async def test_no_key_reaches_the_file_an_event_or_another_host(path):
    async with (
        LoopbackServer("One " * 30, "Summary") as one,
        LoopbackServer("Two") as two,
        Session.open(path) as session,
    ):
        model = Model("m", "anthropic-messages", "local", one.url + "?key=SECRET-QUERY")
        harness = AgentHarness(model, session=session, api_key="SECRET-KEY", headers={"x-team": "SECRET-HEADER"})
        heard = heard_by(harness)
        remove = harness.on(BeforeProviderRequestEvent, lambda _: {"headers": {"x-token": "SECRET-HOOK"}})
        await harness.prompt("Go")
        assert await harness.compact()
        remove()
        await harness.set_model(two.model())
        await harness.prompt("Go")
    for request in one.requests:
        assert [request.headers[name][7:] for name in ("x-api-key", "x-team", "x-token")] == ["KEY", "HEADER", "HOOK"]
    shown = [(event.model.base_url, dict(event.settings)) for event in heard if hasattr(event, "settings")]
    assert len(shown) == 3
    assert "SECRET" not in path.read_text() + repr([heard, shown, dict(two.requests[0].headers)])
    assert "127.0.0.1" not in path.read_text()


@dataclasses.dataclass
class Note:
    text: str
    shown: bool

    def to_message(self):
        return UserMessage(f"Note: {self.text}") if self.shown else None


async def test_the_applications_own_messages_mean_the_same_after_a_resume(path):
    model = ScriptedModel("One", "Two")
    for prompt in [Note("a", True), Note("b", False), "Go"], "Again":
        async with Session.open(path) as session:
            await AgentHarness(model, session=session).prompt(prompt)
    assert (sent(model, 0), sent(model, 1)) == (["Note: a", "Go"], ["Note: a", "Go", "One", "Again"])
    assert session.history()[1] == {"role": "Note", "text": "b", "shown": False}
    assert session.entries("message")[0].data["message"]["details"] == {"text": "a", "shown": True}


async def test_a_move_can_bring_a_summary_along():
    model = ScriptedModel("A1", "A2", "Tried Q2.", "A3")
    harness = AgentHarness(model)
    heard = heard_by(harness)
    await harness.prompt("Q1")
    fork = harness.session.leaf_id
    await harness.prompt("Q2")
    old = harness.session.leaf_id
    entry = await harness.move_to(fork, summarize=True)
    assert (heard[-1].old_leaf_id, heard[-1].new_leaf_id, heard[-1].summary) == (old, entry.id, "Tried Q2.")
    assert "Q2" in sent(model)[0] and "Q1" not in sent(model)[0]
    await harness.prompt("Q3")
    q1, a1, summary, q3 = sent(model)
    assert (q1, a1, q3) == ("Q1", "A1", "Q3") and "Tried Q2." in summary


async def test_mistakes_raise_at_once(path):
    harness = AgentHarness(ScriptedModel(ScriptedReply(hang=True)))
    with pytest.raises(TypeError, match="class of an event"):
        harness.on("tool_call", print)
    with pytest.raises(TypeError, match="async with"):
        AgentHarness(harness.model, session=Session.open(path))
    with pytest.raises(TypeError, match="append_message"):
        AgentHarness(harness.model, messages=["Hi"])
    with pytest.raises(AttributeError, match="only grows"):
        harness.messages = []
    with pytest.raises(ValueError, match="level must be"):
        await harness.set_thinking_level("hard")
    async with harness.stream("Go"):
        for busy in harness.compact, lambda: harness.prompt("Too"), lambda: harness.move_to(None):
            with pytest.raises(RuntimeError, match="busy"):
                await busy()


async def test_a_choice_made_as_a_run_ends_comes_back_on_resume(monkeypatch):
    async def slow_to_return(*arguments):
        entry = await append(*arguments)
        if entry.data.get("thinkingLevel") == "high":
            written.set()
            await harness.wait_for_idle()
        return entry

    async def reply(_):
        group.start_soon(harness.set_thinking_level, "high")
        await written.wait()
        return "Done."

    harness = AgentHarness(ScriptedModel(reply), reasoning="low")
    append, written = harness.session._append, anyio.Event()
    monkeypatch.setattr(harness.session, "_append", slow_to_return)
    async with anyio.create_task_group() as group:
        await harness.prompt("Go.")
    assert harness.session.thinking_level == harness.thinking_level == "high"


async def test_a_choice_that_cannot_be_stored_is_not_made(path):
    async with Session.open(path) as session:
        harness = AgentHarness(ScriptedModel(), session=session, reasoning="low")
    with pytest.raises(SessionError):
        await harness.set_thinking_level("high")
    assert harness.thinking_level == "low"


async def test_of_choices_made_at_once_the_one_in_use_is_stored(path):
    async with Session.open(path) as session:
        harness = AgentHarness(ScriptedModel(), session=session)
        for _ in range(5):
            async with anyio.create_task_group() as group:
                group.start_soon(harness.set_thinking_level, "low")
                group.start_soon(harness.set_thinking_level, "high")
            assert session.thinking_level == harness.thinking_level


async def test_a_composed_model_runs_compacts_and_resumes_with_each_key_at_its_own_vendor(path):
    down = ServerResponse.error(503, "down")
    async with LoopbackServer(down, repeat=True) as one, LoopbackServer("word " * 50, repeat=True) as two:
        second = LimitedModel(Model("b", "openai-completions", "b", two.url), concurrency=1)
        model = FallbackModel(Model("a", "openai-completions", "a", one.url), second)
        for _ in range(2):
            async with Session.open(path) as session:
                harness = AgentHarness(model, session=session, api_key="key-a", api_keys={"b": "key-b"}, max_retries=0)
                assert (await harness.prompt("Go"))[-1].provider == "b"
                assert await harness.compact()
    keys = [{request.headers["authorization"] for request in server.requests} for server in (one, two)]
    assert (keys, len(two.requests)) == ([{"Bearer key-a"}, {"Bearer key-b"}], 4)
    with pytest.raises(ValueError, match="name the model"):
        AgentHarness(session=session)
