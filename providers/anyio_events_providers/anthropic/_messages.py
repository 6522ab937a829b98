"""A history, as the Messages API takes it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, assert_never

import msgspec

from anyio_events import FileContent, ImageContent, TextContent, ThinkingContent, ToolCall, ToolResultMessage
from anyio_events.provider import FileRule, HistoryPart, ServerItem, ToolResultsTurn, Turn, UserTurn

from .._shared.claude_turns import CitedDocuments, prompted, sendable
from .._shared.fields import objects_in
from .._shared.files import files_apart
from .._shared.roles import CONTINUE, alternate
from ._quirks import Quirks
from ._server_work import without_unpaired_items

_MAX_TITLE = 500


@cache
def file_rules(*, urls: bool, max_image_bytes: int) -> tuple[FileRule, ...]:
    """The files that the API carries. ``urls`` is whether its host takes them by URL and by id."""
    images = [
        FileRule(f"image/{kind}", url=urls, file_id=urls, max_bytes=max_image_bytes)
        for kind in ("png", "jpeg", "gif", "webp")
    ]
    return (*images, FileRule("application/pdf", url=urls, file_id=urls), FileRule("text/*", file_id=urls))


class Style(msgspec.Struct, frozen=True):
    """All that the messages depend on, besides the history.

    Attributes:
        quirks: The model's.
        signed_thinking: Whether signed thinking can go back.
        citations: Whether documents can be cited. The API wants that the same for all of them.
        prefill: The text of the last reply, if the model is to carry it on.
    """

    quirks: Quirks
    signed_thinking: bool
    citations: bool
    prefill: str | None


def write_messages(part: HistoryPart, style: Style) -> list[dict[str, Any]]:
    turns = without_unpaired_items(part.turns)
    turns = sendable(turns, signed_thinking=style.signed_thinking, unsigned_thinking=style.quirks.unsigned_thinking)
    roles = _Blocks(part.seen, style.citations).roles(prompted(turns, style.prefill))
    opening = {"type": "text", "text": CONTINUE} if part.first else None
    return alternate(roles, parts_field="content", placeholder=opening)


class _Blocks:
    """Writes blocks in order, and notes what they offer to be cited, since a citation is refused without its source.

    ``seen`` holds the URL of each search result so far, and is where the documents are noted too.
    """

    def __init__(self, seen: set[Any], citations: bool) -> None:
        self._urls = seen
        self._documents = CitedDocuments(seen)
        self._citations = citations

    def roles(self, turns: Iterable[Turn]) -> Iterator[tuple[str, list[Any]]]:
        for turn in turns:
            if isinstance(turn, UserTurn):
                yield "user", [*map(self._given, turn.content)]
            elif isinstance(turn, ToolResultsTurn):
                results, apart = files_apart(turn, lambda result, _: not result.is_error)
                yield "user", [*map(self._result, results), *map(self._given, apart.content)]
            else:
                kinds = {str(part.data.get("type")) for part in turn.content if isinstance(part, ServerItem)}
                yield "assistant", [self._said(part, kinds) for part in turn.content]

    def _given(self, part: TextContent | ImageContent | FileContent) -> dict[str, Any]:
        if isinstance(part, TextContent):
            return {"type": "text", "text": part.text}
        if isinstance(part, ImageContent):
            return {"type": "image", "source": {"type": "base64", "media_type": part.mime_type, "data": part.data}}
        if isinstance(part, FileContent):
            is_image = part.mime_type.startswith("image/")
            return {"type": "image", "source": _source(part)} if is_image else self._document(part)
        assert_never(part)

    def _document(self, file: FileContent) -> dict[str, Any]:
        block: dict[str, Any] = {"type": "document", "source": _source(file)}
        if file.name:
            block["title"] = file.name[:_MAX_TITLE]
        if self._citations:
            block["citations"] = {"enabled": True}
            self._documents.add(block.get("title"))
        return block

    def _result(self, result: ToolResultMessage) -> dict[str, Any]:
        content = [*map(self._given, result.content)]
        block = {"type": "tool_result", "tool_use_id": result.tool_call_id, "content": content}
        return {**block, "is_error": True} if result.is_error else block

    def _said(self, part: TextContent | ThinkingContent | ToolCall | ServerItem, items: set[str]) -> dict[str, Any]:
        """``items`` has the types of the server items of the same reply."""
        if isinstance(part, TextContent):
            return self._cited(part, items) if part.citations else {"type": "text", "text": part.text}
        if isinstance(part, ToolCall):
            return {
                **(part.replay or {}),
                "type": "tool_use",
                "id": part.id,
                "name": part.name,
                "input": part.arguments,
            }
        if isinstance(part, ThinkingContent):
            if part.redacted:
                return {"type": "redacted_thinking", "data": part.signature}
            return {"type": "thinking", "thinking": part.thinking, "signature": part.signature or ""}
        if isinstance(part, ServerItem):
            if part.data.get("type") == "web_search_tool_result":
                self._urls.update(str(each.get("url")) for each in objects_in(part.data.get("content")))
            return dict(part.data)
        assert_never(part)

    def _cited(self, part: TextContent, items: set[str]) -> dict[str, Any]:
        block: dict[str, Any] = {"type": "text", "text": part.text}
        # Replies have a file's id in a citation, and requests don't.
        citations = [
            {name: value for name, value in each.data.items() if name != "file_id"}
            for each in part.citations
            if each.data and self._has_source(each.data, items)
        ]
        return {**block, "citations": citations} if citations else block

    def _has_source(self, citation: Mapping[str, Any], items: set[str]) -> bool:
        if citation.get("type") == "web_search_result_location":
            return "web_search_tool_result" in items or str(citation.get("url")) in self._urls
        if "web_fetch_tool_result" in items:
            return True
        return self._documents.has(citation.get("document_index"), citation.get("document_title"))


def _source(file: FileContent) -> dict[str, Any]:
    if file.url is not None:
        return {"type": "url", "url": file.url}
    if file.file_id is not None:
        return {"type": "file", "file_id": file.file_id}
    if file.mime_type.startswith("text/"):
        return {"type": "text", "media_type": "text/plain", "data": file.text()}
    return {"type": "base64", "media_type": file.mime_type, "data": file.base64()}
