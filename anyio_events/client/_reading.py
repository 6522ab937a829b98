"""The loop that reads a reply's body, frames it and decodes it. It runs for every delta, so it does little else."""

import codecs
from collections.abc import Callable
from contextlib import suppress

import anyio

from ..http import HttpError, Reply
from ..llm import AssistantMessageEventStream, MessageWriter, ReplyError, Request, payload_parser
from ._providers import Wire
from ._sse import MAX_EVENT_BYTES
from ._watchdog import Watchdog

MAX_REPLY_BYTES = 256 * 1024 * 1024

_MAX_ERROR_BYTES = 64 * 1024
_SHOWN_BYTES = 4096
_BLANK = codecs.BOM_UTF8 + b" \t\r\n"


class BodyReader:
    """Reads the body of one successful HTTP reply into ``writer``.

    The first byte that isn't blank tells what the body is. ``{`` or ``[`` starts one JSON document, if the wire can
    read those. Anything else goes to the framer; if that finds no event in it, the error shows what came.

    Attributes:
        payload: The latest event's data, or the whole document.
    """

    def __init__(
        self,
        wire: Wire,
        request: Request,
        writer: MessageWriter,
        events: AssistantMessageEventStream,
        watchdog: Watchdog,
        on_content: Callable[[], None],
    ) -> None:
        self.payload: bytes | None = None
        self._wire = wire
        self._request = request
        self._writer = writer
        self._events = events
        self._watchdog = watchdog
        self._on_content: Callable[[], None] | None = on_content
        self._frame = wire.framer().feed
        self._decode = wire.decoder(writer, request).feed
        self._opening = b""  # what came before the first event, without leading blanks
        self._document: bytearray | None = None
        self._size = 0
        self._ended = False

    async def read(self, reply: Reply) -> None:
        """Write the reply to its end, or raise ``ReplyError`` or ``HttpError``."""
        writer = self._writer
        while True:
            try:
                await reply.read_into(self._take)
            except ReplyError as error:
                if self._document is not None or not self._is_not_a_stream(reply):
                    raise error from None
                raise _not_a_stream(self._opening + await read_some(reply, self._watchdog), reply) from None
            if writer.terminal:
                return
            if self._ended:
                break
            with self._watchdog:
                await self._events.wait_for_reader()

        if self._document is not None:
            self._read_document(bytes(self._document), reply)
        elif self._is_not_a_stream(reply):
            raise _not_a_stream(self._opening, reply)
        elif not writer.has_stop_reason:
            raise ReplyError("the stream ended before the reply had finished", "truncated")
        writer.finish()

    def _take(self, data: bytes) -> bool:
        """Take one read, and tell whether to go on. The transport may call it outside our task."""
        self._size += len(data)
        self._ended = not data
        if self._size > MAX_REPLY_BYTES:
            raise ReplyError(f"the reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MiB", "protocol")
        self._watchdog.feed()
        payload = self.payload
        if payload is None and self._collect(data):
            return not self._ended

        writer, decode = self._writer, self._decode
        try:
            for name, payload in self._frame(data):
                if name == b"error":
                    raise ReplyError.from_payload(payload)
                decode(name, payload)
                if writer.terminal:
                    return False
        except ValueError as error:
            shown = (payload or self._opening)[:_SHOWN_BYTES].decode(errors="replace")
            raise ReplyError(f"the server sent a bad payload ({error}): {shown}", "protocol") from None
        finally:
            self.payload = payload
            if self._on_content is not None and writer.has_content:
                self._on_content()
                self._on_content = None
        return not (self._ended or self._events.full)

    def _collect(self, data: bytes) -> bool:
        """Keep what comes before the first event. Tells whether the body is one document, and so not for the framer."""
        if not self._opening:
            data = data.lstrip(_BLANK)
            if self._wire.read_whole is not None and data.startswith((b"{", b"[")):
                self._document = bytearray()
        self._opening += data[: _MAX_ERROR_BYTES - len(self._opening)]
        if self._document is None:
            return False
        self._document += data
        if len(self._document) > MAX_EVENT_BYTES:
            raise ReplyError(f"the reply is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB", "protocol")
        return True

    def _read_document(self, body: bytes, reply: Reply) -> None:
        assert self._wire.read_whole is not None
        self.payload = body
        if _is_an_error(body):
            raise ReplyError.from_payload(body)
        try:
            self._wire.read_whole(self._writer, self._request, body)
        except ValueError:
            raise _not_a_stream(body, reply) from None
        if self._writer.has_content and self._on_content is not None:
            self._on_content()
        elif not (self._writer.has_stop_reason or self._writer.terminal):
            raise _not_a_stream(body, reply)

    def _is_not_a_stream(self, reply: Reply) -> bool:
        if self.payload is not None or not self._opening:
            return False
        return self._opening.startswith((b"<", b"{", b"[")) or "stream" not in reply.headers.get(
            "content-type", "stream"
        )


async def read_some(reply: Reply, watchdog: Watchdog) -> bytes:
    """As much of an error's body as comes promptly. Its status matters more than a cut or a stall in it."""
    body = b""
    with watchdog, anyio.move_on_after(min(watchdog.seconds, 10)), suppress(HttpError):
        while len(body) < _MAX_ERROR_BYTES and (data := await reply.read()):
            body += data
    return body[:_MAX_ERROR_BYTES]


_parse = payload_parser(object)


def _is_an_error(body: bytes) -> bool:
    """Whether ``body`` is JSON with an ``error`` at its top. A completion may have one too, which is null."""
    try:
        value = _parse(body)
    except ValueError:
        return False
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and bool(first.get("error"))


def _not_a_stream(body: bytes, reply: Reply) -> ReplyError:
    if _is_an_error(body):
        return ReplyError.from_payload(body)
    shown = body[:_SHOWN_BYTES].decode(errors="replace").strip()
    kind = reply.headers.get("content-type", "no content type")
    hint = ", so check base_url" if body.startswith(b"<") else ""
    return ReplyError(f"the server's reply ({kind}) is not a stream{hint}: {shown}", "protocol")
