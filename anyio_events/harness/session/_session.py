"""A conversation as an append-only tree."""

import os
import threading
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import attrs
from anyio.lowlevel import checkpoint, checkpoint_if_cancelled

from ...llm import (
    REASONING_LEVELS,
    Message,
    ReasoningLevel,
    Usage,
    UserContent,
    UserMessage,
    encode_json,
    json_form,
    plain_json,
)
from ._choices import StoredModel, model_of, usage_of
from ._context import entries_with_messages, one_system_message
from ._entries import Entry, Envelope, new_header, read_entry
from ._file import FileStore
from ._reading import fill_in, read_tree
from ._store import SessionConflictError, SessionError, SessionStore
from ._stored_messages import as_sent, message_form
from ._threads import finish_in_thread
from ._tree import Tree

type Place = str | os.PathLike[str] | SessionStore


class Session:
    """A conversation as a tree of entries that only grows.

    ``Session()`` is one in memory. :meth:`open` gives one in a file or a database::

        async with Session.open("chat.jsonl") as session:
            await AgentHarness("openai/gpt-5", session=session).prompt("Hello")

    Each entry follows the *leaf*, and becomes it. The path from the root to the leaf is the current *branch*.

    A change is stored when its method returns. One that fails raises, ``OSError`` for a full disk or a database that is
    down, and leaves this object as it was. If it is cancelled, it is either made whole or not made.
    """

    def __init__(self) -> None:
        self._tree = Tree(new_header())
        self._store: SessionStore | None = None
        self._writable = True
        self._using_store = threading.Lock()

    @classmethod
    def open(cls, path: Place) -> AbstractAsyncContextManager[Session]:
        """Use as ``async with Session.open(path) as session``. It creates the session if there is none.

        A file is locked until the block is left or the process dies. Afterwards the session can still be read.

        Args:
            path: A file, whose folder is created too; or a store, such as :meth:`Database.session` gives.

        Raises:
            SessionLockedError: Another session has the file open.
            SessionError: It is damaged, elsewhere than in a file's unfinished last line. It is left as it is.
        """
        return cls._opened(path if isinstance(path, SessionStore) else FileStore(Path(path)), None)

    @classmethod
    async def read(cls, path: Place) -> Session:
        """Return a session as it is now, without locking it. It can be read and forked, but not changed."""
        session = cls()
        session._store = store = path if isinstance(path, SessionStore) else FileStore(Path(path))

        def read() -> None:
            try:
                lines = store.read_without_lock() if isinstance(store, FileStore) else store.read()
                session._adopt(read_tree(lines, store) or session._tree)
            finally:
                session._close()

        await checkpoint_if_cancelled()
        await finish_in_thread(read)
        return session

    def fork(self, path: Place | None = None, *, at: str | None = None) -> AbstractAsyncContextManager[Session]:
        """Use as ``async with session.fork(path) as copy``, for a new session that starts as a copy of this one.

        This is also how a session moves between a file and a database.

        Args:
            path: A file that doesn't exist yet, or an empty store. By default the copy is in memory.
            at: Copy only the branch that ends in this entry, and not the whole tree. A label or a name is an
                entry too, so those given later stay behind.
        """
        tree = self._tree
        copied = range(len(tree.entries)) if at is None else list(tree.ancestry(tree.place(at)))[::-1]
        store = path if isinstance(path, SessionStore | None) else FileStore(Path(path), new=True)
        return self._opened(store, (self, copied))

    @classmethod
    @asynccontextmanager
    async def _opened(
        cls, store: SessionStore | None, original: tuple[Session, Sequence[int]] | None
    ) -> AsyncIterator[Session]:
        session = cls()
        session._store = store
        await checkpoint_if_cancelled()
        try:
            await finish_in_thread(lambda: session._copy(*original) if original else session._load())
            yield session
        finally:
            await finish_in_thread(session._close)

    # These block, and run in a thread.

    def _load(self) -> None:
        assert self._store is not None
        if (tree := read_tree(self._store.read(), self._store)) is None:
            try:
                self._store.append([encode_json(self._tree.header)], 0)
            except SessionConflictError:  # Someone else created it in the same moment.
                if isinstance(self._store, FileStore) or (tree := read_tree(self._store.read(), self._store)) is None:
                    raise
        self._adopt(tree or self._tree)

    def _copy(self, original: Session, indexes: Sequence[int]) -> None:
        original._fetch(indexes)
        header = {name: value for name, value in original._tree.header.items() if name != "parentSession"}
        header |= new_header(parentSession=str(original.path)) if original.path else new_header()
        lines = [encode_json(header), *(original._tree.entries[index].line for index in indexes)]
        self._tree = read_tree(lines, "the fork") or self._tree
        if self._store is not None:
            if list(self._store.read()):
                raise SessionConflictError(f"{self._store} already holds a session")
            self._store.append(lines, 0)

    def _adopt(self, tree: Tree) -> None:
        self._tree = tree
        self._fetch(tree.context(tree.leaf))

    def _fetch(self, indexes: Iterable[int]) -> None:
        """Load those of some entries that the store has only outlined."""
        with self._using_store:
            missing = [index for index in indexes if not self._tree.entries[index].loaded]
            if missing and self._store is not None:
                first, last = min(missing), max(missing)
                fill_in(self._tree, first, self._store.fetch(first + 1, last + 2), self._store)  # the header is at 0

    def _close(self) -> None:
        with self._using_store:
            if self._store is not None:
                self._writable = False
                self._store.close()

    # Reading

    @property
    def id(self) -> str:
        """Unique to this session. A fork has its own."""
        return str(self._tree.header["id"])

    @property
    def path(self) -> Path | None:
        """The file, or None if it isn't in one."""
        return self._store.path if isinstance(self._store, FileStore) else None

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
        return model_of(self._tree)

    @property
    def thinking_level(self) -> ReasoningLevel | None:
        """The level that this branch last chose, if any."""
        level = self._tree.latest("thinking_level_change").get("thinkingLevel")
        return level if level in REASONING_LEVELS else None

    @property
    def active_tools(self) -> list[str] | None:
        """The names of the tools that this branch last chose, or None if it never did."""
        return self._tree.latest("active_tools_change").get("activeToolNames")

    @property
    def usage(self) -> Usage:
        """The tokens and cost of all its replies, sub-agents and summaries, on all branches."""
        return usage_of(self._tree)

    def messages(self) -> list[Message]:
        """The current branch, as the model would get it: after a compaction, its summary and what it kept."""
        return [message for message in map(as_sent, self.history()) if message is not None]

    def history(self) -> list[Any]:
        """Like :meth:`messages`, with those of the application's own types, and of roles that we don't know."""
        return [entry.message for entry in self.context_entries()]

    def context_entries(self) -> list[Entry]:
        """The entries that :meth:`history` comes from, in its order."""
        tree = self._tree
        return entries_with_messages([tree.entries[index] for index in tree.context(tree.leaf)])

    def entries(self, type: str | None = None) -> list[Entry]:
        """The entries of all branches, or those of one type, oldest first."""
        return [entry for entry in self._tree.entries if type in (None, entry.type)]

    def branch(self, entry_id: str | None = None) -> list[Entry]:
        """The entries from the root to ``entry_id``, by default the leaf."""
        tree = self._tree
        return tree.branch(tree.index(entry_id) if entry_id else tree.leaf)

    def recent_entries(self) -> Iterator[Entry]:
        """The entries of the current branch, newest first. It costs only as much as you read of it."""
        return self._tree.newest_first()

    def since_compaction(self) -> Iterator[Entry]:
        """The entries of this branch that follow its latest compaction, newest first."""
        return takewhile(lambda entry: entry.type != "compaction", self.recent_entries())

    def entry(self, entry_id: str) -> Entry:
        """One entry. Like every method that takes an id, it raises ``KeyError`` for an unknown one."""
        return self._tree.entries[self._tree.index(entry_id)]

    def left_behind(self, entry_id: str | None) -> list[Entry]:
        """The part of the context that a move to ``entry_id`` would leave."""
        tree = self._tree
        shared = set(tree.ancestry(tree.place(entry_id)))
        return [tree.entries[index] for index in tree.context(tree.leaf) if index not in shared]

    async def load_history(self) -> None:
        """Load the messages that a database left out because they lie behind a compaction.

        Their entries are listed without this, but have no ``message`` or ``data``. A file is always loaded whole.
        """
        await self._load_entries(range(len(self._tree.entries)))

    async def _load_entries(self, indexes: Sequence[int]) -> None:
        await checkpoint()
        if not all(self._tree.entries[index].loaded for index in indexes):
            await finish_in_thread(lambda: self._fetch(indexes))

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
        return await self._append("custom", {"customType": custom_type, "data": plain_json(data)})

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
        return await self._append("custom_message", fields | {"details": plain_json(details)})

    async def append_compaction(
        self,
        summary: str,
        first_kept_id: str | None,
        tokens_before: int = 0,
        *,
        from_hook: bool = False,
        usage: Usage | None = None,
    ) -> Entry:
        """Have ``summary`` stand for all before the entry ``first_kept_id``, or with None for all so far.

        ``usage`` is what the summary cost.
        """
        tree = self._tree
        if first_kept_id is not None and tree.index(first_kept_id) not in tree.ancestry(tree.leaf):
            raise ValueError(f"the entry {first_kept_id!r} is not on the current branch")
        if first_kept_id is not None:
            await self._load_entries(range(tree.index(first_kept_id), len(tree.entries)))
        fields: dict[str, Any] = {
            "summary": summary,
            "firstKeptEntryId": first_kept_id or "",
            "tokensBefore": tokens_before,
        }
        if (system := one_system_message(self.context_entries())) is not None:
            fields["systemMessage"] = json_form(system)
        spent = {"usageBefore": json_form(self.usage), **_spent(usage)}
        return await self._append("compaction", fields | spent | {"fromHook": from_hook, "replacesSummaries": True})

    async def move_to(self, entry_id: str | None, *, summary: str | None = None, usage: Usage | None = None) -> Entry:
        """Make an entry the leaf, so that what follows is a new branch. None is the place before the first entry.

        Args:
            entry_id: Where to go.
            summary: What the model should know of the branch that is left.
            usage: What that summary cost.
        """
        place = self._tree.place(entry_id)
        await self._load_entries(self._tree.context(place))
        target = self._tree.id(place)
        if not summary:
            # pi 1.12 doesn't know this type of entry, and goes on from its parent.
            return await self._append("leaf", {"parentId": target, "targetId": target})
        fields = {"parentId": target, "fromId": target or "root", "summary": summary}
        return await self._append("branch_summary", fields | _spent(usage))

    async def set_label(self, entry_id: str, label: str | None) -> Entry:
        """Label an entry, or with None take its label away."""
        self._tree.index(entry_id)  # raises for an unknown one
        return await self._append("label", {"targetId": entry_id, "label": label or ""})

    async def set_name(self, name: str) -> Entry:
        """Name the session."""
        return await self._append("session_info", {"name": " ".join(name.splitlines()).strip()})

    async def choose_model(self, model: StoredModel) -> None:
        """Store the choice of a model, unless it is already this branch's."""
        if model != self.model or not self._tree.latest("model_change"):
            custom = {"custom": True} if model.custom else {}
            await self._append("model_change", {"provider": model.provider, "modelId": model.id, **custom})

    async def choose_thinking_level(self, level: ReasoningLevel) -> None:
        """Store the choice of a thinking level, unless it is already this branch's."""
        if level != self.thinking_level:
            await self._append("thinking_level_change", {"thinkingLevel": level})

    async def choose_tools(self, names: Iterable[str]) -> None:
        """Store the names of the tools that are offered."""
        await self._append("active_tools_change", {"activeToolNames": list(names)})

    def _new_entry(self, kind: str, fields: dict[str, Any], message: object) -> tuple[Entry, Envelope]:
        """Each line is read back first, so that nothing is stored which would keep the session from opening."""
        line = self._tree.new_line(kind, fields)
        if message is None:
            return read_entry(line)
        entry, checked = read_entry(line, check_files=False)
        # While this process lives, the history holds the caller's own object.
        return attrs.evolve(entry, message=message), checked

    async def _append(self, kind: str, fields: dict[str, Any], message: object = None) -> Entry:
        def append() -> Entry:
            with self._using_store:
                if not self._writable:
                    raise SessionError(f"{self._store} isn't open for writing; use 'async with Session.open(path)'")
                entry, checked = self._new_entry(kind, fields, message)
                if self._store is not None:
                    self._store.append([entry.line], len(self._tree.entries) + 1)
                self._tree.add(entry, checked)
                return entry

        if self._store is None:
            await checkpoint()
            return append()
        await checkpoint_if_cancelled()
        return await finish_in_thread(append)


def _spent(usage: Usage | None) -> dict[str, Any]:
    return {} if usage is None else {"usage": json_form(usage)}
