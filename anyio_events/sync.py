"""Replies and agent runs for code that isn't async: scripts, Django, Celery and Jupyter.

Nothing is implemented a second time here. Each call hands the async library's work to one event loop, which runs in a
background thread, and waits for it.

Rules:

- A process has one such loop and one ``Client``, made at the first call, so connections are reused by all threads. A
  forked child makes its own.
- The thread is a daemon, and never keeps the process alive.
- Whatever interrupts a wait, such as Ctrl-C, cancels the work and waits until it is gone, and only then goes on.
- A block can be left where the loop can't answer: in a forked child, or by a generator that is collected as the
  interpreter exits, or on the loop's own thread. Leaving then waits for nothing.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import partial
from queue import SimpleQueue
from types import TracebackType
from typing import Any, Self, TypedDict, Unpack

import anyio
from anyio import from_thread
from anyio.lowlevel import EventLoopToken, current_token

from .agent import Agent, AgentEvent, AgentMessage, Prompt
from .client import Client, ContextLike, SimpleSettings, WireSettings
from .core import DEFAULT_MAX_BUFFER, EventStream, Loop, OwnedTask
from .llm import (
    AssistantMessage,
    AssistantMessageEvent,
    AssistantMessageEventStream,
    Model,
    TextDeltaEvent,
    Tool,
    WebSearch,
)

__all__ = [
    "ReplyStream",
    "Stream",
    "call",
    "complete",
    "complete_simple",
    "enter",
    "prompt",
    "stream",
    "stream_prompt",
    "stream_simple",
]


_EXITING = "anyio_events.sync can't be used while the interpreter exits"


class _ContextArguments(TypedDict, total=False):
    system_prompt: str | None
    tools: Iterable[Tool | WebSearch] | None


class _WireArguments(WireSettings, _ContextArguments, total=False):
    pass


class _SimpleArguments(SimpleSettings, _ContextArguments, total=False):
    pass


class _Background:
    """The event loop of this process, and its client."""

    _current: _Background | None = None
    _lock = threading.Lock()
    # A forked child shares its parent's sockets, and must not close or unregister them by collecting these.
    _inherited: list[_Background | None] = []  # noqa: RUF012

    def __init__(self) -> None:
        self.client = Client()
        started: Future[tuple[EventLoopToken, Loop]] = Future()

        async def serve() -> None:
            started.set_result((current_token(), Loop.current()))
            await anyio.sleep_forever()

        threading.Thread(target=anyio.run, args=(serve,), name="anyio_events.sync", daemon=True).start()
        self._token, self._loop = started.result()

    @classmethod
    def get(cls) -> _Background:
        if sys.is_finalizing():
            raise RuntimeError(_EXITING)
        with cls._lock:
            background = cls._current = cls._current or cls()
        if reason := background.why_it_cannot_answer():
            raise RuntimeError(reason)
        return background

    @classmethod
    def forget(cls) -> None:
        cls._inherited.append(cls._current)
        cls._current, cls._lock = None, threading.Lock()

    def run(self, function: Callable[[], object]) -> None:
        """Call a quick function on the loop, with the caller's context variables."""
        from_thread.run_sync(function, token=self._token)

    def run_soon(self, function: Callable[[], None]) -> None:
        """Have the loop call ``function``, without waiting for that."""
        if self is self._current:
            self._loop.call_from_thread(function)

    def why_it_cannot_answer(self) -> str | None:
        """Why the current thread would wait for this loop for ever, if it would."""
        if sys.is_finalizing():
            return _EXITING
        if self is not self._current:
            return "this stream belongs to the process that forked this one; make a new one"
        if threading.get_ident() == self._loop.thread:
            return "hooks, listeners and async tools can't use anyio_events.sync; await the async API"
        return None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Background.forget)


