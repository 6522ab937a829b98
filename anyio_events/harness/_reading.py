"""From a file's lines to a tree, or to an error that names the line. No I/O.

Every line is checked, so that damage is found at once. The work is arranged for the processor's cache: lines are
checked a batch at a time, as they are read, and all their ids are indexed in one step at the end.
"""

from __future__ import annotations

import codecs
import json
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

from ._entries import Envelope, checked_entry, checked_header
from ._file import SessionError
from ._skimming import skim
from ._tree import BadLinkError, Tree

_HEADER_START = b'{"type":"session"'


def read_tree(batches: Iterable[list[bytes]], source: object) -> tuple[Tree, bytes]:
    """The tree, and a last line that a crash cut short, if any. A file that has no header yet gives an empty one."""
    reader = _Reader(source)
    for batch in batches:
        reader.read(batch)
        if reader.torn:  # anything more is the rest of that line, from a writer that was in the middle of it
            break
    return reader.tree(), reader.torn


class _Reader:
    def __init__(self, source: object) -> None:
        self.source = source
        self.header: dict[str, Any] = {}
        self.lines: list[bytes] = []
        self.ids: list[str] = []
        self.unusual: dict[int, Envelope] = {}
        self.gaps: list[int] = []  # for each line that is no entry, how many entries came before it
        self.torn = b""

    def read(self, batch: list[bytes]) -> None:
        ids, lines = self.ids, self.lines
        previous = ids[-1] if ids else None
        utf8 = _is_utf8(b"".join(batch))
        quick = utf8 and bool(self.header)
        for line in batch:
            try:
                plain = skim(line) if quick else None
            except (ValueError, RecursionError):
                plain = None
            if plain is None:
                self._read_carefully(line)
                if self.torn:
                    return
                previous, quick = ids[-1] if ids else None, utf8 and bool(self.header)
                continue
            if plain.parent_id != previous:
                self.unusual[len(ids)] = Envelope(plain.type, plain.id, plain.parent_id, plain.timestamp)
            ids.append(previous := plain.id)
            lines.append(line)

    def _read_carefully(self, line: bytes) -> None:
        index = len(self.ids)
        text = line if index or self.gaps else line.removeprefix(codecs.BOM_UTF8)
        try:
            if text.strip() and self.header:
                self.unusual[index] = entry = checked_entry(text)
                self.ids.append(entry.id)
                self.lines.append(text)
                return
            if text.strip():
                self.header = checked_header(text)
        except (ValueError, RecursionError) as error:
            if not self._is_torn(line, error):
                self.tree()  # a bad link on an earlier line comes first
                raise self._refusal(index, error) from None
            self.torn = line
        self.gaps.append(index)

    def _is_torn(self, line: bytes, error: Exception) -> bool:
        if line.endswith(b"\n") or not isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
            return False
        if _runs_on(error):  # then it holds a whole entry
            return False
        return bool(self.header) or _HEADER_START.startswith(line[: len(_HEADER_START)])

    def tree(self) -> Tree:
        tree = Tree(self.header)
        try:
            tree.extend(self.lines, self.ids, self.unusual)
        except BadLinkError as error:
            raise self._refusal(error.index, error) from None
        return tree

    def _refusal(self, index: int, error: Exception) -> SessionError:
        what = "is damaged" if self.header else "is not the header of a session"
        return SessionError(
            f"{self.source}: line {index + bisect_right(self.gaps, index) + 1} {what}: {_reason(error)}"
        )


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _runs_on(error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) and error.msg == "Extra data"


def _reason(error: Exception) -> str:
    if _runs_on(error):
        return "more follows its JSON; each entry needs a line of its own, ending in LF or CRLF"
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON ({error.msg}: column {error.colno})"
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8"
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
