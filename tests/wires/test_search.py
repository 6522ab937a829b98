"""Asking for a web search, and reading what it did, on OpenAI's and Google's wires."""

import pytest
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from anyio_events import Context, Search, UserLocation, WebSearch

from .google import support as google
from .google.rules import check_request as check_gemini
from .histories import TOOL
from .openai_chat.sdk_types import check_type
from .openai_chat.support import chunk, sse
from .openai_responses.support import added, done, ending, message, web_search
from .support import decode, exchange, plain_model, request_body

pytestmark = pytest.mark.anyio

CHAT, RESPONSES, GEMINI = "openai-completions", "openai-responses", "google-generative-ai"
FULL = WebSearch(max_uses=2, allowed_domains="a.com", location=UserLocation(city="Oslo"))
OSLO = {"type": "approximate", "city": "Oslo"}
BLOCKING = WebSearch(blocked_domains="a.com")


def searching(search, *tools):
    return Context("Hi", tools=[*tools, search])


async def test_openais_search():
    body = await request_body(plain_model(RESPONSES), searching(FULL, TOOL))
    check_type(body, ResponseCreateParamsStreaming)
    assert body["tools"][1] == {"type": "web_search", "filters": {"allowed_domains": ["a.com"]}, "user_location": OSLO}
    assert body["max_tool_calls"] == 2


@pytest.mark.parametrize(
    ("api", "vendor", "search", "tool"),
    [
        (RESPONSES, "openai", WebSearch(), {"type": "web_search"}),
        (RESPONSES, "xai", BLOCKING, {"type": "web_search", "filters": {"excluded_domains": ["a.com"]}}),
        (CHAT, "openrouter", WebSearch(), {"type": "openrouter:web_search"}),
        (
            CHAT,
            "openrouter",
            FULL,
            {
                "type": "openrouter:web_search",
                "parameters": {"allowed_domains": ["a.com"], "max_uses": 2, "user_location": OSLO},
            },
        ),
        (GEMINI, "google", WebSearch(location=UserLocation(city="Oslo")), {"googleSearch": {}}),
        (GEMINI, "google-vertex", BLOCKING, {"googleSearch": {"excludeDomains": ["a.com"]}}),
    ],
)
async def test_each_vendors_form(api, vendor, search, tool):
    assert (await request_body(plain_model(api, provider=vendor), searching(search)))["tools"] == [tool]


@pytest.mark.parametrize(("api", "vendor"), [(RESPONSES, "openai"), (CHAT, "openrouter"), (GEMINI, "google")])
async def test_choosing_the_search_offers_it_alone(api, vendor):
    model = plain_model(api, provider=vendor)
    body = await request_body(model, searching(WebSearch(), TOOL), tool_choice="web_search")
    assert body["tools"] == (await request_body(model, searching(WebSearch())))["tools"]
    assert body.get("tool_choice") == "required" or "Search the web" in str(body["systemInstruction"])


async def test_gemini_searches_beside_functions():
    body = await request_body(plain_model(GEMINI), searching(WebSearch(), TOOL))
    check_gemini(body)
    assert (len(body["tools"]), body["toolConfig"]) == (2, {"includeServerSideToolInvocations": True})
    assert "tools" not in await request_body(plain_model(GEMINI), searching(WebSearch()), tool_choice="none")


@pytest.mark.parametrize(
    ("api", "vendor", "search", "words"),
    [
        (CHAT, "openai", WebSearch(), "no web search"),
        (CHAT, "groq", WebSearch(), "no web search"),
        (RESPONSES, "llamacpp", WebSearch(), "no web search"),
        (RESPONSES, "openai", BLOCKING, "no blocked_domains"),
        (RESPONSES, "xai", FULL, "no max_uses"),
        (GEMINI, "google", BLOCKING, "no blocked_domains"),
    ],
)
async def test_a_search_or_a_limit_that_the_vendor_lacks_fails_before_anything_is_sent(api, vendor, search, words):
    events, request = await exchange(plain_model(api, provider=vendor), context=searching(search))
    assert (request, events[-1].error.failure.kind) == (None, "invalid_request")
    assert words in events[-1].error.error_message


async def test_a_search_on_responses_is_seen_under_way_and_only_searching_is_counted():
    page = {**web_search("ws_2"), "action": {"type": "open_page", "url": "https://a.com"}}
    started = {"type": "web_search_call", "id": "ws_1", "status": "in_progress"}
    body = sse(added(started), done(web_search()), done(page, 1), ending(web_search(), page, message("Hi")))
    events, _ = await exchange(plain_model(RESPONSES), body, searching(WebSearch()))
    assert [event.search for event in events if event.type == "search"][:2] == [Search(), Search(("q",), done=True)]
    assert events[-1].message.usage.searches == 1


@pytest.mark.parametrize(("charge", "count"), [("query", 2), ("prompt", 1)])
async def test_geminis_searches_are_told_once(charge, count):
    kind = {"toolType": "GOOGLE_SEARCH_WEB", "id": "1"}
    parts = {"toolCall": {**kind, "args": {"queries": ["a"]}}}, {"toolResponse": kind}, {"text": "Hi"}
    last = google.chunk(stop="STOP", candidate={"groundingMetadata": {"webSearchQueries": ["", "a", "b"]}})
    body = google.sse(*map(google.chunk, parts), last, last)
    reply = await decode(plain_model(GEMINI, quirks={"search_charge": charge}), body)
    assert (reply.searches, reply.usage.searches) == ((Search(("a",), True), Search(("b",), True)), count)


async def test_openrouter_counts_its_searches():
    usage = {"prompt_tokens": 1, "server_tool_use_details": {"web_search_requests": 3}}
    assert (await decode(plain_model(CHAT), sse(chunk("stop") | {"usage": usage}))).usage.searches == 3
