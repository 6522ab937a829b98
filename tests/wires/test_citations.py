"""Sources, and the passages that they support, on OpenAI's and Google's wires."""

import random
import re

import pytest

from anyio_events import TextContent

from .google import support as google
from .openai_chat.support import chunk, next_request, sse
from .openai_responses.support import added, done, ending, event, message
from .support import decode, exchange, load_recording, payloads, plain_model, recordings

pytestmark = pytest.mark.anyio

CHAT, RESPONSES, GEMINI = map(plain_model, ("openai-completions", "openai-responses", "google-generative-ai"))
A, B = "https://a.example", "https://b.example"


def cited(reply):
    """Each source, with the text that it selects."""
    return [
        (each.url, None if each.start is None else block.text[each.start : each.end])
        for block in reply.content
        if isinstance(block, TextContent)
        for each in block.citations
    ]


def in_chat(events):
    deltas = [choice.get("delta", {}) for event in events for choice in event.get("choices", ())]
    urls = [each["url_citation"]["url"] for delta in deltas for each in delta.get("annotations") or ()]
    return [(url, None) for url in urls + events[-1].get("citations", [])]


def in_responses(events):
    items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    return [
        (
            each.get("url"),
            part["text"][each["start_index"] : each["end_index"]]
            if each.get("end_index")
            else ""
            if "index" in each
            else None,
        )
        for item in items
        for part in item.get("content") or ()
        for each in part.get("annotations") or ()
    ]


def in_gemini(events):
    metadata = events[-1]["candidates"][0].get("groundingMetadata", {})
    return [
        (metadata["groundingChunks"][number].get("web", {}).get("uri"), support["segment"]["text"])
        for support in metadata.get("groundingSupports", ())
        for number in support["groundingChunkIndices"]
    ]


_READERS = {CHAT.api: in_chat, RESPONSES.api: in_responses, GEMINI.api: in_gemini}


def _has_sources(path):
    return path is None or re.search(rb'_citation"|"groundingChunks"|"citations": ?\["', load_recording(path)[1])


@pytest.mark.parametrize("path", [each for api in _READERS for each in recordings(api) if _has_sources(*each.values)])
async def test_a_recording_gives_all_its_sources_however_it_is_split(path):
    described, body = load_recording(path)
    expected = _READERS[described["api"]](payloads(body))
    assert expected
    for cuts in ((), random.Random(path.name).sample(range(len(body)), 200)):
        assert cited(await decode(plain_model(described["api"]), body, cuts=cuts)) == expected


def link(url, start, end):
    return {"type": "url_citation", "url": url, "title": "T", "start_index": start, "end_index": end}


def annotated(*parts):
    return {
        **message(),
        "content": [{"type": "output_text", "text": text, "annotations": each} for text, each in parts],
    }


TWO_PARTS = annotated(("é🦉 one.", [link(A, 3, 6)]), (" two", [link(B, 1, 4)]))
STREAMED = [
    added(message()),
    event("output_text.delta", delta="é🦉 one."),
    event("output_text.annotation.added", content_index=0, annotation_index=0, annotation=link(A, 3, 6)),
    event("output_text.done", content_index=0, text="é🦉 one."),
    event("output_text.delta", content_index=1, delta=" two"),
    event("output_text.annotation.added", content_index=1, annotation_index=0, annotation=link(B, 1, 4)),
]


@pytest.mark.parametrize(
    "events",
    [
        STREAMED,
        [*STREAMED, done(TWO_PARTS), ending(TWO_PARTS)],
        [done(TWO_PARTS), ending()],
        [done(message("é🦉 one.", " two")), ending(TWO_PARTS)],
    ],
)
async def test_annotations_are_read_once_wherever_they_come_and_go_back(events):
    reply = await decode(RESPONSES, sse(*events))
    assert cited(reply) == [(A, "one"), (B, "two")]
    [part] = (await next_request(RESPONSES, reply))["input"][1]["content"]
    assert part["annotations"] == [link(A, 3, 6), link(B, 8, 11)]


async def test_a_citation_is_in_the_snapshots_as_it_arrives():
    events, _ = await exchange(RESPONSES, sse(*STREAMED))
    assert [len(event.partial.citations) for event in events if event.type == "text_delta"] == [0, 1]


