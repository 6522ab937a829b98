"""Runs one model's part in a reply: its attempts, its timeouts, and its one ending.

Rules:

- A reply is a chain of calls, from the model that the caller named down to the one that is writing. Only the last
  has a writer. Its events go straight into the stream, so a wrapper costs nothing for each delta.
- Each attempt gets a new writer, so a failed attempt leaves no trace, and the message names the model that answered.
  This is safe because another attempt or model takes over only while there is no content.
- Every call has exactly one ``ending``. Only the outermost call's is sent to the reader; a wrapper gets the others.
- ``abort()`` is synchronous. It ends the chain from the inside out, so that transforms flush on the way.
- A failure is retried by the call that raised it. A call that has forwarded isn't retried, or retries would multiply.
"""

import itertools
import logging
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Unpack

import anyio
import attrs
from anyio.lowlevel import checkpoint_if_cancelled

from ..core import call_hook, uninterruptible, wait_while_caller_is_cancelled
from ..llm import (
    AssistantMessage,
    AssistantMessageEvent,
    AssistantMessageEventStream,
    Context,
    Cost,
    ErrorEvent,
    Failure,
    MessageWriter,
    Model,
    ReplyError,
    Secrets,
    StartEvent,
    Usage,
    safe_url,
)
from ._credentials import from_environment, read_key
from ._exchange import Exchange, Transport
from ._observers import ReplyObserver, reply_observers
from ._question import Question
from ._replaying import write_message
from ._seam import Call, InProcessModel
from ._settings import AnySettings, check_settings
from ._transforms import Emit, Ending, TextTransform, Transformer, overruled, with_message
from ._watchdog import Watchdog

_DEFAULT_IDLE_TIMEOUT = 600.0
_DEFAULT_RETRIES = 2
_LONGEST_WAIT = 60.0
_UNOBSERVED = nullcontext()
_FREE = Usage(cost=Cost(), final=True)

_logger = logging.getLogger("anyio_events")
_next_order = itertools.count().__next__


@attrs.define(repr=False, eq=False)
class Shared:
    """What all the calls of one reply have in common.

    Attributes:
        started: The message of the ``start`` event.
        bug: What to raise when the caller leaves the block.
    """

    events: AssistantMessageEventStream
    transport: Transport
    started: AssistantMessage
    secrets: Secrets = attrs.Factory(Secrets)
    order: int = attrs.Factory(_next_order)
    bug: Exception | None = None


