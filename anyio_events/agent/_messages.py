"""What an agent's history may hold."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias

from ..llm import Message, UserMessage


class CustomMessage(Protocol):
    """A message of the application's own, which lives in the history and gets the same events as any other."""

    def to_message(self) -> Message | str | None:
        """What the model gets in its place (a ``str`` is the user's), or None to keep it from the model."""


AgentMessage: TypeAlias = Message | CustomMessage
Prompt: TypeAlias = str | AgentMessage | Iterable[str | AgentMessage]


def as_messages(prompt: Prompt) -> list[AgentMessage]:
    many = isinstance(prompt, Iterable) and not (isinstance(prompt, str | Mapping) or hasattr(prompt, "to_message"))
    items: Any = prompt if many else [prompt]
    return [item if isinstance(item, Message) else _checked(item) for item in items]


def for_model(messages: Iterable[AgentMessage]) -> list[Message]:
    converted = [each if isinstance(each, Message) else _converted(each) for each in messages]
    return [message for message in converted if message is not None]


def _converted(custom: CustomMessage) -> Message | None:
    message = custom.to_message()
    return UserMessage(message) if isinstance(message, str) else message


def _checked(item: Any) -> AgentMessage:
    if isinstance(item, str):
        return UserMessage(item)
    if not hasattr(item, "to_message"):
        raise TypeError(
            "a message must be a str, UserMessage, AssistantMessage or ToolResultMessage, or have a to_message() "
            f"method; got {type(item).__name__}"
        )
    message: CustomMessage = item
    return message
