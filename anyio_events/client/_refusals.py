"""Remembers the optional fields that a server has refused, so that not every request is sent twice."""

from collections.abc import Hashable
from time import monotonic

# What was refused may be allowed later, as when an organisation has been verified.
_SECONDS = 15 * 60
_MOST = 1000


class Refusals:
    """A set whose members expire. Threads can share it."""

    def __init__(self) -> None:
        self._until: dict[Hashable, float] = {}

    def add(self, refusal: Hashable) -> None:
        if len(self._until) >= _MOST:
            self._until = {}  # Forgetting costs only one refused request for each.
        self._until[refusal] = monotonic() + _SECONDS

    def __contains__(self, refusal: Hashable) -> bool:
        return monotonic() < self._until.get(refusal, 0)

    def __bool__(self) -> bool:
        return bool(self._until)
