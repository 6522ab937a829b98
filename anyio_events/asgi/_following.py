"""A run's log as server-sent events, from its start or from where a client had got to.

Each frame's id is the run's id and the count of frames so far. To go on after one, the frames are made again from the
start of the log, and that many are skipped. A client that starts afresh also gets what came before the run, if its
protocol needs that, so its frames differ from those of the client that posted. An ``r`` in its ids says so.
"""

import re
from collections.abc import Sequence

import attrs

from ..llm import encode_json
from ..runs import RunEvent
from ._http import Refusal
from ._protocols import Translator

_CURSOR = re.compile(r"(\w{1,64}):([0-9]{1,15})(r?)", re.ASCII)


@attrs.frozen
class Cursor:
    run_id: str
    frames: int = 0
    replayed: bool = False

    @classmethod
    def read(cls, last_event_id: str) -> Cursor:
        match = _CURSOR.fullmatch(last_event_id)
        if match is None:
            raise Refusal(400, "Last-Event-ID must be the id of an event that this server sent")
        return cls(match[1], int(match[2]), bool(match[3]))


class Lines:
    """Turns the batches of one follower into bytes. Without a translator, the log's own JSON goes as it is."""

    def __init__(self, cursor: Cursor, translator: Translator | None, live: bool) -> None:
        self._translator = translator
        self._skip = cursor.frames
        self._live = live
        self._line = b"id: %b:%%d%b\ndata: %%b\n\n" % (cursor.run_id.encode(), b"r" if cursor.replayed else b"")
        self._count = 0

    def of(self, batch: Sequence[RunEvent]) -> bytes:
        lines, translator = [], self._translator
        for event in batch:
            for data in [event.json] if translator is None else map(encode_json, translator.feed(event.data)):
                self._count += 1
                if event.logged and self._count > self._skip:
                    lines.append(self._line % (self._count, data))
                elif not event.logged or (self._live and event.data["type"] == "agent_end"):
                    # An ending that the follower made up has no id, since it is no place to go on from. And no client
                    # has had the ending of a live run, whatever its cursor says.
                    lines.append(b"data: %b\n\n" % data)
        return b"".join(lines)
