import os
import random
import re

import anyio
import attrs
import pytest

from anyio_events import (
    AssistantMessage,
    FileContent,
    ReplyError,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
    get_model,
)
from anyio_events.agent import Approve, estimate_tokens, tool
from anyio_events.harness import (
    AgentHarness,
    BeforeProviderRequestEvent,
    Block,
    CompactionSettings,
    Session,
    SessionBeforeCompactEvent,
    SessionCompactEvent,
)
from anyio_events.testing import ScriptedModel, ScriptedReply
from tests.harness.support import heard_by, sent, texts

pytestmark = pytest.mark.anyio

OVERFLOW = ScriptedReply(failure="context_overflow")


async def chat(session=None, rounds=10, filler="word " * 40):
    session = session or Session()
    for n in range(rounds):
        await session.append_message(f"Question #{n}. {filler}")
        await session.append_message(AssistantMessage(f"Answer {n}. {filler}"))
    return session


def small_model(window, answer="Fine.", **fields):
    """It refuses what doesn't fit, at three bytes a token, and its summaries list the marks that it was shown."""

    def reply(request):
        text = "".join(message.text for message in request.context.messages)
        if len(text.encode()) // 3 + (request.max_tokens or 0) > window:
            return OVERFLOW
        if "<conversation>" in text:
            return "Seen: " + " ".join(re.findall(r"#\d+", text))
        return answer(request) if callable(answer) else answer

    return ScriptedModel(reply, repeat=True, **fields)


async def test_on_request_nothing_is_deleted(path):
    model = ScriptedModel(ScriptedReply("The gist.", usage=Usage(900, 5)), "Next")
    async with Session.open(path) as session:
        harness = AgentHarness(model, session=await chat(session), tool_choice="none", reasoning="high")
        before, whole = path.read_bytes(), session.messages()
        entry = await harness.compact("Keep the numbers.")
        assert harness.context_tokens < entry.data["tokensBefore"] / 3
        assert harness.usage.input == 900
        await harness.prompt("More")
    assert path.read_bytes().startswith(before)
    summary, *kept, _ = model.requests[1].context.messages
    assert "The gist." in summary.text and kept == whole[-5:]
    assert all(part in sent(model, 0)[0] for part in ("Question #0", "Question #7", "Keep the numbers."))
    assert (model.requests[0].reasoning, model.requests[0].tool_choice) == ("off", None)
    assert (await Session.read(path)).messages() == session.messages()


async def test_a_second_summary_replaces_the_first():
    model = ScriptedModel("First gist", "Second gist")
    harness = AgentHarness(model, session=await chat())
    await harness.compact()
    await harness.compact()
    summary, last = texts(harness.session)
    assert "First gist" in sent(model)[0] and "Second gist" in summary and last.startswith("Answer 9")


async def test_there_may_be_nothing_to_compact():
    harness = AgentHarness(ScriptedModel())
    assert await harness.compact() is None
    await harness.session.append_compaction("Earlier.", None)
    await harness.session.append_message("An open question")
    assert await harness.compact() is None


async def test_a_call_is_never_parted_from_its_result():
    rng, cuts = random.Random(5), set()
    for _ in range(150):
        session = Session()
        for step in range(rng.randint(2, 6)):
            ids = [f"{step}.{n}" for n in range(rng.randint(0, 3))]
            after = [ToolResultMessage(id, "t", "x" * rng.choice([1, 900])) for id in ids]
            after += [UserMessage("meanwhile")] * rng.randint(0, 2)
            rng.shuffle(after)
            for message in AssistantMessage(["Hm", *(ToolCall(id, "t", {}) for id in ids)]), *after:
                await session.append_message(message)
        settings = CompactionSettings(keep_recent_tokens=rng.choice([None, 0, 30, 300]))
        if await AgentHarness(ScriptedModel("Summary"), session=session, compaction=settings).compact():
            kept = session.messages()
            calls = {call.id for message in kept if message.role == "assistant" for call in message.tool_calls}
            assert calls == {message.tool_call_id for message in kept if message.role == "toolResult"}
            cuts.add(bool(calls))
    assert cuts == {True, False}


async def test_near_the_limit_it_compacts_once_before_the_request():
    model = ScriptedModel(ScriptedReply("Big", usage=Usage(7600, 9)), "Gist", "Two", "Three", context_window=10_000)
    harness = AgentHarness(model, session=await chat())
    harness.on(SessionCompactEvent, (done := []).append)
    await harness.prompt("First")
    assert (done, harness.context_tokens) == ([], 7609)
    await harness.prompt("Second")
    await harness.prompt("Third")
    assert [(event.reason, event.summary) for event in done] == [("threshold", "Gist")]
    assert "Gist" in sent(model, 2)[0] and sent(model, 2)[-2:] == ["Big", "Second"]


