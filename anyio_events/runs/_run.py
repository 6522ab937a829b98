"""A run, as any worker can know it."""

from collections.abc import Mapping
from typing import Any, Literal

import attrs

from ._follower import Follower, Followers
from ._log import Ending

type Status = Literal["stopping", "taken"]


@attrs.frozen
class Record:
    """A row of the table of runs. ``reply_id`` is None until it has begun. An ``abandoned`` run needs recovering."""

    id: str
    reply_id: str | None
    live: bool
    abandoned: bool
    user: str
    chat: str
    message_id: str | None
    meta: Mapping[str, Any]


@attrs.frozen
class Run:
    """One run of a chat's agent, on this worker or another.

    Attributes:
        id: Unique among all runs. It is hexadecimal.
        reply_id: The id, in :meth:`Chat.history`, of the reply that it writes. Answering what awaits keeps it.
        meta: What its starter passed as ``meta``.
        live: Whether it was going on when it was looked up.
        repeated: True if :meth:`Chat.start` started nothing, since this run had already taken the message. If
            its log has expired, it has only an ``agent_start``, and an ``agent_end`` with its reason.
    """

    id: str
    reply_id: str
    meta: Mapping[str, Any] = attrs.field(eq=False)
    live: bool = attrs.field(eq=False)
    _followers: Followers = attrs.field(repr=False, eq=False)
    repeated: bool = attrs.field(default=False, eq=False)
    _ending: Ending | None = attrs.field(default=None, repr=False, eq=False)  # only if its record has expired

    def follow(self, after: int = 0) -> Follower:
        """Use as ``async with run.follow() as events``. Leaving the block doesn't stop the run.

        Args:
            after: Skip the events up to this :attr:`RunEvent.number`.
        """
        return Follower(self._followers, self.id, after, self._ending)
