"""Call a function whenever a socket is readable, as cheaply as each event loop allows.

With many slow streams, waking tasks is most of what a client costs. So the task that watches a socket sleeps on while
its bytes are handled, and only the reader of the events is woken.

This is the only module of the transport that knows trio from asyncio.
"""

import select
import socket
import sys
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
from anyio.lowlevel import EventLoopToken, RunVar, current_token

if TYPE_CHECKING:
    import asyncio  # A program on trio would wait for it at start-up.

#: Reads the socket, and returns whether to go on. It keeps its context variables, but may run in any task, or in none.
type Handler = Callable[[], bool]
type _WaitReadable = Callable[[int], Awaitable[None]]


class Watcher:
    """Watches one socket, on one event loop. Works on any back end."""

    def __init__(self, sock: socket.socket, wait_readable: _WaitReadable) -> None:
        self._fd = sock.fileno()
        self._wait_readable = wait_readable
        self._waiting = False

    async def watch(self, handler: Handler) -> None:
        """Return when ``handler`` has had enough, or after `detach`. Raises what it raises. A checkpoint."""
        while await self._wait() and handler():
            pass

    def detach(self) -> None:
        """Make the event loop forget the socket. From here to the next `watch`, any thread may close it."""
        if self._waiting:
            self._waiting = False
            anyio.notify_closing(self._fd)

    async def _wait(self) -> bool:
        """Whether the socket became readable, and wasn't detached."""
        self._waiting = True
        try:
            await self._wait_readable(self._fd)
            return self._waiting
        except Exception:  # Each back end has its own for a socket that is closed meanwhile.
            if self._waiting:
                raise
            return False
        finally:
            self._waiting = False


class _AsyncioWatcher(Watcher):
    """Runs the handler as the loop's callback. The socket stays registered from one watch to the next."""

    def __init__(self, sock: socket.socket, loop: asyncio.AbstractEventLoop, token: EventLoopToken) -> None:
        super().__init__(sock, anyio.wait_readable)
        self._loop = loop
        self._checkpoint_if_cancelled = token.backend_class.checkpoint_if_cancelled
        self._registered = False
        self._watch: tuple[Handler, asyncio.Future[BaseException | None]] | None = None

    async def watch(self, handler: Handler) -> None:
        # anyio cancels a task only while its future is pending, which a fast sender never lets it see.
        await self._checkpoint_if_cancelled()
        if not self._registered:
            self._loop.add_reader(self._fd, self._on_readable)
            self._registered = True
        over = self._loop.create_future()
        self._watch = handler, over
        try:
            if error := await over:
                raise error
        finally:
            self._watch = None

    def _on_readable(self) -> None:
        if self._watch is None or self._watch[1].done():
            self._unregister()  # The task is behind: let the kernel slow the sender.
            return
        try:
            if not self._watch[0]():
                self._end(None)
        except BaseException as error:
            self._end(error)

    def _end(self, error: BaseException | None) -> None:
        if self._watch is not None and not self._watch[1].done() and not self._loop.is_closed():
            self._watch[1].set_result(error)

    def _unregister(self) -> None:
        if self._registered:
            self._registered = False
            self._loop.remove_reader(self._fd)

    def detach(self) -> None:
        self._unregister()
        self._end(None)


class _SharedEpoll:
    """One epoll for all the sockets that an event loop is watching. It exists only while there are some.

    Each socket's task calls `poll`. The first to get the lock waits for the epoll, and runs the handlers of all the
    sockets. The others sleep on the lock. When the polling task's own watch ends, the next takes over.
    """

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._callbacks: dict[int, Callable[[], None]] = {}
        self._polling = anyio.Lock()
        self._tasks = 0

    @staticmethod
    def current() -> _SharedEpoll:
        _shared_epoll.set(shared := _shared_epoll.get() or _SharedEpoll())
        return shared

    def __enter__(self) -> None:
        self._tasks += 1

    def __exit__(self, *exc_info: object) -> None:
        self._tasks -= 1
        if not self._tasks:
            _shared_epoll.set(None)
            self._epoll.close()

    def add(self, fd: int, callback: Callable[[], None]) -> None:
        self._epoll.register(fd, select.EPOLLIN)
        self._callbacks[fd] = partial(copy_context().run, callback)

    def discard(self, fd: int) -> None:
        del self._callbacks[fd]
        self._epoll.unregister(fd)

    async def poll(self, wait_readable: _WaitReadable) -> None:
        """Wait for a turn to run the handlers, and keep it until cancelled."""
        async with self._polling:
            while True:
                await wait_readable(self._epoll.fileno())
                for fd, _ in self._epoll.poll(0):
                    self._callbacks[fd]()


_shared_epoll: RunVar[_SharedEpoll | None] = RunVar("_shared_epoll", None)


class _EpollWatcher(Watcher):
    """For trio on Linux. trio has no callbacks, and would step a task and arm its socket again at every read."""

    _watch: tuple[_SharedEpoll, anyio.CancelScope] | None = None

    async def watch(self, handler: Handler) -> None:
        if not (await self._wait() and handler()):  # For a single read, the epoll costs more than it saves.
            return
        try:
            shared = _SharedEpoll.current()
        except OSError:  # There is no file descriptor left for it.
            await super().watch(handler)
            return
        errors: list[BaseException] = []

        def on_readable() -> None:
            try:
                if not handler():
                    self._end()
            except BaseException as error:
                errors.append(error)
                self._end()

        with shared, anyio.CancelScope() as scope:
            shared.add(self._fd, on_readable)
            self._watch = shared, scope
            try:
                await shared.poll(self._wait_readable)
            finally:
                self._end()
        if errors:
            raise errors.pop()

    def _end(self) -> None:
        if self._watch is not None:
            (shared, scope), self._watch = self._watch, None
            shared.discard(self._fd)
            scope.cancel()

    def detach(self) -> None:
        self._end()
        super().detach()


def make_watcher(sock: socket.socket) -> Watcher:
    token = current_token()
    loop: Any = token.native_token
    if _is_trio(loop):
        kind = _EpollWatcher if hasattr(select, "epoll") else Watcher
        return kind(sock, sys.modules["trio"].lowlevel.wait_readable)
    if isinstance(loop, getattr(sys.modules["asyncio"], "ProactorEventLoop", ())):  # Windows; has no add_reader()
        return Watcher(sock, anyio.wait_readable)
    return _AsyncioWatcher(sock, loop, token)


def current_loop() -> object:
    """Something that is the same object for as long as the running event loop lasts."""
    return current_token().native_token


def has_ended(loop: Any) -> bool:
    """Whether an event loop, as `current_loop` gave it, is over for good. Any thread may ask."""
    if not _is_trio(loop):
        return bool(loop.is_closed())
    try:
        loop.run_sync_soon(_nothing, idempotent=True)  # trio has no other way to ask
    except RuntimeError:
        return True
    return False


def _is_trio(loop: object) -> bool:
    return hasattr(loop, "run_sync_soon")


def _nothing() -> None:
    pass
