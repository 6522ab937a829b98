"""Finds what a vendor refuses in a history, so that no conversation is stuck for good. No I/O.

Vendors word their refusals in ways that change, so the words decide nothing here. Instead the request is made again
without some *parts* of the history, until one is taken. A refused request costs nothing, so small sets of parts are
tried before large ones, and the least valuable first. How far the search goes depends on how many runs in a row have
ended in the same failure, with no content:

==================================================  ==========================  =======================================
The failure                                         Reasoning, images, files    Also whole messages
==================================================  ==========================  =======================================
*refused*: a 4xx, or an invalid request             at once                     in the second run
*doubtful*: a 500, a 502, or an error in a stream   in the second run           in the third run
anything else, such as a 401, a 429 or a timeout    never                       never
==================================================  ==========================  =======================================

Rules:

- Nothing is left out unless a request without it was taken.
- A :data:`PROBE` asks whether the model takes the newest prompt alone. If not, the cause is elsewhere, such as
  a wrong setting or a server that is down, and the search ends. It keeps a hopeless search short.
- A doubtful failure may pass by itself. So its search opens with a probe, and then the whole history once more.
- An overflow may mean that the conversation is simply full. So a run's hooks first get their chance to compact it,
  and of the messages that were once taken, only one that is larger than all the others together is ever left out.
- Parts are left out of requests to that model alone. The history keeps them, and the model gets a note in their place.
"""

import zlib
from collections.abc import Collection, Iterator, Sequence
from typing import Final, Literal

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
from ._budget import estimate_tokens
from ._next import has_failed

PROBE: Final = "probe"
#: What to try, in order: a probe, or a request with some more parts left out.
type Plan = Sequence[frozenset[str] | Literal["probe"]]

_NO_MEDIA = TextContent("[An image or file was left out here, because the model's API refused the request with it.]")
_NO_MESSAGE = TextContent("[Some of the conversation was left out here, because the model's API refused it.]")
_ABOUT_THE_CALLER = (401, 402, 407, 408, 429)
_TRIES_BEFORE_A_PROBE = 6


def suspicion(reply: AssistantMessage) -> Literal["refused", "doubtful"] | None:
    """How likely it is that something in the history made ``reply`` fail."""
    failure = reply.failure
    if failure is None or reply.content or reply.stop_reason != "error":
        return None
    status = failure.status
    if failure.kind in ("invalid_request", "content_filter", "context_overflow"):
        return "refused"
    if status is not None and 400 <= status < 500 and status not in _ABOUT_THE_CALLER:
        return "refused"
    return "doubtful" if status in (500, 502) or (status is None and failure.kind == "server") else None


def was_taken(reply: AssistantMessage) -> bool:
    """Whether the vendor accepted the request that ``reply`` answers."""
    return bool(reply.content) or not has_failed(reply)


def probe_prompt(messages: Sequence[Message]) -> UserMessage:
    """All that a probe sends: the text of the newest prompt."""
    prompt = _newest_prompt(messages)
    return UserMessage((prompt and prompt.text) or "Hello")


def _newest_prompt(messages: Sequence[Message]) -> UserMessage | None:
    return next((each for each in reversed(messages) if isinstance(each, UserMessage)), None)


def may_need_compaction(reply: AssistantMessage) -> bool:
    """Whether ``reply`` is an overflow that isn't plainly about the bytes of the request."""
    return reply.failure is not None and reply.failure.kind == "context_overflow" and reply.failure.status != 413


def plan_search(reply: AssistantMessage, messages: Sequence[Message], left_out: Collection[str]) -> Plan:
    """What to try after ``messages``, without ``left_out``, got ``reply``."""
    if (verdict := suspicion(reply)) is None or (failure := reply.failure) is None:
        return []
    replies = [(index, each) for index, each in enumerate(messages) if isinstance(each, AssistantMessage)]
    answered = next((index + 1 for index, each in reversed(replies) if was_taken(each)), 0)
    earlier = [index for index, each in replies if index >= answered and _failed_alike(each, failure)]
    stage = len(earlier) - (verdict == "doubtful")
    if not earlier and failure.status is None and (failure.kind == "content_filter" or _ends_in_a_file(messages)):
        stage = -1  # The model read the prompt and declined, or we refused the file ourselves. The user must learn why.

    overflow = failure.kind == "context_overflow"
    sets = list(_extras(messages, answered, left_out, overflow)) if stage >= 0 else []
    if stage >= 1:
        whole = list(_whole_messages(messages, answered, earlier[-1], overflow))
        sets += [*whole, whole[-1] + sets[-1]]
    elif verdict == "refused":
        sets.append(_refused_before(messages[:answered], failure))
    plan = [parts for parts in dict.fromkeys(frozenset(each).difference(left_out) for each in sets) if parts]
    if verdict == "doubtful" and plan:
        return [PROBE, frozenset(), *plan]
    first, rest = plan[:_TRIES_BEFORE_A_PROBE], plan[_TRIES_BEFORE_A_PROBE:]
    return [*first, PROBE, *rest] if rest else first


