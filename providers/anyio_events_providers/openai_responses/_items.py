"""The output items of a reply. Each may be told three times: in deltas, when it is done, and when the reply is."""

from collections import defaultdict
from typing import Any

from anyio_events.provider import MessageWriter

from .._shared.fields import objects_in
from .._shared.openai.citations import from_annotation
from .._shared.openai.parts import query_in, text_in


class Item:
    """An item of a kind that the client doesn't act on. Each item is also its block's key."""

    def __init__(self, writer: MessageWriter, kind: str) -> None:
        self.kind = kind
        self.id: str | None = None
        self.done = False
        self._writer = writer

    def open(self, data: dict[str, Any]) -> None:
        """Take the item as it was added."""

    def close(self, data: dict[str, Any]) -> None:
        """Take the item as it was finished."""
        self._writer.server_item(data)

    def review(self, data: dict[str, Any]) -> None:
        """Take a finished item again, as the whole reply lists it."""

    def confirm(self) -> None:
        """Learn that the model went on past this item, so the token limit didn't cut it."""


class Search(Item):
    """A step of the vendor's web search. It says what it did only when it is done."""

    charged = False

    def open(self, data: dict[str, Any]) -> None:
        self._writer.search(self, query_in(data.get("action") or data.get("arguments")))

    def close(self, data: dict[str, Any]) -> None:
        super().close(data)
        action = data.get("action")
        # Opening a page, or looking in one, is free.
        is_search = not isinstance(action, dict) or action.get("type", "search") == "search"
        self.charged = is_search and data.get("status") != "failed"
        self._writer.search(self, query_in(action or data.get("arguments")), done=True)


class Streamed(Item):
    """An item that makes a block."""

    def __init__(self, writer: MessageWriter, kind: str) -> None:
        super().__init__(writer, kind)
        self._finished_parts: dict[str, int] = {}  # where each starts
        self._finished_length = 0

    def write(self, delta: str) -> None:
        """Add text that is known to be new."""
        raise NotImplementedError

    def add(self, delta: str) -> None:
        """Take a delta as the server sent it."""
        self.write(delta)

    def part(self, index: object, text: str, *, finished: bool) -> None:
        """Take all the text so far of one of the item's parts."""
        if text and not self.done and str(index) not in self._finished_parts:
            self._catch_up(text, self._finished_length)
            if finished:
                self._finished_parts[str(index)] = self._finished_length
                self._finished_length += len(text)

    def _catch_up(self, text: str, start: int = 0) -> None:
        """Write as much of ``text`` as hasn't streamed."""
        streamed = self._writer.written(self)[start:]
        rest = text[len(streamed) :]
        # The writer holds back half a surrogate pair, so that one looks unwritten.
        if text.startswith(streamed) and not (len(rest) == 1 and "\ud800" <= rest <= "\udbff"):
            self.write(rest)


class Message(Streamed):
    def __init__(self, writer: MessageWriter, kind: str) -> None:
        super().__init__(writer, kind)
        self.started = False
        self.refused = False
        self._cited: defaultdict[str, dict[int, object]] = defaultdict(dict)  # each part's annotations, by number
        self._replay: dict[str, Any] = {}

    def write(self, delta: str) -> None:
        self._writer.text(self, delta)
        if delta and not self.started:
            self.started = True
            self._writer.sign(self, replay=self._replay)

    add = write  # spares each delta a call

    def open(self, data: dict[str, Any]) -> None:
        if any(part.get("refusal") for part in objects_in(data.get("content"))):
            self.refused = True
        self._replay |= present(data, "id", "phase")
        self._catch_up(text_in(data.get("content")))

    def close(self, data: dict[str, Any]) -> None:
        self.open(data)
        self.review(data)
        self._writer.sign(self, replay=self._replay)
        self._writer.end(self)

    def review(self, data: dict[str, Any]) -> None:
        start = 0
        for index, part in enumerate(objects_in(data.get("content"))):
            for number, annotation in enumerate(objects_in(part.get("annotations"))):
                self.annotate(index, number, annotation, start)
            start += len(text_in(part))

    def annotate(self, part: object, number: object, annotation: dict[str, Any], start: int | None = None) -> None:
        """Cite a source once. Its offsets count from the ``start`` of its part, and the block joins all the parts."""
        cited = self._cited[str(part)]
        if not isinstance(number, int):
            if annotation in cited.values():
                return
            number = len(cited)
        if number not in cited:
            cited[number] = annotation
            start = self._finished_parts.get(str(part), self._finished_length) if start is None else start
            self._writer.cite(self, from_annotation(annotation, start))


class Reasoning(Streamed):
    """It has a summary, the reasoning itself, or both. What streams first is shown as it comes."""

    def __init__(self, writer: MessageWriter, kind: str) -> None:
        super().__init__(writer, kind)
        self._shows_summary: bool | None = None
        self._replay: dict[str, Any] = {}

    def shows(self, summary: bool) -> bool:
        if self._shows_summary is None:
            self._shows_summary = summary
        return self._shows_summary == summary

    def write(self, delta: str) -> None:
        self._writer.thinking(self, delta)

    add = write  # spares each delta a call

    def open(self, data: dict[str, Any]) -> None:
        self._catch_up(text_in(data.get("summary")) or text_in(data.get("content")))

    def close(self, data: dict[str, Any]) -> None:
        summary, content = text_in(data.get("summary")), text_in(data.get("content"))
        shown, other = (content, summary) if self._shows_summary is False else (summary, content)
        self._catch_up(shown)
        if shown and other != shown:
            self.write(other)
        else:
            self._catch_up(other)
        self._writer.start_thinking(self)
        self._remember(item=data)
        self._writer.end(self)

    def review(self, data: dict[str, Any]) -> None:
        item = self._replay["item"]
        if data.get("encrypted_content") and not item.get("encrypted_content"):  # Azure gives it only now
            self._remember(item={**item, "encrypted_content": data["encrypted_content"]})

    def leads_to_server_item(self) -> None:
        """It is refused without that item, which an interrupted turn loses."""
        if self.done:
            self._remember(before_server_item=True)

    def _remember(self, **replay: Any) -> None:
        self._replay |= replay
        self._writer.sign(self, replay=self._replay)


def present(data: dict[str, Any], *names: str) -> dict[str, Any]:
    """Those of these fields that aren't blank."""
    return {name: data[name] for name in names if data.get(name)}