async def test_after_an_overflow_it_compacts_and_retries():
    model = ScriptedModel(ScriptedReply("Hal", failure="context_overflow"), "Gist", "Fits")
    harness = AgentHarness(model, session=await chat())
    heard = heard_by(harness)
    assert (await harness.prompt("More"))[-1].text == "Fits"
    assert "Gist" in sent(model)[0] and sent(model)[-1] == "More"
    assert [event.type for event in heard].count("agent_end") == 1
    assert harness.end_reason == "done"


@pytest.mark.parametrize(
    ("script", "auto"),
    [([OVERFLOW, "Gist", OVERFLOW], True), ([OVERFLOW, ScriptedReply(failure="server")], True), ([OVERFLOW], False)],
)
async def test_an_overflow_that_stays_ends_the_run(script, auto):
    model = ScriptedModel(*script)
    harness = AgentHarness(model, session=await chat(), compaction=CompactionSettings(auto=auto))
    assert (await harness.prompt("More"))[-1].failure.kind == "context_overflow"
    assert len(model.requests) == len(script)


@pytest.mark.parametrize("known", [2048, None, 100_000])
@pytest.mark.parametrize("filler", ["word " * 100, "字" * 300], ids=["latin", "chinese"])
async def test_a_history_far_larger_than_the_window(known, filler):
    model = small_model(2048, context_window=known)
    harness = AgentHarness(model, session=await chat(rounds=60, filler=filler))
    assert (await harness.prompt("More"))[-1].text == "Fine."
    assert set(re.findall(r"#\d+", "".join(sent(model)))) == {f"#{n}" for n in range(60)}


async def test_a_tool_result_larger_than_the_window():
    @tool
    async def dump() -> str:
        """Say a lot."""
        return "#1 " + "x" * 1_000_000 + " #2"

    model = small_model(2048, lambda request: "Fine." if len(model.requests) > 1 else ToolCall("c", "dump", {}))
    assert (await AgentHarness(model, tools=[dump]).prompt("Go #0"))[-1].text == "Fine."
    assert "#0 #1 #2" in sent(model)[0]


@pytest.mark.parametrize("reply", [ScriptedReply("Hal", failure="server"), " ", OVERFLOW])
async def test_a_failure_leaves_the_session_as_it_was(path, reply):
    async with Session.open(path) as session:
        harness = AgentHarness(ScriptedModel(reply, repeat=True), session=await chat(session))
        before = path.read_bytes(), session.entries()
        with pytest.raises(ReplyError):
            await harness.compact()
        assert (path.read_bytes(), session.entries()) == before


@pytest.mark.parametrize("how", ["abort", "cancel"])
async def test_a_stop_leaves_the_session_as_it_was(how):
    def stop(_):
        harness.abort() if how == "abort" else scope.cancel()
        return ScriptedReply("Hal", hang=True)

    harness = AgentHarness(ScriptedModel(stop), session=await chat())
    before = harness.session.entries()
    with anyio.CancelScope() as scope:
        assert await harness.compact() is None
    assert (scope.cancelled_caught, harness.session.entries(), harness.busy) == (how == "cancel", before, False)


async def test_a_handler_can_cancel_or_supply_the_summary():
    harness = AgentHarness(ScriptedModel(), session=await chat())
    remove = harness.on(SessionBeforeCompactEvent, lambda _: Block())
    assert await harness.compact() is None
    remove()
    harness.on(SessionBeforeCompactEvent, lambda event: f"{len(event.messages)} messages")
    assert (await harness.compact()).data["fromHook"] is True
    assert "15 messages" in texts(harness.session)[0]


async def test_what_is_added_during_a_compaction_is_kept():
    async def meanwhile(_):
        await session.append_message("Meanwhile")
        return "Gist"

    session = await chat(rounds=1)
    await session.append_message(AssistantMessage("long " * 500))
    await AgentHarness(ScriptedModel(meanwhile), session=session).compact()
    assert texts(session)[1:] == ["Meanwhile"]


@pytest.mark.live
@pytest.mark.parametrize("known", [True, False], ids=["window known", "window unknown"])
async def test_a_real_server_with_a_small_window(known):
    url = os.environ.get("ANYIO_EVENTS_LIVE_URL") or pytest.skip("ANYIO_EVENTS_LIVE_URL is not set")
    model = get_model("llamacpp/smollm2", base_url=url.rstrip("/").removesuffix("/v1") + "/v1")
    model = attrs.evolve(model, context_window=2048 if known else None)
    harness = AgentHarness(model, session=await chat(rounds=28), max_tokens=16)
    harness.on(SessionCompactEvent, (done := []).append)
    harness.on(SessionBeforeCompactEvent, (tried := []).append)
    harness.on(BeforeProviderRequestEvent, lambda _: {"max_tokens": 48})  # a small machine writes slowly
    (await harness.prompt("Say hello."))[-1].raise_for_error()
    assert (tried[0].reason, len(done)) == ("threshold" if known else "overflow", 1)


