"""Stopping work that must still close what it opened.

The code that drives a run is never cancelled, so it closes what it opened by plain control flow. Instead, each thing
that it waits for (a reply, a tool, a hook, a listener, the reader) is in a scope of its own, listed here. A stop
cancels those scopes, at once or after their grace, and the driver goes on to its end without starting anything new.
"""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import anyio
import attrs

logger = logging.getLogger("anyio_events")


class Stop:
    """Whether some work has been told to stop, and the scopes that this cancels.

    Attributes:
        time: When the stop was requested, or None.
        error: The exception that caused it, which is raised once the work has closed.
        callbacks: Called at the stop.
    """

    def __init__(self, clock: Callable[[], float], outer: anyio.CancelScope | None = None) -> None:
        self.clock = clock
        self.time: float | None = None
        self.error: BaseException | None = None
        self.callbacks: list[Callable[[], None]] = []
        self._outer = outer
        self._graces: dict[anyio.CancelScope, float] = {}

    @property
    def requested(self) -> bool:
        if self.time is None and self._outer is not None and self._outer.cancel_called:
            self.request()
        return self.time is not None

    def request(self) -> None:
        if self.time is None:
            self.time = self.clock()
            for scope, grace in self._graces.items():
                self._cancel_after(scope, grace)
            for callback in self.callbacks:
                callback()

    def fail(self, error: BaseException) -> None:
        """Stop because of ``error``. asyncio's own cancellation, which no shield keeps out, only stops."""
        if isinstance(error, GeneratorExit):
            raise error
        if not isinstance(error, anyio.get_cancelled_exc_class()):
            # Ctrl-C and SystemExit must get out, so they take the place of an ordinary error.
            replaces = self.error is None or (isinstance(self.error, Exception) and not isinstance(error, Exception))
            self.error, other = (error, self.error) if replaces else (self.error, error)
            if other is not None:
                logger.error("two failures stopped an agent, and this one is not raised", exc_info=other)
        self.request()

    def scope(self, grace: float = 0, *, shield: bool = False) -> _Scope:
        """A scope that is cancelled ``grace`` seconds after the stop."""
        return _Scope(self, grace, anyio.CancelScope(shield=shield))

    def guard(self, grace: float = 0) -> _Guard:
        """A :meth:`scope` that no exception escapes from. It goes to :meth:`fail`."""
        return _Guard(self, self.scope(grace))

    def guard_hooks(self, hooks: Sequence[object]) -> _Guard:
        """A :meth:`guard` for work that waits only for ``hooks``. With none, it saves the cost of a scope."""
        return self.guard() if hooks else self.catch_errors()

    def catch_errors(self) -> _Guard:
        """A :meth:`guard` for work that a stop doesn't cancel."""
        return _Guard(self, None)

    def _cancel_after(self, scope: anyio.CancelScope, grace: float) -> None:
        if grace <= 0:
            scope.cancel()
        else:
            scope.deadline = self.clock() + grace


# These are classes and not generators, since each turn enters a dozen of them.


@attrs.define
class _Scope:
    stop: Stop
    grace: float
    scope: anyio.CancelScope

    def __enter__(self) -> anyio.CancelScope:
        self.scope.__enter__()
        if self.stop.requested:
            self.stop._cancel_after(self.scope, self.grace)
        self.stop._graces[self.scope] = self.grace
        return self.scope

    def __exit__(self, *exc_info: Any) -> bool:
        del self.stop._graces[self.scope]
        return bool(self.scope.__exit__(*exc_info))


@attrs.define
class _Guard:
    stop: Stop
    scope: _Scope | None

    def __enter__(self) -> None:
        if self.scope is not None:
            self.scope.__enter__()

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        try:
            if self.scope is not None and self.scope.__exit__(kind, error, traceback):
                return True
        except BaseException as rest:  # The scope took its own cancellation out of a group.
            error = rest
        if error is not None:
            self.stop.fail(error)
        return True
