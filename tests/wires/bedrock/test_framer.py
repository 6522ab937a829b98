"""AWS's binary frames."""

import struct

import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given
from hypothesis import strategies as st

from anyio_events import ReplyError
from anyio_events.provider import MAX_EVENT_BYTES
from anyio_events_providers.bedrock import WIRE
from tests.wires.support import load_recording, recordings, split

from .support import API, call, frame, header, prelude, reply, text

BODY = reply(text(0, "naïve", " 🦉"), call(1, "{}"))


def framed(pieces):
    feed = WIRE.framer().feed
    return [event for piece in [*pieces, b""] for event in feed(piece)]


def framed_by_botocore(body):
    buffer = EventStreamBuffer()
    buffer.add_data(body)
    return [(message.headers[":event-type"].encode(), message.payload) for message in buffer]


@pytest.mark.parametrize("path", recordings(API))
def test_recordings_are_framed_as_botocore_frames_them_even_byte_by_byte(path):
    _, body = load_recording(path)
    assert framed([body]) == framed(split(body, range(len(body)))) == framed_by_botocore(body)


@given(st.lists(st.integers(0, len(BODY))))
def test_frames_do_not_depend_on_the_split(cuts):
    assert framed(split(BODY, cuts)) == framed_by_botocore(BODY)


def test_headers_of_every_type_are_stepped_over():
    sizes = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
    others = b"".join(b"\x01" + bytes([97 + kind, kind]) + b"\x07" * size for kind, size in sizes.items())
    body = frame(others + b"\x01z\x06" + struct.pack(">H", 2) + b"ab" + header(":event-type", "name"), b"{}")
    assert framed([body]) == framed_by_botocore(body) == [(b"name", b"{}")]


def test_every_flipped_bit_is_noticed():
    for bit in range(len(BODY) * 8):
        damaged = bytearray(BODY)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(ReplyError, match=r"corrupt|checksum"):
            framed([bytes(damaged)])


@pytest.mark.parametrize(
    "body",
    [
        prelude(0, 0),
        prelude(15, 0),
        prelude(20, 5),
        *(frame(it, b"{}") for it in (b"\x09a", b"\x01a\x63", b"\x01a\x07")),
    ],
)
def test_impossible_lengths_and_headers_are_refused(body):
    with pytest.raises(ReplyError, match="corrupt"):
        framed([body])


def test_a_frame_over_the_limit_is_refused_at_its_first_bytes():
    assert framed([prelude(MAX_EVENT_BYTES, 0)]) == []
    with pytest.raises(ReplyError, match="64 MiB"):
        framed([prelude(MAX_EVENT_BYTES + 1, 0)])


def test_a_large_frame_in_small_pieces_is_framed():
    """Copying the buffer for each piece would move a terabyte, and trip the suite's timeout."""
    payload = b"x" * (16 << 20)
    body = frame(header(":event-type", "name"), payload)
    assert framed(body[at : at + 128] for at in range(0, len(body), 128)) == [(b"name", payload)]
