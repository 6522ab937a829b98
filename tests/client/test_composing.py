"""Models made of models, and the seam that they are written on."""

import pickle
import threading
from contextlib import AsyncExitStack

import anyio
import pytest
import trio.testing

from anyio_events import (
    AnthropicOptions,
    Failure,
    Prices,
    ReplyError,
    TextContent,
    ThinkingContent,
    ToolCall,
    Usage,
    complete,
    complete_simple,
    stream,
)
from anyio_events.client import ConfiguredModel, FallbackModel, LimitedModel
from anyio_events.provider import InProcessModel, WrapperModel
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply, ServerResponse
from tests.properties.support import read_all

pytestmark = pytest.mark.anyio


def failing(kind, id="first", **fields):
    return ScriptedModel(ScriptedReply(failure=kind, usage=Usage(7)), id=id, repeat=True, **fields)


def answering(function):
    class Own(InProcessModel):
        async def answer(self, call):
            await function(call)

    return Own("own", "own", "own")


# Fallback


async def test_the_message_names_the_model_that_answered_and_has_its_price():
    second = ScriptedModel(ScriptedReply("fine", usage=Usage(1_000_000)), id="second", prices=Prices(3, 0))
    events = await read_all(stream(FallbackModel(failing("overloaded", prices=Prices(1, 0)), second), "Hi"))
    assert [event.partial.model for event in events] == ["first", *["second"] * 4]
    assert (events[-1].message.usage.input, events[-1].message.usage.cost.total) == (1_000_000, 3)


async def test_no_model_takes_over_after_content():
    first, second = ScriptedModel(ScriptedReply("So far", failure="server")), ScriptedModel("unused")
    message = await complete(FallbackModel(first, second), "Hi")
    assert (message.text, message.failure.kind, second.requests) == ("So far", "server", [])


@pytest.mark.parametrize(
    ("failure", "fields", "goes_on"),
    [
        ("auth", {}, True),
        ("quota", {}, True),
        ("internal", {"provider": "other"}, False),
        ("invalid_request", {}, False),
        ("invalid_request", {"provider": "other"}, True),
        (Failure("invalid_request", 404), {}, True),
        (Failure("invalid_request", 308), {}, True),
        ("content_filter", {}, False),
        ("context_overflow", {"context_window": 100}, False),
        ("context_overflow", {"context_window": 101}, True),
        ("context_overflow", {}, True),
    ],
)
async def test_a_model_that_would_fail_alike_is_not_asked(failure, fields, goes_on):
    models = failing(failure, context_window=100), ScriptedModel("fine", repeat=True, **fields)
    assert (await complete(FallbackModel(*models), "Hi")).text == "fine" * goes_on
    assert (await complete(FallbackModel(*models, when=lambda *_: not goes_on), "Hi")).text == "fine" * (not goes_on)


async def test_an_overflow_counts_for_all_later_models_and_their_members():
    small, large = ScriptedModel("small", context_window=50), ScriptedModel("large", context_window=500)
    overflowing = failing("context_overflow", context_window=100)
    assert (await complete(FallbackModel(overflowing, failing("server"), small), "Hi")).failure.kind == "server"
    inner = FallbackModel(failing("context_overflow", context_window=50), large)
    assert (await complete(FallbackModel(failing("context_overflow", context_window=100), inner), "Hi")).text == "large"


async def test_when_all_fail_each_failure_is_told_and_retries_do_not_multiply():
    async with LoopbackServer(ServerResponse.error(503, "x" * 5000, retry_after=0), repeat=True) as server:
        model = FallbackModel(LimitedModel(server.model(id="a")), FallbackModel(server.model(id="b"), failing("quota")))
        message = await complete(model, "Hi")
    assert (len(server.requests), message.failure.kind) == (6, "quota")
    assert all(told in message.error_message for told in ("loopback/a failed (overloaded", "loopback/b failed"))


async def test_a_member_with_a_timeout_of_its_own_is_given_up():
    slow = ConfiguredModel(ScriptedModel(ScriptedReply(hang=True)), timeout=0.001)
    assert (await complete(FallbackModel(slow, ScriptedModel("fine")), "Hi")).text == "fine"


