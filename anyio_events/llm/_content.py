"""The blocks that messages are made of."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, TypeAlias

import attrs

from ._json import encode_json, preview_json


@attrs.frozen
class TextContent:
    """Text, from a user, a tool or a model.

    Attributes:
        text: The text.
        signature: A vendor's opaque signature. It goes back only to the model that made it.
        replay: Other opaque JSON that goes back only to that model, such as citations.
    """

    type: ClassVar[Literal["text"]] = "text"
    text: str
    signature: str | None = attrs.field(default=None, repr=False)
    replay: Mapping[str, Any] | None = attrs.field(default=None, repr=False, hash=False)


@attrs.frozen
class ThinkingContent:
    """A model's reasoning, or its summary. It is sent back only to the model that wrote it.

    Attributes:
        thinking: The text, which is empty if the vendor shows none.
        signature: The vendor's opaque signature, or the encrypted reasoning if ``redacted``.
        replay: Other opaque JSON that the vendor wants back.
        redacted: Whether the vendor withheld the text.
    """

    type: ClassVar[Literal["thinking"]] = "thinking"
    thinking: str
    signature: str | None = attrs.field(default=None, repr=False)
    replay: Mapping[str, Any] | None = attrs.field(default=None, repr=False, hash=False)
    redacted: bool = False


def _base64(data: str | bytes) -> str:
    return data if isinstance(data, str) else base64.b64encode(data).decode()


@attrs.frozen
class ImageContent:
    """An image.

    Attributes:
        data: The image in base64. Given bytes, it encodes them.
        mime_type: For example ``image/png``.
    """

    type: ClassVar[Literal["image"]] = "image"
    data: str = attrs.field(converter=_base64, repr=lambda data: f"<{len(data)} characters>")
    mime_type: str


@attrs.frozen(eq=False, repr=False, match_args=False)
class ToolCall:
    """A model's request to run a tool.

    Attributes:
        id: What the result must quote.
        name: The tool's name.
        complete: False while the call streams, and if it was cut or malformed. Never run such a call.
        signature: A vendor's opaque signature. It goes back only to the model that made it.
        replay: Other opaque JSON that goes back only to that model.
    """

    type: ClassVar[Literal["toolCall"]] = "toolCall"
    __match_args__: ClassVar[tuple[Literal["id"], Literal["name"], Literal["arguments"]]] = (
        "id",
        "name",
        "arguments",
    )
    id: str
    name: str
    _arguments: dict[str, Any] | None = attrs.field(default=None, alias="arguments")
    complete: bool = True
    _raw_arguments: str | None = attrs.field(default=None, alias="raw_arguments")
    signature: str | None = None
    replay: Mapping[str, Any] | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments; until ``complete``, a preview that is parsed when first read. Don't change them."""
        arguments = self._arguments
        if arguments is None:
            preview = preview_json(self._raw_arguments) if self._raw_arguments else None
            arguments = preview if isinstance(preview, dict) else {}
            object.__setattr__(self, "_arguments", arguments)
        return arguments

    @property
    def raw_arguments(self) -> str:
        """The JSON text that the model wrote, whole or not."""
        return encode_json(self.arguments).decode() if self._raw_arguments is None else self._raw_arguments

    def _identity(self) -> tuple[object, ...]:
        # The spacing of whole arguments means nothing, and isn't stored.
        arguments = self.arguments if self.complete else self.raw_arguments
        return self.id, self.name, self.complete, arguments, self.signature, self.replay

    def __eq__(self, other: object) -> bool:
        return self._identity() == other._identity() if isinstance(other, ToolCall) else NotImplemented

    def __hash__(self) -> int:
        return hash((self.id, self.name))

    def __repr__(self) -> str:
        rest = f"arguments={self.arguments!r}" if self.complete else f"raw_arguments={self.raw_arguments!r}"
        return f"ToolCall(id={self.id!r}, name={self.name!r}, {rest}, complete={self.complete})"


@attrs.frozen
class ServerItem:
    """Something that the vendor did on its side, such as a web search, kept only to be sent back to it.

    Attributes:
        position: How many content blocks came before it.
        data: The vendor's own JSON.
    """

    type: ClassVar[Literal["serverItem"]] = "serverItem"
    position: int
    data: Mapping[str, Any] = attrs.field(hash=False)


UserContent: TypeAlias = TextContent | ImageContent
AssistantContent: TypeAlias = TextContent | ThinkingContent | ToolCall
