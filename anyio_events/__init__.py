"""Cancellation-safe streaming of LLM replies and agent runs, on trio and asyncio."""

import importlib as _importlib
import typing as _typing

from ._version import __version__
from .client import (
    Client,
    CommonSettings,
    ConfiguredModel,
    FallbackModel,
    LimitedModel,
    ResponseInfo,
    Sentences,
    Settings,
    SimpleSettings,
    TextTransform,
    TransformedModel,
    WireSettings,
    complete,
    complete_simple,
    get_model,
    stream,
    stream_simple,
    transform_text,
)
from .core import EventStream, NoResultError, ResultFuture, merge, tee
from .llm import (
    AssistantMessage,
    AssistantMessageEvent,
    AssistantMessageEventStream,
    Context,
    Cost,
    DoneEvent,
    ErrorEvent,
    Failure,
    FailureKind,
    ImageContent,
    Message,
    Model,
    Prices,
    ReasoningLevel,
    ReplyError,
    StartEvent,
    TextContent,
    TextDeltaEvent,
    TextEndEvent,
    TextStartEvent,
    ThinkingContent,
    ThinkingDeltaEvent,
    ThinkingEndEvent,
    ThinkingStartEvent,
    Tool,
    ToolCall,
    ToolCallDeltaEvent,
    ToolCallEndEvent,
    ToolCallStartEvent,
    ToolResultMessage,
    Usage,
    UserMessage,
    from_json,
    to_json,
)

__all__ = [
    "AssistantMessage",
    "AssistantMessageEvent",
    "AssistantMessageEventStream",
    "Client",
    "CommonSettings",
    "ConfiguredModel",
    "Context",
    "Cost",
    "DoneEvent",
    "ErrorEvent",
    "EventStream",
    "Failure",
    "FailureKind",
    "FallbackModel",
    "ImageContent",
    "LimitedModel",
    "Message",
    "Model",
    "NoResultError",
    "Prices",
    "ReasoningLevel",
    "ReplyError",
    "ResponseInfo",
    "ResultFuture",
    "Sentences",
    "Settings",
    "SimpleSettings",
    "StartEvent",
    "TextContent",
    "TextDeltaEvent",
    "TextEndEvent",
    "TextStartEvent",
    "TextTransform",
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
    "TransformedModel",
    "Usage",
    "UserMessage",
    "WireSettings",
    "__version__",
    "complete",
    "complete_simple",
    "from_json",
    "get_model",
    "merge",
    "stream",
    "stream_simple",
    "tee",
    "to_json",
    "transform_text",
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
