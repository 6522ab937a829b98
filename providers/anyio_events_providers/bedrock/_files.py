"""Files, as the Converse API takes them."""

from __future__ import annotations

import re
import unicodedata
from functools import cache
from typing import Any

from anyio_events import FileContent
from anyio_events.provider import FileRule, encode_json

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
def file_rules(*, large_pdfs: bool, citations: bool) -> tuple[FileRule, ...]:
    """A file's id is its ``s3://`` address. Text is a document only to be cited, and only while there is room."""
    limits = {"document": _MAX_DOCUMENT_BYTES, "image": _MAX_IMAGE_BYTES}
    return tuple(
        FileRule(
            mime_type,
            inline=citations or form != "txt",
            file_id=True,
            max_bytes=None if large_pdfs and form == "pdf" else limits.get(kind),
        )
        for mime_type, (kind, form) in _FORMS.items()
    )


def kind_of(file: FileContent) -> str:
    return _FORMS[file.mime_type][0]


def file_block(file: FileContent, names: set[str], *, citations: bool) -> dict[str, Any]:
    """``names`` holds those of the request's earlier documents, and gains this one's."""
    kind, form = _FORMS[file.mime_type]
    if form == "txt" and file.file_id is None and len(names) >= _MAX_DOCUMENTS:
        return {"text": f"[file {encode_json(file.name).decode()}]\n{file.text()}\n[end of file]"}
    source: dict[str, Any]
    if file.file_id is not None:
        source = {"s3Location": {"uri": file.file_id}}
    else:
        source = {"text": file.text()} if form == "txt" else {"bytes": file.base64()}
    block: dict[str, Any] = {"format": form, "source": source}
    if kind == "document":
        block["name"] = _document_name(file.name or "", names)
        if citations and form in ("pdf", "txt") and file.file_id is None:
            block["citations"] = {"enabled": True}
    return {kind: block}


def _document_name(name: str, taken: set[str]) -> str:
    """A name may have only ASCII letters, digits, single spaces, hyphens and brackets, and none may come twice."""
    unaccented = "".join(each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    plain = re.sub(r"[^A-Za-z0-9()\[\]-]+", " ", unaccented).strip()[:_MAX_NAME].rstrip() or "document"
    unique, number = plain, len(taken)
    while unique.lower() in taken:
        number += 1
        unique = f"{plain} ({number})"
    taken.add(unique.lower())
    return unique
