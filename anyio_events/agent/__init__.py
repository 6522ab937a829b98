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
from ._keys import _SECRET_SETTINGS
from ._messages import AgentMessage, CustomMessage, Prompt, as_messages, for_model
from ._options import AgentOptions, Hooks, MaybeAwaitable, NextRequest
from ._queues import Queued
from ._result import ToolError, ToolResult
from ._run import logger, wrong_answer
from ._tool import AgentTool, ToolContext, checked_tools, tool

__all__ = [
    "_SECRET_SETTINGS",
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
    "MaybeAwaitable",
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
    "as_messages",
    "checked_tools",
    "for_model",
    "logger",
    "tool",
    "wrong_answer",
]