async def test_the_callers_timeout_covers_all_members():
    second = ScriptedModel("unused")
    message = await complete(FallbackModel(ScriptedModel(ScriptedReply(hang=True)), second), "Hi", timeout=0.001)
    assert (message.stop_reason, message.failure.kind, second.requests) == ("aborted", "timeout", [])


async def test_each_key_goes_only_to_its_own_vendor_and_address():
    down = ServerResponse.error(503)
    async with LoopbackServer(down, repeat=True) as one, LoopbackServer(down, repeat=True) as two:
        model = FallbackModel(
            LimitedModel(one.model()),
            two.model(),
            one.model(provider="other"),
            FallbackModel(ConfiguredModel(two.model(), api_key="own"), one.model(id="again")),
            two.model(),
        )
        secrets = {"api_key": "first", "headers": {"x-secret": "1"}, "extra_body": {"private": 1}}
        await complete(model, "Hi", api_keys={"other": "others"}, max_retries=0, **secrets)

    def sent(server):
        return [(r.headers.get("x-api-key"), "x-secret" in r.headers, "private" in r.json) for r in server.requests]

    assert sent(one) == [("first", True, True), ("others", False, False), ("first", True, True)]
    assert sent(two) == [(None, False, False), ("own", False, False), (None, False, False)]


async def test_options_go_to_their_own_wire_and_reasoning_to_each_models_levels():
    async with LoopbackServer(ServerResponse.error(401), "fine") as server:
        model = FallbackModel(server.model("openai-completions"), server.model("anthropic-messages"))
        assert (await complete(model, "Hi", options=AnthropicOptions())).text == "fine"
    first, second = failing("auth", reasoning_levels=()), ScriptedModel("fine", reasoning_levels=("low", "high"))
    await complete_simple(FallbackModel(first, second), "Hi", reasoning="max")
    assert (first.requests[0].reasoning, second.requests[0].reasoning) == (None, "high")


def test_the_window_is_one_that_every_member_has():
    models = [ScriptedModel(context_window=window) for window in (300, None, 200)]
    assert LimitedModel(FallbackModel(*models)).context_window == 200


def test_a_composed_model_can_be_sent_to_another_process():
    model = pickle.loads(pickle.dumps(FallbackModel("openai/a", ConfiguredModel("groq/b", api_key="secret"))))
    assert ([inner.id for inner in model.wrapped], model.provider) == (["a", "b"], "openai")
    assert "secret" not in repr(model)


# Limits


async def test_replies_queue_in_order_and_one_that_leaves_the_queue_sends_nothing():
    inner = ScriptedModel(ScriptedReply(hang=True), repeat=True)
    model = LimitedModel(inner, concurrency=2)

    async def asked(count):
        with anyio.fail_after(10):
            while len(inner.requests) < count:
                await anyio.lowlevel.checkpoint()
        await anyio.wait_all_tasks_blocked()
        return sorted(int(request.context.messages[0].text) for request in inner.requests)

    async with AsyncExitStack() as blocks:
        streams = [await blocks.enter_async_context(stream(model, str(n))) for n in range(8)]
        assert await asked(2) == [0, 1]
        streams[2].abort()
        streams[0].abort()
        assert await asked(3) == [0, 1, 3]
        streams[1].abort()
        streams[4].abort()
        assert await asked(4) == [0, 1, 3, 5]


def test_waiting_in_the_queue_is_not_idle():
    model = LimitedModel(ScriptedModel(ScriptedReply("a b c", delay=8), repeat=True), concurrency=1)

    async def main():
        async with stream(model, "Hi", idle_timeout=10) as first, stream(model, "Hi", idle_timeout=10) as second:
            return (await first.result()).text, (await second.result()).text, trio.current_time()

    assert trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0)) == ("a b c", "a b c", 48)


