"""Checks a reply's events against the protocol, knowing nothing of how they were made."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from ..llm import (
    AssistantContent,
    AssistantMessage,
    AssistantMessageEvent,
    DoneEvent,
    ErrorEvent,
    SearchEvent,
    TextContent,
    ThinkingContent,
    ToolCall,
    parse_model_json,
)
from ._script import text_of

_NAMES = {1: "start and end", 2: "blocks", 3: "snapshots", 4: "the result", 5: "tool calls", 6: "valid Unicode"}
_KINDS = {"text": TextContent, "thinking": ThinkingContent, "toolcall": ToolCall}
_SURROGATE = re.compile("[\ud800-\udfff]")


class _Broken(Exception):
    """Its arguments are the number of an invariant, and what is wrong."""


def _require(holds: object, invariant: int, otherwise: str) -> None:
    if not holds:
        raise _Broken(invariant, otherwise)


@attrs.define
class _Block:
    """What the events so far say of one block."""

    kind: type
    text: str = ""
    ended: bool = False
    call: ToolCall | None = None


def check_protocol(events: Iterable[AssistantMessageEvent], result: AssistantMessage | None = None) -> None:
    """Check all the events of one reply, however it ended. Every snapshot is read, so this suits short replies.

    Args:
        events: From ``start`` to the terminal event.
        result: The value of ``result()``, to compare with the terminal message.

    Raises:
        AssertionError: An invariant is broken. The message names it, and the event.
    """
    events = list(events)
    blocks: list[_Block] = []
    where = ""
    try:
        _require(events, 1, "there are no events")
        for position, event in enumerate(events):
            where = f" at event {position} ({event.type})"
            terminal = isinstance(event, DoneEvent | ErrorEvent)
            _require((event.type == "start") == (position == 0), 1, "start must come first, and only once")
            _require(terminal == (position == len(events) - 1), 1, "a terminal event must come last, and only once")
            if isinstance(event, SearchEvent):
                shown = event.partial.searches[event.search_index : event.search_index + 1]
                _require(shown == (event.search,), 3, "the search is not the one in the snapshot")
            elif position and not terminal:
                _follow(event, blocks)
            _check_snapshot(event.partial, blocks, 4 if terminal else 3)
            if isinstance(event, DoneEvent | ErrorEvent):
                _check_ending(event, blocks)
            else:
                _require(event.partial.stop_reason is None, 3, "the snapshot has a stop reason before the end")
        _require(result is None or result == events[-1].partial, 4, "the result is not the terminal message")
    except _Broken as broken:
        number, problem = broken.args
        raise AssertionError(f"invariant {number} ({_NAMES[number]}) is broken{where}: {problem}") from None


def _follow(event: Any, blocks: list[_Block]) -> None:
    family, _, step = event.type.partition("_")
    index = event.content_index
    if step == "start":
        _require(index == len(blocks), 2, f"the next index is {len(blocks)}, not {index}")
        blocks.append(_Block(_KINDS[family]))
        return
    _require(0 <= index < len(blocks), 2, f"block {index} has not started")
    block = blocks[index]
    _require(block.kind is _KINDS[family], 2, f"block {index} is a {block.kind.__name__}")
    _require(not block.ended, 2, f"block {index} has ended")
    if step == "delta":
        _require(event.delta, 2, "the delta is empty")
        _require(_is_unicode(event.delta), 6, "the delta holds a surrogate")
        block.text += event.delta
        return
    block.ended = True
    if block.kind is not ToolCall:
        _require(event.content == block.text, 2, "its content is not the sum of the deltas")
        return
    block.call = event.tool_call
    _require(event.tool_call.complete, 5, "the call is not complete")
    try:
        arguments = parse_model_json(block.text) if block.text.strip() not in ("", "null") else {}
        if isinstance(arguments, str):  # encoded twice
            arguments = parse_model_json(arguments)
    except ValueError:
        arguments = None
    _require(isinstance(arguments, dict), 5, f"the deltas are not a JSON object: {block.text[:200]!r}")
    _require(event.tool_call.arguments == arguments, 5, "the arguments are not what the deltas say")


def _check_snapshot(message: AssistantMessage, blocks: list[_Block], invariant: int) -> None:
    count = len(message.content)
    _require(count == len(blocks), invariant, f"the message has {count} blocks, but {len(blocks)} have started")
    for index, (shown, block) in enumerate(zip(message.content, blocks, strict=True)):
        _require(type(shown) is block.kind, invariant, f"block {index} is not a {block.kind.__name__}")
        _check_block(index, shown, block, invariant)


def _check_block(index: int, shown: AssistantContent, block: _Block, invariant: int) -> None:
    if isinstance(shown, ToolCall):
        _require(shown.complete == block.ended, 5, f"call {index} must be complete from its toolcall_end, not before")
        _require(isinstance(shown.arguments, dict), 5, f"the arguments of call {index} are not a dict")
        if block.call is not None:
            same = (shown.id, shown.name, shown.arguments) == (block.call.id, block.call.name, block.call.arguments)
            _require(same, invariant, f"call {index} is not the one that its toolcall_end gave")
            return
    if text_of(shown) != block.text:
        raise _Broken(invariant, f"block {index} ends in {text_of(shown)[-80:]!r}, its deltas in {block.text[-80:]!r}")


def _check_ending(event: DoneEvent | ErrorEvent, blocks: list[_Block]) -> None:
    message = event.partial
    reasons = ("stop", "length", "toolUse") if isinstance(event, DoneEvent) else ("error", "aborted")
    _require(event.reason in reasons, 1, f"{event.reason!r} is not a reason of this event")
    _require(message.stop_reason == event.reason, 4, f"the stop reason is {message.stop_reason}, not {event.reason}")
    _require(event.reason != "error" or message.failure, 4, "the message has no failure")
    if isinstance(event, DoneEvent):
        for index, block in enumerate(blocks):
            _require(block.ended or block.kind is ToolCall, 2, f"block {index} has not ended")
    ended = [block.call.id for block in blocks if block.call]
    _require([call.id for call in message.tool_calls] == ended, 5, "tool_calls are not just the calls that ended")
    _require(_is_unicode(attrs.evolve(message, output=None)), 6, "the message holds a surrogate")


def _is_unicode(value: Any) -> bool:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            if _SURROGATE.search(value):
                return False
        elif isinstance(value, Mapping):
            waiting += [*value, *value.values()]
        elif isinstance(value, list | tuple):
            waiting += value
        elif attrs.has(type(value)):
            waiting += attrs.astuple(value, recurse=False)
    return True
