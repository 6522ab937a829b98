"""Logs on Valkey or Redis. A run's log is a stream, and a chunk's number is its id there.

Each call is one script that takes one value and gives one back, however many runs it serves, since a command for each
run would cost the client more than all the rest of a delta.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import anyio
import coredis
import msgspec
from coredis.exceptions import RedisError
from coredis.retry import NoRetryPolicy

from ._log import PAGE, Chunk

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
    local page = redis.call('XRANGE', 'anyio_events:log:' .. start[1], start[2] .. '-0', '+', 'COUNT', ARGV[2])
    for index, entry in ipairs(page) do chunks[#chunks + 1] = {start[1], start[2] + index - 1, entry[2][2]} end
end
return cmsgpack.pack(chunks)
"""
_DELETE = """
for _, run in ipairs(cmsgpack.unpack(ARGV[1])) do redis.call('UNLINK', 'anyio_events:log:' .. run) end
return cmsgpack.pack({})
"""


class BrokerLog:
    def __init__(self, url: str, keep: float) -> None:
        if not url.startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("the broker must be a URL that starts with redis://, rediss:// or unix://")
        self._url = url
        self._life = round(keep) + _ORPHAN_LIFE

    async def __aenter__(self) -> Self:
        self._client = coredis.Redis.from_url(self._url, retry_policy=NoRetryPolicy(), max_connections=16)
        await self._client.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.__aexit__(None, None, None)

    async def append(self, chunks: Sequence[Chunk]) -> set[str]:
        rows = [(run_id, number, data.decode()) for run_id, number, data in chunks]
        return set(await self._call(_APPEND, rows, self._life))

    async def read(self, starts: Mapping[str, Sequence[int]]) -> list[Chunk]:
        wanted = [(run_id, number) for run_id, numbers in starts.items() for number in numbers]
        found = await self._call(_READ, wanted, PAGE)
        return sorted(Chunk(run_id, number, events.encode()) for run_id, number, events in found)

    async def delete(self, run_ids: Sequence[str]) -> None:
        await self._call(_DELETE, run_ids, 0)

    async def check(self) -> None:
        await self._call(_READ, [], 0)

    async def _call(self, script: str, rows: Sequence[object], option: int) -> Any:
        try:
            with anyio.fail_after(_PATIENCE):
                answer = await self._client.eval(script, [], [msgspec.msgpack.encode(rows), option])
        except (RedisError, OSError, anyio.BrokenResourceError, anyio.ClosedResourceError) as error:
            raise OSError(f"the broker failed: {error or type(error).__name__}") from None
        assert isinstance(answer, bytes)
        return msgspec.msgpack.decode(answer)
