"""Writes to a session what its agent says and chooses."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any

import anyio

from ..agent import Agent, AgentEndEvent, AgentMessage, MessageEndEvent, TurnEndEvent
from ._events import SavePointEvent
from ._models import to_stored
from .session import Session


class Recorder:
    """It must be the agent's first listener, so that a message is stored before any other hears of it."""

    def __init__(self, agent: Agent, session: Session) -> None:
        self._agent = agent
        self._session = session
        self._stored = 0
        agent.subscribe(self._record)

    def _record(self, event: object) -> Awaitable[None] | None:
        return self._store(event) if isinstance(event, MessageEndEvent | TurnEndEvent) else None

    async def _store(self, event: MessageEndEvent | TurnEndEvent) -> None:
        # Past any listener's grace: what arrived is kept. If this raises, the run stops and we hear no more of it, so
        # the session never has a gap.
        with anyio.CancelScope(shield=True):
            if isinstance(event, MessageEndEvent):
                await self._session.append_message(event.message)
                self._stored += 1
            else:
                # A reply counts as a choice of model, and may have come after set_model().
                await self.store_choices()
                self._agent._emit_nowait(SavePointEvent(self._session.leaf_id))

    async def choose(self, name: str, value: object) -> Any:
        """The agent changes first, or a turn that ended during the write would store the old choice after it."""
        previous = getattr(self._agent, name)
        setattr(self._agent, name, value)
        try:
            await self.store_choices()
        except BaseException:
            setattr(self._agent, name, previous)
            raise
        return previous

    async def store_choices(self) -> None:
        stored = None
        while stored != (self._agent.model, self._agent.reasoning):  # Another task may change them during a write.
            stored = model, level = self._agent.model, self._agent.reasoning
            await self._session.choose_model(to_stored(model))
            if level is not None:
                await self._session.choose_thinking_level(level)

    def end_run(self, end: AgentEndEvent) -> list[AgentMessage]:
        """Returns the run's messages that weren't stored, which are those from a failed write on."""
        stored, self._stored = self._stored, 0
        return end.messages[stored:]
