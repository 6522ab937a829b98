"""What a user's message holds, in each server's form."""

from collections.abc import Mapping
from typing import Any, assert_never

from anyio_events import FileContent, ImageContent, TextContent
from anyio_events.provider import FileRule

from .._shared.openai.fields import MAX_DOCUMENT_BYTES, data_url, file_name
from ._quirks import FileForm

_AUDIO_FORMATS = {"mpeg": "mp3", "mp4": "m4a", "wave": "wav", "vnd.wave": "wav"}
_IMAGES = FileRule("image/*", url=True)

#: The files that each form can carry.
FILE_RULES: Mapping[FileForm, tuple[FileRule, ...]] = {
    "openai": (
        _IMAGES,
        FileRule("application/pdf", file_id=True, max_bytes=MAX_DOCUMENT_BYTES),
        *map(FileRule, ("audio/mpeg", "audio/mp3", "audio/*wav", "audio/*wave")),
    ),
    "openrouter": (
        _IMAGES,
        FileRule("application/pdf", url=True, file_id=True),
        FileRule("audio/*"),
        FileRule("video/*", url=True),
    ),
    "mistral": (_IMAGES, FileRule("application/pdf", url=True, file_id=True), FileRule("audio/*", url=True)),
    "images": (_IMAGES,),
}


def user_part(block: TextContent | ImageContent | FileContent, form: FileForm) -> dict[str, Any]:
    match block:
        case TextContent():
            return {"type": "text", "text": block.text}
        case ImageContent():
            return {"type": "image_url", "image_url": {"url": data_url(block)}}
        case FileContent():
            return _file(block, form)
        case _:
            assert_never(block)


def _file(file: FileContent, form: FileForm) -> dict[str, Any]:
    if file.file_id is not None:
        by_id = {"file_id": file.file_id}
        return {"type": "file", **by_id} if form == "mistral" else {"type": "file", "file": by_id}
    kind, _, subtype = file.mime_type.replace("/x-", "/").partition("/")
    if kind == "audio":
        audio = file.url or file.base64()
        with_format = {"data": audio, "format": _AUDIO_FORMATS.get(subtype, subtype)}
        return {"type": "input_audio", "input_audio": audio if form == "mistral" else with_format}
    url = file.url or file.data_url()
    if kind in ("image", "video"):
        return {"type": f"{kind}_url", f"{kind}_url": {"url": url}}
    if form == "mistral":
        return {"type": "document_url", "document_url": url, "document_name": file_name(file)}
    return {"type": "file", "file": {"filename": file_name(file), "file_data": url}}
