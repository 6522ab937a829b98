"""All that a model is given."""

from collections.abc import Iterable
from typing import get_args

import attrs

from ._messages import Message, SystemMessage, UserMessage
from ._tools import Tool, WebSearch

_MESSAGES = frozenset(get_args(Message))


def _messages(messages: Message | str | Iterable[Message | str]) -> tuple[Message, ...]:
    items = tuple(messages) if isinstance(messages, Iterable) and not isinstance(messages, str) else (messages,)
    if _MESSAGES.issuperset(map(type, items)):  # This runs at every turn, so the usual case has no loop in Python.
        return items  # type: ignore[return-value]
    for message in items:
        if not isinstance(message, Message | str):
            raise TypeError(
                f"a message must be a UserMessage, AssistantMessage or ToolResultMessage, not {type(message).__name__}"
            )
    return tuple([UserMessage(item) if isinstance(item, str) else item for item in items])


def _tools(tools: Iterable[Tool | WebSearch]) -> tuple[Tool | WebSearch, ...]:
    if not isinstance(tools, Iterable):
        raise TypeError(f"tools must be a list, not {type(tools).__name__}")
    result = tuple(tools)
    others = [tool for tool in result if not isinstance(tool, Tool)]
    for tool in others:
        if not isinstance(tool, WebSearch):
            given = "the class itself" if tool is WebSearch else type(tool).__name__
            raise TypeError(f"a tool must be a Tool(name, description, parameters) or a WebSearch(), not {given}")
    if others and sum(tool.name == WebSearch.name for tool in result) > 1:
        raise ValueError("a WebSearch can't go with another one, or with a tool named 'web_search'")
    return result


@attrs.frozen
class Context:
    """All that a model is given.

    Example::

        Context([UserMessage("What is 6 x 7?")], system_prompt="Answer in one word.")

    Attributes:
        messages: The conversation so far. A ``str`` is taken as a :class:`UserMessage`.
        system_prompt: Instructions.
        tools: What the model may use.
    """

    messages: tuple[Message, ...] = attrs.field(converter=_messages)
    system_prompt: str | None = None
    tools: tuple[Tool | WebSearch, ...] = attrs.field(default=(), converter=_tools)

    def __attrs_post_init__(self) -> None:
        if self.system_prompt is not None and not isinstance(self.system_prompt, str):
            raise TypeError(f"system_prompt must be a str, not {type(self.system_prompt).__name__}")


def without_system_messages(context: Context) -> Context:
    """``context`` with its system messages applied, in order, to its prompt and its tools."""
    if SystemMessage not in set(map(type, context.messages)):
        return context
    texts = [context.system_prompt]
    sections: dict[str, str] = {}
    tools = {tool.name: tool for tool in context.tools}
    others = []
    for message in context.messages:
        if not isinstance(message, SystemMessage):
            others.append(message)
            continue
        texts.append(message.text)
        for name, text in message.sections.items():
            if text is None:
                sections.pop(name, None)
            else:
                sections[name] = text
        for name in message.tools_removed:
            tools.pop(name, None)
        tools.update({tool.name: tool for tool in message.tools_added})
    prompt = "\n\n".join(filter(None, [*texts, *sections.values()]))
    return Context(others, prompt or None, tools.values())
