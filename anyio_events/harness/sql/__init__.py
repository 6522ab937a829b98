"""Sessions in SQLite or PostgreSQL. It needs the extra ``serve``. Only :class:`Database` is meant for applications."""

from ._connections import Connections, in_thread
from ._database import Database, SessionInfo
from ._tables import SERIAL, SESSIONS, create_tables, session_key, session_row, user_key

__all__ = [
    "SERIAL",
    "SESSIONS",
    "Connections",
    "Database",
    "SessionInfo",
    "create_tables",
    "in_thread",
    "session_key",
    "session_row",
    "user_key",
]
