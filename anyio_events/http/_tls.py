"""TLS over memory buffers, and the default context, which is slow to make and so is shared by the whole process."""

import os
import ssl
import sys
import threading

from ._errors import HttpError
from ._threads import in_thread

_RECORD_SIZE = 16384


class Tls:
    """The client's side of one TLS session. It does no I/O, so one session can run inside another.

    Attributes:
        ended: Whether the peer has said goodbye, or ``error`` has ended the session.
        outgoing: What TLS itself has to send, such as its handshake.
    """

    def __init__(self, context: ssl.SSLContext, host: str) -> None:
        self.ended = False
        self.error: ssl.SSLError | None = None
        self._incoming = ssl.MemoryBIO()
        self.outgoing = ssl.MemoryBIO()
        # Set each time, as httpx does: an HTTP/2 client that shares the context leaves its own offer there.
        context.set_alpn_protocols(["http/1.1"])
        self._session = context.wrap_bio(self._incoming, self.outgoing, server_hostname=host.rstrip("."))

    def handshake(self, received: bytes) -> bool:
        """Take the peer's next bytes, and return whether the handshake is over."""
        self._incoming.write(received)
        try:
            self._session.do_handshake()
        except ssl.SSLWantReadError:
            return False
        if self._session.selected_alpn_protocol() == "h2":
            raise ConnectionAbortedError("another thread made the ssl_context offer HTTP/2 just as we connected")
        return True

    def encrypt(self, data: bytes) -> bytes:
        view, records = memoryview(data), []
        # In slices, because the memory buffer never shrinks.
        for start in range(0, len(view), _RECORD_SIZE):
            self._session.write(view[start : start + _RECORD_SIZE])
            records.append(self.outgoing.read())
        return b"".join(records)

    def decrypt(self, data: bytes) -> bytes:
        incoming, records = self._incoming, []
        incoming.write(data)
        try:
            while incoming.pending:
                if not (record := self._session.read(_RECORD_SIZE)):
                    self.ended = True
                    break
                records.append(record)
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            self.ended, self.error = True, error
        return b"".join(records)


_lock = threading.Lock()
_contexts: dict[tuple[str | None, str | None], ssl.SSLContext] = {}  # by SSL_CERT_FILE and SSL_CERT_DIR


async def default_ssl_context() -> ssl.SSLContext:
    """Trust what the vendors' SDKs trust: ``SSL_CERT_FILE``, ``SSL_CERT_DIR``, or else the system's authorities."""
    paths = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    return _contexts.get(paths) or await in_thread(lambda: _load_once(paths))


def _load_once(paths: tuple[str | None, str | None]) -> ssl.SSLContext:
    with _lock:
        try:
            if paths not in _contexts:
                _contexts[paths] = _load(*paths)
        except OSError as error:
            message = f"could not load the trusted TLS certificates (check SSL_CERT_FILE): {error}"
            raise HttpError(message, retryable=False) from error
        return _contexts[paths]


def _load(file: str | None, directory: str | None) -> ssl.SSLContext:
    if file:
        return ssl.create_default_context(cafile=file)
    if directory:
        return ssl.create_default_context(capath=directory)

    import truststore

    system = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if sys.platform in ("darwin", "win32"):
        return system
    # Elsewhere truststore reads the system's file again for each connection, which blocks the event loop for tens of
    # milliseconds. So let it do that once, and keep the ordinary context that it has filled.
    context = system.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="localhost").context
    if not context.cert_store_stats()["x509_ca"]:  # A minimal container has no such file.
        import certifi

        context.load_verify_locations(certifi.where())
    return context


def _unlock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)  # The thread that may hold the lock doesn't exist in the child.
