"""Turn the bytes of one HTTP/1.1 reply into a head and a body. No I/O.

The head is read by `HeadParser`. httptools then gets a head of our own, which says only how the body is framed, and
does the part that must be fast: taking the chunks apart.
"""

import re

import httptools

from ._errors import HttpError
from ._head import MAX_HEAD_SIZE, Head, HeadParser, not_http, too_large

_CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
_SIZED = b"HTTP/1.1 200 OK\r\ncontent-length: %b\r\n\r\n"
_UNTIL_CLOSE = b"HTTP/1.1 200 OK\r\n\r\n"

_is_length = re.compile(r"[0-9]{1,18}").fullmatch


class ReplyParser:
    """Never raises: the caller hands on what is in ``body``, and then looks at ``error``.

    Attributes:
        head: None until the whole head has arrived.
        body: Pieces of the body, for the caller to remove.
        complete: Whether the reply has ended properly.
        keep_alive: Whether the connection may carry another request once it has.
    """

    def __init__(self) -> None:
        self.head: Head | None = None
        self.body: list[bytes] = []
        self.complete = False
        self.keep_alive = False
        self.error: HttpError | None = None
        self._began = False
        self._ends_at_close = False
        self._bytes_without_body = 0
        self._head_parser = HeadParser()
        self.on_body = self.body.append  # so that a chunk costs no Python frame
        self._body_parser = httptools.HttpResponseParser(self)
        # Folded trailers, and a space after a chunk's size. They are a danger only to a program that forwards them.
        self._body_parser.set_dangerous_leniencies(lenient_headers=True, lenient_spaces_after_chunk_size=True)

    def feed(self, data: bytes) -> None:
        pieces = len(self.body)
        try:
            if self.head is None:
                self._began = True
                if (parsed := self._head_parser.feed(data)) is None:
                    return
                head, data = parsed
                self._begin_body(head)
            self._body_parser.feed_data(data)
        except (HttpError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.keep_alive = False
            if not self.complete:
                self.error = error if isinstance(error, HttpError) else not_http(str(error))
            return
        if len(self.body) > pieces:
            self._bytes_without_body = 0
            return
        # Trailers and chunk extensions have the head's limit.
        self._bytes_without_body += len(data)
        if self._bytes_without_body > MAX_HEAD_SIZE and not self.complete:
            self.error = too_large()

    def _begin_body(self, head: Head) -> None:
        framing = _framing(head)
        self.head = head
        self.keep_alive = _keeps_alive(head)
        self._ends_at_close = framing is _UNTIL_CLOSE
        self._body_parser.feed_data(framing)

    def feed_end(self, cause: OSError | None, peer: str = "the server") -> None:
        """Note that ``peer`` has closed the connection, or that it broke with ``cause``."""
        self.keep_alive = False
        if self.complete or self.error:
            return
        if self._ends_at_close and cause is None:
            self.complete = True
            return
        when = "in the middle of the reply" if self._began else "before any reply"
        what = f"the connection to {peer} broke {when}: {cause}" if cause else f"{peer} closed the connection {when}"
        self.error = HttpError(what)

    def take_body(self) -> bytes:
        data = b"".join(self.body)
        self.body.clear()
        return data

    def release(self) -> None:
        """Break the reference cycle with httptools, to spare the garbage collector."""
        vars(self).pop("_body_parser", None)

    # httptools calls the rest.

    def on_message_begin(self) -> None:
        if self.complete:
            raise ValueError("a second reply to one request")  # stops the parser

    def on_message_complete(self) -> None:
        self.complete = True


def _keeps_alive(head: Head) -> bool:
    headers = head.headers
    if "transfer-encoding" in headers and (head.is_http_1_0 or "content-length" in headers):
        # A proxy on the way may see this body end elsewhere, and pass the rest on as the next request's reply.
        return False
    connection = headers.get("connection", "").lower()
    return "close" not in connection and ("keep-alive" in connection or not head.is_http_1_0)


def _framing(head: Head) -> bytes:
    """How the body ends, by the rules of RFC 9112, section 6.3."""
    if head.status in (204, 304):
        return _SIZED % b"0"
    if (codings := head.headers.get("transfer-encoding")) is not None:
        return _CHUNKED if codings.lower().endswith("chunked") else _UNTIL_CLOSE
    if (lengths := head.headers.get("content-length")) is not None:
        length, *others = {each.strip() for each in lengths.split(",")}
        if others or not _is_length(length):
            raise not_http("its Content-Length is not one number")
        head.headers["content-length"] = length
        return _SIZED % length.encode()
    return _UNTIL_CLOSE
