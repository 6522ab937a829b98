"""The twelve events of a reply."""

from __future__ import annotations

import functools
from typing import Any, ClassVar, Literal, TypeAlias

import attrs

from ._content import ToolCall
from ._messages import AssistantMessage
from ._snapshots import Transcript


@attrs.frozen(weakref_slot=False)
class _Streaming:
    # A message, or a transcript and a position in it: the writer makes events without making snapshots.
    _partial: AssistantMessage | tuple[Transcript, int] = attrs.field(
        alias="partial", kw_only=True, repr=False, eq=False
    )

    @property
    def partial(self) -> AssistantMessage:
        """The message as of this event. It is built when read, and never changes."""
        partial = self._partial
        return partial[0].at(partial[1]) if isinstance(partial, tuple) else partial

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy takes its own snapshot, not the transcript, which holds the whole reply and is still being written.
        fields = {field.alias: getattr(self, field.alias) for field in attrs.fields(type(self))}
        return functools.partial(type(self), **fields), ()


@attrs.frozen(weakref_slot=False)
class StartEvent(_Streaming):
    """Always the first event, and only once, even after retries or a failure to connect."""

    type: ClassVar[Literal["start"]] = "start"


@attrs.frozen(weakref_slot=False)
class _BlockEvent(_Streaming):
    content_index: int


@attrs.frozen(weakref_slot=False)
class _DeltaEvent(_BlockEvent):
    delta: str


@attrs.frozen(weakref_slot=False)
class TextStartEvent(_BlockEvent):
    """A text block starts, at ``content_index``."""

    type: ClassVar[Literal["text_start"]] = "text_start"


@attrs.frozen(weakref_slot=False)
class TextDeltaEvent(_DeltaEvent):
    """The text at ``content_index`` grows by ``delta``, which is never empty."""

    type: ClassVar[Literal["text_delta"]] = "text_delta"


@attrs.frozen(weakref_slot=False)
class TextEndEvent(_BlockEvent):
    """The text at ``content_index`` is whole, and is ``content``."""

    type: ClassVar[Literal["text_end"]] = "text_end"
    content: str


@attrs.frozen(weakref_slot=False)
class ThinkingStartEvent(_BlockEvent):
    """A thinking block starts, at ``content_index``."""

    type: ClassVar[Literal["thinking_start"]] = "thinking_start"


@attrs.frozen(weakref_slot=False)
class ThinkingDeltaEvent(_DeltaEvent):
    """The thinking at ``content_index`` grows by ``delta``, which is never empty."""

    type: ClassVar[Literal["thinking_delta"]] = "thinking_delta"


@attrs.frozen(weakref_slot=False)
class ThinkingEndEvent(_BlockEvent):
    """The thinking at ``content_index`` is whole, and is ``content``."""

    type: ClassVar[Literal["thinking_end"]] = "thinking_end"
    content: str


@attrs.frozen(weakref_slot=False)
class ToolCallStartEvent(_BlockEvent):
    """A tool call starts. Its id and name are in ``partial.content[content_index]``."""

    type: ClassVar[Literal["toolcall_start"]] = "toolcall_start"


@attrs.frozen(weakref_slot=False)
class ToolCallDeltaEvent(_DeltaEvent):
    """The JSON text of the arguments at ``content_index`` grows by ``delta``, which is never empty."""

    type: ClassVar[Literal["toolcall_delta"]] = "toolcall_delta"


@attrs.frozen(weakref_slot=False)
class ToolCallEndEvent(_BlockEvent):
    """``tool_call`` is whole, and its arguments are valid JSON. A cut or malformed call never gets this event."""

    type: ClassVar[Literal["toolcall_end"]] = "toolcall_end"
    tool_call: ToolCall


@attrs.frozen(weakref_slot=False)
class DoneEvent:
    """The terminal event of a reply that finished."""

    type: ClassVar[Literal["done"]] = "done"
    reason: Literal["stop", "length", "toolUse"]
    message: AssistantMessage

    @property
    def partial(self) -> AssistantMessage:
        """The same as ``message``."""
        return self.message


@attrs.frozen(weakref_slot=False)
class ErrorEvent:
    """The terminal event of a reply that failed or was aborted. ``error`` is the message, with all that arrived."""

    type: ClassVar[Literal["error"]] = "error"
    reason: Literal["error", "aborted"]
    error: AssistantMessage

    @property
    def partial(self) -> AssistantMessage:
        """The same as ``error``."""
        return self.error


AssistantMessageEvent: TypeAlias = (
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
    | DoneEvent
    | ErrorEvent
)
