"""Check a request's URL and headers, in one way for every transport. Errors never quote a value."""

import base64
import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

import httpx

from ._errors import HttpError

_DEFAULT_PORTS = {"http": 80, "https": 443}
_is_header_name = re.compile(r"[-!#$%&'*+.^_`|~0-9a-zA-Z]+").fullmatch
_is_header_value = re.compile(r"[\t -~]*").fullmatch
_is_host = re.compile(r"[-_.0-9a-zA-Z]+|[0-9a-fA-F.]*:[0-9a-fA-F:.]+(%\w+)?").fullmatch


class Origin(NamedTuple):
    """Where a connection leads."""

    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: httpx.URL) -> "Origin":
        port = _DEFAULT_PORTS[url.scheme] if url.port is None else url.port
        return cls(url.scheme, url.raw_host.decode("ascii"), port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Target(NamedTuple):
    """A checked URL, without its user name and password, and the headers that it implies."""

    url: httpx.URL
    origin: Origin
    headers: Mapping[str, str]


@functools.lru_cache(maxsize=64)
def parse_url(text: str) -> Target:
    try:
        url = httpx.URL(text)
        if url.scheme not in _DEFAULT_PORTS:
            raise HttpError("the URL must start with http:// or https://", "invalid_request")
        origin = Origin.of(url)
        if not (url.host and _is_host(origin.host) and 0 < origin.port < 65536):
            raise HttpError("the URL has no valid host and port", "invalid_request")
    except (httpx.InvalidURL, UnicodeError):
        message = "the URL is malformed, or holds a newline or another control character"
        raise HttpError(message, "invalid_request") from None

    # A compressing server may hold events back, so ask for none.
    headers = {"host": url.netloc.decode("ascii"), "accept-encoding": "identity"}
    if url.userinfo:
        credentials = base64.b64encode(f"{url.username}:{url.password}".encode())
        headers["authorization"] = f"Basic {credentials.decode()}"
        url = url.copy_with(username=None, password=None, userinfo=b"")
    return Target(url, origin, headers)


def build_headers(target: Target, given: Mapping[str, str], body: bytes) -> list[tuple[bytes, bytes]]:
    headers = {**target.headers, **given, "content-length": str(len(body))}
    headers.pop("transfer-encoding", None)
    for name, value in headers.items():
        if not _is_header_name(name):
            raise HttpError("a header's name is empty or holds a forbidden character", "invalid_request")
        if not _is_header_value(value):
            message = f"the value of the header {name!r} holds a newline, a control character or non-ASCII text"
            raise HttpError(message, "invalid_request")
    return [(name.encode(), value.strip().encode()) for name, value in headers.items()]
