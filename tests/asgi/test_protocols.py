"""The protocols without a server: requests, and events in ways that the tests with real clients don't reach."""

import json

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anyio_events import (
    AssistantMessage,
    AssistantMessageEventStream,
    EventStream,
    Model,
    SystemMessage,
    ToolCall,
    stream,
)
from anyio_events.agent import Agent, Approve, Deny, MessageEndEvent, ToolContext, tool
from anyio_events.asgi import EventDecoder, EventEncoder, EventStreamResponse, parse_request
from anyio_events.harness import Session
from anyio_events.testing import ScriptedModel, ScriptedReply
from tests.asgi import bodies
from tests.asgi.support import Browser, frames_of
from tests.asgi.support_chat import SECRET, Support

pytestmark = pytest.mark.anyio

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "\ud83d", "user", "tool", "file", "data:,", "1-"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["role", "type", "id", "file"]), inner),
    max_leaves=4,
)


async def sent(events, protocol, **options):
    return frames_of((await Browser().visit(EventStreamResponse(events, protocol=protocol, **options))).body.decode())


def types(frames):
    return [frame["type"] for frame in frames]


def places(value):
    for key, inner in enumerate(value) if isinstance(value, list) else value.items():
        yield value, key
        if isinstance(inner, list | dict):
            yield from places(inner)


@pytest.mark.parametrize(("protocol", "seed"), [(name, seed) for name in bodies.SEEDS for seed in bodies.SEEDS[name]])
@given(st.data())
def test_a_request_with_any_part_changed_is_read_or_refused(protocol, seed, data):
    assert parse_request(seed, protocol).chat == "c"
    body = json.loads(seed)
    holder, key = data.draw(st.sampled_from(list(places(body))))
    holder[key] = data.draw(JSON)
    try:
        request = parse_request(json.dumps(body).encode(), protocol)
    except ValueError as error:
        assert 10 < len(str(error).encode()) < 500
    else:
        assert request.message or request.decisions or request.regenerate


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b"[" * 100_000, b'{"id":' * 100_000], ids=len)
def test_what_is_no_json_object_is_refused(body):
    with pytest.raises(ValueError, match="JSON"):
        parse_request(body, "vercel")


def test_a_body_of_tiny_values_is_refused_before_it_is_parsed():
    with pytest.raises(ValueError, match="more than 1,000,000"):
        parse_request(b'{"id":"c","messages":[' + b"{}," * 600_000, "vercel")


@pytest.mark.parametrize("payload", [None, "yes", {"approved": "no"}, {"approved": True, "editedArgs": {}}])
def test_an_unclear_answer_to_an_interrupt_approves_nothing(payload):
    resume = [{"interruptId": "1-c", "status": "resolved", "payload": payload}]
    with pytest.raises(ValueError, match="approved"):
        parse_request(json.dumps({"threadId": "c", "runId": "r", "resume": resume}).encode(), "ag-ui")


async def test_a_bare_reply_whose_calls_are_the_browsers():
    model = ScriptedModel(["Hi", ToolCall("c", "where", {})], repeat=True)
    frames = await sent(stream(model, "Hi"), "vercel")
    assert frames[-3:] == [
        {"type": "tool-input-available", "toolCallId": "c", "toolName": "where", "input": {}},
        {"type": "finish-step"},
        {"type": "finish", "finishReason": "tool-calls"},
    ]
    assert types(await sent(stream(model, "Hi"), "ag-ui")) == [
        "RUN_STARTED",
        *("TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END"),
        *("TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_END"),
        "RUN_FINISHED",
    ]


async def test_the_browser_never_runs_a_call_of_a_reply_that_failed():
    frames = await sent(stream(ScriptedModel(ScriptedReply(ToolCall("c", "x", {}), failure="server")), "Hi"), "vercel")
    assert ("tool-input-available" in types(frames), types(frames)[-1]) == (False, "error")


@pytest.mark.parametrize("protocol", ["vercel", "ag-ui", "pi"])
@pytest.mark.parametrize(("prompt", "secret"), [("fail auth", "errors"), ("broken", "errors"), ("weather", "details")])
async def test_reveal_sends_what_is_otherwise_hidden(protocol, prompt, secret):
    for reveal in ([], [secret]):
        frames = await sent(Support()(Session(), "ann").stream(prompt), protocol, reveal=reveal)
        assert (SECRET in str(frames)) == bool(reveal)


def test_a_system_message_and_a_request_id_stay_on_the_server():
    assert EventEncoder().encode(MessageEndEvent(SystemMessage(SECRET))) == []
    assert SECRET not in str(EventEncoder().encode(MessageEndEvent(AssistantMessage(request_id=SECRET))))


