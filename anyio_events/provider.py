"""What the author of a provider needs, besides the names of ``anyio_events`` itself."""

from .client._providers import Decoder, Framer, Outgoing, Vendor, Wire, WireRequest
from .client._registry import get_wire, list_vendors
from .client._sse import MAX_EVENT_BYTES, SSEFramer
from .llm._content import ServerItem
from .llm._history import AssistantTurn, ToolResultsTurn, Turn, UserTurn
from .llm._json import encode_json, payload_parser
from .llm._models import InProcessModel
from .llm._request import Request
from .llm._writer import MessageWriter

__all__ = [
    "MAX_EVENT_BYTES",
    "AssistantTurn",
    "Decoder",
    "Framer",
    "InProcessModel",
    "MessageWriter",
    "Outgoing",
    "Request",
    "SSEFramer",
    "ServerItem",
    "ToolResultsTurn",
    "Turn",
    "UserTurn",
    "Vendor",
    "Wire",
    "WireRequest",
    "encode_json",
    "get_wire",
    "list_vendors",
    "payload_parser",
]
