"""The twelve events of a reply, and one more for callers who ask for a web search.

They are msgspec structs, since one is made for every delta and those are the cheapest frozen objects to make.
"""

import functools
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import msgspec

from ._content import Search, ToolCall
from ._messages import AssistantMessage
from ._snapshots import Transcript


# An event refers to nothing that could refer back to it, so the garbage collector needn't visit a burst of them.
class _Event(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    pass


class _WithPartial(_Event, frozen=True, kw_only=True):
    # So that an event costs no snapshot, the writer gives its transcript as ``partial``, and a position in it.
    partial: AssistantMessage
    _position: int | None = None


# The subclass below hides the field ``partial`` behind a property of the same name. This reads the field itself.
_given_partial = vars(_WithPartial)["partial"].__get__


class _Streaming(_WithPartial, frozen=True):
    """``partial`` is the message as of this event. It takes no part in ``==`` or in the ``repr``."""

    if not TYPE_CHECKING:

        @property
        def partial(self):
            """The message as of this event. It is built when read, and never changes."""
            given = _given_partial(self)
            return given.at(self._position) if type(given) is Transcript else given

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__struct_fields__ if name not in ("partial", "_position")}

    def __eq__(self, other: object) -> bool:
        return self._fields() == other._fields() if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash((type(self), *self._fields().values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._fields().items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy takes its own snapshot, not the transcript, which holds the whole reply and is still being written.
        return functools.partial(type(self), **self._fields(), partial=self.partial), ()


class StartEvent(_Streaming, frozen=True):
    """Always the first event, and only once, even after retries or a failure to connect."""

    type: ClassVar[Literal["start"]] = "start"


class _BlockEvent(_Streaming, frozen=True):
    content_index: int


class _DeltaEvent(_BlockEvent, frozen=True):
    delta: str


class TextStartEvent(_BlockEvent, frozen=True):
    """A text block starts, at ``content_index``."""

    type: ClassVar[Literal["text_start"]] = "text_start"


class TextDeltaEvent(_DeltaEvent, frozen=True):
    """The text at ``content_index`` grows by ``delta``, which is never empty."""

    type: ClassVar[Literal["text_delta"]] = "text_delta"


class TextEndEvent(_BlockEvent, frozen=True):
    """The text at ``content_index`` is whole, and is ``content``."""

    type: ClassVar[Literal["text_end"]] = "text_end"
    content: str


class ThinkingStartEvent(_BlockEvent, frozen=True):
    """A thinking block starts, at ``content_index``."""

    type: ClassVar[Literal["thinking_start"]] = "thinking_start"


class ThinkingDeltaEvent(_DeltaEvent, frozen=True):
    """The thinking at ``content_index`` grows by ``delta``, which is never empty."""

    type: ClassVar[Literal["thinking_delta"]] = "thinking_delta"


class ThinkingEndEvent(_BlockEvent, frozen=True):
    """The thinking at ``content_index`` is whole, and is ``content``."""

    type: ClassVar[Literal["thinking_end"]] = "thinking_end"
    content: str


class ToolCallStartEvent(_BlockEvent, frozen=True):
    """A tool call starts. Its id and name are in ``partial.content[content_index]``."""

    type: ClassVar[Literal["toolcall_start"]] = "toolcall_start"


class ToolCallDeltaEvent(_DeltaEvent, frozen=True):
    """The JSON text of the arguments at ``content_index`` grows by ``delta``, which is never empty."""

    type: ClassVar[Literal["toolcall_delta"]] = "toolcall_delta"


class ToolCallEndEvent(_BlockEvent, frozen=True):
    """``tool_call`` is whole, and its arguments are valid JSON. A cut or malformed call never gets this event."""

    type: ClassVar[Literal["toolcall_end"]] = "toolcall_end"
    tool_call: ToolCall


class SearchEvent(_Streaming, frozen=True):
    """``search``, at ``search_index`` in ``partial.searches``, has started, got its queries, or finished.

    It comes only if the request had a :class:`WebSearch`.
    """

    type: ClassVar[Literal["search"]] = "search"
    search_index: int
    search: Search


class DoneEvent(_Event, frozen=True):
    """The terminal event of a reply that finished."""

    type: ClassVar[Literal["done"]] = "done"
    reason: Literal["stop", "length", "toolUse"]
    message: AssistantMessage

    @property
    def partial(self) -> AssistantMessage:
        """The same as ``message``."""
        return self.message


class ErrorEvent(_Event, frozen=True):
    """The terminal event of a reply that failed or was aborted. ``error`` is the message, with all that arrived."""

    type: ClassVar[Literal["error"]] = "error"
    reason: Literal["error", "aborted"]
    error: AssistantMessage

    @property
    def partial(self) -> AssistantMessage:
        """The same as ``error``."""
        return self.error


def transcript_of(event: _Streaming) -> Transcript | None:
    """The transcript of the writer that made ``event``, or None if it was made by hand."""
    given = _given_partial(event)
    return given if type(given) is Transcript else None


AssistantMessageEvent = (
    StartEvent
    | TextStartEvent
    | TextDeltaEvent
    | TextEndEvent
    | ThinkingStartEvent
    | ThinkingDeltaEvent
    | ThinkingEndEvent
    | ToolCallStartEvent
    | ToolCallDeltaEvent
    | ToolCallEndEvent
    | SearchEvent
    | DoneEvent
    | ErrorEvent
)
