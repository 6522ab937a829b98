"""The vendors' own SDKs, and pi, must read our encoders' output as the reply that was scripted."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

import anyio
import pytest

from anyio_events import Citation, TextContent, ThinkingContent, ToolCall, Usage
from anyio_events.testing import LoopbackServer, ScriptedReply, encode_reply
from tests.wires.support import APIS

pytestmark = pytest.mark.anyio

THINKING, TEXT, ARGUMENTS = "Let me see.", "It is 晴 today.", {"city": "北京", "days": [1, 2]}
REPLY = ScriptedReply(
    [ThinkingContent(THINKING, "c2ln"), TEXT, ToolCall("c1", "weather", ARGUMENTS)],
    usage=Usage(10, 20, 30),
    delta_size=4,
)
FAILING = ScriptedReply(TEXT, failure="overloaded")
MESSAGES = [{"role": "user", "content": "Hi"}]


async def from_sdk(read):
    """What the blocking ``read(url)`` makes of the reply. It must raise for an error inside the stream."""
    async with LoopbackServer(REPLY, FAILING) as server:
        result = await anyio.to_thread.run_sync(read, server.url)
        with pytest.raises(Exception, match="a scripted failure"):
            await anyio.to_thread.run_sync(read, server.url)
    return result


async def test_anthropic():
    anthropic = pytest.importorskip("anthropic")

    def read(url):
        with anthropic.Anthropic(base_url=url, api_key="none") as client:
            with client.messages.stream(model="m", max_tokens=9, messages=MESSAGES) as events:
                return events.get_final_message()

    message = await from_sdk(read)
    thinking, text, call = message.content
    assert (thinking.thinking, thinking.signature, text.text, call.input) == (THINKING, "c2ln", TEXT, ARGUMENTS)
    assert (message.stop_reason, message.usage.input_tokens, message.usage.output_tokens) == ("tool_use", 10, 20)


async def test_openai_chat():
    openai = pytest.importorskip("openai")

    def read(url):
        with openai.OpenAI(base_url=url, api_key="none") as client:
            with client.chat.completions.stream(model="m", messages=MESSAGES) as events:
                return events.get_final_completion()

    completion = await from_sdk(read)
    [choice] = completion.choices
    assert (choice.message.content, choice.finish_reason, completion.usage.total_tokens) == (TEXT, "tool_calls", 60)
    assert json.loads(choice.message.tool_calls[0].function.arguments) == ARGUMENTS


async def test_openai_responses():
    openai = pytest.importorskip("openai")

    def read(url):
        with openai.OpenAI(base_url=url, api_key="none") as client:
            with client.responses.stream(model="m", input="Hi") as events:
                return events.get_final_response()

    response = await from_sdk(read)
    reasoning, _, call = response.output
    assert (reasoning.summary[0].text, response.output_text, response.usage.total_tokens) == (THINKING, TEXT, 60)
    assert (call.call_id, json.loads(call.arguments)) == ("c1", ARGUMENTS)


async def test_google():
    genai = pytest.importorskip("google.genai")

    def read(url):
        with genai.Client(api_key="none", vertexai=False, http_options={"base_url": url}) as client:
            return list(client.models.generate_content_stream(model="m", contents="Hi"))

    chunks = await from_sdk(read)
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    assert "".join(part.text for part in parts if part.thought) == THINKING
    assert "".join(part.text or "" for part in parts if not part.thought) == TEXT
    assert [part.function_call.args for part in parts if part.function_call] == [ARGUMENTS]
    assert (chunks[-1].candidates[0].finish_reason, chunks[-1].usage_metadata.total_token_count) == ("STOP", 60)


def test_bedrock():
    eventstream = pytest.importorskip("botocore.eventstream")
    from botocore.parsers import EventStreamJSONParser
    from botocore.session import get_session

    shape = get_session().get_service_model("bedrock-runtime").shape_for("ConverseStreamOutput")

    def read(reply):
        body = type("Body", (), {"stream": partial(encode_reply, "bedrock-converse-stream", reply)})
        return list(eventstream.EventStream(body, shape, EventStreamJSONParser(), "ConverseStream"))

    *events, stop, metadata = read(REPLY)
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    assert "".join(delta.get("text", "") for delta in deltas) == TEXT
    assert "".join(delta.get("reasoningContent", {}).get("text", "") for delta in deltas) == THINKING
    assert json.loads("".join(delta.get("toolUse", {}).get("input", "") for delta in deltas)) == ARGUMENTS
    assert (stop["messageStop"]["stopReason"], metadata["metadata"]["usage"]["totalTokens"]) == ("tool_use", 60)
    with pytest.raises(eventstream.EventStreamError, match="serviceUnavailableException"):
        read(FAILING)


SOURCED = ScriptedReply(
    TextContent(TEXT, citations=[Citation("https://example.com", "A page"), Citation(document=0, pages=(1, 1))]),
    searches=["weather"],
    usage=Usage(10, 20, reasoning=5),
)


@pytest.mark.parametrize(
    ("api", "module", "name", "sign"),
    [
        ("anthropic-messages", "anthropic.types", "RawMessageStreamEvent", "web_search_result_location"),
        ("openai-responses", "openai.types.responses", "ResponseStreamEvent", "url_citation"),
        ("google-generative-ai", "google.genai.types", "GenerateContentResponse", "grounding_supports"),
    ],
)
def test_searches_and_citations_fit_the_sdks_types(api, module, name, sign):
    adapter = pytest.importorskip("pydantic").TypeAdapter(getattr(pytest.importorskip(module), name))
    events = [adapter.validate_json(event.partition(b"data: ")[2]) for event in encode_reply(api, SOURCED)]
    assert sign in str([event.model_dump(exclude_none=True) for event in events])


PI_SCRIPT = """
import { complete } from "@earendil-works/pi-ai/compat";
const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const messages = [{ role: "user", content: "Hi", timestamp: 0 }];
for (const [api, baseUrl] of JSON.parse(process.argv[1])) {
  const model = { id: "m", name: "m", api, provider: "loopback", baseUrl, input: ["text"], cost, maxTokens: 99 };
  console.log(JSON.stringify(await complete({ ...model, contextWindow: 9999 }, { messages }, { apiKey: "none" })));
}
"""


@pytest.mark.skipif("ANYIO_EVENTS_PI_DIR" not in os.environ, reason="ANYIO_EVENTS_PI_DIR is not set")
async def test_pi():
    # Made-up credentials keep the AWS SDK from looking for real ones.
    aws = {"AWS_BEDROCK_FORCE_HTTP1": "1", "AWS_ACCESS_KEY_ID": "none", "AWS_SECRET_ACCESS_KEY": "none"}
    async with LoopbackServer(REPLY, repeat=True) as server:
        models = json.dumps([(api, server.model(api).base_url) for api in APIS])
        node = await anyio.run_process(
            ["node", "--input-type=module", "-e", PI_SCRIPT, models],
            cwd=Path(os.environ["ANYIO_EVENTS_PI_DIR"]),
            env={**os.environ, **aws, "AWS_REGION": "us-east-1"},
            stdin=subprocess.DEVNULL,
            stderr=None,
        )
    for api, line in zip(APIS, node.stdout.splitlines(), strict=True):
        message = json.loads(line)
        assert message["stopReason"] == "toolUse", (api, message)
        thinking, text, call = message["content"][:3]
        assert (thinking["thinking"].strip(), text["text"], call["arguments"]) == (THINKING, TEXT, ARGUMENTS), api
        assert [message["usage"][count] for count in ("input", "output", "cacheRead")] == [10, 20, 30], api
