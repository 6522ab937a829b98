"""Writes a run's messages to the history, and announces them.

Rules:

- A message is in the history before anyone hears of its ``message_end``.
- After a write fails, the run stops and nothing more is written, so the history never has a gap. The events still
  balance, and the run's result is exactly what the history gained.
"""

from collections.abc import Awaitable, Callable, Sequence

from ._events import MessageEndEvent, MessageStartEvent, MessageWithdrawnEvent
from ._history import History
from ._messages import AgentMessage
from ._run import Run


class Recorder:
    """One run's access to the history.

    Attributes:
        added: What the history has gained.
    """

    def __init__(self, history: History, run: Run) -> None:
        self.added: list[AgentMessage] = []
        self._history = history
        self._run = run
        self._broken = False

    async def write(self, method: Callable[..., Awaitable[None]], *arguments: object) -> bool:
        """Await ``method(*arguments)``, which changes the history. Returns whether it was done."""
        if not self._broken:
            with self._run.stop.catch_errors():
                await method(*arguments)
                return True
        self._broken = True
        return False

    async def add(self, message: AgentMessage) -> bool:
        await self._run.emit(MessageStartEvent(message))
        return await self.finish(message)

    async def finish(self, message: AgentMessage) -> bool:
        """Add a message whose ``message_start`` has been emitted."""
        if stored := await self.write(self._history.append, message):
            self.added.append(message)
        await self._run.emit(MessageEndEvent(message))
        return stored

    async def withdraw(self, messages: Sequence[AgentMessage]) -> None:
        if await self.write(self._history.withdraw, messages):
            withdrawn = set(map(id, messages))
            while self.added and id(self.added[-1]) in withdrawn:
                self.added.pop()
            for message in messages:
                await self._run.emit(MessageWithdrawnEvent(message))
