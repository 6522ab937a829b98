"""Messages, events, the message writer, failures, models, history repair and the JSON form. No I/O."""

from ._content import AssistantContent, ImageContent, ServerItem, TextContent, ThinkingContent, ToolCall, UserContent
from ._event_json import event_form
from ._events import (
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
from ._failures import Failure, FailureKind, ReplyError, request_id
from ._following import FollowingWriter, require_text
from ._history import _TOOL_NAME, AssistantTurn, ToolResultsTurn, Turn, UserTurn
from ._json import encode_json, parse_model_json, payload_parser
from ._messages import (
    AssistantMessage,
    Context,
    Message,
    StopReason,
    Tool,
    ToolResultMessage,
    UserMessage,
    joined_text,
    user_content,
)
from ._models import REASONING_LEVELS, Model, ReasoningLevel
from ._request import CacheRetention, Request
from ._schema import Schema
from ._secrets import Secrets, safe_url
from ._serialization import _Assistant, _Call, _Image, _Result, _Text, _Thinking, _User, from_json, json_form, to_json
from ._stream import AssistantMessageEventStream
from ._usage import Cost, Prices, Usage
from ._writer import MessageWriter

__all__ = [
    "REASONING_LEVELS",
    "_TOOL_NAME",
    "AssistantContent",
    "AssistantMessage",
    "AssistantMessageEvent",
    "AssistantMessageEventStream",
    "AssistantTurn",
    "CacheRetention",
    "Context",
    "Cost",
    "DoneEvent",
    "ErrorEvent",
    "Failure",
    "FailureKind",
    "FollowingWriter",
    "ImageContent",
    "Message",
    "MessageWriter",
    "Model",
    "Prices",
    "ReasoningLevel",
    "ReplyError",
    "Request",
    "Schema",
    "Secrets",
    "ServerItem",
    "StartEvent",
    "StopReason",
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
    "ToolResultsTurn",
    "Turn",
    "Usage",
    "UserContent",
    "UserMessage",
    "UserTurn",
    "_Assistant",
    "_Call",
    "_Image",
    "_Result",
    "_Text",
    "_Thinking",
    "_User",
    "encode_json",
    "event_form",
    "from_json",
    "joined_text",
    "json_form",
    "parse_model_json",
    "payload_parser",
    "request_id",
    "require_text",
    "safe_url",
    "to_json",
    "user_content",
]
