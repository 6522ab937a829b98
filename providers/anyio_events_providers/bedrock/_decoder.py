"""Decodes a reply of the Converse API."""

import base64
from typing import Any

from anyio_events import Citation
from anyio_events.provider import MessageWriter, Request, payload_parser

from .._shared.claude_replies import Held, Searches, known_fields, page_range, set_stop_reason
from ._events import BlockEvent, Delta, MessageEvent, Place, ReasoningDelta, Source, Start

_NO_TEXT = object()

_parse_block = payload_parser(BlockEvent)
_parse_message = payload_parser(MessageEvent)


class ConverseDecoder:
    """Blocks are keyed by the wire's index. Text and reasoning have no opening event.

    Claude's citations come in the block whose text they support, often before that text. Nova's, which are of web
    pages, come in blocks of their own after it.
    """

    def __init__(self, writer: MessageWriter, request: Request) -> None:
        self._writer = writer
        self._held: dict[int | None, Held] = {}
        self._redacted: dict[int | None, bytearray] = {}
        self._searches = Searches(writer)
        self._latest_text: object = _NO_TEXT  # the key of the latest block of text

    def feed(self, name: bytes, payload: bytes, /) -> None:
        if name == b"contentBlockDelta":
            event = _parse_block(payload)
            delta, key = event.delta, event.content_block_index
            if delta is None:
                return
            # Nearly every delta is one of these three, with nothing held back that it could affect.
            if self._held or delta.citation:
                self._add(key, delta)
            elif (reasoning := delta.reasoning_content) is not None:
                if delta.text or delta.tool_use or reasoning.signature or reasoning.redacted_content:
                    self._add(key, delta)
                else:
                    self._writer.thinking(key, reasoning.text)
            elif delta.text:
                self._latest_text = key
                self._writer.text(key, delta.text)
            elif delta.tool_use is not None:
                self._writer.arguments(key, delta.tool_use.input)
        elif name in (b"contentBlockStart", b"contentBlockStop"):
            event = _parse_block(payload)
            self._release(event.content_block_index)
            self._writer.end(event.content_block_index)
            if event.start is not None:
                self._start(event.content_block_index, event.start)
        elif name in (b"messageStop", b"metadata"):
            self._update(_parse_message(payload), stops=name == b"messageStop")

    def _start(self, key: int | None, start: Start) -> None:
        if (call := start.tool_use) is not None and call.get("type") == "server_tool_use":
            call["input"] = {}
            self._held[key] = Held(item={"toolUse": call}, call=call)
            if call.get("name") == "nova_grounding":
                self._searches.start(call.get("toolUseId"))
        elif call is not None:
            self._writer.start_tool_call(key, str(call.get("toolUseId") or ""), str(call.get("name") or ""))
        elif start.tool_result is not None:
            self._held[key] = Held(item={"toolResult": {**start.tool_result, "content": []}})
            self._searches.end(start.tool_result.get("toolUseId"))

    def _add(self, key: int | None, delta: Delta) -> None:
        held = self._held.get(key)
        if held is not None and held.item is not None:
            if delta.tool_use and delta.tool_use.input:
                held.input.append(delta.tool_use.input)
            if delta.tool_result and "toolResult" in held.item:
                held.item["toolResult"]["content"] += delta.tool_result
            return
        if delta.reasoning_content is not None:
            self._think(key, delta.reasoning_content)
        if delta.text:
            if held is not None and (held.signature or key in self._redacted):
                self._release(key)
            self._latest_text = key
            self._writer.text(key, delta.text)
        if delta.tool_use is not None:
            self._writer.arguments(key, delta.tool_use.input)
        if delta.citation:
            self._cite(key, delta.citation)

    def _cite(self, key: int | None, data: dict[str, Any]) -> None:
        source = known_fields(data, Source)
        kind, place = next(iter((source.location or {}).items()), ("", None))
        place = place or Place()
        citation = Citation(
            url=place.url or source.source,
            title=source.title or place.domain,
            cited_text="".join(excerpt.text or "" for excerpt in source.source_content or ()) or None,
            document=place.document_index,
            pages=page_range(place.start, place.end) if kind == "documentPage" else None,
            data=data,
        )
        if kind != "web" or self._latest_text is _NO_TEXT:
            self._writer.start_text(key)
            self._latest_text = key
        self._writer.cite(self._latest_text, citation)

    def _think(self, key: int | None, delta: ReasoningDelta) -> None:
        if delta.redacted_content:
            if key not in self._redacted:
                # Readable reasoning at the same index is a block of its own.
                self._release(key)
                self._writer.end(key)
                self._writer.start_thinking(key, redacted=True)
                self._hold(key)
            self._redacted.setdefault(key, bytearray()).extend(delta.redacted_content)
        elif key in self._redacted and delta.text:
            self._release(key)
            self._writer.end(key)
        self._writer.thinking(key, delta.text)
        if delta.signature and key not in self._redacted:
            self._writer.start_thinking(key)
            self._hold(key).signature.append(delta.signature)

    def _hold(self, key: int | None) -> Held:
        return self._held.setdefault(key, Held())

    def _release(self, key: int | None) -> None:
        held = self._held.pop(key, None)
        if key in self._redacted:
            self._writer.sign(key, base64.b64encode(self._redacted.pop(key)).decode())
        elif held is not None:
            held.write(self._writer, key)
            self._searches.describe(held.call.get("toolUseId"), held.call.get("input"))

    def _update(self, event: MessageEvent, stops: bool) -> None:
        if usage := event.usage:
            long_writes = [detail.input_tokens or 0 for detail in usage.cache_details or () if detail.ttl == "1h"]
            self._writer.set_usage(
                input=usage.input_tokens,
                output=usage.output_tokens,
                cache_read=usage.cache_read_input_tokens,
                cache_write=usage.cache_write_input_tokens,
                cache_write_long=sum(long_writes) if long_writes else None,
                searches=len(self._searches),
            )
        if stops:
            for key in list(self._held):
                self._release(key)
            set_stop_reason(self._writer, event.stop_reason or "")
        # The API has no end marker, but its last event is the metadata that follows the stop.
        elif self._writer.has_stop_reason:
            self._writer.finish()
