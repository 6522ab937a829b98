"""The idle timeout of one attempt."""

import math

from ..core import Loop

_LONGEST_GRACE = 30.0


class Watchdog:
    """Cancels ``scope`` when it hasn't been fed for ``seconds``. It starts paused.

    ``with watchdog:`` pauses it for a wait that is not the source's fault, such as for a slow reader.

    Moving a deadline costs more than a read from a socket, so the deadline moves in steps, and fires a little late.
    """

    def __init__(self, seconds: float | None) -> None:
        loop = Loop.current()
        self.seconds = math.inf if seconds is None else seconds
        self.scope = loop.backend.create_cancel_scope()
        self._step = min(self.seconds / 16, 1.0)
        self._now = loop.time
        self._pauses = 1
        self._good_until = math.inf  # Feeding changes nothing before this time.
        self._sending_since = math.inf

    def feed(self) -> None:
        now = self._now()
        if now > self._good_until:
            self._good_until = now + self._step
            self.scope.deadline = self._good_until + self.seconds

    def feed_for_upload(self) -> None:
        """Feed, because more of a request has left.

        Its last megabytes may still wait in buffers on the way, where we can't see them move. So until the next
        `feed`, the silence may be longer by as much time as the upload has taken.
        """
        now = self._now()
        self._sending_since = min(self._sending_since, now)
        grace = min(now - self._sending_since, _LONGEST_GRACE)
        if grace > self._step:
            self._good_until = -math.inf
            self.scope.deadline = now + self.seconds + grace
        else:
            self.feed()

    def pause(self) -> None:
        self._pauses += 1
        self._sending_since = self._good_until = self.scope.deadline = math.inf

    def resume(self) -> None:
        self._pauses -= 1
        if not self._pauses:
            self._good_until = -math.inf
            self.feed()

    def __enter__(self) -> None:
        self.pause()

    def __exit__(self, *exc_info: object) -> None:
        self.resume()
