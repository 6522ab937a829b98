"""Sessions of our first release, and those of pi 1.12, which has sessions only in its coding agent."""

import json
import os
import shutil
from pathlib import Path

import pytest

from anyio_events import (
    AssistantMessage,
    Citation,
    Context,
    FileContent,
    Message,
    SystemMessage,
    TextContent,
    ToolResultMessage,
    UserMessage,
    from_json,
    to_json,
)
from anyio_events.harness import AgentHarness, Session
from anyio_events.testing import ScriptedModel
from tests.harness.pi import MISSING, SESSIONS, run_pi
from tests.harness.support import ORIGIN, fill

pytestmark = pytest.mark.anyio

AGENT_DIR = os.environ.get("ANYIO_EVENTS_PI_AGENT_DIR")
needs_pi_1_12 = pytest.mark.skipif(
    not (AGENT_DIR and shutil.which("node")), reason="needs node, and pi-coding-agent 1.12 in ANYIO_EVENTS_PI_AGENT_DIR"
)

IMPORT = """
const core = "./node_modules/@earendil-works/pi-coding-agent/dist/core/";
const { SessionManager } = await import(core + "session-manager.js");
const { convertToLlm } = await import(core + "messages.js");
"""
OPEN = "const session = SessionManager.open(input.path);"
REPORT = """
const messages = convertToLlm(session.buildSessionContext().messages);
console.log(JSON.stringify({ messages, path: session.getSessionFile(), entries: session.getEntries().length }));
"""
WRITE = """
const session = SessionManager.create("/project", input.root);
const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
const usage = { input: 3, output: 2, cacheRead: 0, cacheWrite: 0, totalTokens: 5, cost };
const say = (role, fields) => session.appendMessage({ role, timestamp: 1700000000000, ...fields });
const reply = (text) => say("assistant", {
  content: [{ type: "text", text }], stopReason: "stop", usage, api: "openai-completions", provider: "groq", model: "m",
});
const read = { name: "read", description: "Reads.", parameters: { type: "object" } };
say("system", { content: "Be brief.", sections: { a: "A", b: "B" }, toolsAdded: [read] });
const first = say("user", { content: "old" });
reply("old answer");
const kept = say("user", { content: "kept" });
session.appendCompaction("first summary", first, 10, undefined, false, usage);
say("system", { content: "Be kind.", sections: { a: null } });
const long = reply("a long answer");
session.appendUsage("cache_warm", "groq", "m", usage);
session.appendCompaction("second summary", kept, 10);
const secret = say("user", { content: "a secret" });
const note = session.appendCustomMessageEntry("note", "a note", true);
say("system", { content: "Later." });
session.appendContextEdit(long, { content: "a short answer" });
session.appendContextEdit(secret, null);
session.appendContextEdit(note, { content: [{ type: "text", text: "another note" }] });
"""
NEW_CONTENT = [
    UserMessage(["Read this.", FileContent(b"%PDF-1.7\n", name="a.pdf"), FileContent("https://example.com/a.png")]),
    AssistantMessage([TextContent("It says A.", citations=(Citation("https://example.com", "A"),))], **ORIGIN),
    ToolResultMessage("c", "read", [FileContent(b"some text", "text/plain")]),
]


def in_pi_1_12(script, **arguments):
    return run_pi(IMPORT + script + REPORT, folder=AGENT_DIR, **arguments)


async def test_a_session_of_our_first_release_opens_whole_and_goes_on(path):
    # That release wrote the session, with every kind of entry, and then wrote down how it read it.
    sample = Path(__file__).with_name("sample-first-release.jsonl")
    then = json.loads(sample.with_suffix(".json").read_bytes())
    shutil.copyfile(sample, path)
    async with Session.open(path) as session:
        assert session.messages() == from_json(then["messages"], list[Message])
        assert [each["content"] for each in json.loads(to_json(session.messages()))] == [
            each["content"] for each in then["messages"]
        ]
        assert (len(session.history()), len(session.entries())) == (
            then["history"],
            sample.read_bytes().count(b"\n") - 1,
        )
        assert (session.name, session.leaf_id, session.labels) == (then["name"], then["leaf"], then["labels"])
        assert [session.model.provider, session.model.id] == then["model"]
        assert (session.thinking_level, session.active_tools) == (then["level"], then["tools"])
        assert (await AgentHarness(ScriptedModel("Yes."), session=session).prompt("Still there?"))[-1].text == "Yes."
    assert path.read_bytes().startswith(sample.read_bytes())


@needs_pi_1_12
async def test_a_session_of_pi_1_12_opens_whole_and_goes_back(tmp_path):
    theirs = in_pi_1_12(WRITE, root=tmp_path)
    async with Session.open(theirs["path"]) as session:
        assert session.messages() == from_json(theirs["messages"], list[Message])
        assert [each.text for each in session.messages()[2:]] == ["kept", "a short answer", "another note", "Later."]
        assert (len(session.entries()), session.usage.total_tokens) == (theirs["entries"], 20)
        await session.append_compaction("All of it.", None)
        await session.append_message("From Python.")
    assert session.messages() == from_json(in_pi_1_12(OPEN, path=session.path)["messages"], list[Message])


async def test_a_compaction_keeps_the_instructions_of_system_messages():
    async def instructions():
        await AgentHarness(model := ScriptedModel("Yes."), session=session).prompt("Well?")
        return model.requests[0].context.system_prompt

    session = Session()
    await session.append_message(SystemMessage("Be brief.", {"a": "A", "b": "B"}))
    kept = await session.append_message("Hello.")
    await session.append_message(SystemMessage("Be kind.", {"a": None}))
    assert await instructions() == "Be brief.\n\nBe kind.\n\nB"
    for _ in range(2):
        await session.append_compaction("A greeting.", kept.id)
        assert await instructions() == "Be brief.\n\nBe kind.\n\nB"
        assert Context(session.messages()).messages[2].text == "Hello."


@pytest.mark.parametrize(
    "version",
    [
        pytest.param("0.80", marks=pytest.mark.skipif(bool(MISSING), reason=MISSING or "")),
        pytest.param("1.12", marks=needs_pi_1_12),
    ],
)
async def test_a_session_with_files_and_citations_opens_in_pi(path, version):
    async with Session.open(path) as session:
        await fill(session)
        for message in NEW_CONTENT:
            last = await session.append_message(message)
        await session.append_message("A dead end.")
        await session.move_to(last.id)
    if version == "1.12":
        messages = in_pi_1_12(OPEN, path=path)["messages"]
    else:
        read = "const context = await (await repo.open({ path: input.path })).buildContext();"
        messages = run_pi(SESSIONS + read + "console.log(JSON.stringify(pi.convertToLlm(context.messages)))", path=path)
    assert {block["type"] for each in messages for block in each["content"]} <= {
        "text",
        "image",
        "thinking",
        "toolCall",
    }
    assert from_json(messages, list[Message]) == session.messages()
    assert (await Session.read(path)).messages()[-3:] == NEW_CONTENT
