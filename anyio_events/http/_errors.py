"""One error type for every way in which a request can fail, on any transport."""

import ssl
from collections.abc import Iterator
from typing import Literal, NoReturn

import anyio

Kind = Literal["network", "timeout", "protocol", "invalid_request"]

_MAX_CAUSE_LENGTH = 300
_LIBRARIES = ("httpx", "httpcore", "socksio")


class HttpError(Exception):
    """A request failed at the level of the network or of HTTP. Its text holds no credentials.

    Attributes:
        kind: What sort of thing went wrong.
        retryable: Whether sending the same request again might work.
    """

    def __init__(self, message: str, kind: Kind = "network", *, retryable: bool | None = None) -> None:
        super().__init__(message)
        self.kind: Kind = kind
        self.retryable: bool = kind in ("network", "timeout") if retryable is None else retryable


def raise_translated(error: BaseException, doing: str) -> NoReturn:
    """Raise ``error`` as an `HttpError` that starts with ``doing``; a cancellation or a bug, as itself."""
    # httpx2 has httpx's class names without sharing its classes, and need not be installed.
    names = {cls.__name__ for cls in type(error).__mro__ if cls.__module__.startswith(_LIBRARIES)}
    if names & {"LocalProtocolError", "InvalidURL", "UnsupportedProtocol"}:
        # These quote the header or the URL at fault.
        raise HttpError(f"{doing}: the request's URL or headers are not valid", "invalid_request") from None
    if not names and not isinstance(error, OSError | anyio.BrokenResourceError | anyio.EndOfStream):
        raise error

    chain = list(_causes(error))
    cause = next(filter(None, map(str, chain)), type(error).__name__)[:_MAX_CAUSE_LENGTH]
    for link in chain:
        if isinstance(link, ssl.SSLCertVerificationError):
            raise HttpError(f"{doing}: bad TLS certificate: {link}", retryable=False) from error
        if isinstance(link, ssl.SSLError) and getattr(link, "reason", None) in _NOT_TLS:
            raise HttpError(f"{doing}: it does not speak TLS: {link}", retryable=False) from error

    message = f"{doing}: {cause}"
    if "TimeoutException" in names or isinstance(error, TimeoutError):
        raise HttpError(message, "timeout") from error
    if "DecodingError" in names or ("RemoteProtocolError" in names and not _says_cut(cause)):
        raise HttpError(message, "protocol") from error
    refused_by_proxy = "ProxyError" in names and cause.startswith("4")
    raise HttpError(message, retryable=not refused_by_proxy) from error


_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")


def _says_cut(cause: str) -> bool:
    """httpx has one class for a malformed reply, a lost connection and a reset HTTP/2 stream."""
    return any(sign in cause.lower() for sign in ("closed", "disconnected", "reset", "terminated"))


def _causes(error: BaseException) -> Iterator[BaseException]:
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        # httpcore re-raises "from None", but keeps the original as its argument.
        wrapped = (arg for arg in link.args if isinstance(arg, BaseException))
        link = link.__cause__ or next(wrapped, None)
