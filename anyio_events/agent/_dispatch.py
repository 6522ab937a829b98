"""Delivers an agent's events: one queue, and one loop.

Rules:

- Every event joins the one queue, and leaves it once each listener has had it. Then it goes to the stream of the run
  that it was posted in, if there is one.
- Only one task at a time is in the loop, so listeners get events in order and never overlap.
- During a run, only the run's own tasks enter the loop. Nothing can cancel them, so no listener is cut off before its
  grace has passed. While the agent is idle, the task that posted an event delivers it.
- The loop's place is kept here and not in the task. So an idle task can hand over to a run that has just started,
  between one listener and the next.
"""

import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any

import anyio
import attrs

from ..core import call_hook, current_clock, uninterruptible
from ._events import MessageUpdateEvent, ToolExecutionUpdateEvent
from ._stop import Stop, logger

_UPDATES = (MessageUpdateEvent, ToolExecutionUpdateEvent)

# The calls of async listeners that the current task is inside of. There are several if agents nest.
_listener_calls: ContextVar[tuple[object, ...]] = ContextVar("anyio_events listener calls", default=())


@attrs.define(eq=False)
class _Listener:
    function: Callable[[Any], object]
    only: type | None
    subscribed: bool = True


@attrs.define(eq=False)
class Delivery:
    """The terms on which one run, or one idle task, delivers events.

    Attributes:
        stop: A listener that raises fails it. After it, listeners have only their grace.
        push: Takes each event after the listeners.
        on_post: Called, from any thread, when an event is posted.
    """

    stop: Stop
    push: Callable[[Any], object] | None = None
    on_post: Callable[[], None] | None = None
    failed: set[_Listener] = attrs.field(factory=set)
    grace_used: dict[tuple[_Listener, bool], float] = attrs.field(factory=dict)


class Dispatcher:
    """An agent's listeners, and the events that they have yet to get.

    Attributes:
        queue: Each event, with the delivery of the run that it was posted in.
        wants_updates: Whether any listener takes ``message_update``. If none does, a delta needn't be queued.
    """

    def __init__(self, grace: float) -> None:
        if not grace >= 0:
            raise ValueError("grace must be a number of seconds")
        self.grace = grace
        self.queue: deque[tuple[object, Delivery | None]] = deque()
        self.wants_updates = False
        self._listeners: tuple[_Listener, ...] = ()
        self._run: Delivery | None = None
        self._in_loop: Delivery | None = None
        self._yet_to_hear: Iterator[_Listener] | None = None  # of the event at the head of the queue
        self._listener_call: object = None
        self._loop_left: anyio.Event | None = None

    def subscribe(self, function: Callable[[Any], object], only: type | None) -> Callable[[], None]:
        if not callable(function):
            raise TypeError(f"a listener must be a function, not {type(function).__name__}")
        listener = _Listener(function, only)

        def unsubscribe() -> None:
            listener.subscribed = False
            self._set_listeners(*self._listeners)

        self._set_listeners(*self._listeners, listener)
        return unsubscribe

    def _set_listeners(self, *listeners: _Listener) -> None:
        self._listeners = tuple([each for each in listeners if each.subscribed])
        self.wants_updates = any(each.only in (None, MessageUpdateEvent) for each in self._listeners)

    def start_run(self, run: Delivery) -> None:
        self._run = run
        if self._is_in_listener():  # It started the run, and may wait for it, so the run can't wait for the listener.
            self._in_loop = None
        elif self._in_loop is not None:
            run.stop.callbacks.append(self._in_loop.stop.request)

    def end_run(self) -> None:
        self._run = None
        self._wake_waiters()

    def post(self, event: object) -> None:
        """Queue ``event``, from any task or thread."""
        run = self._run
        self.queue.append((event, run))
        if run is not None and run.on_post is not None:
            run.on_post()

    async def flush(self, run: Delivery) -> None:
        """For a run's own tasks: deliver all that is queued."""
        while self._in_loop is not None and self._run is run:
            with run.stop.catch_errors():
                await self._wait_for_loop()
        if self._run is run:
            await self._deliver(run)

    @uninterruptible
    async def wait_until_delivered(self) -> None:
        """For any task: wait until the queue is empty. A listener doesn't, since it would be waiting for itself."""
        while self.queue and not self._is_in_listener():
            if self._run is not None or self._in_loop is not None:
                await self._wait_for_loop()
            else:
                await self._deliver(Delivery(Stop(current_clock())))

    async def _deliver(self, delivery: Delivery) -> None:
        queue, idle = self.queue, delivery is not self._run
        raised = None
        self._in_loop = delivery
        try:
            while queue and raised is None:
                event, posted_in = queue[0]
                if self._yet_to_hear is None:
                    self._yet_to_hear = iter(self._listeners)
                for listener in self._yet_to_hear:
                    if listener.only in (None, type(event)) and listener.subscribed and listener not in delivery.failed:
                        try:
                            [result] = await call_hook(_call_without_waiting, listener.function, event)
                            if result is not None and inspect.isawaitable(result):
                                await self._wait_for_listener(delivery, listener, event, result)
                        except BaseException as error:
                            # What the event announces has happened, so the other listeners hear of it all the same.
                            delivery.failed.add(listener)
                            delivery.stop.fail(error)
                            raised = (delivery.stop.error or error) if idle else None
                        if idle and (self._run is not None or self._in_loop is not delivery):
                            return
                self._yet_to_hear = None
                queue.popleft()
                if posted_in is not None and posted_in.push is not None:
                    posted_in.push(event)
        finally:
            if self._in_loop is delivery:
                self._in_loop = None
                self._wake_waiters()
            if raised is not None:
                raise raised

    async def _wait_for_listener(
        self, delivery: Delivery, listener: _Listener, event: object, result: Awaitable[object]
    ) -> None:
        # Updates have a small grace of their own, so that a backlog of them leaves all of it to the closing events.
        stop, is_update = delivery.stop, isinstance(event, _UPDATES)
        used = delivery.grace_used.get((listener, is_update), 0.0)
        grace = self.grace / (10 if is_update else 1) - used
        began = None if stop.time is None else stop.clock()
        self._listener_call = call = object()
        outer = _listener_calls.set((*_listener_calls.get(), call))
        try:
            with stop.scope(grace, shield=began is not None) as scope:
                await call_hook(lambda: result)
        finally:
            _listener_calls.reset(outer)
            if self._listener_call is call:
                self._listener_call = None
        if stop.time is not None:
            delivery.grace_used[listener, is_update] = used + stop.clock() - (began or stop.time)
            if scope.cancelled_caught and grace > 0 and not is_update:
                logger.warning("a listener was cancelled, since its grace after the agent's stop ran out")

    def _is_in_listener(self) -> bool:
        return self._listener_call in _listener_calls.get()

    async def _wait_for_loop(self) -> None:
        self._loop_left = self._loop_left or anyio.Event()
        await self._loop_left.wait()

    def _wake_waiters(self) -> None:
        if self._loop_left is not None:
            self._loop_left.set()
            self._loop_left = None


def _call_without_waiting(listener: Callable[[Any], object], event: object) -> list[object]:
    """The list keeps ``call_hook`` from awaiting the result, so that only an async listener pays for a scope."""
    return [listener(event)]
