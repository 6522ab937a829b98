"""The blocks that messages are made of."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal

import attrs

from ._files import FileContent, ImageContent
from ._json import encode_json, preview_json
from ._preview import Preview


@attrs.frozen
class Citation:
    """A source that a model gave for its text: a page, or a document of the conversation.

    Attributes:
        url: The page's address. It is the vendor's text, so check its scheme before you make a link of it.
        title: The title of the page or the document.
        cited_text: The words of the source that the text rests on.
        start: Where the supported text starts in its block, so that it is ``block.text[start:end]``.
        end: Where it ends. Both count Python's characters, and are None for the whole block.
        document: Which of the request's documents it is, from 0.
        pages: The first and the last page in that document, from 1.
        data: The vendor's own JSON for it. It goes back only to the model that made it.
    """

    url: str | None = None
    title: str | None = None
    cited_text: str | None = None
    start: int | None = None
    end: int | None = None
    document: int | None = None
    pages: tuple[int, int] | None = None
    data: Mapping[str, Any] | None = attrs.field(default=None, repr=False, hash=False)


@attrs.frozen
class Search:
    """A web search that the vendor runs for a reply.

    Attributes:
        queries: What it looks for. Some vendors say so only once it is done.
        done: False while it is under way, and if the reply ended first.
    """

    queries: tuple[str, ...] = ()
    done: bool = False


def _citations(citations: Iterable[Citation]) -> tuple[Citation, ...]:
    return tuple(citations)


# The blocks of a reply have no slots, so that a snapshot can copy them with ``replaced``.
@attrs.frozen(slots=False)
class TextContent:
    """Text, from a user, a tool or a model.

    Attributes:
        text: The text.
        signature: A vendor's opaque signature. It goes back only to the model that made it.
        replay: Other opaque JSON that goes back only to that model.
        citations: The sources that the model gave for it.
    """

    type: ClassVar[Literal["text"]] = "text"
    text: str
    signature: str | None = attrs.field(default=None, repr=False)
    replay: Mapping[str, Any] | None = attrs.field(default=None, repr=False, hash=False)
    citations: tuple[Citation, ...] = attrs.field(default=(), converter=_citations, kw_only=True, repr=False)


@attrs.frozen(slots=False)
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


@attrs.frozen(eq=False, repr=False, match_args=False, slots=False)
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
    _preview: ClassVar[Preview | None] = None  # A snapshot has one of its own, which is no part of its value.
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
            raw = self._raw_arguments or ""
            preview = preview_json(raw) if self._preview is None else self._preview.read(raw)
            arguments = self.__dict__["_arguments"] = preview if type(preview) is dict else {}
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


UserContent = TextContent | ImageContent | FileContent
AssistantContent = TextContent | ThinkingContent | ToolCall