@pytest.mark.parametrize(("protocol", "field"), [("vercel", "errorText"), ("ag-ui", "message")])
async def test_a_limit_is_explained(protocol, field):
    agent = Agent(ScriptedModel(ToolCall("c", "missing", {}), repeat=True), max_turns=1)
    assert "too many steps" in (await sent(agent.stream("Go"), protocol))[-1][field]


@pytest.mark.parametrize("protocol", ["vercel", "ag-ui", "pi"])
async def test_a_search_is_seen_while_it_is_under_way(protocol):
    browser, events = Browser(), AssistantMessageEventStream()

    async def search(events):
        writer = events.open_writer(Model("m", "a", "p"))
        writer.search(0, ["kettles"])
        await browser.wait_for(b"kettles")
        writer.text(1, "Found")
        writer.set_stop_reason("stop")
        writer.finish()

    await browser.visit(EventStreamResponse(events.running(search), protocol=protocol))
    assert (b'"tool-output-available"' if protocol == "vercel" else b'"done":true') in browser.body


@pytest.mark.parametrize("protocol", ["vercel", "ag-ui"])
async def test_progress_grows_linearly(protocol):
    @tool
    async def build(lines: int, context: ToolContext) -> str:
        """Reports all of its output so far."""
        for count in range(lines):
            await context.progress("x" * 1000 * count)
        return "built"

    async def size(lines):
        agent = Agent(ScriptedModel(ToolCall("c", "build", {"lines": lines}), "Done"), tools=[build])
        return len(str(await sent(agent.stream("Go"), protocol)))

    assert await size(200) < 12 * await size(20)


async def test_keys_that_the_ai_sdk_refuses_are_sent_as_text():
    @tool
    async def fetch() -> str:
        """Gives a stranger's JSON."""
        return '{"__pro\\u0074o__": 1}'

    agent = Agent(ScriptedModel(ToolCall("c", "fetch", {}), "Done"), tools=[fetch])
    [result] = [frame for frame in await sent(agent.stream("Go"), "vercel") if "output" in frame]
    assert result["output"] == '{"__proto__":1}'


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        ("pi", ["n", "n"]),
        ("vercel", ["start", "data-n", "data-n", "finish"]),
        ("ag-ui", ["RUN_STARTED", "CUSTOM", "CUSTOM", "RUN_FINISHED"]),
    ],
)
async def test_the_last_event_of_a_stream_of_ones_own_follows_on_end(protocol, expected):
    browser, seen = Browser(), []

    async def count(events):
        await events.send(1)
        await events.send(2)

    async def save(_):
        await anyio.wait_all_tasks_blocked()
        seen.append(browser.body)

    events = EventStream(lambda number: number == 2, str).running(count)
    await browser.visit(
        EventStreamResponse(events, protocol=protocol, on_end=save, custom=lambda n: {"type": "n", "n": n})
    )
    assert (b'"n":1' in seen[0], b'"n":2' in seen[0]) == (True, False)
    assert types(frames_of(browser.body.decode())) == expected


@pytest.mark.parametrize("name", ["start", "search", "done", "error"])
def test_an_event_of_ones_own_may_have_a_common_name(name):
    form = {"type": name, "error": "no", "message": "Hi"}
    assert EventEncoder("vercel", custom=dict).encode(form)[1:] == [{"type": f"data-{name}", "data": form}]


async def test_runs_that_pause_go_on_and_withdraw_are_decoded_and_can_be_cut_anywhere():
    harness = Support()(Session(), "ann")
    prompts = [lambda: "both", lambda: [Approve(harness.awaiting[0].id)], lambda: [Deny(harness.awaiting[0].id)]]
    for prompt in [*prompts, lambda: "refund", lambda: "draft"]:
        encoder = EventEncoder(reveal=["errors", "replay", "details"])
        async with harness.stream(prompt()) as run:
            pairs = [(event, json.loads(json.dumps(form))) async for event in run for form in encoder.encode(event)]
        for count in range(1, len(pairs) + 1):
            decoder = EventDecoder()
            events = [event for _, form in pairs[:count] for event in decoder.decode(form)] + decoder.cut()
            kinds = [event.type for event in events]
            assert (kinds[-1], kinds.count("agent_end"), decoder.ended) == ("agent_end", 1, True)
            for each in ("turn", "message", "tool_execution"):
                assert kinds.count(f"{each}_start") == kinds.count(f"{each}_end")
        originals = [event for event, _ in pairs]
        assert kinds == [event.type for event in originals]
        assert events[-1] == originals[-1]


def test_mistakes():
    with pytest.raises(ValueError, match="protocol must be one of"):
        EventEncoder("agui")
    with pytest.raises(ValueError, match="not one of our events"):
        EventDecoder().decode({})
