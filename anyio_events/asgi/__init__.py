"""Relay a reply or an agent's run to a browser, or to another process, as server-sent events."""

import typing as _typing

from ._reader import read_reply, read_run
from ._relay import wait_for_responses

__all__ = ["EventStreamResponse", "read_reply", "read_run", "wait_for_responses"]

# Its base class is Starlette's, where that is installed. A process that only reads should not have to load that.
if _typing.TYPE_CHECKING:
    from ._response import EventStreamResponse
else:

    def __getattr__(name):
        if name != "EventStreamResponse":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._response import EventStreamResponse

        return EventStreamResponse

    def __dir__():
        return sorted({*globals(), *__all__})
