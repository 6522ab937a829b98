"""Which files a model can be sent, and what is sent for the others.

A file can't be sent if the model or the API doesn't take its type, its size or its form (bytes, a URL or an id), or if
the request has no room for it. In the user's newest message, such a file fails the reply. Anywhere else it becomes a
note, so that a conversation can always go on.
"""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from itertools import chain
from operator import attrgetter
from typing import Any, assert_never

import attrs
import msgspec

from ._content import TextContent, UserContent
from ._failures import ReplyError
from ._files import FileContent, ImageContent, as_image, describe, image_type, unchecked_image
from ._media import is_text
from ._messages import Message
from ._models import Model

_NO_IMAGE = TextContent("[image left out: this model takes only text]")
_MEDIA = frozenset({ImageContent, FileContent})
_content = attrgetter("content")

#: The index of a message in the history, and that of a block in the message.
type Place = tuple[int, int]


@attrs.frozen
class FileRule:
    """Files that an API can carry, for :meth:`Request.history`.

    Attributes:
        types: A MIME type, or a pattern such as ``audio/*``.
        inline: Whether the bytes can be in the request.
        url: Whether the vendor fetches a URL.
        file_id: Whether it takes the id of a file that it holds.
        in_results: Whether such a file can be in a tool's result.
        max_bytes: The size of the largest one that can be in the request.
    """

    types: str
    inline: bool = attrs.field(default=True, kw_only=True)
    url: bool = attrs.field(default=False, kw_only=True)
    file_id: bool = attrs.field(default=False, kw_only=True)
    in_results: bool = attrs.field(default=True, kw_only=True)
    max_bytes: int | None = attrs.field(default=None, kw_only=True)


class _Refused(Exception):
    """The model can't take this. The text says why."""


