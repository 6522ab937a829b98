"""Server-sent events, and the bare JSON error with which Google ends a stream that fails midway."""

import re
from collections.abc import Iterable

from anyio_events.provider import SSEFramer

_TAIL_BYTES = 8192


class GoogleFramer:
    def __init__(self) -> None:
        self._frame = SSEFramer().feed
        self._tail = b""

    def feed(self, data: bytes, /) -> Iterable[tuple[bytes, bytes]]:
        if data:
            self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        elif error := re.search(rb'(?s)\n(\{\s*"error".*)', self._tail):
            return [*self._frame(data), (b"error", error[1])]
        return self._frame(data)
