"""From the forms of our events, in which all that is hidden is gone already, to the frames of a protocol.

The same forms always give the same frames. A follower that reconnects relies on that: its frames are made again
from the run's start, and those that it has had are skipped.
"""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeGuard

import attrs

from ...llm import encode_json
from .requests import ChatRequest

type Form = Mapping[str, Any]
type Frame = Mapping[str, Any]

_DELTAS = frozenset({"text_delta", "thinking_delta", "toolcall_delta"})
_BLOCK_KINDS = {"text_start": "text", "thinking_start": "thinking", "toolcall_start": "toolCall"}
# Other protocols replace a tool's progress with each report. If all of it went, the bytes would grow with its square.
_PROGRESS_TAIL = 4000


@attrs.frozen
class Shown:
    """The form of a stored message. All the replies and results of one answer have the same ``id``."""

    id: str
    form: Form


@attrs.frozen
class Subject:
    """What a stream is about, beyond its events.

    Attributes:
        chat: The chat's id.
        run: The run's id, as the client knows it.
        reply: The id of the answer that the run writes or continues.
        answered: The calls whose results this client sent, and so has already.
        earlier: For a client that starts afresh, the messages that it needs from before the run's first event.
    """

    chat: str = attrs.Factory(lambda: uuid.uuid4().hex)
    run: str = attrs.Factory(lambda: uuid.uuid4().hex)
    reply: str | None = None
    answered: Collection[str] = ()
    earlier: Sequence[Shown] | None = None

    @classmethod
    def of(cls, request: ChatRequest) -> Subject:
        return cls(request.chat, request.run_id or uuid.uuid4().hex, answered=request.answered)


class Translator:
    """Translates one stream. As it stands it changes nothing, which is our own protocol."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject

    def feed(self, form: Form) -> list[Frame]:
        return [form]

    def finish(self, *, failed: bool) -> list[Frame]:
        """The ending of a stream that had no terminal event of ours."""
        return []


@attrs.define
class Block:
    """A block of the reply. ``id`` is a call's own, or else one that we make up."""

    kind: str
    id: str
    name: str = ""
    open: bool = True


class ReplyIds:
    """Gives each reply an id that is the same in the stream and in the history, where a withdrawn one is missing."""

    def __init__(self) -> None:
        self._last: tuple[str, int] | None = None
        self._repeats = 0

    def next(self, answer: str, reply: Form) -> str:
        timestamp = reply.get("timestamp", 0)
        self._repeats = self._repeats + 1 if self._last == (answer, timestamp) else 0
        self._last = answer, timestamp
        return f"{answer}-{timestamp}-{self._repeats}"


