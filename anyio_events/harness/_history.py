"""A session, as an agent's history."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from ..agent import AgentMessage, History, Prompt, ToolAwaitingEvent, awaiting_events
from ..llm import AssistantMessage, Message, ToolResultMessage, Usage
from .session import Entry, Session

_NOTE = "anyio-events.note"
_LEAVES_CONTEXT_ALONE = ("custom", "model_change", "thinking_level_change", "active_tools_change", "label")


class SessionHistory(History):
    """The session is the only history that counts. What is kept here is a cache, checked against its leaf.

    Notes are ``custom`` entries. The latest for a key counts on every branch, so that moving back to before an
    approval can't make its call await again.

    Attributes:
        write_failed: Whether the last write raised.
    """

    stores_notes = True

    def __init__(self, session: Session, store_choices: Callable[[], Awaitable[None]] | None = None) -> None:
        super().__init__()
        self.write_failed = False
        self._session = session
        self._store_choices = store_choices
        self._cached_at: str | None = ""  # the id of no entry
        self._custom_entries_read = 0

    @property
    def messages(self) -> list[AgentMessage]:
        self._catch_up()
        return self._messages

    @property
    def conversation(self) -> Session:
        return self._session

    @property
    def usage(self) -> Usage:
        return self._session.usage

    def replace(self, messages: Prompt) -> None:
        raise AttributeError("a session only grows; use move_to(), or the session's own methods")

    async def append(self, message: AgentMessage) -> None:
        self.write_failed = True
        # A reply counts as a choice of model, so a choice that was made while it streamed is stored again after it.
        if self._store_choices and not isinstance(message, ToolResultMessage):
            await self._store_choices()
        await self._session.append_message(message)
        self.write_failed = False
        if self._store_choices and isinstance(message, AssistantMessage):
            await self._store_choices()

    async def withdraw(self, messages: Sequence[AgentMessage]) -> None:
        reply = next((entry for entry in self._session.since_compaction() if entry.message is messages[0]), None)
        if reply is not None:  # A hook may have moved away from it already.
            await self._session.move_to(reply.parent_id)

    def note(self, key: str) -> Any:
        entries = self._session.entries("custom")
        for entry in entries[self._custom_entries_read :]:
            if (data := entry.data).get("customType") == _NOTE:
                self._notes[data["data"]["key"]] = data["data"]["value"]
        self._custom_entries_read = len(entries)
        return super().note(key)

    async def set_note(self, key: str, value: Any) -> None:
        self.write_failed = True
        await self._session.append_custom(_NOTE, {"key": key, "value": value})
        self.write_failed = False

    def _catch_up(self) -> None:
        """At most turns the branch has only grown, and just the new entries are read."""
        session = self._session
        if session.leaf_id == self._cached_at:
            return
        new: list[Entry] = []
        for entry in session.recent_entries() if self._cached_at else ():
            if entry.id == self._cached_at:
                self._extend([each.message for each in reversed(new) if each.type == "message"])
                return
            if entry.type != "message" and entry.type not in _LEAVES_CONTEXT_ALONE:
                break
            new.append(entry)
        self._messages = []
        self._extend(session.history())

    def _extend(self, messages: Sequence[object]) -> None:
        # A message of a role that we don't know is a dict, which is not for a model.
        self._messages += [each for each in messages if isinstance(each, Message) or hasattr(each, "to_message")]
        self._cached_at = self._session.leaf_id


def awaiting_in(session: Session) -> list[ToolAwaitingEvent]:
    """The calls that await a decision in ``session``, each as its ``tool_awaiting`` event. It needs no harness."""
    return awaiting_events(SessionHistory(session))
