"""A reply's thinking, and what is needed to send it back."""

from typing import Any

from anyio_events.provider import MessageWriter

from .._shared.fields import without_none

_TEXT_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}
_FIRST = ("thinking", 0)


class Thinking:
    """Writes the thinking blocks of one reply. The first of them holds the replay data of all."""

    def __init__(self, writer: MessageWriter) -> None:
        self._writer = writer
        self._key = _FIRST
        self._field: str | None = None
        self._details: list[tuple[dict[str, Any], list[str]]] = []
        self._signature: str | None = None
        self._signed = False

    def write(self, field: str, text: str) -> None:
        self._field = self._field or field
        self._writer.thinking(self._key, text)

    def add_signature(self, signature: object) -> None:
        """Take the signature of one of Mistral's thinking parts."""
        if signature and isinstance(signature, str):
            self._signature, self._signed = signature, True

    def add_detail(self, piece: dict[str, Any]) -> str:
        """Take a piece of OpenRouter's ``reasoning_details``, and return its text."""
        kind = piece.get("type")
        field = _TEXT_FIELDS.get(str(kind))
        text = piece.get(field) if field else None
        text = text if isinstance(text, str) else ""
        last, texts = self._details[-1] if self._details else ({}, [])
        continues = field and (last.get("type"), last.get("index")) == (kind, piece.get("index"))
        if continues and not (text and last.get("signature")):
            last.update({name: value for name, value in piece.items() if value})
            texts.append(text)
        else:
            self._details.append((piece, [text]))
        if piece.get("signature") or piece.get("data"):
            self._signed = True
            if self._key == _FIRST:
                self._writer.start_thinking(_FIRST)
        return text

    def disown(self) -> None:
        """What was written wasn't thinking after all, so it must not go back as that."""
        self._field = None

    def end(self) -> None:
        """The answer has begun. Thinking that the vendor signed is now whole, even if the reply never will be."""
        if self._key == _FIRST and self._signed:
            self.attach_replay()
        self._writer.end(self._key)
        if self._signed or self._field:
            self._key = ("thinking", self._key[1] + 1)

    def attach_replay(self) -> None:
        details = [
            {**detail, field: "".join(texts)} if (field := _TEXT_FIELDS.get(str(detail.get("type")))) else detail
            for detail, texts in self._details
        ]
        replay = {"details": details} if details else without_none(field=self._field, signature=self._signature)
        self._writer.sign(_FIRST, replay=replay)
