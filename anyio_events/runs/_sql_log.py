"""Logs in the database.

Each call is one statement that takes one JSON value and gives one back, however many runs it serves. A row at a time
would be slow in a way that is easy to miss: the driver lets go of the GIL for each, and waits to get it back.
"""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from ..harness.sql import Connections, in_thread
from ._log import Chunk, Page
from ._records import LOG, RUNS

_decode = msgspec.json.Decoder(list[tuple[str, int, str]]).decode


class SQLLog:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        # A row is a chunk or a page, so its third value is the chunk's events or the page's length.
        if connections.is_sqlite:
            rows, gather = "json_each(:rows)", "json_group_array(json_array(log.run, log.number, log.events))"
            run, number, events = (f"json_extract(each.value, '$[{index}]')" for index in range(3))
            length = events
        else:
            rows = "json_array_elements(CAST(:rows AS json))"
            gather = "CAST(json_agg(json_build_array(log.run, log.number, log.events)) AS text)"
            run, number, events = "each.value->>0", "CAST(each.value->>1 AS integer)", "each.value->>2"
            length = f"CAST({events} AS integer)"
        self._append = sa.text(
            f"INSERT INTO {LOG.name} (run, number, events) SELECT {run}, {number}, {events} FROM {rows} AS each "
            f"WHERE (SELECT 1 FROM {RUNS.name} AS run WHERE run.id = {run}) = 1 ON CONFLICT DO NOTHING"
        )
        # Both databases must go from the few wanted runs to the index, and never the other way.
        page = f"log.run = {run} AND log.number >= {number} AND log.number < {number} + {length}"
        if connections.is_sqlite:
            pages = f"CROSS JOIN {LOG.name} AS log ON {page}"
        else:
            pages = f"CROSS JOIN LATERAL (SELECT * FROM {LOG.name} AS log WHERE {page} LIMIT {length}) AS log"
        self._read = sa.text(f"SELECT {gather} FROM {rows} AS each {pages}")

    async def append(self, chunks: Sequence[Chunk]) -> set[str]:
        rows = msgspec.json.encode([(run_id, number, data.decode()) for run_id, number, data in chunks]).decode()

        def append() -> set[str]:
            try:
                with self._connections.connect(writes=True, urgent=True) as connection:
                    if connection.execute(self._append, {"rows": rows}).rowcount == len(chunks):
                        return set()
            except sa.exc.IntegrityError:
                return append()  # A run was deleted in the same moment, and will now be skipped.
            stored = set(self._read_now([Page(chunk.run_id, chunk.number, 1) for chunk in chunks]))
            return {chunk.run_id for chunk in chunks if chunk not in stored}

        return await in_thread(append)

    async def read(self, pages: Sequence[Page]) -> list[Chunk]:
        return await in_thread(self._read_now, pages)

    def _read_now(self, pages: Sequence[Page]) -> list[Chunk]:
        with self._connections.connect(urgent=True) as connection:
            found = connection.scalar(self._read, {"rows": msgspec.json.encode(pages).decode()})
        return sorted(Chunk(run_id, number, events.encode()) for run_id, number, events in _decode(found or "[]"))

    async def delete(self, run_ids: Sequence[str]) -> None:
        """They go with their records."""

    async def check(self) -> None:
        """It is the database of the records, which has just answered."""
