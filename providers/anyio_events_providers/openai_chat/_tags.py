"""Thinking that a server leaves in the text, between ``<think>`` tags.

Only a tag that opens the reply counts, so an answer that speaks of the tags is left alone. The states are: *opening*,
while the text so far may be the start of the tag; *inside*; *after*, until the first character that isn't blank; and
*done*. A tag may be split anywhere, so what may be the start of one is held back.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkTags:
    """Hands each piece of a reply's text to ``think`` or to ``answer``."""

    def __init__(self, think: Callable[[str], None], answer: Callable[[str], None]) -> None:
        self.state: Literal["opening", "inside", "after", "done"] = "opening"
        self.skipped = 0  # how many characters have been kept out of the answer
        self._think = think
        self._answer = answer
        self._pieces: list[str] = []  # all that came while opening
        self._held = ""

    @property
    def has_begun(self) -> bool:
        return bool(self._pieces)

    def feed(self, text: str) -> None:
        self.skipped += len(text)
        if self.state == "opening":
            self._pieces.append(text)
            self._held = (self._held + text).lstrip()
            if not self._held.startswith(_OPEN):
                if not _OPEN.startswith(self._held):
                    self.flush()
                return
            self.state, text, self._held = "inside", self._held.removeprefix(_OPEN), ""
        if self.state == "inside":
            thinking, closed, text = (self._held + text).partition(_CLOSE)
            start = thinking.rfind("<")
            may_close = not closed and start >= 0 and _CLOSE.startswith(thinking[start:])
            self._held = thinking[start:] if may_close else ""
            self._think(thinking[:start] if may_close else thinking)
            if not closed:
                return
            self.state = "after"
        if text := text.lstrip():
            self.state = "done"
            self.skipped -= len(text)
            self._answer(text)

    def flush(self) -> None:
        """Hand over what was held back, since it isn't a tag after all."""
        if self.state == "opening":
            self.state, self.skipped = "done", 0
            for piece in self._pieces:
                self._answer(piece)
        elif self.state == "inside":
            self._think(self._held)
        self._held = ""
