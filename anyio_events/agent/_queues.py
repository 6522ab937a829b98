"""Messages that wait for their turn."""

from collections import deque
from contextlib import suppress
from typing import Literal

import attrs

from ._messages import AgentMessage

type QueueMode = Literal["one-at-a-time", "all"]


@attrs.frozen
class Queued:
    """The messages in an agent's two queues. It is false if there are none.

    Attributes:
        steering: Those for the next turn.
        follow_up: Those for when the run would end.
    """

    steering: tuple[AgentMessage, ...] = ()
    follow_up: tuple[AgentMessage, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.steering or self.follow_up)


@attrs.define
class MessageQueue:
    """Each entry is what one call queued, so that the messages of a prompt stay together."""

    mode: QueueMode = attrs.field(validator=attrs.validators.in_(("one-at-a-time", "all")))
    entries: deque[list[AgentMessage]] = attrs.field(factory=deque)

    def take(self) -> tuple[AgentMessage, ...]:
        """Remove the messages for one turn."""
        return self.remove(1 if self.mode == "one-at-a-time" else None)

    def peek(self) -> tuple[AgentMessage, ...]:
        return tuple([message for entry in self.entries.copy() for message in entry])

    def remove(self, count: int | None = None) -> tuple[AgentMessage, ...]:
        messages: list[AgentMessage] = []
        # Each popleft() is atomic, so an abort from another thread can't lose or repeat an entry.
        with suppress(IndexError):
            for _ in range(count or len(self.entries)):
                messages += self.entries.popleft()
        return tuple(messages)
