"""The tree that a session's lines make. No I/O.

No object is made for an entry: it is an index, into the lines and their ids. It is a message that follows the entry
before it, unless a table says otherwise. Messages are built when first asked for.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from ..llm import encode_json
from ._entries import WITH_A_MESSAGE, Entry, Envelope, Label, Move, Naming, message_of, now, parse_line

_START = -1  # the index of the place before the first entry, whose id is None


class BadLinkError(ValueError):
    """The entry at ``index`` has no place in the tree."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(reason)
        self.index = index


class Tree:
    """A session in memory. One thread may add to it while others read.

    Attributes:
        header: The first line. Empty if the file had none yet.
        lines: The entries, in the order of the file.
    """

    def __init__(self, header: dict[str, Any]) -> None:
        self.header = header
        self.lines: list[bytes] = []
        self.labels: dict[str, str] = {}
        self.name: str | None = None
        self._ids: list[str] = []
        self._indexes: dict[str | None, int] = {None: _START}
        self._types: dict[int, str] = {}
        self._types_seen: set[str] = set()
        self._parents: dict[int, int] = {}
        self._moves: dict[int, int] = {}
        self._messages: dict[int, object] = {}
        self._latest: dict[str, tuple[int, int]] = {}

    def __len__(self) -> int:
        return len(self._ids)

    # Growing

    def new_line(self, kind: str, fields: dict[str, Any]) -> bytes:
        """An entry that follows the leaf, unless ``fields`` names another parent."""
        while (entry_id := secrets.token_hex(4)) in self._indexes:
            pass
        envelope = {"type": kind, "id": entry_id, "parentId": self.id(self.leaf), "timestamp": now()}
        return encode_json(envelope | fields) + b"\n"

    def append(self, line: bytes, entry: Envelope, message: object) -> Entry:
        """Add a line from :meth:`new_line`, with the ``message`` that it was made from, if any."""
        index = len(self)
        self._messages[index] = message
        self.extend([line], [entry.id], {index: entry})
        return self.entry(index)

    def extend(self, lines: list[bytes], ids: list[str], unusual: Mapping[int, Envelope]) -> None:
        """Add checked lines. Those that are not ``unusual`` are messages that follow the entry before them.

        Raises:
            BadLinkError: The tree is then of no more use.
        """
        known = len(self._indexes)
        self._indexes.update(zip(ids, count(len(self))))
        if len(self._indexes) != known + len(ids):
            self._refuse_repeats(self._ids + ids, unusual)
        for index, entry in unusual.items():
            self._link(index, entry)
        self.lines += lines
        self._ids += ids  # last, since this is what shows them to readers

    def _refuse_repeats(self, ids: list[str], unusual: Mapping[int, Envelope]) -> None:
        """Start over, an entry at a time: a wrong id may show as a broken link long before it shows as a repeat."""
        self._indexes = {None: _START}
        for index, entry_id in enumerate(ids):
            if self._indexes.setdefault(entry_id, index) != index:
                raise BadLinkError(index, f"the id {entry_id!r} is already taken")
            if index in unusual:
                self._link(index, unusual[index])

    def _link(self, index: int, entry: Envelope) -> None:
        if (parent := self._earlier(index, entry.parent_id)) != index - 1:
            self._parents[index] = parent
        if entry.type != "message":
            self._types[index] = entry.type
            self._types_seen.add(entry.type)
        if isinstance(entry, Move):
            self._moves[index] = self._earlier(index, entry.target_id)
        elif isinstance(entry, Naming):
            self.name = (entry.name or "").strip() or None
        elif isinstance(entry, Label) and (label := (entry.label or "").strip()):
            self.labels[entry.target_id] = label
        elif isinstance(entry, Label):
            self.labels.pop(entry.target_id, None)

    def _earlier(self, index: int, entry_id: str | None) -> int:
        if (found := self._indexes.get(entry_id or None, index)) >= index:
            raise BadLinkError(index, f"it refers to {entry_id!r}, which is not an earlier entry")
        return found

    # One entry

    def index(self, entry_id: str) -> int:
        if (index := self._indexes.get(entry_id, _START)) == _START:
            raise KeyError(f"this session has no entry {entry_id!r}")
        return index

    def id(self, index: int) -> str | None:
        return None if index == _START else self._ids[index]

    def type(self, index: int) -> str:
        return self._types.get(index, "message")

    def data(self, index: int) -> dict[str, Any]:
        return parse_line(self.lines[index])

    def message(self, index: int) -> object:
        message = self._messages.get(index)
        if message is None and self.type(index) in WITH_A_MESSAGE:
            message = self._messages[index] = message_of(self.lines[index])
        return message

    def entry(self, index: int) -> Entry:
        parent_id = self.id(self._parents.get(index, index - 1))
        return Entry(self.type(index), self._ids[index], parent_id, self.message(index), self.lines[index])

    def place(self, entry_id: str | None) -> int:
        """Where a move to an entry leads. The record of a move is on no branch, and stands for where that led."""
        index = _START if entry_id is None else self.index(entry_id)
        return self._moves.get(index, index)

    # Branches

    @property
    def leaf(self) -> int:
        """What the next entry will follow."""
        last = len(self._ids) - 1
        return self._moves.get(last, last)

    def ancestry(self, index: int) -> Iterator[int]:
        """An entry, its parent, and so on to the root."""
        parent = self._parents.get
        while index != _START:
            yield index
            index = parent(index, index - 1)

    def branch(self, index: int) -> list[int]:
        return list(self.ancestry(index))[::-1]

    def context(self) -> list[int]:
        """The latest compaction, what it kept, and what followed it. Older history isn't even visited."""
        types, ancestry = self._types, self.ancestry(self.leaf)
        after: list[int] = []
        for index in ancestry:
            if types.get(index) == "compaction":
                break
            after.append(index)
        else:
            return after[::-1]
        data = self.data(index)
        first_kept = self._indexes.get(data.get("firstKeptEntryId") or "", index)
        kept: list[int] = []
        for earlier in ancestry:
            if earlier < first_kept:  # it isn't on this branch
                break
            # pi repeats an older summary that lies among what is kept. Ours have taken it in, and say so.
            if not (types.get(earlier) == "compaction" and data.get("replacesSummaries")):
                kept.append(earlier)
            if earlier == first_kept:
                return [index, *kept[::-1], *after[::-1]]
        return [index, *after[::-1]]

    def latest(self, kind: str) -> dict[str, Any]:
        """The branch's last entry of a type, or nothing. It is asked at each turn, so it looks only at what is new."""
        types, leaf = self._types, self.leaf
        known_at, found = self._latest.get(kind, (_START, _START))
        for index in self.ancestry(leaf if kind in self._types_seen else _START):
            if index == known_at:
                break
            if types.get(index) == kind:
                found = index
                break
        else:
            found = _START
        self._latest[kind] = leaf, found
        return {} if found == _START else self.data(found)
