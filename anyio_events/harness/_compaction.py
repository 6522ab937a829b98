"""When to compact, and where to cut. No I/O."""

from collections.abc import Iterable, Sequence

import attrs

from ..agent import estimate_tokens
from ..llm import AssistantMessage, Message, ToolResultMessage, UserMessage
from .session import Entry, as_sent

_tokens = attrs.validators.optional([attrs.validators.instance_of(int), attrs.validators.ge(0)])


@attrs.frozen(kw_only=True)
class CompactionSettings:
    """When a harness compacts, and how much it keeps.

    Attributes:
        auto: Whether to compact unasked: near the model's ``context_window``, and after a ``context_overflow``.
        reserve_tokens: Compact when less room than this is left. By default 16,384, or a quarter of the room that
            the system prompt and the tools leave in the window, if that is less.
        keep_recent_tokens: About how much of the latest history stays word for word. By default 20,000, or a
            quarter of that room or of the history if that is less. Never more than half of the room.
    """

    auto: bool = True
    reserve_tokens: int | None = attrs.field(default=None, validator=_tokens)
    keep_recent_tokens: int | None = attrs.field(default=None, validator=_tokens)

    def _limit(self, window: int, room: int) -> int:
        return window - (min(16_384, room // 4) if self.reserve_tokens is None else self.reserve_tokens)


@attrs.frozen
class Cut:
    """What a summary will stand for, the first entry that it won't, and the tokens that no summary stood for yet."""

    messages: tuple[Message, ...]
    first_kept_id: str | None
    tokens: int


def counted_tokens(newest_first: Iterable[Message]) -> int | None:
    """The vendor's latest count of the context, plus a guess at what came after. None if there is none but 0."""
    later = 0
    for message in newest_first:
        if isinstance(message, AssistantMessage) and message.usage.final and message.usage.total_tokens:
            return message.usage.total_tokens + later
        later += estimate_tokens(message)
    return None


def overflowed(message: object) -> bool:
    failure = message.failure if isinstance(message, AssistantMessage) else None
    return failure is not None and failure.kind == "context_overflow"


def filled_the_window(reply: AssistantMessage, tokens: int, window: int | None, max_tokens: int | None) -> bool:
    """Whether a reply was cut because the context, now ``tokens`` long, left it no room, and not by ``max_tokens``."""
    written = reply.usage.output or estimate_tokens(reply)
    if reply.stop_reason != "length" or (max_tokens is not None and written >= 0.9 * max_tokens):
        return False
    if window is None:  # No vendor's own limit on output is this low.
        return reply.usage.final and written < 500 and tokens > 1000
    return tokens >= 0.95 * window


def can_help(cut: Cut, tokens: int, limit: int, room: int) -> bool:
    """Whether a compaction that nothing forces is worth a request: it gets below ``limit``, or frees a lot."""
    return cut.tokens >= room // 4 or (cut.tokens >= room // 20 and tokens - cut.tokens <= limit)


def _has_open_calls(turn: Sequence[Message]) -> bool:
    calls = sum(len(each.tool_calls) for each in turn if isinstance(each, AssistantMessage))
    return calls > sum(isinstance(each, ToolResultMessage) for each in turn)


def find_cut(context: Sequence[Entry], settings: CompactionSettings, window: int | None) -> Cut | None:
    """Choose what to summarise, or None if there is nothing but an earlier summary and what must be kept.

    ``window`` is the room for messages, where that is known.
    """
    sent = [(entry, message) for entry in context if (message := as_sent(entry.message)) and not overflowed(message)]
    entries, messages = [entry for entry, _ in sent], [message for _, message in sent]
    sizes = [estimate_tokens(message) for message in messages]
    room = min(sum(sizes), window or sum(sizes))
    keep = min(20_000, room // 4) if settings.keep_recent_tokens is None else settings.keep_recent_tokens
    keep = min(keep, window // 2) if window else keep

    cut, kept = len(entries), 0
    results_ahead = replied = False
    for index in reversed(range(len(entries))):
        message = messages[index]
        kept += sizes[index]
        if isinstance(message, AssistantMessage):
            results_ahead, replied = False, True
        elif isinstance(message, ToolResultMessage):
            results_ahead = True
        if results_ahead:  # a cut here would part them from their calls
            continue
        # A question that is still open stays whole. So does the latest step, unless it is what fills the window.
        open_question = isinstance(message, UserMessage) and not replied and (cut == len(entries) or kept <= room // 2)
        # So does a reply whose calls have no result yet, since they may await a decision.
        open_calls = cut == len(entries) and isinstance(message, AssistantMessage) and _has_open_calls(messages[index:])
        if not (kept <= keep or open_question or open_calls or (cut == len(entries) and kept <= room // 2)):
            break
        cut = index

    if all(entry.type == "compaction" for entry in entries[:cut]):
        return None
    tokens = sum(size for entry, size in zip(entries[:cut], sizes, strict=False) if entry.type != "compaction")
    return Cut(tuple(messages[:cut]), entries[cut].id if cut < len(entries) else None, tokens)
