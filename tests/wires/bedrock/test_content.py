"""Files, searches and citations on the Converse API."""

import json
import random

import pytest
from botocore.eventstream import EventStreamBuffer

from anyio_events import (
    AssistantMessage,
    Context,
    FileContent,
    Search,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    WebSearch,
    from_json,
    to_json,
)
from tests.wires.histories import TOOL
from tests.wires.support import decode, exchange, load_recording, recordings

from .support import API, CLAUDE, MODEL, call, checked_body, delta, model, reply, start, stop, text

pytestmark = pytest.mark.anyio

PDF = FileContent(b"%PDF-1.7", name="Résumé  (1).pdf")
SENT_PDF = {"format": "pdf", "source": {"bytes": "JVBERi0xLjc="}, "name": "Resume (1) pdf"}
NOTES = FileContent(b"Notes", name="a.txt")
VIDEO = FileContent(b"\0", "video/quicktime")
CITED = {"citations": {"enabled": True}}
CALLING = AssistantMessage([ToolCall("a", "lookup", {})])


async def contents(model, *history, **settings):
    body = await checked_body(model, Context(history, tools=[TOOL]), **{"cache_retention": "none", **settings})
    return [message["content"] for message in body["messages"]]


@pytest.mark.parametrize(
    ("quirks", "file", "block"),
    [
        ({}, PDF, {"document": SENT_PDF}),
        (CLAUDE, PDF, {"document": SENT_PDF | CITED}),
        (CLAUDE, NOTES, {"document": {"format": "txt", "source": {"text": "Notes"}, "name": "a txt", **CITED}}),
        ({}, NOTES, {"text": '[file "a.txt" (text/plain)]\nNotes\n[end of file]'}),
        ({}, VIDEO, {"video": {"format": "mov", "source": {"bytes": "AA=="}}}),
        ({}, FileContent(b"\0", "audio/mpeg"), {"audio": {"format": "mp3", "source": {"bytes": "AA=="}}}),
        (
            {},
            FileContent.from_id("s3://bucket/a", "test", "image/png"),
            {"image": {"format": "png", "source": {"s3Location": {"uri": "s3://bucket/a"}}}},
        ),
    ],
)
async def test_a_file_has_its_native_form(quirks, file, block):
    assert await contents(model(**quirks), UserMessage([file, "Look"])) == [[block, {"text": "Look"}]]


async def test_names_are_allowed_and_unique_and_stay_as_the_history_grows():
    names = [None, "報告書", "a\u3000\tb", "A B", "a b (4)", "a.b", "x" * 300, "x" * 301]
    history = [
        each for name in names for each in (UserMessage(FileContent(b"%PDF-", name=name)), AssistantMessage("So"))
    ]
    sent = [blocks[0]["document"]["name"] for blocks in (await contents(MODEL, *history[:-1]))[::2]]
    assert sent[:4] == ["document", "document (2)", "a b", "A B (4)"]
    assert [blocks[0]["document"]["name"] for blocks in (await contents(MODEL, *history[:7]))[::2]] == sent[:4]


async def test_a_document_is_in_a_result_only_for_claude_and_is_never_beside_one():
    history = ["Hi", CALLING, ToolResultMessage("a", "lookup", PDF)]
    [result], _, prompt = (await contents(model(**CLAUDE, result_documents=True), *history, UserMessage(NOTES)))[2:]
    assert (result["toolResult"]["content"], prompt[0]["document"]["format"]) == (
        [{"document": SENT_PDF | CITED}],
        "txt",
    )
    _, _, after = (await contents(MODEL, *history))[2:]
    assert after[-1] == {"document": SENT_PDF}


@pytest.mark.parametrize(
    ("quirks", "file", "place"), [(CLAUDE, PDF, 2), ({"cache_points": True}, PDF, 1), (CLAUDE, VIDEO, 1)]
)
async def test_a_cache_point_goes_before_a_file_that_it_may_not_follow(quirks, file, place):
    [blocks] = await contents(model(**quirks), UserMessage(["Look", file]), cache_retention="short")
    assert "cachePoint" in blocks[place]


@pytest.mark.parametrize(
    ("context", "why"),
    [
        (Context("Hi", tools=[WebSearch()]), "search"),
        ([UserMessage(FileContent("https://x.example/a.pdf"))], "give its bytes"),
    ],
)
async def test_what_bedrock_lacks_is_refused_before_it_is_sent(context, why):
    events, sent = await exchange(MODEL, b"", context)
    assert sent is None and why in events[-1].error.error_message.lower()


PAGES = {
    "title": "a",
    "sourceContent": [{"text": "Quoted"}],
    "location": {"documentPage": {"documentIndex": 1, "start": 3, "end": 4}},
}


async def test_a_citation_is_typed_and_is_in_the_snapshots_as_it_arrives():
    events, _ = await exchange(MODEL, reply(text(0, "So "), delta(1, citation=PAGES), text(1, "it is")))
    first, second = [event for event in events if event.type == "text_delta"][-1].partial.content
    [citation] = second.citations
    assert not first.citations
    assert (citation.title, citation.cited_text, citation.document, citation.pages) == ("a", "Quoted", 1, (3, 3))


SPAN = {"documentIndex": 0, "start": 1, "end": 2}


