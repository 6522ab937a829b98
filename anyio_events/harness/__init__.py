"""Durable sessions, compaction, and events that let extensions step in."""

from ._compaction import CompactionSettings
from ._entries import Entry
from ._events import (
    AbortEvent,
    BeforeAgentStartEvent,
    BeforeProviderRequestEvent,
    Block,
    ContextEvent,
    HarnessEvent,
    ModelUpdateEvent,
    QueueUpdateEvent,
    ResourcesUpdateEvent,
    SavePointEvent,
    SessionBeforeCompactEvent,
    SessionCompactEvent,
    SessionTreeEvent,
    SettledEvent,
    StartChange,
    ThinkingLevelUpdateEvent,
    ToolCallEvent,
    ToolResultEvent,
    ToolsUpdateEvent,
)
from ._file import SessionError, SessionLockedError
from ._harness import AgentHarness
from ._resources import PromptTemplate, Resources, Skill
from ._session import Session, StoredModel
from ._stored_messages import storable

__all__ = [
    "AbortEvent",
    "AgentHarness",
    "BeforeAgentStartEvent",
    "BeforeProviderRequestEvent",
    "Block",
    "CompactionSettings",
    "ContextEvent",
    "Entry",
    "HarnessEvent",
    "ModelUpdateEvent",
    "PromptTemplate",
    "QueueUpdateEvent",
    "Resources",
    "ResourcesUpdateEvent",
    "SavePointEvent",
    "Session",
    "SessionBeforeCompactEvent",
    "SessionCompactEvent",
    "SessionError",
    "SessionLockedError",
    "SessionTreeEvent",
    "SettledEvent",
    "Skill",
    "StartChange",
    "StoredModel",
    "ThinkingLevelUpdateEvent",
    "ToolCallEvent",
    "ToolResultEvent",
    "ToolsUpdateEvent",
    "storable",
]
