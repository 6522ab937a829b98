"""Turns any history into one that a given model accepts.

A turn's repair depends only on what came before it and on its own results, so a growing conversation keeps the
same prefix, as prompt caches and bound signatures need.
"""

from __future__ import annotations

import hashlib
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import attrs

from ._content import ImageContent, ServerItem, TextContent, ThinkingContent, ToolCall, UserContent
from ._messages import AssistantMessage, Context, Message, ToolResultMessage
from ._models import Model

_INTERRUPTED = "\n\n[interrupted]"
_NO_RESULT = "No result: the call was interrupted, or never ran."
_NO_IMAGE = TextContent("[image left out: this model takes only text]")
_NO_OUTPUT = (TextContent("(no output)"),)
_NO_MESSAGE = (TextContent("(empty message)"),)
_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")

_Part: TypeAlias = TextContent | ThinkingContent | ToolCall | ServerItem


@attrs.frozen
class UserTurn:
    """What the user said, in a repaired history."""

    content: Sequence[UserContent]


@attrs.frozen
class AssistantTurn:
    """What a model said, in a repaired history, with server items in their places."""

    content: Sequence[TextContent | ThinkingContent | ToolCall | ServerItem]


@attrs.frozen
class ToolResultsTurn:
    """One result for each call of the turn before, in a repaired history."""

    results: Sequence[ToolResultMessage]


Turn: TypeAlias = UserTurn | AssistantTurn | ToolResultsTurn


def repair_history(context: Context, model: Model, call_ids: re.Pattern[str]) -> list[Turn]:
    repair = _Repair(context, model, call_ids)
    turns: list[Turn] = []
    results = _results_by_reply(context.messages)
    for index, message in enumerate(context.messages):
        if message.role == "user":
            turns.append(UserTurn(repair.user_content(message.content) or _NO_MESSAGE))
        elif message.role == "assistant":
            turns += repair.assistant(message, results.get(index, {}))
    return turns


def _results_by_reply(messages: Sequence[Message]) -> dict[int, dict[str, deque[ToolResultMessage]]]:
    """The results that follow each reply, by its index and their call id. A user message may have come in between."""
    results: dict[int, dict[str, deque[ToolResultMessage]]] = {}
    reply = -1
    for index, message in enumerate(messages):
        if message.role == "assistant":
            reply = index
        elif message.role == "toolResult":
            results.setdefault(reply, {}).setdefault(message.tool_call_id, deque()).append(message)
    return results


class _Repair:
    def __init__(self, context: Context, model: Model, call_ids: re.Pattern[str]) -> None:
        self._origin = model.api, model.provider, model.id
        self._images = model.images is not False
        self._declared = {tool.name for tool in context.tools}
        self._call_ids = call_ids
        self._used: set[str] = set()
        self._remapped: Counter[str] = Counter()

    def user_content(self, content: Sequence[UserContent]) -> tuple[UserContent, ...]:
        return tuple(
            [
                block if self._images or isinstance(block, TextContent) else _NO_IMAGE
                for block in content
                if isinstance(block, ImageContent) or block.text.strip()
            ]
        )

    def assistant(self, message: AssistantMessage, results: dict[str, deque[ToolResultMessage]]) -> list[Turn]:
        own = (message.api, message.provider, message.model) == self._origin
        # A reply that only failed to fit ``output_type`` is whole, and the model must see it as it wrote it.
        whole = message.failure is not None and message.failure.kind == "invalid_output"
        interrupted = message.stop_reason in ("error", "aborted", None) and not whole
        parts: list[_Part] = []
        answers = []
        for part in _in_order(message) if own and message.server_items and not interrupted else message.content:
            if isinstance(part, TextContent):
                if part.text.strip() or (own and part.signature):
                    parts.append(part if own or not (part.signature or part.replay) else TextContent(part.text))
                elif parts and isinstance(before := parts[-1], TextContent) and not before.signature:
                    # A blank block is refused, but this may be the space between two cited sentences.
                    parts[-1] = TextContent(before.text + part.text, None, before.replay)
            elif isinstance(part, ToolCall):
                waiting = results.get(part.id)
                result = waiting.popleft() if waiting else None
                # A broken call goes back only so that the model can read why it wasn't run.
                if part.complete or (result is not None and not interrupted):
                    call = self._call(part, own)
                    parts.append(call)
                    answers.append(self._answer(call, result))
            elif isinstance(part, ServerItem) or (
                own and (part.signature or part.replay or (part.thinking and not interrupted))
            ):
                parts.append(part)

        # APIs refuse reasoning that leads to nothing.
        ends_in_thinking = parts and isinstance(parts[-1], ThinkingContent)
        if ends_in_thinking and (interrupted or all(isinstance(part, ThinkingContent) for part in parts)):
            while parts and isinstance(parts[-1], ThinkingContent):
                parts.pop()
        if interrupted:
            _mark_interrupted(parts)
        if not parts:
            return []
        return [AssistantTurn(parts), ToolResultsTurn(answers)] if answers else [AssistantTurn(parts)]

    def _call(self, call: ToolCall, own: bool) -> ToolCall:
        call_id = self._unique_id(call.id)
        name = call.name
        if name not in self._declared and not _TOOL_NAME.fullmatch(name):
            name = re.sub(r"[^a-zA-Z0-9_-]", "_", name[:64]) or "unknown"
        signature, replay = (call.signature, call.replay) if own else (None, None)
        if call.complete and (call_id, name, signature, replay) == (call.id, call.name, call.signature, call.replay):
            return call
        return ToolCall(call_id, name, call.arguments if call.complete else {}, signature=signature, replay=replay)

    def _unique_id(self, original: str) -> str:
        candidate = original
        while candidate in self._used or not self._call_ids.fullmatch(candidate):
            self._remapped[original] += 1
            seed = f"{self._remapped[original]}:{original}".encode(errors="replace")
            candidate = hashlib.sha256(seed).hexdigest()[:9]
            if not self._call_ids.fullmatch(candidate):
                raise ValueError("the pattern of call ids must allow nine letters and digits")
        self._used.add(candidate)
        return candidate

    def _answer(self, call: ToolCall, result: ToolResultMessage | None) -> ToolResultMessage:
        if result is None:
            return ToolResultMessage(call.id, call.name, _NO_RESULT, is_error=True)
        content = self.user_content(result.content) or _NO_OUTPUT
        if (call.id, call.name, content) == (result.tool_call_id, result.tool_name, result.content):
            return result
        return ToolResultMessage(call.id, call.name, content, result.is_error)


def _in_order(message: AssistantMessage) -> Iterator[_Part]:
    items = deque(message.server_items)
    for position, block in enumerate(message.content):
        while items and items[0].position <= position:
            yield items.popleft()
        yield block
    yield from items


def _mark_interrupted(parts: list[_Part]) -> None:
    for index in reversed(range(len(parts))):
        part = parts[index]
        if isinstance(part, TextContent) and part.text.strip():
            parts[index] = attrs.evolve(part, text=part.text + _INTERRUPTED, signature=None)
            return
