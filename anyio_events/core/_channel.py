"""The memory object channel that is a stream's buffer."""

import math
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

# anyio warns of an end that is dropped unclosed. But a stream's unread events stay readable for as long as anyone
# holds the stream, so there is no moment at which to close it. The stream's own __del__ can't do that either: in a
# reference cycle, the channel's may run first.


class _Sender[T](MemoryObjectSendStream[T]):
    def __del__(self) -> None:
        pass


class _Receiver[T](MemoryObjectReceiveStream[T]):
    def __del__(self) -> None:
        pass


def open_channel() -> tuple[MemoryObjectSendStream[Any], MemoryObjectReceiveStream[Any]]:
    """A channel with no limit of its own, whose ends may be dropped without being closed."""
    sender: MemoryObjectSendStream[Any]
    sender, receiver = anyio.create_memory_object_stream(math.inf)
    with sender, receiver:
        return _Sender(sender._state), _Receiver(receiver._state)
