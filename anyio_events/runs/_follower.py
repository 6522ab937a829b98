"""Following a run.

A follower knows the number of the next chunk that it needs, and takes only that one, and only while it has room. So it
doesn't matter who offers a chunk, or how often. This worker's own runs offer each chunk once the log has accepted it.
Whatever a follower misses that way, because the run is elsewhere or the reader was slow, one shared poll reads from the
log. A slow reader therefore costs a bounded buffer, and never holds up the run.

Once the run's ending is known and all its chunks are taken, the follower adds the terminal event. If the run broke off,
or the rest of the log can't be had, it first ends whatever is open.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, Self

import anyio
import msgspec
from anyio.lowlevel import checkpoint

from ..core import Loop
from ..forms import Forms
from ._ending import closing_lines
from ._log import GONE, PAGE, Chunk, Ending, Log, Page
from ._signal import Signal

_ROOM = 256 * 1024  # bytes that may wait for one reader
_decode = msgspec.json.Decoder(dict[str, Any]).decode


class RunEvent(msgspec.Struct, frozen=True):
    """One event of a run, as a browser may see it.

    Attributes:
        number: Its place in the run, from 1. It is the same for every follower, so it serves as a cursor.
        data: Its JSON form, with a ``type`` from ``agent_start`` to ``agent_end``.
        json: The same, encoded.
        logged: False for the events with which a follower ends when it can't get the rest of the log. The run may
            have more, so don't use their numbers as a cursor.
    """

    number: int
    data: dict[str, Any]
    json: bytes
    logged: bool = True


class Follower:
    """The events of a run, each once and in order, up to exactly one ``agent_end``. Made by :meth:`Run.follow`.

    Its block holds no cancel scope, and a read that is cancelled loses no event.
    """

    def __init__(self, followers: Followers, run_id: str, after: int, ending: Ending | None) -> None:
        self._followers = followers
        self._run_id = run_id
        self._after = after
        self._ending = ending
        self._loop: Loop | None = None  # set on entering
        self._next_chunk = 1
        self._page_length = PAGE  # about as many chunks as there is room for, going by the size of the last
        self._chunks: deque[bytes] = deque()
        self._size = 0
        self._cut_off = False
        self._over = False
        self._count = 0
        self._ready: deque[RunEvent] = deque()
        self._open_turn: list[bytes] = []  # what closing_lines() needs: the start, and all since the last turn ended
        self._readers: list[Any] = []  # the task that waits for an event, if one does

    async def __aenter__(self) -> Self:
        self._loop = Loop.current()
        self._followers.add(self)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._over = True
        self._followers.remove(self)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> RunEvent:
        if not await self._fill():
            raise StopAsyncIteration
        return self._ready.popleft()

    async def receive_batch(self) -> list[RunEvent]:
        """Wait for an event, and return all that are ready. After the last, it raises ``anyio.EndOfStream``."""
        if not await self._fill():
            raise anyio.EndOfStream
        batch = list(self._ready)
        self._ready.clear()
        return batch

    async def _fill(self) -> bool:
        if self._loop is None:
            raise RuntimeError("use 'async with run.follow() as events:' around this")
        if self._ready or self._chunks or self._over or self._has_all():
            await checkpoint()
        else:
            await self._loop.checkpoint_if_cancelled()
        while not (self._ready or self._over):
            if self._chunks:
                self._take_chunks()
            elif self._has_all():
                self._end()
            elif self._readers:
                raise anyio.BusyResourceError("receiving from")
            else:
                await self._loop.wait(self._readers)
        return bool(self._ready)

    def _take_chunks(self) -> None:
        if self._size >= _ROOM:
            self._followers.work.set()
        self._size = 0
        while self._chunks:
            for line in self._chunks.popleft().splitlines():
                if self._add(line) == "turn_end":
                    del self._open_turn[1:]
                else:
                    self._open_turn.append(line)

    def _end(self) -> None:
        whole = not self._missing_chunks()
        event = self._ending.event if whole and self._ending else None
        if event is None:
            lines = closing_lines(self._open_turn, self._followers.new_forms())
        else:
            lines = [event] if self._count else [b'{"type":"agent_start"}', event]
        if not whole:
            self._after = 0  # The caller's cursor may lie beyond what we could read, and it still needs an ending.
        for line in lines:
            self._add(line, whole)
        self._over = True
        self._followers.remove(self)

    def _add(self, line: bytes, logged: bool = True) -> object:
        self._count += 1
        data = _decode(line)
        if self._count > self._after:
            self._ready.append(RunEvent(self._count, data, line, logged))
        return data["type"]

    def _missing_chunks(self) -> bool:
        return self._ending is None or self._next_chunk <= self._ending.chunks

    def _has_all(self) -> bool:
        """Whether nothing more will be offered."""
        return self._cut_off or not self._missing_chunks()

    def _wants_more(self) -> bool:
        return self._size < _ROOM and not self._has_all()

    def _offer(self, chunk: Chunk) -> bool:
        if chunk.number != self._next_chunk or not self._wants_more():
            return False
        self._next_chunk += 1
        self._chunks.append(chunk.data)
        self._size += len(chunk.data)
        self._page_length = min(PAGE, 1 + _ROOM // (1 + len(chunk.data)))
        self._wake_reader()
        return True

    def _cut(self) -> None:
        self._cut_off = True
        self._wake_reader()

    def _wake_reader(self) -> None:
        if self._readers and self._loop is not None:
            self._loop.wake(self._readers)


class Followers:
    """All the followers on one worker."""

    def __init__(self, log: Log, new_forms: Callable[[], Forms]) -> None:
        self.new_forms = new_forms
        self.work: Signal = Signal()
        self._log = log
        self._by_run: dict[str, set[Follower]] = {}
        self._closed = False

    def add(self, follower: Follower) -> None:
        self._by_run.setdefault(follower._run_id, set()).add(follower)
        self.work.set()
        if self._closed:
            follower._cut()

    def remove(self, follower: Follower) -> None:
        others = self._by_run.get(follower._run_id, set())
        others.discard(follower)
        if not others:
            self._by_run.pop(follower._run_id, None)

    def unended(self) -> set[str]:
        """The runs whose ending some follower doesn't know yet."""
        return {run_id for run_id, some in self._by_run.items() if any(each._ending is None for each in some)}

    def offer(self, chunk: Chunk) -> None:
        for follower in self._by_run.get(chunk.run_id, ()):
            if not follower._offer(chunk):
                self.work.set()

    def end(self, run_id: str, ending: Ending) -> None:
        for follower in self._by_run.get(run_id, ()):
            follower._ending = follower._ending or ending
            if ending is GONE and follower._ending is ending:  # Its record is gone, and so is its log.
                follower._cut()
            follower._wake_reader()
        self.work.set()

    def cut(self, *, for_good: bool = False) -> None:
        """End every follower after what it has, since the log is out of reach."""
        self._closed = self._closed or for_good
        for followers in self._by_run.values():
            for follower in followers:
                follower._cut()

    def wanting(self, written_here: Callable[[str], int | None]) -> list[Follower]:
        """Those for whom the log may have more. ``written_here`` gives the length of a log that this worker writes."""
        return [
            follower
            for run_id, followers in self._by_run.items()
            for follower in followers
            if follower._wants_more() and ((length := written_here(run_id)) is None or follower._next_chunk <= length)
        ]

    async def poll(self, followers: list[Follower]) -> bool:
        """Read the log once for all of ``followers``. Tells whether one of them is known to be still behind."""
        pages = {Page(follower._run_id, follower._next_chunk, follower._page_length) for follower in followers}
        due = [(follower, follower._next_chunk) for follower in followers if follower._ending is not None]
        chunks = await self._log.read(list(pages))
        for chunk in chunks:
            for follower in self._by_run.get(chunk.run_id, ()):
                follower._offer(chunk)
        for follower, needed in due:
            if follower._next_chunk == needed and follower._wants_more():
                follower._cut()  # The chunk was written before this read began, so the log has lost it.
        found = {chunk[:2] for chunk in chunks}
        return any((page.run_id, page.start + page.length - 1) in found for page in pages)
