"""A conversation as a tree of entries, and the places where it is kept."""

from ._choices import StoredModel
from ._entries import Entry, without_files
from ._session import Session
from ._store import Outline, SessionConflictError, SessionError, SessionLockedError, SessionStore
from ._stored_messages import as_sent

__all__ = [
    "Entry",
    "Outline",
    "Session",
    "SessionConflictError",
    "SessionError",
    "SessionLockedError",
    "SessionStore",
    "StoredModel",
    "as_sent",
    "without_files",
]
