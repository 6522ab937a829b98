"""The tree that a session's entries make. No I/O.

An entry is known by its index, which is its place in the order of writing. So a parent's index is always lower than
its child's. The record of a move (a ``leaf`` entry) is on no branch: it only says what the next entry will follow.
"""

import secrets
from collections.abc import Iterator
from typing import Any

from ...llm import encode_json_parts
from ._entries import Entry, Envelope, Label, Move, Naming, now

_START = -1  # the index of the place before the first entry, whose id is None


class Tree:
    """A session in memory. One thread may add to it while others read.

    Attributes:
        header: The first line.
        entries: Those of all branches, in the order of writing.
    """

    def __init__(self, header: dict[str, Any]) -> None:
        self.header = header
        self.entries: list[Entry] = []
        self.labels: dict[str, str] = {}
        self.name: str | None = None
        self._indexes: dict[str | None, int] = {None: _START}
        self._parents: list[int] = []
        self._moves: dict[int, int] = {}
        self._latest: dict[str, tuple[int, int]] = {}  # for a type: the leaf at the last search, and what it found

    # Growing

    def new_line(self, kind: str, fields: dict[str, Any]) -> bytes:
        """An entry that follows the leaf, unless ``fields`` names another parent."""
        while (entry_id := secrets.token_hex(4)) in self._indexes:
            pass
        envelope = {"type": kind, "id": entry_id, "parentId": self.id(self.leaf), "timestamp": now()}
        return b"".join(encode_json_parts(envelope | fields))

    def add(self, entry: Entry, fields: Envelope | None = None) -> None:
        """Raises ``ValueError``, and changes nothing, if the entry has no place in the tree."""
        if entry.id in self._indexes:
            raise ValueError(f"the id {entry.id!r} is already taken")
        index, parent = len(self.entries), self._earlier(entry.parent_id)
        if entry.type != "message":
            self._apply(index, fields)
        # In this order, a reader in another thread finds nothing half added.
        self._parents.append(parent)
        self.entries.append(entry)
        self._indexes[entry.id] = index

    def _apply(self, index: int, fields: Envelope | None) -> None:
        if isinstance(fields, Move):
            self._moves[index] = self._earlier(fields.target_id)
        elif isinstance(fields, Naming):
            self.name = (fields.name or "").strip() or None
        elif isinstance(fields, Label) and (label := (fields.label or "").strip()):
            self.labels[fields.target_id] = label
        elif isinstance(fields, Label):
            self.labels.pop(fields.target_id, None)

    def _earlier(self, entry_id: str | None) -> int:
        if (index := self._indexes.get(entry_id or None)) is None:
            raise ValueError(f"it refers to {entry_id!r}, which is not an earlier entry")
        return index

    # One entry

    def index(self, entry_id: str) -> int:
        if (index := self._indexes.get(entry_id, _START)) == _START:
            raise KeyError(f"this session has no entry {entry_id!r}")
        return index

    def id(self, index: int) -> str | None:
        return None if index == _START else self.entries[index].id

    def place(self, entry_id: str | None) -> int:
        """Where a move to an entry leads. The record of a move stands for where that led."""
        index = _START if entry_id is None else self.index(entry_id)
        return self._moves.get(index, index)

    # Branches

    @property
    def leaf(self) -> int:
        """What the next entry will follow."""
        last = len(self.entries) - 1
        return self._moves.get(last, last)

    def ancestry(self, index: int) -> Iterator[int]:
        """An entry, its parent, and so on to the root."""
        parents = self._parents
        while index != _START:
            yield index
            index = parents[index]

    def newest_first(self) -> Iterator[Entry]:
        return map(self.entries.__getitem__, self.ancestry(self.leaf))

    def branch(self, index: int) -> list[Entry]:
        return [self.entries[each] for each in self.ancestry(index)][::-1]

    def context(self, leaf: int) -> list[int]:
        """A branch's latest compaction, what it kept, and what followed it. Older history isn't even visited."""
        entries, ancestry = self.entries, self.ancestry(leaf)
        after: list[int] = []
        for index in ancestry:
            if entries[index].type == "compaction":
                break
            after.append(index)
        else:
            return after[::-1]
        data = entries[index].data
        first_kept = self._indexes.get(data.get("firstKeptEntryId") or "", index)
        kept: list[int] = []
        for earlier in ancestry:
            if earlier < first_kept:  # it isn't on this branch
                break
            # pi repeats an older summary that lies among what is kept. Ours have taken it in, and say so.
            if not (entries[earlier].type == "compaction" and data.get("replacesSummaries")):
                kept.append(earlier)
            if earlier == first_kept:
                return [index, *kept[::-1], *after[::-1]]
        return [index, *after[::-1]]

    def latest(self, kind: str) -> dict[str, Any]:
        """The branch's last entry of a type, or nothing. It is asked at each turn, so it looks only at what is new."""
        entries, leaf = self.entries, self.leaf
        known_at, found = self._latest.get(kind, (_START, _START))
        for index in self.ancestry(leaf):
            if index == known_at:
                break
            if entries[index].type == kind:
                found = index
                break
        else:
            found = _START
        self._latest[kind] = leaf, found
        return {} if found == _START else entries[found].data
