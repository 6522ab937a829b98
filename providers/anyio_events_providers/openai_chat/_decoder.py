"""Turns the chunks of a Chat Completions reply into calls on the message writer."""

from functools import partial
from typing import Any, Literal

from anyio_events import FailureKind, ReplyError
from anyio_events.provider import MessageWriter, Request, payload_parser

from .._shared.openai.parts import refusal, text_in
from .._shared.openai.usage import UsageReader, WireUsage
from .._shared.quirks import read_quirks
from ._calls import Calls
from ._payloads import CallFragment, Choice, Chunk, Delta, Notice
from ._quirks import Quirks
from ._sources import Sources
from ._tags import ThinkTags
from ._thinking import Thinking

_parse_chunk = payload_parser(Chunk)
_parse_notice = payload_parser(Notice)

_CUT = frozenset({"length", "max_tokens", "model_length", "model_context_window_exceeded"})
_FAILED: dict[str, FailureKind] = {
    "content_filter": "content_filter",
    "sensitive": "content_filter",
    "error": "server",
    "network_error": "server",
    "abort": "server",
    "insufficient_system_resource": "overloaded",
    # Other APIs' words, which gateways pass on.
    "safety": "content_filter",
    "recitation": "content_filter",
    "prohibited_content": "content_filter",
    "malformed_function_call": "server",
}


