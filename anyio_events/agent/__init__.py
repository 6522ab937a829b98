"""The run engine: a model, its tools, pauses for approval, and stops that leave a valid history."""

from ._agent import Agent, RunInput, agent_loop
from ._budget import estimate_tokens
from ._events import (
    AgentEndEvent,
    AgentEvent,
    AgentStartEvent,
    EndReason,
    MessageEndEvent,
    MessageStartEvent,
    MessageUpdateEvent,
    MessageWithdrawnEvent,
    ToolAwaitingEvent,
    ToolExecutionEndEvent,
    ToolExecutionStartEvent,
    ToolExecutionUpdateEvent,
    TurnEndEvent,
    TurnStartEvent,
)
from ._history import History
from ._hooks import Hooks, NextRequest, Step, add_global_hooks
from ._messages import AgentMessage, CustomMessage, Prompt, to_messages
from ._options import AgentOptions
from ._queues import Queued
from ._result import ToolError, ToolResult
from ._tool import AgentTool, AnyTool, FunctionTool, ToolContext, external_tool, tool
from ._waiting import Answer, Approve, Decision, Deny, awaiting_events

__all__ = [
    "Agent",
    "AgentEndEvent",
    "AgentEvent",
    "AgentMessage",
    "AgentOptions",
    "AgentStartEvent",
    "AgentTool",
    "Answer",
    "AnyTool",
    "Approve",
    "CustomMessage",
    "Decision",
    "Deny",
    "EndReason",
    "FunctionTool",
    "History",
    "Hooks",
    "MessageEndEvent",
    "MessageStartEvent",
    "MessageUpdateEvent",
    "MessageWithdrawnEvent",
    "NextRequest",
    "Prompt",
    "Queued",
    "RunInput",
    "Step",
    "ToolAwaitingEvent",
    "ToolContext",
    "ToolError",
    "ToolExecutionEndEvent",
    "ToolExecutionStartEvent",
    "ToolExecutionUpdateEvent",
    "ToolResult",
    "TurnEndEvent",
    "TurnStartEvent",
    "add_global_hooks",
    "agent_loop",
    "awaiting_events",
    "estimate_tokens",
    "external_tool",
    "to_messages",
    "tool",
]
