"""What the author of a provider needs, besides the names of ``anyio_events`` itself."""

from .client import (
    MAX_EVENT_BYTES,
    Decoder,
    Framer,
    Outgoing,
    SSEFramer,
    Vendor,
    Wire,
    WireRequest,
    get_wire,
    list_vendors,
)
from .llm import (
    AssistantTurn,
    InProcessModel,
    MessageWriter,
    Request,
    ServerItem,
    ToolResultsTurn,
    Turn,
    UserTurn,
    encode_json,
    payload_parser,
)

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