class ChatDecoder:
    """Reads the first choice.

    The wire has no blocks. Text goes on in one block until thinking or a call comes between, and the same holds for
    thinking. ``feed`` and ``_delta`` run for every chunk, so they leave all that is rare to other methods.
    """

    def __init__(self, writer: MessageWriter, request: Request) -> None:
        quirks = read_quirks(request.model, Quirks)
        self._writer = writer
        self._thinking = Thinking(writer)
        self._calls = Calls(writer)
        self._usage = UsageReader(writer, long_cache=request.cache_retention == "long" and quirks.cache_control)
        self._has_id = False
        self._writing: Literal["text", "thinking"] | None = None
        self._text_key = 0  # of the block that is open, or else of the next one
        self._texts: list[int] = []
        self._finish_reason = ""
        self._refused = False
        self._has_stop_texts = bool(request.stop or (request.options and request.options.stop))
        self._tags = ThinkTags(partial(self._think, "think_tags"), self._answer)
        if not quirks.think_tags:
            self._tags.flush()
        self._sources = Sources(writer, self._texts)
        writer.before_end(self._flush)

    def feed(self, name: bytes, payload: bytes, /) -> None:
        try:
            chunk = _parse_chunk(payload)
        except ValueError:
            if payload.strip() == b"[DONE]":
                self._finish()
            elif payload.strip() and name in (b"", b"message"):  # gateways' own events may hold anything
                raise
            return
        if not self._has_id and chunk.id:
            self._has_id = True
            self._writer.set_response_id(str(chunk.id))
        if chunk.usage:
            self._usage.read(chunk.usage)
        if chunk.citations or chunk.search_results or chunk.web_search:
            self._sources.add_lists(chunk)
        if chunk.choices:
            for choice in chunk.choices:
                if choice and not choice.index:
                    if choice.delta:
                        self._delta(choice.delta)
                    if choice.finish_reason or choice.message or choice.usage or choice.error:
                        self._rest_of_choice(choice, chunk)
        elif "error" in ((notice := _parse_notice(payload)).object, notice.type):
            raise ReplyError.from_payload(payload)
        if self._sources.waiting and self._texts:
            self._sources.cite(self._tags.skipped)
        if chunk.error:
            raise ReplyError.from_payload(chunk.error)
        if chunk.x_groq:
            self._usage_and_error(chunk.x_groq.usage, chunk.x_groq.error)

    def _delta(self, delta: Delta) -> None:
        if delta.reasoning_content or delta.reasoning or delta.reasoning_text or delta.reasoning_details:
            self._reasoning(delta)
        if content := delta.content:
            if not isinstance(content, str):
                self._parts(content)
            elif self._writing == "text":
                self._writer.text(self._text_key, content)
            else:
                self._tags.feed(content)
        if delta.refusal:
            self._refuse(delta.refusal)
        if delta.tool_calls:
            for fragment in delta.tool_calls:
                if fragment and not self._calls.extend(fragment):
                    self._call(fragment)
        elif delta.function_call:
            self._call(CallFragment(function=delta.function_call))
        if delta.annotations or delta.executed_tools or delta.context:
            self._sources.add_from(delta)

    def _reasoning(self, delta: Delta) -> None:
        field, text = "reasoning", ""
        if delta.reasoning_details:
            text = "".join([self._thinking.add_detail(piece) for piece in delta.reasoning_details if piece])
        # Some servers fill two fields alike.
        if delta.reasoning_content and isinstance(delta.reasoning_content, str):
            field, text = "reasoning_content", delta.reasoning_content
        elif delta.reasoning and isinstance(delta.reasoning, str):
            text = delta.reasoning
        elif delta.reasoning_text and isinstance(delta.reasoning_text, str):
            field, text = "reasoning_text", delta.reasoning_text
        if text and self._writing == "thinking":
            self._thinking.write(field, text)
        elif text:
            if not (delta.content or self._tags.has_begun):
                self._tags.flush()  # This server sets thinking apart itself, so a tag in its text is only text.
            self._think(field, text)

    def _parts(self, parts: list[Any]) -> None:
        """Content as a list, in which Mistral and Databricks also put thinking."""
        for part in parts:
            match part:
                case {"type": "thinking", "thinking": inner}:
                    self._think("content", text_in(inner))
                    self._thinking.add_signature(part.get("signature"))
                case {"type": "reasoning", "summary": inner}:
                    self._think("summary", text_in(inner))
                case str(text) | {"type": "text" | "output_text", "text": str(text)}:
                    self._tags.feed(text)
                case {"refusal": str(text)} if text:
                    self._refuse(text)
                case {"type": "reference" | "tool_reference"}:
                    self._sources.add_reference(part)

    def _think(self, field: str, text: str) -> None:
        if text:
            self._end_text()
            self._writing = "thinking"
            self._thinking.write(field, text)

    def _refuse(self, text: str) -> None:
        self._refused = True
        self._tags.flush()
        self._answer(text)

    def _answer(self, text: str) -> None:
        if text:
            if self._writing != "text":
                self._thinking.end()
                self._writing = "text"
                self._texts.append(self._text_key)
            self._writer.text(self._text_key, text)

    def _end_text(self) -> None:
        if self._writing == "text":
            self._writer.end(self._text_key)
            self._text_key += 1

    def _call(self, fragment: CallFragment) -> None:
        if fragment.function and fragment.function.name:
            self._tags.flush()
            self._thinking.end()
            self._end_text()
            self._writing = None
        self._calls.feed(fragment)

    def _rest_of_choice(self, choice: Choice, chunk: Chunk) -> None:
        # Perplexity repeats all the text so far in "message". Some servers that can't stream put it only there.
        streamed = self._writer.has_content or self._tags.has_begun
        if choice.message and not streamed and (choice.finish_reason or not choice.delta):
            self._delta(choice.message)
        elif choice.message:
            self._sources.add_from(choice.message)
        self._usage_and_error(choice.usage, choice.error)
        if choice.finish_reason and not chunk.error:
            self._stop(choice.finish_reason, str(choice.native_finish_reason))

    def _usage_and_error(self, usage: WireUsage | None, error: object) -> None:
        if usage:
            self._usage.read(usage)
        if error:
            raise ReplyError.from_payload(error)

    def _stop(self, raw: str, native: str) -> None:
        if self._finish_reason in _CUT or self._finish_reason in _FAILED:  # a later, routine "stop" mustn't hide it
            return
        raw = native if native.lower() in _FAILED else raw
        word = self._finish_reason = raw.lower()
        if word in _FAILED:
            error = ReplyError(f"the server ended the reply with the finish reason {raw!r}", _FAILED[word])
            self._writer.set_stop_reason(error, raw)
            if _FAILED[word] != "content_filter":
                raise error  # so that it can be retried
            return
        if not self._writer.has_stop_reason:
            if word == "stop" and self._tags.is_open and not (self._has_stop_texts or self._calls.has_begun):
                self._thinking.disown()
                self._tags.take_as_text()
            self._close_content()
        calls = word in ("tool_calls", "function_call")
        if self._refused:
            self._writer.set_stop_reason(refusal(self._writer.partial.text), raw)
        else:
            self._writer.set_stop_reason("length" if word in _CUT else "toolUse" if calls else "stop", raw)

    def _flush(self) -> None:
        """However the reply ends, it keeps what was held back."""
        self._tags.flush()
        self._calls.flush()
        self._sources.cite(self._tags.skipped)

    def _close_content(self) -> None:
        self._tags.flush()
        self._thinking.attach_replay()
        self._calls.close()

    def _finish(self) -> None:
        if self._finish_reason not in _FAILED:
            self._close_content()
        if self._refused and not self._writer.has_stop_reason:
            self._writer.set_stop_reason(refusal(self._writer.partial.text))
        self._writer.finish()


def read_whole(writer: MessageWriter, request: Request, body: bytes) -> None:
    """Read a completion that wasn't streamed, which is a chunk with ``message`` in place of ``delta``."""
    if not any(choice and choice.message for choice in _parse_chunk(body).choices or ()):
        raise ValueError("it has no message")
    decoder = ChatDecoder(writer, request)
    decoder.feed(b"", body)
    decoder.feed(b"", b"[DONE]")
