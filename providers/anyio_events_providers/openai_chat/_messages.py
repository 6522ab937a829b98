"""A history as Chat Completions' messages."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, assert_never

from anyio_events import TextContent, ThinkingContent, ToolCall
from anyio_events.provider import AssistantTurn, HistoryPart, Request, ToolResultsTurn, Turn, UserTurn, encode_json

from .._shared.fields import without_none
from .._shared.files import files_apart
from .._shared.openai.fields import is_all_text, text_of
from .._shared.roles import ACKNOWLEDGEMENT, CONTINUE, text_to_carry_on
from ._parts import FILE_RULES, user_part
from ._quirks import Quirks

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")


def build_messages(request: Request, quirks: Quirks, system: str) -> list[Any]:
    messages = request.history(_write, quirks, call_ids=quirks.call_ids, files=FILE_RULES[quirks.file_form])
    if not messages or (
        messages[-1]["role"] == "assistant" and (quirks.strict_roles or not text_to_carry_on(request.context))
    ):
        messages.append({"role": "user", "content": CONTINUE})
    if system:
        messages.insert(0, {"role": quirks.system_role, "content": system})
    if quirks.cache_control and request.cache_retention != "none":
        _mark_for_cache([each for each in messages if isinstance(each, dict)], long=request.cache_retention == "long")
    return messages


def _write(part: HistoryPart, quirks: Quirks) -> list[dict[str, Any]]:
    turns = list(_sendable(part.turns))
    messages: list[dict[str, Any]] = []
    for turn in _joined(turns) if quirks.join_roles else turns:
        match turn:
            case AssistantTurn():
                messages.append(_assistant(turn, quirks))
            case ToolResultsTurn():
                for result in turn.results:
                    messages.append(
                        {"role": "tool", "tool_call_id": result.tool_call_id, "content": text_of(result.content)}
                    )
            case UserTurn(content=blocks):
                if quirks.strict_roles and messages and messages[-1]["role"] == "tool":
                    messages.append(_assistant(AssistantTurn([TextContent(ACKNOWLEDGEMENT)]), quirks))
                content = text_of(blocks) if is_all_text(blocks) else [user_part(b, quirks.file_form) for b in blocks]
                messages.append({"role": "user", "content": content})
            case _:
                assert_never(turn)
    return messages


def _sendable(turns: Sequence[Turn]) -> Iterator[Turn]:
    """Leave out replies with neither text nor calls, and move tools' files to a user turn, which alone takes them."""
    for turn in turns:
        if isinstance(turn, ToolResultsTurn):
            results, files = files_apart(turn, lambda result, file: False)
            yield ToolResultsTurn(results)
            if files.content:
                yield files
        elif isinstance(turn, UserTurn) or text_of(turn.content).strip() or _calls(turn):
            yield turn


def _joined(turns: list[Any]) -> Iterator[Turn]:
    for kind, group in groupby(turns, type):
        first, *others = group
        gap = [TextContent("\n\n")] if kind is AssistantTurn else []
        more = [block for turn in others for block in (*gap, *turn.content)]
        yield kind([*first.content, *more]) if more else first


def _calls(turn: AssistantTurn) -> list[ToolCall]:
    return [block for block in turn.content if isinstance(block, ToolCall)]


def _assistant(turn: AssistantTurn, quirks: Quirks) -> dict[str, Any]:
    text = "".join([block.text for block in turn.content if isinstance(block, TextContent)])
    message: dict[str, Any] = {"role": "assistant", "content": text if text.strip() else None}
    if calls := _calls(turn):
        message["tool_calls"] = [_call(call) for call in calls]
    thoughts = [block for block in turn.content if isinstance(block, ThinkingContent)]
    return message | _reasoning(thoughts, message["content"], quirks)


def _call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": encode_json(call.arguments).decode()}
    return {"id": call.id, "type": "function", "function": function, **(call.replay or {})}


def _reasoning(thoughts: Sequence[ThinkingContent], text: str | None, quirks: Quirks) -> dict[str, Any]:
    """The fields that give the model its own thinking back."""
    thinking = "".join([block.thinking for block in thoughts])
    replays = [block.replay for block in thoughts if block.replay]
    if quirks.reasoning_replay == "never":
        return {}
    came_in_tags = any(replay.get("field") == "think_tags" for replay in replays)
    if quirks.reasoning_replay == "think_tags" or (came_in_tags and quirks.reasoning_replay == "as_received"):
        return {"content": f"<think>{thinking}</think>{text or ''}"} if thinking else {}

    sent: dict[str, Any] = {"reasoning_content": thinking} if quirks.reasoning_replay == "always" else {}
    if details := [detail for replay in replays for detail in replay.get("details", ())]:
        return {**sent, "reasoning_details": details}
    if sent or not thinking:
        return sent
    # pi keeps the name of the field in the signature.
    for name in [*(replay.get("field") for replay in replays), *(block.signature for block in thoughts)]:
        if name in _REASONING_FIELDS:
            return {name: thinking}
        if name == "content":
            signature = replays[0].get("signature") if replays else None
            part = without_none(type="thinking", thinking=[{"type": "text", "text": thinking}], signature=signature)
            return {"content": [part, {"type": "text", "text": text}] if text else [part]}
    return {}


def _mark_for_cache(messages: list[dict[str, Any]], *, long: bool) -> None:
    """Mark the ends of the system prompt, of the request before this one, and of this one."""
    control = {"type": "ephemeral", "ttl": "1h"} if long else {"type": "ephemeral"}
    roles = [message["role"] for message in messages] + ["assistant"]
    ends = [at for at in range(len(messages)) if roles[at] != "assistant" and roles[at + 1] == "assistant"][-2:]
    for at in {*ends, 0} if roles[0] in ("system", "developer") else ends:
        content = messages[at]["content"]
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        messages[at]["content"] = [*parts[:-1], {**parts[-1], "cache_control": control}]
