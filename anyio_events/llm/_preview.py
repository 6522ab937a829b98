"""What the start of some JSON says so far, without parsing all of it again at every delta.

A *checkpoint* is a place in the text, just before a comma or inside a string value, with the value of all that
precedes it. To read on from there, the rest of the text is parsed behind a made-up *opening* that starts the same
containers again, and the result is merged into a copy of that value::

    the text        {"id": 7, "rows": [1, 2 | , 3, 4
    is parsed as    {"<placeholder>": [0      , 3, 4

Only the containers that are still open are copied, so a value that was given out never changes. Any thread may read,
since a checkpoint is one tuple, replaced whole.
"""

import os
import re
from typing import Any, NamedTuple

from ._json import parse_model_json, preview_json

#: The checkpoint moves when about this many characters have come after it.
STEP = 256

_PLACEHOLDER = os.urandom(4).hex()
# A string stops before an escape that isn't whole yet, or half a surrogate pair whose other half may follow.
_TOKEN = (
    r'(?s)[][{},:]|"(?:[^"\\]++|\\[^u]|\\u(?![dD][89abAB])....'
    r'|\\u[dD][89abAB]..(?:\\u[dD][c-fC-F]..|(?=[^\\]|\\[^u]|\\u(?![dD][c-fC-F])....)))*+(")?'
)


class _Checkpoint(NamedTuple):
    offset: int
    opening: str
    value: Any
    keys: tuple[str | None, ...]  # the way down to the innermost open value; None is the last item of a list
    next_at: int  # how long the text must be before another checkpoint is looked for


_START = _Checkpoint(0, "", None, (), STEP)


class Preview:
    """Reads the growing text of one block. Each text that it is given must be a prefix of that block's whole text."""

    __slots__ = ("_checkpoint",)

    def __init__(self) -> None:
        self._checkpoint = _START

    def __reduce__(self) -> tuple[Any, ...]:
        return Preview, ()  # A copy of an early snapshot must hold nothing that came later.

    def read(self, text: str, start: int = 0) -> Any:
        """The same as ``preview_json(text[start:])``. ``start`` must be the same each time."""
        point = self._checkpoint
        try:
            if len(text) >= point.next_at:
                point = self._checkpoint = _advanced(point, text, start)
            if not 0 < point.offset <= len(text):
                return preview_json(text[start:])
            return _read_on(point, text[point.offset :])
        except ValueError:
            self._checkpoint = point._replace(next_at=max(point.next_at, 2 * len(text)))
            return None


def _read_on(point: _Checkpoint, rest: str) -> Any:
    new = parse_model_json(point.opening + rest, partial=True)
    return _merged(point.value, new, point.keys, 0) if point.offset else new


def _merged(old: Any, new: Any, keys: tuple[str | None, ...], depth: int) -> Any:
    """``new`` starts with the rest of what was open in ``old``, or with a placeholder if nothing was."""
    if type(old) is str:
        return old + new
    if type(old) is list:
        merged = old + new[1:]
        if depth < len(keys):
            merged[len(old) - 1] = _merged(old[-1], new[0], keys, depth + 1)
        return merged
    rest = new.pop(_PLACEHOLDER, None)
    if depth < len(keys):
        return {**old, keys[depth]: _merged(old[keys[depth]], rest, keys, depth + 1), **new}
    return old | new


def _advanced(point: _Checkpoint, text: str, start: int) -> _Checkpoint:
    """The last checkpoint in ``text``."""
    offset = point.offset or start
    scanned = point.opening + text[offset:]
    found = _last_place(scanned)
    if found is None or found[0] <= len(point.opening):
        # Waiting for twice as much keeps the scans of a text that has no such place linear.
        return point._replace(next_at=2 * len(text) - offset + STEP)
    end, stack, in_string = found
    opening = "".join(["[" if each == "[" else f'{{"{_PLACEHOLDER}":' for each in stack]) + ('"' if in_string else "0")
    keys = [None if each == "[" else parse_model_json(each) for each in (stack if in_string else stack[:-1])]
    keys = [point.keys[depth] if key == _PLACEHOLDER else key for depth, key in enumerate(keys)]
    value = _read_on(point, scanned[len(point.opening) : end] + ('"' if in_string else ","))
    return _Checkpoint(offset + end - len(point.opening), opening, value, tuple(keys), len(text) + STEP)


def _last_place(text: str) -> tuple[int, list[str], bool] | None:
    """Where the last checkpoint can be, what is open there, and whether that is inside a string.

    In the stack, a list is ``[``. An object is the JSON of the key whose value is being read, or else ``{``.
    """
    stack: list[str] = []
    place = None
    string = ""
    for match in re.finditer(_TOKEN, text):
        token = match[0]
        if token[0] == '"':
            if match[1] is None:
                return place if stack[-1:] == ["{"] else (match.end(), stack, True)
            string = token
        elif token in "[{":
            stack.append(token)
        elif not stack:
            break
        elif token == ":":
            stack[-1] = string
        elif token == ",":
            stack[-1] = "[" if stack[-1] == "[" else "{"
            place = match.start(), stack.copy(), False
        else:
            stack.pop()
            if not stack:
                break
    return place
