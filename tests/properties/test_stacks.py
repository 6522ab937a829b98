"""Any stack of wrappers, transforms, tee and merge keeps the promises, under any fault and any stop."""

from functools import partial

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anyio_events import AssistantMessageEventStream, Client, Usage, merge, stream, tee
from anyio_events.client import (
    ConfiguredModel,
    FallbackModel,
    LimitedModel,
    Sentences,
    TransformedModel,
    transform_text,
)
from anyio_events.provider import WrapperModel
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply, check_protocol, strategies
from tests.properties.support import read_all
from tests.wires.support import APIS

pytestmark = pytest.mark.anyio


class HoldsAll:
    def __init__(self):
        self.held = []

    def feed(self, text):
        self.held.append(text)
        return ""

    def flush(self):
        return self.held


class Recording(WrapperModel):
    """Remembers how the model at the bottom of the stack ended."""

    message = None

    async def answer(self, call):
        try:
            await call.forward(self.model)
        finally:
            self.message = call.partial


def behind_a_failure(model):
    return FallbackModel(ScriptedModel(ScriptedReply(failure="server", usage=Usage(99)), repeat=True), model)


def teed(source, *, other_leaves):
    async def produce(events):
        try:
            async with tee(source) as (ours, other):
                if other_leaves:
                    other.abort()
                async for event in ours:
                    await events.send(event)
        finally:
            for _ in range(ours.unread):
                events.push(ours.receive_nowait())
            check_protocol([other.receive_nowait() for _ in range(other.unread)], other.result_nowait())

    return AssistantMessageEventStream().running(produce)


def merged(source):
    async def produce(events):
        seen = ([], [])

        def take(index, event):
            seen[index].append(event)
            return index or events.push(event)

        try:
            async with merge(source, stream(ScriptedModel(ScriptedReply("a b", hang=True)), "Hi")) as both:
                async for item in both:
                    take(*item)
        finally:
            for _ in range(both.unread):
                take(*both.receive_nowait())
            check_protocol(seen[1], both.result_nowait()[1])

    return AssistantMessageEventStream().running(produce)


ON_MODELS = [
    WrapperModel,
    LimitedModel,
    behind_a_failure,
    partial(ConfiguredModel, temperature=0),
    partial(TransformedModel, transform=Sentences),
    partial(TransformedModel, transform=HoldsAll),
]
ON_STREAMS = [
    partial(transform_text, transform=Sentences),
    partial(transform_text, transform=HoldsAll),
    partial(teed, other_leaves=False),
    partial(teed, other_leaves=True),
    merged,
]
RESPONSES = strategies.replies(failures=True) | strategies.replies().flatmap(
    partial(strategies.faults, kinds=["cut", "close", "reset"])
)


@given(
    api=st.sampled_from(APIS),
    response=RESPONSES,
    on_model=st.lists(st.sampled_from(ON_MODELS), max_size=4),
    on_stream=st.lists(st.sampled_from(ON_STREAMS), max_size=3),
    point=st.none() | strategies.abort_points(),
)
async def test_any_stack(api, response, on_model, on_stream, point):
    def start(model, **settings):
        events = client.stream(model, "Hi", max_retries=0, **settings)
        for layer in on_stream:
            events = layer(events)
        return events

    before = {task.id for task in anyio.get_running_tasks()}
    async with LoopbackServer(response) as server:
        async with Client() as client:
            model = bottom = Recording(server.model(api))
            for layer in on_model:
                model = layer(model)
            events = await (read_all(start(model)) if point is None else point.stop(start, model))
        await server.wait_closed()
    assert {task.id for task in anyio.get_running_tasks()} <= before

    message, arrived = events[-1].partial, bottom.message
    assert not message.failure or message.failure.kind != "internal", message.error_message
    if arrived is not None:
        assert (message.content, message.usage) == (arrived.content, arrived.usage)
    if point is None:
        assert (message.stop_reason, message.failure) == (arrived.stop_reason, arrived.failure)
