"""What Anthropic's API and Bedrock both ask of a history, beyond its repair."""

from collections.abc import Iterable, Sequence
from typing import Any

from anyio_events import TextContent
from anyio_events.provider import AssistantTurn, Request, ServerItem, ToolResultsTurn, Turn, UserTurn

from .fields import forces_a_call
from .roles import CONTINUE, text_to_carry_on


def sendable(turns: Iterable[Turn], *, signed_thinking: bool, unsigned_thinking: bool) -> list[Turn]:
    """The turns without the blocks that would be refused: blank text, some thinking, and any that ends a turn."""
    kept: list[Turn] = []
    for turn in turns:
        if not isinstance(turn, AssistantTurn):
            kept.append(turn)
            continue
        parts = []
        for part in turn.content:
            if part.type == "thinking":
                unsigned = unsigned_thinking and part.thinking.strip() and not part.redacted
                if not (signed_thinking if part.signature else unsigned):
                    continue
            if part.type != "text" or part.text.strip():
                parts.append(part)
        while parts and parts[-1].type == "thinking":
            parts.pop()
        if parts:
            kept.append(turn if len(parts) == len(turn.content) else AssistantTurn(parts))
    return kept


def prefill(request: Request) -> str | None:
    """The text of a last reply that the model could carry on from. It may not end in white space."""
    if not request.context.messages or request.output_schema is not None or forces_a_call(request.tool_choice):
        return None
    return (text_to_carry_on(request.context) or "").rstrip() or None


def prompted(turns: Sequence[Turn], prefilled: str | None) -> list[Turn]:
    """The turns with a word from the user after each reply that has none, so that the model has something to answer.

    Two replies need none: one that the server paused in its own work, and a last one of plain text, which is sent
    as ``prefilled`` if that is given.
    """
    result: list[Turn] = []
    for turn, following in zip(turns, [*turns[1:], None], strict=False):
        last = turn.content[-1] if isinstance(turn, AssistantTurn) else None
        if last is None or isinstance(last, ServerItem) or isinstance(following, (UserTurn, ToolResultsTurn)):
            result.append(turn)
        elif following is None and prefilled and _is_plain_text(turn):
            result.append(AssistantTurn([TextContent(prefilled)]))
        else:
            result += [turn, UserTurn([TextContent(CONTINUE)])]
    return result


def _is_plain_text(turn: Turn) -> bool:
    return isinstance(turn, AssistantTurn) and all(isinstance(part, TextContent) for part in turn.content)


class CitedDocuments:
    """The documents that a request has offered for citation so far.

    A citation names its document by index and title. Once the history has lost an earlier document, say to compaction,
    that index is wrong and the citation would be refused. The documents are noted in ``HistoryPart.seen``, as tuples.
    """

    def __init__(self, seen: set[Any]) -> None:
        self._seen = seen
        self._count = sum(isinstance(each, tuple) for each in seen)

    def add(self, title: str | None) -> None:
        self._seen.add((self._count, title))
        self._count += 1

    def has(self, index: object, title: object) -> bool:
        return isinstance(index, int) and isinstance(title, str | None) and (index, title) in self._seen


def cacheable_ends(messages: list[Any]) -> list[list[dict[str, Any]]]:
    """The blocks of the user's last two messages: where this request's history ends, and where the last one's did.

    The server looks only 20 blocks back from a cache mark, which one turn of parallel calls can pass. With a mark on
    the instructions, that leaves one of the four allowed for the caller.
    """
    latest = [message for message in messages[-5:] if isinstance(message, dict)]  # Older ones are encoded already.
    return [message["content"] for message in latest if message["role"] == "user"][-2:]
