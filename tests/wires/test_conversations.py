"""Conversations with files, searches and citations, in which the vendor may change at any turn."""

import copy
import json

import attrs
from hypothesis import given, settings
from hypothesis import strategies as st

from anyio_events import Context, ToolResultMessage, UserMessage
from anyio_events.provider import MessageWriter, Request, encode_json, get_wire

from .anthropic import rules as anthropic_rules
from .anthropic import support as anthropic
from .bedrock import rules as bedrock_rules
from .bedrock import support as bedrock
from .google import rules as google_rules
from .google import support as google
from .histories import FILES, TOOL
from .openai_chat import rules as chat_rules
from .openai_chat import support as chat
from .openai_responses import rules as responses_rules
from .openai_responses import support as responses
from .support import APIS, plain_model

RULES = dict(zip(APIS, [anthropic_rules, chat_rules, responses_rules, google_rules, bedrock_rules], strict=True))


def _replies(api):
    """Two bodies: one that searches and cites, and one that calls a tool. Only ``api`` may see its source again."""
    url = f"https://{api}.example"
    if api == "anthropic-messages":
        page = {"url": url, "title": "T"}
        found = [{"type": "web_search_result", **page, "encrypted_content": "x"}]
        citation = {"type": "web_search_result_location", **page, "cited_text": "a", "encrypted_index": "x"}
        return anthropic.reply(
            *anthropic.call(0, '{"query":"q"}', id="srvtoolu_1", type="server_tool_use", name="web_search"),
            anthropic.start(1, "web_search_tool_result", tool_use_id="srvtoolu_1", content=found),
            anthropic.stop(1),
            *anthropic.text(2, "Hi")[:-1],
            anthropic.delta(2, "citations_delta", citation=citation),
            anthropic.stop(2),
        ), anthropic.reply(*anthropic.call(0, "{}"), reason="tool_use")
    if api == "openai-completions":
        return chat.sse(chat.chunk("stop", content="Hi") | {"citations": [url]}), chat.sse(
            chat.call(0, "1", "lookup", "{}")
        )
    if api == "openai-responses":
        text = responses.message("Hi")
        text["content"][0]["annotations"] = [
            {"type": "url_citation", "url": url, "title": "T", "start_index": 0, "end_index": 2}
        ]
        thought = responses.reasoning("Hm", encrypted_content="x")
        return chat.sse(responses.ending(thought, responses.web_search(), text)), chat.sse(
            responses.ending(thought, responses.function_call("{}"))
        )
    if api == "google-generative-ai":
        metadata = {"groundingChunks": [{"web": {"uri": url}}], "webSearchQueries": ["q"]}
        return google.sse(google.chunk({"text": "Hi"}, candidate={"groundingMetadata": metadata})), google.sse(
            google.chunk(google.call())
        )
    cited = bedrock.delta(0, text="Hi") + bedrock.delta(0, citation={"title": "T", "location": {"web": {"url": url}}})
    return bedrock.reply(cited, bedrock.stop(0)), bedrock.reply(bedrock.call(0, "{}"), reason="tool_use")


def _decoded(api, body):
    model, wire = plain_model(api), get_wire(api)
    writer = MessageWriter(model)
    decoder = wire.decoder(writer, Request(model, Context("Hi")))
    for name, payload in wire.framer().feed(body):
        decoder.feed(name, payload)
    return writer.finish().partial


REPLIES = {api: [_decoded(api, body) for body in _replies(api)] for api in APIS}


def _body(api, messages):
    return encode_json(get_wire(api).build(Request(plain_model(api), Context(messages, tools=[TOOL]))).body)


def test_every_wire_gives_its_source():
    for api, (answer, call) in REPLIES.items():
        assert ([each.url for each in answer.citations], len(call.tool_calls)) == ([f"https://{api}.example"], 1)


_files = st.lists(st.sampled_from(FILES), max_size=2)
_turns = st.tuples(st.none() | st.sampled_from(APIS), st.integers(0, 1), st.sampled_from([False, False, True]), _files)


@settings(max_examples=60)
@given(st.sampled_from(APIS), st.lists(_turns, min_size=4, max_size=10))
def test_each_request_obeys_its_wires_rules_and_reuse_changes_nothing(api, turns):
    messages = [UserMessage("Hi")]
    for change, kind, aborted, files in turns:
        reply = attrs.evolve(REPLIES[api][kind], **({"stop_reason": "aborted"} if aborted else {}))
        results = [ToolResultMessage(call.id, call.name, ["Found.", *files]) for call in reply.tool_calls]
        messages += [reply, *(results or [UserMessage(files), UserMessage("And?")])]
        api = change or api
        sent = _body(api, messages)
        RULES[api].check_request(json.loads(sent))
        assert sent == _body(api, [copy.copy(message) for message in messages])
        assert not any(f"https://{other}.example".encode() in sent for other in APIS if other != api)
