"""The database and the broker of a :class:`Runs`. The optional dependencies are imported only when one is made."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from ._log import Log


class Stores:
    def __init__(self, database: str, broker: str | None, lease: float, keep: float) -> None:
        try:
            from ..harness.sql import Database
            from ._records import Records
            from ._sql_log import SQLLog

            if broker is not None:
                from ._broker_log import BrokerLog
        except ModuleNotFoundError as error:
            error.add_note("Runs and ChatApp need the extra 'serve' of anyio-events")
            raise
        self.database = Database(database)
        self.records = Records(self.database.connections, lease, keep)
        self._broker = None if broker is None else BrokerLog(broker, keep)
        self.log: Log = self._broker or SQLLog(self.database.connections)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.database)
            await self.records.create_tables()
            if self._broker is not None:
                await stack.enter_async_context(self._broker)
            await self.log.check()
            yield
