"""A history, as the Messages API takes it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeGuard

from anyio_events import ImageContent, TextContent, ThinkingContent, ToolCall, ToolResultMessage
from anyio_events.provider import AssistantTurn, ServerItem, ToolResultsTurn, Turn, UserTurn

from .._shared.images import images_apart, media_type
from .._shared.roles import CONTINUE, alternate


def without_unpaired_server_items(turns: Sequence[Turn]) -> list[Turn]:
    """A server's call and its result may be in different replies. Either is refused without the other.

    Only the last reply may have a call that waits for its result, and only until the user speaks again.
    """
    items = [part.data for turn in turns if isinstance(turn, AssistantTurn) for part in turn.content if _is_item(part)]
    if not items:
        return list(turns)
    calls = {str(item.get("id")) for item in items if _is_call(item)}
    answered = {str(item["tool_use_id"]) for item in items if "tool_use_id" in item}
    last = max((index for index, turn in enumerate(turns) if not isinstance(turn, ToolResultsTurn)), default=0)

    def is_paired(item: Mapping[str, Any], may_wait: bool) -> bool:
        if _is_call(item):
            return may_wait or str(item.get("id")) in answered
        return "tool_use_id" not in item or str(item["tool_use_id"]) in calls

    kept: list[Turn] = []
    for index, turn in enumerate(turns):
        if not isinstance(turn, AssistantTurn):
            kept.append(turn)
        elif parts := [part for part in turn.content if not _is_item(part) or is_paired(part.data, index == last)]:
            kept.append(AssistantTurn(parts))
    return kept


def _is_item(part: object) -> TypeGuard[ServerItem]:
    return isinstance(part, ServerItem)


def _is_source(part: object) -> bool:
    return isinstance(part, ServerItem) and "tool_use_id" in part.data


def _is_call(item: Mapping[str, Any]) -> bool:
    return str(item.get("type")).endswith("tool_use")


def to_messages(turns: Iterable[Turn]) -> list[dict[str, Any]]:
    return alternate(_roles(turns), parts_field="content", placeholder={"type": "text", "text": CONTINUE})


def _roles(turns: Iterable[Turn]) -> Iterator[tuple[str, list[Any]]]:
    for turn in turns:
        if isinstance(turn, UserTurn):
            yield "user", [*map(_user_block, turn.content)]
        elif isinstance(turn, ToolResultsTurn):
            results, images = images_apart(turn, all_results=False)
            yield "user", [*map(_result, results), *map(_user_block, images.content)]
        else:
            # A citation is refused without what it cites, and server items are the only sources that a context holds.
            has_sources = any(map(_is_source, turn.content))
            yield "assistant", [_assistant_block(part, has_sources) for part in turn.content]


def _user_block(part: TextContent | ImageContent) -> dict[str, Any]:
    if isinstance(part, TextContent):
        return {"type": "text", "text": part.text}
    return {"type": "image", "source": {"type": "base64", "media_type": media_type(part), "data": part.data}}


def _result(result: ToolResultMessage) -> dict[str, Any]:
    block = {"type": "tool_result", "tool_use_id": result.tool_call_id, "content": [*map(_user_block, result.content)]}
    return {**block, "is_error": True} if result.is_error else block


def _assistant_block(part: TextContent | ThinkingContent | ToolCall | ServerItem, has_sources: bool) -> dict[str, Any]:
    if isinstance(part, TextContent):
        return _cited(part) if has_sources else {"type": "text", "text": part.text}
    if isinstance(part, ServerItem):
        return dict(part.data)
    if isinstance(part, ToolCall):
        return {**(part.replay or {}), "type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
    if part.redacted:
        return {"type": "redacted_thinking", "data": part.signature}
    return {"type": "thinking", "thinking": part.thinking, "signature": part.signature or ""}


def _cited(part: TextContent) -> dict[str, Any]:
    block: dict[str, Any] = {"type": "text", "text": part.text}
    if part.replay and (citations := part.replay.get("citations")):
        # Replies have this field, and requests don't.
        block["citations"] = [{name: value for name, value in each.items() if name != "file_id"} for each in citations]
    return block
