"""For the same replies, we emit the same events as pi-agent-core does on Node."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from anyio_events import ToolCall
from anyio_events.agent import Agent, ToolContext, ToolResult, tool
from anyio_events.testing import ScriptedModel, ScriptedReply
from tests.agent.support import on, record

pytestmark = pytest.mark.anyio

TEXT = {"text": "Hello"}
SCENARIOS = {
    "text": {"replies": [TEXT]},
    "one tool": {"replies": [{"text": "Looking", "calls": ["quick"]}, TEXT]},
    "parallel tools": {"replies": [{"calls": ["quick"] * 3}, TEXT]},
    "sequential tools": {"replies": [{"calls": ["alone"] * 2}, TEXT]},
    "failing tool": {"replies": [{"calls": ["failing"]}, TEXT]},
    "unknown tool": {"replies": [{"calls": ["missing", "quick"]}, TEXT]},
    "progress": {"replies": [{"calls": ["reporting"]}, TEXT]},
    "a tool ends the run": {"replies": [{"calls": ["final"]}]},
    "token limit": {"replies": [{"calls": ["quick"] * 2, "stop": "length"}, TEXT]},
    "steering": {"replies": [{"calls": ["quick"]}, TEXT, TEXT], "queue": ["steer", "steer"]},
    "follow-up": {"replies": [{"calls": ["quick"]}, TEXT, TEXT], "queue": ["followUp"]},
    "error": {"replies": [{"calls": ["quick"]}, {"text": "Hel", "stop": "error"}], "queue": ["followUp"]},
}


@pytest.fixture(scope="module")
def pi_events():
    folder = os.environ.get("ANYIO_EVENTS_PI_DIR")
    if not folder or not shutil.which("node"):
        pytest.skip("needs node, and pi-agent-core in the folder named by ANYIO_EVENTS_PI_DIR")
    command = ["node", Path(__file__).with_name("pi_agent.mjs"), Path(folder).resolve()]
    return json.loads(subprocess.check_output(command, input=json.dumps(SCENARIOS), text=True))


async def reporting(context: ToolContext):
    await context.progress("half")


TOOLS = [
    tool(lambda: "ok", name="quick"),
    tool(lambda: "ok", name="alone", sequential=True),
    tool(lambda: 1 / 0, name="failing"),
    tool(lambda: ToolResult("ok", ends_run=True), name="final"),
    tool(reporting),
]


def scripted(turn, text=None, calls=(), stop="stop"):
    content = [text] * bool(text) + [ToolCall(f"c{turn}_{index}", name, {}) for index, name in enumerate(calls)]
    return ScriptedReply(content, **({"failure": "server"} if stop == "error" else {"stop_reason": stop}))


def describe(event):
    if event.type == "message_update":
        detail = event.assistant_message_event.type
    else:
        detail = event.message.role if hasattr(event, "message") else getattr(event, "is_error", "")
    return f"{event.type} {detail}".strip().lower()


@pytest.mark.parametrize("name", SCENARIOS)
async def test_the_same_events(name, pi_events):
    scenario = SCENARIOS[name]
    agent = Agent(ScriptedModel(*(scripted(n, **reply) for n, reply in enumerate(scenario["replies"]))), tools=TOOLS)
    methods = {"steer": agent.steer, "followUp": agent.follow_up}
    on(agent, "message_update", lambda: [methods[method]("more") for method in scenario.get("queue", ())])
    events = record(agent)
    await agent.prompt("go")
    assert [describe(event) for event in events] == pi_events[name]
