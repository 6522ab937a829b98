"""The one way in which a reply is written, and so the one place that keeps the protocol's invariants.

Every write is recorded in the transcript first, and its event is emitted afterwards. Three things may be held back:

- The first half of a surrogate pair waits for the block's next delta, or becomes U+FFFD when the block ends.
- A call that ends with no arguments may have been cut before their first byte. It is completed when another block
  starts, or when the reply finishes for any reason but ``length``.
- While ``text_deltas()`` waits, the deltas of one text are recorded but make no events. They are emitted as one delta
  before any other event, or when that reader wakes.
"""

import os
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal

import attrs
from anyio.lowlevel import checkpoint

from ._content import AssistantContent, Citation, Search, ServerItem, TextContent, ThinkingContent, ToolCall
from ._events import (
    AssistantMessageEvent,
    DoneEvent,
    ErrorEvent,
    SearchEvent,
    StartEvent,
    TextDeltaEvent,
    TextEndEvent,
    TextStartEvent,
    ThinkingDeltaEvent,
    ThinkingEndEvent,
    ThinkingStartEvent,
    ToolCallDeltaEvent,
    ToolCallEndEvent,
    ToolCallStartEvent,
)
from ._failures import Failure, ReplyError, shorten
from ._frozen import replaced
from ._json import encode_json, parse_model_json, refuse_infinity, valid_text
from ._messages import AssistantMessage, Unfinished, now
from ._models import Model
from ._snapshots import Block, Transcript
from ._usage import Usage, UsageTally

# For each kind of block, its start event and its delta event.
_EVENTS: dict[type, tuple[Any, Any]] = {
    TextContent: (TextStartEvent, TextDeltaEvent),
    ThinkingContent: (ThinkingStartEvent, ThinkingDeltaEvent),
    ToolCall: (ToolCallStartEvent, ToolCallDeltaEvent),
}
# These are never changed, so every reply and block can start from the same one.
_NO_REPLY = AssistantMessage(usage=Usage(uncounted=True), stop_reason=None)
_NO_TEXT, _NO_THINKING = TextContent(""), ThinkingContent("")


