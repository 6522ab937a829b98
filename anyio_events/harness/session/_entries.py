"""What one line of pi's session format, version 3, must hold, and what it means. No I/O."""

import json
import os
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import attrs
import msgspec

from ...llm import Message, MessageForm, SystemMessage, encode_json, from_json
from ._large_lines import LARGE, parse_with_files
from ._store import SessionError
from ._stored_messages import load_message

_VERSION = 3
_NOT_BUILT = ...  # in place of a message whose line has been checked, until someone asks for it
_Id = Annotated[str, msgspec.Meta(min_length=1)]
_ROLES = {"compaction": "compactionSummary", "branch_summary": "branchSummary", "custom_message": "custom"}


class Envelope(msgspec.Struct, rename="camel", gc=False):
    """What every entry has. Its subclasses add the fields that we rely on, of the types that we know."""

    type: str
    id: _Id
    parent_id: str | None
    timestamp: _Id


class _MessageLine(Envelope):
    type: Literal["message"]
    message: MessageForm


class Move(Envelope):
    target_id: str | None = None


class Label(Envelope):
    target_id: str
    label: str | None = None


class Naming(Envelope):
    name: str | None = None


class _ModelChange(Envelope):
    provider: str
    model_id: str


class _LevelChange(Envelope):
    thinking_level: str


class _ToolsChange(Envelope):
    active_tool_names: list[str]


class _Compaction(Envelope):
    summary: str
    first_kept_entry_id: str | None = None


class _BranchSummary(Envelope):
    summary: str | None = None


class _Replacement(msgspec.Struct):
    content: str | list[dict[str, Any]]


class _ContextEdit(Envelope):
    target_id: str
    replacement: _Replacement | None = None


_SHAPES: dict[str, type[Envelope]] = {
    "leaf": Move,
    "label": Label,
    "session_info": Naming,
    "model_change": _ModelChange,
    "thinking_level_change": _LevelChange,
    "active_tools_change": _ToolsChange,
    "compaction": _Compaction,
    "branch_summary": _BranchSummary,
    "context_edit": _ContextEdit,
}
_decode_message_line = msgspec.json.Decoder(_MessageLine).decode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


@attrs.frozen
class Entry:
    """One line of a session.

    Attributes:
        type: ``message``, ``compaction``, ``custom``, another of pi's types, or one that we don't know.
        id: Unique in the session.
        parent_id: The entry that it follows, or None.
    """

    type: str
    id: str
    parent_id: str | None
    _message: Any = attrs.field(default=None, eq=False, repr=False)
    _line: bytes | None = attrs.field(default=None, repr=False)

    @property
    def loaded(self) -> bool:
        """False for an old message that a database has not sent yet. See :meth:`Session.load_history`."""
        return self._line is not None

    @property
    def message(self) -> Any:
        """What it adds to the history, or None. A stored message that isn't meant for a model is a ``dict``."""
        if self._line is None:
            raise self._not_loaded()
        if self._message is _NOT_BUILT:
            object.__setattr__(self, "_message", _decode_message_line(self._line).message.load())
        return self._message

    @property
    def line(self) -> bytes:
        """Its JSON, as it is stored."""
        if self._line is None:
            raise self._not_loaded()
        return self._line

    @property
    def data(self) -> dict[str, Any]:
        """All of its JSON, with pi's names, and with the fields that we don't know."""
        return parse_line(self.line)

    def _not_loaded(self) -> SessionError:
        return SessionError(f"the entry {self.id} lies behind a compaction; use 'await session.load_history()' first")


def has_more_json(error: Exception) -> bool:
    """Whether a line could not be parsed because more follows a whole JSON value."""
    return isinstance(error, json.JSONDecodeError) and error.msg == "Extra data"


def parse_line(line: bytes) -> dict[str, Any]:
    try:
        return _decode_object(line)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # JavaScript writes half of a surrogate pair as an escape, which msgspec refuses.
        return _decode_object(encode_json(json.loads(line.decode())))


def without_files(line: bytes) -> bytes:
    """The same entry, in JSON that msgspec takes, with its message's large files empty."""
    return encode_json(parse_with_files(line, parse_line, empty=True))


def checked_header(line: bytes) -> dict[str, Any]:
    """Raises ``ValueError``."""
    header = parse_line(line)
    if header.get("type") != "session" or not isinstance(header.get("id"), str):
        raise ValueError("it needs the type 'session' and an id")
    if header.get("version") != _VERSION:
        raise ValueError(f"its version is {header.get('version')!r}, and only {_VERSION} can be read")
    return header


def read_entry(line: bytes, *, check_files: bool = True) -> tuple[Entry, Envelope]:
    """The entry, and the fields that the tree relies on. Raises ``ValueError`` for a line that couldn't be used.

    Without ``check_files``, the large files of its message are empty, and cost nothing.
    """
    # Nearly every line is a message that is sound if it has the right shape, so building it can wait. Only building
    # checks the data of an image or a file, and each of those has a MIME type.
    if len(line) < LARGE and b"mimeType" not in line:
        try:
            line.decode()  # The decoder doesn't look at the bytes of fields that it skips.
            plain = _decode_message_line(line)
            return Entry(plain.type, plain.id, plain.parent_id or None, _NOT_BUILT, line), plain
        except ValueError:
            pass
    data = parse_line(line) if len(line) < LARGE else parse_with_files(line, parse_line, empty=not check_files)
    kind = data.get("type")
    fields = msgspec.convert(data, _SHAPES.get(kind, Envelope) if isinstance(kind, str) else Envelope)
    if kind == "compaction":
        system_message_in(data)
    return Entry(fields.type, fields.id, fields.parent_id or None, _message_in(data), line), fields


def system_message_in(compaction: dict[str, Any]) -> SystemMessage | None:
    data = compaction.get("systemMessage")
    return None if data is None else from_json(data, SystemMessage, skip_unknown=True)


def edited(entry: Entry, replacement: dict[str, Any] | None) -> Entry:
    """``entry`` with its message's content replaced, or with no message. What can't be edited stays as it is."""
    if replacement is None:
        return attrs.evolve(entry, message=None)
    if not isinstance(entry.message, Message) or isinstance(entry.message, SystemMessage):
        return entry
    data, content = entry.data, replacement["content"]
    holder = data["message"] if entry.type == "message" else data
    holder["content"] = [{"type": "text", "text": content}] if isinstance(content, str) else content
    try:
        return attrs.evolve(entry, message=_message_in(data))
    except ValueError:
        raise SessionError(f"the edit of the entry {entry.id} has content that its message can't hold") from None


def _message_in(data: dict[str, Any]) -> object:
    kind = data["type"]
    if kind == "message":
        if not isinstance(message := data.get("message"), dict):
            raise ValueError("its message is missing, or is not an object")
        return load_message(message)
    if kind not in _ROLES or (kind == "branch_summary" and not data.get("summary")):
        return None
    milliseconds = 0
    with suppress(ValueError):
        milliseconds = round(datetime.fromisoformat(data["timestamp"]).timestamp() * 1000)
    return load_message({**data, "role": _ROLES[kind], "timestamp": milliseconds})


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def new_header(**more: object) -> dict[str, Any]:
    try:
        folder = os.getcwd()
    except OSError:  # it was removed, and pi requires one
        folder = os.sep
    return {"type": "session", "version": _VERSION, "id": str(uuid.uuid4()), "timestamp": now(), "cwd": folder, **more}
