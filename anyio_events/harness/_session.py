"""A conversation as an append-only tree."""

from __future__ import annotations

import gc
import io
import logging
import os
import threading
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import attrs
from anyio import to_thread
from anyio.lowlevel import checkpoint, checkpoint_if_cancelled

from ..llm import (
    REASONING_LEVELS,
    AssistantMessage,
    Message,
    ReasoningLevel,
    UserContent,
    UserMessage,
    encode_json,
    json_form,
)
from ._entries import Entry, checked_entry, new_header
from ._file import LineFile, SessionError, open_to_read, read_batches
from ._reading import read_tree
from ._stored_messages import as_sent, message_form, storable
from ._threads import finish_in_thread
from ._tree import Tree

_logger = logging.getLogger("anyio_events")


@attrs.frozen
class StoredModel:
    """What a session knows of its model: never an address or a key.

    Attributes:
        provider: The vendor.
        id: The vendor's id of the model.
        custom: Whether it was reached in another way than ``get_model("provider/id")`` would reach it.
    """

    provider: str
    id: str
    custom: bool = False


class Session:
    """A conversation as a tree of entries that only grows. ``Session()`` is one in memory; :meth:`open` gives a file.

    Each entry follows the *leaf*, and becomes it. The path from the root to the leaf is the current *branch*.

    A change is on the disk when its method returns. One that fails raises, ``OSError`` for a full disk, and leaves both
    the file and this object as they were. If it is cancelled, it is either made whole or not made.
    """

    def __init__(self) -> None:
        self._tree = Tree(new_header())
        self._path: Path | None = None
        self._file: LineFile | None = None
        self._writing = threading.Lock()

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> AbstractAsyncContextManager[Session]:
        """Use as ``async with Session.open(path) as session``. Creates the file, and its folder, if there is none.

        The file is locked until the block is left or the process dies. Afterwards the session can still be read.

        Raises:
            SessionLockedError: Another session has it open.
            SessionError: It is damaged, elsewhere than in an unfinished last line. It is left as it is.
        """
        return cls._opened(Path(path), None)

    @classmethod
    async def read(cls, path: str | os.PathLike[str]) -> Session:
        """Return a file as it is now, without locking it. The session can be read and forked, but not changed."""
        session = cls()
        session._path = file = Path(path).absolute()

        def read() -> Tree:
            with open_to_read(file) as reader:
                return read_tree(read_batches(reader), path)[0]

        tree = await to_thread.run_sync(read)
        session._tree = tree if tree.header else session._tree
        return session

    def fork(
        self, path: str | os.PathLike[str] | None = None, *, at: str | None = None
    ) -> AbstractAsyncContextManager[Session]:
        """Use as ``async with session.fork(path) as copy``, for a new session that starts as a copy of this one.

        Args:
            path: A file that doesn't exist yet. By default the copy is in memory.
            at: Copy only the branch that ends in this entry, and not the whole tree. A label or a name is an
                entry too, so those given later stay behind.
        """
        tree = self._tree
        copied = range(len(tree)) if at is None else tree.branch(tree.place(at))
        header = {name: value for name, value in tree.header.items() if name != "parentSession"}
        header |= new_header(parentSession=str(self._path)) if self._path else new_header()
        lines = [encode_json(header) + b"\n", *(tree.lines[index].rstrip() + b"\n" for index in copied)]
        return self._opened(None if path is None else Path(path), b"".join(lines))

    @classmethod
    @asynccontextmanager
    async def _opened(cls, path: Path | None, copied: bytes | None) -> AsyncIterator[Session]:
        session = cls()
        await checkpoint_if_cancelled()
        try:
            await finish_in_thread(lambda: session._load(path, copied))
            yield session
        finally:
            await finish_in_thread(session._close)

    def _load(self, path: Path | None, copied: bytes | None) -> None:
        if copied is not None:
            self._tree, _ = read_tree(read_batches(io.BytesIO(copied)), "the fork")
        if path is None:
            return
        self._path = path.absolute()
        if copied is not None:
            self._file = LineFile.create(self._path, copied)
            return
        self._file = file = LineFile(self._path)
        tree, torn = read_tree(file.read(), path)
        if torn:
            _logger.warning("%s ends in an unfinished line; the next write moves it to %s.torn", path, path)
            file.disown(torn)
        if tree.header:
            self._tree = tree
        else:
            file.append(encode_json(self._tree.header) + b"\n")

    def _close(self) -> None:
        with self._writing:
            file, self._file = self._file, None
            if file is not None:
                file.close()

    # Reading

    @property
    def id(self) -> str:
        """Unique to this session. A fork has its own."""
        return str(self._tree.header["id"])

    @property
    def path(self) -> Path | None:
        """The file, or None in memory."""
        return self._path

    @property
    def name(self) -> str | None:
        """What :meth:`set_name` was last given."""
        return self._tree.name

    @property
    def leaf_id(self) -> str | None:
        """The entry that the next one will follow."""
        return self._tree.id(self._tree.leaf)

    @property
    def labels(self) -> dict[str, str]:
        """Labels, by the id of their entry."""
        return dict(self._tree.labels)

    @property
    def model(self) -> StoredModel | None:
        """The model that was last chosen on this branch, or that last replied."""
        tree = self._tree
        for index in tree.ancestry(tree.leaf):
            if tree.type(index) == "model_change":
                return _chosen(tree.data(index))
            if isinstance(reply := tree.message(index), AssistantMessage) and reply.model:
                # Only the choice that led to a reply says how its model was reached.
                earlier = (tree.data(each) for each in tree.ancestry(index) if tree.type(each) == "model_change")
                latest = tree.latest("model_change")
                choices = map(_chosen, chain([latest], earlier) if latest else ())
                same = (each for each in choices if (each.provider, each.id) == (reply.provider, reply.model))
                return next(same, StoredModel(reply.provider, reply.model))
        return None

    @property
    def thinking_level(self) -> ReasoningLevel | None:
        """The level that this branch last chose, if any."""
        level = self._tree.latest("thinking_level_change").get("thinkingLevel")
        return level if level in REASONING_LEVELS else None

    @property
    def active_tools(self) -> list[str] | None:
        """The names of the tools that this branch last chose, or None if it never did."""
        return self._tree.latest("active_tools_change").get("activeToolNames")

    def messages(self) -> list[Message]:
        """The current branch, as the model would get it: after a compaction, its summary and what it kept."""
        with _collector_paused():
            return [message for message in map(as_sent, self.history()) if message is not None]

    def history(self) -> list[Any]:
        """Like :meth:`messages`, with those of the application's own types, and of roles that we don't know."""
        with _collector_paused():
            return [message for message in map(self._tree.message, self._tree.context()) if message is not None]

    def context_entries(self) -> list[Entry]:
        """The entries that :meth:`history` comes from, in its order."""
        return [entry for entry in map(self._tree.entry, self._tree.context()) if entry.message is not None]

    def entries(self, type: str | None = None) -> list[Entry]:
        """The entries of all branches, or those of one type, oldest first."""
        tree = self._tree
        return [tree.entry(index) for index in range(len(tree)) if type in (None, tree.type(index))]

    def branch(self, entry_id: str | None = None) -> list[Entry]:
        """The entries from the root to ``entry_id``, by default the leaf."""
        tree = self._tree
        return [tree.entry(index) for index in tree.branch(tree.index(entry_id) if entry_id else tree.leaf)]

    def entry(self, entry_id: str) -> Entry:
        """One entry. Like every method that takes an id, it raises ``KeyError`` for an unknown one."""
        return self._tree.entry(self._tree.index(entry_id))

    def _left_behind(self, entry_id: str | None) -> list[Entry]:
        """The part of the context that a move to ``entry_id`` would leave."""
        tree = self._tree
        shared = set(tree.ancestry(tree.place(entry_id)))
        return [tree.entry(index) for index in tree.context() if index not in shared]

    # Writing

    async def append_message(self, message: object) -> Entry:
        """Add a message, which may be of your own type. A ``str`` is what the user said.

        What JSON has no form for, in such a message or in a tool's ``details``, is stored as its ``repr``.
        """
        role = message.get("role") if isinstance(message, Mapping) else None
        if isinstance(message, list) or role in ("user", "assistant", "toolResult"):
            # It would be stored as the application's own data, and silently kept from the model.
            raise TypeError("append_message() takes one message, such as a UserMessage; from_json() reads a dict")
        message = UserMessage(message) if isinstance(message, str) else message
        return await self._append("message", {"message": message_form(message)}, message)

    async def append_custom(self, custom_type: str, data: object = None) -> Entry:
        """Add state of your own, which no model sees. It comes back as ``entry.data["data"]``."""
        return await self._append("custom", {"customType": custom_type, "data": storable(data)})

    async def append_custom_message(
        self,
        custom_type: str,
        content: str | Iterable[str | UserContent],
        *,
        display: bool = True,
        details: object = None,
    ) -> Entry:
        """Add a note that the model gets as a user's message, and that an interface can tell from one, or hide."""
        fields = {"customType": custom_type, "content": json_form(UserMessage(content).content), "display": display}
        return await self._append("custom_message", fields | {"details": storable(details)})

    async def append_compaction(
        self, summary: str, first_kept_id: str | None, tokens_before: int = 0, *, from_hook: bool = False
    ) -> Entry:
        """Have ``summary`` stand for all before the entry ``first_kept_id``, or with None for all so far."""
        tree = self._tree
        if first_kept_id is not None and tree.index(first_kept_id) not in tree.ancestry(tree.leaf):
            raise ValueError(f"the entry {first_kept_id!r} is not on the current branch")
        fields = {"summary": summary, "firstKeptEntryId": first_kept_id or "", "tokensBefore": tokens_before}
        return await self._append("compaction", fields | {"fromHook": from_hook, "replacesSummaries": True})

    async def move_to(self, entry_id: str | None, *, summary: str | None = None) -> Entry:
        """Make an entry the leaf, so that what follows is a new branch. None is the place before the first entry.

        Args:
            entry_id: Where to go.
            summary: What the model should know of the branch that is left.
        """
        target = self._tree.id(self._tree.place(entry_id))
        if not summary:
            return await self._append("leaf", {"targetId": target})
        return await self._append(
            "branch_summary", {"parentId": target, "fromId": target or "root", "summary": summary}
        )

    async def set_label(self, entry_id: str, label: str | None) -> Entry:
        """Label an entry, or with None take its label away."""
        self._tree.index(entry_id)  # raises for an unknown one
        return await self._append("label", {"targetId": entry_id, "label": label or ""})

    async def set_name(self, name: str) -> Entry:
        """Name the session."""
        return await self._append("session_info", {"name": " ".join(name.splitlines()).strip()})

    async def _choose_model(self, model: StoredModel) -> None:
        if model != self.model or not self._tree.latest("model_change"):
            custom = {"custom": True} if model.custom else {}
            await self._append("model_change", {"provider": model.provider, "modelId": model.id, **custom})

    async def _choose_thinking_level(self, level: ReasoningLevel) -> None:
        if level != self.thinking_level:
            await self._append("thinking_level_change", {"thinkingLevel": level})

    async def _choose_tools(self, names: Iterable[str]) -> None:
        await self._append("active_tools_change", {"activeToolNames": list(names)})

    async def _append(self, kind: str, fields: dict[str, Any], message: object = None) -> Entry:
        def append() -> Entry:
            with self._writing:
                entry = checked_entry(line := tree.new_line(kind, fields))
                if self._file is not None:
                    self._file.append(line)
                elif self._path is not None:
                    raise SessionError(f"{self._path} isn't open for writing; use 'async with Session.open(path)'")
                return tree.append(line, entry, message)

        tree = self._tree
        if self._path is None:
            await checkpoint()
            return append()
        await checkpoint_if_cancelled()
        return await finish_in_thread(append)


def _chosen(change: dict[str, Any]) -> StoredModel:
    return StoredModel(change["provider"], change["modelId"], bool(change.get("custom")))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Building a long history makes no garbage, yet looking for some would take a third of the time."""
    if not gc.isenabled():  # by the application's choice, or in another thread's pause
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
