"""Thinking that a server leaves in the text, between ``<think>`` tags.

Only a tag that opens the reply counts, so an answer that speaks of the tags is left alone. The states are:

- *opening*, while the text so far is blank or may be the start of the tag;
- *inside*, until the closing tag;
- *after*, while all that has followed it is blank. That is dropped, but for the indentation of the answer's first line;
- *done*, when all further text is the answer.

A tag may be split anywhere, so what may be the start of one is held back. A model that ends its reply without
ever closing the tag was writing about it. That is known only at the end, when the whole text is given as the answer.
"""

from collections.abc import Callable
from typing import Literal

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkTags:
    """Hands each piece of a reply's text to ``think`` or to ``answer``."""

    def __init__(self, think: Callable[[str], None], answer: Callable[[str], None]) -> None:
        self._state: Literal["opening", "inside", "after", "done"] = "opening"
        self.skipped = 0  # how many characters have been kept out of the answer
        self._think = think
        self._answer = answer
        self._pieces: list[str] = []  # all that came before the state was done
        self._held = ""

    @property
    def has_begun(self) -> bool:
        return bool(self._pieces)

    @property
    def is_open(self) -> bool:
        return self._state == "inside"

    def feed(self, text: str) -> None:
        if self._state == "done":
            self._answer(text)
            return
        self._pieces.append(text)
        self.skipped += len(text)
        if self._state == "inside" and not self._held and "<" not in text:
            self._think(text)
            return
        if self._state == "opening":
            text = self._read_opening(text)
        if self._state == "inside":
            text = self._read_inside(text)
        if self._state == "after":
            self._read_after(text)

    def flush(self) -> None:
        """Hand over what was held back, since it isn't a tag after all."""
        if self._state == "opening":
            self.take_as_text()
        elif self._state == "inside":
            self._think(self._held)
        self._held = ""

    def take_as_text(self) -> None:
        """Give all that has come as the answer, tag and all."""
        self._state, self._held, self.skipped = "done", "", 0
        for piece in self._pieces:
            self._answer(piece)

    def _read_opening(self, text: str) -> str:
        """Returns what follows the opening tag."""
        self._held = (self._held + text).lstrip()
        if self._held.startswith(_OPEN):
            self._state, text, self._held = "inside", self._held.removeprefix(_OPEN), ""
        elif not _OPEN.startswith(self._held):
            self.flush()
        return text

    def _read_inside(self, text: str) -> str:
        """Returns what follows the closing tag."""
        thinking, closed, rest = (self._held + text).partition(_CLOSE)
        start = thinking.rfind("<")
        may_close = not closed and start >= 0 and _CLOSE.startswith(thinking[start:])
        self._held = thinking[start:] if may_close else ""
        self._think(thinking.removesuffix(self._held))
        if closed:
            self._state = "after"
        return rest

    def _read_after(self, text: str) -> None:
        answer = text.lstrip()
        _, newline, indentation = text.removesuffix(answer).rpartition("\n")
        if newline:
            self._held = newline + indentation
        elif self._held:
            self._held += indentation
        if answer:
            answer = self._held.removeprefix("\n") + answer
            self._state, self._held = "done", ""
            self.skipped -= len(answer)
            self._answer(answer)
