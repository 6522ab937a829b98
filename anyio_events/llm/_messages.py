"""The messages of a conversation."""

import re
import time
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal

import attrs

from ._content import (
    AssistantContent,
    Citation,
    Search,
    ServerItem,
    TextContent,
    ThinkingContent,
    ToolCall,
    UserContent,
)
from ._failures import Failure, ReplyError
from ._files import FileContent, ImageContent
from ._json import preview_json
from ._preview import Preview
from ._tools import Tool
from ._usage import Usage

StopReason = Literal["stop", "length", "toolUse", "error", "aborted"]
Unfinished = Literal["paused", "no_call"]

_ONE_ITEM = (str, bytes, bytearray, Mapping)  # These can be iterated over, but are not lists of blocks.
_OPENING_FENCE = re.compile(r"\s*+(?:```++|~~~++)[a-zA-Z0-9]*+")


def now() -> int:
    """Milliseconds since the epoch, as pi counts time."""
    return time.time_ns() // 1_000_000


def _blocks(content: Any, allowed: tuple[type, ...]) -> tuple[Any, ...]:
    if type(content) is str:
        return (TextContent(content),)
    many = type(content) in (tuple, list) or (isinstance(content, Iterable) and not isinstance(content, _ONE_ITEM))
    items = content if many else [content]
    blocks = tuple([TextContent(item) if isinstance(item, str) else item for item in items])
    for block in blocks:
        if not isinstance(block, allowed):
            names = ", ".join(kind.__name__ for kind in allowed)
            raise TypeError(f"content must be made of str, {names}; got {type(block).__name__}")
    return blocks


def user_content(content: str | UserContent | Iterable[str | UserContent]) -> tuple[UserContent, ...]:
    return _blocks(content, (TextContent, ImageContent, FileContent))


def _assistant_content(content: str | Iterable[str | AssistantContent]) -> tuple[AssistantContent, ...]:
    return _blocks(content, (TextContent, ThinkingContent, ToolCall))


def joined_text(content: tuple[object, ...]) -> str:
    if len(content) == 1 and type(only := content[0]) is TextContent:
        return only.text
    return "".join([block.text for block in content if isinstance(block, TextContent)])


@attrs.frozen
class UserMessage:
    """What the user said.

    Example::

        UserMessage(["What is in this picture?", ImageContent(png_bytes, "image/png")])

    Attributes:
        content: Text, images and files. A ``str`` is taken as a :class:`TextContent`.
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

    Example::

        results = [ToolResultMessage(call.id, call.name, look_up(**call.arguments)) for call in reply.tool_calls]

    Attributes:
        tool_call_id: The id of the call.
        tool_name: The name of the tool.
        content: Text, images and files for the model.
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


@attrs.frozen(slots=False)  # so that a snapshot can copy it with ``replaced``
class AssistantMessage:
    """A model's reply: whole, ended early, or as far as it has come.

    Example::

        reply = await complete("openai/gpt-5", "Hi")
        reply.raise_for_error()
        print(reply.text, reply.usage.total_tokens)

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
        searches: The web searches that the vendor ran for it, or is running.
        unfinished: Set if ``stop_reason`` is ``stop`` but the model has more to do. ``paused``: the vendor paused a
            long turn, and goes on if the reply is sent back. ``no_call``: it stopped to call a tool, but called none.
            It takes no part in ``==``, which compares ``raw_stop_reason``.
    """

    role: ClassVar[Literal["assistant"]] = "assistant"
    _preview: ClassVar[Preview | None] = None  # A snapshot has one of its own, for its first block of text.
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
    searches: tuple[Search, ...] = attrs.field(default=(), repr=False, kw_only=True)
    unfinished: Unfinished | None = attrs.field(default=None, eq=False, repr=False, kw_only=True)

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
    def citations(self) -> list[Citation]:
        """The sources of all of its text, in order. One that supports several passages is there once for each."""
        return [citation for block in self.content if isinstance(block, TextContent) for citation in block.citations]

    @property
    def output_preview(self) -> Any:
        """The text so far as partial JSON, not validated, or None. For showing structured output as it streams."""
        texts = [block.text for block in self.content if type(block) is TextContent]
        text = "".join(texts)
        fence = None if text.startswith("{") else _OPENING_FENCE.match(text)
        start = fence.end() if fence else 0
        if self._preview is None or len(texts) != 1:
            return preview_json(text[start:])
        return self._preview.read(text, start)

    def raise_for_error(self) -> None:
        """Raise :class:`ReplyError` if the reply failed or was aborted."""
        if self.stop_reason in ("error", "aborted"):
            raise ReplyError(self.error_message or self.stop_reason, self.failure)


def _system_content(content: str | Iterable[str | TextContent]) -> tuple[TextContent, ...]:
    return _blocks(content, (TextContent,))


@attrs.frozen
class SystemMessage:
    """A change to the instructions and the tools, as pi 1.12 keeps it in a history.

    Before a request is sent, these are applied in order to the context's ``system_prompt`` and ``tools``.

    Attributes:
        content: Instructions, which are added to those before.
        sections: Named parts that follow the instructions. A later one replaces one of that name, and None removes it.
        tools_added: Tools that the model may call from now on.
        tools_removed: The names of those that it no longer may.
        timestamp: Milliseconds since the epoch.
    """

    role: ClassVar[Literal["system"]] = "system"
    content: tuple[TextContent, ...] = attrs.field(default=(), converter=_system_content)
    sections: Mapping[str, str | None] = attrs.field(factory=dict, hash=False)
    tools_added: tuple[Tool, ...] = ()
    tools_removed: tuple[str, ...] = ()
    timestamp: int = attrs.field(factory=now, eq=False, repr=False)

    @property
    def text(self) -> str:
        """Its instructions, without the sections."""
        return "\n".join([block.text for block in self.content])


Message = UserMessage | AssistantMessage | ToolResultMessage | SystemMessage
