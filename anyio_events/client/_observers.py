"""Where tracing watches replies and their attempts. Nothing here runs for each delta."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from ..llm import AssistantMessage, Request


class ReplyObserver(Protocol):
    """Watches one model's part in one reply. A wrapper has one, and so has each model that it forwards to."""

    def running(self) -> AbstractContextManager[object]:
        """Entered in the producer's task around all of the model's work, and around :meth:`end`."""

    def attempt(self, number: int, url: str | None) -> AbstractContextManager[object]:
        """Entered around each attempt, from number 1. Its ``ReplyError`` or cancellation passes through.

        Neither ``url`` nor the error holds a secret.
        """

    def first_content(self) -> None:
        """Called when the model's own first content arrives. It may be called outside the producer's task."""

    def end(self, message: AssistantMessage) -> None:
        """Called once, however the reply ends."""


#: Each is called in the producer's task, which has the caller's context variables, as a model starts on a request.
reply_observers: list[Callable[[Request], ReplyObserver]] = []
