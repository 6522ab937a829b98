"""What an agent's history may hold."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import attrs

from ..llm import AssistantMessage, Message, SystemMessage, ToolResultMessage, UserMessage

_PLAIN = frozenset({UserMessage, AssistantMessage, SystemMessage, ToolResultMessage})


class CustomMessage(Protocol):
    """A message of the application's own, which lives in the history and gets the same events as any other."""

    def to_message(self) -> Message | str | None:
        """What the model gets in its place (a ``str`` is the user's), or None to keep it from the model."""


#: A message in a history. ``Any`` stands for the application's own types, so that ``messages[-1].text`` needs no cast.
AgentMessage = Message | Any
Prompt = str | Message | CustomMessage | Iterable[str | Message | CustomMessage]


def to_messages(prompt: Prompt) -> list[AgentMessage]:
    """A prompt as a new list of messages, in which each ``str`` has become a ``UserMessage``.

    Raises:
        TypeError: Something in it is not a message.
    """
    items = prompt_items(prompt)
    return items if _are_plain(items) else [_checked(item) for item in items]


def prompt_items(prompt: Any) -> list[Any]:
    many = isinstance(prompt, Iterable) and not (isinstance(prompt, str | Mapping) or hasattr(prompt, "to_message"))
    return list(prompt) if many else [prompt]


def for_model(messages: Sequence[AgentMessage]) -> Sequence[Message]:
    """What a model gets for ``messages``."""
    if _are_plain(messages):
        return messages
    return [message for message in map(as_sent, messages) if message is not None]


def as_sent(message: AgentMessage) -> Message | None:
    if isinstance(message, SystemMessage):  # An agent can run only its own tools.
        return attrs.evolve(message, tools_added=(), tools_removed=())
    if isinstance(message, Message):
        return message
    sent: Message | str | None = message.to_message()
    if sent is None:
        return None
    # Without the time of this call, it is the same message at every turn.
    return attrs.evolve(UserMessage(sent) if isinstance(sent, str) else sent, timestamp=0)


def since_prompt(messages: Sequence[AgentMessage]) -> Sequence[Message]:
    """The replies and results that follow what the user last said."""
    recent = []
    for message in map(as_sent, reversed(messages)):
        if isinstance(message, UserMessage):
            break
        if message is not None:
            recent.append(message)
    return recent[::-1]


def _are_plain(messages: Iterable[object]) -> bool:
    """This runs at every turn, so it keeps its loop out of Python."""
    return _PLAIN.issuperset(map(type, messages))


def _checked(item: Any) -> AgentMessage:
    if isinstance(item, str):
        return UserMessage(item)
    if not (isinstance(item, Message) or hasattr(item, "to_message")):
        raise TypeError(
            "a message must be a str, UserMessage, AssistantMessage or ToolResultMessage, or have a to_message() "
            f"method; got {type(item).__name__}"
        )
    return item
