"""Turns the events of a Responses reply into calls on the message writer."""

from collections import defaultdict
from itertools import chain
from typing import Any

from anyio_events import ReplyError
from anyio_events.provider import MessageWriter, Request, payload_parser

from .._shared.openai.parts import refusal, text_in
from .._shared.openai.usage import UsageReader
from .._shared.quirks import read_quirks
from ._calls import Call, TextCall
from ._items import Item, Message, Reasoning, Search, Streamed
from ._payloads import Event, Response
from ._quirks import Quirks
from ._request import output_limit

_parse_event = payload_parser(Event)
_parse_response = payload_parser(Response)

#: The kind of item that each family of events writes to. That of ``content_part`` depends on the part.
_FAMILIES = {
    "response.output_text": "message",
    "response.refusal": "message",
    "response.function_call_arguments": "function_call",
    "response.custom_tool_call_input": "custom_tool_call",
    "response.apply_patch_call_operation_diff": "apply_patch_call",
    "response.reasoning": "reasoning",
    "response.reasoning_text": "reasoning",
    "response.reasoning_part": "reasoning",
    "response.reasoning_summary_text": "reasoning",
    "response.reasoning_summary_part": "reasoning",
}
_ITEMS = {
    "message": Message,
    "reasoning": Reasoning,
    "function_call": Call,
    "web_search_call": Search,
    "x_search_call": Search,
    "openrouter:web_search": Search,
}
_ENDINGS = ("completed", "incomplete", "failed", "cancelled")


