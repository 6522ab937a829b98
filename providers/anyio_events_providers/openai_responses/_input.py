"""A history as Responses' input items."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from anyio_events import ImageContent, TextContent, ThinkingContent, ToolCall, ToolResultMessage
from anyio_events.provider import AssistantTurn, ServerItem, Turn, UserTurn, encode_json, payload_parser

from .._shared.fields import without_none
from .._shared.openai.fields import data_url, has_image, text_of
from .._shared.roles import CONTINUE

_parse_object = payload_parser(dict)

# These are refused without an answer from the client, which a history has no way to hold.
_FOR_THE_CLIENT = ("apply_patch_call", "computer_call", "custom_tool_call", "local_shell_call")
_FOR_EITHER_SIDE = {"shell_call": "shell_call_output", "tool_search_call": "tool_search_output"}


def build_input(turns: Sequence[Turn], *, stored: bool) -> list[Any]:
    builder = _Builder(stored)
    for turn in turns:
        if isinstance(turn, UserTurn):
            builder.items.append({"role": "user", "content": [_part(block) for block in turn.content]})
        elif isinstance(turn, AssistantTurn):
            builder.add_reply(turn)
        else:
            builder.items += map(builder.result, turn.results)
    return builder.items or [{"role": "user", "content": CONTINUE}]


def _part(block: TextContent | ImageContent) -> dict[str, Any]:
    if isinstance(block, TextContent):
        return {"type": "input_text", "text": block.text}
    return {"type": "input_image", "image_url": data_url(block), "detail": "auto"}


class _Builder:
    def __init__(self, stored: bool) -> None:
        self.items: list[Any] = []
        self._stored = stored
        self._item_ids: set[str] = set()
        self._programs: set[str] = set()
        self._callers: dict[str, Any] = {}

    def add_reply(self, turn: AssistantTurn) -> None:
        server_kinds = {str(part.data.get("type")) for part in turn.content if isinstance(part, ServerItem)}
        parts = [part for part in turn.content if _can_go_back(part, server_kinds)]
        while parts and isinstance(parts[-1], ThinkingContent):
            parts.pop()
        # By its id, the server pairs an item with the reasoning before it, and refuses it if that is missing.
        paired = True
        for part, following in zip_longest(parts, parts[1:]):
            if isinstance(part, ThinkingContent):
                item = self._reasoning(part, following)
                paired = item is not None
                self.items += [item] if item else []
            elif isinstance(part, TextContent):
                self.items.append(self._message(part, paired))
            elif isinstance(part, ToolCall):
                self.items.append(self._call(part, paired))
            elif "id" not in part.data or self._claim(part.data):
                self.items.append(part.data)
                if part.data.get("type") == "program":
                    self._programs.add(str(part.data.get("call_id")))

    def result(self, result: ToolResultMessage) -> dict[str, Any]:
        output = [_part(block) for block in result.content] if has_image(result.content) else text_of(result.content)
        caller = self._callers.get(result.tool_call_id)
        return without_none(type="function_call_output", call_id=result.tool_call_id, output=output, caller=caller)

    def _claim(self, item: Mapping[str, Any]) -> str | None:
        """The item's id, unless it has been sent already."""
        id = item.get("id")
        if not isinstance(id, str) or id in self._item_ids:
            return None
        self._item_ids.add(id)
        return id

    def _reasoning(self, block: ThinkingContent, following: object) -> Mapping[str, Any] | None:
        replay = block.replay or {}
        item: Mapping[str, Any] | None = replay.get("item")
        if item is None and block.signature:
            with suppress(ValueError):  # pi keeps the item in the signature
                item = _parse_object(block.signature.encode())
        if not item or item.get("type") != "reasoning":
            return None
        if replay.get("before_server_item") and not isinstance(following, ServerItem):
            return None
        # With neither of these the item is only a reference, to something that the vendor wasn't allowed to keep.
        if not (item.get("encrypted_content") or item.get("content") or self._stored):
            return None
        return without_none(**{"summary": [], **item}) if not item.get("id") or self._claim(item) else None

    def _message(self, block: TextContent, paired: bool) -> dict[str, Any]:
        replay = block.replay or {}
        message = without_none(type="message", role="assistant", content=block.text, phase=replay.get("phase"))
        if paired and (id := self._claim(replay)):
            content = [{"type": "output_text", "text": block.text, "annotations": []}]
            message |= {"id": id, "status": "completed", "content": content}
        return message

    def _call(self, call: ToolCall, paired: bool) -> dict[str, Any]:
        replay = call.replay or {}
        caller = replay.get("caller")
        if isinstance(caller, Mapping) and str(caller.get("caller_id")) in self._programs:
            self._callers[call.id] = caller
        return without_none(
            type="function_call",
            id=self._claim(replay) if paired else None,
            call_id=call.id,
            name=call.name,
            arguments=encode_json(call.arguments).decode(),
            namespace=replay.get("namespace"),
            caller=self._callers.get(call.id),
        )


def _can_go_back(part: object, server_kinds: set[str]) -> bool:
    if isinstance(part, TextContent):
        return bool(part.text.strip())
    if not isinstance(part, ServerItem):
        return True
    kind = str(part.data.get("type"))
    return kind not in _FOR_THE_CLIENT and _FOR_EITHER_SIDE.get(kind, kind) in server_kinds
