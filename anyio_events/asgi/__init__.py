"""Serve replies, runs and whole chats to a browser or to another process, as server-sent events."""

from ._codec import EventDecoder, EventEncoder
from ._protocols import ChatRequest, parse_request
from ._reader import read_reply, read_run
from ._relay import wait_for_responses

# One loads the harness, and the other Starlette, where that is installed. A process that only reads needs neither.
lazy from ._app import ChatApp
lazy from ._response import EventStreamResponse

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
