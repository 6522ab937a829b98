import pytest

from anyio_events import Message, from_json
from anyio_events.harness import Session, StoredModel
from tests.harness.pi import MISSING, SESSIONS, run_pi
from tests.harness.support import fill

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(bool(MISSING), reason=MISSING or "")]

REPORT = """
const context = await session.buildContext();
console.log(JSON.stringify({
  ...context, messages: pi.convertToLlm(context.messages), path: (await session.getMetadata()).path,
  name: await session.getSessionName(), leaf: await session.getLeafId(),
  label: await session.getLabel((await session.getEntries())[0].id),
}));
"""
OPEN = "const session = await repo.open({ path: input.path });"
WRITE = """
const session = await repo.create({ cwd: "/project", metadata: { app: "pi" } });
const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
const usage = { input: 3, output: 2, cacheRead: 0, cacheWrite: 0, totalTokens: 5, cost };
const say = (role, fields) => session.appendMessage({ role, timestamp: 1700000000000, ...fields });
const reply = (content, stopReason) =>
  say("assistant", { content, stopReason, usage, api: "openai-completions", provider: "groq", model: "m" });
const first = await say("user", { content: "old" });
await session.appendCompaction("first summary", first, 10);
const kept = await say("user", { content: [{ type: "text", text: "kept \\u2028 😀" }] });
await session.appendCompaction("second summary", first, 10);
await reply([{ type: "toolCall", id: "c", name: "read", arguments: { a: [1] } }], "toolUse");
await say("toolResult", { toolCallId: "c", toolName: "read", content: [{ type: "text", text: "ok" }], isError: false });
await say("bashExecution", { command: "ls", output: "a {}", exitCode: 2, truncated: true, fullOutputPath: "/o" });
await say("bashExecution", { command: "sleep 9", output: "", cancelled: true });
await say("bashExecution", { command: "hidden", output: "", exitCode: 0, excludeFromContext: true });
await say("custom", { customType: "note", content: "a custom role", display: true });
await say("hologram", { depth: 3 });
await session.appendCustomMessageEntry("note", [{ type: "image", data: "AA==", mimeType: "image/png" }], false);
await session.appendCustomEntry("state", { n: 1 });
const fork = await session.appendCompaction("third {summary}", kept, 20, { readFiles: [] });
await say("user", { content: "a dead end" });
await session.moveTo(fork, { summary: "went nowhere" });
await session.appendModelChange("openai", "gpt-5");
await session.appendThinkingLevelChange("high");
await session.appendActiveToolsChange(["read"]);
await session.appendLabel(first, " start ");
const end = await session.appendSessionName("By pi");
await say("user", { content: "left behind" });
await session.moveTo(end);
"""


def assert_same(session, theirs):
    messages = from_json(theirs["messages"], list[Message])
    assert session.messages() == messages
    assert [each.timestamp for each in session.messages()] == [each.timestamp for each in messages]
    assert session.model == StoredModel(theirs["model"]["provider"], theirs["model"]["modelId"])
    assert (session.thinking_level or "off") == theirs["thinkingLevel"]
    assert session.active_tools == theirs["activeToolNames"]
    assert (session.name, session.leaf_id) == (theirs["name"], theirs["leaf"])
    assert session.labels == {session.entries()[0].id: theirs["label"]}


async def test_pis_file_opens_here_and_goes_back(tmp_path):
    theirs = run_pi(SESSIONS + WRITE + REPORT, root=tmp_path)
    assert len(theirs["messages"]) == 10
    async with Session.open(theirs["path"]) as session:
        assert_same(session, theirs)
        await session.append_compaction("All of it.", None)
        await session.append_message("From Python.")
    assert len(session.messages()) == 2
    assert_same(session, run_pi(SESSIONS + OPEN + REPORT, path=session.path))


async def test_our_file_opens_in_pi(path):
    async with Session.open(path) as session:
        await fill(session)
        await session.append_message({"role": "mine", "n": 1})
    assert len(session.messages()) == 8
    assert_same(session, run_pi(SESSIONS + OPEN + REPORT, path=path))
