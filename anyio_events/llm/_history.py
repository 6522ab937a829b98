"""Turns any history into one that a given model accepts.

A turn's repair depends only on what came before it and on its own results, so a growing conversation keeps the
same prefix, as prompt caches and bound signatures need. The one exception is when its files outgrow the request: the
oldest then become notes.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence

import attrs
import msgspec

from ._attachments import Attachments, FileRule, Place, with_notes
from ._content import ServerItem, TextContent, ThinkingContent, ToolCall, UserContent
from ._context import Context
from ._frozen import replaced
from ._messages import AssistantMessage, Message, ToolResultMessage
from ._models import Model
from ._tools import TOOL_NAME

_INTERRUPTED = "\n\n[interrupted]"
_NO_RESULT = "No result: the call was interrupted, or never ran."
_NO_OUTPUT = (TextContent("(no output)"),)
_NO_MESSAGE = (TextContent("(empty message)"),)

_Part = TextContent | ThinkingContent | ToolCall | ServerItem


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


Turn = UserTurn | AssistantTurn | ToolResultsTurn


class RepairRules(msgspec.Struct, frozen=True):
    """All that a repair depends on, besides the messages.

    Attributes:
        origin: The API, the vendor and the id of the model, which alone gets its own signatures back.
        attachments: The files that it takes.
        odd_names: The declared tools whose names most APIs would refuse. Calls of them keep their names.
        call_ids: The pattern of the ids of calls.
        without_room: The files that the request has no room for.
    """

    origin: tuple[str, str, str]
    attachments: Attachments
    odd_names: frozenset[str]
    call_ids: str
    without_room: frozenset[Place]

    @classmethod
    def of(cls, context: Context, model: Model, call_ids: str, files: Sequence[FileRule]) -> RepairRules:
        odd_names = frozenset([tool.name for tool in context.tools if not TOOL_NAME.fullmatch(tool.name)])
        attachments = Attachments.of(model, files)
        without_room = attachments.without_room(context.messages, _newest(context.messages))
        return cls((model.api, model.provider, model.id), attachments, odd_names, call_ids, without_room)


def _newest(messages: Sequence[Message]) -> int | None:
    """The index of the user's message that is to be answered now. Replies that failed with nothing don't count."""
    for index in reversed(range(len(messages))):
        message = messages[index]
        if message.role != "assistant" or message.content:
            return index if message.role == "user" else None
    return None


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


class Repair:
    """Repairs a history, in one go or a part at a time. It remembers the ids of calls that it has given out."""

    def __init__(self, rules: RepairRules) -> None:
        self._rules = rules
        self._call_ids = re.compile(rules.call_ids)
        self._used: set[str] = set()
        self._remapped: dict[str, int] = {}
        self._next_index = 0  # in the whole history

    def copy(self) -> Repair:
        return replaced(self, _used=self._used.copy(), _remapped=self._remapped.copy())

    def turns(self, messages: Sequence[Message], *, ends_history: bool) -> list[Turn]:
        if places := self._rules.without_room:
            messages = [with_notes(each, index, places) for index, each in enumerate(messages, self._next_index)]
        self._next_index += len(messages)
        turns: list[Turn] = []
        results = _results_by_reply(messages)
        newest = _newest(messages) if ends_history else None
        sendable = self._rules.attachments.sendable
        for index, message in enumerate(messages):
            if message.role == "user":
                turns.append(UserTurn(sendable(message.content, newest=index == newest) or _NO_MESSAGE))
            elif message.role == "assistant":
                turns += self._assistant(message, results.get(index, {}))
        return turns

    def _assistant(self, message: AssistantMessage, results: dict[str, deque[ToolResultMessage]]) -> list[Turn]:
        own = (message.api, message.provider, message.model) == self._rules.origin
        # A reply that only failed to fit ``output_type`` is whole, and the model must see it as it wrote it.
        whole = message.failure is not None and message.failure.kind == "invalid_output"
        interrupted = message.stop_reason in ("error", "aborted", None) and not whole
        parts: list[_Part] = []
        answers = []
        for part in _in_order(message) if own and message.server_items and not interrupted else message.content:
            if isinstance(part, TextContent):
                if part.text.strip() or (own and part.signature):
                    parts.append(
                        part if own or not (part.signature or part.replay or part.citations) else TextContent(part.text)
                    )
                elif parts and isinstance(before := parts[-1], TextContent) and not before.signature:
                    # A blank block is refused, but this may be the space between two cited sentences.
                    parts[-1] = replaced(before, text=before.text + part.text)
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
        if not TOOL_NAME.fullmatch(name) and name not in self._rules.odd_names:
            name = re.sub(r"[^a-zA-Z0-9_-]", "_", name[:64]) or "unknown"
        signature, replay = (call.signature, call.replay) if own else (None, None)
        if call.complete and (call_id, name, signature, replay) == (call.id, call.name, call.signature, call.replay):
            return call
        return ToolCall(call_id, name, call.arguments if call.complete else {}, signature=signature, replay=replay)

    def _unique_id(self, original: str) -> str:
        candidate = original
        while candidate in self._used or not self._call_ids.fullmatch(candidate):
            import hashlib  # It is slow to import, and seldom needed.

            self._remapped[original] = self._remapped.get(original, 0) + 1
            seed = f"{self._remapped[original]}:{original}".encode(errors="replace")
            candidate = hashlib.sha256(seed).hexdigest()[:9]
            if not self._call_ids.fullmatch(candidate):
                raise ValueError("the pattern of call ids must allow nine letters and digits")
        self._used.add(candidate)
        return candidate

    def _answer(self, call: ToolCall, result: ToolResultMessage | None) -> ToolResultMessage:
        if result is None:
            return ToolResultMessage(call.id, call.name, _NO_RESULT, is_error=True)
        content = self._rules.attachments.sendable(result.content, in_result=True) or _NO_OUTPUT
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
