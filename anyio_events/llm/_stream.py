"""The event stream of one reply."""

from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol

import attrs

from ..core import DEFAULT_MAX_BUFFER, EventStream
from ._events import AssistantMessageEvent, DoneEvent, ErrorEvent, StartEvent, TextDeltaEvent, transcript_of
from ._failures import ReplyError
from ._messages import AssistantMessage
from ._models import Model
from ._snapshots import Transcript
from ._writer import MessageWriter

type _Emit = Callable[[AssistantMessageEvent], object]

_NO_MODEL = Model("", "", "")


class Source(Protocol):
    """What writes a reply. ``abort`` and ``fail`` push the terminal event, and return it."""

    @property
    def partial(self) -> AssistantMessage: ...
    def abort(self) -> DoneEvent | ErrorEvent: ...
    def fail(self, error: ReplyError, /) -> DoneEvent | ErrorEvent: ...


def _is_terminal(event: AssistantMessageEvent) -> bool:
    return type(event) is DoneEvent or type(event) is ErrorEvent


class AssistantMessageEventStream(EventStream[AssistantMessageEvent, AssistantMessage]):
    """The events of one reply, from ``start`` to ``done`` or ``error``. The result is the message, however it ended.

    For a model's reply, the result is set when :meth:`abort` returns on the event loop's thread. To fill a stream
    yourself, either write through :meth:`open_writer`, which keeps the protocol for you, or push ready-made events.
    Your producer can then still write while it is being cancelled, in a ``finally`` for instance.

    Example::

        async with stream("openai/gpt-5", "Hi") as events:
            async for event in events:
                print(event.type)
        message = await events.result()
    """

    def __init__(self, *, max_buffer: float = DEFAULT_MAX_BUFFER) -> None:
        super().__init__(
            _is_terminal,
            lambda event: event.partial,
            on_abort=self._abort_event,
            on_error=self._error_event,
            max_buffer=max_buffer,
        )
        self._writer: Source | None = None
        self._last_pushed: AssistantMessageEvent | None = None

    def open_writer(self, model: Model, *, read_output: Callable[[str], object] | None = None) -> MessageWriter:
        """Emit ``start``, and return the :class:`MessageWriter` of the rest, made with these arguments."""
        if self._writer is not None or self._last_pushed is not None:
            raise RuntimeError("this stream has started already")
        self._writer = writer = MessageWriter(
            model, super().push, wait_for_reader=self.wait_for_reader, read_output=read_output, search_events=True
        )
        return writer

    def written_by(self, source: Source) -> tuple[_Emit, _Emit]:
        """Let ``source`` write the reply. Returns what takes the other events, and what takes the terminal one."""
        self._writer = source
        self._resume_below = self._max_buffer / 4  # Pausing a socket is costly, so let the reader catch up first.
        return self._queue, super().push

    @property
    def partial(self) -> AssistantMessage:
        """The message so far, including what is in events that haven't been read."""
        if self._last_pushed is not None:
            return self._last_pushed.partial
        return self._writer.partial if self._writer else AssistantMessage(stop_reason=None)

    def new_branch(self) -> AssistantMessageEventStream:
        """An empty stream for :func:`tee`. If it is aborted, it ends with the message as far as it got."""
        return AssistantMessageEventStream(max_buffer=self._max_buffer)

    def text_deltas(self) -> AsyncIterator[str]:
        """Iterate over the reply's text alone. Pieces that have arrived together may be joined.

        Example::

            async with stream("anthropic/claude-sonnet-4-5", "Hi") as events:
                async for text in events.text_deltas():
                    print(text, end="")

        A cancelled read loses no text, and the loop just ends if you :meth:`abort` the reply.

        Raises:
            ReplyError: The reply failed or timed out. All of its text comes first.
        """
        return _TextDeltas(self)

    def push(self, event: AssistantMessageEvent) -> bool:
        """Queue a ready-made event. After the end it is ignored, and False is returned."""
        accepted = super().push(event)
        if accepted:
            self._last_pushed = event
        return accepted

    def _abort_event(self) -> AssistantMessageEvent:
        return self._ending(lambda writer: writer.abort())

    def _error_event(self, error: Exception) -> AssistantMessageEvent:
        return self._ending(lambda writer: writer.fail(ReplyError.from_exception(error)))

    def _ending(self, end: Callable[[Source], Any]) -> AssistantMessageEvent:
        if self._writer is not None:
            event: AssistantMessageEvent = end(self._writer)
            return event
        if self._last_pushed is None:
            self.push(StartEvent(partial=self.partial))
        bare: ErrorEvent = end(MessageWriter(_NO_MODEL))
        why = {name: getattr(bare.error, name) for name in ("stop_reason", "error_message", "failure")}
        message = self.partial
        usage = message.usage if message.usage.total_tokens else bare.error.usage
        return ErrorEvent(bare.reason, attrs.evolve(message, usage=usage, **why))


class _TextDeltas:
    """Not a generator, which trio would warn about if the loop over it were left early."""

    def __init__(self, events: AssistantMessageEventStream) -> None:
        self._events = events
        self._transcript: Transcript | None = None

    def __aiter__(self) -> _TextDeltas:
        return self

    async def __anext__(self) -> str:
        events = self._events
        while True:
            # While we wait, the writer makes one event of all the text that it writes, which is far cheaper.
            transcript = self._transcript
            if transcript is not None:
                transcript.joining = True
            try:
                event = await events.__anext__()
            except StopAsyncIteration:
                break
            finally:
                if transcript is not None:
                    transcript.joining = False
                    if transcript.release is not None:
                        transcript.release()
            if type(event) is TextDeltaEvent:
                # A branch of a tee has no writer of its own, and the other branches want every delta.
                if transcript is None and events._writer is not None:
                    self._transcript = transcript_of(event)
                if not events.unread:
                    return event.delta
                rest = [events.receive_nowait() for _ in range(events.unread)]
                return event.delta + "".join([each.delta for each in rest if type(each) is TextDeltaEvent])
        message = events.result_nowait()
        if message.stop_reason == "error" or message.failure is not None:
            message.raise_for_error()
        raise StopAsyncIteration
