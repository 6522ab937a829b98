"""When to compact, and where to cut. No I/O."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import attrs

from ..llm import AssistantMessage, ImageContent, Message, TextContent, ThinkingContent, ToolResultMessage, UserMessage
from .session import Entry, as_sent

_TOKENS_PER_IMAGE = 1200
_TOKENS_PER_MESSAGE = 4
_tokens = attrs.validators.optional([attrs.validators.instance_of(int), attrs.validators.ge(0)])


@attrs.frozen(kw_only=True)
class CompactionSettings:
    """When a harness compacts, and how much it keeps.

    Attributes:
        auto: Whether to compact unasked: near the model's ``context_window``, and after a ``context_overflow``.
        reserve_tokens: Compact when less room than this is left. By default 16,384, or a quarter of a small window.
        keep_recent_tokens: About how much of the latest history stays word for word. By default 20,000, or a
            quarter of the window or of the history if that is less. Never more than half of the window.
    """

    auto: bool = True
    reserve_tokens: int | None = attrs.field(default=None, validator=_tokens)
    keep_recent_tokens: int | None = attrs.field(default=None, validator=_tokens)

    def _limit(self, window: int) -> int:
        return window - (min(16_384, window // 4) if self.reserve_tokens is None else self.reserve_tokens)


@attrs.frozen
class Cut:
    """What a summary will stand for, and the first entry that it won't."""

    messages: tuple[Message, ...]
    first_kept_id: str | None


def text_tokens(text: str) -> int:
    """A guess. It counts bytes, since scripts that take more of them take more tokens too."""
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // 4


def message_tokens(message: object) -> int:
    if not isinstance(message, Message):
        return 0
    total = _TOKENS_PER_MESSAGE
    for block in message.content:
        if isinstance(block, TextContent):
            total += text_tokens(block.text)
        elif isinstance(block, ThinkingContent):
            total += text_tokens(block.thinking)
        elif isinstance(block, ImageContent):
            total += _TOKENS_PER_IMAGE
        else:
            total += text_tokens(block.name + block.raw_arguments)
    return total


def counted_tokens(newest_first: Iterable[object]) -> int | None:
    """The vendor's latest count of the context, plus a guess at what came after. None if there is none but 0."""
    later = 0
    for message in newest_first:
        if isinstance(message, AssistantMessage) and message.usage.final and message.usage.total_tokens:
            return message.usage.total_tokens + later
        later += message_tokens(message)
    return None


def overflowed(message: object) -> bool:
    failure = message.failure if isinstance(message, AssistantMessage) else None
    return failure is not None and failure.kind == "context_overflow"


def find_cut(context: Sequence[Entry], settings: CompactionSettings, window: int | None) -> Cut | None:
    """Choose what to summarise, or None if there is nothing but an earlier summary and what must be kept."""
    sent = [(entry, message) for entry in context if (message := as_sent(entry.message)) and not overflowed(message)]
    entries, messages = [entry for entry, _ in sent], [message for _, message in sent]
    sizes = [message_tokens(message) for message in messages]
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
        if not (kept <= keep or open_question or (cut == len(entries) and kept <= room // 2)):
            break
        cut = index

    if all(entry.type == "compaction" for entry in entries[:cut]):
        return None
    return Cut(tuple(messages[:cut]), entries[cut].id if cut < len(entries) else None)
