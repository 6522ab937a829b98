"""A message's whole history of changes, from which its state at any moment is built on demand.

Each change adds one entry to a log, and an event remembers only the log's length, its *position*. Nothing that
was recorded is ever altered, so a position always gives the same message. The latest snapshot is kept, and the
next one rebuilds only the blocks that changed between the two, in either direction.

Any thread may read while the loop writes. So the log grows last, and each cache is one tuple, replaced whole.
"""

from bisect import bisect_right
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from ._content import AssistantContent, Citation, TextContent, ToolCall
from ._frozen import replaced
from ._messages import AssistantMessage
from ._preview import Preview
from ._usage import Usage

_position = itemgetter(0)


class Block:
    """One content block over time."""

    __slots__ = (
        "_joined",
        "_preview",
        "citations",
        "delta_event",
        "deltas",
        "held",
        "index",
        "kind",
        "positions",
        "versions",
    )

    def __init__(self, index: int, position: int, empty: AssistantContent, delta_event: Any) -> None:
        self.index = index
        self.kind: type[AssistantContent] = type(empty)
        self.delta_event = delta_event
        self._preview = Preview()
        self.deltas: list[str] = []
        self.positions: list[int] = []  # of each delta
        self.citations: list[tuple[int, Citation]] = []  # with their positions
        self.versions = [(position, empty)]  # all but its text and citations
        self.held = ""  # the first half of a surrogate pair
        self._joined = 0, ""  # a count of deltas, and their sum

    @property
    def latest(self) -> AssistantContent:
        return self.versions[-1][1]

    def text(self, count: int | None = None) -> str:
        """The sum of the first ``count`` deltas, or of all."""
        deltas = self.deltas
        known, joined = self._joined
        if count is None:
            count = len(deltas)
        if count < known:
            joined = joined[: -sum(map(len, deltas[count:known]))]
        else:
            joined += "".join(deltas[known:count])
        self._joined = count, joined
        return joined

    def at(self, position: int) -> AssistantContent:
        since, version = self.versions[-1]
        if since > position:
            version = self.versions[bisect_right(self.versions, position, key=_position) - 1][1]
        if type(version) is ToolCall and version.complete:
            return version
        positions = self.positions
        count = len(positions)
        text = self.text(count if count and positions[count - 1] <= position else bisect_right(positions, position))
        if self.kind is ToolCall:
            return replaced(version, _raw_arguments=text, _arguments=None, _preview=self._preview)
        if self.citations:
            cited = tuple([citation for since, citation in self.citations if since <= position])
            return replaced(version, text=text, citations=cited)
        return replaced(version, text=text) if self.kind is TextContent else replaced(version, thinking=text)


class Transcript:
    """A message over time.

    Attributes:
        joining: Set by a reader who wants only the text, while it waits. The writer then emits one delta, to wake it,
            and holds the text that follows.
        release: Set by the writer while it holds text. It emits that text as one delta.
    """

    def __init__(self, head: AssistantMessage) -> None:
        self.blocks: list[Block] = []
        self.log: list[Block | None] = []  # what each change touched; None is the head
        self.head = head = replaced(head, _preview=Preview())  # all but the content
        self._make_usage: Callable[[], Usage] | None = None  # overrides the head's
        self._heads: list[tuple[int, AssistantMessage, Callable[[], Usage] | None]] = [(0, head, None)]
        self._snapshot = (0, head)
        self.joining = False
        self.release: Callable[[], None] | None = None

    def add_block(self, empty: AssistantContent, delta_event: Any) -> Block:
        block = Block(len(self.blocks), len(self.log) + 1, empty, delta_event)
        self.blocks.append(block)
        self.log.append(block)
        return block

    def change_block(self, block: Block, **changes: Any) -> None:
        block.versions.append((len(self.log) + 1, replaced(block.latest, **changes)))
        self.log.append(block)

    def cite(self, block: Block, citation: Citation) -> None:
        block.citations.append((len(self.log) + 1, citation))
        self.log.append(block)

    def change_head(self, **changes: Any) -> None:
        self.head = replaced(self.head, **changes)
        self.change_usage(None if "usage" in changes else self._make_usage)

    def change_usage(self, make: Callable[[], Usage] | None) -> None:
        """Some vendors count again with every delta, so a usage is made only for a snapshot that is read."""
        self._make_usage = make
        self._heads.append((len(self.log) + 1, self.head, make))
        self.log.append(None)

    def at(self, position: int) -> AssistantMessage:
        known, message = self._snapshot
        if position == known:
            return message
        content = list(message.content)
        changes = self.log[known:position] if known < position else self.log[position:known]
        # In order of first change, so a block that is new since the last snapshot comes right after the others.
        for block in dict.fromkeys(changes) if len(changes) > 1 else changes:
            if block is None:
                _, message, make_usage = self._heads[bisect_right(self._heads, position, key=_position) - 1]
                if make_usage is not None:
                    message = replaced(message, usage=make_usage())
            elif block.versions[0][0] > position:
                del content[block.index :]
            elif block.index < len(content):
                content[block.index] = block.at(position)
            else:
                content.append(block.at(position))
        message = replaced(message, content=tuple(content))
        self._snapshot = position, message
        return message
