"""Messages, events, the message writer, failures, models, history repair and the JSON form. No I/O."""

from ._aliases import without_aliases
from ._attachments import FileRule
from ._codec import from_json, has_json_form, json_form, plain_json, to_json
from ._content import (
    AssistantContent,
    Citation,
    Search,
    ServerItem,
    TextContent,
    ThinkingContent,
    ToolCall,
    UserContent,
)
from ._context import Context
from ._event_json import ReplyDecoder, event_form, require_text
from ._events import (
    AssistantMessageEvent,
    DoneEvent,
    ErrorEvent,
    SearchEvent,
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
from ._files import FileContent, ImageContent
from ._forms import MessageForm  # Importing this module also gives the codec the forms of our classes.
from ._history import AssistantTurn, ToolResultsTurn, Turn, UserTurn
from ._json import encode_json, encode_json_parts, parse_model_json, payload_parser
from ._messages import (
    AssistantMessage,
    Message,
    SystemMessage,
    ToolResultMessage,
    UserMessage,
    joined_text,
    user_content,
)
from ._models import REASONING_LEVELS, Model, ReasoningLevel
from ._request import CacheRetention, Request
from ._reuse import HistoryPart
from ._schema import Schema, with_constraints
from ._secrets import Secrets, safe_url
from ._stream import AssistantMessageEventStream
from ._tools import TOOL_NAME, Tool, UserLocation, WebSearch
from ._usage import Cost, Prices, Usage
from ._writer import MessageWriter

__all__ = [
    "REASONING_LEVELS",
    "TOOL_NAME",
    "AssistantContent",
    "AssistantMessage",
    "AssistantMessageEvent",
    "AssistantMessageEventStream",
    "AssistantTurn",
    "CacheRetention",
    "Citation",
    "Context",
    "Cost",
    "DoneEvent",
    "ErrorEvent",
    "Failure",
    "FailureKind",
    "FileContent",
    "FileRule",
    "HistoryPart",
    "ImageContent",
    "Message",
    "MessageForm",
    "MessageWriter",
    "Model",
    "Prices",
    "ReasoningLevel",
    "ReplyDecoder",
    "ReplyError",
    "Request",
    "Schema",
    "Search",
    "SearchEvent",
    "Secrets",
    "ServerItem",
    "StartEvent",
    "SystemMessage",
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
    "UserLocation",
    "UserMessage",
    "UserTurn",
    "WebSearch",
    "encode_json",
    "encode_json_parts",
    "event_form",
    "from_json",
    "has_json_form",
    "joined_text",
    "json_form",
    "parse_model_json",
    "payload_parser",
    "plain_json",
    "request_id",
    "require_text",
    "safe_url",
    "to_json",
    "user_content",
    "with_constraints",
    "without_aliases",
]
