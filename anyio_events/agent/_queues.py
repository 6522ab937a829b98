"""Messages that wait for their turn."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeAlias

import attrs

from ._messages import AgentMessage

QueueMode: TypeAlias = Literal["one-at-a-time", "all"]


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
    changed: Callable[[], None]
    entries: list[list[AgentMessage]] = attrs.field(factory=list)

    def put(self, messages: list[AgentMessage]) -> None:
        if messages:
            self.entries.append(messages)
            self.changed()

    def take(self) -> list[AgentMessage]:
        taken = self.remove(1 if self.mode == "one-at-a-time" else len(self.entries))
        if taken:
            self.changed()
        return list(taken)

    def peek(self, count: int | None = None) -> tuple[AgentMessage, ...]:
        return tuple([message for entry in self.entries[:count] for message in entry])

    def remove(self, count: int) -> tuple[AgentMessage, ...]:
        messages = self.peek(count)
        del self.entries[:count]
        return messages
