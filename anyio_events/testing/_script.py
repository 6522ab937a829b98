"""A reply that is written down in advance, and the order in which such replies are given."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any, Literal, get_args

import attrs

from ..core import call_hook
from ..llm import (
    AssistantContent,
    AssistantMessage,
    Citation,
    Failure,
    FailureKind,
    ReplyError,
    TextContent,
    ThinkingContent,
    Usage,
)

_WORD = re.compile(r"\s*\S{1,16}|\s+")


def _as_content(content: str | AssistantContent | Iterable[str | AssistantContent]) -> tuple[AssistantContent, ...]:
    return AssistantMessage([content] if isinstance(content, AssistantContent) else content).content


def _as_queries(queries: str | Iterable[str]) -> tuple[str, ...]:
    return (queries,) if isinstance(queries, str) else tuple(queries)


def _as_error(failure: FailureKind | Failure | ReplyError | None) -> ReplyError | None:
    if failure is None or isinstance(failure, ReplyError):
        return failure
    kind = failure.kind if isinstance(failure, Failure) else failure
    if kind not in get_args(FailureKind):
        raise ValueError(f"failure must be a Failure, a ReplyError or a kind such as 'overloaded', not {failure!r}")
    return ReplyError(f"a scripted failure ({kind})", failure)


@attrs.frozen
class ScriptedReply:
    """What a :class:`ScriptedModel` or a :class:`LoopbackServer` says, how fast, and how it ends.

    For example, ``ScriptedReply("Once upon a time", delay=0.1, hang=True)``.

    Attributes:
        content: A ``str``, a block, or a list of those. A call with ``complete=False`` streams its ``raw_arguments``.
            A ``TextContent`` may have ``citations``.
        usage: The token counts to report, with ``reasoning`` if you like.
        searches: The query of each web search that comes before the content. They count in the usage.
        stop_reason: ``stop``, which becomes ``toolUse`` if there are whole calls, or ``length``.
        delay: Seconds before each delta.
        delta_size: Characters in each delta. By default, a delta is a word.
        failure: Fail after the content: a kind such as ``"overloaded"``, a :class:`Failure` or a :class:`ReplyError`.
        hang: After the content, wait until the stream is aborted.
    """

    content: tuple[AssistantContent, ...] = attrs.field(default=(), converter=_as_content)
    usage: Usage | None = attrs.field(default=None, kw_only=True)
    searches: tuple[str, ...] = attrs.field(default=(), kw_only=True, converter=_as_queries)
    stop_reason: Literal["stop", "length"] = attrs.field(default="stop", kw_only=True)
    delay: float = attrs.field(default=0, kw_only=True, validator=attrs.validators.ge(0))
    delta_size: int | None = attrs.field(default=None, kw_only=True)
    failure: ReplyError | None = attrs.field(default=None, kw_only=True, converter=_as_error)
    hang: bool = attrs.field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.stop_reason not in ("stop", "length"):
            raise ValueError(
                f"stop_reason must be 'stop' or 'length', not {self.stop_reason!r}; see failure= and hang="
            )
        if self.delta_size is not None and self.delta_size < 1:
            raise ValueError(f"delta_size must be at least 1, not {self.delta_size!r}")
        if self.hang and self.failure:
            raise ValueError("a reply can hang or fail, but not both")

    @property
    def billed_searches(self) -> int:
        """The count of searches to report: that of ``usage``, or else that of ``searches``."""
        return (self.usage.searches if self.usage else 0) or len(self.searches)

    def deltas(self, block: AssistantContent) -> list[str]:
        """The pieces in which the text, the thinking or the arguments of ``block`` stream."""
        text, size = text_of(block), self.delta_size
        return _WORD.findall(text) if size is None else [text[at : at + size] for at in range(0, len(text), size)]


type ReplyLike = str | AssistantContent | Sequence[str | AssistantContent] | ScriptedReply


def as_reply(reply: ReplyLike) -> ScriptedReply:
    return reply if isinstance(reply, ScriptedReply) else ScriptedReply(reply)


def text_of(block: AssistantContent) -> str:
    """What the deltas of ``block`` add up to."""
    if isinstance(block, TextContent):
        return block.text
    return block.thinking if isinstance(block, ThinkingContent) else block.raw_arguments


def citations_of(block: AssistantContent) -> tuple[Citation, ...]:
    return block.citations if isinstance(block, TextContent) else ()


class Script:
    """Gives each request the next answer. An answer that is a function is called with the request."""

    def __init__(self, answers: Iterable[Any], repeat: bool) -> None:
        self._answers = tuple(answers)
        self._repeat = repeat
        self._taken = 0
        self.requests: list[Any] = []

    def record(self, request: object) -> Callable[[], Awaitable[Any]]:
        """Add ``request`` to the list. Returns what gives its answer, or raises :class:`ReplyError` if none is left."""
        self.requests.append(request)
        self._taken += 1
        return partial(self._answer, request, self._taken)

    async def _answer(self, request: object, number: int) -> Any:
        count = len(self._answers)
        if number > count and not (self._repeat and count):
            message = f"the script has run out: it has {count} {'reply' if count == 1 else 'replies'}"
            raise ReplyError(f"{message}, and this is request {number}", "invalid_request")
        answer = self._answers[(number - 1) % count]
        return await call_hook(answer, request) if callable(answer) else answer
