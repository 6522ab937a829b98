"""The reply parser, under any splitting of its input."""

from hypothesis import given
from hypothesis import strategies as st

from anyio_events.http._parser import ReplyParser
from tests.http.server import CHUNKED, LAST_CHUNK, OK, chunk, sized


def parse(pieces):
    parser = ReplyParser()
    for piece in pieces:
        if not parser.error:
            parser.feed(piece)
    parser.feed_end(None)
    return parser


@given(
    parts=st.lists(st.binary(min_size=1, max_size=20), max_size=5),
    framing=st.sampled_from(["chunked", "sized", "close"]),
    step=st.integers(1, 60),
)
def test_the_body_does_not_depend_on_the_split(parts, framing, step):
    body = b"".join(parts)
    reply = (
        b"HTTP/1.1 100 Continue\r\n\r\n"
        + {
            "chunked": CHUNKED + b"".join(map(chunk, parts)) + LAST_CHUNK,
            "sized": sized(body),
            "close": b"HTTP/1.1 200 OK\r\n\r\n" + body,
        }[framing]
    )
    parser = parse(reply[start : start + step] for start in range(0, len(reply), step))
    assert (parser.head.status, b"".join(parser.body), parser.complete, parser.error) == (200, body, True, None)


def test_no_proper_prefix_is_a_whole_reply():
    for reply in (OK, CHUNKED + chunk(b"ok") + LAST_CHUNK):
        for end in range(len(reply)):
            parser = parse([reply[:end]])
            assert (parser.complete, parser.error.kind) == (False, "network")


@given(st.lists(st.binary(max_size=8) | st.sampled_from([OK, OK[:17], CHUNKED, chunk(b"a"), LAST_CHUNK])))
def test_any_input_ends_whole_or_in_an_error(pieces):
    parser = parse(pieces)
    assert parser.complete != (parser.error is not None)