class UiTranslator(Translator, ABC):
    """Follows a reply or a run, and tells a subclass what happens in it. The subclass answers with :meth:`emit`.

    A subclass can rely on these: ``on_start`` is first and ``on_end`` is last; each reply and each block that starts
    also ends, even if it was cut; and a reply that comes whole is told block by block, like one that streams.
    """

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self.reply_id = ""
        self._frames: list[Frame] = []
        self._started = self._ended = False
        self._reply_ids = ReplyIds()
        self._blocks: dict[int, Block] | None = None  # None between replies
        self._searches: dict[int, bool] = {}  # whether each is done
        self._last_reply: Form = {}
        self._progress: dict[str, str] = {}

    def emit(self, kind: str, /, **fields: Any) -> None:
        """Send a frame. Both protocols refuse a null in an optional field, so a field that is None is left out."""
        self._frames.append({"type": kind, **present(fields)})

    def feed(self, form: Form) -> list[Frame]:
        kind = form["type"]
        if kind == "message_update":
            form = form["assistantMessageEvent"]
            kind = form["type"]
        if kind in _DELTAS and self._blocks:
            return [self.delta(self._blocks[form["contentIndex"]], form["delta"])]
        if self._ended:
            return []
        self._frames = []
        if not self._started:
            self._started = True
            self.on_start()
        self._follow(kind, form)
        return self._frames

    def finish(self, *, failed: bool) -> list[Frame]:
        return self.feed({"type": "agent_end", "reason": "error" if failed else "done"})

    def _follow(self, kind: str, form: Form) -> None:
        match kind:
            case "text_start" | "thinking_start" | "toolcall_start":
                self._start_block(form["contentIndex"], _BLOCK_KINDS[kind], form.get("id"), form.get("toolName", ""))
            case "text_end" | "thinking_end" | "toolcall_end" if self._blocks:
                self._end_block(self._blocks[form["contentIndex"]], form.get("toolCall"))
            # An application may well give its own events these four names.
            case "search" if "searchIndex" in form:
                self._search(form["searchIndex"], form["search"])
            case "start" if "partial" in form:
                self._start_reply(form["partial"])
            case "done" | "error" if _is_reply(reply := form.get("message" if kind == "done" else "error")):
                self._end_reply(reply)
                self._end("reply" if kind == "done" else form["reason"])
            case "message_start" if form["message"]["role"] == "assistant":
                self._start_reply(form["message"])
            case "message_end":
                self.follow_message(form["message"])
            case "message_withdrawn":
                self.on_withdrawn(form["message"])
            case "tool_execution_start":
                self.on_execution(form["toolCallId"])
            case "tool_execution_update":
                call_id = form["toolCallId"]
                grown = "delta" in form
                text = self._progress[call_id] + form["delta"] if grown else text_of(form["partialResult"])
                self._progress[call_id] = text = text[-_PROGRESS_TAIL:]
                self.on_progress(call_id, text)
            case "tool_execution_end":
                self._progress.pop(form["toolCallId"], None)
                self.on_outcome(form["toolCallId"], form["result"])
            case "tool_awaiting":
                self.on_awaiting(form)
            case "agent_end":
                self._end(form["reason"])
            case "agent_start" | "turn_start" | "turn_end" | "message_start":
                pass
            case _:
                self.on_custom(form)

    def follow_message(self, message: Form) -> None:
        match message["role"]:
            case "assistant":
                self._end_reply(message)
            case "toolResult":
                self.on_result(message)
            case "user":
                self.on_user_message()

    def _start_reply(self, reply: Form) -> None:
        self.reply_id = self._reply_ids.next(self.subject.reply or self.subject.run, reply)
        self._blocks, self._searches = {}, {}
        self.on_reply_start()

    def _start_block(self, index: int, kind: str, call_id: str | None, name: str) -> Block:
        assert self._blocks is not None
        block = self._blocks[index] = Block(kind, call_id or f"{self.reply_id}-{index}", name)
        self.on_block_start(block)
        return block

    def _end_block(self, block: Block, content: Form | None) -> None:
        if block.open:
            block.open = False
            self.on_block_end(block, content)

    def _search(self, index: int, search: Form) -> None:
        if not self._searches.get(index):
            done = self._searches[index] = bool(search.get("done"))
            self.on_search(search_id(self.reply_id, index), search.get("queries", []), done)

    def _end_reply(self, reply: Form) -> None:
        if self._blocks is None:
            self._start_reply(reply)
        assert self._blocks is not None
        for index, search in enumerate(reply.get("searches", ())):
            self._search(index, {**search, "done": True})
        for index, content in enumerate(reply["content"]):
            block = self._blocks.get(index)
            if block is None:
                block = self._start_block(index, content["type"], content.get("id"), content.get("name", ""))
                if whole := arguments_of(content) if block.kind == "toolCall" else content[block.kind]:
                    self._frames.append(self.delta(block, whole))
            self._end_block(block, content)
        self._close_reply(reply)

    def _close_reply(self, reply: Form) -> None:
        for block in (self._blocks or {}).values():
            self._end_block(block, None)
        self._blocks, self._last_reply = None, reply
        self.on_reply_end(reply)

    def _end(self, reason: str) -> None:
        if self._blocks is not None:
            self._close_reply({"content": []})
        self._ended = True
        self.on_end(reason, self._last_reply)

    @abstractmethod
    def on_start(self) -> None: ...
    @abstractmethod
    def on_reply_start(self) -> None: ...
    @abstractmethod
    def on_block_start(self, block: Block) -> None: ...
    @abstractmethod
    def delta(self, block: Block, text: str) -> Frame: ...
    @abstractmethod
    def on_block_end(self, block: Block, content: Form | None) -> None:
        """``content`` is the block's form, where that is known."""

    @abstractmethod
    def on_search(self, search_id: str, queries: Sequence[str], done: bool) -> None: ...
    @abstractmethod
    def on_reply_end(self, reply: Form) -> None: ...
    @abstractmethod
    def on_progress(self, call_id: str, text: str) -> None: ...
    @abstractmethod
    def on_result(self, message: Form) -> None:
        """A result is in the history. Every call that doesn't await gets one, even if it never ran."""

    @abstractmethod
    def on_awaiting(self, call: Form) -> None: ...
    @abstractmethod
    def on_withdrawn(self, message: Form) -> None: ...
    @abstractmethod
    def on_custom(self, form: Form) -> None: ...
    @abstractmethod
    def on_end(self, reason: str, last_reply: Form) -> None:
        """``reason`` is a run's, or ``reply`` for a reply outside any run that finished."""

    def on_execution(self, call_id: str) -> None:
        """The server takes a call up."""

    def on_outcome(self, call_id: str, result: Form) -> None:
        """A call is over. Its result is stored later, once the calls before it are over too."""

    def on_user_message(self) -> None:
        """A message from the user joins the history."""


def _is_reply(value: object) -> TypeGuard[Form]:
    return isinstance(value, Mapping) and value.get("role") == "assistant"


def present(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def text_of(message: Form) -> str:
    return "".join(block["text"] for block in message["content"] if block["type"] == "text")


def file_of(block: Form) -> Form | None:
    """The ``mimeType``, ``name``, and ``data`` or ``url`` of a block that is an image or a file.

    pi has no block for files, so one is written as a note or an image that has the key ``file``.
    """
    file = {**block, **block.get("file", {})}
    return file if "data" in file or "url" in file else None


def is_text(message: Form) -> bool:
    return not any(map(file_of, message["content"]))


def arguments_of(call: Form) -> str:
    return str(call["partialJson"]) if "partialJson" in call else encode_json(call["arguments"]).decode()


def search_id(reply_id: str, index: int) -> str:
    return f"{reply_id}-search-{index}"


def sources_of(reply: Form) -> Iterator[Form]:
    """The first citation of each source. Front ends make a link of ``url``, so it is only ever http or https."""
    seen = set()
    for block in reply["content"]:
        for citation in block.get("citations", ()):
            url = citation.get("url") or ""
            source = {
                "url": url if url.lower().startswith(("http://", "https://")) else None,
                "title": citation.get("title"),
            }
            key = source["url"] or (source["title"], citation.get("document"))
            if key not in seen:
                seen.add(key)
                yield source
