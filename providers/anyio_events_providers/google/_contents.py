"""A history, as generateContent takes it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from anyio_events import ImageContent, TextContent, ThinkingContent, ToolCall, ToolResultMessage
from anyio_events.provider import AssistantTurn, ServerItem, Turn, UserTurn

from .._shared.images import images_apart, media_type
from .._shared.roles import CONTINUE, alternate
from ._quirks import Quirks

_UNSIGNED = "skip_thought_signature_validator"
_CONTINUE = {"text": CONTINUE}
# Results are sent as the user's, but Gemini wants a message of results to hold nothing else.
_RESULTS = "results"


def build_contents(turns: Iterable[Turn], quirks: Quirks) -> list[dict[str, Any]]:
    contents = alternate(_by_role(turns, quirks), parts_field="parts", placeholder=_CONTINUE)
    for content in contents:
        if content["role"] == _RESULTS:
            content["role"] = "user"
    if contents[-1]["role"] == "model":
        contents.append({"role": "user", "parts": [_CONTINUE]})
    return contents


def _by_role(turns: Iterable[Turn], quirks: Quirks) -> Iterator[tuple[str, list[Any]]]:
    for turn in turns:
        if isinstance(turn, UserTurn):
            yield "user", _user_parts(turn)
        elif isinstance(turn, AssistantTurn):
            parts = [_model_part(block, quirks) for block in turn.content]
            first_call = next((part for part in parts if "functionCall" in part), None)
            if first_call is not None and quirks.signed_calls:
                first_call.setdefault("thoughtSignature", _UNSIGNED)
            yield "model", parts
        elif quirks.result_images:
            yield _RESULTS, [_result(result, quirks) for result in turn.results]
        else:
            results, images = images_apart(turn, all_results=True)
            yield _RESULTS, [_result(result, quirks) for result in results]
            yield "user", _user_parts(images)


def _user_parts(turn: UserTurn) -> list[dict[str, Any]]:
    return [{"text": block.text} if isinstance(block, TextContent) else _image(block) for block in turn.content]


def _model_part(block: TextContent | ThinkingContent | ToolCall | ServerItem, quirks: Quirks) -> dict[str, Any]:
    part: dict[str, Any]
    if isinstance(block, ServerItem):
        return dict(block.data)
    if isinstance(block, TextContent):
        part = {"text": block.text}
    elif isinstance(block, ThinkingContent):
        part = {"text": block.thinking, "thought": True}
    else:
        part = {"functionCall": {"name": block.name, "args": block.arguments}}
        if quirks.send_call_ids:
            part["functionCall"]["id"] = block.id
    if block.signature:
        part["thoughtSignature"] = block.signature
    return part


def _result(result: ToolResultMessage, quirks: Quirks) -> dict[str, Any]:
    text = "\n".join([block.text for block in result.content if isinstance(block, TextContent)])
    response: dict[str, Any] = {
        "name": result.tool_name,
        "response": {"error" if result.is_error else "output": text or "(see the images)"},
    }
    if quirks.send_call_ids:
        response["id"] = result.tool_call_id
    if images := [_image(block) for block in result.content if isinstance(block, ImageContent)]:
        response["parts"] = images
    return {"functionResponse": response}


def _image(image: ImageContent) -> dict[str, Any]:
    return {"inlineData": {"mimeType": media_type(image), "data": image.data}}
