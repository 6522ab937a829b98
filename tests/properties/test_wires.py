"""Whatever bytes come, on any wire, in any pieces."""

from functools import partial

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anyio_events import AssistantMessage, Context, ReplyError, UserMessage, from_json, to_json
from anyio_events.provider import MessageWriter, Request, encode_json, get_wire
from anyio_events.testing import check_wire, encode_reply, strategies
from anyio_events.testing._mutations import odd_variants
from anyio_events.testing._wire_check import check_ending, decode, frames_of, outline
from tests.properties.support import EVERY_KIND_OF_BLOCK
from tests.wires.support import APIS, RECORDINGS, load_recording, plain_model

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("api", APIS)]
fewer = settings(max_examples=settings.default.max_examples // 3)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_whole_split_cut_and_damaged_replies(api, backend):
    check_wire(api, partial(encode_reply, api), backend=backend)


@fewer
@given(reply=strategies.replies(failures=True), data=st.data())
def test_replies_that_end_badly_keep_their_content_however_they_are_split(api, anyio_backend_name, reply, data):
    # Not async: a draw can end the example with an exception that would kill the task that runs async tests.
    body = b"".join(encode_reply(api, reply))
    events, split = (
        anyio.run(decode, get_wire(api), pieces, backend=anyio_backend_name)
        for pieces in ([body], data.draw(strategies.byte_splits(body)))
    )
    assert outline(split) == outline(events)
    message = events[-1].partial
    assert message.text == "".join(block.text for block in reply.content if block.type == "text")
    whole = {block.id for block in reply.content if block.type == "toolCall" and block.complete}
    assert {call.id for call in message.tool_calls} <= whole
    if reply.failure:
        kind = reply.failure.failure.kind
        assert message.failure.kind == ("truncated" if kind == "network" else kind)


@fewer
@given(pieces=st.lists(st.binary(min_size=1) | st.sampled_from([b"data: ", b"event: error\n", b"\n\n", b"{", b"}"])))
async def test_arbitrary_bytes_are_a_failure(api, pieces):
    assert (await decode(get_wire(api), pieces))[-1].type == "error"


def feed(api, frames):
    """What the client does with framed events, without its cost. Any other exception is an internal failure there."""
    events, model = [], plain_model(api)
    writer = MessageWriter(model, events.append)
    decoder = get_wire(api).decoder(writer, Request(model, Context("Hi")))
    try:
        for name, payload in frames:
            if name == b"error":
                raise ReplyError.from_payload(payload)
            decoder.feed(name, payload)
            if writer.terminal:
                break
    except ValueError:
        writer.fail(ReplyError("a bad payload", "protocol"))
    except ReplyError as error:
        writer.fail(error)
    message = writer.finish().partial
    check_ending(events, message)
    # Whatever came can be stored, and sent back.
    stored = from_json(to_json(message), AssistantMessage)
    assert stored.content == message.content
    encode_json(get_wire(api).build(Request(model, Context([UserMessage("Hi"), stored, UserMessage("Go on")]))).body)


@given(data=st.data())
def test_events_that_are_lost_repeated_or_out_of_order(api, data):
    frames = frames_of(get_wire(api), b"".join(encode_reply(api, EVERY_KIND_OF_BLOCK)))
    feed(api, data.draw(st.lists(st.sampled_from(frames), min_size=5, max_size=40) | st.permutations(frames)))


def sweep(api, frames, seen):
    for variant, where in odd_variants(frames, seen):
        try:
            feed(api, variant)
        except Exception as error:
            error.add_note(where)
            raise


def test_every_odd_value_in_every_field(api):
    sweep(api, frames_of(get_wire(api), b"".join(encode_reply(api, EVERY_KIND_OF_BLOCK))), set())


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_every_odd_value_in_every_field_of_the_recordings(api):
    paths = sorted(RECORDINGS.glob(f"{api}/*.json"))
    if not paths:
        pytest.skip("../shared/recordings is absent")
    seen = set()
    for path in paths:
        frames = frames_of(get_wire(api), load_recording(path)[1])
        if len(frames) <= 40:
            sweep(api, frames, seen)
    assert seen
