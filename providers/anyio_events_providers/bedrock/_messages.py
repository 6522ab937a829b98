"""A history, as the Converse API takes it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from anyio_events import ImageContent, TextContent, ThinkingContent, ToolCall, ToolResultMessage
from anyio_events.provider import AssistantTurn, ServerItem, ToolResultsTurn, Turn, UserTurn, encode_json

from .._shared.images import images_apart, media_type
from .._shared.roles import ACKNOWLEDGEMENT, CONTINUE, alternate
from ._quirks import Quirks


def replayable(turns: Iterable[Turn], quirks: Quirks, *, system_tools: bool) -> Iterator[Turn]:
    """The turns without what can't go back.

    That is bare citations, the work of system tools that are no longer on, and signatures for a model that is known
    not to be Claude.
    """
    signatures = quirks.bedrock_reasoning in ("claude", "native")
    for turn in turns:
        if not isinstance(turn, AssistantTurn):
            yield turn
            continue
        parts = []
        for part in turn.content:
            if isinstance(part, ThinkingContent) and not (signatures or part.redacted):
                part = ThinkingContent(part.thinking)
            if not isinstance(part, ServerItem) or (system_tools and "citationsContent" not in part.data):
                parts.append(part)
        yield AssistantTurn(parts)


def to_messages(turns: Sequence[Turn], quirks: Quirks, *, has_tools: bool) -> list[dict[str, Any]]:
    """Converse refuses calls and results in a request with no tools, so there they are told as text."""
    return alternate(_roles(turns, quirks, has_tools), parts_field="content", placeholder={"text": CONTINUE})


def _roles(turns: Sequence[Turn], quirks: Quirks, has_tools: bool) -> Iterator[tuple[str, list[Any]]]:
    for turn, following in zip(turns, [*turns[1:], None], strict=False):
        if isinstance(turn, UserTurn):
            yield "user", [*map(_user_block, turn.content)]
        elif isinstance(turn, AssistantTurn):
            yield "assistant", [_assistant_block(part, has_tools) for part in turn.content]
        elif not has_tools:
            yield "user", _told(turn)
        else:
            results, images = images_apart(turn, all_results=not quirks.result_images)
            yield "user", [_result(result, quirks) for result in results]
            if quirks.results_alone and (images.content or isinstance(following, UserTurn)):
                yield "assistant", [{"text": ACKNOWLEDGEMENT}]
            yield "user", [*map(_user_block, images.content)]


def _user_block(part: TextContent | ImageContent) -> dict[str, Any]:
    if isinstance(part, TextContent):
        return {"text": part.text}
    return {"image": {"format": media_type(part).removeprefix("image/"), "source": {"bytes": part.data}}}


def _result(result: ToolResultMessage, quirks: Quirks) -> dict[str, Any]:
    content = [*map(_user_block, result.content)]
    block = {"toolUseId": result.tool_call_id, "content": content}
    if result.is_error and quirks.result_status:
        block["status"] = "error"
    elif result.is_error:
        content[0]["text"] = f"The tool failed: {content[0]['text']}"
    return {"toolResult": block}


def _told(turn: ToolResultsTurn) -> list[dict[str, Any]]:
    blocks = []
    for result in turn.results:
        outcome = "failed" if result.is_error else "returned"
        blocks.append({"text": f"[The call {result.tool_call_id} of {result.tool_name} {outcome}:]"})
        blocks += map(_user_block, result.content)
    return blocks


def _assistant_block(part: TextContent | ThinkingContent | ToolCall | ServerItem, has_tools: bool) -> dict[str, Any]:
    if isinstance(part, ServerItem):
        return dict(part.data)
    if isinstance(part, TextContent):
        # Citations stay behind: they point at documents, which a context doesn't hold.
        return {"text": part.text}
    if isinstance(part, ThinkingContent):
        if part.redacted:
            return {"reasoningContent": {"redactedContent": part.signature}}
        signed = {"signature": part.signature} if part.signature else {}
        return {"reasoningContent": {"reasoningText": {"text": part.thinking, **signed}}}
    if has_tools:
        return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": part.arguments}}
    return {"text": f"[Call {part.id} of the tool {part.name}: {encode_json(part.arguments).decode()}]"}
