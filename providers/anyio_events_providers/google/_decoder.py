"""Decodes a streamGenerateContent reply.

The wire has no blocks, only parts. Neighbouring parts of one kind make one block. It has no end marker either: the
body ends after a finish reason.
"""

from collections.abc import Hashable
from typing import Any

from msgspec.structs import astuple

from anyio_events import FailureKind, ReplyError
from anyio_events.provider import MessageWriter, Request, encode_json

from .._shared.fields import without_none
from .._shared.quirks import read_quirks
from ._arguments import StreamedArguments
from ._grounding import Grounding
from ._payloads import Counts, FunctionCall, Part, parse_chunk, split_chunks, whole_parts
from ._quirks import Quirks

_CALL = "call"
_FAILURES: dict[str, FailureKind] = {
    "SAFETY": "content_filter",
    "RECITATION": "content_filter",
    "LANGUAGE": "content_filter",
    "BLOCKLIST": "content_filter",
    "PROHIBITED_CONTENT": "content_filter",
    "SPII": "content_filter",
    "MODEL_ARMOR": "content_filter",
    "IMAGE_SAFETY": "content_filter",
    "IMAGE_PROHIBITED_CONTENT": "content_filter",
    "IMAGE_RECITATION": "content_filter",
    "ESCALATION": "content_filter",
    "PUP_LIMITED_DISABLED": "content_filter",
    "MISSING_THOUGHT_SIGNATURE": "invalid_request",
    "MALFORMED_FUNCTION_CALL": "server",
    "MALFORMED_RESPONSE": "server",
    "UNEXPECTED_TOOL_CALL": "server",
    "TOO_MANY_TOOL_CALLS": "server",
    "NO_IMAGE": "server",
    "IMAGE_OTHER": "server",
    "OTHER": "server",
}


