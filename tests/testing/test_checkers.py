"""The checkers must fail for what they are there to find."""

import json
from functools import partial

import anyio
import attrs
import msgspec
import pytest
from hypothesis import Phase, settings
from hypothesis.strategies import just

from anyio_events import AssistantMessage, AssistantMessageEventStream, Model, Usage, complete, stream
from anyio_events.client import FallbackModel, LimitedModel, Sentences, TransformedModel
from anyio_events.core import OwnedTask
from anyio_events.provider import MessageWriter, SSEFramer, WrapperModel, get_wire
from anyio_events.testing import (
    ScriptedModel,
    ScriptedReply,
    check_protocol,
    check_wire,
    check_wrapper,
    encode_reply,
    strategies,
)


def valid_events():
    """start, text_start, text_delta, text_end, toolcall_start, toolcall_delta, toolcall_end, done"""
    writer = MessageWriter(Model("m", "api", "vendor"), (events := []).append)
    writer.text(0, "a")
    writer.start_tool_call(0, "c1", "add")
    writer.arguments(0, '{"a": 1}')
    writer.finish()
    return events


def without(at):
    return lambda events: events[:at] + events[at + 1 :]


def changed(at, **fields):
    return lambda events: [*events[:at], msgspec.structs.replace(events[at], **fields), *events[at + 1 :]]


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda events: [], "1 .*no events"),
        (without(0), "1 .*start must come first"),
        (without(7), "1 .*terminal event must come last"),
        (lambda events: events + events[-1:], "1 .*only once"),
        (without(1), "2 .*has not started"),
        (changed(1, content_index=1), "2 .*next index is 0"),
        (changed(2, delta=""), "2 .*delta is empty"),
        (changed(3, content="b"), "2 .*not the sum"),
        (without(3), "2 .*has not ended"),
        (changed(2, delta="b"), r"3 .*at event 2 \(text_delta\)"),
        (changed(7, message=AssistantMessage(stop_reason="toolUse")), "4 .*0 blocks"),
        (changed(7, reason="stop"), "4 .*stop reason"),
        (without(6), "5 .*complete"),
        (changed(2, delta="\ud83d"), "6 .*surrogate"),
    ],
)
def test_check_protocol_names_the_broken_invariant(damage, complaint):
    with pytest.raises(AssertionError, match=f"invariant {complaint}"):
        check_protocol(damage(valid_events()))


def test_check_protocol_compares_the_result():
    events = valid_events()
    check_protocol(iter(events), events[-1].message)
    with pytest.raises(AssertionError, match="the result is not the terminal message"):
        check_protocol(events, events[-2].partial)


CHAT = get_wire("openai-completions")


class ForgetfulFramer:
    def feed(self, data):
        return SSEFramer().feed(data)


class TrustingDecoder:
    def __init__(self, writer, request):
        self.inner = CHAT.decoder(writer, request)

    def feed(self, name, payload):
        self.inner.feed(name, payload)
        if payload != b"[DONE]":
            len(json.loads(payload)["choices"])


def hasty_decoder(writer, request):
    writer.set_stop_reason("stop")
    return CHAT.decoder(writer, request)


def deaf_decoder(writer, request):
    writer.text = lambda key, delta: None
    return CHAT.decoder(writer, request)


@pytest.fixture
def no_shrinking():
    before = settings.get_current_profile_name()
    settings.register_profile("search", settings.default, phases=[Phase.generate], max_examples=500)
    settings.load_profile("search")
    yield
    settings.load_profile(before)


@pytest.mark.parametrize(
    ("parts", "complaint"),
    [
        ({"framer": ForgetfulFramer}, "depend on how the bytes were split"),
        ({"decoder": hasty_decoder}, "presented as whole"),
        ({"decoder": deaf_decoder}, "was decoded as"),
    ],
)
def test_check_wire_finds_a_faulty_wire(no_shrinking, parts, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_wire(attrs.evolve(CHAT, **parts), partial(encode_reply, CHAT.api), replies=strategies.replies())


def test_check_wire_finds_the_one_field_that_is_trusted_from_a_single_reply():
    wire = attrs.evolve(CHAT, decoder=TrustingDecoder)
    with pytest.raises(AssertionError, match="the wire raised"):
        check_wire(wire, partial(encode_reply, CHAT.api), replies=just(ScriptedReply("Hi")))


@pytest.mark.anyio
@pytest.mark.parametrize("how", ["abort", "cancel_scope", "outer_scope", "task_cancel", "leave", "raise"])
async def test_a_stop_after_the_end_leaves_the_reply_whole(how):
    events = await strategies.AbortPoint(how, events=30, ticks=0).stop(stream, ScriptedModel("One two"), "Hi")
    assert (events[-1].type, events[-1].partial.text) == ("done", "One two")


@pytest.mark.anyio
@pytest.mark.parametrize("how", ["outer_scope", "task_cancel", "raise"])
async def test_a_stop_that_is_swallowed_is_found(how):
    class Swallowing(AssistantMessageEventStream):
        async def __aexit__(self, *exc_info):
            await super().__aexit__(*exc_info)
            return True

    with pytest.raises(AssertionError, match="swallowed"):
        await strategies.AbortPoint(how, events=0, ticks=0).stop(Swallowing)


@pytest.mark.anyio
async def test_a_stopped_reply_is_checked_against_the_protocol():
    def without_a_start():
        events = AssistantMessageEventStream()
        events.push(valid_events()[1])
        return events

    with pytest.raises(AssertionError, match="start must come first"):
        await strategies.AbortPoint("abort", events=1, ticks=0).stop(without_a_start)


class Leaky(WrapperModel):
    async def answer(self, call):
        OwnedTask(anyio.sleep_forever).start()
        await call.forward(self.model)


class Forgetful(WrapperModel):
    async def answer(self, call):
        call.writer.text(0, (await complete(self.model, call.request.context)).text)
        call.writer.finish()


class Repetitive(WrapperModel):
    async def answer(self, call):
        if (await call.forward(self.model)).failure:
            await call.forward(self.model)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_check_wrapper_passes_ours(backend):
    check_wrapper(lambda model: LimitedModel(TransformedModel(FallbackModel(model, model), Sentences)), backend=backend)


@pytest.mark.parametrize(
    ("wrapper", "fault"), [(Leaky, "still running"), (Forgetful, "usage was lost"), (Repetitive, "only one model")]
)
def test_check_wrapper_catches(wrapper, fault):
    with pytest.raises(AssertionError, match=fault):
        check_wrapper(wrapper, replies=just(ScriptedReply("a b", usage=Usage(1, 2), failure="server")))
