"""A history, as generateContent takes it."""

from collections.abc import Iterable, Iterator
from typing import Any, assert_never

from anyio_events import FileContent, ImageContent, TextContent, ThinkingContent, ToolCall, ToolResultMessage
from anyio_events.provider import (
    AssistantTurn,
    FileRule,
    HistoryPart,
    Request,
    ServerItem,
    ToolResultsTurn,
    Turn,
    UserTurn,
    encode_json,
)

from .._shared.files import files_apart
from .._shared.roles import CONTINUE, alternate
from ._quirks import Quirks

_MEGABYTE = 1024 * 1024
_FILE_RULES = (
    FileRule("application/pdf", url=True, file_id=True, max_bytes=50 * _MEGABYTE),
    *[FileRule(kind, inline=False, url=True, file_id=True) for kind in ("text/*", "application/json")],
    *[FileRule(f"{kind}/*", url=True, file_id=True, max_bytes=100 * _MEGABYTE) for kind in ("image", "audio", "video")],
)
_IN_RESULTS = ("image/png", "image/jpeg", "image/webp", "application/pdf")
# The Files API names a file "files/abc", and a request must give its address, which is only a name and isn't fetched.
_FILES_API = "https://generativelanguage.googleapis.com/v1beta/"
_UNSIGNED = "skip_thought_signature_validator"
_CONTINUE = {"text": CONTINUE}
# Results are sent as the user's, but Gemini wants a message of results to hold nothing else.
_RESULTS = "results"


def build_contents(request: Request, quirks: Quirks) -> list[Any]:
    contents = request.history(_write, quirks, files=_FILE_RULES)
    if contents[-1]["role"] == "model":
        contents.append({"role": "user", "parts": [_CONTINUE]})
    return contents


def _write(part: HistoryPart, quirks: Quirks) -> list[dict[str, Any]]:
    contents = alternate(
        _by_role(part.turns, quirks), parts_field="parts", placeholder=_CONTINUE if part.first else None
    )
    for content in contents:
        if content["role"] == _RESULTS:
            content["role"] = "user"
    return contents


def _by_role(turns: Iterable[Turn], quirks: Quirks) -> Iterator[tuple[str, list[Any]]]:
    def can_stay(result: ToolResultMessage, file: ImageContent | FileContent) -> bool:
        inline = isinstance(file, ImageContent) or file.size is not None
        return quirks.result_images and inline and file.mime_type in _IN_RESULTS

    for turn in turns:
        match turn:
            case UserTurn():
                yield "user", _user_parts(turn.content)
            case AssistantTurn():
                parts = [_model_part(block, quirks) for block in turn.content]
                first_call = next((part for part in parts if "functionCall" in part), None)
                if first_call is not None and quirks.signed_calls:
                    first_call.setdefault("thoughtSignature", _UNSIGNED)
                yield "model", parts
            case ToolResultsTurn():
                results, files = files_apart(turn, can_stay)
                yield _RESULTS, [_result(result, quirks) for result in results]
                yield "user", _user_parts(files.content)
            case _:
                assert_never(turn)


def _user_parts(content: Iterable[TextContent | ImageContent | FileContent]) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = []
    for block in content:
        match block:
            case TextContent():
                parts.append({"text": block.text})
            case ImageContent():
                parts.append({"inlineData": {"mimeType": block.mime_type, "data": block.data}})
            case FileContent():
                if block.name:  # only Vertex has a field for it
                    parts.append({"text": f"[file {encode_json(block.name).decode()}]"})
                parts.append(_file(block))
            case _:
                assert_never(block)
    return parts


def _file(file: FileContent) -> dict[str, Any]:
    if (uri := file.url or file.file_id) is None:
        return {"inlineData": {"mimeType": file.mime_type, "data": file.base64()}}
    return {"fileData": {"mimeType": file.mime_type, "fileUri": _FILES_API + uri if uri.startswith("files/") else uri}}


def _model_part(block: TextContent | ThinkingContent | ToolCall | ServerItem, quirks: Quirks) -> dict[str, Any]:
    part: dict[str, Any]
    if isinstance(block, ServerItem):
        return dict(block.data)
    if isinstance(block, TextContent):
        part = {"text": block.text}
    elif isinstance(block, ThinkingContent):
        part = {"text": block.thinking, "thought": True}
    elif isinstance(block, ToolCall):
        part = {"functionCall": {"name": block.name, "args": block.arguments}}
        if quirks.send_call_ids:
            part["functionCall"]["id"] = block.id
    else:
        assert_never(block)
    if block.signature:
        part["thoughtSignature"] = block.signature
    return part


def _result(result: ToolResultMessage, quirks: Quirks) -> dict[str, Any]:
    parts = _user_parts(result.content)
    text = "\n".join([part["text"] for part in parts if "text" in part])
    response: dict[str, Any] = {
        "name": result.tool_name,
        "response": {"error" if result.is_error else "output": text or "(see the attachments)"},
    }
    if quirks.send_call_ids:
        response["id"] = result.tool_call_id
    if files := [part for part in parts if "text" not in part]:
        response["parts"] = files
    return {"functionResponse": response}
