from collections import Counter

import anyio
import attrs

from anyio_events import ToolCall
from anyio_events.harness import AgentHarness
from anyio_events.provider import InProcessModel
from anyio_events.testing import ScriptedModel

PATIENCE = 60  # seconds


def agent_of(*replies, tools=(), **options):
    """An agent function whose runs share one script. The model is its attribute ``model``."""
    model = replies[0] if replies and isinstance(replies[0], InProcessModel) else ScriptedModel(*replies)

    def agent(session, user):
        return AgentHarness(model, session=session, tools=tools, **options)

    agent.model = model
    return agent


@attrs.frozen(init=False)
class Speaker(InProcessModel):
    """A model that says what the test tells it to, when it does. None ends the reply."""

    words: list = attrs.field(kw_only=True)
    closed: list = attrs.field(kw_only=True)

    def __init__(self):
        self.__attrs_init__(id="speaker", api="speaker", provider="test", words=[], closed=[])

    def say(self, *words):
        self.words.extend(words)

    async def generate(self, request, writer):
        try:
            while True:
                await eventually(lambda: self.words)
                if (word := self.words.pop(0)) is None:
                    return writer.finish()
                writer.text(0, word)
        finally:
            self.closed.append(True)


def call(name, call_id="c1", **arguments):
    return ToolCall(call_id, name, arguments)


async def eventually(condition):
    with anyio.fail_after(PATIENCE):
        while not condition():
            await anyio.sleep(0.005)


async def follow(run, after=0):
    with anyio.fail_after(PATIENCE):
        async with run.follow(after) as events:
            return [event async for event in events]


async def read_until(events, text):
    """Read until the text of the deltas ends in ``text``."""
    seen = []
    with anyio.fail_after(PATIENCE):
        while not text_of(seen).endswith(text):
            seen.append(await anext(events))
    return seen


async def rest_of(events):
    with anyio.fail_after(PATIENCE):
        return [event async for event in events]


def text_of(events):
    updates = (event.data["assistantMessageEvent"] for event in events if event.data["type"] == "message_update")
    return "".join(update["delta"] for update in updates if update["type"] == "text_delta")


def ending(events):
    """Check that these are all the events of a run, each once and balanced, and return why it ended."""
    assert [event.number for event in events] == list(range(1, len(events) + 1))
    kinds = [event.data["type"] for event in events]
    assert (kinds[0], kinds[-1]) == ("agent_start", "agent_end")
    counts = Counter(kinds)
    assert counts["agent_start"] == 1
    for part in "agent", "turn", "message", "tool_execution":
        assert counts[f"{part}_start"] == counts[f"{part}_end"], kinds
    return events[-1].data["reason"]


async def said(chat):
    return [each.message.text for each in (await chat.history()).messages]


def stop_renewing(runs):
    """Make a worker as good as frozen for the others, while it goes on trying to write."""

    async def nothing(*_):
        return {}

    records = runs._worker.records
    records.renew = records.news = records.lapsed = nothing
