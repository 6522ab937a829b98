"""Logs on Valkey or Redis. A run's log is a stream, and a chunk's number is its id there.

Each call is one script that takes one value and gives one back, however many runs it serves, since a command for each
run would cost the client more than all the rest of a delta.
"""

from collections.abc import Sequence
from typing import Any, Self

import anyio
import coredis
import msgspec
from coredis.retry import NoRetryPolicy

from ..core import OwnedTask
from ._log import Chunk, Page

_PATIENCE = 5  # seconds
_ORPHAN_LIFE = 7 * 24 * 3600  # Logs are deleted with their records. This is for one whose record went some other way.

# A chunk is written only right after the one before it. So a broker that has lost a log refuses the rest of it.
_APPEND = """
local refused = {}
for _, chunk in ipairs(cmsgpack.unpack(ARGV[1])) do
    local key, id = 'anyio_events:log:' .. chunk[1], chunk[2] .. '-0'
    if redis.call('XLEN', key) == chunk[2] - 1 then
        redis.call('XADD', key, id, 'events', chunk[3])
        redis.call('EXPIRE', key, ARGV[2])
    else
        local stored = redis.call('XRANGE', key, id, id)[1]
        if not stored or stored[2][2] ~= chunk[3] then refused[#refused + 1] = chunk[1] end
    end
end
return cmsgpack.pack(refused)
"""
_READ = """
local chunks = {}
for _, start in ipairs(cmsgpack.unpack(ARGV[1])) do
    local page = redis.call('XRANGE', 'anyio_events:log:' .. start[1], start[2] .. '-0', '+', 'COUNT', start[3])
    for index, entry in ipairs(page) do chunks[#chunks + 1] = {start[1], start[2] + index - 1, entry[2][2]} end
end
return cmsgpack.pack(chunks)
"""
_DELETE = """
for _, run in ipairs(cmsgpack.unpack(ARGV[1])) do redis.call('UNLINK', 'anyio_events:log:' .. run) end
return cmsgpack.pack({})
"""


class _Client:
    """A client that is open until it is retired. It has a task, since it must be left by the one that entered it."""

    def __init__(self, url: str) -> None:
        self.redis = coredis.Redis.from_url(url, retry_policy=NoRetryPolicy(), max_connections=16)
        self.ready = anyio.Event()
        self.task = OwnedTask(self._hold, on_done=self.ready.set)
        self.task.start()

    async def _hold(self) -> None:
        async with self.redis:
            self.ready.set()
            await anyio.sleep_forever()


class BrokerLog:
    def __init__(self, url: str, keep: float) -> None:
        if not url.startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("the broker must be a URL that starts with redis://, rediss:// or unix://")
        self._url = url
        self._life = round(keep) + _ORPHAN_LIFE
        self._client: _Client | None = None
        self._closed = True

    async def __aenter__(self) -> Self:
        self._closed = False
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        if self._client is not None:
            await self._retire(self._client)

    async def append(self, chunks: Sequence[Chunk]) -> set[str]:
        rows = [(run_id, number, data.decode()) for run_id, number, data in chunks]
        return set(await self._call(_APPEND, rows, self._life))

    async def read(self, pages: Sequence[Page]) -> list[Chunk]:
        found = await self._call(_READ, pages)
        return sorted(Chunk(run_id, number, events.encode()) for run_id, number, events in found)

    async def delete(self, run_ids: Sequence[str]) -> None:
        await self._call(_DELETE, run_ids)

    async def check(self) -> None:
        await self._call(_READ, [])

    async def _call(self, script: str, rows: Sequence[object], *options: int) -> Any:
        if self._closed:
            raise OSError("the connection to the broker is closed")
        client = self._client = self._client or _Client(self._url)
        try:
            with anyio.fail_after(_PATIENCE):
                await client.ready.wait()
                answer = await client.redis.eval(script, [], [msgspec.msgpack.encode(rows), *options])
        except Exception as error:  # Its own errors are not all that a client raises when its connection breaks.
            await self._retire(client)
            raise OSError(f"the broker failed: {str(error) or type(error).__name__}") from None
        assert isinstance(answer, bytes)
        return msgspec.msgpack.decode(answer)

    async def _retire(self, client: _Client) -> None:
        """A pool loses a place for each connection that breaks while in use, so a client isn't used after a failure."""
        if self._client is client:
            self._client = None
        client.task.cancel()
        await client.task.join()
