"""Server-sent events, framed on bytes."""

import codecs
import re
from collections.abc import Iterator

from ..llm import ReplyError

MAX_EVENT_BYTES = 64 * 1024 * 1024

_CR = 13
# Nearly every event is one line of data, perhaps after its name. From the first that isn't, the rest is one match,
# whose groups are empty.
_find_usual_events = re.compile(rb"(?:event: (.++)\n)?data: (.++)\n\n|(?s:.+)").findall


class SSEFramer:
    """Frames server-sent events as the standard says, in time that is linear however the bytes are split.

    Two habits of LLM servers are also read, as events named ``error``: a field named ``error``, and a bare JSON
    error in place of an event. An event larger than ``MAX_EVENT_BYTES`` is refused.
    """

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._after_cr = False
        self._at_start = True

    def feed(self, data: bytes, /) -> list[tuple[bytes, bytes]]:
        """Give the name and the data of each event that ``data`` completes. ``b""`` is the end of the body."""
        unfinished = self._unfinished
        if not data:
            rest = bytes(unfinished).removeprefix(codecs.BOM_UTF8).strip()
            return [(b"error", rest)] if _is_bare_error(rest) else []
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
                return []
            data = bytes(unfinished)
            unfinished.clear()

        last_blank_line = data.rfind(b"\n\n")
        if last_blank_line < 0:
            unfinished += data
            return []
        start, end = 0, last_blank_line + 2
        unfinished += data[end:]
        if self._at_start:
            self._at_start = False
            start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
        events = _find_usual_events(data, start, end)
        if events[-1][1]:
            return events
        return [event for block in data[start:end].split(b"\n\n") for event in _parse(block)]


def _parse(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    # Stripped, since how many blank lines come with a block depends on how the bytes were split.
    if _is_bare_error(bare := block.strip()):
        yield b"error", bare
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
    if any(lines):
        yield name, b"\n".join(lines)


def _is_bare_error(text: bytes) -> bool:
    return text.startswith((b"{", b"[")) and text.endswith((b"}", b"]")) and b'"error"' in text[:200]
