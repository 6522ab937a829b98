"""A history, as the Converse API takes it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, assert_never

import msgspec

from anyio_events import FileContent, ImageContent, TextContent, ThinkingContent, ToolCall, ToolResultMessage
from anyio_events.provider import AssistantTurn, HistoryPart, ServerItem, ToolResultsTurn, Turn, UserTurn, encode_json

from .._shared.claude_turns import prompted, sendable
from .._shared.files import files_apart
from .._shared.roles import ACKNOWLEDGEMENT, CONTINUE, alternate
from ._files import FileBlocks, kind_of
from ._quirks import Quirks

_BESIDE_A_DOCUMENT = "(see the attached file)"


class Style(msgspec.Struct, frozen=True):
    """All that the messages depend on, besides the history.

    Attributes:
        quirks: The model's.
        has_tools: Whether the request has tools. If not, calls and results are refused, and so are told as text.
        system_tools: Whether Bedrock's own tools are on, so that their work can go back.
        signed_thinking: Whether signed thinking can go back.
        citations: Whether documents can be cited.
        room_for_text: How many text files can be documents.
        prefill: The text of the last reply, if the model is to carry it on.
        opening: The system prompt, for a model that takes it only in the first message.
    """

    quirks: Quirks
    has_tools: bool
    system_tools: bool
    signed_thinking: bool
    citations: bool
    room_for_text: int
    prefill: str | None
    opening: str | None


def write_messages(part: HistoryPart, style: Style) -> list[dict[str, Any]]:
    turns = sendable(
        _replayable(part.turns, style),
        signed_thinking=style.signed_thinking,
        unsigned_thinking=style.quirks.unsigned_thinking,
    )
    roles = _Blocks(style, part.seen).roles(prompted(turns, style.prefill))
    messages = alternate(roles, parts_field="content", placeholder={"text": CONTINUE} if part.first else None)
    if part.first and style.opening:
        messages[0]["content"].insert(0, {"text": style.opening})
    return messages


def _replayable(turns: Iterable[Turn], style: Style) -> Iterator[Turn]:
    """The turns without the work of system tools that are off, and without signatures if the model isn't Claude."""
    signatures = style.quirks.bedrock_reasoning in ("claude", "native")
    for turn in turns:
        if not isinstance(turn, AssistantTurn):
            yield turn
            continue
        parts = []
        for part in turn.content:
            if isinstance(part, ThinkingContent) and not (signatures or part.redacted):
                part = ThinkingContent(part.thinking)
            if not isinstance(part, ServerItem) or (
                style.system_tools and part.data.keys() & {"toolUse", "toolResult"}
            ):
                parts.append(part)
        yield AssistantTurn(parts)


class _Blocks:
    """Writes blocks in order."""

    def __init__(self, style: Style, seen: set[Any]) -> None:
        self._style = style
        self._quirks = style.quirks
        self._files = FileBlocks(seen, citations=style.citations, room_for_text=style.room_for_text)

    def roles(self, turns: Sequence[Turn]) -> Iterator[tuple[str, list[Any]]]:
        after_results = False  # whether the user's message that is being written has a tool's result in it
        for turn in turns:
            if isinstance(turn, AssistantTurn):
                after_results = False
                yield "assistant", [*map(self._said, turn.content)]
                continue
            if isinstance(turn, ToolResultsTurn) and self._style.has_tools:
                results, turn = files_apart(turn, self._fits_a_result)
                after_results = True
                yield "user", [*map(self._result, results)]
            blocks = self._prompt(turn if isinstance(turn, UserTurn) else _told(turn))
            if after_results and any(map(self._needs_its_own_message, blocks)):
                after_results = False
                yield "assistant", [{"text": ACKNOWLEDGEMENT}]
            yield "user", blocks

    def _fits_a_result(self, result: ToolResultMessage, part: ImageContent | FileContent) -> bool:
        kind = "image" if isinstance(part, ImageContent) else kind_of(part)
        fits = {"image": self._quirks.result_images, "document": self._quirks.result_documents}
        return fits.get(kind, False) and not result.is_error

    def _needs_its_own_message(self, block: dict[str, Any]) -> bool:
        """Some models refuse anything beside a tool's result, and Claude all but text and images."""
        return self._quirks.results_alone or not block.keys() <= {"text", "image"}

    def _prompt(self, turn: UserTurn) -> list[dict[str, Any]]:
        blocks = [*map(self._given, turn.content)]
        if any("document" in block for block in blocks) and not any("text" in block for block in blocks):
            blocks.append({"text": _BESIDE_A_DOCUMENT})  # A document is refused without some text.
        return blocks

    def _given(self, part: TextContent | ImageContent | FileContent) -> dict[str, Any]:
        if isinstance(part, TextContent):
            return {"text": part.text}
        if isinstance(part, ImageContent):
            return {"image": {"format": part.mime_type.removeprefix("image/"), "source": {"bytes": part.data}}}
        if isinstance(part, FileContent):
            return self._files.block(part)
        assert_never(part)

    def _result(self, result: ToolResultMessage) -> dict[str, Any]:
        content = [*map(self._given, result.content)]
        block = {"toolUseId": result.tool_call_id, "content": content}
        if result.is_error and self._quirks.result_status:
            block["status"] = "error"
        elif result.is_error:
            content[0]["text"] = f"The tool failed: {content[0]['text']}"
        return {"toolResult": block}

    def _said(self, part: TextContent | ThinkingContent | ToolCall | ServerItem) -> dict[str, Any]:
        if isinstance(part, TextContent):
            return self._cited(part) if part.citations else {"text": part.text}
        if isinstance(part, ToolCall):
            if self._style.has_tools:
                return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": part.arguments}}
            return {"text": f"[Call {part.id} of the tool {part.name}: {encode_json(part.arguments).decode()}]"}
        if isinstance(part, ThinkingContent):
            if part.redacted:
                return {"reasoningContent": {"redactedContent": part.signature}}
            signed = {"signature": part.signature} if part.signature else {}
            return {"reasoningContent": {"reasoningText": {"text": part.thinking, **signed}}}
        if isinstance(part, ServerItem):
            return dict(part.data)
        assert_never(part)

    def _cited(self, part: TextContent) -> dict[str, Any]:
        text = {"text": part.text}
        citations = [dict(each.data) for each in part.citations if each.data and self._files.has_source(each)]
        return {"citationsContent": {"content": [text], "citations": citations}} if citations else text


def _told(turn: ToolResultsTurn) -> UserTurn:
    content: list[TextContent | ImageContent | FileContent] = []
    for result in turn.results:
        outcome = "failed" if result.is_error else "returned"
        content += [TextContent(f"[The call {result.tool_call_id} of {result.tool_name} {outcome}:]"), *result.content]
    return UserTurn(content)
