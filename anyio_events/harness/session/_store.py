"""What a session asks of the place where it is kept."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import attrs


class SessionError(Exception):
    """A session is damaged, in use, or closed. What the system refuses, such as a full disk, is an ``OSError``."""


class SessionLockedError(SessionError):
    """Another :class:`Session`, in this process or another, has the file open."""


class SessionConflictError(SessionError):
    """Someone else added to the session, or removed it, after it was opened. Nothing was written."""


@attrs.frozen
class Outline:
    """Stands for the line of a ``message`` entry that a store did not load.

    Attributes:
        id: The entry's ``id``.
        parent_id: Its ``parentId``.
    """

    id: str
    parent_id: str | None


class SessionStore(ABC):
    """Keeps the lines of one session. Subclass it, and pass an instance to :meth:`Session.open`.

    A line is one JSON object in UTF-8. The first is the header, at position 0, and each of the others is an entry.
    The methods may block: a session calls them in a worker thread, one at a time. Errors name a store by its ``str``.
    """

    @abstractmethod
    def read(self) -> Iterable[bytes | Outline]:
        """Return all lines in order, or none for a new session.

        A store that has :meth:`fetch` may give an :class:`Outline` for any message, and so load less.
        """

    @abstractmethod
    def append(self, lines: Sequence[bytes], position: int) -> None:
        """Store all of ``lines`` durably, the first at ``position``, or store none of them and raise.

        Raises:
            SessionConflictError: The store doesn't hold exactly ``position`` lines.
        """

    def fetch(self, start: int, stop: int) -> Iterable[bytes]:
        """Return the lines from position ``start`` to just before ``stop``.

        It is only needed with :class:`Outline`. Since a closed session can be read, it may come after :meth:`close`.
        """
        raise NotImplementedError(f"{type(self).__name__} gave an Outline, so it needs fetch()")

    def close(self) -> None:  # noqa: B027
        """Let go of whatever :meth:`read` took, such as a lock. It is called even if that failed."""
