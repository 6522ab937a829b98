"""How a session remembers its runs, and the ids by which a client knows its messages. No I/O.

Each run first adds a *mark*: a custom entry with the run's id, the id of its reply, and the client's id of its prompt.
Marks last as long as the session, so a message runs once even after its log has expired.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from ..harness import Entry, Session
from ..llm import AssistantMessage, Message, ToolResultMessage, UserMessage

MARK = "anyio-events.run"
RECOVERED = "anyio-events.recovered"


@attrs.frozen
class ChatMessage:
    """A message of a chat's history.

    Attributes:
        id: For a prompt, its ``message_id``. The replies and tool results of one answer share a :attr:`Run.reply_id`.
        message: All of it, with the fields that a run's events hide.
        run_id: The run that added it, or None if it came some other way.
    """

    id: str
    message: Message
    run_id: str | None


def mark_in(entry: Entry) -> dict[str, Any] | None:
    if entry.type == "custom" and (data := entry.data).get("customType") == MARK:
        mark: dict[str, Any] = data["data"]
        return mark
    return None


def latest_mark(session: Session) -> dict[str, Any] | None:
    return next(filter(None, map(mark_in, session.recent_entries())), None)


def mark_of_message(session: Session, message_id: str) -> dict[str, Any] | None:
    """The mark of the latest run that stored a message, on any branch."""
    has_prompt = False
    for entry in reversed(session.entries()):
        if (mark := mark_in(entry)) is None:
            has_prompt = has_prompt or not entry.loaded or (entry.type == "message" and _is_prompt(entry))
        elif has_prompt and mark.get("message") == message_id:
            return mark
        else:
            has_prompt = False
    return None


def end_reason(session: Session, run_id: str) -> str:
    """How a run ended, as far as its entries tell. A call with no result was awaiting, unless the run was recovered."""
    entries: list[Entry] = []
    for entry in reversed(session.entries()):
        if (mark := mark_in(entry)) is None:
            entries.append(entry)
        elif mark["run"] == run_id:
            break
        else:
            entries.clear()
    reason, unanswered = "aborted", 0
    for entry in reversed(entries):
        if entry.type == "custom" and entry.data.get("customType") == RECOVERED and entry.data["data"]["run"] == run_id:
            return "error"
        if isinstance(reply := entry.message, AssistantMessage):
            reason = reply.stop_reason if reply.stop_reason in ("error", "aborted") else "done"
            unanswered = len(reply.tool_calls)
        elif isinstance(entry.message, ToolResultMessage):
            unanswered -= 1
    return "paused" if reason == "done" and unanswered > 0 else reason


def _is_prompt(entry: Entry) -> bool:
    return isinstance(entry.message, UserMessage)


def _is_custom(entry: Entry) -> bool:
    """Whether a message is of the application's own type. The first test spares parsing a line that holds a file."""
    return b'"custom"' in entry.line and entry.data["message"]["role"] == "custom"


def chat_messages(branch: Iterable[Entry]) -> Iterator[tuple[Entry, ChatMessage]]:
    """What the user and the agent said on a loaded branch. Summaries and an application's notes are left out."""
    run_id = prompt_id = next_reply_id = reply_id = None
    for entry in branch:
        if (mark := mark_in(entry)) is not None:
            run_id, prompt_id, next_reply_id = mark["run"], mark.get("message"), mark["reply"]
        elif entry.type == "message" and not _is_custom(entry):
            match message := entry.message:
                case UserMessage():
                    yield entry, ChatMessage(prompt_id or entry.id, message, run_id)
                    prompt_id = reply_id = None
                case AssistantMessage():
                    reply_id, next_reply_id = next_reply_id or reply_id or entry.id, None
                    yield entry, ChatMessage(reply_id, message, run_id)
                case ToolResultMessage():  # It belongs with its call, even if a later run added it.
                    yield entry, ChatMessage(reply_id or entry.id, message, run_id)
