"""Decodes a reply of the Messages API."""

from typing import Any

import msgspec

from anyio_events import Citation, Failure, ReplyError
from anyio_events.provider import MessageWriter, Request, encode_json, payload_parser

from .._shared.claude_replies import CUT, Held, Searches, known_fields, page_range, set_stop_reason
from ._counts import count
from ._events import Block, BlockEvent, DeltaEvent, Envelope, Message, MessageEvent, RareDeltaEvent, Source, Usage
from ._server_work import CONTAINER

_parse_envelope = payload_parser(Envelope)
_parse_message = payload_parser(MessageEvent)
_parse_whole = payload_parser(Message)
_parse_block = payload_parser(BlockEvent)
_parse_delta = payload_parser(DeltaEvent)
_parse_rare_delta = payload_parser(RareDeltaEvent)


def read_whole(writer: MessageWriter, request: Request, body: bytes) -> None:
    """Read a message that a gateway sent whole, in place of a stream."""
    MessagesDecoder(writer, request).update(MessageEvent(_parse_whole(body)))


class MessagesDecoder:
    """Blocks are keyed by the wire's index, which compatible servers may leave out or use again."""

    def __init__(self, writer: MessageWriter, request: Request) -> None:
        self._writer = writer
        self._model = request.model
        self._searches = Searches(writer)
        self._container: str | None = None
        self._held: dict[int | None, Held] = {}
        # Arguments and signatures from a block's opening frame. They count only if no deltas bring others.
        self._opening_input: dict[int | None, str] = {}
        self._opening_signature: dict[int | None, str] = {}

    def feed(self, name: bytes, payload: bytes, /) -> None:
        if name != b"content_block_delta":
            self._feed_other(name, payload)
            return
        event = _parse_delta(payload)
        delta, key = event.delta, event.index
        if delta is None:
            return
        kind = delta.type
        if self._held and (held := self._held.get(key)) is not None and held.item is not None:
            if delta.partial_json:
                held.input.append(delta.partial_json)
            elif kind == "compaction_delta":
                held.item.update(_parse_rare_delta(payload).delta, type=held.item.get("type"))
        elif kind == "text_delta":
            self._writer.text(key, delta.text)
        elif kind == "thinking_delta":
            self._writer.thinking(key, delta.thinking)
        elif kind == "input_json_delta" and delta.partial_json:
            if self._opening_input:
                self._opening_input.pop(key, None)
            self._writer.arguments(key, delta.partial_json)
        elif kind == "signature_delta" and delta.signature:
            self._writer.start_thinking(key)
            self._held.setdefault(key, Held()).signature.append(delta.signature)
        elif kind == "citations_delta":
            citation = _parse_rare_delta(payload).delta.get("citation")
            if isinstance(citation, dict):
                self._cite(key, citation)

    def _feed_other(self, name: bytes, payload: bytes) -> None:
        match name:
            case b"content_block_start":
                started = _parse_block(payload)
                self._start(started.index, started.content_block or {})
            case b"content_block_stop":
                stopped = _parse_block(payload)
                if stopped.incomplete:
                    self._abandon(stopped.index)
                else:
                    self._end(stopped.index)
            case b"message_start" | b"message_delta":
                self.update(_parse_message(payload))
            case b"message_stop":
                self._release_all()
                self._writer.finish()
            case b"" | b"message" if payload.strip() not in (b"", b"[DONE]"):
                # Some gateways don't name their events.
                envelope = _parse_envelope(payload)
                if envelope.error or envelope.type == "error":
                    raise ReplyError.from_payload(payload)
                if envelope.type not in (None, "", "message"):
                    self.feed(str(envelope.type).encode(errors="replace"), payload)

    def update(self, event: MessageEvent) -> None:
        if message := event.message or event.delta:
            if (
                message.id
                and self._writer.has_content
                and event.message
                and message.id != self._writer.partial.response_id
            ):
                # A gateway that retries midway. Joined, the two would repeat their text, and their calls.
                raise ReplyError("a second reply began inside the first", Failure("protocol", retryable=True))
            self._writer.set_response_id(message.id)
            self._count(message.usage)
            self._container = (message.container and message.container.id) or self._container
            if message.content and not self._writer.has_content:
                for position, block in enumerate(message.content):
                    self._start(position, block)
                    # A whole message doesn't say that its last call was cut: its arguments are those that parsed.
                    if message.stop_reason in CUT and block is message.content[-1] and block.get("type") == "tool_use":
                        self._release(position)
                        self._abandon(position)
                    else:
                        self._end(position)
            if message.stop_reason:
                self._release_all()
                if self._container and message.stop_reason in ("tool_use", "pause_turn"):
                    # The server's code may be waiting in it, and can go on only if the next request names it.
                    self._writer.server_item({"type": CONTAINER, "id": self._container})
                    self._container = None
                details = message.stop_details
                explanation = (details.explanation or details.category) if details else None
                set_stop_reason(self._writer, message.stop_reason, explanation)
        self._count(event.usage)

    def _count(self, usage: Usage | None) -> None:
        if usage is not None:
            count(self._writer, self._model, usage)

    def _start(self, key: int | None, fields: dict[str, Any]) -> None:
        self._end(key)
        kind, writer = fields.get("type"), self._writer
        if kind not in ("text", "thinking", "redacted_thinking", "tool_use"):
            if kind:
                self._held[key] = Held(item=fields, call=fields)
            if kind == "server_tool_use" and fields.get("name") == "web_search":
                self._searches.start(fields.get("id"))
            elif kind == "web_search_tool_result":
                self._searches.end(fields.get("tool_use_id"))
            return
        block = msgspec.convert(fields, Block, strict=False)
        if kind == "tool_use":
            writer.start_tool_call(key, block.id, block.name or "")
            # A call that the server's own code made must say so when it goes back.
            caller = block.caller if block.caller != {"type": "direct"} else None
            origin = {"caller": caller, "toolset_name": block.toolset_name}
            writer.sign(key, replay={name: value for name, value in origin.items() if value})
            if block.input:
                self._opening_input[key] = (
                    block.input if isinstance(block.input, str) else encode_json(block.input).decode()
                )
        elif kind == "text":
            writer.text(key, block.text)
            for citation in block.citations or ():
                self._cite(key, citation)
        else:
            if signature := block.signature or block.data:
                writer.start_thinking(key, redacted=kind == "redacted_thinking")
                self._opening_signature[key] = signature
            writer.thinking(key, block.thinking)

    def _cite(self, key: int | None, data: dict[str, Any]) -> None:
        """A citation is for the whole of its block, and comes before the block's text."""
        source = known_fields(data, Source)
        citation = Citation(
            url=source.url or source.source,
            title=source.title or source.document_title,
            cited_text=source.cited_text,
            document=source.document_index,
            pages=page_range(source.start_page_number, source.end_page_number),
            data=data,
        )
        self._writer.start_text(key)
        self._writer.cite(key, citation)

    def _release(self, key: int | None) -> None:
        if arguments := self._opening_input.pop(key, None):
            self._writer.arguments(key, arguments)
        if signature := self._opening_signature.pop(key, None):
            self._writer.sign(key, signature)
        if held := self._held.pop(key, None):
            held.write(self._writer, key)
            self._searches.describe(held.call.get("id"), held.call.get("input"))

    def _release_all(self) -> None:
        for key in [*self._held, *self._opening_input, *self._opening_signature]:
            self._release(key)

    def _end(self, key: int | None) -> None:
        self._release(key)
        self._writer.end(key)

    def _abandon(self, key: int | None) -> None:
        for waiting in (self._held, self._opening_input, self._opening_signature):
            waiting.pop(key, None)
        self._writer.end(key, cut=True)
