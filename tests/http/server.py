"""A loopback server on raw sockets and threads, so that a test decides every byte and outlives any loop."""

import contextlib
import select
import socket
import struct
import threading
import traceback

import anyio
import pytest

from anyio_events.http import HttpError

PATIENCE = 10  # seconds; only a failing test waits this long

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def sized(body, *headers, status=200):
    lines = [b"HTTP/1.1 %d X" % status, b"content-length: %d" % len(body), *headers]
    return b"\r\n".join([*lines, b"", body])


class Peer:
    """The server's side of one connection. Reading raises EOFError once the client has closed."""

    def __init__(self, server, sock, number):
        self.server, self.socket, self.number = server, sock, number
        self.send = sock.sendall
        self._buffer = bytearray()

    def _fill(self):
        if not (data := self.socket.recv(1 << 18)):
            raise EOFError
        self._buffer += data
        return len(data)

    def head(self):
        while b"\r\n\r\n" not in self._buffer:
            self._fill()
        head, _, self._buffer = self._buffer.partition(b"\r\n\r\n")
        line, *fields = head.decode().split("\r\n")
        headers = {name.lower(): value for name, value in (field.split(": ", 1) for field in fields)}
        request = {"line": line, "headers": headers}
        self.server.requests.append(request)
        return request

    def body(self, request, after_each_read=lambda size: None):
        size = int(request["headers"].get("content-length", 0))
        while len(self._buffer) < size:
            after_each_read(self._fill())
        request["body"], self._buffer = bytes(self._buffer[:size]), self._buffer[size:]
        return request

    def request(self):
        return self.body(self.head())

    def wait_for_close(self):
        while True:
            self._fill()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()


def always(reply):
    """A script that keeps the connection alive."""

    def script(peer):
        while True:
            peer.request()
            peer.send(reply)

    return script


def once(reply):
    """A script that closes after one reply."""

    def script(peer):
        peer.request()
        peer.send(reply)

    return script


def proxy_script(upstream):
    """A proxy that leads only to ``upstream``, by tunnel or by forwarding."""

    def script(peer):
        request = peer.request()
        with socket.create_connection(("127.0.0.1", upstream.port)) as far:
            if request["line"].startswith("CONNECT"):
                peer.send(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                body = request["body"]
                far.sendall(b"POST / HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
            _relay(peer.socket, far)

    return script


def socks_script(upstream):
    """A SOCKS5 proxy that leads only to ``upstream``."""

    def script(peer):
        peer.socket.recv(256)
        peer.send(b"\5\0")
        peer.socket.recv(256)
        with socket.create_connection(("127.0.0.1", upstream.port)) as far:
            peer.send(b"\5\0\0\1" + bytes(6))
            _relay(peer.socket, far)

    return script


def _relay(near, far):
    far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    other = {far: near, near: far}
    while True:
        for source in select.select(list(other), [], [])[0]:
            if not (data := source.recv(1 << 16)):
                return
            other[source].sendall(data)


class Server:
    """Runs ``script(peer)`` in a thread for each connection, and closes the connection afterwards."""

    def __init__(self, script, tls=None):
        self.requests = []
        self.accepted = 0
        self._script, self._tls = script, tls
        self._open = {}
        self._changed = threading.Condition()
        self._stopping = False
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port = self._listener.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/"
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def _accept(self):
        while select.select([self._listener], [], []) and not self._stopping:
            with self._changed:
                sock = self._listener.accept()[0]
                self._open[self.accepted] = sock.dup()
                self.accepted += 1  # before the client can be answered, and look at it
                threading.Thread(target=self._serve, args=(sock, self.accepted - 1), daemon=True).start()

    def _serve(self, sock, number):
        try:
            with contextlib.suppress(OSError, EOFError):
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                if self._tls:
                    sock = self._tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
                    sock.do_handshake()
                self._script(Peer(self, sock, number))
        finally:
            sock.close()
            with self._changed:
                self._open.pop(number).close()
                self._changed.notify_all()

    def wait_for_open(self, count):
        """Block until exactly ``count`` connections are open."""

        def settled():
            return len(self._open) == count and not select.select([self._listener], [], [], 0)[0]

        with self._changed:
            assert self._changed.wait_for(settled, PATIENCE), f"{len(self._open)} connections are open"

    async def has_open(self, count):
        await anyio.to_thread.run_sync(self.wait_for_open, count)

    def stop(self):
        self._stopping = True
        with socket.socket() as sock:  # wakes the acceptor
            sock.connect(("127.0.0.1", self.port))
        self._acceptor.join()
        self._listener.close()
        with self._changed:
            for sock in self._open.values():
                with contextlib.suppress(OSError):
                    sock.shutdown(socket.SHUT_RDWR)
            self._changed.wait_for(lambda: not self._open, PATIENCE)


async def fetch(http, url, headers=None, body=b"{}"):
    """Return a closed reply and its whole body."""
    reply = await http.post(url, headers or {}, body)
    try:
        return reply, await read_all(reply)
    finally:
        await reply.aclose()


async def read_all(reply, into=None):
    into = bytearray() if into is None else into
    while data := await reply.read():
        into += data
    return bytes(into)


SECRET = "sk-hidden"


async def refusal(http, url, headers=None):
    with pytest.raises(HttpError) as caught:
        await fetch(http, url, headers)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    return caught.value