class MessageWriter:
    """Builds a reply and emits its events. Whatever a provider calls, in whatever order, the events are valid.

    A provider names each block by a *key* of its choice, such as the wire's index. Text and thinking start with
    their first non-empty delta. Writing another kind of block to a key ends the block that was there, and writing
    to a key whose block has ended starts a new one. After the terminal event, all calls are ignored.

    Example::

        writer.text(0, "Hello")
        writer.set_usage(input=5, output=1)
        writer.finish()

    Args:
        model: Whose reply it is.
        emit: Takes each event. Without it, only the message is built.
        wait_for_reader: What :attr:`wait_for_reader` does.
        read_output: Turns the text of a finished reply into its ``output``, or raises ``ValueError``.
        on_end: Takes the terminal event, in place of ``emit``.
        started: The message of a ``start`` that was emitted already. None is emitted, and its timestamp stays.
        search_events: Whether :meth:`search` emits events. Only a caller who asked for a search expects them.

    Attributes:
        terminal: The terminal event, once there is one.
        wait_for_reader: Await it between pieces: it waits while the reader is behind, and notices an abort.
    """

    terminal: DoneEvent | ErrorEvent | None
    wait_for_reader: Callable[[], Awaitable[None]]

    def __init__(
        self,
        model: Model,
        emit: Callable[[AssistantMessageEvent], object] | None = None,
        *,
        wait_for_reader: Callable[[], Awaitable[None]] = checkpoint,
        read_output: Callable[[str], object] | None = None,
        on_end: Callable[[DoneEvent | ErrorEvent], object] | None = None,
        started: AssistantMessage | None = None,
        search_events: bool = False,
    ) -> None:
        self.terminal = None
        self.wait_for_reader = wait_for_reader
        self._emit: Callable[[Any], object] | None = emit
        self._emit_terminal = on_end or emit
        self._search_events = search_events
        self._read_output = read_output
        timestamp = now() if started is None else started.timestamp
        head = replaced(_NO_REPLY, api=model.api, provider=model.provider, model=model.id, timestamp=timestamp)
        self._transcript = Transcript(head)
        self._open: dict[Hashable, Block] = {}
        self._latest: dict[Hashable, Block] = {}
        self._call_ids: set[str] = set()
        self._empty_call: Block | None = None
        self._tally = UsageTally(model.prices)
        self._stop: tuple[Literal["stop", "length", "toolUse"] | ReplyError, str | None] | None = None
        self._paused = False
        self._joined: Block | None = None  # whose deltas make no events for now; see Transcript.joining
        self._joined_from = 0
        self._server_items: list[ServerItem] = []
        self._searches: dict[Hashable, int] = {}
        self._before_end: list[Callable[[], object]] = []
        if started is None:
            self._announce(StartEvent)

    @property
    def partial(self) -> AssistantMessage:
        """The message so far."""
        return self.terminal.partial if self.terminal else self._transcript.at(len(self._transcript.log))

    @property
    def has_content(self) -> bool:
        """Whether a block has started, or a search has been announced. From then on, the request can't be retried."""
        return bool(self._transcript.blocks or (self._search_events and self._searches))

    @property
    def has_stop_reason(self) -> bool:
        """Whether :meth:`set_stop_reason` has been called."""
        return self._stop is not None

    # Content

    def text(self, key: Hashable, delta: str | None) -> None:
        """Add to the text at ``key``."""
        if delta:
            block = self._open.get(key)
            if block is None or block.kind is not TextContent:
                block = self._start(key, _NO_TEXT)
            self._append(block, delta)

    def thinking(self, key: Hashable, delta: str | None) -> None:
        """Add to the thinking at ``key``."""
        if delta:
            block = self._open.get(key)
            if block is None or block.kind is not ThinkingContent:
                block = self._start(key, _NO_THINKING)
            self._append(block, delta)

    def start_text(self, key: Hashable) -> None:
        """Make sure that text is open at ``key``. Only needed for a block that may stay empty, but is signed."""
        if key not in self._open or self._open[key].kind is not TextContent:
            self._start(key, _NO_TEXT)

    def start_thinking(self, key: Hashable, *, redacted: bool = False) -> None:
        """Make sure that thinking is open at ``key``. Only needed for a block that may stay empty, but is signed."""
        if key not in self._open or self._open[key].kind is not ThinkingContent:
            self._start(key, ThinkingContent("", redacted=redacted))

    def start_tool_call(self, key: Hashable, id: str | None, name: str) -> None:
        """Start a new call at ``key``. An id that is missing, or used already in this reply, is invented."""
        id = valid_text(id or "")
        if not id or id in self._call_ids:
            id = f"call_{os.urandom(12).hex()}"
        self._call_ids.add(id)
        self._start(key, ToolCall(id, valid_text(name), complete=False))

    def arguments(self, key: Hashable, delta: str | None) -> None:
        """Add JSON text to the call at ``key``. Ignored if no call is open there."""
        block = self._open.get(key)
        if delta and block is not None and block.kind is ToolCall:
            self._append(block, delta)

    def sign(self, key: Hashable, signature: str | None = None, replay: Mapping[str, Any] | None = None) -> None:
        """Give the latest block at ``key``, even an ended one, data to send back. Blanks change nothing.

        Thinking that has neither is left out of the history if the reply is interrupted.
        """
        block = self._latest.get(key)
        if block is not None and not self.terminal and (signature or replay):
            self._transcript.change_block(
                block,
                signature=valid_text(signature) if signature else block.latest.signature,
                replay=_plain_json(replay) if replay else block.latest.replay,
            )

    def cite(self, key: Hashable, citation: Citation) -> None:
        """Give the latest text at ``key``, even an ended one, a source. With no text there, an empty one is started."""
        block = self._latest.get(key)
        if block is None or block.kind is not TextContent:
            block = self._start(key, _NO_TEXT)
        if not self.terminal:
            self._transcript.cite(block, _encodable(citation))

    def search(self, key: Hashable, queries: Iterable[str] = (), *, done: bool = False) -> None:
        """Tell of the vendor's web search ``key``: that it is under way, what for, or that it is ``done``.

        Searches have keys of their own, apart from those of blocks. No ``queries`` keeps those that are known.
        """
        if self.terminal:
            return
        searches = self._transcript.head.searches
        index = self._searches.setdefault(key, len(searches))
        before = searches[index] if index < len(searches) else None
        asked = tuple([valid_text(query) for query in ([queries] if isinstance(queries, str) else queries) if query])
        search = Search(asked or before.queries, done or before.done) if before else Search(asked, done)
        if search != before:
            self._transcript.change_head(searches=(*searches[:index], search, *searches[index + 1 :]))
            if self._search_events:
                self._announce(SearchEvent, index, search)

    def written(self, key: Hashable) -> str:
        """The text of the latest block at ``key``: for wires whose closing frames repeat what may have streamed."""
        block = self._latest.get(key)
        return "" if block is None else block.text()

    def end(self, key: Hashable, *, cut: bool = False, whole: bool = False) -> None:
        """End the block at ``key``, if one is open.

        A call stays incomplete if its arguments aren't a JSON object, or if the wire says that it was ``cut``. One with
        no arguments waits for what comes next, unless the wire says that it is ``whole``.
        """
        block = self._open.pop(key, None)
        if block is None:
            return
        self._release_held(block)
        if block.kind is not ToolCall:
            kind = TextEndEvent if block.kind is TextContent else ThinkingEndEvent
            self._announce(kind, block.index, block.text())
        elif cut:
            return
        elif whole or block.text().strip():
            self._complete_call(block)
        elif block is self._transcript.blocks[-1]:
            # No arguments, or cut before the first byte of them? What comes next will tell.
            self._empty_call = block
        else:
            self._complete_call(block)

    def server_item(self, data: Mapping[str, Any]) -> None:
        """Keep something that the vendor did on its side, to send it back in this place. It makes no event."""
        self._server_items.append(ServerItem(len(self._transcript.blocks), _plain_json(data)))

    # Facts about the reply

    def set_response_id(self, response_id: str | None) -> None:
        """Record the vendor's id of the reply. The first one stays."""
        if response_id and not self._transcript.head.response_id:
            self._transcript.change_head(response_id=valid_text(response_id))

    def set_request_id(self, request_id: str | None) -> None:
        """Record the vendor's id of the HTTP request. The latest one stays."""
        if request_id:
            self._transcript.change_head(request_id=valid_text(request_id))

    def set_usage(
        self,
        *,
        input: int | None = None,
        output: int | None = None,
        cache_read: int | None = None,
        cache_write: int | None = None,
        cache_write_long: int | None = None,
        cost: float | None = None,
        reasoning: int | None = None,
        searches: int | None = None,
    ) -> None:
        """Record counts, as :class:`Usage` defines them. The latest wins, field by field; None changes nothing.

        ``cache_write_long`` is the part of ``cache_write`` that has the long-lived price. ``cost`` is the vendor's
        own figure, in dollars. ``searches`` is how many web searches the vendor charges for.
        """
        tally = self._tally.updated(
            (input, output, cache_read, cache_write, cache_write_long, cost, reasoning, searches)
        )
        if tally is not self._tally:
            self._tally = tally
            self._transcript.change_usage(tally.usage)

    def set_stop_reason(
        self, reason: Literal["stop", "length", "toolUse"] | ReplyError, raw: str | None = None, *, paused: bool = False
    ) -> None:
        """Record why the model stopped, with the vendor's own word for it. Usage may still follow.

        Give an error for a stop that is a failure, such as a content filter's, and ``stop`` for an unknown one.
        ``paused`` goes with ``stop``, and means that the vendor will go on if this reply is sent back to it.
        """
        self._paused = paused
        self._stop = reason, raw and valid_text(raw)

    # Endings

    def before_end(self, flush: Callable[[], object]) -> None:
        """Call ``flush()`` once before any ending, while writes still count: for a decoder that holds text back."""
        self._before_end.append(flush)

    def finish(self) -> DoneEvent | ErrorEvent:
        """The wire says that the reply is over: end the open blocks, and emit the terminal event."""
        self._flush()
        if self.terminal:
            return self.terminal
        reason = self._stop[0] if self._stop else "stop"
        if isinstance(reason, ReplyError):
            return self._fail(reason, final=True)
        for key in list(self._open):
            self.end(key)
        unfinished: Unfinished | None = None
        if reason != "length":
            self._complete_empty_call()
            calls = [call for block in self._transcript.blocks if isinstance(call := block.latest, ToolCall)]
            if any(call.complete for call in calls):
                reason = "toolUse"
            elif not calls:
                unfinished = "paused" if self._paused else "no_call" if reason == "toolUse" else None
                reason = "stop"
        if not self._paused:
            for key in self._searches:
                self.search(key, done=True)

        output = None
        if self._read_output and reason == "length" and not self._has_calls():
            cut = Failure("truncated", retryable=False)
            return self._fail(ReplyError("the token limit cut the structured output; raise max_tokens", cut), True)
        if self._read_output and reason == "stop":
            try:
                output = _output(self.partial, self._read_output)
            except ValueError as error:
                if unfinished is None:
                    return self._fail(ReplyError(f"the reply doesn't fit output_type: {error}", "invalid_output"), True)
        message = self._message(final=True, stop_reason=reason, output=output, unfinished=unfinished)
        return self._terminate(DoneEvent(reason, message))

    def fail(self, error: ReplyError) -> DoneEvent | ErrorEvent:
        """End with ``error(reason="error")``, keeping all that was written."""
        self._flush_what_can_be()
        return self.terminal or self._fail(error, final=False)

    def abort(self, message: str = "the reply was aborted", failure: Failure | None = None) -> DoneEvent | ErrorEvent:
        """End with ``error(reason="aborted")``, keeping all that was written."""
        self._flush_what_can_be()
        return self.terminal or self._terminate(
            ErrorEvent("aborted", self._message(False, stop_reason="aborted", error_message=message, failure=failure))
        )

    # Internals

    def _flush(self) -> None:
        while self._before_end and not self.terminal:
            self._before_end.pop(0)()

    def _flush_what_can_be(self) -> None:
        """The reply is ending badly anyway, perhaps over the very data that is held, and must still get its ending."""
        while self._before_end and not self.terminal:
            with suppress(Exception):
                self._flush()

    def _has_calls(self) -> bool:
        return any(block.kind is ToolCall for block in self._transcript.blocks)

    def _announce(self, kind: Any, *fields: object) -> None:
        self._release_joined()
        if self._emit is not None:
            self._emit(kind(*fields, partial=self._transcript, _position=len(self._transcript.log)))

    def _release_joined(self) -> None:
        block, transcript = self._joined, self._transcript
        if block is not None:
            self._joined = transcript.release = None
            if self._emit is not None and (delta := "".join(block.deltas[self._joined_from :])):
                self._emit(block.delta_event(block.index, delta, partial=transcript, _position=block.positions[-1]))

    def _start(self, key: Hashable, empty: AssistantContent) -> Block:
        if self.terminal:
            return Block(0, 0, empty, None)
        self.end(key)
        self._complete_empty_call()
        start_event, delta_event = _EVENTS[type(empty)]
        block = self._open[key] = self._latest[key] = self._transcript.add_block(empty, delta_event)
        self._announce(start_event, block.index)
        return block

    def _append(self, block: Block, delta: str) -> None:
        # Half of a surrogate pair is neither ASCII nor printable, and these two checks are the cheapest there are.
        if block.held or not (delta.isascii() or delta.isprintable()):
            delta = block.held + delta
            block.held = delta[-1] if "\ud800" <= delta[-1] <= "\udbff" else ""
            delta = valid_text(delta[:-1] if block.held else delta)
            if not delta:
                return
        transcript = self._transcript
        position = len(transcript.log) + 1
        block.deltas.append(delta)
        block.positions.append(position)
        transcript.log.append(block)
        if self._emit is None or block is self._joined:
            return
        if transcript.joining:
            self._release_joined()
            if block.kind is TextContent:
                self._joined, self._joined_from, transcript.release = block, len(block.deltas), self._release_joined
        self._emit(block.delta_event(block.index, delta, partial=transcript, _position=position))

    def _release_held(self, block: Block) -> None:
        if block.held:
            block.held = ""
            self._append(block, "\ufffd")

    def _complete_empty_call(self) -> None:
        block, self._empty_call = self._empty_call, None
        if block is not None:
            self._complete_call(block)

    def _complete_call(self, block: Block) -> None:
        raw = block.text()
        try:
            arguments = {} if raw.strip() in ("", "null") else parse_model_json(raw)
            if isinstance(arguments, str):  # Some models encode their arguments twice.
                arguments = parse_model_json(arguments)
            refuse_infinity(arguments)
        except ValueError:
            return
        if isinstance(arguments, dict):
            self._transcript.change_block(block, _arguments=arguments, _raw_arguments=raw, complete=True)
            self._announce(ToolCallEndEvent, block.index, block.latest)

    def _fail(self, error: ReplyError, final: bool) -> DoneEvent | ErrorEvent:
        text, failure = shorten(valid_text(str(error))), error.failure or Failure("internal")
        message = self._message(final, stop_reason="error", error_message=text, failure=failure)
        return self._terminate(ErrorEvent("error", message))

    def _message(self, final: bool, **ending: Any) -> AssistantMessage:
        for block in self._open.values():
            self._release_held(block)
        self._transcript.change_head(
            usage=self._tally.usage(final),
            raw_stop_reason=self._stop[1] if self._stop else None,
            server_items=tuple(self._server_items),
            **ending,
        )
        return self.partial

    def _terminate(self, event: DoneEvent | ErrorEvent) -> DoneEvent | ErrorEvent:
        self._release_joined()
        emit = self._emit_terminal
        self._emit = self._emit_terminal = None
        self.terminal = event
        self.wait_for_reader = checkpoint
        self._open.clear()
        if emit is not None:
            emit(event)
        return event


def _output(message: AssistantMessage, read: Callable[[str], object]) -> object:
    """Blocks of text may be pieces of one answer, or remarks on the model's progress and then the answer."""
    texts = [block.text for block in message.content if isinstance(block, TextContent) and block.text.strip()]
    if len(texts) > 1:
        with suppress(ValueError):
            return read(message.text)
    return read(texts[-1] if texts else "")


def _encodable(citation: Citation) -> Citation:
    fields = attrs.asdict(citation, recurse=False)
    cleaned: dict[str, Any] = {
        name: valid_text(value) if isinstance(value, str) else value for name, value in fields.items()
    }
    return attrs.evolve(Citation(**cleaned), data=citation.data and _plain_json(citation.data))


def _plain_json(data: Mapping[str, Any]) -> Any:
    """A copy that is sure to encode again: valid Unicode, and nested no deeper than the limit."""
    return parse_model_json(encode_json(data).decode())
