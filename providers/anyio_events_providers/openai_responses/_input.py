"""A history as Responses' input items."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import Any, assert_never

from anyio_events import Citation, FileContent, ImageContent, TextContent, ThinkingContent, ToolCall, ToolResultMessage
from anyio_events.provider import (
    AssistantTurn,
    FileRule,
    HistoryPart,
    Request,
    ServerItem,
    ToolResultsTurn,
    UserTurn,
    encode_json,
    payload_parser,
)

from .._shared.fields import without_none
from .._shared.files import files_apart
from .._shared.openai.fields import DOCUMENTS, MAX_DOCUMENT_BYTES, data_url, file_name, is_all_text, text_of
from .._shared.roles import CONTINUE
from ._quirks import Quirks

_parse_object = payload_parser(dict)

_FILE_RULES = (
    FileRule("image/*", url=True, file_id=True),
    *[FileRule(kind, inline=False, url=True, file_id=True) for kind in ("text/*", "application/json")],
    *[FileRule(kind, url=True, file_id=True, max_bytes=MAX_DOCUMENT_BYTES) for kind in DOCUMENTS],
)
# As server items, these have no answer from the client, and are refused without one.
_FOR_THE_CLIENT = ("apply_patch_call", "computer_call", "custom_tool_call", "local_shell_call")
_FOR_EITHER_SIDE = {"shell_call": "shell_call_output", "tool_search_call": "tool_search_output"}


def build_input(request: Request, quirks: Quirks, *, stored: bool) -> list[Any]:
    items = request.history(_write, stored, call_ids=quirks.call_ids, files=_FILE_RULES)
    return items or [{"role": "user", "content": CONTINUE}]


def _write(part: HistoryPart, stored: bool) -> list[Any]:
    builder = _Builder(stored, part.seen)
    for turn in part.turns:
        match turn:
            case UserTurn():
                builder.add_user(turn)
            case AssistantTurn():
                builder.add_reply(turn)
            case ToolResultsTurn():
                builder.add_results(turn)
            case _:
                assert_never(turn)
    return builder.items


def _part(block: TextContent | ImageContent | FileContent) -> dict[str, Any]:
    match block:
        case TextContent():
            return {"type": "input_text", "text": block.text}
        case ImageContent():
            return {"type": "input_image", "image_url": data_url(block), "detail": "auto"}
        case FileContent():
            if block.mime_type.startswith("image/"):
                return without_none(type="input_image", image_url=block.url, file_id=block.file_id, detail="auto")
            if block.size is None:
                return without_none(type="input_file", file_url=block.url, file_id=block.file_id)
            return {"type": "input_file", "filename": file_name(block), "file_data": block.data_url()}
        case _:
            assert_never(block)


class _Builder:
    def __init__(self, stored: bool, seen: set[Any]) -> None:
        self.items: list[Any] = []
        self._stored = stored
        self._seen = seen  # the ids of the items that have been sent, and ("program", call id) for each program
        self._calls: dict[str, dict[str, Any]] = {}

    def add_user(self, turn: UserTurn) -> None:
        if turn.content:
            self.items.append({"role": "user", "content": [_part(block) for block in turn.content]})

    def add_results(self, turn: ToolResultsTurn) -> None:
        results, files = files_apart(
            turn, lambda result, _: self._calls[result.tool_call_id]["type"] != "apply_patch_call"
        )
        self.items += map(self._result, results)
        self.add_user(files)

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
                    self._seen.add(("program", str(part.data.get("call_id"))))

    def _result(self, result: ToolResultMessage) -> dict[str, Any]:
        call, content = self._calls[result.tool_call_id], result.content
        status = "failed" if result.is_error else "completed"
        return without_none(
            type=f"{call['type']}_output",
            call_id=result.tool_call_id,
            output=text_of(content) if is_all_text(content) else [_part(block) for block in content],
            status=status if call["type"] == "apply_patch_call" else None,
            caller=call.get("caller"),
        )

    def _claim(self, item: Mapping[str, Any]) -> str | None:
        """The item's id, unless it has been sent already."""
        id = item.get("id")
        if not isinstance(id, str) or id in self._seen:
            return None
        self._seen.add(id)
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
            annotations = [each for citation in block.citations if (each := _annotation(citation))]
            content = [{"type": "output_text", "text": block.text, "annotations": annotations}]
            message |= {"id": id, "status": "completed", "content": content}
        return message

    def _call(self, call: ToolCall, paired: bool) -> dict[str, Any]:
        replay = call.replay or {}
        caller = replay.get("caller")
        has_program = isinstance(caller, Mapping) and ("program", str(caller.get("caller_id"))) in self._seen
        item = _call_item(call)
        # An id tells the kind of its item, so it can't go with another kind.
        same_kind = item["type"] == replay.get("type", "function_call")
        self._calls[call.id] = without_none(
            **item,
            id=self._claim(replay) if paired and same_kind else None,
            call_id=call.id,
            namespace=replay.get("namespace"),
            caller=caller if has_program else None,
        )
        return self._calls[call.id]


def _call_item(call: ToolCall) -> dict[str, Any]:
    """A call goes back as the kind that it came as, unless it was broken or another model made it."""
    match (call.replay or {}).get("type"), list(call.arguments.values()):
        case "custom_tool_call", [str(text)]:
            return {"type": "custom_tool_call", "name": call.name, "input": text}
        case "apply_patch_call", [_, _, *_]:
            return {"type": "apply_patch_call", "status": "completed", "operation": call.arguments}
    return {"type": "function_call", "name": call.name, "arguments": encode_json(call.arguments).decode()}


def _annotation(citation: Citation) -> dict[str, Any] | None:
    """An annotation as it came, with the offsets of its block, which joins all the parts of a message."""
    data = citation.data
    if not data or citation.start is None:
        return None
    offsets = {"index": citation.start, "start_index": citation.start, "end_index": citation.end}
    return {name: offsets.get(name, value) for name, value in data.items()}


def _can_go_back(part: object, server_kinds: set[str]) -> bool:
    if isinstance(part, TextContent):
        return bool(part.text.strip())
    if not isinstance(part, ServerItem):
        return True
    kind = str(part.data.get("type"))
    return kind not in _FOR_THE_CLIENT and _FOR_EITHER_SIDE.get(kind, kind) in server_kinds
