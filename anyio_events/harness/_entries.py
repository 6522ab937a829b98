"""The lines of pi's session format, version 3, and the tree that they make. No I/O.

Every line is checked when it is added, so that damage is found at once. All that is kept of it is the line itself and
its place in the tree, in objects that the garbage collector doesn't track; messages are built when first asked for.
"""

from __future__ import annotations

import codecs
import json
import os
import secrets
import uuid
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import attrs
import msgspec

from ..llm._json import encode_json
from ._file import SessionError
from ._stored_messages import MessageForm, load_message

_VERSION = 3
_HEADER_START = b'{"type":"session"'
_Id = Annotated[str, msgspec.Meta(min_length=1)]

# The fields that we rely on, of the types that we know.
_FIELDS: dict[str, dict[str, Any]] = {
    "message": {"message": dict},
    "leaf": {"targetId": str | None},
    "label": {"targetId": str, "label": str | None},
    "session_info": {"name": str | None},
    "model_change": {"provider": str, "modelId": str},
    "thinking_level_change": {"thinkingLevel": str},
    "active_tools_change": {"activeToolNames": list[str]},
    "compaction": {"summary": str, "firstKeptEntryId": str | None},
    "branch_summary": {"summary": str | None},
}
_ROLES = {"compaction": "compactionSummary", "branch_summary": "branchSummary", "custom_message": "custom"}


class _Envelope(msgspec.Struct, rename="camel", gc=False):
    type: str
    id: _Id
    parent_id: str | None
    timestamp: _Id


class _PlainMessage(msgspec.Struct, rename="camel", gc=False):
    """Nearly every line is one of these, and is checked in a single call."""

    type: Literal["message"]
    id: _Id
    parent_id: str | None
    timestamp: _Id
    message: MessageForm


_decode_plain = msgspec.json.Decoder(_PlainMessage).decode


class Node(msgspec.Struct, gc=False):
    """An entry's place in the tree."""

    type: str
    id: str
    parent_id: str | None
    line: bytes

    def data(self) -> dict[str, Any]:
        return _parse(self.line)


@attrs.frozen
class Entry:
    """One line of a session.

    Attributes:
        type: ``message``, ``compaction``, ``custom``, another of pi's types, or one that we don't know.
        id: Unique in the session.
        parent_id: The entry that it follows, or None.
        message: What it adds to the history, if anything. One that isn't meant for a model is, when read from a
            file, the ``dict`` that was stored.
    """

    type: str
    id: str
    parent_id: str | None
    message: Any = attrs.field(hash=False)
    _line: bytes = attrs.field(repr=False, alias="line")

    @property
    def data(self) -> dict[str, Any]:
        """All of its JSON, with pi's names, and with the fields that we don't know."""
        return _parse(self._line)


