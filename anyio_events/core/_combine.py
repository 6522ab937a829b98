"""One stream into several, and several into one, with bounded buffers and the same endings."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from types import TracebackType
from typing import Any, Protocol, cast

import anyio

from ._caller import Caller
from ._interrupts import uninterruptible
from ._loop import Loop
from ._stream import DEFAULT_MAX_BUFFER, EventStream
from ._task import OwnedTask


class _Source[TBranch: EventStream[Any, Any]](Protocol):
    """An ``EventStream``. Written this way, type checkers see that the branches of a reply are replies."""

    def new_branch(self) -> TBranch: ...


def tee[TBranch: EventStream[Any, Any]](
    source: _Source[TBranch], n: int = 2
) -> AbstractAsyncContextManager[tuple[TBranch, ...]]:
    """Give every event of ``source`` to ``n`` streams: ``async with tee(stream(...)) as (first, second):``.

    The slowest branch sets the pace once its buffer is full, so read the branches in separate tasks. A branch leaves by
    its ``abort()``, or by an ``async with`` block of its own. It then ends as aborted, with all that had reached it,
    and the others go on. When the last one leaves, or the block of ``tee`` is left, the source is aborted.
    """
    if n < 1:
        raise ValueError(f"n must be at least 1, not {n!r}")
    return _Tee(cast(EventStream[Any, Any], source), tuple(source.new_branch() for _ in range(n)))


def merge[TEvent, TResult](
    *sources: EventStream[TEvent, TResult], max_buffer: float = DEFAULT_MAX_BUFFER
) -> EventStream[tuple[int, TEvent], list[TResult]]:
    """Run ``sources`` at once, and give their events as they come, each with the index of its source::

        async with merge(stream(first, prompt), stream(second, prompt)) as events:
            async for index, event in events:
                ...

    Each source ends in its own terminal event, and the result is the list of their results. Aborting one source stops
    only that one. Aborting the merged stream, or leaving its block, stops them all.
    """
    if len(set(map(id, sources))) < len(sources):
        raise ValueError("a stream can be merged only once; use tee() to read it twice")
    merged = EventStream[tuple[int, TEvent], list[TResult]](lambda _: False, lambda _: [], max_buffer=max_buffer)
    return merged.running(partial(_merge, sources))


@uninterruptible
async def _merge(sources: tuple[EventStream[Any, Any], ...], merged: EventStream[Any, Any]) -> None:
    turn = anyio.Lock()

    def push(index: int, event: object) -> None:
        merged.push((index, event))

    async def forward(index: int) -> None:
        async for event in sources[index]:
            push(index, event)
            if merged.full:
                async with turn:  # One waits at a time, or each read would wake them all.
                    await merged.wait_for_reader()
        try:
            sources[index].result_nowait()
        except Exception:  # It has no result, so neither has the merge. Its own block raises the cause.
            group.cancel_scope.cancel()

    try:
        async with AsyncExitStack() as blocks:
            for index, source in enumerate(sources):
                await blocks.enter_async_context(reading(source, partial(push, index)))
            # All are stopped before any is waited for.
            for source in sources:
                blocks.callback(source.abort)
            async with anyio.create_task_group() as group:
                for index in range(len(sources)):
                    group.start_soon(forward, index)
    finally:
        _end_with(merged, lambda: [source.result_nowait() for source in sources])


class _Tee[TBranch: EventStream[Any, Any]]:
    """One task reads the source and pushes to all branches. Each branch's own producer only waits for it to leave."""

    def __init__(self, source: EventStream[Any, Any], branches: tuple[TBranch, ...]) -> None:
        self._source = source
        self._branches = branches
        self._staying = len(branches)
        self._pump: OwnedTask | None = None

    @uninterruptible
    async def __aenter__(self) -> tuple[TBranch, ...]:
        if self._pump is not None:
            raise RuntimeError("a tee can be entered only once; make a new one")
        caller, over = Caller(Loop.current()), anyio.Event()
        self._pump = pump = OwnedTask(partial(self._forward, caller), on_done=over.set)
        pump.start()
        for branch in self._branches:
            branch._start(partial(self._stay, pump, over), None, caller)
        return self._branches

    @uninterruptible
    async def __aexit__(
        self, exc_type: type[BaseException] | None, exc: BaseException | None, tb: TracebackType | None
    ) -> None:
        assert self._pump is not None
        # The source is stopped first, so that the branches end in its own terminal event.
        self._pump.cancel()
        async with AsyncExitStack() as closing:
            for branch in self._branches:
                closing.push_async_callback(branch.aclose)
            await self._pump.join_and_report(exc)

    async def _forward(self, caller: Caller) -> None:
        caller.adopt_current_task()
        try:
            async with reading(self._source, self._push):
                async for event in self._source:
                    self._push(event)
                    for branch in self._branches:
                        if branch.full:
                            await branch.wait_for_reader()
        finally:
            for branch in self._branches:
                _end_with(branch, self._source.result_nowait)

    def _push(self, event: object) -> None:
        for branch in self._branches:
            branch.push(event)

    @uninterruptible
    async def _stay(self, pump: OwnedTask, over: anyio.Event, _: object) -> None:
        try:
            await over.wait()
        finally:
            self._staying -= 1
            if not self._staying:
                pump.cancel()
                await pump.join()


@asynccontextmanager
async def reading[TEvent](source: EventStream[TEvent, Any], push: Callable[[TEvent], object]) -> AsyncIterator[None]:
    """Enter ``source``, unless the caller has. On leaving, stop it, and ``push`` what is left, up to its ending."""
    try:
        if source._entered:
            try:
                yield
            finally:
                await source.aclose()
        else:
            async with source:
                yield
    finally:
        for _ in range(source.unread):
            push(source.receive_nowait())


def _end_with[TResult](events: EventStream[Any, TResult], get_result: Callable[[], TResult]) -> None:
    try:
        events.end(get_result())
    except Exception as error:
        events._future.set_exception(error)
        events.end()