def _failed_alike(reply: AssistantMessage, failure: Failure) -> bool:
    its = reply.failure
    return its is not None and bool(suspicion(reply)) and (its.status or its.kind) == (failure.status or failure.kind)


def _extras(
    messages: Sequence[Message], answered: int, left_out: Collection[str], overflow: bool
) -> Iterator[list[str]]:
    """Sets of reasoning, images and files. The last has them all."""
    reasoning = [] if overflow else [f"{_name(each)}:reasoning" for each in messages if _has_opaque_parts(each)]
    old, new = _media(messages[:answered], left_out), _media(messages[answered:], left_out)
    yield reasoning
    # The old ones go first, so that of too many images, the newest stay.
    for sizes in old, new:
        parts = list(sizes)
        yield parts[:1]
        yield sorted(parts, key=sizes.__getitem__)[-1:]
        yield from _pieces(parts, 4)
    yield from ([*old, *new], [*reasoning, *new], [*reasoning, *old], [*reasoning, *old, *new])


def _whole_messages(messages: Sequence[Message], answered: int, failed: int, overflow: bool) -> Iterator[list[str]]:
    """Sets of messages. Those from ``answered`` to ``failed`` were never taken. The newest prompt is in no set."""
    prompt = _newest_prompt(messages)

    def names(some: Sequence[Message]) -> list[str]:
        return [f"{_name(each)}:all" for each in some if each is not prompt and each.content]

    never_taken = names(messages[answered:failed])
    yield from _pieces(never_taken, 2)
    if overflow:
        half = sum(map(estimate_tokens, messages)) // 2
        yield never_taken + names([each for each in messages if estimate_tokens(each) > half])
    else:
        yield names(messages[max(answered - 1, 0) : failed])
        yield from _pieces(names(messages[:answered]), 8)
        yield names(messages[:failed])


def _refused_before(messages: Sequence[Message], failure: Failure) -> list[str]:
    """The messages that once got this same failure. A list that was saved as JSON has lost its note of them."""
    found: list[Message] = []
    not_taken: list[Message] = []
    for message in messages:
        if not isinstance(message, AssistantMessage):
            not_taken.append(message)
        elif _failed_alike(message, failure):
            found += not_taken
            not_taken = []
        elif was_taken(message):
            not_taken = []
    return [f"{_name(each)}:all" for each in found]


def _pieces(parts: list[str], count: int) -> Iterator[list[str]]:
    """``parts`` in ``count`` pieces, then in half as many, and so on until it is whole."""
    while count:
        yield from (parts[len(parts) * index // count : len(parts) * (index + 1) // count] for index in range(count))
        count //= 2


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
            return AssistantMessage([_NO_MESSAGE], timestamp=message.timestamp)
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
    media = [(_size(block), isinstance(block, ImageContent) and block.data[-64:]) for block in message.content]
    sample = f"{message.role}{call_id}{media}{message.text[:200]}"
    return f"{message.timestamp}:{zlib.crc32(sample.encode(errors='replace')):08x}"


def _size(block: object) -> int:
    return (block.size or 0) if isinstance(block, FileContent | ImageContent) else 0


def _media(messages: Sequence[Message], left_out: Collection[str]) -> dict[str, int]:
    """The size of each image and file that is still being sent, by its name, in order."""
    found = {}
    for message in messages:
        if isinstance(message, UserMessage | ToolResultMessage):
            name = _name(message)
            for index, block in enumerate(message.content):
                if not isinstance(block, TextContent) and f"{name}:{index}" not in left_out:
                    found[f"{name}:{index}"] = _size(block)
    return found


def _has_opaque_parts(message: Message) -> bool:
    return isinstance(message, AssistantMessage) and (
        bool(message.server_items) or any(block.signature or block.replay for block in message.content)
    )


def _ends_in_a_file(messages: Sequence[Message]) -> bool:
    newest = messages[-1].content if messages and isinstance(messages[-1], UserMessage) else ()
    return any(isinstance(block, FileContent) for block in newest)