class _Job:
    """An async function that runs on the background loop during a ``with`` block, as an ``OwnedTask`` does."""

    def __init__(self, function: Callable[[], Awaitable[object]]) -> None:
        self.over = False
        self._function = function
        self._task: OwnedTask | None = None
        # Unlike threading.Event, these two are written in C, so Ctrl-C can't leave them half changed.
        self._news: SimpleQueue[None] = SimpleQueue()
        self._running = threading.Lock()
        self._running.acquire()

    def __enter__(self) -> Self:
        self.background = _Background.get()
        try:
            self.background.run(self._start)
        except BaseException as interrupt:
            self.__exit__(None, interrupt, None)
            raise
        return self

    def __exit__(self, exc_type: object, exc: BaseException | None, tb: object) -> None:
        if not self.over:
            self.background.run_soon(self._cancel)
            self.join_if_possible()
        if self._task is not None:
            self._task.report(exc)

    def join(self) -> None:
        """Wait until the job is over. Any number of threads may do so."""
        if not self.over:
            self._check_loop()
            with self._running:
                pass

    def join_if_possible(self) -> None:
        """:meth:`join`, for leaving a block, which must work even where the loop can't answer."""
        if not self.background.why_it_cannot_answer():
            self.join()

    def wait_until(self, condition: Callable[[], object]) -> None:
        """Wait until ``condition()`` holds, or the job is over. It is tested again after each :meth:`notify`."""
        while not (condition() or self.over):
            self._check_loop()
            self._news.get()
        if self.over:
            self.notify()  # Another thread may be waiting too.

    def _check_loop(self) -> None:
        if reason := self.background.why_it_cannot_answer():
            raise RuntimeError(reason)

    def notify(self) -> None:
        if self._news.empty():
            self._news.put(None)

    def _start(self) -> None:
        self._task = OwnedTask(self._function, on_done=self._finish)
        self._task.start()

    def _cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()
        elif not self.over:  # Ctrl-C came before the job was handed over.
            self._finish()

    def _finish(self) -> None:
        self.over = True
        self._running.release()
        self.notify()


class Stream[TEvent, TResult]:
    """Any :class:`~anyio_events.EventStream`, for a ``with`` block and a ``for`` loop.

    Leaving the block, in any way, aborts the stream and waits until nothing is left running. The result, and the events
    that weren't read, can still be had afterwards.

    Args:
        events: A stream that hasn't been entered.
    """

    def __init__(self, events: EventStream[TEvent, TResult]) -> None:
        self._events = events
        self._job: _Job | None = None
        self._unread: deque[TEvent] = deque()
        self._wants_result = False
        self._caught_up: anyio.Event | None = None  # while the loop waits for the reader

    def __enter__(self) -> Self:
        if self._job is not None:
            raise RuntimeError("a stream can be entered only once; make a new one")
        self._job = _Job(self._forward)
        self._job.__enter__()
        return self

    def __exit__(
        self, exc_type: type[BaseException] | None, exc: BaseException | None, tb: TracebackType | None
    ) -> None:
        self._entered().__exit__(exc_type, exc, tb)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> TEvent:
        unread = self._unread
        if not unread:
            self._let_the_loop_go_on().wait_until(lambda: unread)
            if not unread:
                raise StopIteration
        return unread.popleft()

    def result(self) -> TResult:
        """Wait for the result. It takes no events from the reader."""
        self._wants_result = True
        try:
            self._let_the_loop_go_on().join()
        finally:
            self._wants_result = False
        if not self._events.ended:  # It couldn't be entered, as when its agent is busy.
            self._entered().__exit__(None, None, None)
        return self._events.result_nowait()

    def abort(self) -> None:
        """Stop the stream. It is safe from any thread, and the terminal event is still read."""
        self._events.abort()

    def _entered(self) -> _Job:
        if self._job is None:
            raise RuntimeError("this stream starts when its block is entered: use 'with ... as events:' around this")
        return self._job

    def _let_the_loop_go_on(self) -> _Job:
        """Wake the job, if it is waiting for the reader, and return it."""
        job = self._entered()
        if (caught_up := self._caught_up) is not None:
            job.background.run_soon(caught_up.set)
        return job

    async def _forward(self) -> None:
        """Pass events to the other thread in batches, since waking a thread costs as much as dozens of them."""
        events, unread, job = self._events, self._unread, self._entered()

        def pass_on_the_rest() -> None:
            unread.extend([events.receive_nowait() for _ in range(events.unread)])
            job.notify()

        try:
            async with events:
                async for event in events:
                    unread.append(event)
                    pass_on_the_rest()
                    if len(unread) >= DEFAULT_MAX_BUFFER:
                        await self._wait_for_reader()
        finally:
            pass_on_the_rest()

    async def _wait_for_reader(self) -> None:
        # The reader empties the queue and then looks for this event; we make the event and then look at the queue.
        self._caught_up = anyio.Event()
        if self._unread and not self._wants_result:
            await self._caught_up.wait()
        self._caught_up = None


