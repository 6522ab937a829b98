"""Writes the events of all this worker's runs to their logs, many runs in each write."""

from collections.abc import Callable

import anyio

from ._log import Chunk, Log
from ._signal import Signal

_FULL = 128 * 1024  # bytes that may wait for the log before the run does


class Outbox:
    """One run's events on their way to its log.

    Attributes:
        chunks: How many the log has accepted.
        broken: Whether the log has refused one, or can't be reached. Later events are dropped.
    """

    def __init__(self, writer: Writer, run_id: str, on_broken: Callable[[], None]) -> None:
        self.run_id = run_id
        self.chunks = 0
        self.broken = False
        self._writer = writer
        self._on_broken = on_broken
        self._lines: list[bytes] = []
        self._size = 0
        self._unconfirmed: Chunk | None = None  # It is sent again, unchanged, until the log answers.
        self._emptied: anyio.Event | None = None

    def put(self, line: bytes) -> bool:
        """Tells whether the caller should now await :meth:`flush`."""
        if self.broken:
            return False
        if not self._lines:
            self._writer.waiting.add(self)
            self._writer.work.set()
        self._lines.append(line)
        self._size += len(line)
        return self._size >= _FULL

    async def flush(self) -> None:
        """Wait until the log has all that was put, or :attr:`broken` is set."""
        while (self._lines or self._unconfirmed) and not self.broken:
            self._emptied = anyio.Event()
            await self._emptied.wait()

    def break_off(self) -> None:
        self.broken = True
        self._writer.waiting.discard(self)
        self._wake()
        self._on_broken()

    def next_chunk(self) -> Chunk:
        if self._unconfirmed is None:
            self._unconfirmed = Chunk(self.run_id, self.chunks + 1, b"\n".join(self._lines))
            self._lines, self._size = [], 0
        return self._unconfirmed

    def confirm(self) -> None:
        self.chunks += 1
        self._unconfirmed = None
        if not self._lines:
            self._writer.waiting.discard(self)
            self._wake()

    def _wake(self) -> None:
        if self._emptied is not None:
            self._emptied.set()
            self._emptied = None


class Writer:
    def __init__(self, log: Log, on_logged: Callable[[Chunk], None]) -> None:
        self.waiting: set[Outbox] = set()
        self.work = Signal()
        self._log = log
        self._on_logged = on_logged

    async def write(self) -> None:
        """Write a chunk for each run that has events waiting. If this raises, the same chunks go next time."""
        outboxes = list(self.waiting)
        chunks = [outbox.next_chunk() for outbox in outboxes]
        refused = await self._log.append(chunks)
        for outbox, chunk in zip(outboxes, chunks, strict=True):
            if chunk.run_id in refused:
                outbox.break_off()
            else:
                outbox.confirm()
                self._on_logged(chunk)
