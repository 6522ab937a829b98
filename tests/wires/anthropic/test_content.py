"""Files, searches, citations and the server's own work on the Messages API."""

import json
import random

import attrs
import pytest

from anyio_events import (
    AssistantMessage,
    Citation,
    Context,
    FileContent,
    Search,
    Tool,
    ToolCall,
    ToolResultMessage,
    UserLocation,
    UserMessage,
    WebSearch,
    from_json,
    get_model,
    to_json,
)
from anyio_events.agent import Agent, tool
from anyio_events.testing import LoopbackServer
from anyio_events_providers.anthropic import BASH, TEXT_EDITOR, AnthropicOptions
from tests.wires.histories import TOOL
from tests.wires.support import decode, exchange, load_recording, recordings

from .support import API, END, MODEL, call, checked_body, delta, ending, model, opening, reply, sse, start, stop, text
from .test_requests import FOUND, SEARCH, contents, said, words

pytestmark = pytest.mark.anyio

PDF = FileContent(b"%PDF-1.7", name='a "b"\n.pdf')
NOTES = FileContent("\ufeffnaïve".encode(), name="notes.md")
SENT_PDF = {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0xLjc="}


def document(source, title=None):
    return {"type": "document", "source": source, "citations": {"enabled": True}} | ({"title": title} if title else {})


@pytest.mark.parametrize(
    ("file", "block"),
    [
        (PDF, document(SENT_PDF, PDF.name)),
        (NOTES, document({"type": "text", "media_type": "text/plain", "data": "naïve"}, "notes.md")),
        (FileContent("https://x.example/a.pdf"), document({"type": "url", "url": "https://x.example/a.pdf"}, "a.pdf")),
        (FileContent.from_id("f", "test", "application/pdf"), document({"type": "file", "file_id": "f"})),
        (FileContent("http://x/a.png"), {"type": "image", "source": {"type": "url", "url": "http://x/a.png"}}),
    ],
)
async def test_a_file_has_its_native_form_in_a_prompt_and_in_a_result(file, block):
    sent = await contents(UserMessage(file), said(ToolCall("a", "lookup", {})), ToolResultMessage("a", "lookup", file))
    assert sent[0] == sent[2][0]["content"] == [block]


async def test_an_errors_file_follows_the_results():
    failed = ToolResultMessage("a", "lookup", ["Broke", PDF], is_error=True)
    result, _, file = (await contents("Hi", said(ToolCall("a", "lookup", {})), failed))[2]
    assert (result["content"], file["source"]) == ([words("Broke")], SENT_PDF)


async def test_a_host_that_fetches_nothing_refuses_a_url():
    events, sent = await exchange(model(file_urls=False), b"", [UserMessage(FileContent("https://x.example/a.pdf"))])
    assert sent is None and "give its bytes" in events[-1].error.error_message


PAGES = {
    "type": "page_location",
    "cited_text": "Quoted",
    "document_index": 1,
    "document_title": PDF.name,
    "start_page_number": 3,
    "end_page_number": 5,
}
CITING_PAGES = reply(
    start(0, "text"), delta(0, "citations_delta", citation={**PAGES, "file_id": "f"}), *text(0, "It")[1:]
)


async def test_a_documents_citation_is_typed_and_is_in_the_snapshots_as_it_arrives():
    events, _ = await exchange(MODEL, CITING_PAGES)
    [citation] = next(event for event in events if event.type == "text_delta").partial.citations
    assert (citation.title, citation.cited_text, citation.document, citation.pages) == (PDF.name, "Quoted", 1, (3, 4))


@pytest.mark.parametrize("turns_between", [0, 6])
@pytest.mark.parametrize(("files", "goes_back"), [([NOTES, PDF], True), ([PDF], False), ([PDF, NOTES], False)])
async def test_a_documents_citation_goes_back_while_its_index_holds(files, goes_back, turns_between):
    history = [UserMessage(files), *[said("So"), "And?"] * turns_between, await decode(MODEL, CITING_PAGES), "Next"]
    assert (await contents(*history))[-2] == [words("It") | ({"citations": [PAGES]} if goes_back else {})]


@pytest.mark.parametrize(
    ("quirks", "settings"),
    [
        ({}, {"output_type": int}),
        ({"native_output_schema": False}, {"output_type": int}),
        ({}, {"tool_choice": "required"}),
        ({"forced_tool_choice": False}, {"tool_choice": "lookup"}),
        ({}, {"options": AnthropicOptions(citations=False)}),
    ],
)
async def test_citations_are_off_where_json_is_wanted_or_on_request(quirks, settings):
    history = [UserMessage([NOTES, PDF]), await decode(MODEL, CITING_PAGES), "Next"]
    assert "citations" not in json.dumps(
        await checked_body(model(**quirks), Context(history, tools=[TOOL]), **settings)
    )


WHERE = {"cited_text": "Quoted", "document_index": 0, "document_title": "T", "file_id": None}
BLOCKS = {"start_block_index": 0, "end_block_index": 1}


@pytest.mark.parametrize(
    ("fields", "url", "document", "pages"),
    [
        ({"type": "char_location", **WHERE, "start_char_index": 0, "end_char_index": 6}, None, 0, None),
        ({"type": "content_block_location", **WHERE, **BLOCKS}, None, 0, None),
        ({"type": "page_location", **WHERE, "start_page_number": 1, "end_page_number": 2}, None, 0, (1, 1)),
        ({"type": "search_result_location", "source": "s", "search_result_index": 0, **BLOCKS}, "s", None, None),
        ({"type": "web_search_result_location", "url": "u", "encrypted_index": "e"}, "u", None, None),
    ],
)
async def test_each_of_the_sdks_kinds_of_citation_is_typed(fields, url, document, pages):
    from anthropic.types import TextCitation
    from pydantic import TypeAdapter

    data = fields if document == 0 else {**fields, "title": "T", "cited_text": "Quoted"}
    TypeAdapter(TextCitation).validate_python(data)
    body = reply(start(0, "text"), delta(0, "citations_delta", citation=data), *text(0, "It")[1:])
    assert (await decode(MODEL, body)).citations[0] == Citation(url, "T", "Quoted", None, None, document, pages, data)


async def test_a_web_search_becomes_anthropics_own():
    search = WebSearch(max_uses=2, blocked_domains="x.example", location=UserLocation(city="Lyon"))
    body = await checked_body(MODEL, Context("Hi", tools=[search]), cache_retention="none")
    assert body["tools"] == [
        {
            "type": "web_search_20250305",
            "name": "web_search",
            "max_uses": 2,
            "blocked_domains": ["x.example"],
            "user_location": {"type": "approximate", "city": "Lyon"},
        }
    ]
    events, sent = await exchange(get_model("llamacpp/m", api=API), b"", Context("Hi", tools=[search]))
    assert sent is None and "no web search" in events[-1].error.error_message


async def test_a_search_is_seen_under_way_and_is_paid_for():
    counts = {"output_tokens": 5, "server_tool_use": {"web_search_requests": 2}}
    body = sse(
        opening(), *SEARCH, *FOUND, ending("end_turn", {**counts, "output_tokens_details": {"thinking_tokens": 3}})
    )
    priced = get_model("anthropic/claude-sonnet-4-6", base_url=MODEL.base_url)
    events, _ = await exchange(priced, body, Context("Hi", tools=[WebSearch()]))
    seen = [event.search for event in events if event.type == "search"]
    assert seen == [Search((), False), Search(("x",), False), Search(("x",), True)]
    usage = events[-1].partial.usage
    assert (usage.searches, usage.reasoning, usage.cost.total) == (2, 3, pytest.approx(0.02 + 30e-6 + 75e-6))


@pytest.mark.parametrize("path", recordings(API))
async def test_a_recording_gives_all_its_sources_each_on_the_text_that_it_supports(path):
    _, body = load_recording(path)
    blocks = {}
    for event in (json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data:")):
        if event["type"] == "content_block_delta":
            blocks.setdefault(event["index"], []).append(event["delta"])
    expected = [
        (cited.get("url"), cited["cited_text"], "".join(each.get("text", "") for each in deltas))
        for deltas in blocks.values()
        for each in deltas
        if (cited := each.get("citation"))
    ]
    assert bool(expected) == (b"citations_delta" in body)
    for cuts in ([], random.Random(path.name).sample(range(len(body)), 100)) if expected else ():
        message = from_json(to_json(await decode(MODEL, body, cuts=cuts)), AssistantMessage)
        texts = [block for block in message.content if block.type == "text"]
        found = [(each.url, each.cited_text, it.text[each.start : each.end]) for it in texts for each in it.citations]
        assert found == expected


async def test_the_servers_own_requests_are_counted_at_their_own_prices():
    own = {"input_tokens": 1000, "output_tokens": 100}
    iterations = [
        {"type": "message", **own},
        {"type": "compaction", "input_tokens": 10, "output_tokens": 20, "cache_read_input_tokens": 5000},
        {"type": "advisor_message", "model": "claude-opus-4-8", "input_tokens": 2000, "output_tokens": 40},
    ]
    last = ending("end_turn", {**own, "iterations": iterations})
    priced = get_model("anthropic/claude-sonnet-4-6", base_url=MODEL.base_url)
    usage = (await decode(priced, sse(opening(), *text(0, "Hi"), last, last, END))).usage
    assert (usage.input, usage.output, usage.cache_read) == (3010, 160, 5000)
    assert usage.cost.total == pytest.approx((1010 * 3 + 120 * 15 + 5000 * 0.3 + 2000 * 5 + 40 * 25) / 1e6)


CALLER = {"type": "code_execution_20250825", "tool_id": "srv_1"}
RUNNING = call(0, "{}", id="srv_1", type="server_tool_use", name="code_execution")


async def waiting_for(id, *before, reason="tool_use"):
    calls = call(1, id=id, input={"q": "x"}, caller=CALLER) if id else []
    body = sse(opening(), *before, *calls, ending(reason, container={"id": "box"}), END)
    message = from_json(to_json(await decode(MODEL, body)), AssistantMessage)
    return [message, ToolResultMessage(id, "lookup", "Found")] if id else [message]


async def test_the_container_goes_back_for_as_long_as_its_code_waits():
    history = ["Hi", *await waiting_for("a", *RUNNING), *await waiting_for("b")]
    for context in (history[:3], history, ["Hi", *await waiting_for(None, *RUNNING, reason="pause_turn")]):
        body = await checked_body(MODEL, context)
        assert (body["container"], body["messages"][1]["content"][0]["id"]) == ("box", "srv_1")
    assert "container" not in await checked_body(attrs.evolve(MODEL, id="other"), history)
    body = await checked_body(MODEL, [*history, "Never mind"])
    assert "container" not in body and "srv_1" not in json.dumps(body)


async def test_a_container_that_has_expired_is_left_out_of_a_second_request():
    history = ["Hi", *await waiting_for("a", *RUNNING)]
    refusal = b'{"type": "error", "error": {"type": "not_found_error", "message": "Container not found: box"}}'
    _, last = await exchange(MODEL, refusal, history, status=404)
    assert "container" not in json.loads(last.content)


@pytest.mark.parametrize(("reason", "stop_reason", "whole"), [("tool_use", "toolUse", 1), ("max_tokens", "length", 0)])
async def test_a_whole_message_in_place_of_a_stream_is_read(reason, stop_reason, whole):
    content = [
        {"type": "thinking", "thinking": "Hm", "signature": "sig"},
        {"type": "text", "text": "It", "citations": [PAGES]},
        {"type": "tool_use", "id": "a", "name": "lookup", "input": {"q": "x"}},
    ]
    body = json.dumps(opening(content=content, stop_reason=reason)["message"], indent=1).encode()
    message = await decode(MODEL, body, cuts=[9, 99])
    assert (message.thinking, message.text, message.citations[0].pages) == ("Hm", "It", (3, 4))
    assert (message.stop_reason, len(message.tool_calls), message.usage.input) == (stop_reason, whole, 10)
    assert (await decode(MODEL, b'{"status": "ok"}')).failure.kind == "protocol"


async def test_a_built_in_tool_has_a_handler_like_any_other():
    @tool(native=BASH)
    def bash(command: str = "", restart: bool = False) -> str:
        """Run a command."""
        return f"ran {command}"

    async with LoopbackServer([ToolCall("a", "bash", {"command": "ls"})], "Done") as server:
        await Agent(server.model(API), tools=[bash], cache_retention="none").prompt("Hi")
    second = server.requests[1].json
    assert second["tools"] == [{"type": "bash_20250124", "name": "bash"}]
    assert second["messages"][2]["content"][0]["content"] == [words("ran ls")]


async def test_a_built_in_tool_needs_its_own_name_and_is_declared_once():
    editor = Tool("str_replace_based_edit_tool", "", {}, native=TEXT_EDITOR)
    options = AnthropicOptions(server_tools=[BASH[API]])
    body = await checked_body(MODEL, Context("Hi", tools=[Tool("bash", "", {}), editor]), options=options)
    assert [each["type"] for each in body["tools"]] == ["bash_20250124", "text_editor_20250728"]
    events, sent = await exchange(MODEL, b"", Context("Hi", tools=[attrs.evolve(editor, name="edit")]))
    assert sent is None and editor.name in events[-1].error.error_message


async def test_a_citation_of_an_unknown_shape_is_kept_and_loses_no_text():
    novel = {"type": "novel", "source": {"id": 1}}
    message = await decode(MODEL, reply(start(0, "text", text="It", citations=[novel]), stop(0)))
    assert (message.text, [each.data for each in message.citations]) == ("It", [novel])


async def test_the_search_can_be_the_chosen_tool_and_thinking_then_gives_way():
    body = await checked_body(MODEL, Context("Hi", tools=[WebSearch()]), tool_choice="web_search", reasoning="high")
    assert (body["tool_choice"], "thinking" in body) == ({"type": "tool", "name": "web_search"}, False)
