"""Transforms of text, on a model and on a stream."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anyio_events import TextContent, ThinkingContent, ToolCall, Usage, stream
from anyio_events.client import Sentences, TransformedModel, transform_text
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply, check_protocol
from tests.properties.support import read_all
from tests.wires.support import APIS

pytestmark = pytest.mark.anyio


class Shout:
    """Holds everything back."""

    def __init__(self):
        self.held = ""

    def feed(self, text):
        self.held += text
        return ""

    def flush(self):
        return self.held.replace("a", "A")


@pytest.fixture(params=["model", "stream"])
def transformed(request):
    def on_model(model, transform, **settings):
        return stream(TransformedModel(model, transform), "Hi", **settings)

    def on_stream(model, transform, **settings):
        return transform_text(stream(model, "Hi", **settings), transform, output_type=settings.get("output_type"))

    return on_model if request.param == "model" else on_stream


@pytest.mark.parametrize("api", APIS)
async def test_only_the_text_changes(transformed, api):
    content = [
        ThinkingContent("a thought", "c2ln"),
        "a cat",
        ToolCall("c1", "add", {"a": 1}),
        ToolCall("c2", "now", {}),
    ]
    async with LoopbackServer(ScriptedReply(content, usage=Usage(3, 4)), repeat=True) as server:
        plain = (await read_all(stream(server.model(api), "Hi")))[-1].message
        events = await read_all(transformed(server.model(api), Shout))
    message = events[-1].message
    assert {event.partial.text for event in events} == {"", "A cAt"}
    assert (message.content[0], message.tool_calls, message.usage) == (plain.content[0], plain.tool_calls, plain.usage)


@pytest.mark.parametrize("stop", ["abort", "scope", "leave", "timeout", "failure"])
async def test_any_stop_flushes_and_keeps_the_usage(transformed, stop):
    ending = {"failure": "server"} if stop == "failure" else {"hang": True}
    model = ScriptedModel(ScriptedReply("a cat", usage=Usage(3, 4), **ending))
    async with transformed(model, Shout, timeout=0.2 if stop == "timeout" else None) as events:
        seen = [await events.receive(), await events.receive()]
        if stop != "leave":
            {"abort": events.abort, "scope": events.cancel_scope.cancel}.get(stop, bool)()
            await events.result()
    message = events.result_nowait()
    check_protocol(seen + [event async for event in events], message)
    assert (message.text, message.usage.input, message.usage.output) == ("A cAt", 3, 4)
    assert (message.failure and message.failure.kind) == {"timeout": "timeout", "failure": "server"}.get(stop)


@pytest.mark.parametrize("method", ["feed", "flush"])
async def test_a_transform_that_raises_fails_the_reply_and_lets_nothing_through(transformed, method):
    broken = type("Broken", (Shout,), {method: lambda *_: int("no")})
    async with LoopbackServer(ScriptedReply(["secret", ToolCall("c", "add", {})], hang=True)) as server:
        with anyio.fail_after(10):
            async with transformed(server.model(), broken) as events:
                check_protocol([event async for event in events], message := events.result_nowait())
        await server.wait_closed()
    assert (message.content, message.failure.kind) == ((TextContent(""),), "internal")
    assert "a transform raised ValueError" in message.error_message


@dataclass
class Pet:
    kind: str


@dataclass
class Cat:
    kind: Literal["cAt"]


async def test_the_output_is_read_from_the_new_text(transformed):
    events = await read_all(transformed(ScriptedModel(["A remark.", '{"kind": "cat"}']), Shout, output_type=Pet))
    assert events[-1].message.output == Pet("cAt")
    events = await read_all(transformed(ScriptedModel('{"kind": "", "b": false}'), Shout, output_type=Pet))
    assert (events[-1].error.failure.kind, events[-1].error.output) == ("invalid_output", None)


async def test_output_that_did_not_fit_is_judged_again_and_its_error_quotes_no_old_text(transformed):
    events = await read_all(transformed(ScriptedModel('{"kind": "cat"}'), Shout, output_type=Cat))
    assert (events[-1].type, events[-1].message.output) == ("done", Cat("cAt"))
    events = await read_all(transformed(ScriptedModel('{"kind": "banana"}'), Shout, output_type=Cat))
    assert events[-1].error.failure.kind == "invalid_output"
    assert "bAnAnA" in events[-1].error.error_message


def test_an_instance_in_place_of_its_class_is_refused(transformed):
    with pytest.raises(TypeError, match="give its class"):
        transformed(ScriptedModel("Hi"), Shout())


@given(st.lists(st.integers(0, 60)))
def test_sentences_do_not_depend_on_the_deltas(cuts):
    sentences = ["Pi is 3.14. ", 'He said "no!" ', "晴れ。", "A list:\n", "Why?! ", "And so"]
    text, edges, splitter = "".join(sentences), sorted({0, *cuts, 99}), Sentences()
    given_out = [each for start, end in pairwise(edges) for each in splitter.feed(text[start:end])]
    assert [*given_out, splitter.flush()] == sentences


async def test_a_stream_that_is_open_already_can_be_transformed():
    async with stream(ScriptedModel("a cat"), "Hi") as source, transform_text(source, Shout) as events:
        assert [text async for text in events.text_deltas()] == ["A cAt"]


async def test_text_deltas_gives_only_transformed_text(transformed):
    async with LoopbackServer("A cat. And a dog. And") as server, transformed(server.model(), Sentences) as events:
        texts = [text async for text in events.text_deltas()]
    assert "".join(texts) == "A cat. And a dog. And"
    assert all(text.endswith(". ") for text in texts[:-1])
