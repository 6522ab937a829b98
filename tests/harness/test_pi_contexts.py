"""Contexts cross between pi-ai and us: each side streams a reply, and the other sends it back."""

import json
from functools import partial

import anyio
import pytest

from anyio_events import (
    AssistantMessage,
    Citation,
    Context,
    FileContent,
    ImageContent,
    Search,
    TextContent,
    ThinkingContent,
    Tool,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
    WebSearch,
    complete,
    from_json,
    to_json,
)
from anyio_events.testing import LoopbackServer, ScriptedReply
from tests.harness.pi import MISSING, run_pi
from tests.wires.support import APIS

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(bool(MISSING), reason=MISSING or ""),
    pytest.mark.parametrize("api", APIS),
]

SIGNATURE = "c2lnbmF0dXJl"
TOOL = Tool("weather", "Looks it up.", {"type": "object", "properties": {"city": {"type": "string"}}})
QUESTION = UserMessage(["Weather in 北京?", ImageContent(b"\x89PNG", "image/png")])
REPLY = ScriptedReply(
    [ThinkingContent("Look it up.", SIGNATURE), "One moment.", ToolCall("call1", "weather", {"city": "Peking"})],
    usage=Usage(11, 7),
)

# pi-ai answers the context once. A call gets its result, and the context is printed as pi's users would store it.
PI = """
process.env.AWS_BEDROCK_SKIP_AUTH = process.env.AWS_BEDROCK_FORCE_HTTP1 = "1";
const { stream } = await import(`@earendil-works/pi-ai/api/${input.api}`);
const model = {
  id: input.id, name: input.id, api: input.api, provider: "loopback", baseUrl: input.url, reasoning: true,
  input: ["text", "image"], contextWindow: 9000, maxTokens: 900,
  cost: { input: 1, output: 2, cacheRead: 0, cacheWrite: 0 },
};
const context = JSON.parse(input.context);
const { normalizeContext = same => same } = await import("@earendil-works/pi-ai");  // pi 1 needs this step
const reply = await stream(model, normalizeContext(context), { apiKey: "none" }).result();
if (reply.errorMessage) throw new Error(reply.errorMessage);
context.messages.push(reply);
for (const call of reply.content.filter(block => block.type === "toolCall")) {
  const content = [{ type: "text", text: "Sunny" }];
  context.messages.push({ role: "toolResult", toolCallId: call.id, toolName: call.name, content, isError: false });
}
console.log(JSON.stringify(context));
"""


def model_at(server, api):
    return server.model(api, id="anthropic.claude-test" if api.startswith("bedrock") else "test")


async def ask_pi(model, context):
    url = model.base_url + ("/v1beta" if model.api == "google-generative-ai" else "")
    return await anyio.to_thread.run_sync(partial(run_pi, PI, api=model.api, id=model.id, url=url, context=context))


def assert_carries_the_conversation(request, *, signed):
    body = json.dumps(request.json, ensure_ascii=False)
    for part in (
        "Be brief.",
        "Weather in 北京?",
        QUESTION.content[1].data,
        "One moment.",
        "Peking",
        "Sunny",
        "Looks it up.",
    ):
        assert part in body
    assert "No result" not in body  # what either side puts in for a call that it can't match with its result
    assert (SIGNATURE in body) == signed


async def test_pis_context_loads_here_and_can_be_sent(api):
    start = to_json(Context([QUESTION], "Be brief.", [TOOL]))
    async with LoopbackServer(REPLY, "Done.") as server:
        context = from_json(json.dumps(await ask_pi(model_at(server, api), start)), Context)
        answer = await complete(model_at(server, api), context, api_key="none")
    question, reply, result = context.messages
    [call] = reply.tool_calls
    assert (question, context.system_prompt, context.tools) == (QUESTION, "Be brief.", (TOOL,))
    assert (reply.thinking, reply.text, call.arguments) == ("Look it up.", "One moment.", {"city": "Peking"})
    assert (reply.api, reply.stop_reason, reply.usage.input, reply.usage.output) == (api, "toolUse", 11, 7)
    assert reply.usage.cost.total == pytest.approx(25e-6)
    assert result == ToolResultMessage(call.id, "weather", "Sunny")
    assert answer.text == "Done."
    assert_carries_the_conversation(server.requests[1], signed=api != "openai-completions")


async def test_our_context_loads_in_pi_and_can_be_sent(api):
    async with LoopbackServer(REPLY, "Done.") as server:
        model = model_at(server, api)
        reply = await complete(model, [QUESTION], api_key="none")
        messages = [QUESTION, reply, ToolResultMessage(reply.tool_calls[0].id, "weather", "Sunny")]
        *same, answer = from_json(
            await ask_pi(model, to_json(Context(messages, "Be brief.", [TOOL]))), Context
        ).messages
    assert (same, answer.text) == (messages, "Done.")
    # Chat Completions has no signatures. We keep Responses' reasoning under a key of our own, which pi doesn't read.
    assert_carries_the_conversation(server.requests[1], signed=not api.startswith("openai"))


async def test_files_citations_and_a_search_open_in_pi_and_come_back_whole(api):
    files = [
        FileContent(b"%PDF-1.7\n", name="a.pdf"),
        FileContent(b"\x89PNG\r\n\x1a\n"),
        FileContent("https://a/b.pdf"),
    ]
    cited = AssistantMessage([TextContent("Owls hoot.", citations=[Citation("https://a/")])], searches=(Search(),))
    context = Context([UserMessage(files), cited, UserMessage("Go on")], tools=[WebSearch(), TOOL])
    async with LoopbackServer("Done.") as server:
        back = from_json(await ask_pi(model_at(server, api), to_json(context)), Context)
    assert (back.messages[:-1], back.tools, back.messages[-1].text) == (context.messages, context.tools, "Done.")
    body = json.dumps(server.requests[0].json)
    assert all(part in body for part in ("a.pdf", "b.pdf", "iVBORw0KGgo=", "Owls hoot."))
    assert "undefined" not in body