def _parse(line: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(line, type=dict[str, Any])
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # JavaScript writes half of a surrogate pair as an escape, which msgspec refuses.
        return msgspec.json.decode(encode_json(json.loads(line.decode())), type=dict[str, Any])


def _message_of(data: dict[str, Any]) -> object:
    kind = data["type"]
    if kind == "message":
        return load_message(data["message"])
    if kind not in _ROLES or (kind == "branch_summary" and not data.get("summary")):
        return None
    milliseconds = 0
    with suppress(ValueError):
        milliseconds = round(datetime.fromisoformat(data["timestamp"]).timestamp() * 1000)
    return load_message({**data, "role": _ROLES[kind], "timestamp": milliseconds})


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def new_header(**more: object) -> dict[str, Any]:
    try:
        folder = os.getcwd()
    except OSError:  # it was removed, and pi requires one
        folder = os.sep
    return {"type": "session", "version": _VERSION, "id": str(uuid.uuid4()), "timestamp": _now(), "cwd": folder, **more}


class Tree:
    """A session in memory.

    Attributes:
        header: The first line. Empty if the file had none yet.
        nodes: By id, in the order of the file.
        leaf_id: What the next entry will follow.
        torn: A last line that a crash cut short.
    """

    def __init__(self, header: dict[str, Any]) -> None:
        self.header = header
        self.nodes: dict[str, Node] = {}
        self.leaf_id: str | None = None
        self.labels: dict[str, str] = {}
        self.name: str | None = None
        self.torn = b""
        self.messages: dict[str, object] = {}
        self._latest: dict[str, tuple[str | None, Node | None]] = {}

    @classmethod
    def parse(cls, lines: list[bytes], source: object) -> Tree:
        """Raises :class:`SessionError`, naming the line."""
        tree = cls({})
        nodes = tree.nodes
        for number, line in enumerate(lines, 1):
            try:
                # The usual line follows the leaf. That needs no look-up, and its parent's id needn't be kept twice.
                plain = _decode_plain(line)
                node = Node("message", plain.id, tree.leaf_id, line)
                if plain.parent_id == tree.leaf_id and tree.header and nodes.setdefault(plain.id, node) is node:
                    tree.leaf_id = plain.id
                    continue
            except (ValueError, RecursionError):
                pass
            try:
                tree._add_any(line.removeprefix(codecs.BOM_UTF8) if number == 1 else line)
            except (ValueError, RecursionError) as error:
                if not tree._is_torn(line, error):
                    what = "is damaged" if tree.header else "is not the header of a session"
                    raise SessionError(f"{source}: line {number} {what}: {_reason(error)}") from None
                tree.torn = line
        return tree

    def _is_torn(self, line: bytes, error: Exception) -> bool:
        if line.endswith(b"\n") or not isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
            return False
        if _runs_on(error):  # then it holds a whole entry
            return False
        return bool(self.header) or _HEADER_START.startswith(line[: len(_HEADER_START)])

    def _add_any(self, line: bytes) -> None:
        if line.strip() and self.header:
            self.add(*self.check(line))
        elif line.strip():
            self._set_header(_parse(line))

    def _set_header(self, header: dict[str, Any]) -> None:
        if header.get("type") != "session" or not isinstance(header.get("id"), str):
            raise ValueError("it needs the type 'session' and an id")
        if header.get("version") != _VERSION:
            raise ValueError(f"its version is {header.get('version')!r}, and only {_VERSION} can be read")
        self.header = header

    def check(self, line: bytes) -> tuple[Node, dict[str, Any]]:
        """Read a line that is to be added. Raises ``ValueError``."""
        data = _parse(line)
        entry = msgspec.convert(data, _Envelope)
        for name, kind in _FIELDS.get(entry.type, {}).items():
            try:
                msgspec.convert(data.get(name), kind)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        _message_of(data)
        if entry.id in self.nodes:
            raise ValueError(f"the id {entry.id!r} is already taken")
        for earlier in entry.parent_id, data.get("targetId") if entry.type == "leaf" else None:
            if earlier and earlier not in self.nodes:
                raise ValueError(f"it refers to {earlier!r}, which is not an earlier entry")
        return Node(entry.type, entry.id, entry.parent_id or None, line), data

    def add(self, node: Node, data: dict[str, Any]) -> None:
        self.nodes[node.id] = node
        self.leaf_id = (data.get("targetId") or None) if node.type == "leaf" else node.id
        if node.type == "session_info":
            self.name = (data.get("name") or "").strip() or None
        elif node.type == "label" and (label := (data.get("label") or "").strip()):
            self.labels[data["targetId"]] = label
        elif node.type == "label":
            self.labels.pop(data["targetId"], None)

    def new_line(self, kind: str, fields: dict[str, Any]) -> bytes:
        """An entry that follows the leaf, unless ``fields`` names another parent."""
        while (entry_id := secrets.token_hex(4)) in self.nodes:
            pass
        envelope = {"type": kind, "id": entry_id, "parentId": self.leaf_id, "timestamp": _now()}
        return encode_json(envelope | fields) + b"\n"

    def message(self, node: Node) -> object:
        message = self.messages.get(node.id)
        if message is None and (node.type == "message" or node.type in _ROLES):
            try:
                message = _decode_plain(node.line).message.load()
            except ValueError:
                message = _message_of(node.data())
            self.messages[node.id] = message
        return message

    def entry(self, node: Node) -> Entry:
        return Entry(node.type, node.id, node.parent_id, self.message(node), node.line)

    def context(self) -> list[Node]:
        """The latest compaction, what it kept, and what followed it. Older history isn't even visited."""
        after: list[Node] = []
        for node in self.ancestry(self.leaf_id):
            if node.type == "compaction":
                break
            after.append(node)
        else:
            return after[::-1]
        data = node.data()
        first_kept = data.get("firstKeptEntryId")
        kept: list[Node] = []
        for earlier in self.ancestry(node.parent_id if first_kept in self.nodes else None):
            # pi repeats an older summary that lies among what is kept. Ours have taken it in, and say so.
            if not (earlier.type == "compaction" and data.get("replacesSummaries")):
                kept.append(earlier)
            if earlier.id == first_kept:
                return [node, *kept[::-1], *after[::-1]]
        return [node, *after[::-1]]

    def latest(self, kind: str) -> dict[str, Any]:
        """The branch's last entry of a type, or nothing. It is asked at each turn, so it looks only at what is new."""
        leaf_id = self.leaf_id
        known_at, found = self._latest.get(kind, (None, None))
        for node in self.ancestry(leaf_id):
            if node.id == known_at:
                break
            if node.type == kind:
                found = node
                break
        else:
            found = None
        self._latest[kind] = leaf_id, found
        return found.data() if found else {}

    def ancestry(self, entry_id: str | None) -> Iterator[Node]:
        """An entry, its parent, and so on to the root."""
        while entry_id is not None:
            node = self.nodes[entry_id]
            yield node
            entry_id = node.parent_id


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
