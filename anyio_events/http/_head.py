"""Read the status line and headers of an HTTP/1.1 reply. No I/O.

httptools is written for servers, and refuses what old gateways still send and other clients accept: a header that is
folded over several lines, the same ``Content-Length`` twice, lines that end in a bare LF. So heads are read here.
"""

import re
from typing import NamedTuple

from ._errors import HttpError

MAX_HEAD_SIZE = 128 * 1024

_find_end = re.compile(rb"\n\r?\n").search
_match_status_line = re.compile(r"HTTP/1\.([01]) +([1-9][0-9][0-9])(?:[ \r]|$)").match
_unfold = re.compile(r"\r?\n[ \t]+").sub
_find_headers = re.compile(r"\n([-!#$%&'*+.^_`|~0-9a-zA-Z]+):(.*)").findall


class Head(NamedTuple):
    """A final reply's head. Header names are in lower case, and the values of a repeated one are joined by commas."""

    status: int
    headers: dict[str, str]
    is_http_1_0: bool


class HeadParser:
    """Collects bytes until they hold a final head. Replies of status 1xx before it are skipped."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._start = 0  # of the head that is arriving; those before it stay, and count toward the limit

    def feed(self, data: bytes) -> tuple[Head, bytes] | None:
        """Return the head and the bytes that follow it, once it is whole.

        Raises:
            HttpError: The bytes are not HTTP, or the head is too large.
        """
        buffer = self._buffer
        searched = max(len(buffer) - 2, self._start)
        buffer += data
        if not b"HTTP/".startswith(buffer[:5]):
            raise not_http("it has no status line")
        while (end := _find_end(buffer, searched, MAX_HEAD_SIZE)) is not None:
            head = _parse(buffer[self._start : end.start()])
            searched = self._start = end.end()
            if head.status >= 200:
                self._buffer = bytearray()
                return head, bytes(buffer[searched:])
        if len(buffer) >= MAX_HEAD_SIZE:
            raise too_large()
        return None


def _parse(raw: bytearray) -> Head:
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        text = raw.decode("latin-1")
    if (status_line := _match_status_line(text.partition("\n")[0])) is None:
        raise not_http("it has no status line")
    if status_line[2] == "101":
        raise not_http("it switches to another protocol")

    if "\n " in text or "\n\t" in text:
        text = _unfold(" ", text)
    fields = _find_headers(text)
    if len(fields) != text.count("\n"):
        raise not_http("one of its headers is malformed")
    headers: dict[str, str] = {}
    for name, value in fields:
        name, value = name.lower(), value.strip(" \t\r")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return Head(int(status_line[2]), headers, status_line[1] == "0")


def not_http(why: str) -> HttpError:
    return HttpError(f"the reply is not valid HTTP/1.1: {why}", "protocol")


def too_large() -> HttpError:
    return HttpError(f"the reply's headers exceed {MAX_HEAD_SIZE} bytes", "protocol")
