"""The default TLS context, which is slow to make and so is shared by the whole process."""

import ssl
import threading

import anyio.to_thread
import httpx

from ._errors import HttpError

_lock = threading.Lock()
_context: ssl.SSLContext | None = None


async def default_ssl_context() -> ssl.SSLContext:
    """Trust what httpx trusts: ``SSL_CERT_FILE``, ``SSL_CERT_DIR``, or else certifi's authorities."""
    return _context or await anyio.to_thread.run_sync(_load, abandon_on_cancel=True)


def _load() -> ssl.SSLContext:
    global _context
    with _lock:
        if _context is None:
            try:
                context = httpx.create_ssl_context()
            except OSError as error:
                message = f"could not load the trusted TLS certificates (check SSL_CERT_FILE): {error}"
                raise HttpError(message, retryable=False) from error
            context.set_alpn_protocols(["http/1.1"])
            _context = context
        return _context
