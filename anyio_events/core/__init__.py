"""A stream of events with one result. Knows nothing of LLMs or HTTP."""

from ._future import ResultFuture
from ._loop import Loop
from ._stream import DEFAULT_MAX_BUFFER, EventStream, NoResultError

__all__ = ["DEFAULT_MAX_BUFFER", "EventStream", "Loop", "NoResultError", "ResultFuture"]
