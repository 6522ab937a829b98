"""The agent loop: a model, its tools, and stops that leave a valid history."""

from ._agent import Agent, agent_loop
from ._events import (
    AgentEndEvent,
    AgentEvent,
    AgentStartEvent,
    EndReason,
    MessageEndEvent,
    MessageStartEvent,
    MessageUpdateEvent,
    ToolExecutionEndEvent,
    ToolExecutionStartEvent,
    ToolExecutionUpdateEvent,
    TurnEndEvent,
    TurnStartEvent,
)
from ._messages import AgentMessage, CustomMessage, Prompt
from ._options import AgentOptions, Hooks, NextRequest
from ._queues import Queued
from ._result import ToolError, ToolResult
from ._tool import AgentTool, ToolContext, tool

__all__ = [
    "Agent",
    "AgentEndEvent",
    "AgentEvent",
    "AgentMessage",
    "AgentOptions",
    "AgentStartEvent",
    "AgentTool",
    "CustomMessage",
    "EndReason",
    "Hooks",
    "MessageEndEvent",
    "MessageStartEvent",
    "MessageUpdateEvent",
    "NextRequest",
    "Prompt",
    "Queued",
    "ToolContext",
    "ToolError",
    "ToolExecutionEndEvent",
    "ToolExecutionStartEvent",
    "ToolExecutionUpdateEvent",
    "ToolResult",
    "TurnEndEvent",
    "TurnStartEvent",
    "agent_loop",
    "tool",
]
