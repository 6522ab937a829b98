"""Server-sent events, framed on bytes."""

from __future__ import annotations

import codecs
from collections.abc import Iterator

from ..llm import ReplyError

MAX_EVENT_BYTES = 64 * 1024 * 1024

_LF, _CR = 10, 13


class SSEFramer:
    """Frames server-sent events as the standard says, in time that is linear however the bytes are split.

    Two habits of LLM servers are also read, as events named ``error``: a field named ``error``, and a bare JSON
    error in place of an event. An event larger than ``MAX_EVENT_BYTES`` is refused.
    """

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._after_cr = False
        self._at_start = True

    def feed(self, data: bytes, /) -> Iterator[tuple[bytes, bytes]]:
        """Give the name and the data of each event that ``data`` completes. ``b""`` is the end of the body."""
        unfinished = self._unfinished
        if not data:
            rest = bytes(unfinished).removeprefix(codecs.BOM_UTF8).strip()
            if _is_bare_error(rest):
                yield b"error", rest
            return
        if self._after_cr or _CR in data:
            if self._after_cr:
                data = data.removeprefix(b"\n")
            self._after_cr = data.endswith(b"\r")
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if unfinished:
            searched = len(unfinished) - 1
            unfinished += data
            if len(unfinished) > MAX_EVENT_BYTES:
                raise ReplyError(f"an event is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB", "protocol")
            if unfinished.find(b"\n\n", searched) < 0:
                return
            data = bytes(unfinished)
            unfinished.clear()

        blocks = data.split(b"\n\n")
        unfinished += blocks.pop()
        if self._at_start and blocks:
            self._at_start = False
            blocks[0] = blocks[0].removeprefix(codecs.BOM_UTF8)
        for block in blocks:
            # Nearly every event has one of two shapes, which need no loop over lines.
            head, _, payload = block.partition(b"data: ")
            if payload and _LF not in payload:
                if not head:
                    yield b"", payload
                    continue
                if name := _NAMES.get(head):
                    yield name, payload
                    continue
            yield from _parse(block, head)


# The lines before "data: " that have been seen to say only an event's name.
_NAMES: dict[bytes, bytes] = {}


def _parse(block: bytes, head: bytes) -> Iterator[tuple[bytes, bytes]]:
    if _is_bare_error(block.strip()):
        yield b"error", block
        return
    name = b""
    lines = []
    for line in block.split(b"\n"):
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            lines.append(value)
        elif field == b"event":
            name = value
        elif field == b"error":
            yield b"error", value
    if len(_NAMES) < 500 and len(head) < 100 and head == b"event: %b\n" % name:
        _NAMES[head] = name
    if any(lines):
        yield name, b"\n".join(lines)


def _is_bare_error(text: bytes) -> bool:
    return text.startswith((b"{", b"[")) and text.endswith((b"}", b"]")) and b'"error"' in text[:200]