async def test_a_summary_that_was_cut_short_is_only_a_last_resort():
    cut = ScriptedReply("The user wants", stop_reason="length")
    harness = AgentHarness(ScriptedModel(cut, OVERFLOW, cut, "Fine."), session=await chat())
    before = harness.session.entries()
    with pytest.raises(ReplyError, match="token limit"):
        await harness.compact()
    assert harness.session.entries() == before
    assert (await harness.prompt("Go on."))[-1].text == "Fine."
    assert "The user wants" in harness.messages[0].text


async def test_a_count_of_zero_is_no_count():
    session = await chat()
    guess = AgentHarness(ScriptedModel(), session=session).context_tokens
    await session.append_message(AssistantMessage("Fine.", usage=Usage(final=True)))
    assert AgentHarness(ScriptedModel(), session=session).context_tokens > guess > 1000


@pytest.mark.parametrize("counted", [False, True])
async def test_a_large_system_prompt_brings_no_compaction_that_cannot_help(counted):
    def reply(request):
        if "<conversation>" in request.context.messages[0].text:
            return "Gist. " * 20
        sizes.append(estimate_tokens(request.context))
        return ScriptedReply("word " * 40, usage=Usage(sizes[-1], 50) if counted else None)

    sizes, model = [], ScriptedModel(reply, repeat=True, context_window=8192)
    harness = AgentHarness(model, system_prompt="rule" * 6300)
    harness.on(SessionCompactEvent, (done := []).append)
    for _ in range(20):
        await harness.prompt("word " * 40)
    assert (len(done), len(sizes)) == (1, 20) and max(sizes) < 8192


@pytest.mark.parametrize(
    ("window", "usage", "max_tokens", "asks_again"),
    [
        (2000, Usage(1997, 3), None, True),
        (None, Usage(2045, 3), None, True),
        (2000, Usage(1997, 3), 3, False),
        (100_000, Usage(1997, 4096), None, False),
        (None, Usage(1997, 4096), None, False),
    ],
)
async def test_a_reply_that_a_full_window_cut_is_asked_for_again(window, usage, max_tokens, asks_again):
    cut = ScriptedReply("Well, the", stop_reason="length", usage=usage)
    model = ScriptedModel(cut, "Gist", "All of it.", context_window=window)
    harness = AgentHarness(model, session=await chat(), max_tokens=max_tokens)
    new = await harness.prompt("More")
    assert (
        [each.text for each in new]
        == texts(harness.session)[-2:]
        == ["More", "All of it." if asks_again else "Well, the"]
    )
    assert len(harness.session.entries("compaction")) == asks_again


async def test_a_summary_names_files_and_never_holds_their_bytes():
    pdf, notes = FileContent(b"%PDF-" + bytes(100_000), name="report.pdf"), FileContent(b"Buy milk.", name="notes.txt")
    session = Session()
    await session.append_message(UserMessage([pdf, notes, FileContent("café".encode("latin-1"), "text/plain")]))
    await AgentHarness(model := ScriptedModel("Gist"), session=await chat(session)).compact()
    [asked] = sent(model)
    assert ("report.pdf" in asked, "Buy milk." in asked, len(asked) < 10_000) == (True, True, True)


async def test_a_compaction_while_paused_leaves_the_call_awaiting():
    refund = tool(lambda: "refunded", name="refund", needs_approval=True)
    model = ScriptedModel(["word " * 2000, ToolCall("c", "refund", {})], "Gist", "Done.")
    settings = CompactionSettings(keep_recent_tokens=0)
    harness = AgentHarness(model, session=await chat(), tools=[refund], compaction=settings)
    await harness.prompt("Refund it")
    assert await harness.compact()
    assert [each.text for each in await harness.prompt(Approve("c"))] == ["refunded", "Done."]


@pytest.mark.parametrize("fixed", [7900, 9000])
async def test_a_system_prompt_that_leaves_almost_no_room_causes_no_compactions(fixed):
    harness = AgentHarness(ScriptedModel("word " * 40, repeat=True, context_window=8192), system_prompt="rule" * fixed)
    for _ in range(20):
        await harness.prompt("word " * 40)
    assert not harness.session.entries("compaction")


@pytest.mark.parametrize(("refused", "reason"), [("poison", "done"), ("<conversation>", "error")])
async def test_after_an_overflow_a_summary_gets_past_refused_text(refused, reason):
    def reply(request):
        asked = request.context.messages[0].text
        if "<conversation>" not in asked:
            return "Fine." if len(request.context.messages) < 100 else ScriptedReply(failure="context_overflow")
        if refused in asked:
            return ScriptedReply(failure="content_filter")
        read.update(word for word in asked.split() if word.startswith("#"))
        return "Gist"

    read, session = set(), Session()
    for number in range(100):
        await session.append_message(f"#{number} " + ("poison " if number == 30 else "word ") * 200)
    harness = AgentHarness(model := ScriptedModel(reply, repeat=True), session=session)
    await harness.prompt("go")
    assert (harness.end_reason, len(session.entries("compaction"))) == (reason, reason == "done")
    assert len(model.requests) < 80
    assert reason == "error" or {f"#{number}" for number in range(48) if not 30 <= number <= 32} <= read