@pytest.mark.parametrize(
    ("location", "url", "document", "goes_back"),
    [
        ({"documentChar": SPAN}, None, 0, True),
        ({"documentChunk": SPAN}, None, 0, True),
        ({"documentPage": SPAN}, None, 0, True),
        ({"documentPage": {**SPAN, "documentIndex": 1}}, None, 1, False),
        ({"searchResultLocation": {"searchResultIndex": 0, "start": 0, "end": 1}}, None, None, False),
        ({"web": {"url": "https://x.example/", "domain": "x.example"}}, "https://x.example/", None, False),
    ],
)
@pytest.mark.parametrize("turns_between", [0, 6])
async def test_each_kind_of_citation_is_typed_and_goes_back_with_its_document(
    location, url, document, goes_back, turns_between
):
    data = {"title": "a txt", "sourceContent": [{"text": "No"}, {"text": "tes"}], "location": location}
    message = await decode(MODEL, reply(delta(0, citation=data), text(0, "It")))
    [citation] = message.citations
    assert (citation.url, citation.title, citation.cited_text, citation.document) == (url, "a txt", "Notes", document)

    history = [UserMessage([NOTES, PDF]), *[AssistantMessage("So"), "And?"] * turns_between, message, "Next"]
    cited = {"citationsContent": {"content": [{"text": "It"}], "citations": [data]}}
    assert (await contents(model(**CLAUDE), *history))[-2] == [cited if goes_back else {"text": "It"}]


@pytest.mark.parametrize("settings", [{"output_type": int}, {"tool_choice": "required"}])
async def test_citations_are_off_where_json_is_wanted(settings):
    sent = await contents(model(**CLAUDE, native_output_schema=False), UserMessage(PDF), **settings)
    assert sent[0][0] == {"document": SENT_PDF}


async def test_novas_grounding_is_a_search():
    searching = call(0, '{"query": "x"}', name="nova_grounding", type="server_tool_use")
    message = await decode(MODEL, reply(searching, start(1, toolResult={"toolUseId": "tooluse_1"}), stop(1)))
    assert (message.searches, message.usage.searches) == ((Search(("x",), True),), 1)


@pytest.mark.parametrize("path", recordings(API))
async def test_a_recording_gives_all_its_sources_each_on_the_text_that_it_supports(path):
    _, body = load_recording(path)
    frames = EventStreamBuffer()
    frames.add_data(body)
    texts, cited = {}, []
    for event in (json.loads(frame.payload) for frame in frames):
        index, change = event.get("contentBlockIndex"), event.get("delta", {})
        texts[index] = texts.get(index, "") + change.get("text", "")
        cited += [(index, change["citation"])] if "citation" in change else []
    expected = [(citation, texts[index] or texts[index - 1]) for index, citation in cited]
    assert bool(expected) == (b'"citation"' in body)
    for cuts in ([], random.Random(path.name).sample(range(len(body)), 100)) if expected else ():
        message = from_json(to_json(await decode(MODEL, body, cuts=cuts)), AssistantMessage)
        assert [
            (each.data, it.text[each.start : each.end]) for it in message.content for each in it.citations
        ] == expected
        assert all(each.url or (each.cited_text and each.document == 0) for each in message.citations)


@pytest.mark.parametrize(("reason", "stop_reason", "whole"), [("tool_use", "toolUse", 1), ("max_tokens", "length", 0)])
async def test_a_whole_reply_in_place_of_a_stream_is_read(reason, stop_reason, whole):
    content = [
        {"reasoningContent": {"reasoningText": {"text": "Hm", "signature": "sig"}}},
        {"reasoningContent": {"redactedContent": "eA=="}},
        {"text": "So "},
        {"citationsContent": {"content": [{"text": "it is"}], "citations": [PAGES]}},
        {"toolUse": {"toolUseId": "a", "name": "lookup", "input": {"q": "x"}}},
    ]
    body = {"output": {"message": {"content": content}}, "stopReason": reason, "usage": {"inputTokens": 10}}
    message = await decode(MODEL, json.dumps(body).encode(), cuts=[5, 99])
    assert (message.thinking, message.text, message.citations[0].pages) == ("Hm", "So it is", (3, 3))
    assert [block.signature for block in message.content[:2]] == ["sig", "eA=="]
    assert (message.stop_reason, len(message.tool_calls), message.usage.input) == (stop_reason, whole, 10)
    assert (await decode(MODEL, b'{"status": "ok"}')).failure.kind == "protocol"


async def test_text_files_past_the_five_documents_allowed_go_as_text():
    [blocks] = await contents(model(**CLAUDE), UserMessage([NOTES] * 7))
    assert [next(iter(block)) for block in blocks] == ["document"] * 5 + ["text"] * 2
    assert "Notes" in blocks[-1]["text"]


async def test_text_files_give_up_their_places_to_later_documents():
    history = [each for _ in range(5) for each in (UserMessage([NOTES, "Look"]), AssistantMessage("So"))]
    await contents(model(**CLAUDE), *history, "Go on")
    sent = await contents(model(**CLAUDE), *history, UserMessage([PDF, PDF]))
    formats = [block["document"]["format"] for blocks in sent for block in blocks if "document" in block]
    assert formats == ["txt"] * 3 + ["pdf"] * 2
