"""What a wire wrote for one request serves the next, so that a turn costs what is new in it.

Messages are frozen, and a turn's repair depends only on what came before it. So the older part of a history is kept
as encoded JSON, and is used again while all of these hold:

- the history starts with the very same message objects;
- the wire's function, its arguments and the rules of the repair are equal;
- the dicts inside those messages, which ``frozen`` can't protect, still have the same JSON. (``==`` wouldn't do, since
  it takes 1 for True.)

A kept part refers to its messages weakly. It is filed under its *anchor*, the message that follows it, and goes when
that message does or when a longer part takes its place. So a conversation has at most one, and only while it is alive.
Each change to the tables is one step on a dict, and what is in them never changes, so threads need no lock.
"""

import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import call, is_
from typing import Any

import attrs
import msgspec

from ._content import TextContent, ToolCall
from ._history import Repair, RepairRules, Turn
from ._json import Encoded, encode_json, encode_json_parts
from ._messages import AssistantMessage, Message
from ._tools import Tool

MAX_HISTORIES = 4096
MAX_TOOL_SETS = 64
_WORTH_KEEPING = 5  # messages


@attrs.frozen
class HistoryPart:
    """Some turns of a repaired history, for a wire to write. See :meth:`Request.history`.

    Attributes:
        turns: The turns, as :meth:`Request.turns` describes them.
        first: Whether they open the history.
        last: Whether they end it.
        seen: For the wire's own notes, such as ids that it has sent. Later parts find what it adds.
    """

    turns: Sequence[Turn]
    first: bool
    last: bool
    seen: set[Any]


class _Kept(msgspec.Struct, frozen=True):
    key: object
    messages: tuple[weakref.ref[Message], ...]  # those that were written, and then the anchor
    mutable: list[Any]
    mutable_json: bytes
    repair: Repair
    seen: frozenset[Any]
    items: Encoded  # without the brackets of their list
    on_release: object = None  # a weak reference, which calls back only while it is itself alive


_histories: OrderedDict[int, _Kept] = OrderedDict()
_tool_sets: OrderedDict[bytes, tuple[object, Encoded, bytes]] = OrderedDict()


def written_history(
    messages: Sequence[Message], rules: RepairRules, write: Callable[..., list[Any]], args: tuple[Any, ...]
) -> list[Any]:
    if len(messages) < _WORTH_KEEPING:
        return write(HistoryPart(Repair(rules).turns(messages, ends_history=True), True, True, set()), *args)
    key = write, args, rules
    anchor, kept = _find(messages)
    start = len(kept.messages) - 1 if kept is not None and _still_holds(kept, key, messages) else 0
    cuts = _cuts(messages, start)
    if start and len(cuts) < 3:  # The history has become shorter, and the last part needs more than is left.
        start, cuts = 0, _cuts(messages, 0)
    if kept is None or not start:
        _histories.pop(anchor, None)
        kept = _Kept(key, (), [], b"[]", Repair(rules), frozenset(), Encoded())

    # Two stretches stay out of the kept part, for the wire's cache marks.
    if len(cuts) > 3:
        kept = _extended(kept, messages, start, cuts[-3], write, args)
        start = cuts[-3]
        _histories.pop(anchor, None)
        _remember(_histories, id(messages[start]), kept, MAX_HISTORIES)
    turns = kept.repair.copy().turns(messages[start:], ends_history=True)
    items = write(HistoryPart(turns, not start, True, set(kept.seen)), *args)
    return [kept.items, *items] if kept.items.parts else items


def _find(messages: Sequence[Message]) -> tuple[int, _Kept | None]:
    anchor = next(filter(_histories.__contains__, map(id, reversed(messages))), 0)
    return anchor, _histories.get(anchor)


def _still_holds(kept: _Kept, key: object, messages: Sequence[Message]) -> bool:
    return (
        len(messages) >= len(kept.messages)
        and all(map(is_, map(call, kept.messages), messages, strict=False))
        and kept.key == key
        and encode_json(kept.mutable) == kept.mutable_json
    )


def _cuts(messages: Sequence[Message], start: int) -> list[int]:
    """Where the history may be cut, from ``start`` on: ``start``, before some replies, and perhaps at its end.

    A cut has the user or the tools' results before it, and a reply that every wire sends after it, so no wire joins
    turns across it. Server items may refer to each other until the user speaks again, so there is no cut between them.
    """
    cuts = [start]
    answered = server_at_work = False
    for index in range(start, len(messages)):
        message = messages[index]
        if message.role == "user":
            answered, server_at_work = True, False
        elif message.role == "assistant" and (message.content or message.server_items):
            has_calls = has_text = False
            for block in message.content:
                if type(block) is TextContent:
                    has_text = has_text or not (block.text.isspace() or not block.text)
                elif type(block) is ToolCall:
                    has_calls = has_calls or block.complete
            if answered and (has_text or has_calls) and not server_at_work:
                cuts.append(index)
            answered = has_calls
            server_at_work = server_at_work or bool(message.server_items)
    return [*cuts, len(messages)] if answered else cuts


def _extended(
    kept: _Kept,
    messages: Sequence[Message],
    start: int,
    end: int,
    write: Callable[..., list[Any]],
    args: tuple[Any, ...],
) -> _Kept:
    new, repair, seen = messages[start:end], kept.repair.copy(), set(kept.seen)
    items = write(HistoryPart(repair.turns(new, ends_history=False), not start, False, seen), *args)
    mutable = kept.mutable + [
        part for message in new if message.role == "assistant" for part in _mutable_parts(message)
    ]
    anchor = id(messages[end])
    return _Kept(
        kept.key,
        kept.messages[:-1] + tuple(map(weakref.ref, messages[start : end + 1])),
        mutable,
        encode_json(mutable),
        repair,
        frozenset(seen),
        _with_items(kept.items, items),
        weakref.ref(messages[end], lambda _, forget=_histories.pop: forget(anchor, None)),  # type: ignore[misc]
    )


def _mutable_parts(message: AssistantMessage) -> list[Any]:
    parts: list[Any] = [item.data for item in message.server_items]
    for block in message.content:
        if block.replay is not None:
            parts.append(block.replay)
        if type(block) is ToolCall:
            parts.append(block.arguments)
        elif type(block) is TextContent and block.citations:
            parts += [citation.data for citation in block.citations]
    return parts


def _with_items(before: Encoded, items: list[Any]) -> Encoded:
    if not items:
        return before
    parts = encode_json_parts([before, *items] if before.parts else items)
    parts[0] = parts[0][1:]
    parts[-1] = parts[-1][:-1]
    return Encoded(*parts)


def written_tools(tools: Sequence[Tool], write: Callable[..., list[Any]], args: tuple[Any, ...]) -> list[Any]:
    """Tools are found by their content, since a schema is the caller's own dict and may have been changed."""
    content = encode_json([(tool.name, tool.description, tool.parameters, tool.native) for tool in tools])
    found = _tool_sets.get(content)
    if found is None or found[0] != (write, args):
        items = write(tools, *args)
        if not items:
            return items
        found = (write, args), _with_items(Encoded(), items[:-1]), encode_json(items[-1])
        _remember(_tool_sets, content, found, MAX_TOOL_SETS)
    _, others, last = found
    return [others, msgspec.json.decode(last)] if others.parts else [msgspec.json.decode(last)]


def _remember(table: OrderedDict[Any, Any], key: object, value: object, limit: int) -> None:
    table[key] = value
    if len(table) > limit:
        with suppress(KeyError):
            table.popitem(last=False)
