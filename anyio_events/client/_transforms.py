"""Transforms of a reply's text, which may hold some of it back.

A transform sits between two writers. It gets the events of the inner one, and repeats them, with the text changed, on
an outer one, so that the snapshots hold the new text. The terminal message is the inner one with that text in it, and
so keeps the usage, the signatures and the failure.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import attrs

from ..core import reading, uninterruptible
from ..llm import (
    AssistantMessage,
    AssistantMessageEvent,
    AssistantMessageEventStream,
    DoneEvent,
    ErrorEvent,
    Failure,
    MessageWriter,
    Model,
    ReplyError,
    Schema,
    TextContent,
)

Ending = DoneEvent | ErrorEvent
type Emit = Callable[[AssistantMessageEvent], object]


class TextTransform(Protocol):
    """Changes one block of text as it streams. Each method returns one delta or several, and may return ``""``."""

    def feed(self, text: str, /) -> str | Iterable[str]:
        """Take the next piece of text, and return what can be passed on."""

    def flush(self) -> str | Iterable[str]:
        """Return what was held back. It is called once: at the end of the block, or when the reply stops."""


class Sentences:
    """A :class:`TextTransform` that changes nothing, but gives one whole sentence or line in each delta.

    A sentence ends at ``.``, ``!`` or ``?`` before a space, so "Dr. Who" is two, and at their East Asian forms.
    """

    _END = re.compile("[.!?\u2026][\"')\\]\u2019\u201d]{0,3}\\s|[\n\u3002\uff01\uff1f]")
    _LONGEST_END = 5

    def __init__(self) -> None:
        self._held: list[str] = []
        self._tail = ""  # follows what is held, and may be the start of a sentence's end

    def feed(self, text: str, /) -> list[str]:
        """Return the sentences that ``text`` completes."""
        text, start, sentences = self._tail + text, 0, []
        for end in self._END.finditer(text):
            sentences.append("".join([*self._held, text[start : end.end()]]))
            self._held, start = [], end.end()
        safe = max(start, len(text) - self._LONGEST_END)
        self._held.append(text[start:safe])
        self._tail = text[safe:]
        return sentences

    def flush(self) -> str:
        """Return the unfinished sentence."""
        return "".join(self._held) + self._tail


def with_message(ending: Ending, message: AssistantMessage) -> Ending:
    """``ending`` with another message."""
    return DoneEvent(ending.reason, message) if isinstance(ending, DoneEvent) else ErrorEvent(ending.reason, message)


def overruled(message: AssistantMessage, reason: Any, text: str, failure: Failure | None) -> ErrorEvent:
    """An ending with all that ``message`` holds, but another reason."""
    return ErrorEvent(
        reason, attrs.evolve(message, stop_reason=reason, error_message=text, failure=failure, output=None)
    )


class Transformer:
    """Repeats one reply's events with the text transformed. Neither :meth:`take` nor :meth:`end` raises.

    Args:
        make: Makes the transform of each block of text.
        emit: Takes the new events, but for the terminal one.
        started: The message of the ``start`` event.
        schema: Reads the ``output`` from the new text.
        stop_source: Called if a transform raises. Nothing more is passed on, and the reply ends as a failure.
    """

    def __init__(
        self,
        make: Callable[[], TextTransform],
        emit: Emit | None,
        started: AssistantMessage,
        schema: Schema | None,
        stop_source: Callable[[], object],
    ) -> None:
        self._make = make
        self._emit = emit
        self._started = started
        self._schema = schema
        self._stop_source = stop_source
        self._writer: MessageWriter | None = None  # from the first content on, when it is known who answers
        self._open: dict[int, TextTransform] = {}
        self._error: ReplyError | None = None
        self._ending: Ending | None = None

    @property
    def partial(self) -> AssistantMessage:
        return self._started if self._writer is None else self._writer.partial

    def take(self, event: AssistantMessageEvent) -> None:
        """Repeat an event that is neither the first nor the last."""
        if self._error is None:
            try:
                self._repeat(event, self._writer or self._open_writer(event.partial))
            except Exception as error:
                self._error = _blame_transform(error)
                self._stop_source()

    def end(self, ending: Ending) -> Ending:
        """Flush the open blocks, and return ``ending`` with the new text. Later calls return the same."""
        if self._ending is None:
            try:
                while self._open and self._error is None:
                    index, transform = self._open.popitem()
                    self._write(index, transform.flush())
            except Exception as error:
                self._error = _blame_transform(error)
            self._ending = self._with_new_text(ending)
            self._emit = self._writer = None
        return self._ending

    def _open_writer(self, head: AssistantMessage) -> MessageWriter:
        model = Model(head.model, head.api, head.provider)
        self._writer = MessageWriter(model, self._emit, started=self._started, search_events=True)
        self._writer.set_response_id(head.response_id)
        self._writer.set_request_id(head.request_id)
        self._writer.set_usage(
            input=head.usage.input, cache_read=head.usage.cache_read, cache_write=head.usage.cache_write
        )
        return self._writer

    def _repeat(self, event: Any, writer: MessageWriter) -> None:
        match event.type:
            case "text_delta":
                self._write(event.content_index, self._open[event.content_index].feed(event.delta))
            case "thinking_delta":
                writer.thinking(event.content_index, event.delta)
            case "toolcall_delta":
                writer.arguments(event.content_index, event.delta)
            case "text_start":
                writer.start_text(event.content_index)
                self._open[event.content_index] = self._make()
            case "thinking_start":
                writer.start_thinking(event.content_index, redacted=event.partial.content[event.content_index].redacted)
            case "toolcall_start":
                call = event.partial.content[event.content_index]
                writer.start_tool_call(event.content_index, call.id, call.name)
            case "text_end":
                self._write(event.content_index, self._open.pop(event.content_index).flush())
                original = event.partial.content[event.content_index]
                for citation in _changed(original, writer.written(event.content_index)).citations:
                    writer.cite(event.content_index, citation)
                writer.end(event.content_index)
            case "thinking_end":
                writer.end(event.content_index)
            case "toolcall_end":
                writer.sign(event.content_index, event.tool_call.signature, event.tool_call.replay)
                writer.end(event.content_index, whole=True)
            case "search":
                writer.search(event.search_index, event.search.queries, done=event.search.done)

    def _write(self, index: int, pieces: str | Iterable[str]) -> None:
        assert self._writer is not None
        for piece in [pieces] if isinstance(pieces, str) else pieces:
            self._writer.text(index, piece)

    def _with_new_text(self, ending: Ending) -> Ending:
        original, written = ending.partial, self.partial.content
        if self._error is not None:
            return overruled(attrs.evolve(original, content=written), "error", str(self._error), self._error.failure)
        content = [
            _changed(old, new.text) if isinstance(old, TextContent) and isinstance(new, TextContent) else old
            for old, new in zip(original.content, written, strict=True)
        ]
        message = attrs.evolve(original, content=content)
        was_invalid = original.failure is not None and original.failure.kind == "invalid_output"
        if (original.output is None and not was_invalid) or message.text == original.text:
            return with_message(ending, message)
        # The output, or the error that tells why there is none, is of the old text, and may quote it.
        if self._schema is None:
            if was_invalid:
                return overruled(message, "error", "the reply doesn't fit output_type", original.failure)
            return with_message(ending, attrs.evolve(message, output=None))
        try:
            output = _output(message, self._schema)
        except ValueError as error:
            failure = Failure("invalid_output", request_id=message.request_id)
            return overruled(message, "error", f"after its transform, {error}", failure)
        valid = attrs.evolve(message, output=output, stop_reason="stop", error_message=None, failure=None)
        return DoneEvent("stop", valid)


def _changed(original: TextContent, text: str) -> TextContent:
    """A signature and the offsets of citations are of the old text, so a citation comes to cover the whole block."""
    if text == original.text:
        return original
    citations = [attrs.evolve(citation, start=None, end=None) for citation in original.citations]
    return attrs.evolve(original, text=text, signature=None, citations=citations)


def _output(message: AssistantMessage, schema: Schema) -> object:
    """Read by a writer, which knows how to find the value among several blocks of text."""
    writer = MessageWriter(Model("", "", ""), read_output=schema.read)
    for key, block in enumerate(message.content):
        writer.text(key, block.text if isinstance(block, TextContent) else None)
    result = writer.finish().partial
    if result.failure is not None:
        raise ValueError(result.error_message)
    return result.output


def _blame_transform(error: Exception) -> ReplyError:
    if isinstance(error, ReplyError):
        return ReplyError(str(error), error.failure or "internal")
    return ReplyError(f"a transform raised {type(error).__name__}: {error}", "internal")


def check_transform(transform: object) -> None:
    """Refuse an instance where its class was meant."""
    if not callable(transform):
        raise TypeError("transform must make a new transform for each block: give its class, or a function")


def transform_text(
    events: AssistantMessageEventStream, transform: Callable[[], TextTransform], *, output_type: Any = None
) -> AssistantMessageEventStream:
    """The reply of ``events`` with its text transformed. Enter this stream in place of that one::

        async with transform_text(stream(model, "Tell me a story."), Sentences) as events:
            async for event in events:
                ...

    Args:
        events: A reply of which nothing has been read. Leaving the new stream's block aborts it.
        transform: Makes a :class:`TextTransform` for each block of text, as its class does.
        output_type: Reads ``output`` from the new text. Without it, a reply whose text has changed has no ``output``.
    """
    check_transform(transform)
    schema = None if output_type is None else Schema.of(output_type)
    return _TransformedStream(events, transform, schema).running(_TransformedStream.pump)


class _TransformedStream(AssistantMessageEventStream):
    """A stop goes to the source, whose own ending then comes through like any other."""

    def __init__(
        self, source: AssistantMessageEventStream, make: Callable[[], TextTransform], schema: Schema | None
    ) -> None:
        super().__init__()
        self._untransformed = source
        self._make = make
        self._schema = schema
        self._transformer: Transformer | None = None

    @uninterruptible
    async def pump(self) -> None:
        source = self._untransformed
        async with reading(source, self._pass_on):
            async for event in source:
                self._pass_on(event)
                if self.full:
                    await self.wait_for_reader()

    def _pass_on(self, event: AssistantMessageEvent) -> None:
        if self._transformer is None:
            if event.type != "start":
                raise RuntimeError("transform_text() needs a whole reply, but events have been read from this one")
            self._transformer = Transformer(
                self._make, self.push, event.partial, self._schema, self._untransformed.abort
            )
            self.push(event)
        elif isinstance(event, DoneEvent | ErrorEvent):
            self.push(self._transformer.end(event))
        else:
            self._transformer.take(event)
