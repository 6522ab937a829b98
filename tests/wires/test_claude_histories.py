"""Conversations that grow turn by turn, with files, searches and citations, while the host changes at any turn."""

import json
import re

import attrs
from hypothesis import given, settings
from hypothesis import strategies as st

from anyio_events import Context, FileContent, Message, ToolResultMessage, UserMessage, from_json, get_model, to_json
from anyio_events.provider import MessageWriter, Request, encode_json, get_wire

from .anthropic import rules as anthropic_rules
from .anthropic import support as a
from .anthropic.test_content import CALLER, PAGES, RUNNING
from .anthropic.test_requests import CITING, FOUND, SEARCH
from .bedrock import rules as bedrock_rules
from .bedrock import support as b
from .bedrock.test_content import SPAN
from .histories import PDF, TOOL, VIDEO

MODELS = [
    get_model(name)
    for name in (
        *("anthropic/claude-haiku-4-5", "anthropic/claude-opus-5-5", "amazon-bedrock/us.amazon.nova-pro-v1:0"),
        *("amazon-bedrock/us.anthropic.claude-sonnet-4-5", "amazon-bedrock/us.meta.llama3-3-70b-instruct-v1:0"),
    )
]
THINKING = [a.start(7, "thinking", thinking="Hm", signature="sig"), a.stop(7)]
CITING_A_DOCUMENT = [
    a.start(0, "text", text="It", citations=[{**PAGES, "document_index": 0, "document_title": PDF.name}])
]
BEDROCK_PAGES = {"title": re.sub(r"\W", " ", PDF.name), "location": {"documentPage": SPAN}}
REPLIES = {
    a.API: [
        a.reply(*a.text(0, "Hi")),
        a.reply(*THINKING, *a.call(0, "{}"), reason="tool_use"),
        a.reply(*SEARCH, *FOUND, *CITING),
        a.reply(*SEARCH, reason="pause_turn"),
        a.reply(*CITING_A_DOCUMENT),
        a.sse(a.opening(), *RUNNING, *a.call(1, "{}", caller=CALLER), a.ending("tool_use", container={"id": "box"})),
    ],
    b.API: [
        b.reply(b.text(0, "Hi")),
        b.reply(b.delta(0, reasoningContent={"text": "Hm", "signature": "sig"}), b.call(1, "{}"), reason="tool_use"),
        b.reply(b.delta(0, citation=BEDROCK_PAGES), b.text(0, "It")),
    ],
}
RESUMED = a.reply(*FOUND, *CITING)
RULES = {a.API: anthropic_rules, b.API: bedrock_rules}
given_content = st.lists(st.sampled_from(["Look", PDF, VIDEO, FileContent(b"Notes", name="a.txt")]), max_size=2)


def built(model, messages, reasoning):
    request = Request(model, Context(messages, tools=[TOOL]), reasoning=model.nearest_reasoning(reasoning))
    return json.loads(encode_json(get_wire(model.api).build(request).body))


def decoded(model, body):
    wire, writer = get_wire(model.api), MessageWriter(model)
    decoder = wire.decoder(writer, Request(model, Context("Hi")))
    for event in wire.framer().feed(body):
        decoder.feed(*event)
    return writer.finish().partial


@settings(max_examples=settings.default.max_examples // 2)
@given(st.data(), st.sampled_from(["off", "high"]))
def test_each_request_keeps_the_rules_and_is_the_same_whether_or_not_the_last_is_reused(data, reasoning):
    messages, model = [UserMessage([PDF, "Hi"])], MODELS[0]
    for turn in range(8):
        model = data.draw(st.sampled_from([model] * 10 + MODELS))
        body = built(model, messages, reasoning)
        RULES[model.api].check_request(body)
        assert body == built(model, from_json(to_json(messages), list[Message]), reasoning)

        # A server's ids are unique, and it finishes a search that it paused.
        last = body["messages"][-1]["content"][-1]
        if last.get("type") == "server_tool_use":
            reply = decoded(model, RESUMED.replace(b"srv_1", last["id"].encode()))
        else:
            reply = decoded(model, data.draw(st.sampled_from(REPLIES[model.api])).replace(b"srv_1", b"srv_%d" % turn))
        messages.append(data.draw(st.sampled_from([reply, reply, reply, attrs.evolve(reply, stop_reason="aborted")])))
        for call in reply.tool_calls:
            messages.append(ToolResultMessage(call.id, call.name, data.draw(given_content), data.draw(st.booleans())))
        if data.draw(st.booleans()):
            # A file that the model can't take is an error in the newest message, and a note in an older one.
            messages += [UserMessage(data.draw(given_content)), UserMessage("Go on")]
