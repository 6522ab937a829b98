"""Why a run was not started."""

from collections.abc import Iterator
from contextlib import contextmanager

from ._run import Run


class RunError(Exception):
    """The base of this package's errors."""


class ChatBusyError(RunError):
    """The chat has a live run.

    Attributes:
        run: That run, to follow; or None if it is still being set up.
    """

    def __init__(self, run: Run | None) -> None:
        super().__init__("this chat has a live run; wait for its end, or stop it")
        self.run = run


class UnavailableError(RunError):
    """The database or the broker can't be reached, or this worker is shutting down. Try again."""


class UnknownMessageError(RunError, LookupError):
    """The message to edit or regenerate is not on the chat's current branch."""


class NotAwaitingError(RunError, ValueError):
    """A decision is for a call that doesn't await one of its kind. Nothing was changed."""


@contextmanager
def store_errors() -> Iterator[None]:
    """Within the package, a store that fails raises ``OSError``. Callers get this instead."""
    try:
        yield
    except OSError as error:
        raise UnavailableError(str(error)) from error
