"""What is sent, what is kept back, and what the reader makes of it, whole or cut."""

import gc

import anyio
import attrs
import httpx
import pytest

from anyio_events import (
    AssistantMessageEventStream,
    Failure,
    ImageContent,
    Model,
    ReplyError,
    TextContent,
    ThinkingContent,
    ToolCall,
    Usage,
    stream,
)
from anyio_events.agent import Agent, ToolContext, ToolError, ToolResult, tool
from anyio_events.asgi import EventStreamResponse, read_reply, read_run
from anyio_events.harness import AgentHarness, Session
from anyio_events.testing import LoopbackServer, ScriptedModel, ScriptedReply, ServerResponse, check_protocol
from tests.asgi.support import Browser, pieces, read_all

pytestmark = pytest.mark.anyio

EVERYTHING = ("errors", "replay", "details")
AWKWARD = 'Line\r\n\r\ndata: {"type":"done"}\n\n\u2028 <b>é😀'
RICH = ScriptedReply(
    [
        ThinkingContent("Let me see", "SECRET-1", {"id": "SECRET-2"}),
        TextContent(AWKWARD, "SECRET-3"),
        ToolCall("c1", "report", {"lines": 3}, signature="SECRET-4"),
        ToolCall("c2", "crash", {}, raw_arguments=""),
        ToolCall("c3", "report", None, False, '{"lines": '),
    ],
    usage=Usage(10, 20),
)
FAILS = ScriptedReply("Half", failure=ReplyError("org SECRET-5 is over", Failure("quota", 429, request_id="SECRET-6")))


@tool
async def report(lines: int, context: ToolContext) -> ToolResult:
    """Reports all of its output so far, as a shell would."""
    for count in range(1, lines + 1):
        await context.progress("a line of output\n" * count)
    return ToolResult(["ok", ImageContent(b"png", "image/png")], details={"path": "SECRET-7"})


@tool
async def crash() -> str:
    """Raises."""
    raise ToolError("postgres://admin:SECRET-8@db")


@attrs.frozen
class Note:
    text: str

    def to_message(self):
        return None


def reply(script):
    return stream(ScriptedModel(script), "Hi")


def run(*replies, prompt="Go"):
    model = ScriptedModel(*replies)
    return Agent(model, tools=[report, crash], system_prompt="SECRET-9", api_key="SECRET-10").stream(prompt)


async def sent(events, **options):
    return (await Browser().visit(EventStreamResponse(events, **options))).body


def check_run(events, result):
    """Every start has its end, every call its result, and each reply's snapshots add up."""
    kinds = [event.type for event in events]
    assert (kinds[0], kinds[-1], kinds.count("agent_start"), kinds.count("agent_end")) == (
        ("agent_start", "agent_end", 1, 1)
    )
    for what in ("turn", "message"):
        marks = [kind for kind in kinds if kind in (f"{what}_start", f"{what}_end")]
        assert marks == [f"{what}_start", f"{what}_end"] * kinds.count(f"{what}_start")
    assert kinds.count("tool_execution_start") == kinds.count("tool_execution_end")
    assert result == events[-1].messages == [event.message for event in events if event.type == "message_end"]
    text = ""
    for event in events:
        if event.type == "turn_end":
            calls = [block.id for block in event.message.content if isinstance(block, ToolCall)]
            assert [each.tool_call_id for each in event.tool_results] == calls
        elif event.type == "message_start":
            text = event.message.text
        elif event.type == "message_update" and event.assistant_message_event.type == "text_delta":
            text += event.assistant_message_event.delta
        if event.type in ("message_update", "message_end"):
            assert event.message.text == text


@pytest.mark.parametrize("script", [RICH, FAILS, "", ScriptedReply("Cut", stop_reason="length")])
@pytest.mark.parametrize("size", [1, 7, 10**6])
async def test_a_reply_comes_out_as_it_went_in_however_the_bytes_are_split(script, size):
    original, message = await read_all(reply(script))
    body = await sent(reply(script), reveal=EVERYTHING)
    events, result = await read_all(
        read_reply(pieces(b"", *[body[at : at + size] for at in range(0, len(body), size)]))
    )
    check_protocol(events, result)
    assert (events, result) == (original, message)