class ReplyStream(Stream[AssistantMessageEvent, AssistantMessage]):
    """The :class:`Stream` of one reply."""

    _events: AssistantMessageEventStream

    def text_deltas(self) -> Iterator[str]:
        """Iterate over the reply's text alone. If the reply failed, ``ReplyError`` is raised after its text."""
        for event in self:
            if type(event) is TextDeltaEvent:
                yield event.delta
        # The async iterator has no text left to give, but it knows which endings raise.
        call(partial(anext, self._events.text_deltas(), None))


def stream(model: Model | str, context: ContextLike, **settings: Unpack[_WireArguments]) -> ReplyStream:
    """Stream a reply, with the arguments of :func:`anyio_events.stream`.

    Example::

        with sync.stream("anthropic/claude-sonnet-4-6", "Why is the sky blue?") as events:
            for text in events.text_deltas():
                print(text, end="")
    """
    return ReplyStream(_Background.get().client.stream(model, context, **settings))


def stream_simple(model: Model | str, context: ContextLike, **settings: Unpack[_SimpleArguments]) -> ReplyStream:
    """Stream a reply, with the arguments of :func:`anyio_events.stream_simple`."""
    return ReplyStream(_Background.get().client.stream_simple(model, context, **settings))


def complete(model: Model | str, context: ContextLike, **settings: Unpack[_WireArguments]) -> AssistantMessage:
    """Return a whole reply, with the arguments of :func:`anyio_events.complete`."""
    return call(partial(_Background.get().client.complete, model, context, **settings))


def complete_simple(model: Model | str, context: ContextLike, **settings: Unpack[_SimpleArguments]) -> AssistantMessage:
    """Return a whole reply, with the arguments of :func:`anyio_events.complete_simple`."""
    return call(partial(_Background.get().client.complete_simple, model, context, **settings))


def prompt(agent: Agent, prompt: Prompt | None = None) -> list[AgentMessage]:
    """Run an agent or a harness, and return the new messages. After Ctrl-C, its history has all that arrived."""
    with _lending_client(agent):
        return call(agent.prompt, prompt)


@contextmanager
def stream_prompt(agent: Agent, prompt: Prompt | None = None) -> Iterator[Stream[AgentEvent, list[AgentMessage]]]:
    """Run an agent or a harness, and read its events: ``with sync.stream_prompt(agent, "Hi") as events``."""
    with _lending_client(agent), Stream(agent.stream(prompt)) as events:
        yield events


@contextmanager
def _lending_client(agent: Agent) -> Iterator[None]:
    """Without a client, an agent would open new connections for each run."""
    if agent.client is not None:
        yield
        return
    agent.client = _Background.get().client
    try:
        yield
    finally:
        agent.client = None


def call[*TArguments, T](function: Callable[[*TArguments], Awaitable[T]], *arguments: *TArguments) -> T:
    """Return ``await function(*arguments)``, for the rest of the library: ``sync.call(harness.compact)``."""
    results: list[T] = []

    async def run() -> None:
        results.append(await function(*arguments))

    with _Job(run) as job:
        job.join()
    return results[0]


@contextmanager
def enter[T](manager: AbstractAsyncContextManager[T, Any]) -> Iterator[T]:
    """``async with manager``, as a ``with`` block: ``with sync.enter(Session.open(path)) as session``."""
    entered: list[tuple[T, anyio.Event]] = []
    raised: list[BaseException] = []

    async def hold() -> None:
        async with manager as value:
            entered.append((value, leave := anyio.Event()))
            job.notify()
            await leave.wait()
            if raised:
                raise raised.pop()

    job = _Job(hold)
    with job:
        job.wait_until(lambda: entered)
        if entered:
            [(value, leave)] = entered
            try:
                yield value
            except BaseException as error:
                raised.append(error)
                raise
            finally:
                job.background.run_soon(leave.set)
                job.join_if_possible()
