"""SSE framing, on bytes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anyio_events import ReplyError
from anyio_events.provider import MAX_EVENT_BYTES, SSEFramer
from tests.wires.support import split


def frame(pieces):
    framer = SSEFramer()
    return [event for piece in [*pieces, b""] for event in framer.feed(piece)]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(
    ("body", "events"),
    [
        (b"data: a\n\nevent: e\ndata: b\n\nevent: e\ndata: c\n\n", [(b"", b"a"), (b"e", b"b"), (b"e", b"c")]),
        (b"\xef\xbb\xbfdata: a\n\n\xef\xbb\xbfdata: b\n\n", [(b"", b"a")]),
        (b": ping\n\n: data: no\n\n\n\n\nevent: only\n\ndata:\n\ndata\n\nid: 1\nretry: 2\ndata:a\n\n", [(b"", b"a")]),
        (b"data: a\ndata:  b\nevent:e\n\n", [(b"e", b"a\n b")]),
        ("data: a\u2028é\x85\x0b\n\n".encode(), [(b"", "a\u2028é\x85\x0b".encode())]),
        (b"data: a\n\ndata: cut\n", [(b"", b"a")]),
        (b'error: {"message":"m"}\n\n', [(b"error", b'{"message":"m"}')]),
        (b'data: a\n\n{\n "error": {}\n}\n', [(b"", b"a"), (b"error", b'{\n "error": {}\n}')]),
    ],
)
def test_events_are_the_same_wherever_the_bytes_are_split(body, events, newline):
    body = body.replace(b"\n", newline)
    assert frame(split(body, range(len(body)))) == events
    for cut in range(len(body)):
        assert frame(split(body, [cut])) == events


def by_the_standard(body):
    events, name, data = [], b"", []
    for line in body.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")[:-1]:
        field, _, value = line.partition(b":")
        if not line:
            events += [(name, b"\n".join(data))] * any(data)
            name, data = b"", []
        elif field == b"event":
            name = value.removeprefix(b" ")
        elif field == b"data":
            data.append(value.removeprefix(b" "))
    return events


_PARTS = [b"data: ", b"event: ", b"data", b"event", b":", b" ", b"\n", b"\n\n", b"\r", b"\r\n", b"x", b"\xff"]


@given(st.lists(st.sampled_from(_PARTS), max_size=40).map(b"".join), st.lists(st.integers(0, 150)))
def test_the_fast_paths_agree_with_a_plain_reading_of_the_standard(body, cuts):
    assert frame(split(body, cuts)) == by_the_standard(body)


def test_a_huge_event_is_read_and_one_past_the_limit_is_refused():
    piece = b"x" * 4096
    [(_, data)] = frame([b"data: ", *[piece] * 8192, b"\n\n"])
    assert len(data) == 32 << 20
    with pytest.raises(ReplyError, match="larger than the limit"):
        frame([b"data: ", *[piece] * (MAX_EVENT_BYTES // len(piece))])


@pytest.mark.parametrize("cut", range(1, 6))
def test_a_bare_error_after_blank_lines_is_the_same_however_it_is_split(cut):
    body = b'\n\n\n\n\n{"error": 1}\n\n'
    assert frame([body[:cut], body[cut:]]) == [(b"error", b'{"error": 1}')]
