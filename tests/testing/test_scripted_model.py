import subprocess
import sys

import anyio
import attrs
import pytest
import trio.testing

from anyio_events import Failure, Prices, ReplyError, TextContent, ThinkingContent, ToolCall, Usage, complete, stream
from anyio_events.client import FallbackModel
from anyio_events.testing import ScriptedModel, ScriptedReply, check_protocol

pytestmark = pytest.mark.anyio


async def events_of(model, **settings):
    async with stream(model, "Hi", **settings) as events:
        seen = [event async for event in events]
    check_protocol(seen, events.result_nowait())
    return seen


async def test_each_request_takes_the_next_reply_until_none_is_left():
    async def later(request):
        return [TextContent("three")]

    model = ScriptedModel("one", lambda request: request.context.messages[-1].text.upper(), later)
    assert [(await complete(model, prompt)).text for prompt in ("a", "two", "c")] == ["one", "TWO", "three"]
    last = await complete(model, "d", max_tokens=5)
    assert last.error_message == "the script has run out: it has 3 replies, and this is request 4"
    assert not last.failure.retryable
    assert [request.max_tokens for request in model.requests] == [None, None, None, 5]


async def test_a_copy_goes_on_with_the_same_script_and_repeat_cycles():
    model = ScriptedModel("a", "b", repeat=True, context_window=100)
    copy = attrs.evolve(model, id="other")
    assert [(await complete(each, "Hi")).text for each in (model, copy, model)] == ["a", "b", "a"]
    assert (copy.context_window, len(copy.requests), len({model, copy})) == (100, 3, 2)


async def test_blocks_and_usage_arrive_as_written():
    content = (ThinkingContent("Let me see.", "sig"), TextContent("One moment."), ToolCall("c1", "add", {"a": 1}))
    model = ScriptedModel(ScriptedReply(content, usage=Usage(1_000_000, 2)), prices=Prices(3, 0))
    done = (await events_of(model))[-1]
    assert (done.reason, done.message.content) == ("toolUse", content)
    assert (done.message.usage.output, done.message.usage.cost.total, done.message.usage.final) == (2, 3, True)


@pytest.mark.parametrize(("size", "deltas"), [(None, ["ab", " cde", " "]), (3, ["ab ", "cde", " "])])
async def test_delta_size(size, deltas):
    seen = await events_of(ScriptedModel(ScriptedReply("ab cde ", delta_size=size)))
    assert [event.delta for event in seen if event.type == "text_delta"] == deltas


async def test_an_incomplete_call_stays_incomplete():
    call = ToolCall("c1", "add", complete=False, raw_arguments='{"a": 1')
    done = (await events_of(ScriptedModel(ScriptedReply(call, stop_reason="length"))))[-1]
    assert (done.reason, done.message.content, list(done.message.tool_calls)) == ("length", (call,), [])


@pytest.mark.parametrize("failure", ["quota", Failure("quota", 402), ReplyError("no money", "quota")])
async def test_a_failure_follows_the_content(failure):
    message = (await events_of(ScriptedModel(ScriptedReply("So far", failure=failure))))[-1].error
    assert (message.text, message.failure.kind) == ("So far", "quota")


async def test_a_hanging_reply_waits_to_be_aborted():
    async with stream(ScriptedModel(ScriptedReply("So far", hang=True)), "Hi") as events:
        await anyio.wait_all_tasks_blocked()
        assert events.partial.stop_reason is None
    assert (events.result_nowait().stop_reason, events.result_nowait().text) == ("aborted", "So far")


def test_pacing_follows_a_virtual_clock():
    model = ScriptedModel(ScriptedReply("a b c d", delay=3600))
    clock = trio.testing.MockClock(autojump_threshold=0)
    message = trio.run(lambda: complete(model, "Hi", timeout=9000), clock=clock)
    assert (message.text, message.failure.kind) == ("a b", "timeout")


@pytest.mark.parametrize(
    "fields", [{"failure": "oops"}, {"stop_reason": "error"}, {"delta_size": 0}, {"hang": True, "failure": "auth"}]
)
def test_mistakes_in_a_script_raise_at_once(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        ScriptedReply("a", **fields)
    with pytest.raises(TypeError, match="got int"):
        ScriptedModel(3)


def test_importing_needs_no_test_tools():
    code = "import sys, anyio_events.testing; print({'hypothesis', 'pytest', 'trio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


async def test_an_assert_in_a_function_fails_the_test():
    def check(request):
        assert request.max_tokens == 5

    with pytest.raises(AssertionError, match="None == 5"):
        await complete(ScriptedModel(check), "Hi")
    with pytest.raises(AssertionError, match="None == 5"):
        async with stream(FallbackModel(ScriptedModel(check), ScriptedModel("unused")), "Hi") as events:
            seen = [event.type async for event in events]
    assert seen == ["start", "error"]


def test_the_idle_timeout_and_retries_apply_when_asked_for():
    model = ScriptedModel(
        ScriptedReply(hang=True), ScriptedReply(failure="server"), ScriptedReply("a b", delay=9, hang=True)
    )
    clock = trio.testing.MockClock(autojump_threshold=0)
    message = trio.run(lambda: complete(model, "Hi", idle_timeout=10, max_retries=5), clock=clock)
    assert (message.text, message.stop_reason, message.failure.kind) == ("a b", "error", "timeout")
    assert len(model.requests) == 3
