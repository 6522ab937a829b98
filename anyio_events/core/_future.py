"""A value that is set once and awaited by many."""

import anyio
from anyio.lowlevel import checkpoint


class ResultFuture[T]:
    """A result that is set once. It can be made outside an event loop.

    Cancelling a waiter affects that waiter alone: the future stays pending, and can be awaited again.
    """

    __slots__ = ("_done", "_error", "_ready", "_value")

    _value: T

    def __init__(self) -> None:
        self._done = False
        self._error: BaseException | None = None
        self._ready: anyio.Event | None = None

    def done(self) -> bool:
        """Whether the result or the exception has been set."""
        return self._done

    def set_result(self, value: T) -> bool:
        """Set the result. Returns False, and changes nothing, if the future is done already."""
        if self._done:
            return False
        self._value = value
        return self._settle()

    def set_exception(self, error: BaseException) -> bool:
        """Make waiters raise ``error``. Returns False, and changes nothing, if the future is done already."""
        if self._done:
            return False
        self._error = error
        return self._settle()

    def result_nowait(self) -> T:
        """Return the result, or raise the exception. Raises ``anyio.WouldBlock`` while pending."""
        if not self._done:
            raise anyio.WouldBlock
        if self._error is not None:
            raise self._error
        return self._value

    async def result(self) -> T:
        """Wait for the result. Always a checkpoint: in a cancelled scope, use :meth:`result_nowait`."""
        if self._done:
            await checkpoint()
        else:
            self._ready = self._ready or anyio.Event()
            await self._ready.wait()
        return self.result_nowait()

    def _settle(self) -> bool:
        self._done = True
        if self._ready is not None:
            self._ready.set()
        return True
