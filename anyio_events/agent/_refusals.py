"""Finds what a vendor refuses in a history, so that no conversation is stuck for good. No I/O.

Vendors word their refusals in ways that change, so the words aren't read. Instead the request is made again without
some *parts* of the history, the least valuable first, until one is taken. A refused request costs nothing.

==========================================  ==========================================================================
After                                       These are tried without, in order
==========================================  ==========================================================================
any invalid or oversized request            reasoning and signatures; older images and files; newer ones, singly or by
                                            halves; all of them
the same refusal as ended the run before    also: the messages that were never answered; those and the reply before
                                            them; the older half of the rest; everything but the newest prompt
==========================================  ==========================================================================

A content filter, an overflow and a status 500 are searched only when they repeat, and the last two only for media.
Parts are left out of requests to that model alone. The history keeps them, and the model gets a note in their place.
"""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterator, Sequence

import attrs

from ..llm import (
    AssistantMessage,
    Failure,
    FileContent,
    ImageContent,
    Message,
    SystemMessage,
    TextContent,
    ToolResultMessage,
    UserMessage,
)
from ._next import has_failed

_NO_MEDIA = TextContent("[An image or file was left out here, because the model's API refused the request with it.]")
_NO_MESSAGE = TextContent("[A message was left out here, because the model's API refused the request with it.]")
_TRIED_SINGLY = 4


def refusal(reply: AssistantMessage) -> Failure | None:
    """The failure of ``reply``, if something in the history may have caused it."""
    failure = reply.failure
    if failure is None or reply.content or reply.stop_reason != "error":
        return None
    return (
        failure
        if failure.kind in ("invalid_request", "content_filter", "context_overflow") or failure.status == 500
        else None
    )


def suspects(reply: AssistantMessage, messages: Sequence[Message], left_out: Collection[str]) -> Iterator[set[str]]:
    """The sets of parts to try without, after ``messages`` got ``reply``, although ``left_out`` was left out."""
    tried: list[set[str]] = [set()]
    for parts in _suspects(reply, messages, left_out):
        if (new := set(parts).difference(left_out)) not in tried:
            tried.append(new)
            yield new


def _suspects(reply: AssistantMessage, messages: Sequence[Message], left_out: Collection[str]) -> Iterator[list[str]]:
    if (failure := refusal(reply)) is None:
        return
    replies = [(index, each) for index, each in enumerate(messages) if isinstance(each, AssistantMessage)]
    answered = next((index + 1 for index, each in reversed(replies) if each.content or not has_failed(each)), 0)
    refused = [
        index for index, each in replies if index >= answered and (it := refusal(each)) and it.kind == failure.kind
    ]
    if not (refused or failure.kind == "invalid_request" or failure.status == 413):
        return
    if failure.status is None and not refused and _ends_in_a_file(messages):
        return  # We refused it ourselves, and the reply tells the user why.

    reasoning = [f"{_name(each)}:reasoning" for _, each in replies if _has_opaque_parts(each)]
    old, new = _media(messages[:answered], left_out), _media(messages[answered:], left_out)
    if failure.kind == "invalid_request":
        yield reasoning
    if failure.status != 500:  # A server that is merely down must not cost us what it has taken before.
        yield old
    half = len(new) // 2
    yield from ([part] for part in new) if len(new) <= _TRIED_SINGLY else (new[:half], new[half:])
    yield new
    if failure.status == 500:
        return
    yield old + new
    if failure.kind == "context_overflow":
        return
    yield (extras := reasoning + old + new)

    if refused:
        prompt = next((each for each in reversed(messages) if isinstance(each, UserMessage)), None)
        last = refused[-1]
        for start, end in (answered, last), (max(answered - 1, 0), last), (0, answered // 2), (0, answered), (0, last):
            whole = [f"{_name(each)}:all" for each in messages[start:end] if each is not prompt and each.content]
            yield whole
        yield whole + extras


def without(parts: Collection[str], messages: Sequence[Message]) -> Sequence[Message]:
    """``messages``, with notes in the place of ``parts``."""
    if not parts:
        return messages
    times = {int(part.partition(":")[0]) for part in parts}
    return [_without(parts, each) if each.timestamp in times else each for each in messages]


def _without(parts: Collection[str], message: Message) -> Message:
    name = _name(message)
    if isinstance(message, AssistantMessage):
        if f"{name}:all" in parts:
            return AssistantMessage([_NO_MESSAGE])
        # Reasoning, signatures and server items go back only to the wire that they came from.
        return attrs.evolve(message, api="") if f"{name}:reasoning" in parts else message
    if isinstance(message, SystemMessage):
        return message
    if f"{name}:all" in parts:
        return attrs.evolve(message, content=[_NO_MESSAGE])
    content = [_NO_MEDIA if f"{name}:{index}" in parts else block for index, block in enumerate(message.content)]
    return attrs.evolve(message, content=content) if _NO_MEDIA in content else message


def _name(message: Message) -> str:
    """Names a message in a way that outlasts saving it, and compacting what is before it."""
    call_id = message.tool_call_id if isinstance(message, ToolResultMessage) else ""
    sizes = [_size(block) for block in message.content]
    sample = f"{message.role}{call_id}{sizes}{message.text[:200]}"
    return f"{message.timestamp}:{zlib.crc32(sample.encode(errors='replace')):08x}"


def _size(block: object) -> int:
    if isinstance(block, FileContent):
        return block.size or 0
    return len(block.data) * 3 // 4 if isinstance(block, ImageContent) else 0


def _media(messages: Sequence[Message], left_out: Collection[str]) -> list[str]:
    """Their images and files, the largest first."""
    found = [
        (f"{_name(message)}:{index}", _size(block))
        for message in messages
        if isinstance(message, UserMessage | ToolResultMessage)
        for index, block in enumerate(message.content)
        if not isinstance(block, TextContent)
    ]
    return [part for part, _ in sorted(found, key=lambda each: -each[1]) if part not in left_out]


def _has_opaque_parts(reply: AssistantMessage) -> bool:
    return bool(reply.server_items) or any(block.signature or block.replay for block in reply.content)


def _ends_in_a_file(messages: Sequence[Message]) -> bool:
    newest = messages[-1].content if messages and isinstance(messages[-1], UserMessage) else ()
    return any(isinstance(block, FileContent) for block in newest)