class Attachments(msgspec.Struct, frozen=True):
    """What one model takes on one wire. It holds all that its answers depend on, so equal ones answer alike."""

    provider: str
    images: bool
    types: tuple[str, ...] | None
    max_bytes: int | None
    rules: tuple[FileRule, ...]

    @classmethod
    def of(cls, model: Model, rules: Sequence[FileRule]) -> Attachments:
        return cls(model.provider, model.images is not False, model.files, model.max_file_bytes, tuple(rules))

    def sendable(
        self, content: Sequence[UserContent], *, in_result: bool = False, newest: bool = False
    ) -> tuple[UserContent, ...]:
        """``content`` without blank text, and with a note for each file that can't be sent.

        Raises:
            ReplyError: Such a file is in the ``newest`` message, whose author is there to hear of it.
        """
        blocks: list[UserContent] = []
        for block in content:
            if isinstance(block, TextContent):
                if block.text and not block.text.isspace():
                    blocks.append(block)
                continue
            try:
                if isinstance(block, ImageContent):
                    blocks.append(self._image(block) if self.images else _NO_IMAGE)
                elif isinstance(block, FileContent):
                    blocks.append(self._file(block, in_result))
                else:
                    assert_never(block)
            except _Refused as why:
                if newest:
                    raise ReplyError(f"the {_what(block)} can't be sent: {why}", "invalid_request") from None
                blocks.append(_note(block, why))
        return tuple(blocks)

    def without_room(self, messages: Sequence[Message], newest: int | None) -> frozenset[Place]:
        """The oldest files, which must be left out for the rest to fit in one request.

        Raises:
            ReplyError: The files of the message at index ``newest`` don't fit even alone.
        """
        limit = self.max_bytes
        # This runs at every turn, so a history without files has no loop in Python.
        if not limit or _MEDIA.isdisjoint(map(type, chain.from_iterable(map(_content, messages)))):
            return frozenset()
        files = {
            (index, position): block
            for index, message in enumerate(messages)
            for position, block in enumerate(message.content)
            if isinstance(block, ImageContent | FileContent)
        }
        if sum(file.size or 0 for file in files.values()) <= limit:
            return frozenset()

        sizes = {place: self._room_for(file, messages[place[0]].role == "toolResult") for place, file in files.items()}
        if (needed := sum(size for place, size in sizes.items() if place[0] == newest)) > limit:
            why = f"together they have {needed:,} bytes, and the limit for a request is {limit:,}"
            raise ReplyError(f"the message's files can't be sent: {why}", "invalid_request")
        excess = sum(sizes.values()) - limit
        # Leaving out one more file changes the start of the prompt, which spoils the vendor's cache. So small files go
        # in batches, of a quarter of the limit, and not one at each turn.
        in_batches = excess + -excess % (limit // 4 or 1)
        places, freed = set(), 0
        for place, size in sizes.items():
            if place[0] == newest or (freed >= excess and freed + size > in_batches):
                break
            if size:
                places.add(place)
                freed += size
        return frozenset(places)

    def _room_for(self, block: ImageContent | FileContent, in_result: bool) -> int:
        """Text files don't count, since the context window limits those long before the size of the request does."""
        if isinstance(block, FileContent) and is_text(block.mime_type):
            return 0
        [sent] = self.sendable([block], in_result=in_result)
        return 0 if isinstance(sent, TextContent) else sent.size or 0

    def _image(self, image: ImageContent) -> ImageContent:
        try:
            mime_type = image_type(image)
        except ValueError as error:
            raise _Refused(error) from None
        rule = next(iter(self._rules_for(mime_type)), None)
        _check_size(image.size, self.max_bytes)
        _check_size(image.size, rule.max_bytes if rule else None)
        return image if mime_type == image.mime_type else unchecked_image(image.data, mime_type)

    def _file(self, file: FileContent, in_result: bool) -> UserContent:
        mime_type, size = file.mime_type, file.size
        textual = is_text(mime_type)
        if mime_type.startswith("image/") and not textual:
            if not self.images:
                raise _Refused("this model takes no images")
            if size:
                _check_size(size, self.max_bytes)
                return self._image(as_image(file))
            rules = self._rules_for(mime_type)
        elif self.types is None or any(fnmatchcase(mime_type, pattern) for pattern in self.types):
            rules = self._rules_for(mime_type)
        else:
            rules = []
        usable = [rule for rule in rules if rule.in_results or not in_result]

        if size is None:
            if file.file_id is not None and file.provider != self.provider:
                raise _Refused(f"its id belongs to {file.provider}, not to {self.provider}")
            if any(rule.url if file.url is not None else rule.file_id for rule in usable):
                return file
            if usable or textual or mime_type.startswith("image/"):
                how = "URL" if file.url is not None else "id"
                raise _Refused(f"{self.provider} doesn't take such a file by {how}; give its bytes")
        else:
            rule = next((rule for rule in usable if rule.inline), None)
            _check_size(size, self.max_bytes)
            if textual:
                return _text_file(file, rule)
            if not size:
                raise _Refused("it is empty")
            if rule is not None:
                _check_size(size, rule.max_bytes)
                return file
        where = " in a tool's result" if rules and not usable else ""
        raise _Refused(f"this model doesn't take {mime_type}{where}")

    def _rules_for(self, mime_type: str) -> list[FileRule]:
        return [rule for rule in self.rules if fnmatchcase(mime_type, rule.types)]


def with_notes(message: Message, index: int, places: Collection[Place]) -> Message:
    """The message at ``index``, with a note for each of its files that the request has no room for."""
    if not any((index, position) in places for position in range(len(message.content))):
        return message
    content: Any = [
        _note(block, "the request has room only for newer files") if (index, position) in places else block
        for position, block in enumerate(message.content)
    ]
    return attrs.evolve(message, content=content)


def _what(block: object) -> str:
    return f"file {describe(block)}" if isinstance(block, FileContent) else "image"


def _note(block: object, why: object) -> TextContent:
    return TextContent(f"[{_what(block)} left out: {why}]")


def _text_file(file: FileContent, rule: FileRule | None) -> UserContent:
    """Every model takes text, so a text file that the API can't carry as a file goes as text."""
    try:
        text = file.text()
    except ValueError:
        raise _Refused("it isn't UTF-8 text; save it as UTF-8") from None
    if rule is None or not text.strip():
        return TextContent(f"[file {describe(file)}]\n{text}\n[end of file]")
    _check_size(file.size or 0, rule.max_bytes)
    return file


def _check_size(size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise _Refused(f"it is too large, with {size:,} bytes, and the limit is {limit:,}")
