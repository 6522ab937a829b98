"""The server, in a process of its own: ``python -m tests.benchmarks.server CERTIFICATE``. It prints its two ports.

Each event is one HTTP chunk, encoded once. A thread serves each connection, and one more sends all paced replies,
so that a paced delta costs little but its system call.
"""

import contextlib
import functools
import itertools
import json
import re
import socket
import ssl
import sys
import threading
import time

from anyio_events.testing import encode_reply

from .jobs import BEDROCK, MARK
from .replies import make_reply

_PROMPT = re.compile(rb"bench:([a-z-]+):(\d+):(\d+):(\w*)")
_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")
_TOP_RATE = 50
_SLOTS = 20  # a millisecond each, so that streams don't all get their deltas at once


@functools.lru_cache(maxsize=4096)
def encoded(api, kind, size, marks):
    content_type = b"application/vnd.amazon.eventstream" if api == BEDROCK else b"text/event-stream"
    chunks = [b"%x\r\n%b\r\n" % (len(event), event) for event in encode_reply(api, make_reply(kind, size, marks))]
    chunks[0] = b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\ntransfer-encoding: chunked\r\n\r\n%b" % (
        content_type,
        chunks[0],
    )
    chunks[-1] += b"0\r\n\r\n"
    return chunks, b"".join(chunks)


class Pacer:
    """Sends each reply's chunks at its rate."""

    def __init__(self):
        self._slots = [{} for _ in range(_SLOTS)]
        self._next_slot = itertools.cycle(self._slots)
        self._has_work = threading.Event()

    def add(self, sock, chunks, rate):
        """Returns an event that is set when the pacer has let go of ``sock``."""
        pause = [b""] * (_TOP_RATE // rate - 1)
        done = threading.Event()
        next(self._next_slot)[sock] = itertools.chain.from_iterable([chunk, *pause] for chunk in chunks), done
        self._has_work.set()
        return done

    def run(self):
        while self._has_work.wait():
            self._has_work.clear()
            due = time.monotonic()
            while any(self._slots):
                for slot in self._slots:
                    self._send(slot)
                    due = max(due + 1 / _TOP_RATE / _SLOTS, time.monotonic() - 0.1)
                    time.sleep(max(0, due - time.monotonic()))

    def _send(self, slot):
        for sock, (chunks, done) in slot.copy().items():
            try:
                if chunk := next(chunks):
                    sock.send(chunk)  # A blocking socket takes all of it, and sendall() costs more on TLS.
            except StopIteration, OSError:
                del slot[sock]
                done.set()


class Server:
    def __init__(self):
        self.pacer = Pacer()
        self._closes = {}  # when each tagged reply's connection was seen to close

    def accept(self, listener, tls):
        while True:
            threading.Thread(target=self._serve, args=(listener.accept()[0], tls), daemon=True).start()

    def _serve(self, sock, tls):
        with contextlib.suppress(OSError), sock:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            with tls.wrap_socket(sock, server_side=True) if tls else sock as sock, sock.makefile("rb") as file:
                while head := b"".join(itertools.takewhile(bytes.strip, file)):
                    length = _LENGTH.search(head)
                    self._answer(sock, head.split()[1].decode(), file.read(int(length[1]) if length else 0))

    def _answer(self, sock, path, body):
        if path == "/closes":
            closes = json.dumps(self._closes).encode()
            self._closes.clear()
            return sock.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(closes), closes))
        kind, size, rate, tag = _PROMPT.match(body, body.rindex(b"bench:")).groups()
        chunks, whole = encoded(path.split("/")[1], kind.decode(), int(size), body.count(MARK.encode()))
        if not int(rate):
            return sock.sendall(whole)
        done = self.pacer.add(sock, chunks, int(rate))
        if tag:
            with contextlib.suppress(ConnectionError):
                sock.recv(1)
            self._closes[tag.decode()] = time.monotonic()
        return done.wait()


def main(certificate):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate)
    tls.num_tickets = 0  # They are slow to make.
    server = Server()
    threading.Thread(target=server.pacer.run, daemon=True).start()
    for context in (None, tls):
        listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        threading.Thread(target=server.accept, args=(listener, context), daemon=True).start()
        print(listener.getsockname()[1], flush=True)
    sys.stdin.read()  # The runner closes it when it is done, or dies.


if __name__ == "__main__":
    main(sys.argv[1])