async def test_a_run_comes_out_as_it_went_in():
    original, messages = await read_all(run(RICH, FAILS))
    events, result = await read_all(read_run(pieces(await sent(run(RICH, FAILS), reveal=EVERYTHING))))
    check_run(events, result)
    assert result == messages
    # Parallel tools interleave as the scheduler likes.
    for kind in {event.type for event in original} - {"tool_execution_end"}:
        assert [event for event in events if event.type == kind] == [event for event in original if event.type == kind]
    ends = [{event for event in each if event.type == "tool_execution_end"} for each in (events, original)]
    assert ends[0] == ends[1]


async def test_nothing_secret_is_sent_by_default_but_the_callback_has_it_all():
    saved = []
    body = await sent(run(RICH, FAILS, prompt=[Note("SECRET-11"), "Go"]), on_end=saved.append)
    assert b"SECRET" not in body
    events, result = await read_all(read_run(pieces(body)))
    check_run(events, result)
    assert (result[-1].text, result[-1].failure) == ("Half", Failure("quota", 429))
    assert [(each.text, each.is_error) for each in result[2:4]] == [("ok", False), ("The tool call failed.", True)]
    assert saved[0][-1].error_message == "org SECRET-5 is over"
    assert saved[0][2].content[0].signature == "SECRET-1"


@pytest.mark.parametrize(("reveal", "shown"), [("errors", {5, 6, 8}), ("replay", {1, 2, 3, 4}), ("details", {7})])
async def test_reveal_shows_just_what_it_names(reveal, shown):
    body = await sent(run(RICH, FAILS), reveal=[reveal])
    assert {number for number in range(1, 12) if b"SECRET-%d" % number in body} == shown


async def test_a_harness_sends_its_run_but_neither_its_history_nor_its_own_events(tmp_path):
    model, heard = ScriptedModel("SECRET earlier reply", RICH, "Done", "Again"), set()
    async with Session.open(tmp_path / "session.jsonl") as session:
        harness = AgentHarness(model, session=session, tools=[report, crash], system_prompt="SECRET", api_key="SECRET")
        await harness.prompt("SECRET earlier prompt")
        harness.subscribe(lambda event: heard.add(event.type))
        body = await sent(harness.stream("Go"))
        assert {"save_point", "settled"} <= heard
        assert b"SECRET" not in body
        assert b"save_point" not in body
        events, result = await read_all(read_run(pieces(body)))
        check_run(events, result)
        assert [each.role for each in result] == [each.role for each in session.messages()[2:]]

        def settled(event):
            return {"type": "agent_settled"} if event.type == "settled" else None

        browser = await Browser().visit(EventStreamResponse(harness.stream("More"), custom=settled))
        assert [form["type"] for form in browser.forms[-2:]] == ["agent_settled", "agent_end"]
        assert (await read_all(read_run(pieces(browser.body))))[1][-1].text == "Again"


async def test_server_items_and_a_providers_exception_stay_on_the_server():
    async def produce(events):
        writer = events.open_writer(Model("m", "api", "vendor"))
        writer.server_item({"results": "SECRET"})
        raise OSError("/srv/SECRET")

    body = await sent(AssistantMessageEventStream().running(produce))
    assert b"SECRET" not in body
    assert b"the reply failed (internal)" in body


async def test_an_upstream_error_body_stays_on_the_server():
    async with LoopbackServer(ServerResponse.error(400, "SECRET")) as upstream:
        body = await sent(stream(upstream.model(), "Hi"))
    assert b"SECRET" not in body
    assert (await read_all(read_reply(pieces(body))))[1].failure == Failure("invalid_request", 400)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: reply("word " * 10 * n),
        lambda n: reply(ToolCall("c", "write", {"text": "word " * 10 * n})),
        lambda n: run(*[["Working on it", ToolCall("c", "report", {"lines": 1})]] * n, "Done"),
        lambda n: run(ToolCall("c", "report", {"lines": 10 * n}), "Done"),
    ],
    ids=["text", "arguments", "turns", "progress"],
)
async def test_bytes_grow_linearly(make):
    small, large = len(await sent(make(10))), len(await sent(make(80)))
    assert 4 * small < large < 8.2 * small