def nested(url, start, end):
    return {"type": "url_citation", "url_citation": link(url, start, end)}


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([chunk(content="é🦉 one"), chunk(annotations=[nested(A, 3, 6), {"type": "file"}])], [(A, "one")]),
        ([chunk(annotations=[nested(A, 0, 0)]), chunk(reasoning="Hm"), chunk(content="one")], [(A, None)]),
        ([chunk(content="<think>a</think> one"), chunk(annotations=[nested(A, 17, 20)])], [(A, "one")]),
        ([chunk(content="a"), chunk(reasoning="Hm"), chunk(content=" one", annotations=[link(A, 2, 5)])], [(A, "one")]),
        ([chunk(content="a") | {"citations": [B, A], "search_results": [{"url": A}]}] * 2, [(B, None), (A, None)]),
        ([chunk(content="a") | {"web_search": [{"link": A, "title": "T"}]}], [(A, None)]),
        ([chunk(executed_tools=[{"search_results": {"results": [{"url": A}]}}]), chunk(content="a")], [(A, None)]),
        ([chunk(annotations=[nested(A, 0, 0)])], [(A, None)]),
        (
            [chunk(content="one."), chunk(reasoning="Hm"), chunk(content=" two", annotations=[nested(A, 0, 3)])],
            [(A, "one")],
        ),
        (
            [chunk(content="一🦉"), chunk(reasoning="Hm"), chunk(content="二三", annotations=[nested(A, 1, 3)])],
            [(A, "🦉"), (A, "二")],
        ),
        ([chunk(annotations=[nested(A, 2, 3)] * 2), chunk(content="一"), chunk(content="🦉二")], [(A, "二")]),
        ([chunk(content="a", executed_tools=[{"browser_results": [{"url": A}]}])], [(A, None)]),
        ([chunk(context={"citations": [{"url": B}, {"url": A}]}), chunk(content="a")], [(B, None), (A, None)]),
    ],
)
async def test_sources_on_chat_completions(chunks, expected):
    reply = await decode(CHAT, sse(*chunks, chunk("stop")))
    assert cited(reply) == expected
    assert not reply.text or all(block.text for block in reply.content if isinstance(block, TextContent))


async def test_the_words_of_a_page_that_claude_cites_through_openrouter():
    annotation = {"type": "web_search_citation", "web_search_citation": {"url": A, "cited_text": "Owls hoot."}}
    [citation] = (await decode(CHAT, sse(chunk("stop", content="a", annotations=[annotation])))).citations
    assert (citation.url, citation.cited_text) == (A, "Owls hoot.")


async def test_mistrals_references_mark_each_place_where_they_stand():
    reference = {"type": "reference", "reference_ids": [1]}
    reply = await decode(CHAT, sse(chunk("stop", content=["One🦉", reference, " two", reference])))
    assert [(each.start, each.end, each.data) for each in reply.citations] == [(4, 4, reference), (8, 8, reference)]


async def test_an_annotation_without_a_number_is_cited_once():
    again = event("output_text.annotation.added", annotation=link(A, 3, 6))
    assert cited(await decode(RESPONSES, sse(*STREAMED[:2], again, again))) == [(A, "one")]


def grounded(urls, *supports):
    metadata = {
        "groundingChunks": [{"web": {"uri": url}} for url in urls],
        "groundingSupports": [{"segment": segment, "groundingChunkIndices": [number]} for segment, number in supports],
    }
    return google.chunk(candidate={"groundingMetadata": metadata})


ONE, TWO = {"startIndex": 7, "endIndex": 10}, {"startIndex": 12, "endIndex": 15}


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([grounded([A, B], (ONE, 0), (TWO, 1))], [(A, "one"), (B, "two")]),
        ([grounded([A], (ONE, 0)), grounded([B], (TWO, 1))], [(A, "one"), (B, "two")]),
        ([grounded([A], (ONE, 0)), grounded([A, B], (ONE, 0), (TWO, 1))], [(A, "one"), (B, "two")]),
        ([grounded([], (TWO, 1)), grounded([A, B], (ONE, 0))], [(A, "one"), (B, "two")]),
        ([grounded([A, B], ({"endIndex": 6}, 1))], [(B, "é🦉"), (A, None)]),
        ([grounded([A], ({"partIndex": 3, "startIndex": 1, "endIndex": 4, "text": "two"}, 0))], [(A, "two")]),
        ([grounded([A], ({"startIndex": 7, "endIndex": 15}, 0), (ONE, 9))], [(A, "one."), (A, " two")]),
        ([google.chunk(candidate={"citationMetadata": {"citationSources": [{**TWO, "uri": A}]}})], [(A, "two")]),
    ],
)
async def test_geminis_bytes_become_characters_of_the_right_block(chunks, expected):
    code = {"executableCode": {"language": "PYTHON", "code": "1"}}
    parts = [{"text": "Hm", "thought": True}, {"text": "é🦉 "}, {"text": "one."}, code, {"text": " two"}]
    assert cited(await decode(GEMINI, google.unchecked(*map(google.chunk, parts), *chunks, google.STOP))) == expected


@pytest.mark.parametrize("quoted", [{}, {"text": "二三"}])
async def test_a_passage_that_comes_before_its_text_waits_for_it(quoted):
    early = grounded([A], ({"startIndex": 7, "endIndex": 13, **quoted}, 0))
    body = google.unchecked(google.chunk({"text": "一🦉二"}), early, google.chunk({"text": "三四"}), google.STOP)
    assert cited(await decode(GEMINI, body)) == [(A, "二三")]


async def test_the_pages_of_a_retrieved_document():
    source = {"retrievedContext": {"ragChunk": {"text": "Owls hoot.", "pageSpan": {"firstPage": 2, "lastPage": 3}}}}
    found = google.chunk({"text": "a"}, candidate={"groundingMetadata": {"groundingChunks": [source, {}]}})
    [citation] = (await decode(GEMINI, google.unchecked(found, google.STOP))).citations
    assert (citation.cited_text, citation.pages) == ("Owls hoot.", (2, 3))
