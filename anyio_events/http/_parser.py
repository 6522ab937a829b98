"""Turn the bytes of one HTTP/1.1 reply into a head and a body. No I/O."""

import httptools

from ._errors import HttpError

# Bounds the head, with any 1xx replies before it; also trailers and chunk extensions.
MAX_HEAD_SIZE = 128 * 1024


class ReplyParser:
    """Never raises: the caller hands on what is in ``body``, and then looks at ``error``.

    Attributes:
        status: The final status, or 0 until the whole head has arrived.
        body: Pieces of the body, for the caller to remove.
        began: Whether any byte of a reply has arrived.
        complete: Whether the reply has ended properly.
        keep_alive: Whether the connection may carry another request once it has.
    """

    def __init__(self) -> None:
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self.body: list[bytes] = []
        self.began = False
        self.complete = False
        self.keep_alive = False
        self.error: HttpError | None = None
        self._bytes_without_body = 0
        self.on_body = self.body.append  # so that a chunk costs no Python frame
        self._parser = httptools.HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        self.began = True
        pieces = len(self.body)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.keep_alive = False
            if not self.complete:
                self.error = HttpError(f"the reply is not valid HTTP/1.1: {error}", "protocol")
            return
        if len(self.body) > pieces:
            self._bytes_without_body = 0
            return
        self._bytes_without_body += len(data)
        if self._bytes_without_body > MAX_HEAD_SIZE and not self.complete:
            self.error = HttpError(f"the reply's headers exceed {MAX_HEAD_SIZE} bytes", "protocol")

    def feed_end(self, cause: OSError | None) -> None:
        """Note that the server has closed the connection, or that it broke with ``cause``."""
        self.keep_alive = False
        if self.complete or self.error:
            return
        if self.status and cause is None and self._ends_at_close():
            self.complete = True
            return
        when = "in the middle of the reply" if self.began else "before any reply"
        what = f"the connection broke {when}: {cause}" if cause else f"the server closed the connection {when}"
        self.error = HttpError(what)

    def take_body(self) -> bytes:
        data = b"".join(self.body)
        self.body.clear()
        return data

    def release(self) -> None:
        """Break the reference cycle with httptools, to spare the garbage collector."""
        vars(self).pop("_parser", None)

    def _ends_at_close(self) -> bool:
        return not any(
            name == b"content-length" or (name == b"transfer-encoding" and b"chunked" in value.lower())
            for name, value in self.headers
        )

    # httptools calls the rest.

    def on_message_begin(self) -> None:
        if self.complete:
            raise ValueError("a second reply to one request")  # stops the parser
        self.headers.clear()  # those of a 1xx reply

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # else it is a trailer
            self.headers.append((name.lower(), value.strip()))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 100 or status == 101:
            raise ValueError("a status that can't answer our request")
        if status >= 200:
            self.status = status
            self.keep_alive = self._parser.should_keep_alive()

    def on_message_complete(self) -> None:
        self.complete = self.status != 0