class ResponsesDecoder:
    """Finds the output item that each event belongs to, and hands the event's content to it."""

    def __init__(self, writer: MessageWriter, request: Request) -> None:
        quirks = read_quirks(request.model, Quirks)
        self._unreported_limit = None if quirks.reports_length else output_limit(request, quirks)
        self._writer = writer
        self._request = request
        self._quirks = quirks
        self._searches = 0
        self._usage = UsageReader(
            writer, long_cache=(request.cache_retention, quirks.long_cache_form) == ("long", "ttl")
        )
        self._by_kind: defaultdict[str, list[Item]] = defaultdict(list)
        self._by_place: dict[tuple[str, int | str | None], Item] = {}
        self._latest: Item | None = None
        # The item that is streaming, and its last delta, so that others like it skip the search.
        self._current: tuple[Streamed, Event] | None = None

    def feed(self, name: bytes, payload: bytes, /) -> None:
        try:
            event = _parse_event(payload)
        except ValueError:
            ours = name in (b"", b"message") or name.startswith(b"response.")
            if ours and payload.strip() not in (b"", b"[DONE]"):
                raise
            return
        if self._current and isinstance(event.delta, str):
            item, last = self._current
            index = event.output_index
            same_item = index == last.output_index and (index is not None or event.item_id == last.item_id)
            if same_item and event.type == last.type:
                item.add(event.delta)
                return
        self._current = None

        family, _, step = (event.type or name.decode(errors="replace")).rpartition(".")
        if family in _FAMILIES:
            self._content(_FAMILIES[family], family, step, event)
        elif family == "response.content_part":
            is_reasoning = isinstance(event.part, dict) and event.part.get("type") == "reasoning_text"
            self._content("reasoning" if is_reasoning else "message", family, step, event)
        elif family == "response.output_text.annotation":
            self._annotation(event)
        elif family == "response.output_item":
            self._output_item(step, event)
        elif family in ("", "response"):
            if step == "error" or (event.error and step not in _ENDINGS):
                raise ReplyError.from_payload(payload)
            if family:
                self.response(step, event.response or Response(), event.error)

    def _content(self, kind: str, family: str, step: str, event: Event) -> None:
        text = text_in(event.delta if step == "delta" else event.part or event.text or event.refusal or event.arguments)
        if not text:
            return
        item = self._find(kind, event.output_index, event.item_id) or self._add(kind, event.output_index, event.item_id)
        if not isinstance(item, Streamed):
            return
        if isinstance(item, Reasoning) and not item.shows(summary="summary" in family):
            return
        if isinstance(item, Message) and family == "response.refusal":
            item.refused = True
        if step != "delta":
            item.part(event.summary_index or event.content_index or 0, text, finished=step == "done")
            return
        item.add(text)
        if event.type:
            self._current = item, event

    def _annotation(self, event: Event) -> None:
        item = self._find("message", event.output_index, event.item_id)
        if isinstance(item, Message) and isinstance(event.annotation, dict):
            item.annotate(event.content_index or 0, event.annotation_index, event.annotation)

    def _output_item(self, step: str, event: Event) -> None:
        data = event.item
        if not isinstance(data, dict) or not data:
            return
        kind, id = _kind_and_id(data)
        item = self._find(kind, event.output_index, id)
        if step == "added":
            # Without indexes, or with one that is reused, only the id tells a new item from one that has begun.
            if item is None or item.done or id != item.id or id is None:
                item = self._add(kind, event.output_index, id)
            item.open(data)
        elif step == "done":
            if item is None or (item.done and id != item.id):
                item = self._add(kind, event.output_index, id)
            self._close(item, data)

    def _find(self, kind: str, index: int | None, id: str | None) -> Item | None:
        """Copilot changes an item's id in every event, and llama.cpp gives no index."""
        if index is not None:
            return self._by_place.get((kind, index))
        same_kind = self._by_kind[kind]
        return self._by_place.get((kind, id)) or (same_kind[-1] if same_kind and not same_kind[-1].done else None)

    def _add(self, kind: str, index: int | None, id: str | None) -> Item:
        item: Item
        if kind in ("custom_tool_call", "apply_patch_call") and self._quirks.custom_tools:
            item = TextCall(self._writer, kind, self._request.tools, self._quirks)
        else:
            item = _ITEMS.get(kind, Item)(self._writer, kind)
        item.id = id
        if self._latest is not None:
            self._latest.confirm()
        if isinstance(self._latest, Reasoning) and not isinstance(item, Streamed):
            self._latest.leads_to_server_item()
        self._latest = item
        self._by_kind[kind].append(item)
        self._by_place.update({(kind, place): item for place in (index, id) if place is not None})
        return item

    def _close(self, item: Item, data: dict[str, Any]) -> None:
        if item.done:
            item.review(data)
            return
        item.done = True
        item.close(data)
        if isinstance(item, Search) and item.charged:
            self._searches += 1
            self._writer.set_usage(searches=self._searches)

    def response(self, step: str, response: Response, error: object = None) -> None:
        """Take the whole response, as the event ``response.<step>`` gives it."""
        self._writer.set_response_id(response.id)
        ended = step in (*_ENDINGS, "done")
        if ended:
            self._review(response.output or [])
        if response.usage:  # after the review, since the vendor's own count of searches comes before ours
            self._usage.read(response.usage)
        if not ended:
            return

        status = response.status if response.status in _ENDINGS[1:] else step
        error = response.error or error
        if error or status in ("failed", "cancelled"):
            failure = (
                ReplyError.from_payload(error) if error else ReplyError(f"the reply's status is {status}", "server")
            )
            self._writer.set_stop_reason(failure, status)
            raise failure  # so that it can be retried
        reason = response.incomplete_details and response.incomplete_details.reason
        if any(isinstance(item, Message) and item.refused for item in self._by_kind["message"]):
            self._writer.set_stop_reason(refusal(self._writer.partial.text), response.status or status)
        elif status != "incomplete":
            for item in chain(*self._by_kind.values()):
                item.confirm()
            cut = self._unreported_limit and self._writer.partial.usage.output >= self._unreported_limit
            self._writer.set_stop_reason("length" if cut else "stop", response.status or status)
        elif reason == "content_filter":
            self._writer.set_stop_reason(ReplyError("a content filter stopped the reply", "content_filter"), reason)
        else:
            self._writer.set_stop_reason("stop" if reason == "steered" else "length", reason or status)
        self._writer.finish()

    def _review(self, output: list[dict[str, Any] | None]) -> None:
        """Take from the whole reply what its events left out. Items whose ids have changed are matched in order."""
        listed = [(data, *_kind_and_id(data)) for data in output if data]
        named = {self._by_place.get((kind, id)) for _, kind, id in listed}
        unnamed = {kind: iter([i for i in items if i not in named]) for kind, items in self._by_kind.items()}
        for data, kind, id in listed:
            item = self._by_place.get((kind, id)) or next(unnamed.get(kind, iter(())), None)
            self._close(item or self._add(kind, None, id), data)


def read_whole(writer: MessageWriter, request: Request, body: bytes) -> None:
    """Read a response that wasn't streamed, which is what the last event of a stream holds."""
    response = _parse_response(body)
    if response.output is None or response.status not in (None, *_ENDINGS):
        raise ValueError("it isn't a finished response")
    ResponsesDecoder(writer, request).response("completed", response)


def _kind_and_id(data: dict[str, Any]) -> tuple[str, str | None]:
    return str(data.get("type") or "message"), str(data["id"]) if data.get("id") else None
