"""The arguments of one call, from servers that may repeat themselves.

A fragment normally adds to those before it. Some servers send all the text so far in each fragment instead, and some
send the whole of it again at the end. But ``{"a":`` followed by ``{"a":1}`` may also be the start of a nested object,
and a call that was cut must never look whole. So a fragment counts as a repeat only once adding it can't be valid JSON.
Until that is known it is held back, and if that is never known it is added.
"""

from __future__ import annotations

import re
from collections.abc import Hashable

import msgspec

from anyio_events.provider import MessageWriter, payload_parser

_parse_object = payload_parser(dict)


class Arguments:
    """Writes fragments to the call at ``key``."""

    def __init__(self, writer: MessageWriter, key: Hashable) -> None:
        self._writer = writer
        self._key = key
        self._opening = ""  # the first character, with which any repeat begins
        self._length = 0
        self._unparsed = ""  # the last fragment that isn't blank, until the arguments have been parsed with it
        self._whole: dict[str, object] | None = None
        self._held: list[str] = []
        self._cumulative = False

    def add(self, fragment: str) -> None:
        if not fragment:
            return
        if self._held or fragment[0] == self._opening:
            self._add_possible_repeat(fragment)
        else:
            self.write(fragment)

    def write(self, text: str) -> None:
        """Add text that is known to follow what was written. It stands in for whatever was held back."""
        if not text:
            return
        if self._held:
            self._held = []
        if not self._length:
            self._opening = text[:1]
        self._length += len(text)
        if not text.isspace():
            self._unparsed = text
        self._writer.arguments(self._key, text)

    def flush(self) -> None:
        """No more will come, so write what was held back, unless it only repeats whole arguments."""
        held, self._held = "".join(self._held), []
        if held and not self.repeated_by(held):
            self.write(held)

    def whole(self) -> dict[str, object] | None:
        """The arguments that were written, if they are a whole object."""
        if self._unparsed:
            may_be_whole = self._unparsed.rstrip().endswith("}")
            self._whole = _object(self._writer.written(self._key)) if may_be_whole else None
            self._unparsed = ""
        return self._whole

    def repeated_by(self, text: str) -> bool:
        """Whether the arguments are whole, and ``text`` tells them again, in any spacing."""
        value = self.whole()
        return value is not None and _object(text) == value

    def _add_possible_repeat(self, fragment: str) -> None:
        held = self._held
        if self.whole() is not None:
            held.append(fragment)
            if fragment.rstrip().endswith("}") and self.repeated_by(fragment):
                held.clear()
            return
        written = self._writer.written(self._key) if len(fragment) >= self._length else None
        extends = written is not None and fragment.startswith(held[-1] if held else written)
        if written is None or not extends or not (self._cumulative or _could_be_json(fragment)):
            self.flush()
            self.write(fragment)
        elif self._cumulative or not _could_be_json("".join([written, *held, fragment])):
            self._cumulative = True
            held.clear()
            self.write(fragment[len(written) :])
        else:
            held.append(fragment)


def _object(text: str) -> dict[str, object] | None:
    try:
        return _parse_object(text.encode(errors="replace"))
    except ValueError:
        return None


def _could_be_json(text: str) -> bool:
    """Whether ``text`` is JSON or the start of it. Raw newlines and odd escapes, which we accept, are blanked first."""
    try:
        msgspec.json.decode(re.sub(r"[\x00-\x1f]|\\[\\u]", " ", text).encode(errors="replace"), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        return "malformed" not in str(error)
    return True
