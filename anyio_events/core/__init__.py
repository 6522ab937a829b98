"""A stream of events with one result. Knows nothing of LLMs or HTTP."""

from ._future import ResultFuture
from ._stream import EventStream, NoResultError

__all__ = ["EventStream", "NoResultError", "ResultFuture"]
