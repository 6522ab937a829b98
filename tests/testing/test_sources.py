"""Searches, citations and reasoning tokens arrive as they were scripted."""

import pytest

from anyio_events import Citation, Sentences, TextContent, TransformedModel, Usage, WebSearch, complete, stream
from anyio_events.provider import InProcessModel
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply
from tests.client.test_transforms import Shout
from tests.properties.support import read_all
from tests.wires.support import APIS

pytestmark = pytest.mark.anyio

PAGE = Citation("https://example.com/sky", "The sky", start=2, end=5)
REPLY = ScriptedReply(
    ["北京: ", TextContent("a 晴れ日", citations=[PAGE])], searches="weather", usage=Usage(10, 20, reasoning=5)
)


def cited(message):
    blocks = [block for block in message.content if isinstance(block, TextContent)]
    return [(each.url, each.title, block.text[each.start : each.end]) for block in blocks for each in block.citations]


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: TransformedModel(model, Sentences)])
async def test_a_scripted_model(wrap):
    events = await read_all(stream(wrap(ScriptedModel(REPLY)), "Hi", tools=[WebSearch()]))
    message = events[-1].message
    searches = [(event.search.queries, event.search.done) for event in events if event.type == "search"]
    assert searches == [(("weather",), False), (("weather",), True)]
    assert (message.content, events[-2].partial.citations) == (REPLY.content, message.citations)
    assert (message.usage.reasoning, message.usage.searches) == (5, 1)


async def test_a_citation_covers_the_whole_of_a_text_that_changed():
    message = await complete(TransformedModel(ScriptedModel(REPLY), Shout), "Hi")
    assert cited(message) == [(PAGE.url, PAGE.title, "A 晴れ日")]


async def test_a_replay_keeps_them():
    first = await complete(ScriptedModel(REPLY), "Hi")

    class Replaying(InProcessModel):
        async def answer(self, call):
            call.replay(first)

    again = await complete(Replaying("", "", ""), "Hi")
    assert (again.content, again.searches) == (first.content, first.searches)


@pytest.mark.parametrize("api", APIS)
async def test_a_loopback_server(api):
    async with LoopbackServer(REPLY) as server:
        message = (await read_all(stream(server.model(api), "Hi")))[-1].message
    whole_blocks, is_bedrock = api in ("anthropic-messages", "bedrock-converse-stream"), api.startswith("bedrock")
    assert cited(message) == [(PAGE.url, PAGE.title, "a 晴れ日" if whole_blocks else "晴れ日")]
    usage = message.usage
    assert (usage.output, usage.reasoning, usage.searches) == ((20, 0, 0) if is_bedrock else (20, 5, 1))
    tells_queries = not is_bedrock and api != "openai-completions"
    assert [search.queries for search in message.searches] == [("weather",)] * tells_queries


@pytest.mark.parametrize("api", ["anthropic-messages", "bedrock-converse-stream"])
async def test_a_cited_document(api):
    citation = Citation(title="Report", cited_text="It rose.", document=1, pages=(2, 3))
    async with LoopbackServer(TextContent("Up.", citations=[citation])) as server:
        [got] = (await complete(server.model(api), "Hi")).citations
    assert (got.title, got.cited_text, got.document, got.pages) == ("Report", "It rose.", 1, (2, 3))
