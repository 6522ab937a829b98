"""The output items of a reply. Each may be told three times: in deltas, when it is done, and when the reply is."""

from __future__ import annotations

from typing import Any

from anyio_events.provider import MessageWriter, encode_json

from .._shared.openai.arguments import Arguments
from .._shared.openai.parts import text_in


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


class Streamed(Item):
    """An item that makes a block."""

    def __init__(self, writer: MessageWriter, kind: str) -> None:
        super().__init__(writer, kind)
        self._finished_parts: set[str] = set()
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
                self._finished_parts.add(str(index))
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
        self._replay: dict[str, Any] = {}

    def write(self, delta: str) -> None:
        self._writer.text(self, delta)
        if delta and not self.started:
            self.started = True
            self._writer.sign(self, replay=self._replay)

    add = write  # spares each delta a call

    def open(self, data: dict[str, Any]) -> None:
        parts = data.get("content")
        if isinstance(parts, list) and any(isinstance(part, dict) and part.get("refusal") for part in parts):
            self.refused = True
        self._replay |= _given(data, "id", "phase")
        self._catch_up(text_in(data.get("content")))

    def close(self, data: dict[str, Any]) -> None:
        self.open(data)
        self._writer.sign(self, replay=self._replay)
        self._writer.end(self)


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

    add = write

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


class Call(Streamed):
    def __init__(self, writer: MessageWriter, kind: str) -> None:
        super().__init__(writer, kind)
        self._early: list[str] | None = []  # arguments that came before the name; None once it has
        self._arguments = Arguments(writer, self)

    def write(self, delta: str) -> None:
        self._arguments.write(delta)

    def add(self, delta: str) -> None:
        if self._early is None:
            self._arguments.add(delta)
        else:
            self._early.append(delta)

    def part(self, index: object, text: str, *, finished: bool) -> None:
        if self._early is None:
            super().part(index, text, finished=finished)
        elif text:
            self._early = [text]

    def open(self, data: dict[str, Any]) -> None:
        if data.get("name"):
            self._update(data)

    def close(self, data: dict[str, Any]) -> None:
        self._update(data)
        self._arguments.flush()
        self._writer.end(self, cut=data.get("status") == "incomplete")

    def _update(self, data: dict[str, Any]) -> None:
        if (early := self._early) is not None:
            self._early = None
            self._writer.start_tool_call(self, str(data.get("call_id") or ""), str(data.get("name") or ""))
            for delta in early:
                self.add(delta)
        self._writer.sign(self, replay=_given(data, "id", "namespace", "caller"))
        arguments = data.get("arguments")
        if arguments and (arguments != "{}" or self.done):  # at first, "{}" is only a placeholder
            self._catch_up(arguments if isinstance(arguments, str) else encode_json(arguments).decode())


def new_item(writer: MessageWriter, kind: str) -> Item:
    return {"message": Message, "reasoning": Reasoning, "function_call": Call}.get(kind, Item)(writer, kind)


def _given(data: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: data[name] for name in names if data.get(name)}
