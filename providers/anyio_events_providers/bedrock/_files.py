"""Files, as the Converse API takes them."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

from anyio_events import Citation, FileContent, Message
from anyio_events.provider import FileRule, encode_json

from .._shared.claude_turns import CitedDocuments

_MAX_DOCUMENT_BYTES = 4_718_592  # 4.5 MiB
_MAX_IMAGE_BYTES = 3_932_160  # 3.75 MiB
_MAX_DOCUMENTS = 5
_MAX_NAME = 180  # 200, less room for a number

# Converse's kind of block and its format, for each type of file.
_FORMS = {
    "application/pdf": ("document", "pdf"),
    "application/msword": ("document", "doc"),
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ("document", "docx"),
    "application/vnd.ms-excel": ("document", "xls"),
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ("document", "xlsx"),
    "text/plain": ("document", "txt"),
    **{f"image/{name}": ("image", name) for name in ("png", "jpeg", "gif", "webp")},
    **{f"audio/{name}": ("audio", name) for name in ("wav", "aac", "flac", "mp4", "ogg", "opus", "webm")},
    "audio/mpeg": ("audio", "mp3"),
    **{f"video/{name}": ("video", name) for name in ("mp4", "mpeg", "webm")},
    "video/3gpp": ("video", "three_gp"),
    "video/quicktime": ("video", "mov"),
    "video/x-flv": ("video", "flv"),
    "video/x-matroska": ("video", "mkv"),
    "video/x-ms-wmv": ("video", "wmv"),
}


@cache
def file_rules(*, large_documents: tuple[str, ...], citations: bool) -> tuple[FileRule, ...]:
    """A file's id is its ``s3://`` address. Text is a document only to be cited, and only while there is room."""
    limits = {"document": _MAX_DOCUMENT_BYTES, "image": _MAX_IMAGE_BYTES}
    return tuple(
        FileRule(
            mime_type,
            inline=citations or form != "txt",
            file_id=True,
            max_bytes=None if form in large_documents else limits.get(kind),
        )
        for mime_type, (kind, form) in _FORMS.items()
    )


def kind_of(file: FileContent) -> str:
    return _FORMS[file.mime_type][0]


def room_for_text(messages: Sequence[Message]) -> int:
    """How many text files can be documents. Unlike them, the other documents can't be sent in any other way."""
    given = (message.content for message in messages if message.role == "user" or message.role == "toolResult")
    files = [part for content in given for part in content if part.type == "file"]
    return _MAX_DOCUMENTS - sum(map(_must_be_a_document, files))


def _must_be_a_document(file: FileContent) -> bool:
    kind, form = _FORMS.get(file.mime_type, (None, None))
    return kind == "document" and (form != "txt" or file.file_id is not None)


class FileBlocks:
    """Writes a request's files in order. What it must remember of them is in ``seen``, for later parts of the history.

    Args:
        citations: Whether documents can be cited.
        room_for_text: How many text files can be documents. The rest go as text.
    """

    def __init__(self, seen: set[Any], *, citations: bool, room_for_text: int) -> None:
        self._seen = seen
        self._citations = citations
        self._room_for_text = room_for_text
        self._cited = CitedDocuments(seen)
        self._named = sum(isinstance(each, str) for each in seen)

    def block(self, file: FileContent) -> dict[str, Any]:
        kind, form = _FORMS[file.mime_type]
        source: dict[str, Any]
        if file.file_id is not None:
            source = {"s3Location": {"uri": file.file_id}}
        elif form != "txt":
            source = {"bytes": file.base64()}
        elif self._take_room_for_text():
            source = {"text": file.text()}
        else:
            return {"text": f"[file {encode_json(file.name).decode()}]\n{file.text()}\n[end of file]"}
        block: dict[str, Any] = {"format": form, "source": source}
        if kind == "document":
            block["name"] = self._unique_name(_plain_name(file.name or ""))
            if self._citations and form in ("pdf", "txt") and file.file_id is None:
                block["citations"] = {"enabled": True}
                self._cited.add(block["name"])
        return {kind: block}

    def has_source(self, citation: Citation) -> bool:
        """Whether the citation's document is in the request, where it was. Bedrock takes no other kind back."""
        return self._cited.has(citation.document, citation.title)

    def _take_room_for_text(self) -> bool:
        """The places are numbered, and those that are taken are in ``seen``."""
        place = next((each for each in range(self._room_for_text) if each not in self._seen), None)
        if place is not None:
            self._seen.add(place)
        return place is not None

    def _unique_name(self, name: str) -> str:
        """No name may come twice, in any case. Those that are taken are in ``seen``."""
        unique, number = name, self._named
        while unique.lower() in self._seen:
            number += 1
            unique = f"{name} ({number})"
        self._seen.add(unique.lower())
        self._named += 1
        return unique


def _plain_name(name: str) -> str:
    """A document's name may have only ASCII letters, digits, single spaces, hyphens and brackets."""
    unaccented = "".join(each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    return re.sub(r"[^A-Za-z0-9()\[\]-]+", " ", unaccented).strip()[:_MAX_NAME].rstrip() or "document"
