"""Messages, and the context that is sent to a model."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal, TypeAlias

import attrs

from ._content import (
    AssistantContent,
    ImageContent,
    ServerItem,
    TextContent,
    ThinkingContent,
    ToolCall,
    UserContent,
)
from ._failures import Failure, ReplyError
from ._json import preview_json
from ._usage import Usage

StopReason: TypeAlias = Literal["stop", "length", "toolUse", "error", "aborted"]


def now() -> int:
    """Milliseconds since the epoch, as pi counts time."""
    return time.time_ns() // 1_000_000


def _blocks(content: Any, allowed: tuple[type, ...]) -> tuple[Any, ...]:
    items = content if isinstance(content, Iterable) and not isinstance(content, str | Mapping) else [content]
    blocks = tuple([TextContent(item) if isinstance(item, str) else item for item in items])
    for block in blocks:
        if not isinstance(block, allowed):
            names = ", ".join(kind.__name__ for kind in allowed)
            raise TypeError(f"content must be made of str, {names}; got {type(block).__name__}")
    return blocks


def user_content(content: str | UserContent | Iterable[str | UserContent]) -> tuple[UserContent, ...]:
    return _blocks(content, (TextContent, ImageContent))


def _assistant_content(content: str | Iterable[str | AssistantContent]) -> tuple[AssistantContent, ...]:
    return _blocks(content, (TextContent, ThinkingContent, ToolCall))


def joined_text(content: tuple[object, ...]) -> str:
    if len(content) == 1 and type(only := content[0]) is TextContent:
        return only.text
    return "".join([block.text for block in content if isinstance(block, TextContent)])


@attrs.frozen
class UserMessage:
    """What the user said.

    Attributes:
        content: Text and images. A ``str`` is taken as a :class:`TextContent`.
        timestamp: Milliseconds since the epoch. Timestamps take no part in ``==``.
    """

    role: ClassVar[Literal["user"]] = "user"
    content: tuple[UserContent, ...] = attrs.field(converter=user_content)
    timestamp: int = attrs.field(factory=now, eq=False, repr=False)

    @property
    def text(self) -> str:
        """All of its text."""
        return joined_text(self.content)


@attrs.frozen
class ToolResultMessage:
    """The answer to a :class:`ToolCall`.

    Attributes:
        tool_call_id: The id of the call.
        tool_name: The name of the tool.
        content: Text and images for the model.
        is_error: Whether the tool failed.
        details: Data for the application. It is stored, but never sent to a model.
        timestamp: Milliseconds since the epoch.
        usage: What the tool itself spent on models, such as a sub-agent's replies.
    """

    role: ClassVar[Literal["toolResult"]] = "toolResult"
    tool_call_id: str
    tool_name: str
    content: tuple[UserContent, ...] = attrs.field(converter=user_content)
    is_error: bool = False
    details: Any = attrs.field(default=None, hash=False)
    timestamp: int = attrs.field(factory=now, eq=False, repr=False)
    usage: Usage | None = attrs.field(default=None, kw_only=True, repr=False)

    @property
    def text(self) -> str:
        """All of its text."""
        return joined_text(self.content)


@attrs.frozen
class AssistantMessage:
    """A model's reply: whole, ended early, or as far as it has come.

    Attributes:
        content: Text, thinking and tool calls, in the order in which they started.
        api: The wire that it came over.
        provider: The vendor.
        model: The id of the model that was asked.
        usage: Tokens and cost.
        stop_reason: None while streaming.
        raw_stop_reason: The vendor's own word for why it stopped.
        error_message: What went wrong, for people.
        failure: What went wrong, for programs.
        response_id: The vendor's id of the reply.
        timestamp: Milliseconds since the epoch.
        server_items: What the vendor did on its side, kept to be sent back.
        output: The validated value, if ``output_type=`` was given and ``stop_reason`` is ``stop``. It isn't stored.
        request_id: The vendor's id of the HTTP request, for its support. It takes no part in ``==``.
    """

    role: ClassVar[Literal["assistant"]] = "assistant"
    content: tuple[AssistantContent, ...] = attrs.field(default=(), converter=_assistant_content)
    api: str = ""
    provider: str = ""
    model: str = ""
    usage: Usage = attrs.field(default=Usage())
    stop_reason: StopReason | None = "stop"
    raw_stop_reason: str | None = None
    error_message: str | None = None
    failure: Failure | None = None
    response_id: str | None = None
    timestamp: int = attrs.field(factory=now, eq=False, repr=False)
    server_items: tuple[ServerItem, ...] = attrs.field(default=(), repr=False)
    output: Any = attrs.field(default=None, eq=False, repr=False)
    request_id: str | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)

    @property
    def text(self) -> str:
        """All of its text, without the thinking."""
        return joined_text(self.content)

    @property
    def thinking(self) -> str:
        """All of its thinking."""
        return "".join([block.thinking for block in self.content if isinstance(block, ThinkingContent)])

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Its whole tool calls. Cut or malformed ones are only in :attr:`content`."""
        return [block for block in self.content if isinstance(block, ToolCall) and block.complete]

    @property
    def output_preview(self) -> Any:
        """The text so far as partial JSON, not validated, or None. For showing structured output as it streams."""
        return preview_json(self.text)

    def raise_for_error(self) -> None:
        """Raise :class:`ReplyError` if the reply failed or was aborted."""
        if self.stop_reason in ("error", "aborted"):
            raise ReplyError(self.error_message or self.stop_reason, self.failure)


Message: TypeAlias = UserMessage | AssistantMessage | ToolResultMessage


@attrs.frozen
class Tool:
    """A tool, as a model sees it.

    Attributes:
        name: What the model calls it.
        description: What it does, and when to use it.
        parameters: The JSON Schema of its arguments.
    """

    name: str
    description: str
    parameters: Mapping[str, Any] = attrs.field(hash=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.parameters, Mapping):
            raise TypeError("parameters must be a JSON Schema, as a dict; @tool makes one from a function")


def _messages(messages: str | Iterable[Message | str]) -> tuple[Message, ...]:
    items = [messages] if isinstance(messages, str) else messages
    result = tuple([UserMessage(item) if isinstance(item, str) else item for item in items])
    for message in result:
        if not isinstance(message, Message):
            raise TypeError(
                f"a message must be a UserMessage, AssistantMessage or ToolResultMessage, not {type(message).__name__}"
            )
    return result


def _tools(tools: Iterable[Tool]) -> tuple[Tool, ...]:
    result = tuple(tools)
    for tool in result:
        if not isinstance(tool, Tool):
            raise TypeError(f"a tool must be a Tool(name, description, parameters), not {type(tool).__name__}")
    return result


@attrs.frozen
class Context:
    """All that a model is given.

    Attributes:
        messages: The conversation so far.
        system_prompt: Instructions.
        tools: What the model may call.
    """

    messages: tuple[Message, ...] = attrs.field(converter=_messages)
    system_prompt: str | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.instance_of(str))
    )
    tools: tuple[Tool, ...] = attrs.field(default=(), converter=_tools)