class GoogleDecoder:
    """Reads the first candidate."""

    def __init__(self, writer: MessageWriter, request: Request) -> None:
        self._writer = writer
        self._has_id = False
        self._counts = self._last_counts = Counts()  # all that is known, and what the last chunk said
        self._block = 0  # the key of the latest text or thinking
        self._thought: bool | None = None  # whether it is thinking, or None once it has ended
        self._signed = False
        self._texts: list[Hashable] = []
        self._grounding = Grounding(writer, read_quirks(request.model, Quirks), self._texts)
        self._streamed: StreamedArguments | None = None

    def feed(self, name: bytes, payload: bytes, /) -> None:
        try:
            chunk = parse_chunk(payload)
        except ValueError:
            # Gateways add an end marker, and events of their own that may hold anything.
            if payload.strip() in (b"", b"[DONE]") or name not in (b"", b"message"):
                return
            raise
        writer = self._writer
        if not self._has_id and chunk.response_id:
            self._has_id = True
            writer.set_response_id(chunk.response_id)
        counts = chunk.usage_metadata
        if counts is not None and counts != self._last_counts:
            self._last_counts = counts
            self._count(counts)
        for candidate in chunk.candidates or ():
            if candidate is not None and not candidate.index:
                if candidate.content is not None and candidate.content.parts:
                    self._parts(candidate.content.parts, payload)
                if candidate.grounding_metadata or candidate.citation_metadata:
                    self._grounding.add(candidate.grounding_metadata)
                    self._grounding.add_quotations(candidate.citation_metadata)
                if candidate.finish_reason:
                    self._stop(candidate.finish_reason, candidate.finish_message)
                break
        if chunk.error:
            raise ReplyError.from_payload(payload)
        feedback = chunk.prompt_feedback
        if feedback and feedback.block_reason and not feedback.block_reason.endswith("_REASON_UNSPECIFIED"):
            text = _explained(f"the prompt was blocked ({feedback.block_reason})", feedback.block_reason_message)
            writer.set_stop_reason(ReplyError(text, "content_filter"), feedback.block_reason)

    def _parts(self, parts: list[Part | None], payload: bytes) -> None:
        whole: list[dict[str, Any]] | None = None
        for index, part in enumerate(parts):
            if part is None:
                continue
            if part.text and bool(part.thought) is self._thought and not (part.function_call or part.thought_signature):
                (self._writer.thinking if part.thought else self._writer.text)(self._block, part.text)
            elif part.function_call is not None:
                self._text(Part(part.text, part.thought))
                self._call(part.function_call, part.thought_signature)
            elif part.text is not None:
                self._text(part)
            else:
                # It may be of any kind, even a new one, so it is parsed again, whole.
                whole = whole or whole_parts(payload)
                data = without_none(**whole[index])
                if data.keys() - {"thought", "thoughtSignature"}:
                    self._end_text()
                    self._writer.server_item(data)
                    self._grounding.server_part(data)
                else:
                    self._text(part)

    def _text(self, part: Part) -> None:
        writer, thought, signature = self._writer, bool(part.thought), part.thought_signature
        if not (part.text or signature):
            return
        # A signature often comes in an empty last part, and belongs to the block before. A block holds only one.
        if thought is not self._thought or (signature and self._signed):
            self._end_text()
            self._block += 1
            self._thought = thought
            (writer.start_thinking if thought else writer.start_text)(self._block)
            if not thought:
                self._texts.append(self._block)
        if signature:
            writer.sign(self._block, signature)
            self._signed = True
        (writer.thinking if thought else writer.text)(self._block, part.text)

    def _end_text(self) -> None:
        self._writer.end(self._block)
        self._thought, self._signed = None, False

    def _call(self, call: FunctionCall, signature: str | None) -> None:
        writer = self._writer
        if call.name:
            self._cut_call()
            self._end_text()
            writer.start_tool_call(_CALL, call.id, call.name)
            self._streamed = StreamedArguments()
        if self._streamed is None:
            return
        writer.sign(_CALL, signature)
        for piece in call.partial_args or ():
            writer.arguments(_CALL, self._streamed.add(piece))
        if call.args:
            writer.arguments(_CALL, call.args if isinstance(call.args, str) else encode_json(call.args).decode())
        if not call.will_continue:
            writer.arguments(_CALL, self._streamed.close() if writer.written(_CALL) else "{}")
            writer.end(_CALL)
            self._streamed = None

    def _cut_call(self) -> None:
        self._writer.end(_CALL, cut=True)
        self._streamed = None

    def _stop(self, reason: str, message: str | None) -> None:
        if reason == "FINISH_REASON_UNSPECIFIED":  # the enum's zero, which gateways write in every chunk
            return
        self._cut_call()
        if reason in _FAILURES:
            error = ReplyError(_explained(f"the model stopped with {reason}", message), _FAILURES[reason])
            self._writer.set_stop_reason(error, reason)
        else:
            self._writer.set_stop_reason("length" if reason in ("MAX_TOKENS", "CONTINUATION") else "stop", reason)

    def _count(self, counts: Counts) -> None:
        # Google leaves out counts of zero, so whole figures replace all the earlier ones. Others only add to them.
        if counts.total_token_count is None or not (counts.candidates_token_count or counts.thoughts_token_count):
            pairs = zip(astuple(counts), astuple(self._counts), strict=True)
            counts = Counts(*[old if new is None else new for new, old in pairs])
        self._counts = counts
        cached = counts.cached_content_token_count or 0
        self._writer.set_usage(
            # What Google's own tools fetched is charged as input.
            input=(counts.prompt_token_count or 0) - cached + (counts.tool_use_prompt_token_count or 0),
            output=(counts.candidates_token_count or 0) + (counts.thoughts_token_count or 0),
            cache_read=cached,
            reasoning=counts.thoughts_token_count or 0,
        )


def read_whole(writer: MessageWriter, request: Request, body: bytes) -> None:
    """Read a reply that wasn't streamed: one chunk, or the array of them that comes if ``alt=sse`` was dropped."""
    decoder = GoogleDecoder(writer, request)
    for payload in split_chunks(body):
        decoder.feed(b"", payload)
    if writer.has_content and not writer.has_stop_reason:
        writer.set_stop_reason("stop")


def _explained(text: str, detail: str | None) -> str:
    return f"{text}: {detail}" if detail else text
