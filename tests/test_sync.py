"""The API for code that isn't async."""

import contextvars
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import anyio
import pytest

from anyio_events import EventStream, ReplyError, ToolCall, stream, sync
from anyio_events.agent import Agent, tool
from anyio_events.harness import AgentHarness, Session
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply, ServerResponse, check_protocol

API = "anthropic-messages"


def test_a_stream_keeps_the_protocol_and_connections_are_reused():
    with sync.enter(LoopbackServer("one two", "three", "four", "five", "six")) as server:
        model = server.model(API)
        with sync.stream(model, "Count.") as events:
            seen = list(events)
        check_protocol(seen, events.result())
        with sync.stream_simple(model, "More.", reasoning="off") as events:
            assert "".join(events.text_deltas()) == "three"
        assert sync.complete(model, "More.").text == "four"
        agent = Agent(model)
        assert sync.prompt(agent, "More.")[-1].text == "five"
        assert sync.complete_simple(model, "More.").text == "six"
        assert (server.connections, agent.client) == (1, None)


@pytest.mark.parametrize("leave", [ValueError, KeyboardInterrupt])
def test_leaving_the_block_closes_the_request_and_keeps_the_text(leave):
    with sync.enter(LoopbackServer(ServerResponse("one two three", fault="stall", after=3))) as server:
        with pytest.raises(leave), sync.stream(server.model(API), "Count.") as events:
            assert next(events.text_deltas()) == "one"
            raise leave
        sync.call(server.wait_closed)
    assert (events.result().text, events.result().stop_reason) == ("one", "aborted")
    assert [event.type for event in events] == ["error"]


def test_a_plain_with_on_an_async_stream_names_both_ways_out():
    for events in (stream(ScriptedModel("Hi"), "Hi"), Agent(ScriptedModel("Hi")).stream("Hi")):
        with pytest.raises(TypeError, match=r"'async with'.*anyio_events\.sync"), events:
            pass


def test_a_failure_is_raised_after_the_text_and_an_abort_is_not():
    seen = []
    with pytest.raises(ReplyError), sync.stream(ScriptedModel(ScriptedReply("Half", failure="auth")), "Hi") as events:
        for text in events.text_deltas():
            seen.append(text)
    with sync.stream(ScriptedModel(ScriptedReply("Stopped", hang=True)), "Hi") as events:
        for text in events.text_deltas():
            seen.append(text)
            events.abort()
    assert seen == ["Half", "Stopped"]


@pytest.mark.parametrize("then", ["read", "result", "leave"])
def test_a_slow_reader_holds_the_producer_back(then):
    sent = []

    async def count(events):
        for number in range(10_000):
            sent.append(number)
            await events.send(number)
        events.end("all")

    with sync.Stream(EventStream(lambda _: False, str).running(count)) as events:
        sync.call(anyio.wait_all_tasks_blocked)
        assert len(sent) < 4000
        if then == "read":
            assert list(events) == list(range(10_000))
        elif then == "result":
            assert events.result() == "all"
    if then != "read":
        assert list(events) == sent


def test_a_harness_with_a_tool_that_asks_a_model(tmp_path):
    @tool
    def ask_another() -> str:
        """Ask another model."""
        return sync.complete(ScriptedModel("Blue."), "Which colour?").text

    model = ScriptedModel(ToolCall("1", "ask_another", {}), "It is blue.")
    with sync.enter(Session.open(tmp_path / "chat.jsonl")) as session:
        with sync.stream_prompt(AgentHarness(model, session=session, tools=[ask_another]), "Which?") as events:
            assert "agent_end" in [event.type for event in events]
    stored = sync.call(Session.read, tmp_path / "chat.jsonl")
    assert [message.text for message in stored.messages()] == ["Which?", "", "Blue.", "It is blue."]


def test_many_threads_at_once_each_with_its_own_context():
    variable = contextvars.ContextVar("variable")
    model = ScriptedModel(lambda _: variable.get(), repeat=True)

    def ask(name):
        variable.set(name)
        return sync.complete(model, "Who?").text

    names = [str(number) for number in range(50)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, names)) == names


@pytest.mark.anyio
async def test_it_works_where_an_event_loop_is_running_as_in_jupyter():
    assert sync.complete(ScriptedModel("Hello."), "Hi").text == "Hello."


