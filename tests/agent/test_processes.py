"""Real processes: one pauses and another approves, one is killed, and one gets Ctrl-C from a terminal."""

import os
import select
import subprocess
import sys

import pytest

both_backends = pytest.mark.parametrize("backend", ["asyncio", "trio"])

WORKER = """
import sys, anyio
from anyio_events import ToolCall
from anyio_events.agent import Approve, tool
from anyio_events.harness import AgentHarness, Session
from anyio_events.testing import ScriptedModel

path, backend, job = sys.argv[1:]

@tool(needs_approval=True)
async def refund(order: str) -> str:
    print("refunding", flush=True)
    await anyio.sleep(1000 if job == "hang" else 0)
    return "refunded"

def reply(request):
    last = request.context.messages[-1]
    return ToolCall("c", "refund", {"order": "7"}) if last.role == "user" else last.text

async def main():
    async with Session.open(path) as session:
        harness = AgentHarness(ScriptedModel(reply), session=session, tools=[refund])
        new = await harness.prompt("Refund it" if job == "ask" else [Approve(call.id) for call in harness.awaiting])
        print(harness.end_reason, new[-1].text)

anyio.run(main, backend=backend)
"""

INTERRUPTED = """
import fcntl, select, sys, termios, anyio
from anyio_events import ToolCall
from anyio_events.agent import Agent, Hooks, tool
from anyio_events.testing import ScriptedModel

fcntl.ioctl(0, termios.TIOCSCTTY, 0)
backend, place = sys.argv[1:]

def ask(here):
    if here == place:
        print("Allow? ", end="", flush=True)
        # As input() does, but Python misses a signal that comes just before input() blocks.
        while not select.select([0], [], [], 0.05)[0]:
            pass
        input()

@tool(sequential=True)
async def first() -> None:
    ask("tool")

@tool
async def second() -> None:
    print("SECOND RAN")

async def hook(call):
    ask("hook")

model = ScriptedModel([ToolCall("1", "first", {}), ToolCall("2", "second", {})], "Done")
agent = Agent(model, tools=[first, second], hooks=Hooks(before_tool=hook))
agent.subscribe(lambda event: ask("listener") if event.type == "tool_execution_start" else None)
try:
    anyio.run(agent.prompt, "go", backend=backend)
except KeyboardInterrupt:
    unstarted = "not started" in agent.messages[-1].text
    print("RESULT", agent.end_reason, len(model.requests), len(agent.messages), unstarted)
print("BYE")
"""


def worker(*arguments):
    return [sys.executable, "-W", "error", "-c", WORKER, *arguments]


@both_backends
def test_one_process_pauses_and_another_approves(tmp_path, backend):
    path = tmp_path / "chat.jsonl"
    assert subprocess.check_output(worker(path, backend, "ask"), text=True) == "paused \n"
    assert subprocess.check_output(worker(path, backend, "approve"), text=True) == "refunding\ndone refunded\n"


@both_backends
def test_a_call_that_was_killed_never_runs_again(tmp_path, backend):
    path = tmp_path / "chat.jsonl"
    subprocess.check_output(worker(path, backend, "ask"))
    with subprocess.Popen(worker(path, backend, "hang"), stdout=subprocess.PIPE, text=True) as victim:
        try:
            assert victim.stdout.readline() == "refunding\n"
        finally:
            victim.kill()
    printed = subprocess.check_output(worker(path, backend, "approve"), text=True)
    assert printed == "done The call was interrupted, and may have had effects.\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@both_backends
@pytest.mark.parametrize("place", ["hook", "listener", "tool"])
def test_ctrl_c_in_a_terminal_starts_nothing_more(backend, place):
    def read_until(wanted):
        seen = b""
        while wanted not in seen:
            assert select.select([ours], [], [], 30)[0], seen
            seen += os.read(ours, 4096)
        return seen.decode()

    ours, theirs = os.openpty()
    command = [sys.executable, "-W", "error", "-c", INTERRUPTED, backend, place]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True) as process:
        try:
            read_until(b"Allow? ")
            os.write(ours, b"\x03")
            if backend == "asyncio":  # asyncio turns Ctrl-C into a cancellation, and leaves input() waiting.
                read_until(b"^C")
                os.write(ours, b"\n")
            shown = read_until(b"BYE")
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert "RESULT aborted 1 4 True" in shown and "SECOND RAN" not in shown and "Traceback" not in shown