class RunningCall(Call):
    """See the rules above.

    Args:
        emit: Takes the events of the content. None if the caller wants only the message.
    """

    def __init__(self, question: Question, shared: Shared, emit: Emit | None = None) -> None:
        self.request = question.request
        self.order = shared.order
        self.ending: Ending | None = None
        self._question = question
        self._shared = shared
        self._emit = emit
        self._on_end: Emit | None = None
        self._in_process = isinstance(self.request.model, InProcessModel)
        self._observers: list[ReplyObserver] = []
        self._content_is_new = True
        self._watchdog: Watchdog | None = None
        # At most one of these is set: who is writing, or wrote last.
        self._writer: MessageWriter | None = None
        self._forwarded: RunningCall | None = None
        self._transformer: Transformer | None = None  # between us and _forwarded, if its text is transformed

    # What the stream uses

    def start_stream(self, *, terminal_only: bool) -> None:
        """Make this the outermost call, which writes the stream from ``start`` to the terminal event."""
        emit, self._on_end = self._shared.events.written_by(self)
        if not terminal_only:
            self._emit = emit
            emit(StartEvent(partial=self._shared.started))

    @property
    def partial(self) -> AssistantMessage:
        if self.ending is not None:
            return self.ending.partial
        source = self._transformer or self._forwarded or self._writer
        return self._shared.started if source is None else source.partial

    def abort(self, message: str = "the reply was aborted", failure: Failure | None = None) -> Ending:
        if self.ending is None and self._forwarded is not None:
            self._end(overruled(self._stop_forwarding().partial, "aborted", message, failure))
        return self.ending or self._end(self.writer.abort(message, failure))

    def fail(self, error: ReplyError) -> Ending:
        error = self._without_secrets(error)
        if self.ending is None and self._forwarded is not None:
            self._end(overruled(self._stop_forwarding().partial, "error", str(error), error.failure))
        return self.ending or self._end(self.writer.fail(error))

    async def run(self) -> Ending:
        """Write the reply to its end. If this is cancelled, the ending is an abort."""
        with self._observing() if reply_observers else _UNOBSERVED:
            try:
                timeout = self._question.settings.get("timeout")
                if timeout is None:
                    await self._make_attempts()
                else:
                    with anyio.move_on_after(timeout):
                        await self._make_attempts()
                    self.abort(f"the reply took longer than the timeout of {timeout:g} seconds", Failure("timeout"))
            finally:
                ending = self.abort()
        return ending

    # What the model uses

    @property
    def writer(self) -> MessageWriter:
        return self._writer or self._open_writer(self.request.model, self._on_writer_end)

    @property
    def has_content(self) -> bool:
        source = self._forwarded or self._writer
        return source is not None and source.has_content

    @property
    def headers(self) -> dict[str, str]:
        given = self._question.headers
        self._shared.secrets.add(headers=given)
        return {name: value for name, value in given.items() if value is not None}

    async def api_key(self, *variables: str) -> str | None:
        given = self._question.api_key
        with self.waiting():
            key = from_environment(variables) if given is None else await read_key(given)
        self._shared.secrets.add(key=key)
        return key or None

    @uninterruptible
    async def forward(
        self,
        model: Model | str,
        context: Context | None = None,
        *,
        transform: Callable[[], TextTransform] | None = None,
        **settings: Unpack[AnySettings],
    ) -> AssistantMessage:
        check_settings(settings, AnySettings)
        question = self._question.for_model(model, context, settings)
        await checkpoint_if_cancelled()
        if self.ending is not None:
            return self.ending.partial
        self._take_over()
        emit, scope = self._emit, anyio.CancelScope()
        if transform is not None:
            self._transformer = Transformer(transform, emit, self._shared.started, question.schema, scope.cancel)
            emit = self._transformer.take
        self._forwarded = RunningCall(question, self._shared, emit)
        with self.waiting(), scope:
            try:
                await self._forwarded.run()
            finally:
                message = self._stop_forwarding().partial
        return message

    def replay(self, message: AssistantMessage) -> None:
        if message.stop_reason not in ("stop", "length", "toolUse"):
            raise ValueError(f"only a reply that finished can be replayed, not one that ended in {message.stop_reason}")
        # Under its own model's name, since its signatures may go back only to that one.
        writer = self._open_writer(Model(message.model, message.api, message.provider), self._on_replay_end)
        write_message(writer, message)

    def alive(self) -> None:
        if self._watchdog is not None:
            self._watchdog.feed()

    def waiting(self) -> Watchdog:
        assert self._watchdog is not None
        return self._watchdog

    def raise_later(self, error: Exception) -> None:
        self._shared.bug = self._shared.bug or error

    # Attempts

    async def _make_attempts(self) -> None:
        settings, model = self._question.settings, self.request.model
        retries = settings.get("max_retries")
        retries = _DEFAULT_RETRIES if retries is None else retries
        shared, exchange = self._shared, None
        if not self._in_process:
            exchange = Exchange(self._question, shared.transport, shared.events, shared.secrets, self._on_content)
        for number in itertools.count(1):
            if exchange is None:  # An exchange does this itself, once it has its key.
                await wait_while_caller_is_cancelled()
            if self.ending is not None:
                return
            try:
                with self._observing_attempt(number) if self._observers else _UNOBSERVED:
                    await self._attempt(exchange)
                return
            except ReplyError as raised:
                error = raised
            failure = error.failure or Failure("internal")
            wait = failure.retry_after
            if wait is None:
                wait = 0.5 * 2 ** min(number - 1, 4) * random.uniform(0.75, 1)
            may_retry = failure.retryable and number <= retries and wait <= _LONGEST_WAIT
            if not may_retry or self.ending or self._forwarded or self.has_content:
                self.fail(error)
                return
            text = "%s/%s failed (%s: %.300r); retry %d of %d in %.1f seconds"
            _logger.info(text, model.provider, model.id, failure.kind, str(error), number, retries, wait)
            self._take_over()
            await anyio.sleep(wait)

    async def _attempt(self, exchange: Exchange | None) -> None:
        """End the call, or raise a ``ReplyError`` that holds no secret."""
        model = self.request.model
        watchdog = self._watchdog = Watchdog(self._question.settings.get("idle_timeout", _DEFAULT_IDLE_TIMEOUT))
        try:
            with watchdog.scope:
                if exchange is not None:
                    await exchange.attempt(self.writer, watchdog)
                elif isinstance(model, InProcessModel):
                    watchdog.resume()
                    await call_hook(model.answer, self)
                if self._forwarded is not None:
                    self._end(self._stop_forwarding())
                elif self.ending is None:
                    raise RuntimeError("the model returned without calling writer.finish()")
            if self.ending is None:
                sender = "model" if self._in_process else "server"
                raise ReplyError(f"the {sender} sent nothing for {watchdog.seconds:g} seconds", "timeout")
        except Exception as raised:
            error = _lone(raised)
            if self.ending is not None and not isinstance(error, ReplyError):
                self.raise_later(error)  # It is too late for an event to report it.
            raise self._without_secrets(ReplyError.from_exception(error)) from None

    @contextmanager
    def _observing(self) -> Iterator[None]:
        with ExitStack() as observing:
            for make in reply_observers:
                observer = make(self.request)
                observing.enter_context(observer.running())
                observing.callback(lambda end: end(self.partial), observer.end)
                self._observers.append(observer)
            yield

    @contextmanager
    def _observing_attempt(self, number: int) -> Iterator[None]:
        with ExitStack() as observing:
            url = self.request.model.base_url
            for observer in self._observers:
                observing.enter_context(observer.attempt(number, url and safe_url(url)))
            yield

    # Who is writing

    def _open_writer(self, model: Model, on_end: Callable[[Ending], None]) -> MessageWriter:
        self._take_over()
        schema = self._question.schema
        self._writer = MessageWriter(
            model,
            self._emit_and_feed if self._in_process else self._emit,
            wait_for_reader=self._wait_for_reader,
            read_output=schema.read if schema else None,
            on_end=on_end,
            started=self._shared.started,
            search_events=self.request.web_search is not None,
        )
        return self._writer

    def _take_over(self) -> None:
        """Drop the writer or the inner call, neither of which may have shown anything, to make way for another."""
        if self.has_content or (self._forwarded is not None and self._forwarded.ending is None):
            raise RuntimeError("only one model can write a reply, and another has begun; check call.has_content")
        writer = self._writer
        self._writer = self._forwarded = self._transformer = None
        if writer is not None:
            writer.abort()  # so that whoever still holds it can write nothing

    def _stop_forwarding(self) -> Ending:
        """The ending of the inner call, which is aborted if it has none yet, after its transform has flushed."""
        assert self._forwarded is not None
        ending = self._forwarded.abort()
        return ending if self._transformer is None else self._transformer.end(ending)

    def _emit_and_feed(self, event: AssistantMessageEvent) -> None:
        self.alive()
        if self._content_is_new:
            self._on_content()
        if self._emit is not None:
            self._emit(event)

    def _on_content(self) -> None:
        self._content_is_new = False
        for observer in self._observers:
            observer.first_content()

    async def _wait_for_reader(self) -> None:
        events = self._shared.events
        if events.full:
            with self.waiting():
                await events.wait_for_reader()
        else:
            await events.wait_for_reader()

    # Endings

    def _on_writer_end(self, event: Ending) -> None:
        if self._writer is not None:  # or else it has been dropped
            self._end(event)

    def _on_replay_end(self, event: Ending) -> None:
        self._end(with_message(event, attrs.evolve(event.partial, usage=_FREE)))

    def _end(self, event: Ending) -> Ending:
        if self.ending is None:
            message = event.partial
            if isinstance(event, ErrorEvent) and message.failure is not None:
                # A writer's ending may quote the server too: a refusal's reason, or output that isn't valid.
                text = self._shared.secrets.remove(message.error_message or "")
                failure = attrs.evolve(message.failure, request_id=message.failure.request_id or message.request_id)
                event = ErrorEvent(event.reason, attrs.evolve(message, error_message=text, failure=failure))
            self.ending = event
            on_end, self._on_end, self._emit = self._on_end, None, None
            if on_end is not None:
                on_end(event)
        return self.ending

    def _without_secrets(self, error: ReplyError) -> ReplyError:
        return ReplyError(self._shared.secrets.remove(str(error)), error.failure or Failure("internal"))


def _lone(error: Exception) -> Exception:
    """The exception inside a group of one. A model's task group, or its socket library's, wraps what it raises."""
    while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error