def test_exceptions_come_out_as_themselves_and_the_loop_lives_on(tmp_path):
    async def leave():
        raise SystemExit(3)

    async def nested():
        return sync.complete(ScriptedModel("Hello."), "Hi")

    with pytest.raises(SystemExit):
        sync.call(leave)
    with pytest.raises(RuntimeError, match="await the async API"):
        sync.call(nested)
    with pytest.raises(RuntimeError, match="with"):
        next(sync.stream(ScriptedModel("Hello."), "Hi"))
    with pytest.raises(OSError), sync.enter(Session.open(tmp_path)):
        pytest.fail("a folder is no session")


def test_an_entered_block_sees_the_exception_that_leaves_it():
    seen = []

    @asynccontextmanager
    async def block():
        try:
            yield
        except ValueError as error:
            seen.append(error)
            raise

    with pytest.raises(ValueError) as raised, sync.enter(block()):
        raise ValueError
    assert seen == [raised.value]


def test_ctrl_c_stops_an_agent_and_its_history_keeps_the_text():
    agent = Agent(ScriptedModel(ScriptedReply("So far", hang=True)))

    def press_ctrl_c(event):
        if event.type == "message_update" and event.message.text == "So far":
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    agent.subscribe(press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        sync.prompt(agent, "Go on.")
    assert (agent.busy, agent.end_reason, agent.messages[-1].text) == (False, "aborted", "So far")


FORKING = """
import os, sys, warnings
from anyio_events import get_model, sync
from anyio_events.testing import ScriptedModel, ScriptedReply

warnings.filterwarnings("ignore", "This process .* is multi-threaded")
model = get_model("llamacpp/any", base_url=sys.argv[1])
print(sync.complete(model, "Hi").text, flush=True)
if (child := os.fork()) == 0:
    print(sync.complete(model, "Hi").text, flush=True)
    sys.exit()
os.waitpid(child, 0)
print(sync.complete(model, "Hi").text)
sync.stream(ScriptedModel(ScriptedReply("Never left", hang=True)), "Hi").__enter__()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows can't fork")
def test_a_forked_worker_has_its_own_connection_and_no_thread_keeps_a_process_alive():
    with sync.enter(LoopbackServer("parent", "child", "parent")) as server:
        command = [sys.executable, "-W", "error", "-c", FORKING, server.model("openai-completions").base_url]
        ran = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert (ran.returncode, ran.stderr, ran.stdout.split()) == (0, "", ["parent", "child", "parent"])
        assert server.connections == 2


LEFT_WHERE_THE_LOOP_CANNOT_ANSWER = """
import gc, os, sys, warnings
from anyio_events import Client, LimitedModel, sync
from anyio_events.agent import Agent
from anyio_events.testing import ScriptedModel, ScriptedReply

warnings.filterwarnings("ignore", "This process .* is multi-threaded")
endless = ScriptedReply("So far", hang=True)

def suspended_in(block):
    def generator():
        with block:
            yield
    next(started := generator())
    return started

gc.disable()
cycle = [suspended_in(collected := sync.stream(ScriptedModel(endless), "Hi")), suspended_in(sync.enter(Client()))]
cycle.append(cycle)
del cycle
sync.complete(ScriptedModel(lambda _: str(gc.collect())), "Hi")
print(collected.result().stop_reason, flush=True)

limited = LimitedModel(ScriptedModel(endless, "child"), concurrency=1)
with sync.stream(limited, "Hi") as inherited:
    next(inherited.text_deltas())
    child = os.fork()
if child == 0:
    print(sync.complete(limited, "Hi").text)
    try:
        inherited.result()
    except RuntimeError as error:
        print("forked" in str(error))
    sys.exit()
os.waitpid(child, 0)

at_exit = [
    suspended_in(sync.stream(ScriptedModel(endless), "Hi")),
    suspended_in(sync.stream_prompt(Agent(ScriptedModel(endless)), "Hi")),
    suspended_in(sync.enter(Client())),
]
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows can't fork")
def test_a_block_can_be_left_on_the_loops_thread_in_a_forked_child_and_at_exit():
    command = [sys.executable, "-W", "error", "-c", LEFT_WHERE_THE_LOOP_CANNOT_ANSWER]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stderr, ran.stdout.split()) == (0, "", ["aborted", "child", "True"])


def test_leaving_the_block_wakes_every_thread_that_waits_for_the_stream():
    read = threading.Event()

    def read_all(events):
        for event in events:
            if event.partial.text == "So far":
                read.set()
        return event.type

    with ThreadPoolExecutor(3) as pool:
        with sync.stream(ScriptedModel(ScriptedReply("So far", hang=True)), "Hi") as events:
            results = [pool.submit(events.result) for _ in range(2)]
            last = pool.submit(read_all, events)
            assert read.wait(30)
        assert [last.result(30), *[result.result(30).text for result in results]] == ["error", "So far", "So far"]
