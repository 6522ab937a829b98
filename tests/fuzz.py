"""Coverage-guided fuzzing of all that parses bytes from the network: ``python -m tests.fuzz [SECONDS [TARGET]]``.

Each target gets its input whole and in pieces. Both must give the same result, and only the declared errors.
"""

import struct
import subprocess
import sys
import tempfile
import zlib
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["anyio_events", "anyio_events_providers"]):
    import anyio

    from anyio_events import ReplyError
    from anyio_events.asgi import parse_request
    from anyio_events.http import HttpError, Reply
    from anyio_events.http._decompress import decompressed
    from anyio_events.http._parser import ReplyParser
    from anyio_events.http._proxy import Proxy
    from anyio_events.http._request import Origin
    from anyio_events.http._route import TunnelAnswer
    from anyio_events.provider import get_wire
    from anyio_events.testing import ScriptedReply, encode_reply
    from tests.asgi.bodies import SEEDS as REQUESTS

    SSE, BEDROCK = get_wire("anthropic-messages"), get_wire("bedrock-converse-stream")


def frame(wire, pieces):
    framer, events = wire.framer(), []
    try:
        for piece in [*pieces, b""]:
            for name, payload in framer.feed(piece):
                events.append((name, payload))
                if name == b"error":
                    ReplyError.from_payload(payload)
    except ReplyError as error:
        events.append(str(error))
    return events


def with_checksums(data):
    """One frame around the input, since a fuzzer would hardly ever get past the checksums."""
    prelude = struct.pack(">II", len(data) + 15, data[0])
    start = prelude + zlib.crc32(prelude).to_bytes(4) + data[1:]
    return start + zlib.crc32(start).to_bytes(4)


class Parsed(Reply):
    """The transport's reply, with its socket replaced by a list of reads."""

    finished = False

    def __init__(self, pieces):
        self.parser = parser = ReplyParser()
        for piece in pieces:
            if not (parser.complete or parser.error):
                parser.feed(piece)
        parser.feed_end(None)
        self.status, self.headers, _ = parser.head or (0, {}, False)

    async def read(self):
        if self.parser.body:
            return self.parser.body.pop(0)
        if not self.parser.complete:
            raise self.parser.error
        return b""

    async def aclose(self):
        pass


async def read_http(pieces):
    reply, body = decompressed(Parsed(pieces)), b""
    try:
        while data := await reply.read():
            body += data
    except HttpError:
        return None
    return reply.status, body


def open_tunnel(pieces):
    """True if it opened, False if the proxy has yet to say, or else whether the failure is worth a retry."""
    proxy = Proxy(Origin("http", "localhost", 3128), "Basic c2VjcmV0Og==", "http://secret@localhost:3128")
    answer = TunnelAnswer(Origin("https", "localhost", 443), proxy)
    try:
        return any(map(answer.feed, pieces))
    except HttpError as error:
        assert "the proxy localhost:3128" in str(error)
        assert str(error).isprintable()
        return error.kind, error.retryable


def read_request(protocol, pieces):
    """A web server joins a body's pieces, so this checks only that a bad one is refused with a reason."""
    try:
        parse_request(b"".join(pieces), protocol)
    except ValueError as error:
        assert str(error).encode()


def _seeds():
    reply = ScriptedReply("one two", failure="overloaded")
    sse = b"".join(encode_reply("anthropic-messages", reply))
    packed = zlib.compress(sse, wbits=31)
    head = b"HTTP/1.1 200 OK\r\n"
    frames = encode_reply("bedrock-converse-stream", reply)
    return {
        "sse": [sse, sse.replace(b"\n", b"\r\n"), b'\xef\xbb\xbf: c\n\nerror: {"code": 429}\n\n{"error": 1}'],
        "bedrock": [b"".join(frames)],
        "bedrock-frame": [each[7:8] + each[12:-4] for each in frames],
        "transport": [
            b"HTTP/1.1 100 Continue\r\n\r\n"
            + head
            + b"transfer-encoding: chunked\r\n\r\n2;x\r\nok\r\n0\r\na: b\r\n\r\n",
            head + b"content-encoding: gzip\r\ncontent-length: %d\r\n\r\n%b" % (len(packed), packed),
            head + b"content-encoding: deflate\r\n\r\n" + zlib.compress(b"ok"),
            head + b"x: folded\r\n line\r\ncontent-length: 2\r\ncontent-length: 2\r\n\r\nok",
        ],
        "proxy": [
            b"HTTP/1.0 200 Connection established\r\nProxy-agent: a\r\n\r\n",
            b"HTTP/1.1 100 Continue\n\nHTTP/1.1 407 No\r\nproxy-authenticate: Basic\r\n realm\r\n\r\n<html>",
        ],
        **REQUESTS,
    }


TARGETS = {
    "sse": (bytes, lambda pieces: frame(SSE, pieces)),
    "bedrock": (bytes, lambda pieces: frame(BEDROCK, pieces)),
    "bedrock-frame": (with_checksums, lambda pieces: frame(BEDROCK, pieces)),
    "transport": (bytes, lambda pieces: anyio.run(read_http, pieces)),
    "proxy": (bytes, open_tunnel),
    **{protocol: (bytes, partial(read_request, protocol)) for protocol in REQUESTS},
}


def fuzz(target, seconds):
    prepare, read = TARGETS[target]

    def one_input(data):
        if len(data) > 1:
            step, data = data[0] + 1, prepare(data[1:])
            assert read([data]) == read([data[at : at + step] for at in range(0, len(data), step)])

    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(_seeds()[target]):
            Path(corpus, str(number)).write_bytes(b"\x05" + seed)
        found = f"-artifact_prefix={tempfile.gettempdir()}/"
        atheris.Setup(
            [sys.argv[0], corpus, f"-max_total_time={seconds}", "-verbosity=0", "-print_final_stats=1", found],
            one_input,
        )
        atheris.Fuzz()


if __name__ == "__main__":
    seconds = sys.argv[1] if len(sys.argv) > 1 else "60"
    if len(sys.argv) > 2:
        fuzz(sys.argv[2], seconds)
    else:
        for target in TARGETS:  # libFuzzer ends the process
            subprocess.run([sys.executable, "-m", "tests.fuzz", seconds, target], check=True)
