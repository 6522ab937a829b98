"""The arguments of one call, from servers that may repeat themselves.

A fragment normally adds to those before it. Some servers send all the text so far in each fragment instead, and some
send the whole of it again at the end. But ``{"a":`` followed by ``{"a":1}`` may also be the start of a nested object,
and a call that was cut must never look whole. So a fragment counts as a repeat only once adding it can't be valid JSON.
Until that is known it is held back, and if that is never known it is added.
"""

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
        self._opening: str | None = None  # the first character, with which any repeat begins
        self._held: list[str] = []  # fragments that may be a repeat
        self._cumulative = False  # whether the server is known to send all the text so far in each fragment
        self._unread: list[str] = []  # what has been written since whole() last looked
        # What whole() has learnt from the text before that:
        self._length = 0
        self._quotes = 0  # how many quotation marks opened or closed a string
        self._backslash = ""  # one at the very end, which escapes what comes next
        self._whole: dict[str, object] | None = None

    def add(self, fragment: str) -> None:
        if self._opening is None:
            self.write(fragment)
        elif self._held or fragment[:1] == self._opening:
            self._add_possible_repeat(fragment)
        else:
            self._unread.append(fragment)
            self._writer.arguments(self._key, fragment)

    def write(self, text: str) -> None:
        """Add text that is known to follow what was written. It stands in for whatever was held back."""
        if text:
            self._opening = self._opening or text[0]
            self._held = []
            self._unread.append(text)
            self._writer.arguments(self._key, text)

    def flush(self) -> None:
        """No more will come, so write what was held back, unless it only repeats whole arguments."""
        held, self._held = "".join(self._held), []
        if held and not self.repeated_by(held):
            self.write(held)

    def whole(self) -> dict[str, object] | None:
        """The arguments that were written, if they are a whole object."""
        text, self._unread = "".join(self._unread), []
        self._length += len(text)
        unescaped = (self._backslash + text).replace("\\\\", "").replace('\\"', "")
        self._quotes += unescaped.count('"')
        self._backslash = "\\" if unescaped.endswith("\\") else ""
        if text.strip():
            # Code in a string has many braces, and to parse all the text at each of them would take quadratic time.
            may_be_whole = text.rstrip().endswith("}") and self._quotes % 2 == 0
            self._whole = _object(self._writer.written(self._key)) if may_be_whole else None
        return self._whole

    def repeated_by(self, text: str) -> bool:
        """Whether the arguments are whole, and ``text`` tells them again, in any spacing."""
        value = self.whole()
        return value is not None and _object(text) == value

    def _add_possible_repeat(self, fragment: str) -> None:
        if not fragment:
            return
        held = self._held
        if self.whole() is not None:  # Nothing can follow whole arguments, so this is a repeat or a fault.
            held.append(fragment)
            if fragment.rstrip().endswith("}") and self.repeated_by(fragment):
                held.clear()
            return
        written = self._writer.written(self._key) if len(fragment) >= self._length else None
        extends = written is not None and fragment.startswith(held[-1] if held else written)
        if written is None or not extends or not (self._cumulative or _could_be_json(fragment)):
            # It doesn't tell all the text so far, so it is more text, and so is what was held back.
            self.flush()
            self.write(fragment)
        elif self._cumulative or not _could_be_json("".join([written, *held, fragment])):
            # It tells all the text so far, and can't be more text.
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
