"""Check a request's URL and headers, in one way for every route. Errors never quote a value."""

import base64
import functools
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes, urlsplit

from ._errors import HttpError

_DEFAULT_PORTS = {"http": 80, "https": 443}
_SAFE_IN_URL = "%/?:@!$&'()*+,;=[]|^"

_is_header_name = re.compile(r"[-!#$%&'*+.^_`|~0-9a-zA-Z]+").fullmatch
_is_header_value = re.compile(r"[\t -~]*").fullmatch
_is_host = re.compile(r"[-\w]{1,63}(\.[-\w]{1,63})*\.?|[0-9a-f.]*:[0-9a-f:.]+(%\w+)?", re.ASCII).fullmatch
_has_control_character = re.compile(r"[\x00-\x1f\x7f]").search


class Origin(NamedTuple):
    """Where a connection leads. The host is ASCII."""

    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Url(NamedTuple):
    """A checked URL.

    Attributes:
        authority: The value of the ``Host`` header.
        path: The path and the query, percent-encoded.
        credentials: The URL's user name and password, as the value of an ``Authorization`` header.
    """

    origin: Origin
    authority: str
    path: str
    credentials: str | None

    def __str__(self) -> str:
        return f"{self.origin.scheme}://{self.authority}{self.path}"

    def __repr__(self) -> str:
        return f"<Url on {self.origin}>"


@functools.lru_cache(maxsize=64)
def parse_url(text: str) -> Url:
    try:
        if _has_control_character(text):  # urlsplit() would drop some of them in silence
            raise ValueError
        parts = urlsplit(text)
        if parts.scheme not in _DEFAULT_PORTS:
            raise HttpError("the URL must start with http:// or https://", "invalid_request")
        if not parts.path and "@" in parts.query + parts.fragment:
            # What looks like the host and port is the user name and the start of the password.
            raise HttpError("a '?' or '#' in the URL's password must be written as %3F or %23", "invalid_request")
        host, port = _ascii_host(parts.hostname or ""), parts.port
        path = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), _SAFE_IN_URL)
        credentials = None
        if parts.username or parts.password:
            pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            credentials = f"Basic {base64.b64encode(pair).decode()}"
    except ValueError:
        message = "the URL is malformed, or holds a newline or another control character"
        raise HttpError(message, "invalid_request") from None
    if port == 0 or not _is_host(host):
        raise HttpError("the URL has no valid host and port", "invalid_request")

    default_port = _DEFAULT_PORTS[parts.scheme]
    origin = Origin(parts.scheme, host, port or default_port)
    return Url(origin, str(origin).removesuffix(f":{default_port}"), path, credentials)


def _ascii_host(host: str) -> str:
    if host.isascii() and "xn--" not in host:
        return host
    # Python's own codec follows the standard of 2003, which takes "straße.de" for another host, "strasse.de".
    import idna

    return idna.encode(host, uts46=True).decode()


def build_headers(url: Url, given: Mapping[str, str], body_size: int) -> dict[str, str]:
    # A compressing server may hold events back, so ask for no compression.
    headers = {"host": url.authority, "accept-encoding": "identity"}
    if url.credentials:
        headers["authorization"] = url.credentials
    for name, value in given.items():
        if not _is_header_name(name):
            raise HttpError("a header's name is empty or holds a forbidden character", "invalid_request")
        if not _is_header_value(value):
            message = f"the value of the header {name!r} holds a newline, a control character or non-ASCII text"
            raise HttpError(message, "invalid_request")
        headers[name] = value.strip()
    headers["content-length"] = str(body_size)
    headers.pop("transfer-encoding", None)
    return headers


def encode_head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    return "\r\n".join([f"{method} {target} HTTP/1.1", *map(": ".join, headers.items()), "\r\n"]).encode()
