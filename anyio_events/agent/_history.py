"""An agent's one history."""

from collections.abc import Sequence
from typing import Any, ClassVar

from ..llm import Usage
from ._messages import AgentMessage, Prompt, to_messages


class History:
    """Where an agent keeps its conversation. This class keeps it in a list; a subclass can store it elsewhere.

    Besides the messages, it holds a few *notes*: small JSON values in which a run records what the messages can't
    show, such as which calls have not been started.

    A run awaits each write before it goes on, and never cancels one. If a write raises, the run stops, writes nothing
    more, and raises the exception.

    Args:
        messages: The messages to start from. They are copied.

    Attributes:
        stores_notes: Whether the notes last as long as the messages. If so, a call awaits a decision only if a note
            says that it does, and so it runs at most once. If not, the agent's tools tell which calls await.
    """

    stores_notes: ClassVar[bool] = False

    def __init__(self, messages: Prompt = ()) -> None:
        self._messages = to_messages(messages)
        self._notes: dict[str, Any] = {}

    @property
    def messages(self) -> list[AgentMessage]:
        """What the next request is made from. It is read several times in each turn, so it should be cheap."""
        return self._messages

    @property
    def conversation(self) -> object:
        """What holds the messages. Of the agents whose histories give the same object, only one runs at a time."""
        return self

    @property
    def usage(self) -> Usage:
        """The tokens and cost of the conversation so far."""
        usages = (getattr(message, "usage", None) for message in self.messages)
        return sum((usage for usage in usages if isinstance(usage, Usage)), Usage())

    def replace(self, messages: Prompt) -> None:
        """Start again from ``messages``."""
        self._messages = to_messages(messages)
        self._notes.clear()

    async def append(self, message: AgentMessage) -> None:
        """Add a message."""
        self._messages.append(message)

    async def withdraw(self, messages: Sequence[AgentMessage]) -> None:
        """Take out the latest reply and its results, which are ``messages``."""
        withdrawn = set(map(id, messages))
        self._messages[:] = [each for each in self._messages if id(each) not in withdrawn]

    def note(self, key: str) -> Any:
        """The value that :meth:`set_note` was last given for ``key``, or None."""
        return self._notes.get(key)

    async def set_note(self, key: str, value: Any) -> None:
        """Keep ``value``, which is plain JSON, under ``key``."""
        self._notes[key] = value
