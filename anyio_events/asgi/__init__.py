"""Serve replies, runs and whole chats to a browser or to another process, as server-sent events."""

import importlib as _importlib
import typing as _typing

from ._codec import EventDecoder, EventEncoder
from ._protocols import ChatRequest, parse_request
from ._reader import read_reply, read_run
from ._relay import wait_for_responses

__all__ = [
    "ChatApp",
    "ChatRequest",
    "EventDecoder",
    "EventEncoder",
    "EventStreamResponse",
    "parse_request",
    "read_reply",
    "read_run",
    "wait_for_responses",
]

# One loads the harness, and the other Starlette, where that is installed. A process that only reads needs neither.
if _typing.TYPE_CHECKING:
    from ._app import ChatApp
    from ._response import EventStreamResponse
else:
    _LAZY = {"ChatApp": "._app", "EventStreamResponse": "._response"}

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_importlib.import_module(_LAZY[name], __name__), name)

    def __dir__():
        return sorted({*globals(), *__all__})
