"""Cancellation-safe streaming of LLM replies and agent runs, on trio and asyncio."""

import importlib as _importlib
import typing as _typing

from ._version import __version__
from .client._client import Client, complete, complete_simple, stream, stream_simple
from .client._registry import get_model
from .client._settings import ResponseInfo, Settings, SimpleSettings, WireSettings
from .core import EventStream, NoResultError, ResultFuture
from .llm._content import ImageContent, TextContent, ThinkingContent, ToolCall
from .llm._events import (
    AssistantMessageEvent,
    DoneEvent,
    ErrorEvent,
    StartEvent,
    TextDeltaEvent,
    TextEndEvent,
    TextStartEvent,
    ThinkingDeltaEvent,
    ThinkingEndEvent,
    ThinkingStartEvent,
    ToolCallDeltaEvent,
    ToolCallEndEvent,
    ToolCallStartEvent,
)
from .llm._failures import Failure, FailureKind, ReplyError
from .llm._messages import AssistantMessage, Context, Message, Tool, ToolResultMessage, UserMessage
from .llm._models import Model, ReasoningLevel
from .llm._serialization import from_json, to_json
from .llm._stream import AssistantMessageEventStream
from .llm._usage import Cost, Prices, Usage

__all__ = [
    "AssistantMessage",
    "AssistantMessageEvent",
    "AssistantMessageEventStream",
    "Client",
    "Context",
    "Cost",
    "DoneEvent",
    "ErrorEvent",
    "EventStream",
    "Failure",
    "FailureKind",
    "ImageContent",
    "Message",
    "Model",
    "NoResultError",
    "Prices",
    "ReasoningLevel",
    "ReplyError",
    "ResponseInfo",
    "ResultFuture",
    "Settings",
    "SimpleSettings",
    "StartEvent",
    "TextContent",
    "TextDeltaEvent",
    "TextEndEvent",
    "TextStartEvent",
    "ThinkingContent",
    "ThinkingDeltaEvent",
    "ThinkingEndEvent",
    "ThinkingStartEvent",
    "Tool",
    "ToolCall",
    "ToolCallDeltaEvent",
    "ToolCallEndEvent",
    "ToolCallStartEvent",
    "ToolResultMessage",
    "Usage",
    "UserMessage",
    "WireSettings",
    "__version__",
    "complete",
    "complete_simple",
    "from_json",
    "get_model",
    "stream",
    "stream_simple",
    "to_json",
]

# The wires' options are importable from here too, but importing us loads no provider.
if _typing.TYPE_CHECKING:
    from anyio_events_providers.anthropic import AnthropicOptions as AnthropicOptions
    from anyio_events_providers.bedrock import BedrockOptions as BedrockOptions
    from anyio_events_providers.google import GoogleOptions as GoogleOptions
    from anyio_events_providers.openai_chat import OpenAIChatOptions as OpenAIChatOptions
    from anyio_events_providers.openai_responses import OpenAIResponsesOptions as OpenAIResponsesOptions
else:
    _OPTIONS = {
        "AnthropicOptions": "anthropic",
        "BedrockOptions": "bedrock",
        "GoogleOptions": "google",
        "OpenAIChatOptions": "openai_chat",
        "OpenAIResponsesOptions": "openai_responses",
    }

    def __getattr__(name):
        if name not in _OPTIONS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_importlib.import_module(f"anyio_events_providers.{_OPTIONS[name]}"), name)
