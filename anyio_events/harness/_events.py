"""The sixteen events that a harness adds to the loop's, and what handlers may answer."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import attrs

from ..agent import AgentEvent, AgentMessage, Prompt, ToolResult
from ..llm import Message, Model, ReasoningLevel, has_json_form
from ._models import without_credentials
from ._resources import Resources
from .session import Entry

CompactionReason = Literal["manual", "threshold", "overflow"]


@attrs.frozen
class Block:
    """A handler's refusal of a tool call, or of a compaction. For a call, the model is told the ``reason``."""

    reason: str = "The application did not allow this call."


@attrs.frozen(kw_only=True)
class StartChange:
    """A handler's answer to :class:`BeforeAgentStartEvent`.

    Attributes:
        system_prompt: Replaces the system prompt, for this run. Skills are still offered after it.
        messages: Added after the prompt, and stored with it.
    """

    system_prompt: str | None = None
    messages: Prompt = ()


@has_json_form
@attrs.frozen
class BeforeAgentStartEvent:
    """A run is about to start with these ``messages``. A handler may return a :class:`StartChange`.

    If a handler raises, or a stop comes before all have answered, the prompt is neither stored nor sent.
    """

    type: ClassVar[Literal["before_agent_start"]] = "before_agent_start"
    messages: tuple[AgentMessage, ...]
    system_prompt: str | None


@has_json_form
@attrs.frozen
class ContextEvent:
    """These ``messages`` are about to be sent. A handler may return a list of others, for this request alone."""

    type: ClassVar[Literal["context"]] = "context"
    messages: tuple[AgentMessage, ...]


@has_json_form
@attrs.frozen
class BeforeProviderRequestEvent:
    """A request is about to be made. A handler may return a ``dict`` of the settings to change, for it alone.

    Attributes:
        model: Who is asked.
        settings: Those of ``stream_simple``. ``api_key`` and ``headers`` can be set, but are never shown.
        purpose: ``turn``, or ``summary`` for a compaction or a branch.
    """

    type: ClassVar[Literal["before_provider_request"]] = "before_provider_request"
    model: Model = attrs.field(converter=without_credentials)
    settings: Mapping[str, Any] = attrs.field(repr=False, hash=False)
    purpose: Literal["turn", "summary"]


@has_json_form
@attrs.frozen
class ToolCallEvent:
    """A valid call is about to run. A handler may wait for a person, and may return a :class:`Block`."""

    type: ClassVar[Literal["tool_call"]] = "tool_call"
    tool_call_id: str
    tool_name: str
    args: dict[str, Any] = attrs.field(hash=False)


@has_json_form
@attrs.frozen
class ToolResultEvent:
    """A call ran. A handler may return another ``ToolResult``, and then nobody else sees the first."""

    type: ClassVar[Literal["tool_result"]] = "tool_result"
    tool_call_id: str
    tool_name: str
    args: dict[str, Any] = attrs.field(hash=False)
    result: ToolResult


@has_json_form
@attrs.frozen
class SessionBeforeCompactEvent:
    """A compaction is about to start. A handler may return a :class:`Block`, or the summary as a ``str``.

    Attributes:
        reason: ``manual``, ``threshold`` (near the model's limit) or ``overflow`` (past it).
        messages: What the summary will stand for, any earlier summary included.
        tokens_before: About how large the context is.
        instructions: What ``compact()`` was given.
    """

    type: ClassVar[Literal["session_before_compact"]] = "session_before_compact"
    reason: CompactionReason
    messages: tuple[Message, ...] = attrs.field(repr=False)
    tokens_before: int
    instructions: str | None


@has_json_form
@attrs.frozen
class SessionCompactEvent:
    """A compaction was stored as ``entry``. ``from_hook`` tells whether a handler wrote its ``summary``."""

    type: ClassVar[Literal["session_compact"]] = "session_compact"
    reason: CompactionReason
    summary: str
    entry: Entry = attrs.field(repr=False)
    from_hook: bool


@has_json_form
@attrs.frozen
class SessionTreeEvent:
    """The session moved to another entry. ``summary`` is that of the branch left, if one was made."""

    type: ClassVar[Literal["session_tree"]] = "session_tree"
    old_leaf_id: str | None
    new_leaf_id: str | None
    summary: str | None


@has_json_form
@attrs.frozen
class QueueUpdateEvent:
    """A queue changed. These are all the messages that now wait."""

    type: ClassVar[Literal["queue_update"]] = "queue_update"
    steering: tuple[AgentMessage, ...]
    follow_up: tuple[AgentMessage, ...]
    next_turn: tuple[AgentMessage, ...]


@has_json_form
@attrs.frozen
class SavePointEvent:
    """All so far, up to the entry ``leaf_id``, is on the disk. It follows each ``turn_end``, unless a write failed."""

    type: ClassVar[Literal["save_point"]] = "save_point"
    leaf_id: str | None


@has_json_form
@attrs.frozen
class AbortEvent:
    """The work was stopped. These are the messages that ``abort()`` took out of the queues; other stops take none."""

    type: ClassVar[Literal["abort"]] = "abort"
    steering: tuple[AgentMessage, ...] = ()
    follow_up: tuple[AgentMessage, ...] = ()


@has_json_form
@attrs.frozen
class SettledEvent:
    """Nothing of a run is left running. It follows ``agent_end``; the harness is idle once listeners have had it."""

    type: ClassVar[Literal["settled"]] = "settled"


@has_json_form
@attrs.frozen
class ModelUpdateEvent:
    """``set_model()`` was called. In events, a model's address has no credentials."""

    type: ClassVar[Literal["model_update"]] = "model_update"
    model: Model = attrs.field(converter=without_credentials)
    previous: Model = attrs.field(converter=without_credentials)


@has_json_form
@attrs.frozen
class ThinkingLevelUpdateEvent:
    """``set_thinking_level()`` was called."""

    type: ClassVar[Literal["thinking_level_update"]] = "thinking_level_update"
    level: ReasoningLevel
    previous: ReasoningLevel | None


@has_json_form
@attrs.frozen
class ToolsUpdateEvent:
    """``set_tools()`` was called."""

    type: ClassVar[Literal["tools_update"]] = "tools_update"
    tool_names: tuple[str, ...]
    previous: tuple[str, ...]


@has_json_form
@attrs.frozen
class ResourcesUpdateEvent:
    """``set_resources()`` was called."""

    type: ClassVar[Literal["resources_update"]] = "resources_update"
    resources: Resources
    previous: Resources


Notification = (
    AgentEvent
    | SessionCompactEvent
    | SessionTreeEvent
    | QueueUpdateEvent
    | SavePointEvent
    | AbortEvent
    | SettledEvent
    | ModelUpdateEvent
    | ThinkingLevelUpdateEvent
    | ToolsUpdateEvent
    | ResourcesUpdateEvent
)
Question = (
    BeforeAgentStartEvent
    | ContextEvent
    | BeforeProviderRequestEvent
    | ToolCallEvent
    | ToolResultEvent
    | SessionBeforeCompactEvent
)
HarnessEvent = Notification | Question