@pytest.mark.parametrize(("then", "kind"), [(None, "truncated"), (httpx.ReadError("reset"), "network")])
async def test_a_reply_cut_anywhere_ends_in_one_error_with_all_that_arrived(then, kind):
    body = await sent(reply(RICH))
    whole, _ = await read_all(read_reply(pieces(body)))
    for cut in [*range(0, len(body), 13), len(body) - 1]:
        events, result = await read_all(read_reply(pieces(body[:cut], then=then)))
        check_protocol(events, result)
        assert events[:-1] == whole[: max(body[:cut].count(b"\n\n"), 1)]
        assert result.failure == Failure(kind)


@pytest.mark.parametrize("ending", ["cut", "abort"])
async def test_a_run_stopped_after_any_event_is_closed(ending):
    frames = [frame + b"\n\n" for frame in (await sent(run(RICH, "Done"))).split(b"\n\n")[:-1]]
    whole, _ = await read_all(read_run(pieces(*frames)))

    async def source(count):
        yield b"".join(frames[:count])
        if ending == "abort":
            reader.abort()
            await anyio.sleep_forever()

    for count in range(len(frames)):
        reader = read_run(source(count))
        events, result = await read_all(reader)
        check_run(events, result)
        assert events[:count] == whole[:count]
        assert events[-1].reason == ("error" if ending == "cut" else "aborted")
        if ending == "cut":
            assert [each for each in result if each.role == "assistant"][-1].failure == Failure("truncated")


@pytest.mark.parametrize(
    "junk",
    [
        b"not json",
        b"[1]",
        b"{}",
        b'{"type":"text_delta","contentIndex":0,"delta":5}',
        b'{"type":"text_delta","contentIndex":[],"delta":"x"}',
        b'{"type":"done","message":{}}',
    ],
)
async def test_a_bad_event_ends_the_reply_and_keeps_what_came_before(junk):
    body = await sent(reply("Hello"))
    body = body[: body.index(b'data: {"type":"text_end"')] + b'data: {"type":"newer"}\n\ndata: %b\n\n' % junk
    events, result = await read_all(read_reply(pieces(body)))
    check_protocol(events, result)
    assert (result.text, result.failure.kind) == ("Hello", "protocol")


async def test_the_wrong_reader_or_the_wrong_source_is_named():
    assert "read_run()" in (await read_all(read_reply(pieces(await sent(run("Hi"))))))[1].error_message
    assert "read_reply()" in (await read_all(read_run(pieces(await sent(reply("Hi"))))))[1][-1].error_message
    assert "<html>Log in" in (await read_all(read_reply(pieces(b"<html>Log in"))))[1].error_message
    assert "must give bytes" in (await read_all(read_reply(pieces("text"))))[1].error_message
    _, refused = await read_all(read_reply(httpx.Response(401, json={"detail": "Log in first"})))
    assert (refused.failure.kind, refused.error_message) == ("auth", "HTTP 401: Log in first")
    with pytest.raises(TypeError, match="async iterable"):
        read_reply(b"data")


@pytest.mark.parametrize("words", [3, 5000], ids=["waiting for bytes", "waiting for its reader"])
async def test_leaving_an_httpx_response_early_abandons_no_generator(words):
    body = await sent(reply("word " * words))
    body = body[: body.index(b'data: {"type":"text_end"')]
    async with LoopbackServer(ServerResponse(body, fault="stall")) as relay, httpx.AsyncClient() as http:
        async with http.stream("POST", relay.url) as response, read_reply(response) as events:
            while (await events.receive()).type != "text_delta":
                pass
            await anyio.wait_all_tasks_blocked()
        await relay.wait_closed()
    del response
    gc.collect()
    assert events.result_nowait().stop_reason == "aborted"
    assert events.result_nowait().text.startswith("word word word")


async def test_a_whole_reply_leaves_the_connection_for_the_next(monkeypatch):
    monkeypatch.setattr("anyio_events.asgi._reader._DRAIN_SECONDS", 30)  # which a busy machine could outlast
    async with LoopbackServer(ServerResponse(await sent(reply("Hello"))), repeat=True) as relay:
        async with httpx.AsyncClient() as http:
            for _ in range(2):
                async with http.stream("POST", relay.url) as response:
                    assert (await read_all(read_reply(response.aiter_bytes())))[1].text == "Hello"
        assert relay.connections == 1