def test_threads_with_different_event_loops_share_one_limit():
    running, peaks, texts = set(), [], []

    async def reply(request):
        running.add(id(request))
        peaks.append(len(running))
        await anyio.sleep(0.001)
        running.remove(id(request))
        return "fine"

    model = LimitedModel(ScriptedModel(reply, repeat=True), concurrency=2)

    async def ask():
        texts.append((await complete(model, "Hi", timeout=30)).text)

    async def main():
        async with anyio.create_task_group() as group:
            for _ in range(15):
                group.start_soon(ask)

    threads = [threading.Thread(target=anyio.run, args=[main], kwargs={"backend": b}) for b in ("asyncio", "trio") * 2]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (texts, max(peaks)) == (["fine"] * 60, 2)


# The seam


async def test_a_model_of_your_own_gets_its_key_and_retries_and_keeps_the_key_secret(monkeypatch):
    keys = []

    async def answer(call):
        keys.append(await call.api_key("OWN_API_KEY"))
        async with anyio.create_task_group():
            raise ReplyError(f"{keys[-1]} is busy", Failure("overloaded", retry_after=0))

    monkeypatch.setenv("OWN_API_KEY", "from-the-environment")
    assert (await complete(answering(answer), "Hi")).error_message == "[redacted] is busy"
    await complete(WrapperModel(answering(answer)), "Hi", api_key=lambda: "given", max_retries=0)
    assert keys == ["from-the-environment"] * 3 + ["given"]


def test_signs_of_life_and_a_slow_reader_are_not_idle():
    async def answer(call):
        for _ in range(5):
            await anyio.sleep(8)
            call.alive()
        for _ in range(2000):
            call.writer.text(0, "x")
            await call.writer.wait_for_reader()
        await anyio.sleep_forever()

    async def main():
        async with stream(answering(answer), "Hi", idle_timeout=10) as events:
            await anyio.sleep(100)
            message = await events.result()
        return len(message.text), message.failure.kind, 110 <= trio.current_time() < 111

    assert trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0)) == (2000, "timeout", True)


async def test_a_wrapper_finishes_its_work_before_the_terminal_event_and_may_overrule_it():
    async def guard(call):
        message = await call.forward(ScriptedModel(ScriptedReply("rude", usage=Usage(3, 4))))
        await anyio.sleep(0.001)
        raise ReplyError(f"{message.text} is not allowed", "content_filter")

    message = (await read_all(stream(answering(guard), "Hi")))[-1].error
    assert (message.text, message.usage.output, message.error_message) == ("rude", 4, "rude is not allowed")


async def test_a_wrapper_can_answer_itself_after_a_failure():
    async def apologise(call):
        stale = call.writer
        await call.forward(failing("server"))
        stale.text(0, "lost")
        call.writer.text(0, "Sorry.")
        call.writer.finish()

    message = (await read_all(stream(answering(apologise), "Hi")))[-1].message
    assert (message.text, message.model) == ("Sorry.", "own")


async def test_two_models_cannot_write_one_reply():
    async def twice(call):
        for text in ("one", "two"):
            await call.forward(ScriptedModel(text))

    message = await complete(answering(twice), "Hi")
    assert (message.text, "only one model" in message.error_message) == ("one", True)


async def test_a_model_that_forgets_to_finish_fails():
    message = await complete(answering(lambda call: anyio.sleep(0)), "Hi")
    assert (message.failure.kind, "finish()" in message.error_message) == ("internal", True)


async def test_a_replayed_message_is_the_same_and_free():
    content = [
        ThinkingContent("Hm.", "sig"),
        TextContent("So."),
        ToolCall("c1", "add", {}),
        ToolCall("c2", "b", {"a": 1}),
    ]
    first = await complete(ScriptedModel(ScriptedReply(content, usage=Usage(3, 4)), prices=Prices(1, 1)), "Hi")

    async def replay(call):
        call.replay(first)

    again = (await read_all(stream(answering(replay), "Hi")))[-1].message
    assert (again.content, again.stop_reason, again.model) == (first.content, "toolUse", "scripted")
    total = first.usage + again.usage
    assert (total.total_tokens, total.cost, total.final) == (7, first.usage.cost, True)
